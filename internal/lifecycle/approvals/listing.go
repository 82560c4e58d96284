package approvals

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

// scan reads the whole ledger with no index, oldest first. Like [vault.Collect], it returns the
// sound entries beside the errors of any others.
func (l *Ledger) scan(ctx context.Context) ([]*Entry, error) {
	entries, err := vault.Collect(vault.List[Entry](ctx, l.folder.Kind("ledger")))
	for i, e := range entries {
		entries[i] = e.asOfNow()
	}
	return oldestFirst(entries), err
}

func oldestFirst(entries []*Entry) []*Entry {
	slices.SortFunc(entries, func(a, b *Entry) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	return entries
}

// Open returns the entries that are pending or in doubt, oldest first, and frees
// the slots that a crash left behind. Its errors are as for [Ledger.scan].
func (l *Ledger) Open(ctx context.Context) ([]*Entry, error) {
	ix, err := l.readIndex(ctx)
	if vault.Unreadable(err) {
		entries, ledgerErr := l.scan(ctx)
		return slices.DeleteFunc(entries, func(e *Entry) bool { return !e.Open() }), vault.Join(err, ledgerErr)
	}
	if err != nil {
		return nil, err
	}
	var entries []*Entry
	var unreadable []error
	for id, s := range ix.Slots {
		e, err := l.lookup(ctx, id)
		switch {
		case vault.Unreadable(err):
			unreadable = append(unreadable, err)
		case err != nil:
			return nil, err
		case e != nil && e.Open():
			entries = append(entries, e)
		case e != nil:
			l.clearUp(ctx, e, nil)
		case time.Since(s.ListedAt) > creationTime:
			l.clearUp(ctx, &Entry{ID: id}, nil)
		}
	}
	return oldestFirst(entries), vault.Join(unreadable...)
}
