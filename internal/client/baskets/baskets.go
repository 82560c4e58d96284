// Package baskets remembers a User's carts and checkouts, so that a model can know
// each by a handle. At the largest stores an ID holds the key to the payment page.
package baskets

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/poppy"
)

const (
	recordKind = "basket"
	// A User's newest baskets at each Company are kept, until they have had none there for this long.
	mostKept = 100
	keptFor  = 90 * 24 * time.Hour
	// MaxText bounds an ID, and a link that is kept.
	MaxText = 2048
)

// A Basket is a cart or a checkout. It is stored.
type Basket struct {
	// Kind is "cart" or "checkout".
	Kind string `json:"kind"`
	ID   string `json:"id"`
	// Link is its latest continue_url.
	Link string `json:"link,omitempty"`
	// Country is the one that it was last sent with. Some stores do not repeat it.
	Country string `json:"country,omitempty"`
	// CartID is the cart that a checkout was made from.
	CartID string `json:"cart_id,omitempty"`
	// OrderID is the order that a checkout became.
	OrderID string `json:"order_id,omitempty"`

	// Company is the domain. It is empty in an anonymous Session, which no other can continue.
	Company string `json:"company,omitempty"`
	// Contents says what it holds, and UpdatedAt since when.
	Contents  string    `json:"contents,omitempty"`
	UpdatedAt time.Time `json:"updated_at,omitzero"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// Ended means that it is cancelled, gone or Bought.
	Ended  bool `json:"ended,omitempty"`
	Bought bool `json:"bought,omitempty"`
}

// Handle returns the name that a model knows b by. It follows from the ID alone.
func (b Basket) Handle() string {
	sum := sha256.Sum256([]byte(b.ID))
	return fmt.Sprintf("%s_%x", b.Kind, sum[:6])
}

// A List holds baskets, oldest first.
type List []Basket

type record struct {
	Baskets List `json:"baskets"`
}

// Find returns the basket with that handle or ID.
func (l List) Find(name string) (Basket, bool) {
	i := slices.IndexFunc(l, func(b Basket) bool { return b.ID == name || b.Handle() == name })
	if i < 0 {
		return Basket{}, false
	}
	return l[i], true
}

// Open returns the baskets that can still be used, the latest first. A cart ends with the
// checkout that bought it, unless it has been changed since.
func (l List) Open() (open List) {
	for _, b := range slices.Backward(l) {
		bought := slices.ContainsFunc(l, func(c Basket) bool {
			return c.Bought && b.Kind != c.Kind && c.CartID == b.ID && !c.UpdatedAt.Before(b.UpdatedAt)
		})
		expired := !b.ExpiresAt.IsZero() && time.Now().After(b.ExpiresAt)
		if !b.Ended && !bought && !expired && !b.UpdatedAt.IsZero() {
			open = append(open, b)
		}
	}
	slices.SortStableFunc(open, func(a, b Basket) int { return b.UpdatedAt.Compare(a.UpdatedAt) })
	return open
}

// At returns the User's baskets at the Session's Company. A damaged record counts as
// none: it costs their handles, and must not stop the User from shopping.
func At(ctx context.Context, s *poppy.Session) (List, error) {
	r, err := vault.Get[record](ctx, hook.Of(s).SecretRecord(recordKind))
	if err != nil && !errors.Is(err, poppy.ErrDamaged) {
		return nil, err
	}
	return cmp.Or(r, &record{}).Baskets, nil
}

// Everywhere returns the User's baskets at all Companies.
func Everywhere(ctx context.Context, u *poppy.User) (all List, err error) {
	folder, err := hook.Of(u).SecretRecords(ctx, recordKind)
	if err != nil {
		return nil, err
	}
	for r, err := range vault.List[record](ctx, folder) {
		if err != nil && !errors.Is(err, poppy.ErrDamaged) {
			return nil, err
		}
		all = append(all, cmp.Or(r, &record{}).Baskets...)
	}
	return all, nil
}

// Note adds b, or brings it up to date. A Link, Country or CartID that b leaves empty stays as it was.
func Note(ctx context.Context, s *poppy.Session, b Basket) error {
	if len(b.Link) > MaxText {
		b.Link = ""
	}
	if !hook.Of(s).Spec().Anonymous {
		b.Company = s.Company().Domain
	}
	b.ExpiresAt = b.ExpiresAt.UTC()
	path := hook.Of(s).SecretRecord(recordKind)
	err := note(ctx, path, b)
	if errors.Is(err, poppy.ErrDamaged) && vault.Discard(ctx, path) == nil {
		return note(ctx, path, b)
	}
	return err
}

// End marks a basket that the Company no longer has.
func End(ctx context.Context, s *poppy.Session, kind, id string) error {
	known, err := At(ctx, s)
	i := slices.IndexFunc(known, func(b Basket) bool { return b.Kind == kind && b.ID == id })
	if i < 0 {
		return err
	}
	known[i].Ended = true
	return Note(ctx, s, known[i])
}

func note(ctx context.Context, path vault.Path, b Basket) error {
	_, err := vault.Update(ctx, path, func(r *record) (*record, time.Time, error) {
		known, next := cmp.Or(r, &record{}).Baskets, b
		i := slices.IndexFunc(known, func(k Basket) bool { return k.Kind == b.Kind && k.ID == b.ID })
		if i >= 0 {
			next.Link, next.Country = cmp.Or(b.Link, known[i].Link), cmp.Or(b.Country, known[i].Country)
			next.CartID, next.UpdatedAt = cmp.Or(b.CartID, known[i].CartID), known[i].UpdatedAt
			if next == known[i] {
				return nil, time.Time{}, vault.ErrUnchanged
			}
		}
		if i < 0 || next.Contents != known[i].Contents || next.Bought != known[i].Bought {
			next.UpdatedAt = time.Now()
		}
		if i >= 0 {
			known = slices.Delete(known, i, i+1)
		}
		known = append(known, next)
		return &record{known[max(0, len(known)-mostKept):]}, time.Now().Add(keptFor), nil
	})
	return err
}
