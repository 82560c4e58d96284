package gateway_test

import (
	"context"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/gateway"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestAJourneyInEveryVersionOfMCP(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"2024-11-05", "2025-03-26", "2025-06-18", withRequests, withRounds} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			w := newFixture(t, apiOnly())
			h := w.connect(hostOptions{version: version, has: &mcp.ElicitationCapabilities{}, person: w.agreeable})
			h.succeeds(use("poppy_search_tools", `{"domain":"shop.example","query":"cancel order"}`), "cancelOrder")
			h.succeeds(use("poppy_describe_tool", `{"domain":"https://Shop.example/","name":"cancelOrder"}`), "order_id")
			h.succeeds(atShop("searchProducts", `{"q":"kettle"}`), "kettle-steel", `from="shop.example"`)
			h.asked(0)

			h.succeeds(atShop("cancelOrder", `{"order_id":"1001"}`), "The user approved it", "cancelled")
			q := h.asked(2)
			w.contains(q[0].Message, "Kettle Shop (shop.example)", "orders:write")
			w.contains(q[1].Message, "Kettle Shop (shop.example)", "Cancel order 1001 and refund", `"order_id": "1001"`, "Expires")
			w.performed("cancelOrder", 1)
			ledger := agenttest.All(t, w.user().Ledger(t.Context()))
			if sent := w.Company.Approvals(); len(ledger) != 1 || ledger[0].Origin != "gateway" || len(sent) != 1 || sent[0].Approver != "user" {
				t.Errorf("the ledger has %+v, and the Company %+v", ledger, sent)
			}
			if n := len(w.Company.RequestsTo("POST", "*/cancel")); n > 3 {
				t.Errorf("%d requests, want at most one signed out, one for the terms and one approved", n)
			}
		})
	}
}

func TestTheToolsAreFewAndAnnotated(t *testing.T) {
	w := newFixture(t, nil)
	h := w.connect(hostOptions{})
	w.contains(h.InitializeResult().Instructions, tools.Instructions(), "Never run it yourself")
	want := map[string][2]bool{
		"poppy_search_tools": {true, false}, "poppy_describe_tool": {true, false}, "poppy_call_tool": {false, true}, "poppy_get_outcome": {false, false},
		"poppy_list_errands": {true, false},
		readTool:             {true, false},
	}
	listed := agenttest.All(t, h.Tools(t.Context(), nil))
	for _, tool := range listed {
		hints, known := want[tool.Name]
		if a := tool.Annotations; !known || tool.Title == "" || hints != [2]bool{a.ReadOnlyHint, *a.DestructiveHint} {
			t.Errorf("%s: %q, %+v", tool.Name, tool.Title, a)
		}
	}
	if len(listed) != len(want) || len(w.Company.Requests()) != 0 {
		t.Errorf("%d tools, after %d requests", len(listed), len(w.Company.Requests()))
	}
}

func TestWhatIsNotAllowedOrMalformedIsNotSent(t *testing.T) {
	w := newFixture(t, nil)
	h := w.connect(hostOptions{Options: gateway.Options{Allow: []string{"other.example", "*.shop.example"}}})
	h.fails(atShop("searchProducts", ""), "may not use that company")
	h.fails(use("poppy_call_tool", `{"name":"searchProducts"}`), "must be a company's domain")
	h.fails(&mcp.CallToolParams{Name: "poppy_search_tools"}, "must be a company's domain")
	h.fails(use("poppy_get_outcome", `{"ticket":7}`), "string")
	h.fails(use("poppy_get_outcome", `{"ticket":"ticket-00"}`), "No call has that ticket")
	h.succeeds(&mcp.CallToolParams{Name: "poppy_get_outcome"}, "No call has waited")
	if n := len(w.Company.Requests()); n != 0 {
		t.Errorf("the Company got %d requests", n)
	}
}

