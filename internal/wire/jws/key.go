package jws

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/asn1"
	"encoding/base64"
	"errors"
	"fmt"
	"math/big"
)

// GenerateKey returns a new P-256 key.
func GenerateKey() (*ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("generating a P-256 key: %w", err)
	}
	return key, nil
}

// ExportKey returns the private scalar of a key from [GenerateKey] or
// [ImportKey], in base64url.
func ExportKey(key *ecdsa.PrivateKey) string {
	scalar, _ := key.Bytes() // fails only for a key that neither function returns
	return base64.RawURLEncoding.EncodeToString(scalar)
}

// ImportKey reverses [ExportKey].
func ImportKey(exported string) (*ecdsa.PrivateKey, error) {
	scalar, err := base64.RawURLEncoding.DecodeString(exported)
	if err != nil {
		return nil, errors.New("the key is not base64url")
	}
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar)
	if err != nil {
		return nil, errors.New("the key is not a P-256 private key")
	}
	return key, nil
}

// SignatureSize is the length of an ES256 signature: R and S, at 32 bytes each.
const SignatureSize = 64

// FromDER converts a P-256 signature from ASN.1, as crypto.Signer gives it, to
// the form of RFC 7518 §3.4. It reports false if der is anything else.
func FromDER(der []byte) (signature [SignatureSize]byte, ok bool) {
	const sequence, integer, half = 0x30, 0x02, SignatureSize / 2
	if len(der) < 2 || der[0] != sequence || int(der[1]) != len(der)-2 {
		return signature, false
	}
	rest := der[2:]
	for end := half; end <= SignatureSize; end += half {
		if len(rest) < 3 || rest[0] != integer || rest[1] == 0 || int(rest[1]) > len(rest)-2 || rest[2]&0x80 != 0 {
			return signature, false
		}
		length := int(rest[1])
		number := bytes.TrimLeft(rest[2:2+length], "\x00")
		if len(number) > half {
			return signature, false
		}
		copy(signature[end-len(number):end], number)
		rest = rest[2+length:]
	}
	return signature, len(rest) == 0
}

// ToDER reverses [FromDER].
func ToDER(signature [SignatureSize]byte) []byte {
	r, s := new(big.Int).SetBytes(signature[:SignatureSize/2]), new(big.Int).SetBytes(signature[SignatureSize/2:])
	der, _ := asn1.Marshal(struct{ R, S *big.Int }{r, s}) // two integers always encode
	return der
}
