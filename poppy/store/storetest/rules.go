package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/poppy/store"
)

var rules = []struct {
	name  string
	check func(subject)
	heavy bool
}{
	{name: "RecordsAreCreatedReplacedAndDeleted", check: lifeCycle},
	{name: "SwapNeedsTheCurrentVersion", check: conflicts},
	{name: "VersionsNeverRepeat", check: versions},
	{name: "OneOfRacingSwapsWins", check: races},
	{name: "ExpiredRecordsAreAbsent", check: expired},
	{name: "RecordsExpireWithTime", check: expiring},
	{name: "KeysAreExactAndOrderedByBytes", check: keys},
	{name: "ListsPageThroughAPrefix", check: paging},
	{name: "PagesAreBoundedInBytes", check: pageBytes},
	{name: "ValuesAreCopied", check: copies},
	{name: "AnEndedContextStopsCalls", check: cancellation},
	{name: "TheLargestValueIsKept", check: largest, heavy: true},
}

func past() time.Time   { return time.Now().Add(-time.Hour) }
func future() time.Time { return time.Now().Add(time.Hour) }

func lifeCycle(s subject) {
	s.wantAbsent("key")
	s.wantList("", "", 10)
	s.swap("key", 0, "", never) // deleting nothing is no conflict
	other := s.swap("key2", 0, "untouched", never)

	var record store.Record
	for _, expires := range []time.Time{never, future(), time.Date(9000, 1, 1, 0, 0, 0, 0, time.FixedZone("", -5*3600)), never} {
		record = s.swap("key", record.Version, "\x00\xff any bytes "+expires.String(), expires)
		s.wantStored(record)
		s.wantList("", "", 10, record, other)
	}
	s.swap("key", record.Version, "", never)
	s.wantAbsent("key")
	s.wantList("", "", 10, other)
}

func conflicts(s subject) {
	s.wantConflict("key", 1)
	first := s.swap("key", 0, "value", never)
	s.wantConflict("key", 0)
	second := s.swap("key", first.Version, "value", never)
	s.wantConflict("key", first.Version)
	s.swap("key", second.Version, "", never)
	s.wantConflict("key", second.Version)
}

func versions(s subject) {
	seen := map[store.Version]bool{}
	write := func(old store.Version, expires time.Time) store.Version {
		version := s.swap("key", old, "the same value", expires).Version
		if seen[version] {
			s.Fatalf("the key had version %d twice, so a writer that stalled could overwrite newer state", version)
		}
		seen[version] = true
		return version
	}
	for range 3 {
		s.swap("key", write(write(0, never), never), "", never)
		write(0, past())
	}
}

func races(s subject) {
	const writers = 8
	for round := range 24 {
		old := s.get("key").Version
		values, errs := make([]string, writers), make([]error, writers)
		start := make(chan struct{})
		var wg sync.WaitGroup
		for i := range writers {
			if round%3 != 2 { // create, replace, delete, in turn
				values[i] = fmt.Sprint(round, " ", i)
			}
			wg.Go(func() {
				<-start
				_, errs[i] = s.store.Swap(s.ctx, "key", old, []byte(values[i]), never)
			})
		}
		close(start)
		wg.Wait()

		var winners []string
		for i, err := range errs {
			if err == nil {
				winners = append(winners, values[i])
			} else if !errors.Is(err, store.ErrConflict) {
				s.Fatalf("a racing Swap: %v", err)
			}
		}
		if got := string(s.get("key").Value); len(winners) != 1 || got != winners[0] {
			s.Fatalf("of %d Swaps from one version, %q succeeded and %q is stored; want exactly one", writers, winners, got)
		}
	}
}

func expired(s subject) {
	var gone store.Record
	for i := range 5 {
		gone = s.swap(fmt.Sprint("key", i), 0, "gone", past())
	}
	s.wantAbsent(gone.Key)
	s.wantConflict(gone.Key, gone.Version)
	alive := s.swap("key9", 0, "alive", future())
	s.wantList("key", "", 2, alive) // a page's worth of expired records is not the end
	s.swap("key0", 0, "", never)
	s.wantStored(s.swap(gone.Key, 0, "back", never))

	s.swap(alive.Key, alive.Version, "cut short", past())
	s.wantAbsent(alive.Key)
}

