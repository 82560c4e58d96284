// Package bench measures code against a baseline within one benchmark.
//
// On a shared machine two runs of the same code differ by more than most
// changes do. So the two sides take turns in short rounds, where both meet the
// same conditions, and the result is the median of the rounds' ratios.
package bench

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const (
	minRounds = 150
	// turn is about how long one side runs in each round.
	turn = 5 * time.Millisecond
	// minShare is the fewest calls for each goroutine in a turn, so that starting
	// them is a small part of it.
	minShare = 4
)

// Compare times subject against baseline, for 150 rounds or until -benchtime is
// used up, whichever is longer. Call it once in a benchmark. It reports:
//
//	ratio            the median of subject's time over baseline's
//	ns/op            subject's median time
//	baseline-ns/op   baseline's
//	extra-allocs/op  the median of subject's allocations less baseline's
//	rounds           how many there were
//
// Allocations are the whole process's, and -benchmem's figures are for a round.
func Compare(b *testing.B, subject, baseline func()) {
	b.Helper()
	compare(b, 1, repeat(subject), repeat(baseline))
}

// CompareParallel is [Compare] with each turn's calls shared among goroutines.
// Its times are elapsed time divided by calls.
func CompareParallel(b *testing.B, goroutines int, subject, baseline func()) {
	b.Helper()
	compare(b, minShare*goroutines, share(goroutines, subject), share(goroutines, baseline))
}

// A side makes a number of calls.
type side func(calls int)

func repeat(f func()) side {
	return func(calls int) {
		for range calls {
			f()
		}
	}
}

func share(goroutines int, f func()) side {
	return func(calls int) {
		var started atomic.Int64
		var wg sync.WaitGroup
		for range goroutines {
			wg.Go(func() {
				for started.Add(1) <= int64(calls) {
					f()
				}
			})
		}
		wg.Wait()
	}
}

// A cost is that of one call, averaged over a turn.
type cost struct{ ns, allocs float64 }

func (s side) measure(calls int) cost {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	s(calls)
	elapsed := time.Since(start)
	runtime.ReadMemStats(&after)
	return cost{float64(elapsed) / float64(calls), float64(after.Mallocs-before.Mallocs) / float64(calls)}
}

// callsPerTurn warms both sides, and finds how many calls fill a turn.
func callsPerTurn(fewest int, subject, baseline side) int {
	for calls := fewest; ; calls *= 2 {
		// The quicker of two tries, as the first may be cold or interrupted.
		subjectNS := min(subject.measure(calls).ns, subject.measure(calls).ns)
		baselineNS := min(baseline.measure(calls).ns, baseline.measure(calls).ns)
		if each := max(subjectNS, baselineNS); each*float64(calls) >= float64(turn)/2 {
			return max(fewest, int(float64(turn)/each))
		}
	}
}

type round struct{ subject, baseline cost }

func compare(b *testing.B, fewest int, subject, baseline side) {
	calls := callsPerTurn(fewest, subject, baseline)
	var rounds []round
	play := func() {
		// Going first and going second are not alike, so the sides swap.
		var r round
		if len(rounds)%2 == 0 {
			r.subject, r.baseline = subject.measure(calls), baseline.measure(calls)
		} else {
			r.baseline, r.subject = baseline.measure(calls), subject.measure(calls)
		}
		rounds = append(rounds, r)
	}
	for b.Loop() {
		play()
	}
	for len(rounds) < minRounds {
		play()
	}
	for unit, value := range summarize(rounds) {
		b.ReportMetric(value, unit)
	}
}

func summarize(rounds []round) map[string]float64 {
	median := func(of func(round) float64) float64 {
		values := make([]float64, len(rounds))
		for i, r := range rounds {
			values[i] = of(r)
		}
		slices.Sort(values)
		return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	return map[string]float64{
		"ratio":           median(func(r round) float64 { return r.subject.ns / r.baseline.ns }),
		"ns/op":           median(func(r round) float64 { return r.subject.ns }),
		"baseline-ns/op":  median(func(r round) float64 { return r.baseline.ns }),
		"extra-allocs/op": median(func(r round) float64 { return r.subject.allocs - r.baseline.allocs }),
		"rounds":          float64(len(rounds)),
	}
}
