package discovery_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
)

const (
	agentURL  = "https://app.agent.example/agent.json"
	keysURL   = "https://app.agent.example/jwks.json"
	agentJSON = `{"client_id":"` + agentURL + `","client_name":"Errand","jwks_uri":"` + keysURL + `",
		"redirect_uris":["https://app.agent.example/cb","http://127.0.0.1/cb","http://[::1]:8080/cb"],
		"grant_types":["authorization_code","refresh_token"],"token_endpoint_auth_method":"private_key_jwt"}`
)

func publicKey(t testing.TB, changes string) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	data, err := jose.JSONWebKey{Key: key.Public(), KeyID: "k1"}.MarshalJSON()
	if err != nil {
		t.Fatal(err)
	}
	return patch(string(data), changes)
}

func keySet(keys ...string) string { return `{"keys":[` + strings.Join(keys, ",") + `]}` }

func TestCheckAgent(t *testing.T) {
	good := publicKey(t, "")
	rsaKey := func(size int) string {
		return fmt.Sprintf(`{"kty":"RSA","kid":"r","e":"AQAB","n":%q}`, base64.RawURLEncoding.EncodeToString(slices.Repeat([]byte{0xc1}, size)))
	}
	for _, tt := range []struct {
		name, metadata string
		keys           []string
		want           string
	}{
		{name: "nothing wrong"},
		{name: "RSA", keys: []string{rsaKey(256)}},
		{name: "a key for something else beside", keys: []string{good, `{"kty":"OKP","kid":"op"}`}},
		{name: "another client_id", metadata: `{"client_id":"https://app.agent.example/other.json"}`, want: "fatal $.client_id"},
		{name: "keys elsewhere", metadata: `{"jwks_uri":"https://cdn.example/jwks.json"}`, want: "fatal $.jwks_uri"},
		{name: "keys on a neighbouring host", metadata: `{"jwks_uri":"https://agent.example/jwks.json"}`, want: "warning $.jwks_uri"},
		{name: "keys not published", metadata: `{"jwks_uri":"https://app.agent.example/none"}`, want: "fatal $"},
		{name: "bad redirects", metadata: `{"redirect_uris":["http://localhost/cb","https://x.example/cb","app:/cb"]}`, want: "error $.redirect_uris[0]; error $.redirect_uris[1]; error $.redirect_uris[2]"},
		{name: "a shared secret", metadata: `{"token_endpoint_auth_method":"client_secret_post","client_secret":"hunter2"}`, want: "fatal $.token_endpoint_auth_method; fatal $.client_secret"},
		{name: "no grants", metadata: `{"grant_types":null}`, want: "warning $.grant_types"},
		{name: "private key", keys: []string{good, publicKey(t, `{"kid":"k2","d":"hunter2"}`)}, want: "fatal $.keys[1].d"},
		{name: "no kid", keys: []string{publicKey(t, `{"kid":null}`)}, want: "error $.keys[0].kid"},
		{name: "one kid twice", keys: []string{good, good}, want: "warning $.keys[1].kid"},
		{name: "off the curve", keys: []string{publicKey(t, `{"x":"`+strings.Repeat("A", 43)+`"}`)}, want: "error $.keys[0]; fatal $.keys"},
		{name: "short RSA", keys: []string{rsaKey(128)}, want: "error $.keys[0].n; fatal $.keys"},
		{name: "only for another algorithm", keys: []string{patch(rsaKey(256), `{"alg":"RS256"}`)}, want: "fatal $.keys"},
	} {
		if tt.keys == nil {
			tt.keys = []string{good}
		}
		w := newWeb().serve(agentURL, patch(agentJSON, tt.metadata))
		for _, url := range []string{keysURL, "https://cdn.example/jwks.json", "https://agent.example/jwks.json"} {
			w.serve(url, keySet(tt.keys...))
		}
		report, err := w.client().CheckAgent(t.Context(), agentURL)
		if got := strings.Join(summary(report), "; "); err != nil || got != tt.want || strings.Contains(fmt.Sprintf("%#v", report.Findings), "hunter2") {
			t.Errorf("%s: got %v, %v, want %q", tt.name, report.Findings, err, tt.want)
		}
	}
}

func TestCheckAgentFollowsNoRedirectToTheMetadata(t *testing.T) {
	w := newWeb().redirect(agentURL, "/moved.json").serve("https://app.agent.example/moved.json", agentJSON)
	report, err := w.client().CheckAgent(t.Context(), agentURL)
	if err != nil || !report.Failed() || w.hits("") != 1 {
		t.Errorf("got %v, %v after %d requests", report.Findings, err, w.hits(""))
	}
}
