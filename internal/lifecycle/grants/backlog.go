package grants

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/poppygo/poppy-go/signin"
)

// A backlog holds writes of new refresh tokens that the store has not taken.
// Each is the only copy of its token, so it is tried until it succeeds.
type backlog struct {
	mu     sync.Mutex
	writes []*write
}

// A write must do no harm when it runs twice: a store can lose its answer.
type write struct {
	company string
	run     func(context.Context) error
}

type unsavedError struct {
	company string
	err     error
}

func (e *unsavedError) Error() string {
	return fmt.Sprintf("the new token from %s could not be saved; this process keeps it and goes on trying: %v", e.company, e.err)
}

func (e *unsavedError) Unwrap() error { return e.err }

// saveInOrder runs a write after any that are waiting.
func (a *Account) saveInOrder(ctx context.Context, client *signin.Client, run func(context.Context) error) error {
	w := &write{company: client.Company.Domain, run: run}
	a.backlog.mu.Lock()
	a.backlog.writes = append(a.backlog.writes, w)
	a.backlog.mu.Unlock()
	for {
		// A flush that this caller merely joins may have just found nothing to do.
		if err := a.flush(context.WithoutCancel(ctx)); err != nil || !slices.Contains(a.waiting(), w) {
			return err
		}
	}
}

func (a *Account) waiting() []*write {
	a.backlog.mu.Lock()
	defer a.backlog.mu.Unlock()
	return slices.Clone(a.backlog.writes)
}

// flush runs the waiting writes in order. If one fails, it arranges another try.
func (a *Account) flush(ctx context.Context) error {
	if len(a.waiting()) == 0 {
		return nil
	}
	return await(ctx, a.startFlush(ctx))
}

func (a *Account) startFlush(ctx context.Context) <-chan singleflight.Result {
	return a.detached(ctx, "save", func(ctx context.Context) error {
		defer a.schedule()
		for _, w := range a.waiting() {
			if err := w.run(ctx); err != nil {
				return &unsavedError{w.company, err}
			}
			a.backlog.mu.Lock()
			a.backlog.writes = slices.Delete(a.backlog.writes, 0, 1)
			a.backlog.mu.Unlock()
		}
		return nil
	})
}

func (a *Account) schedule() {
	m, b := a.manager, &a.backlog
	b.mu.Lock()
	defer b.mu.Unlock()
	m.mu.Lock()
	defer m.mu.Unlock()
	if retry := m.unsaved[a]; retry != nil {
		retry.Stop()
	}
	if len(b.writes) == 0 {
		delete(m.unsaved, a)
		return
	}
	if m.unsaved == nil {
		m.unsaved = map[*Account]*time.Timer{}
	}
	m.unsaved[a] = time.AfterFunc(m.retryInterval(), func() { _ = a.flush(context.Background()) })
	if m.drained {
		m.unsaved[a].Stop()
	}
}

// retryInterval is well within the moment that a successor allows after an outage.
func (m *Manager) retryInterval() time.Duration { return m.Lease / 10 }
