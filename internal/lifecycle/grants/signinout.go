package grants

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// Adopt saves the grant of a new sign-in, and retires those that it replaces (§4.7).
func (a *Account) Adopt(ctx context.Context, issuer Issuer, asked signin.Request, granted *signin.Grant) error {
	client, g := issuer.Issuer(), newGrant(granted, issuer.TokenOwner())
	tries := 0
	var forgotten atomic.Bool
	a.manager.resumeRetries() // A new sign-in shows that the Agent is still in use.
	err := a.saveInOrder(ctx, client, func(ctx context.Context) error {
		tries++
		s, err := a.update(ctx, func(r *record) bool {
			switch {
			case r.grantByID(g.ID) != nil:
				return false
			case tries > 1 && r.AnsweredAt.After(g.SignedInAt):
				// While this write waited for the store, the User has spoken again.
				r.retireToken(g.RefreshToken)
				return true
			}
			r.retire(func(old *grant) bool { return old.replacedBy(g.Resources) })
			// An issuer may answer a second sign-in with the same refresh token.
			r.Retired = slices.DeleteFunc(r.Retired, func(token string) bool { return token == g.RefreshToken })
			g.Revision = r.Revision + 1
			r.Grants = slices.Insert(r.Grants, 0, g)
			r.Ended, r.Withheld, r.AnsweredAt = "", withheld(g.Scopes, asked), g.SignedInAt
			return true
		})
		if errors.Is(err, vault.ErrForgotten) {
			// It can never be saved, and no one else knows its token.
			forgotten.Store(true)
			a.revokeReplaced(ctx, client, []string{g.RefreshToken})
			return nil
		}
		if err == nil {
			a.revokeReplaced(ctx, client, s.record.Retired)
		}
		return err
	})
	if forgotten.Load() {
		return vault.ErrForgotten
	}
	if err == nil {
		a.manager.Logger.InfoContext(ctx, "signed in", "company", client.Company.Domain, "scopes", g.Scopes)
	}
	return err
}

// Decline notes that the User turned down a sign-in. What they hold stays.
func (a *Account) Decline(ctx context.Context, asked signin.Request) error {
	_, err := a.update(ctx, func(r *record) bool {
		r.Withheld, r.AnsweredAt = withheld((&State{record: r}).Scopes(), asked), time.Now()
		return true
	})
	return err
}

// withheld returns what was asked for beyond held. An entry can name several scopes.
func withheld(held []string, asked signin.Request) []string {
	return missing(append(slices.Clip(held), offlineAccess), strings.Fields(strings.Join(asked.Scopes, " ")))
}

// SignOut stops the use of the account's tokens at once, and then revokes them
// (§5.5). Those that it cannot revoke are kept for the next sign-out or sign-in.
// issuer may be nil, to do the first half alone.
func (a *Account) SignOut(ctx context.Context, issuer Issuer) error {
	if err := a.flush(ctx); err != nil {
		return err
	}
	s, err := a.update(ctx, func(r *record) bool {
		if len(r.Grants) == 0 {
			return false
		}
		r.retire(func(*grant) bool { return true })
		r.Ended, r.Withheld, r.AnsweredAt = SignedOut, nil, time.Now()
		return true
	})
	if err != nil || issuer == nil {
		return err
	}
	client := issuer.Issuer()
	if err := a.revoke(ctx, client, s.record.Retired); err != nil {
		return fmt.Errorf("signed out of %s here, but its issuer did not confirm the revocation; sign out again later: %w", client.Company.Domain, err)
	}
	a.manager.Logger.InfoContext(ctx, "signed out", "company", client.Company.Domain)
	return nil
}

func (a *Account) revoke(ctx context.Context, client *signin.Client, tokens []string) error {
	var failures []error
	for _, token := range tokens {
		err := client.Revoke(ctx, session.NewSecret(token))
		if err == nil {
			_, err = a.update(ctx, func(r *record) bool {
				before := len(r.Retired)
				r.Retired = slices.DeleteFunc(r.Retired, func(other string) bool { return other == token })
				return len(r.Retired) < before
			})
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// revokeReplaced revokes tokens that are out of use, unless that would end a
// sign-in that is in use. Those that stay retired are revoked at sign-out.
//
// An issuer may revoke a token's whole grant with it (RFC 7009 §2.1), and OpenID
// providers add a second sign-in to the first one's grant. Nothing in the
// metadata says so, and the only probe is the harm itself. So an issuer is taken
// to do it if it lists OpenID's scopes, or has once seemed to.
func (a *Account) revokeReplaced(ctx context.Context, client *signin.Client, tokens []string) {
	if len(tokens) == 0 {
		return
	}
	openID := slices.ContainsFunc(client.Company.Issuer.Scopes, func(scope string) bool { return scope == "openid" || scope == offlineAccess })
	var later bool
	_, err := a.update(ctx, func(r *record) bool {
		later = len(r.Grants) > 0 && (openID || r.RevokesTogether)
		if later {
			return false
		}
		for _, g := range r.Grants {
			g.AtRisk = true
		}
		return len(r.Grants) > 0
	})
	if err == nil && !later {
		err = a.revoke(ctx, client, tokens)
	}
	if err != nil {
		a.manager.Logger.WarnContext(ctx, "a replaced refresh token was not revoked", "company", client.Company.Domain, "error", err)
	}
}
