package remotesigner_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/session/remotesigner"
)

const (
	clientID  = "https://agent.example/agent.json"
	signerURL = "https://agent.example/sign"
	issuer    = "https://id.shop.example"
)

type object = map[string]any

var (
	rsaKey = sync.OnceValue(func() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) })
	ecKey  = must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	encode = base64.RawURLEncoding.EncodeToString
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func keyID(key crypto.Signer) string {
	return encode(must((&jose.JSONWebKey{Key: key.Public()}).Thumbprint(crypto.SHA256)))
}

func identityOf(keys ...crypto.Signer) *session.Identity {
	return must(session.NewIdentity(session.IdentityConfig{ClientID: clientID, Keys: keys}))
}

func admitAlice() remotesigner.Hooks {
	return remotesigner.Hooks{
		Authenticate: func(*http.Request) (string, error) { return "alice", nil },
		Limit:        func(context.Context, string) (time.Duration, error) { return 0, nil },
	}
}

// A mode is one way to sign, with a key that suits it.
type mode struct {
	key   crypto.Signer
	blind bool
}

func eachMode(t *testing.T, test func(*testing.T, mode)) {
	for name, m := range map[string]mode{"ES256": {ecKey, false}, "PS384": {rsaKey(), false}, "blind": {rsaKey(), true}} {
		t.Run(name, func(t *testing.T) { test(t, m) })
	}
}

func (m mode) handler(hooks remotesigner.Hooks) (http.Handler, error) {
	if m.blind {
		return remotesigner.NewBlindHandler([]crypto.Signer{m.key}, hooks)
	}
	return remotesigner.NewHandler(identityOf(m.key), hooks, nil)
}

func (m mode) deviceKey(url string, client *http.Client) session.ContextSigner {
	config := remotesigner.KeyConfig{URL: url, PublicKey: m.key.Public(), HTTPClient: client}
	if m.blind {
		return must(remotesigner.NewBlindKey(config))
	}
	return must(remotesigner.NewKey(config))
}

// device returns an agent whose key is behind handler.
func (m mode) device(handler http.Handler) *session.Identity {
	return identityOf(m.deviceKey(signerURL, inMemory(handler)))
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func inMemory(handler http.Handler) *http.Client {
	return &http.Client{Transport: roundTripper(func(req *http.Request) (*http.Response, error) {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, req)
		if err := req.Context().Err(); err != nil {
			return nil, err
		}
		return w.Result(), nil
	})}
}

// signBoth returns a new client assertion and a new delegation.
func signBoth(t *testing.T, id *session.Identity) []string {
	t.Helper()
	var exported struct{ Delegation string }
	if err := json.Unmarshal([]byte(must(id.Delegate(t.Context(), "u", nil)).Export().Reveal()), &exported); err != nil {
		t.Fatal(err)
	}
	return []string{must(id.Assertion(t.Context(), issuer, nil)).Reveal(), exported.Delegation}
}
