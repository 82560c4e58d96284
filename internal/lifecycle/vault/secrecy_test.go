package vault

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy/store"
)

// recorder is a store that keeps every key and value ever written, as a database's log does.
type recorder struct {
	store.Store
	written []byte
}

func (r *recorder) Swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (store.Version, error) {
	r.written = slices.Concat(r.written, []byte(key), value)
	return r.Store.Swap(ctx, key, old, value, expires)
}

func TestCopyOfTheDatabaseRevealsNoSecretUserOrCompany(t *testing.T) {
	const user, company, token = "alice@mail.example", "shop.example", "refresh-token-4711"
	sealingKey := []byte("a sealing key of thirty-two byte")
	// found returns which of the texts reach the store.
	found := func(keys ...[]byte) (texts []string) {
		s := &recorder{Store: store.NewMemory()}
		v := open(s, keys...)
		p := must(v.User(t.Context(), user)).Kind("grant").Named(company)
		check(Put(t.Context(), p, &[]string{user, company, token}, never))
		for _, text := range [][]byte{[]byte(user), []byte(company), []byte(token), v.indexKey.Load()[:], sealingKey} {
			forms := []string{string(text), hex.EncodeToString(text), base64.RawURLEncoding.EncodeToString(text)}
			if slices.ContainsFunc(forms, func(form string) bool { return bytes.Contains(s.written, []byte(form)) }) {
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
