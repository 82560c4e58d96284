package observe

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/feed"
	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/operations"
)

// settling is what a task is told once it has asked for its doubt to be settled.
const settling = "settling"

func (u *User) lookAtApproval(ctx context.Context, job *jobs.Job, t *jobs.Task) (finding, error) {
	e, err := u.Ledger.Observe(ctx, t.ID)
	if e == nil {
		return finding{open: time.Now().Before(t.Until)}, err
	}
	if e.Outcome == operations.Pending && u.Ledger.Weighing(ctx, e) {
		return finding{open: true, by: time.Now().Add(time.Second)}, nil
	}
	if err := u.followRenewal(ctx, job, e); err != nil {
		return finding{}, err
	}
	if err := u.followLateYes(ctx, job, t, e); err != nil {
		return finding{}, err
	}
	f := finding{events: approvalEvents(e), open: e.Open() && !e.NeedsResolve()}
	switch {
	case e.Open() && e.Lease.Live():
		f.by = e.Lease.End()
	case e.Outcome == operations.Pending:
		f.by = e.ExpiresAt
	case f.open && !slices.Contains(t.Told, settling):
		t.Told = append(t.Told, settling)
		err = jobs.Contact.Add(ctx, u.Folder, jobs.Mark{Subject: t.Subject})
	}
	return f, err
}

func approvalEvents(e *approvals.Entry) (events []feed.Event) {
	add := func(kind string, at time.Time, outcome operations.Outcome, reason approvals.Reason) {
		events = append(events, feed.Event{
			ID: feed.ID(e.ID, kind, string(outcome), string(reason)), Kind: kind, At: at, Company: e.Session.Domain, Account: e.Session.Account,
			Subject: e.ID, Origin: cmp.Or(e.CallOrigin, e.Origin), Outcome: string(outcome), Reason: string(reason),
		})
	}
	switch {
	case e.Renewal && (e.Decision != nil || e.Lease.Live()): // No one was asked.
	case e.Decision == nil || e.Decision.Approver == operations.ByUser:
		add(ApprovalWaiting, e.CreatedAt, operations.Pending, "")
	case e.Decision.PermissionID == "": // It is a late yes, carried over to the same terms.
	case !e.Open() || !e.Lease.Live(): // A send that is never heard takes its decision back.
		add(ApprovalPermitted, e.Decision.At, "", "")
	}
	switch {
	case e.NeedsResolve():
		add(DoubtUnresolved, time.Now(), e.Outcome, "")
	case e.Reason == approvals.Expired:
		add(ApprovalExpired, e.SettledAt, e.Outcome, e.Reason)
	case !e.Open():
		add(ApprovalSettled, e.SettledAt, e.Outcome, e.Reason)
	}
	return events
}
