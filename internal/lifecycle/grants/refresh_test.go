package grants

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/lease"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/session"
)

// A holder whose clock is behind is what an instance with a fast clock sees.
func TestAcquire_HolderWithAnotherClock(t *testing.T) {
	const term, alive = 5 * time.Second, 40 * time.Second
	for _, skew := range []time.Duration{-time.Hour, time.Hour, 365 * 24 * time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			v, err := vault.New(store.NewMemory(), vault.Options{})
			if err != nil {
				t.Fatal(err)
			}
			user, err := v.User(t.Context(), "alice")
			if err != nil {
				t.Fatal(err)
			}
			a := &Account{manager: &Manager{Lease: term}, path: user.Kind("account")}
			holder, start := session.NewID(), time.Now()
			beat := func() {
				_, err := a.update(t.Context(), func(r *record) bool {
					r.Grants = []*grant{{ID: "grant", RefreshToken: "token"}}
					r.Lease = &lease.Lease{Holder: holder, Until: time.Now().Add(skew + term), Term: term, Sent: true}
					return true
				})
				if err != nil {
					t.Error(err)
				}
			}
			beat()
			for at := term / 3; at <= alive; at += term / 3 {
				defer time.AfterFunc(at, beat).Stop()
			}
			successor := &refreshAttempt{account: a, holder: lease.NewHolder(a.manager.Lease)}
			err = successor.acquire(t.Context(), nil)
			if took := time.Since(start); err != nil || took < alive || took > alive+3*term+time.Second {
				t.Errorf("with a skew of %v the lease passed on after %v: %v", skew, took, err)
			}
		})
	}
}
