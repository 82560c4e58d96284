package poppy_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/signin"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

var withoutOperations = poppytest.Options{NoOperations: true}

// answering returns options that sign Alice in, and note each question in *asked.
func answering(answer poppy.Answer, asked *[]*poppy.Approval) *poppy.SessionOptions {
	return &poppy.SessionOptions{
		OnSignIn: func(context.Context, *poppy.SignInRequest) (signin.Flow, error) {
			return agenttest.Flow(poppytest.Alice), nil
		},
		OnApproval: func(_ context.Context, a *poppy.Approval) (poppy.Answer, error) {
			*asked = append(*asked, a)
			return answer, nil
		},
	}
}

// hinting returns a Company without Operations, with the scope "lists" hinted as reversible and "vague" not at all.
func hinting() poppytest.Options {
	return poppytest.Options{NoOperations: true, Scopes: map[string]string{"lists": "Lists", "vague": "No hints"}, EditDocument: func(d map[string]any) {
		d["auth"].(map[string]any)["scope_hints"].(map[string]any)["lists"] = map[string]any{"changes": "reversible"}
	}}
}

func TestGate_WhichRequestsWait(t *testing.T) {
	consequential := map[string]any{"x-openai-isConsequential": true}
	for name, tc := range map[string]struct {
		route               poppytest.Route
		challenge           []string
		signedIn, signedOut bool // whether it waits
	}{
		"a read":                       {route: poppytest.Route{Method: "GET", Scopes: []string{"orders:write"}}},
		"no scope":                     {route: poppytest.Route{Method: "PUT"}, signedIn: true},
		"no scope, marked harmless":    {route: poppytest.Route{Method: "POST", OpenAPI: map[string]any{"x-openai-isConsequential": false}}, signedIn: true},
		"a reversible scope":           {route: poppytest.Route{Method: "DELETE", Scopes: []string{"lists"}}},
		"a scope without hints":        {route: poppytest.Route{Method: "POST", Scopes: []string{"vague"}}, signedIn: true, signedOut: true},
		"one irreversible scope":       {route: poppytest.Route{Method: "PATCH", Scopes: []string{"lists", "orders:write"}}, signedIn: true, signedOut: true},
		"consequential and reversible": {route: poppytest.Route{Method: "POST", Scopes: []string{"lists"}, OpenAPI: consequential}, signedIn: true, signedOut: true},
		"a consequential GET":          {route: poppytest.Route{Method: "GET", OpenAPI: consequential}, signedIn: true, signedOut: true},
		"a challenge that is hinted":   {route: poppytest.Route{Method: "POST"}, challenge: []string{"lists"}, signedIn: true},
		"a challenge that is not":      {route: poppytest.Route{Method: "POST"}, challenge: []string{"orders:write"}, signedIn: true, signedOut: true},
	} {
		for _, signedIn := range []bool{true, false} {
			inBubble(t, fmt.Sprintf("%s/signed in: %v", name, signedIn), func(t *testing.T) {
				co, ran := startShop(t, hinting()), 0
				tc.route.Path = "/things/{id}"
				tc.route.Handler = func(w http.ResponseWriter, r *http.Request) {
					if tc.challenge == nil || poppytest.RequireScopes(w, r, tc.challenge...) {
						ran++
					}
				}
				co.HandleAPI(tc.route)
				var asked []*poppy.Approval
				s := agenttest.Open(t, co.instance(), co.Company, answering(poppy.No(), &asked))
				waits := tc.signedOut
				if signedIn {
					agenttest.SignIn(t, s, "lists", "vague", "orders:write")
					waits = tc.signedIn
				}
				_, _, err := agenttest.Do(t.Context(), s, tc.route.Method, co.APIURL("/things/7"), "")
				if waits != (len(asked) == 1) || waits != (ran == 0) || waits != errors.Is(err, operations.ErrNotPerformed) {
					t.Errorf("asked %d times and ran %d, want it to wait: %v (%v)", len(asked), ran, waits, err)
				}
			})
		}
	}
}

func TestGate_SignInOnTheWay(t *testing.T) {
	for _, name := range []string{"Session.Client", "openapi", "mcpclient", "conversation", "tool of an API", "tool of MCP", "tool of our own"} {
		for want, answer := range []poppy.Answer{poppy.No(), poppy.Yes("tap")} {
			for _, waits := range []bool{false, true} {
				inBubble(t, fmt.Sprint(name, "/", want, "/", waits), func(t *testing.T) {
					opts := withoutOperations
					opts.Conversations.WaitsAfterSignIn = waits
					co := startShop(t, opts)
					var asked []*poppy.Approval
					err := routes[name].write(t.Context(), agenttest.Open(t, co.instance(), co.Company, answering(answer, &asked)))
					if n := co.TimesPerformed("purchase"); n != want || len(asked) != 1 || (err == nil) != (want == 1) {
						t.Errorf("performed %d times after %d questions: %v", n, len(asked), err)
					}
				})
			}
		}
	}
}

