package main

import (
	"bufio"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/internal/testing/testpg"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"golang.org/x/oauth2"
)

const (
	serviceURL      = "https://agent.example"
	testLoginSecret = "the-secret-of-the-login"
)

// A service is two runs of serve on one store, behind a proxy that takes them in turn.
type service struct {
	*fixture
	origin, issuer string
	instances      []*job
	addresses      []string
}

// node runs a script of testdata until the test ends.
func (d *fixture) node(script string, args ...string) (io.Writer, io.Reader) {
	cmd := exec.Command(testenv.Node(d, 22), append([]string{"testdata/" + script, testenv.NodeModules(d)}, args...)...)
	cmd.Stderr = d.Output()
	in, err := cmd.StdinPipe()
	out, err2 := cmd.StdoutPipe()
	d.Must(errors.Join(err, err2, cmd.Start()))
	d.Cleanup(func() { _ = errors.Join(in.Close(), cmd.Wait()) }) // A client fails once the service has gone.
	return in, out
}

// newService starts the issuer of a service at origin.
func newService(d *fixture, origin string) *service {
	s := &service{fixture: d, origin: origin}
	_, out := d.node("issuer.mjs", origin, testLoginSecret)
	line, err := bufio.NewReader(out).ReadString('\n')
	d.Must(err)
	s.issuer = strings.TrimSpace(line)
	d.write("secret.txt", []byte(testLoginSecret+"\n"))
	d.env = append(d.env, "POPPY_LOGIN_SECRET_FILE=secret.txt")
	return s
}

func (s *service) addInstance(flags ...string) {
	j := s.start(append([]string{"serve", "--issuer", s.issuer, "--login-client", "pages", "--allow", shop}, flags...)...)
	s.instances, s.addresses = append(s.instances, j), append(s.addresses, j.next().is("event", "ready").text("address"))
}

func startService(d *fixture) *service {
	s := newService(d, serviceURL)
	d.ok("init", "--client-id", testClientID, "--out", "public")
	for range 2 {
		s.addInstance("--listen", "127.0.0.1:0", "--behind-proxy", "--trace")
	}
	var turn atomic.Int64
	d.Company.Network().Handle("agent.example", &httputil.ReverseProxy{Transport: &http.Transport{}, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: s.addresses[turn.Add(1)%2]})
		r.SetXForwarded()
	}})
	return s
}

// A customer has a browser, and an assistant on the TypeScript client.
type customer struct {
	*service
	browser        *http.Client
	token, idToken string
	in             *json.Encoder
	out            *json.Decoder
}

func (s *service) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme == "http" {
		return (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
	}
	return s.Company.Client().Transport.RoundTrip(r)
}

func (s *service) customer(name string, instance int) *customer {
	jar, _ := cookiejar.New(nil)
	jar.SetCookies(&url.URL{Scheme: "http", Host: "127.0.0.1"}, []*http.Cookie{{Name: "account", Value: name}})
	c := &customer{service: s, browser: &http.Client{Transport: s, Jar: jar, CheckRedirect: func(r *http.Request, _ []*http.Request) error {
		if host := r.URL.Hostname(); host != "agent.example" && !isLoopbackHost(host) {
			return http.ErrUseLastResponse
		}
		return nil
	}}}
	client := oauth2.Config{
		ClientID: "assistant", RedirectURL: "https://assistant.example/callback", Scopes: []string{"openid", "poppy:user", "poppy:operator"},
		Endpoint: oauth2.Endpoint{AuthURL: s.issuer + "/auth", TokenURL: s.issuer + "/token", AuthStyle: oauth2.AuthStyleInParams},
	}
	verifier, resource := oauth2.GenerateVerifier(), oauth2.SetAuthURLParam("resource", s.origin+"/mcp")
	resp, _ := c.visit(http.StatusSeeOther, client.AuthCodeURL("state", oauth2.S256ChallengeOption(verifier), resource), "")
	callback, err := resp.Location()
	s.Must(err)
	granted, err := client.Exchange(s.Context(), callback.Query().Get("code"), oauth2.VerifierOption(verifier), resource)
	s.Must(err)
	c.token, c.idToken = granted.AccessToken, granted.Extra("id_token").(string)

	in, out := s.node("host.mjs", formsAndLinks, "http://"+s.addresses[instance]+"/mcp", c.token)
	c.in, c.out = json.NewEncoder(in), json.NewDecoder(out)
	var hello struct{ Tools []mcp.Tool }
	s.Must(c.out.Decode(&hello))
	if len(hello.Tools) != 6 {
		s.Fatalf("got %+v", hello)
	}
	return c
}

