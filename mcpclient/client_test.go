package mcpclient_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

const policy = "shop://policies/returns"

func TestToolsResourcesAndPromptsWorkInEachVersion(t *testing.T) {
	for _, server := range []poppytest.MCPOptions{
		{ProtocolVersion: "2025-06-18"}, {ProtocolVersion: "2025-06-18", Stateless: true, JSON: true},
		{ProtocolVersion: "2025-11-25", Resumable: true}, {ProtocolVersion: "2026-07-28"}, {ProtocolVersion: "2026-07-28", JSON: true},
	} {
		withFixture(t, server, func(w *fixture) {
			ctx, c := w.Context(), w.connect(nil)
			if got := c.InitializeResult().ProtocolVersion; got != server.ProtocolVersion || c.URL() != w.Company.MCPURL() {
				w.Errorf("speaks %s at %s, with %+v", got, c.URL(), server)
			}
			if names := w.toolNames(c); len(names) != 10 || len(w.sent("tools/list")) != 2 {
				w.Errorf("the tools are %v", names)
			}
			found, err := mcpclient.Call[struct{ Products []struct{ SKU string } }](ctx, c, "searchProducts", args{"q": "kettle"})
			if err != nil || len(found.Products) == 0 {
				w.Fatalf("found %+v: %v", found, err)
			}
			w.call(c, "addToCart", args{"sku": found.Products[0].SKU})
			if cart := agenttest.Get(w.T, w.s, w.Company.APIURL("/cart")); !strings.Contains(cart, found.Products[0].SKU) {
				w.Errorf("the API does not share the Session's cart: %s", cart)
			}

			text, err := c.ReadResource(ctx, &mcp.ReadResourceParams{URI: agenttest.All(w.T, c.Resources(ctx, nil))[0].URI})
			if err != nil || !strings.Contains(text.Contents[0].Text, "30 days") {
				w.Errorf("reading a resource: %v", err)
			}
			name := agenttest.All(w.T, c.Prompts(ctx, nil))[0].Name
			prompt, err := c.GetPrompt(ctx, &mcp.GetPromptParams{Name: name, Arguments: map[string]string{"occasion": "wedding"}})
			if err != nil || !strings.Contains(prompt.Messages[0].Content.(*mcp.TextContent).Text, "wedding") {
				w.Errorf("getting a prompt: %v", err)
			}
			words, err := c.Complete(ctx, &mcp.CompleteParams{Ref: &mcp.CompleteReference{Type: "ref/prompt", Name: name}, Argument: mcp.CompleteParamsArgument{Name: "occasion"}})
			if err != nil || len(words.Completion.Values) == 0 {
				w.Errorf("completing: %v", err)
			}
			if templates := agenttest.All(w.T, c.ResourceTemplates(ctx, nil)); len(templates) != 0 {
				w.Errorf("the templates are %v", templates)
			}
			if err := c.Ping(ctx, nil); err != nil {
				w.Error(err)
			}
		})
	}
}

func TestAnOlderVersionIsRefusedByName(t *testing.T) {
	for _, version := range []string{"2025-03-26", "2024-11-05"} {
		withFixture(t, poppytest.MCPOptions{ProtocolVersion: version}, func(w *fixture) {
			_, err := mcpclient.Connect(w.Context(), w.s, nil)
			if !errors.Is(err, mcpclient.ErrUnsupportedVersion) || !strings.Contains(err.Error(), version) || !strings.Contains(err.Error(), w.Company.Domain()) {
				w.Errorf("connecting: %v", err)
			}
			if w.Company.MCPSessions() != 0 {
				w.Error("the MCP session was left open")
			}
			if _, err := mcpclient.Connect(w.Context(), w.s, &mcpclient.Options{ProtocolVersion: version}); !errors.Is(err, mcpclient.ErrUnsupportedVersion) || len(w.sent("initialize")) != 1 {
				w.Errorf("asking for it: %v", err)
			}
		})
	}
}

func TestOnlyAListedServerIsConnectedTo(t *testing.T) {
	for url, server := range map[string]poppytest.MCPOptions{"": {Off: true}, "https://mcp.shop.example/other": {}} {
		withFixture(t, server, func(w *fixture) {
			before := w.Company.Stats().Requests
			if _, err := mcpclient.Connect(w.Context(), w.s, &mcpclient.Options{URL: url}); !errors.Is(err, mcpclient.ErrNotOffered) || w.Company.Stats().Requests != before {
				w.Errorf("connecting to %q: %v", url, err)
			}
		})
	}
}

