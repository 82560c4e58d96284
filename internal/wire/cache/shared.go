// Package cache keeps loaded values for a while, and shares one load among the
// callers that want the same value.
package cache

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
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

	mu      sync.Mutex
	items   map[K]*item[K, V]
	recency list.List // of *item, the most recently used first
	weight  int64
	flights map[K]*flight[V]
}

// An Entry is a value and the terms on which it is kept.
type Entry[V any] struct {
	Value   V
	Expires time.Time // the zero time has passed, like any other long ago
	Weight  int64     // 0 counts as 1
}

func (e *Entry[V]) weight() int64 { return max(e.Weight, 1) }

type item[K comparable, V any] struct {
	Entry[V]
	key         K
	invalidated bool
	place       *list.Element
}

// A flight is a load in progress. Its result is kept only if the flight is still
// listed in Shared.flights when it ends.
type flight[V any] struct {
	callers int // guarded by Shared.mu
	cancel  context.CancelFunc
	done    chan struct{}
	entry   Entry[V]
	err     error
}

// Get returns the value for key, and loads it unless a fresh one is held.
//
// Concurrent callers share one load. Its context keeps the first caller's values,
// and ends only when every caller has left. stale is the expired or invalidated
// entry, if still held. Errors are not kept, and a panic in load becomes one.
// A caller for whom the load is itself waiting gets [appcode.ErrReentered].
//
// Get allocates nothing when warm, but a closure passed as load is allocated at
// each call. A hot path avoids that by trying [Shared.Fresh] first.
func (s *Shared[K, V]) Get(ctx context.Context, key K, load func(ctx context.Context, stale *Entry[V]) (Entry[V], error)) (V, error) {
	s.mu.Lock()
	value, ok := s.fresh(key)
	if ok {
		s.mu.Unlock()
		return value, nil
	}
	if err := ctx.Err(); err != nil {
		s.mu.Unlock()
		return value, err
	}
	f, joined := s.flights[key]
	if !joined {
		f = &flight[V]{done: make(chan struct{}), err: errLoadExited}
	}
	_, stopWaiting, err := appcode.Enter(ctx, f)
	if err != nil {
		s.mu.Unlock()
		return value, err
	}
	defer stopWaiting()
	if !joined {
		s.start(ctx, key, f, load)
	}
	f.callers++
	s.mu.Unlock()

	select {
	case <-f.done:
		if f.err != nil {
			return value, f.err
		}
		return f.entry.Value, nil
	case <-ctx.Done():
		s.leave(key, f, !joined)
		return value, ctx.Err()
	}
}

// Fresh returns the value for key if a fresh one is held. It never loads.
func (s *Shared[K, V]) Fresh(key K) (V, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.fresh(key)
}

// Put keeps entry for key, in place of what is held or being loaded.
func (s *Shared[K, V]) Put(key K, entry Entry[V]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.flights, key)
	s.keep(key, entry)
}

// Invalidate makes the next Get of key start a new load. A load that began
// earlier still answers its own callers, but its result is not kept.
func (s *Shared[K, V]) Invalidate(key K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if it := s.items[key]; it != nil {
		it.invalidated = true
	}
	delete(s.flights, key)
}

func (s *Shared[K, V]) fresh(key K) (value V, ok bool) {
	it := s.items[key]
	if it == nil || it.invalidated || time.Until(it.Expires) <= 0 {
		return value, false
	}
	s.recency.MoveToFront(it.place)
	return it.Value, true
}

func (s *Shared[K, V]) start(ctx context.Context, key K, f *flight[V], load func(context.Context, *Entry[V]) (Entry[V], error)) {
	var stale *Entry[V]
	if it := s.items[key]; it != nil {
		stale = new(it.Entry)
	}
	ctx, f.cancel = context.WithCancel(appcode.Within(context.WithoutCancel(ctx), f))
	if s.flights == nil {
		s.flights = map[K]*flight[V]{}
	}
	s.flights[key] = f
	go func() {
		defer s.finish(key, f)
		defer appcode.Recover("loading a value for the cache", &f.err) // No caller could, on this goroutine.
		f.entry, f.err = load(ctx, stale)
	}()
}

var errLoadExited = errors.New("loading a value for the cache ended its goroutine without a result")

func (s *Shared[K, V]) finish(key K, f *flight[V]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flights[key] == f {
		delete(s.flights, key)
		if f.err == nil {
			s.keep(key, f.entry)
		}
	}
	f.cancel()
	close(f.done)
}

func (s *Shared[K, V]) leave(key K, f *flight[V], first bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f.callers--
	if f.callers == 0 {
		f.cancel()
	}
	// A later caller must not join a load that has been cancelled.
	closed := f.callers == 0 || first && s.OnlyWhileFirstWaits
	if closed && s.flights[key] == f {
		delete(s.flights, key)
	}
}

func (s *Shared[K, V]) keep(key K, entry Entry[V]) {
	if old := s.items[key]; old != nil {
		s.drop(old)
	}
	room := cmp.Or(s.MaxWeight, defaultMaxWeight)
	if entry.weight() > room {
		return
	}
	for s.weight > room-entry.weight() {
		s.drop(s.recency.Back().Value.(*item[K, V]))
	}
	it := &item[K, V]{Entry: entry, key: key}
	it.place = s.recency.PushFront(it)
	if s.items == nil {
		s.items = map[K]*item[K, V]{}
	}
	s.items[key] = it
	s.weight += it.weight()
}

func (s *Shared[K, V]) drop(it *item[K, V]) {
	s.recency.Remove(it.place)
	delete(s.items, it.key)
	s.weight -= it.weight()
}
