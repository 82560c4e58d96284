package ucp

import (
	"context"
	"errors"
	"time"

	"github.com/poppygo/poppy-go/internal/outcome"
)

// A LineItem is a line of a cart or a checkout. A request needs only Item.ID and
// Quantity: what the Company sets is left out when it is sent.
type LineItem struct {
	// ID is the line's own, which the Company gives it.
	ID       string  `json:"id,omitempty"`
	Item     Item    `json:"item"`
	Quantity int64   `json:"quantity"`
	Totals   []Total `json:"totals,omitempty"`
	Extra    Extra   `json:"-"`
}

// Line returns the line for a quantity of a [Variant].
func Line(variantID string, quantity int64) LineItem {
	return LineItem{Item: Item{ID: variantID}, Quantity: quantity}
}

// An Item is what a line is for.
type Item struct {
	// ID is a [Variant]'s, not a Product's.
	ID    string `json:"id"`
	Title string `json:"title,omitempty"`
	// Price is for one, in the minor unit of the resource's currency.
	Price    int64  `json:"price,omitempty"`
	Unit     *Unit  `json:"quantity_unit,omitempty"`
	ImageURL string `json:"image_url,omitempty"`
	Extra    Extra  `json:"-"`
}

// A Buyer is the User, as far as the Company needs to know them.
type Buyer struct {
	FirstName string `json:"first_name,omitempty"`
	LastName  string `json:"last_name,omitempty"`
	Email     string `json:"email,omitempty"`
	// Phone is in E.164 form.
	Phone string `json:"phone_number,omitempty"`
	Extra Extra  `json:"-"`
}

// Discounts are the codes that were entered, and what the Company took off.
type Discounts struct {
	Codes   []string          `json:"codes,omitzero"`
	Applied []AppliedDiscount `json:"applied,omitempty"`
	Extra   Extra             `json:"-"`
}

// An AppliedDiscount is a reduction that the totals include.
type AppliedDiscount struct {
	// Code is empty for one that the Company applied by itself.
	Code   string `json:"code,omitempty"`
	Title  string `json:"title"`
	Amount int64  `json:"amount"`
}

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
	c.ContinueURL = a.ContinueURL
	delete(c.Extra, "ucp")
	return nil
}

// CreateCart starts a cart.
func (c *Client) CreateCart(ctx context.Context, req CartRequest) (*Cart, error) {
	payload, err := c.payload(opCreateCart, req, req.LineItems, req.Discounts)
	if err != nil {
		return nil, err
	}
	return c.cart(ctx, call{operation: opCreateCart, payload: payload})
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
	var req CartRequest
	if err = editable(current, &req); err == nil {
		err = change(&req)
	}
	if err != nil {
		return nil, outcome.NotPerformed(err)
	}
	payload, err := c.payload(opUpdateCart, req, req.LineItems, req.Discounts)
	if err != nil {
		return nil, err
	}
	return c.cart(ctx, call{operation: opUpdateCart, id: id, payload: payload})
}

// CancelCart ends a cart, and returns it as it last was.
func (c *Client) CancelCart(ctx context.Context, id string) (*Cart, error) {
	return c.cart(ctx, call{operation: opCancelCart, id: id})
}

func (c *Client) cart(ctx context.Context, call call) (*Cart, error) {
	if call.operation != opCreateCart {
		if err := c.checkOwned(ctx, kindCart, call.id); err != nil {
			return nil, err
		}
	}
	cart, err := fetch[Cart](ctx, c, call)
	if cart != nil && cart.ID != call.id {
		if err := c.remember(ctx, kindCart, cart.ID); err != nil {
			return nil, err
		}
	}
	return cart, err
}
