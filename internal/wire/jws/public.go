package jws

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	_ "crypto/sha512" // SHA-384, for Digest
	"encoding/base64"
	"fmt"
	"reflect"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// The algorithms that an agent's keys sign with. Each type of key has one.
const (
	ES256 = "ES256"
	PS384 = "PS384"
	EdDSA = "EdDSA"
)

// The typ of each kind of JWT that a published key signs.
const (
	AssertionType  = "JWT"
	DelegationType = "poppy-delegation+jwt"
)

// The longest that each may last, from iat to exp (§4.1, §5.2).
const (
	MaxAssertionLifetime  = 5 * time.Minute
	MaxDelegationLifetime = 24 * time.Hour
)

const minRSABits = 2048

// IsNil reports whether a key is nil, or a nil pointer.
func IsNil(v any) bool {
	value := reflect.ValueOf(v)
	return v == nil || value.Kind() == reflect.Pointer && value.IsNil()
}

// Classify returns a public key's algorithm, if it has one here, and what kind
// of key it is.
func Classify(public crypto.PublicKey) (algorithm, kind string) {
	if IsNil(public) {
		return "", "without a public key"
	}
	switch public := public.(type) {
	case *ecdsa.PublicKey:
		if public.Curve == nil || public.X == nil || public.Y == nil { //nolint:staticcheck // only read, as Bytes panics without them
			return "", "an empty ECDSA key"
		}
		if public.Curve != elliptic.P256() {
			return "", "a " + public.Params().Name + " key"
		}
		if _, err := public.Bytes(); err != nil {
			return "", "not a point on P-256"
		}
		return ES256, "a P-256 key"
	case *rsa.PublicKey:
		if public.N == nil {
			return "", "an empty RSA key"
		}
		if bits := public.N.BitLen(); bits < minRSABits {
			return "", fmt.Sprintf("an RSA key of only %d bits", bits)
		}
		return PS384, "an RSA key"
	case ed25519.PublicKey:
		if len(public) != ed25519.PublicKeySize {
			return "", "an Ed25519 key of the wrong length"
		}
		return EdDSA, "an Ed25519 key"
	case crypto.Signer:
		return "", "a private key, where the result of its Public method belongs"
	}
	return "", fmt.Sprintf("a %T", public)
}

// Thumbprint returns a public key's SHA-256 thumbprint (RFC 7638).
func Thumbprint(public crypto.PublicKey) (string, error) {
	sum, err := (&jose.JSONWebKey{Key: public}).Thumbprint(crypto.SHA256)
	if err != nil {
		return "", fmt.Errorf("computing a key's thumbprint: %w", err)
	}
	return base64.RawURLEncoding.EncodeToString(sum), nil
}

// SignerOptions returns what a crypto.Signer needs to sign with algorithm.
func SignerOptions(algorithm string) crypto.SignerOpts {
	switch algorithm {
	case ES256:
		return crypto.SHA256
	case PS384:
		// RFC 7518 §3.5 fixes the salt's length. Go's default is the longest that
		// fits, which strict verifiers refuse.
		return &rsa.PSSOptions{Hash: crypto.SHA384, SaltLength: rsa.PSSSaltLengthEqualsHash}
	}
	return crypto.Hash(0)
}

// Digest returns the hash of message that algorithm signs, or nil if it signs
// the message itself.
func Digest(algorithm string, message []byte) []byte {
	function := SignerOptions(algorithm).HashFunc()
	if function == 0 {
		return nil
	}
	hash := function.New()
	hash.Write(message)
	return hash.Sum(nil)
}

// Verify checks a signature in JOSE's form, under a key that [Classify] accepts.
// Unlike go-jose, it insists on the salt length of RFC 7518 §3.5.
func Verify(public crypto.PublicKey, message, signature []byte) bool {
	switch public := public.(type) {
	case *ecdsa.PublicKey:
		return len(signature) == SignatureSize && ecdsa.VerifyASN1(public, Digest(ES256, message), ToDER([SignatureSize]byte(signature)))
	case *rsa.PublicKey:
		return rsa.VerifyPSS(public, crypto.SHA384, Digest(PS384, message), signature, &rsa.PSSOptions{SaltLength: rsa.PSSSaltLengthEqualsHash}) == nil
	case ed25519.PublicKey:
		return ed25519.Verify(public, message, signature)
	}
	return false
}
