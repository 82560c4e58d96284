package agenttest

import (
	"testing"

	"github.com/poppygo/poppy-go/poppy/store"
)

// Records returns all that s holds. One call of List ends at [store.PageBytes].
func Records(t testing.TB, s store.Store) (records []store.Record) {
	t.Helper()
	for after := ""; ; {
		page, err := s.List(t.Context(), "", after, 1000)
		if err != nil {
			t.Fatal(err)
		}
		if len(page) == 0 {
			return records
		}
		records = append(records, page...)
		after = page[len(page)-1].Key
	}
}
