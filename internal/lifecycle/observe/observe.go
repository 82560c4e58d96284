// Package observe derives events from what is stored. An event's ID follows from the
// state that it tells of, so looking twice gives the same events.
package observe

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/feed"
	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/signins"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

// The kinds of event. poppy.EventKind documents them.
const (
	ApprovalWaiting   = "approval_waiting"
	ApprovalPermitted = "approval_permitted"
	ApprovalSettled   = "approval_settled"
	ApprovalExpired   = "approval_expired"
	DoubtUnresolved   = "doubt_unresolved"
	SignInNeeded      = "sign_in_needed"
	SignInEnded       = "sign_in_ended"
	SignedIn          = "signed_in"
	SignInLost        = "sign_in_lost"
	CallReady         = "call_ready"
	QuestionWaiting   = "question_waiting"
)

// A User is what is stored for one User.
type User struct {
	// Folder is bound to its generation.
	Folder  vault.Path
	Ledger  *approvals.Ledger
	SignIns *signins.Manager
}

// A finding is what one look at a subject shows.
type finding struct {
	events []feed.Event
	// open means that the subject can still change with no mark, as by expiring. If by
	// is set, it has to be looked at by then.
	open bool
	by   time.Time
}

// Run does the due tasks of the User's job in [jobs.Observe].
func (u *User) Run(ctx context.Context, job *jobs.Job, log *feed.Log, logger *slog.Logger) error {
	found := map[*jobs.Task]finding{}
	looked := map[jobs.Subject]bool{}
	// Calls come last, since each is looked at whenever what it waits for is.
	for _, calls := range []bool{false, true} {
		for i := 0; i < len(job.Tasks); i++ { // A look can add tasks.
			t := job.Tasks[i]
			if (t.Kind == jobs.Call) != calls || !t.IsDue() && !looked[t.WaitsFor] {
				continue
			}
			f, err := u.look(ctx, job, t)
			if vault.Unreadable(err) {
				logger.WarnContext(ctx, "a record that cannot be read gives no events", "error", err)
				f = finding{open: errors.Is(err, vault.ErrLocked) && time.Since(t.MarkedAt) < feed.Retention}
			} else if err != nil {
				return err
			}
			f.events = slices.DeleteFunc(f.events, func(e feed.Event) bool { return slices.Contains(t.Told, e.ID) })
			found[t], looked[t.Subject] = f, true
		}
	}
	held, err := u.publish(ctx, job, found, log)
	if err != nil {
		return err
	}
	for t, f := range found {
		t.Due = f.nextLook(t)
		for _, e := range f.events {
			if slices.Contains(held, e.ID) {
				t.Due = time.Now().Add(time.Minute)
			} else {
				t.Told = append(t.Told, e.ID)
			}
		}
	}
	return nil
}

// publish puts the events in the order of their times, and those of calls after their causes.
func (u *User) publish(ctx context.Context, job *jobs.Job, found map[*jobs.Task]finding, log *feed.Log) (held []string, err error) {
	var changes, calls []feed.Event
	for _, t := range job.Tasks {
		if t.Kind == jobs.Call {
			calls = append(calls, found[t].events...)
			continue
		}
		// Two clocks can disagree about the order of one subject's events.
		var latest time.Time
		for _, e := range found[t].events {
			if t.Kind != jobs.Accounts && e.At.Before(latest) {
				e.At = latest
			}
			latest = e.At
			changes = append(changes, e)
		}
	}
	if len(changes)+len(calls) == 0 {
		return nil, nil
	}
	slices.SortStableFunc(changes, func(a, b feed.Event) int { return a.At.Compare(b.At) })
	return log.Publish(ctx, u.Folder, append(changes, calls...))
}

// nextLook spaces the looks ever wider after a mark, whose change may still be to come.
func (f finding) nextLook(t *jobs.Task) time.Time {
	now := time.Now()
	next := now.Add(max(3*now.Sub(t.MarkedAt), time.Second))
	last := t.MarkedAt.Add(jobs.Linger)
	switch {
	case f.open && !f.by.IsZero() && f.by.Before(next):
		return now.Add(max(f.by.Sub(now)+time.Millisecond, 100*time.Millisecond))
	case f.open:
		return next
	case !now.Before(last), t.Kind == jobs.Call, t.Kind == jobs.News, t.Kind == jobs.User:
		return time.Time{}
	case len(f.events) > 0, last.Before(next):
		return last
	}
	return next
}

func (u *User) look(ctx context.Context, job *jobs.Job, t *jobs.Task) (f finding, err error) {
	switch t.Kind {
	case jobs.Approval:
		return u.lookAtApproval(ctx, job, t)
	case jobs.SignIn:
		return u.lookAtSignIn(ctx, t)
	case jobs.Accounts:
		return u.lookAtAccounts(ctx, t)
	case jobs.Call:
		return u.lookAtCall(ctx, t)
	case jobs.Question:
		return u.lookAtQuestion(ctx, t)
	case jobs.News:
		_ = json.Unmarshal(t.Data, &f.events) // [Announce] wrote it.
	case jobs.User:
		err = u.markWhatWaits(ctx, job)
	case jobs.Watch:
	}
	return f, err
}

// Announce has events published for the User in whose folder user is.
func Announce(ctx context.Context, user vault.Path, events []feed.Event) error {
	data, err := json.Marshal(events)
	if err != nil {
		return err
	}
	return jobs.Observe.Add(ctx, user, jobs.Mark{Subject: jobs.Subject{Kind: jobs.News, ID: events[0].ID}, Data: data})
}

// markWhatWaits takes up what an earlier release stored with no marks.
func (u *User) markWhatWaits(ctx context.Context, job *jobs.Job) error {
	entries, err := u.Ledger.Open(ctx)
	for _, e := range entries {
		job.Mark(jobs.Subject{Kind: jobs.Approval, ID: e.ID})
	}
	if err != nil && !vault.Unreadable(err) {
		return err
	}
	requests, err := u.SignIns.List(ctx, u.Folder.User())
	for _, r := range requests {
		job.Mark(jobs.Subject{Kind: jobs.SignIn, ID: r.ID})
	}
	return err
}
