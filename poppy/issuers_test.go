package poppy_test

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

func TestACompanyOn04IsSpokenToIn04(t *testing.T) {
	withSessionFixture(t, poppytest.Options{Version: "0.4", EditDocument: func(document map[string]any) {
		document["agent"] = map[string]any{"protocols": []any{map[string]any{"type": "carrier-pigeon", "endpoint": "https://loft.example/coo"}}}
	}}, func(x *sessionFixture) {
		s := x.start().signedIn()
		if caller := x.get(s, "/orders"); caller.Version != "0.4" || caller.Account != "alice" {
			x.Errorf("the Company saw %+v", caller)
		}
		if protocols := s.Company().Protocols; len(protocols) != 1 || protocols[0].Type != "carrier-pigeon" {
			x.Errorf("the entry of an unknown type became %+v", protocols)
		}
	})
}

func TestADraftVersionIsRefusedByName(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		x.answer("/.well-known/poppy.json", 1, http.StatusOK, `{"protocol_version":"0.1","organization":"Kettle Shop"}`)
		_, err := x.start().alice.Open(x.ctx, x.Company.Domain(), nil)
		x.is(err, discovery.ErrUnsupportedVersion, "0.1")
	})
}

func TestAnIssuerIsKeptExactlyAsWritten(t *testing.T) {
	for _, issuer := range []string{"https://login.example", "https://login.example/", "https://login.example/tenants/7"} {
		withSessionFixture(t, poppytest.Options{Issuer: poppytest.IssuerOptions{URL: issuer}}, func(x *sessionFixture) {
			s := x.start().signedIn()
			x.Company.ExpireTokens()
			x.get(s, "/orders")
			if got := s.Company().Identifier; got != issuer {
				x.Errorf("the identifier is %q, want %q", got, issuer)
			}
		})
	}
}

func TestAnIssuerThatDiffersByASlashOpensNoSession(t *testing.T) {
	withSessionFixture(t, poppytest.Options{Issuer: poppytest.IssuerOptions{URL: "https://login.example"}}, func(x *sessionFixture) {
		x.answer("/.well-known/oauth-protected-resource", 1, http.StatusOK, `{"resource":"https://shop.example","authorization_servers":["https://login.example/"]}`)
		_, err := x.start().alice.Open(x.ctx, x.Company.Domain(), nil)
		x.is(err, discovery.ErrInvalid, `"https://login.example/"`, `"https://login.example"`)
	})
}

func TestAStockIssuerIsAskedForARefreshTokenInItsOwnWay(t *testing.T) {
	withSessionFixture(t, poppytest.Options{Issuer: poppytest.IssuerOptions{NeedOfflineAccess: true, StrictClientMetadata: true}}, func(x *sessionFixture) {
		s := x.start().open(nil)
		x.Must(s.SignIn(x.ctx, x.device(poppytest.Person{}), x.scopes("orders:read")))

		err := s.SignIn(x.ctx, agenttest.Flow(poppytest.Alice), signin.Request{Scopes: []string{"orders:write"}, NoOfflineAccess: true})
		x.is(err, signin.ErrNoRefreshToken, "offline_access")
		x.Company.ExpireTokens()
		x.get(s, "/orders")
		account, err := s.Account(x.ctx)
		if err != nil || !slices.Equal(account.Scopes, []string{"orders:read"}) || len(account.Withheld) > 0 {
			x.Errorf("the account is %+v, %v", account, err)
		}
	})
}

func TestARefusedAgentIsToldOnceAndGoesOnSignedOut(t *testing.T) {
	withSessionFixture(t, poppytest.Options{Issuer: poppytest.IssuerOptions{RefuseAgents: true}}, func(x *sessionFixture) {
		s := x.start().open(nil)
		x.is(s.SignIn(x.ctx, agenttest.Flow(poppytest.Alice), x.scopes("orders:read")), signin.ErrAgentRefused, "shop.example")
		x.sent("*/token", 1)
		x.get(s, "/products")
	})
}