func TestGate_StepUpComesBeforeTheQuestion(t *testing.T) {
	for _, name := range []string{"Session.Client", "openapi", "mcpclient", "tool of an API", "tool of MCP"} {
		inBubble(t, name, func(t *testing.T) {
			co := startShop(t, withoutOperations)
			s := agenttest.Open(t, co.instance(), co.Company, nil)
			agenttest.SignIn(t, s, "orders:read")
			needed := verdictAs[*poppy.SignInRequiredError](t, routes[name].write(t.Context(), s))
			if err := s.User().SignIn(t.Context(), needed.Request.ID, agenttest.Flow(poppytest.Alice)); err != nil {
				t.Fatal(err)
			}
			if asked, err := approveAll(t.Context(), s.User(), routes[name].write(t.Context(), s)); err != nil || asked != 1 || co.TimesPerformed("purchase") != 1 {
				t.Errorf("asked %d times: %v", asked, err)
			}
		})
	}
}

func TestGate_NoOperationsSession(t *testing.T) {
	for _, name := range []string{"Session.Client", "consequential GET", "mcpclient", "conversation", "UCP cart"} {
		inBubble(t, name, func(t *testing.T) {
			co := startShop(t, withoutOperations)
			if err := routes[name].write(t.Context(), co.signedIn(&poppy.SessionOptions{NoOperations: true})); err != nil || routes[name].times(co.Company) != 1 {
				t.Errorf("performed %d times: %v", routes[name].times(co.Company), err)
			}
		})
	}
}

func TestGate_CallbacksGetNoPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		co := startShop(t, withoutOperations)
		var s *poppy.Session
		var asked []*poppy.Approval
		opts := answering(poppy.Yes("tap"), &asked)
		opts.OnSignIn = func(ctx context.Context, _ *poppy.SignInRequest) (signin.Flow, error) {
			_, _, err := agenttest.Do(ctx, s, http.MethodPost, co.APIURL("/cart/items"), purchaseArguments)
			return agenttest.Flow(poppytest.Alice), err
		}
		s = agenttest.Open(t, co.instance(), co.Company, opts)
		agenttest.SignIn(t, s, "orders:read")
		co.HandleAPI(poppytest.Route{Method: "POST", Path: "/gift", Handler: func(w http.ResponseWriter, r *http.Request) { poppytest.RequireScopes(w, r, "orders:write") }})
		// The gift is confirmed, steps up while it is being sent, and is confirmed for the new sign-in.
		if _, _, err := agenttest.Do(t.Context(), s, http.MethodPost, co.APIURL("/gift"), ""); err != nil || len(asked) != 3 {
			t.Errorf("asked %+v: %v", asked, err)
		}
	})
}

func TestGate_ConfirmationHidesTheApplicationsCredentials(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		co := startShop(t, withoutOperations)
		s := co.signedIn(nil)
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, co.APIURL("/purchases?gift=1"), strings.NewReader(purchaseArguments))
		req.Header.Set("X-Api-Key", "hunter2")
		req.Header.Set("Content-Type", "application/json")
		_, err := s.Client().Do(req)
		a := waiting(t, err)
		if text := a.Text(); strings.Contains(text, "hunter2") || !strings.Contains(text, "gift=1") || !strings.Contains(text, "tea-green") {
			t.Errorf("the User is shown:\n%s", text)
		}
		if _, err := s.User().Approve(t.Context(), a.ID, nil); err != nil || co.RequestsTo("", "*/purchases")[0].Header.Get("X-Api-Key") != "hunter2" {
			t.Errorf("the request was not sent as it was made: %v", err)
		}
	})
}

func TestGate_APIsOwnRefusalPassesThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		co := startShop(t, withoutOperations)
		co.HandleAPI(poppytest.Route{Method: "POST", Path: "/vault", Handler: func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "locked", http.StatusForbidden) }})
		s := co.signedIn(answering(poppy.Yes(""), new([]*poppy.Approval)))
		if status, body, err := agenttest.Do(t.Context(), s, http.MethodPost, co.APIURL("/vault"), ""); status != http.StatusForbidden || body != "locked\n" {
			t.Errorf("got %d %q, %v", status, body, err)
		}
	})
}

