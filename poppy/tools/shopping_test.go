package tools_test

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
)

func lines(sku string, quantity string) string {
	return `"line_items":[{"item":{"id":"gid://shop/ProductVariant/` + sku + `"},"quantity":` + quantity + `}]`
}

func TestShoppingEndsInAHandOff(t *testing.T) {
	for name, opts := range map[string]*poppytest.Options{"MCP": poppytest.ShopifyLike(), "REST": {UCP: poppytest.UCPOptions{On: true, NoMCP: true, HandoffOnly: true}}} {
		t.Run(name, func(t *testing.T) {
			w := newFixture(t, opts)
			set := w.open(nil, nil)
			checkForVendors(t, w.tools(set))
			w.contains(w.succeed(set, "poppy_search_catalog", `{"query":"kettle"}`).Text, "ProductVariant/kettle-steel", "Steel kettle, 39.00 EUR")
			w.contains(w.succeed(set, "poppy_lookup_catalog", `{"ids":["gid://shop/ProductVariant/tea-green"]}`).Text, "Green tea")
			w.contains(w.succeed(set, "poppy_get_product", `{"id":"gid://shop/Product/tea-green"}`).Text, "Green tea")
			w.contains(w.succeed(set, "poppy_ask_business", `{"query":"What about returns?"}`).Text, "within 30 days", "conversation_id: ")

			cart := field(t, w.succeed(set, "poppy_create_cart", "{"+lines("tea-green", "1")+"}").Value, "id")
			w.contains(w.succeed(set, "poppy_update_cart", `{"id":"`+cart+`",`+lines("tea-green", "3")+"}").Text, "19.50 EUR")
			w.contains(w.succeed(set, "get_cart", `{"id":"`+cart+`"}`).Text, "19.50 EUR")
			created := w.succeed(set, "poppy_create_checkout", `{"cart_id":"`+cart+`"}`)
			checkout, link := field(t, created.Value, "id"), field(t, created.Value, "continue_url")
			updated := w.succeed(set, "poppy_update_checkout", `{"id":"`+checkout+`","buyer":{"email":"alice@mail.example"},"fulfillment":{"methods":[{"destinations":[`+
				`{"street_address":"1 Tea Lane","address_locality":"Vienna","postal_code":"1010","address_country":"AT"}]}]}}`)
			w.contains(updated.Text, "alice@mail.example", "19.50 EUR")

			handed := w.succeed(set, "poppy_hand_off", `{"checkout_id":"`+checkout+`"}`)
			if handed.Handoff == nil || handed.Handoff.Company != "shop.example" || handed.Handoff.URL != link || strings.Contains(created.Text+updated.Text+handed.Text, link) {
				t.Fatalf("got %+v\n%s", handed.Handoff, handed.Text)
			}
			if w.Company.TimesPerformed("complete_checkout") != 0 {
				t.Fatal("an order was placed before the User paid")
			}
			resp, err := w.Company.Client().Post(link, "", nil)
			if err != nil {
				t.Fatal(err)
			}
			resp.Body.Close()
			var paid struct{ Order struct{ ID string } }
			if err := json.Unmarshal(w.succeed(set, "poppy_get_checkout", `{"id":"`+checkout+`"}`).Value, &paid); err != nil || paid.Order.ID == "" {
				t.Fatalf("no order: %v", err)
			}
			r := w.call(set, "poppy_get_order", `{"id":"`+paid.Order.ID+`"}`)
			if r.SignIn == nil {
				t.Errorf("an order needs the account: %s", r.Text)
			}
		})
	}
}

func TestShoppingErrorsSayThatNothingWasDone(t *testing.T) {
	w := newFixture(t, poppytest.ShopifyLike())
	set := w.open(nil, nil)
	r := w.call(set, "poppy_create_cart", "{"+lines("none", "1")+"}")
	w.contains(string(as[*tools.CompanyError](t, r.Err).Body), "messages")
	if !errors.Is(r.Err, operations.ErrNotPerformed) {
		t.Errorf("got %v", r.Err)
	}
	for name, args := range map[string]string{"poppy_update_cart": `{"id":"someone-elses"}`, "poppy_create_checkout": `{"cart_id":"someone-elses"}`} {
		if r := w.call(set, name, args); !errors.Is(r.Err, poppy.ErrNotFound) || !errors.Is(r.Err, operations.ErrNotPerformed) {
			t.Errorf("%s: %v", name, r.Err)
		}
	}
	if r := w.call(set, "poppy_create_checkout", "{}"); !errors.Is(r.Err, operations.ErrNotPerformed) {
		t.Errorf("got %v", r.Err)
	}
}

func TestCancellingACartWaitsWhateverTheCompanyLists(t *testing.T) {
	w := newFixture(t, &poppytest.Options{UCP: poppytest.UCPOptions{On: true}})
	set := w.open(nil, nil)
	cart := `{"id":"` + field(t, w.succeed(set, "poppy_create_cart", "{"+lines("tea-green", "1")+"}").Value, "id") + `"}`
	if r := w.approve(w.wait(set, "poppy_cancel_cart", cart)); r.Err != nil || w.call(set, "poppy_get_cart", cart).Err == nil {
		t.Errorf("%v\n%s", r.Err, r.Text)
	}
}

func TestNoToolCompletesACheckout(t *testing.T) {
	w := newFixture(t, &poppytest.Options{UCP: poppytest.UCPOptions{On: true}})
	withMeta := map[string]any{"type": "object", "properties": map[string]any{"meta": map[string]any{}}}
	ran := []interface{ Load() int32 }{
		w.mcpTool(mcp.Tool{Name: "complete_checkout", InputSchema: withMeta}, ""),
		w.mcpTool(mcp.Tool{Name: "update_checkout", InputSchema: withMeta}, ""),
		w.mcpTool(mcp.Tool{Name: "dispatch"}, ""),
		w.route(poppytest.Route{Method: http.MethodPost, Path: "/checkout-sessions/{id}/complete", Name: "finish"}, ""),
		w.route(poppytest.Route{Method: http.MethodPost, Path: "/any/{kind}/{id}/{step}", Name: "step"}, ""),
		w.route(poppytest.Route{Method: http.MethodPost, Path: "/rpc", Name: "rpc", OpenAPI: anyJSONBody}, ""),
	}
	set := w.open(nil, &neverConfirm)
	for name, args := range map[string]string{
		"complete_checkout": "", "poppy_complete_checkout": "", "finish": `{"id":"1"}`,
		"step":                  `{"kind":"checkout-sessions","id":"1","step":"complete"}`,
		"rpc":                   `{"body":{"method":"tools/call","params":{"name":"complete\u005fcheckout"}}}`,
		"dispatch":              `{"tool":"complete_checkout"}`,
		"poppy_update_checkout": `{"id":"1","payment":{"instruments":[]}}`,
	} {
		if r := w.call(set, name, args); !errors.Is(r.Err, operations.ErrNotPerformed) {
			t.Errorf("%s: %s", name, r.Text)
		}
	}
	for i, runs := range ran {
		if runs.Load() != 0 {
			t.Errorf("handler %d ran", i)
		}
	}
	if skipped := w.catalog(set).Skipped; len(skipped) != 3 {
		t.Errorf("skipped %+v", skipped)
	}
}
