package gateway_test

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/gateway"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// promise is what only a result that knows the host could say.
var promise = regexp.MustCompile(`(?i)the application (will|asks|has|shows|can)|through the application|you will be told|will show`)

func TestResults_NoContradiction(t *testing.T) {
	t.Parallel()
	const purchase = `{"body":{"sku":"tea-green"}}`
	for state, reach := range map[string]func(*host) string{
		"sign-in":  func(h *host) string { return h.fails(atShop("listOrders", "")) },
		"approval": func(h *host) string { h.signIn(); return h.fails(atShop("purchase", purchase)) },
		"a conversation's sign-in": func(h *host) string {
			text, _ := h.send(atShop("poppy_send_message", `{"text":"Please buy tea-green."}`))
			return text
		},
		"signed out": func(h *host) string {
			h.signIn()
			h.Must(agenttest.Open(h, h.user(), h.Company, nil).SignOut(h.Context()))
			return h.fails(atShop("listOrders", ""))
		},
		"hand-off": func(h *host) string {
			cart := h.succeeds(atShop("poppy_create_cart", `{"line_items":[{"variant_id":"gid://shop/ProductVariant/tea-green","quantity":1}]}`))
			return h.fails(atShop("poppy_hand_off", `{"cart_id":"`+regexp.MustCompile(`cart_id: (\S+)`).FindStringSubmatch(cart)[1]+`"}`))
		},
		"first contact": func(h *host) string { return h.fails(atShop("searchProducts", "")) },
	} {
		for name, opts := range map[string]hostOptions{
			"no elicitation": {}, "dismissed": {has: both, person: dismiss}, "declined": {has: forms, person: decline}, "links": {has: links, person: dismiss},
			"browser": {Options: gateway.Options{BrowserWait: time.Millisecond, OpenBrowser: func(context.Context, string) error { return nil }}},
		} {
			t.Run(state+"/"+name, func(t *testing.T) {
				t.Parallel()
				opts.AskFirst = state == "first contact"
				h := newFixture(t, &poppytest.Options{UCP: poppytest.UCPOptions{On: true}}).connect(opts)
				text := reach(h)
				twoWays := strings.Contains(text, "Make the call again") && strings.Contains(text, "poppy_get_outcome")
				if promise.MatchString(text+h.InitializeResult().Instructions) || twoWays || opts.has == nil && !strings.Contains(text, "`poppy ") {
					t.Error(text)
				}
			})
		}
	}
}

func TestResults_KeptYesIsNotCalledAgain(t *testing.T) {
	t.Parallel()
	w := newFixture(t, &poppytest.Options{NoOperations: true})
	h := w.connect(hostOptions{has: forms, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
		if linkIn(q) != "" {
			return dismiss(q)
		}
		return yes(q)
	}})
	h.fails(atShop("mcp_purchase", `{"sku":"tea-green"}`), "Do not make the call again", "poppy_get_outcome")
}
