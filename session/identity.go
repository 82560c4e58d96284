package session

import (
	"cmp"
	"context"
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/internal/wire/jws"
)

// assertionLifetime is well within the five minutes of §4.1.
const assertionLifetime = time.Minute

// IdentityConfig describes an agent (§4.1). It prints, logs and marshals without
// its keys.
type IdentityConfig struct {
	// ClientID is the HTTPS URL that serves [Identity.Metadata]. It is required.
	ClientID string
	// Name is shown to Users on consent pages. The default is ClientID's host.
	Name string
	// LogoURI is the HTTPS URL of a logo, shown beside Name. It is optional.
	LogoURI string
	// JWKSURI is the URL, on ClientID's host, that serves [Identity.JWKS]. The
	// default is jwks.json beside ClientID.
	JWKSURI string
	// Keys sign client assertions and delegations. Each is P-256, or RSA of 2048
	// bits or more, and may be a [ContextSigner]. At least one is required.
	Keys []crypto.Signer
	// PublishedKeys are listed in the JWKS but never sign: a new key before it
	// is used, and an old one until all that it signed has expired.
	PublishedKeys []crypto.PublicKey
	// RedirectURIs are where Direct Sign-In may return. Each is HTTPS on
	// ClientID's host, or HTTP on a loopback address, where any port matches.
	// The default is http://127.0.0.1/callback, as some issuers refuse a client
	// that lists none, even for Device Sign-In.
	RedirectURIs []string
	// GrantTypes are the OAuth grants that the agent uses. The default is
	// refresh_token and the grants of Direct, Device and Mediated Sign-In.
	GrantTypes []string
	// UserAgent is the User-Agent of a request that has none of its own. It must say
	// nothing of a User. The default is "poppy-go (+ClientID)".
	UserAgent string
}

// shownIdentityConfig is an IdentityConfig with its keys only counted.
type shownIdentityConfig struct {
	ClientID, Name, LogoURI, JWKSURI string
	Keys, PublishedKeys              int
	RedirectURIs, GrantTypes         []string
}

func (c IdentityConfig) shown() shownIdentityConfig {
	return shownIdentityConfig{c.ClientID, c.Name, c.LogoURI, c.JWKSURI, len(c.Keys), len(c.PublishedKeys), c.RedirectURIs, c.GrantTypes}
}

// Format prints c with a count in place of each list of keys.
func (c IdentityConfig) Format(f fmt.State, _ rune) { _, _ = fmt.Fprintf(f, "%+v", c.shown()) }

// LogValue returns c with a count in place of each list of keys.
func (c IdentityConfig) LogValue() slog.Value { return slog.AnyValue(c.shown()) }

// MarshalJSON encodes c with a count in place of each list of keys.
func (c IdentityConfig) MarshalJSON() ([]byte, error) { return json.Marshal(c.shown()) }

// An Identity is an agent as Companies know it: a client ID, the documents
// behind it, and the keys that speak for it. It is safe for concurrent use.
type Identity struct {
	client         clientMetadata
	keys           keySet
	signers        []*key
	metadata, jwks []byte
	userAgent      string
}

// NewIdentity checks config against §4.1 and builds the agent's documents.
func NewIdentity(config IdentityConfig) (*Identity, error) {
	id, err := newIdentity(config)
	if err != nil {
		return nil, fmt.Errorf("agent identity: %w", err)
	}
	return id, nil
}

