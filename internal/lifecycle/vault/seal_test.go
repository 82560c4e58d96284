package vault

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy/store"
)

func plant(t *testing.T, s store.Store, key string, value []byte) {
	must(s.Swap(t.Context(), key, must(s.Get(t.Context(), key)).Version, value, never))
}

func TestWrongKeyIsAClearErrorAndChangesNothing(t *testing.T) {
	for want, tc := range map[string]struct{ created, opened [][]byte }{
		"add that key to SealingKeys": {[][]byte{oldKey}, [][]byte{newKey}},
		"no key was given":            {[][]byte{oldKey}, nil},
		"cannot be sealed afterwards": {nil, [][]byte{newKey}},
	} {
		ctx, s := t.Context(), store.NewMemory()
		check(Put(ctx, alice(t, s, tc.created...), &note{}, never))
		before := contents(t, s)
		v := open(s, tc.opened...)
		_, userErr := v.User(ctx, "alice")
		_, sharedErr := v.Shared(ctx)
		_, resealErr := v.Reseal(ctx)
		for _, err := range []error{userErr, sharedErr, resealErr} {
			if !errors.Is(err, ErrWrongKey) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		}
		if !reflect.DeepEqual(contents(t, s), before) {
			t.Errorf("%s: the store was changed", want)
		}
	}
}

func TestWhatCannotBeOpenedIsNeverOverwrittenOrDeleted(t *testing.T) {
	text := []byte(`{"Text":"slipped in"}`)
	ring := must(newKeyring([][]byte{oldKey}))
	for name, tc := range map[string]struct {
		value func(key string) []byte
		want  error
	}{
		"under an unknown key": {func(key string) []byte { return must(must(newKeyring([][]byte{newKey})).seal(key, text)) }, ErrWrongKey},
		"unsealed":             {func(key string) []byte { return must(new(keyring).seal(key, text)) }, ErrWrongKey},
		"bare JSON":            {func(string) []byte { return text }, ErrWrongKey},
		"moved":                {func(key string) []byte { return must(ring.seal(key+"2", text)) }, ErrWrongKey},
		"cut short":            {func(key string) []byte { return must(ring.seal(key, text))[:5] }, ErrWrongKey},
		"of a newer format":    {func(string) []byte { return []byte{format + 1, 0} }, ErrNewerFormat},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, s := t.Context(), store.NewMemory()
			user := alice(t, s, oldKey)
			p, sound := user.Kind("a"), user.Kind("b")
			plant(t, s, p.Key(), tc.value(p.Key()))
			check(Put(ctx, sound, &note{}, never))
			before := must(s.Get(ctx, p.Key()))

			errs := map[string]error{"Put": Put(ctx, p, &note{}, never), "Delete": Delete(ctx, p)}
			_, errs["Get"] = Get[note](ctx, p)
			_, errs["Update"] = Update(ctx, p, increment)
			_, errs["Reseal"] = user.vault.Reseal(ctx)
			listed := 0
			for _, err := range List[note](ctx, user) {
				listed, errs["List"] = listed+1, errors.Join(errs["List"], err)
			}
			for call, err := range errs {
				if !errors.Is(err, tc.want) {
					t.Errorf("%s: got %v, want %v", call, err, tc.want)
				}
			}
			if !reflect.DeepEqual(must(s.Get(ctx, p.Key())), before) {
				t.Error("the record was changed")
			}
			if listed != 2 {
				t.Error("List did not go on to the sound record")
			}
		})
	}
}

func TestEveryAlteredByteIsNoticed(t *testing.T) {
	ring := must(newKeyring([][]byte{oldKey, newKey}))
	sealed := must(ring.seal("key", []byte("value")))
	for i := range sealed {
		for _, flip := range []byte{1, modeSealed ^ modePlain} {
			altered := slices.Clone(sealed)
			altered[i] ^= flip
			if _, err := ring.open("key", altered); err == nil {
				t.Errorf("byte %d can be altered", i)
			}
		}
	}
	if bytes.Equal(sealed, must(ring.seal("key", []byte("value")))) {
		t.Error("equal values look equal")
	}
}

