package ucp_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

func TestOneSignatureServesBothProtocols(t *testing.T) {
	onBoth(t, func(t *testing.T, s setup) {
		for _, version := range []string{august, april} {
			s.config, s.plugin.Versions = withOperator(t), []string{version}
			r := s.start(t)
			agenttest.SignIn(t, r.session, orderScope)
			r.ready() // The store verifies the signature, the digest and the profile's key.
			requests := r.Company.Requests()
			input := requests[len(requests)-1].Header.Values("Signature-Input")
			const covered = `"poppy-session" "authorization" "content-digest" "content-type" "ucp-agent" "idempotency-key"`
			if len(input) != 1 || !strings.Contains(input[0], covered) {
				t.Errorf("Signature-Input: %q", input)
			}
		}
	})
}

func TestEndedSessionIsReplacedAndTheCallResentOnce(t *testing.T) {
	for name, options := range map[string]poppytest.UCPOptions{
		"REST": {NoMCP: true}, "MCP": {NoREST: true}, "MCP inside a 200": {NoREST: true, RefuseInside200: true},
		"MCP inside a stream": {NoREST: true, RefuseInside200: true, EventStreams: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := setup{ucp: options}.start(t)
			sid := r.session.SID()
			r.Company.Inject(poppytest.Fault{Kind: poppytest.EndSession})
			r.ready()
			if r.session.SID() == sid {
				t.Error("the Session was not replaced")
			}

			before := r.Company.Stats().Requests
			r.Company.Inject(poppytest.Fault{Kind: poppytest.EndSession, Times: poppytest.Always})
			_, err := r.CreateCart(t.Context(), ucp.CartRequest{})
			if sent := r.Company.Stats().Requests - before; as[*session.RefusalError](t, err).Code != session.CodeSessionEnded || sent != 2 || !errors.Is(err, operations.ErrNotPerformed) {
				t.Errorf("got %v after %d requests", err, sent)
			}
		})
	}
}

func TestInvalidSessionStops(t *testing.T) {
	const rpc = `{"jsonrpc":"2.0","id":1,"error":{"code":-32000,"message":"No","data":{"code":"invalid_session"}}}`
	for _, c := range []struct {
		transport ucp.Transport
		status    int
		body      string
	}{{ucp.REST, 400, `{"code":"invalid_session"}`}, {ucp.MCP, 400, rpc}, {ucp.MCP, 200, rpc}} {
		r := setup{plugin: ucp.PluginOptions{Prefer: c.transport}}.start(t)
		r.answerWith(c.status, "application/json", c.body)
		if _, err := r.Search(t.Context(), ucp.SearchRequest{}); as[*session.RefusalError](t, err).Code != session.CodeInvalidSession {
			t.Errorf("got %v", err)
		}
	}
}

func TestIdentityIsLinkedThroughOurSignIn(t *testing.T) {
	onBoth(t, func(t *testing.T, s setup) {
		s.session = saysYes()
		r, ctx := s.start(t), t.Context()
		id := ok(r.Complete(ctx, r.ready(), card(cardToken)))(t).Order.ID

		// The challenge names no scope, so the profile's is asked for.
		_, err := r.Order(ctx, id)
		if got := as[*poppy.SignInRequiredError](t, err).Request.Scopes; !slices.Equal(got, []string{orderScope}) || !slices.Equal(got, r.Scopes()) {
			t.Fatalf("asked for %v", got)
		}
		_, err = r.Order(ctx, "order_from_an_email")
		wantError(t, err, nil, "needs the User to sign in")

		// A step-up keeps the scopes already held.
		agenttest.SignIn(t, r.session, "orders:read")
		asking := agenttest.Open(t, r.user, r.Company, &poppy.SessionOptions{OnSignIn: func(context.Context, *poppy.SignInRequest) (signin.Flow, error) {
			return agenttest.Flow(poppytest.Alice), nil
		}})
		order := ok(ok(ucp.Connect(ctx, asking, nil))(t).Order(ctx, id))(t)
		requests := r.Company.Requests()
		if held := requests[len(requests)-1].Caller.Scopes; len(held) != 2 || !strings.Contains(order.Text(), "1 × Copper kettle, at 89.00 EUR each (processing)") {
			t.Fatalf("with %v, got:\n%s", held, order.Text())
		}

		r.Company.ExpireTokens()
		before := r.Company.Stats().Refreshes
		ok(r.Order(ctx, id))(t)
		if r.Company.Stats().Refreshes != before+1 {
			t.Error("an expired token was not refreshed once")
		}

		// With the sign-in gone, shopping goes on signed out.
		r.Company.Disconnect("alice")
		ok(r.Search(ctx, ucp.SearchRequest{}))(t)
		requests = r.Company.Requests()
		if requests[len(requests)-1].Header.Get("Authorization") != "" {
			t.Error("a token was sent after the sign-in had ended")
		}
	})
}

