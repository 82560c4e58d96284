package serve_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"golang.org/x/oauth2"
)

const (
	issuerURL   = "https://login.example"
	loginClient = "pages"
	loginSecret = "the-secret-of-the-login"
)

type claims = map[string]any

// A testIssuer logs in whoever its cookie "account" names.
type testIssuer struct {
	t *testing.T

	mu         sync.Mutex
	key        jose.JSONWebKey
	keyFetches int
	down       bool
	codes      map[string]url.Values
	// inIDToken overrides the claims of ID tokens.
	inIDToken claims
}

func newKey(t *testing.T) jose.JSONWebKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	return jose.JSONWebKey{Key: key, KeyID: rand.Text(), Algorithm: string(jose.ES256)}
}

func (i *testIssuer) change(change func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	change()
}

// sign leaves out a claim that is nil.
func sign(t *testing.T, key jose.JSONWebKey, mediaType string, sets ...claims) string {
	all := claims{"iss": issuerURL, "exp": time.Now().Add(time.Hour).Unix()}
	for _, set := range sets {
		maps.Copy(all, set)
	}
	maps.DeleteFunc(all, func(_ string, value any) bool { return value == nil })
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, new(jose.SignerOptions).WithType(jose.ContentType(mediaType)))
	if err != nil {
		t.Fatal(err)
	}
	token, err := jwt.Signed(signer).Claims(all).Serialize()
	if err != nil {
		t.Fatal(err)
	}
	return token
}

func accessOf(user string) claims {
	return claims{"sub": user, "aud": origin + "/mcp", "scope": "poppy:user"}
}

func (i *testIssuer) token(user string, more claims) string {
	return sign(i.t, i.key, "at+jwt", accessOf(user), more)
}

func (i *testIssuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	var answer any
	switch r.URL.Path {
	case "/.well-known/openid-configuration":
		answer = claims{"issuer": issuerURL, "jwks_uri": issuerURL + "/keys", "authorization_endpoint": issuerURL + "/authorize", "token_endpoint": issuerURL + "/token", "authorization_response_iss_parameter_supported": true}
	case "/keys":
		i.keyFetches++
		answer = claims{"keys": []any{claims{"kty": "unknown"}, i.key.Public()}}
	case "/authorize":
		asked, code := r.URL.Query(), rand.Text()
		account, _ := r.Cookie("account")
		asked.Set("account", account.Value)
		i.codes[code] = asked
		http.Redirect(w, r, asked.Get("redirect_uri")+"?"+url.Values{"code": {code}, "state": asked["state"], "iss": {issuerURL}}.Encode(), http.StatusSeeOther)
		return
	case "/token":
		asked := i.codes[r.FormValue("code")]
		delete(i.codes, r.FormValue("code"))
		if _, secret, _ := r.BasicAuth(); secret == loginSecret && asked.Get("code_challenge") == oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) {
			id := claims{"sub": asked.Get("account"), "aud": loginClient, "nonce": asked.Get("nonce")}
			answer = claims{"access_token": "unused", "token_type": "Bearer", "id_token": sign(i.t, i.key, "JWT", id, i.inIDToken)}
		}
	}
	if answer == nil || i.down {
		http.Error(w, "refused "+r.FormValue("client_secret"), http.StatusBadRequest)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer)
}
