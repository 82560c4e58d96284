package mcpclient_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/goleak"

	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

var listening = &mcpclient.Options{ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) {}}

func plain(status int, contentType, body string) func(http.ResponseWriter, string) {
	return func(rw http.ResponseWriter, id string) {
		rw.Header().Set("Content-Type", contentType)
		rw.Header().Set("Location", "/mcp")
		rw.WriteHeader(status)
		_, _ = io.WriteString(rw, strings.ReplaceAll(body, "$ID", id))
	}
}

func events(body string) func(http.ResponseWriter, string) {
	return plain(http.StatusOK, "text/event-stream", body)
}

func TestToolsWorkWhateverBecomesOfTheGETStream(t *testing.T) {
	for name, mode := range map[string]poppytest.MCPStream{
		"no headers": poppytest.StreamSilent, "keep-alives with no ID": poppytest.StreamKeepAlives,
		"405 on a reconnect": poppytest.StreamOnce, "405": poppytest.StreamRefused,
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, poppytest.MCPOptions{Stream: mode}, func(w *fixture) {
				w.call(w.connect(nil), "getCart", nil)
				if len(w.sent(http.MethodGet)) != 0 {
					w.Error("a stream was opened for no handler")
				}
				start := time.Now()
				c := w.connect(listening)
				if waited := time.Since(start); waited > time.Second {
					w.Errorf("connecting took %v", waited)
				}
				for range 3 {
					w.toolNames(c)
					w.call(c, "getCart", nil)
					time.Sleep(3 * time.Minute)
				}
				if streams := len(w.sent(http.MethodGet)); streams == 0 || streams > 6 || len(w.sent("initialize")) != 2 {
					w.Errorf("%d streams and %d handshakes", streams, len(w.sent("initialize")))
				}
			})
		})
	}
}

func TestABadAnswerFailsOneCallTrulyAndNoOther(t *testing.T) {
	const html, json = "text/html", "application/json"
	cases := map[string]struct {
		answer  func(http.ResponseWriter, string)
		outcome operations.Outcome
		says    string
	}{
		"401":                    {plain(401, html, "<p>Who?"), operations.NotPerformed, "401"},
		"403":                    {plain(403, html, "<p>Blocked"), operations.NotPerformed, "403"},
		"413":                    {plain(413, json, "{}"), operations.NotPerformed, "413"},
		"307":                    {plain(307, html, ""), operations.NotPerformed, "307"},
		"303":                    {plain(303, html, ""), operations.Unknown, "303"},
		"500":                    {plain(500, html, "oops"), operations.Unknown, "500"},
		"501":                    {plain(501, html, ""), operations.Unknown, "501"},
		"503":                    {plain(503, html, ""), operations.Unknown, "503"},
		"202":                    {plain(202, json, ""), operations.Unknown, "not a JSON-RPC response"},
		"a web page":             {plain(200, html, "<p>Welcome"), operations.Unknown, "text/html"},
		"broken JSON":            {plain(200, json, `{"jsonrpc":`), operations.Unknown, "not a JSON-RPC response"},
		"another call's answer":  {plain(200, json, `{"jsonrpc":"2.0","id":999,"result":{}}`), operations.Unknown, "not a JSON-RPC response"},
		"a null result":          {result("null"), operations.Unknown, "no result"},
		"an odd isError":         {result(`{"isError":"yes"}`), operations.Unknown, "isError"},
		"an empty stream":        {events(": hello\n\n"), operations.Unknown, "without an answer"},
		"a broken event":         {events("data: {\n\n"), operations.Unknown, "not a JSON-RPC message"},
		"an unfinished event":    {events(`data: {"jsonrpc":"2.0","id":$ID,"result":{}}`), operations.Unknown, "without an answer"},
		"an unknown tool":        {rpcError(200, jsonrpc.CodeInvalidParams), operations.NotPerformed, "way"},
		"an internal error":      {rpcError(200, jsonrpc.CodeInternalError), operations.Unknown, "way"},
		"an error under a 400":   {rpcError(400, jsonrpc.CodeInternalError), operations.NotPerformed, "400"},
		"the SDK's closing code": {rpcError(200, -32003), operations.Unknown, "way"},
	}
	atEachServer(t, func(w *fixture) {
		release := w.blocking()
		c := w.connect(nil)
		other := w.begin(w.Context(), c, "wait")
		for name, tc := range cases {
			before := len(w.sent(http.MethodPost))
			w.answerNext(1, tc.answer)
			_, err := w.try(c, "addToCart", nil)
			if outcomeOf(err) != tc.outcome || !strings.Contains(err.Error(), tc.says) || !strings.Contains(err.Error(), `"addToCart" at shop.example`) ||
				strings.ContainsAny(err.Error(), "\x1b\n") {
				w.Errorf("%s: %s: %q", name, outcomeOf(err), err)
			}
			w.call(c, "getCart", nil)
			if len(w.sent(http.MethodPost)) != before+2 {
				w.Errorf("%s: the call was repeated, or the connection lost", name)
			}
		}
		close(release)
		if err := <-other; err != nil {
			w.Errorf("the call in flight: %v", err)
		}
	})
}

