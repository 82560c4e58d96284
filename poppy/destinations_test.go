package poppy_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/session"
)

// withEndpoints lists an endpoint of each kind on services.example.
var withEndpoints = poppytest.Options{EditDocument: func(document map[string]any) {
	document["apis"] = []any{
		map[string]any{"type": "openapi", "url": "https://api.shop.example/v1/openapi.json", "description": "The shop"},
		map[string]any{"type": "mcp", "url": "https://services.example/mcp?shop=7", "description": "Tools"},
	}
	document["agent"] = map[string]any{"protocols": []any{map[string]any{"type": "poppy", "endpoint": "https://services.example/chat", "description": "Help"}}}
	document["tasks"] = map[string]any{"endpoint": "https://services.example/tasks"}
	document["web"] = map[string]any{"browser_session_endpoint": "https://services.example/join"}
}}

// credentialsIn names the headers of a Session that h has.
func credentialsIn(h http.Header) string {
	return strings.Join(slices.DeleteFunc([]string{"Poppy-Session", "Poppy-Version", "Poppy-Extensions", "Authorization", "DPoP"},
		func(name string) bool { return h.Get(name) == "" }), " ")
}

const (
	sessionHeaders  = "Poppy-Session Poppy-Version Poppy-Extensions"
	sessionAndToken = sessionHeaders + " Authorization DPoP"
)

// bystander serves a host that is not the Company's, and keeps its requests.
func (x *sessionFixture) bystander(host string) chan *http.Request {
	requests := make(chan *http.Request, 100)
	x.Company.Network().Handle(host, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { requests <- r }))
	return requests
}

func TestEachDestinationGetsWhatIsItsDueAndNoMore(t *testing.T) {
	withSessionFixture(t, withEndpoints, func(x *sessionFixture) {
		x.Company.Handle("services.example/", http.NotFoundHandler())
		s := x.start().signedIn()
		for _, c := range []struct{ method, url, want string }{
			{"GET", x.Company.APIURL("/orders/1001?full=1"), sessionAndToken},
			{"GET", "https://api.shop.example:443/v1/orders", sessionAndToken},
			{"POST", "https://services.example/chat", sessionAndToken},
			{"GET", "https://services.example/chat/c1/events?wait=1", sessionAndToken},
			{"POST", "https://services.example/join/authorize", sessionAndToken},
			{"GET", "https://services.example/tasks", sessionHeaders},
			{"GET", "https://shop.example/kettles/steel", sessionHeaders},
			{"POST", "https://shop.example/v1/orders", sessionHeaders},
			{"GET", "https://shop.example/.well-known/poppy.json", ""},
			{"GET", "https://shop.example/.well-known/oauth-protected-resource", ""},
		} {
			_, _, err := agenttest.Do(x.ctx, s, c.method, c.url, "")
			x.Must(err)
			if got := credentialsIn(x.last("*").Header); got != c.want {
				x.Errorf("%s %s carried %q, want %q", c.method, c.url, got, c.want)
			}
		}
		for _, request := range slices.Concat(x.Company.RequestsTo("", "/.well-known/*"), x.Company.RequestsTo("", "*/openapi.json"), x.Company.RequestsTo("", "*/token")) {
			if got := strings.TrimSuffix(credentialsIn(request.Header), "DPoP"); got != "" {
				x.Errorf("%s carried %q", request.URL, got)
			}
		}

		// An MCP server never gets the default token, even if it is refused its own.
		_, _, err := agenttest.Do(x.ctx, s, "POST", "https://services.example/mcp?shop=7", "{}")
		x.Must(err)
		if got := credentialsIn(x.last("/mcp").Header); got != sessionHeaders || !strings.Contains(string(x.last("*/token").Body), "resource=https%3A%2F%2Fservices.example%2Fmcp") {
			x.Errorf("the MCP server got %q", got)
		}
	})
}

func TestAServiceWithItsOwnResourceGetsItsOwnToken(t *testing.T) {
	withSessionFixture(t, poppytest.Options{APIResource: true}, func(x *sessionFixture) {
		x.start().signedIn()
		x.sent("/v1/orders", 1)
		x.sent("/.well-known/oauth-protected-resource/v1", 1)
	})
}

