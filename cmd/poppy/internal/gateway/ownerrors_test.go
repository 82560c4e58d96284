package gateway_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const privateDetail = "/home/alice/private/state.db"

// A failingStore fails one call.
type failingStore struct {
	store.Store
	left atomic.Int32
}

func (s *failingStore) failure() error {
	if s.left.Add(-1) == 0 {
		return errors.New("open " + privateDetail + ": input/output error")
	}
	return nil
}

func (s *failingStore) Get(ctx context.Context, key string) (store.Record, error) {
	if err := s.failure(); err != nil {
		return store.Record{}, err
	}
	return s.Store.Get(ctx, key)
}

func (s *failingStore) Swap(ctx context.Context, key string, version store.Version, value []byte, expires time.Time) (store.Version, error) {
	if err := s.failure(); err != nil {
		return 0, err
	}
	return s.Store.Swap(ctx, key, version, value, expires)
}

func (s *failingStore) List(ctx context.Context, prefix, after string, limit int) ([]store.Record, error) {
	if err := s.failure(); err != nil {
		return nil, err
	}
	return s.Store.List(ctx, prefix, after, limit)
}

// Each call to the store in a journey fails in its turn.
func TestOwnErrors_NeverReachTheHost(t *testing.T) {
	t.Parallel()
	co := poppytest.Start(t, apiOnly())
	journey := []*mcp.CallToolParams{
		orders, atShop("subscribe", newsletter), use("poppy_get_outcome", "{}"), use("poppy_get_outcome", `{"ticket":"ticket-00"}`),
	}
	failures := 0
	for failed := true; failed; failures++ {
		t.Run("", func(t *testing.T) {
			failed = false
			failing := &failingStore{Store: store.NewMemory()}
			w := &fixture{agenttest.Fixture{T: t, Company: co, Store: failing}}
			h := w.connect(hostOptions{has: forms, Options: askFirst, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
				if link := linkIn(q); link != "" {
					_ = co.Consent(t.Context(), link) // The sign-in may be what fails.
					return says("accept", map[string]any{"done": true})(q)
				}
				return yes(q)
			}})
			failing.left.Store(int32(failures + 1))
			for i := 0; i < len(journey) && failing.left.Load() > 0; i++ {
				h.send(journey[i])
			}
			failed = failing.left.Swap(0) <= 0
			h.leave()
			if strings.Contains(h.wire.String(), privateDetail) {
				t.Errorf("the store's error reached the host:\n%s", &h.model)
			}
		})
	}
	if failures < 20 {
		t.Errorf("the journey made only %d calls to the store", failures)
	}
}
