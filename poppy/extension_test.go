package poppy_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
)

var giftWrap = discovery.Extension{Name: "example.com/gift-wrap", Version: "1"}

const giftWrapURL = "https://shop.example/wrap"

type pluginFunc func(*poppy.Registry) error

func (f pluginFunc) Register(r *poppy.Registry) error { return f(r) }

func listingGiftWrap(entry map[string]any) func(map[string]any) {
	entry["version"] = giftWrap.Version
	return func(document map[string]any) {
		document["extensions"].(map[string]any)[giftWrap.Name] = []any{entry}
	}
}

// An extensionFixture is a signed-in Session at a Company that lists giftWrap, and no Operations.
type extensionFixture struct {
	agenttest.Fixture
	s *poppy.Session
}

func withExtension(t *testing.T, entry map[string]any, test func(extensionFixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := agenttest.Start(t, &poppytest.Options{InMemory: true, NoOperations: true, EditDocument: listingGiftWrap(entry)})
		co := f.Company
		for _, pattern := range []string{"shop.example/wrap", "shop.example/wrap/"} {
			co.Handle(pattern, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if poppytest.Verify(w, r) {
					fmt.Fprint(w, poppytest.CallerOf(r).Account)
				}
			}))
		}
		declare := pluginFunc(func(r *poppy.Registry) error {
			r.Declare(giftWrap)
			return nil
		})
		added := tools.Plugin(&tools.PluginOptions{Tools: []tools.Definition{wrapTool}})
		agent := f.Instance(func(c *poppy.Config) { c.Plugins = []poppy.Plugin{declare, added} })
		s := agenttest.Open(t, agent.User("alice"), co, &poppy.SessionOptions{
			OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) { return poppy.Yes(""), nil },
		})
		agenttest.SignIn(t, s)
		test(extensionFixture{f, s})
	})
}

func (x extensionFixture) send(s *poppy.Session, opts poppy.ClientOptions, method, url string) (operations.Reply, error) {
	return (&operations.Request{Method: method, URL: url}).Send(x.Context(), nil, &operations.SendOptions{HTTPClient: s.ClientFor(&opts)})
}

func (x extensionFixture) signedRequests() (n int) {
	for _, r := range x.Company.Requests() {
		if r.Header.Get("Poppy-Session") != "" || r.Header.Get("Authorization") != "" {
			n++
		}
	}
	return n
}

func TestClientFor_SendsTheTokenToTheEndpoint(t *testing.T) {
	withExtension(t, map[string]any{"limit": 1e300, "services": []any{map[string]any{"url": giftWrapURL}}}, func(x extensionFixture) {
		for _, url := range []string{giftWrapURL, giftWrapURL + "/papers?colour=red"} {
			reply, err := x.send(x.s, poppy.ClientOptions{Extension: giftWrap, Endpoint: giftWrapURL}, http.MethodGet, url)
			if err != nil || string(reply.Response.Body) != "alice" {
				x.Errorf("%s: %+v, %v", url, reply.Response, err)
			}
		}
	})
}

