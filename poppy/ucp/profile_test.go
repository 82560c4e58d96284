package ucp_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/session"
)

func withOperator(t *testing.T) func(*poppy.Config) {
	key := ok(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	return func(c *poppy.Config) {
		c.Operator = &session.OperatorConfig{Key: key, DirectoryURL: "https://agent.example"}
	}
}

func TestAgentServesOneCacheableProfileForEachVersion(t *testing.T) {
	r := setup{config: withOperator(t)}.open(t)
	for version, keys := range map[string]string{august: "keys", april: "signing_keys"} {
		location := "https://agent.example/ucp-" + version + ".json"
		w := httptest.NewRecorder()
		r.agent.Handler().ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), http.MethodGet, location, nil))
		if w.Code != http.StatusOK || w.Header().Get("Cache-Control") != "public, max-age=300" || w.Body.String() != string(r.agent.Documents()[location]) {
			t.Fatalf("%s: status %d, headers %v", location, w.Code, w.Header())
		}
		var profile map[string]any
		if err := json.Unmarshal(w.Body.Bytes(), &profile); err != nil {
			t.Fatal(err)
		}
		if dig(profile, "ucp")["version"] != version || dig(profile, keys, 0)["crv"] != "P-256" || strings.Contains(w.Body.String(), "webhook") {
			t.Errorf("%s is %s", location, w.Body)
		}
	}
}

func TestPluginRefusesBadOptions(t *testing.T) {
	co := poppytest.Start(t, &poppytest.Options{InMemory: true})
	for words, opts := range map[string]*ucp.PluginOptions{
		`"2025-01-01" is not one of`: {Versions: []string{"2025-01-01"}},
		`"a2a" is neither`:           {Prefer: "a2a"},
		"needs a Name":               {PaymentHandlers: []ucp.PaymentHandler{{}}},
		"needs a Schema":             {PaymentHandlers: []ucp.PaymentHandler{{Name: "example.pay", ID: "p", Version: august, Spec: "https://pay.example", Schema: "https://other.example/s"}}},
	} {
		config := agenttest.Config(co)
		config.Plugins = []poppy.Plugin{ucp.Plugin(opts)}
		_, err := poppy.New(config)
		wantError(t, err, nil, words)
	}
}

func TestConnectSaysWhatIsMissing(t *testing.T) {
	co := poppytest.Start(t, poppytest.ShopifyLike())
	_, err := ucp.Connect(t.Context(), agenttest.Open(t, agenttest.New(t, co).User("alice"), co, nil), nil)
	wantError(t, err, poppy.ErrNoPlugin, "add Plugins: []poppy.Plugin{ucp.Plugin(nil)}")

	co = poppytest.Start(t, nil)
	_, err = ucp.Connect(t.Context(), agenttest.Open(t, setup{}.agent(t, co).User("alice"), co, nil), nil)
	wantError(t, err, ucp.ErrNotOffered, "shop.example")
}

func TestUnusableProfileGetsAnErrorThatNamesTheCause(t *testing.T) {
	const service = `"services":{"dev.ucp.shopping":[{"version":"2026-08-25","transport":"%s","endpoint":"%s"}]}`
	services := func(transport, endpoint string) string {
		return `{"ucp":{"version":"2026-08-25",` + strings.Replace(strings.Replace(service, "%s", transport, 1), "%s", endpoint, 1) + `}}`
	}
	for _, c := range []struct {
		body   string
		target error
		words  string
	}{
		{"<html>Welcome</html>", ucp.ErrBadProfile, "is malformed"},
		{`{}`, ucp.ErrBadProfile, `has no "ucp" member`},
		{`{"ucp":{"version":"1.0"}}`, ucp.ErrBadProfile, `"1.0", which is not a date`},
		{`{"ucp":{"version":"2026-08-25","version":"2026-04-08"}}`, ucp.ErrBadProfile, "is malformed"},
		{`{"ucp":{"version":"2026-08-25","capabilities":[1]}}`, ucp.ErrBadProfile, `"ucp.capabilities" cannot be this array`},
		{services("a2a", "https://shop.example/a2a"), ucp.ErrBadProfile, "no dev.ucp.shopping service over REST or MCP"},
		{services("mcp", "http://shop.example/mcp"), ucp.ErrBadProfile, "not an HTTPS URL"},
		{`{"ucp":{"version":"2027-01-01","supported_versions":{"2026-01-23":"x"}}}`, ucp.ErrUnsupportedVersion, `"2027-01-01, 2026-01-23", and this agent 2026-08-25, 2026-04-08`},
		{`{"ucp":{"version":"2027-01-01","supported_versions":{"2026-08-25":"https://platform.example/ucp"}}}`, ucp.ErrBadProfile, "not an HTTPS URL on the Company's own host"},
		{`{"ucp":{"version":"2027-01-01","supported_versions":{"2026-08-25":"https://shop.example/.well-known/ucp/2026-04-08"}}}`, ucp.ErrBadProfile, "has the version 2026-04-08"},
		{`{"pad":"` + strings.Repeat("x", 1<<20) + `"}`, poppy.ErrTooLarge, "1 MiB"},
	} {
		r := setup{}.open(t)
		r.Company.Handle("GET shop.example/.well-known/ucp", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte(c.body)) }))
		_, err := ucp.Connect(t.Context(), r.session, nil)
		wantError(t, err, c.target, c.words)
		wantError(t, err, nil, "shop.example")
	}
}

