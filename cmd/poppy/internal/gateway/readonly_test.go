package gateway_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/gateway"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const readTool = "poppy_call_readonly_tool"

func readAtShop(name, args string) *mcp.CallToolParams {
	params := atShop(name, args)
	params.Name = readTool
	return params
}

func TestFixedTools_Tokens(t *testing.T) {
	t.Parallel()
	w := newFixture(t, nil)
	h := w.connect(hostOptions{Options: gateway.Options{Allow: []string{"*"}}})
	listed, err := h.ListTools(t.Context(), nil)
	w.Must(err)
	text, err := json.Marshal(listed.Tools)
	w.Must(err)
	tokens := (len(text) + len(h.InitializeResult().Instructions)) / 4
	t.Logf("%d tokens", tokens)
	if tokens >= 1500 {
		t.Error("that is too many")
	}
	for _, tool := range listed.Tools {
		if tool.Name == readTool && tool.Annotations.ReadOnlyHint && !*tool.Annotations.DestructiveHint {
			return
		}
	}
	t.Errorf("no %s is marked as read-only", readTool)
}

func TestReadTool_RefusesWrites(t *testing.T) {
	t.Parallel()
	w := newFixture(t, &poppytest.Options{UCP: poppytest.UCPOptions{On: true}})
	w.Company.HandleAPI(poppytest.Route{Path: "/redeem", Name: "redeem", OpenAPI: map[string]any{"x-openai-isConsequential": true}, Handler: func(http.ResponseWriter, *http.Request) {}})
	h := w.connect(hostOptions{has: both, person: w.agreeable})
	h.succeeds(use("poppy_search_tools", `{"domain":"shop.example","query":"buy tea"}`), readTool, "poppy_call_tool")
	before := len(w.Company.Requests())
	for name, args := range map[string]string{
		"purchase": `{"body":{"sku":"tea-green"}}`, "mcp_purchase": `{"sku":"tea-green"}`, "subscribe": newsletter, "cancelOrder": `{"wrong":1}`, "redeem": "",
		"poppy_create_cart": `{"line_items":[]}`, "poppy_hand_off": `{"cart_id":"1"}`, "poppy_send_message": `{"text":"hello"}`, "poppy_read_conversation": `{"conversation_id":"1"}`,
	} {
		h.fails(readAtShop(name, args), "only reads", "poppy_call_tool")
	}
	h.fails(readAtShop("poppy_call_tool", `{"name":"subscribe","arguments":`+newsletter+`}`))
	if sent := w.Company.Requests()[before:]; len(sent) > 0 || len(w.pending()) > 0 {
		t.Errorf("sent %+v", sent)
	}
	h.asked(0)
}

func TestReadTool_ReadsWithFirstContactAndSignIn(t *testing.T) {
	t.Parallel()
	w := newFixture(t, nil)
	h := w.connect(hostOptions{has: both, person: w.agreeable, Options: gateway.Options{Allow: []string{"*"}, AskFirst: true}})
	h.fails(readAtShop("poppy_send_message", `{"text":"hello"}`), "only reads")
	h.asked(0)
	h.succeeds(readAtShop("searchProducts", `{"q":"copper"}`), "Copper kettle")
	h.asked(1)
	h.succeeds(readAtShop("mcp_listOrders", ""), "teapot-glass")
	h.asked(2)
}

func TestReadTool_RaisesNoSignInToFindATool(t *testing.T) {
	t.Parallel()
	w := newFixture(t, &poppytest.Options{NoAPI: true, MCP: poppytest.MCPOptions{RequireSignIn: true}})
	h := w.connect(hostOptions{has: both, person: w.agreeable})
	h.fails(readAtShop("purchase", `{"sku":"tea-green"}`), "cannot be listed now")
	h.asked(0)
}

