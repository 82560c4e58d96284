package documents

import (
	"bytes"
	"log/slog"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/copies"
	"github.com/poppygo/poppy-go/poppy/store"
)

func TestStore_Bounded(t *testing.T) {
	memory := store.NewMemory()
	v, err := vault.New(memory, vault.Options{})
	if err != nil {
		t.Fatal(err)
	}
	s := &Store{Vault: v, Logger: slog.New(slog.DiscardHandler), Rules: func(string) string { return "" }}
	key := func(i int) copies.Key { return copies.Key{Company: strconv.Itoa(i)} }
	save := func(i, size int) {
		s.Save(key(i), &copies.Set{Fetched: time.Now(), Answers: []copies.Answer{{Header: http.Header{}, Body: bytes.Repeat([]byte{byte(i)}, size)}}})
		s.Flush(t.Context())
	}
	const companies, slots = 150, 64
	for i := range companies {
		save(i, 130<<10)
	}
	found := 0
	for i := range companies {
		if set := s.Load(t.Context(), key(i)); set != nil {
			found++
			if body := set.Answers[0].Body; !bytes.Equal(body, bytes.Repeat([]byte{byte(i)}, 130<<10)) {
				t.Errorf("Company %d got another's document", i)
			}
		}
	}
	if found < slots/2 || found > slots {
		t.Errorf("%d documents are kept in %d slots", found, slots)
	}

	save(companies-1, 17<<20)
	if s.Load(t.Context(), key(companies-1)) != nil {
		t.Error("a document that is too large was stored, or left the earlier one in place")
	}
}
