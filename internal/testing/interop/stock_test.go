package interop_test

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/signin"
)

// What issuer.mjs serves.
const (
	stockIssuer = "https://id.shop.example"
	ordersURL   = "https://api.shop.example/orders"  // orders:read
	refundsURL  = "https://api.shop.example/refunds" // orders:write
	loyaltyURL  = "https://loyalty.shop.example/v1"
	pointsURL   = loyaltyURL + "/points" // orders:read, in a token of its own
)

// newerNode is the major version that Better Auth, Cloudflare's provider and the MCP
// conformance suite are run on. .ci/install has it too.
const newerNode = 24

var agentRSAKey = sync.OnceValue(func() crypto.Signer {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return key
})

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scriptCommand returns a command that is killed, at the latest, when the test ends.
func scriptCommand(t *testing.T, script string) *exec.Cmd {
	t.Helper()
	node := testenv.Program(t, "node")
	testenv.NodeModules(t)
	return exec.CommandContext(t.Context(), node, script)
}

// stockOptions are those of issuer.mjs.
type stockOptions struct {
	Issuer     string   `json:"issuer"`
	Algorithms []string `json:"algorithms,omitempty"`
	Rotate     bool     `json:"rotate"`
	Nonces     bool     `json:"nonces"`
	// Services is "all" if a sign-in covers every service, "one" if only one, and
	// "" for no resource indicators.
	Services string `json:"services"`
	// Registered, if not nil, are the only agents that the issuer knows.
	Registered []map[string]any          `json:"registered"`
	Documents  map[string]servedDocument `json:"documents"`
}

type servedDocument struct {
	Status  int         `json:"status"`
	Headers http.Header `json:"headers"`
	Body    string      `json:"body"`
}

func served(agent *poppy.Agent, location string) servedDocument {
	w := httptest.NewRecorder()
	agent.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodGet, location, nil))
	return servedDocument{w.Code, w.Header(), w.Body.String()}
}

// A stockCompany is an issuer's script on a Network, with a log of what agents post to it.
type stockCompany struct {
	*testing.T
	network *poppytest.Network

	mu     sync.Mutex
	posts  []oauthPost
	tamper func(path string, form url.Values, header http.Header)
}

type oauthPost struct {
	path   string
	form   url.Values
	answer struct {
		Error        string `json:"error"`
		RefreshToken string `json:"refresh_token"`
	}
}

func newStockCompany(t *testing.T) *stockCompany {
	t.Parallel()
	return &stockCompany{T: t, network: poppytest.StartNetwork(t, nil)}
}

func (c *stockCompany) newAgent(edits ...func(*poppy.Config)) *poppy.Agent {
	config := poppy.Config{
		ClientID: agenttest.ClientID, Name: "Errand", Keys: []crypto.Signer{agenttest.Key()},
		Store:   store.NewMemory(),
		Network: poppy.Network{RootCAs: c.network.RootCAs(), DialContext: c.network.DialContext, InsecureAllowAnyAddress: true},
	}
	for _, edit := range edits {
		edit(&config)
	}
	agent, err := poppy.New(config)
	noError(c.T, err)
	c.Cleanup(func() { noError(c.T, agent.Close(context.Background())) })
	return agent
}

// start runs the issuer, which can fetch the documents of these agents.
func (c *stockCompany) start(opts stockOptions, agents ...*poppy.Agent) {
	c.startScript("issuer.mjs", opts, agents...)
}

func (c *stockCompany) startScript(script string, opts stockOptions, agents ...*poppy.Agent) {
	opts.Issuer, opts.Documents = cmp.Or(opts.Issuer, stockIssuer), map[string]servedDocument{}
	for _, agent := range agents {
		for location := range agent.Documents() {
			opts.Documents[location] = served(agent, location)
		}
	}
	cmd := scriptCommand(c.T, script)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	noError(c.T, err)
	stdout, err := cmd.StdoutPipe()
	noError(c.T, err)
	noError(c.T, cmd.Start())
	c.Cleanup(func() {
		_ = cmd.Wait() // It has been killed.
		if c.Failed() {
			c.Logf("%s wrote:\n%s\nthe posts were: %v", script, &stderr, c.outcomes(""))
		}
	})
	noError(c.T, json.NewEncoder(stdin).Encode(opts))

	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if port, ok := strings.CutPrefix(lines.Text(), "port "); ok {
			c.route("127.0.0.1:" + port)
			return
		}
	}
	c.Fatalf("%s ended without listening", script)
}

