package vault

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy/store"
)

func eraseAlice(t *testing.T, s store.Store) {
	check(open(s, oldKey).EraseUser(t.Context(), "alice", func(Path) error { return nil }))
}

func TestGeneration_ErasureBetweenCheckAndWrite(t *testing.T) {
	ctx, s := t.Context(), store.NewMemory()
	erased := false
	racing := hooked{s, func(_ context.Context, key string) error {
		if strings.HasSuffix(key, "/note") && !erased {
			erased = true
			eraseAlice(t, s)
		}
		return nil
	}}
	folder := must(open(racing, oldKey).Begin(ctx, "alice"))
	if err := Put(ctx, folder.Kind("note"), &note{}, never); !errors.Is(err, ErrForgotten) {
		t.Errorf("got %v", err)
	}
	if left := contents(t, s); len(left) != 1 {
		t.Errorf("%d records are left, want the index alone", len(left))
	}
}

func TestGeneration_LaterOneIsOutOfReach(t *testing.T) {
	ctx, s := t.Context(), store.NewMemory()
	v := open(s, oldKey)
	earlier := must(v.Begin(ctx, "alice"))
	eraseAlice(t, s)
	later := must(v.Begin(ctx, "alice"))
	check(Put(ctx, later.Kind("notes").Kind("1"), &note{Text: "later"}, never))

	for _, folder := range []Path{earlier, must(v.User(Bind(ctx, earlier), "alice")), must(v.Begin(Bind(ctx, earlier), "alice"))} {
		p := folder.Kind("notes").Kind("1")
		if must(Get[note](ctx, p)) != nil || len(must(Collect(List[note](ctx, folder.Kind("notes"))))) > 0 {
			t.Error("the later generation's record was read")
		}
		if _, err := Update(ctx, p, increment); !errors.Is(err, ErrForgotten) {
			t.Errorf("Update: %v", err)
		}
		if err := Put(ctx, must(v.Shared(ctx)).Kind("pointer").For(folder), &note{}, never); !errors.Is(err, ErrForgotten) {
			t.Errorf("Put outside the folder: %v", err)
		}
		check(Delete(ctx, p))
	}
	if got := must(Get[note](ctx, later.Kind("notes").Kind("1"))); got == nil || *got != (note{Text: "later"}) {
		t.Errorf("the later generation reads %+v", got)
	}
	check(Put(ctx, must(v.User(Bind(ctx, earlier), "bob")).Kind("note"), &note{}, never))
}

func TestGeneration_KnownBringsNoOneBack(t *testing.T) {
	ctx, s := t.Context(), store.NewMemory()
	v := open(s, oldKey)
	put := func() error { return Put(ctx, must(v.Known(ctx, "alice")).Kind("b"), &note{}, never) }
	if err := put(); !errors.Is(err, ErrForgotten) || len(contents(t, s)) != 1 {
		t.Errorf("for a stranger: %v", err)
	}
	check(Put(ctx, alice(t, s, oldKey).Kind("a"), &note{}, never))
	if err := put(); err != nil {
		t.Errorf("for a User with records and no generation: %v", err)
	}
	check(v.EraseUser(ctx, "alice", func(Path) error {
		if err := put(); !errors.Is(err, ErrForgotten) {
			t.Errorf("during the erasure: %v", err)
		}
		return nil
	}))
}

type countedReads struct {
	store.Store
	reads int
}

func (s *countedReads) Get(ctx context.Context, key string) (store.Record, error) {
	s.reads++
	return s.Store.Get(ctx, key)
}

func TestGeneration_OwnRecordCostsNoFurtherRead(t *testing.T) {
	ctx, s := t.Context(), &countedReads{Store: store.NewMemory()}
	folder := must(open(s, oldKey).Begin(ctx, "alice"))
	must(Update(ctx, folder.Kind("note"), increment))
	s.reads = 0
	must(Get[note](ctx, folder.Kind("note")))
	must(Get[note](ctx, folder.Kind("absent")))
	must(Update(ctx, folder.Kind("note"), increment))
	if s.reads != 3 {
		t.Errorf("%d reads for three calls", s.reads)
	}
}

func TestUnreadable_AnyFlippedBitIsDamageAndAnotherKeyIsNot(t *testing.T) {
	ring := must(newKeyring([][]byte{oldKey}))
	sealed := must(ring.seal("key", []byte("value")))
	for bit := range 8 * len(sealed) {
		altered := slices.Clone(sealed)
		altered[bit/8] ^= 1 << (bit % 8)
		if _, err := ring.open("key", altered); !errors.Is(err, ErrDamaged) || errors.Is(err, ErrLocked) {
			t.Errorf("bit %d: %v", bit, err)
		}
	}
	if _, err := must(newKeyring([][]byte{newKey})).open("key", sealed); !errors.Is(err, ErrLocked) || errors.Is(err, ErrDamaged) {
		t.Errorf("under another key: %v", err)
	}
}
