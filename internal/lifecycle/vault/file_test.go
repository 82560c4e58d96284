package vault

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy/store/sqlite"
)

var patient = &sqlite.Options{Timeout: time.Minute}

func TestCopyOfTheDatabaseRevealsNoSecretUserOrCompany(t *testing.T) {
	const user, company, token = "alice@mail.example", "shop.example", "refresh-token-4711"
	sealingKey := []byte("a sealing key of thirty-two byte")
	// found returns which of the texts are in the files, while open or once closed.
	found := func(keys ...[]byte) (texts []string) {
		dir := t.TempDir()
		s := must(sqlite.Open(t.Context(), filepath.Join(dir, "state.db"), patient))
		v := open(s, keys...)
		p := must(v.User(t.Context(), user)).Kind("grant").Named(company)
		check(Put(t.Context(), p, &[]string{user, company, token}, never))
		var raw []byte
		copyFiles := func() {
			for _, name := range []string{"state.db", "state.db-wal"} {
				data, _ := os.ReadFile(filepath.Join(dir, name)) // closing removes the log
				raw = append(raw, data...)
			}
		}
		copyFiles()
		check(s.Close())
		copyFiles()
		for _, text := range [][]byte{[]byte(user), []byte(company), []byte(token), v.indexKey.Load()[:], sealingKey} {
			forms := []string{string(text), hex.EncodeToString(text), base64.RawURLEncoding.EncodeToString(text)}
			if slices.ContainsFunc(forms, func(form string) bool { return bytes.Contains(raw, []byte(form)) }) {
				texts = append(texts, string(text))
			}
		}
		return texts
	}
	if texts := found(sealingKey); len(texts) > 0 {
		t.Errorf("the sealed store reveals %q", texts)
	}
	if texts := found(); len(texts) != 4 {
		t.Errorf("in an unsealed store the search should find all but the sealing key, and found %q", texts)
	}
}

// The file was written by format 1 of the SQLite store and of sealing, halfway
// through a rotation. It is never regenerated: a new format adds a file.
func TestFormat1FileOpensWhole(t *testing.T) {
	ctx, path := t.Context(), filepath.Join(t.TempDir(), "state.db")
	check(os.WriteFile(path, must(os.ReadFile("testdata/format1.db")), 0o600))
	s := must(sqlite.Open(ctx, path, patient))
	defer func() { check(s.Close()) }()
	v := open(s, newKey, oldKey)
	want := map[Path]string{
		must(v.User(ctx, "alice")).Kind("grant").Named("shop.example"): "under the old key",
		must(v.User(ctx, "bob")).Kind("pending").Kind("not/public"):    "under the new key, expiring",
		must(v.Shared(ctx)).Kind("state"):                              "shared",
	}
	for p, text := range want {
		if got := must(Get[note](ctx, p)); got == nil || got.Text != text {
			t.Errorf("read %+v, want %q", got, text)
		}
	}
	if n := len(contents(t, s)); n != len(want)+1 {
		t.Errorf("the file has %d live records, want %d and the index key", n, len(want))
	}
}
