// Package feed keeps events: each User's in their folder, and a copy of all in one log.
//
// Only the holder of a User's job in [jobs.Observe] publishes for them, and it goes on
// trying until every step has succeeded. So an event can come twice, and is never lost.
package feed

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

const (
	// Retention is how long an event can be read.
	Retention = 7 * 24 * time.Hour
	// maxEvents bounds those that a User's folder holds. None makes way for another
	// within shortestStay, and in that time one Company may have half of them.
	maxEvents    = 1000
	shortestStay = time.Hour
)

// ErrCursorExpired means that events after a cursor are no longer kept.
var ErrCursorExpired = problem.New("events after this cursor are no longer kept: read the current state, and start again with no cursor",
	"cursor_expired", "Some updates were missed. Load the page again.")

func badCursor(cursor string) error {
	return fmt.Errorf("the cursor %.60q was %w in this feed: give that of one of its events, or none", cursor, vault.ErrNotFound)
}

// An Event is stored. poppy.Event documents its fields.
type Event struct {
	ID      string    `json:"id"`
	Kind    string    `json:"kind"`
	At      time.Time `json:"at"`
	Company string    `json:"company,omitempty"`
	Account string    `json:"account,omitempty"`
	Subject string    `json:"subject,omitempty"`
	Origin  string    `json:"origin,omitempty"`
	Outcome string    `json:"outcome,omitempty"`
	Reason  string    `json:"reason,omitempty"`
	Pending string    `json:"pending,omitempty"`
	// Number counts the User's events from 1, and AddedAt is when it got that.
	Number  int64     `json:"number,omitempty"`
	AddedAt time.Time `json:"added_at,omitzero"`

	User   string `json:"-"`
	Cursor string `json:"-"`
}

// ID returns the same ID for the same parts, on every instance.
func ID(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return "evt_" + base32.StdEncoding.EncodeToString(sum[:])[:26]
}

// recent are a User's events, oldest first. The record expires with the newest.
type recent struct {
	Events []Event `json:"events"`
}

// progress outlasts a User's events, so that a cursor can tell whether it missed any.
type progress struct {
	// Logged is the number of the last event in the log, and Delivered of the last that
	// the application's handler has taken.
	Logged    int64 `json:"logged"`
	Delivered int64 `json:"delivered,omitempty"`
	// HandledAt is when that handler last returned. No event makes way while it is at work.
	HandledAt time.Time `json:"handled_at,omitzero"`
}

func recentPath(user vault.Path) vault.Path   { return user.Kind("feed").Kind("recent") }
func progressPath(user vault.Path) vault.Path { return user.Kind("feed").Kind("progress") }

func readProgress(ctx context.Context, user vault.Path) (progress, error) {
	p, err := vault.Get[progress](ctx, progressPath(user))
	if errors.Is(err, vault.ErrDamaged) {
		// The events that are kept are then logged and delivered again.
		err = vault.Discard(ctx, progressPath(user))
	}
	if p == nil {
		return progress{}, err
	}
	return *p, nil
}

func updateProgress(ctx context.Context, user vault.Path, change func(*progress)) error {
	_, err := vault.Update(ctx, progressPath(user), func(p *progress) (*progress, time.Time, error) {
		if p == nil {
			p = &progress{}
		}
		change(p)
		return p, time.Time{}, nil
	})
	return err
}

func (e Event) expired() bool { return time.Since(e.AddedAt) > Retention }

// add appends e unless it is there already, and reports false if there is no room yet.
func (r *recent) add(e Event, p progress) bool {
	var alike int
	e.Number, e.AddedAt = p.Logged+1, time.Now()
	for _, other := range r.Events {
		if other.ID == e.ID {
			return true
		}
		if other.Company == e.Company && time.Since(other.AddedAt) < shortestStay {
			alike++
		}
		e.Number = max(e.Number, other.Number+1)
	}
	if alike >= maxEvents/2 && e.Pending == "" {
		return false
	}
	if len(r.Events) >= maxEvents {
		oldest := r.Events[0]
		owed := oldest.Number > p.Logged || oldest.Number > p.Delivered && time.Since(p.HandledAt) < shortestStay
		if owed || time.Since(oldest.AddedAt) < shortestStay {
			return false
		}
		r.Events = r.Events[1:]
	}
	r.Events = append(r.Events, e)
	return true
}

