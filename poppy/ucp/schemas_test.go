package ucp_test

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

// A schemaSet is UCP's schemas as they apply to one kind of request ("create",
// "update", "complete" or "read"), or to responses ("").
type schemaSet struct{ folder, request string }

// Load implements [jsonschema.URLLoader], from the folder alone.
func (s schemaSet) Load(location string) (any, error) {
	data, err := os.ReadFile(filepath.Join(s.folder, strings.TrimPrefix(location, "https://ucp.dev/")))
	if err != nil {
		return nil, err
	}
	schema, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	s.annotate(schema)
	return schema, err
}

// annotate applies ucp_request and ucp_response. What is to be omitted is
// forbidden, which is stricter than dropping it from an open object.
func (s schemaSet) annotate(value any) {
	if list, isList := value.([]any); isList {
		for _, element := range list {
			s.annotate(element)
		}
	}
	schema, _ := value.(map[string]any)
	for _, inner := range schema {
		s.annotate(inner)
	}
	properties, _ := schema["properties"].(map[string]any)
	for name, property := range properties {
		property, _ := property.(map[string]any)
		rule := property["ucp_response"]
		if s.request != "" {
			rule = property["ucp_request"]
		}
		if byOperation, varies := rule.(map[string]any); varies {
			rule = byOperation[s.request]
		}
		if rule == nil {
			continue
		}
		required, _ := schema["required"].([]any)
		required = slices.DeleteFunc(append([]any{}, required...), func(other any) bool { return other == name })
		switch {
		case rule == "required":
			required = append(required, name)
		case rule == "omit" && name == "destinations" && schema["dependentRequired"] != nil:
			delete(properties, name) // A method's type says whether it may have them.
		case rule == "omit":
			properties[name] = false
		}
		schema["required"] = required
	}
}

type checker struct {
	t         *testing.T
	folder    string
	compilers map[string]*jsonschema.Compiler
}

func newChecker(t *testing.T) *checker {
	return &checker{t, testenv.SharedData(t, "ucp-schemas"), map[string]*jsonschema.Compiler{}}
}

