package poppy_test

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

func TestABadConfigIsRefusedWithItsCause(t *testing.T) {
	p384, err := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		cause string
		edit  func(*poppy.Config)
	}{
		{"ClientID is empty", func(c *poppy.Config) { c.ClientID = "" }},
		{"https", func(c *poppy.Config) { c.ClientID = "http://agent.example/agent.json" }},
		{"ClientID", func(c *poppy.Config) { c.ClientID = "https://agent.example/%zz" }},
		{"key", func(c *poppy.Config) { c.Keys = nil }},
		{"nil", func(c *poppy.Config) { c.Keys = []crypto.Signer{nil} }},
		{"Ed25519", func(c *poppy.Config) { c.Keys = []crypto.Signer{ed25519.NewKeyFromSeed(make([]byte, 32))} }},
		{"P-384", func(c *poppy.Config) { c.Keys = []crypto.Signer{p384} }},
		{"elsewhere.example", func(c *poppy.Config) { c.RedirectURIs = []string{"https://elsewhere.example/back"} }},
		{"operator", func(c *poppy.Config) { c.Operator = &session.OperatorConfig{} }},
		{"InsecureSkipUserCheck", func(c *poppy.Config) { hostedByHeader(c); c.HostedSignIn.InsecureSkipUserCheck = true }},
		{"SealingKeys", func(c *poppy.Config) { c.Store = &faultyStore{Store: store.NewMemory()} }},
		{"not 32", func(c *poppy.Config) { c.SealingKeys = []poppy.SealingKey{{}} }},
		{"Companies", func(c *poppy.Config) { c.Companies = []string{"*"} }},
		{"PrivateRanges", func(c *poppy.Config) { c.Network.PrivateRanges = map[string][]netip.Prefix{"": nil} }},
		{"PrivateRanges", func(c *poppy.Config) { c.Network.PrivateRanges = map[string][]netip.Prefix{"shop.example": {{}}} }},
		{"Limits", func(c *poppy.Config) { c.Limits.RequestBytes = -1 }},
		{"Lease", func(c *poppy.Config) { c.Limits.Lease = 5 }},
		{"Delegation", func(c *poppy.Config) { c.Limits.Delegation = 25 * time.Hour }},
		{"Plugins[0]", func(c *poppy.Config) { c.Plugins = []poppy.Plugin{nil} }},
	} {
		config := poppy.Config{ClientID: agenttest.ClientID, Keys: []crypto.Signer{agenttest.Key()}}
		c.edit(&config)
		if _, err := poppy.New(config); err == nil || !strings.Contains(strings.ToLower(err.Error()), strings.ToLower(c.cause)) {
			t.Errorf("the error does not say %q: %v", c.cause, err)
		}
	}
}