func TestAServiceThatTheGrantDoesNotReachGetsASignInOfItsOwn(t *testing.T) {
	withSessionFixture(t, poppytest.Options{APIResource: true, Issuer: poppytest.IssuerOptions{OneResource: true}}, func(x *sessionFixture) {
		a := x.start()
		s := a.open(nil)
		agenttest.SignIn(x, s, "orders:read")
		if caller := x.get(s, "/products"); caller.Account != "" {
			x.Errorf("after invalid_target the service saw %+v", caller)
		}
		needed := x.needsSignIn(s, "/orders")
		if needed.Disconnected || !slices.Equal(needed.Request.Resources, []string{x.Company.APIURL("")}) {
			x.Fatalf("it needs %+v", needed.Request)
		}
		x.sent("*/token", 2)
		x.Must(a.alice.SignIn(x.ctx, needed.Request.ID, agenttest.Flow(poppytest.Alice)))
		x.get(s, "/orders")
		if live := x.Company.Stats().LiveGrants; live != 2 {
			x.Errorf("%d live grants, want one for each service", live)
		}
		x.Must(s.SignOut(x.ctx))
		if live := x.Company.Stats().LiveGrants; live != 0 {
			x.Errorf("%d grants outlive the sign-out", live)
		}
	})
}

func TestTheFirstKeyThatTheIssuerAcceptsSignsAssertions(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	withSessionFixture(t, poppytest.Options{Issuer: poppytest.IssuerOptions{AssertionAlgorithms: []string{"PS384"}}}, func(x *sessionFixture) {
		x.start(func(c *poppy.Config) { c.Keys = []crypto.Signer{agenttest.Key(), key} }).signedIn()
	})
}

func TestANonceChallengeIsAnsweredWithANewAssertion(t *testing.T) {
	withSessionFixture(t, poppytest.Options{Issuer: poppytest.IssuerOptions{DPoP: poppytest.DPoPNonces}}, func(x *sessionFixture) {
		s := x.start().signedIn()
		x.Company.RotateNonces()
		x.Company.ExpireTokens()
		x.get(s, "/orders")
		challenges := x.Company.Stats().NonceChallenges
		time.Sleep(10 * time.Second) // The sign-in is read again, and its nonces have to survive that.
		x.get(s, "/orders")
		if stats := x.Company.Stats(); challenges < 3 || stats.NonceChallenges != challenges || stats.Refreshes != 1 {
			x.Errorf("%d challenges, and then %+v", challenges, stats)
		}
		assertions := map[string]bool{}
		for _, request := range x.Company.RequestsTo("", "*/token") {
			form, _ := url.ParseQuery(string(request.Body))
			assertions[form.Get("client_assertion")] = true
		}
		x.sent("*/token", len(assertions))
	})
}

func TestARefusedFlowGivesWayToTheNextAndIsLeftAloneForAWhile(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		x.answer("*/device*", poppytest.Always, http.StatusBadRequest, `{"error":"unauthorized_client"}`)
		a, device := x.start(), x.device(poppytest.Person{})
		s, both := a.open(nil), signin.BestOf(device, agenttest.Flow(poppytest.Alice))
		x.Must(a.alice.SignIn(x.ctx, x.needsSignIn(s, "/orders").Request.ID, both))
		x.Must(s.SignIn(x.ctx, both, x.scopes("orders:write")))
		bob := agenttest.Open(x, a.User("bob"), x.Company, nil)
		x.is(bob.SignIn(x.ctx, device, x.scopes("orders:read")), signin.ErrFlowRefused, "shop.example")
		x.sent("*/device*", 1)

		x.Company.ClearFaults()
		time.Sleep(10 * time.Minute)
		x.Must(bob.SignIn(x.ctx, device, x.scopes("orders:read")))
	})
}

func TestAnAgentWithNoLoopbackRedirectFallsBackFromDirect(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start(func(c *poppy.Config) { c.RedirectURIs = []string{"https://agent.example/back"} })
		s := a.open(nil)
		direct := signin.Direct{Open: func(context.Context, string) error { panic("there is nowhere to return to") }}
		x.Must(a.alice.SignIn(x.ctx, x.needsSignIn(s, "/orders").Request.ID, signin.BestOf(direct, x.device(poppytest.Person{}))))
		x.get(s, "/orders")
	})
}

func TestWhereSignInIsOffEarlierGrantsStillWork(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		x.start().signedIn()
		x.Company.Reconfigure(func(o *poppytest.Options) { o.Issuer.Disabled = true })
		x.Company.ExpireTokens()
		a := x.start(agenttest.FetchDocuments)
		x.is(a.joined().SignIn(x.ctx, agenttest.Flow(poppytest.Alice), x.scopes("orders:write")), signin.ErrUnavailable)
		if needed := x.needsSignIn(agenttest.Open(x, a.User("bob"), x.Company, nil), "/orders"); needed.Request.ID != "" {
			x.Errorf("a sign-in that no one can finish was stored: %+v", needed.Request)
		}
	})
}
