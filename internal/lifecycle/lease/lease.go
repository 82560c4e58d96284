// Package lease lets one instance at a time work on a record. The lease is kept
// in that record, so that taking it and changing the record are one swap.
package lease

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/clock"
)

// assumedTerm is the term of a lease that was stored without one. It is long
// enough to see a heartbeat in a term of up to three times as much.
const assumedTerm = 3 * time.Minute

// A Lease is stored. Until is by its holder's clock. If that is fast, the lease
// ends once it has been seen to go a term without a heartbeat.
type Lease struct {
	Holder string        `json:"holder"`
	Until  time.Time     `json:"until"`
	Term   time.Duration `json:"term,omitempty"`
	// Sent means that the holder may have sent what must not be sent twice.
	Sent bool `json:"sent,omitempty"`
}

// New returns a lease for holder that lasts for term.
func New(holder string, term time.Duration) *Lease {
	return &Lease{Holder: holder, Until: time.Now().Add(term), Term: term}
}

func (l *Lease) term() time.Duration { return cmp.Or(l.Term, assumedTerm) }

// End returns when l runs out by this process's clock, unless it is extended.
func (l *Lease) End() time.Time {
	if seen, ahead := sightings.first(l); ahead {
		return seen.Add(l.term())
	}
	return l.Until
}

// Live reports whether someone holds l, which may be nil.
func (l *Lease) Live() bool { return l != nil && time.Now().Before(l.End()) }

// HeldBy reports whether l, which may be nil, has passed to no one but holder.
func (l *Lease) HeldBy(holder string) bool { return l != nil && l.Holder == holder }

// Extend starts a new term.
func (l *Lease) Extend(term time.Duration) {
	l.Until = time.Now().Add(term)
	l.Term = term
}

// Watch is for a caller who would otherwise look at l, which may be nil, only once.
// One look cannot tell whether a holder with a fast clock is alive. For such a lease
// Watch waits out the term and reports true, and the record has to be read again.
func (l *Lease) Watch(ctx context.Context) (readAgain bool, err error) {
	if !l.Live() || !clock.Ahead(l.Until.Add(-l.term())) {
		return false, nil
	}
	return true, clock.Pause(ctx, time.Until(l.End()))
}

// Heartbeat calls extend three times in each term, until stop is called or ctx
// ends. stop waits for a call in progress.
func Heartbeat(ctx context.Context, term time.Duration, extend func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		for clock.Pause(ctx, term/3) == nil {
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
	return clock.Pause(ctx, clock.Backoff(looks, 10*time.Millisecond, 250*time.Millisecond))
}
