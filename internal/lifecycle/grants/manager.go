// Package grants keeps Users' sign-ins: it stores their tokens, hands out access
// tokens, and refreshes them one at a time across every instance that shares
// the store.
package grants

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"golang.org/x/sync/singleflight"
)

// A Manager holds the accounts of one Agent.
type Manager struct {
	// Lease is how long a refresh may go without a heartbeat. One that has been
	// sent gets twice as long again to save its answer.
	Lease  time.Duration
	Logger *slog.Logger

	// Sessions of one account share it. One that falls out of this cache is, to
	// its successor, like another instance.
	accounts cache.Shared[vault.Path, *Account]
	flights  singleflight.Group
	// storeFailedUntil spares warm requests from waiting on a store that has just failed.
	storeFailedUntil atomic.Pointer[time.Time]

	mu      sync.Mutex
	running map[chan struct{}]bool
	// unsaved holds the accounts that have a backlog, each with the timer of its next try.
	unsaved map[*Account]*time.Timer
	// drained keeps those timers stopped.
	drained bool
}

// Account returns the account with the application's label at a Company.
// clientID is "" for the agent's own; each other has accounts apart. It does no I/O.
func (m *Manager) Account(ctx context.Context, user vault.Path, identifier, label, clientID string) (*Account, error) {
	path := user.Kind("account").Named(identifier).Named(label)
	if clientID != "" {
		path = path.Named(clientID)
	}
	return m.accounts.Get(ctx, path, func(_ context.Context, stale *cache.Entry[*Account]) (cache.Entry[*Account], error) {
		entry := cache.Entry[*Account]{Expires: time.Now().AddDate(1, 0, 0)}
		entry.Value = &Account{manager: m, path: path, identifier: identifier, label: label, clientID: clientID}
		if stale != nil {
			entry.Value = stale.Value
		}
		return entry, nil
	})
}

// List yields the accounts that a User has, or has had, at a Company.
func List(ctx context.Context, user vault.Path, identifier string) iter.Seq2[*State, error] {
	return listStates(ctx, user.Kind("account").Named(identifier))
}

func listStates(ctx context.Context, folder vault.Path) iter.Seq2[*State, error] {
	return func(yield func(*State, error) bool) {
		for r, err := range vault.List[record](ctx, folder) {
			if !yield(&State{record: r}, err) {
				return
			}
		}
	}
}

// detached runs a job once for all who ask this Account for it, and to its end even
// if they all leave: a refresh that has been sent must not be abandoned. Another
// copy of the account has a state and a backlog of its own, and so jobs of its own.
func (a *Account) detached(ctx context.Context, job string, work func(context.Context) error) <-chan singleflight.Result {
	m := a.manager
	return m.flights.DoChan(a.jobKey(job), func() (_ any, err error) {
		done := make(chan struct{})
		m.mu.Lock()
		if m.running == nil {
			m.running = map[chan struct{}]bool{}
		}
		m.running[done] = true
		m.mu.Unlock()
		defer func() {
			m.mu.Lock()
			delete(m.running, done)
			m.mu.Unlock()
			close(done)
			// The application's signer or store runs here, where no caller could recover.
			if p := recover(); p != nil {
				err = fmt.Errorf("panic while keeping a sign-in: %v", p)
			}
		}()
		return nil, work(appcode.Within(context.WithoutCancel(ctx), a.jobKey(job)))
	})
}

func (a *Account) jobKey(job string) string { return fmt.Sprintf("%p %s", a, job) }

func await(ctx context.Context, flight <-chan singleflight.Result) error {
	select {
	case result := <-flight:
		return result.Err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (m *Manager) noteStoreFailure() {
	m.storeFailedUntil.Store(new(time.Now().Add(recheckEvery)))
}

func (m *Manager) storeRecentlyFailed() bool {
	until := m.storeFailedUntil.Load()
	return until != nil && time.Now().Before(*until)
}
