package approvals

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// What one Company's unanswered terms make the store hold for a User stays under 100 MiB:
// their entries and requests by maxUnanswered, and their marks and events by maxPerWeek.
const (
	maxUnanswered = 80 << 20
	maxPerWeek    = 2000
	week          = 7 * 24 * time.Hour
	// entryOverhead is for an entry's keys, places and padding.
	entryOverhead = 2 << 10
)

// errNoRoom means that older terms have to make room.
var errNoRoom = fmt.Errorf("%w: this User's unanswered terms at the Company take %d MiB; end some first", vault.ErrTooMany, maxUnanswered>>20)

// A tally is what one Company's unanswered entries take. Bytes errs high, until [Ledger.makeRoom] counts again.
type tally struct {
	Bytes int64     `json:"bytes"`
	Until time.Time `json:"until"`
	// Count is of those that came in the week from Since.
	Count int       `json:"count"`
	Since time.Time `json:"since"`
}

func (e *Entry) answered() bool { return e.Decision != nil || e.Reason == Denied }

func (e *Entry) company() string { return digest(e.Identifier) }

// measure sets the sizes of a new entry.
func (e *Entry) measure(request []byte) {
	text, _ := plaintext.Marshal(e) // If it fails, so does storing e.
	e.Bytes, e.RequestBytes = int64(len(text))+entryOverhead, int64(len(request))*4/3
	if len(request) > LargeRequest {
		e.RequestBytes = int64(len(request))
	}
}

// charge adds a new entry to its Company's tally.
func (ix *index) charge(e *Entry) error {
	t := ix.Unanswered[e.company()]
	if time.Since(t.Since) > week {
		t.Count, t.Since = 0, time.Now()
	}
	t.Count++
	t.Bytes += e.Bytes + e.RequestBytes
	room := int64(maxUnanswered)
	if e.Previous != "" {
		room += e.RequestBytes // The earlier copy is about to go.
	}
	switch {
	case t.Count > maxPerWeek:
		return vault.TooMany("unanswered terms from one Company in a week", maxPerWeek)
	case t.Bytes > room:
		return errNoRoom
	}
	if until := e.ExpiresAt.Add(unansweredKept); until.After(t.Until) {
		t.Until = until
	}
	ix.Unanswered[e.company()] = t
	return nil
}

// credit takes off the tally what a closed entry no longer holds unanswered.
func (ix *index) credit(e *Entry) {
	t, tallied := ix.Unanswered[e.company()]
	switch {
	case !tallied || e.Bytes == 0 || e.Reason == Expired:
		return
	case e.answered():
		t.Count = max(t.Count-1, 0)
		t.Bytes -= e.Bytes + e.RequestBytes
	default:
		t.Bytes -= e.RequestBytes
	}
	ix.Unanswered[e.company()] = t
	if t.Bytes <= 0 && t.Count == 0 {
		delete(ix.Unanswered, e.company())
	}
}

// makeRoom erases the oldest unanswered entries of next's Company that have ended, down to
// half of the limit so that it is seldom needed, and corrects the tally.
func (l *Ledger) makeRoom(ctx context.Context, next *Entry) error {
	before, err := l.readIndex(ctx)
	if err != nil {
		return err
	}
	var held int64
	for e, err := range l.Entries(ctx, NewestFirst, "") {
		if vault.Unreadable(err) {
			continue
		}
		if err != nil {
			return err
		}
		if time.Since(e.CreatedAt) > longestPending+unansweredKept {
			break
		}
		if _, listed := before.Slots[e.ID]; e.Identifier != next.Identifier || e.answered() && !listed {
			continue
		}
		size := e.Bytes
		if e.Open() || e.Renewable() {
			size += e.RequestBytes
		}
		if e.Open() || e.answered() || e.ID == next.Previous || held+size+next.Bytes+next.RequestBytes <= maxUnanswered/2 {
			held += size
		} else if err := l.forgetful().erase(ctx, e); err != nil {
			return err
		}
	}
	return l.updateIndex(ctx, func(ix *index) error {
		t := ix.Unanswered[next.company()]
		t.Bytes = held + max(t.Bytes-before.Unanswered[next.company()].Bytes, 0) // Others may have come meanwhile.
		ix.Unanswered[next.company()] = t
		return nil
	})
}

// admit gives e a slot, after clearing out what stands in its way and has ended.
func (l *Ledger) admit(ctx context.Context, e *Entry, seen *index) error {
	err := l.list(ctx, e, seen)
	if !errors.Is(err, vault.ErrTooMany) {
		return err
	}
	if _, err := l.Open(ctx); err != nil {
		return err
	}
	if err := l.list(ctx, e, seen); !errors.Is(err, errNoRoom) {
		return err
	}
	if err := l.makeRoom(ctx, e); err != nil {
		return err
	}
	return l.list(ctx, e, seen)
}
