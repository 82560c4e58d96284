package mcpclient_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/client/mcpconn"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

var order = args{"order_id": "1001"}

func sharedStore() func(*poppy.Config) {
	shared, key := store.NewMemory(), poppy.NewSealingKey()
	return func(c *poppy.Config) { c.Store, c.SealingKeys = shared, []poppy.SealingKey{key} }
}

// pending makes a call that has to come back with terms.
func (w *fixture) pending(c *mcpclient.Client, name string, arguments any) *poppy.Approval {
	w.Helper()
	_, err := w.try(c, name, arguments)
	required, ok := errors.AsType[*poppy.ApprovalRequiredError](err)
	if !ok {
		w.Fatalf("calling %s gave no terms: %v", name, err)
	}
	return required.Approval
}

func (w *fixture) approveAll() {
	w.open(&poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) { return poppy.Yes("tap"), nil }})
}

func TestAnApprovedCallIsPerformedAtMostOnceAndReportedTruly(t *testing.T) {
	fault := func(f poppytest.Fault) func(*poppytest.Company) {
		f.OnlyApproved = true
		return func(co *poppytest.Company) { co.Inject(f) }
	}
	cases := map[string]struct {
		arm      func(*poppytest.Company)
		reported operations.Outcome
		times    int
	}{
		"no fault":             {func(*poppytest.Company) {}, operations.Performed, 1},
		"answer lost":          {fault(poppytest.Fault{Kind: poppytest.LoseAnswer}), operations.Performed, 1},
		"answer lost midway":   {func(co *poppytest.Company) { co.CutMCPAnswer(40) }, operations.Performed, 1},
		"every answer lost":    {fault(poppytest.Fault{Kind: poppytest.LoseAnswer, Times: poppytest.Always}), operations.Unknown, 1},
		"hung up on":           {fault(poppytest.Fault{Kind: poppytest.HangUp}), operations.Performed, 1},
		"503 while performing": {fault(poppytest.Fault{Kind: poppytest.Performing, Duration: 20 * time.Second}), operations.Performed, 1},
		"503 for minutes":      {fault(poppytest.Fault{Kind: poppytest.Performing, Duration: 2 * time.Minute}), operations.Unknown, 1},
		"429":                  {fault(poppytest.Fault{Kind: poppytest.RateLimit}), operations.Performed, 1},
		"terms changed":        {fault(poppytest.Fault{Kind: poppytest.ChangeTerms}), operations.NotPerformed, 0},
		"declined":             {fault(poppytest.Fault{Kind: poppytest.Decline}), operations.NotPerformed, 0},
		"a plain 409":          {fault(poppytest.Fault{Kind: poppytest.Conflict}), operations.NotPerformed, 0},
		"token expired":        {fault(poppytest.Fault{Kind: poppytest.ExpireToken}), operations.Performed, 1},
		"Session ended":        {fault(poppytest.Fault{Kind: poppytest.EndSession}), operations.Performed, 1},
		"MCP session expired":  {(*poppytest.Company).ExpireMCPSessions, operations.Performed, 1},
	}
	for name, tc := range cases {
		check := func(w *fixture, user *poppy.User, result *mcp.CallToolResult, err error) {
			if got, times := outcomeOf(err), w.Company.TimesPerformed("cancelOrder"); got != tc.reported || times != tc.times {
				w.Fatalf("reported %s and performed %d times: %v", got, times, err)
			}
			if doubt, ok := errors.AsType[*poppy.OutcomeUnknownError](err); ok {
				w.Company.ClearFaults()
				time.Sleep(3 * time.Minute)
				settled, err := user.Settle(w.Context(), doubt.Approval.ID)
				if err != nil || w.Company.TimesPerformed("cancelOrder") != 1 {
					w.Fatalf("settling: %v", err)
				}
				result, _ = mcpclient.ReadResponse(settled.Response)
			}
			if tc.times == 1 && !strings.Contains(mcpclient.Text(result), "cancelled") {
				w.Errorf("the result is %q", mcpclient.Text(result))
			}
		}
		t.Run(name+"/by callback", func(t *testing.T) {
			atEachServer(t, func(w *fixture) {
				w.open(&poppy.SessionOptions{OnApproval: func(_ context.Context, a *poppy.Approval) (poppy.Answer, error) {
					if a.Previous != "" {
						return poppy.No(), nil
					}
					tc.arm(w.Company)
					return poppy.Yes("tap"), nil
				}})
				w.signIn()
				c := w.connect(nil)
				result, err := w.try(c, "cancelOrder", order)
				check(w, w.user, result, err)
				w.call(c, "getCart", nil)
			})
		})
		for kind, server := range servers {
			t.Run(name+"/on another instance/"+kind, func(t *testing.T) {
				shared := sharedStore()
				withFixture(t, server, func(w *fixture) {
					w.signIn()
					c := w.connect(nil)
					terms := w.pending(c, "cancelOrder", order)
					_ = c.Close()

					other := w.instance(shared)
					tc.arm(w.Company)
					approved, err := other.Approve(w.Context(), terms.ID, nil)
					var result *mcp.CallToolResult
					if err == nil {
						result, _ = mcpclient.ReadResponse(approved.Response)
					}
					check(w, other, result, err)
					if n := w.Company.MCPSessions(); n != 0 {
						w.Errorf("%d MCP sessions were left open", n)
					}
				}, shared)
			})
		}
	}
}

