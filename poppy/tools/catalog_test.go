package tools_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/signin"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestEveryChannelBecomesToolsWithHints(t *testing.T) {
	w := newFixture(t, nil)
	offered := w.tools(w.open(nil, nil))
	checkForVendors(t, offered)
	hints := map[string]tools.Hints{}
	for _, tool := range offered {
		hints[tool.Name] = tool.Hints
	}
	read, final := tools.Hints{ReadOnly: true, Idempotent: true}, tools.Hints{Destructive: true}
	for name, want := range map[string]tools.Hints{
		"searchProducts": read, "cancelOrder": final, "addToCart": final,
		"checkStock": read, "mcp_cancelOrder": final, "mcp_addToCart": final,
		"poppy_send_message": final, "poppy_read_tasks": read, "poppy_read_skill": read, "poppy_send_feedback": {}, "poppy_read_page": read,
	} {
		if got, ok := hints[name]; !ok || got != want {
			t.Errorf("%s: got %+v (offered: %t), want %+v", name, got, ok, want)
		}
	}
	w.contains(offered[slices.IndexFunc(offered, func(t tools.Tool) bool { return t.Name == "searchProducts" })].Call(t.Context(), nil).Text, "Steel kettle")
}

func TestNamesAreValidUniqueAndNeverOurs(t *testing.T) {
	w := newFixture(t, nil)
	long := strings.Repeat("x", 70)
	ids := []string{"repos/get", "repos_get", "a.b", "a/b", "Größe ändern", "注文", "取消", long + "1", long + "2", "poppy_send_message", "Poppy-call-tool", "ｐoppy_read_page"}
	for i, id := range ids {
		w.route(poppytest.Route{Path: "/n/" + string(rune('a'+i)), Name: id}, id)
	}
	w.mcpTool(mcp.Tool{Name: "poppy_search_tools"}, "theirs")
	set := w.open(nil, &tools.Options{MaxTools: 100})
	checkForVendors(t, w.tools(set))

	names := map[string]string{}
	for _, e := range w.catalog(set).Entries {
		theirs := e.Channel == poppy.ChannelAPI || e.Channel == poppy.ChannelMCP
		if theirs == strings.HasPrefix(strings.ToLower(e.Name), "poppy") {
			t.Errorf("%s is on the channel %s", e.Name, e.Channel)
		}
		if e.Channel == poppy.ChannelAPI {
			names[e.ID] = e.Name
		}
	}
	for _, id := range ids {
		if got := w.succeed(set, names[id], "").Value; string(got) != `"`+id+`"` {
			t.Errorf("%s, for %s, answered %s", names[id], id, got)
		}
	}
	if names["repos_get"] != "repos_get" || names["poppy_send_message"] != "company_poppy_send_message" {
		t.Errorf("got %v", names)
	}
	if got := w.succeed(set, "a/b", "").Value; string(got) != `"a/b"` {
		t.Errorf("an operationId found %s", got)
	}
	if err := w.call(set, "a_b", "").Err; !errors.Is(err, tools.ErrNoTool) || !strings.Contains(err.Error(), names["a.b"]) {
		t.Errorf("an ambiguous name: %v", err)
	}
	w.contains(w.call(set, "cancel_orders", "").Text, "did you mean", "cancelOrder")
}

func TestArgumentNamesThatVendorsRefuseAreRespelled(t *testing.T) {
	w := newFixture(t, nil)
	var parameters []any
	for _, name := range []string{"filter[status]", "$top", "top"} {
		parameters = append(parameters, map[string]any{"name": name, "in": "query", "schema": map[string]any{"type": "string"}})
	}
	w.route(poppytest.Route{Path: "/find", Name: "find", OpenAPI: map[string]any{"parameters": parameters}}, "{}")
	set := w.open(nil, nil)
	checkForVendors(t, w.tools(set))
	entry, _ := w.catalog(set).Find("find")
	w.contains(string(entry.InputSchema()), `"filter[status]"`, `"$top"`)

	w.succeed(set, "find", `{"filter_status":"open","$top":"5","top":"6"}`)
	query := w.Company.RequestsTo(http.MethodGet, "/v1/find")[0].URL.Query()
	if query.Get("filter[status]") != "open" || query.Get("$top") != "5" || query.Get("top") != "6" {
		t.Errorf("sent %v", query)
	}
	is[*tools.ArgumentError](t, w.call(set, "find", `{"filter_status":"open","filter[status]":"closed"}`).Err)
}

