package poppy_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// A pretendKMS holds the agent's key, and counts what it signs.
type pretendKMS struct {
	calls atomic.Int64
	hangs atomic.Bool
}

func (k *pretendKMS) configure(c *poppy.Config) {
	c.Keys = []crypto.Signer{session.ExternalKey(agenttest.Key().Public(), func(ctx context.Context, req session.SignRequest) ([]byte, error) {
		k.calls.Add(1)
		if k.hangs.Load() {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return agenttest.Key().Sign(rand.Reader, req.Digest, req.Options)
	})}
}

func TestOpenResumesTheCurrentSessionUntilANewOneIsAskedFor(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		ctx, cancel := context.WithCancel(x.ctx)
		first, err := a.alice.Open(ctx, " https://Shop.Example/cart ", nil)
		x.Must(err)
		cancel()
		for _, request := range x.Company.Requests() {
			if request.Caller != nil {
				x.Errorf("Open told the Company of the User, at %s", request.URL)
			}
		}
		_, err = x.addToCart(first)
		x.Must(err)
		hasCart := func(s *poppy.Session) bool {
			return strings.Contains(agenttest.Get(x, s, x.Company.APIURL("/cart")), "kettle")
		}

		b := x.start()
		if !hasCart(b.open(nil)) {
			x.Error("the cart did not outlive a restart")
		}
		second := b.open(&poppy.SessionOptions{New: true})
		if hasCart(second) || a.open(nil).ID() != second.ID() || x.get(second, "/cart").UserID != x.get(first, "/cart").UserID {
			x.Error("the new Session is not an empty, current one of the same User")
		}
		if !hasCart(b.open(&poppy.SessionOptions{ID: first.ID()})) || b.open(nil).ID() != second.ID() {
			x.Error("resuming by ID lost the cart, or changed the current Session")
		}
	})
}

func TestASessionIsResumedByIDOnlyByItsUserAtItsCompanyAndNotForEver(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		poppytest.Start(x, &poppytest.Options{Domain: "tea.example", Network: x.Company.Network()})
		a := x.start()
		idle, used := a.open(nil), a.open(&poppy.SessionOptions{New: true})
		byID := &poppy.SessionOptions{ID: idle.ID()}
		_, err := a.User("bob").Open(x.ctx, "shop.example", byID)
		x.is(err, poppy.ErrNotFound)
		_, err = a.alice.Open(x.ctx, "tea.example", byID)
		x.is(err, poppy.ErrNotFound)

		for range 2 {
			time.Sleep(20 * 24 * time.Hour)
			x.get(used, "/cart")
		}
		_, err = a.alice.Open(x.ctx, "shop.example", byID)
		x.is(err, poppy.ErrNotFound)
		if a.open(&poppy.SessionOptions{ID: used.ID()}).SID() != used.SID() {
			x.Error("a Session in use has expired")
		}
	})
}

func TestAnAnonymousSessionSharesNothingAndCannotSignIn(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		known, seen := a.signedIn(), map[string]bool{}
		seen[x.get(known, "/cart").UserID] = true
		for range 2 {
			s := a.open(&poppy.SessionOptions{Anonymous: true})
			caller := x.get(s, "/cart")
			if seen[caller.UserID] || caller.Account != "" || x.get(a.open(&poppy.SessionOptions{ID: s.ID()}), "/cart").UserID != caller.UserID {
				x.Errorf("the Company saw %+v", caller)
			}
			seen[caller.UserID] = true
			x.is(x.needsSignIn(s, "/orders"), signin.ErrUnavailable, "anonymous")
			x.is(s.SignIn(x.ctx, agenttest.Flow(poppytest.Alice), x.scopes("orders:read")), signin.ErrUnavailable)
			x.Must(s.SignOut(x.ctx))
		}
		if a.joined().ID() != known.ID() {
			x.Error("an anonymous Session became the current one")
		}
	})
}

func TestEachAccountHasItsOwnSignInAndSession(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		home, work := a.signedIn(), a.open(&poppy.SessionOptions{Account: "work"})
		needed := x.needsSignIn(work, "/orders").Request
		x.Must(a.alice.SignIn(x.ctx, needed.ID, agenttest.Flow(poppytest.Bob)))
		atHome, atWork := x.get(home, "/orders"), x.get(a.open(&poppy.SessionOptions{ID: work.ID()}), "/orders")
		if needed.Account != "work" || atHome.Account != "alice" || atWork.Account != "bob" || atHome.SessionID == atWork.SessionID || atHome.UserID != atWork.UserID {
			x.Errorf("the Company saw %+v and %+v", atHome, atWork)
		}
		x.Must(home.SignOut(x.ctx))
		x.get(work, "/orders")
	})
}

