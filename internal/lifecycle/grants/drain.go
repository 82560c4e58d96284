package grants

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/clock"
)

// longestJob is far more than a refresh takes when it waits out another instance
// and loses two answers. One that outlasts it is stuck in the application's code,
// which may be waiting for Drain.
const longestJob = 5 * time.Minute

// Drain waits for refreshes in progress, and tries until ctx ends to save the tokens
// that the store has not taken. It leaves no timer: what is still unsaved then is
// tried again only if its account is used.
func (m *Manager) Drain(ctx context.Context) error {
	defer m.stopRetries()
	err := m.awaitJobs(ctx)
	if err == nil {
		err = m.saveAll(ctx)
	}
	if err != nil && ctx.Err() != nil && len(m.unsavedAccounts()) > 0 {
		return fmt.Errorf("a new token was not saved before the context ended, so its User may have to sign in again: %w: %w", vault.ErrUnavailable, ctx.Err())
	}
	return err
}

func (m *Manager) awaitJobs(ctx context.Context) error {
	m.mu.Lock()
	running := slices.Collect(maps.Keys(m.running))
	m.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, longestJob)
	defer cancel()
	for _, done := range running {
		select {
		case <-done:
		case <-ctx.Done():
			return fmt.Errorf("a refresh is still in progress: %w", ctx.Err())
		}
	}
	return nil
}

// saveAll flushes every backlog, again and again while the store is unavailable.
func (m *Manager) saveAll(ctx context.Context) error {
	for {
		// All at once, so that one call that hangs does not use up the others' time.
		var flights []<-chan singleflight.Result
		for _, a := range m.unsavedAccounts() {
			flights = append(flights, a.startFlush(ctx))
		}
		var err error
		for _, flight := range flights {
			err = errors.Join(err, await(ctx, flight))
		}
		// Waiting does not help with a record that cannot be opened.
		if !errors.Is(err, vault.ErrUnavailable) {
			return err
		}
		if clock.Pause(ctx, m.retryInterval()) != nil {
			return err
		}
	}
}

func (m *Manager) unsavedAccounts() []*Account {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.unsaved))
}

func (m *Manager) stopRetries() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.drained = true
	for _, retry := range m.unsaved {
		retry.Stop()
	}
}

// resumeRetries lets the timers run again, for an Agent that is used after Drain.
func (m *Manager) resumeRetries() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.drained = false
}