func TestTheServerIsOfferedNoRootsAndOnlyDeclaredElicitation(t *testing.T) {
	ask := func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) { return nil, errors.New("unused") }
	for want, opts := range map[string]*mcpclient.Options{
		`{}`:                                   nil,
		`{"elicitation":{"form":{}}}`:          {ElicitationHandler: ask},
		`{"elicitation":{"form":{},"url":{}}}`: {ElicitationHandler: ask, URLElicitation: true},
	} {
		withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
			w.connect(opts)
			var hello struct {
				Params struct{ Capabilities json.RawMessage }
			}
			if err := json.Unmarshal(w.sent("initialize")[0].Body, &hello); err != nil || string(hello.Params.Capabilities) != want {
				w.Errorf("offered %s, not %s", hello.Params.Capabilities, want)
			}
		})
	}
}

func TestAPageIsNotPutToAHandlerThatTakesOnlyForms(t *testing.T) {
	withFixture(t, poppytest.MCPOptions{Stateless: true}, func(w *fixture) {
		c := w.connect(&mcpclient.Options{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return nil, errors.New("the handler was asked")
		}})
		w.answerNext(1, result(`{"resultType":"input_required","inputRequests":{"note":{"method":"elicitation/create","params":{"mode":"url","message":"Pay","url":"https://shop.example/pay"}}}}`))
		if text := w.call(c, "askGiftNote", nil); !strings.Contains(text, "decline") {
			w.Errorf("the server heard %s", text)
		}
	})
}

func TestElicitationReachesItsHandler(t *testing.T) {
	atEachServer(t, func(w *fixture) {
		c := w.connect(&mcpclient.Options{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: args{"note": "Many happy returns"}}, nil
		}})
		if text := w.call(c, "askGiftNote", nil); !strings.Contains(text, "Many happy returns") {
			w.Errorf("the result is %s", text)
		}
	})
}

func TestACallFailsWhenItsAnswerToAQuestionCannotBeSent(t *testing.T) {
	withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
		c := w.connect(&mcpclient.Options{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			w.Company.Inject(poppytest.Fault{Kind: poppytest.Conflict})
			return &mcp.ElicitResult{Action: "decline"}, nil
		}})
		if _, err := w.try(c, "askGiftNote", nil); outcomeOf(err) != operations.Unknown || !strings.Contains(err.Error(), "409") {
			w.Errorf("got %v", err)
		}
		w.call(c, "getCart", nil)
	})
}

func TestProgressReachesItsHandler(t *testing.T) {
	for _, server := range []poppytest.MCPOptions{{}, {Stateless: true}} {
		withFixture(t, server, func(w *fixture) {
			var steps []float64
			c := w.connect(&mcpclient.Options{ProgressNotificationHandler: func(_ context.Context, req *mcp.ProgressNotificationClientRequest) {
				steps = append(steps, req.Params.Progress)
			}})
			params := &mcp.CallToolParams{Name: "checkStock"}
			params.SetProgressToken("stock")
			_, err := c.CallTool(w.Context(), params)
			synctest.Wait()
			if err != nil || !slices.Equal(steps, []float64{1, 2, 3}) {
				w.Errorf("heard %v: %v", steps, err)
			}
		})
	}
}

func TestNotificationsAndSubscriptionsOutlastAReconnection(t *testing.T) {
	atEachServer(t, func(w *fixture) {
		var lists, updates atomic.Int32
		c := w.connect(&mcpclient.Options{
			ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { lists.Add(1) },
			ResourceUpdatedHandler: func(context.Context, *mcp.ResourceUpdatedNotificationRequest) { updates.Add(1) },
		})
		if err := c.Subscribe(w.Context(), &mcp.SubscribeParams{URI: policy}); err != nil {
			w.Fatal(err)
		}
		w.signIn()
		w.call(c, "getProfile", nil)
		_, server := w.Company.MCPServers()
		change := func() {
			time.Sleep(time.Second)
			w.blocking()
			_ = server.ResourceUpdated(w.Context(), &mcp.ResourceUpdatedNotificationParams{URI: policy})
			time.Sleep(time.Second)
		}
		change()
		if err := c.Unsubscribe(w.Context(), &mcp.UnsubscribeParams{URI: policy}); err != nil {
			w.Fatal(err)
		}
		change()
		if lists.Load() != 2 || updates.Load() != 1 {
			w.Errorf("heard of %d lists and %d updates", lists.Load(), updates.Load())
		}
	})
}

