package poppy

import (
	"context"
	"strings"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/wire/redact"
	"github.com/poppygo/poppy-go/session"
)

// Redact returns a Company's text without any token or JWT of the Session that it
// echoes (§10.2). Use it on all that an error quotes or a model reads. JSON stays
// JSON. If the tokens cannot be read, nothing of the text is returned.
func (s *Session) Redact(ctx context.Context, text string) string {
	// A caller that has just left is still to learn what the Company answered.
	tokens, err := sessionHook{s}.Secrets(context.WithoutCancel(ctx))
	if err != nil {
		return ""
	}
	var echoes redact.Set
	for _, token := range tokens {
		echoes.Add(redact.ShortestToken, token.Reveal())
	}
	unescaped := text
	if strings.Contains(text, `\`) {
		unescaped = approvals.Canonical([]byte(text))
	}
	if clean := echoes.Text(unescaped); clean != unescaped {
		return clean
	}
	return echoes.Text(text)
}

func (h sessionHook) Secrets(ctx context.Context) (secrets []session.Secret, err error) {
	view := h.core.View()
	if view.Account != nil {
		var state *grants.State
		state, err = view.Account.State(ctx)
		if err == nil {
			secrets = state.Secrets()
		}
	}
	if view.Tokens != nil {
		secrets = append(secrets, view.Tokens.Secrets()...)
	}
	return secrets, err
}

func (h userHook) Secrets(ctx context.Context, id string) ([]session.Secret, error) {
	ledger, err := h.ledger(ctx)
	if err != nil {
		return nil, err
	}
	e, err := ledger.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return h.SecretsAt(ctx, e.Identifier, e.Session.Account)
}

func (h userHook) SecretsAt(ctx context.Context, identifier, account string) ([]session.Secret, error) {
	folder, err := h.folder(ctx)
	if err != nil {
		return nil, err
	}
	var secrets []session.Secret
	for _, state := range collect(grants.List(ctx, folder, identifier), &err) {
		if state.Label() == account {
			secrets = append(secrets, state.Secrets()...)
		}
	}
	return secrets, err
}
