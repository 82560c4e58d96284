package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

const (
	// referenceKept outlasts the terms, since a Company may remember for longer.
	referenceKept = 30 * 24 * time.Hour
	// notNow is a wait that no call sits out, so that the doubt is left for later.
	notNow = 365 * 24 * time.Hour
)

// A reference is how the endpoint knows one revision of an operation. It is
// stored, and is no credential (Operations §8.2).
type reference struct {
	Ref       string    `json:"ref"`
	ExpiresAt time.Time `json:"expires_at"`
	// Accepted means that the site took a repeat as an ordinary request. It may
	// have acted without using the approval up, so another could act again.
	Accepted bool `json:"accepted,omitempty"`
}

func (s site) references() poppy.Records[reference] {
	return poppy.RecordsOf[reference](s.session, "web")
}

func referenceName(operationID, revision string) string { return operationID + " " + revision }

func (s site) remember(ctx context.Context, operationID, revision string, r *reference) error {
	keep := min(max(time.Until(r.ExpiresAt), 0), referenceKept) + referenceKept
	return s.references().Put(ctx, referenceName(operationID, revision), r, time.Now().Add(keep))
}

// proposeOperation seeks approval for a request that the site has held.
func (v *Visit) proposeOperation(ctx context.Context, a *action, ref string, unasked bool) (*Page, error) {
	d := &delivery{site: v.site, visit: v}
	a.isOperation = true
	op, err := d.terms(ctx, a, ref)
	if errors.Is(err, errUnusableRef) && !unasked {
		var at navigationResult
		switch at, err = v.send(ctx, a); {
		case at.ref != "":
			op, err = d.terms(ctx, a, at.ref)
		case err != nil:
			return nil, err // The site may not have held this one.
		default:
			return v.withWaiting(v.read(ctx, at.doc))
		}
	}
	if err != nil {
		return nil, outcome.NotPerformed(err)
	}
	proposal := a.requestProposal(unasked)
	proposal.Operation = op
	return v.withWaiting(d.propose(ctx, proposal))
}

// sendInBrowser sends an action for which the Company has no approval.
func (d *delivery) sendInBrowser(ctx context.Context, a *action) (operations.Reply, error) {
	for redone := false; ; redone = true {
		at, err := d.inBrowser(ctx, a)
		switch {
		case at.status == 0:
			return operations.Reply{}, err
		case at.ref == "":
			return d.answered(ctx, a, at.status, orRedirect(at.doc, a, at.status, err)), nil
		}
		a.isOperation = true
		op, err := d.terms(ctx, a, at.ref)
		if err == nil {
			return operations.Reply{Outcome: operations.NotPerformed, Operation: op}, nil
		}
		// The site performed nothing, and only a new request gets a new reference (Operations §4).
		if redone || !errors.Is(err, errUnusableRef) {
			return operations.Reply{}, outcome.NotPerformed(err)
		}
	}
}

func (d *delivery) inBrowser(ctx context.Context, a *action) (navigationResult, error) {
	if d.visit == nil {
		return navigationResult{}, outcome.NotPerformed(fmt.Errorf("%w; open one with web.Browse", ErrNoBrowser))
	}
	return d.visit.send(ctx, a)
}

// terms fetches an operation from the endpoint, and remembers its reference.
func (d *delivery) terms(ctx context.Context, a *action, ref string) (*operations.Operation, error) {
	found, err := d.ask(ctx, a, ref, nil)
	if err == nil && found.Operation == nil {
		err = found.unexpected()
	}
	if err == nil {
		op := found.Operation
		err = d.remember(ctx, op.ID, op.Revision, &reference{Ref: ref, ExpiresAt: op.ExpiresAt})
	}
	if err != nil {
		return nil, problem.Errorf(d.domain(), "%s holds the action for approval, but its terms could not be had: %w", d.domain(), outcome.Cause(err))
	}
	return found.Operation, nil
}

