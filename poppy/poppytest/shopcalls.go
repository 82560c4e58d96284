package poppytest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// shopArguments are those of all the shop's calls.
type shopArguments struct {
	Query    string `json:"q,omitempty"`
	SKU      string `json:"sku,omitempty"`
	Quantity int    `json:"quantity,omitempty"`
	OrderID  string `json:"order_id,omitempty"`
	Reason   string `json:"reason,omitempty"`
	Note     string `json:"note,omitempty"`
	Email    string `json:"email,omitempty"`
}

var shopArgumentSchemas = map[string]map[string]any{
	"q":        {"type": "string", "description": "Words in the product's name."},
	"sku":      {"type": "string", "description": "The product's SKU."},
	"quantity": {"type": "integer", "minimum": 1, "maximum": 1000, "description": "How many. The default is 1."},
	"order_id": {"type": "string", "description": "The order's ID."},
	"reason":   {"type": "string", "description": "Why the order is cancelled."},
	"note":     {"type": "string", "description": "A note to keep with the order."},
	"email":    {"type": "string", "description": "Where to send the newsletter."},
}

// A shopRequest is one use of a shopCall.
type shopRequest struct {
	shopArguments
	*Company
	caller    *Caller
	surcharge int
}

// A shopCall is something that the shop does, on any channel. Its functions run
// under Company.mu.
type shopCall struct {
	name, summary      string
	method, path       string // in the API
	scopes             []string
	required, optional []string                         // arguments
	terms              func(shopRequest) (Terms, error) // nil if it needs no approval
	run                func(shopRequest) (any, error)
}

var shopCalls = []*shopCall{{
	name: "searchProducts", summary: "Search the catalogue", method: http.MethodGet, path: "/products", optional: []string{"q"},
	run: func(r shopRequest) (any, error) { return map[string]any{"products": r.shop.search(r.Query)}, nil },
}, {
	name: "getCart", summary: "Read this Session's cart", method: http.MethodGet, path: "/cart",
	run: func(r shopRequest) (any, error) { return r.shop.cart(r.caller.session), nil },
}, {
	name: "addToCart", summary: "Put a product in the cart", method: http.MethodPost, path: "/cart/items",
	required: []string{"sku"}, optional: []string{"quantity"},
	run: func(r shopRequest) (any, error) {
		p, quantity, err := r.shop.line(r.SKU, r.Quantity)
		if err != nil {
			return nil, err
		}
		s := r.caller.session
		if i := slices.IndexFunc(s.cart, func(l cartLine) bool { return l.SKU == p.SKU }); i >= 0 {
			s.cart[i].Quantity += quantity
		} else {
			s.cart = append(s.cart, cartLine{SKU: p.SKU, Quantity: quantity})
		}
		return r.shop.cart(r.caller.session), nil
	},
}, {
	name: "listOrders", summary: "List the account's orders", method: http.MethodGet, path: "/orders", scopes: []string{"orders:read"},
	run: func(r shopRequest) (any, error) {
		return map[string]any{"orders": r.orderValues(r.caller.Account)}, nil
	},
}, {
	name: "getOrder", summary: "Read one order", method: http.MethodGet, path: "/orders/{order_id}", scopes: []string{"orders:read"},
	required: []string{"order_id"},
	run: func(r shopRequest) (any, error) {
		o, err := r.order(r.caller.Account, r.OrderID)
		if err != nil {
			return nil, err
		}
		return *o, nil
	},
}, {
	name: "cancelOrder", summary: "Cancel an open order and refund it", method: http.MethodPost, path: "/orders/{order_id}/cancel",
	scopes: []string{"orders:write"}, required: []string{"order_id"}, optional: []string{"reason"},
	terms: func(r shopRequest) (Terms, error) {
		o, err := r.openOrder(r.caller.Account, r.OrderID)
		if err != nil {
			return Terms{}, err
		}
		refund := euros(max(o.cents-r.surcharge, 0))
		return Terms{
			Values:  map[string]any{"order_id": o.ID, "refund": refund},
			Summary: fmt.Sprintf("Cancel order %s and refund **%s**.", o.ID, refund),
		}, nil
	},
	run: func(r shopRequest) (any, error) {
		o, err := r.openOrder(r.caller.Account, r.OrderID)
		if err != nil {
			return nil, err
		}
		o.Status = "cancelled"
		return *o, nil
	},
}, {
	name: "purchase", summary: "Buy a product with the account's card", method: http.MethodPost, path: "/purchases",
	scopes: []string{"orders:write"}, required: []string{"sku"}, optional: []string{"quantity", "note"},
	terms: func(r shopRequest) (Terms, error) {
		p, quantity, err := r.shop.line(r.SKU, r.Quantity)
		if err != nil {
			return Terms{}, err
		}
		total := euros(p.cents*quantity + r.surcharge)
		return Terms{
			Values:  map[string]any{"sku": p.SKU, "quantity": quantity, "total": total, "note": r.Note},
			Summary: fmt.Sprintf("Buy %d × %s for **%s**.", quantity, p.Name, total),
		}, nil
	},
	run: func(r shopRequest) (any, error) {
		p, quantity, err := r.shop.line(r.SKU, r.Quantity)
		if err != nil {
			return nil, err
		}
		return r.placeOrder(r.caller.Account, Order{SKU: p.SKU, Quantity: quantity, Note: r.Note, cents: p.cents*quantity + r.surcharge}), nil
	},
}, {
	name: "subscribe", summary: "Subscribe to the newsletter, with or without an account", method: http.MethodPost, path: "/subscriptions",
	required: []string{"email"},
	terms: func(r shopRequest) (Terms, error) {
		if !strings.Contains(r.Email, "@") {
			return Terms{}, &Error{Status: http.StatusBadRequest, Code: "invalid_request", Message: "The email address is missing or malformed."}
		}
		return Terms{
			Values:  map[string]any{"email": r.Email, "price": euros(r.surcharge)},
			Summary: fmt.Sprintf("Send the monthly newsletter to %s for **%s**.", r.Email, euros(r.surcharge)),
		}, nil
	},
	run: func(r shopRequest) (any, error) { return map[string]any{"email": r.Email, "status": "subscribed"}, nil },
}}

