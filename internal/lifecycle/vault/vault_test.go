package vault

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/poppy/store"
)

type note struct {
	Text  string
	Count int
}

var (
	never  time.Time
	oldKey = bytes.Repeat([]byte{1}, keyBytes)
	newKey = bytes.Repeat([]byte{2}, keyBytes)
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func open(s store.Store, keys ...[]byte) *Vault {
	return must(New(s, Options{Keys: keys, Unsealed: len(keys) == 0}))
}

func alice(t *testing.T, s store.Store, keys ...[]byte) Path {
	return must(open(s, keys...).User(t.Context(), "alice"))
}

func contents(t *testing.T, s store.Store) []store.Record {
	return must(s.List(t.Context(), "", "", 1<<20))
}

func increment(n *note) (*note, time.Time, error) {
	if n == nil {
		n = &note{}
	}
	n.Count++
	return n, never, nil
}

// hooked is a store that runs a function before each Swap.
type hooked struct {
	store.Store
	beforeSwap func(ctx context.Context, key string) error
}

func (h hooked) Swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (store.Version, error) {
	if err := h.beforeSwap(ctx, key); err != nil {
		return 0, err
	}
	return h.Store.Swap(ctx, key, old, value, expires)
}

func TestNewRefusesUnsafeOptions(t *testing.T) {
	durable := hooked{Store: store.NewMemory()}
	for want, opts := range map[string]Options{
		"needs a sealing key": {},
		"set only one":        {Keys: [][]byte{oldKey}, Unsealed: true},
		"key 2 has 5 bytes":   {Keys: [][]byte{oldKey, []byte("short")}},
		"all zeros":           {Keys: [][]byte{make([]byte, keyBytes)}},
		"negative":            {Unsealed: true, Timeout: -1},
	} {
		if _, err := New(durable, opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestMemoryWithNoKeySkipsTheCipher(t *testing.T) {
	s := store.NewMemory()
	p := must(must(New(s, Options{})).User(t.Context(), "alice"))
	check(Put(t.Context(), p, &note{Text: "<in the clear>"}, never))
	if value := must(s.Get(t.Context(), p.Key())).Value; !bytes.Contains(value, []byte("<in the clear>")) {
		t.Errorf("stored %q", value)
	}
}

func TestRecordsComeBackUntilDeletedOrExpired(t *testing.T) {
	for _, keys := range [][][]byte{nil, {oldKey}} {
		synctest.Test(t, func(t *testing.T) {
			ctx, s := t.Context(), store.NewMemory()
			p := alice(t, s, keys...).Kind("note")
			check(Put(ctx, p, &note{Text: "first"}, never))
			check(Put(ctx, p, &note{Text: "second"}, time.Now().Add(time.Hour)))
			if got := must(Get[note](ctx, alice(t, s, keys...).Kind("note"))); got.Text != "second" {
				t.Errorf("another instance read %+v", got)
			}
			time.Sleep(time.Hour)
			if got := must(Get[note](ctx, p)); got != nil {
				t.Errorf("expired, read %+v", got)
			}
			check(Put(ctx, p, &note{}, never))
			check(Delete(ctx, p))
			check(Delete(ctx, p))
			if got := must(Get[note](ctx, p)); got != nil {
				t.Errorf("deleted, read %+v", got)
			}
		})
	}
}

func TestUpdateReturnsWhatIsStored(t *testing.T) {
	ctx, p := t.Context(), alice(t, store.NewMemory(), oldKey)
	must(Update(ctx, p, increment))
	mutateThen := func(err error) func(*note) (*note, time.Time, error) {
		return func(n *note) (*note, time.Time, error) {
			n.Count = 99
			return n, never, err
		}
	}
	refusal := errors.New("no")
	if _, err := Update(ctx, p, mutateThen(refusal)); !errors.Is(err, refusal) {
		t.Errorf("got %v, want the function's error", err)
	}
	if got := must(Update(ctx, p, mutateThen(ErrUnchanged))); got.Count != 1 {
		t.Errorf("unchanged, got %+v", got)
	}
	got := must(Update(ctx, p, func(*note) (*note, time.Time, error) { return nil, never, nil }))
	if got != nil || must(Get[note](ctx, p)) != nil {
		t.Error("returning nil did not delete")
	}
}

func TestConcurrentUpdatesLoseNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := hooked{store.NewMemory(), func(context.Context, string) error { time.Sleep(time.Millisecond); return nil }}
		var wg sync.WaitGroup
		for range 200 {
			wg.Go(func() { must(Update(t.Context(), alice(t, slow, oldKey), increment)) })
		}
		wg.Wait()
		// This also shows that 200 instances, all finding the store empty, agreed on one index key.
		if got := must(Get[note](t.Context(), alice(t, slow, oldKey))); got.Count != 200 {
			t.Errorf("counted %d of 200", got.Count)
		}
	})
}

func TestStoreFailuresAreUnavailableInBoundedTime(t *testing.T) {
	broken := errors.New("disk on fire")
	for name, tc := range map[string]struct {
		swap func(context.Context, string) error
		want string
	}{
		"failing":   {func(context.Context, string) error { return broken }, "disk on fire"},
		"hanging":   {func(ctx context.Context, _ string) error { <-ctx.Done(); return ctx.Err() }, "no answer within 5s"},
		"contended": {func(context.Context, string) error { return store.ErrConflict }, "100 times in a row"},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := store.NewMemory()
			alice(t, s, oldKey)
			start := time.Now()
			_, err := Update(t.Context(), alice(t, hooked{s, tc.swap}, oldKey), increment)
			if !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), tc.want) || time.Since(start) > 10*time.Second {
				t.Errorf("%s: got %v after %v", name, err, time.Since(start))
			}
		})
	}
}

