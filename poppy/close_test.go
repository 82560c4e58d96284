package poppy_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// withUnsavedToken runs test on an instance that holds the only copy of a refresh
// token, from a refresh or from a sign-in, while its store is down.
func withUnsavedToken(t *testing.T, test func(*sessionFixture, *replica)) {
	t.Run("refresh", func(t *testing.T) {
		withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
			a := x.start()
			s := a.signedIn()
			x.Company.ExpireTokens()
			a.store.intercept(x.onceRefreshed(failEveryCall))
			x.is(x.try(s, "/orders"), poppy.ErrStoreUnavailable)
			test(x, a)
		})
	})
	t.Run("sign-in", func(t *testing.T) {
		withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
			a := x.start()
			s := a.open(nil)
			a.store.intercept(func(c storeCall) error {
				if x.Company.Stats().LiveGrants > 0 {
					return errStoreDown
				}
				return c.do()
			})
			x.is(s.SignIn(x.ctx, agenttest.Flow(poppytest.Alice), x.scopes("orders:read")), poppy.ErrStoreUnavailable)
			test(x, a)
		})
	})
}

func (r *replica) closeWithin(d time.Duration) error {
	ctx, cancel := context.WithTimeout(r.fixture.ctx, d)
	defer cancel()
	return r.Close(ctx)
}

// leavesStoreAlone checks that the store is not called for an hour.
func (r *replica) leavesStoreAlone() {
	r.fixture.Helper()
	before := r.store.calls.Load()
	time.Sleep(time.Hour)
	if calls := r.store.calls.Load() - before; calls != 0 {
		r.fixture.Errorf("%d calls to the store after Close", calls)
	}
}

func TestClose_SavesOnceTheStoreIsBack(t *testing.T) {
	withUnsavedToken(t, func(x *sessionFixture, a *replica) {
		time.AfterFunc(20*time.Second, func() { a.store.intercept(nil) })
		x.takes(20*time.Second, 21*time.Second, func() { x.Must(a.closeWithin(30 * time.Second)) })
		a.leavesStoreAlone()
		x.start().joined()
	})
}

func TestClose_StoreStaysDown(t *testing.T) {
	for name, outage := range map[string]func(storeCall) error{"failing": failEveryCall, "hanging": hangEveryCall} {
		t.Run(name, func(t *testing.T) {
			withUnsavedToken(t, func(x *sessionFixture, a *replica) {
				a.store.intercept(outage)
				x.takes(30200*time.Millisecond, 30200*time.Millisecond, func() {
					x.is(a.closeWithin(30200*time.Millisecond), poppy.ErrStoreUnavailable, "not saved")
				})
				a.leavesStoreAlone()

				// The token is still held, for a program that tries again.
				a.store.intercept(nil)
				x.Must(a.Close(x.ctx))
				x.start().joined()
			})
		})
	}
}

func TestClose_RefreshEndsAfterIt(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s := a.signedIn()
		x.Company.ExpireTokens()
		x.slowIssuer(20 * time.Second)
		a.store.intercept(x.onceRefreshed(failEveryCall))
		x.is(x.try(s, "/orders"), context.DeadlineExceeded)
		x.is(a.closeWithin(time.Second), context.DeadlineExceeded, "still in progress")
		time.Sleep(10 * time.Second)
		a.leavesStoreAlone()
	})
}

func TestClose_AgentIsUsedAgain(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s := a.signedIn()
		x.Must(a.Close(x.ctx))
		x.Company.ExpireTokens()
		a.store.intercept(x.onceRefreshed(failEveryCall))
		x.is(x.try(s, "/orders"), poppy.ErrStoreUnavailable)
		a.store.intercept(nil)
		x.start().joined()
		x.refreshed(1)
	})
}

func TestClose_FromOnExchangeDuringARefresh(t *testing.T) {
	for name, choose := range map[string]func(context.Context) context.Context{
		"the context given": func(ctx context.Context) context.Context { return ctx },
		"one of its own":    func(context.Context) context.Context { return context.Background() },
	} {
		t.Run(name, func(t *testing.T) {
			withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
				var a *replica
				closed := make(chan error, 1)
				a = x.start(func(c *poppy.Config) {
					c.OnExchange = func(ctx context.Context, e poppy.Exchange) {
						if e.Purpose == "refresh" {
							closed <- a.Close(choose(ctx))
						}
					}
				})
				s := a.signedIn()
				x.Company.ExpireTokens()
				x.takes(0, 2*time.Second, func() {
					x.get(s, "/orders")
					// The context given ends with its request.
					if err := <-closed; !errors.Is(err, context.Canceled) {
						x.Must(err)
					}
				})
				x.refreshed(1)
			})
		})
	}
}

func TestClose_FromTheStoreDuringARefresh(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s := a.signedIn()
		x.Company.ExpireTokens()
		closed := make(chan error, 1)
		a.store.intercept(x.onceRefreshed(func(c storeCall) error {
			a.store.intercept(nil)
			closed <- a.Close(context.Background())
			return c.do()
		}))
		x.takes(0, 6*time.Minute, func() { x.get(s, "/orders") })
		x.is(<-closed, context.DeadlineExceeded)
		x.refreshed(1)
	})
}
