package approvals

import (
	"context"
	"errors"
	"strings"

	"github.com/poppygo/poppy-go/operations"
)

const otherSignInNote = "You have signed out or signed in again since this was first shown. It would go to whichever account is signed in now."

// otherSignIn is the error for a confirmation shown under another sign-in. It holds the
// current stamp and sid.
type otherSignIn struct{ stamp, sid string }

func (otherSignIn) Error() string { return "the User has signed out or in since it was shown" }

type stepUpKey struct{}

// AfterStepUp applies poppy.ApproveOptions.AfterStepUp to the confirmation with that ID.
func AfterStepUp(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, stepUpKey{}, id)
}

// CheckSignIn is for a [Connect] to call, and to fail with, and for each attempt at a
// write that follows. A Company binds its own terms to an account, but only the sign-in
// binds a confirmation: no token says whose it is, so any other sign-in may be another
// account's. One that was shown signed out has no account to mistake, and often waits
// for a sign-in. A renewal carries no approval, so the same goes for it, unless no account is signed in.
func (e *Entry) CheckSignIn(ctx context.Context, stamp func(context.Context) (string, error), sid string) error {
	shownUnder := e.Stamp
	if e.Renewal {
		shownUnder = e.IssuedUnder
	}
	if e.OperationID != "" && !e.Renewal || e.Outcome != operations.Pending || shownUnder == "" {
		return nil
	}
	now, err := stamp(ctx)
	if e.Renewal && now == "" {
		return err
	}
	if ctx.Value(stepUpKey{}) == e.ID && now != "" && sid != "" && sid == e.SID {
		return nil
	}
	if err == nil && now != shownUnder {
		return otherSignIn{now, sid}
	}
	return err
}

// revise makes next a confirmation, or a renewal, for the current sign-in.
func (now otherSignIn) revise(next *Entry) {
	next.Stamp, next.SID = now.stamp, now.sid
	if next.Renewal {
		next.Stamp, next.IssuedUnder = "", now.stamp
	}
	next.Summary = strings.TrimSpace(withoutSignInNote(next.Summary) + "\n" + otherSignInNote)
}

func withoutSignInNote(summary string) string {
	return strings.TrimSpace(strings.TrimSuffix(summary, otherSignInNote))
}

// askAgain replaces the confirmation with a new revision for the current sign-in.
func (t *sendAttempt) askAgain(ctx context.Context, now otherSignIn) (Result, error) {
	return t.withdraw(ctx, t.reissue(ctx, t.entry, now.revise))
}

// askAgainAfter is askAgain for a send that a sign-in on its way has stopped. If the store
// fails, the entry stays pending, and its next yes replaces it.
func (l *Ledger) askAgainAfter(ctx context.Context, sent Result) Result {
	now, stopped := errors.AsType[otherSignIn](sent.Cause)
	if !stopped || sent.Entry.Outcome != operations.Pending || l.reissue(ctx, sent.Entry, now.revise) != nil {
		return sent
	}
	replaced, err := l.Get(ctx, sent.Entry.ID)
	if err != nil {
		return sent
	}
	return l.Report(ctx, replaced)
}