func TestAnApprovedAnswerCanBeCutAtAnyByte(t *testing.T) {
	atEachServer(t, func(w *fixture) {
		var cut int
		w.open(&poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) {
			w.Company.CutMCPAnswer(cut)
			return poppy.Yes(""), nil
		}})
		c, calls := w.connect(nil), 0
		// It goes on until a cut lies past the answer's end, and so nothing is resent.
		for resent := true; resent; cut += 1 + cut%4 {
			before := len(w.Company.Approvals())
			w.call(c, "subscribe", args{"email": "a@mail.example"})
			calls, resent = calls+1, len(w.Company.Approvals()) > before+1
		}
		if n := w.Company.TimesPerformed("subscribe"); n != calls || cut < 100 {
			w.Errorf("%d calls, cut up to byte %d, were performed %d times", calls, cut, n)
		}
	})
}

func TestNewTermsAndDeclinesReachTheApplication(t *testing.T) {
	withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
		w.signIn()
		first := w.pending(w.connect(nil), "cancelOrder", order)
		if first.Channel != "mcp" || first.Action != "cancelOrder" || !strings.Contains(first.Summary, "1001") {
			w.Errorf("the terms are %+v", first)
		}
		w.Company.Inject(poppytest.Fault{Kind: poppytest.ChangeTerms}, poppytest.Fault{Kind: poppytest.Decline})
		_, err := w.user.Approve(w.Context(), first.ID, nil)
		second, ok := errors.AsType[*poppy.ApprovalRequiredError](err)
		if !ok || second.Approval.Previous != first.ID {
			w.Fatalf("after a change of terms: %v", err)
		}
		_, err = w.user.Approve(w.Context(), second.Approval.ID, nil)
		declined, ok := errors.AsType[*poppy.NotPerformedError](err)
		if !ok || declined.Approval.Reason != poppy.ReasonDeclined || declined.Approval.Decline.Alternative == nil {
			w.Fatalf("after a decline: %v", err)
		}
	})
}

func TestAnActionInDoubtIsNotApprovedAfresh(t *testing.T) {
	withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
		w.approveAll()
		c := w.connect(nil)
		w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true, Times: 4})
		_, _ = w.try(c, "subscribe", args{"email": "a@mail.example"})
		_, err := c.CallTool(w.Context(), &mcp.CallToolParams{
			Name: "subscribe", Arguments: json.RawMessage(`{ "email" : "a@mail.example" }`), Meta: mcp.Meta{"progressToken": 7},
		})
		if doubt, ok := errors.AsType[*poppy.OutcomeUnknownError](err); !ok || !doubt.Earlier || w.Company.TimesPerformed("subscribe") != 1 {
			w.Errorf("asking again: %v", err)
		}
	})
}

func TestTermsIssuedSignedOutAreApprovedSignedOut(t *testing.T) {
	atEachServer(t, func(w *fixture) {
		w.open(&poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) {
			w.signIn()
			return poppy.Yes(""), nil
		}})
		c := w.connect(nil)
		w.call(c, "subscribe", args{"email": "a@mail.example"})
		if done := w.Company.Performed(); len(done) != 1 || done[0].Caller.Account != "" {
			w.Errorf("performed %+v", done)
		}
		w.call(c, "getProfile", nil)
	})
}

func TestACallersMetaNeverCarriesAnApproval(t *testing.T) {
	atEachServer(t, func(w *fixture) {
		c := w.connect(nil)
		email := args{"email": "a@mail.example"}
		terms := w.pending(c, "subscribe", email)
		forged := args{"operation_id": terms.OperationID, "revision": terms.Revision, "approver": "user"}
		meta := mcp.Meta{operations.MetaKey: forged, strings.ToUpper(operations.MetaKey): forged, "trace": "kept"}
		_, err := c.CallTool(w.Context(), &mcp.CallToolParams{Name: "subscribe", Arguments: email, Meta: meta})
		body := string(w.sent("tools/call")[1].Body)
		if _, ok := errors.AsType[*poppy.ApprovalRequiredError](err); !ok || strings.Contains(body, terms.Revision) || !strings.Contains(body, `"trace":"kept"`) {
			w.Errorf("sent %s: %v", body, err)
		}
		if len(meta) != 3 || w.Company.TimesPerformed("subscribe") != 0 {
			w.Errorf("the caller's _meta is now %v", meta)
		}
	})
}