func TestTheServersErrorsKeepTheirTypes(t *testing.T) {
	atEachServer(t, func(w *fixture) {
		c := w.connect(nil)
		_, err := w.try(c, "noSuchTool", nil)
		if refusal, ok := errors.AsType[*jsonrpc.Error](err); !ok || refusal.Code != jsonrpc.CodeInvalidParams || outcomeOf(err) != operations.NotPerformed {
			w.Errorf("an unknown tool: %v", err)
		}
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Unavailable, Duration: time.Minute})
		_, err = w.try(c, "getCart", nil)
		if status, ok := errors.AsType[*poppy.StatusError](err); !ok || status.Status != http.StatusServiceUnavailable || status.RetryAfter != time.Minute {
			w.Errorf("a 503: %v", err)
		}
	})
}

func TestOddButSoundAnswersAreRead(t *testing.T) {
	const answer = `{"jsonrpc":"2.0","id":$ID,"result":{"content":[{"type":"text","text":"ok"}]}}`
	withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
		c := w.connect(nil)
		for _, write := range []func(http.ResponseWriter, string){
			events("\xef\xbb\xbfdata:" + answer + "\r\r"),
			events("event: ping\ndata: hello\n\ndata: " + strings.Replace(answer, ",", ",\r\ndata: ", 1) + "\r\n\r\n"),
			events(`data: {"jsonrpc":"2.0","id":999,"result":{}}` + "\n\ndata: " + answer + "\n\n"),
			plain(200, "text/plain", answer),
			func(rw http.ResponseWriter, id string) {
				rw.Header().Set("Mcp-Session-Id", "another")
				plain(200, "Application/JSON; charset=utf-8", answer)(rw, id)
			},
		} {
			w.answerNext(1, write)
			if w.call(c, "getCart", nil) != "ok" {
				w.Error("the answer was misread")
			}
		}
	})
}

func TestACallThatMayHaveRunIsNeverRepeatedButAReadIs(t *testing.T) {
	atEachServer(t, func(w *fixture) {
		c := w.connect(nil)
		w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer})
		_, lost := w.try(c, "getCart", nil)
		w.Company.CutMCPAnswer(20)
		_, cut := w.try(c, "getCart", nil)
		if outcomeOf(lost) != operations.Unknown || outcomeOf(cut) != operations.Unknown || len(w.sent("tools/call")) != 2 {
			w.Errorf("%d calls: %v; %v", len(w.sent("tools/call")), lost, cut)
		}

		start := time.Now()
		w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer}, poppytest.Fault{Kind: poppytest.Unavailable, Duration: 9 * time.Second})
		if _, err := c.ListTools(w.Context(), nil); err != nil || time.Since(start) < 9*time.Second {
			w.Errorf("listing, after %v: %v", time.Since(start), err)
		}
	})
}

func TestAForgottenSessionIsReplacedOnlyOnceForACall(t *testing.T) {
	withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
		c := w.connect(nil)
		w.answerNext(1, plain(400, "application/json", `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"No valid session ID"}}`))
		w.call(c, "getCart", nil)

		forgets := poppytest.Fault{Kind: poppytest.Replace, Method: http.MethodPost, Handler: http.NotFoundHandler()}
		w.Company.Inject(forgets)
		forgets.Skip = 2 // the handshake
		w.Company.Inject(forgets)
		if _, err := w.try(c, "getCart", nil); outcomeOf(err) != operations.NotPerformed || len(w.sent("tools/call")) != 4 {
			w.Errorf("after %d calls: %v", len(w.sent("tools/call")), err)
		}
		w.call(c, "getCart", nil)
	})
}

