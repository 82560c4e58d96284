package session

import (
	"crypto/subtle"
	"fmt"
	"io"
	"log/slog"

	"github.com/poppygo/poppy-go/internal/wire/redact"
)

// A Secret is a token, key, code or credential. It prints, logs and marshals
// as "[redacted]"; only [Secret.Reveal] gives its value. The zero Secret is
// empty.
type Secret struct {
	// fmt cannot call the methods of a value in an unexported field, and prints
	// its contents instead. Behind a pointer, all it finds is an address.
	value *string
}

// NewSecret wraps value.
func NewSecret(value string) Secret {
	if value == "" {
		return Secret{}
	}
	return Secret{&value}
}

// Reveal returns the value. Keep it out of logs, errors and model context (§10.2).
func (s Secret) Reveal() string {
	if s.value == nil {
		return ""
	}
	return *s.value
}

// IsZero reports whether s is empty.
func (s Secret) IsZero() bool { return s.value == nil }

// Equal reports, in constant time, whether s and other hold the same value.
func (s Secret) Equal(other Secret) bool {
	return subtle.ConstantTimeCompare([]byte(s.Reveal()), []byte(other.Reveal())) == 1
}

// String returns "[redacted]".
func (Secret) String() string { return redact.Redacted }

// Format writes "[redacted]" for every verb.
func (Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, redact.Redacted) }

// LogValue returns "[redacted]".
func (Secret) LogValue() slog.Value { return slog.StringValue(redact.Redacted) }

// MarshalText returns "[redacted]", which is also the JSON form.
func (Secret) MarshalText() ([]byte, error) { return []byte(redact.Redacted), nil }
