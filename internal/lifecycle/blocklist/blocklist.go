// Package blocklist keeps the Companies that the application has blocked. The list is
// one record. Each instance trusts its copy for a short time, and a change waits that
// time out, so that it holds everywhere when it returns.
package blocklist

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

const (
	// trusted is how long a copy is used, from the start of its reading.
	trusted = 2 * time.Second
	// readWait is how long a request waits for a reading before it goes by the old copy.
	readWait = time.Second
	// Delay is how long a change takes to hold on every instance, open streams included.
	Delay = trusted + readWait
)

// A List is one instance's view of the blocked Companies. It is a [guard.Blocklist],
// and safe for concurrent use.
type List struct {
	Vault  *vault.Vault
	Logger *slog.Logger

	held     atomic.Pointer[listCopy]
	changing sync.Mutex

	mu      sync.Mutex
	reading *reading
}

type listCopy struct {
	// names holds each blocked domain's [key], and each blocked Company's identifier.
	names   map[string]bool
	expires time.Time
	// failed means that the last reading failed, and that this has been logged.
	failed bool
}

// A reading is a call to the store that all requests share.
type reading struct {
	began time.Time
	done  chan struct{}
}

// key is the same for a domain with and without "www.", which people type at will.
func key(domain string) string { return strings.TrimPrefix(domain, "www.") }

// Admit returns nil if p may be sent requests.
func (l *List) Admit(ctx context.Context, p guard.Party) error {
	if err := l.Refresh(ctx); err != nil {
		return err
	}
	return l.Refusal(p)
}

// AdmitForNow is [List.Admit] for a request that will be checked again as it is sent. It
// waits only to confirm a refusal, so that the reading goes on beside the request's own.
func (l *List) AdmitForNow(ctx context.Context, p guard.Party) error {
	held := l.held.Load()
	if held == nil || l.Refusal(p) != nil {
		return l.Admit(ctx, p)
	}
	if time.Until(held.expires) <= 0 {
		l.join(held)
	}
	return nil
}

// Refusal implements [guard.Blocklist].
func (l *List) Refusal(p guard.Party) error {
	c := l.held.Load()
	if c == nil || len(c.names) == 0 || !c.lists(p) {
		return nil
	}
	return problem.Errorf(p.Domain, "%s is %w: %w", p.Domain, discovery.ErrNotAllowed, guard.ErrBlocked)
}

func (c *listCopy) lists(p guard.Party) bool {
	if c.names[key(p.Domain)] || c.names[p.Identifier] {
		return true
	}
	// An issuer names each of its Company's domains (§3.2), so this holds even if the
	// blocked one could not be discovered.
	for _, resource := range p.Resources {
		origin, ok := strings.CutPrefix(guard.LowerASCII(resource), "https://")
		if ok && c.names[key(strings.TrimSuffix(strings.TrimSuffix(origin, "/"), ":443"))] {
			return true
		}
	}
	return false
}

// Expires implements [guard.Blocklist].
func (l *List) Expires() time.Time {
	if c := l.held.Load(); c != nil {
		return c.expires
	}
	return time.Time{}
}

// Refresh implements [guard.Blocklist].
func (l *List) Refresh(ctx context.Context) error {
	held := l.held.Load()
	if held == nil {
		return l.readFirst(ctx)
	}
	if time.Until(held.expires) > 0 {
		return nil
	}
	r := l.join(held)
	if r == nil {
		return nil
	}
	tooSlow := time.NewTimer(readWait - time.Since(r.began))
	defer tooSlow.Stop()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-tooSlow.C:
		l.keep(held)
	case <-r.done:
	}
	return nil
}

// readFirst shares its reading with no one: there is no copy to go by if the store's
// own code is what waits for it.
func (l *List) readFirst(ctx context.Context) error {
	began := time.Now()
	entries, err := l.Entries(ctx)
	if err != nil {
		return fmt.Errorf("reading the list of blocked Companies: %w", err)
	}
	if !l.held.CompareAndSwap(nil, copyOf(entries, began)) {
		return l.Refresh(ctx) // The copy that got in first may be older than this one.
	}
	return nil
}

// join returns the reading that will replace held, or nil if it has been replaced.
func (l *List) join(held *listCopy) *reading {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held.Load() != held {
		return nil
	}
	if l.reading == nil {
		l.reading = &reading{began: time.Now(), done: make(chan struct{})}
		go l.read(l.reading)
	}
	return l.reading
}

// read belongs to no caller. Calls to the store have a time limit of their own.
func (l *List) read(r *reading) {
	ctx := context.Background()
	entries, err := l.Entries(ctx)
	if err != nil && !l.held.Load().failed {
		l.Logger.WarnContext(ctx, "the list of blocked Companies could not be read; the last one stays in force", "error", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	defer close(r.done)
	if l.reading != r {
		return // A change made here is newer.
	}
	l.reading = nil
	if err == nil {
		l.held.Store(copyOf(entries, r.began))
	} else {
		l.held.Store(&listCopy{names: l.held.Load().names, expires: time.Now().Add(trusted), failed: true})
	}
}

// keep trusts an expired copy for a while more, unless it has been replaced.
func (l *List) keep(held *listCopy) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held.CompareAndSwap(held, &listCopy{names: held.names, expires: time.Now().Add(trusted), failed: held.failed})
}

func copyOf(entries []Entry, readAt time.Time) *listCopy {
	c := &listCopy{names: map[string]bool{}, expires: readAt.Add(trusted)}
	for _, e := range entries {
		for _, name := range []string{key(e.Domain), key(e.Company), e.Identifier} {
			c.names[name] = true
		}
	}
	delete(c.names, "")
	return c
}
