package tools

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

// The parts of UCP's requests that a model may set. Payment is not among them.
const (
	idProperty      = `"id":{"type":"string","minLength":1}`
	contextProperty = `"context":{"type":"object","description":"The user's market.","properties":{"address_country":{"type":"string"},` +
		`"postal_code":{"type":"string"},"language":{"type":"string"},"currency":{"type":"string"}},"additionalProperties":false}`
	linesProperty = `"line_items":{"type":"array","items":{"type":"object","properties":{"id":{"type":"string","description":"An existing line's, to keep it."},` +
		`"item":{"type":"object","properties":{"id":{"type":"string","description":"A variant's ID, not a product's."}},"required":["id"]},` +
		`"quantity":{"type":"integer","minimum":1}},"required":["item","quantity"]}}`
	discountsProperty = `"discounts":{"type":"object","properties":{"codes":{"type":"array","items":{"type":"string"}}},"additionalProperties":false}`
	cartProperties    = linesProperty + "," + discountsProperty + "," + contextProperty
	buyerProperty     = `"buyer":{"type":"object","properties":{"first_name":{"type":"string"},"last_name":{"type":"string"},` +
		`"email":{"type":"string"},"phone_number":{"type":"string"}},"additionalProperties":false}`
	addressSchema = `{"type":"object","properties":{"id":{"type":"string"},"first_name":{"type":"string"},"last_name":{"type":"string"},` +
		`"street_address":{"type":"string"},"address_locality":{"type":"string"},"address_region":{"type":"string"},` +
		`"postal_code":{"type":"string"},"address_country":{"type":"string","description":"ISO 3166-1 alpha-2"}}}`
	fulfillmentProperty = `"fulfillment":{"type":"object","properties":{"methods":{"type":"array","items":{"type":"object","properties":{` +
		`"id":{"type":"string"},"type":{"type":"string","enum":["shipping","pickup"]},"destinations":{"type":"array","items":` + addressSchema + `},` +
		`"selected_destination_id":{"type":"string"},"groups":{"type":"array","items":{"type":"object","properties":{` +
		`"id":{"type":"string"},"selected_option_id":{"type":"string"}}}}}}}},"additionalProperties":false}`
	checkoutProperties = cartProperties + "," + buyerProperty + "," + fulfillmentProperty

	handOffID  = "hand_off"
	updateNote = " Each member that you give replaces the old one whole, and the others are kept."
)

// A shoppingTool is offered where both sides speak one of its capabilities.
type shoppingTool struct {
	*ownTool
	capabilities []ucp.Capability
}

func shopTool(id string, capability ucp.Capability, hints Hints, description string, schema json.RawMessage,
	run func(context.Context, *Set, json.RawMessage) (output, error)) shoppingTool {
	return shoppingTool{&ownTool{id: id, channel: poppy.ChannelUCP, hints: hints, description: description, schema: schema, run: run}, []ucp.Capability{capability}}
}

var idSchema = objectSchema(idProperty, "id")

