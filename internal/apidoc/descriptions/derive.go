package descriptions

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"weak"

	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/footprint"
)

// maxReloads bounds the tries at a text that other descriptions keep pushing out.
const maxReloads = 3

var errCrowdedOut = errors.New("other descriptions keep taking its place in memory; Limits.DescriptionCacheBytes makes more room")

// A Text is what a value is derived from.
type Text struct {
	*Description
	Data []byte
	// Grow tells the Cache that the value has come to hold more bytes since it was built.
	Grow func(bytes int64)
}

// A derivation is what is known of one type's value for one Description.
type derivation struct {
	mu     sync.Mutex
	alive  func() any // returns the value while anything holds it, or nil
	weight int64
	err    error
}

// Derive returns what build makes of d's text. The value is shared for as long as the
// Cache has room for it or anything else holds it, and an error for as long as d lasts.
// If the text has to be fetched again and has changed, build is given the new one.
//
// The Cache weighs all that the value refers to, so it must not refer to the Text or its Description.
func Derive[T any](ctx context.Context, d *Description, build func(Text) (*T, error)) (*T, error) {
	value, err := d.derive(ctx, reflect.TypeFor[T](), maxReloads, func(text Text) (any, func() any, error) {
		built, err := build(text)
		pointer := weak.Make(built)
		return built, func() any {
			if held := pointer.Value(); held != nil {
				return held
			}
			return nil
		}, err
	})
	if err != nil {
		return nil, d.key.explain(err)
	}
	return value.(*T), nil
}

type buildFunc func(Text) (value any, alive func() any, err error)

func (d *Description) derive(ctx context.Context, kind reflect.Type, reloads int, build buildFunc) (any, error) {
	c := d.cache
	known, ok := d.derivations.Load(kind)
	if !ok {
		known, _ = d.derivations.LoadOrStore(kind, &derivation{alive: func() any { return nil }})
	}
	v := known.(*derivation)
	if value, ok := c.derived.Fresh(v); ok {
		return value, nil
	}
	defer c.trim()
	return c.derived.Get(ctx, v, func(ctx context.Context, _ *cache.Entry[any]) (cache.Entry[any], error) {
		v.mu.Lock()
		value, weight, err := v.alive(), v.weight, v.err
		v.mu.Unlock()
		if value != nil || err != nil {
			return c.derivedEntry(value, weight), err
		}
		for left := reloads; ; left-- {
			if data, ok := c.texts.Fresh(d.digest); ok {
				return d.build(ctx, v, data, build)
			}
			current, err := d.reload(ctx, left)
			if err != nil {
				return cache.Entry[any]{}, err
			}
			if current != d {
				value, err := current.derive(ctx, kind, left-1, build)
				return c.derivedEntry(value, c.derived.MaxWeight), err // It is kept under current.
			}
		}
	})
}

// reload brings back a text that was evicted, and returns the Description that it now has.
func (d *Description) reload(ctx context.Context, triesLeft int) (*Description, error) {
	c := d.cache
	if err := d.CheckRoom(0); err != nil {
		return nil, err
	}
	held, fresh := c.entries.Fresh(d.key)
	switch {
	case fresh && held.err != nil:
		return nil, held.err
	case triesLeft <= 0:
		return nil, errCrowdedOut
	case fresh && held.description == d:
		c.entries.Invalidate(d.key)
	}
	got := c.await(cache.WithoutStandIn(ctx), d.key)
	if got.description == nil {
		return nil, got.err
	}
	return got.description, nil
}

// CheckRoom fails if d's text cannot be kept beside others of that many bytes. A caller
// that needs them all at once would have them fetched again each time.
func (d *Description) CheckRoom(others int64) error {
	if share := d.cache.texts.MaxWeight / 16 * 15; others+d.Bytes > share {
		return errNoRoom("the texts", share)
	}
	return nil
}

func (d *Description) build(ctx context.Context, v *derivation, data []byte, build buildFunc) (entry cache.Entry[any], err error) {
	c := d.cache
	err = c.inTurn(ctx, d, func() error {
		value, alive, err := build(Text{Description: d, Data: data, Grow: func(bytes int64) { c.grow(v, bytes) }})
		var weight int64
		if err == nil {
			weight = entryWeight + footprint.Of(data, value)
			entry = c.derivedEntry(value, weight)
		}
		v.mu.Lock()
		defer v.mu.Unlock()
		v.alive, v.weight, v.err = alive, weight, err
		return err
	})
	return entry, err
}

func (c *Cache) grow(v *derivation, bytes int64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.weight += bytes
	if value, held := c.derived.Fresh(v); held {
		c.derived.Put(v, c.derivedEntry(value, v.weight))
		c.trim()
	}
}

// derivedEntry makes what cannot fit too heavy to keep, so that it pushes out nothing.
func (c *Cache) derivedEntry(value any, weight int64) cache.Entry[any] {
	if weight > c.roomForDerived() {
		weight = c.derived.MaxWeight + 1
	}
	return cache.Entry[any]{Value: value, Expires: forever, Weight: weight}
}
