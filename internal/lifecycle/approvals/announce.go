package approvals

import (
	"context"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/parked"
	"github.com/poppygo/poppy-go/operations"
)

// maxSettles is how often a worker tries to settle a doubt before it gives up.
const maxSettles = 10

// standing is all of an entry that its events depend on.
type standing struct {
	outcome      operations.Outcome
	reason       Reason
	next         string
	needsResolve bool
	lateYes      bool
}

func (e *Entry) standing() standing {
	return standing{e.Outcome, e.Reason, e.Next, e.Settles >= maxSettles, e.LateYes}
}

func (e *Entry) mark() jobs.Mark {
	return jobs.Mark{Subject: jobs.Subject{Kind: jobs.Approval, ID: e.ID}, Until: e.ExpiresAt}
}

// announcer is a Ledger's last announcement.
type announcer struct {
	mu   sync.Mutex
	last jobs.Announcement
}

// announce has to succeed before an entry is created, or its standing changes.
func (l *Ledger) announce(ctx context.Context, m jobs.Mark) error {
	l.announcer.mu.Lock()
	defer l.announcer.mu.Unlock()
	return l.announcer.last.Before(ctx, l.folder, m)
}

func (l *Ledger) announced(ctx context.Context) {
	l.announcer.mu.Lock()
	defer l.announcer.mu.Unlock()
	l.announcer.last.After(ctx, l.folder)
}

// join makes the call of ctx, if there is one, wait for an entry that it did not create.
func (l *Ledger) join(ctx context.Context, e *Entry) error {
	if m := parked.Join(ctx, e.mark()); m.Call != "" {
		return l.announce(ctx, m)
	}
	return nil
}

// NeedsResolve reports whether e is in doubt, and only a person can settle it.
func (e *Entry) NeedsResolve() bool {
	return e.Outcome == operations.Unknown && (e.Settles >= maxSettles || !e.Repeatable && !e.Lease.Live())
}

// NoteUnsettled counts a worker's try that left an entry in doubt.
func (l *Ledger) NoteUnsettled(ctx context.Context, id string) (*Entry, error) {
	return l.update(ctx, id, func(e *Entry) bool {
		e.Settles++
		return e.Outcome == operations.Unknown
	})
}

// Observe returns an entry, or nil. It stores an expiry, so that no instance with a
// slower clock can approve what has been reported as expired.
func (l *Ledger) Observe(ctx context.Context, id string) (*Entry, error) {
	e, err := l.lookup(ctx, id)
	if e == nil || !e.lapsed {
		return e, err
	}
	return l.update(ctx, id, func(e *Entry) bool { return e.lapsed })
}

// Weighing reports whether a standing permission may be about to approve a pending entry,
// or a renewal is about to be sent.
func (l *Ledger) Weighing(ctx context.Context, e *Entry) bool {
	return time.Since(e.CreatedAt).Abs() < l.Lease && (e.Renewal || !e.AskUser && l.mayCover(ctx, e))
}
