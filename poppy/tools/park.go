package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/lease"
	"github.com/poppygo/poppy-go/internal/lifecycle/parked"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/signin"
)

// A toolCall is a call as it was made. It is stored while it waits for a sign-in.
type toolCall struct {
	// Domain is the Company's, or the one that a model named for it.
	Domain  string `json:"domain"`
	Company string `json:"company"`
	Account string `json:"account,omitempty"`
	Name    string `json:"name"`
	// Arguments are bytes, since they have not been checked. TakesDomain means that they name it.
	Arguments   []byte `json:"arguments"`
	TakesDomain bool   `json:"takes_domain,omitempty"`
}

// run makes c, and parks it under id if it has to wait.
func (s *Set) run(ctx context.Context, id string, c toolCall) *Result {
	c.Company, c.Account = s.domain(), hook.Of(s.session).Spec().Account
	return s.parking(ctx, id, &c, func(ctx context.Context) (output, error) {
		args, err := checkArguments(c.Arguments, s.opts.MaxArgumentBytes)
		if err != nil {
			return output{}, err
		}
		if f := findFinder(c.Name); f != nil {
			return f.call(ctx, s, args, c.TakesDomain)
		}
		return s.call(ctx, c.Name, args)
	})
}

// parking makes the Result of call, and parks it under id if it has to wait. again, if
// not nil, is how to make it once more. A call that waits for nothing stores nothing.
func (s *Set) parking(ctx context.Context, id string, again *toolCall, call func(context.Context) (output, error)) *Result {
	session := hook.Of(s.session)
	folder, after := session.View().Session().Folder(), context.WithoutCancel(ctx)
	waiter := &parked.Waiter{ID: id, Origin: cmp.Or(parked.Origin(ctx), session.Origin())}
	stop := func() {}
	// A callback can keep the call for hours, and it must not be taken for dead meanwhile.
	waiter.OnMark = func() {
		holder := lease.NewHolder(s.session.Limits().Lease)
		stop = holder.Heartbeat(after, func(ctx context.Context) {
			_, _ = parked.Update(ctx, folder, id, func(c *parked.Call) bool { // The next beat tries again.
				c.Lease = holder.NewLease()
				return !c.Ended && c.WaitsFor.ID == ""
			})
		})
	}
	defer func() {
		waiter.End()
		stop()
	}()
	r := s.report(ctx, func() (output, error) { return call(parked.WithWaiter(ctx, waiter)) })
	marked := waiter.End()

	c := waitIn(r)
	var err error
	if c.WaitsFor.ID == "" && marked.ID != "" && (errors.Is(r.Err, operations.ErrOutcomeUnknown) || errors.Is(r.Err, vault.ErrUnavailable) || r.Err != nil && ctx.Err() != nil) {
		c, err = s.leftWaiting(vault.Bind(after, folder), marked)
	}
	switch {
	case err != nil: // It is taken for dead, and so parked if it does wait.
	case c.WaitsFor.ID != "":
		c.Origin, r.Pending = waiter.Origin, id
		if again != nil && c.WaitsFor.Kind == jobs.SignIn && r.Err != nil && !errors.Is(r.Err, operations.ErrOutcomeUnknown) && approvalIn(r.Err) == nil {
			c.Repeat, _ = json.Marshal(again) // It holds only strings and bytes.
		}
		err = retried(func() error { return parked.Park(after, folder, id, c) })
		if err != nil && marked.ID == "" {
			r.Pending = "" // No event would come for it.
		}
	case marked.ID != "":
		err = retried(func() error { return parked.End(after, folder, id, func() []byte { return storeResult(r, "") }) })
	}
	if err != nil {
		session.Logger().WarnContext(ctx, "what a call waits for was not saved", "company", s.domain(), "error", err)
	}
	return r
}

// leftWaiting returns a call to park if subject waits, though the call's error does not
// say so. A store can lose its answer, and an API's own 5xx passes through.
func (s *Set) leftWaiting(ctx context.Context, subject jobs.Subject) (parked.Call, error) {
	observed, err := hook.Of(s.session.User()).Observed(ctx)
	if err != nil {
		return parked.Call{}, err
	}
	c := parked.Call{WaitsFor: subject, NeedsResolve: true, ParkedAt: time.Now()}
	w, err := observed.WaitOf(ctx, &c)
	if err != nil || w.Over {
		return parked.Call{}, err
	}
	c.NeedsResolve = w.Entry != nil && w.Entry.NeedsResolve()
	return c, nil
}

// retried runs a write that can be repeated, and once more if the store failed.
func retried(write func() error) error {
	err := write()
	if errors.Is(err, vault.ErrUnavailable) {
		return write()
	}
	return err
}

// waitIn returns what r waits for, as a call to park. A yes that needs a sign-in waits
// for its approval, which is still pending.
func waitIn(r *Result) parked.Call {
	if a := cmp.Or(r.Approval, approvalIn(r.Err)); a != nil && (a.Outcome == operations.Pending || a.Outcome == operations.Unknown) {
		return waitOn(a)
	}
	if r.SignIn != nil && !errors.Is(r.Err, signin.ErrDenied) {
		return parked.Call{WaitsFor: jobs.Subject{Kind: jobs.SignIn, ID: r.SignIn.ID}}
	}
	return parked.Call{}
}

func waitOn(a *poppy.Approval) parked.Call {
	return parked.Call{WaitsFor: jobs.Subject{Kind: jobs.Approval, ID: a.ID}, NeedsResolve: a.NeedsResolve}
}

// parkOutcome returns the ID of the call that waits for what r does, which it parks
// if there is none yet. about is the approval whose outcome r is.
func parkOutcome(ctx context.Context, user *poppy.User, about *poppy.Approval, r *Result) (string, error) {
	c := waitIn(r)
	if c.WaitsFor.ID == "" {
		return "", nil
	}
	observed, err := hook.Of(user).Observed(ctx)
	if err != nil {
		return "", err
	}
	c.Origin = cmp.Or(parked.Origin(ctx), about.Origin)
	id := parked.DerivedID(about.ID + c.WaitsFor.ID)
	if c.WaitsFor.Kind == jobs.Approval {
		e, err := observed.Ledger.Get(ctx, c.WaitsFor.ID)
		if err != nil {
			return "", err
		}
		id = parked.DerivedID(e.ID)
		earlierID, earlier, err := observed.CallFor(ctx, e)
		switch {
		case err != nil, earlier != nil && earlier.Ended && earlierID == id:
			return "", err
		case earlier != nil && !earlier.Ended:
			return earlierID, nil
		case earlier == nil:
			id = cmp.Or(earlierID, id)
		}
	}
	if err := parked.Park(ctx, observed.Folder, id, c); err != nil {
		return "", err
	}
	return id, nil
}