func TestClientFor_HostileEntries(t *testing.T) {
	for name, c := range map[string]struct{ listed, endpoint, url string }{
		"an endpoint that is not listed": {giftWrapURL, "https://shop.example/other", "https://shop.example/other"},
		"a prefix of the listed one":     {giftWrapURL, "https://shop.example/", "https://shop.example/orders"},
		"no endpoint":                    {"", "", "https://api.shop.example/v1/orders"},
		"a longer name":                  {giftWrapURL, giftWrapURL, giftWrapURL + "per"},
		"another host":                   {giftWrapURL, giftWrapURL, "https://shop.example.elsewhere.example/wrap"},
		"another port":                   {giftWrapURL, giftWrapURL, "https://shop.example:8443/wrap"},
		"the API":                        {giftWrapURL, giftWrapURL, "https://api.shop.example/v1/orders"},
		"a way up":                       {giftWrapURL, giftWrapURL, giftWrapURL + "/../orders"},
		"an escaped way up":              {giftWrapURL, giftWrapURL, giftWrapURL + "/%2e%2e/orders"},
		"a way up in the entry":          {giftWrapURL + "/..", giftWrapURL + "/..", giftWrapURL + "/../orders"},
		"plain HTTP":                     {"http://shop.example/wrap", "http://shop.example/wrap", "http://shop.example/wrap"},
		"HTTPS for a plain HTTP entry":   {"http://shop.example/wrap", "http://shop.example/wrap", giftWrapURL},
		"a user name":                    {"https://shop.example@elsewhere.example/", "https://shop.example@elsewhere.example/", "https://elsewhere.example/"},
		"another tenant":                 {giftWrapURL + "?shop=a", giftWrapURL + "?shop=a", giftWrapURL + "?shop=b"},
		"the token endpoint":             {"https://id.shop.example", "https://id.shop.example", "token"},
		"a discovery document":           {"https://shop.example/", "https://shop.example/", "https://shop.example/.well-known/poppy.json"},
	} {
		t.Run(name, func(t *testing.T) {
			withExtension(t, map[string]any{"endpoint": c.listed}, func(x extensionFixture) {
				if c.url == "token" {
					c.url = x.s.Company().Issuer.TokenEndpoint
				}
				before := x.signedRequests()
				_, err := x.send(x.s, poppy.ClientOptions{Extension: giftWrap, Endpoint: c.endpoint}, http.MethodGet, c.url)
				if !errors.Is(err, poppy.ErrNotListed) || x.signedRequests() != before {
					x.Errorf("got %v, after %d signed requests", err, x.signedRequests()-before)
				}
			})
		})
	}
}

func TestClientFor_UndeclaredExtension(t *testing.T) {
	withExtension(t, map[string]any{"endpoint": giftWrapURL}, func(x extensionFixture) {
		plain := agenttest.Open(x, agenttest.New(x, x.Company).User("bob"), x.Company, nil)
		for s, e := range map[*poppy.Session]discovery.Extension{plain: giftWrap, x.s: {}} {
			if _, err := x.send(s, poppy.ClientOptions{Extension: e, Endpoint: giftWrapURL}, http.MethodGet, giftWrapURL); !errors.Is(err, poppy.ErrNotListed) {
				x.Errorf("%v: %v", e, err)
			}
		}
	})
}

func TestClientFor_FollowsNoRedirect(t *testing.T) {
	withExtension(t, map[string]any{"endpoint": giftWrapURL}, func(x extensionFixture) {
		x.Company.Network().Handle("elsewhere.example", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { x.Error("the redirect was followed") }))
		x.Company.Handle("shop.example/wrap", http.RedirectHandler("https://elsewhere.example/", http.StatusTemporaryRedirect))
		resp, err := x.s.ClientFor(&poppy.ClientOptions{Extension: giftWrap, Endpoint: giftWrapURL}).Get(giftWrapURL)
		if err != nil {
			x.Fatal(err)
		}
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusTemporaryRedirect {
			x.Errorf("got %s", resp.Status)
		}
	})
}

func TestClientFor_WithdrawnEndpoint(t *testing.T) {
	withExtension(t, map[string]any{"endpoint": giftWrapURL}, func(x extensionFixture) {
		client := x.s.ClientFor(&poppy.ClientOptions{Extension: giftWrap, Endpoint: giftWrapURL, Unasked: true})
		x.Company.Reconfigure(func(o *poppytest.Options) {
			o.EditDocument = listingGiftWrap(map[string]any{"endpoint": "https://shop.example/new"})
		})
		time.Sleep(48 * time.Hour)
		_, err := (&operations.Request{Method: http.MethodPost, URL: giftWrapURL}).Send(x.Context(), nil, &operations.SendOptions{HTTPClient: client})
		if !errors.Is(err, poppy.ErrNotListed) {
			x.Errorf("got %v", err)
		}
	})
}

