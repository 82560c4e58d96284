package session

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/go-jose/go-jose/v4"

	"github.com/poppygo/poppy-go/internal/wire/jws"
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
	if jws.IsNil(signer) {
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
	algorithm, kind := jws.Classify(public)
	if !slices.Contains(s.algorithms, algorithm) {
		return fmt.Errorf("%s is %s: give %s", name, kind, s.wanted)
	}
	id, err := jws.Thumbprint(public)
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

func (k *key) jwk() *jose.JSONWebKey {
	return &jose.JSONWebKey{Key: k.public, KeyID: k.id, Algorithm: k.algorithm, Use: "sig"}
}

func (k *key) signWith(ctx context.Context, signer crypto.Signer, message []byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	options := jws.SignerOptions(k.algorithm)
	var signature []byte
	var err error
	if external, ok := signer.(ContextSigner); ok {
		signature, err = external.SignContext(ctx, SignRequest{
			Algorithm: k.algorithm, Message: NewSecret(string(message)), Digest: jws.Digest(k.algorithm, message), Options: options,
		})
	} else {
		signature, err = crypto.SignMessage(signer, rand.Reader, message, options)
	}
	if err != nil {
		return nil, err
	}
	if k.algorithm == jws.ES256 {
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
	if !jws.Verify(k.public, message, signature) {
		return nil, errBadSignature
	}
	return signature, nil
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
