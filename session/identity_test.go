package session_test

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/session"
)

// opaque hides a key's type, as a hardware module does.
type opaque struct{ crypto.Signer }

func TestDefaultMetadataIsWhatStockIssuersAccept(t *testing.T) {
	got := decode(newIdentity(newP256()).Metadata())
	want := object{
		"client_id": clientID, "client_name": "agent.example", "jwks_uri": "https://agent.example/jwks.json",
		"token_endpoint_auth_method": "private_key_jwt", "application_type": "native",
		"redirect_uris": []any{"http://127.0.0.1/callback"}, "response_types": []any{"code"},
		"grant_types": []any{"authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:device_code", "https://personalagentprotocol.org/grant/mediated-sign-in"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %v\nwant %v", got, want)
	}
}

func TestMetadataIsNativeOnlyWithALoopbackRedirect(t *testing.T) {
	for uris, want := range map[string]string{
		"https://agent.example/cb":                        "web",
		"https://agent.example/cb, http://[::1]:8080/cb,": "native",
	} {
		id := must(session.NewIdentity(session.IdentityConfig{
			ClientID: " https://agent.example/v1/agent.json\n", Name: "Errand", LogoURI: "https://cdn.example/e.png",
			Keys: []crypto.Signer{newP256()}, RedirectURIs: strings.Split(uris, ","), GrantTypes: []string{"refresh_token"},
		}))
		got := decode(id.Metadata())
		if got["application_type"] != want || got["client_name"] != "Errand" || got["logo_uri"] != "https://cdn.example/e.png" ||
			len(got["response_types"].([]any)) != 0 || id.JWKSURI() != "https://agent.example/v1/jwks.json" || id.RedirectURIs()[0] != "https://agent.example/cb" {
			t.Errorf("%s: %v", uris, got)
		}
	}
}

func TestABadIdentityIsRefusedByName(t *testing.T) {
	type config = session.IdentityConfig
	key := newP256()
	keys := func(second crypto.Signer) config { return config{Keys: []crypto.Signer{key, second}} }
	redirect := func(uri string) config { return config{RedirectURIs: []string{uri}} }
	for want, c := range map[string]config{
		"ClientID is empty":                      {ClientID: " "},
		"is not an HTTPS URL":                    {ClientID: "http://agent.example/a.json"},
		"is not an absolute HTTPS URL":           {ClientID: "agent.example/a.json"},
		"has no path":                            {ClientID: "https://agent.example"},
		"has a fragment":                         {ClientID: clientID + "#"},
		`has a ".." in its path`:                 {ClientID: "https://agent.example/a/../b"},
		"user name or password":                  {ClientID: "https://u:p@agent.example/a"},
		"outside ASCII":                          {ClientID: "https://bücher.example/a"},
		"ClientID is not a URL":                  {ClientID: "https://agent.example/%zz"},
		"two documents":                          {ClientID: "https://agent.example/jwks.json"},
		"LogoURI":                                {LogoURI: "http://agent.example/e.png"},
		`JWKSURI "https://b.example/k" is not`:   {JWKSURI: "https://b.example/k"},
		"lacks refresh_token":                    {GrantTypes: []string{"authorization_code"}},
		"is not on agent.example":                redirect("https://agent.example.evil.example/cb"),
		"write 127.0.0.1":                        redirect("http://localhost/cb"),
		`"http://agent.example/cb" is not an`:    redirect("http://agent.example/cb"),
		"there are no Keys":                      {Keys: []crypto.Signer{}},
		"Keys[0] is nil":                         {Keys: []crypto.Signer{nil}},
		"Keys[1] is nil":                         keys((*rsa.PrivateKey)(nil)),
		"Keys[1] is the same key as Keys[0]":     keys(opaque{key}),
		"Keys[1] is an Ed25519 key":              keys(newEd25519()),
		"Keys[1] is a P-384 key":                 keys(must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader))),
		"Keys[1] is an RSA key of only 1024":     keys(must(rsa.GenerateKey(rand.Reader, 1024))),
		"Keys[1] is not a complete private key":  keys(ed25519.PrivateKey(nil)),
		"Keys[0] is not a complete private key":  {Keys: []crypto.Signer{&ecdsa.PrivateKey{}}},
		"Keys[1] is without a public key":        keys(session.ExternalKey(nil, nil)),
		"PublishedKeys[0] is a private key":      {PublishedKeys: []crypto.PublicKey{newP256()}},
		"PublishedKeys[0] is an empty ECDSA key": {PublishedKeys: []crypto.PublicKey{&ecdsa.PublicKey{}}},
		"PublishedKeys[0] is the same key":       {PublishedKeys: []crypto.PublicKey{key.Public()}},
	} {
		if c.ClientID == "" {
			c.ClientID = clientID
		}
		if c.Keys == nil {
			c.Keys = []crypto.Signer{key}
		}
		_, err := session.NewIdentity(c)
		wantError(t, err, want)
	}
}

