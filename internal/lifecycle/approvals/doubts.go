package approvals

import (
	"context"
	"iter"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/operations"
)

// A doubtPointer points from outside any User's folder to an entry that may be in
// doubt, since the Users cannot be listed.
type doubtPointer struct {
	User string `json:"user"`
	ID   string `json:"id"`
}

// A Doubt is an entry in doubt, and its User.
type Doubt struct {
	User  string
	Entry *Entry
}

// InDoubt yields every User's entries that are in doubt and not being sent. The
// errors of records that cannot be read come last.
func (m *Manager) InDoubt(ctx context.Context) iter.Seq2[Doubt, error] {
	return func(yield func(Doubt, error) bool) {
		shared, err := m.Vault.Shared(ctx)
		if err != nil {
			yield(Doubt{}, err)
			return
		}
		var unreadable []error
		for pointer, err := range vault.List[doubtPointer](ctx, shared.Kind("doubt")) {
			var found Doubt
			if err == nil {
				found, err = m.follow(ctx, pointer)
			}
			if vault.Unreadable(err) {
				unreadable = append(unreadable, err)
			} else if (err != nil || found.Entry != nil) && !yield(found, err) {
				return
			}
		}
		for _, err := range unreadable {
			if !yield(Doubt{}, err) {
				return
			}
		}
	}
}

func (m *Manager) follow(ctx context.Context, pointer *doubtPointer) (Doubt, error) {
	l, err := m.KnownLedger(ctx, pointer.User)
	if err != nil {
		return Doubt{}, err
	}
	e, err := l.lookupWatched(ctx, pointer.ID)
	switch {
	case err != nil:
		return Doubt{}, err
	case e == nil:
		l.clearUp(ctx, &Entry{ID: pointer.ID}, nil)
		// It may be of an earlier generation, which l does not see. The next listing tries again.
		_ = vault.Discard(ctx, l.doubtPath(pointer.ID))
	case !e.Open():
		l.clearUp(ctx, e, nil)
	case e.Outcome == operations.Unknown && !e.Lease.Live():
		return Doubt{User: pointer.User, Entry: e}, nil
	}
	return Doubt{}, nil
}

// KnownLedger is [Manager.Ledger] for a caller that writes. It stores nothing once the
// User has been forgotten.
func (m *Manager) KnownLedger(ctx context.Context, user string) (*Ledger, error) {
	folder, err := m.Vault.Known(ctx, user)
	if err != nil {
		return nil, err
	}
	return m.Ledger(vault.Bind(ctx, folder), user)
}

// Forget removes what points to the User from outside their folder.
func (l *Ledger) Forget(ctx context.Context) error { return vault.Erase(ctx, l.doubts()) }

// Doubters yields the User of each entry that may be in doubt.
func (m *Manager) Doubters(ctx context.Context) iter.Seq2[string, error] {
	return m.Vault.NamedIn(ctx, "doubt")
}