func TestCallerLeavingIsNotTheStoresFault(t *testing.T) {
	p := alice(t, store.NewMemory())
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Get[note](ctx, p); !errors.Is(err, context.Canceled) || errors.Is(err, ErrUnavailable) {
		t.Errorf("got %v", err)
	}
}

func TestOversizedRecordIsRefusedAndTheOldOneStays(t *testing.T) {
	ctx, p := t.Context(), alice(t, store.NewMemory())
	check(Put(ctx, p, &note{Text: "small"}, never))
	huge := make([]byte, store.MaxValueBytes/4*3)
	if err := Put(ctx, p, &huge, never); !errors.Is(err, bounded.ErrTooLarge) || errors.Is(err, ErrUnavailable) {
		t.Errorf("got %v", err)
	}
	if got := must(Get[note](ctx, p)); got.Text != "small" {
		t.Errorf("read %+v", got)
	}
}

func TestListAndEraseStayInTheirFolder(t *testing.T) {
	ctx, user := t.Context(), alice(t, store.NewMemory(), oldKey)
	folder, neighbour := user.Kind("note"), user.Kind("notes").Kind("1")
	check(Put(ctx, neighbour, &note{}, never))
	var want, got []int
	for i := range 2*pageRecords + 1 {
		want = append(want, i)
		check(Put(ctx, folder.Kind(fmt.Sprintf("%04d", i)), &note{Count: i}, never))
	}
	for n, err := range List[note](ctx, folder) {
		got = append(got, must(n, err).Count)
	}
	if !slices.Equal(got, want) {
		t.Errorf("listed %v", got)
	}
	check(Erase(ctx, folder))
	for n := range List[note](ctx, folder) {
		t.Fatalf("erased, listed %+v", n)
	}
	if must(Get[note](ctx, neighbour)) == nil {
		t.Error("erased the neighbour")
	}
}

func TestPathsAreDistinctAndUnlinkable(t *testing.T) {
	v := open(store.NewMemory(), oldKey)
	a, b := must(v.User(t.Context(), "alice")), must(v.User(t.Context(), "bob"))
	last := func(p Path) string { return p.Key()[strings.LastIndex(p.Key(), "/")+1:] }
	if last(a.Named("shop.example")) == last(b.Named("shop.example")) {
		t.Error("one Company looks the same under two Users")
	}
	if a.Key() == alice(t, store.NewMemory(), oldKey).Key() {
		t.Error("one User looks the same in two stores")
	}
	seen := map[string]bool{}
	for _, p := range []Path{
		a, a.Kind(""), a.Named(""), a.Kind("x"), a.Named("x"), a.Kind("x/y"), a.Named("x/y"), a.Kind("x").Kind("y"),
		a.Kind(last(a.Named("x"))), a.Kind("\x00\xff"), a.Kind(strings.Repeat("x", 1<<20)),
	} {
		if seen[p.Key()] || store.Validate(p.Key(), nil) != nil || strings.Contains(p.Key(), "\x00") {
			t.Errorf("the key %.80q is repeated or unfit", p.Key())
		}
		seen[p.Key()] = true
	}
}

func TestLostIndexKeyIsNotReplaced(t *testing.T) {
	ctx, s := t.Context(), store.NewMemory()
	check(Put(ctx, alice(t, s, oldKey), &note{}, never))
	must(s.Swap(ctx, indexRecord, must(s.Get(ctx, indexRecord)).Version, nil, never))
	if _, err := open(s, oldKey).User(ctx, "alice"); err == nil || !strings.Contains(err.Error(), "restore it") {
		t.Errorf("got %v", err)
	}
	if len(contents(t, s)) != 1 {
		t.Error("the store was changed")
	}
}
