package poppy_test

import (
	"context"
	"maps"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// The Company rotates refresh tokens, and revokes a grant whose old one comes again.

const (
	defaultLease = 5 * time.Second
	defaultGrace = 2 * defaultLease
)

// refreshed checks how often the one live grant has been refreshed.
func (x *sessionFixture) refreshed(times int) {
	x.Helper()
	if stats := x.Company.Stats(); stats.Refreshes != times || stats.RefreshReuses != 0 || stats.LiveGrants != 1 {
		x.Errorf("want %d refreshes of one live grant: %+v", times, stats)
	}
}

// onceRefreshed applies between from the issuer's next refresh on.
func (x *sessionFixture) onceRefreshed(between func(storeCall) error) func(storeCall) error {
	before := x.Company.Stats().Refreshes
	return func(c storeCall) error {
		if x.Company.Stats().Refreshes == before {
			return c.do()
		}
		return between(c)
	}
}

// slowIssuer makes the next token request take a while.
func (x *sessionFixture) slowIssuer(d time.Duration) {
	x.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, Path: "*/token", Duration: d})
}

func TestARotatedTokenOutlivesEveryRestart(t *testing.T) {
	for _, issuer := range []poppytest.IssuerOptions{{}, {NoRotation: true}, {DPoP: poppytest.DPoPOff}, {BearerTokens: true}} {
		withSessionFixture(t, poppytest.Options{Issuer: issuer}, func(x *sessionFixture) {
			x.start().signedIn()
			for range 3 {
				x.Company.ExpireTokens()
				x.start().joined()
			}
			x.refreshed(3)
		})
	}
}

func TestInstancesRefreshOneAtATime(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		sessions := []*poppy.Session{x.start().signedIn(), x.start().joined(), x.start().joined()}
		for round := range 10 {
			x.Company.ExpireTokens()
			x.slowIssuer(time.Duration(round)*time.Second + 1) // In the end, longer than a lease.
			x.atOnce(12, func(i int) error { return x.try(sessions[i%3], "/orders") })
		}
		x.refreshed(10)
	})
}

func TestANewTokenIsSavedBeforeItIsUsed(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s := a.signedIn()
		x.Company.ExpireTokens()
		a.store.intercept(x.onceRefreshed(func(c storeCall) error {
			if c.write && c.onAccount() {
				time.Sleep(2 * time.Second)
				x.sent("/v1/orders", 2)
			}
			return c.do()
		}))
		x.takes(2*time.Second, 4*time.Second, func() { x.get(s, "/orders") })
	})
}

func TestARefreshIsFinishedWhenItsCallerLeaves(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s := a.signedIn()
		x.Company.ExpireTokens()
		x.slowIssuer(3 * time.Second)
		ctx, cancel := context.WithTimeout(x.ctx, time.Second)
		defer cancel()
		_, _, err := agenttest.Do(ctx, s, http.MethodGet, x.Company.APIURL("/orders"), "")
		x.is(err, context.DeadlineExceeded)
		x.takes(2*time.Second, 2*time.Second, func() { x.Must(a.Close(x.ctx)) })
		a.store.intercept(failEveryCall)
		x.start().joined()
		x.refreshed(1)
	})
}

func TestANewTokenIsNotDroppedWhenItsWriteFails(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a, b := x.start(), x.start()
		s, other := a.signedIn(), b.joined()
		x.Company.ExpireTokens()
		a.store.intercept(x.onceRefreshed(failEveryCall))
		x.is(x.try(s, "/orders"), poppy.ErrStoreUnavailable, "could not be saved", "shop.example")

		// The outage outlasts lease and grace, and ends while the other is waiting on it.
		time.Sleep(time.Minute + 100*time.Millisecond)
		x.holds(other, []string{"orders:read"}, nil) // Its next call to the store is for the lease.
		b.store.intercept(func(c storeCall) error {
			time.Sleep(4 * time.Second)
			a.store.intercept(nil)
			b.store.intercept(nil)
			return c.do()
		})
		x.get(other, "/orders")
		x.get(s, "/orders")
		x.refreshed(1)
	})
}

func TestAStoreThatLosesAnyOneAnswerCostsNoGrant(t *testing.T) {
	for lose := range int64(4) {
		withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
			a := x.start()
			s, other := a.signedIn(), x.start().joined()
			x.Company.ExpireTokens()
			var writes atomic.Int64
			a.store.intercept(func(c storeCall) error {
				if err := c.do(); err != nil || !c.write || writes.Add(1) != lose+1 {
					return err
				}
				return errStoreDown
			})
			if err := x.try(s, "/orders"); lose < 3 {
				x.is(err, poppy.ErrStoreUnavailable)
			}
			x.takes(0, defaultLease+time.Second, func() { x.get(other, "/orders") })
			x.get(s, "/orders")
			x.refreshed(1)
		})
	}
}

