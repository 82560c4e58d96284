package poppy_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/session"
)

// The Company fails each of these tests if a request comes too soon.

func (x *sessionFixture) limited(err error, least, most time.Duration) {
	x.Helper()
	if wait := errorOfType[*session.RateLimitError](x, err).RetryAfter; wait < least || wait > most {
		x.Errorf("told to wait %v, want %v to %v", wait, least, most)
	}
	x.is(err, operations.ErrNotPerformed, "shop.example")
}

func TestAShortRetryAfterIsWaitedOut(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		s := x.start().open(nil)
		x.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Duration: 20 * time.Second})
		x.takes(20*time.Second, 22*time.Second, func() { x.get(s, "/cart") })

		// A write is its caller's to repeat, and then waits its turn.
		x.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Duration: 5 * time.Second})
		_, err := x.addToCart(s)
		x.limited(err, 5*time.Second, 5*time.Second)
		x.takes(5*time.Second, 6*time.Second, func() { _, err = x.addToCart(s) })
		x.Must(err)
		x.sent("/v1/cart/items", 2)
	})
}

func TestALongRetryAfterIsReturnedAndHoldsThatUserAlone(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s, other := a.open(nil), a.open(&poppy.SessionOptions{New: true})
		x.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Duration: time.Hour})
		x.takes(0, time.Second, func() {
			x.limited(x.try(s, "/cart"), time.Hour, time.Hour)
			x.limited(x.try(other, "/products"), 59*time.Minute, time.Hour)
			x.get(agenttest.Open(x, a.User("bob"), x.Company, nil), "/products")
			elsewhere := poppytest.Start(x, &poppytest.Options{Domain: "tea.example", Network: x.Company.Network()})
			agenttest.Get(x, agenttest.Open(x, a.alice, elsewhere, nil), elsewhere.APIURL("/products"))
		})
		x.sent("/v1/products", 1)
		time.Sleep(time.Hour)
		x.get(s, "/cart")
	})
}

func TestARetryAfterOutlastsTheProcessThatGotIt(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		s := x.start().signedIn()
		x.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Duration: time.Minute})
		x.limited(x.try(s, "/cart"), time.Minute, time.Minute)

		next := x.start()
		x.limited(x.try(next.open(nil), "/cart"), 59*time.Second, time.Minute)
		x.limited(x.try(x.start().open(&poppy.SessionOptions{Anonymous: true}), "/cart"), 59*time.Second, time.Minute)
		x.sent("/v1/cart", 1)
		x.get(agenttest.Open(x, next.User("bob"), x.Company, nil), "/cart")

		time.Sleep(time.Minute)
		x.Company.ExpireTokens()
		x.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Path: "*/token", Duration: time.Hour})
		x.limited(x.try(s, "/orders"), time.Hour, time.Hour)
		asked := len(x.Company.RequestsTo("", "*/token"))
		x.limited(x.try(x.start().open(nil), "/orders"), 59*time.Minute, time.Hour)
		x.sent("*/token", asked)
		_ = errorOfType[*session.RateLimitError](x, x.start().alice.Disconnect(x.ctx, x.Company.Domain()))
		x.sent("*/revoke", 0)

		time.Sleep(time.Hour)
		for key := range x.stored() {
			if strings.Contains(key, "/wait/") {
				x.Errorf("%s has outlasted its wait", key)
			}
		}
	})
}

func TestRequestsThatAreRefusedTogetherStoreOneWait(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s := a.open(nil)
		x.get(s, "/cart")
		x.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Times: poppytest.Always, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(time.Second)
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusTooManyRequests)
		})})
		before := a.store.calls.Load()
		x.atOnce(20, func(int) error {
			x.limited(x.try(s, "/products"), time.Hour, time.Hour)
			return nil
		})
		x.sent("/v1/products", 20)
		if calls := a.store.calls.Load() - before; calls != 4 {
			x.Errorf("%d calls to the store, want one read, one write, and a check of the generation on each side of it", calls)
		}
	})
}

func TestAWaitThatTheStoreDoesNotTakeStillHolds(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s := a.open(nil)
		x.get(s, "/cart")
		a.store.intercept(hangEveryCall)
		x.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Duration: time.Hour})
		x.takes(0, 2*time.Second, func() { x.limited(x.try(s, "/products"), time.Hour, time.Hour) })
		x.limited(x.try(s, "/products"), 59*time.Minute, time.Hour)
		x.sent("/v1/products", 1)
	})
}

