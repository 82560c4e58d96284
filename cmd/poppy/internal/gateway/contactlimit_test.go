package gateway

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/client/mcpserver"
)

func TestContactQuestions_Limits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var qs contactQuestions
		open := func() *contactQuestion {
			t.Helper()
			q, opened := qs.next("shop.example")
			if !opened {
				t.Fatalf("no question was opened: %+v", q)
			}
			return q
		}
		for range 2 * mcpserver.MaxUnwelcome {
			qs.end(open(), false)
		}
		open() // The host drops this one.
		time.Sleep(contactHold)
		for range mcpserver.MaxUnwelcome - 1 {
			qs.end(open(), true)
		}
		if q, _ := qs.next("other.example"); q != nil {
			t.Error("a question past the limit was opened")
		}
		time.Sleep(mcpserver.UnwelcomeWindow)
		open()
	})
}