func TestMCPSchemasAreSelfContainedOrSkippedWithAReason(t *testing.T) {
	w := newFixture(t, nil)
	w.mcpTool(mcp.Tool{Name: "tree", InputSchema: map[string]any{
		"type": "object", "properties": map[string]any{"root": map[string]any{"$ref": "#/$defs/node"}},
		"$defs": map[string]any{"node": map[string]any{"type": "object", "properties": map[string]any{"next": map[string]any{"$ref": "#/$defs/node"}}}},
	}}, "")
	w.mcpTool(mcp.Tool{Name: "broken", InputSchema: map[string]any{"type": "object", "properties": map[string]any{"a": map[string]any{"$ref": "#/$defs/gone"}}}}, "")
	set := w.open(nil, nil)
	checkForVendors(t, w.tools(set))
	if entry, err := w.catalog(set).Find("tree"); err != nil || !strings.Contains(string(entry.InputSchema()), `"next"`) {
		t.Errorf("got %v", err)
	}
	skipped := w.call(set, "broken", "")
	w.contains(skipped.Text, "is skipped")
	w.contains(skipped.Err.Error(), "is skipped", "points to nothing")
}

func TestAChannelThatFailsCostsOnlyItsOwnTools(t *testing.T) {
	for name, c := range map[string]struct {
		path    string
		channel poppy.Channel
		works   string
	}{"MCP": {"/mcp", poppy.ChannelMCP, "searchProducts"}, "OpenAPI": {"/v1/openapi.json", poppy.ChannelAPI, "mcp_searchProducts"}} {
		t.Run(name, func(t *testing.T) {
			w := newFixture(t, nil)
			w.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: c.path, Times: poppytest.Always, Handler: http.NotFoundHandler()})
			set := w.open(nil, nil)
			if skipped := w.catalog(set).Skipped; len(skipped) != 1 || skipped[0].Channel != c.channel || skipped[0].Err == nil || !strings.Contains(skipped[0].Reason, "404") {
				t.Errorf("skipped %+v", skipped)
			}
			w.succeed(set, c.works, "")
		})
	}
}

func TestListingAsksNoOneToSignIn(t *testing.T) {
	w := newFixture(t, &poppytest.Options{MCP: poppytest.MCPOptions{RequireSignIn: true}})
	var asked int
	var flow signin.Flow
	set := w.open(&poppy.SessionOptions{OnSignIn: func(_ context.Context, r *poppy.SignInRequest) (signin.Flow, error) {
		asked, r.Scopes = asked+1, []string{"orders:read"}
		return flow, nil
	}}, nil)
	skipped := w.catalog(set).Skipped
	if len(skipped) != 1 || asked != 0 {
		t.Fatalf("skipped %+v, and asked %d times", skipped, asked)
	}
	is[*poppy.SignInRequiredError](t, skipped[0].Err)

	for _, name := range []string{"poppy_list_account_tools", "getProfile"} {
		if r := w.call(set, name, ""); r.SignIn == nil {
			t.Errorf("%s: %v", name, r.Err)
		}
	}
	flow = agenttest.Flow(poppytest.Alice)
	w.contains(w.succeed(set, "poppy_list_account_tools", "").Text, "getProfile")
	w.contains(w.succeed(set, "getProfile", "").Text, "alice")
}

func TestASignInBringsTheToolsThatItUnlocks(t *testing.T) {
	w := newFixture(t, nil)
	set := w.open(nil, nil)
	if _, err := w.catalog(set).Find("getProfile"); !errors.Is(err, tools.ErrNoTool) {
		t.Fatalf("signed out: %v", err)
	}
	agenttest.SignIn(t, set.Session())
	w.succeed(set, "getProfile", "")
}

func TestCloseEndsTheMCPSession(t *testing.T) {
	w := newFixture(t, nil)
	set := w.open(nil, nil)
	w.catalog(set)
	before := w.Company.MCPSessions()
	if err := set.Close(); err != nil || before != 1 || len(w.Company.RequestsTo(http.MethodDelete, "/mcp")) != 1 {
		t.Errorf("%d sessions, %v", before, err)
	}
	if err := w.call(set, "searchProducts", "").Err; !errors.Is(err, tools.ErrClosed) {
		t.Errorf("got %v", err)
	}
}
