package vault

import (
	"context"
	"iter"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/poppy/store"
)

// Create stores v at p. It fails with [store.ErrConflict] if a record is there.
func Create(ctx context.Context, p Path, v any, expires time.Time) error {
	value, err := p.seal(v)
	if err != nil {
		return err
	}
	return p.create(ctx, store.Record{}, value, expires)
}

// An Item is a listed record, of whichever generation.
type Item struct {
	// Name is its key, less that of the folder listed.
	Name   string
	vault  *Vault
	record store.Record
}

// Decode reads the item into what v points to.
func (i Item) Decode(v any) error {
	text, err := i.vault.keys.open(i.record.Key, i.record.Value)
	if err != nil {
		return err
	}
	return decodeInto(i.record.Key, text, v)
}

// Discard deletes the item.
func (i Item) Discard(ctx context.Context) error {
	return i.vault.store.settle(ctx, i.record.Key, i.record, i.vault.discarder(ctx, i.record.Key))
}

// Page returns at most limit records below p whose names sort after after. Only an
// empty page marks the end.
func Page(ctx context.Context, p Path, after string, limit int) ([]Item, error) {
	prefix := p.key + "/"
	records, err := p.vault.store.list(ctx, prefix, prefix+after, limit)
	if err != nil {
		return nil, err
	}
	items := make([]Item, len(records))
	for i, record := range records {
		items[i] = Item{strings.TrimPrefix(record.Key, prefix), p.vault, record}
	}
	return items, nil
}

// Items yields the records below p. Its pages start small, for a caller who may want
// only the first. It stops after an error.
func Items(ctx context.Context, p Path) iter.Seq2[Item, error] {
	return func(yield func(Item, error) bool) {
		for after, limit := "", 4; ; limit = min(limit*8, pageRecords) {
			page, err := Page(ctx, p, after, limit)
			if err != nil {
				yield(Item{}, err)
			}
			if len(page) == 0 {
				return
			}
			for _, item := range page {
				if !yield(item, nil) {
					return
				}
			}
			after = page[len(page)-1].Name
		}
	}
}

// Users yields the name of each User who has a generation, and the errors of records
// that cannot be read. It takes two calls to the store for each, whatever they hold.
func (v *Vault) Users(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		if err := v.loadIndexKey(ctx); err != nil {
			yield("", err)
			return
		}
		for after := ""; ; {
			page, err := Page(ctx, Path{vault: v, key: usersFolder}, after, 1)
			if err != nil {
				yield("", err)
			}
			if len(page) == 0 {
				return
			}
			folder, _, _ := strings.Cut(page[0].Name, "/")
			after = folder + "0" // The byte after '/'.
			stored, err := Get[storedGeneration](ctx, Path{vault: v, key: usersFolder + "/" + folder + "/" + generationRecord})
			switch {
			case err != nil && (!yield("", err) || !Unreadable(err)):
				return
			case stored != nil && stored.User != "" && !yield(stored.User, nil):
				return
			}
		}
	}
}

// NamedIn yields the member "user" of each shared record of a kind.
func (v *Vault) NamedIn(ctx context.Context, kind string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		shared, err := v.Shared(ctx)
		if err != nil {
			yield("", err)
			return
		}
		for item, err := range Items(ctx, shared.Kind(kind)) {
			var record struct {
				User string `json:"user"`
			}
			if err == nil {
				err = item.Decode(&record)
			}
			if !yield(record.User, err) {
				return
			}
		}
	}
}
