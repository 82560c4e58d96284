package interop_test

import (
	"context"
	"crypto"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/signin"
)

const (
	pushPath       = "/request"
	revocationPath = "/token/revocation"
)

func wantSignInRequired(t *testing.T, s *poppy.Session, url string) *poppy.SignInRequiredError {
	t.Helper()
	status, _, err := agenttest.Do(t.Context(), s, http.MethodGet, url, "")
	required, ok := errors.AsType[*poppy.SignInRequiredError](err)
	if !ok {
		t.Fatalf("%s: got %d, %v, want a need to sign in", url, status, err)
	}
	return required
}

func TestStockIssuerDirectSignInRefreshAndSignOut(t *testing.T) {
	for algorithm, key := range map[string]crypto.Signer{"ES256": agenttest.Key(), "PS384": agentRSAKey()} {
		t.Run(algorithm, func(t *testing.T) {
			c := newStockCompany(t)
			agent := c.newAgent(func(config *poppy.Config) { config.Keys = []crypto.Signer{key} })
			var opts stockOptions
			if algorithm == "PS384" { // which its defaults leave out
				opts.Algorithms = []string{algorithm}
			}
			c.start(opts, agent)
			s, b := c.open(agent, nil), c.newBrowser()
			_ = wantSignInRequired(t, s, ordersURL)

			noError(t, c.signIn(s, b, "orders:read"))
			c.wantOutcomes(pushPath, "ok")
			c.wantAccess(s, ordersURL)
			c.expireTokens()
			c.wantAccess(s, ordersURL)
			c.wantOutcomes("refresh_token", "ok")

			c.wantLiveRefreshTokens(1)
			noError(t, s.SignOut(t.Context()))
			c.wantLiveRefreshTokens(0)
			if !wantSignInRequired(t, s, ordersURL).Disconnected {
				t.Error("the sign-out was not remembered")
			}

			err := c.tampering(func(_ string, form url.Values, _ http.Header) {
				form.Set("client_assertion", withWrongSignature(form.Get("client_assertion")))
			}, func() error { return c.signIn(s, b, "orders:read") })
			if !errors.Is(err, signin.ErrAgentRefused) {
				t.Errorf("with a tampered assertion: %v", err)
			}
		})
	}
}

func TestStockIssuerDemandsNoncesAndRefusesWhatIsTampered(t *testing.T) {
	c := newStockCompany(t)
	agent := c.newAgent()
	c.start(stockOptions{Nonces: true}, agent)
	s, b := c.open(agent, nil), c.newBrowser()
	noError(t, c.signIn(s, b, "orders:read"))
	c.wantOutcomes(pushPath, "use_dpop_nonce", "ok")
	c.wantOutcomes("authorization_code", "ok")

	for _, tampered := range []struct {
		path, code string
		change     func(url.Values, http.Header)
	}{
		{"/token", "invalid_grant", func(form url.Values, _ http.Header) { form.Set("code_verifier", strings.Repeat("v", 43)) }},
		{"/token", "invalid_dpop_proof", func(_ url.Values, h http.Header) { h.Set("DPoP", withWrongSignature(h.Get("DPoP"))) }},
		{"/token", "invalid_grant", func(_ url.Values, h http.Header) { h.Del("DPoP") }}, // The push bound the code to the key.
		{pushPath, "invalid_request", func(form url.Values, _ http.Header) { form.Set("redirect_uri", "https://agent.example/other") }},
	} {
		err := c.tampering(func(path string, form url.Values, header http.Header) {
			if path == tampered.path {
				tampered.change(form, header)
			}
		}, func() error { return c.signIn(s, b, "orders:write") })
		if refusal, ok := errors.AsType[*signin.Error](err); !ok || refusal.Code != tampered.code {
			t.Errorf("got %v, want %s", err, tampered.code)
		}
	}
	b.deny = true
	if err := c.signIn(s, b, "orders:write"); !errors.Is(err, signin.ErrDenied) {
		t.Errorf("after Cancel: %v", err)
	}

	// None of those failures touched the first sign-in (§4.7).
	c.expireTokens()
	c.wantAccess(s, ordersURL)
}

