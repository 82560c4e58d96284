package sessions

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/signin"
)

// SignOut signs a User out of every account at a Company, without opening a
// Session. The tokens go out of use first, whether or not it can be reached.
func (m *Manager) SignOut(ctx context.Context, user, identifier string, domains []string) error {
	folder, err := m.Vault.Known(ctx, user)
	if err != nil {
		return err
	}
	accounts, err := vault.Collect(grants.List(ctx, folder, identifier))
	err = explainUnreadable(err)
	for _, state := range accounts {
		err = errors.Join(err, m.signOut(ctx, user, folder, domains, state))
	}
	return err
}

// SignOutEverywhere is [Manager.SignOut] at every Company, even one whose
// Relation is lost.
func (m *Manager) SignOutEverywhere(ctx context.Context, user string, folder vault.Path) error {
	accounts, err := vault.Collect(grants.ListAll(ctx, folder))
	failures := []error{explainUnreadable(err)}
	for _, state := range accounts {
		if !state.Unrevoked() {
			continue
		}
		domains, err := domainsOf(ctx, folder, state.Identifier())
		failures = append(failures, err, m.signOut(ctx, user, folder, domains, state))
	}
	return errors.Join(failures...)
}

func explainUnreadable(err error) error {
	if vault.Unreadable(err) {
		return fmt.Errorf("a sign-in cannot be read, so its token cannot be revoked: %w", err)
	}
	return err
}

// domainsOf returns where the Company with an identifier may be discovered: at
// least one domain, even with an error.
func domainsOf(ctx context.Context, folder vault.Path, identifier string) ([]string, error) {
	relation, err := vault.Get[Relation](ctx, relationPath(folder, identifier))
	if relation != nil {
		return relation.Domains, nil
	}
	if errors.Is(err, vault.ErrDamaged) {
		err = nil
	}
	records, listErr := vault.Collect(vault.List[record](ctx, folder.Kind("session")))
	if !vault.Unreadable(listErr) {
		err = errors.Join(err, listErr)
	}
	var domains []string
	for _, r := range records {
		if r.Wire.Identifier == identifier && !slices.Contains(domains, r.Spec.Domain) {
			domains = append(domains, r.Spec.Domain)
		}
	}
	// Discovery takes a URL for its host, and many issuers are on their Company's.
	return append(domains, identifier), err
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
	var failures []error
	for _, domain := range domains {
		client, err := m.revoker(ctx, user, folder, domain, of)
		if err == nil {
			return account.SignOut(ctx, sessionless{client})
		}
		failures = append(failures, err)
	}
	return fmt.Errorf("signed out of %s here, but the tokens could not be revoked: %w", domains[0], errors.Join(failures...))
}

// revoker returns the client that revokes an account's tokens, by way of domain.
func (m *Manager) revoker(ctx context.Context, user string, folder vault.Path, domain string, of *grants.State) (*signin.Client, error) {
	company, err := m.discoverToRevoke(ctx, domain)
	if err != nil {
		return nil, err
	}
	// A token goes to no issuer but its own.
	if company.Identifier != of.Identifier() {
		return nil, errors.New("it has changed its issuer")
	}
	if err := m.Cooldowns.Recall(ctx, user, folder, company.Domain); err != nil && !vault.Unreadable(err) {
		return nil, err
	}
	client := m.issuer(user, folder, company)
	return client, m.speakAs(client, of.ClientID())
}

// discoverToRevoke also finds a Company that is no longer allowed, on the port
// at which it once was. That bypasses the cache, so nothing else can use the result.
func (m *Manager) discoverToRevoke(ctx context.Context, domain string) (*discovery.Company, error) {
	company, err := m.Sites.Discovery.Discover(ctx, domain)
	if !errors.Is(err, discovery.ErrNotAllowed) {
		return company, err
	}
	usual := m.Sites.Discovery.Client
	client := *usual
	client.Allow = nil
	client.AllowPort = func(other string) bool { return other == domain || usual.AllowPort(other) }
	return client.Discover(guard.DespiteBlock(ctx), domain)
}

// sessionless is a [grants.Issuer] outside any Session.
type sessionless struct{ client *signin.Client }

func (s sessionless) Issuer() *signin.Client { return s.client }
func (sessionless) TokenOwner() string       { return "" }

// DomainOf returns the domain at which the User first met the Company with an identifier.
func DomainOf(ctx context.Context, folder vault.Path, identifier string) (string, error) {
	domains, err := domainsOf(ctx, folder, identifier)
	return domains[0], err
}
