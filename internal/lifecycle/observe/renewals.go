package observe

import (
	"context"
	"slices"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/parked"
)

// toldLate is what a task is told once it has dealt with a late yes.
const toldLate = "late"

// NoteWoken has to succeed before the call with an ID is told that w is over. If that is by an
// expiry, the call can then hear what follows.
func (u *User) NoteWoken(ctx context.Context, id string, w Wait) error {
	e := w.Entry
	if e == nil || e.Reason != approvals.Expired || e.LateYes && !e.Renewable() {
		return nil
	}
	if err := u.Ledger.NoteWoken(ctx, e, id); err != nil {
		return err
	}
	_, err := parked.Update(ctx, u.Folder, id, func(c *parked.Call) bool {
		first := !c.Ended && c.WaitsFor.ID != "" && c.WokenBy == ""
		c.WokenBy = e.ID
		return first
	})
	return err
}

// followRenewal has the threads that waited for expired terms hear of those that renew them.
func (u *User) followRenewal(ctx context.Context, job *jobs.Job, e *approvals.Entry) error {
	if e.Previous == "" {
		return nil
	}
	previous, err := u.Ledger.Observe(ctx, e.Previous)
	if previous == nil || previous.Reason != approvals.Expired {
		return err
	}
	return u.parkAgain(ctx, job, previous, e.ID, e.ID)
}

// followLateYes corrects the threads that were told of no answer, where no renewal can follow.
func (u *User) followLateYes(ctx context.Context, job *jobs.Job, t *jobs.Task, e *approvals.Entry) error {
	if !e.LateYes || e.Renewable() || e.Next != "" || slices.Contains(t.Told, toldLate) {
		return nil
	}
	err := u.parkAgain(ctx, job, e, toldLate+" "+e.ID, e.ID)
	if err == nil {
		t.Told = append(t.Told, toldLate)
	}
	return err
}

// parkAgain gives each call that was resumed with an entry's expiry a new call, which waits for
// the entry next. Their IDs follow from source. A call that has not been resumed is looked at again.
func (u *User) parkAgain(ctx context.Context, job *jobs.Job, expired *approvals.Entry, source, next string) error {
	first, _, err := u.CallFor(ctx, expired)
	if err != nil {
		return err
	}
	for i, id := range append([]string{first}, expired.Woken...) {
		if id == "" || i > 0 && id == first {
			continue
		}
		from := source
		if i > 0 {
			from += " " + id
		}
		c, err := parked.Get(ctx, u.Folder, id)
		switch {
		case c == nil:
		case !c.Ended:
			job.Mark(jobs.Subject{Kind: jobs.Call, ID: id})
		case c.WaitsFor.ID == expired.ID:
			err = parked.Park(ctx, u.Folder, parked.DerivedID(from), parked.Call{Origin: c.Origin, WaitsFor: jobs.Subject{Kind: jobs.Approval, ID: next}})
		}
		if err != nil {
			return err
		}
	}
	return nil
}
