package ucp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/poppygo/poppy-go/internal/agenttest"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

// These tests are of stores that follow UCP, but are unlike poppytest's.

// sparseCheckout is written as by a framework that gives null for all that is unset.
func sparseCheckout(completed bool) string {
	status, order := ucp.StatusReadyForComplete, "null"
	if completed {
		status, order = ucp.StatusCompleted, `{ "permalink_url" : "https://shop.example/o/1", "label" : null, "id" : "o1" }`
	}
	return fmt.Sprintf(`
	{ "order" : %s, "status" : %q, "currency" : "EUR", "id" : "k/1", "new" : null,
	  "buyer" : null, "context" : null, "discounts" : null, "fulfillment" : null, "messages" : null, "links" : [ ],
	  "policies" : null, "expires_at" : null, "continue_url" : null, "payment" : { "instruments" : null },
	  "totals" : [ { "amount" : 500, "type" : "subtotal", "display_text" : null, "lines" : null }, { "amount" : 500, "type" : "total" } ],
	  "line_items" : [ { "quantity" : 1, "id" : "l", "parent_id" : null, "totals" : null,
	    "item" : { "id" : "tea", "title" : "Tea", "price" : 500, "image_url" : null, "quantity_unit" : null } } ],
	  "ucp" : { "version" : "2026-08-25", "status" : null, "payment_handlers" : { "example.pay" : [ { "id" : "kettle_pay", "version" : "2026-08-25", "config" : null } ] } } }
	`, order, status)
}

// ownStore connects to a store whose one service h serves.
func ownStore(t *testing.T, transport ucp.Transport, endpoint string, h http.Handler) *rig {
	r := setup{session: saysYes()}.open(t)
	r.co.Handle("store.shop.example/", h)
	r.co.Handle("GET shop.example/.well-known/ucp", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"keys":null,"ucp":{"version":"2026-08-25","supported_versions":null,
			"services":{"dev.ucp.shopping":[{"version":"2026-08-25","transport":%q,"endpoint":%q,"schema":null}]},
			"capabilities":{
				"dev.ucp.shopping.checkout":[{"version":"2026-08-25","schema":"https://ucp.dev/c.json","extends":null,"config":null}],
				"dev.ucp.common.identity_linking":[{"version":"2026-08-25","schema":"https://ucp.dev/i.json","config":null}]}}}`, transport, endpoint)
	}))
	r.Client = ok(ucp.Connect(t.Context(), r.session, nil))(t)
	return r
}

func (r *rig) buyTea() {
	r.t.Helper()
	checkout := ok(r.CreateCheckout(r.t.Context(), ucp.CheckoutRequest{LineItems: []ucp.LineItem{ucp.Line("tea", 1)}}))(r.t)
	if done := ok(r.Complete(r.t.Context(), checkout, card(cardToken)))(r.t); done.Order == nil || done.Order.ID != "o1" {
		r.t.Errorf("got %+v", done)
	}
}

func TestARESTEndpointCanHaveATrailingSlashAndAQuery(t *testing.T) {
	var got []string
	ownStore(t, ucp.REST, "https://store.shop.example/ucp/?shop=7", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			got = append(got, r.RequestURI)
		}
		_, _ = io.WriteString(w, sparseCheckout(len(got) > 1))
	})).buyTea()
	if strings.Join(got, " ") != "/ucp/checkout-sessions?shop=7 /ucp/checkout-sessions/k%2F1/complete?shop=7" {
		t.Errorf("the store got %q", got)
	}
}

func TestACheckoutIsCompletedOnceAtAServerMadeOfTheMCPSDKAlone(t *testing.T) {
	for _, opts := range []mcp.StreamableHTTPOptions{{}, {JSONResponse: true}, {Stateless: true}, {Stateless: true, JSONResponse: true}} {
		var orders int
		server := mcp.NewServer(&mcp.Implementation{Name: "store", Version: "1"}, nil)
		for _, name := range []string{"create_checkout", "get_checkout", "complete_checkout"} {
			server.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]any{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				if name == "complete_checkout" {
					orders++
				}
				return &mcp.CallToolResult{StructuredContent: json.RawMessage(sparseCheckout(orders > 0))}, nil
			})
		}
		opts.DisableLocalhostProtection = true // The test Network serves a public name from a local address.
		r := ownStore(t, ucp.MCP, "https://store.shop.example", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &opts))
		if r.buyTea(); orders != 1 {
			t.Errorf("with %+v: %d orders", opts, orders)
		}
		for s := range server.Sessions() {
			_ = s.Close()
		}
	}
}

func TestAFailureThatRepeatsTheTokenIsQuotedWithoutIt(t *testing.T) {
	var token string
	r := ownStore(t, ucp.REST, "https://store.shop.example", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, token, _ = strings.Cut(r.Header.Get("Authorization"), " ")
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"code":"bad","content":"odd %s"}`, token)
	}))
	agenttest.SignIn(t, r.session)
	_, err := r.CreateCheckout(t.Context(), ucp.CheckoutRequest{LineItems: []ucp.LineItem{ucp.Line("tea", 1)}})
	if wantError(t, err, nil, "odd"); strings.Contains(err.Error(), token) {
		t.Errorf("got %v", err)
	}
}
