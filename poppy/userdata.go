package poppy

import (
	"context"
	"errors"
	"fmt"

	"github.com/poppygo/poppy-go/internal/lifecycle/feed"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

// ForgetOptions configure [User.Forget].
type ForgetOptions struct {
	// EvenIfUnrevoked erases the User although some Company could not be told, or
	// the record of a sign-in is damaged. Their grant there then lasts until they
	// remove it themselves. A sign-in that only lacks its sealing key is never erased.
	EvenIfUnrevoked bool
}

// forgetAttempts bounds how often Forget starts again for a User who is in use.
const forgetAttempts = 5

// Forget revokes all of the User's sign-ins, even at a Company that is no longer
// in [Config.Companies], and then erases all that is kept about them, damaged or
// not. If a revocation fails, they are signed out but nothing is erased, so that
// it can be tried again. opts may be nil.
//
// Sessions that were open, on any instance, are signed out and store nothing more:
// what would need to fails with [ErrForgotten]. [User.Open] starts afresh.
func (u *User) Forget(ctx context.Context, opts *ForgetOptions) (err error) {
	// It may be called from a Session's callback, and must not see only what that Session does.
	ctx = vault.Bind(ctx, vault.Path{})
	force := opts != nil && opts.EvenIfUnrevoked
	for range forgetAttempts {
		if err := u.revokeAll(ctx, force); err != nil {
			return fmt.Errorf("the User was not erased: %w", err)
		}
		err = u.erase(ctx, force)
		if !errors.Is(err, vault.ErrInUse) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("the User was not wholly erased, so call Forget again: %w", err)
	}
	return nil
}

// revokeAll returns nil if the User may now be erased.
func (u *User) revokeAll(ctx context.Context, force bool) error {
	folder, err := u.agent.vault.Begin(ctx, u.name)
	if err != nil {
		return err
	}
	err = u.agent.sessions.SignOutEverywhere(ctx, u.name, folder)
	switch {
	case err == nil && force:
		return nil
	case err == nil:
		return vault.CheckUnlocked(ctx, folder)
	case errors.Is(err, vault.ErrLocked), errors.Is(err, ErrStoreUnavailable), ctx.Err() != nil:
		return err // No Company is at fault, and the tokens can yet be revoked.
	case force:
		u.agent.logger.WarnContext(ctx, "a User is erased with a sign-in that was not revoked", "error", err)
		return nil
	case errors.Is(err, ErrDamaged):
		return fmt.Errorf("%w; ForgetOptions.EvenIfUnrevoked erases it unrevoked", err)
	}
	return err
}

func (u *User) erase(ctx context.Context, force bool) error {
	return u.agent.vault.EraseUser(ctx, u.name, func(folder vault.Path) error {
		// A sign-in may have been finished since the others were revoked.
		unrevoked, err := grants.EraseRevoked(ctx, folder)
		if err != nil {
			return err
		}
		if unrevoked > 0 && !force {
			return vault.ErrInUse
		}
		if recent := u.agent.path.Observer.Recent; recent != nil {
			recent.Drop(u.name)
		}
		ledger, err := u.agent.approvals.Ledger(ctx, u.name)
		if err != nil {
			return err
		}
		return errors.Join(u.agent.signIns.Forget(ctx, u.name), ledger.Forget(ctx), jobs.Forget(ctx, folder), feed.Forget(ctx, folder))
	})
}