func (c *checker) check(request string, data []byte, schemas ...string) error {
	compiler := c.compilers[request]
	if compiler == nil {
		compiler = jsonschema.NewCompiler()
		compiler.UseLoader(schemaSet{c.folder, request})
		compiler.AssertFormat()
		c.compilers[request] = compiler
	}
	value := ok(jsonschema.UnmarshalJSON(bytes.NewReader(data)))(c.t)
	for _, schema := range schemas {
		if err := ok(compiler.Compile("https://ucp.dev/" + schema))(c.t).Validate(value); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) want(request string, data []byte, schemas ...string) {
	c.t.Helper()
	if err := c.check(request, data, schemas...); err != nil {
		c.t.Errorf("%v\nin %s", err, data)
	}
}

const shopping = "schemas/shopping/"

var (
	cartSchemas     = []string{shopping + "discount.json#/$defs/dev.ucp.shopping.cart"}
	checkoutSchemas = []string{
		shopping + "cart.json#/$defs/checkout",
		shopping + "discount.json#/$defs/dev.ucp.shopping.checkout", shopping + "fulfillment.json#/$defs/dev.ucp.shopping.checkout",
	}
	catalogSchemas = map[string]string{
		"search_catalog": "catalog_search.json#/$defs/search", "lookup_catalog": "catalog_lookup.json#/$defs/lookup", "get_product": "catalog_lookup.json#/$defs/get_product",
	}
)

func (c *checker) wantCall(call poppytest.UCPCall) {
	verb, noun, _ := strings.Cut(call.Operation, "_")
	answers := map[string][]string{"cart": cartSchemas, "checkout": checkoutSchemas, "order": {shopping + "order.json"}}[noun]
	requests := answers
	if stem := catalogSchemas[call.Operation]; stem != "" {
		verb, requests, answers = "read", []string{shopping + stem + "_request"}, []string{shopping + stem + "_response"}
	}
	if len(answers) == 0 {
		c.t.Fatalf("no schema for %s", call.Operation)
	}
	if bytes.Contains(call.Answer, []byte(`"status":"error"`)) {
		answers = []string{"schemas/common/types/error_response.json"}
	}
	c.want("", call.Answer, answers...)
	if call.Request != nil {
		c.want(verb, call.Request, requests...)
	}
}

// shopAround makes every call that has a schema, down each of its paths.
func shopAround(t *testing.T, r *fixture) {
	ctx := t.Context()
	hints := &ucp.Context{Country: "NL", Language: "nl", Currency: "EUR", Intent: "a gift"}
	agenttest.All(t, r.Products(ctx, ucp.SearchRequest{Context: hints, Filters: &ucp.Filters{Price: &ucp.PriceFilter{Max: 9000}}, Pagination: ucp.PageRequest{Limit: 3}}))
	ok(r.Lookup(ctx, ucp.LookupRequest{IDs: []string{copper, "unknown"}}))(t)
	ok(r.Product(ctx, ucp.ProductRequest{ID: copper, Selected: []ucp.SelectedOption{{Name: "Size", Label: "L"}}}))(t)
	_, err := r.Product(ctx, ucp.ProductRequest{ID: "unknown"})
	wantError(t, err, nil, "with an error")

	cart, err := r.CreateCart(ctx, ucp.CartRequest{LineItems: []ucp.LineItem{ucp.Line(copper, 1), ucp.Line(soldOut, 1)}, Context: hints, Discounts: &ucp.Discounts{Codes: []string{"TEA10", "NOPE"}}})
	wantError(t, err, nil, "with an error")
	cart = ok(r.UpdateCart(ctx, cart.ID, func(req *ucp.CartRequest) error {
		req.LineItems[1] = ucp.Line(tea, 2)
		return nil
	}))(t)

	checkout, err := r.CreateCheckout(ctx, ucp.CheckoutRequest{CartID: cart.ID})
	wantError(t, err, nil, "with an error")
	for _, change := range []func(*ucp.CheckoutRequest){
		func(req *ucp.CheckoutRequest) {
			req.Buyer, req.Fulfillment = &ucp.Buyer{Email: "alice@mail.example"}, ucp.ShipTo(home)
		},
		func(req *ucp.CheckoutRequest) { req.Fulfillment.Methods[0].Groups[0].SelectedOptionID = "express" },
	} {
		checkout = ok(r.UpdateCheckout(ctx, checkout.ID, func(req *ucp.CheckoutRequest) error {
			change(req)
			return nil
		}))(t)
	}
	// What came in a response can be put in a request as it is.
	twin := ok(r.CreateCheckout(ctx, ucp.CheckoutRequest{LineItems: checkout.LineItems, Buyer: checkout.Buyer, Fulfillment: checkout.Fulfillment, Discounts: checkout.Discounts}))(t)
	ok(r.CancelCheckout(ctx, twin.ID))(t)
	ok(r.CancelCart(ctx, cart.ID))(t)

	_, err = r.Complete(ctx, checkout, card("declined"))
	wantError(t, err, nil, "with an error")
	checkout = ok(r.Complete(ctx, checkout, card(cardToken)))(t)
	agenttest.SignIn(t, r.session, orderScope)
	ok(r.Order(ctx, checkout.Order.ID))(t)

	r.Company.Reconfigure(func(o *poppytest.Options) { o.UCP.HandoffOnly = true })
	r.ready()
}

func TestEveryCallWorksInBothVersionsOverBothTransports(t *testing.T) {
	onBoth(t, func(t *testing.T, s setup) {
		for _, version := range []string{august, april} {
			s.session, s.plugin.Versions, s.ucp.EventStreams = saysYes(), []string{version}, version == april
			r := s.start(t)
			shopAround(t, r)
			ok(r.Ask(t.Context(), ucp.AskRequest{Query: "Hello?"}))(t)
			seen := map[string]bool{}
			for _, call := range r.calls {
				seen[call.Operation] = true
				if call.Version != version || call.Transport != string(s.plugin.Prefer) {
					t.Errorf("%s came in %s over %s", call.Operation, call.Version, call.Transport)
				}
			}
			if len(seen) != 14 {
				t.Errorf("made only %v", slices.Sorted(maps.Keys(seen)))
			}
		}
	})
}

// The schemas are those of 2026-08-25. Ask, a draft, has none among them.
func TestAllThatIsSentAndAnsweredValidatesAgainstUCPsSchemas(t *testing.T) {
	onBoth(t, func(t *testing.T, s setup) {
		c := newChecker(t)
		s.session, s.config = saysYes(), withOperator(t)
		s.plugin.PaymentHandlers = []ucp.PaymentHandler{{Name: "example.kettle.pay", ID: "pay", Version: august, Spec: "https://kettle.example/pay", Schema: "https://kettle.example/pay.json"}}
		r := s.start(t)
		shopAround(t, r)
		for _, call := range r.calls {
			c.wantCall(call)
		}
		for _, request := range r.Company.RequestsTo("POST", "/api/ucp/mcp") {
			c.want("read", request.Body, "schemas/transports/mcp_tool_call.json#/$defs/request")
			var body map[string]any
			if err := json.Unmarshal(request.Body, &body); err != nil {
				t.Fatal(err)
			}
			c.want("read", ok(json.Marshal(dig(body, "params", "arguments", "meta")))(t), "services/shopping/mcp.openrpc.json#/components/schemas/meta")
		}

		for version, path := range map[string]string{august: "", april: "/" + april} {
			c.want("", r.agent.Documents()["https://agent.example/ucp-"+version+".json"], "schemas/profile.json#/$defs/platform_schema")
			resp := ok(r.Company.Client().Do(ok(http.NewRequestWithContext(t.Context(), http.MethodGet, "https://shop.example/.well-known/ucp"+path, nil))(t)))(t)
			c.want("", ok(io.ReadAll(resp.Body))(t), "schemas/profile.json#/$defs/business_schema")
			_ = resp.Body.Close()
		}
	})
}

func TestSchemaCheckCanFail(t *testing.T) {
	c := newChecker(t)
	const line = `"line_items":[{"item":{"id":"v"},"quantity":1}]`
	c.want("create", []byte(`{`+line+`}`), checkoutSchemas...)
	for _, bad := range []struct{ request, data string }{
		{"create", `{}`},
		{"create", `{"line_items":[{"item":{"id":"v"},"quantity":0}]}`},
		{"create", `{"line_items":[{"id":"l","item":{"id":"v"},"quantity":1}]}`},
		{"update", `{"line_items":[{"item":{"id":"v","price":1},"quantity":1}]}`},
		{"update", `{` + line + `,"totals":[]}`},
		{"update", `{` + line + `,"cart_id":"c"}`},
		{"update", `{` + line + `,"fulfillment":{"methods":[{"type":"shipping"}]}}`},
		{"create", `{` + line + `,"fulfillment":{"methods":[{"type":"pickup","destinations":[]}]}}`},
		{"complete", `{}`},
		{"complete", `{"payment":{"instruments":[{"id":"i"}]}}`},
		{"", `{` + line + `}`},
	} {
		if c.check(bad.request, []byte(bad.data), checkoutSchemas...) == nil {
			t.Errorf("%q: %s passed", bad.request, bad.data)
		}
	}
}