func TestTheGatewayEndsWhileThePersonIsBeingAsked(t *testing.T) {
	w := newFixture(t, apiOnly())
	asked := make(chan string)
	h := w.connect(hostOptions{version: withRequests, has: both, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
		asked <- q.URL
		<-t.Context().Done()
		return dismiss(q)
	}})
	for _, params := range []*mcp.CallToolParams{atShop("subscribe", newsletter), atShop("listOrders", "")} {
		go func() { _, _ = h.CallTool(t.Context(), params) }()
		<-asked
	}
	h.leave()
	if len(w.pending()) != 1 || len(agenttest.All(t, w.user().SignIns(t.Context()))) != 1 {
		t.Error("the approval and the sign-in should still wait")
	}
}

func TestAnApprovalOnItsWayOutlivesTheHost(t *testing.T) {
	w := newFixture(t, apiOnly())
	arrived := make(chan struct{})
	w.Company.HandleAPI(poppytest.Route{Method: "POST", Path: "/slow", Name: "slow",
		Terms: func(*http.Request) (poppytest.Terms, error) {
			return poppytest.Terms{Values: map[string]any{"a": 1}}, nil
		},
		Handler: func(rw http.ResponseWriter, _ *http.Request) {
			close(arrived)
			time.Sleep(100 * time.Millisecond)
			rw.WriteHeader(http.StatusNoContent)
		}})
	h := w.connect(hostOptions{has: forms, person: yes})
	go func() { _, _ = h.CallTool(t.Context(), atShop("slow", "")) }()
	<-arrived
	h.leave()
	if ledger := agenttest.All(t, w.user().Ledger(t.Context())); ledger[0].Outcome != "performed" {
		t.Errorf("the outcome is %s", ledger[0].Outcome)
	}
}

func TestACallThatTimedOutCanStillBeFollowed(t *testing.T) {
	w := newFixture(t, apiOnly())
	ctx, timeOut := context.WithCancel(t.Context())
	h := w.connect(hostOptions{version: withRequests, has: forms, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
		timeOut()
		<-t.Context().Done()
		return yes(q)
	}})
	if _, err := h.CallTool(ctx, atShop("subscribe", newsletter)); err == nil {
		t.Fatal("the call did not time out")
	}
	list := h.succeeds(use("poppy_get_outcome", "{}"), "at shop.example", "pending")
	h.answers(yes)
	h.succeeds(use("poppy_get_outcome", `{"ticket":"`+regexp.MustCompile(`ticket-\w+`).FindString(list)+`"}`), "subscribed")
	w.performed("subscribe", 1)
}

func TestAHandOffGoesToThePersonAlone(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w := newFixture(t, poppytest.ShopifyLike())
		h := w.connect(hostOptions{version: version, has: both, person: says("accept", nil)})
		at := func(name, args string) *mcp.CallToolParams {
			return use("poppy_call_tool", `{"domain":"`+w.Company.Domain()+`","name":"`+name+`","arguments":`+args+`}`)
		}
		cart := h.succeeds(at("poppy_create_cart", `{"line_items":[{"item":{"id":"gid://shop/ProductVariant/tea-green"},"quantity":1}]}`))
		handOff := at("poppy_hand_off", `{"cart_id":"`+regexp.MustCompile(`cart_id: (\w+)`).FindStringSubmatch(cart)[1]+`"}`)
		h.succeeds(handOff, "has been given the link")
		question := h.asked(1)[0]
		if !strings.Contains(question.Message, "    Allowed unless you refuse: Selling your personal data") {
			t.Errorf("the person was told: %s", question.Message)
		}
		link := question.URL
		h.answers(decline)
		h.fails(handOff, "chose not to")
		text := w.connect(hostOptions{version: version}).fails(handOff, "has not been given the link", "`poppy call shop.example poppy_hand_off")
		if link == "" || strings.Contains(text, link) {
			t.Errorf("the link is %q, and the model got: %s", link, text)
		}
	})
}
