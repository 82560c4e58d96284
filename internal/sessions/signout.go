package sessions

import (
	"context"
	"errors"
	"fmt"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/grants"
	"github.com/poppygo/poppy-go/internal/vault"
	"github.com/poppygo/poppy-go/signin"
)

// SignOut signs a User out of every account at a Company, without opening a
// Session. The tokens go out of use first, whether or not it can be reached.
func (m *Manager) SignOut(ctx context.Context, user, identifier string, domains []string) error {
	folder, err := m.Vault.User(ctx, user)
	if err != nil {
		return err
	}
	var accounts []*grants.State
	for state, err := range grants.List(ctx, folder, identifier) {
		if err != nil {
			return err
		}
		accounts = append(accounts, state)
	}
	for _, state := range accounts {
		err = errors.Join(err, m.signOut(ctx, user, folder, domains, state))
	}
	return err
}

func (m *Manager) signOut(ctx context.Context, user string, folder vault.Path, domains []string, of *grants.State) error {
	account, err := m.Grants.Account(ctx, folder, of.Identifier(), of.Label(), of.ClientID())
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
		if company.Identifier != of.Identifier() {
			err = errors.New("it has changed its issuer")
			continue
		}
		if err = m.Cooldowns.Recall(ctx, user, folder, company.Domain); err != nil {
			continue
		}
		client := m.Issuer(user, company)
		if err = m.speakAs(client, of.ClientID()); err == nil {
			return account.SignOut(ctx, sessionless{client})
		}
	}
	return fmt.Errorf("signed out of %s here, but the tokens could not be revoked: %w", domains[0], err)
}

// speakAs adapts client to its Company's version, under the client ID that a
// sign-in was made with: the Company may have changed its version since.
func (m *Manager) speakAs(client *signin.Client, clientID string) error {
	if version := m.Versions[client.Company.Version]; version != nil {
		version.Issuer(client)
	}
	if client.Identity = m.Identity; clientID == "" {
		return nil
	}
	for _, version := range m.Versions {
		if client.Identity = version.Identity(); client.Identity.ClientID() == clientID {
			return nil
		}
	}
	return fmt.Errorf("they were issued to the client ID %s, which none of Config.Plugins provides", clientID)
}

// sessionless is a [grants.Issuer] outside any Session.
type sessionless struct{ client *signin.Client }

func (s sessionless) Issuer() *signin.Client { return s.client }
func (sessionless) TokenOwner() string       { return "" }
