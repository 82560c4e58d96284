package poppy

import (
	"context"
	"iter"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

// ErrUnchanged is what the function given to [Records.Update] returns to write nothing.
var ErrUnchanged = vault.ErrUnchanged

// Records are a channel's values of one kind, for one User at one Company. All
// their Sessions there share them, on every instance, but for anonymous ones.
//
// They are stored as JSON, sealed, and under names that the store cannot read.
// [User.Export] lists them, so they should hold no secret. [User.Forget] erases them.
type Records[T any] struct{ folder vault.Path }

// RecordsOf returns the Session's records of a kind. Start kind with the extension's
// name, so that no other has it. It does no I/O.
func RecordsOf[T any](s *Session, kind string) Records[T] {
	return Records[T]{channelRecords(s.core.Folder()).Kind(kind).Named(s.core.View().UserID())}
}

func channelRecords(user vault.Path) vault.Path { return user.Kind("channel") }

// Get returns the record with a name, or nil if there is none.
func (r Records[T]) Get(ctx context.Context, name string) (*T, error) {
	return vault.Get[T](ctx, r.folder.Named(name))
}

// Put stores a record until it expires. The zero time is never.
func (r Records[T]) Put(ctx context.Context, name string, value *T, expires time.Time) error {
	return vault.Put(ctx, r.folder.Named(name), value, expires)
}

// Update swaps a record for what change makes of it, and returns what is then stored.
// change is given nil for an absent record, and returns nil to delete it. It is
// called again if another writer got in first.
func (r Records[T]) Update(ctx context.Context, name string, change func(current *T) (next *T, expires time.Time, err error)) (*T, error) {
	return vault.Update(ctx, r.folder.Named(name), change)
}

// Delete removes a record, if there is one.
func (r Records[T]) Delete(ctx context.Context, name string) error {
	return vault.Delete(ctx, r.folder.Named(name))
}

// All yields every record, in no order. It yields an error for one that cannot be
// read, and goes on.
func (r Records[T]) All(ctx context.Context) iter.Seq2[*T, error] {
	return vault.List[T](ctx, r.folder)
}