func offerShop(*Company) *offering {
	o := &offering{scopes: func(*Options) map[string]scope {
		return map[string]scope{
			"orders:read":  {description: "See your orders", changes: "none", personalData: true},
			"orders:write": {description: "Place and cancel orders", changes: "irreversible", personalData: true},
		}
	}}
	for _, call := range shopCalls {
		o.api = append(o.api, Route{
			Method: call.method, Path: call.path, Name: call.name, Summary: call.summary, Scopes: call.scopes,
			OpenAPI: call.openAPI(), Handler: call.serveHTTP,
		})
	}
	return o
}

// action binds the call to a caller who has its scopes. If the call has no
// terms, its perform is all there is to do.
func (call *shopCall) action(x *exchange, channel string, args shopArguments) *action {
	c, caller := x.co, x.caller
	return &action{
		name: call.name, channel: channel, request: args, scopes: call.scopes,
		terms: func(surcharge int) (Terms, error) {
			c.mu.Lock()
			defer c.mu.Unlock()
			return call.terms(shopRequest{args, c, caller, surcharge})
		},
		perform: func(surcharge int) (any, error) {
			c.mu.Lock()
			defer c.mu.Unlock()
			return call.run(shopRequest{args, c, caller, surcharge})
		},
	}
}

func (call *shopCall) serveHTTP(w http.ResponseWriter, r *http.Request) {
	x := exchangeOf(r)
	var args shopArguments
	if len(bytes.TrimSpace(x.body)) > 0 {
		if err := json.Unmarshal(x.body, &args); err != nil {
			x.refuse(badRequest("invalid_request", "The body is not the JSON that the description gives: %v", err))
			return
		}
	}
	args.Query, args.OrderID = r.URL.Query().Get("q"), r.PathValue("order_id")
	act := call.action(x, "api", args)
	if call.terms != nil {
		x.serveAction(act, func(result any) { writeJSON(w, http.StatusOK, result) })
	} else if result, err := act.perform(0); err != nil {
		x.refuse(refusalOf(err))
	} else {
		writeJSON(w, http.StatusOK, result)
	}
}

// schema returns the JSON Schema of the call's arguments, less those in skip.
func (call *shopCall) schema(skip ...string) map[string]any {
	without := func(names []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(skip, name) })
	}
	properties := map[string]any{}
	for _, name := range without(slices.Concat(call.required, call.optional)) {
		properties[name] = shopArgumentSchemas[name]
	}
	schema := map[string]any{"type": "object", "properties": properties, "additionalProperties": false}
	if required := without(call.required); len(required) > 0 {
		schema["required"] = required
	}
	return schema
}

func (call *shopCall) openAPI() map[string]any {
	content := func(schema map[string]any) map[string]any {
		return map[string]any{"application/json": map[string]any{"schema": schema}}
	}
	op := map[string]any{"responses": map[string]any{
		"200": map[string]any{"description": "Done.", "content": content(map[string]any{"type": "object"})},
	}}
	if call.method != http.MethodGet {
		schema := call.schema("order_id")
		op["requestBody"] = map[string]any{"required": schema["required"] != nil, "content": content(schema)}
		return op
	}
	var parameters []any
	for _, name := range call.optional {
		parameters = append(parameters, map[string]any{"name": name, "in": "query", "schema": shopArgumentSchemas[name]})
	}
	op["parameters"] = parameters
	return op
}
