// Package sessions keeps who a User is to each Company: User IDs, the Sessions
// that can be resumed, and the delegated keys that sign for them (§5).
package sessions

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/blocklist"
	"github.com/poppygo/poppy-go/internal/lifecycle/cooldown"
	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/copies"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// A Manager opens the Sessions of one Agent.
type Manager struct {
	Identity  *session.Identity
	Vault     *vault.Vault
	Sites     *destination.Sites
	Grants    *grants.Manager
	Cooldowns *cooldown.Table
	Blocks    *blocklist.List
	Logger    *slog.Logger
	// Issuer returns the client with which a User reaches a Company's issuer.
	Issuer func(user string, company *discovery.Company) *signin.Client
	// DelegationLifetime is zero for the default.
	DelegationLifetime time.Duration
	Drafts             Drafts

	delegations cache.Shared[string, *session.Delegation] // by User ID
}

// Open opens the Session that spec describes, even if its record has expired.
// With no ID, that is the User's current one of its kind, or a new one if fresh
// is set or it is anonymous.
func (m *Manager) Open(ctx context.Context, user string, spec Spec, fresh bool) (*Session, error) {
	company, err := m.Sites.Discovery.Discover(copies.ForSession(ctx), spec.Domain)
	if err != nil {
		return nil, err
	}
	// A stored Session does not bring back a User who has been forgotten meanwhile.
	bind := m.Vault.Known
	if spec.ID == "" {
		bind = m.Vault.Begin
	}
	folder, err := bind(ctx, user)
	if err != nil {
		return nil, fmt.Errorf("opening a Session at %s: %w", company.Domain, err)
	}
	s := &Session{manager: m, user: user, folder: folder}
	view, err := s.newView(ctx, company, spec, fresh, "")
	if err != nil {
		return nil, fmt.Errorf("opening a Session at %s: %w", company.Domain, err)
	}
	s.view.Store(view)
	if view.Account != nil {
		// The state has just been read, and a request gets any error.
		if state, err := view.Account.State(ctx); err == nil && state.SignedIn() {
			view.Prepare(ctx)
		}
	}
	return s, nil
}

// Resume opens the stored Session with an ID at the Company on domain.
func (m *Manager) Resume(ctx context.Context, user, domain, id string) (*Session, error) {
	company, err := m.Sites.Discovery.Discover(copies.ForSession(ctx), domain)
	if err != nil {
		return nil, err
	}
	var r *record
	folder, err := m.Vault.User(ctx, user)
	if err == nil {
		r, err = vault.Get[record](ctx, recordPath(folder, id))
	}
	if err != nil {
		return nil, fmt.Errorf("resuming a Session at %s: %w", company.Domain, err)
	}
	if r == nil || r.Wire.Identifier != company.Identifier && r.Spec.Domain != company.Domain {
		return nil, fmt.Errorf("at %s, %w", company.Domain, vault.NotFound("Session", id))
	}
	r.Spec.Domain = company.Domain
	return m.Open(ctx, user, r.Spec, false)
}

// newView makes the View of spec at company, with a sid other than ended.
func (s *Session) newView(ctx context.Context, company *discovery.Company, spec Spec, fresh bool, ended string) (_ *View, err error) {
	m := s.manager
	if err := m.Blocks.Admit(ctx, destination.PartyOf(company)); err != nil {
		return nil, err
	}
	if from := s.View(); from == nil || from.Company.Version != company.Version {
		if company, err = m.vetted(ctx, company); err != nil {
			return nil, err
		}
	}
	clientID := m.secondClientID(company)
	declaration, err := spec.declaration(company)
	if err != nil {
		return nil, err
	}
	spec.Domain = company.Domain
	want := declaredIdentity{Identifier: company.Identifier, Version: company.Version, Declaration: declaration}
	if !spec.Anonymous {
		relation, err := relate(ctx, s.folder, company, clientID, &spec, declaration, fresh)
		if err != nil {
			return nil, err
		}
		want.UserID, want.AgentID = relation.UserID, relation.AgentIDs[spec.Agent]
	} else if spec.ID == "" {
		spec.ID = session.NewID()
	}
	var r *record
	var account *grants.Account
	err = sideBySide(func() (err error) {
		r, err = bind(ctx, s.folder, spec, want, ended)
		return err
	}, func() error {
		return m.Cooldowns.Recall(ctx, s.user, s.folder, company.Domain)
	}, func() (err error) {
		if company.Issuer != nil && !spec.Anonymous {
			account, err = s.readAccount(ctx, company, spec.Account, clientID)
		}
		return err
	})
	if err != nil {
		return nil, err
	}

	spec.Extensions = slices.Clip(spec.Extensions)
	view := &View{session: s, Spec: spec, SID: r.SID, Account: account, wire: r.Wire}
	view.reviewAt.Store(time.Now().Add(reviewEvery).UnixNano())
	if view.Site, err = m.Sites.Of(ctx, company); err != nil {
		return nil, err
	}
	view.Protocol = Standard{view}
	if m.Drafts == nil {
		return view, nil
	}
	return view, m.Drafts.Open(ctx, view)
}

// readAccount reads the store, so that the Session starts with any sign-in made elsewhere.
func (s *Session) readAccount(ctx context.Context, company *discovery.Company, label, clientID string) (*grants.Account, error) {
	account, err := s.manager.Grants.Account(ctx, s.folder, company.Identifier, label, clientID)
	if err == nil {
		_, err = account.Reload(ctx)
	}
	return account, err
}

// sideBySide runs steps at once, and returns the error of the first in the list that fails.
func sideBySide(steps ...func() error) error {
	errs := make([]error, len(steps))
	var others sync.WaitGroup
	for i := 1; i < len(steps); i++ {
		others.Go(func() {
			defer appcode.Recover("opening a Session", &errs[i])
			errs[i] = steps[i]()
		})
	}
	errs[0] = steps[0]()
	others.Wait()
	return cmp.Or(errs...)
}
