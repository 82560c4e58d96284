package ucp

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/client/baskets"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
)

// A Status says what a checkout needs next.
type Status string

// The statuses of a [Checkout].
const (
	// StatusIncomplete needs an update, as the messages say.
	StatusIncomplete Status = "incomplete"
	// StatusRequiresEscalation needs the User at the Company's page: see [Client.Handoff].
	StatusRequiresEscalation Status = "requires_escalation"
	// StatusReadyForComplete can be shown to the User, for [Client.Complete].
	StatusReadyForComplete Status = "ready_for_complete"
	// StatusCompleteInProgress means that the Company is placing the order.
	StatusCompleteInProgress Status = "complete_in_progress"
	// StatusCompleted means that the order is placed.
	StatusCompleted Status = "completed"
	// StatusCanceled means that the checkout was cancelled, or has expired.
	StatusCanceled Status = "canceled"
)

// paying reports whether the order is placed, or is being placed.
func (s Status) paying() bool { return s == StatusCompleteInProgress || s == StatusCompleted }

// A CheckoutRequest is all of a checkout that the agent sets, but for payment.
type CheckoutRequest struct {
	// CartID starts the checkout from a cart, in place of LineItems.
	CartID      string       `json:"cart_id,omitempty"`
	LineItems   []LineItem   `json:"line_items,omitempty"`
	Buyer       *Buyer       `json:"buyer,omitempty"`
	Context     *Context     `json:"context,omitempty"`
	Fulfillment *Fulfillment `json:"fulfillment,omitempty"`
	Discounts   *Discounts   `json:"discounts,omitempty"`
	Extra       Extra        `json:"-"`
}

// A Checkout is a purchase in the making. It never holds a payment credential.
type Checkout struct {
	ID          string       `json:"id"`
	Status      Status       `json:"status"`
	LineItems   []LineItem   `json:"line_items"`
	Buyer       *Buyer       `json:"buyer,omitempty"`
	Context     *Context     `json:"context,omitempty"`
	Fulfillment *Fulfillment `json:"fulfillment,omitempty"`
	Discounts   *Discounts   `json:"discounts,omitempty"`
	Currency    string       `json:"currency"`
	Totals      []Total      `json:"totals"`
	Messages    []Message    `json:"messages,omitempty"`
	Links       []Link       `json:"links,omitempty"`
	Policies    []Policy     `json:"policies,omitempty"`
	// PaymentHandlers are the ways in which this checkout can be paid.
	PaymentHandlers []PaymentHandler `json:"payment_handlers,omitempty"`
	// ContinueURL is for [Client.Handoff]. It is empty unless it is HTTPS.
	ContinueURL string    `json:"continue_url,omitempty"`
	ExpiresAt   time.Time `json:"expires_at,omitzero"`
	// Order is set once the checkout is completed.
	Order *OrderConfirmation `json:"order,omitempty"`
	Extra Extra              `json:"-"`
}

// An OrderConfirmation names the order that a checkout became.
type OrderConfirmation struct {
	ID    string `json:"id"`
	Label string `json:"label,omitempty"`
	// PermalinkURL is the order's page. It is empty unless it is HTTPS.
	PermalinkURL string `json:"permalink_url,omitempty"`
}

func (c *Checkout) finish(a *answer) error {
	if c.ID == "" || c.Status == "" || c.Currency == "" {
		return errors.New(`the checkout lacks its "id", its "status" or its "currency"`)
	}
	if len(c.ID) > baskets.MaxText {
		return errLongID
	}
	c.ContinueURL, c.PaymentHandlers = a.ContinueURL, nil
	for _, key := range slices.Sorted(maps.Keys(a.UCP.Handlers)) {
		for _, h := range a.UCP.Handlers[key] {
			h.Name = key
			c.PaymentHandlers = append(c.PaymentHandlers, h)
		}
	}
	if c.Order != nil {
		c.Order.PermalinkURL = httpsOnly(c.Order.PermalinkURL)
	}
	delete(c.Extra, "ucp")
	return nil
}

// CreateCheckout starts a checkout, from a cart or from line items. It buys
// nothing. While details are missing, the checkout comes with an [*Error] that
// names them, unless it is to be handed off anyway. If the Company gives this agent no
// checkout, the error matches [ErrNotOffered]: hand off a cart instead.
func (c *Client) CreateCheckout(ctx context.Context, req CheckoutRequest) (*Checkout, error) {
	switch {
	case req.CartID != "":
		if err := c.checkOwned(ctx, kindCart, req.CartID); err != nil {
			return nil, err
		}
	case len(req.LineItems) == 0:
		return nil, c.invalid(opCreateCheckout, "it has neither a cart_id nor line_items")
	}
	checkout, err := c.writeCheckout(ctx, call{operation: opCreateCheckout}, req)
	c.watchCheckout(ctx, checkout)
	return checkout, err
}

