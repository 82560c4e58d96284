package redact

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/jws"
)

// Redacted stands in for what a [Scrubber] has removed.
const Redacted = "[redacted]"

// shortestToken keeps an issuer from blanking out words by issuing them as tokens.
const shortestToken = 8

// A Scrubber removes from a Company's text the tokens that it is given, and any
// JWT of a type that a Session signs. It catches an echo, as in a debug page. A
// Company that wants to disguise a token that it holds can always do so.
type Scrubber struct{ spellings []string }

// Add makes s remove a token: as it is, and as a URL or JSON would have it.
func (s *Scrubber) Add(token string) {
	if len(token) < shortestToken {
		return
	}
	for _, spelling := range []string{token, url.QueryEscape(token), strings.ReplaceAll(token, "/", `\/`)} {
		if !slices.Contains(s.spellings, spelling) {
			s.spellings = append(s.spellings, spelling)
		}
	}
}

// Text returns text without the secrets, and without JWTs of the further types.
func (s *Scrubber) Text(text string, furtherTypes ...string) string {
	for _, spelling := range s.spellings {
		text = strings.ReplaceAll(text, spelling, Redacted)
	}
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