func (s *service) send(client *http.Client, token string, status int, link, form string) (*http.Response, string) {
	s.Helper()
	req, err := http.NewRequestWithContext(s.Context(), http.MethodGet, link, strings.NewReader(form))
	s.Must(err)
	if form != "" {
		req.Method = http.MethodPost
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	resp, err := client.Do(req)
	s.Must(err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	s.Must(err)
	if resp.StatusCode != status {
		s.Fatalf("%s: status %d, want %d: %.300s", link, resp.StatusCode, status, text)
	}
	return resp, string(text)
}

func (c *customer) visit(status int, link, form string) (*http.Response, string) {
	c.Helper()
	return c.send(c.browser, "", status, link, form)
}

func (c *customer) events(query string) string {
	c.Helper()
	_, text := c.send(c.Company.Client(), c.token, http.StatusOK, serviceURL+"/events"+query, "")
	return text
}

// eventsUpTo waits for the event that has pending, which can come a moment after its change.
func (c *customer) eventsUpTo(pending string) string {
	c.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if text := c.events(""); strings.Contains(text, pending) || time.Now().After(deadline) {
			return text
		}
	}
}

// A toolResult is a call's text, and what it waits for.
type toolResult struct{ text, pending, url string }

func (c *customer) call(params *mcp.CallToolParams, parts ...string) toolResult {
	c.Helper()
	params.Meta = mcp.Meta{"poppy/origin": "thread-1"}
	c.Must(c.in.Encode(params))
	var line struct {
		Result struct {
			Content []struct{ Text string }
			Meta    map[string]any `json:"_meta"`
		}
	}
	c.Must(c.out.Decode(&line))
	r := toolResult{text: line.Result.Content[0].Text}
	r.pending, _ = line.Result.Meta["poppy/pending"].(string)
	r.url, _ = line.Result.Meta["poppy/url"].(string)
	c.contains(r.text, parts...)
	return r
}

func (c *customer) lacks(text string, parts ...string) {
	c.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			c.Errorf("%.40q is in:\n%s", part, text)
		}
	}
}

func TestServe_TwoUsersOnTheTypeScriptClient(t *testing.T) {
	t.Parallel()
	for _, database := range []string{"sqlite", "postgres"} {
		t.Run(database, func(t *testing.T) {
			d := newFixture(t, nil)
			if database == "postgres" {
				d.env = append(d.env, "POPPY_DATABASE_URL="+testpg.Postgres(t))
			}
			s := startService(d)
			alice, bob := s.customer("alice", 0), s.customer("bob", 1)
			alice.buyUnseenBy(bob, "kettle-steel")
			d.performed("purchase", 1)
			if events := parse(t, bob.events("?after="+parse(t, alice.events("")).text("cursor"))); events.text("events") != "[]" {
				t.Errorf("Alice's cursor gives Bob %v", events.json)
			}
			bob.buyUnseenBy(alice, "tea-green")
			d.performed("purchase", 2)
			s.stop(alice)
		})
	}
}

