package poppytest_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func issuer(o poppytest.IssuerOptions) poppytest.Options { return poppytest.Options{Issuer: o} }

func TestPersonChoosesAccountAndScopesOrDenies(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(c *client) {
		back := c.callback(poppytest.Person{Account: "bob", Scopes: []string{"orders:read"}}, c.pushedLink(redirectURI))
		equal(c.t, "iss and state", back.Get("iss")+" "+back.Get("state"), "https://id.shop.example s1")
		equal(c.t, "the scope", c.want(c.redeem(back.Get("code"), redirectURI, verifier), 200, "").get("scope"), "orders:read")
		c.want(c.redeem(back.Get("code"), redirectURI, verifier), 400, "invalid_grant")
		contains(c.t, c.get("/orders").text, `"2001"`)
		c.want(c.post("/orders/2001/cancel", ""), 403, "insufficient_scope")

		for _, p := range []poppytest.Person{{Deny: true}, {Scopes: []string{}}} {
			back = c.callback(p, c.link(form(authorization(redirectURI)...)))
			equal(c.t, "the refusal", back.Get("error")+" "+back.Get("iss"), "access_denied https://id.shop.example")
		}
		contains(c.t, c.fetch(c.pushedLink(redirectURI)).text, "Errand &lt;b&gt;")
		link := c.pushedLink(redirectURI)
		time.Sleep(2 * time.Minute)
		contains(c.t, fmt.Sprint(c.co.Consent(c.t.Context(), link)), "expired")
	})
}

func TestConsentFollowsToLoopbackAndHostedRedirects(t *testing.T) {
	c := newClient(t, poppytest.Start(t, nil))
	arrived := make(chan *http.Request, 1)
	receive := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { arrived <- r })
	loopback := httptest.NewServer(receive)
	defer loopback.Close()
	mux := http.NewServeMux()
	mux.Handle("/", c)
	mux.Handle("/callback", receive)
	c.co.AddAgent(clientID, mux)

	for _, redirect := range []string{loopback.URL + "/callback", redirectURI} {
		person := poppytest.Person{Company: c.co, Header: http.Header{"Cookie": {"user=alice"}}}
		if err := person.Consent(t.Context(), c.pushedLink(redirect)); err != nil {
			t.Fatal(err)
		}
		r := <-arrived
		equal(t, "the cookie", r.Header.Get("Cookie"), "user=alice")
		c.want(c.redeem(r.URL.Query().Get("code"), redirect, verifier), 200, "")
	}
	c.co.AddAgent(clientID, c)
	contains(t, fmt.Sprint(c.co.Consent(t.Context(), c.pushedLink(redirectURI))), "agent.example answered 404")
}

func TestDeviceSignIn(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(c *client) {
		start := func() reply { return c.want(c.oauth("/device_authorization", "scope", "orders:read"), 200, "") }
		poll := func(d reply) reply {
			time.Sleep(time.Second)
			return c.oauth("/token", "grant_type", deviceGrant, "device_code", d.get("device_code"))
		}
		d := start()
		c.fetch(d.get("verification_uri_complete"))
		for range 5 {
			c.want(poll(d), 400, "authorization_pending")
		}
		contains(c.t, fmt.Sprint(c.co.Consent(c.t.Context(), d.get("verification_uri"))), "ConsentDevice")
		equal(c.t, "the error", c.co.ConsentDevice(c.t.Context(), d.get("verification_uri"), d.get("user_code")), nil)
		c.want(poll(d), 200, "")
		c.want(c.get("/orders"), 200, "")

		d = start()
		equal(c.t, "the error", poppytest.Person{Company: c.co, Deny: true}.Consent(c.t.Context(), d.get("verification_uri_complete")), nil)
		c.want(poll(d), 400, "access_denied")

		d = start()
		time.Sleep(11 * time.Minute)
		c.want(poll(d), 400, "expired_token")
	})
}

func TestMediatedSignInWithAOneTimeCode(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(c *client) {
		c.want(c.mediate(poppytest.Account{Email: poppytest.Bob.Email, Password: "wrong"}, "orders:read"), 400, "invalid_grant")
		start := func() string {
			return c.want(c.mediate(poppytest.Bob, "orders:read"), 400, "code_required").get("sign_in_id")
		}
		enter := func(id, code string) reply {
			return c.oauth("/token", "grant_type", mediated, "sign_in_id", id, "one_time_code", code)
		}
		id := start()
		c.want(enter(id, "1"), 400, "code_required")
		c.want(enter(id, poppytest.Bob.OneTimeCode), 200, "")

		id = start()
		enter(id, "1")
		enter(id, "2")
		c.want(enter(id, "3"), 400, "invalid_grant")
		c.want(enter(id, poppytest.Bob.OneTimeCode), 400, "invalid_grant")

		id = start()
		time.Sleep(6 * time.Minute)
		c.want(enter(id, poppytest.Bob.OneTimeCode), 400, "expired_token")
	})
}

func TestRefreshTokenReuseRevokesTheGrantAndIsCounted(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(c *client) {
		c.signIn()
		time.Sleep(15 * time.Minute)
		c.want(c.get("/orders"), 401, "invalid_token")
		first := c.refreshToken
		equal(c.t, "the narrowed scope", c.want(c.refresh("scope", "orders:read"), 200, "").get("scope"), "orders:read")
		c.want(c.get("/orders"), 200, "")
		c.refreshToken = first
		c.want(c.refresh(), 400, "invalid_grant")
		c.want(c.get("/orders"), 401, "invalid_token")

		c.signIn()
		c.co.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Path: "*/token"})
		c.want(c.refresh(), 0, "")
		c.want(c.refresh(), 400, "invalid_grant")
		s := c.co.Stats()
		equal(c.t, "refreshes, reuses, reuses after a loss and live grants", [4]int{s.Refreshes, s.RefreshReuses, s.RefreshesAfterLoss, s.LiveGrants}, [4]int{2, 1, 1, 0})
	})
}

