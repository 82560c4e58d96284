package approvals

import (
	"context"
	"errors"
	"fmt"

	"github.com/poppygo/poppy-go/operations"
)

// maxRevisions ends an exchange in which every approval draws new terms.
const maxRevisions = 5

// ErrDenied is what an [Ask] returns for the User's no.
var ErrDenied = errors.New("denied")

// Ask puts a pending entry before the User. It returns their yes, [ErrDenied],
// or neither to leave the entry pending.
type Ask func(context.Context, *Entry) (*Decision, error)

// Decide takes an entry as far as it can go now: by a standing permission, else
// by ask if that is not nil, and on through any new revisions.
func (l *Ledger) Decide(ctx context.Context, e *Entry, ask Ask, connect Connect) (Result, error) {
	for revisions := 0; ; revisions++ {
		result, err := l.decide(ctx, e, ask, connect)
		if err != nil {
			return result, err
		}
		result, err = l.Latest(ctx, result)
		if err != nil || ask == nil || result.Entry.ID == e.ID || result.Entry.Outcome != operations.Pending {
			return result, err
		}
		e = result.Entry
		if revisions+1 == maxRevisions {
			result.Cause = fmt.Errorf("the terms changed %d times in a row", maxRevisions)
			return result, nil
		}
	}
}

func (l *Ledger) decide(ctx context.Context, e *Entry, ask Ask, connect Connect) (Result, error) {
	if e.Outcome != operations.Pending {
		return l.Report(ctx, e), nil
	}
	if decision := l.decideByPermission(ctx, e); decision != nil {
		result, err := l.Deliver(ctx, e.ID, decision, connect)
		if !result.spent {
			if err := l.refund(context.WithoutCancel(ctx), decision); err != nil {
				l.Logger.WarnContext(ctx, "a permission's reservation was not released", "error", err)
			}
		}
		if !errors.Is(result.Cause, errAskUser) || result.Entry.Outcome != operations.Pending {
			return result, err
		}
	}
	if ask == nil {
		return Result{Entry: e}, nil
	}

	decision, cause := ask(ctx, e)
	var err error
	switch {
	case errors.Is(cause, ErrDenied):
		e, err = l.Deny(ctx, e.ID)
		cause = nil
	case cause == nil && decision != nil:
		result, err := l.Deliver(ctx, e.ID, decision, connect)
		return l.NoteLateYes(ctx, e.ID, result), err
	default:
		// The User may have answered elsewhere while this caller was asking.
		e, err = l.Get(context.WithoutCancel(ctx), e.ID)
	}
	if err != nil {
		return Result{}, err
	}
	result := l.Report(ctx, e)
	result.Cause = cause
	return result, nil
}

// Latest follows a result whose terms were replaced to the newest revision.
func (l *Ledger) Latest(ctx context.Context, result Result) (Result, error) {
	for seen := map[string]bool{}; result.Entry.Next != "" && result.Entry.Outcome == operations.NotPerformed && !seen[result.Entry.Next]; {
		seen[result.Entry.Next] = true
		next, err := l.lookup(ctx, result.Entry.Next)
		if err != nil || next == nil {
			return result, err
		}
		result = l.Report(ctx, next)
	}
	return result, nil
}

// StateAfterError returns where an entry stands after cause broke off [Ledger.Decide].
// The result has no entry if the ledger cannot tell.
func (l *Ledger) StateAfterError(ctx context.Context, id string, cause error) Result {
	e, err := l.Get(ctx, id)
	if err != nil {
		return Result{}
	}
	result, err := l.Latest(ctx, l.Report(ctx, e))
	if err != nil || result.Entry.Outcome == operations.Pending && result.Entry.Lease.Live() {
		return Result{}
	}
	if result.Entry.Open() {
		result.Cause = cause
	}
	return result
}
