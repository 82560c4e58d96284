package poppy_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// snapshot copies the store as it is now.
func (x *sessionFixture) snapshot() []store.Record {
	records, err := x.Store.List(x.ctx, "", "", 10_000)
	if err != nil {
		x.Error(err)
	}
	return records
}

// afterFastClock runs read on the records that write left by a clock that was an
// hour or a year ahead. Every fixture's clock starts at the same time.
func afterFastClock(t *testing.T, write func(*sessionFixture) []store.Record, read func(*sessionFixture)) {
	for _, skew := range []time.Duration{time.Hour, 365 * 24 * time.Hour} {
		t.Run(fmt.Sprint(skew), func(t *testing.T) {
			var records []store.Record
			var key poppy.SealingKey
			withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
				time.Sleep(skew)
				records, key = write(x), x.key
			})
			withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
				x.key = key
				for _, r := range records {
					_, err := x.Store.Swap(x.ctx, r.Key, 0, r.Value, r.Expires)
					x.Must(err)
				}
				read(x)
			})
		})
	}
}

func TestFastClock_Delegation(t *testing.T) {
	afterFastClock(t, func(x *sessionFixture) []store.Record {
		x.get(x.start().open(nil), "/cart")
		return x.snapshot()
	}, func(x *sessionFixture) {
		x.get(x.start().open(nil), "/cart")
	})
}

func TestFastClock_RetryAfter(t *testing.T) {
	for _, wait := range []time.Duration{40 * time.Second, 3 * time.Hour} {
		afterFastClock(t, func(x *sessionFixture) []store.Record {
			x.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Duration: wait})
			x.limited(x.try(x.start().open(nil), "/cart"), wait, wait)
			return x.snapshot()
		}, func(x *sessionFixture) {
			x.limited(x.try(x.start().open(nil), "/cart"), wait, wait)
			time.Sleep(wait - 35*time.Second)
			x.limited(x.try(x.start().open(nil), "/cart"), 35*time.Second, 35*time.Second)
			time.Sleep(35 * time.Second)
			for range 14 {
				x.takes(0, 0, func() { x.get(x.start().open(nil), "/cart") })
				time.Sleep(5 * time.Minute)
			}
		})
	}
}

func TestFastClock_RetryAfterIsStoredByTheCompanysClock(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		time.Sleep(time.Hour)
		anHourAgo := time.Now().Add(-time.Hour).UTC().Format(http.TimeFormat)
		x.answer("/v1/cart", 1, http.StatusTooManyRequests, "{}", "Retry-After", "10800", "Date", anHourAgo)
		s := x.start().open(nil)
		x.limited(x.try(s, "/cart"), 3*time.Hour, 3*time.Hour)
		x.limited(x.try(s, "/cart"), 3*time.Hour, 3*time.Hour)
		x.limited(x.try(x.start().open(nil), "/cart"), 2*time.Hour, 2*time.Hour)
	})
}

func TestFastClock_SignInLease(t *testing.T) {
	var id string
	afterFastClock(t, func(x *sessionFixture) (records []store.Record) {
		a := x.start()
		id = x.needsSignIn(a.open(nil), "/orders").Request.ID
		x.is(a.alice.SignIn(x.ctx, id, signin.Mediated{
			Credentials: func(context.Context, signin.CredentialPrompt) (map[string]session.Secret, error) {
				records = x.snapshot()
				return nil, context.Canceled
			},
		}), context.Canceled)
		return records
	}, func(x *sessionFixture) {
		x.takes(defaultLease, defaultLease+time.Second, func() { x.Must(x.start().alice.SignIn(x.ctx, id, agenttest.Flow(poppytest.Alice))) })
	})
}

func TestFastClock_DeclinedSignIn(t *testing.T) {
	afterFastClock(t, func(x *sessionFixture) []store.Record {
		x.is(x.start().open(nil).SignIn(x.ctx, x.device(poppytest.Person{Deny: true}), x.scopes("orders:read")), signin.ErrDenied)
		return x.snapshot()
	}, func(x *sessionFixture) {
		for _, want := range []bool{true, false} {
			if got := x.needsSignIn(x.start().open(nil), "/orders").Withheld; got != want {
				x.Errorf("at %v, Withheld is %t", time.Now(), got)
			}
			time.Sleep(time.Hour)
		}
	})
}
