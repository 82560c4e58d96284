package poppytest_test

import (
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/go-jose/go-jose/v4"
)

// getAsOperator sends a Web Bot Auth signature over the Session header, for authority.
func (c *client) getAsOperator(authority string) {
	public, private, _ := ed25519.GenerateKey(nil)
	c.published = append(c.published, jose.JSONWebKey{Key: public})
	req := c.signed("GET", "/products", "")
	const directory = `"https://agent.example/jwks.json"`
	params := fmt.Sprintf(`("@authority" "signature-agent";key="op" "poppy-session");created=%d;expires=%d;keyid=%q;tag="web-bot-auth"`,
		time.Now().Unix(), time.Now().Unix()+60, thumbprint(public))
	base := fmt.Sprintf("\"@authority\": %s\n\"signature-agent\";key=\"op\": %s\n\"poppy-session\": %s\n\"@signature-params\": %s",
		authority, directory, req.Header.Get("Poppy-Session"), params)
	req.Header.Set("Signature-Agent", "op="+directory)
	req.Header.Set("Signature-Input", "op="+params)
	req.Header.Set("Signature", "op=:"+base64.StdEncoding.EncodeToString(ed25519.Sign(private, []byte(base)))+":")
	c.want(c.send(req), 200, "")
}

func TestOperatorSignatureIsVerified(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(c *client) { c.getAsOperator("api.shop.example") })
	recorded(t, poppytest.BadOperatorSignature, map[string]misdeed{
		"for another host":  func(c *client) { c.getAsOperator("other.example") },
		"token not covered": func(c *client) { c.signIn(); c.getAsOperator("api.shop.example") },
		"no input":          func(c *client) { c.header.Set("Signature-Agent", `"https://agent.example"`); c.get("/products") },
	})
}

// postAsOperator signs a request to the issuer, with a Content-Digest of digested if that is not empty.
func (c *client) postAsOperator(body, digested string) {
	public, private, _ := ed25519.GenerateKey(nil)
	c.published = append(c.published, jose.JSONWebKey{Key: public})
	req, _ := http.NewRequestWithContext(c.t.Context(), http.MethodPost, "https://id.shop.example/revoke", strings.NewReader(body))
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	const directory = `"https://agent.example/jwks.json"`
	covered, base := `"@authority" "signature-agent"`, "\"@authority\": id.shop.example\n\"signature-agent\": "+directory+"\n"
	if digested != "" {
		sum := sha256.Sum256([]byte(digested))
		req.Header.Set("Content-Digest", "sha-256=:"+base64.StdEncoding.EncodeToString(sum[:])+":")
		covered, base = covered+` "content-digest"`, base+`"content-digest": `+req.Header.Get("Content-Digest")+"\n"
	}
	params := fmt.Sprintf(`(%s);created=%d;expires=%d;keyid=%q;tag="web-bot-auth"`, covered, time.Now().Unix(), time.Now().Unix()+60, thumbprint(public))
	req.Header.Set("Signature-Agent", directory)
	req.Header.Set("Signature-Input", "op="+params)
	req.Header.Set("Signature", "op=:"+base64.StdEncoding.EncodeToString(ed25519.Sign(private, []byte(base+`"@signature-params": `+params)))+":")
	c.want(c.send(req), 200, "")
}

func TestOperatorSignature_AtTheIssuerCoversTheBody(t *testing.T) {
	revocation := func(c *client) string {
		return c.authenticated("token", "unknown").Encode()
	}
	inBubble(t, poppytest.Options{}, func(c *client) {
		body := revocation(c)
		c.postAsOperator(body, body)
	})
	recorded(t, poppytest.BadOperatorSignature, map[string]misdeed{
		"no digest":             func(c *client) { c.postAsOperator(revocation(c), "") },
		"another body's digest": func(c *client) { c.postAsOperator(revocation(c), "token=other") },
	})
}