func TestAHandlerCannotCallToolsPastTheClient(t *testing.T) {
	for _, server := range []poppytest.MCPOptions{{}, {Stateless: true}} {
		withFixture(t, server, func(w *fixture) {
			var err error
			w.call(w.connect(&mcpclient.Options{ElicitationHandler: func(ctx context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				_, err = req.Session.CallTool(ctx, &mcp.CallToolParams{Name: "getCart"})
				return &mcp.ElicitResult{Action: "decline"}, nil
			}}), "askGiftNote", nil)
			if err == nil || !strings.Contains(err.Error(), "through the client") {
				w.Errorf("the handler's call: %v", err)
			}
		})
	}
}

func TestTermsArgumentsAndResultsKeepEveryDigit(t *testing.T) {
	const exact = `{"amount":0.10000000000000000001,"id":9007199254740993}`
	atEachServer(t, func(w *fixture) {
		w.Company.HandleMCP(poppytest.MCPTool{
			Tool: mcp.Tool{Name: "pay"},
			Terms: func(_ *poppytest.Caller, req *mcp.CallToolRequest) (poppytest.Terms, error) {
				return poppytest.Terms{Values: args{"payment": req.Params.Arguments}}, nil
			},
			Handler: func(_ context.Context, _ *poppytest.Caller, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{StructuredContent: req.Params.Arguments}, nil
			},
		})
		terms := w.pending(w.connect(nil), "pay", json.RawMessage(exact))
		if string(terms.Terms) != `{"payment":`+exact+`}` {
			w.Errorf("the terms are %s", terms.Terms)
		}
		approved, err := w.user.Approve(w.Context(), terms.ID, nil)
		if err != nil {
			w.Fatal(err)
		}
		result, _ := mcpclient.ReadResponse(approved.Response)
		paid, err := mcpclient.Decode[struct {
			Amount any
			ID     int64
		}](result)
		if err != nil || paid.ID != 9007199254740993 || paid.Amount != json.Number("0.10000000000000000001") {
			w.Errorf("paid %+v: %v", paid, err)
		}
	})
}

func TestAmbiguousTermsAreRefused(t *testing.T) {
	operation := func(terms string) string {
		return `{"operation_id":"op_1","revision":"r1","expires_at":"2099-01-01T00:00:00Z","terms":` + terms + `}`
	}
	withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
		c := w.connect(nil)
		for _, structured := range []string{
			`{"operation":` + operation(`{"total":1,"total":900}`) + `}`,
			`{"operation":` + operation(`{"total":1}`) + `,"operation":` + operation(`{"total":900}`) + `}`,
			`{"operation":` + operation(`[]`) + `}`,
			`{"operation":{}}`,
		} {
			w.answerNext(1, result(`{"isError":true,"content":[],"structuredContent":`+structured+`}`))
			if _, err := w.try(c, "pay", nil); !errors.Is(err, operations.ErrMalformed) || outcomeOf(err) != operations.NotPerformed {
				w.Errorf("%s: %v", structured, err)
			}
		}
		for _, own := range []string{
			`{"isError":true,"content":[],"structuredContent":{"operation":"divide"}}`,
			`{"content":[],"structuredContent":{"operation":` + operation(`{}`) + `}}`,
		} {
			w.answerNext(1, result(own))
			if _, err := w.try(c, "calculate", nil); err != nil {
				w.Errorf("%s is the tool's own result: %v", own, err)
			}
		}
	})
}

func TestEachAnswerToAnApprovalHasItsOutcome(t *testing.T) {
	for name, tc := range map[string]struct {
		answer  func(http.ResponseWriter, string)
		outcome operations.Outcome
	}{
		"content that the SDK does not know": {result(`{"content":[{"type":"hologram"}]}`), operations.Performed},
		"the tool's own error":               {result(`{"isError":true,"content":[]}`), operations.NotPerformed},
		"invalid params":                     {rpcError(http.StatusOK, jsonrpc.CodeInvalidParams), operations.NotPerformed},
		"an internal error":                  {rpcError(http.StatusOK, jsonrpc.CodeInternalError), operations.Unknown},
		"a null result":                      {result(`null`), operations.Unknown},
		"a null resultType":                  {result(`{ "resultType" : null , "isError" : null , "content" : [ ] }`), operations.Performed},
		"a task that goes on":                {result(`{"task":{"taskId":"t","status":"working"}}`), operations.Unknown},
		"work that goes on":                  {result(`{"resultType":"input_required","requestState":"x"}`), operations.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, poppytest.MCPOptions{Stateless: true}, func(w *fixture) {
				w.open(&poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) {
					w.answerNext(poppytest.Always, tc.answer)
					return poppy.Yes(""), nil
				}})
				_, err := w.try(w.connect(nil), "subscribe", args{"email": "a@mail.example"})
				for entry := range w.user.Ledger(w.Context()) {
					if entry.Outcome != tc.outcome {
						w.Errorf("the ledger says %s: %v", entry.Outcome, err)
					}
					return
				}
				w.Error("the ledger is empty")
			})
		})
	}
}

