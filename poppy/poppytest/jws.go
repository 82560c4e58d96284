package poppytest

import (
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const (
	// clockWindow is how far a JWT's iat may be from the Company's clock.
	clockWindow = time.Minute
	// minRandomID is the shortest jti or sid that can pass for unguessable.
	minRandomID = 16
)

var base64url = base64.RawURLEncoding

// claims are those of every kind of JWT that an agent signs. An aud that is an
// array does not decode, as §4.1 and §5.2 want one string.
type claims struct {
	Issuer    string  `json:"iss"`
	Subject   string  `json:"sub"`
	Audience  string  `json:"aud"`
	SessionID string  `json:"sid"`
	AgentID   string  `json:"agent_id"`
	HTM       string  `json:"htm"`
	HTU       string  `json:"htu"`
	IssuedAt  int64   `json:"iat"`
	Expires   int64   `json:"exp"`
	ID        string  `json:"jti"`
	TokenHash *string `json:"ath"`
	Nonce     string  `json:"nonce"`
	Confirm   struct {
		Key *jose.JSONWebKey `json:"jwk"`
	} `json:"cnf"`
}

// A jwt is parsed, and not to be trusted until verify succeeds.
type jwt struct {
	claims
	header jose.Header
	raw    string
	signed *jose.JSONWebSignature
}

// parseJWT reads a compact JWS whose typ is typ, unless that is empty.
func parseJWT(raw, typ string, algorithms ...jose.SignatureAlgorithm) (*jwt, error) {
	signed, err := jose.ParseSignedCompact(raw, algorithms)
	if err != nil {
		return nil, fmt.Errorf("is not a JWS signed with %v: %w", algorithms, err)
	}
	t := &jwt{raw: raw, signed: signed, header: signed.Signatures[0].Protected}
	if got := t.header.ExtraHeaders[jose.HeaderType]; typ != "" && got != typ {
		return nil, fmt.Errorf("has the typ %v, not %s", got, typ)
	}
	if err := json.Unmarshal(signed.UnsafePayloadWithoutVerification(), &t.claims); err != nil {
		return nil, fmt.Errorf("has malformed claims: %w", err)
	}
	if len(t.ID) < minRandomID {
		return nil, errors.New("has no jti, or one short enough to guess")
	}
	if t.IssuedAt <= 0 {
		return nil, errors.New("has no iat")
	}
	return t, nil
}

func (t *jwt) verify(key *jose.JSONWebKey) error {
	if _, err := t.signed.Verify(key.Key); err != nil {
		return errors.New("has a wrong signature")
	}
	// go-jose accepts any salt length; RFC 7518 §3.5 and other verifiers do not.
	if public, ok := key.Key.(*rsa.PublicKey); ok && t.header.Algorithm == string(jose.PS384) {
		digest := sha512.Sum384([]byte(t.raw[:strings.LastIndex(t.raw, ".")]))
		opts := &rsa.PSSOptions{SaltLength: rsa.PSSSaltLengthEqualsHash}
		if rsa.VerifyPSS(public, crypto.SHA384, digest[:], t.signed.Signatures[0].Signature, opts) != nil {
			return errors.New("has a PS384 signature whose salt is not 48 bytes long")
		}
	}
	return nil
}

// errSkewed is a refusal for which the Company's own clock is to blame.
var errSkewed = errors.New("is not valid at this time")

// errStale is a refusal of what was right by the Company's earlier documents.
var errStale = errors.New("follows a version that is no longer served")

// checkTime passes a JWT that is valid by the Company's clock.
func (x *exchange) checkTime(valid func(now time.Time) bool) error {
	switch {
	case valid(x.arrived.Add(x.skew)):
		return nil
	case valid(x.arrived):
		return errSkewed
	}
	return errors.New("has expired, or has an iat that is too far from now")
}

// checkBinding checks that a Session JWT or proof was made just now, for this
// request and for token, which may be empty.
func (x *exchange) checkBinding(t *jwt, token string) error {
	htu, err := url.Parse(t.HTU)
	switch {
	case t.HTM != x.r.Method:
		return fmt.Errorf("has the htm %q", t.HTM)
	case err != nil || strings.ContainsAny(t.HTU, "?#") || htu.User != nil:
		return errors.New("has an htu that is malformed, or has a query or fragment")
	case htu.Scheme+"://"+strings.TrimSuffix(strings.ToLower(htu.Host), ":443")+"/"+strings.TrimPrefix(htu.EscapedPath(), "/") != x.target():
		return fmt.Errorf("has the htu %q", t.HTU)
	case token == "" && t.TokenHash != nil:
		return errors.New("has an ath, but the request has no token")
	case token != "" && (t.TokenHash == nil || *t.TokenHash != digest(token)):
		return errors.New("has no ath that matches the token")
	}
	return x.checkTime(func(now time.Time) bool { return now.Sub(time.Unix(t.IssuedAt, 0)).Abs() <= clockWindow })
}

// rejectJWT refuses with f for err, which is a violation unless the Company caused it.
func (x *exchange) rejectJWT(rule Rule, f *refusal, what string, err error) *refusal {
	f.description = what + " " + err.Error()
	if errors.Is(err, errSkewed) || errors.Is(err, errStale) {
		return f
	}
	if broken, ok := errors.AsType[*agentError](err); ok {
		rule = broken.rule
	}
	return x.reject(rule, f)
}

// peekClaims returns what it can read of a JWT, unverified.
func peekClaims(raw string) (c claims) {
	if parts := strings.Split(raw, "."); len(parts) == 3 {
		payload, _ := base64url.DecodeString(parts[1])
		_ = json.Unmarshal(payload, &c)
	}
	return c
}

// digest is the hash of ath and of PKCE's S256.
func digest(s string) string {
	sum := sha256.Sum256([]byte(s))
	return base64url.EncodeToString(sum[:])
}

func thumbprint(key *jose.JSONWebKey) string {
	sum, _ := key.Thumbprint(crypto.SHA256)
	return base64url.EncodeToString(sum)
}

// A seenIDs remembers each jti for between one and two periods.
type seenIDs struct {
	period       time.Duration
	since        time.Time
	young, older map[[16]byte]struct{}
}

// spend reports whether the jti is new.
func (s *seenIDs) spend(jti string, now time.Time) bool {
	if s.young == nil || now.Sub(s.since) > s.period {
		s.older, s.young, s.since = s.young, map[[16]byte]struct{}{}, now
	}
	sum := sha256.Sum256([]byte(jti))
	key := [16]byte(sum[:16])
	_, inYoung := s.young[key]
	_, inOlder := s.older[key]
	s.young[key] = struct{}{}
	return !inYoung && !inOlder
}
