package poppy_test

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/drafts"
	"github.com/poppygo/poppy-go/poppy/openapi"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/tasks"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/session"
)

// A route is one way to make one write.
type route struct {
	channel poppy.Channel
	// write makes it, and drops the answer.
	write func(context.Context, *poppy.Session) error
	// times counts how often the Company has acted on it.
	times func(*poppytest.Company) int
	// loseAnswer makes the Company act on the next send, and hang up.
	loseAnswer func(*poppytest.Company)
	// with and without are the channels on which it is asked about, at a Company
	// with Operations and at one without. An empty one means that it goes unasked.
	with, without poppy.Channel
	// scopes, if set, take the place of the usual sign-in's.
	scopes []string
}

func performed(action string) func(*poppytest.Company) int {
	return func(co *poppytest.Company) int { return co.TimesPerformed(action) }
}

func losing(method, path string) func(*poppytest.Company) {
	return func(co *poppytest.Company) {
		co.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Method: method, Path: path})
	}
}

func cuttingMCP(co *poppytest.Company) { co.CutMCPAnswer(10) }

func byTool(name, args string) func(context.Context, *poppy.Session) error {
	return func(ctx context.Context, s *poppy.Session) error {
		set := tools.New(s, nil)
		result := set.Call(ctx, name, json.RawMessage(args))
		if result.Err == nil && result.Approval != nil {
			result.Err = &poppy.ApprovalRequiredError{Approval: result.Approval}
		}
		return errors.Join(result.Err, set.Close())
	}
}

// byFormTool reads a page with one set of tools, and sends its form with another.
func byFormTool(read, members string) func(context.Context, *poppy.Session) error {
	return func(ctx context.Context, s *poppy.Session) error {
		set := tools.New(s, nil)
		page := set.Call(ctx, "poppy_read_page", json.RawMessage(read))
		if err := errors.Join(page.Err, set.Close()); err != nil {
			return err
		}
		id := regexp.MustCompile(`form_\w+-\w+`).FindString(page.Text)
		return byTool("poppy_submit_form", `{"form_id":"`+id+`",`+members+`}`)(ctx, s)
	}
}

const purchaseArguments = `{"sku":"tea-green"}`

