package remotesigner_test

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/session/remotesigner"
)

func TestADeviceSignsAsTheAgentWithTheApplicationsCookie(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		hooks := admitAlice()
		hooks.Authenticate = func(r *http.Request) (string, error) {
			_, err := r.Cookie("login")
			return "alice", err
		}
		server := httptest.NewTLSServer(must(m.handler(hooks)))
		defer server.Close()
		client := server.Client()
		client.Jar = must(cookiejar.New(nil))
		client.Jar.SetCookies(must(url.Parse(server.URL)), []*http.Cookie{{Name: "login", Value: "1"}})

		var published jose.JSONWebKeySet
		if err := json.Unmarshal(identityOf(m.key).JWKS(), &published); err != nil {
			t.Fatal(err)
		}
		for _, token := range signBoth(t, identityOf(m.deviceKey(server.URL, client))) {
			if _, err := must(jose.ParseSignedCompact(token, []jose.SignatureAlgorithm{jose.ES256, jose.PS384})).Verify(published); err != nil {
				t.Error(err)
			}
		}
		if client.CheckRedirect != nil {
			t.Error("the application's client was changed")
		}
	})
}

func TestRemoteSignaturesVerifyUnderNPMJose(t *testing.T) {
	node, modules := testenv.Program(t, "node"), testenv.NodeModules(t)
	const script = `
		import { createLocalJWKSet, jwtVerify } from "jose";
		import { json } from "node:stream/consumers";
		const { jwks, tokens, issuer } = await json(process.stdin);
		for (const token of tokens) {
			console.log((await jwtVerify(token, createLocalJWKSet(jwks), { issuer })).protectedHeader.typ);
		}`
	eachMode(t, func(t *testing.T, m mode) {
		input := object{"jwks": json.RawMessage(identityOf(m.key).JWKS()), "tokens": signBoth(t, m.device(must(m.handler(admitAlice())))), "issuer": clientID}
		cmd := exec.CommandContext(t.Context(), node, "--input-type=module", "-e", script)
		cmd.Dir, cmd.Stdin = filepath.Dir(modules), bytes.NewReader(must(json.Marshal(input)))
		if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "JWT\npoppy-delegation+jwt\n") {
			t.Errorf("%v: %s", err, out)
		}
	})
}

func TestABlindSignerSeesNeitherTheMessageNorItsSignature(t *testing.T) {
	m := mode{rsaKey(), true}
	handler := must(m.handler(admitAlice()))
	var seen []string
	key := m.deviceKey(signerURL, inMemory(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := must(io.ReadAll(r.Body))
		r.Body = io.NopCloser(bytes.NewReader(body))
		handler.ServeHTTP(w, r)
		seen = append(seen, string(body), w.(*httptest.ResponseRecorder).Body.String())
	})))
	const message = "the-same-message"
	for range 2 {
		signature := must(key.SignContext(t.Context(), session.SignRequest{Message: session.NewSecret(message)}))
		if all := strings.Join(seen, ""); strings.Contains(all, message) || strings.Contains(all, encode([]byte(message))) || strings.Contains(all, encode(signature)) {
			t.Errorf("the signer saw %s", all)
		}
	}
	if len(seen) != 4 || seen[0] == seen[2] {
		t.Error("one message was blinded the same way twice")
	}
}

func TestADeviceTakesNoAnswerButAGoodSignature(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		signature := func(size int) string { return `{"signature":"` + encode(bytes.Repeat([]byte{1}, size)) + `"}` }
		for body, want := range map[string]string{
			signature(64):          "does not verify",
			signature(256):         "does not verify",
			signature(20_000):      "size limit of 16 KiB",
			`{"signature":"a b"}`:  "no signature",
			`{}`:                   "no signature",
			`<html>Sign in</html>`: "reading the remote signer's answer",
		} {
			key := m.deviceKey(signerURL, inMemory(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })))
			_, err := key.SignContext(t.Context(), session.SignRequest{Message: session.NewSecret("a.b")})
			wantError(t, err, want)
		}
	})
}

func TestADeviceFollowsNoRedirect(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		requests := 0
		_, err := m.device(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			requests++
			http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
		})).Assertion(t.Context(), issuer, nil)
		wantError(t, err, "redirects are not followed")
		if requests != 1 {
			t.Errorf("%d requests", requests)
		}
	})
}

func TestASilentSignerIsGivenUpOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		_, err := mode{key: ecKey}.device(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })).Assertion(t.Context(), issuer, nil)
		if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 10*time.Second {
			t.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestASignersWordsCannotMoveTheCursor(t *testing.T) {
	if text := (&remotesigner.Error{Status: 400, Description: "a\x1b[2J\nb"}).Error(); strings.ContainsAny(text, "\x1b\n") {
		t.Errorf("got %q", text)
	}
}

func TestABadKeyConfigIsRefusedByName(t *testing.T) {
	client := inMemory(http.NotFoundHandler())
	for want, config := range map[string]remotesigner.KeyConfig{
		"URL":                         {URL: "http://agent.example/sign", PublicKey: rsaKey().Public(), HTTPClient: client},
		"HTTPClient is nil":           {URL: signerURL, PublicKey: rsaKey().Public()},
		"Timeout is negative":         {URL: signerURL, PublicKey: rsaKey().Public(), HTTPClient: client, Timeout: -1},
		"PublicKey is without":        {URL: signerURL, HTTPClient: client},
		"PublicKey is a private key":  {URL: signerURL, PublicKey: rsaKey(), HTTPClient: client},
		"PublicKey is an Ed25519 key": {URL: signerURL, PublicKey: make(ed25519.PublicKey, 32), HTTPClient: client},
		"only RSA can sign blindly":   {URL: signerURL, PublicKey: ecKey.Public(), HTTPClient: client},
	} {
		_, err := remotesigner.NewBlindKey(config)
		wantError(t, err, want)
	}
	_, err := mode{key: ecKey}.deviceKey(signerURL, client).Sign(nil, make([]byte, 32), crypto.SHA256)
	wantError(t, err, "whole JWTs")
}

func TestFetchKeysKeepsTheOrderAndPassesOverOtherKeys(t *testing.T) {
	fetch := func(status int, body string) ([]crypto.PublicKey, error) {
		return remotesigner.FetchKeys(t.Context(), inMemory(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		})), "https://agent.example/jwks.json")
	}
	others := `[{"kty":"new"},{"kty":"oct","k":"` + encode([]byte("k")) + `"},`
	keys := must(fetch(http.StatusOK, "\ufeff"+strings.Replace(string(identityOf(rsaKey(), ecKey).JWKS()), "[", others, 1)))
	if len(keys) != 2 || !rsaKey().PublicKey.Equal(keys[0]) || !ecKey.PublicKey.Equal(keys[1]) {
		t.Errorf("got %v", keys)
	}
	_, err := fetch(http.StatusOK, `{"keys":[]}`)
	wantError(t, err, "no public P-256 or RSA key")
	_, err = fetch(http.StatusOK, `<html>`)
	wantError(t, err, "reading the agent's JWKS")
	_, err = fetch(http.StatusNotFound, "")
	wantError(t, err, "answered 404")
}