// sendApproval has the Company record an approval, and then the browser repeat
// the action (Operations §6). Each time it starts from what the Company says, so
// it can be cut off anywhere and run again on any instance.
func (d *delivery) sendApproval(ctx context.Context, a *action, sending poppy.Delivery) (operations.Reply, error) {
	a.isOperation = true
	approval := sending.Approval
	r, err := d.references().Get(ctx, referenceName(approval.OperationID, approval.Revision))
	if err == nil && r == nil {
		err = errors.New("the operation's reference is no longer stored")
	}
	if err != nil {
		return operations.Reply{}, outcome.NotPerformed(err)
	}
	if sending.InDoubt {
		switch found, err := d.lookUp(ctx, a, r, approval); {
		case err != nil:
			return operations.Reply{}, err
		case found.status != "":
			return d.finish(ctx, a, r, approval, found.status)
		case found.Operation == nil || found.Operation.ID != approval.OperationID || time.Now().After(r.ExpiresAt):
			return leaveInDoubt(fmt.Errorf("the Company no longer says what became of it: %w", found.unexpected()))
		}
	}

	// From here on it is certain that no earlier approval was recorded.
	answer, err := d.ask(ctx, a, r.Ref, approval)
	switch op := answer.Operation; {
	case err != nil:
		return operations.Reply{}, err
	case answer.Response.Status/100 == 2:
		return d.finish(ctx, a, r, approval, statusApproved)
	case op != nil:
		if err := d.remember(ctx, op.ID, op.Revision, &reference{Ref: r.Ref, ExpiresAt: op.ExpiresAt}); err != nil {
			return operations.Reply{}, outcome.NotPerformed(err)
		}
		answer.Conclusive = true
	case answer.unusable && !sending.InDoubt && d.visit != nil:
		return d.sendInBrowser(ctx, a)
	}
	// Its body is the endpoint's, and no page.
	answer.Response = &operations.Response{Status: answer.Response.Status, Incomplete: true}
	return answer.Reply, nil
}

// finish takes a recorded approval on from its status. An approval that is
// recorded stays in doubt until it is used: any request of the page can use it.
func (d *delivery) finish(ctx context.Context, a *action, r *reference, approval *operations.Approval, status string) (operations.Reply, error) {
	var at navigationResult
	var failure error
	if status == statusApproved {
		if r.Accepted {
			return leaveInDoubt(errors.New("the site took the repeated request, yet says that the approval is unused"))
		}
		at, failure = d.inBrowser(ctx, a)
		if outcome.IsNotPerformed(failure) && at.status == 0 {
			return leaveInDoubt(fmt.Errorf("the approval is recorded, and waits for the browser to repeat the action: %w", outcome.Cause(failure)))
		}
		found, err := d.lookUp(ctx, a, r, approval)
		status, r.Accepted = found.status, at.ref == "" && at.status != 0 && at.status < http.StatusBadRequest
		if r.Accepted && status != statusPerformed {
			if err := d.remember(context.WithoutCancel(ctx), approval.OperationID, approval.Revision, r); err != nil {
				return leaveInDoubt(err)
			}
		}
		if err != nil {
			return operations.Reply{}, outcome.Unknown(err)
		}
	}

	switch {
	case status == statusPerformed:
		return operations.Reply{Outcome: operations.Performed, Response: d.pageAfter(ctx, a, at)}, nil
	case status == statusPerforming:
		return operations.Reply{RetryAfter: time.Second}, errors.New("the Company is still performing it")
	case status != statusApproved:
		return operations.Reply{}, errors.New("the Company does not say what became of it")
	case at.ref != "":
		// The approval is unused, and no longer matches the action (Operations §7).
		op, err := d.terms(ctx, a, at.ref)
		return operations.Reply{Outcome: operations.NotPerformed, Operation: op, Conclusive: true}, err
	case at.status == 0:
		return operations.Reply{}, outcome.Unknown(failure)
	}
	d.keep(ctx, a, at.status, at.doc)
	err := fmt.Errorf("the site answered the repeated request with status %d, and the approval is still unused", at.status)
	if at.status < http.StatusInternalServerError {
		return leaveInDoubt(err)
	}
	return operations.Reply{}, err
}

func leaveInDoubt(err error) (operations.Reply, error) {
	return operations.Reply{Outcome: operations.Unknown, RetryAfter: notNow}, outcome.Unknown(err)
}

// pageAfter returns the page for a performed action. If the repeat's own answer
// does not show it, that is the page which the action came from.
func (d *delivery) pageAfter(ctx context.Context, a *action, at navigationResult) *operations.Response {
	if at.doc == nil || at.ref != "" || at.status >= http.StatusBadRequest {
		at = navigationResult{}
		if from, err := d.locate(a.Request.Header.Get("Referer")); err == nil {
			// The outcome stands without it.
			at, _ = d.inBrowser(ctx, &action{Request: &operations.Request{Method: http.MethodGet, URL: from.String()}, SignedIn: a.SignedIn})
		}
	}
	return d.keep(ctx, a, at.status, at.doc)
}
