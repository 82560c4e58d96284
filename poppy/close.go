package poppy

import (
	"context"
	"errors"
)

// Close waits for approvals and refreshes in progress, saves what is not yet saved, and closes
// idle connections. Call it before the program ends and before closing the
// store: a refresh that is cut off can cost the User their sign-in.
//
// While the store is unavailable, Close keeps trying to save a new token until ctx
// ends, so give ctx a deadline. It leaves no timer running.
func (a *Agent) Close(ctx context.Context) error {
	defer a.network.Close()
	defer a.closeDocuments(ctx)
	// Approvals come first, since one may refresh a token.
	return errors.Join(a.approvals.Drain(ctx), a.sessions.Grants.Drain(ctx), a.flushActivity(ctx))
}