func TestJWKSListsPublicKeysUnderTheirThumbprints(t *testing.T) {
	id := must(session.NewIdentity(session.IdentityConfig{ClientID: clientID, Keys: []crypto.Signer{newP256(), rsaKey()}, PublishedKeys: []crypto.PublicKey{newP256().Public()}}))
	var algorithms []string
	for _, member := range decode(id.JWKS())["keys"].([]any) {
		jwk, thumbprint := publicJWK(t, member)
		algorithms = append(algorithms, jwk.Algorithm)
		if jwk.KeyID != thumbprint || jwk.Use != "sig" {
			t.Errorf("JWK %v", member)
		}
	}
	if !slices.Equal(algorithms, []string{"ES256", "PS384", "ES256"}) {
		t.Errorf("algorithms %v", algorithms)
	}
}

func TestAssertionNamesTheIssuerAsOneStringAndIsNewEachTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		id, now := newIdentity(newP256()), float64(time.Now().Unix())
		first := verifyPublished(t, must(id.Assertion(t.Context(), issuer, nil)).Reveal(), id)
		second := verifyPublished(t, must(id.Assertion(t.Context(), issuer, nil)).Reveal(), id)
		want := object{"iss": clientID, "sub": clientID, "aud": issuer, "iat": now, "exp": now + 60, "jti": first["jti"]}
		if !reflect.DeepEqual(first, want) || first["jti"] == second["jti"] {
			t.Errorf("got %v and %v", first, second)
		}
		_, err := id.Assertion(t.Context(), "", nil)
		wantError(t, err, "audience")
	})
}

func TestAssertionAlgorithmIsChosenFromTheIssuersList(t *testing.T) {
	id := newIdentity(newP256(), rsaKey())
	for listed, want := range map[string]string{"": "ES256", "RS256 PS384": "PS384", "PS384 ES256": "ES256", "RS256": "ES256"} {
		assertion := must(id.Assertion(t.Context(), issuer, strings.Fields(listed))).Reveal()
		verifyPublished(t, assertion, id)
		if part(assertion, 0)["alg"] != want {
			t.Errorf("%q: %v, want %s", listed, part(assertion, 0), want)
		}
	}
}

// go-jose accepts any salt length, so crypto/rsa does the checking.
func TestPS384HasA48ByteSaltFromEveryKindOfSigner(t *testing.T) {
	external := session.ExternalKey(rsaKey().Public(), func(_ context.Context, req session.SignRequest) ([]byte, error) {
		return rsaKey().Sign(rand.Reader, req.Digest, req.Options)
	})
	for _, key := range []crypto.Signer{rsaKey(), opaque{rsaKey()}, external, opaque{external}} {
		token := must(newIdentity(key).Assertion(t.Context(), issuer, nil)).Reveal()
		dot := strings.LastIndex(token, ".")
		digest := sha512.Sum384([]byte(token[:dot]))
		check(t, rsa.VerifyPSS(&rsaKey().PublicKey, crypto.SHA384, digest[:], must(base64.RawURLEncoding.DecodeString(token[dot+1:])), &rsa.PSSOptions{SaltLength: 48}))
	}
}

func TestAContextSignerGetsTheContextAndTheWholeInput(t *testing.T) {
	type marker struct{}
	key := newP256()
	var message string
	external := session.ExternalKey(key.Public(), func(ctx context.Context, req session.SignRequest) ([]byte, error) {
		message = req.Message.Reveal()
		if sum := sha256.Sum256([]byte(message)); ctx.Value(marker{}) == nil || req.Algorithm != "ES256" || !slices.Equal(sum[:], req.Digest) {
			t.Errorf("got %+v", req)
		}
		return key.Sign(rand.Reader, req.Digest, req.Options)
	})
	id := newIdentity(external)
	token := must(id.Assertion(context.WithValue(t.Context(), marker{}, true), issuer, nil)).Reveal()
	verifyPublished(t, token, id)
	if message != token[:strings.LastIndex(token, ".")] {
		t.Errorf("the signer saw %q", message)
	}
}

