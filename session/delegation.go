package session

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"time"
	"unicode/utf8"

	"github.com/poppygo/poppy-go/internal/wire/jws"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/go-jose/go-jose/v4"
)

const (
	sessionType = "poppy-session+jwt"

	defaultDelegationLifetime = 4 * time.Hour
	minDelegationLifetime     = time.Minute
)

// ErrDelegationExpired means that a delegation can sign no more. Make another
// with [Identity.Delegate]; the Session carries on under it.
var ErrDelegationExpired = problem.Application.New("the delegation has expired")

// DelegationOptions adjust [Identity.Delegate].
type DelegationOptions struct {
	// Lifetime is the time from iat to exp, from a minute to 24 hours. The
	// default is 4 hours. Up to a quarter of it has passed already, because iat
	// is rounded down. A delegation cannot be recalled, so keep it short (§10.7).
	Lifetime time.Duration
	// PreferES256 has the first P-256 key sign, if there is one, for Companies
	// that may refuse PS384. By default the first key signs.
	PreferES256 bool
}

// A Delegation is a short-lived key for one User ID, and the agent's signed
// statement that the key speaks for it (§5.2). It is safe for concurrent use.
type Delegation struct {
	clientID, userID         string
	userAgent                string
	issued, expires, renewAt int64
	// encoder's header holds the signed statement. One copy serves every Session.
	encoder *jws.Encoder
}

// delegationClaims say nothing of the User or the Company, so whoever signs
// them learns of neither (§5.2).
type delegationClaims struct {
	Issuer       string `json:"iss"`
	Confirmation struct {
		Key jose.JSONWebKey `json:"jwk"`
	} `json:"cnf"`
	IssuedAt int64  `json:"iat"`
	Expires  int64  `json:"exp"`
	ID       string `json:"jti"`
}

type sessionHeader struct {
	Type       string `json:"typ"`
	Algorithm  string `json:"alg"`
	KeyID      string `json:"kid"`
	Delegation string `json:"poppy_dlg"`
}

// Delegate makes a new key for userID, which is the User's ID at one Company,
// and signs a delegation to it. opts may be nil.
func (id *Identity) Delegate(ctx context.Context, userID string, opts *DelegationOptions) (*Delegation, error) {
	if userID == "" || !utf8.ValidString(userID) {
		return nil, errors.New("a delegation needs a User ID, in UTF-8: make one with NewID")
	}
	opts = cmp.Or(opts, &DelegationOptions{})
	lifetime := cmp.Or(opts.Lifetime, defaultDelegationLifetime)
	if lifetime < minDelegationLifetime || lifetime > jws.MaxDelegationLifetime {
		return nil, fmt.Errorf("a delegation cannot last %v: give a Lifetime from %v to %v", lifetime, minDelegationLifetime, jws.MaxDelegationLifetime)
	}
	signer := id.signerFor()
	if opts.PreferES256 {
		signer = id.signerFor(jws.ES256)
	}
	private, err := jws.GenerateKey()
	if err != nil {
		return nil, err
	}

	// An exact time would let Companies match up the delegations that one User
	// was given together.
	issued := time.Now().Truncate(min(time.Hour, (lifetime / 4).Truncate(time.Second)))
	claims := delegationClaims{Issuer: id.ClientID(), IssuedAt: issued.Unix(), Expires: issued.Add(lifetime).Unix(), ID: NewID()}
	claims.Confirmation.Key.Key = &private.PublicKey
	token, err := signer.signJWT(ctx, jws.DelegationType, claims)
	if err != nil {
		return nil, fmt.Errorf("making a delegation: %w", err)
	}
	return id.newDelegation(userID, private, token, claims)
}

