package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"unicode"

	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// manyDigits does not fit a float64.
const manyDigits = "12345678901234567890.10"

func TestToolsListsOperationsAndMCPToolsAndWhatIsSkipped(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.Company.HandleAPI(poppytest.Route{Path: "/broken", Name: "broken", Handler: http.NotFound,
		OpenAPI: object{"parameters": []any{object{"$ref": "#/components/parameters/missing"}}}})
	listing := d.ok("tools", shop).is("skipped.0.name", "broken", "tools.0.input_schema.type", "object")
	d.contains(listing.text("tools"), "name:cancelOrder", "description:Cancel an open order", "name:checkStock")
	d.contains(d.run("tools", shop).exits(0).stdout, "searchProducts", "SKIPPED", listing.text("skipped.0.reason"))
	d.contains(d.run("tools", shop, "--show", "getOrder").exits(0).stdout, `"order_id"`)
}

func TestACartLastsAcrossCommands(t *testing.T) {
	for _, version := range []string{"1.0", "0.4"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			d := publishedFixture(t, &poppytest.Options{Version: version, UCP: poppytest.UCPOptions{On: true}})
			d.ok("discover", shop).is("version", version)
			d.ok("call", shop, "addToCart", "\ufeff "+`{"body":{"sku":"kettle-steel"}}`+"\r\n")
			d.ok("tools", shop)
			d.ok("chat", shop, "kettle")
			d.signIn(poppytest.Alice)
			id := d.fails("approval_required", "call", shop, "cancelOrder", `{"order_id":"1001"}`).text("approval")
			d.ok("approve", id, "--yes").is("id", id)
			d.feed("\xfe\xff\x00{\x00}\x00\n", "call", shop, "getCart", "-").exits(0)
			d.feed(string(utf16LE(`{"sku":"kettle-copper"}`)), "call", shop, "mcp_addToCart", "-").exits(0)
			d.contains(d.ok("call", "https://SHOP.example/", "getCart").text("result"), "kettle-steel", "kettle-copper")
			if sessions := d.Company.Stats().Sessions; sessions != 1 {
				t.Errorf("%d Sessions, want 1", sessions)
			}
		})
	}
}

func TestCallGivesTheBodyItself(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.Company.HandleAPI(
		poppytest.Route{Path: "/number", Name: "get number/v2", Handler: answerWith("application/json", "{\n\"n\": "+manyDigits+"\n}")},
		poppytest.Route{Path: "/text", Name: "text", Handler: answerWith("text/plain", "two\nlines")},
	)
	tool := func(name string, result mcp.CallToolResult) {
		d.Company.HandleMCP(poppytest.MCPTool{Tool: mcp.Tool{Name: name, Annotations: &mcp.ToolAnnotations{ReadOnlyHint: name != "failingWrite"}},
			Handler: func(context.Context, *poppytest.Caller, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return new(result), nil
			}})
	}
	words := []mcp.Content{&mcp.TextContent{Text: "some words"}}
	tool("structured", mcp.CallToolResult{Content: words, StructuredContent: json.RawMessage(`{"n":` + manyDigits + `}`)})
	tool("plain.text", mcp.CallToolResult{Content: words})
	tool("failing", mcp.CallToolResult{Content: words, IsError: true})
	tool("failingWrite", mcp.CallToolResult{Content: words, IsError: true})

	d.ok("call", shop, "get number/v2").is("result.n", manyDigits)
	d.ok("call", shop, "text").is("result", "two\nlines")
	d.contains(d.run("call", shop, "text").exits(0).stdout, "two\nlines\n")
	d.ok("call", shop, "structured").is("result.n", manyDigits)
	d.ok("call", shop, "plain.text").is("result", "some words")
	d.fails("company_error", "call", shop, "failing").is("body", "some words")

	// A tool can act and then fail.
	doubt := d.fails("outcome_unknown", "call", shop, "failingWrite")
	doubt.is("body", "some words")
	if message := doubt.text("message"); strings.Count(message, "Check before") != 1 {
		t.Errorf("the advice is not given just once: %s", message)
	}
}

func TestCall_AnswerBesideTheBody(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.Company.HandleAPI(poppytest.Route{Method: http.MethodPost, Path: "/returns", Name: "startReturn", Handler: func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/v1/returns/R-1")
		w.WriteHeader(http.StatusCreated)
	}})
	d.Company.HandleMCP(poppytest.MCPTool{Tool: mcp.Tool{Name: "statement"}, Handler: func(context.Context, *poppytest.Caller, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "Overdrawn"}}, StructuredContent: map[string]int{"year": 2027}}, nil
	}})
	d.ok("call", shop, "startReturn").is("headers.Location", "/v1/returns/R-1")
	d.contains(d.run("call", shop, "startReturn").exits(0).stdout, "Location: /v1/returns/R-1")
	d.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "/v1/returns", Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/v1/returns/R-1")
		w.WriteHeader(http.StatusConflict)
	})})
	d.fails("company_error", "call", shop, "startReturn").is("headers.Location", "/v1/returns/R-1")
	d.ok("call", shop, "statement").is("result.year", "2027", "content.0.text", "Overdrawn")
	d.contains(d.run("call", shop, "statement").exits(0).stderr, "Overdrawn")
}

