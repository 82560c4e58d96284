// Package approvals keeps each User's ledger, and takes an action from its terms
// to its outcome, so that any instance can die at any step and nothing is done
// twice or misreported.
//
// An [Entry] is the truth about one revision. Beside it are the exact request
// while the entry is open or can be renewed, the Company's response for a while afterwards, and
// the User's index of open entries, whose swaps bound their number and let only
// one entry for an action be in doubt.
package approvals

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/operations"
)

// A Manager holds what the ledgers of one Agent share.
type Manager struct {
	Vault   *vault.Vault
	Logger  *slog.Logger
	Lease   time.Duration
	MaxOpen int
	MaxWait time.Duration
	// Checks are the application's tests of terms, by name.
	Checks map[string]Check
	// Veto and Cap, which returns a User's, may be nil.
	Veto Veto
	Cap  func(ctx context.Context, user string) (Cap, error)
	// Retention is how long an entry that has ended is kept. Zero is for good.
	Retention time.Duration

	lastMoment atomic.Int64
	sending    sendsInFlight
	unsaved    unsavedOutcomes
	clearing   clearings
}

// nextMoment is the time, but later at each call, so that records keep their
// order under a coarse clock or a test's.
func (m *Manager) nextMoment() time.Time {
	for {
		last := m.lastMoment.Load()
		if next := max(time.Now().UnixNano(), last+1); m.lastMoment.CompareAndSwap(last, next) {
			return time.Unix(0, next)
		}
	}
}

// A Ledger is one User's ledger, for one call's work.
type Ledger struct {
	*Manager
	user           string
	folder, shared vault.Path
	announcer      announcer
}

// Ledger returns the ledger of the named User.
func (m *Manager) Ledger(ctx context.Context, user string) (*Ledger, error) {
	folder, err := m.Vault.User(ctx, user)
	if err != nil {
		return nil, err
	}
	if err := m.clearing.wait(ctx, user); err != nil {
		return nil, err
	}
	folder = folder.Remembering()
	return &Ledger{Manager: m, user: user, folder: folder, shared: folder.Shared()}, nil
}

// The Company learns an entry's ID as the approval's reference, so keys hide it.
func (l *Ledger) entryPath(id string) vault.Path    { return l.folder.Kind("ledger").Named(id) }
func (l *Ledger) requestPath(id string) vault.Path  { return l.folder.Kind("request").Named(id) }
func (l *Ledger) responsePath(id string) vault.Path { return l.folder.Kind("response").Named(id) }
func (l *Ledger) doubtPath(id string) vault.Path    { return l.doubts().Named(id) }
func (l *Ledger) doubts() vault.Path                { return l.shared.Kind("doubt").Named(l.user) }

// lookup returns an entry, or nil if there is none.
func (l *Ledger) lookup(ctx context.Context, id string) (*Entry, error) {
	e, err := vault.Get[Entry](ctx, l.entryPath(id))
	return e.asOfNow(), err
}

// lookupWatched is lookup for a caller that judges the entry's lease only once.
func (l *Ledger) lookupWatched(ctx context.Context, id string) (*Entry, error) {
	e, err := l.lookup(ctx, id)
	if e == nil || !e.Open() {
		return e, err
	}
	readAgain, err := e.Lease.Watch(ctx)
	if err != nil || !readAgain {
		return e, err
	}
	return l.lookup(ctx, id)
}

// Get returns an entry.
func (l *Ledger) Get(ctx context.Context, id string) (*Entry, error) {
	e, err := l.lookup(ctx, id)
	if e == nil && err == nil {
		err = vault.NotFound("approval", id)
	}
	return e, err
}

// update changes an entry. change reports whether it did, and may run again.
func (l *Ledger) update(ctx context.Context, id string, change func(*Entry) bool) (*Entry, error) {
	var moved bool
	e, err := vault.Update(ctx, l.entryPath(id), func(e *Entry) (*Entry, time.Time, error) {
		if e == nil {
			return nil, time.Time{}, vault.NotFound("approval", id)
		}
		before := e.asOfNow().standing()
		if !change(e) {
			return nil, time.Time{}, vault.ErrUnchanged
		}
		moved = e.standing() != before
		if !moved {
			return e, l.keptUntil(e), nil
		}
		return e, l.keptUntil(e), l.announce(ctx, e.mark())
	})
	if moved {
		l.announced(ctx)
	}
	return e.asOfNow(), err
}

