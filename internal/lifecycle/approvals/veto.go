package approvals

import (
	"context"
	"errors"

	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/operations"
)

// A Veto is shown an entry with the decision that is about to be sent. An error ends the entry.
type Veto func(ctx context.Context, user string, e *Entry) error

// A refusal is a policy's no to a decision. err may be nil.
type refusal struct {
	reason Reason
	err    error
}

func (r *refusal) Error() string { return "it is " + string(r.reason) }

// vet puts a first send to the application's veto, and then reserves its cost.
func (t *sendAttempt) vet(ctx context.Context, decision *Decision) error {
	if !t.first {
		return nil // Only sending it again can settle a doubt.
	}
	decided := new(*t.entry)
	decided.Decision = decision
	if t.Veto != nil {
		if err := t.Veto(ctx, t.user, decided); err != nil && ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return &refusal{Vetoed, err}
		}
	}
	return t.reserve(ctx, decided)
}

// refuse ends the entry, so that no one goes on waiting for a yes that cannot count.
func (t *sendAttempt) refuse(ctx context.Context, no *refusal) (Result, error) {
	_, err := t.update(ctx, t.entry.ID, func(e *Entry) bool {
		held := e.Outcome == operations.Pending && t.release(e)
		if held {
			e.end(operations.NotPerformed, no.reason)
		}
		return held
	})
	result, err := t.withdraw(ctx, errors.Join(no.err, err))
	if err == nil && result.Entry.Reason == no.reason {
		result.Refusal = outcome.Cause(no.err)
	}
	return result, err
}
