package main

import (
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// The writes that cancel order 1001, by channel.
var cancellations = map[string]struct{ tool, arguments string }{
	"API":          {"cancelOrder", `{"order_id":"1001"}`},
	"MCP":          {"mcp_cancelOrder", `{"order_id":"1001"}`},
	"conversation": {"poppy_send_message", `{"text":"cancel order 1001"}`},
}

func eachCancellation(t *testing.T, test func(d *fixture, tool, arguments string)) {
	t.Parallel()
	for channel, c := range cancellations {
		t.Run(channel, func(t *testing.T) {
			t.Parallel()
			d := publishedFixture(t, &poppytest.Options{NoOperations: true})
			test(d, c.tool, c.arguments)
			d.performed("cancelOrder", 1)
			d.ok("approvals").is("approvals", "[]")
		})
	}
}

func (d *fixture) asked(want int, screen string) {
	d.Helper()
	if n := strings.Count(screen, "Approve?"); n != want {
		d.Errorf("asked %d times:\n%s", n, screen)
	}
}

func TestConfirmation_Later(t *testing.T) {
	eachCancellation(t, func(d *fixture, tool, arguments string) {
		d.signIn(poppytest.Alice)
		d.ok("deny", d.fails("approval_required", "call", shop, tool, arguments).text("approval"))
		id := d.fails("approval_required", "call", shop, tool, arguments).text("approval")
		d.fails("approval_required", "call", shop, tool, arguments).is("approval", id)
		d.fails("confirmation_required", "approve", id)
		d.performed("cancelOrder", 0)
		d.ok("approve", id, "--yes")
		d.ok("approve", id, "--yes")
	})
}

func TestConfirmation_OnATerminal(t *testing.T) {
	eachCancellation(t, func(d *fixture, tool, arguments string) {
		d.signIn(poppytest.Alice)
		p := d.onTerminal("call", shop, tool, arguments)
		p.expect(`(?s)1001.*Approve\?`)
		d.performed("cancelOrder", 0)
		p.answer("", "y\n")
		d.asked(1, p.exits(0))
	})
}

// agree says yes to every question, and signs in at every link, until the command ends.
func (p *terminal) agree() {
	p.Helper()
	prompt := regexp.MustCompile(`Approve\?|Sign in now\?|(https://id\S+)\s`)
	for p.readMore() {
		for at := prompt.FindStringSubmatchIndex(p.screen[p.seen:]); at != nil; at = prompt.FindStringSubmatchIndex(p.screen[p.seen:]) {
			rest := p.screen[p.seen:]
			p.seen += at[1]
			if at[2] < 0 {
				p.answer("", "y\n")
			} else {
				p.Must(p.Company.Consent(p.Context(), rest[at[2]:at[3]]))
			}
		}
	}
}

func (d *fixture) signInToRead() {
	d.Helper()
	d.feed(poppytest.Alice.Email+"\n"+poppytest.Alice.Password+"\n", "signin", shop, "--scope", "orders:read", "--flow", "mediated").exits(0)
}

func TestConfirmation_WithASignInOnTheWay(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"cancelOrder", "mcp_cancelOrder"} {
		for _, reader := range []bool{false, true} {
			d := publishedFixture(t, &poppytest.Options{NoOperations: true})
			if reader {
				d.signInToRead()
			}
			p := d.onTerminal("call", shop, tool, `{"order_id":"1001"}`)
			p.agree()
			d.asked(1, p.exits(0))
			d.performed("cancelOrder", 1)
		}
	}
}

func TestConfirmation_StepUpThatOnlyAChallengeNames(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, &poppytest.Options{NoOperations: true})
	d.Company.HandleAPI(poppytest.Route{Method: "POST", Path: "/gift", Name: "gift", Handler: func(w http.ResponseWriter, r *http.Request) {
		if poppytest.RequireScopes(w, r, "orders:write") {
			_, _ = io.WriteString(w, "wrapped")
		}
	}})
	d.signInToRead()
	p := d.onTerminal("call", shop, "gift")
	p.agree()
	screen := p.exits(0)
	d.asked(1, screen)
	d.contains(screen, "for the account that you sign in to", "wrapped")
}

func TestConfirmation_NotForOwnWords(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, &poppytest.Options{NoOperations: true})
	d.signIn(poppytest.Alice)
	d.ok("chat", shop, "cancel order 1001")
	d.performed("cancelOrder", 1)
	d.ok("approvals", "--all").is("approvals", "[]")
}

