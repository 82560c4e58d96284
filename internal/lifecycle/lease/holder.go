package lease

import (
	"context"
	"crypto/rand"
	"iter"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/clock"
)

// A Holder is one attempt to work on a record under its lease. The caller decides
// when another's lease may be taken over, and stores what the methods change.
type Holder struct {
	id   string
	term time.Duration
}

// NewHolder returns a Holder whose lease lasts for term without a heartbeat.
func NewHolder(term time.Duration) Holder { return Holder{id: rand.Text(), term: term} }

// NewLease returns a lease for h that starts now.
func (h Holder) NewLease() *Lease {
	return &Lease{Holder: h.id, Until: time.Now().Add(h.term), Term: h.term}
}

// Holds reports whether l, which may be nil, has passed to no one but h.
func (h Holder) Holds(l *Lease) bool { return l != nil && l.Holder == h.id }

// Extend starts a new term if h holds l, and reports whether it does.
func (h Holder) Extend(l *Lease) bool {
	if !h.Holds(l) {
		return false
	}
	l.Until = time.Now().Add(h.term)
	return true
}

// Release clears *l if h holds it, and reports whether it did.
func (h Holder) Release(l **Lease) bool {
	if !h.Holds(*l) {
		return false
	}
	*l = nil
	return true
}

// Heartbeat calls extend three times in each term, until stop is called or ctx
// ends. stop waits for a call in progress.
func (h Holder) Heartbeat(ctx context.Context, extend func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for clock.Pause(ctx, h.term/3) == nil {
			extend(ctx)
		}
	}()
	return sync.OnceFunc(func() {
		cancel()
		<-done
	})
}

// Attempts yields at once, and again after each pause, until ctx ends. It paces
// the attempts to take a lease that someone else may hold.
func Attempts(ctx context.Context) iter.Seq[int] {
	return func(yield func(int) bool) {
		for n := 0; yield(n) && Await(ctx, n) == nil; n++ {
		}
	}
}
