package poppy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/feed"
	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/parked"
	"github.com/poppygo/poppy-go/internal/lifecycle/sessions"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/session"
)

// The bounds of a watch.
const (
	maxWatchState   = 16 << 10
	maxWatchSubject = 1 << 10
	maxNews         = 100
	longestWatch    = 30 * 24 * time.Hour
)

// A Watch is something at a Company that [Agent.Work] polls, such as a conversation.
type Watch struct {
	// Channel names the [Watcher], and Subject what it looks at. A User has one watch
	// for each pair, at one Company and under one account.
	Channel Channel
	Subject string
	// State is the Watcher's own, such as a cursor, of at most 16 KiB. It is stored sealed.
	State []byte
	// Every is the shortest time between two polls: by default two seconds, and never under
	// one. While there is no news that time grows, to 150 times as much. A Retry-After holds too.
	Every time.Duration
	// Until is when the watch ends: by default in a week, and within 30 days.
	Until time.Time
}

// A Watcher polls once, in the Session that began the watch, with no callbacks. It may
// run on any instance. After an error or a crash it is called again with the same State,
// so it should leave behind nothing else that says what has been seen.
type Watcher func(ctx context.Context, s *Session, w Watch) (WatchResult, error)

// A WatchResult is what one poll found. Its State and News are stored together.
type WatchResult struct {
	// News become events, at most 100 of them, and make the polls frequent again.
	News []News
	// State replaces the watch's, unless it is nil.
	State []byte
	// Done ends the watch.
	Done bool
}

// News is what a [Watcher] says of an [Event]. Put no secret in it, and none of a Company's prose.
type News struct {
	Kind EventKind
	// Subject is the watch's by default.
	Subject string
	Reason  Reason
}

// HandleWatch makes watch the channel's [Watcher].
func (r *Registry) HandleWatch(channel Channel, watch Watcher) { r.watchers[channel] = watch }

// A storedWatch is a [Watch] in the User's folder.
type storedWatch struct {
	Watch      Watch         `json:"watch"`
	Session    sessions.Spec `json:"session"`
	Identifier string        `json:"identifier"`
	Origin     string        `json:"origin,omitempty"`
	SignedIn   bool          `json:"signed_in,omitempty"`
	// Ask is new each time that the watch is asked for, and Polls counts those that were saved.
	Ask     string    `json:"ask"`
	AskedAt time.Time `json:"asked_at"`
	Polls   int       `json:"polls,omitempty"`
	Done    bool      `json:"done,omitempty"`
	// Outbox has the events that are yet to be announced.
	Outbox []feed.Event `json:"outbox,omitempty"`
}

func watches(user vault.Path) vault.Path { return user.Kind("watch") }

// Watch has [Agent.Work] poll w. If it is being watched already, it keeps its State, takes
// the rest of w and this call's origin if it has one, and is polled at the shortest interval again.
//
// A watch ends when its Watcher is done, at Until, when the User is forgotten or
// disconnects the Company, or with the sign-in that it began under. A User can have
// [Limits.Pending] of them: one more ends the one that was asked for longest ago.
// It fails with [ErrNoPlugin] if the channel has no Watcher.
func (s *Session) Watch(ctx context.Context, w Watch) error {
	switch {
	case s.agent.registry.watchers[w.Channel] == nil:
		return fmt.Errorf("the channel %q cannot be watched: %w", w.Channel, ErrNoPlugin)
	case w.Subject == "":
		return errors.New("a Watch needs a Subject")
	}
	if err := cmp.Or(s.agent.needStore("a watch"), checkWatch(w.State, w.Subject)); err != nil {
		return err
	}
	now, view, folder := time.Now(), s.core.View(), s.core.Folder()
	w.Every = max(cmp.Or(w.Every, 2*time.Second), time.Second)
	w.Until = now.Add(min(cmp.Or(w.Until, now.Add(feed.Retention)).Sub(now), longestWatch))
	stamp, err := sessionHook{s}.Stamp(ctx)
	if err != nil {
		return err
	}
	id := feed.ID(view.UserID(), view.Spec.Account, string(w.Channel), w.Subject)
	var marked time.Time
	mark := func() error {
		marked = time.Now()
		return jobs.Contact.Add(ctx, folder, jobs.Mark{Subject: jobs.Subject{Kind: jobs.Watch, ID: id}, Until: w.Until})
	}
	_, err = vault.Update(ctx, watches(folder).Named(id), func(old *storedWatch) (*storedWatch, time.Time, error) {
		next := &storedWatch{
			Watch: w, Session: view.Spec, Identifier: view.Company.Identifier, Origin: s.originOf(ctx), SignedIn: stamp != "",
			Ask: session.NewID(), AskedAt: now,
		}
		if old != nil {
			next.Watch.State, next.Polls, next.Outbox = old.Watch.State, old.Polls, old.Outbox
			next.Origin = cmp.Or(next.Origin, old.Origin)
		} else if err := s.makeRoomToWatch(ctx); err != nil {
			return nil, time.Time{}, err
		}
		return next, next.keptUntil(), mark()
	})
	if err == nil && time.Since(marked) > jobs.Linger/10 {
		err = mark()
	}
	return err
}

func (s *Session) originOf(ctx context.Context) string { return cmp.Or(parked.Origin(ctx), s.origin) }

func (w *storedWatch) keptUntil() time.Time {
	if len(w.Outbox) > 0 {
		return w.Watch.Until.Add(feed.Retention)
	}
	return w.Watch.Until
}

func checkWatch(state []byte, subject string) error {
	switch {
	case len(state) > maxWatchState:
		return bounded.Exceeded("a watch's State", maxWatchState)
	case len(subject) > maxWatchSubject:
		return bounded.Exceeded("a watch's Subject", maxWatchSubject)
	}
	return nil
}

// makeRoomToWatch spares a watch whose news is yet to be announced.
func (s *Session) makeRoomToWatch(ctx context.Context) error {
	var count int
	var oldest *storedWatch
	for w, err := range vault.List[storedWatch](ctx, watches(s.core.Folder())) {
		if err != nil && !vault.Unreadable(err) {
			return err
		}
		count++
		if err == nil && len(w.Outbox) == 0 && (oldest == nil || w.AskedAt.Before(oldest.AskedAt)) {
			oldest = w
		}
	}
	switch {
	case count < s.agent.limits.Pending:
		return nil
	case oldest == nil:
		return vault.TooMany("watches", s.agent.limits.Pending)
	}
	_, err := vault.EraseIf(ctx, watches(s.core.Folder()), func(w *storedWatch) bool { return w.Ask == oldest.Ask && len(w.Outbox) == 0 })
	return err
}

// endWatches removes the User's watches at the Company with an identifier.
func (u *User) endWatches(ctx context.Context, identifier string) error {
	folder, err := u.folder(ctx)
	if err == nil {
		_, err = vault.EraseIf(ctx, watches(folder), func(w *storedWatch) bool { return w.Identifier == identifier })
	}
	return err
}
