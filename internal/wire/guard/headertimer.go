package guard

import (
	"fmt"
	"os"
	"sync"
	"time"
)

// A headerTimer ends the attempts whose responses have not begun in time. It needs
// one timer for all of them, where Transport.ResponseHeaderTimeout sets one for
// each request, and it also ends an upload that the server has stopped reading.
type headerTimer struct {
	limit time.Duration // zero is none

	mu        sync.Mutex
	deadlines map[*attempt]time.Time
	nextLook  time.Time
}

func (t *headerTimer) watch(a *attempt) {
	if t.limit == 0 {
		return
	}
	now := time.Now()
	deadline := now.Add(t.limit)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.deadlines == nil {
		t.deadlines = map[*attempt]time.Time{}
	}
	t.deadlines[a] = deadline
	if !t.nextLook.After(now) || t.nextLook.After(deadline) {
		t.lookAt(deadline)
	}
}

func (t *headerTimer) release(a *attempt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.deadlines, a)
}

func (t *headerTimer) lookAt(when time.Time) {
	t.nextLook = when
	time.AfterFunc(time.Until(when), t.look)
}

func (t *headerTimer) look() {
	t.mu.Lock()
	defer t.mu.Unlock()
	now, earliest := time.Now(), time.Time{}
	for a, deadline := range t.deadlines {
		switch {
		case !deadline.After(now):
			delete(t.deadlines, a)
			a.cancel(headerTimeoutError(t.limit))
		case earliest.IsZero() || deadline.Before(earliest):
			earliest = deadline
		}
	}
	if !earliest.IsZero() && !earliest.Equal(t.nextLook) {
		t.lookAt(earliest)
	}
}

// headerTimeoutError is the error for a response that did not begin within this time.
type headerTimeoutError time.Duration

func (e headerTimeoutError) Error() string {
	return fmt.Sprintf("timeout awaiting response: none began within the limit of %v", time.Duration(e))
}

func (headerTimeoutError) Unwrap() error { return os.ErrDeadlineExceeded }
