// Package parked keeps the tool calls that wait for a User, so that any instance can
// resume each of them once.
package parked

import (
	"context"
	"sync"

	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
)

type (
	originKey struct{}
	waiterKey struct{}
)

// WithOrigin is poppy.WithOrigin.
func WithOrigin(ctx context.Context, origin string) context.Context {
	return context.WithValue(ctx, originKey{}, origin)
}

// Origin returns what [WithOrigin] set, or "".
func Origin(ctx context.Context) string {
	origin, _ := ctx.Value(originKey{}).(string)
	return origin
}

// A Waiter is a call in progress, which may come to be parked. It is named in the mark
// that goes before whatever it could wait for, so that it is heard of even if it dies.
type Waiter struct {
	ID, Origin string
	// OnMark is called once, at the first such mark.
	OnMark func()

	mu      sync.Mutex
	subject jobs.Subject
	ended   bool
}

// WithWaiter returns the context for w's call.
func WithWaiter(ctx context.Context, w *Waiter) context.Context {
	return context.WithValue(ctx, waiterKey{}, w)
}

// Join returns m with the call that ctx is for, if there is one.
func Join(ctx context.Context, m jobs.Mark) jobs.Mark {
	w, _ := ctx.Value(waiterKey{}).(*Waiter)
	if w == nil {
		return m
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ended {
		return m
	}
	if w.subject.ID == "" {
		w.OnMark()
	}
	w.subject = m.Subject
	m.Call, m.Origin = w.ID, w.Origin
	return m
}

// End keeps w out of later marks, and returns the subject of the last that named it.
func (w *Waiter) End() jobs.Subject {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended = true
	return w.subject
}