func TestProfileIsNeverFollowedThroughARedirect(t *testing.T) {
	r := setup{}.open(t)
	r.Company.Inject(poppytest.Fault{Kind: poppytest.Redirect, Path: "/.well-known/ucp", Location: "/.well-known/ucp/" + april})
	_, err := ucp.Connect(t.Context(), r.session, nil)
	wantError(t, err, ucp.ErrBadProfile, "redirects")
	if followed := r.Company.RequestsTo("", "/.well-known/ucp/*"); len(followed) > 0 {
		t.Errorf("the redirect was followed")
	}
}

func TestProfileIsFetchedOnceForAllUsers(t *testing.T) {
	r := setup{}.start(t)
	bob := ok(ucp.Connect(t.Context(), agenttest.Open(t, r.agent.User("bob"), r.Company, nil), nil))(t)
	ok(bob.Search(t.Context(), ucp.SearchRequest{}))(t)
	if n := len(r.Company.RequestsTo("GET", "/.well-known/ucp*")); n != 1 {
		t.Errorf("the profile was fetched %d times", n)
	}
}

func TestStaleProfileStandsInForOneThatCannotBeReached(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := setup{}.start(t)
		r.Company.Inject(poppytest.Fault{Kind: poppytest.Unavailable, Path: "/.well-known/ucp", Times: poppytest.Always})
		time.Sleep(10 * time.Minute)
		ok(r.Search(t.Context(), ucp.SearchRequest{}))(t)
		time.Sleep(time.Hour)
		_, err := r.Search(t.Context(), ucp.SearchRequest{})
		wantError(t, err, nil, "status 503; try again later")
	})
}

func TestNewestSharedVersionIsChosen(t *testing.T) {
	for _, c := range []struct {
		theirs, ours []string
		want         string
	}{
		{nil, nil, august},
		{nil, []string{april}, april},
		{[]string{april}, nil, april},
		{[]string{"2027-02-01", april, august}, nil, august},
	} {
		r := setup{ucp: poppytest.UCPOptions{Versions: c.theirs}, plugin: ucp.PluginOptions{Versions: c.ours}}.start(t)
		ok(r.Search(t.Context(), ucp.SearchRequest{}))(t)
		if r.Version() != c.want || r.made("search_catalog")[0].Version != c.want {
			t.Errorf("%v and %v agreed on %s", c.theirs, c.ours, r.Version())
		}
	}
}

func TestUCPsVersionUnsupportedRenegotiatesUCPAndNotPoppy(t *testing.T) {
	onBoth(t, func(t *testing.T, s setup) {
		r := s.start(t)
		r.Company.Reconfigure(func(o *poppytest.Options) { o.UCP.Versions = []string{april} })
		sid := r.session.SID()
		ok(r.Search(t.Context(), ucp.SearchRequest{}))(t)
		if n := len(r.Company.RequestsTo("GET", "/.well-known/poppy.json")); r.Version() != april || n != 1 || r.session.SID() != sid {
			t.Errorf("version %s, after %d fetches of poppy.json", r.Version(), n)
		}

		r.Company.Reconfigure(func(o *poppytest.Options) { o.UCP.Versions = []string{"2027-02-01"} })
		_, err := r.Search(t.Context(), ucp.SearchRequest{})
		wantError(t, err, ucp.ErrUnsupportedVersion, "2027-02-01")
	})
}

func TestCapabilitiesAreIntersected(t *testing.T) {
	r := setup{ucp: poppytest.UCPOptions{EditProfile: func(p map[string]any) {
		capabilities := dig(p, "ucp", "capabilities")
		delete(capabilities, string(ucp.CapabilityCheckout))
		dig(capabilities, string(ucp.CapabilitySearch), 0)["schema"] = "https://ucp.dev.shop.example/search.json"
		dig(capabilities, string(ucp.CapabilityAsk), 0)["version"] = "2027-02-01"
	}}}.start(t)
	if r.Has(ucp.CapabilityFulfillment) || !r.Has(ucp.CapabilityDiscount) {
		t.Error("an add-on has to stay exactly while one of its parents does")
	}
	_, err := r.Search(t.Context(), ucp.SearchRequest{})
	wantError(t, err, ucp.ErrNotOffered, "which is not on ucp.dev")
	_, err = r.Ask(t.Context(), ucp.AskRequest{Query: "Hello?"})
	wantError(t, err, ucp.ErrNotOffered, `the version "2027-02-01"`)
	_, err = r.CreateCheckout(t.Context(), ucp.CheckoutRequest{LineItems: []ucp.LineItem{ucp.Line(tea, 1)}})
	wantError(t, err, ucp.ErrNotOffered, "does not list it")
}

func TestUnpublishedPlatformProfileIsExplained(t *testing.T) {
	onBoth(t, func(t *testing.T, s setup) {
		r := s.start(t)
		documents := r.agent.Documents()
		if err := r.Company.AddAgentDocuments(documents[agenttest.ClientID], documents["https://agent.example/jwks.json"]); err != nil {
			t.Fatal(err)
		}
		_, err := r.Search(t.Context(), ucp.SearchRequest{})
		wantError(t, err, nil, "ucp-*.json files are served")
		if as[*ucp.ProtocolError](t, err).Code != "profile_unreachable" || len(r.Company.TakeViolations(poppytest.BadUCPRequest)) != 1 {
			t.Errorf("got %v", err)
		}
	})
}
