// Package jws writes the two ES256 tokens that every request may need, Session
// JWTs and DPoP proofs, for little more than the cost of the signature.
//
// A general JOSE library encodes the header again for each token, and a Session
// JWT's header holds a whole delegation. An [Encoder] encodes and hashes its
// header once, and builds each token in a reused buffer.
//
// The package also holds the rules for keys and signatures that package session
// and the remote signer share.
package jws

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"encoding"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"strconv"
	"sync"
	"time"
)

// An Encoder signs tokens that share a key and a header. It is safe for
// concurrent use.
type Encoder struct {
	key *ecdsa.PrivateKey
	// prefix is the encoded header and its dot. It is a pointer so that fmt,
	// reaching it through a public value, prints only an address.
	prefix *string
	// hashed is the state of SHA-256 after prefix.
	hashed []byte
}

// NewEncoder returns an Encoder for a P-256 key and a JOSE header, which is
// written as JSON and must name the algorithm ES256.
func NewEncoder(key *ecdsa.PrivateKey, header any) (*Encoder, error) {
	text, err := json.Marshal(header)
	if err != nil {
		return nil, fmt.Errorf("encoding a JOSE header: %w", err)
	}
	prefix := append(base64.RawURLEncoding.AppendEncode(nil, text), '.')
	digest := newHash()
	digest.Write(prefix)
	hashed, err := digest.MarshalBinary()
	if err != nil {
		return nil, fmt.Errorf("hashing a JOSE header: %w", err)
	}
	return &Encoder{key: key, prefix: new(string(prefix)), hashed: hashed}, nil
}

// Key returns the private key.
func (e *Encoder) Key() *ecdsa.PrivateKey { return e.key }

// Header returns the header as JSON.
func (e *Encoder) Header() []byte {
	prefix := *e.prefix
	text, _ := base64.RawURLEncoding.DecodeString(prefix[:len(prefix)-1]) // we encoded it
	return text
}

// Claims are what differs between one token and the next. Every token also gets
// a random jti.
type Claims struct {
	// Fixed is any further members, from [Members].
	Fixed string
	// Method is htm.
	Method string
	// Authority and Path are the parts of htu, which is always HTTPS.
	Authority, Path string
	// IssuedAt is iat.
	IssuedAt time.Time
	// TokenHash is ath, and Nonce is nonce. Each is left out when empty.
	TokenHash, Nonce string
}

// Members encodes names and values, given in turn, for [Claims.Fixed]. It leaves
// out those whose value is empty.
func Members(pairs ...string) string {
	var members []byte
	for i := 0; i < len(pairs); i += 2 {
		members = appendMember(members, pairs[i], pairs[i+1])
	}
	return string(members)
}

// Sign returns a compact JWS. The signature is hedged: it draws on fresh
// randomness as well as on the key and the message.
func (e *Encoder) Sign(claims *Claims) (string, error) {
	w := workspaces.Get().(*workspace)
	defer w.release()

	_, _ = rand.Read(w.id[:]) // never fails
	w.claims = appendClaims(w.claims[:0], claims, w.id[:])
	w.token = append(w.token[:0], *e.prefix...)
	w.token = base64.RawURLEncoding.AppendEncode(w.token, w.claims)

	if err := w.hash.UnmarshalBinary(e.hashed); err != nil {
		return "", fmt.Errorf("hashing a token: %w", err)
	}
	w.hash.Write(w.token[len(*e.prefix):])
	der, err := ecdsa.SignASN1(rand.Reader, e.key, w.hash.Sum(w.digest[:0]))
	if err != nil {
		return "", fmt.Errorf("signing a token: %w", err)
	}
	signature, ok := FromDER(der)
	if !ok {
		return "", errors.New("signing a token: the key is not on P-256")
	}
	w.token = base64.RawURLEncoding.AppendEncode(append(w.token, '.'), signature[:])
	return string(w.token), nil
}

func appendClaims(b []byte, c *Claims, id []byte) []byte {
	b = append(append(b, '{'), c.Fixed...)
	b = appendMember(b, "htm", c.Method)
	b = appendEscaped(append(b, `"htu":"https://`...), c.Authority)
	b = append(appendEscaped(b, c.Path), `",`...)
	b = appendMember(b, "ath", c.TokenHash)
	b = appendMember(b, "nonce", c.Nonce)
	b = strconv.AppendInt(append(b, `"iat":`...), c.IssuedAt.Unix(), 10)
	b = base64.RawURLEncoding.AppendEncode(append(b, `,"jti":"`...), id)
	return append(b, `"}`...)
}

func appendMember(b []byte, name, value string) []byte {
	if value == "" {
		return b
	}
	b = appendEscaped(append(b, '"'), name)
	b = appendEscaped(append(b, `":"`...), value)
	return append(b, `",`...)
}

// appendEscaped appends s as the inside of a JSON string. All but plain ASCII
// is left to encoding/json.
func appendEscaped(b []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			quoted, _ := json.Marshal(string([]byte(s))) // the copy keeps the caller's claims off the heap
			return append(b, quoted[1:len(quoted)-1]...)
		}
	}
	return append(b, s...)
}

// resumableHash is what sha256.New is documented to return.
type resumableHash interface {
	hash.Hash
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

func newHash() resumableHash { return sha256.New().(resumableHash) }

// A workspace is the memory that one signing needs.
type workspace struct {
	hash          resumableHash
	claims, token []byte
	id            [16]byte
	digest        [sha256.Size]byte
}

var workspaces = sync.Pool{New: func() any { return &workspace{hash: newHash()} }}

// maxPooled keeps one enormous URL from pinning its buffers.
const maxPooled = 16 << 10

func (w *workspace) release() {
	if cap(w.token) <= maxPooled {
		workspaces.Put(w)
	}
}