func TestAnIssuerThatFailsLeavesTheAccountSignedIn(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		s := x.start().signedIn()
		x.Company.ExpireTokens()
		x.Company.Inject(poppytest.Fault{Kind: poppytest.HangUp, Path: "*/token", Times: 2})
		x.answer("*/token", 1, http.StatusInternalServerError, `{"error":"invalid_grant"}`)
		x.answer("*/token", 1, http.StatusUnauthorized, `{"error":"invalid_client"}`)
		x.answer("*/token", 1, http.StatusOK, `<html>`)
		for range 4 {
			x.takes(0, 0, func() { x.says(x.try(s, "/orders"), "refresh at shop.example") })
		}
		x.get(s, "/orders")
		x.refreshed(1)
	})
}

// stallAfter lets n of r's writes to the account through. From then on its
// calls wait, heedless of their deadlines, until the function returned is called.
func (r *replica) stallAfter(n int64) (resume func()) {
	var writes atomic.Int64
	resumed := make(chan struct{})
	r.store.intercept(func(c storeCall) error {
		if writes.Load() >= n {
			<-resumed
		} else if c.write && c.onAccount() {
			writes.Add(1)
		}
		return c.do()
	})
	return func() { close(resumed) }
}

func TestAHolderThatStallsBeforeSendingBlocksForALeaseAndThenSendsNothing(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s, other := a.signedIn(), x.start().joined()
		x.Company.ExpireTokens()
		resume := a.stallAfter(1)
		stalled := x.aside(func() error { return x.try(s, "/orders") })
		synctest.Wait()
		x.takes(defaultLease, defaultLease+time.Second, func() { x.get(other, "/orders") })
		resume()
		x.Must(stalled())
		x.refreshed(1)
	})
}

func TestAHolderThatStallsAfterSendingIsWaitedFor(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s, other := a.signedIn(), x.start().joined()
		x.Company.ExpireTokens()
		time.AfterFunc(defaultLease+defaultGrace-time.Second, a.stallAfter(2))
		stalled := x.aside(func() error { return x.try(s, "/orders") })
		synctest.Wait()
		x.get(other, "/orders")
		x.Must(stalled())
		x.refreshed(1)
	})
}

func TestAHolderThatStallsPastItsGraceCostsTheGrantButOverwritesNothing(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s, other := a.signedIn(), x.start().joined()
		x.Company.ExpireTokens()
		resume := a.stallAfter(2)
		stalled := x.aside(func() error { return x.try(s, "/orders") })
		synctest.Wait()
		x.takes(defaultLease+defaultGrace, defaultLease+defaultGrace+time.Second, func() {
			if needed := x.needsSignIn(other, "/orders"); !needed.Disconnected {
				x.Errorf("got %v", needed)
			}
		})
		agenttest.SignIn(x, other)
		resume()
		x.Must(stalled())
		x.Company.ExpireTokens()
		x.get(x.start().joined(), "/orders")
		x.holds(s, []string{"orders:read", "orders:write"}, nil)
	})
}

func TestASignOutDuringARefreshLeavesNoLiveGrant(t *testing.T) {
	for stall := range int64(3) {
		withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
			a := x.start()
			s, other := a.signedIn(), x.start().joined()
			x.Company.ExpireTokens()
			// Like many an issuer, it takes a token that has been rotated for an unknown one.
			if stall == 2 {
				x.answer("*/revoke", 1, http.StatusOK, "{}")
			}
			resume := a.stallAfter(stall)
			refreshing := x.aside(func() error { return x.try(s, "/orders") })
			synctest.Wait()
			x.Must(other.SignOut(x.ctx))
			resume()
			if needed := errorOfType[*poppy.SignInRequiredError](x, refreshing()); !needed.Disconnected || x.Company.Stats().LiveGrants != 0 {
				x.Errorf("after %d writes: %v, %+v", stall, needed, x.Company.Stats())
			}
		})
	}
}

func TestASlowAnswerFromTheStoreCannotUndoASignOut(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s := a.signedIn()
		x.Company.ExpireTokens()
		var slowed atomic.Bool
		a.store.intercept(x.onceRefreshed(func(c storeCall) error {
			err := c.do()
			if c.write && slowed.CompareAndSwap(false, true) {
				time.Sleep(time.Second)
			}
			return err
		}))
		refreshing := x.aside(func() error { return x.try(s, "/cart") })
		synctest.Wait()
		x.Must(x.start().open(nil).SignOut(x.ctx))
		x.holds(a.open(nil), nil, nil)
		x.Must(refreshing())
		x.holds(s, nil, nil)
		x.sent("/v1/cart", 2)
	})
}

func TestASignInThatIsSavedLateCannotUndoASignOut(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s, other := a.signedIn(), x.start().joined()
		a.store.intercept(func(c storeCall) error {
			if c.write {
				return errStoreDown
			}
			return c.do()
		})
		x.is(s.SignIn(x.ctx, agenttest.Flow(poppytest.Alice), x.scopes("orders:write")), poppy.ErrStoreUnavailable)
		time.Sleep(time.Second)
		x.Must(other.SignOut(x.ctx))
		a.store.intercept(nil)
		time.Sleep(time.Second)
		x.holds(x.start().open(nil), nil, nil)
		if live := x.Company.Stats().LiveGrants; live != 0 {
			x.Errorf("%d grants are live", live)
		}
	})
}

