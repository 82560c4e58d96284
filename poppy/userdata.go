package poppy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/poppygo/poppy-go/internal/lifecycle/feed"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/redact"
)

// Export writes all that is kept about the User as one JSON object, with the
// members connections, sign_ins, ledger, permissions, activity, events and records (the
// channels' own, such as conversations). It holds no token or key.
//
// If some records cannot be read, it writes the rest, counts those in the member
// unreadable, and returns their error, such as [ErrDamaged].
func (u *User) Export(ctx context.Context, w io.Writer) error {
	folder, err := u.folder(ctx)
	if err != nil {
		return err
	}
	var export struct {
		User        string             `json:"user"`
		Connections []*Connection      `json:"connections"`
		SignIns     []*SignInRequest   `json:"sign_ins"`
		Ledger      []*Approval        `json:"ledger"`
		Permissions []*Permission      `json:"permissions"`
		Activity    []Exchange         `json:"activity"`
		Events      []*Event           `json:"events"`
		Records     []*json.RawMessage `json:"records"`
		Unreadable  int                `json:"unreadable,omitempty"`
	}
	export.User = u.name
	export.Connections = collect(u.Connections(ctx), &err)
	export.SignIns = collect(u.SignIns(ctx), &err)
	export.Ledger = collect(u.Ledger(ctx), &err)
	export.Permissions = collect(u.Permissions(ctx), &err)
	export.Activity = collect(u.Activity(ctx), &err)
	export.Events = collect(u.Events(ctx, ""), &err)
	export.Records = collect(vault.List[json.RawMessage](ctx, channelRecords(folder)), &err)
	for _, failure := range vault.Split(err) {
		if !vault.Unreadable(failure) {
			return failure
		}
		export.Unreadable++
	}
	text, unwritable := json.MarshalIndent(export, "", "  ")
	if unwritable != nil {
		return unwritable
	}
	// A Company's terms can echo a token. Sign-ins that cannot be read are counted above.
	var echoes redact.Set
	for _, connection := range export.Connections {
		states, _ := vault.Collect(grants.List(ctx, folder, connection.Identifier))
		for _, state := range states {
			for _, secret := range state.Secrets() {
				echoes.Add(redact.ShortestToken, secret.Reveal())
			}
		}
	}
	if _, err := fmt.Fprintln(w, echoes.Text(string(text))); err != nil {
		return err
	}
	if err != nil {
		return fmt.Errorf("the export lacks what could not be read: %w", err)
	}
	return nil
}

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
