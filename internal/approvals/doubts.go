package approvals

import (
	"cmp"
	"context"
	"iter"

	"github.com/poppygo/poppy-go/internal/vault"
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

// InDoubt yields every User's entries that are in doubt and not being sent.
func (d *Desk) InDoubt(ctx context.Context) iter.Seq2[Doubt, error] {
	return func(yield func(Doubt, error) bool) {
		shared, err := d.Vault.Shared(ctx)
		if err != nil {
			yield(Doubt{}, err)
			return
		}
		for pointer, err := range vault.List[doubt](ctx, shared.Kind("doubt")) {
			var found Doubt
			if err == nil {
				found, err = d.follow(ctx, pointer)
			}
			if (err != nil || found.Entry != nil) && !yield(found, err) {
				return
			}
		}
	}
}

func (d *Desk) follow(ctx context.Context, pointer *doubt) (Doubt, error) {
	b, err := d.Book(ctx, pointer.User)
	if err != nil {
		return Doubt{}, err
	}
	e, err := b.lookup(ctx, pointer.ID)
	switch {
	case err != nil:
		return Doubt{}, err
	case e == nil || !e.Open():
		b.clearUp(ctx, cmp.Or(e, &Entry{ID: pointer.ID}), nil)
	case e.Outcome == operations.Unknown && !e.Lease.Live():
		return Doubt{User: pointer.User, Entry: e}, nil
	}
	return Doubt{}, nil
}

// Forget removes what points to the User from outside their folder.
func (b *Book) Forget(ctx context.Context) error { return vault.Erase(ctx, b.doubts()) }
