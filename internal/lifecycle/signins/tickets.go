package signins

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// ErrNoTicket means that a link or a state leads to no waiting sign-in.
var ErrNoTicket = fmt.Errorf("the sign-in was %w: it is finished or has expired", vault.ErrNotFound)

// A Ticket leads from a random string in a URL to a User's request. The string
// says nothing of the User, since the Company sees it.
type Ticket struct {
	User string `json:"user"`
	ID   string `json:"id"`
}

func (m *Manager) ticketPath(ctx context.Context, token string) (vault.Path, error) {
	shared, err := m.Vault.Shared(ctx)
	if err != nil {
		return vault.Path{}, err
	}
	return shared.Kind("ticket").Named(token), nil
}

func (m *Manager) issue(ctx context.Context, token, user, id string, expires time.Time) error {
	path, err := m.ticketPath(ctx, token)
	if err != nil {
		return err
	}
	folder, err := m.Vault.Known(ctx, user)
	if err != nil {
		return err
	}
	return vault.Put(ctx, path.For(folder), &Ticket{User: user, ID: id}, expires)
}

func (m *Manager) void(ctx context.Context, token string) error {
	if token == "" {
		return nil
	}
	path, err := m.ticketPath(ctx, token)
	if err != nil {
		return err
	}
	return vault.Discard(ctx, path)
}

// Forget removes the User's tickets, which are outside their folder.
func (m *Manager) Forget(ctx context.Context, user string) error {
	requests, err := m.List(ctx, user)
	if vault.Unreadable(err) {
		return m.voidBySearch(ctx, user)
	}
	for _, r := range requests {
		err = errors.Join(err, m.void(ctx, r.Link), m.void(ctx, r.State))
	}
	return err
}

// voidBySearch looks through every User's tickets, for want of the requests that name them.
func (m *Manager) voidBySearch(ctx context.Context, user string) error {
	shared, err := m.Vault.Shared(ctx)
	if err != nil {
		return err
	}
	_, err = vault.EraseIf(ctx, shared.Kind("ticket"), func(t *Ticket) bool { return t.User == user })
	return err
}

// Link returns the token for a request's link, which can be opened more than once.
func (m *Manager) Link(ctx context.Context, user, id string) (string, error) {
	r, err := m.Change(ctx, user, id, func(r *Request) error {
		if r.Link != "" {
			return vault.ErrUnchanged
		}
		r.Link = session.NewID()
		return nil
	})
	if err != nil {
		return "", err
	}
	return r.Link, m.issue(ctx, r.Link, user, id, r.ExpiresAt)
}

// Save stores a flow in progress, in place of any earlier one. state is a
// Direct Sign-In's, and otherwise "". A nil pending clears it.
func (m *Manager) Save(ctx context.Context, user, id string, asked signin.Request, pending *signin.Pending, state string) error {
	var earlier string
	_, err := m.Change(ctx, user, id, func(r *Request) error {
		earlier, r.State, r.Pending, r.Asked = r.State, state, "", Want(asked)
		if pending != nil {
			r.Pending = pending.Export().Reveal()
		}
		return nil
	})
	if err == nil && state != "" {
		err = m.issue(ctx, state, user, id, pending.ExpiresAt())
	}
	if err != nil {
		return err
	}
	return m.void(ctx, earlier)
}

// Follow returns the request that a link leads to, and its User.
func (m *Manager) Follow(ctx context.Context, link string) (string, *Request, error) {
	return m.redeem(ctx, link, func(r *Request) error {
		if r.Link != link {
			return ErrNoTicket
		}
		return vault.ErrUnchanged
	})
}

// Take returns the request that a callback's state leads to, with its flow in
// progress and its User. Each state is good once, on whichever instance.
func (m *Manager) Take(ctx context.Context, state string) (string, *Request, error) {
	var taken Request
	user, _, err := m.redeem(ctx, state, func(r *Request) error {
		if r.State != state {
			return ErrNoTicket
		}
		taken = *r
		r.State, r.Pending = "", ""
		return nil
	})
	if err != nil {
		return "", nil, err
	}
	_ = m.void(ctx, state) // It leads nowhere now, and expires by itself.
	return user, &taken, nil
}

func (m *Manager) redeem(ctx context.Context, token string, change func(*Request) error) (string, *Request, error) {
	path, err := m.ticketPath(ctx, token)
	if err != nil {
		return "", nil, err
	}
	ticket, err := vault.Get[Ticket](ctx, path)
	if err != nil {
		return "", nil, err
	}
	if ticket == nil {
		return "", nil, ErrNoTicket
	}
	r, err := m.Change(ctx, ticket.User, ticket.ID, change)
	if errors.Is(err, vault.ErrNotFound) {
		err = ErrNoTicket
	}
	return ticket.User, r, err
}

// Resumable returns r's flow in progress if it is of this kind and has time left.
func (r *Request) Resumable(kind signin.Kind) *signin.Pending {
	if r.Pending == "" {
		return nil
	}
	pending, err := signin.ImportPending(session.NewSecret(r.Pending))
	if err != nil || pending.Kind() != kind || time.Now().After(pending.ExpiresAt()) {
		return nil
	}
	return pending
}
