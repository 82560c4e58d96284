package approvals

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/operations"
)

const (
	// askFor is how long an action that was declined, denied or revised goes to
	// the User whatever the standing permissions say (Operations §5, §6).
	askFor = 24 * time.Hour
	// creationTime is far longer than passes between listing an entry and storing it.
	creationTime = time.Minute
)

// An index lists a User's open entries, and perhaps a few that a crash left on it.
type index struct {
	Slots map[string]slot `json:"slots"`
	// Ask holds the keys of actions that only the User may approve, until a time.
	Ask map[string]time.Time `json:"ask"`
	// AskMovedUntil is when the last of those ends that have moved to records of their own.
	AskMovedUntil time.Time `json:"ask_moved_until,omitzero"`
	// Unanswered are by [Entry.company].
	Unanswered map[string]tally `json:"unanswered,omitempty"`
	// Recent are the latest actions that went through, oldest first.
	Recent []recentAction `json:"recent,omitempty"`
	// Filed is [allFiled], or the token of a [Ledger.fileAll] that is under way.
	Filed string `json:"filed,omitempty"`
}

type slot struct {
	Keys      keys      `json:"keys"`
	ListedAt  time.Time `json:"listed_at"`
	ExpiresAt time.Time `json:"expires_at"`
	// Company and CreatedAt are the entry's. An earlier release stored neither.
	Company   string    `json:"company,omitempty"`
	CreatedAt time.Time `json:"created_at,omitzero"`
	// Claimed is set from just before the approval is sent until it is settled.
	Claimed bool `json:"claimed,omitempty"`
	// Overtaken means that the same action has gone through while this one waited.
	Overtaken bool `json:"overtaken,omitempty"`
}

func (e *Entry) slot() slot {
	return slot{Keys: e.Keys, ListedAt: time.Now(), ExpiresAt: e.ExpiresAt, Company: e.company(), CreatedAt: e.CreatedAt}
}

func (l *Ledger) readIndex(ctx context.Context) (*index, error) {
	ix, err := vault.Get[index](ctx, l.folder.Kind("open"))
	if ix == nil {
		ix = &index{}
	}
	return ix, err
}

func (l *Ledger) updateIndex(ctx context.Context, change func(*index) error) error {
	_, err := vault.Update(ctx, l.folder.Kind("open"), func(ix *index) (*index, time.Time, error) {
		if ix == nil {
			ix = &index{Slots: map[string]slot{}, Ask: map[string]time.Time{}}
			if empty, err := l.isEmpty(ctx); err != nil {
				return nil, time.Time{}, err
			} else if empty {
				ix.Filed = allFiled
			}
		}
		now := time.Now()
		if err := l.dropExpiredSlots(ctx, ix); err != nil {
			return nil, time.Time{}, err
		}
		if ix.Unanswered == nil {
			ix.Unanswered = map[string]tally{}
		}
		maps.DeleteFunc(ix.Unanswered, func(_ string, t tally) bool { return now.After(t.Until) })
		maps.DeleteFunc(ix.Ask, func(_ string, until time.Time) bool { return now.After(until) })
		for key, until := range ix.Ask {
			if until.After(now.Add(askFor)) { // A fast clock stored it.
				ix.Ask[key] = now.Add(askFor)
			}
		}
		ix.Recent = slices.DeleteFunc(ix.Recent, recentAction.lapsed)
		err := change(ix)
		if err == nil {
			err = l.moveAskMarks(ctx, ix)
		}
		until := ix.neededUntil()
		switch {
		case err == nil && (len(ix.Slots)+len(ix.Ask) > 0 || ix.Filed != ""):
			return ix, time.Time{}, nil
		case err == nil && until.After(now):
			return ix, until, nil
		}
		return nil, time.Time{}, err
	})
	return err
}

// neededUntil is for an index with no slots and no marks of its own.
func (ix *index) neededUntil() time.Time {
	ends := []time.Time{ix.AskMovedUntil}
	if len(ix.Recent) > 0 {
		ends = append(ends, time.Now().Add(repeatWindow))
	}
	for _, t := range ix.Unanswered {
		ends = append(ends, t.Until)
	}
	return slices.MaxFunc(ends, time.Time.Compare)
}

func (l *Ledger) dropExpiredSlots(ctx context.Context, ix *index) error {
	for id, s := range ix.Slots {
		if s.Claimed || !time.Now().After(s.ExpiresAt) {
			continue
		}
		if until := s.ExpiresAt.Add(unansweredKept); !s.CreatedAt.IsZero() && time.Now().Before(until) {
			if err := l.file(ctx, id, s.CreatedAt, until, false); err != nil {
				return err
			}
		}
		delete(ix.Slots, id)
	}
	return nil
}

func (ix *index) mustAsk(k keys) bool {
	return slices.ContainsFunc([]string{k.Request, k.Normal, k.Operation, k.Terms}, func(key string) bool { return time.Now().Before(ix.Ask[key]) })
}

