// Package cooldown remembers whom a server has asked to wait (§5.6).
package cooldown

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/headers"
)

// crowd is how many Users a server has to be refusing at once for its limit to
// be taken as one on the whole agent. One busy User must not stop the others.
const crowd = 3

// A Server is what can ask for a wait.
type Server struct {
	Company string
	// Part is [Own], [Issuer], or the name of anything else that cools down alone.
	Part string
}

// The parts of a Company whose waits are stored. It has any number of others.
const (
	// Own is the Company's APIs, its endpoints and the pages on its domain.
	Own    = ""
	Issuer = "the issuer"
)

// A Table holds the waits. It is safe for concurrent use.
type Table struct {
	Vault  *vault.Vault
	Logger *slog.Logger
	// SharedWait is how long, at most, a refusal counts towards a crowd.
	SharedWait time.Duration

	latest atomic.Pointer[time.Time] // lets a request skip the lock when no one waits

	mu      sync.Mutex
	servers map[Server]*waits
	swept   time.Time
}

type waits struct {
	users map[string]wait
	// longest holds the crowd Users whose waits are shared longest, longest first.
	longest []string
}

// A wait keeps a User's requests back until a time.
type wait struct {
	until time.Time
	// asked is the server's Retry-After, which until follows up to
	// [headers.LongestHold]. It is zero if it was not stored.
	asked time.Duration
}

// sharedUntil returns when w stops counting towards a crowd.
func (t *Table) sharedUntil(w wait) time.Time {
	length := min(cmp.Or(w.asked, assumedWait), headers.LongestHold)
	return w.until.Add(min(t.SharedWait, length) - length)
}

// Remaining returns zero if user may send to server. Otherwise it returns what is
// left of the wait that the server asked for.
func (t *Table) Remaining(server Server, user string) time.Duration {
	if latest := t.latest.Load(); latest == nil || time.Until(*latest) <= 0 {
		return 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.servers[server]
	if s == nil {
		return 0
	}
	left := time.Until(s.users[user].until)
	if left > 0 {
		left += max(s.users[user].asked-headers.LongestHold, 0)
	}
	if len(s.longest) == crowd {
		// A fast clock, or a record without its length, can date a refusal ahead.
		if shared := time.Until(t.sharedUntil(s.users[s.longest[crowd-1]])); shared <= t.SharedWait {
			left = max(left, shared)
		}
	}
	return max(left, 0)
}

// Note remembers the wait that resp asks of user, if it is a 429.
func (t *Table) Note(ctx context.Context, server Server, user string, resp *http.Response) {
	if resp.StatusCode != http.StatusTooManyRequests {
		return
	}
	asked, _ := headers.RetryAfter(resp.Header)
	if asked <= 0 {
		return
	}
	w := wait{until: time.Now().Add(min(asked, headers.LongestHold)), asked: asked}
	// Requests that are refused together would otherwise each write.
	if earlier := t.hold(server, user, w); w.until.Sub(earlier) > time.Second {
		// By the server's clock, so that a fast one here holds no other instance longer.
		w.until = w.until.Add(-max(clock.Skew(resp.Header), 0))
		t.save(ctx, server, user, w)
	}
}

// hold makes user wait as long as w at least, and returns when their wait ended before.
func (t *Table) hold(server Server, user string, w wait) (earlier time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweep()
	s := t.servers[server]
	if s == nil {
		s = &waits{users: map[string]wait{}}
		t.servers[server] = s
	}
	earlier = s.users[user].until
	if w.until.After(earlier) {
		s.users[user] = w
	}
	if !slices.Contains(s.longest, user) {
		s.longest = append(s.longest, user)
	}
	slices.SortFunc(s.longest, func(a, b string) int { return t.sharedUntil(s.users[b]).Compare(t.sharedUntil(s.users[a])) })
	s.longest = s.longest[:min(len(s.longest), crowd)]
	if latest := t.latest.Load(); latest == nil || w.until.After(*latest) {
		t.latest.Store(&w.until)
	}
	return earlier
}

// sweep drops the waits that are over, at most once a minute.
func (t *Table) sweep() {
	now := time.Now()
	if t.servers == nil {
		t.servers = map[Server]*waits{}
	}
	if now.Sub(t.swept) < time.Minute {
		return
	}
	t.swept = now
	maps.DeleteFunc(t.servers, func(_ Server, s *waits) bool {
		maps.DeleteFunc(s.users, func(_ string, w wait) bool { return w.until.Before(now) })
		return len(s.users) == 0
	})
}
