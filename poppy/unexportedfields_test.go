package poppy_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"fmt"
	"log/slog"
	"math/big"
	"reflect"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/session"
)

// printedInAField returns all that fmt and slog show of v in an unexported field,
// where they cannot call its methods. A verb that does not suit a pointer makes
// fmt print what it points to.
func printedInAField(v any) string {
	var out strings.Builder
	holder := struct{ field any }{v}
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d", "%x"} {
		fmt.Fprintf(&out, verb+"\n", holder)
	}
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", holder)
	return out.String()
}

// printedForms returns how fmt would show the middle of a secret.
func printedForms(secret []byte) []string {
	part := secret[len(secret)/4:][:min(len(secret)/2, 16)]
	return []string{string(part), fmt.Sprintf("%x", part), strings.Trim(fmt.Sprintf("%d", part), "[]")}
}

// printedNumber returns how fmt would show a secret number, or a word of it.
func printedNumber(n *big.Int) []string {
	return []string{n.String(), n.Text(16), fmt.Sprint(n.Bits()[1]), fmt.Sprintf("%x", n.Bits()[1])}
}

func TestSecrets_InAnUnexportedField(t *testing.T) {
	if testenv.Race {
		t.Skip("fmt reads an Agent's fields without their locks")
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	co := poppytest.Start(t, &poppytest.Options{InMemory: true})
	rsaKey, err := rsa.GenerateKey(rand.Reader, 2048)
	check(err)
	edKey := ed25519.NewKeyFromSeed([]byte("an operator's seed, of 32 bytes."))
	keys := []crypto.Signer{agenttest.Key(), rsaKey}
	sealing := poppy.NewSealingKey()

	var config poppy.Config
	agent := agenttest.New(t, co, func(c *poppy.Config) {
		c.Keys = keys
		c.Operator = &session.OperatorConfig{Key: edKey, DirectoryURL: "https://agent.example"}
		config = *c
	})
	operator, err := session.NewOperator(*config.Operator)
	check(err)
	// An ed25519.PrivateKey is a slice, which fmt prints wherever the application puts it.
	external := session.ExternalKey(edKey.Public(), func(_ context.Context, req session.SignRequest) ([]byte, error) {
		return ed25519.Sign(edKey, []byte(req.Message.Reveal())), nil
	})
	config.Operator = &session.OperatorConfig{Key: external, StandbyKeys: keys[:1]}
	config.SealingKeys = []poppy.SealingKey{sealing}
	s := agenttest.Open(t, agent.User("alice"), co, nil)
	agenttest.SignIn(t, s, "orders:read", web.ScopeSignIn)
	visit, err := web.Browse(t.Context(), s, nil)
	check(err)
	defer func() { check(visit.Close()) }()
	identityConfig := session.IdentityConfig{ClientID: agenttest.ClientID, Keys: keys}
	identity, err := session.NewIdentity(identityConfig)
	check(err)
	dpop, err := session.NewDPoPKey()
	check(err)
	const card = "tok_4f9a1c77e2b04d6f9c01"

	scalar, err := agenttest.Key().(*ecdsa.PrivateKey).Bytes()
	check(err)
	sealingBytes, err := base64.StdEncoding.DecodeString(sealing.Reveal())
	check(err)
	var forms []string
	for _, secret := range append(co.Secrets(), card, string(scalar), string(sealingBytes), string(edKey.Seed()), dpop.Export().Reveal()) {
		if len(secret) >= 16 { // Part of a shorter one can turn up in an address.
			forms = append(forms, printedForms([]byte(secret))...)
		}
	}
	for _, n := range []*big.Int{new(big.Int).SetBytes(scalar), rsaKey.D, rsaKey.Primes[0]} {
		forms = append(forms, printedNumber(n)...)
	}

	for _, v := range []any{
		&config, &identityConfig, config.Operator, &sealing, config.Store, identity, operator, dpop,
		agent, agent.Handler(), s.User(), s, s.Client(), visit, web.New(s, nil),
		&ucp.Instrument{Credential: ucp.Credential{Token: session.NewSecret(card)}},
	} {
		// The application may hold a pointer, or what it points to.
		text := printedInAField(v) + printedInAField(reflect.Indirect(reflect.ValueOf(v)).Interface())
		for _, form := range forms {
			if i := strings.Index(text, form); i >= 0 {
				t.Errorf("a %T shows a secret after %q", v, text[max(i-100, 0):i])
				break
			}
		}
	}
}