// Checkout reads a checkout. That is how to learn the outcome of a hand-off.
func (c *Client) Checkout(ctx context.Context, id string) (*Checkout, error) {
	checkout, err := c.checkout(ctx, call{operation: opGetCheckout, id: id})
	c.watchCheckout(ctx, checkout)
	return checkout, err
}

// UpdateCheckout is [Client.UpdateCart] for a checkout. One that is being
// completed, or is over, gets a [*CheckoutError] and is left alone.
func (c *Client) UpdateCheckout(ctx context.Context, id string, change func(*CheckoutRequest) error) (*Checkout, error) {
	current, err := c.Checkout(ctx, id)
	if current == nil {
		return nil, outcome.NotPerformed(err)
	}
	if current.Status.paying() || current.Status == StatusCanceled {
		return current, outcome.NotPerformed(&CheckoutError{Company: c.domain(), Checkout: current})
	}
	req, err := edit(current, change)
	if err != nil {
		return nil, err
	}
	if req.Buyer, err = req.Buyer.withConsentOf(current.Buyer); err != nil {
		return nil, c.invalid(opUpdateCheckout, "%v", err)
	}
	return c.writeCheckout(ctx, call{operation: opUpdateCheckout, id: id}, req)
}

// CancelCheckout ends a checkout that has not been completed.
func (c *Client) CancelCheckout(ctx context.Context, id string) (*Checkout, error) {
	return c.checkout(ctx, call{operation: opCancelCheckout, id: id})
}

func (c *Client) writeCheckout(ctx context.Context, call call, req CheckoutRequest) (_ *Checkout, err error) {
	if req.Fulfillment != nil && len(req.Fulfillment.Methods) > 0 {
		if err := c.need(c.latest.Load(), CapabilityFulfillment); err != nil {
			return nil, err
		}
		req.Fulfillment = req.Fulfillment.filledIn(req.LineItems)
	}
	req.Buyer = req.Buyer.forRequest(c.latest.Load().edition)
	if req.Context, err = c.withCountry(ctx, req.Context, req.Fulfillment, cmp.Or(call.id, req.CartID)); err != nil {
		return nil, err
	}
	if call.payload, err = c.payload(call.operation, req, req.LineItems, req.Discounts); err != nil {
		return nil, err
	}
	checkout, err := c.checkout(ctx, call)
	if checkout == nil {
		return nil, err
	}
	if country := c.countryToTry(ctx, filling{req.Context, req.LineItems, checkout.LineItems, checkout.Messages, checkout.Currency}); country != "" {
		req.Context = req.Context.in(country)
		return c.writeCheckout(ctx, call, req)
	}
	checkout.Context = cmp.Or(checkout.Context, req.Context)
	return checkout, err
}

func (c *Client) checkout(ctx context.Context, call call) (*Checkout, error) {
	if call.operation != opCreateCheckout {
		if err := c.checkOwned(ctx, kindCheckout, call.id); err != nil {
			return nil, err
		}
	}
	checkout, err := fetch[Checkout](ctx, c, call)
	switch {
	case checkout == nil:
		c.noteGone(ctx, call, err)
		return nil, err
	case call.operation != opCreateCheckout && checkout.ID != call.id:
		return nil, c.malformed(call.operation, errors.New("it is about another checkout"))
	}
	basket := baskets.Basket{
		ID: checkout.ID, Link: checkout.ContinueURL, Contents: c.contents(ctx, checkout.LineItems, checkout.Totals, checkout.Currency),
		ExpiresAt: checkout.ExpiresAt, Ended: checkout.Status.paying() || checkout.Status == StatusCanceled, Bought: checkout.Status.paying(),
	}
	if checkout.Order != nil && len(checkout.Order.ID) <= baskets.MaxText {
		basket.OrderID = checkout.Order.ID
	}
	if err := c.rememberBasket(ctx, call, kindCheckout, basket); err != nil {
		return nil, err
	}
	if checkout.Order != nil {
		c.notePlaced(ctx, checkout.Order.ID)
	}
	return checkout, err
}
