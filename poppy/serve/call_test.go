package serve_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/serve"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func askFirst(*serve.Options) {}

func TestCall_FirstContactSignInAndApproval(t *testing.T) {
	for _, version := range []string{withRequests, withRounds} {
		inService(t, nil, askFirst, func(f *fixture) {
			alice, browser := f.assistant("alice", version, nil), f.browser("alice")
			bob, bobsBrowser := f.assistant("bob", version, nil), f.browser("bob")
			bobsBrowser.do(http.StatusOK, "/", "")
			const order = `{"order_id":"1001"}`

			contact := alice.waits(alice.call("cancelOrder", order, "nothing was sent there"), "first_contact")
			if again := alice.call("cancelOrder", order); again.pending != contact.pending || f.Company.Stats().Requests != 0 {
				f.Fatalf("got %+v, after %d requests to the Company", again, f.Company.Stats().Requests)
			}
			bob.outcome(contact, "No call has that ticket")
			bobsBrowser.do(http.StatusNotFound, contact.url, "answer=yes")
			alice.do(http.StatusForbidden, contact.url, "answer=yes")
			alice.outcome(contact, "still waiting")
			f.contains(browser.do(http.StatusOK, "/questions/", "").text, "Allow shop.example?")
			browser.answer(contact.url, "answer=yes")
			signIn := alice.waits(alice.resume(contact, "sign-in"), "sign_in")
			f.lacks(signIn.text, "Make the call again")
			bob.waits(bob.call("getCart", "{}"), "first_contact")

			bobsBrowser.do(http.StatusOK, signIn.url, "") // It leads to no Company.
			browser.consent(browser.do(http.StatusSeeOther, signIn.url, ""))
			approval := alice.waits(alice.resume(signIn, "approval"), "approval")
			bob.outcome(approval, "No call has that ticket")
			bobsBrowser.do(http.StatusNotFound, approval.url, "")
			bobsBrowser.try(approval.url, "answer=yes")
			alice.try(approval.url, "answer=yes")
			f.performed("cancelOrder", 0)

			browser.answer(approval.url, "answer=yes")
			if first, second := alice.resume(approval, "cancelled"), alice.outcome(approval, "cancelled"); first.replayed || !second.replayed {
				f.Errorf("got %+v, and then %+v", first, second)
			}
			f.performed("cancelOrder", 1)

			browser.answer("/questions/", "disallow=shop.example")
			alice.waits(alice.call("getCart", "{}"), "first_contact")
		})
	}
}

func TestFirstContact_NoNothingAndTooMany(t *testing.T) {
	inService(t, nil, func(o *serve.Options) { o.Work.Interval = time.Hour }, func(f *fixture) {
		alice := f.assistant("alice", withRequests, nil)
		search := func(i int, parts ...string) result {
			return alice.use("poppy_search_tools", fmt.Sprintf(`{"domain":"shop%d.example","query":""}`, i), parts...)
		}
		refused, ignored := search(0), search(1)
		f.browser("alice").answer(refused.url, "answer=no")
		alice.resume(refused, "said no")
		search(0, "said no")
		for i := 2; i < 5; i++ {
			alice.waits(search(i), "first_contact")
		}
		search(5, "asked too much")

		time.Sleep(25 * time.Hour)
		f.contains(f.browser("alice").answer(ignored.url, "answer=yes").text, "expired")
		alice.resume(ignored, "did not answer")
		alice.waits(search(1), "first_contact")
	})
}

func TestCall_YesAfterItsExpiryWasTold(t *testing.T) {
	inService(t, nil, allowShop, func(f *fixture) {
		alice := f.assistant("alice", withRequests, nil)
		approval := alice.call("subscribe", newsletter)
		time.Sleep(time.Hour)
		alice.resume(approval, "Not done")
		_, cursor := alice.events("/events")
		f.browser("alice").answer(approval.url, "answer=yes")
		f.performed("subscribe", 1)
		events, _ := alice.events("/events?after=" + cursor)
		events = slices.DeleteFunc(events, func(e event) bool { return e.Ticket == "" })
		if len(events) != 1 || events[0].Origin != "thread" || alice.outcome(result{pending: events[0].Ticket}, "it was done").replayed {
			f.Errorf("got %+v", events)
		}
	})
}

