package gateway_test

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

var always = says("accept", map[string]any{"approve": true, "always": true})

func addKettles(n int) *mcp.CallToolParams {
	return atShop("addToCart", fmt.Sprintf(`{"body":{"sku":"kettle-steel","quantity":%d}}`, n))
}

func (w *fixture) permitted(want int) {
	w.Helper()
	if got := agenttest.All(w, w.user().Permissions(w.Context())); len(got) != want {
		w.Fatalf("%d permissions, want %d", len(got), want)
	}
}

func TestAlways_InAForm(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w := newFixture(t, &poppytest.Options{NoOperations: true})
		h := w.connect(hostOptions{version: version, has: forms, person: yes})
		h.succeeds(addKettles(1))
		h.answers(says("accept", map[string]any{"approve": false, "always": true}))
		h.fails(addKettles(2), "said no")
		w.permitted(0)
		h.answers(always)
		h.succeeds(addKettles(3))
		h.succeeds(addKettles(4))
		w.permitted(1)
		w.contains(h.asked(3)[2].Message, "Always allow this", "\n    POST https://api.shop.example/v1/cart", "poppy permissions")
	})
}

func TestAlways_OnThePage(t *testing.T) {
	w := newFixture(t, &poppytest.Options{NoOperations: true})
	h := w.connect(hostOptions{has: links, person: w.presses("always")})
	h.succeeds(addKettles(1))
	h.succeeds(addKettles(2))
	h.asked(1)
}

func TestAlways_ThenASignIn(t *testing.T) {
	w := newFixture(t, &poppytest.Options{NoOperations: true})
	saveNote := poppytest.MCPTool{Tool: mcp.Tool{Name: "saveNote"}, Handler: func(context.Context, *poppytest.Caller, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "saved"}}}, nil
	}}
	w.Company.HandleMCP(saveNote)
	h := w.connect(hostOptions{has: forms, person: always})
	h.succeeds(atShop("saveNote", `{"n":1}`))
	saveNote.Scopes = []string{"orders:write"}
	w.Company.HandleMCP(saveNote)
	h.answers(w.agreeable)
	h.succeeds(atShop("saveNote", `{"n":2}`), "saved")
	// The call was stored to wait for the sign-in, and what is stored takes a yes.
	if q := h.asked(3)[1]; linkIn(q) == "" || len(w.pending()) != 0 {
		t.Errorf("%d still wait, after the question %s", len(w.pending()), q.Message)
	}
}

func TestWix_Booking(t *testing.T) {
	w := newFixture(t, poppytest.WixLike())
	h := w.connect(hostOptions{has: forms, person: always})
	find := func(name, text string) string {
		return regexp.MustCompile(`"` + name + `":"([^"]+)"`).FindStringSubmatch(text)[1]
	}
	h.succeeds(use("poppy_search_tools", `{"domain":"shop.example","query":"book"}`), "need no question")
	h.succeeds(use("poppy_describe_tool", `{"domain":"shop.example","name":"ExecuteWixAPI"}`), "data.services.length", "Use CallWixSiteAPI")
	h.succeeds(use("poppy_describe_tool", `{"domain":"shop.example","name":"ExecuteWixAPI","offset":4000}`), "data.services.length")
	h.succeeds(atShop("GetBusinessDetails", ""), "10:00")
	token := find("visitorToken", h.succeeds(atShop("GenerateVisitorToken", "")))
	post := func(path, body string) string {
		return h.succeeds(atShop("CallWixSiteAPI", fmt.Sprintf(`{"visitorToken":%q,"method":"POST","url":"https://www.wixapis.com%s","body":%q}`, token, path, body)))
	}
	services := post("/bookings/v2/services/query", "{}")
	yoga := find("id", services[strings.Index(services, `"defaultCapacity":12`):])
	event := find("eventId", post("/_api/service-availability/v2/time-slots/event", `{"serviceIds":["`+yoga+`"],"fromLocalDate":"2027-01-05T00:00:00","toLocalDate":"2027-01-06T00:00:00"}`))
	post("/bookings/v2/bookings", `{"booking":{"bookedEntity":{"slot":{"serviceId":"`+yoga+`","eventId":"`+event+`"}},"contactDetails":{"email":"a@mail.example"},"totalParticipants":1}}`)
	w.contains(h.asked(1)[0].Message, "Service: Evening yoga", "Tuesday 5 January 2027, 18:00")
	w.performed("createBooking", 1)

	// A host can tick a box that the form does not have.
	h.fails(atShop("ExecuteWixAPI", `{"code":"async () => 1","reason":"r","hasMutations":false,"sourceDocUrls":[],"visitorToken":"t"}`), "runs no code")
	if schema, _ := json.Marshal(h.asked(2)[1].RequestedSchema); strings.Contains(string(schema), "always") {
		t.Errorf("code can be always allowed: %s", schema)
	}
	w.permitted(1)
}
