package approvals

import (
	"context"
	"iter"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/operations"
)

// A doubt points from outside any User's folder to an entry that may be in
// doubt, since the Users cannot be listed.
type doubt struct {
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
func (d *Desk) InDoubt(ctx context.Context) iter.Seq2[Doubt, error] {
	return func(yield func(Doubt, error) bool) {
		shared, err := d.Vault.Shared(ctx)
		if err != nil {
			yield(Doubt{}, err)
			return
		}
		var unreadable []error
		for pointer, err := range vault.List[doubt](ctx, shared.Kind("doubt")) {
			var found Doubt
			if err == nil {
				found, err = d.follow(ctx, pointer)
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

func (d *Desk) follow(ctx context.Context, pointer *doubt) (Doubt, error) {
	b, err := d.KnownBook(ctx, pointer.User)
	if err != nil {
		return Doubt{}, err
	}
	e, err := b.lookupWatched(ctx, pointer.ID)
	switch {
	case err != nil:
		return Doubt{}, err
	case e == nil:
		b.clearUp(ctx, &Entry{ID: pointer.ID}, nil)
		// It may be of an earlier generation, which b does not see. The next listing tries again.
		_ = vault.Discard(ctx, b.doubtPath(pointer.ID))
	case !e.Open():
		b.clearUp(ctx, e, nil)
	case e.Outcome == operations.Unknown && !e.Lease.Live():
		return Doubt{User: pointer.User, Entry: e}, nil
	}
	return Doubt{}, nil
}

// KnownBook is [Desk.Book] for a caller that writes. It stores nothing once the
// User has been forgotten.
func (d *Desk) KnownBook(ctx context.Context, user string) (*Book, error) {
	folder, err := d.Vault.Known(ctx, user)
	if err != nil {
		return nil, err
	}
	b, err := d.Book(vault.Bind(ctx, folder), user)
	if err != nil {
		return nil, err
	}
	b.shared = b.shared.For(folder)
	return b, nil
}

// Forget removes what points to the User from outside their folder.
func (b *Book) Forget(ctx context.Context) error { return vault.Erase(ctx, b.doubts()) }
