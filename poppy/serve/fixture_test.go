package serve_test

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/serve"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/session"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	origin       = "https://agent.example"
	withRequests = "2025-11-25"
	withRounds   = "2026-07-28"
	newsletter   = `{"body":{"email":"alice@mail.example"}}`
)

// A fixture is two instances on one store, which take requests in turn.
type fixture struct {
	agenttest.Fixture
	issuer    *testIssuer
	instances []*serve.Handler
	storeDown *atomic.Bool
	log       syncedText
}

type syncedText struct {
	sync.Mutex
	strings.Builder
}

func (s *syncedText) Write(p []byte) (int, error) {
	s.Lock()
	defer s.Unlock()
	return s.Builder.Write(p)
}

type failingStore struct {
	store.Store
	down *atomic.Bool
}

func (s failingStore) Get(ctx context.Context, key string) (store.Record, error) {
	if s.down.Load() {
		return store.Record{}, io.ErrClosedPipe
	}
	return s.Store.Get(ctx, key)
}

func allowShop(o *serve.Options) { o.Allow = []string{"shop.example"} }

// inService runs test in simulated time. company may be nil.
func inService(t *testing.T, company *poppytest.Options, edit func(*serve.Options), test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		company = cmp.Or(company, &poppytest.Options{})
		company.InMemory = true
		f := startService(t, company, edit)
		synctest.Wait() // for the workers' first look, which could make an event late
		test(f)
		f.log.Lock()
		defer f.log.Unlock()
		f.lacks(f.log.String(), append(f.Company.Secrets(), loginSecret, "eyJ")...)
	})
}

func startService(t *testing.T, company *poppytest.Options, edit func(*serve.Options)) *fixture {
	f := &fixture{Fixture: agenttest.Start(t, company), storeDown: new(atomic.Bool)}
	f.issuer = &testIssuer{t: t, key: newKey(t), codes: map[string]url.Values{}}
	f.Company.Network().Handle("login.example", f.issuer)
	key := poppy.NewSealingKey()
	for range 2 {
		config, opts := agenttest.Config(f.Company), f.options()
		config.Store, config.SealingKeys = failingStore{f.Store, f.storeDown}, []poppy.SealingKey{key}
		config.Logger = slog.New(slog.NewTextHandler(&f.log, &slog.HandlerOptions{Level: slog.LevelDebug}))
		edit(&opts)
		h, err := serve.New(t.Context(), config, opts)
		f.Must(err)
		t.Cleanup(func() { f.Must(h.Shutdown(context.Background())) })
		f.instances = append(f.instances, h)
	}
	var turn atomic.Int64
	f.Company.Network().Handle("agent.example", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.instances[turn.Add(1)%2].ServeHTTP(w, r)
	}))
	return f
}

func (f *fixture) options() serve.Options {
	return serve.Options{
		Issuer: issuerURL, IssuerClient: f.Company.Client(), Operators: []string{"backend"},
		LoginClientID: loginClient, LoginSecret: session.NewSecret(loginSecret),
	}
}

func (f *fixture) contains(text string, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			f.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

func (f *fixture) lacks(text string, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			f.Errorf("%q is in:\n%s", part, text)
		}
	}
}

func (f *fixture) performed(action string, want int) {
	f.Helper()
	if got := f.Company.TimesPerformed(action); got != want {
		f.Fatalf("%s was performed %d times, want %d", action, got, want)
	}
}

// A caller is an HTTP client that adds header to its requests to the service.
type caller struct {
	*fixture
	client *http.Client
	header http.Header
}

func (c *caller) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	for name, values := range c.header {
		if r.URL.Host == "agent.example" {
			r.Header[name] = values
		}
	}
	return c.Company.Client().Transport.RoundTrip(r)
}

