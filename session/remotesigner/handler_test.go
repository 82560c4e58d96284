package remotesigner_test

import (
	"bytes"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/session/remotesigner"
)

func post(handler http.Handler, body string) *httptest.ResponseRecorder {
	req, w := httptest.NewRequest(http.MethodPost, signerURL, strings.NewReader(body)), httptest.NewRecorder()
	req.Header.Set("Content-Type", "application/json; charset=utf-8")
	handler.ServeHTTP(w, req)
	return w
}

func toJSON(v any) string { return string(must(json.Marshal(v))) }

func askToSign(handler http.Handler, input string) *httptest.ResponseRecorder {
	return post(handler, toJSON(object{"kid": keyID(ecKey), "signing_input": input}))
}

// A draft is a JWT that is not yet signed.
type draft struct{ header, claims object }

func (d draft) input() string {
	return encode([]byte(toJSON(d.header))) + "." + encode([]byte(toJSON(d.claims)))
}

func changed(o, changes object) object {
	o = maps.Clone(o)
	maps.Copy(o, changes)
	maps.DeleteFunc(o, func(_ string, v any) bool { return v == nil })
	return o
}

func (d draft) withHeader(changes object) string {
	return draft{changed(d.header, changes), d.claims}.input()
}
func (d draft) with(changes object) string {
	return draft{d.header, changed(d.claims, changes)}.input()
}

func drafts(now int64) (assertion, delegation draft) {
	header := object{"alg": "ES256", "kid": keyID(ecKey), "typ": "JWT"}
	return draft{header, object{"iss": clientID, "sub": clientID, "aud": issuer, "iat": now, "exp": now + 300, "jti": rand.Text()}},
		draft{changed(header, object{"typ": "poppy-delegation+jwt"}), object{"iss": clientID, "cnf": confirming(ecKey.Public()), "iat": now - 3000, "exp": now - 3000 + 86400, "jti": rand.Text()}}
}

func confirming(key any) object { return object{"jwk": jose.JSONWebKey{Key: key}} }

func TestAHandlerNeedsBothHooks(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode) {
		_, err := m.handler(remotesigner.Hooks{Limit: admitAlice().Limit})
		wantError(t, err, "Hooks.Authenticate is nil")
		_, err = m.handler(remotesigner.Hooks{Authenticate: admitAlice().Authenticate})
		wantError(t, err, "Hooks.Limit is nil")
	})
}

func TestABadHandlerIsRefusedByName(t *testing.T) {
	for want, keys := range map[string][]crypto.Signer{
		"no keys":                        nil,
		"keys[0] is nil":                 {(*rsa.PrivateKey)(nil)},
		"keys[1] is a *ecdsa.PrivateKey": {rsaKey(), ecKey},
		"keys[1] repeats":                {rsaKey(), rsaKey()},
		"only 1024 bits":                 {must(rsa.GenerateKey(rand.Reader, 1024))},
		"keys[0] is damaged":             {&rsa.PrivateKey{PublicKey: rsaKey().PublicKey}},
	} {
		_, err := remotesigner.NewBlindHandler(keys, admitAlice())
		wantError(t, err, want)
	}
	for want, policy := range map[string]*remotesigner.Policy{
		"MaxAssertionLifetime":  {MaxAssertionLifetime: 6 * time.Minute},
		"MaxDelegationLifetime": {MaxDelegationLifetime: 25 * time.Hour},
		"MaxClockSkew":          {MaxClockSkew: -1},
	} {
		_, err := remotesigner.NewHandler(identityOf(ecKey), admitAlice(), policy)
		wantError(t, err, want)
	}
	_, err := remotesigner.NewHandler(nil, admitAlice(), nil)
	wantError(t, err, "identity is nil")
}

