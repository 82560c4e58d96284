package ucp

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/client/baskets"
	"github.com/poppygo/poppy-go/internal/client/watching"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/poppy"
)

// The shortest intervals between polls, and how long they go on.
const (
	checkoutPace, checkoutWatchedFor = 10 * time.Second, 24 * time.Hour
	orderPace, orderWatchedFor       = time.Minute, 30 * 24 * time.Hour
)

// seenPlaced is the [ownership.Seen] of an order that a caller knows only from its checkout.
const seenPlaced = "placed"

// A watchState has either a checkout's ID, which can be all that guards its payment
// page and so is in no event, or the digest of an order as it was last polled.
type watchState struct {
	CheckoutID string `json:"checkout_id,omitempty"`
	Digest     string `json:"digest,omitempty"`
}

func (s watchState) encode() []byte {
	data, _ := json.Marshal(s) // Strings always encode.
	return data
}

// watchCheckout has the worker find out whether the User pays on the Company's page. checkout may be nil.
func (c *Client) watchCheckout(ctx context.Context, checkout *Checkout) {
	if checkout == nil || checkout.Status == StatusCompleted || checkout.Status == StatusCanceled || checkout.ContinueURL == "" && !checkout.Status.paying() {
		return
	}
	watching.Start(ctx, c.session, poppy.Watch{
		Channel: poppy.ChannelUCP, Subject: baskets.Basket{Kind: string(kindCheckout), ID: checkout.ID}.Handle(),
		State: watchState{CheckoutID: checkout.ID}.encode(), Every: checkoutPace, Until: time.Now().Add(checkoutWatchedFor),
	})
}

func (c *Client) watchOrder(ctx context.Context, id string) {
	if c.Has(CapabilityOrder) {
		watching.Start(ctx, c.session, poppy.Watch{Channel: poppy.ChannelUCP, Subject: id, Every: orderPace, Until: time.Now().Add(orderWatchedFor)})
	}
}

// notePlaced remembers the order that a checkout has become, and watches it. The order
// stands without the note, which the next read makes again.
func (c *Client) notePlaced(ctx context.Context, id string) {
	var first bool
	_, err := c.ownerships().Update(ctx, kindOrder.recordName(id), func(known *ownership) (*ownership, time.Time, error) {
		first = known == nil
		if first {
			known = &ownership{Company: c.domain(), Kind: kindOrder, Since: time.Now()}
		}
		switch {
		case !c.polling && known.Seen == "":
			known.Seen = seenPlaced
		case !first:
			return nil, time.Time{}, poppy.ErrUnchanged
		}
		return known, known.Since.Add(ownedFor), nil
	})
	if err != nil {
		hook.Of(c.session).Logger().WarnContext(ctx, "an order's ID was not saved", "company", c.domain(), "error", err)
	}
	if first || c.polling {
		c.watchOrder(ctx, id)
	}
}

// noteOrder records what a caller has read of an order that came of one of the User's
// checkouts, so that it is no news, and watches on.
func (c *Client) noteOrder(ctx context.Context, id string, order *Order) {
	digest := order.digest()
	known, err := c.ownerships().Update(ctx, kindOrder.recordName(id), func(known *ownership) (*ownership, time.Time, error) {
		if known == nil || known.Seen == digest {
			return nil, time.Time{}, poppy.ErrUnchanged
		}
		known.Seen = digest
		return known, known.Since.Add(ownedFor), nil
	})
	if err == nil && known != nil && !order.isFinal() {
		c.watchOrder(ctx, id)
	}
}

// poll is the channel's [poppy.Watcher].
func poll(ctx context.Context, s *poppy.Session, w poppy.Watch) (result poppy.WatchResult, err error) {
	var state watchState
	_ = json.Unmarshal(w.State, &state) // An order has none before its first poll.
	ctx = watching.Quietly(ctx)
	c, err := Connect(ctx, s, nil)
	if err == nil {
		c.polling = true
		if state.CheckoutID != "" {
			result, err = c.pollCheckout(ctx, state.CheckoutID)
		} else {
			result, err = c.pollOrder(ctx, w.Subject, state.Digest)
		}
	}
	if isGone(err) || watching.NeedsUser(err) || errors.Is(err, ErrNotOffered) || errors.Is(err, poppy.ErrNotFound) {
		return poppy.WatchResult{Done: true}, nil
	}
	return result, err
}

