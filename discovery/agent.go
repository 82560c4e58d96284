package discovery

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/net/publicsuffix"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/reading"
)

const minRSABits = 2048

// privateMembers are those of a JWK that hold a secret (RFC 7518 §6).
var privateMembers = []string{"d", "p", "q", "dp", "dq", "qi", "oth", "k", "priv"}

// CheckAgent validates an agent's client metadata and its keys, fetched as a
// Company fetches them (§4.1, §5.3). clientID is the metadata's URL. Results
// are as for [Client.Check].
func (c *Client) CheckAgent(ctx context.Context, clientID string) (*Report, error) {
	clientID = strings.TrimFunc(clientID, isPadding)
	rule := fatal("4.1")
	u, err := guard.ParseHTTPS(clientID)
	if err != nil {
		q := c.validate("")
		q.nothingAt("").Get("client_id").Report(rule, reading.QuoteURL(clientID)+" is not an HTTPS URL", "publish the metadata at one, and use that as the client ID")
		return q.report(KindClientMetadata)
	}
	q := c.validate(guard.Authority(u))
	fetch := func(req request) reading.Value {
		req.section, req.company = "4.1", q.requested
		doc, notFound := q.fetchObject(ctx, req)
		if notFound {
			doc.Report(rule, req.what+" is not there (404)", "publish it at this URL")
		}
		return doc
	}
	metadata := fetch(request{what: "the client metadata", url: clientID, noRedirects: true})
	if id := metadata.Get("client_id"); id.Kind() == reading.KindString && id.TextOrEmpty() != clientID {
		id.Mismatch(rule, id.TextOrEmpty(), clientID, "the URL that serves the document", "make the two identical")
	}
	if keysURL := checkClientMetadata(metadata); keysURL != "" {
		checkKeys(fetch(request{what: "the key set", url: keysURL}))
	}
	return q.report(KindClientMetadata)
}

// checkClientMetadata applies §4.1, and returns jwks_uri if it is an HTTPS URL.
func checkClientMetadata(metadata reading.Value) string {
	if !metadata.Exists() {
		return ""
	}
	rule, id := fatal("4.1").Require(), metadata.Get("client_id")
	home, err := guard.ParseHTTPS(id.URL(rule))
	if err == nil {
		segments := strings.Split(home.Path, "/")
		if home.Path == "" || strings.Contains(id.TextOrEmpty(), "#") || slices.Contains(segments, ".") || slices.Contains(segments, "..") {
			id.Report(must("4.1"), "a client ID has a path, with no dot segment and no fragment", "use a URL such as https://agent.example/agent.json")
		}
	}
	keysURL := metadata.Get("jwks_uri").URL(rule)
	checkSameDomain(metadata.Get("jwks_uri"), home, fatal("4.1"))
	for uri := range metadata.Get("redirect_uris").Items(must("4.1")) {
		checkRedirectURI(uri, home)
	}
	method := metadata.Get("token_endpoint_auth_method")
	if got, ok := method.Text(rule); ok && got != assertionMethod {
		method.Mismatch(rule, got, assertionMethod, "the protocol's method", "use that")
	}
	for _, name := range []string{"logo_uri", "client_uri", "policy_uri", "tos_uri"} {
		metadata.Get(name).URL(must("4.1"))
	}
	if secret := metadata.Get("client_secret"); secret.Exists() {
		secret.Report(rule, "a public document holds a secret", "remove it, and stop using that secret")
	}
	if inline := metadata.Get("jwks"); inline.Exists() {
		inline.Report(must("RFC 7591 §2"), "keys belong at jwks_uri alone", "move them there")
		checkKeys(inline)
	}
	if name := metadata.Get("client_name"); !name.Exists() {
		name.Report(should("RFC 7591 §2"), "it is missing, so a consent page can show only the URL", "add the name that Users know")
	} else {
		name.Text(must("4.1"))
	}
	if grants := metadata.Get("grant_types"); !slices.Contains(grants.Texts(must("RFC 7591 §2")), grantRefresh) {
		grants.Report(should("RFC 7591 §2"), "it does not list "+grantRefresh+", so a general-purpose issuer gives no refresh token", "list every grant that the agent uses")
	}
	return keysURL
}

