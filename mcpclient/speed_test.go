package mcpclient_test

import (
	"context"
	"crypto"
	"encoding/json"
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/bench"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/session"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// signing adds a Session JWT to each request, and nothing else.
type signing struct {
	signer *session.Signer
	next   http.RoundTripper
}

func (s signing) RoundTrip(req *http.Request) (*http.Response, error) {
	if err := s.signer.Sign(req, nil); err != nil {
		return nil, err
	}
	return s.next.RoundTrip(req)
}

// toolCalls returns one call through a Client, and the same through the SDK
// alone. The server verifies nothing, so that it hides little of their difference.
func toolCalls(tb testing.TB, opts mcp.StreamableHTTPOptions) (ours, bare func()) {
	server := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil)
	server.AddTool(&mcp.Tool{Name: "search", InputSchema: args{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		const found = `{"products":[{"sku":"kettle-1","name":"Copper kettle","price":"49.00 EUR"}]}`
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: found}}, StructuredContent: json.RawMessage(found)}, nil
	})
	opts.DisableLocalhostProtection = true
	co := poppytest.Start(tb, &poppytest.Options{MaxLog: -1})
	co.Handle(co.MCPURL(), mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &opts))

	c := must(mcpclient.Connect(tb.Context(), agenttest.Open(tb, agenttest.New(tb, co).User("alice"), co, nil), nil))
	identity := must(session.NewIdentity(session.IdentityConfig{ClientID: agenttest.ClientID, Keys: []crypto.Signer{agenttest.Key()}}))
	signer := must(must(identity.Delegate(tb.Context(), session.NewID(), nil)).Signer(session.Claims{
		Audience: co.Identifier(), SID: session.NewID(), Version: "1.0", Extensions: `"operations";v="3"`,
	}))
	sdk := mcp.NewClient(&mcp.Implementation{Name: "poppy-go", Version: "(devel)"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
	cs := must(sdk.Connect(tb.Context(), &mcp.StreamableClientTransport{
		Endpoint: co.MCPURL(), HTTPClient: &http.Client{Transport: signing{signer, co.Client().Transport}}, DisableStandaloneSSE: true,
	}, nil))
	tb.Cleanup(func() { _, _ = c.Close(), cs.Close() })

	params := &mcp.CallToolParams{Name: "search", Arguments: args{"q": "kettle"}}
	return func() { must(c.CallTool(tb.Context(), params)) }, func() { must(cs.CallTool(tb.Context(), params)) }
}

var answerForms = map[string]mcp.StreamableHTTPOptions{
	"2025-11-25/events": {},
	"2025-11-25/JSON":   {JSONResponse: true},
	"2026-07-28/events": {Stateless: true},
	"2026-07-28/JSON":   {Stateless: true, JSONResponse: true},
}

func BenchmarkToolCall(b *testing.B) {
	for name, opts := range answerForms {
		b.Run(name, func(b *testing.B) {
			ours, bare := toolCalls(b, opts)
			bench.Compare(b, ours, bare)
		})
	}
}

func TestAToolCallAllocatesLittleMoreThanTheSDKAlone(t *testing.T) {
	if testenv.Race {
		t.Skip("the race detector changes allocation counts")
	}
	for name, opts := range answerForms {
		ours, bare := toolCalls(t, opts)
		if extra := testing.AllocsPerRun(100, ours) - testing.AllocsPerRun(100, bare); extra > 80 {
			t.Errorf("%s: %v more allocations", name, extra)
		}
	}
}
