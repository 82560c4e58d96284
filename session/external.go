package session

import (
	"context"
	"crypto"
	"crypto/rsa"
	"io"

	"github.com/poppygo/poppy-go/internal/wire/jws"
)

// A ContextSigner is a key that is held elsewhere, as in a KMS or by a remote
// signer. Wherever this package takes a [crypto.Signer], one that is also a
// ContextSigner is called through SignContext. [ExternalKey] makes one from a
// function.
type ContextSigner interface {
	crypto.Signer
	// SignContext returns the signature of req. An ECDSA signature may be in
	// ASN.1 or be R and S at 32 bytes each, as services differ. The caller
	// verifies it. SignContext must be safe for concurrent use.
	SignContext(ctx context.Context, req SignRequest) ([]byte, error)
}

// A SignRequest is one thing to be signed, both whole and hashed. Use whichever
// the signing service takes.
type SignRequest struct {
	// Algorithm follows from the key: "ES256" for P-256, "PS384" for RSA (PSS
	// with SHA-384 and a 48-byte salt), and "EdDSA" for Ed25519.
	Algorithm string
	// Message is the whole signing input. For a JWT it is the encoded header, a
	// dot and the encoded claims.
	Message Secret
	// Digest is the hash of Message by the algorithm's hash function. It is nil
	// for EdDSA, which signs Message itself.
	Digest []byte
	// Options is what [crypto.Signer.Sign] would be given.
	Options crypto.SignerOpts
}

// ExternalKey returns the key whose public half is public, and whose signatures
// come from sign. See [ContextSigner] for what sign must do.
//
// The key's plain Sign method calls sign with a background context and, as it
// is given only a digest, with no Message unless the key is Ed25519.
func ExternalKey(public crypto.PublicKey, sign func(context.Context, SignRequest) ([]byte, error)) ContextSigner {
	return &externalKey{public: public, sign: sign}
}

type externalKey struct {
	public crypto.PublicKey
	sign   func(context.Context, SignRequest) ([]byte, error)
}

func (k *externalKey) Public() crypto.PublicKey { return k.public }

func (k *externalKey) SignContext(ctx context.Context, req SignRequest) ([]byte, error) {
	if k.sign == nil {
		return nil, errNoSignFunc
	}
	return k.sign(ctx, req)
}

func (k *externalKey) Sign(_ io.Reader, digest []byte, opts crypto.SignerOpts) ([]byte, error) {
	algorithm, _ := jws.Classify(k.public)
	if algorithm == "" || !sameOptions(opts, jws.SignerOptions(algorithm)) {
		return nil, errOtherAlgorithm
	}
	req := SignRequest{Algorithm: algorithm, Digest: digest, Options: opts}
	if algorithm == jws.EdDSA {
		req.Message, req.Digest = NewSecret(string(digest)), nil
	}
	signature, err := k.SignContext(context.Background(), req)
	if err != nil {
		return nil, err
	}
	if _, isDER := jws.FromDER(signature); algorithm == jws.ES256 && !isDER && len(signature) == jws.SignatureSize {
		return jws.ToDER([jws.SignatureSize]byte(signature)), nil
	}
	return signature, nil
}

// sameOptions reports whether a caller's options ask for what ours do.
func sameOptions(theirs, ours crypto.SignerOpts) bool {
	if theirs == nil || theirs.HashFunc() != ours.HashFunc() {
		return false
	}
	_, theirsPSS := theirs.(*rsa.PSSOptions)
	_, oursPSS := ours.(*rsa.PSSOptions)
	return theirsPSS == oursPSS
}