func TestStockIssuerHostedSignInEndsOnAnotherInstance(t *testing.T) {
	c := newStockCompany(t)
	shared := store.NewMemory()
	hosted := func(config *poppy.Config) {
		config.Store, config.RedirectURIs = shared, []string{}
		config.HostedSignIn.IdentifyUser = func(r *http.Request) (string, error) {
			cookie, err := r.Cookie("user")
			if err != nil {
				return "", err
			}
			return cookie.Value, nil
		}
	}
	first, second := c.newAgent(hosted), c.newAgent(hosted)
	c.start(stockOptions{Nonces: true}, first)
	instances := http.NewServeMux()
	instances.Handle("/signin/start", first.Handler())
	instances.Handle("/signin/callback", second.Handler())
	c.network.Handle("agent.example", instances)

	s := c.open(first, nil)
	link, err := s.User().SignInLink(t.Context(), wantSignInRequired(t, s, ordersURL).Request.ID)
	noError(t, err)
	visitAs := func(user string) error {
		b := c.newBrowser()
		b.client.Jar.SetCookies(&url.URL{Scheme: "https", Host: "agent.example"}, []*http.Cookie{{Name: "user", Value: user}})
		return b.visit(t.Context(), link)
	}
	if err := visitAs("bob"); err == nil || !strings.Contains(err.Error(), "403") {
		t.Errorf("in someone else's browser: %v", err)
	}
	noError(t, visitAs("alice"))
	c.wantAccess(s, ordersURL)
}

// This takes five seconds, the interval that RFC 8628 §3.2 sets when an issuer names none.
func TestStockIssuerDeviceSignIn(t *testing.T) {
	c := newStockCompany(t)
	agent := c.newAgent()
	c.start(stockOptions{}, agent)
	s, b := c.open(agent, nil), c.newBrowser()
	noError(t, s.SignIn(t.Context(), signin.Device{Show: func(ctx context.Context, prompt signin.DevicePrompt) error {
		return b.visit(ctx, prompt.URL)
	}}, signin.Request{Scopes: []string{"orders:read"}}))
	c.wantAccess(s, ordersURL)
	c.expireTokens()
	c.wantAccess(s, ordersURL)
	_ = wantSignInRequired(t, s, refundsURL)
}

func TestStockIssuerRotationAcrossTwoAgentsOnOneStore(t *testing.T) {
	c := newStockCompany(t)
	shared := store.NewMemory()
	onShared := func(config *poppy.Config) { config.Store = shared }
	first, second := c.newAgent(onShared), c.newAgent(onShared)
	c.start(stockOptions{Rotate: true, Nonces: true}, first)
	sessions := []*poppy.Session{c.open(first, nil), c.open(second, nil)}
	noError(t, c.signIn(sessions[0], c.newBrowser(), "orders:read"))

	const rounds = 5
	for range rounds {
		c.expireTokens()
		var callers sync.WaitGroup
		for i := range 8 {
			callers.Go(func() {
				if status, _, err := agenttest.Do(t.Context(), sessions[i%2], http.MethodGet, ordersURL, ""); status != http.StatusOK {
					t.Errorf("got %d, %v", status, err)
				}
			})
		}
		callers.Wait()
	}
	tokens := c.refreshTokens()
	if len(tokens) != 1+rounds {
		t.Errorf("%d refresh tokens, want one for the sign-in and one for each round", len(tokens))
	}
	c.wantLiveRefreshTokens(1)

	// Had either sent a replaced token, this is what would have happened.
	c.expireTokens()
	_ = c.tampering(func(_ string, form url.Values, _ http.Header) { form.Set("refresh_token", tokens[0]) },
		func() error { return wantSignInRequired(t, sessions[1], ordersURL) })
	c.wantLiveRefreshTokens(0)
}

func TestStockIssuerGivesEachServiceItsOwnToken(t *testing.T) {
	c := newStockCompany(t)
	agent := c.newAgent()
	c.start(stockOptions{Services: "all", Rotate: true}, agent)
	s := c.open(agent, nil)
	noError(t, c.signIn(s, c.newBrowser(), "orders:read"))
	for range 2 {
		if points, orders := c.wantAccess(s, pointsURL), c.wantAccess(s, ordersURL); points != loyaltyURL || orders != "https://shop.example" {
			t.Errorf("the tokens were for %s and %s", points, orders)
		}
		c.expireTokens()
	}
	c.wantOutcomes("refresh_token", "ok", "ok", "ok")

	err := c.tampering(func(_ string, form url.Values, _ http.Header) { form.Del("resource") }, func() error {
		_, _, err := agenttest.Do(t.Context(), s, http.MethodGet, pointsURL, "")
		return err
	})
	if err == nil || !strings.Contains(err.Error(), "invalid_token") {
		t.Errorf("with the default token: %v", err)
	}
}

