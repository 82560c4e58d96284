package tools

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/client/baskets"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

// A model reads a cart or a checkout as the User has to see it, and then the IDs that
// an update takes. It knows the basket itself by a handle.

const showAllNote = "Give the user every total, warning and disclosure as it is."

// asCheckout lets the same lines serve both, as a checkout has all that a cart has.
func asCheckout(cart *ucp.Cart) *ucp.Checkout {
	return &ucp.Checkout{
		ID: cart.ID, LineItems: cart.LineItems, Buyer: cart.Buyer, Context: cart.Context, Discounts: cart.Discounts, Currency: cart.Currency,
		Totals: cart.Totals, Messages: cart.Messages, Links: cart.Links, Policies: cart.Policies, ContinueURL: cart.ContinueURL,
	}
}

func isOver(status ucp.Status) bool {
	return status == ucp.StatusCompleted || status == ucp.StatusCompleteInProgress || status == ucp.StatusCanceled
}

func cartOutput(cart *ucp.Cart, limit int) output {
	notes, lines := describeBasket("cart", asCheckout(cart), limit)
	return compact(cart, notes, lines...)
}

func checkoutOutput(checkout *ucp.Checkout, limit int) output {
	notes, lines := describeBasket("checkout", checkout, limit)
	return compact(checkout, notes, lines...)
}

func describeBasket(kind string, c *ucp.Checkout, limit int) (note string, lines []string) {
	notes := []string{showAllNote, nextStep(c)}
	lines = []string{named(kind+"_id", baskets.Basket{Kind: kind, ID: c.ID}.Handle()), named("status", string(c.Status))}
	if c.Order != nil {
		lines = append(lines, named("order_id", c.Order.ID))
	}
	text := c.Text()
	if _, used := fit(text, limit*3/4); used < len(text) {
		// What has to be shown goes before what may be cut.
		lines = append(lines, (&ucp.Cart{Currency: c.Currency, Totals: c.Totals, Buyer: c.Buyer}).Text())
		for _, m := range c.Messages {
			lines = append(lines, m.String()+about(m.Path, "line_items", func(i int) string { return c.LineItems[i].Item.Title }, len(c.LineItems)))
		}
		lines = append(lines, "In full:")
		notes = append(notes, "It is long, so its totals and messages come first. The user sees all of it after "+ownPrefix+handOffID+".")
	}
	lines = append(lines, text, named("Priced for address_country", cmp.Or(c.Context, &ucp.Context{}).Country))

	for i, line := range c.LineItems {
		lines = append(lines, named(fmt.Sprintf("variant_id of line %d", i+1), line.Item.ID))
	}
	lines = append(lines, deliveryLines(c)...)
	var granted []string
	for id, choice := range cmp.Or(c.Buyer, &ucp.Buyer{}).Consent.All() {
		if choice.Granted {
			granted = append(granted, id)
		}
	}
	if len(granted) > 0 && c.Order == nil {
		lines = append(lines, named("withdraw_consent takes", strings.Join(granted, ", ")))
		notes = append(notes, "Tell the user what the company may do with their data. If they refuse any of it, update with withdraw_consent.")
	}
	return strings.Join(slices.DeleteFunc(notes, func(note string) bool { return note == "" }), " "), lines
}

func nextStep(c *ucp.Checkout) string {
	has := func(test func(ucp.Message) bool) bool { return slices.ContainsFunc(c.Messages, test) }
	soldOut := has(func(m ucp.Message) bool { return strings.HasSuffix(m.Code, "out_of_stock") })
	switch {
	case isOver(c.Status):
		return ""
	case soldOut && len(c.LineItems) == 0:
		return "It is empty. Some companies call everything sold out until they have the user's country: " +
			"if you gave none, update with the line_items and context.address_country. Otherwise choose another variant."
	case soldOut:
		return "Something is sold out: choose another variant, or tell the user."
	case c.Status == ucp.StatusRequiresEscalation && len(cmp.Or(c.Fulfillment, &ucp.Fulfillment{}).Methods) == 0:
		return handOffAdvice + " There is no address yet, which explains any error about delivery."
	case c.Status == ucp.StatusRequiresEscalation || (&ucp.Error{Messages: c.Messages}).NeedsUser():
		return handOffAdvice
	case has(func(m ucp.Message) bool { return m.Type == ucp.MessageError }):
		return "The company reports errors: fix them with an update, or hand off."
	}
	return "To pay, the user needs " + ownPrefix + handOffID + "."
}

// deliveryLines lists what there is to choose from.
func deliveryLines(c *ucp.Checkout) (lines []string) {
	for _, m := range cmp.Or(c.Fulfillment, &ucp.Fulfillment{}).Methods {
		for _, d := range m.Destinations {
			if d.ID != m.SelectedDestinationID {
				lines = append(lines, fmt.Sprintf("%s (%s, %s)", named("selected_destination_id", d.ID), short(m.Type, 20), d))
			}
		}
		for _, g := range m.Groups {
			for _, o := range g.Options {
				facts := []string{short(o.Title, 120)}
				for _, t := range o.Totals {
					facts = append(facts, t.Label()+" "+ucp.Money{Amount: t.Amount, Currency: c.Currency}.String())
				}
				if !o.Latest.IsZero() {
					facts = append(facts, "by "+o.Latest.Format(time.DateOnly))
				}
				lines = append(lines, named("delivery_option_id", o.ID)+" ("+strings.Join(facts, ", ")+")")
			}
		}
	}
	return lines
}
