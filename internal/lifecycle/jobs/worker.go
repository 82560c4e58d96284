package jobs

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/lease"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

// A Worker runs the jobs of one lane.
type Worker struct {
	Lane   Lane
	Vault  *vault.Vault
	Lease  time.Duration
	Logger *slog.Logger
	// Do looks at the tasks that are due, and sets when each is due next. After an
	// error nothing is saved, and the job is due still.
	Do func(ctx context.Context, folder vault.Path, job *Job) error
}

// A lead is a mark or a timer, and the User whose job it is for.
type lead struct {
	user    string
	item    vault.Item
	isTimer bool
}

// leads yields the timers named up to last, and then one mark for each User who has any.
func (w *Worker) leads(ctx context.Context, last string) iter.Seq2[lead, error] {
	return func(yield func(lead, error) bool) {
		shared, err := w.Vault.Shared(ctx)
		if err != nil {
			yield(lead{}, err)
			return
		}
		timers := w.Lane.timers(shared)
		for _, folder := range []vault.Path{timers, w.Lane.marks(shared)} {
			var previous string
			for item, err := range vault.Items(ctx, folder) {
				if err != nil {
					yield(lead{}, err)
					return
				}
				if folder == timers && item.Name > last {
					break
				}
				var found timer // A mark names its User as a timer does.
				err := item.Decode(&found)
				if errors.Is(err, vault.ErrDamaged) {
					w.Logger.WarnContext(ctx, "a damaged record of work is dropped", "error", errors.Join(err, item.Discard(ctx)))
					continue
				}
				if (err != nil || found.User != previous) && !yield(lead{found.User, item, folder == timers}, err) {
					return
				}
				previous = found.User
			}
		}
	}
}

func (w *Worker) due(ctx context.Context) iter.Seq2[lead, error] {
	return w.leads(ctx, timeName(time.Now())+"~")
}

// Users yields each User who has a job, due or not, perhaps more than once.
func (w *Worker) Users(ctx context.Context) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for found, err := range w.leads(ctx, "~") {
			if !yield(found.user, err) {
				return
			}
		}
	}
}

// follow runs the job that l leads to. It reports false if another instance has it.
func (w *Worker) follow(ctx context.Context, l lead) (ran bool, err error) {
	folder, err := w.Vault.Known(vault.Bind(ctx, vault.Path{}), l.user)
	if err != nil {
		return false, err
	}
	r := &run{Worker: w, folder: folder.Remembering(), holder: lease.NewHolder(w.Lease)}
	job, err := r.acquire(ctx)
	if job != nil {
		err = r.work(ctx, job)
	}
	if errors.Is(err, context.Canceled) && ctx.Err() == nil {
		err = errLeaseLost // The run ended its own context.
	}
	if err == nil && r.more {
		_, err = w.follow(ctx, l)
	}
	if job != nil && err != nil {
		_ = r.update(context.WithoutCancel(ctx), func(j *Job) { j.Lease = nil }) // Or else it runs out.
	}
	if errors.Is(err, vault.ErrForgotten) {
		err = nil
	} else if job == nil || err != nil {
		return false, err
	}
	// The run has deleted it, unless the User or the job's own record is gone.
	if l.item.Name != "" && (job == nil || l.isTimer) {
		err = l.item.Discard(ctx)
	}
	return true, err
}

// CatchUp runs one User's job if it is due. It waits while another instance has it.
func (w *Worker) CatchUp(ctx context.Context, user string) error {
	folder, err := w.Vault.User(ctx, user)
	if err != nil {
		return err
	}
	began := time.Now()
	for range lease.Attempts(ctx) {
		marks, err := vault.Page(ctx, w.Lane.marksOf(folder), "", 1)
		if err != nil {
			return err
		}
		if len(marks) == 0 {
			job, err := vault.Get[Job](ctx, w.Lane.job(folder))
			if job == nil || !slices.ContainsFunc(job.Tasks, (*Task).IsDue) {
				return err
			}
		}
		l := lead{user: user}
		if len(marks) > 0 {
			l.item = marks[0]
		}
		if _, err := w.follow(ctx, l); err != nil && !errors.Is(err, errLeaseLost) {
			return err
		}
		if time.Since(began) > 2*w.Lease {
			return nil
		}
	}
	return ctx.Err()
}

// RunDue runs the jobs that are due, but for those that another instance has. One
// User's unreadable record does not hold up the rest.
func (w *Worker) RunDue(ctx context.Context) error {
	for l, err := range w.due(ctx) {
		if err == nil {
			_, err = w.follow(ctx, l)
		}
		if vault.Unreadable(err) || errors.Is(err, errLeaseLost) {
			w.Logger.WarnContext(ctx, "a job failed", "lane", w.Lane, "error", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Run looks for due jobs at an interval and whenever wake has a value, and runs up to
// limit at once. It calls ran after each. It returns once ctx and they have ended.
func (w *Worker) Run(ctx context.Context, interval time.Duration, limit int, wake <-chan struct{}, ran func()) {
	var jobs sync.WaitGroup
	defer jobs.Wait()
	var running sync.Map // by User
	slots := make(chan struct{}, limit)
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	warn := func(err error) {
		if err != nil && ctx.Err() == nil {
			w.Logger.WarnContext(ctx, "a job failed, and will be tried again", "lane", w.Lane, "error", err)
		}
	}
	for {
		for l, err := range w.due(ctx) {
			if err != nil {
				warn(err)
				continue
			}
			if _, busy := running.LoadOrStore(l.user, true); busy {
				continue
			}
			select {
			case slots <- struct{}{}:
			case <-ctx.Done():
				return
			}
			jobs.Go(func() {
				done, err := w.follow(ctx, l)
				warn(err)
				running.Delete(l.user)
				<-slots
				if done {
					ran()
				}
			})
		}
		select {
		case <-ticker.C:
		case <-wake:
		case <-ctx.Done():
			return
		}
	}
}