var routes = map[string]route{
	"Session.Client": {
		with: poppy.ChannelAPI, without: poppy.ChannelAPI, times: performed("purchase"), loseAnswer: losing("", "/v1/purchases"),
		write: func(ctx context.Context, s *poppy.Session) error {
			_, _, err := agenttest.Do(ctx, s, http.MethodPost, "https://api.shop.example/v1/purchases", purchaseArguments)
			return err
		},
	},
	"openapi": {
		with: poppy.ChannelAPI, without: poppy.ChannelAPI, times: performed("purchase"), loseAnswer: losing("", "/v1/purchases"),
		write: func(ctx context.Context, s *poppy.Session) error {
			client, err := openapi.Connect(ctx, s, nil)
			if err == nil {
				_, err = client.Call(ctx, "purchase", json.RawMessage(`{"body":`+purchaseArguments+`}`), nil)
			}
			return err
		},
	},
	"consequential GET": {
		with: poppy.ChannelAPI, without: poppy.ChannelAPI, times: performed("redeem"), loseAnswer: losing("", "/v1/redeem"),
		write: func(ctx context.Context, s *poppy.Session) error {
			_, _, err := agenttest.Do(ctx, s, http.MethodGet, "https://api.shop.example/v1/redeem", "")
			return err
		},
	},
	"mcpclient": {
		with: poppy.ChannelMCP, without: poppy.ChannelMCP, times: performed("purchase"), loseAnswer: cuttingMCP,
		write: func(ctx context.Context, s *poppy.Session) error {
			client, err := mcpclient.Connect(ctx, s, nil)
			if err != nil {
				return err
			}
			_, err = mcpclient.Call[struct{}](ctx, client, "purchase", json.RawMessage(purchaseArguments))
			return errors.Join(err, client.Close())
		},
	},
	"conversation": {
		with: poppy.ChannelConversation, without: poppy.ChannelConversation, times: performed("purchase"), loseAnswer: losing(http.MethodPost, "*/conversations*"),
		write: func(ctx context.Context, s *poppy.Session) error {
			client, err := conversation.New(s, nil)
			if err == nil {
				_, _, err = client.Ask(ctx, conversation.FromAgent("Please buy tea-green."))
			}
			return err
		},
	},
	"UCP cart": {
		without: poppy.ChannelUCP, loseAnswer: losing(http.MethodPost, "*/carts"),
		times: func(co *poppytest.Company) int {
			keys := map[string]bool{}
			for _, r := range co.RequestsTo(http.MethodPost, "*/carts") {
				keys[r.Header.Get("Idempotency-Key")] = true
			}
			return len(keys)
		},
		write: func(ctx context.Context, s *poppy.Session) error {
			client, err := ucp.Connect(ctx, s, nil)
			if err == nil {
				_, err = client.CreateCart(ctx, ucp.CartRequest{LineItems: []ucp.LineItem{ucp.Line("gid://shop/ProductVariant/tea-green", 1)}})
			}
			return err
		},
	},
	"UCP completion": {
		with: poppy.ChannelUCP, without: poppy.ChannelUCP, times: performed("complete_checkout"), loseAnswer: losing(http.MethodPost, "*/complete"),
		write: completeCheckout,
	},
	"form": {
		with: poppy.ChannelWeb, without: poppy.ChannelWeb, times: performed("subscribe"), loseAnswer: losing(http.MethodPost, "/newsletter"),
		write: func(ctx context.Context, s *poppy.Session) error {
			client := web.New(s, nil)
			page, err := client.Fetch(ctx, "/newsletter")
			if err == nil {
				_, err = client.Submit(ctx, page.Forms[0], web.Input{Values: url.Values{"email": {"alice@mail.example"}}})
			}
			return err
		},
	},
	"feedback": { // It never carries a token.
		channel: poppy.ChannelTasks, times: func(co *poppytest.Company) int { return len(co.Feedback()) },
		write: func(ctx context.Context, s *poppy.Session) error {
			client, err := tasks.New(s, nil)
			if err == nil {
				_, err = client.Report(ctx, tasks.Report{Task: "Engrave a kettle", Description: "No tool does that."})
			}
			return err
		},
	},
	"tool of an API": {
		with: poppy.ChannelAPI, without: poppy.ChannelAPI, times: performed("purchase"), loseAnswer: losing("", "/v1/purchases"),
		write: byTool("purchase", `{"body":`+purchaseArguments+`}`),
	},
	"tool of a consequential GET": {
		with: poppy.ChannelAPI, without: poppy.ChannelAPI, times: performed("redeem"), loseAnswer: losing("", "/v1/redeem"),
		write: byTool("redeem", ""),
	},
	"tool of MCP": {
		with: poppy.ChannelMCP, without: poppy.ChannelMCP, times: performed("purchase"), loseAnswer: cuttingMCP,
		write: byTool("mcp_purchase", purchaseArguments),
	},
	"tool of a form": {
		with: poppy.ChannelWeb, without: poppy.ChannelWeb, times: performed("subscribe"), loseAnswer: losing(http.MethodPost, "/newsletter"),
		write: byFormTool(`{"url":"/newsletter"}`, `"values":{"email":"alice@mail.example"}`),
	},
	"tool of a signed-in form": {
		with: poppy.ChannelWeb, without: poppy.ChannelWeb, loseAnswer: losing(http.MethodPost, "/cart"),
		times: func(co *poppytest.Company) int { return len(co.RequestsTo(http.MethodPost, "/cart")) },
		write: byFormTool(`{"url":"/products/tea-green","signed_in":true}`, `"button":"Add to cart"`), scopes: []string{web.ScopeSignIn},
	},
	"tool of our own": {
		with: poppy.ChannelConversation, without: poppy.ChannelTool, times: performed("purchase"), loseAnswer: losing(http.MethodPost, "*/conversations*"),
		write: byTool("poppy_send_message", `{"text":"Please buy tea-green."}`),
	},
	// These carry none of a model's words.
	"tool that asks for a person": {times: posts("*/handoff"), write: byTool("poppy_ask_for_person", "")},
	"tool that withdraws that": {
		times: posts("*/handoff/cancel"),
		write: inConversation(func(ctx context.Context, s *poppy.Session, id string) error {
			return byTool("poppy_ask_for_person", `{"withdraw":true,"conversation_id":"`+id+`"}`)(ctx, s)
		}),
	},
	"tool that closes a conversation": {
		times: posts("*/close"),
		write: inConversation(func(ctx context.Context, s *poppy.Session, id string) error {
			return byTool("poppy_close_conversation", `{"conversation_id":"`+id+`"}`)(ctx, s)
		}),
	},
	"the User declines an invitation": {
		times: posts("*/messages"),
		write: invited(func(ctx context.Context, set *tools.Set, i *tools.Invitation) error { return set.Decline(ctx, i).Err }),
	},
	"the User accepts one, and speaks": {
		times: posts("*/messages"),
		write: invited(func(ctx context.Context, set *tools.Set, i *tools.Invitation) error {
			return set.Relay(ctx, set.Accept(ctx, i).Invitation, "Hello.").Err
		}),
	},
}