// bearer follows no redirect.
func (f *fixture) bearer(token string) *caller {
	c := &caller{fixture: f, header: http.Header{}}
	if token != "" {
		c.header.Set("Authorization", "Bearer "+token)
	}
	c.client = &http.Client{Transport: c, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return c
}

// browser is logged in at the issuer, and follows redirects as far as a Company.
func (f *fixture) browser(user string) *caller {
	c := f.bearer("")
	c.client.Jar, _ = cookiejar.New(nil)
	c.client.Jar.SetCookies(&url.URL{Scheme: "https", Host: "login.example"}, []*http.Cookie{{Name: "account", Value: user}})
	c.client.CheckRedirect = func(r *http.Request, _ []*http.Request) error {
		if r.URL.Host != "agent.example" && r.URL.Host != "login.example" {
			return http.ErrUseLastResponse
		}
		return nil
	}
	return c
}

type response struct {
	*http.Response
	text string
}

// do posts a form or JSON, unless body is empty.
func (c *caller) do(status int, link, body string) response {
	c.Helper()
	r := c.try(link, body)
	if r.StatusCode != status {
		c.Fatalf("%s: status %d, want %d: %.3000s", link, r.StatusCode, status, r.text[max(strings.Index(r.text, "<main>"), 0):])
	}
	return r
}

func (c *caller) try(link, body string) response {
	c.Helper()
	req, err := http.NewRequestWithContext(c.Context(), http.MethodGet, origin+strings.TrimPrefix(link, origin), strings.NewReader(body))
	c.Must(err)
	if body != "" {
		req.Method = http.MethodPost
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	if json.Valid([]byte(body)) {
		req.Header.Set("Content-Type", "application/json")
		req.Header.Set("Accept", "application/json, text/event-stream")
	}
	resp, err := c.client.Do(req)
	c.Must(err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	c.Must(err)
	return response{resp, string(text)}
}

// answer opens a page, and posts its form.
func (c *caller) answer(link, form string) response {
	c.Helper()
	c.do(http.StatusOK, link, "")
	return c.try(link, form)
}

// consent follows a redirect to a Company's sign-in, and comes back.
func (c *caller) consent(toCompany response) {
	c.Helper()
	callback, err := poppytest.Person{Company: c.Company}.Callback(c.Context(), toCompany.Header.Get("Location"))
	c.Must(err)
	c.contains(c.do(http.StatusOK, callback.String(), "").text, "You are signed in")
}

type event struct {
	poppy.Event
	URL, Ticket string
}

func (c *caller) events(link string) (events []event, cursor string) {
	c.Helper()
	var page struct {
		Events []event
		Cursor string
	}
	c.Must(json.Unmarshal([]byte(c.do(http.StatusOK, link, "").text), &page))
	return page.Events, page.Cursor
}

// An assistant is an MCP client with a User's token.
type assistant struct {
	*caller
	session *mcp.ClientSession
}

func (f *fixture) assistant(user, version string, opts *mcp.ClientOptions) *assistant {
	c := f.bearer(f.issuer.token(user, claims{"exp": 1 << 32}))
	transport := &mcp.StreamableClientTransport{Endpoint: origin + "/mcp", HTTPClient: c.client}
	s, err := mcp.NewClient(&mcp.Implementation{Name: "host"}, opts).Connect(f.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: version})
	f.Must(err)
	f.Cleanup(func() { _ = s.Close() })
	if got := s.InitializeResult().ProtocolVersion; got != version {
		f.Fatalf("the version is %s, want %s", got, version)
	}
	return &assistant{c, s}
}

type result struct {
	text, pending, url, waitsFor string
	replayed                     bool
}

func (a *assistant) use(tool, args string, parts ...string) result {
	a.Helper()
	got, err := a.session.CallTool(a.Context(), &mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(args), Meta: mcp.Meta{"poppy/origin": "thread"}})
	a.Must(err)
	r := result{text: got.Content[0].(*mcp.TextContent).Text, replayed: got.Meta["poppy/replayed"] == true}
	r.pending, _ = got.Meta["poppy/pending"].(string)
	r.url, _ = got.Meta["poppy/url"].(string)
	r.waitsFor, _ = got.Meta["poppy/waitsFor"].(string)
	a.contains(r.text, parts...)
	a.lacks(r.text, append(a.Company.Secrets(), "apr_", "terminal", "`poppy ")...)
	return r
}

func (a *assistant) call(name, args string, parts ...string) result {
	a.Helper()
	return a.use("poppy_call_tool", `{"domain":"shop.example","name":"`+name+`","arguments":`+args+`}`, parts...)
}

func (a *assistant) outcome(r result, parts ...string) result {
	a.Helper()
	return a.use("poppy_get_outcome", `{"ticket":"`+r.pending+`"}`, parts...)
}

// waits checks that r waits for a kind of thing, and that no event says otherwise.
func (a *assistant) waits(r result, kind string) result {
	a.Helper()
	if r.waitsFor != kind || r.pending == "" || !strings.HasPrefix(r.url, origin) || a.timesReady(r) != 0 {
		a.Fatalf("want a wait for %s, got %+v", kind, r)
	}
	return r
}

func (a *assistant) timesReady(r result) (n int) {
	a.Helper()
	events, _ := a.events("/events")
	for _, e := range events {
		if e.Pending == r.pending && e.Origin == "thread" {
			n++
		}
	}
	return n
}

// resume is outcome, after the one event that calls for it.
func (a *assistant) resume(r result, parts ...string) result {
	a.Helper()
	synctest.Wait()
	// It is late if a worker has looked just before the change.
	for deadline := time.Now().Add(5 * time.Second); a.timesReady(r) == 0 && time.Now().Before(deadline); synctest.Wait() {
		time.Sleep(time.Second)
	}
	if n := a.timesReady(r); n != 1 {
		a.Fatalf("%d events say that the call can go on, want 1", n)
	}
	return a.outcome(r, parts...)
}
