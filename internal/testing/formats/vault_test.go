package formats

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/poppy/store/sqlite"
)

// The file was written by format 1 of the SQLite store and of sealing, halfway
// through a rotation. It is never regenerated: a new format adds a file.
func TestVault_Format1File(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "state.db")
	check(t, os.WriteFile(path, must(os.ReadFile("testdata/vault1.db")), 0o600))
	s := must(sqlite.Open(ctx, path, &sqlite.Options{Timeout: time.Minute}))
	defer func() { check(t, s.Close()) }()
	oldKey, newKey := bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)
	v := must(vault.New(s, vault.Options{Keys: [][]byte{newKey, oldKey}}))
	want := map[vault.Path]string{
		must(v.User(ctx, "alice")).Kind("grant").Named("shop.example"): "under the old key",
		must(v.User(ctx, "bob")).Kind("pending").Kind("not/public"):    "under the new key, expiring",
		must(v.Shared(ctx)).Kind("state"):                              "shared",
	}
	for p, text := range want {
		if got := must(vault.Get[struct{ Text string }](ctx, p)); got == nil || got.Text != text {
			t.Errorf("read %+v, want %q", got, text)
		}
	}
	if n := len(must(s.List(ctx, "", "", 100))); n != len(want)+1 {
		t.Errorf("the file has %d live records, want %d and the index key", n, len(want))
	}
}
