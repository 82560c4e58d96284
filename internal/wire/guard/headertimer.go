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

func (w *headerTimer) watch(a *attempt) {
	if w.limit == 0 {
		return
	}
	now := time.Now()
	deadline := now.Add(w.limit)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.deadlines == nil {
		w.deadlines = map[*attempt]time.Time{}
	}
	w.deadlines[a] = deadline
	if !w.nextLook.After(now) || w.nextLook.After(deadline) {
		w.lookAt(deadline)
	}
}

func (w *headerTimer) release(a *attempt) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.deadlines, a)
}

func (w *headerTimer) lookAt(when time.Time) {
	w.nextLook = when
	time.AfterFunc(time.Until(when), w.look)
}

func (w *headerTimer) look() {
	w.mu.Lock()
	defer w.mu.Unlock()
	now, earliest := time.Now(), time.Time{}
	for a, deadline := range w.deadlines {
		switch {
		case !deadline.After(now):
			delete(w.deadlines, a)
			a.cancel(headerTimeoutError(w.limit))
		case earliest.IsZero() || deadline.Before(earliest):
			earliest = deadline
		}
	}
	if !earliest.IsZero() && !earliest.Equal(w.nextLook) {
		w.lookAt(earliest)
	}
}

// headerTimeoutError is the error for a response that did not begin within this time.
type headerTimeoutError time.Duration

func (s headerTimeoutError) Error() string {
	return fmt.Sprintf("timeout awaiting response: none began within the limit of %v", time.Duration(s))
}

func (headerTimeoutError) Unwrap() error { return os.ErrDeadlineExceeded }
