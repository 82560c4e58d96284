package interop_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// conformanceScenarios are all of the suite's for a client, by the version of MCP, but for
// those of MCP's own OAuth flow, which Poppy's sign-in replaces, and those of extensions.
var conformanceScenarios = map[string][]string{
	"2025-11-25": {"initialize", "tools_call", "elicitation-sep1034-client-defaults", "sse-retry", "json-schema-2020-12-preservation"},
	"2026-07-28": {
		"tools_call", "request-metadata", "sep-2322-client-request-state", "http-standard-headers", "http-custom-headers",
		"http-invalid-tool-headers", "json-schema-ref-no-deref", "json-schema-2020-12-preservation",
	},
}

// A scenario is what the suite tells its client.
type scenario struct {
	ServerURL string
	// ToolCalls, if there are any, are the calls to make.
	ToolCalls []*mcp.CallToolParams
}

type conformanceCheck struct{ ID, Status, ErrorMessage string }

func TestMCPConformance_ClientScenarios(t *testing.T) {
	for version, names := range conformanceScenarios {
		for _, name := range names {
			t.Run(version+"/"+name, func(t *testing.T) {
				t.Parallel()
				passed := 0
				for _, check := range runScenario(t, version, name) {
					switch check.Status {
					case "SUCCESS":
						passed++
					case "FAILURE", "WARNING":
						t.Errorf("%+v", check)
					}
				}
				if passed == 0 {
					t.Error("no check passed")
				}
				t.Logf("%d checks passed", passed)
			})
		}
	}
}

// runScenario has the suite start a server, plays the client there, and returns the suite's verdicts.
func runScenario(t *testing.T, version, name string) (checks []conformanceCheck) {
	node := testenv.Node(t, newerNode)
	suite := filepath.Join(testenv.NodeModules(t), "@modelcontextprotocol", "conformance", "dist", "index.js")
	asked, played := make(chan scenario, 1), make(chan struct{})
	relay := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var s scenario
		if err := json.NewDecoder(r.Body).Decode(&s); err != nil {
			t.Error(err)
		}
		asked <- s
		select {
		case <-played:
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(relay.Close)

	results := t.TempDir()
	cmd := exec.CommandContext(t.Context(), node, "--import=./loopback.mjs", suite, "client", "--scenario", name, "--spec-version", version,
		"--command", "node conformance-relay.mjs "+relay.URL, "--timeout", "300000", "--output-dir", results)
	ended := make(chan []byte, 1)
	go func() {
		output, _ := cmd.CombinedOutput() // The checks tell more than its status.
		ended <- output
	}()
	select {
	case s := <-asked:
		playClient(t, s)
		close(played)
	case output := <-ended:
		t.Fatalf("the suite started no client:\n%s", output)
	}
	output := <-ended
	files, _ := filepath.Glob(filepath.Join(results, "*", "checks.json"))
	if len(files) != 1 {
		t.Fatalf("the suite saved no checks:\n%s", output)
	}
	data, err := os.ReadFile(files[0])
	noError(t, err)
	noError(t, json.Unmarshal(data, &checks))
	return checks
}

// playClient puts the scenario's server at a Company, and uses all that it offers.
func playClient(t *testing.T, s scenario) {
	ctx, co := t.Context(), poppytest.Start(t, nil)
	server, err := url.Parse(strings.Replace(s.ServerURL, "localhost", "127.0.0.1", 1))
	noError(t, err)
	co.Handle(co.MCPURL(), &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL, r.Out.Host = server, "" },
		Transport: &http.Transport{DisableKeepAlives: true}, ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelError),
	})
	alice := agenttest.New(t, co, func(c *poppy.Config) { c.Plugins = []poppy.Plugin{mcpclient.Plugin(nil)} }).User("alice")
	c, err := mcpclient.Connect(ctx, agenttest.Open(t, alice, co, nil), &mcpclient.Options{ElicitationHandler: acceptForm})
	noError(t, err)
	defer func() { _ = c.Close() }()

	offers := c.InitializeResult().Capabilities
	if offers.Tools != nil {
		tools := agenttest.All(t, c.Tools(ctx, nil))
		if s.ToolCalls == nil {
			s.ToolCalls = callsOf(tools)
		}
	}
	for _, call := range s.ToolCalls {
		if _, err := c.CallTool(ctx, call); err != nil {
			t.Errorf("calling %s: %v", call.Name, err)
		}
	}
	if offers.Resources != nil {
		for _, resource := range agenttest.All(t, c.Resources(ctx, nil)) {
			_, err := c.ReadResource(ctx, &mcp.ReadResourceParams{URI: resource.URI})
			noError(t, err)
		}
	}
	if offers.Prompts != nil {
		for _, prompt := range agenttest.All(t, c.Prompts(ctx, nil)) {
			_, err := c.GetPrompt(ctx, &mcp.GetPromptParams{Name: prompt.Name})
			noError(t, err)
		}
	}
}

// callsOf returns a call of each tool, with a value for each argument that it requires.
func callsOf(tools []*mcp.Tool) (calls []*mcp.CallToolParams) {
	echo := map[string]any{} // One scenario wants a tool's schema sent back through another.
	for _, tool := range tools {
		switch tool.Name {
		case "json_schema_2020_12_tool":
			echo["schema"] = tool.InputSchema
		case "lookup_user": // Its server only lists it.
		case "json_schema_echo":
			calls = append(calls, &mcp.CallToolParams{Name: tool.Name, Arguments: echo})
		default:
			calls = append(calls, &mcp.CallToolParams{Name: tool.Name, Arguments: requiredValues(tool.InputSchema)})
		}
	}
	return calls
}

func acceptForm(_ context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
	return &mcp.ElicitResult{Action: "accept", Content: requiredValues(req.Params.RequestedSchema)}, nil
}

func requiredValues(schema any) map[string]any {
	var object struct {
		Required   []string
		Properties map[string]struct{ Type any }
	}
	data, _ := json.Marshal(schema)
	_ = json.Unmarshal(data, &object) // It fills in what it can.
	samples := map[string]any{"string": "kettle", "boolean": true, "integer": 2, "number": 2}
	values := map[string]any{}
	for _, name := range object.Required {
		values[name] = samples[fmt.Sprint(object.Properties[name].Type)]
	}
	return values
}