func newIdentity(config IdentityConfig) (*Identity, error) {
	client, err := newClientMetadata(config)
	if err != nil {
		return nil, err
	}
	id := &Identity{
		client: client,
		keys:   keySet{algorithms: []string{jws.ES256, jws.PS384}, wanted: "a P-256 key, or an RSA key of 2048 bits or more"},
	}
	id.userAgent = cmp.Or(strings.Trim(config.UserAgent, " \t"), headers.UserAgent(client.ClientID))
	if !httpguts.ValidHeaderFieldValue(id.userAgent) {
		return nil, fmt.Errorf("the UserAgent %q cannot be sent in a header", id.userAgent)
	}
	if len(config.Keys) == 0 {
		return nil, fmt.Errorf("there are no Keys: give %s", id.keys.wanted)
	}
	for i, signer := range config.Keys {
		if err := id.keys.addSigner(fmt.Sprintf("Keys[%d]", i), signer); err != nil {
			return nil, err
		}
	}
	id.signers = slices.Clone(id.keys.keys)
	for i, public := range config.PublishedKeys {
		if err := id.keys.addPublic(fmt.Sprintf("PublishedKeys[%d]", i), public); err != nil {
			return nil, err
		}
	}
	if _, id.jwks, err = id.keys.jwks(); err != nil {
		return nil, err
	}
	if id.metadata, err = document(client); err != nil {
		return nil, err
	}
	return id, nil
}

// ClientID returns the agent's client_id.
func (id *Identity) ClientID() string { return id.client.ClientID }

// UserAgent returns the User-Agent header of the agent's requests.
func (id *Identity) UserAgent() string { return id.userAgent }

// JWKSURI returns the URL that must serve [Identity.JWKS].
func (id *Identity) JWKSURI() string { return id.client.JWKSURI }

// RedirectURIs returns the published redirect URIs. There is at least one.
func (id *Identity) RedirectURIs() []string { return slices.Clone(id.client.RedirectURIs) }

// Metadata returns the client metadata document. Serve it at the client ID, as
// application/json and without a redirect.
func (id *Identity) Metadata() []byte { return slices.Clone(id.metadata) }

// JWKS returns the public keys. Each kid is the key's thumbprint (RFC 7638).
func (id *Identity) JWKS() []byte { return slices.Clone(id.jwks) }

// Signers returns the signing keys, for a remote signer that has checked a JWT
// written elsewhere. Each signs [SignRequest.Message], whatever that says, and
// returns the signature in JOSE's form.
func (id *Identity) Signers() []ContextSigner {
	signers := make([]ContextSigner, len(id.signers))
	for i, k := range id.signers {
		signers[i] = ExternalKey(k.public, func(ctx context.Context, req SignRequest) ([]byte, error) {
			if req.Message.IsZero() {
				return nil, errors.New("an Identity's key needs the whole message: call SignContext")
			}
			return k.sign(ctx, []byte(req.Message.Reveal()))
		})
	}
	return signers
}

// String returns the client ID.
func (id *Identity) String() string { return id.client.ClientID }

// Assertion returns a new client assertion for the issuer named by audience. It
// is good for one request within 60 seconds (§4.1).
//
// algorithms is the issuer's token_endpoint_auth_signing_alg_values_supported.
// The first key whose algorithm is listed signs. Failing that the first key
// does, since every Company must accept both algorithms whatever it lists.
func (id *Identity) Assertion(ctx context.Context, audience string, algorithms []string) (Secret, error) {
	if audience == "" {
		return Secret{}, errors.New("a client assertion needs the issuer as its audience")
	}
	now := time.Now()
	assertion, err := id.signerFor(algorithms...).signJWT(ctx, jws.AssertionType, struct {
		Issuer   string `json:"iss"`
		Subject  string `json:"sub"`
		Audience string `json:"aud"`
		IssuedAt int64  `json:"iat"`
		Expires  int64  `json:"exp"`
		ID       string `json:"jti"`
	}{id.ClientID(), id.ClientID(), audience, now.Unix(), now.Add(assertionLifetime).Unix(), NewID()})
	if err != nil {
		return Secret{}, fmt.Errorf("making a client assertion: %w", err)
	}
	return NewSecret(assertion), nil
}

// signerFor returns the first key with one of algorithms, or else the first key.
func (id *Identity) signerFor(algorithms ...string) *key {
	i := slices.IndexFunc(id.signers, func(k *key) bool { return slices.Contains(algorithms, k.algorithm) })
	return id.signers[max(i, 0)]
}

// orDefault returns value without surrounding space, or fallback if that is empty.
func orDefault(value, fallback string) string { return cmp.Or(strings.TrimSpace(value), fallback) }
