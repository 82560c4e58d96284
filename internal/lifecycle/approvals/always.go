package approvals

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/operations"
)

var errNotAlways = errors.New(`"always" is no answer to this approval, whose Always is empty: it takes a yes or a no`)

// AlwaysOffered returns the kind of action that the User may always allow in answer to e,
// or "". A repeat would be asked about all the same, so it has no such answer.
func (e *Entry) AlwaysOffered() string {
	if e.Repeat != NoRepeat {
		return ""
	}
	return e.Kind
}

// allowAlways stores the permission that the User gave in answer to e. The same
// answer to another entry of its kind leaves that one permission.
func (l *Ledger) allowAlways(ctx context.Context, e *Entry) error {
	if e.AlwaysOffered() == "" {
		return errNotAlways
	}
	id := "prm_" + digest(l.folder.Named(digest(e.Session.Domain, e.Session.Account, e.Channel, e.Kind)).Key())
	if err := l.enlist(ctx, &Permission{ID: id, Domain: e.Session.Domain}); err != nil {
		return err
	}
	_, err := vault.Update(ctx, l.permissionPath(id), func(p *Permission) (*Permission, time.Time, error) {
		if p != nil {
			return nil, time.Time{}, vault.ErrUnchanged
		}
		return &Permission{
			ID: id, Instruction: "Always allow this", Domain: e.Session.Domain, Account: e.Session.Account,
			Action: e.Kind, Channel: e.Channel, CreatedAt: l.nextMoment(),
		}, time.Time{}, nil
	})
	return err
}

// checkAlways is the [Check] of such a permission. While any action of the kind is in
// doubt the User is asked, since this one may be that one in other words.
func (l *Ledger) checkAlways(ctx context.Context, e *Entry, _ *Permission) (Coverage, error) {
	open, err := l.Open(ctx)
	inDoubt := slices.ContainsFunc(open, func(other *Entry) bool {
		return other.Outcome == operations.Unknown && !other.Lease.Live() && other.Kind == e.Kind && other.Session.Domain == e.Session.Domain
	})
	return Coverage{Covered: !inDoubt}, err
}
