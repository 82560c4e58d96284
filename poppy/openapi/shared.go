package openapi

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/footprint"
)

// A slot holds the latest of some value that is made from a catalog. The value is
// shared by all Users, counts towards the description cache, and goes with the catalog.
type slot struct {
	mu     sync.Mutex
	holds  func(key any) bool
	value  any
	weight *atomic.Int64
}

// get returns the value if it was made for key, which same compares with another.
// Otherwise build makes it, and calls charge for its bytes, then or later.
func (s *slot) get(key any, same func(other any) bool, grow func(int64), build func(charge func(int64)) any) any {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holds != nil && s.holds(key) {
		return s.value
	}
	if s.weight != nil {
		grow(-s.weight.Load())
	}
	weight := new(atomic.Int64)
	s.value = build(func(bytes int64) {
		weight.Add(bytes)
		grow(bytes)
	})
	s.holds, s.weight = same, weight
	return s.value
}

// mergedIndex returns the index of several catalogs. The first keeps it, since a
// Client uses that one first, and so the cache drops it before the others.
func mergedIndex(catalogs []*catalog) *index {
	same := func(other any) bool { return slices.Equal(catalogs, other.([]*catalog)) }
	return catalogs[0].merged.get(catalogs, same, catalogs[0].grow, func(charge func(int64)) any {
		var entries []entry
		for _, c := range catalogs {
			entries = append(entries, c.index.entries...)
		}
		x := newIndex(entries)
		x.grow = charge
		const bytesToFind = 160 // its entry, in the slice and in the map
		charge(int64(len(entries)) * (footprint.Of(&Operation{}) + bytesToFind))
		return x
	}).(*index)
}

// clientHook is the private side of a [Client], for package tools.
type (
	clientHook   struct{ c *Client }
	clientHandle = hook.Handle[clientHook]
)

// Shared returns what build has made of the Client's operations, for any User, unless that
// was under another key. build calls charge with the bytes that its value holds, then or later.
func (h clientHook) Shared(key string, build func(charge func(bytes int64)) any) any {
	x := h.c.index
	return x.shared.get(key, func(other any) bool { return other == key }, x.grow, build)
}

// Unread returns the descriptions that failed to load. [Client.Skipped] begins with them.
func (h clientHook) Unread() []Skipped { return h.c.unread }