func TestSeveralAgentsShareASignInUnderStableAgentIDs(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		plain := x.get(x.start().signedIn(), "/orders")
		as := func(agent string) poppytest.Caller {
			return x.get(x.start().open(&poppy.SessionOptions{Agent: agent}), "/orders")
		}
		travel, food := as("travel"), as("food")
		if plain.AgentID != "" || travel.AgentID == "" || travel.AgentID == food.AgentID || as("travel").AgentID != travel.AgentID ||
			travel.UserID != plain.UserID || strings.Contains(travel.AgentID, "travel") {
			x.Errorf("the Company saw %+v, %+v and %+v", plain, travel, food)
		}
	})
}

func TestEachSetOfListedExtensionsHasItsOwnSession(t *testing.T) {
	engraving, wrapping := discovery.Extension{Name: "shop.example/engraving", Version: "2"}, discovery.Extension{Name: "shop.example/wrapping", Version: "1"}
	unlisted := discovery.Extension{Name: "shop.example/engraving", Version: "3"}
	withSessionFixture(t, poppytest.Options{EditDocument: func(document map[string]any) {
		document["extensions"] = map[string]any{engraving.Name: []any{map[string]any{"version": "2"}}, wrapping.Name: []any{map[string]any{"version": "1"}}}
	}}, func(x *sessionFixture) {
		a := x.start()
		with := func(extensions ...discovery.Extension) *poppy.Session {
			return a.open(&poppy.SessionOptions{Extensions: extensions})
		}
		both := with(unlisted, engraving, wrapping)
		if got := x.get(both, "/cart").Extensions; !maps.Equal(got, map[string]string{engraving.Name: "2", wrapping.Name: "1"}) || !both.Declares(engraving) || both.Declares(unlisted) {
			x.Errorf("it declared %v", got)
		}
		if with(wrapping, engraving).SID() != both.SID() || with(wrapping).SID() == both.SID() || with(unlisted).SID() != with().SID() {
			x.Error("Sessions do not follow what is declared")
		}
	})
}

// The Companies fail this test if they see one ID or key.
func TestNoCompanySeesANameOrAnothersIDs(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		tea := poppytest.Start(x, &poppytest.Options{Domain: "tea.example", Network: x.Company.Network()})
		a, ids := x.start(), map[string]bool{}
		for _, co := range []*poppytest.Company{x.Company, tea} {
			for _, name := range []string{"customer-1", "Customer-1"} {
				s := agenttest.Open(x, a.User(name), co, &poppy.SessionOptions{Agent: "shopper", Account: "household"})
				agenttest.SignIn(x, s)
				agenttest.Get(x, s, co.APIURL("/orders"))
				requests := co.RequestsTo("", "/v1/orders")
				caller := requests[len(requests)-1].Caller
				ids[caller.UserID], ids[caller.AgentID], ids[caller.SessionID], ids[s.ID()] = true, true, true, true
			}
			for _, request := range co.Requests() {
				if seen := fmt.Sprintf("%s %s %s %+v", request.URL, request.Header, request.Body, request.Caller); strings.Contains(seen, "ustomer-1") || strings.Contains(seen, "household") {
					x.Errorf("the Company saw %s", seen)
				}
			}
		}
		if len(ids) != 16 {
			x.Errorf("only %d of 16 IDs differ", len(ids))
		}
	})
}

func TestAChangedIssuerIsANewCompany(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s := a.signedIn()
		before := x.get(s, "/cart")
		pending, err := s.RequestSignIn(x.ctx, x.scopes("orders:write"))
		x.Must(err)
		x.Company.Reconfigure(func(o *poppytest.Options) { o.Issuer.URL = "https://login.example" })
		time.Sleep(time.Until(s.Company().ExpiresAt))
		_ = x.refused(x.try(s, "/cart"), session.CodeInvalidSession)

		after := x.get(s, "/cart")
		if after.UserID == before.UserID || after.SessionID == before.SessionID || after.Account != "" || x.get(a.open(nil), "/cart").UserID != after.UserID {
			x.Errorf("from %+v to %+v", before, after)
		}
		x.says(a.alice.SignIn(x.ctx, pending.ID, agenttest.Flow(poppytest.Alice)), "changed its issuer")
		x.sent("*/token", 1)
	})
}

func TestDelegationsAreRenewedBesideRequests(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		var kms pretendKMS
		s := x.start(kms.configure, func(c *poppy.Config) { c.Limits.Delegation = 20 * time.Minute }).open(nil)
		for range 60 {
			x.takes(0, 0, func() { x.get(s, "/cart") })
			time.Sleep(time.Minute)
		}
		if calls := kms.calls.Load(); calls < 4 || calls > 12 || x.Company.Stats().Sessions != 1 {
			x.Errorf("%d delegations in an hour, for %d Sessions", calls, x.Company.Stats().Sessions)
		}
		time.Sleep(24 * time.Hour)
		x.get(s, "/cart")
	})
}

