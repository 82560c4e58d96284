package poppy_test

import (
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// A staleTokens is an API that refuses tokens with a 401 and no challenge.
type staleTokens struct {
	agenttest.Fixture
	stale, seen sync.Map
	requests    atomic.Int32
}

func withStaleTokens(t *testing.T, test func(*staleTokens, *poppy.Session)) {
	synctest.Test(t, func(t *testing.T) {
		f := &staleTokens{Fixture: agenttest.Start(t, &poppytest.Options{InMemory: true})}
		for _, route := range []poppytest.Route{{Path: "/points"}, {Path: "/points", Method: http.MethodPost}, {Path: "/locked"}} {
			route.Handler = func(w http.ResponseWriter, r *http.Request) {
				f.requests.Add(1)
				token := r.Header.Get("Authorization")
				f.seen.Store(token, true)
				if _, stale := f.stale.Load(token); stale || route.Path == "/locked" {
					w.WriteHeader(http.StatusUnauthorized)
				}
			}
			f.Company.HandleAPI(route)
		}
		s := f.open()
		agenttest.SignIn(t, s)
		f.want(s, http.MethodGet, "/points", http.StatusOK)
		test(f, s)
	})
}

func (f *staleTokens) open() *poppy.Session {
	return agenttest.Open(f, f.Instance().User("alice"), f.Company, nil)
}

// expire makes every token that has been seen stale.
func (f *staleTokens) expire() {
	for token := range f.seen.Range {
		f.stale.Store(token, true)
	}
}

func (f *staleTokens) want(s *poppy.Session, method, path string, want int) {
	f.Helper()
	if status, _, err := agenttest.Do(f.Context(), s, method, "https://api.shop.example/v1"+path, ""); status != want {
		f.Errorf("%s %s: got %d, %v, want %d", method, path, status, err, want)
	}
}

func (f *staleTokens) wantRefreshes(want int) {
	f.Helper()
	if got := f.Company.Stats().Refreshes; got != want {
		f.Errorf("%d refreshes, want %d", got, want)
	}
}

func TestBare401_ReadsShareOneRefresh(t *testing.T) {
	withStaleTokens(t, func(f *staleTokens, s *poppy.Session) {
		for round := range 3 {
			f.expire()
			var callers sync.WaitGroup
			for range 6 {
				callers.Go(func() { f.want(s, http.MethodGet, "/points", http.StatusOK) })
			}
			callers.Wait()
			f.wantRefreshes(round + 1)
		}
	})
}

func TestBare401_WriteIsSentOnce(t *testing.T) {
	withStaleTokens(t, func(f *staleTokens, s *poppy.Session) {
		f.expire()
		f.requests.Store(0)
		f.want(s, http.MethodPost, "/points", http.StatusUnauthorized)
		if sent := f.requests.Load(); sent != 1 {
			f.Errorf("the write was sent %d times", sent)
		}
		f.want(s, http.MethodPost, "/points", http.StatusOK)
		f.wantRefreshes(1)
	})
}

func TestBare401_NoStormWhereNoTokenHelps(t *testing.T) {
	withStaleTokens(t, func(f *staleTokens, s *poppy.Session) {
		for range 5 {
			f.want(s, http.MethodGet, "/locked", http.StatusUnauthorized)
			f.want(s, http.MethodGet, "/points", http.StatusOK)
			f.want(f.open(), http.MethodGet, "/locked", http.StatusUnauthorized)
		}
		f.wantRefreshes(1)
		time.Sleep(5 * time.Minute)
		f.want(s, http.MethodGet, "/points", http.StatusOK)
		f.expire()
		f.want(s, http.MethodGet, "/points", http.StatusOK)
	})
}

func TestChallenge_ScopesJoinedByCommas(t *testing.T) {
	withStaleTokens(t, func(f *staleTokens, s *poppy.Session) {
		f.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "/v1/points", Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope", scope="orders:read,orders:write"`)
			w.WriteHeader(http.StatusForbidden)
		})})
		// The stored grant covers both, so the User is not asked.
		f.want(s, http.MethodGet, "/points", http.StatusOK)
	})
}
