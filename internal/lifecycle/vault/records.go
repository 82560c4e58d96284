package vault

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"reflect"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/poppy/store"
)

// padBytes is the step in which sealed records grow, so that a record's size
// does not give away the length of a name in it.
const padBytes = 128

// Get returns the record at p, or nil if there is none.
//
// Records are JSON. A session.Secret marshals as "[redacted]", so a record holds
// its revealed string; bytes that must come back exactly go in a []byte, as a
// json.RawMessage loses its white space.
func Get[T any](ctx context.Context, p Path) (*T, error) {
	record, err := p.get(ctx)
	if err != nil {
		return nil, err
	}
	text, err := p.open(ctx, record)
	if err != nil {
		return nil, err
	}
	return decode[T](p.key, text)
}

// Update reads the record at p, calls change, and swaps in the result, all of it
// again if another writer got in first. It returns what is stored afterwards.
//
// Change is given nil for an absent record, and may mutate and return current.
// If it returns nil the record is deleted; if ErrUnchanged, nothing is written;
// any other error is returned as it is. A zero expiry is never.
//
// After ErrUnavailable, or the end of ctx, it is unclear whether the swap
// happened: a store can commit a write and lose its answer. A caller that must
// know puts a mark of its own in the record, and reads it back.
func Update[T any](ctx context.Context, p Path, change func(current *T) (next *T, expires time.Time, err error)) (*T, error) {
	var stored *T
	err := p.change(ctx, func(record store.Record) (bool, error) {
		text, err := p.open(ctx, record)
		if err != nil {
			return false, err
		}
		current, err := decode[T](p.key, text)
		if err != nil {
			return false, err
		}
		next, expires, err := change(current)
		if errors.Is(err, ErrUnchanged) {
			stored, err = decode[T](p.key, text) // change may have mutated current
			return false, err
		}
		if err != nil {
			return false, err
		}
		stored = next
		value, err := encode(p, next)
		if err != nil {
			return false, err
		}
		return text != nil || value != nil, p.write(ctx, record, text != nil, value, expires)
	})
	if err != nil {
		return nil, err
	}
	return stored, nil
}

// Put stores v at p, whatever was there, provided that it can be opened.
func Put[T any](ctx context.Context, p Path, v *T, expires time.Time) error {
	value, err := encode(p, v)
	if err != nil {
		return err
	}
	return p.overwrite(ctx, value, expires)
}

// Delete removes the record at p, if there is one, provided that it can be opened.
func Delete(ctx context.Context, p Path) error {
	return p.overwrite(ctx, nil, time.Time{})
}

// List yields every record below p, at any depth, in key order. It yields an
// error for each record that it cannot read and goes on; a failure of the store
// ends it. It is no snapshot, and the loop's body may write.
func List[T any](ctx context.Context, p Path) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		var checked bool
		for record, err := range p.vault.store.below(ctx, p.key) {
			if err == nil && !checked {
				checked = true
				if err := p.checkGeneration(ctx); err != nil {
					if !errors.Is(err, ErrForgotten) {
						yield(nil, err)
					}
					return
				}
			}
			var v *T
			if err == nil {
				v, err = read[T](p.vault, record)
			}
			if !yield(v, err) {
				return
			}
		}
	}
}

// change is rewrite that tries the memo's copy first. That try counts only if write
// reports that it came to a swap, and the swap met no conflict.
func (p Path) change(ctx context.Context, write func(store.Record) (swapped bool, err error)) error {
	if guess, known := p.memo.recall(p.key); known {
		swapped, err := write(guess)
		if swapped && !errors.Is(err, store.ErrConflict) || errors.Is(err, ErrUnavailable) {
			return err
		}
	}
	return p.rewrite(ctx, func(record store.Record) error {
		_, err := write(record)
		return err
	})
}

func (p Path) rewrite(ctx context.Context, write func(store.Record) error) error {
	record, err := p.get(ctx)
	if err != nil {
		return err
	}
	return p.vault.store.settle(ctx, p.key, record, write)
}

