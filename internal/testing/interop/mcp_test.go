package interop_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os/exec"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// serveTypeScriptMCP puts mcpserver.mjs at co's MCP endpoint, behind co's verification.
func serveTypeScriptMCP(t *testing.T, co *poppytest.Company, answers string) {
	node := testenv.Program(t, "node")
	testenv.NodeModules(t)
	cmd := exec.CommandContext(t.Context(), node, "mcpserver.mjs", answers)
	cmd.Stderr = t.Output()
	_, inErr := cmd.StdinPipe() // It ends with this process, however that ends.
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	var port string
	if _, err := fmt.Fscanln(out, &port); err != nil {
		t.Fatalf("the server did not start: %v", err)
	}

	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:" + port})
	proxy.Transport, proxy.ErrorLog = &http.Transport{DisableKeepAlives: true}, slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	co.Handle(co.MCPURL(), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if poppytest.RequireScopes(w, r, "orders:write") {
			proxy.ServeHTTP(w, r)
		}
	}))
}

func TestMCPWithTheTypeScriptSDK(t *testing.T) {
	for answers, version := range map[string]string{"events": "2025-11-25", "json": "2025-06-18"} {
		t.Run(answers, func(t *testing.T) {
			ctx, co := t.Context(), poppytest.Start(t, nil)
			serveTypeScriptMCP(t, co, answers)
			alice := agenttest.New(t, co, func(c *poppy.Config) { c.Plugins = []poppy.Plugin{mcpclient.Plugin(nil)} }).User("alice")
			s := agenttest.Open(t, alice, co, nil)
			opts := &mcpclient.Options{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"row": "F"}}, nil
			}}
			if answers == "json" {
				opts.ProtocolVersion = version
			}
			_, err := mcpclient.Connect(ctx, s, opts)
			if _, ok := errors.AsType[*poppy.SignInRequiredError](err); !ok {
				t.Fatalf("connecting signed out: %v", err)
			}
			agenttest.SignIn(t, s)
			c, err := mcpclient.Connect(ctx, s, opts)
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = c.Close() }()
			if tools := agenttest.All(t, c.Tools(ctx, nil)); len(tools) != 4 || c.InitializeResult().ProtocolVersion != version {
				t.Errorf("%d tools in version %s", len(tools), c.InitializeResult().ProtocolVersion)
			}

			type answer struct {
				Seats, Bookings int
				Row             string
			}
			if got, err := mcpclient.Call[answer](ctx, c, "ask", nil); err != nil || got.Row != "F" {
				t.Errorf("elicitation: %+v, %v", got, err)
			}
			_, err = mcpclient.Call[answer](ctx, c, "book", map[string]int{"seats": 2})
			terms, ok := errors.AsType[*poppy.ApprovalRequiredError](err)
			if !ok || string(terms.Approval.Terms) != `{"seats":2}` {
				t.Fatalf("booking: %v", err)
			}
			co.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true})
			approved, err := alice.Approve(ctx, terms.Approval.ID, nil)
			if err != nil || co.Stats().Faults != 1 {
				t.Fatalf("approving: %v", err)
			}
			result, _ := mcpclient.ReadResponse(approved.Response)
			if got, err := mcpclient.Decode[answer](result); err != nil || got.Seats != 2 {
				t.Errorf("booked %+v: %v", got, err)
			}

			if _, err := mcpclient.Call[answer](ctx, c, "forget", nil); err != nil {
				t.Fatal(err)
			}
			if got, err := mcpclient.Call[answer](ctx, c, "count", nil); err != nil || got.Bookings != 1 {
				t.Errorf("after the MCP session expired: %+v, %v", got, err)
			}
		})
	}
}
