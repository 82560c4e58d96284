package bench

import (
	"crypto/sha256"
	"maps"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestOneDisturbedRoundDoesNotMoveTheResult(t *testing.T) {
	got := summarize([]round{
		{cost{110, 5}, cost{100, 3}},
		{cost{9000, 50}, cost{100, 3}},
		{cost{220, 5}, cost{200, 3}},
	})
	want := map[string]float64{"ratio": 1.1, "ns/op": 220, "baseline-ns/op": 100, "extra-allocs/op": 2, "rounds": 3}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestATurnIsSizedByTheSlowerSide(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		taking := func(d time.Duration) side { return repeat(func() { time.Sleep(d) }) }
		if got := callsPerTurn(1, taking(turn/100), taking(turn/50)); got != 50 {
			t.Errorf("%d calls in a turn, want 50", got)
		}
		if got := callsPerTurn(1, taking(3*turn), taking(turn)); got != 1 {
			t.Errorf("%d calls in a turn of slow code, want 1", got)
		}
	})
}

func TestGoroutinesShareExactlyTheCallsAskedFor(t *testing.T) {
	var calls atomic.Int64
	share(7, func() { calls.Add(1) })(100)
	if calls.Load() != 100 {
		t.Errorf("%d calls, want 100", calls.Load())
	}
}

// BenchmarkSameCode shows this machine's noise: the true ratio is 1.
func BenchmarkSameCode(b *testing.B) {
	data := make([]byte, 16<<10)
	work := func() { data[0] = sha256.Sum256(data)[0] }
	Compare(b, work, work)
}
