package store

import (
	"bytes"
	"container/heap"
	"context"
	"strings"
	"sync"
	"time"
)

// sweepBatch is how many expired records one Swap removes. As a Swap adds at
// most one, they cannot pile up.
const sweepBatch = 16

// Memory is a [Store] that lasts as long as the process. It never evicts a live
// record, and frees expired ones in the course of later calls, so it has no
// goroutine and needs no closing. The process's clock judges expiry.
type Memory struct {
	// Behind a pointer, so that printing a Memory shows none of its records.
	state *memoryState
}

type memoryState struct {
	mu       sync.RWMutex
	byKey    map[string]*entry
	inOrder  sortedEntries
	expiring expiryHeap
	latest   Version
}

type entry struct {
	Record        // Value is replaced, never changed, so it can be copied outside the lock
	heapIndex int // meaningful only if the record has an expiry
}

func (e *entry) expired(now time.Time) bool {
	return !e.Expires.IsZero() && !now.Before(e.Expires)
}

// NewMemory returns an empty store.
func NewMemory() *Memory {
	return &Memory{&memoryState{byKey: make(map[string]*entry)}}
}

// Get implements [Store].
func (m *Memory) Get(ctx context.Context, key string) (Record, error) {
	if err := ctx.Err(); err != nil {
		return Record{}, err
	}
	var record Record
	s := m.state
	s.mu.RLock()
	if e := s.byKey[key]; e != nil && !e.expired(time.Now()) {
		record = e.Record
	}
	s.mu.RUnlock()
	record.Value = bytes.Clone(record.Value)
	return record, nil
}

// Swap implements [Store].
func (m *Memory) Swap(ctx context.Context, key string, old Version, value []byte, expires time.Time) (Version, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if err := Validate(key, value); err != nil {
		return 0, err
	}
	value = bytes.Clone(value)

	s := m.state
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	s.sweep(now)

	var current Version
	e := s.byKey[key]
	if e != nil && !e.expired(now) {
		current = e.Version
	}
	if current != old {
		return 0, ErrConflict
	}
	if len(value) == 0 {
		if e != nil {
			s.remove(e)
		}
		return 0, nil
	}
	if e == nil {
		e = &entry{Record: Record{Key: key}}
		s.byKey[key] = e
		s.inOrder.insert(e)
	}
	s.latest++
	e.Value, e.Version = value, s.latest
	// Without its monotonic reading, an expiry also passes while the machine sleeps.
	s.setExpiry(e, expires.Round(0))
	return e.Version, nil
}

// List implements [Store].
func (m *Memory) List(ctx context.Context, prefix, after string, limit int) ([]Record, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	page := m.state.page(prefix, after, limit)
	for i := range page {
		page[i].Value = bytes.Clone(page[i].Value)
	}
	return page, nil
}

func (s *memoryState) page(prefix, after string, limit int) []Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	var (
		page    []Record
		size    int
		expired []*entry
		now     = time.Now()
	)
	for e := range s.inOrder.from(max(prefix, after)) {
		if len(page) >= limit || size >= PageBytes || !strings.HasPrefix(e.Key, prefix) {
			break
		}
		if e.expired(now) {
			expired = append(expired, e)
		} else if e.Key != after {
			page = append(page, e.Record)
			size += len(e.Value)
		}
	}
	// No later listing has to step over these.
	for _, e := range expired {
		s.remove(e)
	}
	return page
}

func (s *memoryState) sweep(now time.Time) {
	for range sweepBatch {
		if len(s.expiring) == 0 || !s.expiring[0].expired(now) {
			return
		}
		s.remove(s.expiring[0])
	}
}

func (s *memoryState) remove(e *entry) {
	s.setExpiry(e, time.Time{})
	s.inOrder.remove(e.Key)
	delete(s.byKey, e.Key)
}

func (s *memoryState) setExpiry(e *entry, expires time.Time) {
	if !e.Expires.IsZero() {
		heap.Remove(&s.expiring, e.heapIndex)
	}
	e.Expires = expires
	if !expires.IsZero() {
		heap.Push(&s.expiring, e)
	}
}