func TestCallFailuresHaveTheirCodes(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.signIn(poppytest.Alice)
	d.fails("unknown_tool", "call", shop, "teleport")
	d.contains(d.fails("invalid_arguments", "call", shop, "getOrder", "{}").text("message"), "order_id")
	d.fails("company_error", "call", shop, "getOrder", `{"order_id":"9"}`).is("status", "404", "body.error", "order_not_found")
	d.contains(d.run("call", shop, "getOrder", `{"order_id":"9"}`).exits(1).stderr, "404", "order_not_found")

	add := []string{"call", shop, "addToCart", `{"body":{"sku":"kettle-steel"}}`}
	d.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Path: "/v1/cart/items"})
	d.fails("outcome_unknown", add...)
	d.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "/v1/cart/items", Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "oops", http.StatusInternalServerError)
	})})
	d.fails("outcome_unknown", add...).is("status", "500", "body", "oops\n")
	d.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Path: "/v1/cart", Duration: 10 * hangTimeout})
	d.fails("rate_limited", "call", shop, "getCart").at("retry_after")
}

func TestATypedCallNeedsNoConfirmation(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, &poppytest.Options{NoOperations: true})
	for range 2 {
		d.ok("call", shop, "subscribe", `{"body":{"email":"a@mail.example"}}`)
	}
	d.performed("subscribe", 2)
}

func TestOnlyFilesNamedByTheFlagAreUploaded(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.Company.HandleAPI(poppytest.Route{Method: http.MethodPost, Path: "/photos", Name: "addPhoto",
		OpenAPI: object{"requestBody": object{"content": object{"multipart/form-data": object{"schema": object{
			"type": "object", "properties": object{"photo": object{"type": "string", "format": "binary"}},
		}}}}},
		Handler: func(w http.ResponseWriter, r *http.Request) {
			if file, _, err := r.FormFile("photo"); err == nil {
				_, _ = io.Copy(w, file)
			}
		}})
	d.write("dent.txt", []byte("a dent"))
	args := []string{"call", shop, "addPhoto", `{"body":{"photo":"dent.txt"}}`}
	d.contains(d.run(args...).exits(1).stderr, "nothing was sent", "--file dent.txt")
	d.ok(append(args, "--file", d.path("dent.txt"))...).is("result", "a dent")
}

func TestAShopifyLikeStoreIsSearchedFilledAndHandedOff(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, poppytest.ShopifyLike())
	d.ok("discover", shop).is("version", "0.4")
	d.contains(d.ok("tools", shop).text("tools"), "name:poppy_search_catalog")
	variant := d.ok("call", shop, "search_catalog", `{"query":"kettle"}`).text("result.products.0.variants.0.id")
	cart := d.ok("call", shop, "poppy_create_cart", fmt.Sprintf(`{"line_items":[{"item":{"id":%q},"quantity":2}]}`, variant)).text("result.id")
	d.ok("call", shop, "poppy_get_cart", fmt.Sprintf(`{"id":%q}`, cart)).is("result.line_items.0.quantity", "2")
	d.contains(d.ok("call", shop, "poppy_hand_off", fmt.Sprintf(`{"cart_id":%q}`, cart)).is("handoff.domain", shop).text("handoff.url"), "https://")
	d.fails("unknown_tool", "call", shop, "complete_checkout")
	d.fails("unknown_id", "call", shop, "poppy_get_cart", `{"id":"another's"}`)

	first := d.ok("chat", shop, "What about returns?")
	d.contains(first.is("state.responder", "agent").text("messages.0.text"), "return")
	d.ok("chat", shop, "And kettles?", "--conversation", first.text("conversation_id")).is("conversation_id", first.text("conversation_id"))
}

func TestACompanysTextCannotMoveTheCursor(t *testing.T) {
	t.Parallel()
	const hostile = "a\x1b[2J\u009b31m\r\u202e\u2066\x7f\x07\u0085\u2028z"
	d := publishedFixture(t, &poppytest.Options{
		Name: hostile, Scopes: map[string]string{"odd": hostile},
		Conversations: poppytest.ConversationOptions{Script: func(c *poppytest.Conversation, _ poppytest.Message) bool {
			c.Send(poppytest.Message{Author: poppytest.Author{Type: "agent", Name: hostile}, Text: hostile, Data: object{hostile: hostile}})
			return true
		}},
	})
	body, err := json.Marshal(object{hostile: hostile})
	d.Must(err)
	d.Company.HandleAPI(
		poppytest.Route{Path: "/json", Name: "json", Summary: hostile, Handler: answerWith("application/json", string(body))},
		poppytest.Route{Path: "/text", Name: "text", Handler: answerWith("text/plain", hostile)},
		poppytest.Route{Path: "/error", Name: "error", Handler: func(w http.ResponseWriter, _ *http.Request) { http.Error(w, hostile, http.StatusTeapot) }},
		poppytest.Route{Method: http.MethodPost, Path: "/terms", Name: "terms", Handler: http.NotFound, Terms: func(*http.Request) (poppytest.Terms, error) {
			return poppytest.Terms{Summary: hostile, Values: object{hostile: hostile}}, nil
		}},
	)
	for _, args := range [][]string{
		{"discover", shop}, {"tools", shop}, {"call", shop, "json"}, {"call", shop, "text"}, {"call", shop, "error"},
		{"call", shop, "terms"}, {"approvals"}, {"chat", shop, "hello"}, {"status"},
	} {
		for _, mode := range []string{"--json", "--trace"} {
			e := d.run(append(args, mode)...)
			output := e.stdout + e.stderr
			d.contains(output, "31m")
			if strings.ContainsFunc(output, func(r rune) bool {
				return r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl)
			}) {
				t.Errorf("a control character in the output of %q: %q", e.args, output)
			}
		}
	}
	d.ok("call", shop, "text").is("result", hostile)
}