func TestAKMSMayReturnRAndSInPlaceOfASN1(t *testing.T) {
	key := newP256()
	external := session.ExternalKey(key.Public(), func(_ context.Context, req session.SignRequest) ([]byte, error) {
		r, s, err := ecdsa.Sign(rand.Reader, key, req.Digest)
		return append(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))...), err
	})
	id := newIdentity(external)
	verifyPublished(t, must(id.Assertion(t.Context(), issuer, nil)).Reveal(), id)

	digest := sha256.Sum256(nil)
	if !ecdsa.VerifyASN1(&key.PublicKey, digest[:], must(external.Sign(nil, digest[:], crypto.SHA256))) {
		t.Error("as a crypto.Signer, the key did not return ASN.1")
	}
	_, err := external.Sign(nil, digest[:], crypto.SHA384)
	wantError(t, err, "signs only")
}

func TestAMisconfiguredKMSIsCaughtBeforeAnythingIsSent(t *testing.T) {
	errDown := errors.New("the KMS is down")
	type request = session.SignRequest
	for name, key := range map[string]crypto.Signer{
		"another key": session.ExternalKey(newP256().Public(), func(_ context.Context, r request) ([]byte, error) {
			return newP256().Sign(rand.Reader, r.Digest, r.Options)
		}),
		"no signature": session.ExternalKey(newP256().Public(), func(context.Context, request) ([]byte, error) { return nil, nil }),
		"the longest salt": session.ExternalKey(rsaKey().Public(), func(_ context.Context, r request) ([]byte, error) {
			return rsa.SignPSS(rand.Reader, rsaKey(), crypto.SHA384, r.Digest, nil)
		}),
	} {
		t.Run(name, func(t *testing.T) {
			_, err := newIdentity(key).Delegate(t.Context(), "u", nil)
			wantError(t, err, "Keys[0]: its signature does not verify")
		})
	}
	down := session.ExternalKey(newP256().Public(), func(context.Context, request) ([]byte, error) { return nil, errDown })
	if _, err := newIdentity(down).Assertion(t.Context(), issuer, nil); !errors.Is(err, errDown) {
		t.Errorf("got %v", err)
	}
}

func signedDelegation(d *session.Delegation) string {
	req := get("https://shop.example/")
	if err := must(d.Signer(fullClaims())).Sign(req, nil); err != nil {
		panic(err)
	}
	return part(req.Header.Get("Poppy-Session"), 0)["poppy_dlg"].(string)
}

func TestADelegationSaysNothingOfItsUserAndStartsOnTheHour(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hour := float64(time.Now().Unix())
		time.Sleep(59 * time.Minute)
		id := newIdentity(newP256())
		first := verifyPublished(t, signedDelegation(must(id.Delegate(t.Context(), "u", nil))), id)
		second := verifyPublished(t, signedDelegation(must(id.Delegate(t.Context(), "u", nil))), id)
		if names := slices.Sorted(maps.Keys(first)); strings.Join(names, " ") != "cnf exp iat iss jti" || first["iss"] != clientID || first["iat"] != hour || first["exp"] != hour+4*3600 {
			t.Errorf("got %v", first)
		}
		if first["jti"] == second["jti"] || reflect.DeepEqual(first["cnf"], second["cnf"]) {
			t.Error("two delegations share a jti or a key")
		}
	})
}

func TestRenewalComesWellAfterNowAndWellBeforeExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		id := newIdentity(newP256())
		for _, lifetime := range []time.Duration{time.Minute, 100 * time.Minute, 4 * time.Hour, 24 * time.Hour} {
			margins := map[time.Duration]bool{}
			for range 20 {
				time.Sleep(17*time.Minute + 7*time.Second)
				d := must(id.Delegate(t.Context(), "u", &session.DelegationOptions{Lifetime: lifetime}))
				claims, margin := part(signedDelegation(d), 1), d.ExpiresAt().Sub(d.RenewAt())
				if time.Until(d.RenewAt()) < lifetime/4 || margin < lifetime/4 || claims["exp"].(float64)-claims["iat"].(float64) != lifetime.Seconds() || claims["exp"] != float64(d.ExpiresAt().Unix()) {
					t.Errorf("lifetime %v at %v: renew at %v, claims %v", lifetime, time.Now(), d.RenewAt(), claims)
				}
				margins[margin] = true
			}
			if len(margins) == 1 {
				t.Errorf("lifetime %v: every renewal is at the same moment", lifetime)
			}
		}
	})
}

