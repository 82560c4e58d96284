package approvals

import (
	"context"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/recorderr"
	"github.com/poppygo/poppy-go/internal/vault"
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
}

type slot struct {
	Keys      keys      `json:"keys"`
	ListedAt  time.Time `json:"listed_at"`
	ExpiresAt time.Time `json:"expires_at"`
	// Claimed is set from just before the approval is sent until it is settled.
	Claimed bool `json:"claimed,omitempty"`
}

func (b *Book) readIndex(ctx context.Context) (*index, error) {
	ix, err := vault.Get[index](ctx, b.folder.Kind("open"))
	if ix == nil {
		ix = &index{}
	}
	return ix, err
}

func (b *Book) updateIndex(ctx context.Context, change func(*index) error) error {
	_, err := vault.Update(ctx, b.folder.Kind("open"), func(ix *index) (*index, time.Time, error) {
		if ix == nil {
			ix = &index{Slots: map[string]slot{}, Ask: map[string]time.Time{}}
		}
		now := time.Now()
		maps.DeleteFunc(ix.Slots, func(_ string, s slot) bool { return !s.Claimed && now.After(s.ExpiresAt) })
		maps.DeleteFunc(ix.Ask, func(_ string, until time.Time) bool { return now.After(until) })
		if err := change(ix); err != nil || len(ix.Slots)+len(ix.Ask) == 0 {
			return nil, time.Time{}, err
		}
		return ix, time.Time{}, nil
	})
	return err
}

func (ix *index) mustAsk(k keys) bool {
	now := time.Now()
	return now.Before(ix.Ask[k.Request]) || k.Operation != "" && now.Before(ix.Ask[k.Operation])
}

// list gives e a slot. A new revision is about to free its predecessor's.
func (b *Book) list(ctx context.Context, e *Entry) error {
	return b.updateIndex(ctx, func(ix *index) error {
		if _, listed := ix.Slots[e.ID]; listed {
			return vault.ErrUnchanged
		}
		if len(ix.Slots) >= b.MaxOpen && e.Previous == "" {
			return recorderr.TooMany("open approvals", b.MaxOpen)
		}
		ix.Slots[e.ID] = slot{Keys: e.Keys, ListedAt: time.Now(), ExpiresAt: e.ExpiresAt}
		return nil
	})
}

// unlist frees e's slot if it is closed. One that is pending again keeps its
// claim, which a later sender may be relying on; [Book.claim] sees through it.
func (b *Book) unlist(ctx context.Context, e *Entry) error {
	if e.Open() {
		return nil
	}
	return b.updateIndex(ctx, func(ix *index) error {
		delete(ix.Slots, e.ID)
		until := time.Now().Add(askFor)
		byAgent := e.Decision != nil && e.Decision.Approver == operations.ByAgent
		if e.Reason == Declined || e.Reason == Denied || e.Reason == NewTerms && byAgent {
			ix.Ask[e.Keys.Request] = until
		}
		// In a conversation, new terms for the operation can still follow.
		if _, ask := ix.Ask[e.Keys.Request]; e.Keys.Operation != "" && (ask || byAgent && e.Outcome == operations.Sent) {
			ix.Ask[e.Keys.Operation] = until
		}
		return nil
	})
}

// Open returns the entries that are pending or in doubt, oldest first, and frees
// the slots that a crash left behind.
func (b *Book) Open(ctx context.Context) ([]*Entry, error) {
	ix, err := b.readIndex(ctx)
	if err != nil {
		return nil, err
	}
	var entries []*Entry
	for id, s := range ix.Slots {
		e, err := b.lookup(ctx, id)
		switch {
		case err != nil:
			return nil, err
		case e != nil && e.Open():
			entries = append(entries, e)
		case e != nil:
			b.clearUp(ctx, e, nil)
		case time.Since(s.ListedAt) > creationTime:
			b.clearUp(ctx, &Entry{ID: id}, nil)
		}
	}
	return oldestFirst(entries), nil
}

// rivals returns the other entries for e's action that hold a claim.
func (ix *index) rivals(e *Entry) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(ix.Slots)), func(id string) bool {
		s := ix.Slots[id]
		return id == e.ID || !s.Claimed || !s.Keys.sameAction(e.Keys)
	})
}

// claim makes e the one entry for its action that may be sent (Operations §7).
// It returns the entry that is in the way instead: one being sent, or in doubt.
// The caller holds e's lease, so that others can tell its claim from a stale one.
func (b *Book) claim(ctx context.Context, e *Entry) (rival *Entry, err error) {
	err = b.updateIndex(ctx, func(ix *index) error {
		rival = nil
		for _, id := range ix.rivals(e) {
			other, err := b.lookup(ctx, id)
			if err != nil {
				return err
			}
			if other != nil && (other.Outcome == operations.Unknown || other.Outcome == operations.Pending && other.Lease.Live()) {
				rival = other
				return vault.ErrUnchanged
			}
			stale := ix.Slots[id]
			stale.Claimed = false
			ix.Slots[id] = stale
		}
		ix.Slots[e.ID] = slot{Keys: e.Keys, ListedAt: time.Now(), ExpiresAt: e.ExpiresAt, Claimed: true}
		return nil
	})
	return rival, err
}

// A doubt points from outside any User's folder to an entry that may be in
// doubt, since the Users cannot be listed.
type doubt struct {
	User string `json:"user"`
	ID   string `json:"id"`
}

// A Doubt is an entry in doubt, and its User.
type Doubt struct {
	User  string
	Entry *Entry
}

// InDoubt yields every User's entries that are in doubt and not being sent.
func (d *Desk) InDoubt(ctx context.Context) iter.Seq2[Doubt, error] {
	return func(yield func(Doubt, error) bool) {
		shared, err := d.Vault.Shared(ctx)
		if err != nil {
			yield(Doubt{}, err)
			return
		}
		for pointer, err := range vault.List[doubt](ctx, shared.Kind("doubt")) {
			var found Doubt
			if err == nil {
				found, err = d.follow(ctx, pointer)
			}
			if (err != nil || found.Entry != nil) && !yield(found, err) {
				return
			}
		}
	}
}

func (d *Desk) follow(ctx context.Context, pointer *doubt) (Doubt, error) {
	b, err := d.Book(ctx, pointer.User)
	if err != nil {
		return Doubt{}, err
	}
	e, err := b.lookup(ctx, pointer.ID)
	switch {
	case err != nil:
		return Doubt{}, err
	case e == nil || !e.Open():
		return Doubt{}, vault.Delete(ctx, b.doubtPath(pointer.ID))
	case e.Outcome == operations.Unknown && !e.Lease.Live():
		return Doubt{User: pointer.User, Entry: e}, nil
	}
	return Doubt{}, nil
}

// Forget removes what points to the User from outside their folder.
func (b *Book) Forget(ctx context.Context) error {
	ix, err := b.readIndex(ctx)
	for id := range ix.Slots {
		if err == nil {
			err = vault.Delete(ctx, b.doubtPath(id))
		}
	}
	return err
}
