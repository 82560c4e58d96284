package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/client/baskets"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

// The parts of UCP's requests that a model may set. Payment is not among them.
// Each ID has the name that results give it.
const (
	cartIDProperty     = `"cart_id":{"type":"string","minLength":1}`
	checkoutIDProperty = `"checkout_id":{"type":"string","minLength":1}`
	contextProperty    = `"context":{"type":"object","description":"The user's market. Give their country if you know it: prices and stock depend on it.",` +
		`"properties":{"address_country":{"type":"string","description":"ISO 3166-1 alpha-2"},` +
		`"postal_code":{"type":"string"},"language":{"type":"string"},"currency":{"type":"string"}},"additionalProperties":false}`
	linesProperty = `"line_items":{"type":"array","items":{"type":"object","properties":{"variant_id":{"type":"string"},` +
		`"quantity":{"type":"integer","minimum":1}},"required":["variant_id","quantity"]}}`
	discountsProperty = `"discounts":{"type":"object","properties":{"codes":{"type":"array","items":{"type":"string"}}},"additionalProperties":false}`
	cartProperties    = linesProperty + "," + discountsProperty + "," + contextProperty
	buyerProperty     = `"buyer":{"type":"object","properties":{"first_name":{"type":"string"},"last_name":{"type":"string"},` +
		`"email":{"type":"string"},"phone_number":{"type":"string"}},"additionalProperties":false}`
	addressSchema = `{"type":"object","properties":{"first_name":{"type":"string"},"last_name":{"type":"string"},` +
		`"street_address":{"type":"string"},"address_locality":{"type":"string"},"address_region":{"type":"string"},` +
		`"postal_code":{"type":"string"},"address_country":{"type":"string","description":"ISO 3166-1 alpha-2"}}}`
	fulfillmentProperty = `"fulfillment":{"type":"object","properties":{"methods":{"type":"array","items":{"type":"object","properties":{` +
		`"type":{"type":"string","enum":["shipping","pickup"]},"destinations":{"type":"array","items":` + addressSchema + `},` +
		`"selected_destination_id":{"type":"string"}}}}},"additionalProperties":false}`
	checkoutProperties = cartProperties + "," + buyerProperty + "," + fulfillmentProperty
	withdrawProperty   = `"withdraw_consent":{"type":"array","items":{"type":"string"},"description":"The uses of their data that the user refuses."}`

	handOffID  = "hand_off"
	updateNote = " Each member that you give replaces the old one whole, and the others are kept."
)

// A shoppingTool is offered where both sides speak one of its capabilities.
type shoppingTool struct {
	*ownTool
	capabilities []ucp.Capability
}

func shopTool(id string, capability ucp.Capability, hints Hints, description string, schema json.RawMessage, run runner) shoppingTool {
	_, subject, _ := strings.Cut(id, "_")
	tool := &ownTool{id: id, channel: poppy.ChannelUCP, hints: hints, description: description, schema: schema, run: run}
	tool.rename = func(args json.RawMessage) json.RawMessage { return fromUCPNames(args, subject+"_id") }
	return shoppingTool{tool, []ucp.Capability{capability}}
}

var (
	cartSchema     = objectSchema(cartIDProperty, "cart_id")
	checkoutSchema = objectSchema(checkoutIDProperty, "checkout_id")
)

