package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/lease"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

// maxMarks bounds what one run takes up. The rest are the next run's.
const maxMarks = 256

// A Task is one subject of a job. It is stored.
type Task struct {
	Subject
	// Due is when to look next. The zero time ends the task.
	Due time.Time `json:"due"`
	// MarkedAt is when its last mark was taken up, and Until the latest of its marks'.
	MarkedAt time.Time `json:"marked_at"`
	Until    time.Time `json:"until,omitzero"`
	// Failures counts the tries that failed in a row. A mark does not cut their back-off short.
	Failures int `json:"failures,omitempty"`
	// Told are the IDs of the events that it has published.
	Told []string `json:"told,omitempty"`
	// WaitsFor and Origin are a [Call]'s.
	WaitsFor Subject         `json:"waits_for,omitzero"`
	Origin   string          `json:"origin,omitempty"`
	Data     json.RawMessage `json:"data,omitempty"`
}

// IsDue reports whether t is to be looked at now.
func (t *Task) IsDue() bool { return !t.Due.IsZero() && !t.Due.After(time.Now()) }

// A Job is one User's tasks in one lane. It is stored in their folder.
type Job struct {
	Tasks []*Task `json:"tasks,omitempty"`
	// Timers name every timer that it may have.
	Timers []string     `json:"timers,omitempty"`
	Lease  *lease.Lease `json:"lease,omitempty"`
}

// Mark makes the task for a subject due, adding it if need be.
func (j *Job) Mark(subject Subject) *Task {
	i := slices.IndexFunc(j.Tasks, func(t *Task) bool { return t.Subject == subject })
	if i < 0 {
		i, j.Tasks = len(j.Tasks), append(j.Tasks, &Task{Subject: subject})
	}
	t := j.Tasks[i]
	t.MarkedAt = time.Now()
	if t.Failures == 0 || t.Due.IsZero() {
		t.Due = t.MarkedAt
	}
	return t
}

func (j *Job) take(m Mark) {
	t := j.Mark(m.Subject)
	t.Data = m.Data
	if m.Until.After(t.Until) {
		t.Until = m.Until
	}
	if m.Call != "" {
		call := j.Mark(Subject{Call, m.Call})
		call.WaitsFor, call.Origin, call.Until = m.Subject, m.Origin, t.Until
	}
}

// next drops the tasks that have ended, and returns when the first of the rest is due.
func (j *Job) next() (due time.Time) {
	j.Tasks = slices.DeleteFunc(j.Tasks, func(t *Task) bool { return t.Due.IsZero() })
	for _, t := range j.Tasks {
		if due.IsZero() || t.Due.Before(due) {
			due = t.Due
		}
	}
	return due
}

// A timer is stored under a name that begins with its time.
type timer struct {
	User string `json:"user"`
}

func timeName(t time.Time) string { return fmt.Sprintf("%020d", t.UnixNano()) }

func (l Lane) timers(shared vault.Path) vault.Path { return shared.Kind("timer").Kind(string(l)) }
func (l Lane) job(user vault.Path) vault.Path      { return user.Kind("job").Kind(string(l)) }

func (l Lane) eraseTimers(ctx context.Context, user vault.Path) error {
	timers := l.timers(user.Shared())
	job, err := vault.Get[Job](ctx, l.job(user))
	if vault.Unreadable(err) {
		_, err = vault.EraseIf(ctx, timers, func(t *timer) bool { return t.User == user.User() })
	}
	if job == nil {
		return err
	}
	for _, name := range job.Timers {
		err = errors.Join(err, vault.Discard(ctx, timers.Kind(name)))
	}
	return err
}

// A run is one instance's turn at a job.
type run struct {
	*Worker
	folder vault.Path
	holder lease.Holder
	// more means that there may be marks beyond those that it took up.
	more bool
}

var errLeaseLost = errors.New("another instance took over the job")

// update changes the job's record while the run holds its lease.
func (r *run) update(ctx context.Context, change func(*Job)) error {
	_, err := vault.Update(ctx, r.Lane.job(r.folder), func(j *Job) (*Job, time.Time, error) {
		if j == nil || !r.holder.Extend(j.Lease) {
			return nil, time.Time{}, errLeaseLost
		}
		change(j)
		return j.stored()
	})
	return err
}

// stored returns j as [vault.Update] takes it. It outlasts its timers.
func (j *Job) stored() (*Job, time.Time, error) {
	if len(j.Tasks) == 0 && len(j.Timers) == 0 && j.Lease == nil {
		return nil, time.Time{}, nil
	}
	last := time.Now()
	for _, t := range j.Tasks {
		if t.Due.After(last) {
			last = t.Due
		}
	}
	return j, last.Add(kept + time.Hour), nil
}

// acquire returns nil if another instance has the job.
func (r *run) acquire(ctx context.Context) (*Job, error) {
	job, err := vault.Update(ctx, r.Lane.job(r.folder), func(j *Job) (*Job, time.Time, error) {
		if j == nil {
			j = &Job{}
		}
		if j.Lease.Live() {
			return nil, time.Time{}, vault.ErrUnchanged
		}
		j.Lease = r.holder.NewLease()
		return j.stored()
	})
	if errors.Is(err, vault.ErrDamaged) {
		err = errors.Join(err, vault.Discard(ctx, r.Lane.job(r.folder)))
	}
	if err != nil || !r.holder.Holds(job.Lease) {
		return nil, err
	}
	return job, nil
}

// work does the job's due tasks under the lease. It ends their context if that is lost.
func (r *run) work(ctx context.Context, job *Job) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	expiry := time.AfterFunc(time.Until(job.Lease.Until), cancel)
	defer expiry.Stop()
	stop := r.holder.Heartbeat(context.WithoutCancel(ctx), func(ctx context.Context) {
		until := time.Now().Add(r.Lease)
		if r.update(ctx, func(*Job) {}) == nil {
			expiry.Reset(time.Until(until))
		}
	})
	defer stop()

	marks, err := vault.Page(ctx, r.Lane.marksOf(r.folder), "", maxMarks)
	if err != nil {
		return err
	}
	r.more = len(marks) == maxMarks
	for _, item := range marks {
		var m Mark
		err := item.Decode(&m)
		if errors.Is(err, vault.ErrLocked) {
			return err
		}
		if err == nil {
			job.take(m)
		}
	}
	if err := r.Do(vault.Bind(ctx, r.folder), r.folder, job); err != nil {
		return err
	}
	return r.save(context.WithoutCancel(ctx), job, marks)
}

// save stores the tasks and their timer before it deletes what led to this run, so that
// a crash at any step leaves the job to be found.
func (r *run) save(ctx context.Context, job *Job, marks []vault.Item) error {
	timers, old := r.Lane.timers(r.folder.Shared()), job.Timers
	due := job.next()
	job.Timers = nil
	if !due.IsZero() {
		job.Timers = []string{timeName(due) + "." + r.holder.NewLease().Holder}
	}
	err := r.update(ctx, func(j *Job) { j.Tasks, j.Timers = job.Tasks, slices.Concat(old, job.Timers) })
	if err == nil && !due.IsZero() {
		err = vault.Create(ctx, timers.Kind(job.Timers[0]), &timer{r.folder.User()}, due.Add(kept))
	}
	if err != nil {
		return err
	}
	for _, name := range old {
		err = errors.Join(err, vault.Discard(ctx, timers.Kind(name)))
	}
	for _, mark := range marks {
		err = errors.Join(err, mark.Discard(ctx))
	}
	if err != nil {
		return err
	}
	return r.update(ctx, func(j *Job) { j.Timers, j.Lease = job.Timers, nil })
}
