package poppy

import (
	"cmp"
	"context"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/operations"
)

// A Result is an approval that went through.
type Result struct {
	// Approval's Outcome is [operations.Performed], or [operations.Sent] in a conversation,
	// for a website's form, and for a confirmed write that an API answers with 302 or 303.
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
	// Always says that the User answered "always allow this". A [Permission] for what
	// [Approval.Always] names is stored first. If that is empty, nothing is sent, and
	// the approval still waits.
	Always bool
	// AfterStepUp lets a confirmation go under the sign-in that its last Approve called for,
	// with no new revision. Set it only if the User agreed to that sign-in on being told that
	// the action will go to the account that they sign in to. A new revision still comes if the
	// Company ends the Session, as it may for another account (§5.4).
	AfterStepUp bool
	// Renew lets the yes come late. Expired terms are renewed, as by [User.Renew], and
	// approved if they have not changed. The Company sees that as the agent's approval on the
	// User's instruction (Operations §5). Otherwise the error has the new terms.
	Renew bool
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
	decision, err := usersDecision(*cmp.Or(opts, &ApproveOptions{}))
	if err != nil {
		return nil, err
	}
	if opts != nil && opts.AfterStepUp {
		ctx = approvals.AfterStepUp(ctx, id)
	}
	return u.deliver(ctx, id, decision, opts != nil && opts.Renew)
}

// Settle sends an approval that is in doubt again, exactly as before, which the
// Company performs at most once (Operations §7). It approves nothing, so it needs
// no User. A confirmation is not sent again, unless its channel makes that safe:
// use [User.Resolve]. Errors are those of [User.Approve].
func (u *User) Settle(ctx context.Context, id string) (*Result, error) {
	return u.deliver(ctx, id, nil, false)
}

// Result reads where an approval stands, after any new revisions, and sends nothing.
// Errors are those of [User.Approve]: one that waits gives an [*ApprovalRequiredError].
func (u *User) Result(ctx context.Context, id string) (*Result, error) {
	ledger, err := u.ledger(ctx)
	if err != nil {
		return nil, err
	}
	e, err := ledger.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	result, err := ledger.Latest(ctx, approvals.Result{Entry: e})
	if err == nil {
		result.Response, err = ledger.Response(ctx, result.Entry)
	}
	if err == nil {
		err = resultError(result)
	}
	if err != nil {
		return nil, err
	}
	return new(wentThrough(result)), nil
}

func (u *User) deliver(ctx context.Context, id string, decision *approvals.Decision, renew bool) (*Result, error) {
	ledger, err := u.ledger(ctx)
	if err != nil {
		return nil, err
	}
	result, err := ledger.Deliver(ctx, id, decision, u.connect)
	switch {
	case err != nil:
	case renew && result.Entry.ID == id && result.Entry.AwaitsRenewal():
		result, err = ledger.ApproveRenewed(ctx, result.Entry, decision, u.connect)
	default:
		result, err = ledger.Latest(ctx, result)
	}
	if err == nil && decision != nil {
		result = ledger.NoteLateYes(ctx, id, result)
	}
	if err == nil {
		err = resultError(result)
	}
	if err != nil {
		return nil, err
	}
	return new(wentThrough(result)), nil
}

func wentThrough(result approvals.Result) Result {
	return Result{approval(result.Entry), cmp.Or(result.Response, &operations.Response{Incomplete: true})}
}

// connect opens the Session that an entry came from, and finds its channel.
func (u *User) connect(ctx context.Context, e *approvals.Entry) (approvals.Send, error) {
	sender := u.agent.registry.sender(Channel(e.Channel))
	if sender == nil {
		return nil, noSender(Channel(e.Channel))
	}
	core, err := u.agent.sessions.Open(ctx, u.name, e.Session, false)
	if err != nil {
		return nil, err
	}
	return u.agent.newSession(core, &SessionOptions{Origin: e.Origin}).sendBy(ctx, sender, e)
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
	return usersDecision(answer.options)
}

func usersDecision(opts ApproveOptions) (*approvals.Decision, error) {
	trial := operations.Approval{OperationID: "any", Revision: "any", Approver: operations.ByUser, InputType: opts.InputType}
	if err := trial.Validate(); err != nil {
		return nil, err
	}
	return &approvals.Decision{Approver: operations.ByUser, At: time.Now(), InputType: opts.InputType, Always: opts.Always}, nil
}
