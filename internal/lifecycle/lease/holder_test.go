package lease

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestHolder_TakenOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		first, second := NewHolder(term), NewHolder(term)
		l := second.NewLease()
		time.Sleep(term)
		if first.Extend(l) || first.Release(&l) || l == nil || l.Live() {
			t.Fatalf("another holder changed the lease: %+v", l)
		}
		if !second.Extend(l) || !l.Live() {
			t.Errorf("its holder did not extend the lease: %+v", l)
		}
		if !second.Release(&l) || l != nil || second.Extend(l) {
			t.Errorf("its holder did not release the lease: %+v", l)
		}
	})
}

func TestAttempts_EndWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), term)
		defer cancel()
		var attempts int
		for range Attempts(ctx) {
			attempts++
		}
		if ctx.Err() == nil || attempts < 20 || attempts > 100 {
			t.Errorf("%d attempts, then %v", attempts, ctx.Err())
		}
	})
}