func TestGate_PageThatIsAnAction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		co := startShop(t, poppytest.Options{NoOperations: true, APIURL: "https://shop.example/api"})
		co.Handle("GET shop.example/offer", http.RedirectHandler("/api/redeem", http.StatusFound))
		s := agenttest.Open(t, co.instance(), co.Company, nil)
		_, _, redirected := agenttest.Do(t.Context(), s, http.MethodGet, "https://shop.example/offer", "")
		for _, err := range []error{redirected, byTool("poppy_read_page", `{"url":"/api/redeem"}`)(t.Context(), s), byTool("poppy_read_page", `{"url":"/offer"}`)(t.Context(), s)} {
			if err == nil || co.TimesPerformed("redeem") != 0 {
				t.Errorf("redeemed %d times: %v", co.TimesPerformed("redeem"), err)
			}
		}
	})
}

func TestGate_ApplicationsOwnMCPClient(t *testing.T) {
	co := poppytest.Start(t, &withoutOperations)
	var asked []*poppy.Approval
	s := agenttest.Open(t, agenttest.New(t, co).User("alice"), co, answering(poppy.No(), &asked))
	agenttest.SignIn(t, s)
	client := mcp.NewClient(&mcp.Implementation{Name: "own", Version: "1"}, nil)
	cs, err := client.Connect(t.Context(), &mcp.StreamableClientTransport{Endpoint: co.MCPURL(), HTTPClient: s.Client(), DisableStandaloneSSE: true}, nil)
	if err != nil {
		t.Fatal(err)
	}
	_, listErr := cs.ListTools(t.Context(), nil)
	_, callErr := cs.CallTool(t.Context(), &mcp.CallToolParams{Name: "purchase", Arguments: json.RawMessage(purchaseArguments)})
	_ = cs.Close()
	if listErr != nil || callErr == nil || len(asked) != 1 || co.TimesPerformed("purchase") != 0 {
		t.Errorf("asked %d times; listing: %v; calling: %v", len(asked), listErr, callErr)
	}
}

func TestGate_MCPAnnotations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		co := startShop(t, withoutOperations)
		co.HandleMCP(poppytest.MCPTool{
			Tool: mcp.Tool{Name: "placeOrder", Annotations: &mcp.ToolAnnotations{DestructiveHint: new(false), IdempotentHint: true}},
			Handler: func(context.Context, *poppytest.Caller, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return nil, nil
			},
		})
		s := co.signedIn(nil)
		client, err := mcpclient.Connect(t.Context(), s, nil)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = client.Close() }()
		for name, waits := range map[string]bool{"listOrders": false, "getProfile": false, "placeOrder": true, "addToCart": true, "unlisted": true} {
			_, err := client.CallTool(t.Context(), &mcp.CallToolParams{Name: name})
			if _, held := errors.AsType[*poppy.ApprovalRequiredError](err); held != waits || !waits && err != nil {
				t.Errorf("%s: %v", name, err)
			}
		}
		// A model's call waits even signed out.
		waiting(t, byTool("placeOrder", "")(t.Context(), agenttest.Open(t, s.User(), co.Company, &poppy.SessionOptions{Anonymous: true})))
	})
}

func TestGate_ConversationStaysSignedOutUntilConfirmed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		co, ctx := startShop(t, withoutOperations), t.Context()
		client, _ := conversation.New(agenttest.Open(t, co.instance(), co.Company, nil), nil)
		conv, reply, err := client.Ask(ctx, conversation.FromAgent("Please buy tea-green."))
		if _, ok := errors.AsType[*poppy.SignInRequiredError](err); !ok {
			t.Fatal(err)
		}

		elsewhere := co.signedIn(nil)
		client, _ = conversation.New(elsewhere, nil)
		if conv, err = client.Resume(ctx, conv.ID()); err != nil {
			t.Fatal(err)
		}
		_, readErr := conv.Reply(ctx)
		a := waiting(t, conv.Authorize(ctx, reply.Authorization))
		if waiting(t, readErr).ID != a.ID || co.TimesPerformed("purchase") != 0 || !strings.Contains(a.Text(), "Please buy tea-green.") {
			t.Fatalf("performed %d times on reading (%v), with the question:\n%s", co.TimesPerformed("purchase"), readErr, a.Text())
		}
		done, err := co.instance().Approve(ctx, a.ID, nil)
		if err != nil {
			t.Fatal(err)
		}
		sent, _ := conversation.ReadResponse(done.Response)
		if reply, err = conv.Reply(ctx); err != nil || sent.ConversationID != conv.ID() || !strings.Contains(reply.Text(), "The order is placed.") {
			t.Errorf("got %q in %q: %v", reply.Text(), sent.ConversationID, err)
		}
	})
}

