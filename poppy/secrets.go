package poppy

import (
	"context"

	"github.com/poppygo/poppy-go/internal/channel"
	"github.com/poppygo/poppy-go/internal/grants"
	"github.com/poppygo/poppy-go/session"
)

func init() {
	channel.ApprovalSecrets = func(ctx context.Context, user interface{ Name() string }, id string) ([]session.Secret, error) {
		return user.(*User).approvalSecrets(ctx, id)
	}
}

func (in inside) Secrets(ctx context.Context) ([]session.Secret, error) {
	return secretsOf(ctx, in.core.View().Account)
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
	account, err := u.agent.sessions.Grants.Account(ctx, folder, e.Identifier, e.Session.Account)
	if err != nil {
		return nil, err
	}
	return secretsOf(ctx, account)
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
