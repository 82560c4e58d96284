package sessions

import (
	"context"
	"errors"
	"fmt"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/signin"
)

// SignOut signs a User out of one account without opening a Session. The tokens
// go out of use first, whether or not the Company can be reached.
func (m *Manager) SignOut(ctx context.Context, user, identifier string, domains []string, label string) error {
	folder, err := m.Vault.User(ctx, user)
	if err != nil {
		return err
	}
	account, err := m.Grants.Account(ctx, folder, identifier, label)
	if err != nil {
		return err
	}
	if err := account.SignOut(ctx, nil); err != nil {
		return err
	}
	if state, err := account.State(ctx); err != nil || !state.Unrevoked() {
		return err
	}

	// A token goes to no issuer but its own.
	for _, domain := range domains {
		var company *discovery.Company
		if company, err = m.Sites.Discovery.Discover(ctx, domain); err != nil {
			continue
		}
		if company.Identifier == identifier {
			return account.SignOut(ctx, issuerFunc(func() *signin.Client { return m.Issuer(user, company) }))
		}
		err = errors.New("it has changed its issuer")
	}
	return fmt.Errorf("signed out of %s here, but the tokens could not be revoked: %w", domains[0], err)
}

type issuerFunc func() *signin.Client

func (f issuerFunc) Issuer() *signin.Client { return f() }
