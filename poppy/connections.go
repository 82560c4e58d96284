package poppy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/lifecycle/signins"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// A Connection is a Company that knows the User by a lasting ID.
type Connection struct {
	// Company is the domain at which the User first met it, and CompanyName what
	// it calls itself there.
	Company     string `json:"company"`
	CompanyName string `json:"company_name"`
	// Domains are all that the User has met it at: those that share an issuer
	// are one Company (§3.2).
	Domains []string `json:"domains"`
	// Identifier is the Company's, and UserID the random ID by which it knows the User.
	Identifier string    `json:"identifier"`
	UserID     string    `json:"user_id"`
	Since      time.Time `json:"since"`
	// Accounts are those that the User is or has been signed in to, by label.
	Accounts []Account `json:"accounts"`
}

// Connections yields the Companies that the User has dealt with, by domain.
// It contacts none of them.
func (u *User) Connections(ctx context.Context) iter.Seq2[*Connection, error] {
	return listed(func() ([]*Connection, error) { return u.connections(ctx) }, func(c *Connection) *Connection { return c })
}

func (u *User) connections(ctx context.Context) ([]*Connection, error) {
	folder, err := u.folder(ctx)
	if err != nil {
		return nil, err
	}
	var connections []*Connection
	for _, r := range collect(sessions.Relations(ctx, folder), &err) {
		c := &Connection{
			Company: r.Domains[0], CompanyName: plaintext.Line(r.Name), Domains: r.Domains,
			Identifier: r.Identifier, UserID: r.UserID, Since: r.Since, Accounts: []Account{},
		}
		accounts, accountsErr := vault.Collect(grants.List(ctx, folder, r.Identifier))
		if accountsErr != nil && !vault.Unreadable(accountsErr) {
			return nil, accountsErr
		}
		for _, unreadable := range vault.Split(accountsErr) {
			err = vault.Join(err, fmt.Errorf("a sign-in at %s: %w", c.Company, unreadable))
		}
		for _, state := range accounts {
			// A sign-in under another client ID serves no longer.
			if state.ClientID() == r.ClientID {
				c.Accounts = append(c.Accounts, account(state.Label(), state))
			}
		}
		slices.SortFunc(c.Accounts, func(a, b Account) int { return cmp.Compare(a.Label, b.Label) })
		connections = append(connections, c)
	}
	slices.SortFunc(connections, func(a, b *Connection) int { return cmp.Or(cmp.Compare(a.Company, b.Company), a.Since.Compare(b.Since)) })
	return connections, err
}

// Disconnect signs the User out of every account at the Company on domain, as
// [Session.SignOut] does, and ends their pending sign-ins, watches and standing permissions
// there. The ledger and the User ID stay. It revokes even at a Company that is no
// longer in [Config.Companies]. It fails with [ErrNotFound] if the User has not
// dealt with that Company.
func (u *User) Disconnect(ctx context.Context, domain string) error {
	domain, err := discovery.ParseDomain(domain)
	if err != nil {
		return err
	}
	found, err := u.connectionsAt(ctx, domain)
	for _, c := range found {
		err = errors.Join(err, u.endWhatWaits(ctx, c), u.agent.sessions.SignOut(ctx, u.name, c.Identifier, c.Domains))
	}
	return err
}

// connectionsAt returns the connections that match a typed domain, or an error.
func (u *User) connectionsAt(ctx context.Context, domain string) ([]*Connection, error) {
	connections, unreadable := u.connections(ctx)
	if unreadable != nil && !vault.Unreadable(unreadable) {
		return nil, unreadable
	}
	at := func(domain string) []*Connection {
		return slices.DeleteFunc(slices.Clone(connections), func(c *Connection) bool { return !slices.Contains(c.Domains, domain) })
	}
	found := at(domain)
	if len(found) > 0 {
		return found, nil
	}
	// The name that the User types may be one that redirects to the Company's.
	company, err := u.agent.Discover(ctx, domain)
	switch {
	case err == nil:
		found = at(company.Domain)
	case errors.Is(err, discovery.ErrNotAllowed):
		// It cannot be asked, but this is the usual redirect.
		found = slices.Concat(at("www."+domain), at(strings.TrimPrefix(domain, "www.")))
	}
	switch {
	case len(found) > 0:
		return found, nil
	case unreadable == nil:
		return nil, problem.Errorf(domain, "a connection to %s was %w for this User", domain, ErrNotFound)
	case company == nil:
		return nil, unreadable
	}
	// Its own record may be the one that cannot be read. The accounts are found without it.
	return []*Connection{{Identifier: company.Identifier, Domains: []string{company.Domain}}}, nil
}

func (u *User) endWhatWaits(ctx context.Context, c *Connection) error {
	_, err := u.agent.signIns.End(ctx, u.name, signins.Cancelled, func(r *signins.Request) bool { return r.Identifier == c.Identifier })
	err = vault.Join(err, u.endWatches(ctx, c.Identifier))
	for _, p := range collect(u.Permissions(ctx), &err) {
		if slices.Contains(c.Domains, p.Company) {
			if revokeErr := u.RevokePermission(ctx, p.ID); !errors.Is(revokeErr, ErrNotFound) {
				err = vault.Join(err, revokeErr)
			}
		}
	}
	// What is damaged can never take effect.
	return errors.Join(slices.DeleteFunc(vault.Split(err), func(err error) bool { return errors.Is(err, ErrDamaged) })...)
}
