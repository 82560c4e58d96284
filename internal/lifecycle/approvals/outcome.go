package approvals

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/operations"
)

// A response is kept for a while, for whoever asks about the entry next.
const (
	responseKept    = 24 * time.Hour
	maxKeptResponse = 1 << 20
)

// Report returns where e stands, without sending anything.
func (l *Ledger) Report(ctx context.Context, e *Entry) Result {
	response, _ := l.Response(ctx, e) // The outcome stands without it.
	return Result{Entry: e, Response: response}
}

// Response returns the Company's answer to e, or nil if none is kept that can be read.
func (l *Ledger) Response(ctx context.Context, e *Entry) (*operations.Response, error) {
	if e.Decision == nil || e.Open() {
		return nil, nil
	}
	response, err := vault.Get[operations.Response](ctx, l.responsePath(e.ID))
	if vault.Unreadable(err) {
		return nil, nil
	}
	return response, err
}

// A sendResult is the outcome of an attempt's sends.
type sendResult struct {
	outcome operations.Outcome
	decline *operations.Decline
	// unheard means that the Company never considered the approval.
	unheard bool
	// revised means that it answered with new terms, which next names if they are stored.
	revised bool
	next    string
	// clearLater leaves the clearing up, and the end of the group, until after the answer.
	clearLater bool
}

// record stores the outcome of the attempt's sends.
func (t *sendAttempt) record(ctx context.Context, reply operations.Reply, cause error) Result {
	sent := t.entry
	result := Result{Entry: sent, Response: reply.Response, Refusal: reply.Refusal, Cause: outcome.Cause(cause), spent: t.first}
	found := sendResult{outcome: reply.Outcome, decline: reply.Decline, unheard: cause != nil}
	// The usual end leaves nothing that anyone waits for, so its caller is answered first.
	found.clearLater = cause == nil && reply.Outcome == operations.Performed && t.alone
	if found.clearLater {
		t.folder.Group(true)
	}
	if cause == nil {
		t.keepResponse(ctx, reply.Response)
	}
	// A reply that names the revision just approved is the Company's fault (Operations §6).
	op := reply.Operation
	found.revised = cause == nil && !acted(reply.Outcome) && op != nil && (sent.Renewal || op.ID != sent.OperationID || op.Revision != sent.Revision)
	if found.revised {
		found.next, result.Cause = t.storeRevision(ctx, op)
	}

	e, err := t.save(ctx, found)
	if errors.Is(err, vault.ErrUnavailable) && clock.Pause(ctx, t.Lease/10) == nil {
		e, err = t.save(ctx, found)
	}
	if err != nil {
		_ = t.folder.EndGroup(ctx) // The outcome stands, forgotten or not.
		found.clearLater = false
		return t.unrecorded(ctx, result, found, err)
	}
	result.Entry = e
	return result
}

func acted(o operations.Outcome) bool { return o == operations.Performed || o == operations.Sent }

// storeRevision stores the terms that answered the send, and returns their ID.
func (t *sendAttempt) storeRevision(ctx context.Context, op *operations.Operation) (string, error) {
	next := t.revised(t.entry, op)
	next.succeed(t.entry)
	next.AskUser = true
	next.SignedOut = next.SignedOut || t.signedOut
	if t.entry.approval() == nil && !next.SignedOut {
		next.IssuedUnder = t.stamp
	}
	next.Carrier = cmp.Or(t.carrier, next.Carrier)
	next, err := t.create(ctx, next, t.request, nil)
	if err != nil {
		return "", err
	}
	return next.ID, nil
}

// save writes found to the attempt's entry, and clears up after it.
func (t *sendAttempt) save(ctx context.Context, found sendResult) (*Entry, error) {
	sent := t.entry
	var settled bool
	e, err := t.update(ctx, sent.ID, func(e *Entry) bool {
		released := t.release(e)
		// A refusal speaks only of this attempt's sends. If it stalled and
		// another has sent since, the doubt stays.
		alone := e.Outcome == operations.Unknown && e.Sends == sent.Sends
		settled = true
		switch {
		case found.outcome == operations.Performed && e.Outcome != operations.Performed,
			found.outcome == operations.Sent && e.Outcome == operations.Unknown:
			e.end(found.outcome, "")
		case found.outcome != operations.NotPerformed || !alone:
			settled = false
		case found.unheard:
			// It can be approved again.
			e.Outcome, e.Decision, e.Lease = operations.Pending, nil, nil
		case found.decline != nil:
			e.end(operations.NotPerformed, Declined)
			e.Decline = found.decline
		case found.revised:
			e.end(operations.NotPerformed, NewTerms)
			e.Next = found.next
		default:
			e.end(operations.NotPerformed, Refused)
		}
		return settled || released
	})
	if err != nil {
		return nil, err
	}
	switch {
	case found.clearLater:
		saved := *e
		t.clearing.start(t.user, func() {
			if t.folder.EndGroup(ctx) == nil {
				t.clearUp(ctx, &saved, nil)
			}
		})
	case settled:
		t.clearUp(ctx, e, sent.Decision)
	case !e.Open():
		t.clearUp(ctx, e, nil)
	}
	t.Logger.InfoContext(ctx, "approval sent", "company", e.Session.Domain, "channel", e.Channel,
		"approver", sent.Decision.Approver, "outcome", e.Outcome, "reason", e.Reason)
	return e, nil
}

// unrecorded reports an outcome that the store did not take, and keeps it to be
// saved later. Until then the ledger says unknown, and another instance that settles
// it sends the approval again: so what was performed stays performed, but a refusal
// is not the last word.
func (t *sendAttempt) unrecorded(ctx context.Context, result Result, found sendResult, err error) Result {
	t.Logger.WarnContext(ctx, "an approval's outcome is not saved yet", "company", t.entry.Session.Domain, "outcome", found.outcome, "error", err)
	if found.outcome != operations.Unknown && errors.Is(err, vault.ErrUnavailable) {
		t.unsaved.keep(t.entryPath(t.entry.ID).Key(), t.Lease/10, func(ctx context.Context) error {
			_, err := t.save(ctx, found)
			return err
		})
	}
	if acted(found.outcome) {
		result.Entry = new(*t.entry)
		result.Entry.end(found.outcome, "")
		return result
	}
	result.Cause = errors.Join(result.Cause, fmt.Errorf("saving the outcome: %w", err))
	return result
}

func (t *sendAttempt) keepResponse(ctx context.Context, response *operations.Response) {
	if response == nil {
		return
	}
	kept := *response
	if len(kept.Body) > maxKeptResponse {
		kept.Body, kept.Incomplete = nil, true
	}
	if err := vault.Put(ctx, t.responsePath(t.entry.ID).LikelyNew(), &kept, time.Now().Add(responseKept)); err != nil {
		t.Logger.WarnContext(ctx, "a response was not saved", "company", t.entry.Session.Domain, "error", err)
	}
}
