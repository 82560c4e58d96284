// Package lease lets one instance at a time work on a record. The lease is kept
// in that record, so that taking it and changing the record are one swap.
package lease

import (
	"context"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/pause"
)

// A Lease is stored. Instances read Until by their own clocks, which therefore
// have to agree to well within its term.
type Lease struct {
	Holder string    `json:"holder"`
	Until  time.Time `json:"until"`
	// Sent means that the holder may have sent what must not be sent twice.
	Sent bool `json:"sent,omitempty"`
}

// New returns a lease for holder that lasts for term.
func New(holder string, term time.Duration) *Lease {
	return &Lease{Holder: holder, Until: time.Now().Add(term)}
}

// Live reports whether someone holds l, which may be nil.
func (l *Lease) Live() bool { return l != nil && time.Now().Before(l.Until) }

// HeldBy reports whether l, which may be nil, has passed to no one but holder.
func (l *Lease) HeldBy(holder string) bool { return l != nil && l.Holder == holder }

// Extend starts a new term.
func (l *Lease) Extend(term time.Duration) { l.Until = time.Now().Add(term) }

// Heartbeat calls extend three times in each term, until stop is called or ctx
// ends. stop waits for a call in progress.
func Heartbeat(ctx context.Context, term time.Duration, extend func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for pause.For(ctx, term/3) == nil {
			extend(ctx)
		}
	}()
	return sync.OnceFunc(func() {
		cancel()
		<-done
	})
}

// Await pauses before looking again at a lease that someone else holds.
func Await(ctx context.Context, looks int) error {
	return pause.For(ctx, pause.Backoff(looks, 10*time.Millisecond, 250*time.Millisecond))
}
