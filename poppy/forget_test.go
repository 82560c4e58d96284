package poppy_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

func TestForget_DelistedCompany(t *testing.T) {
	for _, forget := range []bool{false, true} {
		withStoreFixture(t, func(d storeFixture) {
			ctx := d.Context()
			id := d.propose(d.signIn(d.alice()), "")
			agent := d.agent(func(c *poppy.Config) { c.Companies = []string{"tea.example"} })
			u := agent.User("alice")
			if forget {
				d.check(u.Forget(ctx, nil))
			} else {
				d.check(u.Disconnect(ctx, d.Company.Domain()))
			}
			if live := len(d.Company.Grants()); live > 0 {
				d.Errorf("%d grants are live", live)
			}

			before := len(d.Company.Requests())
			_, discoverErr := agent.Discover(ctx, d.Company.Domain())
			_, openErr := u.Open(ctx, d.Company.Domain(), nil)
			_, approveErr := u.Approve(ctx, id, nil)
			strangerErr := agent.User("bob").Disconnect(ctx, d.Company.Domain())
			if !errors.Is(discoverErr, discovery.ErrNotAllowed) || !errors.Is(openErr, discovery.ErrNotAllowed) ||
				approveErr == nil || strangerErr == nil || len(d.Company.Requests()) != before {
				d.Errorf("the Company is open again: %v; %v; %v; %v", discoverErr, openErr, approveErr, strangerErr)
			}
		})
	}
}

func TestForget_ListenerOnAnotherInstance(t *testing.T) {
	withStoreFixture(t, func(d storeFixture) {
		started := d.converse(d.signIn(d.alice()))
		ctx, cancel := context.WithTimeout(d.Context(), time.Minute)
		defer cancel()
		var last error
		var listener sync.WaitGroup
		listener.Go(func() {
			for _, err := range started.Events(ctx) {
				last = err
			}
		})
		time.Sleep(3 * time.Second)
		d.check(d.alice().Forget(ctx, nil))
		d.Company.Conversations()[0].Say("Still there?")
		listener.Wait()
		time.Sleep(time.Minute)
		if !errors.Is(last, poppy.ErrForgotten) {
			d.Errorf("the listener ended with %v", last)
		}
		d.wantNothingLeft()
	})
}

// oldSessionUses are ways in which a Session stores something.
var oldSessionUses = map[string]func(storeFixture, *poppy.Session){
	"a read that needs a sign-in": func(d storeFixture, s *poppy.Session) { _ = d.send(s, http.MethodGet, "/orders", "") },
	"terms": func(d storeFixture, s *poppy.Session) {
		_ = d.send(s, http.MethodPost, "/subscriptions", `{"email":"a@mail.example"}`)
	},
	"a sign-in request": func(d storeFixture, s *poppy.Session) {
		if _, err := s.RequestSignIn(d.Context(), signin.Request{Scopes: []string{"orders:read"}}); !errors.Is(err, poppy.ErrForgotten) {
			d.Errorf("got %v", err)
		}
	},
	"a sign-in": func(d storeFixture, s *poppy.Session) {
		err := s.SignIn(d.Context(), agenttest.Flow(poppytest.Alice), signin.Request{Scopes: []string{"orders:read"}})
		if !errors.Is(err, poppy.ErrForgotten) {
			d.Errorf("got %v", err)
		}
	},
	"a review and a delegation": func(d storeFixture, s *poppy.Session) {
		time.Sleep(5 * time.Hour)
		_ = d.send(s, http.MethodGet, "/orders", "")
	},
}

func TestForget_OldSessionStoresNothing(t *testing.T) {
	for name, use := range oldSessionUses {
		t.Run(name, func(t *testing.T) {
			for _, wait := range []time.Duration{0, 10 * time.Second} {
				withStoreFixture(t, func(d storeFixture) {
					s := d.signIn(d.alice())
					agenttest.Get(d, s, d.Company.APIURL("/orders"))
					d.check(d.alice().Forget(d.Context(), nil))
					time.Sleep(wait)
					use(d, s)
					time.Sleep(time.Minute)
					d.wantNothingLeft()
				})
			}
		})
	}
}