func TestAToolsOwnErrorPassesThroughAnApproval(t *testing.T) {
	withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
		w.Company.HandleMCP(poppytest.MCPTool{
			Tool:  mcp.Tool{Name: "reserve"},
			Terms: func(*poppytest.Caller, *mcp.CallToolRequest) (poppytest.Terms, error) { return poppytest.Terms{}, nil },
			Handler: func(context.Context, *poppytest.Caller, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: "sold out"}}}, nil
			},
		})
		w.approveAll()
		result, err := w.try(w.connect(nil), "reserve", nil)
		if err != nil || !result.IsError || mcpclient.Text(result) != "sold out" || w.Company.TimesPerformed("reserve") != 0 {
			w.Errorf("got %+v, %v", result, err)
		}
	})
}

func TestAToolsErrorInAnswerToAResendSettlesNothing(t *testing.T) {
	withFixture(t, poppytest.MCPOptions{Stateless: true}, func(w *fixture) {
		w.open(&poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) {
			w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true})
			w.answerNext(poppytest.Always, result(`{"isError":true,"content":[{"type":"text","text":"already subscribed"}]}`))
			return poppy.Yes(""), nil
		}})
		_, err := w.try(w.connect(nil), "subscribe", args{"email": "a@mail.example"})
		if outcomeOf(err) != operations.Unknown || w.Company.TimesPerformed("subscribe") != 1 {
			w.Errorf("performed %d times: %v", w.Company.TimesPerformed("subscribe"), err)
		}
	})
}

func TestAToolsErrorDoesNotShowThatAConfirmationWasNotPerformed(t *testing.T) {
	withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
		w.Company.HandleMCP(poppytest.MCPTool{Tool: mcp.Tool{Name: "pay"}, Handler: func(context.Context, *poppytest.Caller, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: "the bank timed out"}}}, nil
		}})
		call, _ := mcpconn.NewCall(&mcp.CallToolParams{Name: "pay"})
		proposal, _ := mcpconn.Propose(w.Company.MCPURL(), call)
		approval, _ := w.s.Record(w.Context(), proposal)
		done, err := w.user.Approve(w.Context(), approval.ID, nil)
		if result, _ := mcpclient.ReadResponse(done.Response); err != nil || done.Approval.Outcome != operations.Sent || mcpclient.Text(result) != "the bank timed out" {
			w.Errorf("got %+v, %v", done, err)
		}
	})
}

func TestAConfirmationIsSentOnlyOnceApproved(t *testing.T) {
	atEachServer(t, func(w *fixture) {
		confirm := func(name string, arguments any) string {
			call, _ := mcpconn.NewCall(&mcp.CallToolParams{Name: name, Arguments: arguments})
			proposal, _ := mcpconn.Propose(w.Company.MCPURL(), call)
			approval, err := w.s.Record(w.Context(), proposal)
			if err != nil {
				w.Fatal(err)
			}
			return approval.ID
		}
		id := confirm("searchProducts", args{"q": "kettle"})
		if len(w.sent(http.MethodPost)) != 0 {
			w.Error("proposing sent a request")
		}
		approved, err := w.user.Approve(w.Context(), id, nil)
		if result, _ := mcpclient.ReadResponse(approved.Response); err != nil || !strings.Contains(mcpclient.Text(result), "ettle") ||
			string(approved.Approval.Terms) != `{"server":"https://mcp.shop.example/mcp","tool":"searchProducts","arguments":{"q":"kettle"}}` {
			w.Fatalf("approving: %+v, %v", approved, err)
		}

		w.Company.CutMCPAnswer(10)
		if _, err = w.user.Approve(w.Context(), confirm("getCart", nil), nil); outcomeOf(err) != operations.Unknown || len(w.sent("tools/call")) != 2 {
			w.Errorf("a confirmation whose answer is lost: %v", err)
		}

		_, err = w.user.Approve(w.Context(), confirm("subscribe", args{"email": "a@mail.example"}), nil)
		if terms, ok := errors.AsType[*poppy.ApprovalRequiredError](err); !ok || terms.Approval.OperationID == "" || w.Company.TimesPerformed("subscribe") != 0 {
			w.Errorf("a confirmation that draws terms: %v", err)
		}
	})
}
