package poppy_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// prompting answers each prompt with flow, and counts them.
func prompting(flow signin.Flow) (*poppy.SessionOptions, *atomic.Int64) {
	var prompts atomic.Int64
	return &poppy.SessionOptions{OnSignIn: func(context.Context, *poppy.SignInRequest) (signin.Flow, error) {
		prompts.Add(1)
		return flow, nil
	}}, &prompts
}

var withGifts = poppytest.Options{Scopes: map[string]string{"gifts:read": "See your gifts"}}

func (x *sessionFixture) offerGifts() {
	x.Company.HandleAPI(poppytest.Route{Path: "/gifts", Scopes: []string{"gifts:read"}, Handler: func(http.ResponseWriter, *http.Request) {}})
}

func (x *sessionFixture) holds(s *poppy.Session, scopes, withheld []string) {
	x.Helper()
	account, err := s.Account(x.ctx)
	if err != nil || account.SignedIn != (scopes != nil) || !slices.Equal(account.Scopes, scopes) || !slices.Equal(account.Withheld, withheld) {
		x.Errorf("the account is %+v, %v; want %q, less %q", account, err, scopes, withheld)
	}
}

func TestANeededSignInIsStoredOnceAndNamedInTheError(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s := a.open(nil)
		err := x.try(s, "/orders")
		x.is(err, operations.ErrNotPerformed, "shop.example", "orders:read", "sign in")
		needed := x.needsSignIn(s, "/orders/1001").Request
		if pending := agenttest.All(x, x.start().alice.SignIns(x.ctx)); len(pending) != 1 || pending[0].ID != needed.ID || needed.CompanyName != "Kettle Shop" {
			x.Fatalf("pending: %+v", pending)
		}
		x.is(a.User("bob").SignIn(x.ctx, needed.ID, agenttest.Flow(poppytest.Bob)), poppy.ErrNotFound)
		x.Must(a.alice.CancelSignIn(x.ctx, needed.ID))
		x.is(a.alice.SignIn(x.ctx, needed.ID, agenttest.Flow(poppytest.Alice)), poppy.ErrNotFound)

		needed = x.needsSignIn(s, "/orders").Request
		time.Sleep(25 * time.Hour)
		x.is(a.alice.SignIn(x.ctx, needed.ID, agenttest.Flow(poppytest.Alice)), poppy.ErrNotFound)
	})
}

func TestSteppingUpKeepsHeldScopesAndRevokesTheOldGrant(t *testing.T) {
	withSessionFixture(t, withGifts, func(x *sessionFixture) {
		x.offerGifts()
		opts, prompts := prompting(agenttest.Flow(poppytest.Alice))
		s := x.start().open(opts)
		for _, path := range []string{"/orders", "/gifts", "/orders"} {
			x.get(s, path)
		}
		x.holds(s, []string{"gifts:read", "orders:read"}, nil)
		if stats := x.Company.Stats(); prompts.Load() != 2 || stats.LiveGrants != 1 || stats.Sessions != 1 {
			x.Errorf("%d prompts, %+v", prompts.Load(), stats)
		}
	})
}

func TestCallersThatNeedDifferentScopesArePromptedInTurn(t *testing.T) {
	withSessionFixture(t, withGifts, func(x *sessionFixture) {
		x.offerGifts()
		opts, prompts := prompting(x.device(poppytest.Person{}))
		s := x.start().open(opts)
		x.atOnce(20, func(i int) error { return x.try(s, []string{"/orders", "/gifts"}[i%2]) })
		x.holds(s, []string{"gifts:read", "orders:read"}, nil)
		if prompts.Load() != 2 {
			x.Errorf("%d prompts", prompts.Load())
		}
	})
}

func TestAScopeThatTheGrantCoversIsHadByRefreshing(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		a.signedIn()
		opts, prompts := prompting(nil)
		x.answer("", 1, http.StatusForbidden, "{}", "WWW-Authenticate", `DPoP error="insufficient_scope", scope="orders:read"`)
		x.get(a.open(opts), "/orders")
		if refreshes := x.Company.Stats().Refreshes; refreshes != 1 || prompts.Load() != 0 {
			x.Errorf("%d refreshes and %d prompts", refreshes, prompts.Load())
		}
	})
}