var shopping = []shoppingTool{
	shopTool("search_catalog", ucp.CapabilitySearch, reads, "Search the store's products to buy.",
		objectSchema(`"query":{"type":"string"},"filters":{"type":"object","properties":{"categories":{"type":"array","items":{"type":"string"}},`+
			`"price":{"type":"object","description":"In minor units.","properties":{"min":{"type":"integer"},"max":{"type":"integer"}}}}},`+
			`"pagination":{"type":"object","properties":{"cursor":{"type":"string"},"limit":{"type":"integer","minimum":1}}},`+contextProperty, "query"),
		shop((*ucp.Client).Search)),
	shopTool("lookup_catalog", ucp.CapabilityLookup, reads, "Look up products by their IDs, or their variants'.",
		objectSchema(`"ids":{"type":"array","items":{"type":"string"},"minItems":1},`+contextProperty, "ids"), shop((*ucp.Client).Lookup)),
	shopTool("get_product", ucp.CapabilityLookup, reads, "Get one product with all its variants.",
		objectSchema(idProperty+","+contextProperty, "id"), shop((*ucp.Client).Product)),

	shopTool("create_cart", ucp.CapabilityCart, undoable, "Start a cart with items. It buys nothing.",
		objectSchema(cartProperties, "line_items"), shop((*ucp.Client).CreateCart)),
	shopTool("get_cart", ucp.CapabilityCart, reads, "Get a cart and its totals.", idSchema, byID((*ucp.Client).Cart)),
	shopTool("update_cart", ucp.CapabilityCart, Hints{Idempotent: true}, "Add, change or remove a cart's items."+updateNote,
		objectSchema(idProperty+","+cartProperties, "id"), update((*ucp.Client).UpdateCart)),
	shopTool("cancel_cart", ucp.CapabilityCart, final, "Cancel a cart.", idSchema, byID((*ucp.Client).CancelCart)),

	shopTool("create_checkout", ucp.CapabilityCheckout, undoable, "Start a checkout, from a cart or from items. It buys nothing: the user pays after "+ownPrefix+handOffID+".",
		objectSchema(`"cart_id":{"type":"string"},`+checkoutProperties), shop((*ucp.Client).CreateCheckout)),
	shopTool("get_checkout", ucp.CapabilityCheckout, reads, "Get a checkout, as to learn whether the user has paid.", idSchema, byID((*ucp.Client).Checkout)),
	shopTool("update_checkout", ucp.CapabilityCheckout, Hints{Idempotent: true}, "Change a checkout's items, buyer or delivery."+updateNote,
		objectSchema(idProperty+","+checkoutProperties, "id"), update((*ucp.Client).UpdateCheckout)),
	shopTool("cancel_checkout", ucp.CapabilityCheckout, final, "Cancel a checkout that has not been paid.", idSchema, byID((*ucp.Client).CancelCheckout)),
	{&ownTool{
		id: handOffID, channel: poppy.ChannelUCP, hints: reads, run: with(handOff),
		description: "Hand a checkout or a cart over to the user, to review and pay on the company's page. The application shows them the link.",
		schema:      objectSchema(`"checkout_id":{"type":"string"},"cart_id":{"type":"string"}`),
	}, []ucp.Capability{ucp.CapabilityCheckout, ucp.CapabilityCart}},

	shopTool("get_order", ucp.CapabilityOrder, reads, "Get an order and its delivery status.", idSchema, byID((*ucp.Client).Order)),
	shopTool("ask_business", ucp.CapabilityAsk, reads, "Ask the store a question in plain words, as about returns or a product. It performs nothing.",
		objectSchema(`"query":{"type":"string","minLength":1},"ids":{"type":"array","items":{"type":"string"},"description":"The products that it is about."},`+
			`"conversation":{"type":"object","description":"An earlier answer's, to follow up.","properties":{"id":{"type":"string"}},"required":["id"]},`+
			contextProperty, "query"),
		shop((*ucp.Client).Ask)),
}

func (s *Set) listShopping(ctx context.Context) (l listing) {
	if !ucp.Offered(s.session.Company()) {
		return l
	}
	client, err := ucp.Connect(ctx, s.session, nil)
	if err != nil {
		return failedListing(poppy.ChannelUCP, "https://"+s.domain()+"/.well-known/ucp", err)
	}
	for _, tool := range shopping {
		if slices.ContainsFunc(tool.capabilities, client.Has) {
			l.entries = append(l.entries, tool.entry(s))
		}
	}
	return l
}

// isShoppingTool recognises one of UCP's calls on a listed MCP server, by its name
// and UCP's "meta" argument. A model could not fill that in, and the call would
// escape the checks on whose cart it is (UCP §8).
func (s *Set) isShoppingTool(name string, inputSchema json.RawMessage) bool {
	if !ucp.Offered(s.session.Company()) || !slices.ContainsFunc(shopping, func(t shoppingTool) bool { return t.id == name }) {
		return false
	}
	var top struct{ Properties map[string]json.RawMessage }
	return json.Unmarshal(inputSchema, &top) == nil && (top.Properties["meta"] != nil || len(top.Properties) == 0)
}

type runner = func(context.Context, *Set, json.RawMessage) (output, error)