// noteEnd lets only the User approve a closed entry's action, if its outcome requires that.
func (ix *index) noteEnd(e *Entry) {
	// What had to be checked may have been answered with new terms, too.
	revised := e.Reason == NewTerms || e.Reason == Checked && e.Outcome == operations.NotPerformed
	var marks []string
	switch {
	case e.Reason == Declined, e.Reason == Denied, revised && e.Decision.byAgent():
		marks = []string{e.Keys.Request, e.Keys.Normal, e.Keys.Operation, e.Keys.Terms}
	case e.Outcome == operations.Sent && e.Decision.byAgent(), !ix.Ask[e.Keys.Request].IsZero():
		// In a conversation, new terms for the operation can still follow.
		marks = []string{e.Keys.Operation}
	}
	for _, key := range marks {
		if until := e.SettledAt.Add(askFor); key != "" && until.After(ix.Ask[key]) {
			ix.Ask[key] = until
		}
	}
}

// list gives e a slot. A new revision is about to free its predecessor's. seen, if
// not nil, is the index that e was compared with: the same action must not have
// been listed since.
func (l *Ledger) list(ctx context.Context, e *Entry, seen *index) error {
	return l.updateIndex(ctx, func(ix *index) error {
		if _, listed := ix.Slots[e.ID]; listed {
			return vault.ErrUnchanged
		}
		if seen != nil && ix.gained(seen, e.Keys) {
			return errBeingProposed
		}
		ours, open := e.slot(), 0
		for id, s := range ix.Slots {
			if s.Company == ours.Company && id != e.Previous {
				open++
			}
		}
		if _, revises := ix.Slots[e.Previous]; open >= l.MaxOpen && !revises {
			return vault.TooMany("open approvals at one Company", l.MaxOpen)
		}
		ours.Overtaken = ix.Slots[e.Previous].Overtaken
		ix.Slots[e.ID] = ours
		return ix.charge(e)
	})
}

// gained reports whether ix has a slot for an action that earlier lacked.
func (ix *index) gained(earlier *index, k keys) bool {
	for id, s := range ix.Slots {
		if _, known := earlier.Slots[id]; !known && s.Keys.sameAction(k) {
			return true
		}
	}
	return false
}

// unlist frees the slot of a closed entry, and warns those that it has overtaken.
func (l *Ledger) unlist(ctx context.Context, e *Entry) error {
	var overtaken []string
	err := l.updateIndex(ctx, func(ix *index) error {
		if err := l.recallAskMarks(ctx, ix, e.Keys); err != nil {
			return err
		}
		if _, listed := ix.Slots[e.ID]; listed {
			ix.credit(e)
		}
		delete(ix.Slots, e.ID)
		ix.noteEnd(e)
		ix.noteRecent(e)
		overtaken = ix.noteOvertaken(e)
		return nil
	})
	for _, id := range overtaken {
		err = errors.Join(err, l.warn(ctx, id))
	}
	return err
}

// claim makes e the one entry for its action that may be sent (Operations §7).
// It returns the entry that is in the way instead: one being sent, or in doubt.
// The caller holds e's lease, so that others can tell its claim from a stale one.
//
// Whether only the User may approve is settled here too, where no other entry's
// end can be missed, whatever became of the clearing up after it.
func (t *sendAttempt) claim(ctx context.Context, e *Entry, decision *Decision) (rival *Entry, err error) {
	err = t.updateIndex(ctx, func(ix *index) error {
		rival, t.alone = nil, true
		if err := t.recallAskMarks(ctx, ix, e.Keys); err != nil {
			return err
		}
		for id, s := range ix.Slots {
			t.alone = t.alone && (id == e.ID || !s.Keys.sameAction(e.Keys))
			if id == e.ID || !s.Keys.sameAction(e.Keys) || !s.Claimed && !decision.byAgent() {
				continue
			}
			other, err := t.update(ctx, id, dropLapsedLease)
			switch {
			case errors.Is(err, vault.ErrNotFound):
			case err != nil:
				return err
			case !other.Open():
				ix.noteEnd(other)
				ix.noteOvertaken(other)
			case other.Outcome == operations.Unknown, s.Claimed && other.Lease != nil:
				rival = other
				return vault.ErrUnchanged
			default:
				s.Claimed = false
				ix.Slots[id] = s
			}
		}
		if decision.byAgent() && ix.mustAsk(e.Keys) {
			return errAskUser
		}
		overtaken := ix.Slots[e.ID].Overtaken
		// A permission approves a repeat of terms, but never that of a confirmation.
		if overtaken && e.Repeat == NoRepeat && (decision.PermissionID == "" || e.OperationID == "") {
			return errUnwarned
		}
		claimed := e.slot()
		claimed.Claimed, claimed.Overtaken = true, overtaken
		ix.Slots[e.ID] = claimed
		return nil
	})
	return rival, err
}

// dropLapsedLease keeps a holder that stalled before sending from waking up and
// sending on a claim that has passed to another entry.
func dropLapsedLease(e *Entry) bool {
	lapsed := e.Outcome == operations.Pending && e.Lease != nil && !e.Lease.Live()
	if lapsed {
		e.Lease = nil
	}
	return lapsed
}