func TestGate_ConversationUnasked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		co, ctx := startShop(t, withoutOperations), t.Context()
		var asked []*poppy.Approval
		client, _ := conversation.New(agenttest.Open(t, co.instance(), co.Company, answering(poppy.No(), &asked)), nil)
		// This needs only a scope that changes nothing.
		conv, reply, err := client.Ask(ctx, conversation.FromAgent("Show my orders."))
		if err != nil || !strings.Contains(reply.Text(), "Order 1001") {
			t.Fatalf("got %q, %v", reply.Text(), err)
		}
		_, err = conv.Ask(ctx, conversation.FromUser("Cancel order 1001."))
		if err = errors.Join(err, conv.Handoff(ctx), conv.Close(ctx)); err != nil || len(asked) != 0 || co.TimesPerformed("cancelOrder") != 1 {
			t.Errorf("asked %d times: %v", len(asked), err)
		}
	})
}

func TestGate_ConfirmedWritesKeepTheirChannelsResults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		co, ctx := startShop(t, withoutOperations), t.Context()
		s := co.signedIn(answering(poppy.Yes(""), new([]*poppy.Approval)))
		store, _ := ucp.Connect(ctx, s, nil)
		lines := []ucp.LineItem{ucp.Line("gid://shop/ProductVariant/tea-green", 1)}
		checkout, err := store.CreateCheckout(ctx, ucp.CheckoutRequest{LineItems: lines})
		if missing, ok := errors.AsType[*ucp.Error](err); !ok || missing.Checkout != checkout || len(checkout.PaymentHandlers) == 0 {
			t.Errorf("a checkout with no buyer: %+v, %v", checkout, err)
		}
		_, err = store.CreateCart(ctx, ucp.CartRequest{LineItems: []ucp.LineItem{ucp.Line("gid://shop/ProductVariant/none", 1)}})
		if _, ok := errors.AsType[*ucp.Error](err); !ok || !errors.Is(err, operations.ErrNotPerformed) {
			t.Errorf("a cart with an unknown item: %v", err)
		}

		later, _ := ucp.Connect(ctx, agenttest.Open(t, s.User(), co.Company, nil), nil)
		_, err = later.CreateCart(ctx, ucp.CartRequest{LineItems: lines})
		done, _ := co.instance().Approve(ctx, waiting(t, err).ID, nil)
		cart, err := ucp.ReadCartResponse(done.Response)
		if err == nil {
			_, err = store.Cart(ctx, cart.ID)
		}
		if err != nil {
			t.Errorf("a cart that was confirmed later: %v", err)
		}

		chat, _ := conversation.New(s, nil)
		conv, _, err := chat.Ask(ctx, conversation.FromAgent("Hello."))
		if err != nil {
			t.Fatal(err)
		}
		co.Conversation(conv.ID()).Close()
		if _, err := conv.Send(ctx, conversation.FromAgent("Still there?")); !errors.Is(err, conversation.ErrClosed) || !conv.State().Closed {
			t.Errorf("a message to a closed conversation: %v", err)
		}
	})
}

func TestGate_PluginOptionsApplyToEveryMCPCall(t *testing.T) {
	for _, later := range []bool{false, true} {
		inBubble(t, fmt.Sprint("later: ", later), func(t *testing.T) {
			co := poppytest.Start(t, &poppytest.Options{InMemory: true, NoOperations: true})
			var client string
			co.HandleMCP(poppytest.MCPTool{Tool: mcp.Tool{Name: "book"}, Handler: func(_ context.Context, _ *poppytest.Caller, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				client = req.Session.InitializeParams().ClientInfo.Name
				return nil, nil
			}})
			user := agenttest.New(t, co, func(c *poppy.Config) {
				c.Plugins = []poppy.Plugin{tools.Plugin(&tools.PluginOptions{MCP: &mcpclient.PluginOptions{Implementation: &mcp.Implementation{Name: "errand", Version: "1"}}})}
			}).User("alice")
			opts := answering(poppy.Yes(""), new([]*poppy.Approval))
			if later {
				opts = nil
			}
			_, err := approveAll(t.Context(), user, byTool("book", "")(t.Context(), agenttest.Open(t, user, co, opts)))
			if err != nil || client != "errand" {
				t.Errorf("the server saw the client %q: %v", client, err)
			}
		})
	}
}
