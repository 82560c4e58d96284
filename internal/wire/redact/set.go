package redact

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/jws"
)

// Redacted stands in for a secret wherever one is removed or not shown.
const Redacted = "[redacted]"

// ShortestToken keeps an issuer from blanking out words by issuing them as tokens.
const ShortestToken = 8

// A Set holds secrets, and finds them in a Company's text. It catches an echo, as
// in a debug page. A Company that wants to disguise a secret can always do so.
type Set struct {
	// spellings has the longest first, so that a secret inside another does not split it.
	spellings []string
}

// Add adds the secrets of at least shortest bytes: as they are, and as a URL or
// JSON would have them.
func (s *Set) Add(shortest int, secrets ...string) {
	for _, secret := range secrets {
		if secret == "" || len(secret) < shortest {
			continue
		}
		for _, spelling := range []string{secret, url.QueryEscape(secret), strings.ReplaceAll(secret, "/", `\/`)} {
			if !slices.Contains(s.spellings, spelling) {
				s.spellings = append(s.spellings, spelling)
			}
		}
	}
	slices.SortStableFunc(s.spellings, func(a, b string) int { return len(b) - len(a) })
}

// Empty reports whether s holds no secret.
func (s *Set) Empty() bool { return len(s.spellings) == 0 }

// Replace returns text with [Redacted] for each whole secret.
func (s *Set) Replace(text string) string {
	for _, spelling := range s.spellings {
		text = strings.ReplaceAll(text, spelling, Redacted)
	}
	return text
}

// In reports whether text holds a secret, or width bytes in a row of one.
func (s *Set) In(text string, width int) bool { return In(text, width, s.spellings...) }

// Text is Replace, and also removes any JWT of a type that a Session signs or of
// the further types.
func (s *Set) Text(text string, furtherTypes ...string) string {
	text = s.Replace(text)
	if !strings.Contains(text, "eyJ") {
		return text
	}
	// A JWT of any other type, such as a cursor, is the Company's, and a later call may need it.
	types := append([]string{"poppy-session+jwt", jws.DelegationType, "dpop+jwt"}, furtherTypes...)
	return jwtPattern.ReplaceAllStringFunc(text, func(jwt string) string {
		if hasType(jwt, types) {
			return Redacted
		}
		return jwt
	})
}

// jwtPattern matches a JWT, or the start of one that was cut short.
var jwtPattern = regexp.MustCompile(`eyJ[\w-]{16,}(?:\.[\w-]+){0,2}`)

func hasType(jwt string, types []string) bool {
	encoded, _, _ := strings.Cut(jwt, ".")
	header, _ := base64.RawURLEncoding.DecodeString(encoded[:len(encoded)/4*4]) // What did decode is enough.
	return slices.ContainsFunc(types, func(typ string) bool {
		return strings.Contains(string(header), typ[:len(typ)-1]) // The last bytes may be among those cut.
	})
}
