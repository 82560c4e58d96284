// Package signins keeps the sign-ins that wait for a User, so that any instance
// can finish them.
package signins

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/lease"
	"github.com/poppygo/poppy-go/internal/lifecycle/parked"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// lifetime is how long a sign-in waits for its User.
const lifetime = 24 * time.Hour

// A Request is a sign-in that waits. It is stored, and its last fields are secret.
type Request struct {
	ID          string    `json:"id"`
	Domain      string    `json:"domain"`
	Identifier  string    `json:"identifier"`
	CompanyName string    `json:"company_name"`
	Account     string    `json:"account,omitempty"`
	Wanted      Wanted    `json:"wanted"`
	CreatedAt   time.Time `json:"created_at"`
	ExpiresAt   time.Time `json:"expires_at"`
	Origin      string    `json:"origin,omitempty"`
	// NextRevision is its account's, which tells a sign-in since from one before.
	NextRevision uint64 `json:"next_revision,omitempty"`
	// Unprompted means that the User is not to be asked for it (§5.5).
	Unprompted bool `json:"unprompted,omitempty"`
	// Declines has the time of each no. The last stands until the request is made again,
	// and Asks counts how often it has been.
	Declines []time.Time `json:"declines,omitempty"`
	Asks     int         `json:"asks,omitempty"`
	// Ending and EndedAt are set once it no longer waits. It then has no secret.
	Ending  Ending    `json:"ending,omitempty"`
	EndedAt time.Time `json:"ended_at,omitzero"`

	// Link and State are the tickets by which a browser finds the request.
	Link  string `json:"link,omitempty"`
	State string `json:"state,omitempty"`
	// Pending is the exported flow in progress, and Asked what it asked for.
	Pending string       `json:"pending,omitempty"`
	Asked   Wanted       `json:"asked,omitzero"`
	Lease   *lease.Lease `json:"lease,omitempty"`
}

// Wanted is a [signin.Request] in its stored form.
type Wanted struct {
	Scopes           []string `json:"scopes"`
	Resources        []string `json:"resources,omitempty"`
	FallbackResource string   `json:"fallback_resource,omitempty"`
	NoOfflineAccess  bool     `json:"no_offline_access,omitempty"`
	NoDPoP           bool     `json:"no_dpop,omitempty"`
}

// Request returns w as package signin takes it.
func (w Wanted) Request() signin.Request {
	return signin.Request(w)
}

// Want returns req in its stored form.
func Want(req signin.Request) Wanted {
	return Wanted(req)
}

func (r *Request) like(other *Request) bool {
	return r.Domain == other.Domain && r.Identifier == other.Identifier && r.Account == other.Account &&
		slices.Equal(r.Wanted.Scopes, other.Wanted.Scopes) && slices.Equal(r.Wanted.Resources, other.Wanted.Resources) &&
		r.Wanted.NoOfflineAccess == other.Wanted.NoOfflineAccess && r.Wanted.NoDPoP == other.Wanted.NoDPoP
}

// A Manager holds the waiting sign-ins of one Agent.
type Manager struct {
	Vault   *vault.Vault
	Lease   time.Duration
	MaxOpen int
}

// All of a User's requests are one record, so that one swap bounds their number.
type record struct {
	Requests []*Request `json:"requests"`
	// Ended are the latest that no longer wait, for their events and their parked calls.
	Ended []*Request `json:"ended,omitempty"`
}

func (m *Manager) path(ctx context.Context, user string) (vault.Path, error) {
	folder, err := m.Vault.User(ctx, user)
	if err != nil {
		return vault.Path{}, err
	}
	return folder.Kind("signins"), nil
}

// live returns the requests of r, which may be nil, that have not expired.
func (r *record) live() []*Request {
	if r == nil {
		return nil
	}
	r.Requests = slices.DeleteFunc(r.Requests, func(q *Request) bool {
		expired := time.Now().After(q.ExpiresAt)
		if expired {
			q.Ending, q.EndedAt = Expired, q.ExpiresAt
			r.noteEnded(*q)
		}
		return expired
	})
	return r.Requests
}

// List returns a User's requests, oldest first.
func (m *Manager) List(ctx context.Context, user string) ([]*Request, error) {
	path, err := m.path(ctx, user)
	if err != nil {
		return nil, err
	}
	r, err := vault.Get[record](ctx, path)
	return r.live(), err
}

