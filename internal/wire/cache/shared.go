// Package cache keeps loaded values for a while, and shares one load among the
// callers that want the same value.
package cache

import (
	"cmp"
	"context"
	"time"
)

const defaultMaxWeight = 10_000

// Shared is a cache bounded by weight. The zero value is ready for use. It is
// safe for concurrent use, and runs a goroutine only during a load.
type Shared[K comparable, V any] struct {
	// MaxWeight bounds the sum of the entries' weights: the least recently used
	// goes first, and one that is heavier on its own is not kept. The default is
	// 10,000. Set it before the first use.
	MaxWeight int64
	// OnlyWhileFirstWaits has a load take no more callers once the one that started
	// it has left. It is for loads that have no time limit.
	OnlyWhileFirstWaits bool

	table table
}

// An Entry is a value and the terms on which it is kept.
type Entry[V any] struct {
	Value   V
	Expires time.Time // the zero time has passed, like any other long ago
	Weight  int64     // 0 counts as 1
}

// Get returns the value for key, and loads it unless a fresh one is held.
//
// Concurrent callers share one load. Its context keeps the first caller's values,
// and ends only when every caller has left; but see [Offer]. stale is the expired or
// invalidated entry, if still held. Errors are not kept, and a panic in load becomes one.
// A caller for whom the load is itself waiting gets [appcode.ErrReentered].
//
// Get allocates nothing when warm, but a closure passed as load is allocated at
// each call. A hot path avoids that by trying [Shared.Fresh] first.
func (s *Shared[K, V]) Get(ctx context.Context, key K, load func(ctx context.Context, stale *Entry[V]) (Entry[V], error)) (V, error) {
	if value, ok := s.Fresh(key); ok {
		return value, nil
	}
	got, err := s.table.get(ctx, key, s.room(), s.OnlyWhileFirstWaits, func(ctx context.Context, held *Entry[any]) (Entry[any], error) {
		var stale *Entry[V]
		if held != nil {
			stale = &Entry[V]{Expires: held.Expires, Weight: held.Weight}
			stale.Value, _ = held.Value.(V)
		}
		entry, err := load(ctx, stale)
		return Entry[any]{entry.Value, entry.Expires, entry.Weight}, err
	})
	value, _ := got.(V)
	return value, err
}

// Fresh returns the value for key if a fresh one is held. It never loads.
func (s *Shared[K, V]) Fresh(key K) (V, bool) {
	got, ok := s.table.lookUp(key)
	value, _ := got.(V)
	return value, ok
}

// Put keeps entry for key, in place of what is held or being loaded.
func (s *Shared[K, V]) Put(key K, entry Entry[V]) {
	s.table.put(key, Entry[any]{entry.Value, entry.Expires, entry.Weight}, s.room())
}

// Invalidate makes the next Get of key start a new load. A load that began
// earlier still answers its own callers, but its result is not kept.
func (s *Shared[K, V]) Invalidate(key K) { s.table.invalidate(key) }

// Weight returns the sum of the entries' weights.
func (s *Shared[K, V]) Weight() int64 { return s.table.total() }

// WeightOf is [Shared.Weight] for the keys that match. It looks at every entry.
func (s *Shared[K, V]) WeightOf(matches func(K) bool) int64 {
	return s.table.sum(func(key any) bool { return matches(key.(K)) })
}

// Trim drops the least recently used entries until the rest are within a weight.
func (s *Shared[K, V]) Trim(weight int64) { s.table.trim(weight) }

func (s *Shared[K, V]) room() int64 { return cmp.Or(s.MaxWeight, defaultMaxWeight) }
