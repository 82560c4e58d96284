package lease

import (
	"maps"
	"sync"
	"time"
)

const (
	// The table is swept of entries older than keptFor each time that it has grown
	// by sweepEvery. A lease that is dropped is only watched for a term again.
	keptFor    = time.Hour
	sweepEvery = 1024
)

// A firstRead is when this process first read a lease with one Until.
type firstRead struct{ until, at time.Time }

// A firstReadTable holds, by holder, the leases that were read while they ended
// further ahead than their term allows.
type firstReadTable struct {
	mu       sync.Mutex
	byHolder map[string]firstRead
}

// firstReads is shared by the whole process, like the clock that dates its entries.
var firstReads = firstReadTable{byHolder: map[string]firstRead{}}

// first returns when l was first read as it now is, and whether it was ahead of
// this clock then.
func (t *firstReadTable) first(l *Lease) (at time.Time, ahead bool) {
	now := time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if s, ok := t.byHolder[l.Holder]; ok && s.until.Equal(l.Until) && !s.at.After(now) {
		return s.at, true
	}
	if l.Until.Sub(now) <= l.term() {
		return now, false
	}
	t.byHolder[l.Holder] = firstRead{until: l.Until, at: now}
	if len(t.byHolder)%sweepEvery == 0 {
		maps.DeleteFunc(t.byHolder, func(_ string, s firstRead) bool { return now.Sub(s.at) > keptFor })
	}
	return now, true
}
