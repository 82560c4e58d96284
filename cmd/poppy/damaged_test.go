package main

import (
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy/store/sqlite"
)

func TestLists_DamagedRecord(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	damaged := d.subscribe()
	db, err := sqlite.Open(t.Context(), d.path("state/state.db"), nil)
	d.Must(err)
	records, err := db.List(t.Context(), "", "", 1000)
	d.Must(err)
	for _, r := range records {
		if strings.Contains(r.Key, "/ledger/") {
			r.Value[len(r.Value)-1]++
			_, err := db.Swap(t.Context(), r.Key, r.Version, r.Value, time.Time{})
			d.Must(err)
		}
	}
	d.Must(db.Close())
	sound := d.fails("approval_required", "call", shop, "subscribe", `{"body":{"email":"b@mail.example"}}`).text("approval")

	listed := d.run("approvals", "--all").exits(0)
	d.contains(listed.stdout, sound)
	d.contains(listed.stderr, "left out")
	d.ok("status").is("approvals", "1")
	d.fails("state_damaged", "approve", damaged, "--yes")
}