// checkSameDomain holds a URL to the client ID's domain. §4.1 does not say
// whether a neighbouring host is on it, so that is only a warning.
func checkSameDomain(v reading.Value, home *url.URL, rule reading.Rule) {
	u, err := guard.ParseHTTPS(v.TextOrEmpty())
	if err != nil || home == nil {
		return
	}
	got, want := guard.LowerASCII(u.Hostname()), guard.LowerASCII(home.Hostname())
	if got == want {
		return
	}
	if site, err := publicsuffix.EffectiveTLDPlusOne(want); err == nil && guard.Within(got, site) {
		rule.Level = reading.Should
	}
	v.Mismatch(rule, got, want, "the host of client_id", "use that host, which every Company accepts")
}

func checkRedirectURI(v reading.Value, home *url.URL) {
	rule := must("4.1").Require()
	uri, ok := v.Text(rule)
	if !ok {
		return
	}
	if strings.Contains(uri, "#") {
		v.Report(must("RFC 6749 §3.1.2"), "a redirect URI cannot have a fragment", "remove it")
	}
	if u, err := url.Parse(uri); err == nil {
		if guard.IsLoopbackRedirect(u) {
			return
		}
		if u.Scheme == "http" && guard.LowerASCII(u.Hostname()) == "localhost" {
			v.Report(rule, "a loopback redirect URI has an IP address, not localhost (RFC 8252 §7.3)", "write http://127.0.0.1/ or http://[::1]/")
			return
		}
	}
	v.URL(rule)
	checkSameDomain(v, home, rule)
}

// checkKeys applies §4.1 and §5.2 to a key set. No finding quotes key material.
func checkKeys(set reading.Value) {
	rule, keys := fatal("4.1").Require(), set.Get("keys")
	if set.Get("kty").Exists() {
		checkKey(set) // a lone key, saved in place of its set
	}
	usable, ids := false, map[string]bool{}
	for key := range keys.Items(rule) {
		if !key.Object(rule) {
			continue
		}
		usable = checkKey(key) || usable
		id, ok := key.Get("kid").Text(must("5.2").Require())
		if ok && ids[id] {
			key.Get("kid").Report(should("RFC 7517 §4.5"), "an earlier key is also "+plaintext.Quote(id), "give each key its own kid")
		}
		ids[id] = true
	}
	if keys.Kind() == reading.KindArray && !usable {
		keys.Report(rule, "it has no public key for ES256 or PS384, so no delegation can be verified", "add a P-256 or RSA signing key")
	}
}

// checkKey reports whether a JWK can verify a delegation.
func checkKey(key reading.Value) bool {
	for _, name := range privateMembers {
		if member := key.Get(name); member.Exists() {
			member.Report(fatal("4.1"), "it is part of a private key", "publish only public members; if this was ever served, replace the key")
			return false
		}
	}
	kty, _ := key.Get("kty").Text(must("RFC 7517 §4.1").Require())
	if kty != "EC" && kty != "RSA" {
		return false // it may serve another purpose
	}
	var jwk jose.JSONWebKey
	if err := jwk.UnmarshalJSON(key.Raw()); err != nil {
		key.Report(must("RFC 7518 §6"), "it is not a sound "+kty+" public key", "export it again, in base64url with no padding and at full length")
		return false
	}
	var algorithm string
	switch public := jwk.Key.(type) {
	case *ecdsa.PublicKey:
		if public.Curve != elliptic.P256() {
			return false
		}
		algorithm = "ES256"
	case *rsa.PublicKey:
		if bits := public.N.BitLen(); bits < minRSABits {
			key.Get("n").Report(must("RFC 7518 §3.5"), fmt.Sprintf("the key has %d bits", bits), fmt.Sprintf("use a key of %d bits or more", minRSABits))
			return false
		}
		algorithm = "PS384"
	}
	return (jwk.Use == "" || jwk.Use == "sig") && (jwk.Algorithm == "" || jwk.Algorithm == algorithm)
}
