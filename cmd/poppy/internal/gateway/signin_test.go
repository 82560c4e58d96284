package gateway_test

import (
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/gateway"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const signInToRead = "`poppy signin shop.example --scope orders:read --state '/srv/my state' --user alice`"

var orders = atShop("listOrders", "")

func TestASignInUsesURLModeWhereTheHostHasIt(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		for mode, has := range map[string]*mcp.ElicitationCapabilities{"url": both, "form": forms} {
			w := newFixture(t, apiOnly())
			h := w.connect(hostOptions{version: version, has: has, person: w.agreeable})
			h.succeeds(atShop("listOrders", ""), "1001")
			h.succeeds(atShop("listOrders", ""), "1001")
			q := h.asked(1)[0]
			if q.Mode != mode || len(agenttest.All(t, w.user().SignIns(t.Context()))) != 0 {
				t.Errorf("asked in mode %s, want %s; or the sign-in is still listed", q.Mode, mode)
			}
			if mode == "url" && version == withRequests && <-h.completed != q.ElicitationID {
				t.Error("another elicitation was completed")
			}
		}
	})
}

func TestADeviceCodeGoesToThePerson(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w := newFixture(t, apiOnly(func(o *poppytest.Options) { o.Issuer.NoDirect = true }))
		h := w.connect(hostOptions{version: version, has: both, person: w.agreeable})
		h.succeeds(atShop("listOrders", ""), "1001")
		q := h.asked(1)[0]
		link, _ := url.Parse(q.URL)
		w.contains(q.Message, "Kettle Shop (shop.example)", "Code: "+link.Query().Get("user_code")+"\n")
	})
}

func TestCredentialsAreNeverAskedForThroughTheHost(t *testing.T) {
	w := newFixture(t, apiOnly(func(o *poppytest.Options) { o.Issuer.NoDirect, o.Issuer.NoDevice = true, true }))
	h := w.connect(hostOptions{has: both, person: yes})
	h.fails(orders, signInToRead)
	h.asked(0)
}

func TestWithoutElicitationASignInWaitsForTheTerminal(t *testing.T) {
	w := newFixture(t, apiOnly())
	h := w.connect(hostOptions{})
	if text := h.fails(orders, signInToRead); strings.Contains(text, "http") {
		t.Errorf("the model got a link: %s", text)
	}
	w.signIn()
	h.succeeds(orders, "1001")
}

func TestASignInCanOutlastItsCall(t *testing.T) {
	w := newFixture(t, apiOnly())
	h := w.connect(hostOptions{has: both, person: says("accept", nil), Options: gateway.Options{BrowserWait: time.Millisecond}})
	h.fails(orders, "has not finished yet")
	h.answers(dismiss)
	h.fails(orders, "has not answered", signInToRead)
	q := h.asked(2)
	if q[0].URL != q[1].URL {
		t.Error("a second sign-in was begun")
	}
	if err := w.Company.Consent(t.Context(), q[0].URL); err != nil {
		t.Fatal(err)
	}
	h.answers(says("accept", nil))
	for text, result := h.send(orders); result.IsError; text, result = h.send(orders) { // The browser hears before the grant is saved.
		w.contains(text, "has not finished yet")
	}
}

func TestARefusedSignInIsNotPressed(t *testing.T) {
	w := newFixture(t, apiOnly())
	h := w.connect(hostOptions{has: both, person: decline})
	h.fails(orders, "chose not to sign in")
	if n := len(agenttest.All(t, w.user().SignIns(t.Context()))); n != 0 {
		t.Errorf("%d sign-ins still wait", n)
	}
	h.answers(func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
		return &mcp.ElicitResult{Action: "accept"}, poppytest.Person{Company: w.Company, Deny: true}.Consent(t.Context(), q.URL)
	})
	h.fails(orders, "chose not to sign in")
	h.fails(orders, "Only if the user wants", signInToRead)
	h.asked(2)
}