// Publish adds those of events that the User's feed lacks, copies them to the log, and
// has them delivered. It returns the IDs of any that have to wait for room.
func (l *Log) Publish(ctx context.Context, user vault.Path, events []Event) (held []string, err error) {
	p, err := readProgress(ctx, user)
	if err != nil {
		return nil, err
	}
	r, err := vault.Update(ctx, recentPath(user), func(r *recent) (*recent, time.Time, error) {
		if r == nil {
			r = &recent{}
		}
		held = nil
		r.Events = slices.DeleteFunc(r.Events, Event.expired)
		for _, e := range events {
			if !r.add(e, p) {
				held = append(held, e.ID)
			}
		}
		return r, time.Now().Add(Retention), nil
	})
	if errors.Is(err, vault.ErrDamaged) {
		// Its readers are told of the gap.
		err = errors.Join(err, vault.Discard(ctx, recentPath(user)))
	}
	if err != nil {
		return nil, err
	}
	fresh := slices.DeleteFunc(r.Events, func(e Event) bool { return e.Number <= p.Logged })
	if len(fresh) == 0 {
		return held, nil
	}
	if err := l.append(ctx, user, fresh); err != nil {
		return nil, err
	}
	if err := jobs.Deliver.Add(ctx, user, jobs.Mark{Subject: jobs.Subject{Kind: jobs.User}}); err != nil {
		return nil, err
	}
	return held, updateProgress(ctx, user, func(p *progress) { p.Logged = max(p.Logged, fresh[len(fresh)-1].Number) })
}

// epoch tells a User's cursors from those of before they were forgotten.
func epoch(user vault.Path) string { return ID(user.Generation())[4:12] }

// Of returns a User's events after a cursor. user has to be bound to its generation.
func Of(ctx context.Context, user vault.Path, cursor string) ([]Event, error) {
	var after int64
	if cursor != "" {
		var of string
		if _, err := fmt.Sscanf(cursor, "u%d.%8s", &after, &of); err != nil || after < 1 || cursor != fmt.Sprintf("u%d.%s", after, of) {
			return nil, badCursor(cursor)
		}
		if of != epoch(user) {
			after = 0
		}
	}
	p, err := readProgress(ctx, user)
	if err != nil {
		return nil, err
	}
	events, err := since(ctx, user, after)
	if err != nil {
		return nil, err
	}
	next := p.Logged + 1
	if len(events) > 0 {
		next = events[0].Number
	}
	if cursor != "" && next > after+1 {
		return nil, ErrCursorExpired
	}
	return events, nil
}

// MayHold reports whether the event with an ID is in the User's feed, or may have made way
// for later ones. It is not if they have been forgotten since.
func MayHold(ctx context.Context, user vault.Path, id string) (bool, error) {
	events, err := since(ctx, user, 0)
	if len(events) == 0 {
		return false, err
	}
	return events[0].Number > 1 || slices.ContainsFunc(events, func(e Event) bool { return e.ID == id }), nil
}

func since(ctx context.Context, user vault.Path, after int64) ([]Event, error) {
	r, err := vault.Get[recent](ctx, recentPath(user))
	if r == nil {
		return nil, err
	}
	events := slices.DeleteFunc(r.Events, func(e Event) bool { return e.Number <= after || e.expired() })
	of := epoch(user)
	for i := range events {
		events[i].User, events[i].Cursor = user.User(), fmt.Sprintf("u%d.%s", events[i].Number, of)
	}
	return events, nil
}

// Deliver gives handle, in order, the User's events that it has not yet taken. It stops
// at the first error, and returns how many were taken before.
func Deliver(ctx context.Context, user vault.Path, handle func(Event) error) (taken int, err error) {
	p, err := readProgress(ctx, user)
	if err != nil {
		return 0, err
	}
	events, err := since(ctx, user, p.Delivered)
	if err != nil {
		return 0, err
	}
	after := context.WithoutCancel(ctx)
	for _, e := range events {
		if err := ctx.Err(); err != nil {
			return taken, err
		}
		if err := handle(e); err != nil {
			return taken, errors.Join(err, updateProgress(after, user, func(p *progress) { p.HandledAt = time.Now() }))
		}
		err := updateProgress(after, user, func(p *progress) { p.Delivered, p.HandledAt = max(p.Delivered, e.Number), time.Now() })
		if err != nil {
			return taken, err
		}
		taken++
	}
	return taken, nil
}
