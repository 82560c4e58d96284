package interop_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// What webshop.mjs serves.
const (
	shopURL        = "https://shop.example"
	shopOrdersURL  = shopURL + "/v1/orders"  // orders:read
	shopRefundsURL = shopURL + "/v1/refunds" // orders:write
	shopMCPURL     = shopURL + "/mcp"        // orders:read, in a token of its own
)

// A webShop is Alice at a Company that one of the scripts on webshop.mjs runs.
type webShop struct {
	*stockCompany
	agent   *poppy.Agent
	direct  signin.Direct
	session *poppy.Session
	// tokenType is what the services have to see.
	tokenType string
}

func startWebShop(t *testing.T, script, tokenType string, opts stockOptions) *webShop {
	testenv.Node(t, newerNode)
	c := newStockCompany(t)
	agent := c.newAgent(func(config *poppy.Config) { config.Plugins = []poppy.Plugin{mcpclient.Plugin(nil)} })
	c.startScript(script, opts, agent)
	return &webShop{c, agent, signin.Direct{Open: c.newBrowser().visit}, c.open(agent, nil), tokenType}
}

// signInOnDemand has Alice sign in whenever she is asked to.
func (w *webShop) signInOnDemand() {
	w.session = w.open(w.agent, &poppy.SessionOptions{OnSignIn: func(context.Context, *poppy.SignInRequest) (signin.Flow, error) {
		return w.direct, nil
	}})
}

// A caller is what a service made of a token.
type caller struct{ Account, Type, Audience string }

func (w *webShop) wantAPI(url string) {
	w.Helper()
	var got caller
	noError(w.T, json.Unmarshal([]byte(agenttest.Get(w, w.session, url)), &got))
	if got != (caller{"alice", w.tokenType, shopURL}) {
		w.Errorf("%s saw %+v", url, got)
	}
}

func (w *webShop) wantMCP() {
	w.Helper()
	client, err := mcpclient.Connect(w.Context(), w.session, nil)
	noError(w.T, err)
	defer func() { _ = client.Close() }()
	got, err := mcpclient.Call[caller](w.Context(), client, "whoami", nil)
	if got != (caller{"alice", w.tokenType, shopMCPURL}) {
		w.Errorf("the MCP server saw %+v, %v", got, err)
	}
}

// wantRotation lets the tokens expire twice, and wants each refresh to be granted with a new refresh token.
func (w *webShop) wantRotation() {
	w.Helper()
	for range 2 {
		w.expireTokens()
		before := len(w.refreshTokens())
		w.wantAPI(shopOrdersURL)
		w.wantMCP()
		if got := len(w.refreshTokens()) - before; got != 2 {
			w.Errorf("%d new refresh tokens for two services", got)
		}
	}
}

// wantSignOut signs out, and wants the issuer to be left with no grant.
func (w *webShop) wantSignOut() {
	w.Helper()
	before := w.control("grants")
	noError(w.T, w.session.SignOut(w.Context()))
	if after := w.control("grants"); before == "0" || after != "0" {
		w.Errorf("the issuer held %s grants before the sign-out, and %s after it", before, after)
	}
	if !wantSignInRequired(w.T, w.session, shopOrdersURL).Disconnected {
		w.Error("the sign-out was not remembered")
	}
}

func startBetterAuth(t *testing.T) *webShop {
	return startWebShop(t, "betterauth.mjs", "DPoP", stockOptions{Issuer: stockIssuer + "/api/auth"})
}

// Unless a sign-in names its services, Better Auth gives a token that its own verifier refuses.
var readBoth = signin.Request{Scopes: []string{"orders:read"}, Resources: []string{shopURL, shopMCPURL}}

func TestBetterAuth_DirectSignIn(t *testing.T) {
	w := startBetterAuth(t)
	_ = wantSignInRequired(t, w.session, shopOrdersURL)
	noError(t, w.session.SignIn(t.Context(), w.direct, readBoth))
	w.wantAPI(shopOrdersURL)
	w.wantMCP()
	w.wantRotation()

	w.signInOnDemand()
	w.wantAPI(shopRefundsURL)
	w.wantAPI(shopOrdersURL)
	w.wantMCP()
	w.wantSignOut()
}

// This takes a second, the shortest interval that an issuer can name.
func TestBetterAuth_DeviceSignIn(t *testing.T) {
	w := startBetterAuth(t)
	device := signin.Device{Show: func(ctx context.Context, prompt signin.DevicePrompt) error { return w.direct.Open(ctx, prompt.URL) }}
	noError(t, w.session.SignIn(t.Context(), device, readBoth))
	w.wantAPI(shopOrdersURL)
	w.wantMCP()
	w.wantRotation()
	_ = wantSignInRequired(t, w.session, shopRefundsURL)
	w.wantSignOut()
}

func TestBetterAuth_NoResourceNamed(t *testing.T) {
	w := startBetterAuth(t)
	noError(t, w.session.SignIn(t.Context(), w.direct, signin.Request{Scopes: []string{"orders:read"}}))
	w.wantMCP()
	_, _, err := agenttest.Do(t.Context(), w.session, http.MethodGet, shopOrdersURL, "")
	if refusal, ok := errors.AsType[*session.RefusalError](err); !ok || refusal.Code != session.CodeInvalidToken {
		t.Errorf("with the default token: %v", err)
	}
	w.wantMCP()
}

// cloudflareHabits are its two ways with a sign-in that names no resource: to give the
// default one, and to refuse. In both, a grant is for one service.
var cloudflareHabits = map[string]stockOptions{"with a default resource": {Services: "one"}, "demanding a resource": {}}

func TestCloudflare_SignInOnDemand(t *testing.T) {
	for name, opts := range cloudflareHabits {
		t.Run(name, func(t *testing.T) {
			w := startWebShop(t, "cloudflare.mjs", "Bearer", opts)
			w.signInOnDemand()
			w.wantMCP()
			w.wantAPI(shopOrdersURL)
			w.wantRotation()
			w.wantAPI(shopRefundsURL)
			w.wantRotation()
			w.wantOutcomes("authorization_code", "ok", "ok", "ok")
			w.wantSignOut()
		})
	}
}

func TestCloudflare_SignInsLeaveEachOtherAlone(t *testing.T) {
	for name, opts := range cloudflareHabits {
		t.Run(name, func(t *testing.T) {
			w := startWebShop(t, "cloudflare.mjs", "Bearer", opts)
			read := signin.Request{Scopes: []string{"orders:read"}}
			noError(t, w.session.SignIn(t.Context(), w.direct, read))
			w.wantAPI(shopOrdersURL)

			_, err := mcpclient.Connect(t.Context(), w.session, nil)
			required, ok := errors.AsType[*poppy.SignInRequiredError](err)
			if !ok {
				t.Fatalf("with a grant for the API alone: %v", err)
			}
			noError(t, w.session.User().SignIn(t.Context(), required.Request.ID, w.direct))
			w.wantMCP()
			w.wantAPI(shopOrdersURL)

			_ = wantSignInRequired(t, w.session, shopRefundsURL)
			noError(t, w.session.SignIn(t.Context(), w.direct, signin.Request{Scopes: []string{"orders:read", "orders:write"}}))
			w.wantAPI(shopRefundsURL)
			w.wantMCP()
			w.wantRotation()
			w.wantSignOut()
		})
	}
}