func TestAFailedReconnectionIsNotPerformedAndIsTriedAgain(t *testing.T) {
	withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
		c := w.connect(nil)
		w.signIn()
		w.Company.Inject(poppytest.Fault{Kind: poppytest.HangUp, Times: poppytest.Always})
		if _, err := w.try(c, "getCart", nil); outcomeOf(err) != operations.NotPerformed {
			w.Errorf("got %v", err)
		}
		w.Company.ClearFaults()
		w.call(c, "getCart", nil)
	})
}

func TestABrokenAnswerIsResumedFromItsLastEvent(t *testing.T) {
	withFixture(t, poppytest.MCPOptions{Resumable: true}, func(w *fixture) {
		w.Company.HandleMCP(poppytest.MCPTool{Tool: mcp.Tool{Name: "slow"}, Handler: func(_ context.Context, _ *poppytest.Caller, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			req.Extra.CloseSSEStream(mcp.CloseSSEStreamArgs{RetryAfter: 7 * time.Second})
			time.Sleep(time.Second)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "done"}}}, nil
		}})
		c, start := w.connect(nil), time.Now()
		if text := w.call(c, "slow", nil); text != "done" || time.Since(start) < 7*time.Second {
			w.Errorf("got %q after %v", text, time.Since(start))
		}
		w.Company.CutMCPAnswer(120)
		w.call(c, "searchProducts", nil)
		if len(w.sent("tools/call")) != 2 || len(w.sent(http.MethodGet)) != 2 {
			w.Errorf("%d calls and %d resumptions", len(w.sent("tools/call")), len(w.sent(http.MethodGet)))
		}

		w.Company.Reconfigure(func(o *poppytest.Options) { o.MCP.Stream = poppytest.StreamKeepAlives })
		if _, err := w.try(c, "slow", nil); outcomeOf(err) != operations.Unknown || len(w.sent(http.MethodGet)) != 5 {
			w.Errorf("after %d resumptions: %v", len(w.sent(http.MethodGet)), err)
		}
	})
}

func TestEndlessRequestsForInputAreBounded(t *testing.T) {
	withFixture(t, poppytest.MCPOptions{Stateless: true}, func(w *fixture) {
		c := w.connect(nil)
		w.answerNext(poppytest.Always, result(`{"resultType":"input_required","requestState":"again"}`))
		if _, err := w.try(c, "getCart", nil); outcomeOf(err) != operations.Unknown || len(w.sent("tools/call")) != 10 {
			w.Errorf("after %d rounds: %v", len(w.sent("tools/call")), err)
		}

		// A refusal of the second round does not undo the first.
		w.Company.ClearFaults()
		w.answerNext(1, result(`{"resultType":"input_required","requestState":"again"}`))
		w.answerNext(1, plain(http.StatusForbidden, "text/plain", ""))
		if _, err := w.try(c, "getCart", nil); outcomeOf(err) != operations.Unknown {
			w.Errorf("got %v", err)
		}
	})
}

func TestTheSDKsOwnPagingIsBounded(t *testing.T) {
	withFixture(t, poppytest.MCPOptions{Stateless: true}, func(w *fixture) {
		c := w.connect(nil)
		w.answerNext(1, rpcError(http.StatusBadRequest, mcp.CodeHeaderMismatch))
		w.answerNext(poppytest.Always, result(`{"tools":[],"nextCursor":"more"}`))
		if _, err := w.try(c, "getCart", nil); outcomeOf(err) != operations.NotPerformed || !errors.Is(err, poppy.ErrTooLarge) {
			w.Errorf("after %d pages: %v", len(w.sent("tools/list")), err)
		}
	})
}

