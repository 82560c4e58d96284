package ucp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/client/baskets"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/money"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/poppy"
)

// Saved is a cart or a checkout, as it was last seen.
type Saved struct {
	// Kind is "cart" or "checkout".
	Kind string `json:"kind"`
	// ID is for [Client.Cart] or [Client.Checkout]. It can be all that guards the
	// payment page, so a model gets the Handle, which the tools take in its place.
	ID     string `json:"id"`
	Handle string `json:"handle"`
	// Company is the domain.
	Company string `json:"company"`
	// Contents is one line of the Company's words, with the items and the total.
	Contents  string    `json:"contents"`
	UpdatedAt time.Time `json:"updated_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// List yields a User's open carts and checkouts at all Companies, the latest first,
// but for those of anonymous Sessions. It contacts no Company, so a checkout that was
// paid on a Company's page is among them until it is read.
func List(ctx context.Context, user *poppy.User) iter.Seq2[Saved, error] {
	return func(yield func(Saved, error) bool) {
		all, err := baskets.Everywhere(ctx, user)
		if err != nil {
			yield(Saved{}, fmt.Errorf("listing carts and checkouts: %w", err))
			return
		}
		for _, b := range all.Open() {
			if b.Company != "" && !yield(Saved{b.Kind, b.ID, b.Handle(), b.Company, b.Contents, b.UpdatedAt, b.ExpiresAt}, nil) {
				return
			}
		}
	}
}

const (
	listedLines = 5
	maxTitle    = 80
)

// contents returns what tells one basket from another. Secrets go before the cut, which could hide one from view.
func (c *Client) contents(ctx context.Context, lines []LineItem, totals []Total, currency string) string {
	var parts []string
	for _, line := range lines[:min(len(lines), listedLines)] {
		count := money.Decimal(line.Quantity, min(cmp.Or(line.Item.Unit, &Unit{}).Scale, maxScale))
		title := c.session.Redact(ctx, plaintext.Line(cmp.Or(line.Item.Title, line.Item.ID)))
		parts = append(parts, count+" × "+plaintext.Shorten(title, maxTitle))
	}
	if len(lines) > listedLines {
		parts = append(parts, fmt.Sprintf("%d more", len(lines)-listedLines))
	}
	text := cmp.Or(strings.Join(parts, ", "), "empty")
	for _, total := range totals {
		if total.Type == totalType {
			return text + "; total " + Money{Amount: total.Amount, Currency: plaintext.Shorten(currency, 8)}.String()
		}
	}
	return text
}

func isGone(err error) bool {
	business, _ := errors.AsType[*Error](err)
	protocol, _ := errors.AsType[*ProtocolError](err)
	return business != nil && business.Has("not_found") || protocol != nil && (protocol.Status == http.StatusNotFound || protocol.Status == http.StatusGone)
}

// noteGone takes a basket off the list if err says that the Company no longer has it.
func (c *Client) noteGone(ctx context.Context, call call, err error) {
	if !isGone(err) || call.id == "" || call.payload != nil { // With a payload, it may be an item that was not found.
		return
	}
	if err := baskets.End(ctx, c.session, call.basketKind(), call.id); err != nil {
		hook.Of(c.session).Logger().WarnContext(ctx, "the end of a "+call.basketKind()+" was not saved", "company", c.domain(), "error", err)
	}
}
