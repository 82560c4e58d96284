package approvals

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
)

const (
	// renewFor is how long a request is kept past the expiry of its terms.
	renewFor = 7 * 24 * time.Hour
	// renewalLifetime is how long a request for fresh terms waits, if it cannot be sent at once.
	renewalLifetime = time.Hour
	maxWoken        = 32
	// maxLookBack bounds the search for what has been done since terms were shown.
	maxLookBack = 500
)

// ErrNotRenewable means that fresh terms can be had only by starting again.
var ErrNotRenewable = problem.New("its terms have expired, and cannot be renewed", "not_renewable",
	"These terms have expired, and cannot be renewed. Ask your assistant again.")

// whyNotRenewable returns "" if e is of a kind that can be renewed.
func (e *Entry) whyNotRenewable() string {
	switch {
	case e.isCheckout():
		return "a payment's credential is not kept, so complete the checkout again"
	case e.OperationID != "" && e.Channel != "api" && e.Channel != "mcp":
		return fmt.Sprintf("on the channel %q no one request draws them, so ask there again", e.Channel)
	}
	return ""
}

func (e *Entry) isCheckout() bool { return e.Channel == "ucp" && e.Action == "complete_checkout" }

// Renewable reports whether e has expired, and its request is kept for [Ledger.Renew].
func (e *Entry) Renewable() bool { return e.Reason == Expired && time.Now().Before(e.RenewBy) }

// Differs reports whether a yes to earlier would not be a yes to e.
func (e *Entry) Differs(earlier *Entry) bool {
	return Canonical(e.Terms) != Canonical(earlier.Terms) || withoutSignInNote(e.Summary) != withoutSignInNote(earlier.Summary) || e.Repeat > earlier.Repeat ||
		e.Stamp != earlier.Stamp || e.IssuedUnder != earlier.IssuedUnder || (e.OperationID == "") != (earlier.OperationID == "")
}

// Renew returns where the action of an entry stands once any expired terms have been renewed.
//
// A confirmation is issued again. Terms are drawn by their request, which a Company that
// has stopped asking would perform. So that send is an entry of its own, a Renewal: it is
// vetted, claimed and put in doubt like any approval, and never sent twice. It waits for
// a yes of its own if it is known to differ from e, as by having become a repeat.
func (l *Ledger) Renew(ctx context.Context, e *Entry, inputType string, connect Connect) (Result, error) {
	result, err := l.Latest(ctx, l.Report(ctx, e))
	if err != nil {
		return Result{}, err
	}
	if expired := result.Entry; expired.Reason == Expired {
		next, err := l.reopen(ctx, expired)
		if next == nil {
			return Result{Entry: expired, Cause: err}, storeFailure(err)
		}
		result = l.Report(ctx, next)
	}
	if next := result.Entry; next.Renewal && next.Open() && !next.Differs(e) {
		wish := &Decision{Approver: operations.ByUser, At: time.Now(), InputType: inputType}
		result, err = l.Deliver(ctx, result.Entry.ID, wish, connect)
		if err != nil {
			return Result{}, err
		}
	}
	if result.Entry.Renewal && errors.Is(result.Cause, ErrNotRenewable) {
		result.Entry, err = l.conclude(ctx, result.Entry.ID, (*Entry).expireForGood)
		return result, err
	}
	return l.Latest(ctx, result)
}

// expireForGood ends a renewal that can never be sent.
func (e *Entry) expireForGood() bool {
	if e.Outcome != operations.Pending {
		return false
	}
	e.end(operations.NotPerformed, Expired)
	e.RenewBy = time.Time{}
	return true
}

// storeFailure returns err, unless it is an answer to the request for a renewal.
func storeFailure(err error) error {
	_, inDoubt := errors.AsType[*DoubtError](err)
	if inDoubt || errors.Is(err, ErrNotRenewable) || errors.Is(err, vault.ErrTooMany) {
		return nil
	}
	return err
}

// reopen returns the entry that follows an expired one. Its ID is the same on every
// instance, so that two callers, or one after a crash, make one.
func (l *Ledger) reopen(ctx context.Context, expired *Entry) (*Entry, error) {
	id := l.scopedID("", "renewal", expired.ID, "")
	// The expiry is stored first, so that no instance with a slower clock can approve both.
	e, err := l.update(ctx, expired.ID, func(e *Entry) bool {
		unlinked := e.Renewable() && e.Next == ""
		e.Next = id
		return unlinked
	})
	if err != nil || e.Reason != Expired {
		return e, err
	}
	request, unkept := l.readRequest(ctx, e.ID)
	if next, err := l.lookup(ctx, id); next != nil || err != nil {
		return next, err
	}
	switch why := e.whyNotRenewable(); {
	case why != "":
		return nil, fmt.Errorf("%w: %s", ErrNotRenewable, why)
	case !e.Renewable(), errors.Is(unkept, errRequestGone):
		return nil, fmt.Errorf("%w: the request is no longer kept, so make it again", ErrNotRenewable)
	case unkept != nil:
		return nil, unkept
	}

	next := l.successor(e, id)
	if err := l.noteRepeatSince(ctx, next, e); err != nil {
		return nil, err
	}
	next, err = l.create(ctx, next, request, nil)
	if err != nil {
		return nil, err
	}
	// The request is now the successor's. If this fails, the old copy expires by itself.
	_ = l.endRenewability(ctx, e.ID)
	return next, nil
}