func TestEndlessPagingIsBounded(t *testing.T) {
	withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
		c := w.connect(&mcpclient.Options{MaxPages: 7})
		drain := func() (n int, last error) {
			for _, err := range c.Prompts(w.Context(), nil) {
				last = err
				if err == nil {
					n++
				}
			}
			return n, last
		}
		w.answerNext(7, func(rw http.ResponseWriter, id string) {
			result(fmt.Sprintf(`{"prompts":[null,{"name":"p"}],"nextCursor":"%s"}`, id))(rw, id)
		})
		if n, err := drain(); n != 7 || !errors.Is(err, poppy.ErrTooLarge) || !strings.Contains(err.Error(), "7 pages") {
			w.Errorf("ever new cursors gave %d prompts: %v", n, err)
		}
		w.answerNext(poppytest.Always, result(`{"prompts":[],"nextCursor":"same"}`))
		if _, err := drain(); err == nil || !strings.Contains(err.Error(), "same cursor") || len(w.sent("prompts/list")) != 9 {
			w.Errorf("one cursor over and over: %v", err)
		}
	})
}

func TestAListCanBeReadTwiceAndLeftEarly(t *testing.T) {
	withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
		params := &mcp.ListToolsParams{}
		tools := w.connect(nil).Tools(w.Context(), params)
		for range tools {
			break
		}
		if first, second := agenttest.All(w.T, tools), agenttest.All(w.T, tools); len(first) != len(second) || params.Cursor != "" || len(w.sent("tools/list")) != 5 {
			w.Errorf("%d tools and then %d, with the cursor %q", len(first), len(second), params.Cursor)
		}
	})
}

func TestBadArgumentsAreRefusedUnsent(t *testing.T) {
	withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
		c := w.connect(nil)
		for want, params := range map[string]*mcp.CallToolParams{
			"tool's name":       nil,
			"not a JSON object": {Name: "getCart", Arguments: `{"q":"text, not JSON"}`},
			"duplicate":         {Name: "getCart", Arguments: json.RawMessage(`{"sku":"a","sku":"b"}`)},
			"unexpected end":    {Name: "getCart", Arguments: json.RawMessage(`{"sku":`)},
			"_meta":             {Name: "getCart", Meta: mcp.Meta{"f": func() {}}},
		} {
			if _, err := c.CallTool(w.Context(), params); outcomeOf(err) != operations.NotPerformed || !strings.Contains(err.Error(), want) {
				w.Errorf("%+v: %v", params, err)
			}
		}
		if len(w.sent("tools/call")) != 0 {
			w.Error("a call was sent")
		}
		for _, none := range []any{nil, args(nil), json.RawMessage(nil), json.RawMessage("null"), struct{}{}} {
			w.call(c, "getCart", none)
		}
	})
}

func TestDecodeReadsTextAndReportsFailures(t *testing.T) {
	text := func(s string) *mcp.CallToolResult {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.ImageContent{}, &mcp.TextContent{Text: s}}}
	}
	if n, err := mcpclient.Decode[[]int](text("[4]")); err != nil || n[0] != 4 {
		t.Errorf("got %v, %v", n, err)
	}
	for _, result := range []*mcp.CallToolResult{nil, text("4 apples"), text(`{"n":4}`)} {
		if _, err := mcpclient.Decode[int](result); err == nil {
			t.Errorf("%q was decoded", mcpclient.Text(result))
		}
	}
	failed := text("sold\x1b[2J out")
	failed.IsError = true
	_, err := mcpclient.Decode[int](failed)
	if own, ok := errors.AsType[*mcpclient.ToolError](err); !ok || own.Result != failed || strings.Contains(err.Error(), "\x1b") {
		t.Errorf("got %q", err)
	}
	if _, err := mcpclient.ReadResponse(&operations.Response{Status: 200, Body: []byte("{}")}); err == nil {
		t.Error("an API's response passed for a tool's result")
	}
}
