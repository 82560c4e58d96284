package tools

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/approvals"
	"github.com/poppygo/poppy-go/internal/channel"
	"github.com/poppygo/poppy-go/internal/jws"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/session"
)

const (
	redacted = "[redacted]"
	// minSecret keeps an issuer from blanking out words by issuing them as tokens.
	minSecret = 8
)

// A scrubber removes what is recognisably ours from a Company's answer (§10.2).
// It catches an echo, as in a debug page. A Company that wants to disguise a
// token that it holds can always do so.
type scrubber struct{ spellings []string }

func (s *scrubber) add(secrets []session.Secret) {
	for _, secret := range secrets {
		text := secret.Reveal()
		if len(text) < minSecret || slices.Contains(s.spellings, text) {
			continue
		}
		s.spellings = append(s.spellings, text)
		for _, other := range []string{url.QueryEscape(text), strings.ReplaceAll(text, "/", `\/`)} {
			if other != text {
				s.spellings = append(s.spellings, other)
			}
		}
	}
}

// learn adds the secrets that a Session holds now. Call it on both sides of a
// request, which may refresh the token that it sends, or be overtaken by a refresh.
func (s *scrubber) learn(ctx context.Context, inside channel.Session) error {
	secrets, err := inside.Secrets(ctx)
	s.add(secrets)
	return err
}

func (s *scrubber) text(text string) string {
	for _, spelling := range s.spellings {
		text = strings.ReplaceAll(text, spelling, redacted)
	}
	if !strings.Contains(text, "eyJ") {
		return text
	}
	return jwtPattern.ReplaceAllStringFunc(text, func(jwt string) string {
		if isOurs(jwt) {
			return redacted
		}
		return jwt
	})
}

func (s *scrubber) value(value json.RawMessage) json.RawMessage {
	if value == nil {
		return nil
	}
	return mapStrings(value, false, s.text)
}

// forModel also hides approvals' IDs, which the application needs and a model must not have.
func (s *scrubber) forModel(text string) string {
	return approvals.IDPattern.ReplaceAllLiteralString(s.text(text), redacted)
}

// RepeatsSecret reports whether the terms of one of user's approvals echo a token,
// a Session JWT, a DPoP proof or an approval's ID. Such terms must not reach the
// User by way of another party, such as an MCP host (§10.2). If the tokens cannot
// be read, it reports true.
func RepeatsSecret(ctx context.Context, user *poppy.User, a *poppy.Approval) bool {
	secrets, err := channel.ApprovalSecrets(ctx, user, a.ID)
	var echoes scrubber
	echoes.add(secrets)
	text := visible(a.Text()) + "\n" + readable(a.Terms)
	return err != nil || echoes.forModel(text) != text
}

// jwtPattern matches a JWT, or the start of one that was cut short.
var jwtPattern = regexp.MustCompile(`eyJ[\w-]{16,}(?:\.[\w-]+){0,2}`)

// isOurs reports whether a JWT is of a type that we sign or present. Others, such
// as a cursor, are the Company's, and a later call may need them.
func isOurs(jwt string) bool {
	encoded, _, _ := strings.Cut(jwt, ".")
	header, _ := base64.RawURLEncoding.DecodeString(encoded[:len(encoded)/4*4]) // What did decode is enough.
	for _, kind := range []string{"poppy-session+jwt", jws.DelegationType, "dpop+jwt", "at+jwt"} {
		if strings.Contains(string(header), kind[:len(kind)-1]) { // The last bytes may be among those cut.
			return true
		}
	}
	return false
}