func TestADelegationNeedsAUserAndLastsADayAtMost(t *testing.T) {
	id := newIdentity(newP256())
	for _, lifetime := range []time.Duration{-time.Hour, time.Second, 24*time.Hour + time.Second} {
		_, err := id.Delegate(t.Context(), "u", &session.DelegationOptions{Lifetime: lifetime})
		wantError(t, err, "Lifetime")
	}
	_, err := id.Delegate(t.Context(), "", nil)
	wantError(t, err, "User ID")
}

func TestPreferES256PassesOverAnRSAKeyIfItCan(t *testing.T) {
	algorithm := func(prefer bool, keys ...crypto.Signer) any {
		return part(signedDelegation(must(newIdentity(keys...).Delegate(t.Context(), "u", &session.DelegationOptions{PreferES256: prefer}))), 0)["alg"]
	}
	got := []any{algorithm(false, rsaKey(), newP256()), algorithm(true, rsaKey(), newP256()), algorithm(true, rsaKey())}
	if !slices.Equal(got, []any{"PS384", "ES256", "PS384"}) {
		t.Errorf("got %v", got)
	}
}

func TestKeysRotateInTwoSteps(t *testing.T) {
	old, next := newP256(), rsaKey()
	identity := func(signs, published crypto.Signer) *session.Identity {
		return must(session.NewIdentity(session.IdentityConfig{ClientID: clientID, Keys: []crypto.Signer{signs}, PublishedKeys: []crypto.PublicKey{published.Public()}}))
	}
	announced, switched, finished := identity(old, next), identity(next, old), newIdentity(next)

	// A key that is only published never signs, even when the issuer asks for its kind.
	verify(t, must(announced.Assertion(t.Context(), issuer, []string{"PS384"})).Reveal(), old.Public())
	// A Company with the JWKS of the first step accepts what the second signs.
	verifyPublished(t, must(switched.Assertion(t.Context(), issuer, nil)).Reveal(), announced)

	made := must(announced.Delegate(t.Context(), "u", nil))
	kept := must(switched.ImportDelegation(made.Export()))
	req := get("https://shop.example/")
	check(t, must(kept.Signer(fullClaims())).Sign(req, nil))
	if claims, _ := verifySession(t, req, switched); claims["sub"] != "u" || kept.UserID() != "u" || kept.ExpiresAt() != made.ExpiresAt() || kept.RenewAt() != made.RenewAt() {
		t.Errorf("the imported delegation differs: %v", claims)
	}
	_, err := finished.ImportDelegation(made.Export())
	wantError(t, err, "no longer published")
}

func TestOnlyTheAgentsOwnWholeDelegationIsImported(t *testing.T) {
	key := newP256()
	id := newIdentity(key)
	exported := must(id.Delegate(t.Context(), "u", nil)).Export()
	with := func(name string, value any) session.Secret {
		changed := decode([]byte(exported.Reveal()))
		changed[name] = value
		return session.NewSecret(string(must(json.Marshal(changed))))
	}
	token := decode([]byte(exported.Reveal()))["delegation"].(string)
	other := must(session.NewIdentity(session.IdentityConfig{ClientID: "https://agent.example/other.json", Keys: []crypto.Signer{key}}))
	for want, secret := range map[string]session.Secret{
		"it is not what":         {},
		"Delegation.Export":      with("delegation", must(id.Assertion(t.Context(), issuer, nil)).Reveal()),
		"another key":            with("key", must(session.NewDPoPKey()).Export().Reveal()),
		"does not verify":        with("delegation", token[:strings.LastIndex(token, ".")+1]+strings.Repeat("A", 86)),
		`/other.json", not "htt`: must(other.Delegate(t.Context(), "u", nil)).Export(),
	} {
		_, err := id.ImportDelegation(secret)
		wantError(t, err, want)
	}
}

func FuzzImportDelegation(f *testing.F) {
	// A fixed key, as each fuzzing process has to verify the others' seeds.
	id := newIdentity(must(ecdsa.ParseRawPrivateKey(elliptic.P256(), bytes.Repeat([]byte{1}, 32))))
	f.Add(must(id.Delegate(f.Context(), "u", nil)).Export().Reveal())
	f.Fuzz(func(t *testing.T, exported string) {
		d, err := id.ImportDelegation(session.NewSecret(exported))
		if err != nil {
			return
		}
		if again := must(id.ImportDelegation(d.Export())); !again.Export().Equal(d.Export()) || d.UserID() == "" {
			t.Errorf("%q does not survive another export", exported)
		}
	})
}
