// Package cooldown remembers whom a server has asked to wait (§5.6).
package cooldown

import (
	"context"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/internal/retryafter"
	"github.com/poppygo/poppy-go/internal/vault"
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

	latest atomic.Pointer[time.Time] // lets a request skip the lock when no one waits

	mu      sync.Mutex
	servers map[Server]*waits
	swept   time.Time
}

type waits struct {
	users map[string]time.Time
	// longest holds the crowd Users who wait longest, longest first.
	longest []string
}

// Remaining returns how long user still has to leave server alone.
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
	wait := time.Until(s.users[user])
	if len(s.longest) == crowd {
		wait = max(wait, time.Until(s.users[s.longest[crowd-1]]))
	}
	return max(wait, 0)
}

// Note remembers the wait that resp asks of user, if it is a 429.
func (t *Table) Note(ctx context.Context, server Server, user string, resp *http.Response) {
	if resp.StatusCode != http.StatusTooManyRequests {
		return
	}
	wait, _ := retryafter.Read(resp.Header)
	if wait <= 0 {
		return
	}
	until := time.Now().Add(wait)
	// Requests that are refused together would otherwise each write.
	if earlier := t.hold(server, user, until); until.Sub(earlier) > time.Second {
		t.save(ctx, server, user, until)
	}
}

// hold makes user wait until then at least, and returns when their wait ended before.
func (t *Table) hold(server Server, user string, until time.Time) (earlier time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweep()
	s := t.servers[server]
	if s == nil {
		s = &waits{users: map[string]time.Time{}}
		t.servers[server] = s
	}
	if earlier = s.users[user]; until.After(earlier) {
		s.users[user] = until
	}
	if !slices.Contains(s.longest, user) {
		s.longest = append(s.longest, user)
	}
	slices.SortFunc(s.longest, func(a, b string) int { return s.users[b].Compare(s.users[a]) })
	s.longest = s.longest[:min(len(s.longest), crowd)]
	if latest := t.latest.Load(); latest == nil || until.After(*latest) {
		t.latest.Store(&until)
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
		maps.DeleteFunc(s.users, func(_ string, until time.Time) bool { return until.Before(now) })
		return len(s.users) == 0
	})
}
