package approvals

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/operations"
)

// A Cap bounds what a User's approvals cost within any Period. The zero Cap is none.
type Cap struct {
	Max      int64
	Currency string
	Period   time.Duration
	// Cost returns what a decided entry costs in Currency, if that is known.
	Cost func(context.Context, *Entry) (amount int64, known bool, err error)
}

// spending is one record for each User, so that one swap tests and takes room under the cap.
type spending struct {
	Reservations []reservation `json:"reservations"`
}

// A reservation is made by one attempt, which alone can take it back while its entry is open.
type reservation struct {
	Entry    string    `json:"entry"`
	Holder   string    `json:"holder"`
	At       time.Time `json:"at"`
	Amount   int64     `json:"amount"`
	Currency string    `json:"currency"`
}

func (l *Ledger) spendingPath() vault.Path { return l.folder.Kind("spending") }

// total counts each entry once, however many attempts have reserved for it.
func (s *spending) total(currency string) (total int64) {
	counted := map[string]int64{}
	for _, r := range s.Reservations {
		if more := r.Amount - counted[r.Entry]; r.Currency == currency && more > 0 {
			counted[r.Entry] = r.Amount
			total += min(more, math.MaxInt64-total)
		}
	}
	return total
}

// review drops the reservations that count no longer. It reads the entries of those that
// are past the period, as a doubt outlasts that, and if all is set of those that a crash may have left.
func (l *Ledger) review(ctx context.Context, s *spending, period time.Duration, all bool) error {
	var kept []reservation
	for _, r := range s.Reservations {
		if !all && time.Since(r.At) < period {
			kept = append(kept, r)
			continue
		}
		e, err := l.lookup(ctx, r.Entry)
		switch {
		case err != nil && !vault.Unreadable(err):
			return err
		case e == nil:
		case e.Outcome == operations.NotPerformed:
			continue
		case e.SettledAt.After(r.At):
			r.At = e.SettledAt
		}
		if time.Since(r.At) < period || e != nil && e.Open() {
			kept = append(kept, r)
		}
	}
	s.Reservations = kept
	return nil
}

// Spent returns how much of c is used, approvals in doubt included.
func (l *Ledger) Spent(ctx context.Context, c Cap) (int64, error) {
	s, err := vault.Get[spending](ctx, l.spendingPath())
	if s == nil {
		return 0, err
	}
	err = l.review(ctx, s, c.Period, false)
	return s.total(c.Currency), err
}

// reserve takes e's cost from the User's cap before anything is sent, or returns a [*refusal].
func (t *sendAttempt) reserve(ctx context.Context, e *Entry) error {
	if t.Cap == nil {
		return nil
	}
	c, err := t.Cap(ctx, t.user)
	if err != nil || c.Currency == "" {
		return err
	}
	amount, known, err := c.Cost(ctx, e)
	switch {
	case err != nil:
		return err
	case !known || amount < 0:
		return &refusal{reason: CostUnknown}
	case amount == 0:
		return nil
	}
	t.reservedAs = t.holder.NewLease().Holder
	ours := reservation{Entry: e.ID, Holder: t.reservedAs, At: time.Now(), Amount: amount, Currency: c.Currency}
	_, err = vault.Update(ctx, t.spendingPath(), func(s *spending) (*spending, time.Time, error) {
		if s == nil {
			s = &spending{}
		}
		s.Reservations = append(s.Reservations, ours)
		for _, all := range []bool{false, true} {
			if err := t.review(ctx, s, c.Period, all); err != nil {
				return nil, time.Time{}, err
			}
			if s.total(c.Currency) <= min(c.Max, math.MaxInt64-1) {
				return s, time.Time{}, nil
			}
		}
		return nil, time.Time{}, &refusal{reason: OverCap}
	})
	if _, refused := errors.AsType[*refusal](err); refused {
		t.reservedAs = ""
	}
	return err
}

// releaseUnspent takes back the attempt's reservation if its entry, which may be nil, still waits.
func (t *sendAttempt) releaseUnspent(ctx context.Context, e *Entry) {
	if t.reservedAs == "" || e == nil || e.Outcome != operations.Pending {
		return
	}
	// If this fails, the room comes back when the entry ends.
	_ = t.unreserve(ctx, func(r reservation) bool { return r.Holder == t.reservedAs })
}

func (l *Ledger) unreserve(ctx context.Context, matches func(reservation) bool) error {
	_, err := vault.Update(ctx, l.spendingPath(), func(s *spending) (*spending, time.Time, error) {
		if s == nil || !slices.ContainsFunc(s.Reservations, matches) {
			return nil, time.Time{}, vault.ErrUnchanged
		}
		s.Reservations = slices.DeleteFunc(s.Reservations, matches)
		return s, time.Time{}, nil
	})
	return err
}