func TestWhenSeveralUsersAreRefusedEveryoneWaits(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s := a.open(nil)
		for i, name := range []string{"bob", "carol", "dave"} {
			x.get(s, "/products")
			wait := time.Duration(3-i) * time.Minute
			x.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Duration: wait})
			x.limited(x.try(agenttest.Open(x, a.User(name), x.Company, nil), "/cart"), wait, wait)
		}
		x.limited(x.try(s, "/products"), 59*time.Second, time.Minute)
		time.Sleep(time.Minute)
		x.get(s, "/products")
	})
}

func TestAWaitPastTheCallersDeadlineIsReturnedAtOnce(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		s := x.start().open(nil)
		x.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Duration: 20 * time.Second})
		ctx, cancel := context.WithTimeout(x.ctx, 10*time.Second)
		defer cancel()
		x.takes(0, time.Second, func() {
			_, _, err := agenttest.Do(ctx, s, http.MethodGet, x.Company.APIURL("/cart"), "")
			x.limited(err, 20*time.Second, 20*time.Second)
		})
	})
}

func TestEndless429sEndInAnError(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		x.answer("", poppytest.Always, http.StatusTooManyRequests, "{}")
		x.limited(x.try(x.start().open(nil), "/cart"), 0, 0)
		x.sent("/v1/cart", 4)
	})
}

func TestAnotherHosts429DoesNotHoldTheCompany(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		x.Company.Handle("shop.example/review", http.RedirectHandler("https://elsewhere.example/", http.StatusFound))
		x.Company.Network().Handle("elsewhere.example", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusTooManyRequests)
		}))
		s := x.start().open(nil)
		_, _, err := agenttest.Do(x.ctx, s, http.MethodGet, "https://shop.example/review", "")
		x.limited(err, time.Hour, time.Hour)
		x.get(s, "/cart")
	})
}

func TestTheIssuersRetryAfterIsKeptApartFromTheAPIs(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		s := x.start().signedIn()
		x.Company.ExpireTokens()
		x.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Path: "*/token", Duration: 5 * time.Second})
		x.takes(5*time.Second, 6*time.Second, func() { x.get(s, "/orders") })
		x.sent("/v1/orders", 3)

		x.Company.ExpireTokens()
		x.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Path: "*/token", Duration: time.Hour})
		x.limited(x.try(s, "/orders"), time.Hour, time.Hour)
		x.limited(x.try(s, "/orders"), 59*time.Minute, time.Hour)
		x.sent("*/token", 4)
		_, _, err := agenttest.Do(x.ctx, s, http.MethodGet, "https://shop.example/kettles", "")
		x.Must(err)
		time.Sleep(time.Hour)
		x.get(s, "/orders")
	})
}

func TestADocumentsRetryAfterIsKeptToo(t *testing.T) {
	for _, path := range []string{"/.well-known/poppy.json", "/.well-known/oauth-authorization-server", "/v1/openapi.json", "/.well-known/oauth-protected-resource/v1"} {
		withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
			x.start().signedIn()
			a := x.start(agenttest.FetchDocuments)
			visit := func() error {
				s, err := a.alice.Open(x.ctx, x.Company.Domain(), nil)
				if err != nil {
					return err
				}
				return x.try(s, "/orders")
			}
			x.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Path: path, Duration: time.Hour})
			for range 6 {
				x.says(visit(), "429")
				time.Sleep(10 * time.Minute)
			}
			x.Must(visit())
			x.sent(path, 3)
		})
	}
}

func TestAKnownCompanyStandsInDuringARetryAfterButNotForEver(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		time.Sleep(time.Until(a.open(nil).Company().ExpiresAt))
		x.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Path: "/.well-known/poppy.json", Duration: time.Hour})
		for range 3 {
			a.open(nil)
			time.Sleep(6 * time.Minute)
		}
		_, err := a.Discover(x.ctx, x.Company.Domain())
		if got := errorOfType[*discovery.UndeterminedError](x, err).RetryAfter; got != time.Hour {
			x.Errorf("the error has a wait of %v", got)
		}
		x.sent("/.well-known/poppy.json", 2)
	})
}
