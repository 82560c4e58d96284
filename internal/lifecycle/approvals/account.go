package approvals

import (
	"context"
	"strings"

	"github.com/poppygo/poppy-go/operations"
)

const otherSignInNote = "You have signed out or signed in again since this was first shown. It would go to whichever account is signed in now."

// An otherSignIn keeps a confirmation from being sent. It is the stamp of the sign-in now.
type otherSignIn string

func (otherSignIn) Error() string { return "the User has signed out or in since it was shown" }

// CheckSignIn is for a [Connect] to call, and to fail with. A Company binds its own
// terms to an account, but only the sign-in binds a confirmation: no token says
// whose it is, so any other sign-in may be another account's. One that was shown
// signed out has no account to mistake, and often waits for a sign-in.
func (e *Entry) CheckSignIn(ctx context.Context, stamp func(context.Context) (string, error)) error {
	if e.OperationID != "" || e.Outcome != operations.Pending || e.Stamp == "" {
		return nil
	}
	now, err := stamp(ctx)
	if err == nil && now != e.Stamp {
		return otherSignIn(now)
	}
	return err
}

// askAgain puts a new revision, for the sign-in now, in the place of the turn's confirmation.
func (t *sendAttempt) askAgain(ctx context.Context, now otherSignIn) (Result, error) {
	return t.withdraw(ctx, t.reissue(ctx, t.entry, func(next *Entry) {
		next.Stamp = string(now)
		next.Summary = strings.TrimSpace(strings.TrimSpace(strings.TrimSuffix(next.Summary, otherSignInNote)) + "\n" + otherSignInNote)
	}))
}
