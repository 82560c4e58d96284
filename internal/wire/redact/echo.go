// Package redact finds a request's secrets in what a server says back, so that
// none gets into an error, a log or a model (§10.2).
package redact

import (
	"net/http"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

const (
	// Width is the shortest part of a token or a JWT that counts as repeating it.
	Width = 16
	// maxExplanation is how many characters of a refusal's words are kept.
	maxExplanation = 500
)

// OfRequest reports whether text repeats the token or a JWT in a request's headers.
func OfRequest(text string, sent http.Header) bool {
	_, token, _ := strings.Cut(sent.Get("Authorization"), " ")
	return In(text, Width, token, sent.Get("Poppy-Session"), sent.Get("DPoP"))
}

// Explanation shortens a refusal's words, and drops them if they repeat a secret
// of its request, as "invalid access token: …" does.
func Explanation(text string, sent http.Header) string {
	text = plaintext.Shorten(text, maxExplanation)
	if OfRequest(text, sent) {
		return ""
	}
	return text
}

// In reports whether text holds one of secrets, or width bytes in a row of one.
// Empty secrets are skipped.
func In(text string, width int, secrets ...string) bool {
	for _, secret := range secrets {
		width := min(len(secret), width)
		for i := 0; width > 0 && i+width <= len(text); i++ {
			if strings.Contains(secret, text[i:i+width]) {
				return true
			}
		}
	}
	return false
}
