// Package jobs keeps the work that is due, so that finding it costs the same however
// many Users there are, and each User's is done by one instance at a time.
//
// Whoever is about to change something stores a [Mark], and nothing more. A worker
// turns a User's marks into the tasks of their job, whose timer is a record that is
// named by its time. All of it expires, so an Agent that runs no worker keeps none.
package jobs

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

const (
	// kept is how long work that is due waits for a worker.
	kept = 7 * 24 * time.Hour
	// Linger is how long after a mark its subject is looked at, though nothing is open.
	Linger = time.Minute
)

// A Lane is a kind of work. Each User has one job in each.
type Lane string

// The lanes.
const (
	// Observe turns changes into events. It contacts no Company.
	Observe Lane = "observe"
	// Contact settles doubts and runs watches.
	Contact Lane = "contact"
	// Deliver hands events to the application.
	Deliver Lane = "deliver"
)

// A Kind says what a [Subject]'s ID names.
type Kind string

// The kinds.
const (
	Approval Kind = "approval"
	SignIn   Kind = "sign_in"
	// Accounts are those at the Company whose identifier is the ID.
	Accounts Kind = "accounts"
	Call     Kind = "call"
	Watch    Kind = "watch"
	// Question is one that a tool call has put to the User.
	Question Kind = "question"
	// News are events that a mark holds.
	News Kind = "news"
	// User is all that the User has. It takes no ID.
	User Kind = "user"
)

// A Subject is what a task is about.
type Subject struct {
	Kind Kind   `json:"kind"`
	ID   string `json:"id,omitempty"`
}

// A Mark asks for a task, or for its next look to be now.
type Mark struct {
	Subject
	User string `json:"user"`
	// Until is when the subject ends by itself, if it does.
	Until time.Time `json:"until,omitzero"`
	// Call and Origin are those of a tool call that may come to wait for the subject.
	Call   string          `json:"call,omitempty"`
	Origin string          `json:"origin,omitempty"`
	Data   json.RawMessage `json:"data,omitempty"`
}

func (l Lane) marks(shared vault.Path) vault.Path { return shared.Kind("mark").Kind(string(l)) }

func (l Lane) marksOf(user vault.Path) vault.Path { return l.marks(user.Shared()).Named(user.User()) }

// Add stores m for the User in whose folder user is.
func (l Lane) Add(ctx context.Context, user vault.Path, m Mark) error {
	m.User = user.User()
	now := time.Now()
	name := fmt.Sprintf("%020d.%s", now.UnixNano(), rand.Text()[:12])
	return vault.Create(ctx, l.marksOf(user).Kind(name), &m, now.Add(max(cmp.Or(m.Until, now).Sub(now), 0)+kept))
}

// An Announcement is a mark in [Observe] that goes before a change, so that no crash
// can leave the change without its event. The zero value has not been made.
type Announcement struct {
	mark Mark
	at   time.Time
}

// Before stores m, unless a has just done so for the same subject. The change may be
// made only if it succeeds.
func (a *Announcement) Before(ctx context.Context, user vault.Path, m Mark) error {
	if m.Subject == a.mark.Subject && m.Call == "" && time.Since(a.at) < time.Second {
		return nil
	}
	began := time.Now()
	if err := Observe.Add(ctx, user, m); err != nil {
		return err
	}
	a.mark, a.at = m, began
	return nil
}

// After stores the mark again if the change was so slow that it may have been missed.
func (a *Announcement) After(ctx context.Context, user vault.Path) {
	if !a.at.IsZero() && time.Since(a.at) > Linger/10 {
		_ = a.Before(context.WithoutCancel(ctx), user, a.mark) // What is open is looked at again in any case.
	}
}

// Forget removes the User's marks and timers, which are outside their folder.
func Forget(ctx context.Context, user vault.Path) (err error) {
	for _, lane := range []Lane{Observe, Contact, Deliver} {
		err = errors.Join(err, vault.Erase(ctx, lane.marksOf(user)), lane.eraseTimers(ctx, user))
	}
	return err
}
