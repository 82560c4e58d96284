package store

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
)

func put(tb testing.TB, m *Memory, key string, old Version, value string, expires time.Time) Version {
	version, err := m.Swap(tb.Context(), key, old, []byte(value), expires)
	if err != nil {
		tb.Fatalf("Swap(%q): %v", key, err)
	}
	return version
}

// The store grows and shrinks through many splits and removals of runs.
func TestMemoryAgreesWithAPlainMap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		m, model := NewMemory(), map[string]Record{}
		for round := range 30 {
			for range 1000 {
				key := fmt.Sprint(random.IntN(3000))
				if round%10 > 4 {
					put(t, m, key, model[key].Version, "", time.Time{})
					delete(model, key)
					continue
				}
				var expires time.Time
				if random.IntN(2) == 0 {
					expires = time.Now().Add(time.Duration(1+random.IntN(3)) * time.Second)
				}
				model[key] = Record{Version: put(t, m, key, model[key].Version, "value", expires), Expires: expires}
			}
			time.Sleep(time.Second)
			maps.DeleteFunc(model, func(_ string, r Record) bool { return !r.Expires.IsZero() && !r.Expires.After(time.Now()) })

			prefix := []string{"", "1", "27"}[round%3]
			want := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(k string) bool { return !strings.HasPrefix(k, prefix) })
			var got []string
			for page := m.state.page(prefix, "", 100); len(page) > 0; page = m.state.page(prefix, got[len(got)-1], 100) {
				for _, r := range page {
					got = append(got, r.Key)
				}
			}
			if !slices.Equal(got, want) {
				t.Fatalf("round %d: listed %d keys, want %d", round, len(got), len(want))
			}
		}
	})
}

func TestMemoryFreesExpiredRecordsThatNobodyAsksFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewMemory()
		for i := range 1000 {
			put(t, m, fmt.Sprint(i), 0, "value", time.Now().Add(time.Minute))
		}
		time.Sleep(time.Minute)
		var version Version
		for range 100 {
			version = put(t, m, "other", version, "value", time.Time{})
		}
		if s := m.state; len(s.byKey) != 1 || len(s.expiring) != 0 || len(s.inOrder.runs) != 1 {
			t.Errorf("still holding %d records, %d expiries and %d runs", len(s.byKey), len(s.expiring), len(s.inOrder.runs))
		}
	})
}

func TestSizesPastTheContractAreRefused(t *testing.T) {
	m := NewMemory()
	_, longKey := m.Swap(t.Context(), strings.Repeat("k", MaxKeyBytes+1), 0, []byte("value"), time.Time{})
	_, longValue := m.Swap(t.Context(), "key", 0, make([]byte, MaxValueBytes+1), time.Time{})
	_, noKey := m.Swap(t.Context(), "", 0, []byte("value"), time.Time{})
	if !errors.Is(longKey, bounded.ErrTooLarge) || !errors.Is(longValue, bounded.ErrTooLarge) || noKey == nil || len(m.state.byKey) != 0 {
		t.Errorf("got %v; %v; %v", longKey, longValue, noKey)
	}
}

func TestPrintingMemoryShowsNoRecord(t *testing.T) {
	m := NewMemory()
	put(t, m, "planted", 0, "planted", time.Time{})
	if text := fmt.Sprintf("%v %+v %#v", m, m, m); strings.Contains(text, "planted") {
		t.Error(text)
	}
}

func BenchmarkMemory(b *testing.B) {
	for _, size := range []int{10_000, 100_000, 1_000_000} {
		m, random := NewMemory(), rand.New(rand.NewPCG(1, 2))
		keys, versions := make([]string, size), make([]Version, size)
		for i := range keys {
			keys[i] = fmt.Sprintf("user/%016x", random.Uint64())
			versions[i] = put(b, m, keys[i], 0, "value", time.Time{})
		}
		run := func(name string, call func(b *testing.B, i int)) {
			b.Run(fmt.Sprintf("%s/%d", name, size), func(b *testing.B) {
				for b.Loop() {
					call(b, random.IntN(size))
				}
			})
		}
		run("Get", func(b *testing.B, i int) { _, _ = m.Get(b.Context(), keys[i]) })
		run("Swap", func(b *testing.B, i int) { versions[i] = put(b, m, keys[i], versions[i], "value", time.Time{}) })
		run("List10", func(b *testing.B, i int) { _, _ = m.List(b.Context(), "user/", keys[i], 10) })
	}
}