func TestTheHooksRefusalsReachTheDeviceWithoutTheirCauses(t *testing.T) {
	errPrivate := errors.New("private detail")
	eachMode(t, func(t *testing.T, m mode) {
		for _, c := range []struct {
			user              string
			authErr, limitErr error
			wait              time.Duration
			want              remotesigner.Error
		}{
			{user: "alice", authErr: errPrivate, want: remotesigner.Error{Status: 401, Code: "unauthenticated"}},
			{user: "", want: remotesigner.Error{Status: 401, Code: "unauthenticated"}},
			{user: "alice", wait: 1500 * time.Millisecond, want: remotesigner.Error{Status: 429, Code: "rate_limited", RetryAfter: 2 * time.Second}},
			{user: "alice", limitErr: errPrivate, want: remotesigner.Error{Status: 503, Code: "unavailable"}},
		} {
			var log bytes.Buffer
			_, err := m.device(must(m.handler(remotesigner.Hooks{
				Authenticate: func(*http.Request) (string, error) { return c.user, c.authErr },
				Limit: func(_ context.Context, user string) (time.Duration, error) {
					if user != "alice" || c.authErr != nil {
						t.Errorf("Limit was asked about %q", user)
					}
					return c.wait, c.limitErr
				},
				Logger: slog.New(slog.NewTextHandler(&log, nil)),
			}))).Assertion(t.Context(), issuer, nil)

			got, ok := errors.AsType[*remotesigner.Error](err)
			if !ok || got.Status != c.want.Status || got.Code != c.want.Code || got.RetryAfter != c.want.RetryAfter || strings.Contains(err.Error(), "private") {
				t.Errorf("got %v, want %+v", err, c.want)
			}
			if strings.Contains(log.String(), "private detail") != (c.authErr != nil || c.limitErr != nil) {
				t.Errorf("logged %s", &log)
			}
		}
	})
}

func TestInTheClearOnlyTheAgentsAssertionsAndDelegationsAreSigned(t *testing.T) {
	handler := must(mode{key: ecKey}.handler(admitAlice()))
	rsaPublic := rsaKey().Public()
	synctest.Test(t, func(t *testing.T) {
		now := time.Now().Unix()
		assertion, delegation := drafts(now)
		for _, input := range []string{assertion.input(), delegation.input(), assertion.with(object{"iat": now + 120})} {
			if w := askToSign(handler, input); w.Code != http.StatusOK {
				t.Errorf("a good JWT got %d %s", w.Code, w.Body)
			}
		}
		header, claims, _ := strings.Cut(assertion.input(), ".")
		repeated := strings.Replace(toJSON(assertion.claims), "{", `{"\u0069ss":"https://other.example/a",`, 1)
		offCurve := object{"jwk": object{"kty": "EC", "crv": "P-256", "x": encode(make([]byte, 32)), "y": encode(make([]byte, 32))}}
		for want, inputs := range map[string][]string{
			"not a JWT": {"", "hello", header, assertion.input() + ".", header + ".\n" + claims, header + "." + encode([]byte("null")),
				header + "." + encode([]byte(repeated)), header + "." + encode([]byte(toJSON(assertion.claims)+"{}"))},
			"exactly alg, kid and typ": {assertion.withHeader(object{"crit": []string{"b64"}}), assertion.withHeader(object{"typ": nil})},
			"those of the key":         {assertion.withHeader(object{"alg": "none"}), assertion.withHeader(object{"kid": "other"})},
			"typ is neither":           {assertion.withHeader(object{"typ": "poppy-session+jwt"}), assertion.withHeader(object{"typ": "dpop+jwt"})},
			"iss must be":              {assertion.with(object{"iss": "https://other.example/a"}), delegation.with(object{"iss": nil, "ISS": clientID})},
			"jti must be":              {assertion.with(object{"jti": "1"}), delegation.with(object{"jti": nil})},
			"sub must be":              {assertion.with(object{"sub": "alice"})},
			"aud must be":              {assertion.with(object{"aud": []string{issuer}}), assertion.with(object{"aud": "sts.example"})},
			"assertion must have":      {assertion.with(object{"scope": "all"}), assertion.with(object{"exp": nil}), delegation.withHeader(object{"typ": "JWT"})},
			"delegation must have":     {delegation.with(object{"sub": "alice"}), delegation.with(object{"aud": issuer})},
			"cnf must hold": {delegation.with(object{"cnf": confirming(ecKey)}), delegation.with(object{"cnf": confirming(rsaPublic)}),
				delegation.with(object{"cnf": offCurve}), delegation.with(object{"cnf": "x"}), delegation.with(object{"cnf": changed(confirming(ecKey.Public()), object{"kid": "k"})})},
			"whole seconds": {assertion.with(object{"exp": now}), assertion.with(object{"iat": "1"}), assertion.with(object{"exp": 1 << 62}), assertion.with(object{"iat": -1})},
			"last longer":   {assertion.with(object{"exp": now + 301}), delegation.with(object{"iat": now - 3001})},
			"in the future": {assertion.with(object{"iat": now + 121}), delegation.with(object{"iat": now + 3600})},
			"has expired":   {assertion.with(object{"iat": now - 200, "exp": now - 121})},
		} {
			for i, input := range inputs {
				if w := askToSign(handler, input); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), want) {
					t.Errorf("%s, case %d: got %d %s", want, i, w.Code, w.Body)
				}
			}
		}
	})
}

