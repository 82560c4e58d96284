package tools_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A fixture is a Company, and the store that every instance of the agent shares.
type fixture struct {
	agenttest.Fixture
}

func newFixture(t *testing.T, opts *poppytest.Options) *fixture {
	return &fixture{Fixture: agenttest.Start(t, opts)}
}

// user returns Alice on a new instance.
func (w *fixture) user() *poppy.User {
	return w.Instance(func(c *poppy.Config) {
		c.Plugins = []poppy.Plugin{tools.Plugin(nil)}
	}).User("alice")
}

// open returns Alice's tools on a new instance.
func (w *fixture) open(session *poppy.SessionOptions, opts *tools.Options) *tools.Set {
	set := tools.New(agenttest.Open(w, w.user(), w.Company, session), opts)
	w.Cleanup(func() { _ = set.Close() })
	return set
}

func (w *fixture) signedIn(session *poppy.SessionOptions, opts *tools.Options) *tools.Set {
	set := w.open(session, opts)
	agenttest.SignIn(w, set.Session())
	return set
}

type caller interface {
	Call(context.Context, string, json.RawMessage) *tools.Result
}

func (w *fixture) call(c caller, name, args string) *tools.Result {
	return c.Call(w.Context(), name, json.RawMessage(args))
}

func (w *fixture) succeed(c caller, name, args string) *tools.Result {
	w.Helper()
	r := w.call(c, name, args)
	if r.Err != nil || r.Approval != nil {
		w.Fatalf("%s: %v\n%s", name, r.Err, r.Text)
	}
	return r
}

// wait makes a call that has to be left waiting for the User.
func (w *fixture) wait(c caller, name, args string) *poppy.Approval {
	w.Helper()
	r := w.call(c, name, args)
	if r.Approval == nil || !strings.Contains(r.Text, "waiting for the user's approval") || strings.Contains(r.Text, r.Approval.ID) {
		w.Fatalf("%s should wait, with no ID for the model: %v\n%s", name, r.Err, r.Text)
	}
	return r.Approval
}

// approve approves on another instance.
func (w *fixture) approve(a *poppy.Approval) *tools.Result {
	user := w.user()
	done, err := user.Approve(w.Context(), a.ID, nil)
	return tools.Outcome(w.Context(), user, done, err, nil)
}

func (w *fixture) catalog(set *tools.Set) *tools.Catalog {
	w.Helper()
	c, err := set.Catalog(w.Context())
	if err != nil {
		w.Fatal(err)
	}
	return c
}

func (w *fixture) tools(set *tools.Set) []tools.Tool {
	w.Helper()
	offered, err := set.Tools(w.Context())
	if err != nil {
		w.Fatal(err)
	}
	return offered
}

func (w *fixture) contains(text string, parts ...string) {
	w.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			w.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

var anyJSONBody = map[string]any{"requestBody": map[string]any{"content": map[string]any{"application/json": map[string]any{"schema": map[string]any{}}}}}

// route adds an operation that answers with body, and returns how often it has run.
func (w *fixture) route(route poppytest.Route, body string) *atomic.Int32 {
	var runs atomic.Int32
	route.Handler = func(rw http.ResponseWriter, _ *http.Request) {
		runs.Add(1)
		_, _ = io.WriteString(rw, body)
	}
	w.Company.HandleAPI(route)
	return &runs
}

// mcpTool adds a tool that answers with text, and returns how often it has run.
func (w *fixture) mcpTool(tool mcp.Tool, text string) *atomic.Int32 {
	var runs atomic.Int32
	w.Company.HandleMCP(poppytest.MCPTool{Tool: tool, Handler: func(context.Context, *poppytest.Caller, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		runs.Add(1)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
	}})
	return &runs
}

func as[E error](t testing.TB, err error) E {
	t.Helper()
	e, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got %v, want a %T", err, e)
	}
	return e
}

func field(t testing.TB, value json.RawMessage, name string) string {
	t.Helper()
	var members map[string]any
	if err := json.Unmarshal(value, &members); err != nil || members[name] == nil {
		t.Fatalf("no %q in %s", name, value)
	}
	return fmt.Sprint(members[name])
}

var (
	toolName     = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]{0,63}$`)
	argumentName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]{0,63}$`)
)

// checkForVendors holds tools to what the APIs of Anthropic, OpenAI and Gemini demand.
func checkForVendors(t testing.TB, offered []tools.Tool) {
	t.Helper()
	seen := map[string]bool{}
	for _, tool := range offered {
		if !toolName.MatchString(tool.Name) || seen[tool.Name] || tool.Description == "" || len(tool.Description) > 1024 {
			t.Errorf("%q: a bad or repeated name, or a description of %d bytes", tool.Name, len(tool.Description))
		}
		seen[tool.Name] = true
		var top map[string]any
		if err := json.Unmarshal(tool.InputSchema, &top); err != nil || len(tool.InputSchema) > 64<<10 {
			t.Fatalf("%s: %d bytes, %v", tool.Name, len(tool.InputSchema), err)
		}
		properties, ok := top["properties"].(map[string]any)
		if top["type"] != "object" || !ok || top["anyOf"] != nil || top["oneOf"] != nil || top["allOf"] != nil || top["not"] != nil {
			t.Errorf("%s: not a plain object: %s", tool.Name, tool.InputSchema)
		}
		for name := range properties {
			if !argumentName.MatchString(name) {
				t.Errorf("%s has the argument %q", tool.Name, name)
			}
		}
		checkSubschemas(t, tool.Name, top)
	}
}

func checkSubschemas(t testing.TB, tool string, value any) {
	schema, _ := value.(map[string]any)
	if schema["$ref"] != nil || schema["type"] == "array" && schema["items"] == nil {
		t.Errorf("%s has a $ref, or an array without items: %v", tool, schema)
	}
	properties, _ := schema["properties"].(map[string]any)
	for _, property := range properties {
		checkSubschemas(t, tool, property)
	}
	for _, keyword := range []string{"anyOf", "allOf"} {
		list, _ := schema[keyword].([]any)
		for _, part := range list {
			checkSubschemas(t, tool, part)
		}
	}
	if schema["items"] != nil {
		checkSubschemas(t, tool, schema["items"])
	}
}

func is[E error](t testing.TB, err error) {
	t.Helper()
	_ = as[E](t, err)
}
