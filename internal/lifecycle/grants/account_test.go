package grants

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/poppy/store"
)

type slowStore struct{ store.Store }

func (s slowStore) Get(ctx context.Context, key string) (store.Record, error) {
	time.Sleep(time.Millisecond)
	return s.Store.Get(ctx, key)
}

func TestAnAccountThatFellOutOfTheCacheStillSeesASignOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		check := func(err error) {
			t.Helper()
			if err != nil {
				t.Fatal(err)
			}
		}
		v, err := vault.New(slowStore{store.NewMemory()}, vault.Options{Unsealed: true})
		check(err)
		user, err := v.User(ctx, "alice")
		check(err)
		m := &Manager{Lease: time.Second, Logger: slog.New(slog.DiscardHandler)}
		m.accounts.MaxWeight = 1
		account := func(label string) *Account {
			a, err := m.Account(ctx, user, "https://shop.example", label, "")
			check(err)
			return a
		}

		evicted, _, successor := account(""), account("work"), account("")
		check(vault.Put(ctx, evicted.path, &record{Revision: 1, Grants: []*grant{{ID: "g"}}}, time.Time{}))
		for _, a := range []*Account{evicted, successor} {
			if s, err := a.State(ctx); err != nil || !s.SignedIn() || evicted == successor {
				t.Fatalf("want two signed-in copies of one account: %v", err)
			}
		}
		check(vault.Put(ctx, evicted.path, &record{Revision: 2, Ended: SignedOut}, time.Time{}))
		time.Sleep(recheckEvery)

		var both sync.WaitGroup
		for _, a := range []*Account{evicted, successor} {
			both.Go(func() {
				if s, err := a.State(ctx); err != nil || s.SignedIn() {
					t.Errorf("one copy is still signed in: %v", err)
				}
			})
		}
		both.Wait()
	})
}
