package gateway

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/client/mcpserver"
)

func TestWindowLimiter_OnlyTimeOrAYesMakesRoom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l windowLimiter
		admit := func(subject string, want bool) *window {
			t.Helper()
			w, refusal := l.admit(subject)
			if (w != nil) != want || (refusal == "") != want {
				t.Fatalf("%s: got %+v and %q", subject, w, refusal)
			}
			return w
		}
		for range 2 * mcpserver.MaxUnwelcome {
			l.end(admit("a", true), nil)
		}
		l.end(admit("a", true), errAnsweredNo)
		admit("a", false)
		l.end(admit("b", true), nil)
		admit("a", false)
		time.Sleep(holdAfterNo)
		for range mcpserver.MaxUnwelcome - 1 {
			l.end(admit("a", true), context.Canceled)
		}
		admit("c", false)
		time.Sleep(mcpserver.UnwelcomeWindow - holdAfterNo)
		admit("c", true)
		admit("d", false)
	})
}
