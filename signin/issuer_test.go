package signin

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/session"
)

const (
	issuerURL      = "https://id.shop.example/"
	agentID        = "https://agent.example/agent.json"
	hostedRedirect = "https://agent.example/callback"

	// Planted secrets, unlike any word that an error might use.
	accessToken = "AT9fK2xQ7mZp4W"
	oldRefresh  = "RO3vB8nL1yHs6D"
	newRefresh  = "RN5tG0cJ9eUa2X"
	authCode    = "AC7wM4rP8kVi3Y"
	deviceCode  = "DC2hS6zF5oNb1Q"
	signInID    = "SI8qE1jT3dXg7L"
	password    = "pw &/+é Z4u9"
	oneTimeCode = "914302"

	tokens     = `{"access_token":"` + accessToken + `","token_type":"Bearer","expires_in":900,"refresh_token":"` + newRefresh + `"}`
	codeNeeded = `{"error":"code_required","sign_in_id":"` + signInID + `","sent_to":"Text to …71","expires_in":300}`
)

var readOrders = Request{Scopes: []string{"orders:read"}}

// A sent is one request as the issuer saw it.
type sent struct {
	url     *url.URL
	form    url.Values
	header  http.Header
	at      time.Time
	purpose guard.Purpose
}

// A reply answers one request.
type reply func(req *http.Request) (*http.Response, error)

// A scripted issuer gives its replies in order, and the last one from then on.
type scripted struct {
	*Client
	t *testing.T

	mu      sync.Mutex
	replies []reply
	sent    []sent
}

func script(t *testing.T, replies ...reply) *scripted {
	t.Helper()
	s := &scripted{t: t, replies: replies}
	s.Client = &Client{Identity: identity(t, nil), HTTPClient: &http.Client{Transport: s}, Company: &discovery.Company{
		Name: "Kettle Shop", Domain: "shop.example",
		Issuer: &discovery.Issuer{
			URL:                         issuerURL,
			AuthorizationEndpoint:       issuerURL + "authorize",
			TokenEndpoint:               issuerURL + "token",
			RevocationEndpoint:          issuerURL + "revoke",
			DeviceAuthorizationEndpoint: issuerURL + "device",
			GrantTypes:                  []string{"authorization_code", "refresh_token", deviceGrant, mediatedGrant},
			DPoPAlgorithms:              []string{"ES256"},
		},
	}}
	s.offerMediated(`[{"name":"email","label":"Email","secret":false},{"name":"password","label":"Password","secret":true}]`)
	t.Cleanup(s.checkNothingWasReused)
	return s
}

func identity(t *testing.T, change func(*session.IdentityConfig)) *session.Identity {
	t.Helper()
	config := session.IdentityConfig{
		ClientID: agentID, Name: "Errand",
		Keys:         []crypto.Signer{must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)},
		RedirectURIs: []string{hostedRedirect, "http://127.0.0.1/callback"},
	}
	if change != nil {
		change(&config)
	}
	return must(session.NewIdentity(config))(t)
}

func (s *scripted) offerMediated(fields string) {
	s.Company.Extensions = []discovery.ExtensionEntry{{
		Extension: discovery.Extension{Name: "mediated-sign-in", Version: "1"},
		Fields:    json.RawMessage(`{"version":"1","scopes":["orders:read"],"fields":` + fields + `}`),
	}}
}

func (s *scripted) RoundTrip(req *http.Request) (*http.Response, error) {
	defer req.Body.Close()
	if err := errors.Join(req.Context().Err(), req.ParseForm()); err != nil {
		return nil, err
	}
	s.mu.Lock()
	n := len(s.sent)
	s.sent = append(s.sent, sent{req.URL, req.PostForm, req.Header, time.Now(), guard.PurposeOf(req.Context())})
	s.mu.Unlock()
	if len(s.replies) == 0 {
		s.t.Errorf("a request was sent to %s", req.URL)
		return nil, io.EOF
	}
	return s.replies[min(n, len(s.replies)-1)](req)
}

// checkNothingWasReused holds every test to the rules for every request (§4.1).
func (s *scripted) checkNothingWasReused() {
	seen := map[any]bool{}
	for _, r := range s.sent {
		assertion := r.form.Get("client_assertion")
		if claims := jwtPart(s.t, assertion, 1); claims["aud"] != issuerURL || r.form.Get("client_id") != agentID ||
			r.form.Get("client_assertion_type") != assertionType || r.header.Get("Authorization") != "" {
			s.t.Errorf("%s: bad client authentication: %v", r.url, claims)
		}
		for _, jwt := range append(r.header.Values("DPoP"), assertion) {
			id := jwtPart(s.t, jwt, 1)["jti"]
			if seen[id] {
				s.t.Errorf("%s: a jti was sent twice", r.url)
			}
			seen[id] = true
		}
	}
}