func TestChallengeForAnotherIssuerLeadsNowhere(t *testing.T) {
	r := setup{store: &poppytest.Options{NoIssuer: true}}.start(t)
	r.Company.Network().Handle("other.example", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("another issuer was contacted") }))
	r.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("WWW-Authenticate", `Bearer realm="https://other.example", resource_metadata="https://other.example/metadata"`)
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = w.Write([]byte(`{"messages":[{"type":"error","code":"identity_required","content":"Sign in."}]}`))
	})})
	if _, err := r.Search(t.Context(), ucp.SearchRequest{}); as[*ucp.ProtocolError](t, err).Code != "identity_required" {
		t.Errorf("got %v", err)
	}
}

func TestLostAnswersAreRetriedWithoutASecondCart(t *testing.T) {
	onBoth(t, func(t *testing.T, s setup) {
		synctest.Test(t, func(t *testing.T) {
			r := s.start(t)
			r.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer})
			ok(r.Search(t.Context(), ucp.SearchRequest{}))(t)
			r.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer})
			ok(r.CreateCart(t.Context(), ucp.CartRequest{}))(t)
			if calls := r.made("create_cart"); len(calls) != 2 || calls[0].IdempotencyKey != calls[1].IdempotencyKey || string(calls[0].Answer) != string(calls[1].Answer) {
				t.Errorf("got %+v", calls)
			}

			r.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Times: poppytest.Always})
			_, err := r.CreateCart(t.Context(), ucp.CartRequest{})
			wantError(t, err, operations.ErrOutcomeUnknown, "create_cart at shop.example")
			if _, err = r.Search(t.Context(), ucp.SearchRequest{}); err == nil || errors.Is(err, operations.ErrOutcomeUnknown) {
				t.Errorf("a read got %v", err)
			}
		})
	})
}

func TestRefusalOfAResendLeavesTheWriteInDoubt(t *testing.T) {
	onBothInFakeTime(t, func(t *testing.T, s setup) {
		r := s.start(t)
		r.answerWith(http.StatusBadRequest, "application/json", `{"code":"invalid_request"}`)
		_, err := r.CreateCart(t.Context(), ucp.CartRequest{})
		wantError(t, err, operations.ErrNotPerformed, "invalid_request")

		r.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer})
		r.answerWith(http.StatusBadRequest, "application/json", `{"code":"invalid_request"}`)
		_, err = r.CreateCart(t.Context(), ucp.CartRequest{})
		wantError(t, err, operations.ErrOutcomeUnknown, "invalid_request")
		if errors.Is(err, operations.ErrNotPerformed) {
			t.Error("the error has both outcomes")
		}
	})
}

func TestPoppyOperationInAUCPResponseApprovesNothing(t *testing.T) {
	r := setup{session: &poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) {
		t.Error("the User was asked")
		return poppy.Yes(""), nil
	}}}.start(t)
	r.answerWith(http.StatusForbidden, "application/json",
		`{"error":"approval_required","operation":{"id":"op_1","revision":"1","summary":"Buy","terms":{"a":1},"expires_at":"2099-01-01T00:00:00Z"}}`)
	_, err := r.CreateCart(t.Context(), ucp.CartRequest{})
	if as[*ucp.ProtocolError](t, err).Status != http.StatusForbidden || len(agenttest.All(t, r.user.Ledger(t.Context()))) > 0 {
		t.Errorf("got %v", err)
	}
}

func TestEndpointRedirectsAreNotFollowed(t *testing.T) {
	onBoth(t, func(t *testing.T, s setup) {
		r := s.start(t)
		r.Company.Inject(poppytest.Fault{Kind: poppytest.Redirect})
		_, err := r.Search(t.Context(), ucp.SearchRequest{})
		wantError(t, err, nil, "never followed")
	})
}

