package main

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestInit_LeadsAPersonThrough(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	p := d.onTerminal("init")
	p.answer(`(?s)Cloudflare.*GitHub.*Where will you`, "1\n")
	p.answer(`NAME\.pages\.dev`, "http://me.example\n")
	p.answer(`(?s)cannot be used.*NAME\.pages\.dev`, "errnad\n")
	p.answer(`name on sign-in`, "\n")
	p.answer(`Folder`, "\n")
	d.contains(p.exits(0), "https://errnad.pages.dev/agent.json", "--project-name errnad", "sealing.key")
	d.read("poppy-agent/_headers")

	p = d.onTerminal("init", "--out", "poppy-agent", "--name", "Errand")
	p.answer(`address.*errnad`, "errand.pages.dev\n")
	p.answer(`Change it`, "y\n")
	p.exits(0)
	parse(t, string(d.read("poppy-agent/agent.json"))).is("client_id", "https://errand.pages.dev/agent.json")
}

func TestSignIn_OneForAnErrand(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	p := d.onTerminal("call", shop, "listOrders")
	p.answer(`(?s)orders:read.*orders:write.*\[a\]ll`, "a\n")
	d.Must(d.Company.Consent(t.Context(), p.expect(`(https://id\S+)\s`)))
	p.exits(0)
	d.fails("approval_required", "call", shop, "cancelOrder", "order_id=1001")

	d.fails("sign_in_required", "call", shop, "listOrders", "--user", "carol")
	p = d.onTerminal("signin", shop, "--user", "carol")
	p.answer(`(?s)orders:read.*needed.*Enter for`, "99\n")
	p.answer(`Type numbers`, "orders:write\n")
	d.Must(d.Company.Consent(t.Context(), p.expect(`(https://id\S+)\s`)))
	p.exits(0)
	d.ok("status", "--user", "carol").is("companies.0.scopes", "[orders:read orders:write]")
}

func TestApprove_OffersAChoice(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.subscribe()
	d.fails("approval_required", "call", shop, "subscribe", "email=b@mail.example")
	d.onTerminal("approve", "--yes").exits(2)
	p := d.onTerminal("deny")
	p.answer(`(?s)a@mail.*b@mail.*Which one`, "1\n")
	p.exits(0)
	p = d.onTerminal("approve")
	p.answer(`(?s)b@mail.*Approve\?`, "y\n")
	p.exits(0)
	d.performed("subscribe", 1)

	p = d.onTerminal("forget")
	p.answer(`(?s)shop\.example.*Erase`, "\n")
	p.exits(1)
	d.ok("status").is("companies.0.domain", shop)
}

func TestApprove_RenewsExpiredTerms(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, &poppytest.Options{OperationLifetime: 5 * time.Second}) // Terms have to outlast their own call.
	d.signIn(poppytest.Alice)
	same, refused := d.subscribe(), d.fails("approval_required", "call", shop, "cancelOrder", "order_id=1001").text("approval")
	dearer := d.fails("approval_required", "call", shop, "purchase", "sku=kettle-steel").text("approval")
	for d.ok("approvals").text("approvals") != "[]" {
		time.Sleep(200 * time.Millisecond)
	}
	d.Company.Reconfigure(func(o *poppytest.Options) { o.OperationLifetime = time.Hour })
	d.Company.SetPrice("kettle-steel", 9900)
	for range 2 {
		d.ok("approve", same, "--yes").is("outcome", "performed")
		d.contains(d.fails("approval_required", "approve", dearer, "--yes").text("operation.terms"), "99.00")
	}
	p := d.onTerminal("approve", refused)
	p.answer(`(?s)have expired.*Approve\?`, "n\n")
	d.contains(p.exits(1), "denied")
	d.performed("subscribe", 1)
	d.performed("purchase", 0)
	d.performed("cancelOrder", 0)
}