func (id *Identity) newDelegation(userID string, private *ecdsa.PrivateKey, token string, claims delegationClaims) (*Delegation, error) {
	kid, err := jws.Thumbprint(&private.PublicKey)
	if err != nil {
		return nil, err
	}
	encoder, err := jws.NewEncoder(private, sessionHeader{sessionType, jws.ES256, kid, token})
	if err != nil {
		return nil, err
	}
	// Delegations made in the same hour expire together. Spreading their renewal
	// by the key spares the signer a rush, and every instance gets the same time.
	quarter := max((claims.Expires-claims.IssuedAt)/4, 1)
	renewAt := claims.Expires - quarter - int64(crc32.ChecksumIEEE([]byte(kid)))%quarter
	return &Delegation{clientID: id.ClientID(), userAgent: id.userAgent, userID: userID, issued: claims.IssuedAt, expires: claims.Expires, renewAt: renewAt, encoder: encoder}, nil
}

// UserID returns the only User ID that the key may serve.
func (d *Delegation) UserID() string { return d.userID }

// IssuedAt returns its iat, before which Companies refuse it. That is ahead only
// in one that was made by a faster clock, and imported.
func (d *Delegation) IssuedAt() time.Time { return time.Unix(d.issued, 0) }

// ExpiresAt returns when the key can sign no more.
func (d *Delegation) ExpiresAt() time.Time { return time.Unix(d.expires, 0) }

// RenewAt returns when to replace the delegation: a moment in the third quarter
// of its life, which leaves time to try again if the signer is unreachable.
func (d *Delegation) RenewAt() time.Time { return time.Unix(d.renewAt, 0) }

// String says when the delegation expires, and nothing of its User or key.
func (d *Delegation) String() string {
	return "delegation until " + d.ExpiresAt().UTC().Format(time.RFC3339)
}

type exportedDelegation struct {
	UserID     string `json:"user_id"`
	Key        string `json:"key"`
	Delegation string `json:"delegation"`
}

// Export returns the delegation with its private key, for [Identity.ImportDelegation].
func (d *Delegation) Export() Secret {
	// Neither step can fail: the header is our own, and these are plain strings.
	var header sessionHeader
	_ = json.Unmarshal(d.encoder.Header(), &header)
	text, _ := json.Marshal(exportedDelegation{d.userID, jws.ExportKey(d.encoder.Key()), header.Delegation})
	return NewSecret(string(text))
}

// ImportDelegation reverses [Delegation.Export]. It fails if the delegation is
// another client ID's, or was signed by a key that is no longer published:
// Companies would refuse it, so make a new one. One that has merely expired is
// returned, and refuses to sign.
func (id *Identity) ImportDelegation(exported Secret) (*Delegation, error) {
	d, err := id.importDelegation(exported)
	if err != nil {
		return nil, fmt.Errorf("importing a delegation: %w", err)
	}
	return d, nil
}

func (id *Identity) importDelegation(exported Secret) (*Delegation, error) {
	// The parsers' own errors are dropped, as they can quote the secret.
	errMalformed := errors.New("it is not what Delegation.Export returns")
	var stored exportedDelegation
	if json.Unmarshal([]byte(exported.Reveal()), &stored) != nil || stored.UserID == "" {
		return nil, errMalformed
	}
	private, err := jws.ImportKey(stored.Key)
	if err != nil {
		return nil, err
	}
	signed, err := jose.ParseSignedCompact(stored.Delegation, []jose.SignatureAlgorithm{jose.ES256, jose.PS384})
	if err != nil {
		return nil, errMalformed
	}
	header := signed.Signatures[0].Protected
	signer := id.keys.find(header.KeyID)
	if signer == nil {
		return nil, errors.New("the key that signed it is no longer published")
	}
	payload, err := signed.Verify(signer.public)
	if err != nil {
		return nil, fmt.Errorf("its signature does not verify under %s", signer.name)
	}
	var claims delegationClaims
	if json.Unmarshal(payload, &claims) != nil || header.ExtraHeaders[jose.HeaderType] != jws.DelegationType {
		return nil, errMalformed
	}
	if claims.Issuer != id.ClientID() {
		return nil, fmt.Errorf("it is for the client ID %q, not %q", claims.Issuer, id.ClientID())
	}
	if !private.PublicKey.Equal(claims.Confirmation.Key.Key) {
		return nil, errors.New("it delegates to another key than the one stored with it")
	}
	return id.newDelegation(stored.UserID, private, stored.Delegation, claims)
}
