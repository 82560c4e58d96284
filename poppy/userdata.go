package poppy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/poppygo/poppy-go/internal/signins"
	"github.com/poppygo/poppy-go/internal/vault"
)

// Export writes all that is kept about the User as one JSON object, with the
// members connections, sign_ins, ledger, permissions, activity and records (the
// channels' own, such as conversations). It holds no token or key.
func (u *User) Export(ctx context.Context, w io.Writer) error {
	folder, err := u.folder(ctx)
	if err != nil {
		return err
	}
	export := struct {
		User        string             `json:"user"`
		Connections []*Connection      `json:"connections"`
		SignIns     []*SignInRequest   `json:"sign_ins"`
		Ledger      []*Approval        `json:"ledger"`
		Permissions []*Permission      `json:"permissions"`
		Activity    []Exchange         `json:"activity"`
		Records     []*json.RawMessage `json:"records"`
	}{
		u.name, collect(u.Connections(ctx), &err), collect(u.SignIns(ctx), &err), collect(u.Ledger(ctx), &err),
		collect(u.Permissions(ctx), &err), collect(u.Activity(ctx), &err),
		collect(vault.List[json.RawMessage](ctx, channelRecords(folder)), &err),
	}
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(export)
}

// ForgetOptions configure [User.Forget].
type ForgetOptions struct {
	// EvenIfUnrevoked erases the User although some Company could not be told.
	// Their grant there then lasts until they remove it themselves.
	EvenIfUnrevoked bool
}

// Forget revokes all of the User's sign-ins, and then erases all that is kept
// about them. If a revocation fails, they are signed out but nothing is erased,
// so that it can be tried again. opts may be nil. Stop using the User's Sessions
// first: one that is used afterwards stores a new beginning.
func (u *User) Forget(ctx context.Context, opts *ForgetOptions) error {
	connections, err := u.connections(ctx)
	if err != nil {
		return err
	}
	for _, c := range connections {
		err = errors.Join(err, u.signOutOf(ctx, c))
	}
	if err != nil && (opts == nil || !opts.EvenIfUnrevoked) {
		return fmt.Errorf("the User was not erased: %w", err)
	}
	book, err := u.book(ctx)
	if err != nil {
		return err
	}
	_, err = u.agent.signIns.Remove(ctx, u.name, func(*signins.Request) bool { return true })
	if err = errors.Join(err, book.Forget(ctx), u.agent.flushActivity(ctx)); err != nil {
		return err
	}
	folder, err := u.folder(ctx)
	if err != nil {
		return err
	}
	return vault.Erase(ctx, folder)
}