func TestAnUnlistedURLIsRefusedBeforeAConnectionOpens(t *testing.T) {
	withSessionFixture(t, withEndpoints, func(x *sessionFixture) {
		var dials atomic.Int64
		s := x.start(func(c *poppy.Config) {
			c.Network.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
				dials.Add(1)
				return x.Company.DialContext(ctx, network, addr)
			}
		}).signedIn()
		dialed, requests := dials.Load(), x.Company.Stats().Requests
		for _, line := range []string{
			"GET https://elsewhere.example/v1/orders",
			"GET http://api.shop.example/v1/orders",
			"GET http://shop.example/",
			"GET /v1/orders",
			"GET https://www.shop.example/",
			"GET https://shop.example.elsewhere.example/",
			"GET https://myshop.example/",
			"GET https://shop.example./",
			"GET https://ѕhop.example/",
			"GET https://shop.example:8443/",
			"GET https://api.shop.example:8443/v1/orders",
			"GET https://api.shop.example@elsewhere.example/v1/orders",
			"GET https://alice@api.shop.example/v1/orders",
			"GET https://api.shop.example/v1/admin",
			"GET https://api.shop.example/v1/orders/1001/notes",
			"GET https://api.shop.example/v1/orders/..",
			"GET https://api.shop.example/v1/orders/%2e%2e",
			"GET https://api.shop.example/v1/orders/..%2Fadmin",
			"GET https://api.shop.example/v1/orders/%252e%252e%252fadmin",
			"GET https://api.shop.example/v1/orders/..;",
			"GET https://api.shop.example//v1/orders",
			"DELETE https://api.shop.example/v1/orders",
			"GET " + x.Company.DescriptionURL(),
			"POST " + s.Company().Issuer.TokenEndpoint,
			"POST https://services.example/mcp",
			"POST https://services.example/mcp?shop=8",
			"POST https://services.example/mcp?shop=7&shop=8",
			"POST https://services.example/chatter",
			"POST https://services.example/chat/c1/export",
			"POST https://services.example/chat/../tasks",
			"GET https://services.example/tasks/1",
			"GET https://services.example/join",
		} {
			method, url, _ := strings.Cut(line, " ")
			_, _, err := agenttest.Do(x.ctx, s, method, url, "")
			if !errors.Is(err, poppy.ErrNotListed) || !errors.Is(err, operations.ErrNotPerformed) {
				x.Errorf("%s: %v", line, err)
			}
		}
		req, _ := http.NewRequestWithContext(x.ctx, http.MethodGet, x.Company.APIURL("/orders"), nil)
		req.Host = "elsewhere.example"
		_, err := s.Client().Do(req)
		x.is(err, poppy.ErrHostRefused)
		if dials.Load() != dialed || x.Company.Stats().Requests != requests {
			x.Errorf("%d connections were opened, and %d requests sent", dials.Load()-dialed, x.Company.Stats().Requests-requests)
		}
	})
}

func TestTheCallersOwnCredentialsAreDroppedAndItsRequestIsUntouched(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		req, _ := http.NewRequestWithContext(x.ctx, http.MethodGet, x.Company.APIURL("/products"), nil)
		req.Header = http.Header{"authorization": {"Bearer mine"}, "Poppy-Version": {"9.9"}, "X-Mine": {"kept"}}
		resp, err := x.start().open(nil).Client().Do(req)
		x.Must(err)
		defer resp.Body.Close()
		if got := x.last("/v1/products").Header; credentialsIn(got) != sessionHeaders || got.Get("X-Mine") != "kept" || len(req.Header) != 3 {
			x.Errorf("the Company got %v, and the request now has %v", got, req.Header)
		}
	})
}

func TestAPageIsSignedAnewOnlyWhileItsRedirectsStayOnTheDomain(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		outside := x.bystander("elsewhere.example")
		x.Company.Handle("shop.example/old", http.RedirectHandler("/new", http.StatusMovedPermanently))
		x.Company.Handle("shop.example/new", http.RedirectHandler("https://api.shop.example/hop", http.StatusFound))
		x.Company.Handle("api.shop.example/hop", http.RedirectHandler("https://shop.example/back", http.StatusFound))
		x.Company.Handle("shop.example/back", http.RedirectHandler("https://elsewhere.example/end", http.StatusFound))
		s := x.start().signedIn()
		agenttest.Get(x, s, "https://shop.example/old")
		for path, want := range map[string]string{"/old": sessionHeaders, "/new": sessionHeaders, "/hop": "", "/back": ""} {
			if got := credentialsIn(x.last(path).Header); got != want {
				x.Errorf("%s carried %q, want %q", path, got, want)
			}
		}
		if x.last("/old").Header.Get("Poppy-Session") == x.last("/new").Header.Get("Poppy-Session") || credentialsIn((<-outside).Header) != "" {
			x.Error("a header followed a redirect")
		}
	})
}

