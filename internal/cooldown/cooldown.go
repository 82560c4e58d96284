// Package cooldown remembers whom a server has asked to wait (§5.6).
package cooldown

import (
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/internal/retryafter"
)

// crowd is how many Users a server has to be refusing at once for its limit to
// be taken as one on the whole agent. One busy User must not stop the others.
const crowd = 3

// A Table holds the waits. Its zero value is ready, and it is safe for
// concurrent use.
type Table struct {
	latest atomic.Pointer[time.Time] // lets a request skip the lock when no one waits

	mu      sync.Mutex
	servers map[string]*server
	swept   time.Time
}

type server struct {
	users map[string]time.Time
	// longest holds the crowd Users who wait longest, longest first.
	longest []string
}

// Remaining returns how long user still has to leave the named server alone.
func (t *Table) Remaining(name, user string) time.Duration {
	if latest := t.latest.Load(); latest == nil || time.Until(*latest) <= 0 {
		return 0
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	s := t.servers[name]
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
func (t *Table) Note(name, user string, resp *http.Response) {
	if resp.StatusCode != http.StatusTooManyRequests {
		return
	}
	wait, _ := retryafter.Read(resp.Header)
	if wait <= 0 {
		return
	}
	until := time.Now().Add(wait)

	t.mu.Lock()
	defer t.mu.Unlock()
	t.sweep()
	s := t.servers[name]
	if s == nil {
		s = &server{users: map[string]time.Time{}}
		t.servers[name] = s
	}
	if until.After(s.users[user]) {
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
}

// sweep drops the waits that are over, at most once a minute.
func (t *Table) sweep() {
	now := time.Now()
	if t.servers == nil {
		t.servers = map[string]*server{}
	}
	if now.Sub(t.swept) < time.Minute {
		return
	}
	t.swept = now
	maps.DeleteFunc(t.servers, func(_ string, s *server) bool {
		maps.DeleteFunc(s.users, func(_ string, until time.Time) bool { return until.Before(now) })
		return len(s.users) == 0
	})
}
