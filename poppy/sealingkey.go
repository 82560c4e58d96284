package poppy

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"

	"github.com/poppygo/poppy-go/session"
)

const sealingKeyBytes = 32

// A SealingKey encrypts what an Agent stores, with AES-256-GCM. It prints, logs
// and marshals as "[redacted]". If it is lost, so is all that it sealed.
type SealingKey struct{ key session.Secret }

// NewSealingKey returns a random key.
func NewSealingKey() SealingKey {
	key := make([]byte, sealingKeyBytes)
	_, _ = rand.Read(key) // It never fails.
	return SealingKey{session.NewSecret(string(key))}
}

// ParseSealingKey reads 32 random bytes written in base64 or in hexadecimal, as
// [SealingKey.Reveal] and "openssl rand -base64 32" write them.
func ParseSealingKey(text string) (SealingKey, error) {
	text = strings.Trim(text, " \t\r\n\ufeff\"'")
	if text == "" {
		return SealingKey{}, errors.New("the sealing key is empty")
	}
	for _, decode := range []func(string) ([]byte, error){
		hex.DecodeString, base64.RawStdEncoding.DecodeString, base64.RawURLEncoding.DecodeString,
	} {
		if key, err := decode(strings.TrimRight(text, "=")); err == nil && len(key) == sealingKeyBytes {
			return SealingKey{session.NewSecret(string(key))}, nil
		}
	}
	return SealingKey{}, fmt.Errorf("a sealing key is %d random bytes in base64 or hexadecimal, not a password; make one with NewSealingKey", sealingKeyBytes)
}

// Reveal returns the key in base64, to keep with the application's other secrets.
func (k SealingKey) Reveal() string { return base64.StdEncoding.EncodeToString(k.bytes()) }

func (k SealingKey) bytes() []byte { return []byte(k.key.Reveal()) }

// Format writes "[redacted]" for every verb.
func (k SealingKey) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, k.key.String()) }

// LogValue returns "[redacted]".
func (k SealingKey) LogValue() slog.Value { return k.key.LogValue() }

// MarshalText returns "[redacted]", which is also the JSON form.
func (k SealingKey) MarshalText() ([]byte, error) { return k.key.MarshalText() }
