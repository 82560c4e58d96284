package formats

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

func TestWork_ServesWhatTheReleaseStored(t *testing.T) {
	atTheFixturesTime(t, fromSQLite(t, "testdata/format1"), func(w fixture) {
		defer w.company.TakeViolations() // This Company did not issue the stored tokens and terms.
		waiting := agenttest.All(w, w.agent.Waiting(w.Context()))
		if users := agenttest.All(w, w.agent.Users(w.Context())); len(waiting) == 0 || !slices.ContainsFunc(users, func(u *poppy.User) bool { return u.Name() == "alice" }) {
			w.Fatalf("%d Users are listed, and %d things that wait", len(users), len(waiting))
		}
		ctx, cancel := context.WithTimeout(w.Context(), 48*time.Hour)
		defer cancel()
		_ = w.agent.Work(ctx, &poppy.WorkOptions{Interval: 20 * time.Minute})
		events := agenttest.All(w, w.agent.Events(w.Context(), ""))
		for _, item := range waiting {
			var subject string
			var kinds []poppy.EventKind
			switch {
			case item.SignIn != nil:
				subject, kinds = item.SignIn.ID, []poppy.EventKind{poppy.EventSignInEnded}
			case item.Approval.Outcome == operations.Unknown:
				subject, kinds = item.Approval.ID, []poppy.EventKind{poppy.EventDoubtUnresolved, poppy.EventApprovalSettled}
			default:
				subject, kinds = item.Approval.ID, []poppy.EventKind{poppy.EventApprovalExpired}
			}
			if !slices.ContainsFunc(events, func(e *poppy.Event) bool { return e.Subject == subject && slices.Contains(kinds, e.Kind) }) {
				w.Errorf("no event of %v for %s", kinds, subject)
			}
		}
	})
}
