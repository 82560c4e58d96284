package session_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/dunglas/httpsfv"

	"github.com/poppygo/poppy-go/session"
)

const directoryURL = "https://agent.example/.well-known/http-message-signatures-directory"

func newOperator(key crypto.Signer, standby ...crypto.Signer) *session.Operator {
	return must(session.NewOperator(session.OperatorConfig{Key: key, StandbyKeys: standby, DirectoryURL: "https://Agent.example:443/"}))
}

// verifyMessage checks one signature against the component lines that it should
// cover, and returns its parameters.
func verifyMessage(t *testing.T, header http.Header, label string, jwk []byte, lines ...string) object {
	t.Helper()
	input, _ := must(httpsfv.UnmarshalDictionary(header.Values("Signature-Input"))).Get(label)
	member, _ := must(httpsfv.UnmarshalDictionary(header.Values("Signature"))).Get(label)
	list, signature := input.(httpsfv.InnerList), member.(httpsfv.Item).Value.([]byte)
	if len(list.Items) != len(lines) {
		t.Fatalf("covered: %s", header.Get("Signature-Input"))
	}
	for i, item := range list.Items {
		if identifier := must(httpsfv.Marshal(item)); !strings.HasPrefix(lines[i], identifier+": ") {
			t.Errorf("component %d is %s, want %s", i, identifier, lines[i])
		}
	}
	base := []byte(strings.Join(lines, "\n") + "\n\"@signature-params\": " + must(httpsfv.Marshal(httpsfv.List{list})))

	params := object{}
	for _, name := range list.Params.Names() {
		params[name], _ = list.Params.Get(name)
	}
	key, thumbprint := publicJWK(t, decode(jwk))
	var ok bool
	switch public := key.Key.(type) {
	case ed25519.PublicKey:
		ok = params["alg"] == "ed25519" && ed25519.Verify(public, base, signature)
	case *ecdsa.PublicKey:
		digest := sha256.Sum256(base)
		ok = params["alg"] == "ecdsa-p256-sha256" && len(signature) == 64 &&
			ecdsa.Verify(public, digest[:], new(big.Int).SetBytes(signature[:32]), new(big.Int).SetBytes(signature[32:]))
	}
	if !ok || params["keyid"] != thumbprint || key.KeyID != thumbprint {
		t.Errorf("the signature does not verify over\n%s", base)
	}
	return params
}

func TestOneOperatorSignatureServesPoppyAndUCP(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, key := range []crypto.Signer{newEd25519(), newP256(), opaque{newEd25519()}, opaque{newP256()}} {
			operator := newOperator(key)
			req := must(http.NewRequest(http.MethodPost, "https://Shop.example:443/a b?x=1&y=%20#f", nil))
			req.Header.Set("Content-Digest", "sha-256=:AAAA:")
			req.Header.Set("Content-Type", " application/json\t")
			req.Header.Add("UCP-Agent", `profile="https://agent.example/ucp"`)
			req.Header.Add("UCP-Agent", "v=1")
			req.Header.Set("Idempotency-Key", "k")
			check(t, newSigner(t, newIdentity(newP256())).Sign(req, newToken("Bearer", "t")))
			check(t, operator.Sign(req))
			check(t, operator.Sign(req)) // a second attempt replaces the first's headers

			params := verifyMessage(t, req.Header, "sig1", operator.JWKs()[0],
				`"@method": POST`, `"@authority": shop.example`, `"@path": /a%20b`, `"@query": ?x=1&y=%20`,
				`"signature-agent";key="sig1": "`+directoryURL+`"`,
				`"poppy-session": `+req.Header.Get("Poppy-Session"), `"authorization": Bearer t`,
				`"content-digest": sha-256=:AAAA:`, `"content-type": application/json`,
				`"ucp-agent": profile="https://agent.example/ucp", v=1`, `"idempotency-key": k`)
			if now := time.Now().Unix(); params["created"] != now || params["expires"] != now+60 || params["tag"] != "web-bot-auth" || len(req.Header.Values("Signature")) != 1 {
				t.Errorf("parameters %v", params)
			}
		}
	})
}

func TestSignatureAgentHasThreeForms(t *testing.T) {
	for form, want := range map[session.SignatureAgentForm]struct{ header, line string }{
		session.SignatureAgentDirectory: {`sig1="` + directoryURL + `"`, `"signature-agent";key="sig1": "` + directoryURL + `"`},
		session.SignatureAgentOrigin:    {`sig1="https://agent.example"`, `"signature-agent";key="sig1": "https://agent.example"`},
		session.SignatureAgentString:    {`"https://agent.example"`, `"signature-agent": "https://agent.example"`},
	} {
		operator := must(session.NewOperator(session.OperatorConfig{Key: newEd25519(), DirectoryURL: directoryURL, Form: form}))
		req := get("https://shop.example:8443")
		check(t, operator.Sign(req))
		if got := req.Header.Get("Signature-Agent"); got != want.header || operator.DirectoryURL() != directoryURL {
			t.Errorf("got %s, want %s", got, want.header)
		}
		verifyMessage(t, req.Header, "sig1", operator.JWKs()[0], `"@method": GET`, `"@authority": shop.example:8443`, `"@path": /`, want.line)
	}
}

