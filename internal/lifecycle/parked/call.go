package parked

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/lease"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/session"
)

const (
	// waitingKept outlasts the longest that terms wait, and then their event.
	waitingKept = 38 * 24 * time.Hour
	// endedKept outlasts an event, which may be delivered again.
	endedKept = 8 * 24 * time.Hour
	idPrefix  = "pnd_"
)

// A Call is a parked call. It is stored.
type Call struct {
	Origin string `json:"origin,omitempty"`
	// WaitsFor is empty while the call is still running, and if it returned unparked.
	WaitsFor jobs.Subject `json:"waits_for,omitzero"`
	ParkedAt time.Time    `json:"parked_at,omitzero"`
	// NeedsResolve means that it was parked on a doubt that only a person could settle.
	NeedsResolve bool `json:"needs_resolve,omitempty"`
	// AfterDoubt means that it follows a call that was resumed in doubt, and waits for the outcome alone.
	AfterDoubt bool `json:"after_doubt,omitempty"`
	// SignInEnded is how its sign-in ended, once that has been seen.
	SignInEnded string `json:"sign_in_ended,omitempty"`
	// WokenBy is the approval whose expiry let it go on, or the event that ended its doubt.
	// A renewal can follow before it is resumed.
	WokenBy string `json:"woken_by,omitempty"`
	// Repeat is what to call after a sign-in, if that is safe. Repeated is set before it is.
	Repeat   json.RawMessage `json:"repeat,omitempty"`
	Repeated bool            `json:"repeated,omitempty"`
	// Lease is held while it runs, the first time or again.
	Lease *lease.Lease `json:"lease,omitempty"`
	// Ended means that it has returned unparked, or been resumed with Result.
	Ended  bool   `json:"ended,omitempty"`
	Result []byte `json:"result,omitempty"`
}

// NewID returns a random ID for a call.
func NewID() string { return idPrefix + session.NewID() }

// DerivedID returns the same ID on every instance, for the call that follows from
// what has the ID from.
func DerivedID(from string) string {
	sum := sha256.Sum256([]byte("parked " + from))
	return idPrefix + base32.StdEncoding.EncodeToString(sum[:])[:26]
}

func path(user vault.Path, id string) vault.Path { return user.Kind("parked").Named(id) }

// Get returns the User's call with an ID, or nil.
func Get(ctx context.Context, user vault.Path, id string) (*Call, error) {
	return vault.Get[Call](ctx, path(user, id))
}

// Update changes a call, which is blank if there is none. change reports whether it
// did, and may run again. The result is nil if nothing is stored.
func Update(ctx context.Context, user vault.Path, id string, change func(*Call) bool) (*Call, error) {
	return vault.Update(ctx, path(user, id), func(c *Call) (*Call, time.Time, error) {
		if c == nil {
			c = &Call{}
		}
		switch {
		case !change(c):
			return nil, time.Time{}, vault.ErrUnchanged
		case c.Ended:
			c.Repeat, c.Lease = nil, nil
			return c, time.Now().Add(endedKept), nil
		}
		return c, time.Now().Add(waitingKept), nil
	})
}

// End notes that a call has returned without waiting, so that no event comes for it.
// If it was taken for dead one may have, so result is kept for whoever resumes it.
func End(ctx context.Context, user vault.Path, id string, result func() []byte) error {
	_, err := Update(ctx, user, id, func(c *Call) bool {
		if c.Ended {
			return false
		}
		c.Ended = true
		if c.WaitsFor.ID != "" {
			c.Result = result()
		}
		return true
	})
	return err
}

// Park stores c under id, unless that call is parked or has ended. Its mark goes first.
func Park(ctx context.Context, user vault.Path, id string, c Call) error {
	var announced jobs.Announcement
	if err := announced.Before(ctx, user, jobs.Mark{Subject: c.WaitsFor, Until: time.Now().Add(waitingKept - endedKept), Call: id, Origin: c.Origin}); err != nil {
		return err
	}
	defer announced.After(ctx, user)
	c.ParkedAt = time.Now()
	_, err := Update(ctx, user, id, func(stored *Call) bool {
		if stored.Ended || stored.WaitsFor == c.WaitsFor && c.Repeat == nil || stored.Repeated {
			return false
		}
		*stored = c
		return true
	})
	return err
}