func TestAnswersPastTheirLimitsGetAClearErrorAndNoReconnection(t *testing.T) {
	endless := func(status int, contentType, start, again string) func(http.ResponseWriter, string) {
		return func(rw http.ResponseWriter, id string) {
			plain(status, contentType, start)(rw, id)
			for chunk := []byte(strings.Repeat(again, 1000)); ; {
				if _, err := rw.Write(chunk); err != nil {
					return
				}
			}
		}
	}
	progress := `data: {"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":1,"progress":1}}` + "\n\n"
	withFixture(t, poppytest.MCPOptions{Resumable: true}, func(w *fixture) {
		c := w.connect(nil)
		for _, tc := range []struct {
			answer func(http.ResponseWriter, string)
			says   string
		}{
			{endless(200, "application/json", `{"result":"`, "x"), "response is over the size limit of 64 KiB"},
			{endless(200, "text/event-stream", "id: 1\n\ndata: ", "x"), "stream is over the size limit of 16 KiB"},
			{endless(200, "text/event-stream", "id: 1\n\n", "data: x\n"), "stream is over the size limit of 16 KiB"},
			{endless(200, "text/event-stream", "id: 1\n\n", progress), "response is over the size limit of 64 KiB"},
		} {
			w.answerNext(2, tc.answer)
			_, called := w.try(c, "getCart", nil)
			_, listed := c.ListTools(w.Context(), nil)
			if outcomeOf(called) != operations.Unknown || !errors.Is(listed, poppy.ErrTooLarge) || !strings.Contains(called.Error(), tc.says) {
				w.Errorf("got %v; %v", called, listed)
			}
		}
		w.answerNext(1, endless(500, "application/json", "", "x"))
		_, err := w.try(c, "getCart", nil)
		if status, ok := errors.AsType[*poppy.StatusError](err); !ok || status.Body != nil {
			w.Errorf("an endless error: %v", err)
		}
		if _, err := w.try(c, "getCart", args{"q": strings.Repeat("x", 9000)}); outcomeOf(err) != operations.NotPerformed || !errors.Is(err, poppy.ErrTooLarge) {
			w.Errorf("a long request: %v", err)
		}

		w.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Method: http.MethodGet, Times: poppytest.Always, Handler: http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) {
			endless(200, "text/event-stream", "id: 1\n\ndata: ", "x")(rw, "")
		})})
		listener := w.connect(listening)
		time.Sleep(10 * time.Minute)
		w.call(c, "getCart", nil)
		w.call(listener, "getCart", nil)
		if len(w.sent(http.MethodGet)) != 1 || len(w.sent("initialize")) != 2 {
			w.Errorf("%d streams and %d handshakes", len(w.sent(http.MethodGet)), len(w.sent("initialize")))
		}
	}, func(c *poppy.Config) {
		c.Limits = poppy.Limits{ResponseBytes: 64 << 10, EventBytes: 16 << 10, RequestBytes: 8 << 10}
	})
}

func TestCancellingEndsACallAndItsHandler(t *testing.T) {
	for _, server := range []poppytest.MCPOptions{{}, {Stateless: true}} {
		withFixture(t, server, func(w *fixture) {
			asking := false
			c := w.connect(&mcpclient.Options{ElicitationHandler: func(ctx context.Context, _ *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				asking = true
				<-ctx.Done()
				asking = false
				return nil, ctx.Err()
			}})
			ctx, cancel := context.WithCancel(w.Context())
			done := w.begin(ctx, c, "askGiftNote")
			asked := asking
			cancel()
			err := <-done
			synctest.Wait()
			if !errors.Is(err, context.Canceled) || outcomeOf(err) != operations.Unknown || !asked || asking {
				w.Errorf("asked %v, still asking %v: %v", asked, asking, err)
			}
			if err := <-w.begin(ctx, c, "getCart"); !errors.Is(err, context.Canceled) || outcomeOf(err) != operations.NotPerformed {
				w.Errorf("a call that was cancelled before it began: %v", err)
			}
			w.call(c, "getCart", nil)
		})
	}
}

func TestTheServerHearsOnceOfEachAbandonedCall(t *testing.T) {
	withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
		w.blocking()
		c := w.connect(nil)
		ctx, cancel := context.WithCancel(w.Context())
		first, second := w.begin(ctx, c, "wait"), w.begin(w.Context(), c, "wait")
		cancel()
		<-first
		synctest.Wait()
		start := time.Now()
		_ = c.Close()
		<-second
		if n := len(w.sent("notifications/cancelled")); n != 2 || time.Since(start) > 0 {
			w.Errorf("%d notices, and closing took %v", n, time.Since(start))
		}
	})
}

