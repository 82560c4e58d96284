package pipeline

import (
	"context"
	"net/http"
	"time"
)

const maxTimeoutLead = 50 * time.Millisecond

// aheadOfTimeout has a write end just before its http.Client.Timeout. Past that, the
// client keeps only the text of an error, and so drops the mark of its outcome.
func aheadOfTimeout(req *http.Request) *http.Request {
	if req.Cancel == nil { //nolint:staticcheck // only that Timeout still sets it
		return req
	}
	deadline, ok := req.Context().Deadline()
	if !ok {
		return req
	}
	lead := min(time.Until(deadline)/10, maxTimeoutLead)
	ctx, cancel := context.WithDeadline(req.Context(), deadline.Add(-lead))
	context.AfterFunc(req.Context(), cancel) // The client ends it when the body is closed.
	return req.WithContext(ctx)
}