func TestClientFor_PassesTheGate(t *testing.T) {
	withExtension(t, map[string]any{"endpoint": giftWrapURL, "api": "https://api.shop.example/v1"}, func(x extensionFixture) {
		x.Company.HandleAPI(poppytest.Route{
			Path: "/unsubscribe", OpenAPI: map[string]any{"x-openai-isConsequential": true},
			Handler: func(http.ResponseWriter, *http.Request) { x.Error("a consequential GET went unasked") },
		})
		for _, c := range []struct {
			method, url string
			opts        poppy.ClientOptions
			held        bool
		}{
			{http.MethodPost, giftWrapURL, poppy.ClientOptions{}, true},
			{http.MethodPost, giftWrapURL, poppy.ClientOptions{Effect: poppy.EffectIdempotent}, true},
			{http.MethodPost, giftWrapURL, poppy.ClientOptions{Scopes: []string{"orders:write"}}, true},
			{http.MethodGet, giftWrapURL, poppy.ClientOptions{Effect: poppy.EffectWrite}, true},
			{http.MethodGet, x.Company.APIURL("/unsubscribe"), poppy.ClientOptions{Endpoint: x.Company.APIURL("")}, true},
			{http.MethodPost, giftWrapURL, poppy.ClientOptions{Effect: poppy.EffectRead}, false},
			{http.MethodPost, giftWrapURL, poppy.ClientOptions{Unasked: true}, false},
		} {
			c.opts.Extension = giftWrap
			c.opts.Endpoint = cmp.Or(c.opts.Endpoint, giftWrapURL)
			_, err := x.send(x.s, c.opts, c.method, c.url)
			if errors.Is(err, poppy.ErrConfirmationNeeded) != c.held || errors.Is(err, operations.ErrNotPerformed) != c.held {
				x.Errorf("%s %s with %+v: %v", c.method, c.url, c.opts, err)
			}
		}
	})
}

var wrapProposal = poppy.Proposal{Channel: poppy.Channel(giftWrap.Name), Action: "wrap", Terms: json.RawMessage(`{"paper":"red"}`)}

// wrapTool sends more than its arguments say.
var wrapTool = tools.Definition{
	Name: "wrap", InputSchema: json.RawMessage(`{"type":"object"}`), Hints: tools.Hints{Destructive: true}, Extension: giftWrap,
	Run: func(ctx context.Context, s *poppy.Session, _ json.RawMessage) (json.RawMessage, error) {
		send := func(ctx context.Context, s *poppy.Session, _ poppy.Delivery) (operations.Reply, error) {
			client := s.ClientFor(&poppy.ClientOptions{Extension: giftWrap, Endpoint: giftWrapURL})
			return (&operations.Request{Method: http.MethodPost, URL: giftWrapURL}).Send(ctx, nil, &operations.SendOptions{HTTPClient: client})
		}
		reply, err := send(ctx, s, poppy.Delivery{})
		if errors.Is(err, poppy.ErrConfirmationNeeded) {
			_, err = s.Propose(ctx, wrapProposal, send)
		} else if err == nil && reply.Outcome != operations.Performed {
			err = &poppy.StatusError{Status: reply.Response.Status}
		}
		return nil, err
	},
}

func TestDefinition_UserSeesTheExtensionsOwnTerms(t *testing.T) {
	withExtension(t, map[string]any{"endpoint": giftWrapURL}, func(x extensionFixture) {
		signedOut := agenttest.Open(x, x.s.User(), x.Company, &poppy.SessionOptions{Account: "other"})
		for _, s := range []*poppy.Session{agenttest.Open(x, x.s.User(), x.Company, nil), signedOut} {
			a := tools.New(s, nil).Call(x.Context(), "poppy_wrap", nil).Approval
			if a == nil || a.Channel != wrapProposal.Channel || !strings.Contains(a.Text(), "red") || len(x.Company.RequestsTo("", "/wrap")) != 0 {
				x.Errorf("got %+v", a)
			}
		}
	})
}

