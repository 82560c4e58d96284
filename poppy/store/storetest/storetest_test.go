package storetest

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/poppy/store"
)

// flaw names a mistake that the author of a store might make.
type flaw string

// flawed is a naive store that is right but for one flaw, or none.
type flawed struct {
	flaw    flaw
	mu      sync.Mutex
	records map[string]store.Record
	latest  store.Version
}

func (f *flawed) live(key string, ignoreExpiry flaw) store.Record {
	r := f.records[key]
	if f.flaw != ignoreExpiry && f.flaw != "judges expiry only when writing" && !r.Expires.IsZero() && !time.Now().Before(r.Expires) {
		return store.Record{}
	}
	if f.flaw != "shares its values" {
		r.Value = slices.Clone(r.Value)
	}
	return r
}

func (f *flawed) enter(ctx context.Context) error {
	f.mu.Lock()
	if f.flaw == "ignores the context" {
		return nil
	}
	return ctx.Err()
}

func (f *flawed) Get(ctx context.Context, key string) (store.Record, error) {
	defer f.mu.Unlock()
	if err := f.enter(ctx); err != nil {
		return store.Record{}, err
	}
	return f.live(key, "gets expired records"), nil
}

func (f *flawed) Swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (store.Version, error) {
	defer f.mu.Unlock()
	if err := f.enter(ctx); err != nil {
		return 0, err
	}
	current := f.live(key, "swaps expired records")
	unchecked := f.flaw == "deletes any version" && len(value) == 0 || f.flaw == "creates over a record" && old == 0
	if current.Version != old && !unchecked {
		return 0, store.ErrConflict
	}
	next := store.Record{Key: key, Value: slices.Clone(value), Version: f.latest + 1, Expires: expires}
	f.latest++
	switch f.flaw {
	case "checks and writes in two steps":
		f.mu.Unlock()
		time.Sleep(time.Millisecond)
		f.mu.Lock()
	case "counts versions for each record":
		next.Version = current.Version + 1
	case "keeps the old expiry":
		if expires.IsZero() {
			next.Expires = current.Expires
		}
	case "truncates values":
		next.Value = next.Value[:min(len(value), 16<<20)]
	}
	if len(value) == 0 {
		delete(f.records, key)
		return 0, nil
	}
	if f.flaw != "judges expiry only when writing" || expires.IsZero() || expires.After(time.Now()) {
		f.records[key] = next
	}
	return next.Version, nil
}

func (f *flawed) List(ctx context.Context, prefix, after string, limit int) ([]store.Record, error) {
	defer f.mu.Unlock()
	if err := f.enter(ctx); err != nil {
		return nil, err
	}
	var keys []string
	for key := range f.records {
		matches := strings.HasPrefix(key, prefix) || f.flaw == "takes % for a wildcard" && strings.HasPrefix(key, strings.TrimSuffix(prefix, "%"))
		if matches && (key > after || f.flaw == "repeats the cursor" && key == after) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	switch f.flaw {
	case "sorts without regard to case":
		slices.SortStableFunc(keys, func(a, b string) int { return strings.Compare(strings.ToLower(a), strings.ToLower(b)) })
	case "drops expired records after the limit":
		keys = keys[:min(limit, len(keys))]
	case "ignores the limit":
		limit = len(keys)
	}
	var page []store.Record
	size := 0
	for _, key := range keys {
		if r := f.live(key, "lists expired records"); r.Version != 0 && len(page) < limit && (size < store.PageBytes || f.flaw == "has pages of any size") {
			page, size = append(page, r), size+len(r.Value)
		}
	}
	return page, nil
}

type verdict struct{ failure string }

func (*verdict) Helper() {}

func (v *verdict) Fatalf(format string, args ...any) {
	v.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

// failure returns what a rule has to say against a store with the flaw.
func failure(t *testing.T, check func(subject), f flaw) string {
	var v verdict
	synctest.Test(t, func(t *testing.T) {
		var wg sync.WaitGroup
		wg.Go(func() { check(subject{&v, t.Context(), &flawed{flaw: f, records: map[string]store.Record{}}}) })
		wg.Wait()
	})
	return v.failure
}

func TestSuiteCatchesBrokenStores(t *testing.T) {
	catches := map[string][]flaw{
		"RecordsAreCreatedReplacedAndDeleted": {"keeps the old expiry"},
		"SwapNeedsTheCurrentVersion":          {"deletes any version", "creates over a record"},
		"VersionsNeverRepeat":                 {"counts versions for each record"},
		"OneOfRacingSwapsWins":                {"checks and writes in two steps"},
		"ExpiredRecordsAreAbsent":             {"gets expired records", "swaps expired records", "lists expired records", "drops expired records after the limit"},
		"RecordsExpireWithTime":               {"judges expiry only when writing", "keeps the old expiry"},
		"KeysAreExactAndOrderedByBytes":       {"sorts without regard to case", "takes % for a wildcard"},
		"ListsPageThroughAPrefix":             {"repeats the cursor", "ignores the limit"},
		"PagesAreBoundedInBytes":              {"has pages of any size"},
		"ValuesAreCopied":                     {"shares its values"},
		"AnEndedContextStopsCalls":            {"ignores the context"},
		"TheLargestValueIsKept":               {"truncates values"},
	}
	for _, rule := range rules {
		t.Run(rule.name, func(t *testing.T) {
			if got := failure(t, rule.check, ""); got != "" {
				t.Errorf("a sound store failed: %s", got)
			}
			if len(catches[rule.name]) == 0 {
				t.Error("nothing shows that this rule can fail")
			}
			for _, f := range catches[rule.name] {
				if failure(t, rule.check, f) == "" {
					t.Errorf("a store that %s passed", f)
				}
			}
		})
	}
}