func TestSizesDoNotGiveAwayTheLengthOfAName(t *testing.T) {
	p := alice(t, store.NewMemory(), oldKey)
	if len(must(encode(p, &note{Text: "a.example"}))) != len(must(encode(p, &note{Text: "a-much-longer-name.example"}))) {
		t.Error("the sizes differ")
	}
}

func TestRollingRotationKeepsRecordsAndExpiries(t *testing.T) {
	ctx, s := t.Context(), store.NewMemory()
	expires := time.Now().Add(time.Hour)
	check(Put(ctx, alice(t, s, oldKey).Kind("a"), &note{Text: "a"}, expires))
	check(Put(ctx, must(open(s, oldKey).Shared(ctx)).Kind("b"), &note{Text: "b"}, never))

	// Instances of the first and second steps run side by side.
	check(Put(ctx, alice(t, s, newKey, oldKey).Kind("c"), &note{Text: "c"}, never))
	must(Get[note](ctx, alice(t, s, oldKey, newKey).Kind("c")))
	if _, err := open(s, newKey).Shared(ctx); !errors.Is(err, ErrWrongKey) {
		t.Errorf("dropping the old key too soon: %v", err)
	}

	v := open(s, newKey, oldKey)
	if first, second := must(v.Reseal(ctx)), must(v.Reseal(ctx)); first != 3 || second != 0 {
		t.Errorf("resealed %d and then %d, want two records and the index key, then none", first, second)
	}
	a := alice(t, s, newKey).Kind("a")
	if must(Get[note](ctx, a)).Text != "a" || must(Get[note](ctx, must(open(s, newKey).Shared(ctx)).Kind("b"))).Text != "b" {
		t.Error("a record was changed")
	}
	if got := must(s.Get(ctx, a.Key())).Expires; !got.Equal(expires) {
		t.Errorf("the expiry is %v, want %v", got, expires)
	}
	if _, err := open(s, oldKey).Shared(ctx); !errors.Is(err, ErrWrongKey) {
		t.Errorf("the old key alone: %v", err)
	}
}

func TestResealUndoesNoWriteAndRevivesNoRecord(t *testing.T) {
	ctx, s := t.Context(), store.NewMemory()
	written, deleted := alice(t, s, oldKey).Kind("written"), alice(t, s, oldKey).Kind("deleted")
	must(Update(ctx, written, increment))
	must(Update(ctx, deleted, increment))
	// Each runs once, between Reseal's read and its write.
	interruptions := map[string]func(){
		written.Key(): func() { must(Update(ctx, written, increment)) },
		deleted.Key(): func() { check(Delete(ctx, deleted)) },
	}
	must(open(hooked{s, func(_ context.Context, key string) error {
		if interrupt, ok := interruptions[key]; ok {
			delete(interruptions, key)
			interrupt()
		}
		return nil
	}}, newKey, oldKey).Reseal(ctx))

	user := alice(t, s, newKey)
	if got := must(Get[note](ctx, user.Kind("written"))); got.Count != 2 {
		t.Errorf("the write was undone: %+v", got)
	}
	if must(Get[note](ctx, user.Kind("deleted"))) != nil {
		t.Error("the deleted record is back")
	}
}

func TestPrintingShowsNoKey(t *testing.T) {
	secret := []byte("planted-planted-planted-planted-")
	p := alice(t, store.NewMemory(), secret)
	text := fmt.Sprintf("%v %+v %#v %+v %#v", p, p, p, p.vault, p.vault)
	for _, key := range [][]byte{secret, p.vault.indexKey.Load()[:]} {
		for _, form := range []string{string(key), fmt.Sprintf("%d", key), strings.TrimPrefix(fmt.Sprintf("%#v", key), "[]byte")} {
			if strings.Contains(text, form) {
				t.Errorf("a key is in %s", text)
			}
		}
	}
}

func FuzzOpen(f *testing.F) {
	ring := must(newKeyring([][]byte{oldKey}))
	sealed := must(ring.seal("key", []byte("value")))
	for _, seed := range [][]byte{nil, {format}, {format, modePlain, 'x'}, sealed[:headerBytes], sealed} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		if plaintext, err := ring.open("key", value); err == nil && string(plaintext) != "value" {
			t.Errorf("opened a forged value as %q", plaintext)
		}
	})
}