func TestTwoFirstVisitsAgree(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		replicas := []*replica{x.start(), x.start()}
		for _, r := range replicas {
			r.store.intercept(func(c storeCall) error {
				time.Sleep(time.Millisecond) // Both read before either writes.
				return c.do()
			})
		}
		x.atOnce(2, func(i int) error {
			s, err := replicas[i].alice.Open(x.ctx, x.Company.Domain(), &poppy.SessionOptions{Agent: "shopper"})
			if err != nil {
				return err
			}
			return x.try(s, "/cart")
		})
		visits := x.Company.RequestsTo("", "/v1/cart")
		if a, b := visits[0].Caller, visits[1].Caller; a.UserID != b.UserID || a.AgentID != b.AgentID || a.SessionID != b.SessionID {
			x.Errorf("the Company saw %+v and %+v", a, b)
		}
	})
}

func TestASignOutOrASignInReachesAnotherInstanceWithinFiveSeconds(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		s, other := x.start().signedIn(), x.start().joined()
		x.answer("*/revoke", poppytest.Always, http.StatusOK, "{}") // The old tokens go on working.
		x.Must(s.SignOut(x.ctx))
		time.Sleep(5 * time.Second)
		if caller := x.get(other, "/cart"); caller.Account != "" {
			x.Errorf("after the sign-out the Company saw %+v", caller)
		}
		x.Must(s.SignIn(x.ctx, agenttest.Flow(poppytest.Bob), x.scopes("orders:read")))
		if caller := x.get(other, "/orders"); caller.Account != "bob" { // A challenge brings it at once.
			x.Errorf("after the sign-in the Company saw %+v", caller)
		}
		agenttest.SignIn(x, s)
		time.Sleep(5 * time.Second)
		if caller := x.get(other, "/orders"); caller.Account != "alice" {
			x.Errorf("after the change of account the Company saw %+v", caller)
		}
	})
}

func TestWhileTheStoreIsDownWarmRequestsGoOnAndTheRestFailClearly(t *testing.T) {
	for name, outage := range map[string]func(storeCall) error{"failing": failEveryCall, "hanging": hangEveryCall} {
		t.Run(name, func(t *testing.T) {
			withSessionFixture(t, poppytest.Options{Issuer: poppytest.IssuerOptions{TokenLifetime: 24 * time.Hour}}, func(x *sessionFixture) {
				a := x.start(func(c *poppy.Config) { c.RecentActivity = 10 })
				s := a.signedIn()
				a.store.intercept(outage)
				for _, idle := range []time.Duration{0, 4 * time.Second, time.Second, time.Minute} {
					time.Sleep(idle)
					x.takes(0, time.Second, func() { x.get(s, "/orders") })
				}
				time.Sleep(5 * time.Hour) // The Session is due for review, and its delegation has run out.
				x.takes(0, 10*time.Second, func() { x.get(s, "/orders") })

				for _, cold := range []func() error{
					func() error { _, err := a.User("bob").Open(x.ctx, x.Company.Domain(), nil); return err },
					func() error { return s.SignIn(x.ctx, agenttest.Flow(poppytest.Alice), x.scopes("orders:write")) },
					func() error { return s.SignOut(x.ctx) },
					func() error { x.Company.ExpireTokens(); return x.try(s, "/orders") },
					func() error { x.Company.EndSessions(); return x.try(s, "/orders") },
				} {
					x.takes(0, 6*time.Second, func() { x.is(cold(), poppy.ErrStoreUnavailable) })
				}
				a.store.intercept(nil)
				x.get(s, "/orders")
				x.refreshed(1)
			})
		})
	}
}

func TestAWrongSealingKeyIsAClearErrorAndDestroysNothing(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		x.start().signedIn()
		before := x.stored()
		for _, edit := range []func(*poppy.Config){
			func(c *poppy.Config) { c.SealingKeys = []poppy.SealingKey{poppy.NewSealingKey()} },
			func(c *poppy.Config) { c.SealingKeys, c.InsecureUnsealedStore = nil, true },
		} {
			wrong := x.start(edit)
			_, err := wrong.alice.Open(x.ctx, x.Company.Domain(), nil)
			x.is(err, poppy.ErrWrongKey)
			_, err = wrong.Reseal(x.ctx)
			x.is(err, poppy.ErrWrongKey)
		}
		if !maps.Equal(before, x.stored()) {
			x.Error("a record was written")
		}
		x.start().joined()
	})
}

func TestResealMovesEveryRecordToTheNewKey(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		sid, old := x.start().signedIn().SID(), x.key
		x.key = poppy.NewSealingKey()
		both := x.start(func(c *poppy.Config) { c.SealingKeys = []poppy.SealingKey{x.key, old} })
		time.Sleep(time.Second) // Documents are saved in the background.
		for _, want := range []int{len(x.snapshot()), 0} {
			if n, err := both.Reseal(x.ctx); n != want || err != nil {
				x.Errorf("resealed %d, %v; want %d", n, err, want)
			}
		}
		x.Company.ExpireTokens()
		if x.start().joined().SID() != sid {
			x.Error("the Session was lost")
		}
	})
}