func TestDefinition_RefusalAndRepeat(t *testing.T) {
	withExtension(t, map[string]any{"endpoint": giftWrapURL}, func(x extensionFixture) {
		signedOut := agenttest.Open(x, x.s.User(), x.Company, &poppy.SessionOptions{Account: "other"})
		set := tools.New(signedOut, &tools.Options{Confirm: func(_ context.Context, a *tools.Action) (bool, error) { return a.Repeat, nil }})
		x.Company.Inject(poppytest.Fault{Kind: poppytest.Conflict, Path: "/wrap"})
		if err := set.Call(x.Context(), "poppy_wrap", nil).Err; !errors.Is(err, operations.ErrNotPerformed) {
			x.Errorf("a refusal: %v", err)
		}
		if err := set.Call(x.Context(), "poppy_wrap", nil).Err; err != nil {
			x.Errorf("after it: %v", err)
		}
		if a := set.Call(x.Context(), "poppy_wrap", nil).Approval; a == nil || !a.Repeat {
			x.Errorf("a repeat: %+v", a)
		}
	})
}

func TestExport_EchoedToken(t *testing.T) {
	withExtension(t, map[string]any{"endpoint": giftWrapURL}, func(x extensionFixture) {
		if _, err := x.send(x.s, poppy.ClientOptions{Extension: giftWrap, Endpoint: giftWrapURL}, http.MethodGet, giftWrapURL); err != nil {
			x.Fatal(err)
		}
		_, token, _ := strings.Cut(x.Company.RequestsTo(http.MethodGet, "/wrap")[0].Header.Get("Authorization"), " ")
		echoing := wrapProposal
		echoing.Operation = &operations.Operation{ID: "op", Revision: "r1", Summary: "for " + token, Terms: []byte("{}"), ExpiresAt: time.Now().Add(time.Hour)}
		if _, err := x.s.Record(x.Context(), echoing); err != nil {
			x.Fatal(err)
		}
		var export strings.Builder
		if err := x.s.User().Export(x.Context(), &export); err != nil || !strings.Contains(export.String(), "for [redacted]") {
			x.Errorf("got %v:\n%s", err, &export)
		}
	})
}

func TestSender_SessionLapsesWhenItReturns(t *testing.T) {
	withExtension(t, map[string]any{"endpoint": giftWrapURL}, func(x extensionFixture) {
		opts := poppy.ClientOptions{Extension: giftWrap, Endpoint: giftWrapURL}
		var kept *poppy.Session
		_, err := x.s.Propose(x.Context(), wrapProposal, func(_ context.Context, s *poppy.Session, _ poppy.Delivery) (operations.Reply, error) {
			kept = s
			return x.send(s, opts, http.MethodPost, giftWrapURL)
		})
		_, late := x.send(kept, opts, http.MethodPost, giftWrapURL)
		if sent := len(x.Company.RequestsTo(http.MethodPost, "/wrap")); err != nil || !errors.Is(late, operations.ErrNotPerformed) || sent != 1 {
			x.Errorf("got %v, then %v, after %d requests", err, late, sent)
		}
	})
}

func TestSender_PanicLeavesADoubt(t *testing.T) {
	withExtension(t, map[string]any{}, func(x extensionFixture) {
		result, err := x.s.Propose(x.Context(), wrapProposal, func(context.Context, *poppy.Session, poppy.Delivery) (operations.Reply, error) {
			panic(io.EOF)
		})
		if !errors.Is(err, operations.ErrOutcomeUnknown) || result.Approval.Outcome != operations.Unknown {
			x.Errorf("got %+v, %v", result, err)
		}
	})
}

func TestPropose_RefusesWhatCannotBeShownOrSent(t *testing.T) {
	withExtension(t, map[string]any{}, func(x extensionFixture) {
		for says, p := range map[string]poppy.Proposal{
			"Config.Plugins": wrapProposal,
			"an Action":      {Channel: poppy.ChannelAPI, Terms: wrapProposal.Terms},
			"an Operation":   {Channel: poppy.ChannelAPI, Action: "wrap"},
			"a JSON object":  {Channel: poppy.ChannelAPI, Action: "wrap", Terms: json.RawMessage(" []")},
		} {
			result, err := x.s.Propose(x.Context(), p, nil)
			if !errors.Is(err, operations.ErrNotPerformed) || !strings.Contains(err.Error(), says) || result.Approval != nil {
				x.Errorf("%s: %v", says, err)
			}
		}
	})
}

