package poppy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/approvals"
	"github.com/poppygo/poppy-go/internal/channel"
	"github.com/poppygo/poppy-go/internal/pipeline"
	"github.com/poppygo/poppy-go/operations"
)

// A Result is an approval that went through.
type Result struct {
	// Approval's Outcome is [operations.Performed], or in a conversation or for a
	// website's form [operations.Sent].
	Approval *Approval
	// Response is the Company's answer, and never nil. The ReadResponse of its
	// channel's package reads it. For a later caller it is
	// kept for a day, if it is within 1 MiB; otherwise it is marked Incomplete.
	Response *operations.Response
}

// ApproveOptions describe the User's yes.
type ApproveOptions struct {
	// InputType says how the User gave it, such as "tap", "typed" or "voice".
	InputType string
}

// Approve sends the User's approval of the terms with an ID, on the channel that
// they came from. Call it only for the User's own answer to those terms, taken
// through the application's interface (Operations §5). opts may be nil.
//
// It is safe to call twice, or on two instances at once: one approval is made.
// For an approval in doubt it is [User.Settle], and for one that has ended it
// reports how. Unless the action went through, the error is an
// [*ApprovalRequiredError] with new terms, a [*NotPerformedError] or an
// [*OutcomeUnknownError]. Any other error says that the ledger could not be read.
func (u *User) Approve(ctx context.Context, id string, opts *ApproveOptions) (*Result, error) {
	decision, err := usersDecision(cmp.Or(opts, &ApproveOptions{}).InputType)
	if err != nil {
		return nil, err
	}
	return u.deliver(ctx, id, decision)
}

// Settle sends an approval that is in doubt again, exactly as before, which the
// Company performs at most once (Operations §7). It approves nothing, so it needs
// no User. A confirmation is not sent again, unless its channel makes that safe:
// use [User.Resolve]. Errors are those of [User.Approve].
func (u *User) Settle(ctx context.Context, id string) (*Result, error) {
	return u.deliver(ctx, id, nil)
}

func (u *User) deliver(ctx context.Context, id string, decision *approvals.Decision) (*Result, error) {
	book, err := u.book(ctx)
	if err != nil {
		return nil, err
	}
	result, err := book.Deliver(ctx, id, decision, u.connect)
	if err == nil {
		result, err = book.Latest(ctx, result)
	}
	if err == nil {
		err = resultError(result)
	}
	if err != nil {
		return nil, err
	}
	return &Result{Approval: approval(result.Entry), Response: cmp.Or(result.Response, &operations.Response{Incomplete: true})}, nil
}

// connect opens the Session that an entry came from, and finds its channel.
func (u *User) connect(ctx context.Context, e *approvals.Entry) (approvals.Send, error) {
	sender := u.agent.registry.Senders[e.Channel]
	if sender == nil {
		return nil, fmt.Errorf("it came by the channel %q, and %w", e.Channel, ErrNoPlugin)
	}
	core, err := u.agent.sessions.Open(ctx, u.name, e.Session, false)
	if err != nil {
		return nil, err
	}
	s := inside{u.agent.newSession(core, &SessionOptions{Origin: e.Origin})}
	switch {
	case s.Company().Identifier != e.Identifier:
		return nil, errors.New("the Company has changed its issuer since these terms")
	case e.OperationID != "" && !s.Declares(operations.Extension()):
		// It would ignore the approval, and act on whatever its terms are now.
		return nil, errors.New("the Company no longer takes approvals")
	}
	return s.asIssued(e, func(ctx context.Context, d approvals.Delivery) (operations.Reply, error) { return sender(ctx, s, d) }),
		e.CheckSignIn(ctx, s.Stamp)
}

// asIssued makes send approve signed out what was issued signed out (Operations
// §3), and drops from a decline what an agent has to ignore.
func (s *Session) asIssued(e *approvals.Entry, send approvals.Send) approvals.Send {
	return func(ctx context.Context, d approvals.Delivery) (operations.Reply, error) {
		if e.SignedOut {
			ctx = pipeline.SignedOut(ctx)
		}
		send := send
		if confirmer, ok := s.core.View().Protocol.(channel.Confirmer); ok && d.Approval != nil {
			send = func(ctx context.Context, d approvals.Delivery) (operations.Reply, error) {
				return confirmer.Confirm(ctx, inside{s}, e.Channel, d)
			}
		}
		reply, err := send(ctx, d)
		reply.Decline = usable(reply.Decline, s.Company())
		return reply, err
	}
}

