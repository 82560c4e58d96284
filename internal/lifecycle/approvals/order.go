package approvals

import (
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

// An Order is a way to list the ledger. A store lists only upwards, so each has a folder
// of empty records, whose names are the entries' places in it. An entry gets those before it
// loses its slot, which stands in for them until then, so that no approval waits for them.
type Order string

// The orders.
const (
	OldestFirst Order = "oldest"
	NewestFirst Order = "newest"
)

// A placeRecord is empty.
type placeRecord struct{}

func (l *Ledger) places(o Order) vault.Path { return l.folder.Kind("order").Kind(string(o)) }

// place is a time, and the segment that an entry's key ends in.
func (l *Ledger) place(o Order, id string, createdAt time.Time) string {
	nanos := createdAt.UnixNano()
	if o == NewestFirst {
		nanos = math.MaxInt64 - nanos
	}
	return fmt.Sprintf("%019d.%s", nanos, l.entryPath(id).HiddenSegment())
}

// Cursor returns the place of an entry in either order. It outlasts the entry.
func Cursor(id string, createdAt time.Time) string {
	return strconv.FormatInt(createdAt.UnixNano(), 10) + "." + id
}

// file gives an entry its places until a time. Unless replace is set, it leaves any that it has.
func (l *Ledger) file(ctx context.Context, id string, createdAt, until time.Time, replace bool) error {
	for _, o := range []Order{OldestFirst, NewestFirst} {
		_, err := vault.Update(ctx, l.places(o).Kind(l.place(o, id, createdAt)).LikelyNew(), func(stored *placeRecord) (*placeRecord, time.Time, error) {
			if stored != nil && !replace {
				return nil, time.Time{}, vault.ErrUnchanged
			}
			return &placeRecord{}, until, nil
		})
		if err != nil && !vault.Unreadable(err) { // Only its name is ever read.
			return err
		}
	}
	return nil
}

// erase deletes a closed entry, with its request and its places.
func (l *Ledger) erase(ctx context.Context, e *Entry) error {
	records := []vault.Path{l.requestPath(e.ID), l.entryPath(e.ID)}
	for _, o := range []Order{OldestFirst, NewestFirst} {
		records = append(records, l.places(o).Kind(l.place(o, e.ID, e.CreatedAt)))
	}
	for _, record := range records {
		if err := vault.Discard(ctx, record); err != nil {
			return err
		}
	}
	return nil
}

// forgetful returns l with a memo of its own, so that a long walk holds no record for long.
func (l *Ledger) forgetful() *Ledger {
	folder := l.folder.Remembering()
	return &Ledger{Manager: l.Manager, user: l.user, folder: folder, shared: folder.Shared()}
}

// Entries yields the entries after a [Cursor], or all for "", and reads each only when its
// turn has come. The errors of those that cannot be read come last.
func (l *Ledger) Entries(ctx context.Context, o Order, after string) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		slotted, unreadable, err := l.slottedPlaces(ctx, o)
		if err != nil {
			yield(nil, err)
			return
		}
		scanned := len(unreadable) > 0 // Each is told of once.
		for place, err := range l.placesAfter(ctx, o, after, slotted) {
			var e *Entry
			if err == nil {
				e, err = l.forgetful().entryAt(ctx, place)
			}
			switch {
			case vault.Unreadable(err) && scanned:
			case vault.Unreadable(err):
				unreadable = append(unreadable, err)
			case err != nil:
				yield(nil, err)
				return
			case e != nil && !yield(e, nil):
				return
			}
		}
		for _, err := range unreadable {
			if !yield(nil, err) {
				return
			}
		}
	}
}

// entryAt returns nil for one that is gone. It erases one that was stored under a longer retention.
func (l *Ledger) entryAt(ctx context.Context, place string) (*Entry, error) {
	_, segment, _ := strings.Cut(place, ".")
	e, err := vault.Get[Entry](ctx, l.folder.Kind("ledger").Hidden(segment))
	if e == nil {
		return nil, err
	}
	if until := l.keptUntil(e.asOfNow()); !e.Open() && !until.IsZero() && time.Now().After(until) {
		return nil, l.erase(ctx, e)
	}
	return e, nil
}

// placesAfter merges the places that are filed with those of the slots.
func (l *Ledger) placesAfter(ctx context.Context, o Order, cursor string, slotted []string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		var after string
		if cursor != "" {
			moment, id, _ := strings.Cut(cursor, ".")
			nanos, err := strconv.ParseUint(moment, 10, 63)
			if err != nil {
				yield("", vault.NotFound("the ledger's cursor", cursor))
				return
			}
			after = l.place(o, id, time.Unix(0, int64(nanos)))
		}
		for limit := 32; ; limit = 256 {
			page, err := vault.Page(ctx, l.places(o), after, limit)
			if err != nil {
				yield("", err)
				return
			}
			var places []string
			for _, item := range page {
				places = append(places, item.Name)
			}
			for _, place := range slotted {
				if place > after && (len(page) == 0 || place < page[len(page)-1].Name) {
					places = append(places, place)
				}
			}
			slices.Sort(places)
			for _, place := range slices.Compact(places) {
				if !yield(place, nil) {
					return
				}
			}
			if len(page) == 0 {
				return
			}
			after = page[len(page)-1].Name
		}
	}
}

// slottedPlaces returns the places that may not be filed yet. unreadable is that of [Ledger.fileAll].
func (l *Ledger) slottedPlaces(ctx context.Context, o Order) (places []string, unreadable []error, err error) {
	ix, err := l.readIndex(ctx)
	if vault.Unreadable(err) {
		entries, err := l.scan(ctx)
		for _, e := range entries {
			places = append(places, l.place(o, e.ID, e.CreatedAt))
		}
		if vault.Unreadable(err) {
			err = nil
		}
		return places, nil, err
	}
	if err == nil && ix.Filed != allFiled {
		unreadable, err = l.fileAll(ctx)
	}
	for id, s := range ix.Slots {
		if !s.CreatedAt.IsZero() {
			places = append(places, l.place(o, id, s.CreatedAt))
		}
	}
	return places, unreadable, err
}
