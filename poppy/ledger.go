package poppy

import (
	"context"
	"fmt"
	"iter"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
)

// Deny records the User's no. Nothing is sent. It fails with [ErrTooLate] if an
// approval of these terms, or of a later revision, has been sent and not refused.
func (u *User) Deny(ctx context.Context, id string) error {
	ledger, err := u.ledger(ctx)
	if err != nil {
		return err
	}
	e, err := ledger.Deny(ctx, id)
	if err != nil {
		return err
	}
	latest, err := ledger.Latest(ctx, approvals.Result{Entry: e})
	e = latest.Entry
	if err == nil && e.Outcome != operations.NotPerformed && e.Outcome != operations.Pending {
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
	ledger, err := u.ledger(ctx)
	if err != nil {
		return err
	}
	e, err := ledger.Resolve(ctx, id, outcome)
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
	return problem.Errorf(e.Session.Domain, "approval %s at %s %w: %s", e.ID, e.Session.Domain, ErrTooLate, state)
}

// Approval returns the User's approval with an ID.
func (u *User) Approval(ctx context.Context, id string) (*Approval, error) {
	ledger, err := u.ledger(ctx)
	if err != nil {
		return nil, err
	}
	e, err := ledger.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return approval(e), nil
}

// Approvals yields those of the User that are pending or in doubt, oldest first.
func (u *User) Approvals(ctx context.Context) iter.Seq2[*Approval, error] {
	return fromLedger(ctx, u, (*approvals.Ledger).Open, approval)
}

// Ledger yields all of the User's approvals, oldest first, and reads only as far as the loop
// goes. Terms that no one answered leave it 30 days after they expire, or sooner if one
// Company's take 80 MiB. The rest stay for [Limits.LedgerRetention].
//
// Like the User's other lists, it yields the sound entries first, and then an
// error for each record that it cannot read, such as [ErrDamaged].
func (u *User) Ledger(ctx context.Context) iter.Seq2[*Approval, error] {
	return u.LedgerFrom(ctx, LedgerOptions{})
}

// LedgerOptions say where [User.LedgerFrom] starts, and which way it goes.
type LedgerOptions struct {
	NewestFirst bool
	// After is the [Approval.Cursor] of the last one on the page before. Any other text gives [ErrNotFound].
	After string
}

// LedgerFrom is [User.Ledger] for pages. End the loop when a page is full.
func (u *User) LedgerFrom(ctx context.Context, opts LedgerOptions) iter.Seq2[*Approval, error] {
	order := approvals.OldestFirst
	if opts.NewestFirst {
		order = approvals.NewestFirst
	}
	return func(yield func(*Approval, error) bool) {
		ledger, err := u.ledger(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		for e, err := range ledger.Entries(ctx, order, opts.After) {
			var a *Approval
			if err == nil {
				a = approval(e)
			}
			if !yield(a, err) {
				return
			}
		}
	}
}

// A Doubt is an approval with an unknown outcome, and whose it is.
type Doubt struct {
	User     *User
	Approval *Approval
}

// InDoubt yields the approvals of all Users that are in doubt and that no
// instance is sending. [Agent.Work] settles them. Without it, pass each to [User.Settle],
// after a restart and now and then: a Company may forget an action once its terms have expired.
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

func (u *User) ledger(ctx context.Context) (*approvals.Ledger, error) {
	return u.agent.approvals.KnownLedger(ctx, u.name)
}