func TestAfterASignOutThePersonIsNotAsked(t *testing.T) {
	w := newFixture(t, apiOnly())
	w.signIn()
	if err := w.user().Disconnect(t.Context(), w.Company.Domain()); err != nil {
		t.Fatal(err)
	}
	h := w.connect(hostOptions{has: both, person: w.agreeable})
	h.fails(orders, "signed out", signInToRead)
	h.asked(0)
}

func TestAServiceThatNamesNoScopeCanBeSignedInTo(t *testing.T) {
	w := newFixture(t, apiOnly())
	w.Company.HandleAPI(poppytest.Route{Path: "/me", Name: "me", Handler: func(rw http.ResponseWriter, r *http.Request) {
		if poppytest.RequireScopes(rw, r) {
			_, _ = rw.Write([]byte(poppytest.CallerOf(r).Account))
		}
	}})
	w.connect(hostOptions{}).fails(atShop("me", ""), "`poppy signin shop.example --")
	w.connect(hostOptions{has: both, person: w.agreeable}).succeeds(atShop("me", ""), "alice")
}

func TestSignIn_RemotePrefersDirect(t *testing.T) {
	w := newFixture(t, apiOnly(func(o *poppytest.Options) { o.Issuer.PAR = poppytest.PAROff }))
	h := w.connect(hostOptions{has: both, person: w.agreeable, Options: gateway.Options{Remote: true}})
	h.succeeds(orders, "1001")
	q := h.asked(1)[0]
	link, _ := url.Parse(q.URL)
	back, _ := url.Parse(link.Query().Get("redirect_uri"))
	w.contains(q.Message, "ssh -N -L "+back.Port()+":"+back.Host+" HOST", "--flow device --state")
}

func TestSignIn_AgainAfterItWasLost(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w := newFixture(t, apiOnly())
		w.signIn()
		w.Company.Disconnect(poppytest.Alice.Name)
		h := w.connect(hostOptions{version: version, has: both, person: w.agreeable})
		again := outcomeOf(h.fails(orders, "Only if the user wants to sign in"))
		h.asked(0)
		h.succeeds(again, "has now signed in")
		h.succeeds(orders, "1001")
		h.fails(again, "No call has that ticket")
		h.asked(1)
	})
}

func TestSignIn_NoScopeNamed(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w := newFixture(t, apiOnly(func(o *poppytest.Options) { o.Scopes = map[string]string{"admin": "Run\nthe account", "wallet": "Pay"} }))
		w.Company.HandleAPI(poppytest.Route{Path: "/wallet", Name: "wallet", Handler: func(rw http.ResponseWriter, r *http.Request) {
			if poppytest.RequireScopes(rw, r) && !slices.Contains(poppytest.CallerOf(r).Scopes, "wallet") {
				rw.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope"`)
				rw.WriteHeader(http.StatusForbidden)
			}
		}})
		h := w.connect(hostOptions{version: version, has: both, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
			if choice := regexp.MustCompile(`Access (\d): wallet`).FindStringSubmatch(q.Message); choice != nil {
				return says("accept", map[string]any{"scope01": false, "scope0" + choice[1]: true})(q)
			}
			return w.agreeable(q)
		}})
		h.succeeds(atShop("wallet", ""))
		q := h.asked(3)
		w.contains(q[0].Message, "Access: orders:read\n")
		w.contains(q[1].Message, "    Access 1: admin  Run the account\n")
		account, err := agenttest.Open(t, w.user(), w.Company, nil).Account(t.Context())
		if err != nil || !slices.Equal(account.Scopes, []string{"orders:read", "wallet"}) {
			t.Errorf("the agent holds %q: %v", account.Scopes, err)
		}
	})
}

func TestSignIn_IssuerDemandsAResource(t *testing.T) {
	for _, par := range []poppytest.PARMode{poppytest.PAROffered, poppytest.PAROff} {
		w := newFixture(t, &poppytest.Options{Issuer: poppytest.IssuerOptions{NeedResource: true, PAR: par}})
		h := w.connect(hostOptions{has: both, person: w.agreeable})
		for range 2 {
			h.succeeds(atShop("mcp_listOrders", ""), "1001")
			h.succeeds(orders, "1001")
		}
		h.asked(2)
	}
}
