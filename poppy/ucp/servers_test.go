package ucp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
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
func ownStore(t *testing.T, transport ucp.Transport, endpoint string, h http.Handler) *fixture {
	r := setup{session: saysYes()}.open(t)
	r.Company.Handle("store.shop.example/", h)
	r.Company.Handle("GET shop.example/.well-known/ucp", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"keys":null,"ucp":{"version":"2026-08-25","supported_versions":null,
			"services":{"dev.ucp.shopping":[{"version":"2026-08-25","transport":%q,"endpoint":%q,"schema":null}]},
			"capabilities":{
				"dev.ucp.shopping.checkout":[{"version":"2026-08-25","schema":"https://ucp.dev/c.json","extends":null,"config":null}],
				"dev.ucp.common.identity_linking":[{"version":"2026-08-25","schema":"https://ucp.dev/i.json","config":null}]}}}`, transport, endpoint)
	}))
	r.Client = ok(ucp.Connect(t.Context(), r.session, nil))(t)
	return r
}

func (r *fixture) buyTea() {
	r.Helper()
	checkout := ok(r.CreateCheckout(r.Context(), ucp.CheckoutRequest{LineItems: []ucp.LineItem{ucp.Line("tea", 1)}}))(r.T)
	if done := ok(r.Complete(r.Context(), checkout, card(cardToken)))(r.T); done.Order == nil || done.Order.ID != "o1" {
		r.Errorf("got %+v", done)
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
	for _, c := range []struct {
		opts     mcp.StreamableHTTPOptions
		versions []string
	}{
		{}, {opts: mcp.StreamableHTTPOptions{JSONResponse: true}},
		{opts: mcp.StreamableHTTPOptions{Stateless: true}}, {opts: mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true}},
		{mcp.StreamableHTTPOptions{Stateless: true}, []string{"2026-07-28"}},
	} {
		opts := c.opts
		var orders int
		server := mcp.NewServer(&mcp.Implementation{Name: "store", Version: "1"}, &mcp.ServerOptions{SupportedProtocolVersions: c.versions})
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
		r.buyTea()
		if orders != 1 {
			t.Errorf("with %+v: %d orders", c, orders)
		}
		for s := range server.Sessions() {
			_ = s.Close()
		}
	}
}

func TestAFailureThatRepeatsTheTokenIsQuotedWithoutIt(t *testing.T) {
	const messages = `"messages":[{"type":"error","code":"$T","content":"odd $T"}],"continue_url":"https://shop.example/$T"`
	for _, c := range []struct {
		transport ucp.Transport
		status    int
		body      string
	}{
		{ucp.REST, 400, `{"code":"$T","content":"odd $T","continue_url":"https://shop.example/$T"}`},
		{ucp.REST, 200, `{"ucp":{"status":"error"},` + messages + `}`},
		{ucp.REST, 200, `{"id":"k","status":"incomplete","currency":"EUR",` + messages + `}`},
		{ucp.MCP, 200, `{"id":1,"error":{"code":-32000,"data":{"code":"invalid_session","content":"odd $T"}}}`},
		{ucp.MCP, 200, `{"id":1,"result":{"isError":true,"content":[{"text":"odd $T"}]}}`},
	} {
		var token string
		r := ownStore(t, c.transport, "https://store.shop.example", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, token, _ = strings.Cut(r.Header.Get("Authorization"), " ")
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, strings.ReplaceAll(c.body, "$T", token))
		}))
		agenttest.SignIn(t, r.session)
		_, err := r.CreateCheckout(t.Context(), ucp.CheckoutRequest{LineItems: []ucp.LineItem{ucp.Line("tea", 1)}})
		wantError(t, err, nil, "odd [redacted]")
		for ; err != nil; err = errors.Unwrap(err) {
			if fields := ok(json.Marshal(err))(t); strings.Contains(err.Error()+string(fields), token) {
				t.Errorf("%s gave %s", c.body, fields)
			}
		}
	}
}

func TestAFailureThatFollowsTheOrderIsNotTakenForARefusal(t *testing.T) {
	for _, c := range []struct {
		name, answer string
		// late means that the order shows only from the second read after it.
		late bool
	}{
		{"a result that the server finds invalid", `"error":{"code":-32602,"message":"Invalid structured content"}`, false},
		{"a gateway's second try", `"result":{"structuredContent":{"ucp":{"status":"error"},"messages":[{"type":"error","code":"invalid_state"}]}}`, false},
		{"a gateway's timeout", `"error":{"code":-32001,"message":"Request timed out"}`, true},
		{"words like a call for the handshake", `"error":{"code":-32000,"message":"Could not initialize the receipt"}`, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			var orders, reads int
			ownStore(t, ucp.MCP, "https://store.shop.example", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				var call struct {
					ID     int
					Params struct{ Name string }
				}
				_ = json.NewDecoder(r.Body).Decode(&call)
				if call.Params.Name == "complete_checkout" {
					orders++
					fmt.Fprintf(w, `{"id":%d,%s}`, call.ID, c.answer)
					return
				}
				reads += orders
				fmt.Fprintf(w, `{"id":%d,"result":{"structuredContent":%s}}`, call.ID, sparseCheckout(reads > 1 || reads > 0 && !c.late))
			})).buyTea()
			if orders != 1 {
				t.Errorf("%s: %d completions", c.name, orders)
			}
		})
	}
}