func TestSignIn_DeviceOnly(t *testing.T) {
	inService(t, &poppytest.Options{Issuer: poppytest.IssuerOptions{NoDirect: true, NoMediated: true}}, allowShop, func(f *fixture) {
		alice := f.assistant("alice", withRequests, nil)
		signIn := alice.waits(alice.call("cancelOrder", `{"order_id":"1001"}`), "sign_in")
		page := f.browser("alice").do(http.StatusOK, signIn.url, "").text
		shown := regexp.MustCompile(`(?s)id="code"><strong><bdi>([^<]+).*href="([^"]+)" target`).FindStringSubmatch(page)
		f.lacks(alice.outcome(signIn).text+f.operator().do(http.StatusOK, "/operator/export?user=alice", "").text, shown[1])
		f.Must(poppytest.Person{Company: f.Company}.ConsentDevice(f.Context(), shown[2], shown[1]))
		time.Sleep(5 * time.Second)
		alice.waits(alice.resume(signIn), "approval")
	})
}

func TestCall_OutsideAllow(t *testing.T) {
	inService(t, nil, allowShop, func(f *fixture) {
		if r := f.assistant("alice", withRequests, nil).use("poppy_search_tools", `{"domain":"other.example","query":""}`, "may not use"); r.pending != "" {
			f.Errorf("got %+v", r)
		}
	})
}

func TestCall_AfterForget(t *testing.T) {
	inService(t, nil, allowShop, func(f *fixture) {
		alice := f.assistant("alice", withRequests, nil)
		alice.call("addToCart", `{"body":{"sku":"kettle-steel"}}`, "kettle-steel")
		alice.call("getCart", "{}", "kettle-steel")
		f.Must(f.instances[0].Agent().User("alice").Forget(f.Context(), nil))
		alice.waits(alice.call("subscribe", newsletter), "approval")
	})
}

