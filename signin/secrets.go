package signin

import (
	"errors"
	"net/url"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/redact"
)

const (
	// echoLength is the shortest part of a secret that counts as repeating it.
	echoLength = 8
	// maxIssuerText is how many characters of an issuer's text are kept.
	maxIssuerText = 500
)

// secrets are the values that an issuer must not get into an error or a prompt
// by repeating them (§10.2).
type secrets struct {
	values redact.Set
	// credentials is set once a User's credentials are in play. They are short,
	// can be respelled in too many ways, and are gone by the second step, so no
	// free text of the issuer's is trusted at all.
	credentials bool
}

func (s *secrets) add(values ...string) {
	for _, value := range values {
		s.values.Add(1, folded(value), folded(url.QueryEscape(value)))
	}
}

func folded(text string) string { return strings.ToLower(plaintext.Line(text)) }

// filter returns text as one short line, or "" if it could hold a secret.
func (s *secrets) filter(text string) string {
	if s.credentials || s.echoedIn(text) {
		return ""
	}
	return shortLine(text)
}

// quotedBy reports whether err could hold a secret, as net/http quotes the lines
// of an answer that it cannot parse.
func (s *secrets) quotedBy(err error) bool {
	root := err
	for errors.Unwrap(root) != nil {
		root = errors.Unwrap(root)
	}
	return s.credentials && strings.Contains(root.Error(), `"`) || s.echoedIn(err.Error())
}

// echoedIn reports whether the part of text that [shortLine] keeps repeats a
// secret, whole or in part.
func (s *secrets) echoedIn(text string) bool {
	text = strings.ToLower(plaintext.Shorten(plaintext.Line(text), maxIssuerText+echoLength))
	return s.values.In(text, echoLength)
}

func shortLine(text string) string {
	return plaintext.Shorten(plaintext.Line(text), maxIssuerText)
}
