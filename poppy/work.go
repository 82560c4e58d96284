package poppy

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/feed"
	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/operations"
)

const (
	// contactTime bounds one try at a doubt, or one poll of a watch.
	contactTime = 2 * time.Minute
	// blockedPause is how often a doubt looks whether its Company is still blocked. After
	// blockedWait each look counts as a try, so that a person hears of it.
	blockedPause = 5 * time.Minute
	blockedWait  = 24 * time.Hour
	// contactsAtOnce bounds those that run for one User.
	contactsAtOnce = 8
)

// WorkOptions configure [Agent.Work].
type WorkOptions struct {
	// OnEvent is given each event, on one instance at a time, and a User's in order. After
	// an error it gets the same event again, at growing intervals of up to five minutes,
	// and only that User's later events wait. It may take long, and may call the SDK.
	// Its context ends when Work's does, or when another instance may take over.
	//
	// After a crash it can get an event twice. Its first run gets up to a week of earlier events.
	OnEvent func(context.Context, *Event) error
	// Concurrency is how many Users this instance serves at once, in each kind of
	// work. The default is 100.
	Concurrency int
	// Interval is how often it asks the store for work. The default is half a second.
	Interval time.Duration
}

// Work does what is due while no one is calling, until ctx ends: it settles doubts,
// expires terms and sign-in requests, runs watches, and delivers events. Run it on
// any number of instances. Each job is done by one at a time, and another takes over
// within [Limits.Lease] if that one dies. opts may be nil.
//
// A doubt is tried ten times in about two hours, and then left to a person: see
// [EventDoubtUnresolved]. Failures are logged, and tried again. Work returns ctx's error once
// its jobs have stopped, or [ErrNoStore] at once.
func (a *Agent) Work(ctx context.Context, opts *WorkOptions) error {
	if err := a.needStore("Agent.Work"); err != nil {
		return err
	}
	o := *cmp.Or(opts, &WorkOptions{})
	var lanes sync.WaitGroup
	run := func(w *jobs.Worker, wake <-chan struct{}, next chan<- struct{}) {
		lanes.Go(func() {
			w.Run(ctx, cmp.Or(max(o.Interval, 0), pollInterval), cmp.Or(max(o.Concurrency, 0), 100), wake, func() {
				select {
				case next <- struct{}{}:
				default:
				}
			})
		})
	}
	toObserve, toDeliver := make(chan struct{}, 1), make(chan struct{}, 1)
	run(a.worker(jobs.Contact, a.contact), nil, toObserve)
	run(a.worker(jobs.Observe, a.observe), toObserve, toDeliver)
	if o.OnEvent != nil {
		run(a.worker(jobs.Deliver, a.deliverer(appcode.Action("WorkOptions.OnEvent", o.OnEvent))), toDeliver, nil)
	}
	for pause := time.Duration(0); clock.Pause(ctx, pause) == nil; {
		pause = time.Hour
		if err := a.markUnserved(ctx); err != nil && ctx.Err() == nil {
			a.logger.WarnContext(ctx, "doubts could not all be looked for", "error", err)
			pause = time.Minute
		}
	}
	lanes.Wait()
	return ctx.Err()
}

// markUnserved finds the doubts that have no mark: an earlier release's, and those that
// waited too long for a worker.
func (a *Agent) markUnserved(ctx context.Context) error {
	failure := a.adoptNamedUsers(ctx)
	for doubt, err := range a.approvals.InDoubt(ctx) {
		if err == nil && doubt.Entry.Repeatable && !doubt.Entry.NeedsResolve() {
			var folder vault.Path
			if folder, err = a.vault.Known(ctx, doubt.User); err == nil {
				err = jobs.Contact.Add(ctx, folder, jobs.Mark{Subject: jobs.Subject{Kind: jobs.Approval, ID: doubt.Entry.ID}})
			}
		}
		if !vault.Unreadable(err) {
			failure = cmp.Or(failure, err)
		}
	}
	return failure
}

func (a *Agent) deliverer(onEvent func(context.Context, *Event) error) func(context.Context, vault.Path, *jobs.Job) error {
	return func(ctx context.Context, folder vault.Path, job *jobs.Job) error {
		for _, t := range job.Tasks {
			if !t.IsDue() {
				continue
			}
			// The handler is the application's, and may well begin afresh for a User whom it forgets.
			taken, err := feed.Deliver(ctx, folder, func(e feed.Event) error { return onEvent(vault.Bind(ctx, vault.Path{}), event(e)) })
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if taken > 0 || err == nil {
				t.Failures, t.Due = 0, time.Time{}
			}
			if err != nil {
				a.logger.WarnContext(ctx, "an event was not delivered, and will be tried again", "error", err)
				t.Due = time.Now().Add(clock.Backoff(t.Failures, time.Second, 5*time.Minute))
				t.Failures++
			}
		}
		return nil
	}
}

// contact does a User's due tasks in [jobs.Contact].
func (a *Agent) contact(ctx context.Context, folder vault.Path, job *jobs.Job) error {
	u := a.User(folder.User())
	var tasks sync.WaitGroup
	slots := make(chan struct{}, contactsAtOnce)
	for _, t := range job.Tasks {
		if !t.IsDue() {
			continue
		}
		slots <- struct{}{}
		tasks.Go(func() {
			defer func() { <-slots }()
			do := u.settleDoubt
			if t.Kind == jobs.Watch {
				do = u.runWatch
			}
			if err := do(ctx, t); err != nil && ctx.Err() == nil {
				a.logger.WarnContext(ctx, "a job failed", "error", err)
				t.Due = time.Now().Add(max(time.Since(t.MarkedAt)/4, 5*time.Second))
				if errors.Is(err, ErrDamaged) {
					t.Due = time.Time{}
				}
			}
		})
	}
	tasks.Wait()
	return ctx.Err()
}

// settleDoubt makes one try, and sets when the next is due.
func (u *User) settleDoubt(ctx context.Context, t *jobs.Task) error {
	ledger, err := u.ledger(ctx)
	if err != nil {
		return err
	}
	e, err := ledger.Observe(ctx, t.ID)
	if err == nil && e != nil && e.Outcome == operations.Unknown && e.Repeatable && !e.NeedsResolve() {
		timed, cancel := context.WithTimeout(ctx, contactTime)
		defer cancel()
		var result approvals.Result
		result, err = ledger.Deliver(timed, t.ID, nil, u.connect)
		if errors.Is(result.Cause, ErrBlocked) && time.Since(e.Decision.At) < blockedWait {
			t.Due = time.Now().Add(blockedPause) // That was no try.
			return nil
		}
		if err == nil && ctx.Err() == nil {
			e, err = ledger.NoteUnsettled(ctx, t.ID)
		}
	}
	if err != nil {
		return err
	}
	t.Due = time.Time{}
	if e != nil && e.Outcome == operations.Unknown && e.Repeatable && !e.NeedsResolve() {
		t.Failures = e.Settles
		t.Due = time.Now().Add(clock.Backoff(max(e.Settles-1, 0), 20*time.Second, time.Hour))
	}
	return nil
}
