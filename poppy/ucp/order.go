package ucp

import (
	"context"
	"errors"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/poppy"
)

// An Order is a purchase that was made, and what has happened to it since.
type Order struct {
	ID         string `json:"id"`
	Label      string `json:"label,omitempty"`
	CheckoutID string `json:"checkout_id,omitempty"`
	// PermalinkURL is the order's page. It is empty unless it is HTTPS.
	PermalinkURL string           `json:"permalink_url,omitempty"`
	LineItems    []OrderLine      `json:"line_items"`
	Fulfillment  OrderFulfillment `json:"fulfillment,omitzero"`
	// Adjustments are refunds, returns and the like.
	Adjustments []Adjustment `json:"adjustments,omitempty"`
	Currency    string       `json:"currency"`
	Totals      []Total      `json:"totals"`
	Messages    []Message    `json:"messages,omitempty"`
	Policies    []Policy     `json:"policies,omitempty"`
	Extra       Extra        `json:"-"`
}

// An OrderLine is a line of an [Order].
type OrderLine struct {
	ID       string        `json:"id"`
	Item     Item          `json:"item"`
	Quantity OrderQuantity `json:"quantity"`
	Totals   []Total       `json:"totals,omitempty"`
	// Status is "processing", "partial", "fulfilled" or "removed".
	Status string `json:"status"`
}

// An OrderQuantity says how many are on order, and how many of those were sent.
type OrderQuantity struct {
	Total     int64 `json:"total"`
	Fulfilled int64 `json:"fulfilled"`
}

// OrderFulfillment is what was promised, and what has happened.
type OrderFulfillment struct {
	Expectations []Expectation      `json:"expectations,omitempty"`
	Events       []FulfillmentEvent `json:"events,omitempty"`
}

// An Expectation is a promise of delivery.
type Expectation struct {
	ID          string  `json:"id"`
	MethodType  string  `json:"method_type"`
	Destination Address `json:"destination"`
	Description string  `json:"description,omitempty"`
}

// A FulfillmentEvent is a step on the way, such as "shipped" or "delivered".
type FulfillmentEvent struct {
	ID             string    `json:"id"`
	Type           string    `json:"type"`
	OccurredAt     time.Time `json:"occurred_at"`
	Description    string    `json:"description,omitempty"`
	Carrier        string    `json:"carrier,omitempty"`
	TrackingNumber string    `json:"tracking_number,omitempty"`
	TrackingURL    string    `json:"tracking_url,omitempty"`
}

// An Adjustment is a change to an order after it was placed.
type Adjustment struct {
	ID          string    `json:"id"`
	Type        string    `json:"type"`
	Status      string    `json:"status"`
	OccurredAt  time.Time `json:"occurred_at"`
	Description string    `json:"description,omitempty"`
	Totals      []Total   `json:"totals,omitempty"`
}

func (o *Order) finish(*answer) error {
	if o.ID == "" {
		return errors.New(`the order has no "id"`)
	}
	o.PermalinkURL = httpsOnly(o.PermalinkURL)
	delete(o.Extra, "ucp")
	return nil
}

// Order reads an order that came of one of the User's checkouts. While the User
// is signed in it reads any other too, as the Company then knows whose it is.
func (c *Client) Order(ctx context.Context, id string) (*Order, error) {
	if id == "" {
		return nil, c.invalid(opGetOrder, "id is empty")
	}
	stamp, err := hook.Of(c.session).Stamp(ctx)
	if err != nil {
		return nil, err
	}
	if stamp == "" {
		if err = c.checkOwned(ctx, kindOrder, id); errors.Is(err, poppy.ErrNotFound) {
			err = c.signInFor(ctx, opGetOrder, err)
		}
		if err != nil {
			return nil, err
		}
	}
	order, err := fetch[Order](ctx, c, call{operation: opGetOrder, id: id})
	if order != nil {
		c.noteOrder(ctx, id, order)
	}
	return order, err
}

// signInFor asks for the sign-in that an operation takes, or returns otherwise
// if the Company links no identities.
func (c *Client) signInFor(ctx context.Context, op *operation, otherwise error) error {
	a := c.latest.Load()
	if err := c.need(a, op.capability); err != nil {
		return err
	}
	if !a.has(CapabilityIdentity) || c.session.Company().Issuer == nil {
		return otherwise
	}
	to := a.services[serviceOf(op.capability)]
	endpoint, err := to.destination()
	if err != nil {
		return err
	}
	return hook.Of(c.session).RequireSignIn(ctx, to.endpoint, a.scopesFor(op.capability), false, pipeline.Options{Endpoint: endpoint})
}
