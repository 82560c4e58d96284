package gateway

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/client/mcpserver"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// The yes lands after a call has looked for one, and before it asks for a window.
func TestOpenWindow_NoneForTermsJustApproved(t *testing.T) {
	companies, err := tools.NewCompanies(nil, &tools.CompaniesOptions{Allow: []string{"*"}})
	if err != nil {
		t.Fatal(err)
	}
	g := &Gateway{life: t.Context(), companies: companies, browserTasks: map[string]*browserTask{}}
	defer g.background.Wait()
	g.yeses.keep("approved", false)
	for id, want := range map[string]bool{"approved": false, "other": true} {
		q := browserQuestion{key: id, subject: id, run: func(context.Context, func(link)) error { return nil }}
		if task, refusal := g.openWindow(q); (task != nil) != want || refusal != "" {
			t.Errorf("%s: got %v and %q", id, task != nil, refusal)
		}
	}
}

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
