package poppytest_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/go-jose/go-jose/v4"
)

const (
	clientID    = "https://agent.example/agent.json"
	redirectURI = "https://agent.example/callback"
	verifier    = "a-verifier-that-is-long-enough-to-be-a-verifier"
	deviceGrant = "urn:ietf:params:oauth:grant-type:device_code"
	mediated    = "https://personalagentprotocol.org/grant/mediated-sign-in"
)

type object = map[string]any

// A client is an agent written by hand, for one User, that can be made to misbehave.
type client struct {
	t  *testing.T
	co *poppytest.Company

	root                any // a key that go-jose signs with
	kid                 string
	delegated, dpop     *ecdsa.PrivateKey // no dpop, no proofs
	user, sid           string
	version, extensions string
	metadata            object
	published           []jose.JSONWebKey

	access, scheme, refreshToken string
	nonces                       map[string]string
	edits                        map[string]object // claims to override, by typ; nil removes one
	header                       http.Header       // headers to override
	last                         *http.Request
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func newKey() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func hash(s string) string {
	sum := sha256.Sum256([]byte(s))
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

func thumbprint(key crypto.PublicKey) string {
	return base64.RawURLEncoding.EncodeToString(must((&jose.JSONWebKey{Key: key}).Thumbprint(crypto.SHA256)))
}

func newClient(t *testing.T, co *poppytest.Company) *client {
	root := newKey()
	c := &client{
		t: t, co: co, root: root, kid: "root", delegated: newKey(), dpop: newKey(), user: rand.Text(), sid: rand.Text(),
		version: "1.0", extensions: `"operations";v="3"`, nonces: map[string]string{}, edits: map[string]object{}, header: http.Header{},
		published: []jose.JSONWebKey{{Key: root.Public(), KeyID: "root"}},
		metadata: object{
			"client_id": clientID, "client_name": "Errand <b>", "jwks_uri": "https://agent.example/jwks.json",
			"redirect_uris": []string{redirectURI, "http://127.0.0.1/callback"}, "token_endpoint_auth_method": "private_key_jwt",
		},
	}
	co.AddAgent(clientID, c)
	return c
}

func (c *client) useRSA() {
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	c.root, c.kid = key, "rsa"
	c.published = append(c.published, jose.JSONWebKey{Key: key.Public(), KeyID: c.kid})
}

func (c *client) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/agent.json":
		_ = json.NewEncoder(w).Encode(c.metadata)
	case "/jwks.json":
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: c.published})
	default:
		http.NotFound(w, r)
	}
}

// inBubble runs a test on fake time against a Company in memory.
func inBubble(t *testing.T, opts poppytest.Options, test func(*client)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		opts.InMemory = true
		test(newClient(t, poppytest.Start(t, &opts)))
	})
}

// otherUser returns the same agent acting for someone else.
func (c *client) otherUser() *client {
	other := *c
	other.user, other.sid, other.delegated, other.dpop, other.access = rand.Text(), rand.Text(), newKey(), newKey(), ""
	other.nonces = map[string]string{}
	return &other
}

func (c *client) sign(typ string, key any, header, claims object) string {
	claims["iat"], claims["jti"] = time.Now().Unix(), rand.Text()
	maps.Copy(claims, c.edits[typ])
	maps.DeleteFunc(claims, func(_ string, v any) bool { return v == nil })
	maps.Copy(header, c.edits[typ+" header"])
	opts := (&jose.SignerOptions{}).WithType(jose.ContentType(typ))
	for name, value := range header {
		opts.WithHeader(jose.HeaderKey(name), value)
	}
	signing := jose.SigningKey{Algorithm: jose.PS384, Key: key}
	if _, ok := key.(*ecdsa.PrivateKey); ok {
		signing.Algorithm = jose.ES256
	}
	return must(must(must(jose.NewSigner(signing, opts)).Sign(must(json.Marshal(claims)))).CompactSerialize())
}

func binding(req *http.Request, token string) object {
	claims := object{"htm": req.Method, "htu": "https://" + req.URL.Host + req.URL.EscapedPath()}
	if token != "" {
		claims["ath"] = hash(token)
	}
	return claims
}

func (c *client) prove(req *http.Request, token string) {
	claims := binding(req, token)
	if nonce := c.nonces[req.URL.Host]; nonce != "" {
		claims["nonce"] = nonce
	}
	req.Header.Set("DPoP", c.sign("dpop+jwt", c.dpop, object{"jwk": jose.JSONWebKey{Key: c.dpop.Public()}}, claims))
}

// A reply has the status 0 if there was none.
type reply struct {
	status int
	header http.Header
	text   string
	json   object
}

func (r reply) get(path ...string) string {
	var v any = r.json
	for _, name := range path {
		o, _ := v.(object)
		v = o[name]
	}
	if v == nil {
		return ""
	}
	return fmt.Sprint(v)
}

func (c *client) send(req *http.Request) reply {
	maps.Copy(req.Header, c.header)
	c.last = req
	resp, err := c.co.Client().Transport.RoundTrip(req)
	if err != nil {
		return reply{text: err.Error()}
	}
	defer resp.Body.Close()
	r := reply{status: resp.StatusCode, header: resp.Header, text: string(must(io.ReadAll(resp.Body)))}
	_ = json.Unmarshal([]byte(r.text), &r.json)
	if nonce := resp.Header.Get("DPoP-Nonce"); nonce != "" {
		c.nonces[req.URL.Host] = nonce
	}
	return r
}