func TestAPagesRedirectsAreBoundedAndTakeNoFormOffTheDomain(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		outside := x.bystander("elsewhere.example")
		x.Company.Handle("shop.example/loop", http.RedirectHandler("/loop", http.StatusFound))
		x.Company.Handle("shop.example/plain", http.RedirectHandler("http://elsewhere.example/", http.StatusFound))
		x.Company.Handle("shop.example/form", http.RedirectHandler("https://elsewhere.example/", http.StatusTemporaryRedirect))
		s := x.start().open(nil)
		_, _, err := agenttest.Do(x.ctx, s, http.MethodGet, "https://shop.example/loop", "")
		x.says(err, "10 redirects")
		_, _, err = agenttest.Do(x.ctx, s, http.MethodGet, "https://shop.example/plain", "")
		x.says(err, "https://")
		_, _, err = agenttest.Do(x.ctx, s, http.MethodPost, "https://shop.example/form", "{}")
		x.is(err, poppy.ErrNotListed)
		x.is(err, operations.ErrOutcomeUnknown)
		if len(outside) > 0 {
			x.Error("a request left the domain")
		}
	})
}

func TestAnAPIsRedirectIsNotFollowedUnderAnyClient(t *testing.T) {
	overBothProtocols(t, func(x *sessionFixture) {
		outside, s := x.bystander("elsewhere.example"), x.start().signedIn()
		theirs := &http.Client{Transport: cloningTransport{s.Client().Transport}}
		for _, target := range []string{"https://elsewhere.example/", "https://shop.example/landing", x.Company.APIURL("/products")} {
			x.Company.Inject(poppytest.Fault{Kind: poppytest.Redirect, Location: target, Times: 2})
			if status, err := x.addToCart(s); status != http.StatusTemporaryRedirect || err != nil {
				x.Errorf("our client got %d, %v", status, err)
			}
			_, err := theirs.Post(x.Company.APIURL("/cart/items"), "application/json", strings.NewReader("{}"))
			x.is(err, poppy.ErrNotListed, "redirect")
			x.is(err, operations.ErrOutcomeUnknown)
		}
		x.sent("/landing", 0)
		x.sent("/v1/products", 0)
		if len(outside) > 0 {
			x.Error("the redirect was followed")
		}
	})
}

type cloningTransport struct{ next http.RoundTripper }

func (t cloningTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.next.RoundTrip(req.Clone(req.Context()))
}

func TestARedirectThatLeadsNowhereIsTheAnswer(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		x.answer("", 1, http.StatusFound, "", "Location", "https://%zz")
		x.says(x.try(x.start().open(nil), "/cart"), "Found")
		x.sent("/v1/cart", 1)
	})
}

func TestARedirectFromTheIssuerTakesNoSecretAndCostsNoSignIn(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		outside, s := x.bystander("elsewhere.example"), x.start().signedIn()
		x.Company.ExpireTokens()
		x.Company.Inject(poppytest.Fault{Kind: poppytest.Redirect, Path: "*/token"}, poppytest.Fault{Kind: poppytest.Redirect, Path: "*/revoke"})
		x.says(x.try(s, "/orders"), "redirect")
		x.get(s, "/orders")
		x.says(s.SignOut(x.ctx), "redirect")
		if len(outside) > 0 {
			x.Error("the redirect was followed")
		}
	})
}

func TestWithoutItsDescriptionAnAPIGetsNoToken(t *testing.T) {
	withSessionFixture(t, poppytest.Options{APIURL: "https://shop.example/v1"}, func(x *sessionFixture) {
		x.start().signedIn()
		x.answer("*/openapi.json", 1, http.StatusInternalServerError, "{}")
		err := x.try(x.start(agenttest.FetchDocuments).open(nil), "/orders")
		x.says(err, "not known to be one of its APIs", "500")
		if _, isRefusal := errors.AsType[*session.RefusalError](err); isRefusal || credentialsIn(x.last("/v1/orders").Header) != sessionHeaders {
			x.Errorf("got %v", err)
		}
	})
}

func TestAHostCanBeWrittenInCapitals(t *testing.T) {
	co := poppytest.Start(t, &poppytest.Options{InMemory: true})
	s := agenttest.Open(t, agenttest.New(t, co).User("alice"), co, nil)
	agenttest.SignIn(t, s)
	resp, err := s.Client().Get("https://API.Shop.Example/v1/orders")
	if err != nil {
		t.Fatal(err)
	}
	_ = resp.Body.Close()
	if resp.StatusCode != http.StatusOK || len(co.Violations()) > 0 {
		t.Errorf("got status %d, and the violations %v", resp.StatusCode, co.Violations())
	}
}
