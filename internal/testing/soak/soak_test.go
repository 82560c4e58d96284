package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/operations"
)

func TestMain(m *testing.M) {
	serveIfAsked()
	os.Exit(m.Run())
}

func TestASoakOfOneSecondPasses(t *testing.T) {
	var out strings.Builder
	s := settings{Users: 30, Companies: 2, Rate: 30, Duration: time.Second, TokenLifetime: time.Minute, Faults: 0.05, Seed: 1}
	if err := run(t.Context(), s, &out); err != nil || !strings.Contains(out.String(), "untrue outcomes: 0\nheap and goroutines: flat") {
		t.Fatalf("%v\n%s", err, &out)
	}
}

func TestTheVerdictCatchesWhatIsWrong(t *testing.T) {
	performed := map[string]int{"twice": 2, "denied": 1, "forgotten": 1, "in doubt": 1}
	believed := outcomes{"twice": operations.Performed, "denied": operations.NotPerformed, "in doubt": operations.Unknown, "imagined": operations.Performed}
	if got := duplicatesIn(performed); len(got) != 1 {
		t.Errorf("duplicates: %q", got)
	}
	if got := untrueIn(believed, performed, "the ledger"); len(got) != 3 {
		t.Errorf("untrue outcomes: %q", got)
	}
	for want, step := range map[string]sample{"": {}, "heap": {heap: 1 << 20}, "goroutines": {goroutines: 20}} {
		var samples []sample
		for i := range sampleCount {
			samples = append(samples, sample{30<<20 + i*step.heap, 100 + i*step.goroutines})
		}
		if err := growth(samples); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("growing by %+v: %v", step, err)
		}
	}
}
