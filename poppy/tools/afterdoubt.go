package tools

import (
	"cmp"
	"context"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/parked"
	"github.com/poppygo/poppy-go/poppy"
)

const afterDoubtLead = "There is news of the earlier call whose outcome was not known.\n"

// afterDoubtID names the call that an approval's own event resumes.
func afterDoubtID(approvalID string) string { return parked.DerivedID("doubt " + approvalID) }

// followDoubt leaves another call to wait for the outcome of e, as c is about to be resumed
// without one. The approval's own event reaches one thread, so any other gets an event of its own.
func (t *resumption) followDoubt(ctx context.Context, c *parked.Call, e *approvals.Entry) error {
	next := parked.Call{Origin: c.Origin, WaitsFor: c.WaitsFor, AfterDoubt: true}
	next.WaitsFor.ID = e.ID
	if c.Origin != cmp.Or(e.CallOrigin, e.Origin) {
		return parked.Park(ctx, t.Folder, parked.DerivedID(t.id), next)
	}
	_, err := parked.Update(ctx, t.Folder, afterDoubtID(e.ID), func(stored *parked.Call) bool {
		if stored.AfterDoubt {
			return false
		}
		*stored = next
		return true
	})
	return err
}

func endsApproval(e *poppy.Event) bool {
	return e.Kind == poppy.EventApprovalSettled || e.Kind == poppy.EventApprovalExpired
}

// readSettled resumes the call that [resumption.followDoubt] left for e, if there is one.
// An approval can end more than once, and only the first such event has the call.
func readSettled(ctx context.Context, user *poppy.User, e *poppy.Event, resume func(context.Context, string) (*Result, error)) (*Result, error) {
	observed, err := hook.Of(user).Observed(ctx)
	if err != nil {
		return nil, err
	}
	id := afterDoubtID(e.Subject)
	c, err := parked.Update(ctx, observed.Folder, id, func(c *parked.Call) bool {
		if !c.AfterDoubt || c.WokenBy != "" {
			return false
		}
		c.WokenBy = e.ID
		return true
	})
	if err != nil || c == nil || c.WokenBy != e.ID {
		return nil, err
	}
	return resume(ctx, id)
}
