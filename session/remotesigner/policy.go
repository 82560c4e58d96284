package remotesigner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/jws"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

const (
	defaultClockSkew = 2 * time.Minute

	// A jti of 128 bits takes 22 characters of base64url.
	minIDLength, maxIDLength = 22, 256
)

// A Policy narrows what [NewHandler] signs.
type Policy struct {
	// MaxAssertionLifetime bounds a client assertion's exp less its iat. The
	// default, and the most allowed, is 5 minutes (§4.1). An Identity asks for one.
	MaxAssertionLifetime time.Duration
	// MaxDelegationLifetime bounds a delegation's. The default, and the most
	// allowed, is 24 hours (§5.2). An Identity asks for 4 unless told otherwise.
	MaxDelegationLifetime time.Duration
	// MaxClockSkew is how far a device's clock may be from the server's. It is
	// also how far ahead a device can date a JWT. The default is 2 minutes.
	MaxClockSkew time.Duration
	// Approve, if set, is asked last about each JWT, with the name that
	// Authenticate gave. An error is answered with 403.
	Approve func(ctx context.Context, user string, statement Statement) error
}

// A Statement is what a device wants signed.
type Statement struct {
	// Audience is the issuer that a client assertion is for. It is empty for a
	// delegation, which names no Company.
	Audience string
	// ExpiresAt is the JWT's exp.
	ExpiresAt time.Time
}

// rules are a Policy with its defaults, for one agent.
type rules struct {
	Policy
	clientID string
}

func newRules(clientID string, policy *Policy) (rules, error) {
	r := rules{*cmp.Or(policy, &Policy{}), clientID}
	r.MaxAssertionLifetime = cmp.Or(r.MaxAssertionLifetime, jws.MaxAssertionLifetime)
	r.MaxDelegationLifetime = cmp.Or(r.MaxDelegationLifetime, jws.MaxDelegationLifetime)
	r.MaxClockSkew = cmp.Or(r.MaxClockSkew, defaultClockSkew)
	switch {
	case r.MaxAssertionLifetime < 0 || r.MaxAssertionLifetime > jws.MaxAssertionLifetime:
		return r, fmt.Errorf("MaxAssertionLifetime is %v: give up to %v", r.MaxAssertionLifetime, jws.MaxAssertionLifetime)
	case r.MaxDelegationLifetime < 0 || r.MaxDelegationLifetime > jws.MaxDelegationLifetime:
		return r, fmt.Errorf("MaxDelegationLifetime is %v: give up to %v", r.MaxDelegationLifetime, jws.MaxDelegationLifetime)
	case r.MaxClockSkew < 0:
		return r, errors.New("MaxClockSkew is negative")
	}
	return r, nil
}

// read checks a JWT's signing input. Its errors go to the device and the log,
// so they quote none of it.
func (r rules) read(input, algorithm, keyID string) (Statement, error) {
	encodedHeader, encodedClaims, _ := strings.Cut(input, ".")
	header, claims := decodePart(encodedHeader), decodePart(encodedClaims)
	switch {
	case header == nil || claims == nil:
		return Statement{}, errors.New("signing_input is not a JWT's header and claims")
	case !header.hasExactly("alg", "kid", "typ"):
		return Statement{}, errors.New("the header must have exactly alg, kid and typ")
	case header.text("alg") != algorithm || header.text("kid") != keyID:
		return Statement{}, errors.New("the header's alg and kid must be those of the key")
	case claims.text("iss") != r.clientID:
		return Statement{}, fmt.Errorf("iss must be the client ID %s", r.clientID)
	case len(claims.text("jti")) < minIDLength || len(claims.text("jti")) > maxIDLength:
		return Statement{}, fmt.Errorf("jti must be a string of %d to %d bytes", minIDLength, maxIDLength)
	}
	switch header.text("typ") {
	case jws.AssertionType:
		return r.readAssertion(claims)
	case jws.DelegationType:
		return r.readDelegation(claims)
	}
	return Statement{}, errors.New("typ is neither a client assertion's nor a delegation's")
}

func (r rules) readAssertion(claims object) (Statement, error) {
	if !claims.hasExactly("iss", "sub", "aud", "iat", "exp", "jti") {
		return Statement{}, errors.New("a client assertion must have exactly iss, sub, aud, iat, exp and jti")
	}
	if claims.text("sub") != r.clientID {
		return Statement{}, errors.New("sub must be the client ID")
	}
	if _, err := guard.ParseHTTPS(claims.text("aud")); err != nil {
		return Statement{}, errors.New("aud must be one string, an issuer's HTTPS URL")
	}
	expires, err := r.readTimes(claims, r.MaxAssertionLifetime)
	return Statement{Audience: claims.text("aud"), ExpiresAt: expires}, err
}

func (r rules) readDelegation(claims object) (Statement, error) {
	if !claims.hasExactly("iss", "cnf", "iat", "exp", "jti") {
		return Statement{}, errors.New("a delegation must have exactly iss, cnf, iat, exp and jti")
	}
	confirmation := decodeObject(claims["cnf"])
	members := decodeObject(confirmation["jwk"])
	var jwk jose.JSONWebKey
	if !confirmation.hasExactly("jwk") || !members.hasExactly("kty", "crv", "x", "y") || members.text("crv") != "P-256" || jwk.UnmarshalJSON(confirmation["jwk"]) != nil {
		return Statement{}, errors.New("cnf must hold only a public P-256 jwk")
	}
	expires, err := r.readTimes(claims, r.MaxDelegationLifetime)
	return Statement{ExpiresAt: expires}, err
}

// readTimes returns exp, if the JWT is valid now and for no more than limit.
func (r rules) readTimes(claims object, limit time.Duration) (time.Time, error) {
	issued, issuedOK := claims.time("iat")
	expires, expiresOK := claims.time("exp")
	switch now := time.Now(); {
	case !issuedOK || !expiresOK || !expires.After(issued):
		return time.Time{}, errors.New("iat and exp must be whole seconds, with exp the later")
	case expires.Sub(issued) > limit:
		return time.Time{}, fmt.Errorf("it would last longer than the %v allowed", limit)
	case issued.Sub(now) > r.MaxClockSkew:
		return time.Time{}, errors.New("iat is in the future: check the device's clock")
	case now.Sub(expires) > r.MaxClockSkew:
		return time.Time{}, errors.New("it has expired already: check the device's clock")
	}
	return expires, nil
}

// An object is a JSON object with its members undecoded. A malformed one is nil.
type object map[string]json.RawMessage

// decodePart accepts only what every verifier reads alike: canonical base64url
// of UTF-8 JSON with no repeated name.
func decodePart(encoded string) object {
	text, err := base64url.DecodeString(encoded)
	if err != nil || strings.ContainsAny(encoded, "\r\n") || strictjson.Check(text) != nil {
		return nil
	}
	return decodeObject(text)
}

func decodeObject(text []byte) object {
	var o object
	if json.Unmarshal(text, &o) != nil {
		return nil
	}
	return o
}

func (o object) hasExactly(names ...string) bool {
	for _, name := range names {
		if o[name] == nil {
			return false
		}
	}
	return len(o) == len(names)
}

// text returns a member that is a string, or else "".
func (o object) text(name string) string {
	var s string
	if json.Unmarshal(o[name], &s) != nil {
		return ""
	}
	return s
}

func (o object) time(name string) (time.Time, bool) {
	// 40 bits outlast any JWT, and keep the arithmetic from overflowing.
	seconds, err := strconv.ParseUint(string(o[name]), 10, 40)
	return time.Unix(int64(seconds), 0), err == nil
}
