package clock

import (
	"context"
	"math/rand/v2"
	"time"
)

// Pause waits for d, or until ctx ends.
func Pause(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Fits reports whether a wait of d is within limit and ends before ctx does.
func Fits(ctx context.Context, d, limit time.Duration) bool {
	deadline, ok := ctx.Deadline()
	return d <= limit && (!ok || time.Until(deadline) > d)
}

// Backoff returns the wait after a failed attempt, counted from zero: it
// doubles from first up to ceiling, less a random part of up to half so that
// callers who failed together do not return together.
func Backoff(attempt int, first, ceiling time.Duration) time.Duration {
	d := min(first<<min(attempt, 20), ceiling)
	return d - rand.N(d/2+1)
}

// AtLeast returns d and a little more, at random, for the same reason.
func AtLeast(d time.Duration) time.Duration {
	return d + rand.N(min(d/10, time.Second)+1)
}
