package tools

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/lease"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

const (
	writeLease = 15 * time.Second
	// doubtWindow is how long a write of unknown outcome makes the same one a repeat.
	doubtWindow = 24 * time.Hour
	// approvalsKept outlasts the longest that terms can wait.
	approvalsKept = 31 * 24 * time.Hour
	// maxRevisions bounds the walk from an approval to its newest terms.
	maxRevisions = 100
)

// A writeHistory is stored for each distinct write, under a keyed hash of it.
type writeHistory struct {
	// Lease is held while the write is being decided or sent. One that has run out
	// was left by an instance that died, perhaps after sending.
	Lease       *lease.Lease `json:"lease,omitempty"`
	PerformedAt time.Time    `json:"performed_at,omitzero"`
	DoubtedAt   time.Time    `json:"doubted_at,omitzero"`
	// Approvals are entries of the ledger, where the outcome of a write that was
	// left waiting or in doubt appears later.
	Approvals []string `json:"approvals,omitempty"`
}

// A writeAttempt is one caller's attempt at a write. Identical writes queue, so that the
// second of two at once knows what came of the first.
type writeAttempt struct {
	set    *Set
	name   string
	holder lease.Holder
	// earlier is Performed or Unknown for a repeat.
	earlier operations.Outcome
	// spent are approvals that can no longer make a repeat.
	spent []string
	stop  func()
}

func (s *Set) beginWrite(ctx context.Context, identity string) (*writeAttempt, error) {
	t := &writeAttempt{set: s, name: identity, holder: lease.NewHolder(writeLease)}
	h, err := t.acquire(ctx)
	if err != nil {
		return nil, err
	}
	after := context.WithoutCancel(ctx)
	t.stop = t.holder.Heartbeat(after, func(ctx context.Context) {
		_, _ = t.update(ctx, func(h *writeHistory) bool { return t.holder.Extend(h.Lease) }) // The next beat tries again.
	})
	if err := t.review(ctx, h); err != nil {
		t.end(after, operations.ErrNotPerformed)
		return nil, err
	}
	return t, nil
}

func (t *writeAttempt) acquire(ctx context.Context) (*writeHistory, error) {
	for range lease.Attempts(ctx) {
		h, err := t.update(ctx, func(h *writeHistory) bool {
			if h.Lease.Live() {
				return false
			}
			if h.Lease != nil {
				h.DoubtedAt = h.Lease.End()
			}
			for _, at := range []*time.Time{&h.PerformedAt, &h.DoubtedAt} {
				if clock.Ahead(*at) {
					*at = time.Now()
				}
			}
			h.Lease = t.holder.NewLease()
			return true
		})
		if err != nil || t.holder.Holds(h.Lease) {
			return h, err
		}
	}
	return nil, ctx.Err()
}

// review finds out whether this write is a repeat.
func (t *writeAttempt) review(ctx context.Context, h *writeHistory) error {
	window := t.set.opts.RepeatWindow
	switch {
	case time.Since(h.DoubtedAt) < max(window, doubtWindow):
		t.earlier = operations.Unknown
	case time.Since(h.PerformedAt) < window:
		t.earlier = operations.Performed
	}
	for _, id := range h.Approvals {
		a, err := newestRevision(ctx, t.set.session.User(), id)
		switch {
		case errors.Is(err, poppy.ErrNotFound):
			t.spent = append(t.spent, id)
		case err != nil:
			return err
		case a.Outcome == operations.Pending:
		case a.Outcome == operations.Unknown:
			t.earlier = operations.Unknown
		case a.Outcome != operations.NotPerformed && time.Since(a.SettledAt).Abs() < window:
			t.earlier = cmp.Or(t.earlier, operations.Performed)
		default:
			t.spent = append(t.spent, id)
		}
	}
	return nil
}

func newestRevision(ctx context.Context, user *poppy.User, id string) (*poppy.Approval, error) {
	a, err := user.Approval(ctx, id)
	for n := 0; err == nil && a.Next != "" && a.Outcome == operations.NotPerformed && n < maxRevisions; n++ {
		a, err = user.Approval(ctx, a.Next)
	}
	return a, err
}

// end notes what came of the write, and lets the next caller go.
func (t *writeAttempt) end(ctx context.Context, result error) {
	t.stop()
	_, err := t.update(ctx, func(h *writeHistory) bool {
		t.holder.Release(&h.Lease)
		h.Approvals = slices.DeleteFunc(h.Approvals, func(id string) bool { return slices.Contains(t.spent, id) })
		switch a := approvalIn(result); {
		case result == nil:
			h.PerformedAt, h.DoubtedAt = time.Now(), time.Time{}
		case a != nil && a.Outcome != operations.NotPerformed:
			if !slices.Contains(h.Approvals, a.ID) {
				h.Approvals = append(h.Approvals, a.ID)
			}
		case errors.Is(result, operations.ErrOutcomeUnknown):
			h.DoubtedAt = time.Now()
		}
		return true
	})
	if err != nil {
		// The lease will run out, and so leave the write in doubt.
		hook.Of(t.set.session).Logger().WarnContext(ctx, "a write's outcome was not noted", "company", t.set.domain(), "error", err)
	}
}

func (t *writeAttempt) update(ctx context.Context, change func(*writeHistory) bool) (*writeHistory, error) {
	window := t.set.opts.RepeatWindow
	return poppy.RecordsOf[writeHistory](t.set.session, "write").Update(ctx, t.name, func(h *writeHistory) (*writeHistory, time.Time, error) {
		if h == nil {
			h = &writeHistory{}
		}
		now := time.Now()
		switch {
		case !change(h):
			return nil, time.Time{}, poppy.ErrUnchanged
		case len(h.Approvals) > 0:
			return h, now.Add(approvalsKept + window), nil
		case h.Lease != nil || !h.DoubtedAt.IsZero():
			return h, now.Add(max(window, doubtWindow) + writeLease), nil
		case !h.PerformedAt.IsZero():
			return h, now.Add(window), nil
		}
		return nil, time.Time{}, nil
	})
}
