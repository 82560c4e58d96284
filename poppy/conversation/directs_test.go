package conversation_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/store"
)

// A meteredStore counts the bytes that are read.
type meteredStore struct {
	store.Store
	read atomic.Int64
}

func (s *meteredStore) Get(ctx context.Context, key string) (store.Record, error) {
	record, err := s.Store.Get(ctx, key)
	s.read.Add(int64(len(record.Value)))
	return record, err
}

func (s *meteredStore) List(ctx context.Context, prefix, after string, limit int) ([]store.Record, error) {
	records, err := s.Store.List(ctx, prefix, after, limit)
	for _, record := range records {
		s.read.Add(int64(len(record.Value)))
	}
	return records, err
}

// withDirect returns a conversation whose Direct Conversation another instance has started.
func (w *fixture) withDirect() (id string) {
	parent, _, _ := w.ask("Hello")
	must(must(w.instance().client.Resume(w.Context(), parent.ID()))(w).StartDirect(w.Context(), conversation.FromUser("Hello")))(w)
	return parent.ID()
}

func TestClose_ReadsNoOtherConversation(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		metered := &meteredStore{Store: w.Store}
		agent := w.Instance(func(c *poppy.Config) { c.Store, c.InsecureUnsealedStore = metered, true })
		client := must(conversation.New(agenttest.Open(w, agent.User(w.user.Name()), w.Company, nil), nil))(w)
		records, others := poppy.RecordsOf[conversation.Saved](w.s, "conversation"), 0
		var costs []int64
		for _, want := range []int{10, 100, 1000, 10_000} {
			for ; others < want; others++ {
				id := "cnv_" + time.Duration(others).String()
				w.ok(records.Put(w.Context(), id, &conversation.Saved{ID: id}, time.Time{}))
			}
			parent := must(client.Resume(w.Context(), w.withDirect()))(w)
			metered.read.Store(0)
			w.ok(parent.Close(w.Context()))
			costs = append(costs, metered.read.Load())
		}
		w.Logf("bytes read: %v", costs)
		if open := agenttest.All(w, client.List(w.Context())); len(open) != others || costs[3] > costs[1]*11/10 {
			w.Errorf("%d are open beside %d others, and closing read %v bytes", len(open), others, costs)
		}
	})
}

func TestClose_ParentThatListsNoDirects(t *testing.T) {
	run(t, setup{}, func(w *fixture) {
		id := w.withDirect()
		// This is all that the first release kept.
		records := poppy.RecordsOf[conversation.Saved](w.s, "conversation")
		w.ok(records.Put(w.Context(), id, must(records.Get(w.Context(), id))(w), time.Time{}))
		w.ok(must(w.client.Resume(w.Context(), id))(w).Close(w.Context()))
		if open := agenttest.All(w, w.client.List(w.Context())); len(open) > 0 {
			w.Errorf("still open: %v", open)
		}
	})
}