func (c *Client) pollCheckout(ctx context.Context, id string) (poppy.WatchResult, error) {
	checkout, err := c.checkout(ctx, call{operation: opGetCheckout, id: id})
	switch {
	case checkout == nil:
		return poppy.WatchResult{}, err
	case checkout.Status != StatusCompleted:
		expired := !checkout.Status.paying() && !checkout.ExpiresAt.IsZero() && time.Now().After(checkout.ExpiresAt)
		return poppy.WatchResult{Done: expired || checkout.Status == StatusCanceled}, nil
	}
	news := poppy.News{Kind: poppy.EventOrderChanged, Reason: ReasonPlaced}
	if checkout.Order != nil {
		news.Subject = checkout.Order.ID
		seen, err := c.seenAfterGrace(ctx, checkout.Order.ID)
		if err != nil || seen != "" {
			return poppy.WatchResult{Done: true}, err
		}
	}
	return poppy.WatchResult{News: []poppy.News{news}, Done: true}, nil
}

// ReasonPlaced is the Reason of the [poppy.EventOrderChanged] for a checkout that was paid
// on the Company's page. If the Company names no order, the Subject is the checkout's [Saved.Handle].
const ReasonPlaced poppy.Reason = "placed"

func (c *Client) pollOrder(ctx context.Context, id, last string) (poppy.WatchResult, error) {
	order, err := fetch[Order](ctx, c, call{operation: opGetOrder, id: id})
	if order == nil {
		return poppy.WatchResult{}, err
	}
	digest := order.digest()
	result := poppy.WatchResult{State: watchState{Digest: digest}.encode(), Done: order.isFinal()}
	if digest == last {
		return result, nil
	}
	seen, err := c.seenAfterGrace(ctx, id)
	firstLook := last == "" && (seen == "" || seen == seenPlaced)
	if digest != seen && (!firstLook || order.hasMoved()) {
		result.News = []poppy.News{{Kind: poppy.EventOrderChanged}}
	}
	return result, err
}

func (c *Client) seenAfterGrace(ctx context.Context, id string) (string, error) {
	if err := clock.Pause(ctx, watching.Grace); err != nil {
		return "", err
	}
	known, err := c.ownerships().Get(ctx, kindOrder.recordName(id))
	if known == nil {
		return "", err
	}
	return known.Seen, nil
}

// digest leaves out what a Company may write anew for each answer, such as signed links.
func (o *Order) digest() string {
	var facts []any
	for _, line := range o.LineItems {
		facts = append(facts, line.Item.ID, line.Quantity, line.Status)
	}
	for _, e := range o.Fulfillment.Expectations {
		facts = append(facts, e.MethodType, e.Description)
	}
	for _, e := range o.Fulfillment.Events {
		facts = append(facts, e.Type, e.TrackingNumber)
	}
	for _, a := range o.Adjustments {
		facts = append(facts, a.Type, a.Status)
	}
	for _, t := range o.Totals {
		facts = append(facts, t.Type, t.Amount)
	}
	text, _ := json.Marshal(facts) // They are strings and numbers.
	return watching.Digest(string(text))
}

// hasMoved reports whether anything has happened since the order was placed.
func (o *Order) hasMoved() bool {
	return len(o.Adjustments) > 0 || slices.ContainsFunc(o.Fulfillment.Events, func(e FulfillmentEvent) bool { return e.Type != "processing" }) ||
		slices.ContainsFunc(o.LineItems, func(l OrderLine) bool { return l.Status != "processing" && l.Status != "" })
}

// isFinal reports whether all is delivered or removed, and no refund is under way. A line
// can count as fulfilled once it is shipped, so each parcel needs an event that ends its way.
func (o *Order) isFinal() bool {
	var fulfilled bool
	for _, line := range o.LineItems {
		if line.Status != "fulfilled" && line.Status != "removed" {
			return false
		}
		fulfilled = fulfilled || line.Status == "fulfilled"
	}
	parcels := map[string]bool{}
	for _, e := range o.Fulfillment.Events {
		ended := e.Type == "delivered" || e.Type == "canceled" || e.Type == "returned_to_sender"
		if ended || e.TrackingNumber != "" {
			parcels[e.TrackingNumber] = parcels[e.TrackingNumber] || ended
		}
	}
	for _, ended := range parcels {
		// An event with no number cannot say which of several parcels it ends.
		if !ended && (!parcels[""] || len(parcels) > 2) {
			return false
		}
	}
	pending := slices.ContainsFunc(o.Adjustments, func(a Adjustment) bool { return a.Status == "pending" })
	return len(o.LineItems) > 0 && !pending && (!fulfilled || len(parcels) > 0)
}