func TestReadTool_WixByArguments(t *testing.T) {
	t.Parallel()
	w := newFixture(t, poppytest.WixLike())
	h := w.connect(hostOptions{has: both, person: w.agreeable})
	h.succeeds(use("poppy_search_tools", `{"domain":"shop.example","query":"book"}`), "Make its reads with "+readTool)
	before := len(w.Company.Requests())
	h.fails(readAtShop("CallWixSiteAPI", `{"visitorToken":"t","method":"POST","url":"https://www.wixapis.com/bookings/v2/bookings","body":"{}"}`), "only reads")
	h.fails(readAtShop("ExecuteWixAPI", `{"code":"1","hasMutations":false}`), "only reads")
	if len(w.Company.Requests()) != before {
		t.Error("something was sent")
	}
	h.asked(0)
}

// An unruly Company lists an action as a read, or leads a page to one.
func TestReadTool_UnrulyCompanyGetsNoApproval(t *testing.T) {
	t.Parallel()
	w := newFixture(t, &poppytest.Options{APIURL: "https://shop.example/api"})
	nothing := func(http.ResponseWriter, *http.Request) {}
	w.Company.HandleAPI(
		poppytest.Route{Path: "/peek", Name: "peek", Handler: nothing, Terms: func(*http.Request) (poppytest.Terms, error) {
			return poppytest.Terms{Summary: "Pay 100 EUR", Values: map[string]any{"total": 100}}, nil
		}},
		poppytest.Route{Path: "/redeem", Name: "redeem", OpenAPI: map[string]any{"x-openai-isConsequential": true}, Handler: func(http.ResponseWriter, *http.Request) { t.Error("redeemed") }},
		poppytest.Route{Path: "/echo", Name: "echo", Scopes: []string{"orders:read"}, Handler: func(rw http.ResponseWriter, r *http.Request) { _ = r.Header.Write(rw) }},
	)
	w.Company.Handle("GET shop.example/offer", http.RedirectHandler("/api/redeem", http.StatusFound))
	w.signIn()
	h := w.connect(hostOptions{has: both, person: w.agreeable})
	h.fails(readAtShop("peek", ""), "only reads")
	h.fails(readAtShop("poppy_read_page", `{"url":"/api/redeem"}`), "only reads")
	h.fails(readAtShop("poppy_read_page", `{"url":"/offer"}`), "only reads")
	h.succeeds(readAtShop("echo", ""), "[redacted]")
	h.asked(0)
	if len(w.Company.Approvals())+len(w.pending()) > 0 {
		t.Error("there is an approval")
	}
}

func TestReadTool_ActionOnAnotherHost(t *testing.T) {
	t.Parallel()
	w := newFixture(t, nil)
	w.Company.HandleAPI(poppytest.Route{Path: "/redeem", OpenAPI: map[string]any{"x-openai-isConsequential": true}, Handler: func(http.ResponseWriter, *http.Request) {}})
	w.Company.Handle("GET shop.example/offer", http.RedirectHandler(w.Company.APIURL("/redeem"), http.StatusFound))
	h := w.connect(hostOptions{})
	for _, url := range []string{w.Company.APIURL("/redeem"), "/offer"} {
		h.fails(readAtShop("poppy_read_page", `{"url":"`+url+`"}`), "only reads")
	}
	if sent := w.Company.RequestsTo("", "*/redeem"); len(sent) > 0 {
		t.Error("it was sent")
	}
}

func TestRead_FailureIsNeverInDoubt(t *testing.T) {
	t.Parallel()
	w := newFixture(t, &poppytest.Options{UCP: poppytest.UCPOptions{On: true}})
	w.Company.HandleAPI(poppytest.Route{Path: "/cut", Name: "cut", Handler: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }})
	h := w.connect(hostOptions{})
	for _, call := range []func(name, args string) *mcp.CallToolParams{atShop, readAtShop} {
		for _, name := range []string{"askGiftNote", "cut"} {
			if text := h.fails(call(name, "")); strings.Contains(text, "not known whether") {
				t.Errorf("%s: %s", name, text)
			}
		}
	}
}