func TestAPolicyShortensLifetimesAndVetsCompanies(t *testing.T) {
	device := mode{key: ecKey}.device(must(remotesigner.NewHandler(identityOf(ecKey), admitAlice(), &remotesigner.Policy{
		MaxDelegationLifetime: time.Hour,
		Approve: func(_ context.Context, user string, s remotesigner.Statement) error {
			if user != "alice" || s.Audience != "" && s.Audience != issuer || s.ExpiresAt.Before(time.Now()) {
				return errors.New("not allowed")
			}
			return nil
		},
	})))
	must(device.Assertion(t.Context(), issuer, nil))
	must(device.Delegate(t.Context(), "u", &session.DelegationOptions{Lifetime: time.Hour}))
	_, err := device.Assertion(t.Context(), "https://id.other.example", nil)
	wantError(t, err, "403 Forbidden")
	_, err = device.Delegate(t.Context(), "u", nil)
	wantError(t, err, "longer than the 1h0m0s allowed")
}

func TestAHandlerSignsInOneWayAndWithItsSigningKeysOnly(t *testing.T) {
	inClear, blind := mode{rsaKey(), false}, mode{rsaKey(), true}
	_, err := blind.device(must(inClear.handler(admitAlice()))).Assertion(t.Context(), issuer, nil)
	wantError(t, err, "signs only in the clear")
	_, err = inClear.device(must(blind.handler(admitAlice()))).Assertion(t.Context(), issuer, nil)
	wantError(t, err, "signs only blindly")

	rotated := must(session.NewIdentity(session.IdentityConfig{ClientID: clientID, Keys: []crypto.Signer{ecKey}, PublishedKeys: []crypto.PublicKey{rsaKey().Public()}}))
	_, err = inClear.device(must(remotesigner.NewHandler(rotated, admitAlice(), nil))).Assertion(t.Context(), issuer, nil)
	wantError(t, err, "does not sign with this key")
}

func TestAMalformedRequestIsRefused(t *testing.T) {
	handler := must(mode{rsaKey(), true}.handler(admitAlice()))
	blinded := func(value []byte) string {
		return toJSON(object{"kid": keyID(rsaKey()), "blinded_message": encode(value)})
	}
	for body, want := range map[string]int{
		"": 400, "[]": 400, `{"kid":1}`: 400, blinded(nil): 400, blinded([]byte{1}): 400, blinded(rsaKey().N.Bytes()): 400,
		strings.Repeat(" ", 16<<10+1): 413,
	} {
		if w := post(handler, body); w.Code != want {
			t.Errorf("%.40q: got %d, want %d", body, w.Code, want)
		}
	}
	// The POST is what a form on another site could send.
	for method, want := range map[string]int{http.MethodGet: 405, http.MethodPost: 415} {
		req, w := httptest.NewRequest(method, signerURL, strings.NewReader("{}")), httptest.NewRecorder()
		req.Header.Set("Content-Type", "text/plain")
		handler.ServeHTTP(w, req)
		if w.Code != want {
			t.Errorf("%s: got %d, want %d", method, w.Code, want)
		}
	}
}

func FuzzWhatIsSignedInTheClearIsTheAgentsAndShortLived(f *testing.F) {
	assertion, delegation := drafts(time.Now().Unix())
	f.Add(toJSON(assertion.header), toJSON(assertion.claims))
	f.Add(toJSON(delegation.header), toJSON(delegation.claims))
	f.Add("{}", `{"cnf":{"jwk":null}}`)
	handler := must(mode{key: ecKey}.handler(admitAlice()))
	f.Fuzz(func(t *testing.T, header, claims string) {
		if askToSign(handler, encode([]byte(header))+"."+encode([]byte(claims))).Code != http.StatusOK {
			return
		}
		var got struct {
			Iss      string
			Iat, Exp int64
		}
		if err := json.Unmarshal([]byte(claims), &got); err != nil || got.Iss != clientID || got.Exp-got.Iat > 86400 {
			t.Errorf("signed %s", claims)
		}
	})
}