func TestRevokingAndDisconnectingEndAGrant(t *testing.T) {
	inBubble(t, issuer(poppytest.IssuerOptions{NoRotation: true}), func(c *client) {
		for _, end := range []func(){
			func() { c.want(c.oauth("/revoke", "token", c.refreshToken), 200, "") },
			func() { c.co.Disconnect("alice") },
		} {
			c.signIn()
			equal(c.t, "the new refresh token", c.want(c.refresh(), 200, "").get("refresh_token"), "")
			equal(c.t, "the grant's account", c.co.Grants()[0].Account, "alice")
			end()
			c.want(c.get("/orders"), 401, "invalid_token")
			c.want(c.refresh(), 400, "invalid_grant")
		}
	})
}

func TestNoncesAreDemandedByIssuerAndResource(t *testing.T) {
	inBubble(t, issuer(poppytest.IssuerOptions{DPoP: poppytest.DPoPNonces}), func(c *client) {
		c.want(c.mediate(poppytest.Alice, "orders:read"), 400, "use_dpop_nonce")
		c.signIn()
		for range 2 {
			contains(c.t, c.want(c.get("/orders"), 401, "use_dpop_nonce").header.Get("WWW-Authenticate"), `DPoP realm="shop.example", error="use_dpop_nonce"`)
			c.want(c.get("/orders"), 200, "")
			c.co.RotateNonces()
		}
	})
}

func TestBearerTokens(t *testing.T) {
	for _, o := range []poppytest.IssuerOptions{{DPoP: poppytest.DPoPOff}, {BearerTokens: true}} {
		inBubble(t, issuer(o), func(c *client) {
			c.signIn()
			equal(c.t, "the scheme", c.scheme, "Bearer")
			c.want(c.get("/orders"), 200, "")
		})
	}
}

func TestHabitsOfStockIssuers(t *testing.T) {
	inBubble(t, issuer(poppytest.IssuerOptions{NeedOfflineAccess: true}), func(c *client) {
		equal(c.t, "the refresh token", c.want(c.mediate(poppytest.Alice, "orders:read"), 200, "").get("refresh_token"), "")
		equal(c.t, "the scope", c.mediate(poppytest.Alice, "orders:read offline_access").get("scope"), "orders:read")
		c.want(c.refresh(), 200, "")
	})
	inBubble(t, issuer(poppytest.IssuerOptions{StrictClientMetadata: true}), func(c *client) {
		const loopback = "http://127.0.0.1:49152/callback"
		c.want(c.oauth("/device_authorization", "scope", "orders:read"), 400, "unauthorized_client")
		c.want(c.oauth("/par", authorization(loopback)...), 400, "invalid_request")
		equal(c.t, "the refresh token", c.want(c.redeem(c.code(), redirectURI, verifier), 200, "").get("refresh_token"), "")
		c.metadata["application_type"], c.metadata["grant_types"] = "native", []string{"authorization_code", deviceGrant}
		c.co.AddAgent(clientID, c)
		c.want(c.oauth("/device_authorization", "scope", "orders:read"), 200, "")
		c.pushedLink(loopback)
	})
	inBubble(t, issuer(poppytest.IssuerOptions{RefuseAgents: true}), func(c *client) {
		c.want(c.mediate(poppytest.Alice, "orders:read"), 401, "invalid_client")
		c.want(c.get("/products"), 200, "")
	})
	inBubble(t, issuer(poppytest.IssuerOptions{AssertionAlgorithms: []string{"PS384"}}), func(c *client) {
		c.want(c.mediate(poppytest.Alice, "orders:read"), 401, "invalid_client")
		c.useRSA()
		c.signIn()
		c.want(c.get("/orders"), 200, "")
	})
}

func TestServiceWithItsOwnResource(t *testing.T) {
	inBubble(t, poppytest.Options{APIResource: true}, func(c *client) {
		equal(c.t, "the resource", c.fetch("https://api.shop.example/.well-known/oauth-protected-resource/v1").get("resource"), c.co.APIURL(""))
		c.signIn()
		c.want(c.refresh("resource", "https://unknown.example"), 400, "invalid_target")
		c.want(c.refresh("resource", c.co.APIURL("")), 200, "")
		c.want(c.get("/orders"), 200, "")

		c.co.Reconfigure(func(o *poppytest.Options) { o.Issuer.OneResource = true })
		c.signIn()
		c.want(c.refresh("resource", c.co.APIURL("")), 400, "invalid_target")
		c.want(c.refresh(), 200, "")
	})
}

func TestSecondAccountEndsTheSession(t *testing.T) {
	second := poppytest.Account{Name: "carol", Email: "c@mail.example", Password: "secret"}
	inBubble(t, poppytest.Options{Accounts: []poppytest.Account{poppytest.Alice, second}}, func(c *client) {
		c.signIn()
		c.want(c.get("/orders"), 200, "")
		c.mediate(second, "orders:read")
		c.want(c.get("/orders"), 400, "session_ended")
	})
}

func TestDraft04LetsTheDPoPKeyChange(t *testing.T) {
	inBubble(t, poppytest.Options{Version: "0.4"}, func(c *client) {
		c.signIn()
		c.dpop = newKey()
		c.want(c.refresh(), 200, "")
	})
}