// shop makes a tool of one of the Client's methods.
func shop[A, R any](method func(*ucp.Client, context.Context, A) (*R, error)) runner {
	return with(func(ctx context.Context, s *Set, args A) (output, error) {
		client, err := ucp.Connect(ctx, s.session, nil)
		if err != nil {
			return output{}, outcome.NotPerformed(err)
		}
		result, err := method(client, ctx, args)
		_, business := ofThisCall[*ucp.Error](err)
		if err != nil && (result == nil || !business) {
			return output{}, shoppingError(s.domain(), err)
		}
		out := output{Value: toJSON(result)}
		out.Shown = withoutHandoffs(out.Value)
		out.Note = "Amounts are in the currency's minor unit: 1999 is 19.99 EUR. Give the user every total and every warning as it is."
		if business {
			out.Note += " The company reports errors: see the messages, and mend them with an update or hand off."
		}
		return out, nil
	})
}

func byID[R any](method func(*ucp.Client, context.Context, string) (*R, error)) runner {
	return shop(func(c *ucp.Client, ctx context.Context, args struct{ ID string }) (*R, error) {
		return method(c, ctx, args.ID)
	})
}

func update[Q, R any](method func(*ucp.Client, context.Context, string, func(*Q) error) (*R, error)) runner {
	return shop(func(c *ucp.Client, ctx context.Context, args map[string]json.RawMessage) (*R, error) {
		var id string
		_ = json.Unmarshal(args["id"], &id) // The schema has it be a string.
		delete(args, "id")
		return method(c, ctx, id, func(req *Q) error { return json.Unmarshal(toJSON(args), req) })
	})
}

// shoppingError gives what the Company said the form of a [CompanyError].
func shoppingError(company string, err error) error {
	if problem, ok := ofThisCall[outcome.InvalidError](err); ok {
		return outcome.NotPerformed(badArgument("", "cannot be sent: "+string(problem)))
	}
	refusal := &CompanyError{Company: company, Err: err}
	if e, ok := ofThisCall[*ucp.Error](err); ok {
		refusal.Body = toJSON(map[string]any{"messages": e.Messages, "continue_url": e.ContinueURL})
	} else if e, ok := ofThisCall[*ucp.ProtocolError](err); ok {
		refusal.Body = toJSON(map[string]any{"code": e.Code, "content": e.Content, "continue_url": e.ContinueURL})
		if e.Status != http.StatusOK {
			refusal.Status = e.Status
		}
	} else if e, ok := ofThisCall[*ucp.CheckoutError](err); ok {
		refusal.Body, refusal.Message = toJSON(e.Checkout), "the checkout is "+string(e.Checkout.Status)
	} else {
		return err
	}
	refusal.shown = withoutHandoffs(refusal.Body)
	if refusal.Status < 500 && !errors.Is(err, operations.ErrOutcomeUnknown) {
		refusal.Err = outcome.NotPerformed(err)
	}
	return refusal
}

func handOff(ctx context.Context, s *Set, args struct {
	CheckoutID string `json:"checkout_id"`
	CartID     string `json:"cart_id"`
}) (output, error) {
	if (args.CheckoutID == "") == (args.CartID == "") {
		return output{}, badArgument("", "must have one of checkout_id and cart_id")
	}
	client, err := ucp.Connect(ctx, s.session, nil)
	if err != nil {
		return output{}, err
	}
	// The link is always the Company's newest, and never one that a model supplies.
	var link string
	if args.CartID != "" {
		var cart *ucp.Cart
		cart, err = client.Cart(ctx, args.CartID)
		if cart != nil {
			link, err = cart.ContinueURL, nil
		}
	} else {
		var checkout *ucp.Checkout
		checkout, err = client.Checkout(ctx, args.CheckoutID)
		if checkout != nil {
			link, err = checkout.ContinueURL, nil
		}
	}
	if err != nil {
		return output{}, shoppingError(s.domain(), err)
	}
	page, err := client.Handoff(link)
	if err != nil {
		return output{}, err
	}
	handoff := &Handoff{Company: page.Company, URL: page.URL}
	return output{
		Value: toJSON(handoff), Shown: null, Handoff: handoff,
		Note: "The application has the link, and will show it to the user. Nothing is bought until they pay there. Once they say so, get the checkout to learn the outcome.",
	}, nil
}