func TestPermit_UpToAnAmount(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.Company.HandleAPI(poppytest.Route{Method: http.MethodPost, Path: "/tip", Name: "tip", Handler: answerWith("application/json", "{}"),
		OpenAPI: object{"parameters": []any{object{"name": "n", "in": "query", "schema": object{"type": "string"}}}},
		Terms: func(r *http.Request) (poppytest.Terms, error) {
			return poppytest.Terms{Summary: "Tip", Values: object{"total": r.FormValue("n") + ".00 EUR"}}, nil
		}})
	id := d.fails("approval_required", "call", shop, "tip", "n=1").text("approval")
	d.fails("terminal_required", "permit", id, "--up-to", "10")
	d.onTerminal("permit", id, "--up-to", "1,000").exits(2)
	p := d.onTerminal("permit", id, "--up-to", "10")
	p.answer(`(?s)up to 10\.00 EUR.*Allow that`, "y\n")
	p.exits(0)
	d.ok("approve", id, "--yes")
	d.ok("call", shop, "tip", "n=6")
	d.fails("approval_required", "call", shop, "tip", "n=5")
	d.performed("tip", 2)
	permission := d.ok("permissions").is("permissions.0.spent.amount", "600").text("permissions.0.id")
	d.ok("revoke", permission[:10]).is("id", permission)
}

func TestMock_TheGatewaysLinksReachIt(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	mock, ready, _ := d.startMock()
	var args []string
	for _, arg := range ready.at("mcp.mcpServers.poppy-mock.args").json.([]any) {
		args = append(args, arg.(string))
	}
	d.flags = nil
	asked := make(chan *mcp.ElicitParams, 1)
	client := mcp.NewClient(&mcp.Implementation{Name: "host"}, &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{URL: &mcp.URLElicitationCapabilities{}}},
		ElicitationHandler: func(_ context.Context, r *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			asked <- r.Params
			return &mcp.ElicitResult{Action: "decline"}, nil
		},
	})
	host, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: d.command(append(args, "--allow", shop)...)}, nil)
	d.Must(err)
	_, err = host.CallTool(t.Context(), &mcp.CallToolParams{Name: "poppy_call_tool", Arguments: object{"domain": shop, "name": "listOrders"}})
	d.Must(errors.Join(err, host.Close()))
	if len(asked) == 0 {
		t.Fatal("the gateway offered no sign-in")
	}
	question := <-asked
	d.contains(question.Message, "See your orders")
	d.contains(question.URL, "http://127.0.0.1:")
	d.contains(d.page((&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(question.URL)), "Allow")
	mock.interrupt().exits(0)
}

func TestMock_APlainBrowserSignsInAndPays(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	mock, ready, _ := d.startMock()
	d.contains(ready.text("mcp.mcpServers.poppy-mock.args"), ready.text("state"), ready.text("cacert"), ready.text("address"))
	d.flags[1] = ready.text("state")
	browser := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	const loopbackLink = `(http://127\.0\.0\.1:\S+)\s`

	p := d.onTerminal("signin", shop, "--scope", "orders:read")
	link, err := url.Parse(p.expect(loopbackLink))
	d.Must(err)
	consent := regexp.MustCompile(`name="consent" value="([^"]+)"`).FindStringSubmatch(d.page(browser.Get(link.String())))[1]
	d.page(browser.PostForm(link.ResolveReference(&url.URL{Path: "consent"}).String(),
		url.Values{"consent": {consent}, "account": {"alice"}, "scope": {"orders:read"}, "decision": {"allow"}}))
	p.exits(0)

	d.ok("call", shop, "poppy_create_checkout", "line_items.variant_id=gid://shop/ProductVariant/kettle-steel", "line_items.quantity=1")
	checkout := d.ok("status").text("carts_and_checkouts.0.checkout_id")
	payment := d.onTerminal("call", shop, "poppy_hand_off", "checkout_id="+checkout).expect(loopbackLink)
	d.contains(d.page(browser.Get(payment)), "Steel kettle", "Total: ", "<button>Pay")
	d.contains(d.page(browser.PostForm(payment, nil)), "Thank you")
	mock.next().is("event", "performed", "action", "complete_checkout")
	mock.interrupt().exits(0)
}
