package session_test

import (
	"bytes"
	"crypto"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"log/slog"
	"math/big"
	"reflect"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/session"
)

// shown returns every way in which a program might show values.
func shown(values ...any) string {
	var out bytes.Buffer
	for _, v := range values {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d", "%x"} {
			fmt.Fprintf(&out, verb+"\n", v)
		}
		slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
		_ = json.NewEncoder(&out).Encode(v)
	}
	return out.String()
}

// spellings returns the forms in which fmt and encoding/json write a secret.
func spellings(secret []byte) []string {
	number := new(big.Int).SetBytes(secret)
	word := uint64(number.Bits()[0])
	return []string{
		string(secret), hex.EncodeToString(secret), base64.RawURLEncoding.EncodeToString(secret), base64.StdEncoding.EncodeToString(secret)[:12],
		strings.Trim(fmt.Sprintf("%d", secret), "[]"), strings.TrimPrefix(fmt.Sprintf("%#v", secret[:6]), "[]byte{")[:24],
		number.String(), fmt.Sprint(word), fmt.Sprintf("%x", word),
	}
}

func TestNoPublicValueShowsAKeyOrAToken(t *testing.T) {
	const planted = "planted-token-value"
	ec, ed := newP256(), newEd25519()
	identityConfig := session.IdentityConfig{ClientID: clientID, Keys: []crypto.Signer{ec, rsaKey()}}
	identity := must(session.NewIdentity(identityConfig))
	identityConfig.PublishedKeys = []crypto.PublicKey{ed} // a private key, by mistake
	operatorConfig := session.OperatorConfig{Key: ed, StandbyKeys: []crypto.Signer{ec}, DirectoryURL: directoryURL}
	delegation := must(identity.Delegate(t.Context(), "u", nil))
	dpop := must(session.NewDPoPKey())
	dpop.Observe(get(issuer).URL, nonceHeader(planted))
	exported := decode([]byte(delegation.Export().Reveal()))

	var secrets []string
	for _, secret := range [][]byte{
		[]byte(planted), must(ec.Bytes()), ed.Seed(), rsaKey().D.Bytes(), rsaKey().Primes[0].Bytes(), []byte(exported["delegation"].(string)),
		must(base64.RawURLEncoding.DecodeString(exported["key"].(string))), must(base64.RawURLEncoding.DecodeString(dpop.Export().Reveal())),
	} {
		secrets = append(secrets, spellings(secret)...)
	}
	leaks := func(values ...any) bool {
		text := shown(values...)
		for _, secret := range secrets {
			if strings.Contains(text, secret) {
				return true
			}
		}
		return false
	}
	if !leaks(ec) || !leaks(ed) || !leaks(rsaKey()) || !leaks(struct{ s string }{planted}) {
		t.Fatal("the search misses a secret in plain sight")
	}

	type exportedField struct{ V any }
	for _, pointer := range []any{&identityConfig, &operatorConfig} {
		value := reflect.ValueOf(pointer).Elem().Interface()
		if leaks(pointer, value, exportedField{value}, []any{pointer}) {
			t.Errorf("%T shows a secret", value)
		}
	}
	// fmt calls no method of a value in an unexported field.
	type hiddenField struct{ v any }
	for _, pointer := range []any{
		identity, delegation, must(delegation.Signer(fullClaims())), newToken("DPoP", planted), dpop, must(session.NewOperator(operatorConfig)),
		new(session.NewSecret(planted)), &session.SignRequest{Message: session.NewSecret(planted)}, identity.Signers()[0],
	} {
		value := reflect.ValueOf(pointer).Elem().Interface()
		if leaks(pointer, value, exportedField{pointer}, hiddenField{pointer}, hiddenField{value}) {
			t.Errorf("%T shows a secret", value)
		}
	}
}

func TestASecretIsRedactedUntilRevealed(t *testing.T) {
	secret := session.NewSecret("s")
	if got := fmt.Sprintf("%v %#v %x %s %s", secret, secret, secret, secret.LogValue(), must(json.Marshal(secret))); got != `[redacted] [redacted] [redacted] [redacted] "[redacted]"` {
		t.Errorf("got %s", got)
	}
	if secret.Reveal() != "s" || secret.IsZero() || secret.String() != "[redacted]" {
		t.Error("the secret lost its value, or shows it")
	}
}

func TestSecretsCompareByValue(t *testing.T) {
	a, empty := session.NewSecret("a"), session.NewSecret("")
	if !a.Equal(session.NewSecret("a")) || a.Equal(session.NewSecret("b")) || a.Equal(empty) {
		t.Error("Equal does not follow the values")
	}
	if !empty.IsZero() || empty.Reveal() != "" || !empty.Equal(session.Secret{}) {
		t.Error("an empty Secret is not the zero Secret")
	}
}