// resend sends the last request again, as a careless transport would.
func (c *client) resend() reply {
	req := c.last.Clone(c.t.Context())
	req.Body = must(c.last.GetBody())
	return c.send(req)
}

func (c *client) request(method, url, body string) *http.Request {
	return must(http.NewRequestWithContext(c.t.Context(), method, url, strings.NewReader(body)))
}

func (c *client) fetch(url string) reply { return c.send(c.request("GET", url, "")) }

// signed returns a request in the Session, to a URL or to a path of the API.
func (c *client) signed(method, target, body string) *http.Request {
	if strings.HasPrefix(target, "/") {
		target = c.co.APIURL(target)
	}
	req := c.request(method, target, body)
	delegation := c.sign("poppy-delegation+jwt", c.root, object{"kid": c.kid},
		object{"iss": clientID, "exp": time.Now().Add(time.Hour).Unix(), "cnf": object{"jwk": jose.JSONWebKey{Key: c.delegated.Public()}}})
	claims := binding(req, c.access)
	maps.Copy(claims, object{"iss": clientID, "aud": c.co.Identifier(), "sid": c.sid, "sub": c.user})
	req.Header.Set("Poppy-Session", c.sign("poppy-session+jwt", c.delegated, object{"kid": thumbprint(c.delegated.Public()), "poppy_dlg": delegation}, claims))
	req.Header.Set("Poppy-Version", c.version)
	if c.extensions != "" {
		req.Header.Set("Poppy-Extensions", c.extensions)
	}
	if c.access != "" {
		req.Header.Set("Authorization", c.scheme+" "+c.access)
		if c.scheme == "DPoP" {
			c.prove(req, c.access)
		}
	}
	return req
}

func (c *client) get(target string) reply        { return c.send(c.signed("GET", target, "")) }
func (c *client) post(target, body string) reply { return c.send(c.signed("POST", target, body)) }

// approve sends a request with an approval of the operation in terms.
func (c *client) approve(target, body string, terms reply, members string) reply {
	req := c.signed("POST", target, body)
	req.Header.Set("Poppy-Approval", fmt.Sprintf(`operation_id=%q, revision=%q, %s`, terms.get("operation", "operation_id"), terms.get("operation", "revision"), members))
	return c.send(req)
}

func form(pairs ...string) url.Values {
	values := url.Values{}
	for i := 0; i < len(pairs); i += 2 {
		values.Add(pairs[i], pairs[i+1])
	}
	return values
}

// authenticated returns a form with a client assertion.
func (c *client) authenticated(pairs ...string) url.Values {
	values := form(pairs...)
	values.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
	values.Set("client_assertion", c.sign("JWT", c.root, object{"kid": c.kid},
		object{"iss": clientID, "sub": clientID, "aud": c.co.Identifier(), "exp": time.Now().Add(time.Minute).Unix()}))
	return values
}

// oauth posts to the issuer, and keeps the tokens that come back.
func (c *client) oauth(endpoint string, pairs ...string) reply {
	req := c.request("POST", strings.TrimSuffix(c.co.Identifier(), "/")+endpoint, c.authenticated(pairs...).Encode())
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if c.dpop != nil {
		c.prove(req, "")
	}
	r := c.send(req)
	if r.get("access_token") != "" {
		c.access, c.scheme = r.get("access_token"), r.get("token_type")
	}
	if r.get("refresh_token") != "" {
		c.refreshToken = r.get("refresh_token")
	}
	return r
}

func (c *client) refresh(pairs ...string) reply {
	return c.oauth("/token", append(pairs, "grant_type", "refresh_token", "refresh_token", c.refreshToken)...)
}

func (c *client) mediate(a poppytest.Account, scope string) reply {
	return c.oauth("/token", "grant_type", mediated, "scope", scope, "email", a.Email, "password", a.Password)
}

func (c *client) signIn() {
	c.t.Helper()
	c.want(c.mediate(poppytest.Alice, "orders:read orders:write"), 200, "")
}

func authorization(redirect string) []string {
	return []string{
		"response_type", "code", "client_id", clientID, "redirect_uri", redirect, "scope", "orders:read orders:write",
		"state", "s1", "code_challenge", hash(verifier), "code_challenge_method", "S256", "prompt", "consent",
	}
}

func (c *client) link(values url.Values) string {
	return strings.TrimSuffix(c.co.Identifier(), "/") + "/authorize?" + values.Encode()
}

func (c *client) pushedLink(redirect string) string {
	c.t.Helper()
	pushed := c.want(c.oauth("/par", authorization(redirect)...), 201, "")
	return c.link(form("client_id", clientID, "request_uri", pushed.get("request_uri")))
}

func (c *client) callback(p poppytest.Person, link string) url.Values {
	c.t.Helper()
	p.Company = c.co
	u, err := p.Callback(c.t.Context(), link)
	if err != nil {
		c.t.Fatal(err)
	}
	return u.Query()
}

func (c *client) code() string {
	return c.callback(poppytest.Person{}, c.pushedLink(redirectURI)).Get("code")
}

func (c *client) redeem(code, redirect, verifier string) reply {
	return c.oauth("/token", "grant_type", "authorization_code", "code", code, "redirect_uri", redirect, "code_verifier", verifier)
}

func (c *client) want(r reply, status int, code string) reply {
	c.t.Helper()
	if r.status != status || r.get("error") != code {
		c.t.Fatalf("got %d %s, want %d %q", r.status, r.text, status, code)
	}
	return r
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("%q lacks %q", text, part)
	}
}
