package session

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"encoding/asn1"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"reflect"
	"slices"

	"github.com/go-jose/go-jose/v4"

	"github.com/poppygo/poppy-go/internal/jws"
)

const (
	es256 = "ES256"
	ps384 = "PS384"
	edDSA = "EdDSA"

	minRSABits = 2048
)

var (
	errNoSignFunc     = errors.New("ExternalKey was given no function to sign with")
	errOtherAlgorithm = errors.New("an external key signs only ES256, PS384 or EdDSA, according to its type")
	errBadSignature   = errors.New("its signature does not verify under its public key: check that the two belong together and, for RSA, that it signs PSS with SHA-384 and a 48-byte salt")
)

// A key is one of the agent's published keys.
type key struct {
	name      string // where it was configured, such as "Keys[1]"
	id        string // its thumbprint
	algorithm string
	public    crypto.PublicKey
	// sign returns a signature in JOSE's form. It is nil for a key that is only
	// published. Inside a closure, the private key is out of fmt's reach.
	sign func(ctx context.Context, message []byte) ([]byte, error)
}

// A keySet gathers the keys of one JWKS, and refuses those that cannot be in it.
type keySet struct {
	algorithms []string
	wanted     string // the same, in words
	keys       []*key
}

func (s *keySet) addSigner(name string, signer crypto.Signer) error {
	if isNil(signer) {
		return fmt.Errorf("%s is nil: give %s", name, s.wanted)
	}
	if incomplete(signer) {
		return fmt.Errorf("%s is not a complete private key: give %s", name, s.wanted)
	}
	if err := s.addPublic(name, signer.Public()); err != nil {
		return err
	}
	k := s.keys[len(s.keys)-1]
	k.sign = func(ctx context.Context, message []byte) ([]byte, error) {
		signature, err := k.signWith(ctx, signer, message)
		if err != nil {
			return nil, fmt.Errorf("signing with %s: %w", name, err)
		}
		return signature, nil
	}
	return nil
}

func (s *keySet) addPublic(name string, public crypto.PublicKey) error {
	algorithm, kind := classify(public)
	if !slices.Contains(s.algorithms, algorithm) {
		return fmt.Errorf("%s is %s: give %s", name, kind, s.wanted)
	}
	id, err := thumbprint(public)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if same := s.find(id); same != nil {
		return fmt.Errorf("%s is the same key as %s: list each key once", name, same.name)
	}
	s.keys = append(s.keys, &key{name: name, id: id, algorithm: algorithm, public: public})
	return nil
}

func (s *keySet) find(id string) *key {
	if i := slices.IndexFunc(s.keys, func(k *key) bool { return k.id == id }); i >= 0 {
		return s.keys[i]
	}
	return nil
}

// jwks returns the public keys, one by one and as a JWKS.
func (s *keySet) jwks() (each []json.RawMessage, set []byte, err error) {
	for _, k := range s.keys {
		jwk, err := k.jwk().MarshalJSON()
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", k.name, err)
		}
		each = append(each, jwk)
	}
	set, err = document(map[string][]json.RawMessage{"keys": each})
	return each, set, err
}

// document encodes a JSON document that people will read too.
func document(v any) ([]byte, error) {
	text, err := json.MarshalIndent(v, "", "  ")
	return append(text, '\n'), err
}

func isNil(v any) bool {
	value := reflect.ValueOf(v)
	return v == nil || value.Kind() == reflect.Pointer && value.IsNil()
}

// incomplete reports whether using one of the standard library's keys would panic.
func incomplete(signer crypto.Signer) bool {
	switch signer := signer.(type) {
	case ed25519.PrivateKey:
		return len(signer) != ed25519.PrivateKeySize
	case *ed25519.PrivateKey:
		return len(*signer) != ed25519.PrivateKeySize
	case *ecdsa.PrivateKey:
		return signer.D == nil //nolint:staticcheck // only read, as Bytes panics without it
	case *rsa.PrivateKey:
		return signer.D == nil
	}
	return false
}

// classify returns a public key's algorithm, if it has one here, and what kind
// of key it is.
func classify(public crypto.PublicKey) (algorithm, kind string) {
	if isNil(public) {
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
		return es256, "a P-256 key"
	case *rsa.PublicKey:
		if public.N == nil {
			return "", "an empty RSA key"
		}
		if bits := public.N.BitLen(); bits < minRSABits {
			return "", fmt.Sprintf("an RSA key of only %d bits", bits)
		}
		return ps384, "an RSA key"
	case ed25519.PublicKey:
		if len(public) != ed25519.PublicKeySize {
			return "", "an Ed25519 key of the wrong length"
		}
		return edDSA, "an Ed25519 key"
	case crypto.Signer:
		return "", "a private key, where the result of its Public method belongs"
	}
	return "", fmt.Sprintf("a %T", public)
}

