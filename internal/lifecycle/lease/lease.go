// Package lease lets one instance at a time work on a record. The lease is kept
// in that record, so that taking it and changing the record are one swap.
package lease

import (
	"cmp"
	"context"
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

func (l *Lease) term() time.Duration { return cmp.Or(l.Term, assumedTerm) }

// End returns when l runs out by this process's clock, unless it is extended.
func (l *Lease) End() time.Time {
	if seen, ahead := firstReads.first(l); ahead {
		return seen.Add(l.term())
	}
	return l.Until
}

// Live reports whether someone holds l, which may be nil.
func (l *Lease) Live() bool { return l != nil && time.Now().Before(l.End()) }

// Watch is for a caller who would otherwise look at l, which may be nil, only once.
// One look cannot tell whether a holder with a fast clock is alive. For such a lease
// Watch waits out the term and reports true, and the record has to be read again.
func (l *Lease) Watch(ctx context.Context) (readAgain bool, err error) {
	if !l.Live() || !clock.Ahead(l.Until.Add(-l.term())) {
		return false, nil
	}
	return true, clock.Pause(ctx, time.Until(l.End()))
}

// Await pauses before looking again at a lease that someone else holds.
func Await(ctx context.Context, looks int) error {
	return clock.Pause(ctx, clock.Backoff(looks, 10*time.Millisecond, 250*time.Millisecond))
}
