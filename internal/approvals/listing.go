package approvals

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/vault"
)

// All returns the whole ledger, oldest first.
func (b *Book) All(ctx context.Context) ([]*Entry, error) {
	var entries []*Entry
	for e, err := range vault.List[Entry](ctx, b.folder.Kind("ledger")) {
		if err != nil {
			return nil, err
		}
		entries = append(entries, e.asOfNow())
	}
	return oldestFirst(entries), nil
}

func oldestFirst(entries []*Entry) []*Entry {
	slices.SortFunc(entries, func(a, b *Entry) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	return entries
}

// Open returns the entries that are pending or in doubt, oldest first, and frees
// the slots that a crash left behind.
func (b *Book) Open(ctx context.Context) ([]*Entry, error) {
	ix, err := b.readIndex(ctx)
	if err != nil {
		return nil, err
	}
	var entries []*Entry
	for id, s := range ix.Slots {
		e, err := b.lookup(ctx, id)
		switch {
		case err != nil:
			return nil, err
		case e != nil && e.Open():
			entries = append(entries, e)
		case e != nil:
			b.clearUp(ctx, e, nil)
		case time.Since(s.ListedAt) > creationTime:
			b.clearUp(ctx, &Entry{ID: id}, nil)
		}
	}
	return oldestFirst(entries), nil
}