func posts(path string) func(*poppytest.Company) int {
	return func(co *poppytest.Company) int { return len(co.RequestsTo(http.MethodPost, path)) }
}

// inConversation has the User's own words start a conversation, which draw an invitation.
func inConversation(write func(ctx context.Context, s *poppy.Session, id string) error) func(context.Context, *poppy.Session) error {
	return func(ctx context.Context, s *poppy.Session) error {
		client, err := conversation.New(s, nil)
		if err != nil {
			return err
		}
		conv, _, err := client.Ask(ctx, conversation.FromUser("A specialist, please."))
		if err != nil {
			return err
		}
		return write(ctx, s, conv.ID())
	}
}

func invited(answer func(context.Context, *tools.Set, *tools.Invitation) error) func(context.Context, *poppy.Session) error {
	return inConversation(func(ctx context.Context, s *poppy.Session, id string) error {
		set := tools.New(s, nil)
		read := set.Call(ctx, "poppy_read_conversation", json.RawMessage(`{"conversation_id":"`+id+`"}`))
		return errors.Join(answer(ctx, set, read.Invitation), set.Close())
	})
}

// completeCheckout has the checkout made in a Session that asks nothing.
func completeCheckout(ctx context.Context, s *poppy.Session) error {
	quiet, err := s.User().Open(ctx, s.Company().Domain, &poppy.SessionOptions{NoOperations: true})
	if err != nil {
		return err
	}
	maker, err := ucp.Connect(ctx, quiet, nil)
	if err != nil {
		return err
	}
	checkout, err := maker.CreateCheckout(ctx, ucp.CheckoutRequest{
		LineItems:   []ucp.LineItem{ucp.Line("gid://shop/ProductVariant/tea-green", 1)},
		Buyer:       &ucp.Buyer{Email: "alice@mail.example"},
		Fulfillment: ucp.ShipTo(ucp.Destination{StreetAddress: "1 Mill Lane", Locality: "Leiden", Country: "NL"}),
	})
	if err != nil {
		return err
	}
	payer, err := ucp.Connect(ctx, s, nil)
	if err == nil {
		_, err = payer.Complete(ctx, checkout, ucp.Instrument{
			HandlerID: checkout.PaymentHandlers[0].ID, Type: "card",
			Credential: ucp.Credential{Type: "token", Token: session.NewSecret("from the payment handler")},
		})
	}
	return err
}

// A shop is a Company with every channel, and a store for instances of one agent.
type shop struct {
	*poppytest.Company
	t       *testing.T
	records store.Store
}

func startShop(t *testing.T, opts poppytest.Options) *shop {
	opts.InMemory, opts.UCP.On = true, true
	co := poppytest.Start(t, &opts)
	co.HandleAPI(poppytest.Route{
		Path: "/redeem", Name: "redeem", OpenAPI: map[string]any{"x-openai-isConsequential": true},
		Terms: func(*http.Request) (poppytest.Terms, error) {
			return poppytest.Terms{Values: map[string]any{"points": 50}}, nil
		},
		Handler: func(http.ResponseWriter, *http.Request) {},
	})
	return &shop{co, t, store.NewMemory()}
}

func (s *shop) instance() *poppy.User {
	return agenttest.New(s.t, s.Company, func(c *poppy.Config) {
		c.Store = s.records
		c.Plugins = []poppy.Plugin{tools.Plugin(nil), drafts.Plugin(nil)}
	}).User("alice")
}

func (s *shop) signedIn(opts *poppy.SessionOptions, scopes ...string) *poppy.Session {
	session := agenttest.Open(s.t, s.instance(), s.Company, opts)
	agenttest.SignIn(s.t, session, scopes...)
	return session
}

// eachRoute runs test for each route, at a Company with Operations and at one without.
func eachRoute(t *testing.T, test func(t *testing.T, r route, asksOn poppy.Channel, opts poppytest.Options)) {
	for name, r := range routes {
		t.Run(name+"/with Operations", func(t *testing.T) { test(t, r, r.with, poppytest.Options{}) })
		t.Run(name+"/without Operations", func(t *testing.T) { test(t, r, r.without, poppytest.Options{NoOperations: true}) })
	}
}

