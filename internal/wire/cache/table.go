package cache

import (
	"container/list"
	"sync"
	"time"
)

// A table is the state of a [Shared]. It has no type parameters, so that a program
// holds one copy of its code.
type table struct {
	mu      sync.Mutex
	items   map[any]*item
	recency list.List // of *item, the most recently used first
	weight  int64
	flights map[any]*flight
}

type item struct {
	Entry[any]
	key         any
	invalidated bool
	place       *list.Element
}

func (it *item) weight() int64 { return max(it.Weight, 1) }

func (t *table) lookUp(key any) (any, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.fresh(key)
}

func (t *table) put(key any, entry Entry[any], room int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.flights, key)
	t.keep(key, entry, room)
}

func (t *table) invalidate(key any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if it := t.items[key]; it != nil {
		it.invalidated = true
	}
	delete(t.flights, key)
}

func (t *table) total() int64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.weight
}

func (t *table) sum(matches func(key any) bool) (weight int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, it := range t.items {
		if matches(key) {
			weight += it.weight()
		}
	}
	return weight
}

func (t *table) trim(weight int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.evict(weight)
}

func (t *table) fresh(key any) (any, bool) {
	it := t.items[key]
	if it == nil || it.invalidated || time.Until(it.Expires) <= 0 {
		return nil, false
	}
	t.recency.MoveToFront(it.place)
	return it.Value, true
}

func (t *table) keep(key any, entry Entry[any], room int64) {
	if old := t.items[key]; old != nil {
		t.drop(old)
	}
	it := &item{Entry: entry, key: key}
	if it.weight() > room {
		return
	}
	t.evict(room - it.weight())
	it.place = t.recency.PushFront(it)
	if t.items == nil {
		t.items = map[any]*item{}
	}
	t.items[key] = it
	t.weight += it.weight()
}

func (t *table) evict(downTo int64) {
	for t.weight > max(downTo, 0) {
		t.drop(t.recency.Back().Value.(*item))
	}
}

func (t *table) drop(it *item) {
	t.recency.Remove(it.place)
	delete(t.items, it.key)
	t.weight -= it.weight()
}
