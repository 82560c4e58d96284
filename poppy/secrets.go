package poppy

import (
	"context"

	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/session"
)

func (in inside) Secrets(ctx context.Context) ([]session.Secret, error) {
	view := in.core.View()
	secrets, err := secretsOf(ctx, view.Account)
	return append(secrets, view.Protocol.Secrets()...), err
}

func (u *User) approvalSecrets(ctx context.Context, id string) ([]session.Secret, error) {
	book, err := u.book(ctx)
	if err != nil {
		return nil, err
	}
	e, err := book.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	folder, err := u.folder(ctx)
	if err != nil {
		return nil, err
	}
	var secrets []session.Secret
	for _, state := range collect(grants.List(ctx, folder, e.Identifier), &err) {
		if state.Label() == e.Session.Account {
			secrets = append(secrets, state.Secrets()...)
		}
	}
	return secrets, err
}

func secretsOf(ctx context.Context, account *grants.Account) ([]session.Secret, error) {
	if account == nil {
		return nil, nil
	}
	state, err := account.State(ctx)
	if err != nil {
		return nil, err
	}
	return state.Secrets(), nil
}