// Within one browser session oidc-provider adds a second sign-in to the first
// one's grant, and revoking either refresh token revokes both.
func TestStockIssuerStepUpKeepsTheNewSignIn(t *testing.T) {
	for name, logins := range map[string]int{"in one browser session": 1, "in another browser": 2} {
		t.Run(name, func(t *testing.T) {
			c := newStockCompany(t)
			agent := c.newAgent()
			c.start(stockOptions{Rotate: true}, agent)
			b := c.newBrowser()
			s := c.open(agent, &poppy.SessionOptions{OnSignIn: func(context.Context, *poppy.SignInRequest) (signin.Flow, error) {
				return signin.Direct{Open: b.visit}, nil
			}})
			c.wantAccess(s, ordersURL)
			if logins == 2 {
				b.client = c.newBrowser().client
			}
			c.wantAccess(s, refundsURL)
			c.expireTokens()
			c.wantAccess(s, ordersURL)
			c.wantAccess(s, refundsURL)
			c.wantOutcomes("authorization_code", "ok", "ok")
			if b.logins != logins {
				t.Errorf("%d logins, want %d", b.logins, logins)
			}
			noError(t, s.SignOut(t.Context()))
			c.wantLiveRefreshTokens(0)
		})
	}
}

func TestStockIssuerSignInOutlastsAnEarlierFailedSignOut(t *testing.T) {
	c := newStockCompany(t)
	agent := c.newAgent()
	c.start(stockOptions{}, agent)
	s, b := c.open(agent, nil), c.newBrowser()
	noError(t, c.signIn(s, b, "orders:read"))
	if c.tampering(func(_ string, form url.Values, _ http.Header) { form.Del("token") }, func() error { return s.SignOut(t.Context()) }) == nil {
		t.Error("a revocation of nothing succeeded")
	}
	noError(t, c.signIn(s, b, "orders:read"))
	c.wantAccess(s, ordersURL)
	noError(t, s.SignOut(t.Context()))
	c.wantOutcomes(revocationPath, "invalid_request", "ok", "ok")
	c.wantLiveRefreshTokens(0)
}

// This is oidc-provider set up with habits that are reported of Auth0, not Auth0
// itself: an issuer that ends in a slash, only agents that were added by hand, a
// copy of their keys, only RSA assertions, and one API for each sign-in. Both
// give a refresh token only for offline_access.
func TestIssuerWithTheHabitsOfAuth0(t *testing.T) {
	c := newStockCompany(t)
	withKeys := func(keys ...crypto.Signer) *poppy.Agent {
		return c.newAgent(func(config *poppy.Config) { config.Keys = keys })
	}
	agent := withKeys(agenttest.Key(), agentRSAKey())
	stranger := c.newAgent(func(config *poppy.Config) {
		config.ClientID, config.Keys = "https://stranger.example/agent.json", []crypto.Signer{agentRSAKey()}
	})
	c.start(stockOptions{
		Issuer: stockIssuer + "/", Algorithms: []string{"RS256", "PS384"}, Services: "one", Rotate: true,
		Registered: []map[string]any{{
			"client_id": agenttest.ClientID, "token_endpoint_auth_method": "private_key_jwt", "application_type": "native",
			"jwks":          json.RawMessage(served(agent, "https://agent.example/jwks.json").Body),
			"redirect_uris": []string{"http://127.0.0.1/callback"}, "grant_types": []string{"authorization_code", "refresh_token"},
		}},
	}, agent, stranger)
	b := c.newBrowser()

	if err := c.signIn(c.open(stranger, nil), b, "orders:read"); !errors.Is(err, signin.ErrAgentRefused) {
		t.Errorf("an agent that was not added: %v", err)
	}
	c.wantOutcomes(pushPath, "invalid_client")
	if err := c.signIn(c.open(withKeys(agenttest.Key()), nil), b, "orders:read"); err == nil || !strings.Contains(err.Error(), "RSA") {
		t.Errorf("an agent without an RSA key: %v", err)
	}

	s := c.open(agent, nil)
	if got := s.Company().Identifier; got != stockIssuer+"/" {
		t.Errorf("the identifier is %s", got)
	}
	err := s.SignIn(t.Context(), signin.Direct{Open: b.visit}, signin.Request{Scopes: []string{"orders:read"}, NoOfflineAccess: true})
	if !errors.Is(err, signin.ErrNoRefreshToken) {
		t.Errorf("without offline_access: %v", err)
	}
	noError(t, c.signIn(s, b, "orders:read"))
	c.wantAccess(s, ordersURL)

	// The second API needs a sign-in of its own, and its refusal is no sign-out.
	required := wantSignInRequired(t, s, pointsURL)
	c.wantOutcomes("refresh_token", "invalid_target")
	c.wantAccess(s, ordersURL)
	noError(t, s.User().SignIn(t.Context(), required.Request.ID, signin.Direct{Open: b.visit}))
	for range 2 {
		c.wantAccess(s, pointsURL)
		c.wantAccess(s, ordersURL)
		c.expireTokens()
	}

	// A sign-in that names no service leaves the second API its own.
	noError(t, c.signIn(s, b, "orders:write"))
	c.wantAccess(s, refundsURL)
	c.wantAccess(s, pointsURL)
	noError(t, s.SignOut(t.Context()))
	c.wantLiveRefreshTokens(0)
}
