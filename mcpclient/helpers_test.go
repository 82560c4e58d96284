package mcpclient_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type args = map[string]any

// servers are the kinds of server that differ on the wire.
var servers = map[string]poppytest.MCPOptions{
	"2025-06-18":           {ProtocolVersion: "2025-06-18"},
	"2025-11-25 with JSON": {JSON: true},
	"2026-07-28":           {Stateless: true},
}

// A fixture is one User at one Company, on fake time.
type fixture struct {
	agenttest.Fixture
	user *poppy.User
	s    *poppy.Session
}

// withFixture runs test in a bubble, which also fails it if a goroutine is left.
func withFixture(t *testing.T, server poppytest.MCPOptions, test func(*fixture), edits ...func(*poppy.Config)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		test(newFixture(t, &poppytest.Options{InMemory: true, MCP: server}, edits...))
	})
}

func newFixture(t *testing.T, opts *poppytest.Options, edits ...func(*poppy.Config)) *fixture {
	w := &fixture{Fixture: agenttest.Start(t, opts)}
	w.user = w.instance(edits...)
	w.open(nil)
	return w
}

func atEachServer(t *testing.T, test func(*fixture), edits ...func(*poppy.Config)) {
	for name, server := range servers {
		t.Run(name, func(t *testing.T) { withFixture(t, server, test, edits...) })
	}
}

// instance returns the User at a new Agent.
func (w *fixture) instance(edits ...func(*poppy.Config)) *poppy.User {
	plugin := func(c *poppy.Config) { c.Plugins = []poppy.Plugin{mcpclient.Plugin(nil)} }
	return w.Instance(append([]func(*poppy.Config){plugin}, edits...)...).User("alice")
}

func (w *fixture) open(opts *poppy.SessionOptions) {
	w.s = agenttest.Open(w.T, w.user, w.Company, opts)
}
func (w *fixture) signIn() { agenttest.SignIn(w.T, w.s) }

func (w *fixture) connect(opts *mcpclient.Options) *mcpclient.Client {
	w.Helper()
	c, err := mcpclient.Connect(w.Context(), w.s, opts)
	if err != nil {
		w.Fatal(err)
	}
	w.Cleanup(func() { _ = c.Close() })
	return c
}

func (w *fixture) try(c *mcpclient.Client, name string, arguments any) (*mcp.CallToolResult, error) {
	return c.CallTool(w.Context(), &mcp.CallToolParams{Name: name, Arguments: arguments})
}

// call returns the text of a tool's result, and fails the test unless it worked.
func (w *fixture) call(c *mcpclient.Client, name string, arguments any) string {
	w.Helper()
	result, err := w.try(c, name, arguments)
	if err != nil || result.IsError {
		w.Fatalf("calling %s: %v %s", name, err, mcpclient.Text(result))
	}
	return mcpclient.Text(result)
}

func (w *fixture) toolNames(c *mcpclient.Client) (names []string) {
	w.Helper()
	for _, tool := range agenttest.All(w.T, c.Tools(w.Context(), nil)) {
		names = append(names, tool.Name)
	}
	return names
}

// sent returns the requests to the MCP server with a JSON-RPC or an HTTP method.
func (w *fixture) sent(method string) (found []poppytest.Request) {
	for _, r := range w.Company.Requests() {
		var message struct{ Method string }
		_ = json.Unmarshal(r.Body, &message)
		if r.URL.String() == w.Company.MCPURL() && (message.Method == method || r.Method == method) {
			found = append(found, r)
		}
	}
	return found
}

// answerNext has write answer the next POSTs in the server's place. id is the call's, as JSON.
func (w *fixture) answerNext(times int, write func(rw http.ResponseWriter, id string)) {
	w.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Method: http.MethodPost, Path: "/mcp", Times: times, Handler: http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var message struct{ ID json.RawMessage }
		body, _ := io.ReadAll(r.Body)
		_ = json.Unmarshal(body, &message)
		write(rw, string(message.ID))
	})})
}

func result(text string) func(http.ResponseWriter, string) {
	return func(rw http.ResponseWriter, id string) {
		rw.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(rw, `{"jsonrpc":"2.0","id":%s,"result":%s}`, id, text)
	}
}

// blocking adds a tool, "wait", that runs until release is closed.
func (w *fixture) blocking() (release chan struct{}) {
	release = make(chan struct{})
	w.Company.HandleMCP(poppytest.MCPTool{Tool: mcp.Tool{Name: "wait"}, Handler: func(ctx context.Context, _ *poppytest.Caller, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		select {
		case <-release:
		case <-ctx.Done():
		}
		return &mcp.CallToolResult{}, nil
	}})
	return release
}

// begin starts a call, and returns once it can go no further.
func (w *fixture) begin(ctx context.Context, c *mcpclient.Client, name string) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := c.CallTool(ctx, &mcp.CallToolParams{Name: name})
		done <- err
	}()
	synctest.Wait()
	return done
}

// outcomeOf returns what err says of a write. It panics if that is not one thing.
func outcomeOf(err error) operations.Outcome {
	switch no, unknown := errors.Is(err, operations.ErrNotPerformed), errors.Is(err, operations.ErrOutcomeUnknown); {
	case err == nil:
		return operations.Performed
	case no == unknown:
		panic(fmt.Sprintf("not performed: %v, unknown: %v: %v", no, unknown, err))
	case no:
		return operations.NotPerformed
	}
	return operations.Unknown
}

func rpcError(status int, code int64) func(http.ResponseWriter, string) {
	return func(rw http.ResponseWriter, id string) {
		rw.Header().Set("Content-Type", "application/json")
		rw.WriteHeader(status)
		fmt.Fprintf(rw, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":"no\u001b[2J\nway"}}`, id, code)
	}
}
