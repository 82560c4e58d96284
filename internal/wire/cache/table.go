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

// A table does the work of a [Shared]. It has no type parameters, because each
// instantiation would add a copy of this code to every program.
type table struct {
	mu      sync.Mutex
	items   map[any]*item
	recency list.List // of *item, the most recently used first
	weight  int64
	flights map[any]*flight
}

// An entry is an [Entry] without its type.
type entry struct {
	value   any
	expires time.Time
	weight  int64
}

func (e *entry) cost() int64 { return max(e.weight, 1) }

type loadFunc func(ctx context.Context, stale *entry) (entry, error)

type item struct {
	entry
	key         any
	invalidated bool
	place       *list.Element
}

// A flight is a load in progress. Its result is kept only if the flight is still
// listed in table.flights when it ends.
type flight struct {
	callers int // guarded by table.mu
	cancel  context.CancelFunc
	done    chan struct{}
	entry   entry
	err     error
}

func (t *table) get(ctx context.Context, key any, maxWeight int64, onlyWhileFirstWaits bool, load loadFunc) (any, error) {
	t.mu.Lock()
	value, ok := t.fresh(key)
	if ok {
		t.mu.Unlock()
		return value, nil
	}
	if err := ctx.Err(); err != nil {
		t.mu.Unlock()
		return value, err
	}
	f, joined := t.flights[key]
	if !joined {
		f = &flight{done: make(chan struct{}), err: errLoadExited}
	}
	_, stopWaiting, err := appcode.Enter(ctx, f)
	if err != nil {
		t.mu.Unlock()
		return value, err
	}
	defer stopWaiting()
	if !joined {
		t.start(ctx, key, f, maxWeight, load)
	}
	f.callers++
	t.mu.Unlock()

	select {
	case <-f.done:
		if f.err != nil {
			return value, f.err
		}
		return f.entry.value, nil
	case <-ctx.Done():
		t.leave(key, f, !joined && onlyWhileFirstWaits)
		return value, ctx.Err()
	}
}

func (t *table) lookup(key any) (any, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.fresh(key)
}

func (t *table) put(key any, e entry, maxWeight int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.flights, key)
	t.keep(key, e, maxWeight)
}

func (t *table) invalidate(key any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if it := t.items[key]; it != nil {
		it.invalidated = true
	}
	delete(t.flights, key)
}

func (t *table) fresh(key any) (value any, ok bool) {
	it := t.items[key]
	if it == nil || it.invalidated || time.Until(it.expires) <= 0 {
		return value, false
	}
	t.recency.MoveToFront(it.place)
	return it.value, true
}

func (t *table) start(ctx context.Context, key any, f *flight, maxWeight int64, load loadFunc) {
	var stale *entry
	if it := t.items[key]; it != nil {
		stale = new(it.entry)
	}
	ctx, f.cancel = context.WithCancel(appcode.Within(context.WithoutCancel(ctx), f))
	if t.flights == nil {
		t.flights = map[any]*flight{}
	}
	t.flights[key] = f
	go func() {
		defer t.finish(key, f, maxWeight)
		defer appcode.Recover("loading a value for the cache", &f.err) // No caller could, on this goroutine.
		f.entry, f.err = load(ctx, stale)
	}()
}

var errLoadExited = errors.New("loading a value for the cache ended its goroutine without a result")

func (t *table) finish(key any, f *flight, maxWeight int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.flights[key] == f {
		delete(t.flights, key)
		if f.err == nil {
			t.keep(key, f.entry, maxWeight)
		}
	}
	f.cancel()
	close(f.done)
}

func (t *table) leave(key any, f *flight, closes bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	f.callers--
	if f.callers == 0 {
		f.cancel()
	}
	// A later caller must not join a load that has been cancelled.
	closed := f.callers == 0 || closes
	if closed && t.flights[key] == f {
		delete(t.flights, key)
	}
}

func (t *table) keep(key any, e entry, maxWeight int64) {
	if old := t.items[key]; old != nil {
		t.drop(old)
	}
	room := cmp.Or(maxWeight, defaultMaxWeight)
	if e.cost() > room {
		return
	}
	for t.weight > room-e.cost() {
		t.drop(t.recency.Back().Value.(*item))
	}
	it := &item{entry: e, key: key}
	it.place = t.recency.PushFront(it)
	if t.items == nil {
		t.items = map[any]*item{}
	}
	t.items[key] = it
	t.weight += it.cost()
}

func (t *table) drop(it *item) {
	t.recency.Remove(it.place)
	delete(t.items, it.key)
	t.weight -= it.cost()
}
