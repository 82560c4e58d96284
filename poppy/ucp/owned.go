package ucp

import (
	"context"
	"fmt"
	"time"

	"github.com/poppygo/poppy-go/internal/client/baskets"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy"
)

// A kind is a sort of resource whose IDs belong to one User (UCP §8).
type kind string

const (
	kindCart         kind = "cart"
	kindCheckout     kind = "checkout"
	kindOrder        kind = "order"
	kindConversation kind = "conversation"
)

// ownedFor is how long an ID is remembered: long enough to look up a late return.
const ownedFor = 400 * 24 * time.Hour

// An ownership notes that the User was given an ID. The ID, which can be all
// that guards a cart, is only in the record's keyed name.
type ownership struct {
	Company string    `json:"company"`
	Kind    kind      `json:"kind"`
	Since   time.Time `json:"since"`
	// Seen is the digest of an order as a caller last read it, or [seenPlaced].
	Seen string `json:"seen,omitempty"`
}

func (c *Client) ownerships() poppy.Records[ownership] {
	return poppy.RecordsOf[ownership](c.session, name)
}

func (k kind) recordName(id string) string { return string(k) + " " + id }

func (c *Client) remember(ctx context.Context, k kind, id string) error {
	_, err := c.ownerships().Update(ctx, k.recordName(id), func(known *ownership) (*ownership, time.Time, error) {
		if known != nil {
			return nil, time.Time{}, poppy.ErrUnchanged
		}
		return &ownership{Company: c.domain(), Kind: k, Since: time.Now()}, time.Now().Add(ownedFor), nil
	})
	if err != nil {
		return problem.Errorf(c.domain(), "saving the ID of a %s at %s: %w", k, c.domain(), err)
	}
	return nil
}

var errLongID = fmt.Errorf(`its "id" is longer than %d bytes`, baskets.MaxText)

// rememberBasket notes the cart or the checkout that answered a call. Only for a new
// one does a failure count: any other call has had its effect, and the next notes it again.
func (c *Client) rememberBasket(ctx context.Context, call call, k kind, b baskets.Basket) error {
	payload, _ := call.payload.(object)
	b.CartID, _ = payload["cart_id"].(string)
	b.Kind, b.Country = string(k), countryIn(call.payload)
	err := baskets.Note(ctx, c.session, b)
	switch {
	case b.ID == call.id && err != nil:
		hook.Of(c.session).Logger().WarnContext(ctx, "a change to a "+string(k)+" was not saved", "company", c.domain(), "error", err)
	case b.ID == call.id:
	case err != nil:
		return problem.Errorf(c.domain(), "saving the ID of a %s at %s: %w", k, c.domain(), err)
	default:
		return c.remember(ctx, k, b.ID)
	}
	return nil
}

// checkOwned fails unless the User was given the ID.
func (c *Client) checkOwned(ctx context.Context, k kind, id string) error {
	known, err := c.ownerships().Get(ctx, k.recordName(id))
	switch {
	case err != nil:
		return outcome.NotPerformed(err)
	case known == nil:
		return outcome.NotPerformed(problem.Errorf(c.domain(), "that %s is %w among this User's at %s: use an ID that an earlier call returned", k, poppy.ErrNotFound, c.domain()))
	}
	return nil
}