func (c *customer) buyUnseenBy(other *customer, sku string) {
	other.visit(http.StatusOK, serviceURL+"/poppy/", "")
	c.call(atShop("addToCart", `{"body":{"sku":"`+sku+`"}}`), sku)
	c.lacks(other.call(atShop("getCart", "{}")).text, sku)
	c.call(atShop("poppy_send_message", `{"text":"Tell me of `+sku+`."}`))
	conversations := c.Company.Conversations()
	conversation := conversations[len(conversations)-1].ID()
	c.call(use("poppy_list_errands", "{}"), conversation)
	c.lacks(other.call(use("poppy_list_errands", "{}")).text, conversation)
	c.lacks(other.call(atShop("poppy_read_conversation", `{"conversation_id":"`+conversation+`"}`)).text, sku, "messages")

	signIn := c.call(atShop("purchase", `{"body":{"sku":"`+sku+`"}}`), "sign-in")
	other.call(outcomeOf(signIn.text), "No call has that ticket")
	other.visit(http.StatusOK, signIn.url, "") // It leads to no Company.
	toCompany, _ := c.visit(http.StatusSeeOther, signIn.url, "")
	callback, err := poppytest.Person{Company: c.Company}.Callback(c.Context(), toCompany.Header.Get("Location"))
	c.Must(err)
	c.visit(http.StatusOK, callback.String(), "")
	c.contains(c.eventsUpTo(signIn.pending), `"origin":"thread-1"`, `"pending":"`+signIn.pending+`"`)

	approval := c.call(outcomeOf(signIn.text), "approval", sku)
	performed := c.Company.TimesPerformed("purchase")
	other.call(outcomeOf(approval.text), "No call has that ticket")
	other.visit(http.StatusNotFound, approval.url, "answer=yes")
	c.send(c.Company.Client(), c.token, http.StatusForbidden, approval.url, "answer=yes")
	c.performed("purchase", performed)
	c.visit(http.StatusOK, approval.url, "answer=yes")
	c.contains(c.eventsUpTo(approval.pending), `"pending":"`+approval.pending+`"`)
	c.call(outcomeOf(approval.text), "it was done")
	_, history := other.visit(http.StatusOK, serviceURL+"/poppy/history", "")
	c.lacks(history+other.events(""), signIn.pending, approval.pending, regexp.MustCompile(`apr_\w+`).FindString(approval.url))

	c.send(c.Company.Client(), c.token, http.StatusForbidden, serviceURL+"/events/all", "")
	c.send(c.Company.Client(), c.idToken, http.StatusUnauthorized, serviceURL+"/events", "")
	c.visit(http.StatusUnauthorized, serviceURL+"/events", "")
}

