package speed

import (
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/bench"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
)

var requestKinds = []struct {
	name            string
	http2, signedIn bool
}{
	{"HTTP1/signed-out", false, false},
	{"HTTP1/DPoP", false, true},
	{"HTTP2/signed-out", true, false},
	{"HTTP2/DPoP", true, true},
}

// requests returns a warm request through Session.Client, and its baseline.
func requests(tb testing.TB, http2, signedIn bool) (subject, baseline func()) {
	r := newFixture(tb, http2)
	s := r.warm(tb, r.agent(tb).User("alice"), signedIn)
	baseline = r.bare(tb, signedIn)
	baseline()
	return func() { search(tb, s.Client(), nil) }, baseline
}

func BenchmarkWarmRequest(b *testing.B) {
	for _, kind := range requestKinds {
		b.Run(kind.name, func(b *testing.B) {
			subject, baseline := requests(b, kind.http2, kind.signedIn)
			bench.Compare(b, subject, baseline)
		})
	}
}

func BenchmarkWarmRequestFrom64Goroutines(b *testing.B) {
	for _, kind := range requestKinds {
		b.Run(kind.name, func(b *testing.B) {
			subject, baseline := requests(b, kind.http2, kind.signedIn)
			bench.CompareParallel(b, 64, subject, baseline)
		})
	}
}

func TestAWarmRequestMakesAtMost30MoreAllocations(t *testing.T) {
	if testenv.Race {
		t.Skip("the race detector changes allocation counts")
	}
	for _, kind := range requestKinds {
		t.Run(kind.name, func(t *testing.T) {
			subject, baseline := requests(t, kind.http2, kind.signedIn)
			extra := testing.AllocsPerRun(300, subject) - testing.AllocsPerRun(300, baseline)
			t.Logf("%.0f more allocations", extra)
			if extra > 30 {
				t.Error("the limit is 30")
			}
		})
	}
}
