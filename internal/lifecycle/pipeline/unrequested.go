package pipeline

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/headers"
)

type (
	unrequestedKey struct{}
	askedWaitKey   struct{}
)

// Unrequested marks requests that no one has asked for, such as a watcher's. One that
// needs a sign-in fails, and stores no request for it.
func Unrequested(ctx context.Context) context.Context {
	return context.WithValue(ctx, unrequestedKey{}, true)
}

// IsUnrequested reports whether ctx comes from [Unrequested].
func IsUnrequested(ctx context.Context) bool { return ctx.Value(unrequestedKey{}) != nil }

// An AskedWait collects the Retry-After of the answers to some requests.
type AskedWait struct {
	mu    sync.Mutex
	until time.Time
}

// Observe returns the context for those requests.
func (w *AskedWait) Observe(ctx context.Context) context.Context {
	return context.WithValue(ctx, askedWaitKey{}, w)
}

// Left returns how long until all the waits are over.
func (w *AskedWait) Left() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return max(time.Until(w.until), 0)
}

func noteAskedWait(ctx context.Context, resp *http.Response) {
	wait := headers.AskedWait(resp.StatusCode, resp.Header)
	if wait <= 0 {
		return
	}
	if w, ok := ctx.Value(askedWaitKey{}).(*AskedWait); ok {
		w.mu.Lock()
		defer w.mu.Unlock()
		if until := time.Now().Add(min(wait, headers.LongestHold)); until.After(w.until) {
			w.until = until
		}
	}
}