func (c *stockCompany) route(address string) {
	// No connection is kept, so none can be closed under a request.
	proxy := &httputil.ReverseProxy{Transport: &http.Transport{DisableKeepAlives: true}, Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = "http", address
		r.SetXForwarded()
	}}
	for _, host := range []string{"shop.example", "api.shop.example", "loyalty.shop.example"} {
		c.network.Handle(host, proxy)
	}
	c.network.Handle("id.shop.example", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		post := oauthPost{path: r.URL.Path}
		post.form, _ = url.ParseQuery(string(body))
		c.mu.Lock()
		tamper := c.tamper
		c.mu.Unlock()
		if tamper != nil && post.form.Has("client_assertion") {
			tamper(post.path, post.form, r.Header)
			body = []byte(post.form.Encode())
		}
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		logging := *proxy
		if post.form.Has("client_assertion") {
			logging.ModifyResponse = func(resp *http.Response) error { return c.log(post, resp) }
		}
		logging.ServeHTTP(w, r)
	}))
}

func (c *stockCompany) log(post oauthPost, resp *http.Response) error {
	answer, err := io.ReadAll(resp.Body)
	_ = resp.Body.Close()
	resp.Body = io.NopCloser(bytes.NewReader(answer))
	_ = json.Unmarshal(answer, &post.answer) // A revocation's is empty.
	c.mu.Lock()
	defer c.mu.Unlock()
	c.posts = append(c.posts, post)
	return err
}

// tampering changes what agents post, for as long as action runs.
func (c *stockCompany) tampering(tamper func(path string, form url.Values, header http.Header), action func() error) error {
	set := func(f func(string, url.Values, http.Header)) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.tamper = f
	}
	set(tamper)
	defer set(nil)
	return action()
}

func (c *stockCompany) logged() []oauthPost {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.posts)
}

// outcomes returns "ok" or the error code of each post with that path or grant type.
func (c *stockCompany) outcomes(kind string) (outcomes []string) {
	for _, post := range c.logged() {
		if kind == "" || post.path == kind || post.form.Get("grant_type") == kind {
			outcomes = append(outcomes, cmp.Or(post.answer.Error, "ok"))
		}
	}
	return outcomes
}

func (c *stockCompany) wantOutcomes(kind string, want ...string) {
	c.Helper()
	if got := c.outcomes(kind); !slices.Equal(got, want) {
		c.Errorf("%s: got %q, want %q", kind, got, want)
	}
}

func (c *stockCompany) control(path string) string {
	client := c.network.Client()
	defer client.CloseIdleConnections()
	resp, err := client.Get("https://shop.example/test/" + path)
	noError(c.T, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	noError(c.T, err)
	return string(body)
}

func (c *stockCompany) expireTokens() { c.control("expire-tokens") }

// refreshTokens returns those that were issued, oldest first.
func (c *stockCompany) refreshTokens() (tokens []string) {
	for _, post := range c.logged() {
		if token := post.answer.RefreshToken; token != "" && !slices.Contains(tokens, token) {
			tokens = append(tokens, token)
		}
	}
	return tokens
}

func (c *stockCompany) wantLiveRefreshTokens(want int) {
	c.Helper()
	live := slices.DeleteFunc(c.refreshTokens(), func(token string) bool { return c.control("refresh-token/"+token) != "true" })
	if len(live) != want {
		c.Errorf("the issuer honours %d refresh tokens, want %d", len(live), want)
	}
}

func (c *stockCompany) open(agent *poppy.Agent, opts *poppy.SessionOptions) *poppy.Session {
	c.Helper()
	s, err := agent.User("alice").Open(c.Context(), "shop.example", opts)
	noError(c.T, err)
	return s
}

func (c *stockCompany) signIn(s *poppy.Session, b *issuerBrowser, scope string) error {
	return s.SignIn(c.Context(), signin.Direct{Open: b.visit}, signin.Request{Scopes: []string{scope}})
}

// wantAccess calls the API as Alice with a DPoP token, and returns its audience.
func (c *stockCompany) wantAccess(s *poppy.Session, url string) string {
	c.Helper()
	var got struct{ Account, Type, Audience string }
	noError(c.T, json.Unmarshal([]byte(agenttest.Get(c, s, url)), &got))
	if got.Account != "alice" || got.Type != "DPoP" {
		c.Errorf("%s saw %+v", url, got)
	}
	return got.Audience
}