func TestAScopeThatWasWithheldOrDeclinedIsNotAskedForAgainAtOnce(t *testing.T) {
	for name, person := range map[string]poppytest.Person{"withheld": {Scopes: []string{"orders:read"}}, "declined": {Deny: true}} {
		t.Run(name, func(t *testing.T) {
			withSessionFixture(t, withGifts, func(x *sessionFixture) {
				x.offerGifts()
				x.start().signedIn()
				opts, prompts := prompting(x.device(person))
				s := x.start().open(opts)
				if first := x.needsSignIn(s, "/gifts"); errors.Is(first, signin.ErrDenied) != person.Deny {
					x.Errorf("got %v", first)
				}
				if !x.needsSignIn(x.start().open(opts), "/gifts").Withheld || prompts.Load() != 1 {
					x.Errorf("%d prompts", prompts.Load())
				}
				x.holds(s, []string{"orders:read"}, []string{"gifts:read"})
				x.get(s, "/orders")

				time.Sleep(time.Hour)
				_ = x.needsSignIn(s, "/gifts")
				if prompts.Load() != 2 {
					x.Errorf("an hour later, %d prompts", prompts.Load())
				}
			})
		})
	}
}

func TestAfterASignOutOrADisconnectOnlyTheUserSignsInAgain(t *testing.T) {
	for _, end := range []func(*sessionFixture, *poppy.Session){
		func(x *sessionFixture, s *poppy.Session) { x.Must(s.SignOut(x.ctx)) },
		func(x *sessionFixture, _ *poppy.Session) { x.Company.Disconnect("alice") },
	} {
		withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
			opts, prompts := prompting(agenttest.Flow(poppytest.Alice))
			a := x.start()
			s := a.open(opts)
			before := x.get(s, "/orders")
			end(x, s)
			if after := x.get(s, "/cart"); after.Account != "" || after.SessionID != before.SessionID {
				x.Errorf("the Company saw %+v", after)
			}
			needed := x.needsSignIn(s, "/orders")
			if !needed.Disconnected || prompts.Load() != 1 || x.Company.Stats().LiveGrants != 0 {
				x.Errorf("%d prompts, and then %v", prompts.Load(), needed)
			}
			x.holds(s, nil, nil)
			x.Must(a.alice.SignIn(x.ctx, needed.Request.ID, agenttest.Flow(poppytest.Alice)))
			x.get(s, "/orders")
		})
	}
}

func TestARevocationThatFailsStillSignsOutAndIsTriedAgain(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		s := x.start().signedIn()
		x.Company.Inject(poppytest.Fault{Kind: poppytest.Unavailable, Path: "*/revoke"})
		x.says(s.SignOut(x.ctx), "sign out again")
		_ = x.needsSignIn(s, "/orders")
		x.Must(x.start().open(nil).SignOut(x.ctx))
		if live := x.Company.Stats().LiveGrants; live != 0 {
			x.Errorf("%d grants are live", live)
		}
	})
}

func TestACompanyThatAlwaysWantsMoreGetsTwoPromptsAtMost(t *testing.T) {
	withSessionFixture(t, withGifts, func(x *sessionFixture) {
		var challenges atomic.Int64
		x.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Times: poppytest.Always, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			scope := []string{"orders:read", "orders:write", "gifts:read"}[challenges.Add(1)%3]
			w.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope", scope=`+strconv.Quote(scope))
			w.WriteHeader(http.StatusForbidden)
		})})
		opts, prompts := prompting(agenttest.Flow(poppytest.Alice))
		_ = x.needsSignIn(x.start().open(opts), "/cart")
		if prompts.Load() != 2 {
			x.Errorf("%d prompts", prompts.Load())
		}
	})
}