func TestBadInputGetsAQuickErrorAndChangesNothingStored(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start(func(c *poppy.Config) { c.Limits.RequestBytes, c.Limits.DocumentBytes = 1<<10, 64<<10 })
		s, before := a.signedIn(), x.stored()
		open := func(user, domain string, opts *poppy.SessionOptions) error {
			_, err := a.User(user).Open(x.ctx, domain, opts)
			return err
		}
		post := func(body io.Reader) error {
			_, err := s.Client().Post(x.Company.APIURL("/cart/items"), "application/json", body)
			x.is(err, operations.ErrNotPerformed)
			return err
		}
		serving := func(host, document string) string {
			x.Company.Network().Handle(host, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, document) }))
			return host
		}
		x.takes(0, time.Second, func() {
			x.says(open("", "shop.example", nil), "name is empty")
			x.says(open("bob", "shop.example", &poppy.SessionOptions{ID: s.ID(), New: true}), "SessionOptions.ID")
			x.says(open("bob", "shop.example", &poppy.SessionOptions{Anonymous: true, Account: "work"}), "anonymous")
			x.is(open("bob", "shop.example", &poppy.SessionOptions{ID: "../\x00"}), poppy.ErrNotFound)
			x.is(open("bob", "bob@mail.example", nil), discovery.ErrBadDomain)
			x.is(open("bob", serving("page.example", "<!doctype html>"), nil), discovery.ErrNotFound)
			x.is(open("bob", serving("bare.example", `{"protocol_version":"1.0"}`), nil), discovery.ErrInvalid, "organization")
			x.is(open("bob", serving("huge.example", `{"protocol_version":"1.0"`+strings.Repeat(" ", 64<<10)+"}"), nil), poppy.ErrTooLarge, "64 KiB")

			x.is(post(bytes.NewReader(make([]byte, 1<<10+1))), poppy.ErrTooLarge, "1 KiB")
			x.is(post(rand.Reader), poppy.ErrTooLarge)
			x.is(x.try(s, "/admin"), poppy.ErrNotListed, "/v1/admin")

			x.says(s.SignIn(x.ctx, nil, x.scopes("orders:write")), "no flow")
			x.says(s.SignIn(x.ctx, agenttest.Flow(poppytest.Alice), x.scopes("orders:\"all\"")), "character")
			x.is(s.SignIn(x.ctx, agenttest.Flow(poppytest.Account{Email: "alice@mail.example", Password: "wrong"}), x.scopes("orders:write")), signin.ErrInvalidGrant)
			for _, req := range []signin.Request{{}, x.scopes(" "), x.scopes("a\\b"), {Scopes: []string{"orders:read"}, Resources: []string{"orders"}}} {
				_, err := s.RequestSignIn(x.ctx, req)
				x.says(err, "shop.example")
			}
			x.is(a.alice.SignIn(x.ctx, "sin_unknown", agenttest.Flow(poppytest.Alice)), poppy.ErrNotFound)
			x.is(a.alice.CancelSignIn(x.ctx, ""), poppy.ErrNotFound)
		})
		if !maps.Equal(before, x.stored()) {
			x.Error("a record was written")
		}
		x.sent("/v1/cart/items", 0)
		x.get(s, "/orders")
	})
}

func TestPendingSignInsAreBounded(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		s := x.start(func(c *poppy.Config) { c.Limits.Pending = 1 }).open(nil)
		first := x.needsSignIn(s, "/orders").Request
		_, err := s.RequestSignIn(x.ctx, x.scopes("orders:write"))
		x.is(err, poppy.ErrTooMany, "pending sign-ins")
		if x.needsSignIn(s, "/orders").Request.ID != first.ID {
			x.Error("the same need was stored twice")
		}
	})
}

func TestASealingKeyIsReadAsPeopleSaveIt(t *testing.T) {
	raw := bytes.Repeat([]byte{0xfb, 0xff}, 16)
	want := base64.StdEncoding.EncodeToString(raw)
	for _, text := range []string{want, "\ufeff" + want + "\r\n", `"` + want + `"`, base64.RawURLEncoding.EncodeToString(raw), strings.ToUpper(hex.EncodeToString(raw))} {
		if key, err := poppy.ParseSealingKey(text); err != nil || key.Reveal() != want {
			t.Errorf("%q: %v", text, err)
		}
	}
	for _, text := range []string{"\n", "correct horse battery staple", hex.EncodeToString(raw[:16])} {
		if _, err := poppy.ParseSealingKey(text); err == nil || len(text) > 1 && strings.Contains(err.Error(), text) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzParseSealingKey(f *testing.F) {
	f.Add(poppy.NewSealingKey().Reveal())
	f.Add(strings.Repeat("ab", 32))
	f.Fuzz(func(t *testing.T, text string) {
		if key, err := poppy.ParseSealingKey(text); err == nil {
			if again, err := poppy.ParseSealingKey(key.Reveal()); err != nil || again.Reveal() != key.Reveal() {
				t.Errorf("%q does not read back: %v", text, err)
			}
		}
	})
}