func TestALineBreakCannotAddToWhatTheOperatorSigns(t *testing.T) {
	req := get("https://shop.example/")
	req.Header.Set("Idempotency-Key", "k\n\"authorization\": x")
	wantError(t, newOperator(newEd25519()).Sign(req), `"idempotency-key" has a line break`)
	if len(req.Header) != 1 {
		t.Errorf("headers %v", req.Header)
	}
}

func TestABadOperatorIsRefusedByName(t *testing.T) {
	key := newEd25519()
	for want, config := range map[string]session.OperatorConfig{
		"Key is nil":                            {DirectoryURL: directoryURL},
		"Key is an RSA key":                     {Key: rsaKey(), DirectoryURL: directoryURL},
		"StandbyKeys[0] is the same key as Key": {Key: key, StandbyKeys: []crypto.Signer{key}, DirectoryURL: directoryURL},
		"DirectoryURL is empty":                 {Key: key},
		"not an HTTPS URL":                      {Key: key, DirectoryURL: "http://agent.example"},
		"names only an origin":                  {Key: key, DirectoryURL: "https://agent.example/keys", Form: session.SignatureAgentString},
		"no Form 7":                             {Key: key, DirectoryURL: directoryURL, Form: 7},
	} {
		_, err := session.NewOperator(config)
		wantError(t, err, want)
	}
}

func fetchDirectory(operator *session.Operator, method, url string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	operator.ServeHTTP(w, httptest.NewRequest(method, url, nil))
	return w
}

func TestTheDirectoryIsSignedByEachKeyForItsOwnAuthorityOnly(t *testing.T) {
	operator := newOperator(newEd25519(), newP256())
	w := fetchDirectory(operator, http.MethodGet, "https://elsewhere.example/")
	if w.Code != http.StatusOK || w.Header().Get("Content-Type") != "application/http-message-signatures-directory+json" || len(decode(w.Body.Bytes())["keys"].([]any)) != 2 {
		t.Fatalf("%d %v %s", w.Code, w.Header(), w.Body)
	}
	sum := sha256.Sum256(w.Body.Bytes())
	digest := "sha-256=:" + base64.StdEncoding.EncodeToString(sum[:]) + ":"
	for i, label := range []string{"binding0", "binding1"} {
		params := verifyMessage(t, w.Header(), label, operator.JWKs()[i], `"@authority";req: agent.example`, `"content-digest": `+digest)
		if now := time.Now().Unix(); params["tag"] != "http-message-signatures-directory" || params["created"].(int64) > now || params["expires"].(int64) < now+3600 || w.Header().Get("Content-Digest") != digest {
			t.Errorf("parameters %v", params)
		}
	}
	if head, post := fetchDirectory(operator, http.MethodHead, directoryURL), fetchDirectory(operator, http.MethodPost, directoryURL); head.Code != http.StatusOK || head.Body.Len() != 0 || post.Code != http.StatusMethodNotAllowed {
		t.Errorf("HEAD %d, POST %d", head.Code, post.Code)
	}
}

func TestTheDirectoryRarelyCallsTheKMSAndOutlastsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		key, calls, down := newP256(), 0, false
		operator := newOperator(session.ExternalKey(key.Public(), func(_ context.Context, req session.SignRequest) ([]byte, error) {
			calls++
			if down {
				return nil, errors.New("down")
			}
			return key.Sign(rand.Reader, req.Digest, req.Options)
		}))
		statusAfter := func(wait time.Duration) int {
			time.Sleep(wait)
			return fetchDirectory(operator, http.MethodGet, directoryURL).Code
		}
		for range 100 {
			statusAfter(time.Minute)
		}
		if calls != 2 {
			t.Errorf("%d signatures in 100 minutes, want 2", calls)
		}
		down = true
		if soon, late := statusAfter(2*time.Hour), statusAfter(22*time.Hour); soon != http.StatusOK || late != http.StatusServiceUnavailable {
			t.Errorf("got %d and then %d", soon, late)
		}
		calls = 0
		for range 60 {
			statusAfter(time.Second)
		}
		down = false
		if calls != 6 || statusAfter(10*time.Second) != http.StatusOK {
			t.Errorf("%d calls in a minute of the outage, want 6 and then a recovery", calls)
		}
	})
}
