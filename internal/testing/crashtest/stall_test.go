package crashtest

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/signin"
)

// A slowStore takes most of a second for each read, while slow is set.
type slowStore struct {
	store.Store
	slow atomic.Bool
}

func (s *slowStore) Get(ctx context.Context, key string) (store.Record, error) {
	if s.slow.Load() {
		time.Sleep(900 * time.Millisecond)
	}
	return s.Store.Get(ctx, key)
}

func TestEvents_ReaderOutlivesItsLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, ctx := agenttest.Start(t, &poppytest.Options{InMemory: true}), t.Context()
		records := &slowStore{Store: f.Store}
		agent := f.Instance(func(c *poppy.Config) {
			c.Store, c.InsecureUnsealedStore, c.Limits.Lease = records, true, 500*time.Millisecond
		})
		user := agent.User("alice")
		_, err := agenttest.Open(t, user, f.Company, nil).RequestSignIn(ctx, signin.Request{Scopes: []string{"orders:read"}})
		f.Must(err)
		records.slow.Store(true)
		agenttest.All(t, agent.Events(ctx, ""))
		agenttest.All(t, user.Events(ctx, ""))
		records.slow.Store(false)
		if events := agenttest.All(t, user.Events(ctx, "")); len(events) != 1 {
			t.Errorf("got %d events, want 1", len(events))
		}
	})
}