var shopping = []shoppingTool{
	shopTool("search_catalog", ucp.CapabilitySearch, reads, "Search the store's products to buy.",
		objectSchema(`"query":{"type":"string"},"filters":{"type":"object","properties":{"categories":{"type":"array","items":{"type":"string"}},`+
			`"price":{"type":"object","description":"In minor units: 1999 is 19.99 EUR.","properties":{"min":{"type":"integer"},"max":{"type":"integer"}}}}},`+
			`"pagination":{"type":"object","properties":{"cursor":{"type":"string"},"limit":{"type":"integer","minimum":1}}},`+contextProperty, "query"),
		shop(searchCatalog)),
	shopTool("lookup_catalog", ucp.CapabilityLookup, reads, "Look up several products at once.",
		objectSchema(`"ids":{"type":"array","items":{"type":"string"},"minItems":1,"description":"Each is a product_id or a variant_id."},`+contextProperty, "ids"),
		shop(lookupCatalog)),
	shopTool("get_product", ucp.CapabilityLookup, reads, "Get one product, and the variant_id of a size, colour or other option.",
		objectSchema(`"product_id":{"type":"string","minLength":1},"selected":{"type":"array","description":"The options that the user wants.",`+
			`"items":{"type":"object","properties":{"name":{"type":"string","description":"Such as Size."},"label":{"type":"string","description":"Such as 10."}},`+
			`"required":["name","label"]}},"whole_description":{"type":"boolean"},`+contextProperty, "product_id"),
		shop(getProduct)),

	shopTool("create_cart", ucp.CapabilityCart, undoable, "Start a cart with items. It buys nothing.",
		objectSchema(cartProperties, "line_items"), shop(createCart)),
	shopTool("get_cart", ucp.CapabilityCart, reads, "Get a cart and its totals.", cartSchema, onCart((*ucp.Client).Cart)),
	shopTool("update_cart", ucp.CapabilityCart, Hints{Idempotent: true}, "Add, change or remove a cart's items."+updateNote,
		objectSchema(cartIDProperty+","+cartProperties+","+withdrawProperty, "cart_id"), shop(updateCart)),
	shopTool("cancel_cart", ucp.CapabilityCart, final, "Cancel a cart.", cartSchema, shop(cancelCart)),

	shopTool("create_checkout", ucp.CapabilityCheckout, undoable, "Start a checkout, from a cart or from items. It buys nothing: the user pays after "+ownPrefix+handOffID+".",
		objectSchema(`"cart_id":{"type":"string"},`+checkoutProperties), shop(createCheckout)),
	shopTool("get_checkout", ucp.CapabilityCheckout, reads, "Get a checkout, as to learn whether the user has paid.", checkoutSchema, onCheckout((*ucp.Client).Checkout)),
	shopTool("update_checkout", ucp.CapabilityCheckout, Hints{Idempotent: true}, "Change a checkout's items, buyer or delivery."+updateNote,
		objectSchema(checkoutIDProperty+","+checkoutProperties+`,"delivery_option_id":{"type":"string"},`+withdrawProperty, "checkout_id"), shop(updateCheckout)),
	shopTool("cancel_checkout", ucp.CapabilityCheckout, final, "Cancel a checkout that has not been paid.", checkoutSchema, onCheckout((*ucp.Client).CancelCheckout)),
	{&ownTool{
		id: handOffID, channel: poppy.ChannelUCP, hints: reads, run: shop(handOff),
		description: "Hand a checkout or a cart over to the user, to review and pay on the company's page. Only they get the link.",
		schema:      objectSchema(`"checkout_id":{"type":"string"},"cart_id":{"type":"string"}`),
	}, []ucp.Capability{ucp.CapabilityCheckout, ucp.CapabilityCart}},

	shopTool("get_order", ucp.CapabilityOrder, reads, "Get an order and its delivery status.",
		objectSchema(`"order_id":{"type":"string","minLength":1}`, "order_id"), shop(getOrder)),
	shopTool("ask_business", ucp.CapabilityAsk, reads, "Ask the store a question in plain words, as about returns or a product. It performs nothing.",
		objectSchema(`"query":{"type":"string","minLength":1},"ids":{"type":"array","items":{"type":"string"},"description":"The products that it is about."},`+
			`"conversation_id":{"type":"string","description":"An earlier answer's, to follow up."},`+contextProperty, "query"),
		shop(askBusiness)),
}

