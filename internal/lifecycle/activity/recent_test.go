package activity

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/poppy/store"
)

type downStore struct{ store.Store }

func (downStore) Get(context.Context, string) (store.Record, error) {
	return store.Record{}, errors.New("down")
}

func TestRecent_OutageCostsBoundedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, err := vault.New(downStore{}, vault.Options{Unsealed: true})
		if err != nil {
			t.Fatal(err)
		}
		r := NewRecent(v, 100, slog.New(slog.DiscardHandler))
		for i := range 2 * maxUnsaved {
			r.add(t.Context(), Exchange{User: strconv.Itoa(i / 150)})
		}
		time.Sleep(10 * batchDelay)
		if err := r.Close(t.Context()); !errors.Is(err, vault.ErrUnavailable) {
			t.Errorf("got %v", err)
		}
		held := 0
		for _, entries := range r.unsaved {
			held += len(entries)
		}
		if held != maxUnsaved {
			t.Errorf("%d exchanges are held, want %d", held, maxUnsaved)
		}
	})
}
