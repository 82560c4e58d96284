package vault

import (
	"context"
	"errors"
	"time"

	"github.com/poppygo/poppy-go/poppy/store"
)

// Discard deletes the record at p, if there is one, without opening it.
func Discard(ctx context.Context, p Path) error { return p.rewrite(ctx, p.vault.discarder(ctx, p.key)) }

// Erase deletes every record below p, but not the one at p, without opening them.
func Erase(ctx context.Context, p Path) error { return p.eraseExcept(ctx, "") }

// EraseIf deletes the records below p that match, and counts those that do not.
// It steps over any that it cannot read.
func EraseIf[T any](ctx context.Context, p Path, matches func(*T) bool) (kept int, err error) {
	err = p.vault.rewriteBelow(ctx, []string{p.key}, func(key string) func(store.Record) error {
		return func(record store.Record) error {
			value, _ := read[T](p.vault, record)
			switch {
			case value == nil:
				return nil
			case !matches(value):
				kept++
				return nil
			}
			return p.vault.replace(ctx, key, record, nil, time.Time{})
		}
	})
	return kept, err
}

// CheckUnlocked fails with ErrLocked if a record below p does.
func CheckUnlocked(ctx context.Context, p Path) error {
	for record, err := range p.vault.store.below(ctx, p.key) {
		if err == nil {
			_, err = p.vault.keys.open(record.Key, record.Value)
		}
		if err != nil && !errors.Is(err, ErrDamaged) {
			return err
		}
	}
	return nil
}

// EraseUser ends a User's generation, calls first, and erases their folder. It
// fails with ErrInUse if another generation has begun by then. After any error
// it can be run again.
func (v *Vault) EraseUser(ctx context.Context, name string, first func(folder Path) error) error {
	folder, err := v.User(ctx, name)
	if err != nil {
		return err
	}
	// The record stays until last, or Known would take what is left for an earlier release's.
	at := folder.Kind(generationRecord)
	err = at.rewrite(ctx, func(record store.Record) error { return at.writeGeneration(ctx, record, "") })
	if err != nil {
		return err
	}
	if err := first(folder); err != nil {
		return err
	}
	if err := folder.eraseExcept(ctx, at.key); err != nil {
		return err
	}
	_, err = Update(ctx, at, func(stored *storedGeneration) (*storedGeneration, time.Time, error) {
		if stored != nil && stored.ID != "" {
			return nil, time.Time{}, ErrInUse
		}
		return nil, time.Time{}, nil
	})
	return err
}

func (p Path) eraseExcept(ctx context.Context, spared string) error {
	return p.vault.rewriteBelow(ctx, []string{p.key}, func(key string) func(store.Record) error {
		if key == spared {
			return func(store.Record) error { return nil }
		}
		return p.vault.discarder(ctx, key)
	})
}

func (v *Vault) discarder(ctx context.Context, key string) func(store.Record) error {
	return func(record store.Record) error { return v.replace(ctx, key, record, nil, time.Time{}) }
}