// stop ends the instances while c has a stream and a session's ID, which has to mean nothing.
func (s *service) stop(c *customer) {
	req, err := http.NewRequestWithContext(s.Context(), http.MethodPost, serviceURL+"/mcp", strings.NewReader(
		`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"host","version":"1"}}}`))
	s.Must(err)
	req.Header = http.Header{"Authorization": {"Bearer " + c.token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	resp, err := s.Company.Client().Do(req)
	s.Must(err)
	s.Must(resp.Body.Close())
	if resp.StatusCode != http.StatusOK || resp.Header.Get("Mcp-Session-Id") != "" {
		s.Errorf("initialize gives status %d, and %v", resp.StatusCode, resp.Header)
	}
	req, err = http.NewRequestWithContext(s.Context(), http.MethodGet, serviceURL+"/events", nil)
	s.Must(err)
	req.Header = http.Header{"Authorization": {"Bearer " + c.token}, "Accept": {"text/event-stream"}}
	stream, err := s.Company.Client().Do(req)
	s.Must(err)
	for _, j := range s.instances {
		s.Must(j.cmd.Process.Signal(syscall.SIGTERM))
		e := j.wait().exits(0)
		c.lacks(e.stdout+e.stderr, append(s.Company.Secrets(), c.token, testLoginSecret, "warning:")...)
	}
	streamed, err := io.ReadAll(stream.Body)
	s.Must(err)
	s.contains(string(streamed), "call_ready")
}

func TestServe_WithTheMock(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	// It is not the host of the mock's pages, and no other test takes its port once that is let go.
	free, err := net.Listen("tcp", "127.0.0.2:0")
	d.Must(err)
	address := free.Addr().String()
	mock, ready, _ := d.startMock("--service", address)
	d.flags[1] = ready.text("state")
	s := newService(d, "http://"+address)
	d.Must(free.Close())
	s.addInstance("--listen", address, "--url", s.origin, "--spending-cap", "10 eur/30d")
	alice := s.customer("alice", 0)

	signIn := alice.call(atShop("purchase", `{"body":{"sku":"tea-green"}}`), "sign-in")
	atCompany, consent := alice.visit(http.StatusOK, signIn.url, "")
	form := url.Values{"decision": {"allow"}, "account": {"alice"}, "scope": {"orders:write"}}
	form.Set("consent", regexp.MustCompile(`name="consent" value="([^"]+)"`).FindStringSubmatch(consent)[1])
	_, done := alice.visit(http.StatusOK, atCompany.Request.URL.ResolveReference(&url.URL{Path: "consent"}).String(), form.Encode())
	d.contains(done, "You are signed in")
	approval := alice.call(outcomeOf(signIn.text), "approval")
	alice.visit(http.StatusOK, approval.url, "answer=yes")
	alice.call(outcomeOf(approval.text), "it was done")
	dearer := alice.call(atShop("purchase", `{"body":{"sku":"kettle-steel"}}`), "approval")
	_, refused := alice.visit(http.StatusOK, dearer.url, "answer=yes")
	d.contains(refused, "3.50 EUR", "10.00 EUR")
	alice.call(outcomeOf(dearer.text), "Not done")
	s.instances[0].interrupt().exits(0)
	mock.interrupt().exits(0)
}

func TestServe_TLS(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	trusted := httptest.NewTLSServer(nil) // For its certificate, and a client that trusts it.
	defer trusted.Close()
	key, err := x509.MarshalPKCS8PrivateKey(trusted.TLS.Certificates[0].PrivateKey)
	d.Must(err)
	d.write("cert.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: trusted.Certificate().Raw}))
	d.write("key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	s := newService(d, serviceURL)
	s.addInstance("--listen", "127.0.0.1:0", "--tls-cert", "cert.pem", "--tls-key", "key.pem")
	_, metadata := s.send(trusted.Client(), "", http.StatusOK, "https://"+s.addresses[0]+"/agent.json", "")
	d.contains(metadata, serviceURL+"/signin/callback")
	s.instances[0].interrupt().exits(0)
}

func TestServe_RefusesToStart(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	serve := []string{"serve", "--issuer", "https://login.example", "--login-client", "pages", "--listen", "127.0.0.1:0"}
	d.contains(d.fails("usage", "serve").text("message"), "any caller could act for any user")
	d.contains(d.fails("usage", "serve", "--issuer", "https://login.example").text("message"), "--login-client")
	d.contains(d.fails("usage", append(serve, "--listen", ":0")...).text("message"), "unencrypted")
	d.fails("usage", append(serve, "--allow", ",")...)
	for _, limit := range []string{"200", "200 EUR", "200 EUX/30d", "-1 EUR/1d", "1.234 EUR/1d", "1.5 JPY/1d", "1,000 EUR/1d", "5 EUR/0d"} {
		d.fails("usage", append(serve, "--spending-cap="+limit)...)
	}
	d.fails("usage", append(serve, "--tls-cert", "ca.pem")...)
	d.contains(d.run(serve...).exits(1).stderr, "the issuer's metadata")

	env := d.env
	for variable, status := range map[string]int{
		"POPPY_DATABASE_URL=": 2, "POPPY_DATABASE_URL=postgres://u:hunter2@127.0.0.1:port/db": 1, "POPPY_DATABASE_URL_FILE=postgres://u:hunter2@127.0.0.1/db": 1,
	} {
		d.env = append(env, variable)
		if e := d.run(serve...).exits(status); strings.Contains(e.stdout+e.stderr, "hunter2") {
			t.Errorf("the password is in %v", e)
		}
	}
}
