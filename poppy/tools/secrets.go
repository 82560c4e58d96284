package tools

import (
	"context"
	"encoding/json"

	"github.com/poppygo/poppy-go/internal/client/baskets"
	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/redact"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/session"
)

// A scrubber removes what is recognisably ours from a Company's answer (§10.2).
type scrubber struct {
	echoes  redact.Set
	baskets baskets.List
}

func (s *scrubber) add(secrets []session.Secret) {
	for _, secret := range secrets {
		s.echoes.Add(redact.ShortestToken, secret.Reveal())
	}
}

// learn adds the secrets that a Session holds now. Call it on both sides of a
// request, which may refresh the token that it sends, or be overtaken by a refresh.
func (s *scrubber) learn(ctx context.Context, in *poppy.Session) error {
	secrets, err := hook.Of(in).Secrets(ctx)
	s.add(secrets)
	return err
}

// text also removes whatever says that it is an access token (RFC 9068).
func (s *scrubber) text(text string) string { return s.echoes.Text(text, "at+jwt") }

func (s *scrubber) value(value json.RawMessage) json.RawMessage {
	if value == nil {
		return nil
	}
	return mapStrings(value, false, s.text)
}

// forModel also hides the IDs of approvals, carts and checkouts, which the application
// needs and a model must not have.
func (s *scrubber) forModel(text string) string {
	return approvals.IDPattern.ReplaceAllLiteralString(s.baskets.Hide(s.text(text)), redact.Redacted)
}

// RepeatsSecret reports whether the terms of one of user's approvals echo a token,
// a Session JWT, a DPoP proof or an approval's ID. Such terms must not reach the
// User by way of another party, such as an MCP host (§10.2). If the tokens cannot
// be read, it reports true.
func RepeatsSecret(ctx context.Context, user *poppy.User, a *poppy.Approval) bool {
	secrets, err := hook.Of(user).Secrets(ctx, a.ID)
	var echoes scrubber
	echoes.add(secrets)
	text := visible(a.Text()) + "\n" + readable(a.Terms)
	return err != nil || echoes.forModel(text) != text
}
