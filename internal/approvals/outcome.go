package approvals

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/poppygo/poppy-go/internal/outcome"
	"github.com/poppygo/poppy-go/internal/pause"
	"github.com/poppygo/poppy-go/internal/vault"
	"github.com/poppygo/poppy-go/operations"
)

// A response is kept for a while, for whoever asks about the entry next.
const (
	responseKept    = 24 * time.Hour
	maxKeptResponse = 1 << 20
)

// Report returns where e stands, without sending anything.
func (b *Book) Report(ctx context.Context, e *Entry) Result {
	result := Result{Entry: e}
	if e.Decision != nil && !e.Open() {
		result.Response, _ = vault.Get[operations.Response](ctx, b.responsePath(e.ID)) // The outcome stands without it.
	}
	return result
}

// record writes what a turn's sends came to.
func (t *turn) record(ctx context.Context, reply operations.Reply, cause error) Result {
	sent, decision := t.entry, t.entry.Decision
	result := Result{Entry: sent, Response: reply.Response, Cause: outcome.Cause(cause), spent: t.first}
	acted := reply.Outcome == operations.Performed || reply.Outcome == operations.Sent

	// A reply that names the revision just approved is the Company's fault (Operations §6).
	op := reply.Operation
	revised := cause == nil && !acted && op != nil && (op.ID != sent.OperationID || op.Revision != sent.Revision)

	if cause == nil {
		t.keepResponse(ctx, reply.Response)
	}
	var next *Entry
	if revised {
		next = t.revised(sent, op)
		next.succeed(sent)
		next.AskUser, next.SignedOut = true, next.SignedOut || t.signedOut
		next, result.Cause = t.create(ctx, next, t.request)
	}

	var settled bool
	e, err := t.insist(ctx, func(e *Entry) bool {
		released := t.release(e)
		// A refusal speaks only of this turn's sends. If this turn stalled and
		// another has sent since, the doubt stays.
		alone := e.Outcome == operations.Unknown && e.Sends == sent.Sends
		settled = true
		switch {
		case reply.Outcome == operations.Performed && e.Outcome != operations.Performed,
			reply.Outcome == operations.Sent && e.Outcome == operations.Unknown:
			e.end(reply.Outcome, "")
		case reply.Outcome != operations.NotPerformed || !alone:
			settled = false
		case cause != nil:
			// The Company never weighed it, so it can be approved again.
			e.Outcome, e.Decision, e.Lease = operations.Pending, nil, nil
		case reply.Decline != nil:
			e.end(operations.NotPerformed, Declined)
			e.Decline = reply.Decline
		case revised:
			if e.end(operations.NotPerformed, NewTerms); next != nil {
				e.Next = next.ID
			}
		default:
			e.end(operations.NotPerformed, Refused)
		}
		return settled || released
	})
	if err != nil {
		return t.unrecorded(ctx, result, reply.Outcome, err)
	}
	if result.Entry = e; settled {
		t.clearUp(ctx, e, decision)
	} else if !e.Open() {
		t.clearUp(ctx, e, nil)
	}
	t.Logger.InfoContext(ctx, "approval sent", "company", e.Session.Domain, "channel", e.Channel,
		"approver", decision.Approver, "outcome", e.Outcome, "reason", e.Reason)
	return result
}

// insist tries an update twice. An outcome that is not saved stays in doubt, and
// settling that would send even a declined approval again (Operations §6).
func (t *turn) insist(ctx context.Context, change func(*Entry) bool) (*Entry, error) {
	e, err := t.update(ctx, t.entry.ID, change)
	if errors.Is(err, vault.ErrUnavailable) && pause.For(ctx, t.Lease/10) == nil {
		return t.update(ctx, t.entry.ID, change)
	}
	return e, err
}

// unrecorded reports an outcome that the store did not take. The ledger still
// says unknown, and settling it will send the approval again: so what was
// performed stays performed, but a refusal is not the last word.
func (t *turn) unrecorded(ctx context.Context, result Result, found operations.Outcome, err error) Result {
	t.Logger.WarnContext(ctx, "an approval's outcome was not saved", "company", t.entry.Session.Domain, "outcome", found, "error", err)
	if found == operations.Performed || found == operations.Sent {
		result.Entry.end(found, "")
		return result
	}
	result.Cause = errors.Join(result.Cause, fmt.Errorf("saving the outcome: %w", err))
	return result
}

func (t *turn) keepResponse(ctx context.Context, response *operations.Response) {
	if response == nil {
		return
	}
	kept := *response
	if len(kept.Body) > maxKeptResponse {
		kept.Body, kept.Incomplete = nil, true
	}
	if err := vault.Put(ctx, t.responsePath(t.entry.ID), &kept, time.Now().Add(responseKept)); err != nil {
		t.Logger.WarnContext(ctx, "a response was not saved", "company", t.entry.Session.Domain, "error", err)
	}
}