func usable(decline *operations.Decline, company *discovery.Company) *operations.Decline {
	if decline == nil {
		return nil
	}
	kept := *decline
	kept.Alternative = kept.Alternative.Usable(company)
	return &kept
}

// ask puts an entry to the Session's callback.
func (s *Session) ask(ctx context.Context, e *approvals.Entry) (*approvals.Decision, error) {
	answer, err := s.onApproval(ctx, approval(e))
	switch {
	case err != nil || !answer.given:
		return nil, err
	case !answer.yes:
		return nil, approvals.ErrDenied
	}
	return usersDecision(answer.inputType)
}

func usersDecision(inputType string) (*approvals.Decision, error) {
	trial := operations.Approval{OperationID: "any", Revision: "any", Approver: operations.ByUser, InputType: inputType}
	if err := trial.Validate(); err != nil {
		return nil, err
	}
	return &approvals.Decision{Approver: operations.ByUser, At: time.Now(), InputType: inputType}, nil
}

// Deny records the User's no. Nothing is sent. It fails with [ErrTooLate] if an
// approval of these terms, or of a later revision, has been sent and not refused.
func (u *User) Deny(ctx context.Context, id string) error {
	book, err := u.book(ctx)
	if err != nil {
		return err
	}
	e, err := book.Deny(ctx, id)
	if err != nil {
		return err
	}
	latest, err := book.Latest(ctx, approvals.Result{Entry: e})
	if e = latest.Entry; err == nil && e.Outcome != operations.NotPerformed && e.Outcome != operations.Pending {
		err = tooLate(e)
	}
	return err
}

// Resolve records what the application has found out elsewhere, as by reading
// the order, about an approval whose outcome is Unknown or Sent. outcome is
// [operations.Performed] or [operations.NotPerformed]. The action can then be
// approved afresh. Any other approval fails with [ErrTooLate], unless it has
// that outcome already.
func (u *User) Resolve(ctx context.Context, id string, outcome operations.Outcome) error {
	if outcome != operations.Performed && outcome != operations.NotPerformed {
		return fmt.Errorf("an approval is resolved as %q or %q, not %q", operations.Performed, operations.NotPerformed, outcome)
	}
	book, err := u.book(ctx)
	if err != nil {
		return err
	}
	e, err := book.Resolve(ctx, id, outcome)
	if err == nil && e.Outcome != outcome {
		err = tooLate(e)
	}
	return err
}

func tooLate(e *approvals.Entry) error {
	state := "its outcome is " + string(e.Outcome)
	if e.Open() && e.Lease.Live() {
		state = "it is being sent"
	}
	return fmt.Errorf("approval %s at %s %w: %s", e.ID, e.Session.Domain, ErrTooLate, state)
}

// Approval returns the User's approval with an ID.
func (u *User) Approval(ctx context.Context, id string) (*Approval, error) {
	book, err := u.book(ctx)
	if err != nil {
		return nil, err
	}
	e, err := book.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return approval(e), nil
}

// Approvals yields those of the User that are pending or in doubt, oldest first.
func (u *User) Approvals(ctx context.Context) iter.Seq2[*Approval, error] {
	return fromBook(ctx, u, (*approvals.Book).Open, approval)
}

// Ledger yields all of the User's approvals, oldest first. Terms that no one
// answered leave it 30 days after they expire; the rest stay until [User.Forget].
func (u *User) Ledger(ctx context.Context) iter.Seq2[*Approval, error] {
	return fromBook(ctx, u, (*approvals.Book).All, approval)
}

// A Doubt is an approval with an unknown outcome, and whose it is.
type Doubt struct {
	User     *User
	Approval *Approval
}

// InDoubt yields the approvals of all Users that are in doubt and that no
// instance is sending. Pass each to [User.Settle], after a restart and now and
// then: a Company may forget an action once its terms have expired.
func (a *Agent) InDoubt(ctx context.Context) iter.Seq2[Doubt, error] {
	return func(yield func(Doubt, error) bool) {
		for found, err := range a.approvals.InDoubt(ctx) {
			var doubt Doubt
			if err == nil {
				doubt = Doubt{User: a.User(found.User), Approval: approval(found.Entry)}
			}
			if !yield(doubt, err) {
				return
			}
		}
	}
}

func (u *User) book(ctx context.Context) (*approvals.Book, error) {
	return u.agent.approvals.Book(ctx, u.name)
}