// rewriteBelow settles a write on every record in the folders, stepping over
// those that cannot be opened.
func (v *Vault) rewriteBelow(ctx context.Context, folders []string, writer func(key string) func(store.Record) error) error {
	var unopened int
	var first error
	for _, folder := range folders {
		for record, err := range v.store.below(ctx, folder) {
			if err == nil {
				err = v.store.settle(ctx, record.Key, record, writer(record.Key))
			}
			if Unreadable(err) {
				unopened++
				first = cmp.Or(first, err)
			} else if err != nil {
				return err
			}
		}
	}
	if first != nil {
		return fmt.Errorf("records that could not be opened were left as they are (%d in all); the first: %w", unopened, first)
	}
	return nil
}

// open returns the plaintext of the record at p. That is nil if it is absent, or
// belongs to a later generation than p.
func (p Path) open(ctx context.Context, record store.Record) ([]byte, error) {
	if record.Version == 0 {
		return nil, nil
	}
	if text := p.memo.textOf(p.key, record.Value); text != nil {
		return text, nil
	}
	text, err := p.vault.keys.open(p.key, record.Value)
	if err != nil || p.generation.wrote(text) {
		return text, err
	}
	err = p.checkGeneration(ctx)
	if errors.Is(err, ErrForgotten) {
		return nil, nil
	}
	return text, err
}

// overwrite ignores a record's contents, but never destroys what it cannot open.
func (p Path) overwrite(ctx context.Context, value []byte, expires time.Time) error {
	return p.change(ctx, func(record store.Record) (bool, error) {
		text, err := p.open(ctx, record)
		if err != nil {
			return false, err
		}
		return text != nil || value != nil, p.write(ctx, record, text != nil, value, expires)
	})
}

// write puts value, which may be nil, in the place of old. found is whether
// [Path.open] gave a plaintext for that.
func (p Path) write(ctx context.Context, old store.Record, found bool, value []byte, expires time.Time) error {
	switch {
	case found:
		return p.swap(ctx, old.Version, value, expires)
	case value == nil:
		return nil
	}
	return p.create(ctx, old, value, expires)
}

func (v *Vault) replace(ctx context.Context, key string, old store.Record, value []byte, expires time.Time) error {
	if old.Version == 0 && value == nil {
		return nil
	}
	return v.store.swap(ctx, key, old.Version, value, expires)
}

// encode returns the value to store for v: nil, which deletes, if v is nil.
func encode[T any](p Path, v *T) ([]byte, error) {
	if v == nil {
		return nil, nil
	}
	return p.seal(v)
}

func (p Path) seal(v any) ([]byte, error) {
	text, err := plaintext.Marshal(v)
	if err != nil {
		return nil, fmt.Errorf("encoding the record %q: %w", p.key, err)
	}
	if data := attachmentOf(v).Data; data != nil {
		text = append(slices.Grow(text, len(data)+2*padBytes), data...)
	}
	text = append(text, "\n"+p.generation.id...)
	for p.vault.keys.sealed() && len(text)%padBytes != 0 {
		text = append(text, ' ')
	}
	value, err := p.vault.keys.seal(p.key, text)
	p.memo.noteSealed(p.key, value, text)
	return value, err
}

// read returns a record's value, whatever its generation.
func read[T any](v *Vault, record store.Record) (*T, error) {
	if record.Version == 0 {
		return nil, nil
	}
	text, err := v.keys.open(record.Key, record.Value)
	if err != nil {
		return nil, err
	}
	return decode[T](record.Key, text)
}

// decode reads the JSON at the start of text, and returns nil for a nil text.
func decode[T any](key string, text []byte) (*T, error) {
	if text == nil {
		return nil, nil
	}
	value := new(T)
	if err := decodeInto(key, text, value); err != nil {
		return nil, err
	}
	return value, nil
}

func decodeInto(key string, text []byte, v any) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(v); err != nil {
		return damaged("the store's record %q is damaged, as it is not a %s: %w", key, reflect.TypeOf(v).Elem(), err)
	}
	if attached, rest := attachmentOf(v), text[decoder.InputOffset():]; attached.Size < 0 || attached.Size > len(rest) {
		return damaged("the store's record %q is damaged, as it is cut short", key)
	} else if attached.Size > 0 {
		attached.Data = rest[:attached.Size:attached.Size]
	}
	return nil
}
