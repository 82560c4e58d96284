package cooldown

import (
	"encoding/json"
	"testing"
	"testing/synctest"
	"time"
)

func TestRecord_StoredWithoutItsLength(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // The clock starts on 1 January 2000.
		var r record
		if err := json.Unmarshal([]byte(`{"own":"2000-01-01T20:00:00Z","issuer":"2001-01-01T00:00:40Z"}`), &r); err != nil {
			t.Fatal(err)
		}
		own, issuer := r.waits()
		if time.Until(own.until) != 20*time.Hour || time.Until(issuer.until) != assumedWait {
			t.Errorf("the waits end at %v and %v", own.until, issuer.until)
		}
	})
}