func TestClosingEndsCallsAndDoesNotWaitForAStuckServer(t *testing.T) {
	atEachServer(t, func(w *fixture) {
		w.blocking()
		c := w.connect(&mcpclient.Options{ElicitationHandler: func(ctx context.Context, _ *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}})
		calls := []<-chan error{w.begin(w.Context(), c, "wait"), w.begin(w.Context(), c, "askGiftNote")}
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, Duration: time.Hour, Times: poppytest.Always})
		start := time.Now()
		_, _ = c.Close(), c.Close()
		if time.Since(start) > 3*time.Second {
			w.Errorf("closing took %v", time.Since(start))
		}
		for _, done := range calls {
			if err := <-done; !errors.Is(err, mcp.ErrConnectionClosed) || outcomeOf(err) != operations.Unknown {
				w.Errorf("a call in flight: %v", err)
			}
		}
		if _, err := w.try(c, "getCart", nil); !errors.Is(err, mcp.ErrConnectionClosed) || outcomeOf(err) != operations.NotPerformed {
			w.Errorf("a later call: %v", err)
		}
	})
}

func TestCancellingAndClosingLeaveNoGoroutine(t *testing.T) {
	for name, server := range servers {
		t.Run(name, func(t *testing.T) {
			w := newFixture(t, &poppytest.Options{MCP: server})
			running := make(chan struct{}, 1)
			w.Company.HandleMCP(poppytest.MCPTool{Tool: mcp.Tool{Name: "wait"}, Handler: func(ctx context.Context, _ *poppytest.Caller, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				running <- struct{}{}
				<-ctx.Done()
				return nil, ctx.Err()
			}})
			w.call(w.connect(nil), "getCart", nil) // The pool's connection is the Agent's.
			defer goleak.VerifyNone(t, goleak.IgnoreCurrent())

			c := w.connect(listening)
			ctx, cancel := context.WithCancel(t.Context())
			go func() { <-running; cancel() }()
			if _, err := c.CallTool(ctx, &mcp.CallToolParams{Name: "wait"}); !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
			_ = c.Close()
		})
	}
}

func TestAConnectThatIsCancelledLeavesNothing(t *testing.T) {
	for step := range 3 {
		t.Run(fmt.Sprint("at request ", step), func(t *testing.T) {
			withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
				w.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, Skip: step, Duration: time.Hour})
				ctx, cancel := context.WithTimeout(w.Context(), time.Second)
				defer cancel()
				if _, err := mcpclient.Connect(ctx, w.s, nil); !errors.Is(err, context.DeadlineExceeded) || w.Company.MCPSessions() != 0 {
					w.Errorf("%d MCP sessions: %v", w.Company.MCPSessions(), err)
				}
			})
		})
	}
}

func TestASilentServerDoesNotHoldACancelledConnect(t *testing.T) {
	// The go-sdk's notice of the cancellation races with its closing, so try often.
	for try := range 20 {
		withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
			w.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, Skip: try % 2, Times: poppytest.Always, Duration: time.Hour})
			ctx, cancel := context.WithTimeout(w.Context(), time.Second)
			defer cancel()
			began := time.Now()
			if _, err := mcpclient.Connect(ctx, w.s, nil); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Second {
				w.Errorf("after %v: %v", time.Since(began), err)
			}
		})
	}
}

func TestHTTP1ConnectionsAreUsedAgainAfterAStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dials := 0
		w := newFixture(t, &poppytest.Options{InMemory: true, HTTP1: true}, func(c *poppy.Config) {
			dial := c.Network.DialContext
			c.Network.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
				dials++
				return dial(ctx, network, addr)
			}
		})
		c := w.connect(nil)
		synctest.Wait()
		before := dials
		for range 10 {
			w.call(c, "getCart", nil)
			synctest.Wait()
		}
		if dials != before {
			t.Errorf("10 calls opened %d connections", dials-before)
		}
	})
}
