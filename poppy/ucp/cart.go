package ucp

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/poppygo/poppy-go/internal/client/baskets"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
)

// A CartRequest is all of a cart that the agent sets.
type CartRequest struct {
	LineItems []LineItem `json:"line_items"`
	Buyer     *Buyer     `json:"buyer,omitempty"`
	Context   *Context   `json:"context,omitempty"`
	Discounts *Discounts `json:"discounts,omitempty"`
	Extra     Extra      `json:"-"`
}

// A Cart holds what the User means to buy. Its totals are estimates. It need
// not be the cart that the Company's website or agent sees (UCP §8).
type Cart struct {
	ID        string     `json:"id"`
	LineItems []LineItem `json:"line_items"`
	Buyer     *Buyer     `json:"buyer,omitempty"`
	Context   *Context   `json:"context,omitempty"`
	Discounts *Discounts `json:"discounts,omitempty"`
	Currency  string     `json:"currency"`
	Totals    []Total    `json:"totals"`
	Messages  []Message  `json:"messages,omitempty"`
	Links     []Link     `json:"links,omitempty"`
	Policies  []Policy   `json:"policies,omitempty"`
	// ContinueURL is for [Client.Handoff]. It is empty unless it is HTTPS.
	ContinueURL string    `json:"continue_url,omitempty"`
	ExpiresAt   time.Time `json:"expires_at,omitzero"`
	Extra       Extra     `json:"-"`
}

func (c *Cart) finish(a *answer) error {
	if c.ID == "" || c.Currency == "" {
		return errors.New(`the cart lacks its "id" or its "currency"`)
	}
	if len(c.ID) > baskets.MaxText {
		return errLongID
	}
	c.ContinueURL = a.ContinueURL
	delete(c.Extra, "ucp")
	return nil
}

// CreateCart starts a cart.
func (c *Client) CreateCart(ctx context.Context, req CartRequest) (*Cart, error) {
	return c.writeCart(ctx, call{operation: opCreateCart}, req)
}

// Cart reads a cart.
func (c *Client) Cart(ctx context.Context, id string) (*Cart, error) {
	return c.cart(ctx, call{operation: opGetCart, id: id})
}

// UpdateCart reads a cart, lets change edit it, and sends it back whole, as UCP
// requires. What change leaves alone is kept, even where this package has no
// field for it. If change fails, nothing is sent.
func (c *Client) UpdateCart(ctx context.Context, id string, change func(*CartRequest) error) (*Cart, error) {
	current, err := c.Cart(ctx, id)
	if current == nil {
		return nil, outcome.NotPerformed(err)
	}
	req, err := edit(current, change)
	if err != nil {
		return nil, err
	}
	if req.Buyer, err = req.Buyer.withConsentOf(current.Buyer); err != nil {
		return nil, c.invalid(opUpdateCart, "%v", err)
	}
	return c.writeCart(ctx, call{operation: opUpdateCart, id: id}, req)
}

// CancelCart ends a cart, and returns it as it last was.
func (c *Client) CancelCart(ctx context.Context, id string) (*Cart, error) {
	return c.cart(ctx, call{operation: opCancelCart, id: id})
}

func (c *Client) writeCart(ctx context.Context, call call, req CartRequest) (_ *Cart, err error) {
	req.Buyer = req.Buyer.forRequest(c.latest.Load().edition)
	if req.Context, err = c.withCountry(ctx, req.Context, nil, call.id); err != nil {
		return nil, err
	}
	if call.payload, err = c.payload(call.operation, req, req.LineItems, req.Discounts); err != nil {
		return nil, err
	}
	cart, err := c.cart(ctx, call)
	if cart == nil {
		return nil, err
	}
	if country := c.countryToTry(ctx, filling{req.Context, req.LineItems, cart.LineItems, cart.Messages, cart.Currency}); country != "" {
		req.Context = req.Context.in(country)
		return c.writeCart(ctx, call, req)
	}
	cart.Context = cmp.Or(cart.Context, req.Context)
	return cart, err
}

func (c *Client) cart(ctx context.Context, call call) (*Cart, error) {
	if call.operation != opCreateCart {
		if err := c.checkOwned(ctx, kindCart, call.id); err != nil {
			return nil, err
		}
	}
	cart, err := fetch[Cart](ctx, c, call)
	if cart == nil {
		c.noteGone(ctx, call, err)
		return nil, err
	}
	basket := baskets.Basket{
		ID: cart.ID, Link: cart.ContinueURL, Contents: c.contents(ctx, cart.LineItems, cart.Totals, cart.Currency),
		ExpiresAt: cart.ExpiresAt, Ended: call.operation == opCancelCart,
	}
	if err := c.rememberBasket(ctx, call, kindCart, basket); err != nil {
		return nil, err
	}
	return cart, err
}
