package blocklist

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
)

// maxEntries bounds the record, which every busy instance reads again and again.
const maxEntries = 10_000

// An Entry is one blocked domain.
type Entry struct {
	Domain string `json:"domain"`
	// Company and Identifier are what Domain led to, if it could be discovered.
	Company    string    `json:"company,omitempty"`
	Identifier string    `json:"identifier,omitempty"`
	Since      time.Time `json:"since"`
}

type record struct {
	Entries []Entry `json:"entries"`
}

func (l *List) path(ctx context.Context) (vault.Path, error) {
	shared, err := l.Vault.Shared(ctx)
	if err != nil {
		return vault.Path{}, err
	}
	return shared.Kind("blocked"), nil
}

// Entries reads the list from the store, the oldest first.
func (l *List) Entries(ctx context.Context) ([]Entry, error) {
	path, err := l.path(ctx)
	if err != nil {
		return nil, err
	}
	r, err := vault.Get[record](ctx, path)
	if r == nil {
		return nil, err
	}
	return r.Entries, nil
}

// Add stores e, or adds what it knows to the entry for its domain.
func (l *List) Add(ctx context.Context, e Entry) error {
	return l.change(ctx, func(entries []Entry) ([]Entry, error) {
		i := slices.IndexFunc(entries, func(old Entry) bool { return old.Domain == e.Domain })
		if i >= 0 {
			entries[i].Company = cmp.Or(e.Company, entries[i].Company)
			entries[i].Identifier = cmp.Or(e.Identifier, entries[i].Identifier)
			return entries, nil
		}
		if len(entries) >= maxEntries {
			return nil, fmt.Errorf("the list is %w: it holds %d domains, so unblock one, or list those to allow in Config.Companies", bounded.ErrTooLarge, maxEntries)
		}
		return append(entries, e), nil
	})
}

// Remove drops the entries that name domain, and all others of the same Company.
func (l *List) Remove(ctx context.Context, domain string) error {
	return l.change(ctx, func(entries []Entry) ([]Entry, error) {
		named := func(e Entry) bool { return key(e.Domain) == key(domain) || key(e.Company) == key(domain) }
		identifiers := map[string]bool{}
		for _, e := range entries {
			if named(e) && e.Identifier != "" {
				identifiers[e.Identifier] = true
			}
		}
		return slices.DeleteFunc(entries, func(e Entry) bool { return named(e) || identifiers[e.Identifier] }), nil
	})
}

// change stores what edit makes of the list, and takes that for this instance's copy.
func (l *List) change(ctx context.Context, edit func([]Entry) ([]Entry, error)) error {
	path, err := l.path(ctx)
	if err != nil {
		return err
	}
	l.changing.Lock()
	defer l.changing.Unlock()
	began := time.Now()
	var entries []Entry
	_, err = vault.Update(ctx, path, func(r *record) (_ *record, _ time.Time, err error) {
		entries, err = edit(cmp.Or(r, &record{}).Entries)
		if len(entries) == 0 {
			return nil, time.Time{}, err
		}
		return &record{entries}, time.Time{}, err
	})
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reading = nil
	l.held.Store(copyOf(entries, began))
	return nil
}