func TestUnreadableAnswersNameTheCause(t *testing.T) {
	result := func(s string) string { return `{"jsonrpc":"2.0","id":1,"result":` + s + `}` }
	for _, c := range []struct {
		transport         ucp.Transport
		contentType, body string
		target            error
		words             string
	}{
		{ucp.REST, "text/html", "<html>", ucp.ErrMalformed, "shop.example gave create_cart"},
		{ucp.REST, "application/json", `null`, ucp.ErrMalformed, `lacks its "id"`},
		{ucp.REST, "application/json", `{"id":"c","currency":"EUR","totals":[{"type":"total"}]}`, ucp.ErrMalformed, "a total has no amount"},
		{ucp.REST, "application/json", `{"id":"c","currency":"EUR","totals":[{"amount":19.99}]}`, ucp.ErrMalformed, "cannot be this number"},
		{ucp.REST, "application/json", strings.Repeat(" ", 5000), poppy.ErrTooLarge, "4 KiB"},
		{ucp.MCP, "application/json", `{"jsonrpc":"2.0","id":7,"result":{}}`, ucp.ErrMalformed, "no JSON-RPC response to the request"},
		{ucp.MCP, "application/json", result(`{"content":[{"type":"text","text":"Done!"}]}`), ucp.ErrMalformed, "holds no JSON object"},
		{ucp.MCP, "application/json", result(`{"isError":true,"content":[{"type":"text","text":"Too busy"}]}`), nil, `("Too busy")`},
		{ucp.MCP, "text/event-stream", ": hello\n\n", nil, "ended without an answer"},
		{ucp.MCP, "text/event-stream", strings.Repeat("data: {}\n\n", 500), poppy.ErrTooLarge, "4 KiB"},
	} {
		r := setup{plugin: ucp.PluginOptions{Prefer: c.transport}, config: func(c *poppy.Config) { c.Limits.ResponseBytes = 4096 }}.start(t)
		r.answerWith(http.StatusOK, c.contentType, c.body)
		_, err := r.CreateCart(t.Context(), ucp.CartRequest{})
		wantError(t, err, c.target, c.words)
		wantError(t, err, operations.ErrOutcomeUnknown, "")
	}
}

func TestServerThatInsistsOnTheHandshakeGetsIt(t *testing.T) {
	r := setup{ucp: poppytest.UCPOptions{NoREST: true}}.start(t)
	var handshakes atomic.Int32
	server := mcp.NewServer(&mcp.Implementation{Name: "store", Version: "1"}, &mcp.ServerOptions{
		InitializedHandler: func(context.Context, *mcp.InitializedRequest) { handshakes.Add(1) },
	})
	server.AddTool(&mcp.Tool{Name: "search_catalog", InputSchema: map[string]any{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{StructuredContent: map[string]any{"products": []any{map[string]any{"id": "p1"}}}}, nil
	})
	forget := func() {
		for s := range server.Sessions() {
			_ = s.Close()
		}
	}
	t.Cleanup(forget)
	// The test Network serves a public name from a local address.
	opts := &mcp.StreamableHTTPOptions{DisableLocalhostProtection: true}
	r.Company.Handle("shop.example/api/ucp/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, opts))

	search := func(want int32) {
		t.Helper()
		if page := ok(r.Search(t.Context(), ucp.SearchRequest{}))(t); len(page.Products) != 1 || handshakes.Load() != want {
			t.Fatalf("got %+v after %d handshakes, want %d", page, handshakes.Load(), want)
		}
	}
	search(1)
	search(1)
	forget()
	search(2)
	agenttest.SignIn(t, r.session, orderScope)
	search(3)
}

func TestHandshakeFollowsA400ThatAsksForASession(t *testing.T) {
	r := setup{ucp: poppytest.UCPOptions{NoREST: true}}.start(t)
	r.answerWith(http.StatusBadRequest, "application/json", `{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"Bad Request: Missing session ID"}}`)
	r.ready()
	if requests := r.Company.RequestsTo("POST", "/api/ucp/mcp"); len(requests) != 4 || requests[3].Header.Get("Mcp-Protocol-Version") == "" {
		t.Errorf("%d requests", len(requests))
	}
}
