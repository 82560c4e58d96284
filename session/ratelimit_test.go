package session_test

import (
	"testing"
	"time"

	"github.com/poppygo/poppy-go/session"
)

func TestRateLimitErrorNamesTheCompanyAndRoundsTheWaitUp(t *testing.T) {
	for wait, want := range map[time.Duration]string{0: "later", time.Millisecond: "in 1s", 90 * time.Second: "in 1m30s"} {
		wantError(t, &session.RateLimitError{Company: "shop.example", RetryAfter: wait}, "shop.example is limiting requests: try again "+want)
	}
}
