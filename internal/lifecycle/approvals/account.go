package approvals

import (
	"context"
	"strings"

	"github.com/poppygo/poppy-go/operations"
)

const otherSignInNote = "You have signed out or signed in again since this was first shown. It would go to whichever account is signed in now."

// otherSignIn is the error for a confirmation shown under another sign-in. It holds the current stamp.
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

// askAgain replaces the confirmation with a new revision for the current sign-in.
func (t *sendAttempt) askAgain(ctx context.Context, now otherSignIn) (Result, error) {
	return t.withdraw(ctx, t.reissue(ctx, t.entry, func(next *Entry) {
		next.Stamp = string(now)
		next.Summary = strings.TrimSpace(strings.TrimSpace(strings.TrimSuffix(next.Summary, otherSignInNote)) + "\n" + otherSignInNote)
	}))
}