func (l *Ledger) successor(expired *Entry, id string) *Entry {
	next := new(*expired)
	next.ID, next.CreatedAt, next.Next = id, l.nextMoment(), ""
	next.Outcome, next.Reason, next.SettledAt = operations.Pending, "", time.Time{}
	next.Lease, next.Sends, next.Settles, next.lapsed = nil, 0, 0, false
	next.LateYes, next.SaidYes = false, false
	next.ExpiresAt, next.Woken = next.CreatedAt.Add(confirmationLifetime), nil
	if expired.OperationID != "" {
		next.Renewal, next.Repeatable = true, false
		next.ExpiresAt = next.CreatedAt.Add(renewalLifetime)
	}
	next.succeed(expired)
	return next
}

// noteRepeatSince marks next as a repeat if its action has been asked for again since
// expired was shown, however long ago: a model that hears of an expiry often does so.
func (l *Ledger) noteRepeatSince(ctx context.Context, next, expired *Entry) error {
	looked := 0
	for other, err := range l.Entries(ctx, NewestFirst, "") {
		looked++
		switch {
		case vault.Unreadable(err):
		case err != nil:
			return err
		case other.CreatedAt.Before(expired.CreatedAt.Add(-confirmationLifetime)), looked > maxLookBack:
			return nil
		case other.ID == next.ID, other.Previous == next.ID, !other.Keys.sameAction(next.Keys):
		case other.Outcome == operations.Unknown && !other.Lease.Live():
			return &DoubtError{other}
		case other.Open():
			next.Repeat = max(next.Repeat, RepeatsPending)
		case acted(other.Outcome) && other.SettledAt.After(expired.CreatedAt):
			next.Repeat = max(next.Repeat, RepeatsPerformed)
		}
	}
	return nil
}

// endRenewability deletes the request of an expired entry.
func (l *Ledger) endRenewability(ctx context.Context, id string) error {
	e, err := l.update(ctx, id, func(e *Entry) bool {
		renewable := e.Renewable()
		e.RenewBy = time.Time{}
		return renewable
	})
	if err != nil || e.Reason != Expired {
		return err
	}
	return l.dropRequest(ctx, e)
}

// NoteWoken records a parked call that is about to be told of e's expiry, so that it can hear what follows.
func (l *Ledger) NoteWoken(ctx context.Context, e *Entry, call string) error {
	_, err := l.update(ctx, e.ID, func(e *Entry) bool {
		known := slices.Contains(e.Woken, call)
		e.Woken = append(e.Woken, call)
		return !known && len(e.Woken) <= maxWoken
	})
	return err
}

// NoteLateYes records that the User's yes found result's entry expired.
func (l *Ledger) NoteLateYes(ctx context.Context, id string, result Result) Result {
	if result.Entry == nil || result.Entry.ID != id || result.Entry.Reason != Expired {
		return result
	}
	// The answer to the caller is true without it.
	_, _ = l.update(ctx, id, func(e *Entry) bool {
		first := e.Reason == Expired && !e.LateYes
		e.LateYes = true
		return first
	})
	result.Entry.LateYes = true
	return result
}

// AwaitsRenewal reports whether a yes to e could go on to fresh terms: e has expired, or has drawn them.
func (e *Entry) AwaitsRenewal() bool { return e.Reason == Expired || e.Renewal && e.Reason == NewTerms }

// ApproveRenewed takes the User's yes to an expired entry on to fresh terms that are the same.
// Those are a new revision, which the User has not approved (Operations §5). So the agent
// approves it, with their yes as its instruction, unless only the User may.
func (l *Ledger) ApproveRenewed(ctx context.Context, expired *Entry, yes *Decision, connect Connect) (Result, error) {
	result, err := l.Renew(ctx, expired, yes.InputType, connect)
	if err != nil {
		return Result{}, err
	}
	fresh := result.Entry
	if fresh.Outcome != operations.Pending || fresh.Renewal || fresh.NeedsUser || fresh.Differs(expired) {
		return result, nil
	}
	if fresh.OperationID != "" {
		yes = &Decision{Approver: operations.ByAgent, At: time.Now(), Instruction: "Approve the same terms as those that had expired"}
	}
	result, err = l.Deliver(ctx, fresh.ID, yes, connect)
	if err != nil {
		return Result{}, err
	}
	if errors.Is(result.Cause, errAskUser) {
		result.Cause = nil
	}
	return l.Latest(ctx, result)
}
