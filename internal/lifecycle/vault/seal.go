package vault

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// A stored value is one of
//
//	format | modePlain  | plaintext
//	format | modeSealed | key ID | salt | nonce | ciphertext | tag
//
// The AES-256-GCM key is derived from the sealing key and the salt, so GCM's
// limit of 2^32 random nonces for one key never comes into play. All before the
// nonce is authenticated, along with the record's key.
const (
	format = 1
	// Formats are numbered below the printable characters, so that stray text in a
	// record is not taken for a newer one.
	lastFormat = ' ' - 1

	modePlain  = 'p'
	modeSealed = 's'

	keyBytes    = 32
	keyIDBytes  = 8
	saltBytes   = 16
	keyIDOffset = 2
	saltOffset  = keyIDOffset + keyIDBytes
	headerBytes = saltOffset + saltBytes
)

type keyID [keyIDBytes]byte

type sealingKey struct {
	id     keyID
	secret []byte
}

// A keyring seals with its first key and opens with any. With none, it reads and
// writes plain values only.
type keyring struct{ keys []sealingKey }

func newKeyring(secrets [][]byte) (*keyring, error) {
	var ring keyring
	for i, secret := range secrets {
		if len(secret) != keyBytes {
			return nil, fmt.Errorf("sealing key %d has %d bytes, not %d: make one with NewSealingKey", i+1, len(secret), keyBytes)
		}
		if [keyBytes]byte(secret) == [keyBytes]byte{} {
			return nil, fmt.Errorf("sealing key %d is all zeros: make one with NewSealingKey", i+1)
		}
		id, err := hkdf.Expand(sha256.New, secret, "poppy-go key ID", keyIDBytes)
		if err != nil {
			return nil, err
		}
		ring.keys = append(ring.keys, sealingKey{keyID(id), bytes.Clone(secret)})
	}
	return &ring, nil
}

func (k sealingKey) aead(salt []byte) (cipher.AEAD, error) {
	derived, err := hkdf.Expand(sha256.New, k.secret, "poppy-go record "+string(salt), keyBytes)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(derived)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func (r *keyring) sealed() bool { return len(r.keys) > 0 }

// seal returns the value to store for plaintext under recordKey.
func (r *keyring) seal(recordKey string, plaintext []byte) ([]byte, error) {
	if !r.sealed() {
		return slices.Concat([]byte{format, modePlain}, plaintext), nil
	}
	key := r.keys[0]
	header := [headerBytes]byte{format, modeSealed}
	copy(header[keyIDOffset:], key.id[:])
	rand.Read(header[saltOffset:])
	aead, err := key.aead(header[saltOffset:])
	if err != nil {
		return nil, err
	}
	value := append(make([]byte, 0, headerBytes+len(plaintext)+aead.Overhead()), header[:]...)
	return aead.Seal(value, nil, plaintext, boundData(header[:], recordKey)), nil
}

// open returns the plaintext of the value that was stored under recordKey.
func (r *keyring) open(recordKey string, value []byte) ([]byte, error) {
	if len(value) > 0 && value[0] > format && value[0] <= lastFormat {
		return nil, r.unlessHeaderAltered(recordKey, value, locked(
			"the store's record %q has format %d, %w (this one reads format %d): upgrade this program",
			recordKey, value[0], ErrNewerFormat, format))
	}
	if len(value) < keyIDOffset || value[0] != format || (value[1] != modePlain && value[1] != modeSealed) {
		return nil, errAltered(recordKey)
	}
	switch plain := value[1] == modePlain; {
	case plain && !r.sealed():
		return value[keyIDOffset:], nil
	case plain && recordKey == indexRecord:
		return nil, locked("%w: the store was created unsealed and cannot be sealed afterwards, as its secrets have been on disk in the clear: start with an empty store, or go on with InsecureUnsealedStore", ErrWrongKey)
	case plain:
		return nil, damaged("%w: the store is sealed but its record %q is not, so this agent did not write it", ErrWrongKey, recordKey)
	case !r.sealed():
		return nil, locked("%w: the store's record %q is sealed and no key was given: set SealingKeys", ErrWrongKey, recordKey)
	case len(value) < headerBytes:
		return nil, errAltered(recordKey)
	}
	id := keyID(value[keyIDOffset:])
	i := slices.IndexFunc(r.keys, func(k sealingKey) bool { return k.id == id })
	if i < 0 {
		return nil, r.unlessHeaderAltered(recordKey, value, locked(
			"%w: the store's record %q is sealed with key %x, and the keys given are %s: add that key to SealingKeys",
			ErrWrongKey, recordKey, id, r.ids()))
	}
	aead, err := r.keys[i].aead(value[saltOffset:headerBytes])
	if err != nil {
		return nil, err
	}
	plaintext, err := aead.Open(nil, nil, value[headerBytes:], boundData(value[:headerBytes], recordKey))
	if err != nil {
		return nil, errAltered(recordKey)
	}
	return plaintext, nil
}

// unlessHeaderAltered returns err for a value whose header names another format or
// key, unless it opens under a header of ours, which proves that it is damaged.
func (r *keyring) unlessHeaderAltered(recordKey string, value []byte, err error) error {
	if len(value) < headerBytes {
		return err
	}
	for _, key := range r.keys {
		restored := slices.Concat([]byte{format, modeSealed}, key.id[:], value[saltOffset:])
		if _, openErr := r.open(recordKey, restored); openErr == nil {
			return errAltered(recordKey)
		}
	}
	return err
}

// underFirstKey reports whether a value that has been opened needs no resealing.
func (r *keyring) underFirstKey(value []byte) bool {
	return !r.sealed() || keyID(value[keyIDOffset:]) == r.keys[0].id
}

func (r *keyring) ids() string {
	ids := make([]string, len(r.keys))
	for i, k := range r.keys {
		ids[i] = fmt.Sprintf("%x", k.id)
	}
	return strings.Join(ids, ", ")
}

func boundData(header []byte, recordKey string) []byte {
	return slices.Concat(header, []byte(recordKey))
}

func errAltered(recordKey string) error {
	return damaged("%w, or the store's record %q was damaged, altered or moved: restore it from a backup, or delete it from the store", ErrWrongKey, recordKey)
}
