package observe

import (
	"cmp"
	"context"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/feed"
	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/parked"
	"github.com/poppygo/poppy-go/internal/lifecycle/signins"
	"github.com/poppygo/poppy-go/operations"
)

const (
	// resolveWait is how long a call waits for a person to resolve its doubt, if it was
	// parked knowing that nothing else could.
	resolveWait = 24 * time.Hour
	// maxRevisions bounds a walk along an approval's revisions.
	maxRevisions = 1000
)

// A Wait is where a parked call stands.
type Wait struct {
	// Subject is what it waits for now, after any new revisions. Entry or Request is
	// that, unless it is no longer kept.
	Subject jobs.Subject
	Entry   *approvals.Entry
	Request *signins.Request
	// Over means that the call can go on. SignIn then says how its sign-in ended.
	Over   bool
	SignIn signins.Ending
}

// WaitOf returns where c stands.
func (u *User) WaitOf(ctx context.Context, c *parked.Call) (w Wait, err error) {
	w.Subject = c.WaitsFor
	if w.Subject.Kind == jobs.SignIn {
		w.Request, err = u.SignIns.Find(ctx, u.Folder.User(), w.Subject.ID)
		switch r := w.Request; {
		case r != nil && r.Ending == signins.Done, c.SignInEnded == string(signins.Done):
			w.SignIn = signins.Done
		case c.SignInEnded != "":
			w.SignIn = signins.Ending(c.SignInEnded)
		case r == nil:
			w.SignIn = signins.Expired
		case r.Declined():
			w.SignIn = signins.Declined
		default:
			w.SignIn = r.Ending
		}
		w.Over = w.SignIn != ""
		return w, err
	}
	w.Entry, err = u.Ledger.Observe(ctx, w.Subject.ID)
	for n := 0; err == nil && w.Entry != nil && w.Entry.Outcome == operations.NotPerformed && w.Entry.Next != "" && n < maxRevisions; n++ {
		var next *approvals.Entry
		next, err = u.Ledger.Observe(ctx, w.Entry.Next)
		if next == nil {
			break
		}
		w.Entry, w.Subject.ID = next, next.ID
	}
	w.Over = w.Entry == nil || !w.Entry.Open() || w.Entry.NeedsResolve() && !c.AfterDoubt && (!c.NeedsResolve || time.Since(c.ParkedAt) > resolveWait)
	return w, err
}

func (u *User) lookAtCall(ctx context.Context, t *jobs.Task) (finding, error) {
	c, err := parked.Get(ctx, u.Folder, t.ID)
	if err != nil {
		return finding{}, err
	}
	c = cmp.Or(c, &parked.Call{})
	switch silent := t.MarkedAt.Add(u.Ledger.Lease); {
	case c.Ended:
		return finding{}, nil
	case c.WaitsFor.ID != "":
	case c.Lease.Live():
		return finding{open: true}, nil
	case time.Now().Before(silent):
		return finding{open: true, by: silent}, nil
	default:
		return u.adoptCall(ctx, t)
	}
	w, err := u.WaitOf(ctx, c)
	t.WaitsFor = w.Subject
	if err != nil || !w.Over {
		f := finding{open: true}
		if until := c.ParkedAt.Add(resolveWait); c.NeedsResolve && time.Now().Before(until) {
			f.by = until
		}
		if c.AfterDoubt { // It has to end before its record does, or it would be taken for a call that died.
			f.open, f.by = time.Now().Before(t.Until), t.Until
		}
		return f, err
	}
	e := feed.Event{ID: feed.ID(t.ID, cmp.Or(c.WokenBy, w.Subject.ID)), Kind: CallReady, At: time.Now(), Subject: w.Subject.ID, Origin: c.Origin, Pending: t.ID, Reason: string(w.SignIn)}
	if w.Entry != nil {
		e.Company, e.Account, e.Outcome, e.Reason = w.Entry.Session.Domain, w.Entry.Session.Account, string(w.Entry.Outcome), string(w.Entry.Reason)
	}
	err = u.NoteWoken(ctx, t.ID, w)
	if w.Request != nil {
		e.Company, e.Account = w.Request.Domain, w.Request.Account
		// The request can be made again, or be dropped, before the call is resumed.
		_, err = parked.Update(ctx, u.Folder, t.ID, func(c *parked.Call) bool {
			c.SignInEnded = string(w.SignIn)
			return !c.Ended && c.WaitsFor == w.Subject
		})
	}
	return finding{events: []feed.Event{e}}, err
}

// adoptCall parks a call that died between its mark and its return.
func (u *User) adoptCall(ctx context.Context, t *jobs.Task) (finding, error) {
	dead := parked.Call{Origin: t.Origin, WaitsFor: t.WaitsFor, ParkedAt: time.Now()}
	w, err := u.WaitOf(ctx, &dead)
	if err != nil || w.Entry == nil && w.Request == nil {
		return finding{open: time.Now().Before(t.Until)}, err
	}
	_, err = parked.Update(ctx, u.Folder, t.ID, func(c *parked.Call) bool {
		unheard := !c.Ended && c.WaitsFor.ID == "" && !c.Lease.Live()
		*c = dead
		return unheard
	})
	if err != nil {
		return finding{}, err
	}
	return u.lookAtCall(ctx, t)
}

// CallFor returns the call that was last parked on e or on a revision before it, or nil.
func (u *User) CallFor(ctx context.Context, e *approvals.Entry) (id string, c *parked.Call, err error) {
	var maker string
	for n := 0; e != nil && n < maxRevisions; n++ {
		id, maker = parked.DerivedID(e.ID), cmp.Or(maker, e.Call)
		if c, err = parked.Get(ctx, u.Folder, id); c != nil || err != nil {
			return id, c, err
		}
		if e.Previous == "" {
			break
		}
		if e, err = u.Ledger.Observe(ctx, e.Previous); err != nil {
			return "", nil, err
		}
	}
	if maker == "" {
		return "", nil, nil
	}
	c, err = parked.Get(ctx, u.Folder, maker)
	return maker, c, err
}