func expiring(s subject) {
	// The record that stays must be renewed before it expires, however slow the machine.
	var kept store.Record
	var soon time.Time
	for life := 100 * time.Millisecond; kept.Version == 0; life *= 2 {
		if life > 2*time.Minute {
			s.Fatalf("a record could not be renewed before its expiry")
		}
		soon = time.Now().Add(life)
		first := s.swap("kept", s.get("kept").Version, "first", soon)
		version, err := s.store.Swap(s.ctx, "kept", first.Version, []byte("renewed"), never)
		if err == nil {
			kept = store.Record{Key: "kept", Value: []byte("renewed"), Version: version}
		} else if !errors.Is(err, store.ErrConflict) {
			s.Fatalf("Swap: %v", err)
		}
	}
	brief := s.swap("brief", 0, "value", soon)
	for s.get("brief").Version != 0 {
		if time.Since(soon) > 30*time.Second {
			s.Fatalf("a record is still there 30 seconds after its expiry")
		}
		time.Sleep(20 * time.Millisecond)
	}
	s.wantConflict("brief", brief.Version)
	s.swap("other", s.swap("other", 0, "a write may prompt a cleanup", never).Version, "", never)
	s.wantList("", "", 10, kept)
}

func keys(s subject) {
	names := []string{
		"a", "A", "a ", "a/", "a/b", "a-b", "a.b", "a0", "a%", "a%b", "a_", "a_b", "ab", "a~", `a\`, "a*", "a'", "B", "b", "10", "9",
		"\u00e9", "e\u0301", "\uffff", "\U0001F33A", "\U0010FFFF", strings.Repeat("k", store.MaxKeyBytes),
	}
	slices.Sort(names)
	records := make([]store.Record, len(names))
	for i, name := range slices.Backward(names) {
		records[i] = s.swap(name, 0, "value of "+name, never)
	}
	s.wantList("", "", 100, records...)
	for _, record := range records {
		s.wantStored(record)
		s.wantList(record.Key, "", 100, slices.DeleteFunc(slices.Clone(records), func(r store.Record) bool {
			return !strings.HasPrefix(r.Key, record.Key)
		})...)
	}
}

func paging(s subject) {
	s.swap("a/0", 0, "before", never)
	s.swap("b", 0, "just before", never)
	s.swap("b0", 0, "just after", never)
	var records []store.Record
	for i := range 12 {
		records = append(records, s.swap(fmt.Sprintf("b/%02d", i), 0, "value", never))
	}
	for _, limit := range []int{1, 5, 12, 1000} {
		s.wantList("b/", "", limit, records...)
	}
	s.wantList("b/", "a", 5, records...)
	s.wantList("b/", "b/05", 5, records[6:]...)
	s.wantList("b/", "b/055", 5, records[6:]...)
	s.wantList("b/", "c", 5)
	s.wantList("c/", "", 5)
	s.swap("b/05", records[5].Version, "", never)
	s.wantList("b/", "b/05", 5, records[6:]...) // a cursor outlives its record
}

func pageBytes(s subject) {
	var records []store.Record
	for i, size := range []int{store.PageBytes + 1, store.PageBytes / 2, store.PageBytes / 2, 1} {
		records = append(records, s.swap(fmt.Sprint("key", i), 0, strings.Repeat("x", size), never))
	}
	s.wantList("", "", 100, records...)
}

func copies(s subject) {
	record := s.swap("key", 0, "value", never)
	clear(record.Value) // the slice that Swap was given
	record.Value = []byte("value")
	s.wantStored(record)
	clear(s.get("key").Value)
	s.wantStored(record)
	for _, listed := range s.list("", "", 1) {
		clear(listed.Value)
	}
	s.wantStored(record)

	held := s.get("key")
	s.wantStored(s.swap("key", record.Version, "other", never))
	s.wantEqual("An earlier Get", held, record)
}

func cancellation(s subject) {
	ctx, cancel := context.WithCancel(s.ctx)
	cancel()
	_, getErr := s.store.Get(ctx, "key")
	_, swapErr := s.store.Swap(ctx, "key", 0, []byte("value"), never)
	_, listErr := s.store.List(ctx, "", "", 1)
	for call, err := range map[string]error{"Get": getErr, "Swap": swapErr, "List": listErr} {
		if !errors.Is(err, context.Canceled) {
			s.Fatalf("%s with a cancelled context returned %v, want context.Canceled", call, err)
		}
	}
	s.wantAbsent("key")
}

func largest(s subject) {
	s.wantStored(s.swap("key", 0, strings.Repeat("0123456789abcde\xff", store.MaxValueBytes/16), never))
}