func TestASignerThatHangsDelaysNoOneUntilTheDelegationRunsOut(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		var kms pretendKMS
		s := x.start(kms.configure, func(c *poppy.Config) { c.Limits.Delegation = 20 * time.Minute }).open(nil)
		x.get(s, "/cart")
		kms.hangs.Store(true)
		time.Sleep(16 * time.Minute)
		x.takes(0, 0, func() { x.get(s, "/cart") })

		time.Sleep(4 * time.Minute)
		ctx, cancel := context.WithTimeout(x.ctx, time.Second)
		defer cancel()
		_, _, err := agenttest.Do(ctx, s, "GET", x.Company.APIURL("/cart"), "")
		x.is(err, context.DeadlineExceeded, "delegating")
		x.takes(0, time.Minute, func() { x.says(x.try(s, "/cart"), "delegating") })
		x.sent("/v1/cart", 2)
		kms.hangs.Store(false)
		x.get(s, "/cart")
	})
}

func TestAKeyIsRotatedInTwoStepsWithoutASignInOrACartLost(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		next, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		x.Must(err)
		var old pretendKMS
		sid := x.start(old.configure).signedIn().SID()
		for step, edit := range []func(*poppy.Config){
			func(c *poppy.Config) { c.PublishedKeys = []crypto.PublicKey{next.Public()} },
			func(c *poppy.Config) {
				c.Keys, c.PublishedKeys = []crypto.Signer{next}, []crypto.PublicKey{agenttest.Key().Public()}
			},
			func(c *poppy.Config) { c.Keys = []crypto.Signer{next} }, // The stored delegation is now void.
		} {
			a, before := x.start(old.configure, edit), old.calls.Load()
			time.Sleep(20 * time.Minute)
			if s := a.joined(); s.SID() != sid || (old.calls.Load() > before) != (step == 0) {
				x.Errorf("step %d: the old key signed %d times", step, old.calls.Load()-before)
			}
		}
	})
}

func TestANewInstanceNeitherRefreshesNorCallsTheSigner(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		x.start().signedIn()
		var kms pretendKMS
		before := x.stored()
		x.start(kms.configure).joined()
		if calls, refreshes := kms.calls.Load(), x.Company.Stats().Refreshes; calls+int64(refreshes) > 0 || !maps.Equal(before, x.stored()) {
			x.Errorf("%d signatures and %d refreshes, or a write", calls, refreshes)
		}
	})
}

func TestAWarmRequestMakesNoOtherRequestAndReadsNoStore(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s := a.signedIn()
		calls, requests := a.store.calls.Load(), x.Company.Stats().Requests
		for range 100 {
			x.get(s, "/orders")
			time.Sleep(100 * time.Millisecond)
		}
		calls, requests = a.store.calls.Load()-calls, x.Company.Stats().Requests-requests
		// Three are for the sign-in, and four for the blocked Companies.
		if calls > 7 || requests != 100 {
			x.Errorf("100 requests in 10 seconds took %d calls to the store and %d to the Company", calls, requests)
		}
	})
}

func TestAThousandCallersCauseOneDiscoveryDelegationPromptAndRefresh(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		var kms pretendKMS
		var prompts atomic.Int64
		a, sessions := x.start(kms.configure), make([]*poppy.Session, 1000)
		opts := &poppy.SessionOptions{OnSignIn: func(context.Context, *poppy.SignInRequest) (signin.Flow, error) {
			prompts.Add(1)
			time.Sleep(time.Second)
			return agenttest.Flow(poppytest.Alice), nil
		}}
		x.atOnce(len(sessions), func(i int) (err error) {
			sessions[i], err = a.alice.Open(x.ctx, x.Company.Domain(), opts)
			return err
		})
		x.atOnce(len(sessions), func(i int) error { return x.try(sessions[i], "/orders") })
		time.Sleep(15 * time.Minute)
		x.atOnce(len(sessions), func(i int) error { return x.try(sessions[i], "/orders") })

		x.sent("/.well-known/poppy.json", 1)
		// The signer made one delegation, and an assertion each to sign in and to refresh.
		if stats := x.Company.Stats(); stats.Sessions != 1 || stats.Refreshes != 1 || prompts.Load() != 1 || kms.calls.Load() != 3 {
			x.Errorf("%d prompts, %d signatures, %+v", prompts.Load(), kms.calls.Load(), stats)
		}
		if pending := agenttest.All(x, a.alice.SignIns(x.ctx)); len(pending) > 0 {
			x.Errorf("%d sign-ins are still pending", len(pending))
		}
	})
}

func TestAnIdleSessionHasNoGoroutine(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		a.signedIn()
		synctest.Wait()
		before, sessions := runtime.NumGoroutine(), []*poppy.Session{}
		for i := range 100 {
			s := agenttest.Open(x, a.User(fmt.Sprint("user ", i)), x.Company, nil)
			x.Must(errors.Join(s.SignIn(x.ctx, agenttest.Flow(poppytest.Alice), x.scopes("orders:read")), x.try(s, "/orders")))
			sessions = append(sessions, s)
		}
		synctest.Wait()
		if more := runtime.NumGoroutine() - before; more > 10 {
			x.Errorf("%d Sessions hold %d goroutines", len(sessions), more)
		}
	})
}
