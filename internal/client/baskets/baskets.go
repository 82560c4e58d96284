// Package baskets remembers a User's carts and checkouts, so that a model can know
// each by a handle. At the largest stores an ID holds the key to the payment page.
package baskets

import (
	"cmp"
	"context"
	"crypto/sha256"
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

// At returns the User's baskets at the Session's Company.
func At(ctx context.Context, s *poppy.Session) (List, error) {
	r, err := vault.Get[record](ctx, hook.Of(s).SecretRecord(recordKind))
	if r == nil {
		return nil, err
	}
	return r.Baskets, nil
}

// Everywhere returns the User's baskets at all Companies.
func Everywhere(ctx context.Context, u *poppy.User) (all List, err error) {
	folder, err := hook.Of(u).SecretRecords(ctx, recordKind)
	if err != nil {
		return nil, err
	}
	records, err := vault.Collect(vault.List[record](ctx, folder))
	for _, r := range records {
		all = append(all, r.Baskets...)
	}
	return all, err
}

// Note adds b, or brings it up to date. What b leaves empty stays as it was.
func Note(ctx context.Context, s *poppy.Session, b Basket) error {
	if len(b.Link) > MaxText {
		b.Link = ""
	}
	_, err := vault.Update(ctx, hook.Of(s).SecretRecord(recordKind), func(r *record) (*record, time.Time, error) {
		known, next := cmp.Or(r, &record{}).Baskets, b
		i := slices.IndexFunc(known, func(k Basket) bool { return k.Kind == b.Kind && k.ID == b.ID })
		if i >= 0 {
			next.Link, next.Country = cmp.Or(b.Link, known[i].Link), cmp.Or(b.Country, known[i].Country)
			if next == known[i] {
				return nil, time.Time{}, vault.ErrUnchanged
			}
			known = slices.Delete(known, i, i+1)
		}
		known = append(known, next)
		return &record{known[max(0, len(known)-mostKept):]}, time.Now().Add(keptFor), nil
	})
	return err
}
