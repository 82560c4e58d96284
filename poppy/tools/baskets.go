package tools

import (
	"cmp"
	"context"
	"slices"

	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

// A basketCall is the arguments of a call about a cart or a checkout.
type basketCall struct {
	CartID     string `json:"cart_id"`
	CheckoutID string `json:"checkout_id"`
	Lines      *[]struct {
		VariantID string `json:"variant_id"`
		Quantity  int64  `json:"quantity"`
	} `json:"line_items"`
	Buyer            *ucp.Buyer       `json:"buyer"`
	Context          *ucp.Context     `json:"context"`
	Discounts        *ucp.Discounts   `json:"discounts"`
	Fulfillment      *ucp.Fulfillment `json:"fulfillment"`
	DeliveryOptionID string           `json:"delivery_option_id"`
	WithdrawConsent  []string         `json:"withdraw_consent"`
}

// lines returns the call's lines in place of current, if it has any. One whose variant
// is among current stays that line, so that a model needs no line's ID.
func (c basketCall) lines(current []ucp.LineItem) []ucp.LineItem {
	if c.Lines == nil {
		return current
	}
	unused := map[string][]ucp.LineItem{}
	for _, line := range current {
		unused[line.Item.ID] = append(unused[line.Item.ID], line)
	}
	var lines []ucp.LineItem
	for _, wanted := range *c.Lines {
		line := ucp.Line(wanted.VariantID, 0)
		if same := unused[wanted.VariantID]; len(same) > 0 {
			line, unused[wanted.VariantID] = same[0], same[1:]
		}
		line.Quantity = wanted.Quantity
		lines = append(lines, line)
	}
	return lines
}

// buyer returns the buyer to send in place of current. No tool grants a consent: that
// would pass a model's word for the User's.
func (c basketCall) buyer(current *ucp.Buyer) (*ucp.Buyer, error) {
	for _, id := range c.WithdrawConsent {
		if err := current.SetConsent(id, false); err != nil {
			return nil, err
		}
	}
	if c.Buyer != nil && current != nil {
		c.Buyer.Consent = current.Consent
	}
	return cmp.Or(c.Buyer, current), nil
}

func (s *shopper) cart(cart *ucp.Cart, err error) (output, error) {
	if cart == nil {
		return output{}, err
	}
	return cartOutput(cart, s.limit), err
}

func (s *shopper) checkout(checkout *ucp.Checkout, err error) (output, error) {
	if checkout == nil {
		return output{}, err
	}
	return checkoutOutput(checkout, s.limit), err
}

func onCart(method func(*ucp.Client, context.Context, string) (*ucp.Cart, error)) runner {
	return shop(func(ctx context.Context, s *shopper, c basketCall) (output, error) {
		return s.cart(method(s.Client, ctx, s.id(c.CartID)))
	})
}

func onCheckout(method func(*ucp.Client, context.Context, string) (*ucp.Checkout, error)) runner {
	return shop(func(ctx context.Context, s *shopper, c basketCall) (output, error) {
		return s.checkout(method(s.Client, ctx, s.id(c.CheckoutID)))
	})
}

func createCart(ctx context.Context, s *shopper, c basketCall) (output, error) {
	return s.cart(s.CreateCart(ctx, ucp.CartRequest{LineItems: c.lines(nil), Context: c.Context, Discounts: c.Discounts}))
}

func updateCart(ctx context.Context, s *shopper, c basketCall) (output, error) {
	return s.cart(s.UpdateCart(ctx, s.id(c.CartID), func(req *ucp.CartRequest) (err error) {
		req.LineItems, req.Context, req.Discounts = c.lines(req.LineItems), cmp.Or(c.Context, req.Context), cmp.Or(c.Discounts, req.Discounts)
		req.Buyer, err = c.buyer(req.Buyer)
		return err
	}))
}

func cancelCart(ctx context.Context, s *shopper, c basketCall) (output, error) {
	cart, err := s.CancelCart(ctx, s.id(c.CartID))
	if err != nil {
		return output{}, err
	}
	return output{Value: toJSON(cart), Shown: null, Note: "The cart is cancelled."}, nil
}

func createCheckout(ctx context.Context, s *shopper, c basketCall) (output, error) {
	out, err := s.checkout(s.CreateCheckout(ctx, ucp.CheckoutRequest{
		CartID: s.id(c.CartID), LineItems: c.lines(nil), Buyer: c.Buyer, Context: c.Context, Fulfillment: c.Fulfillment, Discounts: c.Discounts,
	}))
	if c.CartID != "" && (c.Lines != nil || c.Buyer != nil || c.Discounts != nil) {
		out.Note += " A company takes a cart's own items, buyer and codes over those that you gave: check them, and update what is wrong."
	}
	return out, err
}

func updateCheckout(ctx context.Context, s *shopper, c basketCall) (output, error) {
	id := s.id(c.CheckoutID)
	if c.DeliveryOptionID != "" {
		if c.Fulfillment != nil {
			return output{}, outcome.InvalidError("the options depend on the fulfillment, so give that first, and delivery_option_id in a later call")
		}
		// An update's request lacks the options, which are the Company's to list.
		current, err := s.Checkout(ctx, id)
		if current == nil {
			return output{}, outcome.NotPerformed(err)
		}
		if !s.selectDelivery(current.Fulfillment, c.DeliveryOptionID) {
			return output{}, outcome.InvalidError("the checkout lists no such delivery_option_id")
		}
		c.Fulfillment = current.Fulfillment
	}
	return s.checkout(s.UpdateCheckout(ctx, id, func(req *ucp.CheckoutRequest) (err error) {
		req.LineItems, req.Context, req.Discounts = c.lines(req.LineItems), cmp.Or(c.Context, req.Context), cmp.Or(c.Discounts, req.Discounts)
		req.Fulfillment = cmp.Or(c.Fulfillment, req.Fulfillment)
		req.Buyer, err = c.buyer(req.Buyer)
		return err
	}))
}

// selectDelivery chooses an option for each parcel that has it, and reports whether any has.
func (s *shopper) selectDelivery(f *ucp.Fulfillment, shownID string) (found bool) {
	for _, m := range cmp.Or(f, &ucp.Fulfillment{}).Methods {
		for i, g := range m.Groups {
			for _, o := range g.Options {
				if o.ID == shownID || s.baskets.Hide(o.ID) == shownID {
					m.Groups[i].SelectedOptionID, found = o.ID, true
				}
			}
		}
	}
	return found
}

// handOff reads the basket, so that the link is the Company's newest, and never one that a model supplies.
func handOff(ctx context.Context, s *shopper, c basketCall) (output, error) {
	if (c.CheckoutID == "") == (c.CartID == "") {
		return output{}, badArgument("", "must have one of checkout_id and cart_id")
	}
	var now *ucp.Checkout
	var out output
	afterwards := "Only they can tell you whether they did."
	if c.CartID != "" {
		cart, err := s.Cart(ctx, s.id(c.CartID))
		if cart == nil {
			return output{}, err
		}
		now, out = asCheckout(cart), cartOutput(cart, s.limit)
	} else {
		checkout, err := s.Checkout(ctx, s.id(c.CheckoutID))
		if checkout == nil {
			return output{}, err
		}
		now, out = checkout, checkoutOutput(checkout, s.limit)
		afterwards = "Once they say so, get the checkout: some companies report the order there."
	}
	refuse := func(message, advice string) (output, error) {
		return output{}, &CompanyError{Company: s.domain, Message: message, Body: out.Value, shown: out.Shown, advice: advice, Err: operations.ErrNotPerformed}
	}
	page, err := s.Handoff(now.ContinueURL)
	switch {
	case isOver(now.Status):
		return refuse("the checkout is "+string(now.Status), "Nothing was handed over: there is nothing left to pay for.")
	case len(now.LineItems) == 0:
		return refuse("there is nothing in it", "Nothing was handed over: it is empty.")
	case err != nil:
		return refuse("it gives no HTTPS page to continue at", noPageAdvice)
	}
	warnings := slices.DeleteFunc(slices.Clone(now.Messages), func(m ucp.Message) bool { return m.Type != ucp.MessageWarning })
	notice := ucp.Cart{Currency: now.Currency, LineItems: now.LineItems, Totals: now.Totals, Messages: warnings, Buyer: now.Buyer}
	handoff := &Handoff{Company: page.Company, URL: page.URL, Notice: notice.Text()}
	return output{
		Value: toJSON(handoff), Shown: out.Shown, Handoff: handoff,
		Note: "The link is for the user alone. Nothing is bought until they pay there. " + afterwards +
			" This is how it stands now: tell the user if its totals or messages have changed.",
	}, nil
}