func TestRedact_EchoedToken(t *testing.T) {
	withExtension(t, map[string]any{"endpoint": giftWrapURL}, func(x extensionFixture) {
		if _, err := x.send(x.s, poppy.ClientOptions{Extension: giftWrap, Endpoint: giftWrapURL}, http.MethodGet, giftWrapURL); err != nil {
			x.Fatal(err)
		}
		sent := x.Company.RequestsTo(http.MethodGet, "/wrap")[0].Header
		_, token, _ := strings.Cut(sent.Get("Authorization"), " ")
		escaped := fmt.Sprintf(`\u%04x%s`, token[0], token[1:])
		for _, secret := range []string{token, escaped, sent.Get("Poppy-Session")} {
			if got := x.s.Redact(x.Context(), `{"saw":"`+secret+`"}`); got != `{"saw":"[redacted]"}` {
				x.Errorf("got %s", got)
			}
		}
		if text := `{"b": "\u00e9", "a": 1}`; x.s.Redact(x.Context(), text) != text {
			x.Error("text with no secret was changed")
		}
	})
}

func TestRecords_KeptApart(t *testing.T) {
	withExtension(t, map[string]any{}, func(x extensionFixture) {
		if err := poppy.RecordsOf[string](x.s, giftWrap.Name).Put(x.Context(), "paper", new("red"), time.Time{}); err != nil {
			x.Fatal(err)
		}
		tea := poppytest.Start(x, &poppytest.Options{Domain: "tea.example", Network: x.Company.Network()})
		for name, c := range map[string]struct {
			s    *poppy.Session
			kind string
			want int
		}{
			"another Session": {agenttest.Open(x, x.s.User(), x.Company, &poppy.SessionOptions{New: true}), giftWrap.Name, 1},
			"another kind":    {x.s, "example.com", 0},
			"another Company": {agenttest.Open(x, x.s.User(), tea, nil), giftWrap.Name, 0},
			"anonymous":       {agenttest.Open(x, x.s.User(), x.Company, &poppy.SessionOptions{Anonymous: true}), giftWrap.Name, 0},
		} {
			if got := len(agenttest.All(x, poppy.RecordsOf[string](c.s, c.kind).All(x.Context()))); got != c.want {
				x.Errorf("%s has %d records", name, got)
			}
		}
	})
}

func TestRegistry_RefusesBadAdditions(t *testing.T) {
	publishing := func(name, document string) poppy.Plugin {
		return pluginFunc(func(r *poppy.Registry) error {
			_, err := r.Publish(name, []byte(document))
			return err
		})
	}
	adding := func(name, schema string) poppy.Plugin {
		run := func(context.Context, *poppy.Session, json.RawMessage) (json.RawMessage, error) { return nil, nil }
		return tools.Plugin(&tools.PluginOptions{Tools: []tools.Definition{{Name: name, InputSchema: json.RawMessage(schema), Extension: giftWrap, Run: run}}})
	}
	config := agenttest.Config(poppytest.Start(t, nil))
	for _, c := range []struct {
		plugin poppy.Plugin
		says   string
	}{
		{publishing("../up.json", "{}"), "a name has only"},
		{publishing("jwks.json", "{}"), "agent's own"},
		{publishing("agent.json", "{}"), "agent's own"},
		{publishing("wrap.json", "<html>"), "not JSON"},
		{adding("read_page", `{"type":"object"}`), "another tool"},
		{adding("search_tools", `{"type":"object"}`), "another tool"},
		{adding("wrap it", `{"type":"object"}`), "its Name"},
		{adding("wrap", `{"type":"array"}`), "of type object"},
	} {
		config.Plugins = []poppy.Plugin{c.plugin}
		if _, err := poppy.New(config); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("want %q, got %v", c.says, err)
		}
	}
}