func TestCall_OriginByHeader(t *testing.T) {
	inService(t, nil, allowShop, func(f *fixture) {
		alice := f.bearer(f.issuer.token("alice", nil))
		const subscribe = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"poppy_call_tool","arguments":{"domain":"shop.example","name":"subscribe","arguments":` + newsletter + `}}}`
		alice.header.Set("Poppy-Origin", strings.Repeat("x", 257))
		f.contains(alice.do(http.StatusOK, "/mcp", subscribe).text, "at most 256 bytes")
		alice.header.Set("Poppy-Origin", "by header")
		alice.do(http.StatusOK, "/mcp", subscribe)
		if events, _ := alice.events("/events"); len(events) != 1 || events[0].Origin != "by header" || !strings.Contains(events[0].URL, "/poppy/approvals/") {
			f.Errorf("got %+v", events)
		}
	})
}

func TestHandOff_GoesToThePersonAlone(t *testing.T) {
	inService(t, poppytest.ShopifyLike(), allowShop, func(f *fixture) {
		alice, browser := f.assistant("alice", withRequests, nil), f.browser("alice")
		cart := alice.call("poppy_create_cart", `{"line_items":[{"item":{"id":"gid://shop/ProductVariant/tea-green"},"quantity":1}]}`)
		named := `{"cart_id":"` + regexp.MustCompile(`cart_id: (\w+)`).FindStringSubmatch(cart.text)[1] + `"}`
		if r := f.assistant("bob", withRequests, nil).call("poppy_hand_off", named); r.pending != "" {
			f.Errorf("Bob got Alice's cart: %+v", r)
		}
		payment := alice.waits(alice.call("poppy_hand_off", named), "payment")
		f.contains(browser.do(http.StatusOK, payment.url, "").text, "Selling your personal data")
		f.browser("bob").do(http.StatusNotFound, payment.url, "")
		link := browser.do(http.StatusSeeOther, payment.url, "answer=yes").Header.Get("Location")
		f.contains(link, "/cart/c/")
		f.lacks(payment.text+alice.resume(payment, "has gone to the page").text, link)

		exported := f.operator().do(http.StatusOK, "/operator/export?user=alice", "").text
		f.contains(exported, payment.pending, "Selling your personal data")
		f.lacks(exported, link[strings.Index(link, "/cart/c/"):][:16])
	})
}

func TestInvitation_TalkOnThePage(t *testing.T) {
	inService(t, nil, allowShop, func(f *fixture) {
		alice, browser := f.assistant("alice", withRequests, nil), f.browser("alice")
		talk := alice.waits(alice.call("poppy_send_message", `{"text":"I need a specialist."}`), "invitation")
		f.contains(browser.answer(talk.url, "answer=yes&turn=0").text, "this is the help desk")
		for range 2 {
			f.contains(browser.answer(talk.url, "answer=send&turn=1&words=Is+the+kettle+steel%3F").text, "Steel kettle", "Is the kettle steel?")
		}
		alice.waits(talk, "invitation")
		browser.answer(talk.url, "answer=no&turn=2")
		alice.resume(talk, "has accepted", "Is the kettle steel?", "has ended")
		if got := f.Company.Conversations()[1].Received(); len(got) != 1 || got[0].Author.Type != "human" {
			f.Errorf("the Direct Conversation got %+v", got)
		}
	})
}

func TestEvent_TicketGivesALaterMessage(t *testing.T) {
	inService(t, nil, allowShop, func(f *fixture) {
		alice := f.assistant("alice", withRequests, nil)
		alice.call("poppy_send_message", `{"text":"Hello."}`)
		f.Company.Conversations()[0].Say("Your kettle is back in stock.")
		time.Sleep(2 * time.Minute)
		events, _ := alice.events("/events")
		if len(events) != 1 || events[0].Origin != "thread" {
			f.Fatalf("got %+v", events)
		}
		news := result{pending: events[0].Ticket}
		f.assistant("bob", withRequests, nil).outcome(news, "No call has that ticket")
		if first, second := alice.outcome(news, "back in stock"), alice.outcome(news, "back in stock"); first.replayed || !second.replayed {
			f.Errorf("got %+v, and then %+v", first, second)
		}
	})
}

func TestSignIn_NoScopeNamed(t *testing.T) {
	inService(t, &poppytest.Options{Scopes: map[string]string{"wallet": "Pay"}}, allowShop, func(f *fixture) {
		f.Company.HandleAPI(poppytest.Route{Path: "/wallet", Name: "wallet", Handler: func(w http.ResponseWriter, r *http.Request) {
			switch {
			case !poppytest.RequireScopes(w, r):
			case slices.Contains(poppytest.CallerOf(r).Scopes, "wallet"):
				fmt.Fprint(w, "the balance")
			default:
				w.Header().Set("WWW-Authenticate", `Bearer error="insufficient_scope"`)
				w.WriteHeader(http.StatusForbidden)
			}
		}})
		alice, browser := f.assistant("alice", withRequests, nil), f.browser("alice")
		first := alice.waits(alice.call("wallet", "{}"), "sign_in")
		browser.consent(browser.do(http.StatusSeeOther, first.url, ""))
		second := alice.waits(alice.resume(first), "sign_in")
		browser.consent(browser.answer(second.url, "scope=wallet"))
		alice.resume(second, "the balance")
	})
}

func TestElicitation_OpensThePageAndAnswersNothing(t *testing.T) {
	inService(t, nil, allowShop, func(f *fixture) {
		var asked int
		var atPage func(link string)
		opts := &mcp.ClientOptions{
			Capabilities: &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{URL: &mcp.URLElicitationCapabilities{}, Form: &mcp.FormElicitationCapabilities{}}},
			ElicitationHandler: func(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				asked++
				atPage(req.Params.URL)
				return &mcp.ElicitResult{Action: "accept"}, nil
			},
		}
		alice := f.assistant("alice", withRounds, opts)
		atPage = func(string) {}
		waiting := alice.waits(alice.call("subscribe", newsletter), "approval")
		f.performed("subscribe", 0)

		atPage = func(link string) {
			time.AfterFunc(5*time.Second, func() { f.browser("alice").answer(link, "answer=yes") })
		}
		alice.outcome(waiting, "it was done")
		f.performed("subscribe", 1)
		if asked != 2 {
			f.Errorf("the host was asked %d times, want 2", asked)
		}
	})
}

func TestElicitation_StateServesOneUserAndCall(t *testing.T) {
	inService(t, nil, allowShop, func(f *fixture) {
		send := func(user, name, state string) string {
			c := f.bearer(f.issuer.token(user, nil))
			c.header.Set("Mcp-Protocol-Version", withRounds)
			c.header.Set("Mcp-Method", "tools/call")
			c.header.Set("Mcp-Name", "poppy_call_tool")
			body, err := json.Marshal(claims{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": claims{
				"name": "poppy_call_tool", "arguments": claims{"domain": "shop.example", "name": name, "arguments": json.RawMessage(newsletter)},
				"requestState": state, "inputResponses": claims{"visit": claims{"action": "accept", "content": claims{"approve": true}}},
				"_meta": claims{
					"io.modelcontextprotocol/protocolVersion": withRounds, "io.modelcontextprotocol/clientInfo": claims{"name": "host", "version": "1"},
					"io.modelcontextprotocol/clientCapabilities": claims{"elicitation": claims{"url": claims{}}},
				},
			}})
			f.Must(err)
			return c.do(http.StatusOK, "/mcp", string(body)).text
		}
		state := regexp.MustCompile(`"requestState":"([^"]+)"`).FindStringSubmatch(send("alice", "subscribe", ""))[1]
		f.contains(send("bob", "subscribe", state), "No call has that ticket")
		f.contains(send("alice", "other", state), "belongs to another call")
		f.contains(send("alice", "subscribe", "junk"), "belongs to another call")
		f.contains(send("alice", "subscribe", state), "waiting for the user's approval")
		f.performed("subscribe", 0)
	})
}
