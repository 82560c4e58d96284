package discovery_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/poppygo/poppy-go/discovery"
)

const (
	poppyURL    = "https://shop.example/.well-known/poppy.json"
	resourceURL = "https://shop.example/.well-known/oauth-protected-resource"
	issuerURL   = "https://id.example/.well-known/oauth-authorization-server/t1"

	poppyJSON = `{"protocol_version":"1.0",
		"organization":{"name":"Kettle Shop","domain":"shop.example","logo_uri":"https://shop.example/logo.png"},
		"auth":{"scopes":{"cart":"Edit the basket"},"scope_hints":{"cart":{"changes":"reversible","personal_data":false}}},
		"agent":{"protocols":[{"type":"poppy","endpoint":"https://api.shop.example/chat","description":"Order help"}]},
		"apis":[{"type":"mcp","url":"https://mcp.shop.example/v1","description":"Catalogue"}],
		"web":{"browser_session_endpoint":"https://shop.example/join"},
		"tasks":{"endpoint":"https://api.shop.example/tasks"},
		"extensions":{"operations":[{"version":"3"}],"shop.example/wrap":[{"version":"2","paper":"red"},{"version":"1"}]}}`
	resourceJSON = `{"resource":"https://shop.example","authorization_servers":["https://id.example/t1"],"scopes_supported":["cart"]}`
	issuerJSON   = `{"issuer":"https://id.example/t1","protected_resources":["https://other.example","https://shop.example"],
		"token_endpoint":"https://id.example/token","revocation_endpoint":"https://id.example/revoke",
		"authorization_endpoint":"https://id.example/authorize","grant_types_supported":["authorization_code","refresh_token"],
		"scopes_supported":["poppy:browser-sign-in"],"dpop_signing_alg_values_supported":["ES256"]}`
)

// A web is a set of HTTPS URLs that answer in memory. Any other answers 404.
type web struct {
	mu       sync.Mutex
	pages    map[string]http.HandlerFunc
	requests []*http.Request
}

func newWeb() *web { return &web{pages: map[string]http.HandlerFunc{}} }

// newShop is a Company that breaks no rule.
func newShop() *web {
	return newWeb().serve(poppyURL, poppyJSON).serve(resourceURL, resourceJSON).serve(issuerURL, issuerJSON)
}

func (w *web) handle(url string, h http.HandlerFunc) *web {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pages[url] = h
	return w
}

func (w *web) serve(url, body string, header ...string) *web {
	return w.answer(url, http.StatusOK, body, header...)
}

func (w *web) redirect(url, to string) *web {
	return w.answer(url, http.StatusFound, "", "Location", to)
}

func (w *web) answer(url string, status int, body string, header ...string) *web {
	return w.handle(url, func(rw http.ResponseWriter, _ *http.Request) {
		for i := 0; i < len(header); i += 2 {
			rw.Header().Set(header[i], header[i+1])
		}
		rw.WriteHeader(status)
		_, _ = io.WriteString(rw, body)
	})
}

func (w *web) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	w.requests = append(w.requests, r)
	h := w.pages["https://"+strings.ToLower(r.Host)+r.URL.RequestURI()]
	w.mu.Unlock()
	if h == nil {
		h = http.NotFound
	}
	h(rw, r)
}

func (w *web) RoundTrip(r *http.Request) (*http.Response, error) {
	recorder := httptest.NewRecorder()
	w.ServeHTTP(recorder, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

// hits counts the requests whose URL starts with prefix.
func (w *web) hits(prefix string) (n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range w.requests {
		if strings.HasPrefix(r.URL.String(), prefix) {
			n++
		}
	}
	return n
}

func (w *web) client() *discovery.Client {
	return &discovery.Client{HTTPClient: &http.Client{Transport: w}}
}

// overTLS serves every host from one loopback server.
func (w *web) overTLS(t *testing.T) *discovery.Client {
	server := httptest.NewTLSServer(w)
	t.Cleanup(server.Close)
	transport := &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs, ServerName: "example.com"},
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
		},
	}
	t.Cleanup(transport.CloseIdleConnections)
	return &discovery.Client{HTTPClient: &http.Client{Transport: transport}}
}

// patch applies a JSON merge patch (RFC 7386), in which null removes a member.
func patch(document, changes string) string {
	var merge func(target, changes any) any
	merge = func(target, changes any) any {
		members, ok := changes.(map[string]any)
		if !ok {
			return changes
		}
		merged := map[string]any{}
		if old, ok := target.(map[string]any); ok {
			maps.Copy(merged, old)
		}
		for name, change := range members {
			merged[name] = merge(merged[name], change)
			if change == nil {
				delete(merged, name)
			}
		}
		return merged
	}
	if changes == "" {
		return document
	}
	var a, b any
	if err := errors.Join(json.Unmarshal([]byte(document), &a), json.Unmarshal([]byte(changes), &b)); err != nil {
		panic(err)
	}
	out, _ := json.Marshal(merge(a, b))
	return string(out)
}

func mustDiscover(t *testing.T, d interface {
	Discover(context.Context, string) (*discovery.Company, error)
}, input string,
) *discovery.Company {
	t.Helper()
	company, err := d.Discover(t.Context(), input)
	if err != nil {
		t.Fatal(err)
	}
	return company
}

// wantOutcome requires that err matches want, and no other outcome.
func wantOutcome(t *testing.T, err, want error) {
	t.Helper()
	for _, outcome := range []error{
		discovery.ErrNotFound, discovery.ErrInvalid, discovery.ErrUnsupportedVersion,
		discovery.ErrUndetermined, discovery.ErrBadDomain, discovery.ErrNotAllowed,
	} {
		if errors.Is(err, outcome) != errors.Is(want, outcome) {
			t.Fatalf("got error %v, want %v", err, want)
		}
	}
}

func wantInvalid(t *testing.T, err error, path string) *discovery.InvalidError {
	t.Helper()
	wantOutcome(t, err, discovery.ErrInvalid)
	invalid, _ := errors.AsType[*discovery.InvalidError](err)
	if invalid.Path != path {
		t.Fatalf("got %v, want a finding at %s", err, path)
	}
	return invalid
}

func wantText(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want it to mention %s", err, part)
		}
	}
}
