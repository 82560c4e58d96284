package lease

import (
	"crypto/rand"
	"testing"
	"testing/synctest"
	"time"
)

const term = 5 * time.Second

// ahead returns holder's lease as a clock that is fast by skew would store it now.
func ahead(holder string, skew time.Duration) *Lease {
	l := Holder{id: holder, term: term}.NewLease()
	l.Until = l.Until.Add(skew)
	return l
}

func forEachSkew(t *testing.T, test func(t *testing.T, holder string, skew time.Duration)) {
	for _, skew := range []time.Duration{0, time.Minute, time.Hour, 365 * 24 * time.Hour} {
		t.Run(skew.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, rand.Text(), skew) })
		})
	}
}

// wantLiveFor checks that l is live for d from now, and not again within two hours.
func wantLiveFor(t *testing.T, l *Lease, d time.Duration) {
	t.Helper()
	for start := time.Now(); time.Since(start) < 2*time.Hour; time.Sleep(time.Second) {
		if live := l.Live(); live != (time.Since(start) < d) {
			t.Fatalf("after %v, Live is %t", time.Since(start), live)
		}
	}
}

func TestLive_SilentHolder(t *testing.T) {
	forEachSkew(t, func(t *testing.T, holder string, skew time.Duration) {
		wantLiveFor(t, ahead(holder, skew), term)
	})
}

func TestLive_FirstReadLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := ahead(rand.Text(), time.Hour)
		time.Sleep(50 * time.Minute)
		wantLiveFor(t, l, term)
	})
}

func TestLive_HolderWithAHeartbeat(t *testing.T) {
	forEachSkew(t, func(t *testing.T, holder string, skew time.Duration) {
		for range 1000 {
			l := ahead(holder, skew)
			first := l.Live()
			time.Sleep(term / 3)
			if !first || !l.Live() {
				t.Fatal("the lease ran out between heartbeats")
			}
		}
	})
}

func TestLive_StoredWithoutATerm(t *testing.T) {
	forEachSkew(t, func(t *testing.T, holder string, skew time.Duration) {
		l := ahead(holder, skew)
		l.Term = 0
		wantLiveFor(t, l, min(skew+term, assumedTerm))
	})
}

func TestWatch(t *testing.T) {
	forEachSkew(t, func(t *testing.T, holder string, skew time.Duration) {
		l := ahead(holder, skew)
		readAgain, err := l.Watch(t.Context())
		if err != nil || readAgain != (skew > 0) || l.Live() == readAgain {
			t.Errorf("got %t, %v, and Live is %t", readAgain, err, l.Live())
		}
		if !ahead(holder, skew).Live() {
			t.Error("a lease that was extended meanwhile is not live")
		}
	})
}

func TestSightings_AreSwept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := firstReadTable{byHolder: map[string]firstRead{}}
		for range 10 * sweepEvery {
			table.first(ahead(rand.Text(), time.Hour))
			time.Sleep(time.Minute)
		}
		if len(table.byHolder) > sweepEvery {
			t.Errorf("%d sightings are kept", len(table.byHolder))
		}
	})
}
