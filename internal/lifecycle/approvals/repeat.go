package approvals

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/operations"
)

const (
	// repeatWindow is how long after an action the same one is marked as a repeat.
	repeatWindow = 10 * time.Minute
	// maxRecent bounds the actions that an index remembers for that.
	maxRecent = 32
)

// A Repeat says what is known of the same action before an entry. A greater one
// is more serious. It is stored.
type Repeat int

// The kinds of repeat.
const (
	NoRepeat Repeat = iota
	RepeatsPending
	RepeatsPerformed
	RepeatsUnknown
)

// Warning returns what the User is told of r.
func (r Repeat) Warning() string {
	switch r {
	case RepeatsPending:
		return "This is a repeat. The same is already waiting for your answer, and approving both would do it twice."
	case RepeatsPerformed:
		return "This is a repeat. The same was just done. This would do it again."
	case RepeatsUnknown:
		return "This is a repeat. The same was sent before, and may have been done. This could do it again."
	}
	return ""
}

// repeats reports whether approving both entries would do one thing twice. A
// Company performs one operation once, however many entries it has.
func (k keys) repeats(other keys) bool {
	return k.sameAction(other) && (k.Operation == "" || k.Operation != other.Operation)
}

// A recentAction is one that went through within the repeatWindow.
type recentAction struct {
	Keys keys      `json:"keys"`
	At   time.Time `json:"at"`
}

func (r recentAction) lapsed() bool { return time.Since(r.At).Abs() > repeatWindow }

// noteRecent remembers the action of a closed entry, if it went through.
func (ix *index) noteRecent(e *Entry) {
	done := recentAction{e.Keys, e.SettledAt}
	if !acted(e.Outcome) || done.lapsed() {
		return
	}
	ix.Recent = slices.DeleteFunc(ix.Recent, func(r recentAction) bool { return r.Keys == e.Keys })
	ix.Recent = append(ix.Recent, done)
	ix.Recent = ix.Recent[max(len(ix.Recent)-maxRecent, 0):]
}

func (ix *index) justDone(k keys) bool {
	return slices.ContainsFunc(ix.Recent, func(r recentAction) bool { return !r.lapsed() && r.Keys.repeats(k) })
}

// noteOvertaken marks and returns the slots that wait to do what e has done.
func (ix *index) noteOvertaken(e *Entry) (ids []string) {
	for id, s := range ix.Slots {
		toldApart := s.Keys.Variant != e.Keys.Variant && s.Keys.Variant != "" && e.Keys.Variant != ""
		if id == e.ID || !acted(e.Outcome) || !s.Keys.repeats(e.Keys) || toldApart || s.ListedAt.Sub(e.SettledAt) > repeatWindow {
			continue
		}
		s.Overtaken = true
		ix.Slots[id] = s
		ids = append(ids, id)
	}
	return ids
}

// errUnwarned stops a yes to an overtaken entry that was shown with no warning.
var errUnwarned = errors.New("the same action has been done since this was shown")

// warn gives an overtaken entry a warning, unless it has one or a permission is about
// to weigh it. Should this fail, [sendAttempt.claim] still stops the User's yes.
func (l *Ledger) warn(ctx context.Context, id string) error {
	e, err := l.lookup(ctx, id)
	if e == nil || e.Outcome != operations.Pending || e.Repeat != NoRepeat || time.Since(e.CreatedAt) < l.Lease && l.mayCover(ctx, e) {
		return err
	}
	return l.reissueWarned(ctx, e)
}

// reissueWarned takes a new revision, since a yes names only an ID, and the old one
// may be on a screen.
func (l *Ledger) reissueWarned(ctx context.Context, e *Entry) error {
	return l.reissue(ctx, e, func(next *Entry) {
		next.ID = l.warnedID(e.ID)
		next.Repeat = RepeatsPerformed
	})
}

// warnedID is the same on every instance, so that two that warn at once make one revision.
func (l *Ledger) warnedID(id string) string { return l.scopedID("", "repeat", id, "") }

// lookupScoped is lookup by a [Ledger.scopedID], whose terms a warned revision may now hold.
func (l *Ledger) lookupScoped(ctx context.Context, id string) (*Entry, error) {
	e, err := l.lookup(ctx, id)
	if e == nil || e.Next != l.warnedID(id) {
		return e, err
	}
	next, err := l.lookup(ctx, e.Next)
	return cmp.Or(next, e), err
}

// samePlace reports whether one yes could be meant for either entry.
func (e *Entry) samePlace(other *Entry) bool {
	return e.Origin == other.Origin && e.Session.ID == other.Session.ID
}

// showsSame reports whether a User could not tell two entries for one request apart.
func (e *Entry) showsSame(other *Entry) bool {
	return e.samePlace(other) && e.Keys.Request == other.Keys.Request && e.Channel == other.Channel && e.Scope == other.Scope &&
		bytes.Equal(e.Terms, other.Terms) && e.Summary == other.Summary && e.SignedOut == other.SignedOut && e.Stamp == other.Stamp &&
		e.Carrier == other.Carrier && (e.OperationID == "") == (other.OperationID == "")
}
