package footprint

import (
	"testing"
	"time"
)

func TestOf_LeavesATimesZoneAlone(t *testing.T) {
	type entry struct{ expires time.Time }
	now := time.Now()
	want := Of(&entry{now.UTC()})
	for _, zone := range []*time.Location{time.Local, time.FixedZone("elsewhere", 3600)} {
		if got := Of(&entry{now.In(zone)}); got != want {
			t.Errorf("in %v it weighs %d bytes, and in UTC %d", zone, got, want)
		}
	}
}