func TestForget_OldSessionLacksTheNewSignIn(t *testing.T) {
	withStoreFixture(t, func(d storeFixture) {
		u := d.alice()
		old := d.signIn(u)
		d.check(u.Forget(d.Context(), nil))
		fresh := d.signIn(u)
		time.Sleep(10 * time.Second)
		if account, err := old.Account(d.Context()); err != nil || account.SignedIn {
			d.Errorf("the old Session has %+v, %v", account, err)
		}
		agenttest.Get(d, fresh, d.Company.APIURL("/orders"))
	})
}

func TestForget_PermitStartsAfresh(t *testing.T) {
	withStoreFixture(t, func(d storeFixture) {
		u := d.alice()
		id := d.propose(d.signIn(u), "")
		d.check(u.Forget(d.Context(), nil))
		if _, err := u.Approve(d.Context(), id, nil); !errors.Is(err, poppy.ErrNotFound) {
			d.Errorf("approving what was erased: %v", err)
		}
		d.wantNothingLeft()
		d.permit(u)
		if kept := agenttest.All(d, u.Permissions(d.Context())); len(kept) != 1 {
			d.Errorf("%d permissions", len(kept))
		}
	})
}

func TestForget_DuringAnyWrite(t *testing.T) {
	for name, prepare := range map[string]func(storeFixture, *poppy.User) func(){
		"an approval": func(d storeFixture, u *poppy.User) func() {
			id := d.propose(d.signIn(u), "")
			return func() { _, _ = u.Approve(d.Context(), id, nil) }
		},
		"terms": func(d storeFixture, u *poppy.User) func() {
			s := d.signIn(u)
			return func() { _ = d.send(s, http.MethodPost, "/purchases", `{"sku":"tea-green"}`) }
		},
		"a sign-in": func(d storeFixture, u *poppy.User) func() {
			s := d.open(u)
			return func() {
				_ = s.SignIn(d.Context(), agenttest.Flow(poppytest.Alice), signin.Request{Scopes: []string{"orders:read"}})
			}
		},
		"a sign-in link": func(d storeFixture, u *poppy.User) func() {
			request, err := d.open(u).RequestSignIn(d.Context(), signin.Request{Scopes: []string{"orders:read"}})
			d.check(err)
			return func() { _, _ = u.SignInLink(d.Context(), request.ID) }
		},
		"a refresh": func(d storeFixture, u *poppy.User) func() {
			s := d.signIn(u)
			time.Sleep(2 * time.Hour)
			return func() { _ = d.send(s, http.MethodGet, "/orders", "") }
		},
	} {
		t.Run(name, func(t *testing.T) {
			reached := true
			for n := int64(1); reached; n++ {
				withStoreFixture(t, func(d storeFixture) {
					hooked := &swapHook{Store: d.Store}
					act, other := prepare(d, d.alice(hooked.use)), d.alice()
					var writes atomic.Int64
					hooked.set(func(_ string, swap func() error) error {
						if writes.Add(1) == n {
							if err := other.Forget(d.Context(), nil); err != nil {
								d.Error(err)
							}
						}
						return swap()
					})
					act()
					time.Sleep(time.Minute)
					synctest.Wait()
					d.Company.TakeViolations() // A request under way can have a token that was just revoked.
					reached = writes.Load() >= n
					if reached {
						d.wantNothingLeft()
					}
				})
			}
		})
	}
}

func TestForget_UnsavedToken(t *testing.T) {
	withStoreFixture(t, func(d storeFixture) {
		hooked := &swapHook{Store: d.Store}
		s := d.open(d.alice(hooked.use))
		hooked.set(func(string, func() error) error { return errors.New("down") })
		err := s.SignIn(d.Context(), agenttest.Flow(poppytest.Alice), signin.Request{Scopes: []string{"orders:read"}})
		if err == nil || len(d.Company.Grants()) != 1 {
			d.Fatalf("want a grant that is not saved: %v", err)
		}
		d.check(d.alice().Forget(d.Context(), nil))
		hooked.hook.Store(nil)
		time.Sleep(time.Minute)
		d.wantNothingLeft()
	})
}

func TestForget_SignInAfterTheRevocations(t *testing.T) {
	withStoreFixture(t, func(d storeFixture) {
		s := d.signIn(d.alice())
		hooked := &swapHook{Store: d.Store}
		var once sync.Once
		hooked.set(func(key string, swap func() error) error {
			if strings.HasSuffix(key, "/generation") {
				once.Do(func() { agenttest.SignIn(d, s) })
			}
			return swap()
		})
		d.check(d.alice(hooked.use).Forget(d.Context(), nil))
		d.wantNothingLeft()
	})
}