func TestConfirmation_InAChatThatAnAgentBegan(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, &poppytest.Options{NoOperations: true})
	d.fails("sign_in_required", "call", shop, "poppy_send_message", `{"text":"cancel order 1001"}`)
	conversation := d.Company.Conversations()[0]
	conversation.Emit("authorization", object{"error": "insufficient_scope", "scope": "orders:write"})
	p := d.onTerminal("chat", shop, "--conversation", conversation.ID())
	p.answer(`Sign in now\?`, "y\n")
	d.Must(d.Company.Consent(t.Context(), p.expect(`(https://id\S+)\s`)))
	p.expect(`(?s)cancel order 1001.*Approve\?`)
	d.performed("cancelOrder", 0)
	p.answer("", "y\n")
	p.answer("you> ", "\x04")
	d.asked(1, p.exits(0))
	d.performed("cancelOrder", 1)
}

func TestConfirmation_ByElicitation(t *testing.T) {
	for _, held := range []string{"nothing", "read", "all"} {
		t.Run(held, func(t *testing.T) {
			eachCancellation(t, func(d *fixture, tool, arguments string) {
				switch held {
				case "read":
					d.signInToRead()
				case "all":
					d.signIn(poppytest.Alice)
				}
				var asked atomic.Int32
				call := d.gateway(&mcp.ClientOptions{ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
					if strings.Contains(req.Params.Message, "asks you to approve") {
						asked.Add(1)
						if d.Company.TimesPerformed("cancelOrder") != 0 {
							d.Error("it was done before the question")
						}
					}
					return (&host{fixture: d}).agreeable(req.Params), nil
				}}, "--allow", shop)
				text, failed := call(tool, arguments)
				if id := regexp.MustCompile(`"conversation_id":"[^"]+"`).FindString(text); id != "" {
					text, failed = call("poppy_read_conversation", "{"+id+"}")
				}
				if failed || asked.Load() != 1 {
					d.Errorf("after %d questions the model got: %s", asked.Load(), text)
				}
			})
		})
	}
}

func TestConfirmation_FromAGatewayWithoutElicitation(t *testing.T) {
	eachCancellation(t, func(d *fixture, tool, arguments string) {
		d.signIn(poppytest.Alice)
		text, _ := d.gateway(nil)(tool, arguments)
		listed := d.ok(d.suggested(text)[0]...)
		id := listed.is("approvals.0.origin", "gateway").text("approvals.0.id")
		d.fails("terminal_required", "approve", id, "--yes")
		d.performed("cancelOrder", 0)
		p := d.onTerminal("approve", id)
		p.agree()
		d.asked(1, p.exits(0))
	})
}

func TestConfirmation_TypingAfterAnAgent(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, &poppytest.Options{NoOperations: true})
	d.fails("sign_in_required", "call", shop, "poppy_send_message", `{"text":"cancel order 1001"}`)
	d.signIn(poppytest.Alice)
	p := d.onTerminal("chat", shop, "--conversation", d.Company.Conversations()[0].ID())
	p.answer(`(?s)Please continue.*Approve\?`, "\n") // Going on is left for later.
	p.answer("you> ", "Are you open?\n")
	p.expect(`(?s)cancel order 1001.*Approve\?`)
	d.performed("cancelOrder", 0)
	p.answer("", "y\n")
	p.answer("you> ", "\x04")
	d.asked(2, p.exits(0))
	d.performed("cancelOrder", 1)
}

func TestConfirmation_Always(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, &poppytest.Options{NoOperations: true})
	d.signIn(poppytest.Alice)
	add := func(quantity string) []string {
		return []string{"call", shop, "addToCart", `{"body":{"sku":"kettle-steel","quantity":` + quantity + `}}`}
	}
	id := d.fails("approval_required", add("1")...).text("approval")
	d.feed("a\n", "approve", id, "--json").fails("confirmation_required")
	p := d.onTerminal("approve", id)
	p.answer(`\[a\]lways`, "a\n")
	p.exits(0)
	d.ok(add("2")...)

	listed := d.ok("permissions").is("permissions.0.domain", shop, "permissions.0.count", "1")
	d.ok("revoke", listed.text("permissions.0.id"))
	d.fails("usage", "revoke", listed.text("permissions.0.id"))
	d.fails("approval_required", add("3")...)
}