func TestACallbackCanChooseScopesOrLeaveTheSignInForLater(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a, away := x.start(), errors.New("the User is away")
		x.is(x.needsSignIn(a.open(&poppy.SessionOptions{OnSignIn: func(context.Context, *poppy.SignInRequest) (signin.Flow, error) {
			return nil, away
		}}), "/orders"), away)

		x.answer("", 1, http.StatusUnauthorized, "{}", "WWW-Authenticate", "Bearer")
		x.get(a.open(&poppy.SessionOptions{OnSignIn: func(_ context.Context, needed *poppy.SignInRequest) (signin.Flow, error) {
			needed.Scopes = append(needed.Scopes, "orders:read")
			return agenttest.Flow(poppytest.Alice), nil
		}}), "/orders")
		if pending := agenttest.All(x, a.alice.SignIns(x.ctx)); len(pending) > 0 {
			x.Errorf("still pending: %+v", pending[0])
		}
	})
}

func TestADeviceSignInIsResumedOnAnotherInstance(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a, b := x.start(), x.start()
		s := a.open(nil)
		id := x.needsSignIn(s, "/orders").Request.ID
		x.says(a.alice.SignIn(x.ctx, id, signin.Device{}), "Show")

		var shown signin.DevicePrompt
		ctx, cancel := context.WithTimeout(x.ctx, 2500*time.Millisecond)
		defer cancel()
		x.is(a.alice.SignIn(ctx, id, signin.Device{Show: func(_ context.Context, p signin.DevicePrompt) error {
			shown = p
			return nil
		}}), context.DeadlineExceeded)
		x.Must(x.Company.ConsentDevice(x.ctx, shown.URL, shown.UserCode))

		// Both take it up, and the code is redeemed once.
		flow := signin.BestOf(signin.Direct{}, signin.Device{})
		other := x.aside(func() error { return b.alice.SignIn(x.ctx, id, flow) })
		first, second := a.alice.SignIn(x.ctx, id, flow), other()
		if (first == nil) == (second == nil) {
			x.Errorf("got %v and %v", first, second)
		}
		x.is(errors.Join(first, second), poppy.ErrNotFound)
		x.get(s, "/orders")
		x.sent("*/device_authorization", 1)
	})
}

// typing is Bob's Mediated Sign-In, with the given one-time code or none yet.
func typing(code string) signin.Mediated {
	flow := agenttest.Flow(poppytest.Bob).(signin.Mediated)
	flow.Code = func(context.Context, signin.CodePrompt) (session.Secret, error) {
		if code == "" {
			return session.Secret{}, errors.New("no code yet")
		}
		return session.NewSecret(code), nil
	}
	return flow
}

func TestAMediatedSignInIsResumedOnAnotherInstanceWithOnlyTheCode(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a, b := x.start(), x.start()
		s := a.open(nil)
		id := x.needsSignIn(s, "/orders").Request.ID
		x.says(a.alice.SignIn(x.ctx, id, typing("")), "no code yet")

		onlyCode := signin.Mediated{Code: typing(poppytest.Bob.OneTimeCode).Code}
		x.Company.Inject(poppytest.Fault{Kind: poppytest.Unavailable, Path: "*/token"})
		x.says(b.alice.SignIn(x.ctx, id, onlyCode), "try again later")
		x.Must(b.alice.SignIn(x.ctx, id, onlyCode))
		if caller := x.get(s, "/orders"); caller.Account != "bob" {
			x.Errorf("the Company saw %+v", caller)
		}
	})
}

func TestAFlowThatHasEndedIsBegunAfresh(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		id := x.needsSignIn(a.open(nil), "/orders").Request.ID
		x.is(a.alice.SignIn(x.ctx, id, x.device(poppytest.Person{Deny: true})), signin.ErrDenied)
		x.is(a.alice.SignIn(x.ctx, id, x.device(poppytest.Person{Deny: true})), signin.ErrDenied)
		x.sent("*/device_authorization", 2)

		wrong := typing("00000000")
		wrong.MaxCodeAttempts = 1
		x.is(a.alice.SignIn(x.ctx, id, wrong), signin.ErrInvalidGrant)
		wrong.Code = typing(poppytest.Bob.OneTimeCode).Code
		x.Must(a.alice.SignIn(x.ctx, id, wrong))
	})
}