// thumbprint returns a public key's SHA-256 thumbprint (RFC 7638).
func thumbprint(public crypto.PublicKey) (string, error) {
	sum, err := (&jose.JSONWebKey{Key: public}).Thumbprint(crypto.SHA256)
	if err != nil {
		return "", fmt.Errorf("computing a key's thumbprint: %w", err)
	}
	return base64.RawURLEncoding.EncodeToString(sum), nil
}

func (k *key) jwk() *jose.JSONWebKey {
	return &jose.JSONWebKey{Key: k.public, KeyID: k.id, Algorithm: k.algorithm, Use: "sig"}
}

func signerOptions(algorithm string) crypto.SignerOpts {
	switch algorithm {
	case es256:
		return crypto.SHA256
	case ps384:
		// RFC 7518 §3.5 fixes the salt's length. Go's default is the longest that
		// fits, which strict verifiers refuse.
		return &rsa.PSSOptions{Hash: crypto.SHA384, SaltLength: rsa.PSSSaltLengthEqualsHash}
	}
	return crypto.Hash(0)
}

func (k *key) signWith(ctx context.Context, signer crypto.Signer, message []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	options := signerOptions(k.algorithm)
	var digest []byte
	signed := message
	if options.HashFunc() != 0 {
		hash := options.HashFunc().New()
		hash.Write(message)
		digest = hash.Sum(nil)
		signed = digest
	}

	var signature []byte
	var err error
	if external, ok := signer.(ContextSigner); ok {
		signature, err = external.SignContext(ctx, SignRequest{
			Algorithm: k.algorithm, Message: NewSecret(string(message)), Digest: slices.Clone(digest), Options: signerOptions(k.algorithm),
		})
	} else {
		signature, err = crypto.SignMessage(signer, rand.Reader, message, options)
	}
	if err != nil {
		return nil, err
	}
	if k.algorithm == es256 {
		if converted, ok := jws.FromDER(signature); ok {
			signature = converted[:]
		}
	}

	switch signer.(type) {
	case *ecdsa.PrivateKey, *rsa.PrivateKey, ed25519.PrivateKey:
		return signature, nil
	}
	// A KMS that is set up wrongly would otherwise show only as a Company's
	// refusal, which gives no reason.
	if !k.verifies(signed, signature) {
		return nil, errBadSignature
	}
	return signature, nil
}

// verifies checks a signature in JOSE's form over a digest or, for EdDSA, a message.
func (k *key) verifies(signed, signature []byte) bool {
	switch public := k.public.(type) {
	case *ecdsa.PublicKey:
		der, err := toDER(signature)
		return err == nil && len(signature) == jws.SignatureSize && ecdsa.VerifyASN1(public, signed, der)
	case *rsa.PublicKey:
		return rsa.VerifyPSS(public, crypto.SHA384, signed, signature, &rsa.PSSOptions{SaltLength: rsa.PSSSaltLengthEqualsHash}) == nil
	case ed25519.PublicKey:
		return ed25519.Verify(public, signed, signature)
	}
	return false
}

// toDER returns a P-256 signature, given in either form, in ASN.1.
func toDER(signature []byte) ([]byte, error) {
	if _, isDER := jws.FromDER(signature); isDER {
		return signature, nil
	}
	if len(signature) != jws.SignatureSize {
		return nil, errBadSignature
	}
	const half = jws.SignatureSize / 2
	return asn1.Marshal(struct{ R, S *big.Int }{new(big.Int).SetBytes(signature[:half]), new(big.Int).SetBytes(signature[half:])})
}

// signJWT returns a compact JWT of the given type.
func (k *key) signJWT(ctx context.Context, typ string, claims any) (string, error) {
	payload, err := json.Marshal(claims)
	if err != nil {
		return "", err
	}
	signer, err := jose.NewSigner(
		jose.SigningKey{Algorithm: jose.SignatureAlgorithm(k.algorithm), Key: joseSigner{k, func(message []byte) ([]byte, error) { return k.sign(ctx, message) }}},
		new(jose.SignerOptions).WithType(jose.ContentType(typ)))
	if err != nil {
		return "", err
	}
	signed, err := signer.Sign(payload)
	if err != nil {
		return "", err
	}
	return signed.CompactSerialize()
}

// joseSigner is a [jose.OpaqueSigner] for one call, since that interface takes
// no context.
type joseSigner struct {
	key  *key
	sign func(message []byte) ([]byte, error)
}

func (s joseSigner) Public() *jose.JSONWebKey { return s.key.jwk() }

func (s joseSigner) Algs() []jose.SignatureAlgorithm {
	return []jose.SignatureAlgorithm{jose.SignatureAlgorithm(s.key.algorithm)}
}

func (s joseSigner) SignPayload(message []byte, _ jose.SignatureAlgorithm) ([]byte, error) {
	return s.sign(message)
}
