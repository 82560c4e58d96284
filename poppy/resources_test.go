package poppy_test

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

func (x *sessionFixture) ordersByMCP(s *poppy.Session) error {
	client, err := mcpclient.Connect(x.ctx, s, nil)
	x.Must(err)
	defer func() { x.Must(client.Close()) }()
	_, err = mcpclient.Call[struct{}](x.ctx, client, "listOrders", struct{}{})
	return err
}

// meet finishes the sign-in that err asks for.
func (r *replica) meet(err error) {
	r.fixture.Helper()
	needed := errorOfType[*poppy.SignInRequiredError](r.fixture, err)
	r.fixture.Must(r.alice.SignIn(r.fixture.ctx, needed.Request.ID, agenttest.Flow(poppytest.Alice)))
}

func TestSignIn_ServicesDoNotUndoEachOther(t *testing.T) {
	for _, issuer := range []poppytest.IssuerOptions{{OneResource: true}, {NeedResource: true}} {
		withSessionFixture(t, poppytest.Options{Issuer: issuer}, func(x *sessionFixture) {
			a := x.start()
			s := a.signedIn()
			a.meet(x.ordersByMCP(s))
			agenttest.SignIn(x, s, "orders:write")
			for range 3 {
				x.Must(x.ordersByMCP(s))
				if caller := x.get(s, "/orders"); !slices.Contains(caller.Scopes, "orders:write") {
					x.Errorf("the API saw %+v", caller)
				}
				time.Sleep(time.Hour)
			}
			if live := x.Company.Stats().LiveGrants; live != 2 {
				x.Errorf("%d live grants, want one for each service", live)
			}
		})
	}
}

func TestSignIn_ForAllServicesReplacesOneForOne(t *testing.T) {
	withSessionFixture(t, poppytest.Options{APIResource: true}, func(x *sessionFixture) {
		s := x.start().open(nil)
		x.Must(s.SignIn(x.ctx, agenttest.Flow(poppytest.Alice), signin.Request{Scopes: []string{"orders:read"}, Resources: []string{x.Company.APIURL("")}}))
		x.Must(s.SignIn(x.ctx, agenttest.Flow(poppytest.Bob), x.scopes("orders:write")))
		if caller := x.get(s, "/orders"); caller.Account != "bob" || len(caller.Scopes) != 2 {
			x.Errorf("the API saw %+v", caller)
		}
		x.Company.Disconnect("bob")
		if !x.needsSignIn(s, "/orders").Disconnected {
			x.Error("the earlier sign-in is still held")
		}
		if live := x.Company.Stats().LiveGrants; live != 0 {
			x.Errorf("%d grants were not revoked", live)
		}
	})
}

func TestSignIn_IssuerDemandsAResource(t *testing.T) {
	byLink := func(a *replica, err error) {
		x := a.fixture
		link, err := a.alice.SignInLink(x.ctx, errorOfType[*poppy.SignInRequiredError](x, err).Request.ID)
		x.Must(err)
		refused := a.consent(link, poppytest.Person{})
		a.visit(a.consent(refused, poppytest.Person{}), "alice", http.StatusOK)
	}
	byScopes := func(a *replica, err error) {
		agenttest.SignIn(a.fixture, a.open(nil), errorOfType[*poppy.SignInRequiredError](a.fixture, err).Request.Scopes...)
	}
	opts := poppytest.Options{Issuer: poppytest.IssuerOptions{NeedResource: true, PAR: poppytest.PAROff}}
	for name, meet := range map[string]func(*replica, error){"by ID": (*replica).meet, "by link": byLink, "by scopes": byScopes} {
		t.Run(name, func(t *testing.T) {
			withSessionFixture(t, opts, func(x *sessionFixture) {
				a := x.start(hostedByHeader)
				s := a.open(nil)
				_ = x.needsSignIn(s, "/orders")
				meet(a, x.ordersByMCP(s))
				x.Must(x.ordersByMCP(s))
				meet(a, x.try(s, "/orders"))
				x.Company.ExpireTokens()
				x.get(s, "/orders")
				x.Must(x.ordersByMCP(s))
			})
		})
	}
	withSessionFixture(t, opts, func(x *sessionFixture) {
		s := x.start().open(&poppy.SessionOptions{OnSignIn: func(context.Context, *poppy.SignInRequest) (signin.Flow, error) {
			return x.device(poppytest.Person{}), nil
		}})
		x.Must(x.ordersByMCP(s))
		x.get(s, "/orders")
		if n := x.Company.Stats().SignIns; n != 2 {
			x.Errorf("%d sign-ins, want one for each service", n)
		}
	})
}

func TestRefresh_InvalidTargetExpires(t *testing.T) {
	for _, ownToken := range []bool{true, false} {
		withSessionFixture(t, poppytest.Options{APIResource: ownToken}, func(x *sessionFixture) {
			s := x.start().signedIn()
			time.Sleep(time.Hour)
			x.answer("*/token", 1, http.StatusBadRequest, `{"error":"invalid_target"}`)
			if needed := x.needsSignIn(s, "/orders"); len(needed.Request.Resources) != 1 {
				x.Errorf("it needs %+v", needed.Request)
			}
			time.Sleep(9 * time.Minute)
			_ = x.needsSignIn(s, "/orders")
			time.Sleep(2 * time.Minute)
			x.start().joined()
			x.get(s, "/orders")
		})
	}
}

func TestChallenge_OfflineAccessIsNoScopeToHold(t *testing.T) {
	withSessionFixture(t, poppytest.Options{Issuer: poppytest.IssuerOptions{NeedOfflineAccess: true}}, func(x *sessionFixture) {
		s := x.start().signedIn()
		x.answer("/v1/orders", 1, http.StatusForbidden, "{}", "WWW-Authenticate", `Bearer error="insufficient_scope", scope="orders:read offline_access"`)
		x.get(s, "/orders")
	})
}

func TestSignIn_CallbackIsAskedAgainForTheService(t *testing.T) {
	withSessionFixture(t, poppytest.Options{Issuer: poppytest.IssuerOptions{OneResource: true}}, func(x *sessionFixture) {
		var resources []int
		x.Must(x.ordersByMCP(x.start().open(&poppy.SessionOptions{OnSignIn: func(_ context.Context, r *poppy.SignInRequest) (signin.Flow, error) {
			resources = append(resources, len(r.Resources))
			return agenttest.Flow(poppytest.Alice), nil
		}})))
		if !slices.Equal(resources, []int{0, 1}) {
			x.Errorf("the sign-ins named %v resources", resources)
		}
	})
}