// Deny records the User's no to a pending entry. Nothing is sent (Operations §5).
// Any other entry is returned as it is, but one that has expired can no longer be renewed.
func (l *Ledger) Deny(ctx context.Context, id string) (*Entry, error) {
	var unfiled error
	e, err := l.conclude(ctx, id, func(e *Entry) bool {
		if e.Outcome != operations.Pending {
			return false
		}
		e.end(operations.NotPerformed, Denied)
		// No claim keeps its slot after a crash, so it takes its places first.
		unfiled = l.file(ctx, e.ID, e.CreatedAt, l.keptUntil(e), true)
		return unfiled == nil
	})
	if err == nil && e.Renewable() {
		e.RenewBy = time.Time{}
		err = l.endRenewability(ctx, id)
	}
	return e, cmp.Or(err, unfiled)
}

// Resolve records what was found out elsewhere about an entry that is in doubt,
// and not being sent, or that was only known to have been sent. Any other entry
// is returned as it is.
func (l *Ledger) Resolve(ctx context.Context, id string, outcome operations.Outcome) (*Entry, error) {
	if _, err := l.lookupWatched(ctx, id); err != nil {
		return nil, err
	}
	return l.conclude(ctx, id, func(e *Entry) bool {
		if e.Outcome != operations.Sent && (e.Outcome != operations.Unknown || e.Lease.Live()) {
			return false
		}
		e.end(outcome, Checked)
		return true
	})
}

// NoteDecline records a decline that arrived after its approval was reported as
// sent. identifier is the Company's, and scope that of the [Proposal].
func (l *Ledger) NoteDecline(ctx context.Context, identifier, scope string, decline *operations.Decline) error {
	known, err := l.lookupScoped(ctx, l.scopedID(identifier, scope, decline.OperationID, decline.Revision))
	if known == nil {
		return err
	}
	_, err = l.conclude(ctx, known.ID, func(e *Entry) bool {
		if e.Outcome != operations.Sent && e.Outcome != operations.Unknown {
			return false
		}
		e.end(operations.NotPerformed, Declined)
		e.Decline = decline
		return true
	})
	return err
}

// conclude applies a change that ends an entry, and clears up after it.
func (l *Ledger) conclude(ctx context.Context, id string, change func(*Entry) bool) (*Entry, error) {
	var changed bool
	e, err := l.update(ctx, id, func(e *Entry) bool {
		changed = change(e)
		return changed
	})
	if err == nil && changed {
		l.clearUp(context.WithoutCancel(ctx), e, e.Decision)
	}
	return e, err
}

// clearUp follows the swap that ended e's doubt or closed it. The entry is
// already right, so a failure here costs no more than room in the store or
// under a cap.
func (l *Ledger) clearUp(ctx context.Context, e *Entry, decision *Decision) {
	var failures []error
	// One that is pending again keeps its claim and its doubt: its next sender may
	// be relying on them already. The slot goes last, as it leads to the rest.
	if !e.Open() {
		err := errors.Join(l.dropRequest(ctx, e), vault.Delete(ctx, l.doubtPath(e.ID)))
		if err == nil && !e.CreatedAt.IsZero() {
			err = l.file(ctx, e.ID, e.CreatedAt, l.keptUntil(e), true)
		}
		if err == nil {
			err = l.unlist(ctx, e)
		}
		failures = append(failures, err)
	}
	if e.Outcome == operations.NotPerformed || e.Outcome == operations.Pending {
		failures = append(failures, l.refund(ctx, decision))
	}
	if e.Outcome == operations.NotPerformed && l.Cap != nil {
		failures = append(failures, l.unreserve(ctx, func(r reservation) bool { return r.Entry == e.ID }))
	}
	if err := errors.Join(failures...); err != nil {
		l.Logger.WarnContext(ctx, "an approval's records were not all cleared up", "company", e.Session.Domain, "error", err)
	}
}