func (s *scripted) wantRequests(n int) {
	s.t.Helper()
	if len(s.sent) != n {
		s.t.Fatalf("the issuer got %d requests, want %d", len(s.sent), n)
	}
}

func (s *scripted) grant() *Grant {
	return &Grant{
		Issuer: issuerURL, RefreshToken: session.NewSecret(oldRefresh),
		Scopes: []string{"orders:read", "orders:write"}, DPoPKey: must(session.NewDPoPKey())(s.t),
	}
}

// direct signs in by the steps of Direct Sign-In, as a User who approves.
func (s *scripted) direct(req Request) (*Grant, error) {
	p, err := s.StartDirect(s.t.Context(), hostedRedirect, "state-1", req)
	if err != nil {
		return nil, err
	}
	return s.FinishDirect(s.t.Context(), p, approval("state-1"))
}

func approval(state string) url.Values {
	return url.Values{"state": {state}, "iss": {issuerURL}, "code": {authCode}}
}

// calls are all the ways to reach the issuer, each to its first request.
func calls() map[string]func(*scripted) error {
	return map[string]func(*scripted) error{
		"code exchange": func(s *scripted) error { return errorOf(s.direct(readOrders)) },
		"pushed request": func(s *scripted) error {
			s.Company.Issuer.PushedAuthorizationEndpoint = issuerURL + "par"
			return errorOf(s.StartDirect(s.t.Context(), hostedRedirect, "", readOrders))
		},
		"device authorization": func(s *scripted) error { return errorOf(s.StartDevice(s.t.Context(), readOrders)) },
		"mediated":             func(s *scripted) error { return errorOf(s.SignIn(s.t.Context(), typing(), readOrders)) },
		"refresh":              func(s *scripted) error { return errorOf(s.Refresh(s.t.Context(), s.grant(), RefreshRequest{})) },
		"revocation":           func(s *scripted) error { return s.Revoke(s.t.Context(), session.NewSecret(oldRefresh)) },
	}
}

// typing is a User who gives the right credentials, then codes in order.
func typing(codes ...string) Mediated {
	return Mediated{
		Credentials: func(context.Context, CredentialPrompt) (map[string]session.Secret, error) {
			return map[string]session.Secret{"email": session.NewSecret("ada@mail.example"), "password": session.NewSecret(password)}, nil
		},
		Code: func(_ context.Context, p CodePrompt) (session.Secret, error) {
			return session.NewSecret(codes[min(p.Attempt, len(codes))-1]), nil
		},
	}
}

func answers(status int, body string, header ...string) reply {
	return func(*http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		w.Header().Set("Content-Type", "application/json")
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		_, _ = w.WriteString(body)
		return w.Result(), nil
	}
}

func ok(body string) reply { return answers(http.StatusOK, body) }

func refuses(code string, header ...string) reply {
	return answers(http.StatusBadRequest, `{"error":"`+code+`"}`, header...)
}

func fails(err error) reply {
	return func(*http.Request) (*http.Response, error) { return nil, err }
}

func hangs(req *http.Request) (*http.Response, error) {
	<-req.Context().Done()
	return nil, req.Context().Err()
}

// tokensWith is a good token response with members added.
func tokensWith(members string) reply {
	return ok(strings.TrimSuffix(tokens, "}") + "," + members + "}")
}

func jwtPart(t *testing.T, jwt string, index int) map[string]any {
	t.Helper()
	parts := strings.Split(jwt, ".")
	if len(parts) != 3 {
		t.Fatalf("%q is not a JWT", jwt)
	}
	var part map[string]any
	if err := json.Unmarshal(must(base64.RawURLEncoding.DecodeString(parts[index]))(t), &part); err != nil {
		t.Fatal(err)
	}
	return part
}

func proofKey(t *testing.T, r sent) any {
	t.Helper()
	return jwtPart(t, r.header.Get("DPoP"), 0)["jwk"].(map[string]any)["x"]
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func errorOf[T any](_ T, err error) error { return err }

func queryOf(t *testing.T, link string) url.Values {
	t.Helper()
	return must(url.Parse(link))(t).Query()
}

// wantError checks that err is of kind (if not nil), names the Company and says each phrase.
func wantError(t *testing.T, err, kind error, phrases ...string) {
	t.Helper()
	if err == nil {
		t.Fatal("got no error")
	}
	if kind != nil && !errors.Is(err, kind) {
		t.Errorf("%q does not match %q", err, kind)
	}
	for _, phrase := range append(phrases, "shop.example") {
		if !strings.Contains(err.Error(), phrase) {
			t.Errorf("%q does not say %q", err, phrase)
		}
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func joined(list []string) string { return strings.Join(list, " ") }