func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestGate_EveryRoute(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route, asksOn poppy.Channel, opts poppytest.Options) {
		if asksOn == "" {
			inBubble(t, "unasked", func(t *testing.T) {
				co := startShop(t, opts)
				if err := r.write(t.Context(), co.signedIn(nil)); err != nil || r.times(co.Company) != 1 {
					t.Errorf("performed %d times: %v", r.times(co.Company), err)
				}
			})
			return
		}
		for _, how := range []string{"callback", "later", "another instance"} {
			for _, answer := range []string{"no", "yes", "yes, and the answer is lost"} {
				inBubble(t, how+"/"+answer, func(t *testing.T) { answerOnce(startShop(t, opts), r, asksOn, how, answer) })
			}
		}
	})
}

func answerOnce(co *shop, r route, asksOn poppy.Channel, how, answer string) {
	t, ctx, lost := co.t, co.t.Context(), strings.HasSuffix(answer, "lost")
	var asked []*poppy.Approval
	ask := func(_ context.Context, a *poppy.Approval) (poppy.Answer, error) {
		asked = append(asked, a)
		if n := r.times(co.Company); n != 0 {
			t.Errorf("performed %d times before the User was asked", n)
		}
		if answer == "no" {
			return poppy.No(), nil
		}
		if lost {
			r.loseAnswer(co.Company)
		}
		return poppy.Yes("tap"), nil
	}
	var opts poppy.SessionOptions
	if how == "callback" {
		opts.OnApproval = ask
	}
	s := co.signedIn(&opts, r.scopes...)
	user := s.User()
	if how == "another instance" {
		user = co.instance()
	}

	err := r.write(ctx, s)
	if required, ok := errors.AsType[*poppy.ApprovalRequiredError](err); ok {
		if given, _ := ask(ctx, required.Approval); given == poppy.No() {
			err = errors.Join(user.Deny(ctx, required.Approval.ID), operations.ErrNotPerformed)
		} else {
			_, err = user.Approve(ctx, required.Approval.ID, nil)
		}
	}
	if len(asked) != 1 || asked[0].Channel != asksOn {
		t.Fatalf("asked %+v, want one question on %s: %v", asked, asksOn, err)
	}
	// A second tap, and an application that settles its doubts, change nothing.
	_, again := user.Approve(ctx, asked[0].ID, nil)
	_, _ = user.Settle(ctx, asked[0].ID)

	ledger := agenttest.All(t, user.Ledger(ctx))
	want, outcomes := 1, []operations.Outcome{operations.Performed, operations.Sent}
	switch {
	case answer == "no":
		want, outcomes = 0, []operations.Outcome{operations.NotPerformed}
	case lost && asked[0].OperationID == "":
		outcomes = append(outcomes, operations.Unknown)
	}
	if n := r.times(co.Company); n != want || len(ledger) != 1 || !slices.Contains(outcomes, ledger[0].Outcome) {
		t.Fatalf("performed %d times, with the ledger %+v: %v", n, ledger, err)
	}
	for _, told := range []error{err, again} {
		if want == 1 && told != nil && (!lost || !errors.Is(told, operations.ErrOutcomeUnknown)) {
			t.Errorf("it was performed, but the caller was told: %v", told)
		}
	}
	if lost && err == nil && asksOn != poppy.ChannelMCP && co.Stats().Faults != 1 {
		t.Error("no answer was lost")
	}
}

type senderSpy struct{ channels *[]poppy.Channel }

func (spy senderSpy) Register(r *poppy.Registry) error {
	for _, name := range reflect.ValueOf(r).Elem().FieldByName("senders").MapKeys() {
		*spy.channels = append(*spy.channels, poppy.Channel(name.String()))
	}
	return nil
}

func TestGate_EveryChannelHasARoute(t *testing.T) {
	var channels []poppy.Channel
	agenttest.New(t, poppytest.Start(t, nil), func(c *poppy.Config) { c.Plugins = []poppy.Plugin{tools.Plugin(nil), senderSpy{&channels}} })
	files, _ := filepath.Glob("*.go")
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, declared := range regexp.MustCompile(`Channel\w+ +Channel = "(\w+)"`).FindAllSubmatch(source, -1) {
			channels = append(channels, poppy.Channel(declared[1]))
		}
	}
	if !slices.Contains(channels, poppy.ChannelTasks) {
		t.Fatalf("the constants were not found: %v", channels)
	}
	for _, name := range channels {
		if !slices.ContainsFunc(slices.Collect(maps.Values(routes)), func(r route) bool { return name == r.channel || name == r.with || name == r.without }) {
			t.Errorf("the channel %q has no row in routes", name)
		}
	}
}