func (m *Manager) update(ctx context.Context, user string, change func([]*Request) ([]*Request, error)) error {
	path, err := m.path(ctx, user)
	if err != nil {
		return err
	}
	_, err = vault.Update(ctx, path, func(r *record) (*record, time.Time, error) {
		r = cmp.Or(r, &record{})
		requests, err := change(r.live())
		if err != nil {
			return nil, time.Time{}, err
		}
		return r.holding(requests, m.MaxOpen)
	})
	return err
}

// Add stores r and returns it, or returns one like it that has a while left. That one
// takes r's fallback, so that finishing it serves the latest call that needed it.
func (m *Manager) Add(ctx context.Context, user string, r *Request) (stored *Request, err error) {
	r.ID, r.CreatedAt = "sin_"+session.NewID(), time.Now()
	r.ExpiresAt = r.CreatedAt.Add(lifetime)
	folder, err := m.Vault.Known(ctx, user)
	if err != nil {
		return nil, err
	}
	var announced jobs.Announcement
	defer announced.After(ctx, folder)
	announce := func(q *Request) error {
		if r.Unprompted {
			return announced.Before(ctx, folder, q.mark())
		}
		return announced.Before(ctx, folder, parked.Join(ctx, q.mark()))
	}
	err = m.update(vault.Bind(ctx, folder), user, func(requests []*Request) ([]*Request, error) {
		for _, other := range requests {
			stored = other
			if !r.like(other) || time.Until(other.ExpiresAt) <= time.Hour {
				continue
			}
			reopened := !r.Unprompted && (other.Unprompted || other.Declined())
			if reopened {
				other.Unprompted, other.Asks = false, len(other.Declines)
			}
			if reopened || !r.Unprompted && parked.Join(ctx, other.mark()).Call != "" {
				if err := announce(other); err != nil {
					return nil, err
				}
			}
			if !reopened && other.Wanted.FallbackResource == r.Wanted.FallbackResource {
				return nil, vault.ErrUnchanged
			}
			other.Wanted.FallbackResource = r.Wanted.FallbackResource
			return requests, nil
		}
		stored = r
		there := slices.DeleteFunc(slices.Clone(requests), func(other *Request) bool { return other.Identifier != r.Identifier })
		if len(there) >= m.MaxOpen {
			return nil, vault.TooMany("pending sign-ins at one Company", m.MaxOpen)
		}
		return append(requests, r), announce(r)
	})
	if err != nil {
		return nil, err
	}
	return stored, nil
}

// Change applies change to one request, and returns it. change may return
// [vault.ErrUnchanged], and may run again.
func (m *Manager) Change(ctx context.Context, user, id string, change func(*Request) error) (changed *Request, err error) {
	err = m.update(ctx, user, func(requests []*Request) ([]*Request, error) {
		i := slices.IndexFunc(requests, func(r *Request) bool { return r.ID == id })
		if i < 0 {
			return nil, vault.NotFound("sign-in", id)
		}
		changed = requests[i]
		return requests, change(changed)
	})
	if err != nil {
		return nil, err
	}
	return changed, nil
}

// Hold makes the caller the only one who is finishing a request, until release.
// An issuer takes a device code that is redeemed twice for a stolen one.
func (m *Manager) Hold(ctx context.Context, user, id string) (r *Request, release func(), err error) {
	holder := lease.NewHolder(m.Lease)
	update := func(ctx context.Context, change func(*Request) bool) (*Request, error) {
		return m.Change(ctx, user, id, func(r *Request) error {
			if !change(r) {
				return vault.ErrUnchanged
			}
			return nil
		})
	}
	for range lease.Attempts(ctx) {
		r, err = update(ctx, func(r *Request) bool {
			if !r.Lease.Live() {
				r.Lease = holder.NewLease()
			}
			return holder.Holds(r.Lease)
		})
		if err != nil {
			return nil, nil, err
		}
		if !holder.Holds(r.Lease) {
			continue
		}
		// A write that fails from here on only lets the lease run out.
		stop := holder.Heartbeat(ctx, func(ctx context.Context) {
			_, _ = update(ctx, func(r *Request) bool { return holder.Extend(r.Lease) })
		})
		return r, func() {
			stop()
			_, _ = update(context.WithoutCancel(ctx), func(r *Request) bool { return holder.Release(&r.Lease) })
		}, nil
	}
	return nil, nil, ctx.Err()
}
