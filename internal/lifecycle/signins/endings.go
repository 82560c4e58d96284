package signins

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/jobs"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

const (
	// endedKept is how long a request is remembered once it has ended.
	endedKept = 7 * 24 * time.Hour
	// maxDeclines bounds those that one request remembers.
	maxDeclines = 16
)

// An Ending says how a request came to an end.
type Ending string

// The endings. A request that was Declined can still be finished.
const (
	Done      Ending = "done"
	Declined  Ending = "declined"
	Cancelled Ending = "cancelled"
	Expired   Ending = "expired"
)

// Declined reports whether the User's last word on r was no.
func (r *Request) Declined() bool { return len(r.Declines) > r.Asks }

func (r *Request) mark() jobs.Mark {
	return jobs.Mark{Subject: jobs.Subject{Kind: jobs.SignIn, ID: r.ID}, Until: r.ExpiresAt}
}

func (r *record) noteEnded(q Request) {
	q.Link, q.State, q.Pending, q.Lease = "", "", "", nil
	r.Ended = append(r.Ended, &q)
}

// holding returns r with requests, as [vault.Update] takes it. It remembers twice as
// many that have ended as may be open.
func (r *record) holding(requests []*Request, maxOpen int) (*record, time.Time, error) {
	r.Requests = nil
	var last time.Time
	for _, q := range requests {
		if q.Ending != "" {
			r.noteEnded(*q)
			continue
		}
		r.Requests = append(r.Requests, q)
		if q.ExpiresAt.After(last) {
			last = q.ExpiresAt
		}
	}
	r.Ended = slices.DeleteFunc(r.Ended[max(len(r.Ended)-2*maxOpen, 0):], func(q *Request) bool { return time.Since(q.EndedAt) > endedKept })
	if len(r.Requests) == 0 {
		last = time.Now()
	}
	return r, last.Add(endedKept), nil
}

// End ends the requests that match, voids their tickets, and counts them.
func (m *Manager) End(ctx context.Context, user string, ending Ending, matches func(*Request) bool) (int, error) {
	folder, err := m.Vault.Known(ctx, user)
	if err != nil {
		return 0, err
	}
	var ended []*Request
	var announced []jobs.Announcement
	err = m.update(vault.Bind(ctx, folder), user, func(requests []*Request) ([]*Request, error) {
		ended = slices.DeleteFunc(slices.Clone(requests), func(r *Request) bool { return !matches(r) || ending == Declined && r.Declined() })
		if len(ended) == 0 {
			return nil, vault.ErrUnchanged
		}
		announced = make([]jobs.Announcement, len(ended))
		for i, r := range ended {
			if err := announced[i].Before(ctx, folder, r.mark()); err != nil {
				return nil, err
			}
			switch {
			case ending != Declined:
				r.Ending, r.EndedAt = ending, time.Now()
			case len(r.Declines) < maxDeclines:
				r.Declines = append(r.Declines, time.Now())
			default:
				r.Ending, r.EndedAt = Declined, time.Now()
			}
		}
		return requests, nil
	})
	if err != nil {
		return 0, err
	}
	for i, r := range ended {
		announced[i].After(ctx, folder)
		if r.Ending != "" {
			err = errors.Join(err, m.void(ctx, r.Link), m.void(ctx, r.State))
		}
	}
	return len(ended), err
}

// Find returns a request that waits or has lately ended, or nil. It stores an expiry,
// so that no instance with a slower clock can finish what has been reported as expired.
func (m *Manager) Find(ctx context.Context, user, id string) (found *Request, err error) {
	path, err := m.path(ctx, user)
	if err != nil {
		return nil, err
	}
	_, err = vault.Update(ctx, path, func(r *record) (*record, time.Time, error) {
		found = nil
		if r == nil {
			return nil, time.Time{}, vault.ErrUnchanged
		}
		stored := len(r.Requests)
		live := r.live()
		for _, q := range slices.Concat(live, r.Ended) {
			if q.ID == id {
				found = q
			}
		}
		if len(live) == stored {
			return nil, time.Time{}, vault.ErrUnchanged
		}
		return r.holding(live, m.MaxOpen)
	})
	return found, err
}

// TicketHolders yields the User of each ticket.
func (m *Manager) TicketHolders(ctx context.Context) iter.Seq2[string, error] {
	return m.Vault.NamedIn(ctx, "ticket")
}