// fromUCPNames gives arguments in UCP's own spelling the names of the schemas above.
// A model may know UCP, and a stored confirmation may have its names.
func fromUCPNames(args json.RawMessage, idName string) json.RawMessage {
	type members = map[string]json.RawMessage
	// lift replaces {"inner":{"id":x}} by {"name":x}.
	lift := func(in members, inner, name string) {
		var nested members
		if json.Unmarshal(in[inner], &nested) == nil && nested["id"] != nil && in[name] == nil {
			in[name] = nested["id"]
			delete(in, inner)
		}
	}
	var top members
	if json.Unmarshal(args, &top) != nil {
		return args
	}
	if top["id"] != nil && top[idName] == nil {
		top[idName] = top["id"]
		delete(top, "id")
	}
	lift(top, "conversation", "conversation_id")
	var lines []members
	if json.Unmarshal(top["line_items"], &lines) == nil && lines != nil {
		for _, line := range lines {
			lift(line, "item", "variant_id")
		}
		top["line_items"] = toJSON(lines)
	}
	return toJSON(top)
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
		} else {
			l.skip(poppy.ChannelUCP, ownPrefix+tool.id, hook.Of(client).Check(tool.capabilities[0]).Error())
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

// A shopper makes one call of a shopping tool.
type shopper struct {
	*ucp.Client
	domain  string
	baskets baskets.List
	// limit is [Options.MaxResultBytes].
	limit int
}

// id returns the ID that a handle stands for. Anything else is taken for an ID, as a
// program gets it from [Result.Value].
func (s *shopper) id(handle string) string {
	if b, ok := s.baskets.Find(strings.TrimSpace(handle)); ok {
		return b.ID
	}
	return handle
}

// shop makes a tool of a call. That may return an output beside a [*ucp.Error], whose
// messages it then shows.
func shop[A any](call func(context.Context, *shopper, A) (output, error)) runner {
	return with(func(ctx context.Context, s *Set, args A) (output, error) {
		client, err := ucp.Connect(ctx, s.session, nil)
		if err != nil {
			return output{}, outcome.NotPerformed(err)
		}
		known, err := baskets.At(ctx, s.session)
		if err != nil {
			return output{}, outcome.NotPerformed(err)
		}
		out, err := call(ctx, &shopper{client, s.domain(), known, s.opts.MaxResultBytes}, args)
		if _, business := ofThisCall[*ucp.Error](err); err != nil && (out.Value == nil || !business) {
			return output{}, shoppingError(s.domain(), err)
		}
		return out, nil
	})
}

// compact returns the output of a resource that a model reads as lines.
func compact(resource any, note string, lines ...string) output {
	text := strings.Join(slices.DeleteFunc(lines, func(line string) bool { return line == "" }), "\n")
	return output{Value: toJSON(resource), Shown: toJSON(baskets.HideHosted(text)), Note: note}
}

// named returns the line that gives an ID, or "" if there is none.
func named(name, id string) string {
	if id == "" {
		return ""
	}
	return name + ": " + plaintext.Line(id)
}

func getOrder(ctx context.Context, s *shopper, args struct {
	ID string `json:"order_id"`
}) (output, error) {
	order, err := s.Order(ctx, args.ID)
	if order == nil {
		return output{}, err
	}
	return compact(order, showAllNote, named("order_id", order.ID), order.Text()), err
}

func askBusiness(ctx context.Context, s *shopper, args struct {
	ucp.AskRequest
	ConversationID string `json:"conversation_id"`
}) (output, error) {
	if args.ConversationID != "" {
		args.Conversation = &ucp.Conversation{ID: args.ConversationID}
	}
	for i, id := range args.IDs {
		args.IDs[i] = s.id(id)
	}
	answer, err := s.Ask(ctx, args.AskRequest)
	if answer == nil {
		return output{}, err
	}
	return compact(answer, "", named("conversation_id", cmp.Or(answer.Conversation, &ucp.Conversation{}).ID), answer.Text()), err
}
