// Package storetest checks that a [store.Store] keeps the contract on which the
// safety of an agent's grants and approvals rests. Every store of this module
// passes it; run it against your own:
//
//	func TestContract(t *testing.T) {
//		storetest.Run(t, func(t *testing.T) store.Store {
//			return newEmptyStore(t) // closed and removed by t.Cleanup
//		})
//	}
//
// It cannot see whether commits survive a crash, whether expired records are ever
// freed, or what a call costs.
package storetest

import (
	"bytes"
	"context"
	"errors"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy/store"
)

// Run checks each rule of the contract in a subtest, on a new, empty store from
// open. It takes a few seconds of real time, and needs the store's clock within
// half a minute of this machine's. With -short it leaves out the 64 MiB value.
func Run(t *testing.T, open func(t *testing.T) store.Store) {
	t.Helper()
	for _, rule := range rules {
		t.Run(rule.name, func(t *testing.T) {
			if rule.heavy && testing.Short() {
				t.Skip("left out by -short")
			}
			rule.check(subject{t, t.Context(), open(t)})
		})
	}
}

// A reporter is the part of testing.T that rules use. Fatalf does not return.
type reporter interface {
	Helper()
	Fatalf(format string, args ...any)
}

// A subject is a store under test.
type subject struct {
	reporter
	ctx   context.Context
	store store.Store
}

var never time.Time

func (s subject) get(key string) store.Record {
	s.Helper()
	record, err := s.store.Get(s.ctx, key)
	if err != nil {
		s.Fatalf("Get(%.40q): %v", key, err)
	}
	return record
}

// swap returns the record that the store must now hold.
func (s subject) swap(key string, old store.Version, value string, expires time.Time) store.Record {
	s.Helper()
	record := store.Record{Key: key, Value: []byte(value), Expires: expires}
	var err error
	if record.Version, err = s.store.Swap(s.ctx, key, old, record.Value, expires); err != nil {
		s.Fatalf("Swap(%.40q) from its current version, %d: %v", key, old, err)
	}
	if (record.Version == 0) != (value == "") {
		s.Fatalf("Swap(%.40q) returned version %d, which must be zero after a delete and only then", key, record.Version)
	}
	return record
}

func (s subject) list(prefix, after string, limit int) []store.Record {
	s.Helper()
	page, err := s.store.List(s.ctx, prefix, after, limit)
	if err != nil {
		s.Fatalf("List(%q, %.40q, %d): %v", prefix, after, limit, err)
	}
	if len(page) > limit {
		s.Fatalf("List returned %d records with a limit of %d", len(page), limit)
	}
	size := 0
	for _, record := range page {
		if record.Key <= after {
			s.Fatalf("List returned %.40q after %.40q, which is not byte order", record.Key, after)
		}
		if size >= store.PageBytes {
			s.Fatalf("List went on with a page that already held %d bytes, past store.PageBytes", size)
		}
		after, size = record.Key, size+len(record.Value)
	}
	return page
}

// wantList pages through a listing to its end.
func (s subject) wantList(prefix, after string, limit int, want ...store.Record) {
	s.Helper()
	var got []store.Record
	for page := s.list(prefix, after, limit); len(page) > 0; page = s.list(prefix, page[len(page)-1].Key, limit) {
		got = append(got, page...)
	}
	if len(got) != len(want) {
		s.Fatalf("listing the prefix %q after %q gave %d records, want %d", prefix, after, len(got), len(want))
	}
	for i := range want {
		s.wantEqual("List", got[i], want[i])
	}
}

func (s subject) wantStored(want store.Record) {
	s.Helper()
	s.wantEqual("Get", s.get(want.Key), want)
}

func (s subject) wantAbsent(key string) {
	s.Helper()
	s.wantEqual("Get of an absent record", s.get(key), store.Record{})
}

func (s subject) wantEqual(call string, got, want store.Record) {
	s.Helper()
	if got.Key != want.Key || got.Version != want.Version || !bytes.Equal(got.Value, want.Value) ||
		got.Expires.Sub(want.Expires).Abs() > time.Millisecond {
		const form = "key %.40q, version %d, expiry %v, value %.40q (%d bytes)"
		s.Fatalf("%s gave "+form+"; want "+form, call,
			got.Key, got.Version, got.Expires, got.Value, len(got.Value),
			want.Key, want.Version, want.Expires, want.Value, len(want.Value))
	}
}

// wantConflict checks that neither a write nor a delete from version old gets through.
func (s subject) wantConflict(key string, old store.Version) {
	s.Helper()
	before := s.get(key)
	for _, value := range []string{"intruder", ""} {
		if _, err := s.store.Swap(s.ctx, key, old, []byte(value), never); !errors.Is(err, store.ErrConflict) {
			s.Fatalf("Swap(%q, %d, %q) with the record at version %d returned %v, want store.ErrConflict", key, old, value, before.Version, err)
		}
		s.wantEqual("Get after a conflict", s.get(key), before)
	}
}
