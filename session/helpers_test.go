package session_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/go-jose/go-jose/v4"

	"github.com/poppygo/poppy-go/session"
)

const (
	clientID = "https://agent.example/agent.json"
	issuer   = "https://id.shop.example"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func wantError(tb testing.TB, err error, text string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		tb.Errorf("got error %v, want one with %q", err, text)
	}
}

func newP256() *ecdsa.PrivateKey { return must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func newEd25519() ed25519.PrivateKey {
	return ed25519.NewKeyFromSeed([]byte(rand.Text() + rand.Text())[:ed25519.SeedSize])
}

var rsaKey = sync.OnceValue(func() *rsa.PrivateKey { return must(rsa.GenerateKey(rand.Reader, 2048)) })

func newIdentity(keys ...crypto.Signer) *session.Identity {
	return must(session.NewIdentity(session.IdentityConfig{ClientID: clientID, Keys: keys}))
}

func fullClaims() session.Claims {
	return session.Claims{Audience: issuer, SID: session.NewID(), AgentID: session.NewID(), Version: "1.0", Extensions: `"operations";v="3"`}
}

func newSigner(tb testing.TB, id *session.Identity) *session.Signer {
	return must(must(id.Delegate(tb.Context(), session.NewID(), nil)).Signer(fullClaims()))
}

func newToken(tokenType, value string) *session.AccessToken {
	return must(session.NewAccessToken(tokenType, session.NewSecret(value)))
}

func get(url string) *http.Request { return must(http.NewRequest(http.MethodGet, url, nil)) }

type object = map[string]any

func decode(data []byte) (o object) {
	err := json.Unmarshal(data, &o)
	return must(o, err)
}

// part decodes a JWT's header (0) or claims (1), unverified.
func part(token string, i int) object {
	return decode(must(base64.RawURLEncoding.DecodeString(strings.Split(token, ".")[i])))
}

func verify(tb testing.TB, token string, key any) object {
	tb.Helper()
	signed, err := jose.ParseSignedCompact(token, []jose.SignatureAlgorithm{jose.ES256, jose.PS384})
	check(tb, err)
	payload, err := signed.Verify(key)
	check(tb, err)
	return decode(payload)
}

// verifyPublished verifies a token by its kid, under the identity's JWKS.
func verifyPublished(tb testing.TB, token string, id *session.Identity) object {
	tb.Helper()
	var set jose.JSONWebKeySet
	check(tb, json.Unmarshal(id.JWKS(), &set))
	return verify(tb, token, set)
}

// publicJWK returns a JWK that must be public, and its thumbprint.
func publicJWK(tb testing.TB, member any) (jwk jose.JSONWebKey, thumbprint string) {
	tb.Helper()
	check(tb, jwk.UnmarshalJSON(must(json.Marshal(member))))
	if !jwk.IsPublic() {
		tb.Fatal("the JWK has private members")
	}
	return jwk, base64.RawURLEncoding.EncodeToString(must(jwk.Thumbprint(crypto.SHA256)))
}

// verifySession verifies a request's Session JWT as a Company does (§5.3).
func verifySession(tb testing.TB, req *http.Request, id *session.Identity) (claims, delegation object) {
	tb.Helper()
	token := req.Header.Get("Poppy-Session")
	header := part(token, 0)
	delegation = verifyPublished(tb, header["poppy_dlg"].(string), id)
	key, kid := publicJWK(tb, delegation["cnf"].(object)["jwk"])
	if header["typ"] != "poppy-session+jwt" || header["alg"] != "ES256" || header["kid"] != kid || len(header) != 4 {
		tb.Errorf("Session JWT header %v", header)
	}
	if header := part(header["poppy_dlg"].(string), 0); header["typ"] != "poppy-delegation+jwt" || len(header) != 3 {
		tb.Errorf("delegation header %v", header)
	}
	return verify(tb, token, key), delegation
}

func verifyProof(tb testing.TB, req *http.Request, key *session.DPoPKey) object {
	tb.Helper()
	proof := req.Header.Get("DPoP")
	header := part(proof, 0)
	jwk, thumbprint := publicJWK(tb, header["jwk"])
	if header["typ"] != "dpop+jwt" || thumbprint != key.Thumbprint() || len(req.Header.Values("DPoP")) != 1 {
		tb.Errorf("proof header %v", header)
	}
	return verify(tb, proof, jwk)
}
