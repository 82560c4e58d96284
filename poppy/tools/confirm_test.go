package tools_test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

var (
	noOperations = poppytest.Options{NoOperations: true}
	neverConfirm = tools.Options{Confirm: tools.NeverConfirm}
)

const addTea = `{"body":{"sku":"tea-green","quantity":1}}`

func TestAWriteWaitsWhereTheCompanyWouldNotAsk(t *testing.T) {
	for where, c := range map[string]struct {
		company *poppytest.Options
		session *poppy.SessionOptions
	}{"not listed": {&noOperations, nil}, "not declared": {nil, &poppy.SessionOptions{NoOperations: true}}} {
		for name, args := range map[string]string{
			"cancelOrder": `{"order_id":"1001","body":{}}`, "mcp_cancelOrder": `{"order_id":"1001"}`, "poppy_send_message": `{"text":"cancel order 1001"}`,
		} {
			t.Run(where+"/"+name, func(t *testing.T) {
				w := newFixture(t, c.company)
				set := w.signedIn(c.session, nil)
				a := w.wait(set, name, args)
				if again := w.wait(set, name, args); again.ID != a.ID || a.OperationID != "" || w.Company.TimesPerformed("cancelOrder") != 0 {
					t.Fatalf("got %+v, then %+v", a, again)
				}
				w.contains(a.Text(), "1001", "nothing says that it can be undone")
				r := w.approve(a)
				if r.Err != nil || w.Company.TimesPerformed("cancelOrder") != 1 {
					t.Fatalf("%v\n%s", r.Err, r.Text)
				}
				w.contains(string(r.Value), "1001")
			})
		}
	}
}

func TestAConfirmationGoesToTheCallback(t *testing.T) {
	w := newFixture(t, &noOperations)
	answer := poppy.No()
	set := w.signedIn(&poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) { return answer, nil }}, nil)
	w.contains(w.call(set, "purchase", addTea).Text, "the user said no")
	answer = poppy.Yes("tap")
	w.contains(w.succeed(set, "purchase", addTea).Text, "tea-green")
	w.contains(w.succeed(set, "mcp_purchase", `{"sku":"teapot-glass"}`).Text, "teapot-glass")
	w.contains(w.succeed(set, "poppy_send_message", `{"text":"a kettle?"}`).Text, "conversation_id")
	for name, args := range map[string]string{"cancelOrder": `{"order_id":"1002","body":{}}`, "mcp_cancelOrder": `{"order_id":"1002"}`} {
		r := w.call(set, name, args)
		w.contains(string(as[*tools.CompanyError](t, r.Err).Body), "order_not_open")
		if name == "cancelOrder" {
			is[*poppy.NotPerformedError](t, r.Err)
		} else if !errors.Is(r.Err, operations.ErrOutcomeUnknown) {
			t.Errorf("a tool's error is no 4xx, and may follow its action: %v", r.Err)
		}
	}
	if ledger := agenttest.All(t, set.Session().User().Ledger(t.Context())); len(ledger) != 6 || w.Company.TimesPerformed("purchase") != 2 {
		t.Errorf("%d entries, and %d purchases", len(ledger), w.Company.TimesPerformed("purchase"))
	}
}

func TestAnMCPToolsErrorShowsThatNothingWasDoneOnlyAfterTheCompanysTerms(t *testing.T) {
	w := newFixture(t, nil)
	fails := func(context.Context, *poppytest.Caller, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: "timed out"}}}, nil
	}
	terms := func(*poppytest.Caller, *mcp.CallToolRequest) (poppytest.Terms, error) { return poppytest.Terms{}, nil }
	w.Company.HandleMCP(poppytest.MCPTool{Tool: mcp.Tool{Name: "pay"}, Handler: fails}, poppytest.MCPTool{Tool: mcp.Tool{Name: "reserve"}, Handler: fails, Terms: terms})
	set := w.open(nil, nil)

	direct := w.call(set, "pay", `{}`)
	for _, r := range []*tools.Result{direct, w.approve(w.wait(set, "pay", `{}`))} {
		w.contains(r.Text, "timed out")
		if !errors.Is(r.Err, operations.ErrOutcomeUnknown) || errors.Is(r.Err, operations.ErrNotPerformed) {
			t.Errorf("without terms: %v", r.Err)
		}
	}
	if r := w.approve(w.wait(set, "reserve", `{}`)); !errors.Is(r.Err, operations.ErrNotPerformed) || errors.Is(r.Err, operations.ErrOutcomeUnknown) {
		t.Errorf("after terms: %v", r.Err)
	}
}

func TestASignInComesBeforeTheConfirmation(t *testing.T) {
	w := newFixture(t, &noOperations)
	if r := w.call(w.open(nil, nil), "purchase", addTea); r.SignIn == nil || r.Approval != nil {
		t.Error(r.Text)
	}
}

func TestAConfirmationIsNotSentUnderAnotherSignIn(t *testing.T) {
	w := newFixture(t, &noOperations)
	set := w.signedIn(nil, nil)
	shown := w.wait(set, "purchase", addTea)
	agenttest.SignIn(t, set.Session())

	again := w.approve(shown).Approval
	if again == nil || again.Previous != shown.ID || w.approve(shown).Approval.ID != again.ID || w.Company.TimesPerformed("purchase") != 0 {
		t.Fatalf("got %+v", again)
	}
	w.contains(again.Text(), "signed in again", "tea-green")
	if r := w.approve(again); r.Err != nil || w.Company.TimesPerformed("purchase") != 1 {
		t.Error(r.Err)
	}
}

func TestASignInWhileTheCallbackAsksHasItAskAgain(t *testing.T) {
	w := newFixture(t, &noOperations)
	var set *tools.Set
	var asked int
	set = w.signedIn(&poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) {
		asked++
		if asked > 1 {
			return poppy.No(), nil
		}
		agenttest.SignIn(t, set.Session())
		return poppy.Yes("tap"), nil
	}}, nil)
	if r := w.call(set, "purchase", addTea); asked != 2 || w.Company.TimesPerformed("purchase") != 0 {
		t.Errorf("asked %d times: %s", asked, r.Text)
	}
}

func TestTermsThatRepeatASecretAreRecognised(t *testing.T) {
	w := newFixture(t, nil)
	var debug func(token string) any
	w.route(poppytest.Route{Method: "POST", Path: "/pay", Name: "pay", Scopes: []string{"orders:write"}, Terms: func(r *http.Request) (poppytest.Terms, error) {
		return poppytest.Terms{Values: map[string]any{"debug": debug(strings.Fields(r.Header.Get("Authorization"))[1])}}, nil
	}}, "{}")
	set := w.signedIn(nil, nil)
	repeats := func(echo func(string) any) bool {
		debug = echo
		return tools.RepeatsSecret(t.Context(), w.user(), w.wait(set, "pay", ""))
	}
	if repeats(func(string) any { return "[redacted]" }) {
		t.Error("a word passes for a secret")
	}
	if !repeats(func(token string) any { return token }) ||
		!repeats(func(token string) any { return json.RawMessage(fmt.Sprintf(`"\u%04x%s"`, token[0], token[1:])) }) {
		t.Error("a token is missed")
	}
	if !tools.RepeatsSecret(t.Context(), w.user(), &poppy.Approval{ID: "unreadable"}) {
		t.Error("terms pass although the tokens could not be read")
	}
}

func TestAWriteThatCanBeUndoneDoesNotWait(t *testing.T) {
	w := newFixture(t, &poppytest.Options{NoOperations: true, Scopes: map[string]string{"lists": "Lists", "vague": "No hints"}, EditDocument: func(d map[string]any) {
		d["auth"].(map[string]any)["scope_hints"].(map[string]any)["lists"] = map[string]any{"changes": "reversible", "personal_data": false}
	}})
	w.route(poppytest.Route{Method: "POST", Path: "/lists", Name: "hinted", Scopes: []string{"lists"}}, "{}")
	w.route(poppytest.Route{Method: "POST", Path: "/both", Name: "mixed", Scopes: []string{"lists", "orders:write"}}, "{}")
	w.route(poppytest.Route{Method: "POST", Path: "/vague", Name: "unhinted", Scopes: []string{"vague"}}, "{}")
	w.mcpTool(mcp.Tool{Name: "silent"}, "")
	set := w.open(nil, nil)
	agenttest.SignIn(t, set.Session(), "lists", "vague", "orders:write")
	w.succeed(set, "hinted", "")
	for _, name := range []string{"mixed", "unhinted", "silent"} {
		w.wait(set, name, "")
	}
}

func TestNeverConfirmStillLeavesTheCompanysTerms(t *testing.T) {
	w := newFixture(t, &noOperations)
	set := w.open(nil, &neverConfirm)
	w.succeed(set, "addToCart", addTea)
	w.succeed(set, "addToCart", addTea)
	if a := w.wait(w.signedIn(nil, &neverConfirm), "purchase", addTea); a.OperationID != "" {
		t.Errorf("got %+v, want the gate's confirmation", a)
	}

	w = newFixture(t, nil)
	if a := w.wait(w.signedIn(nil, &neverConfirm), "purchase", addTea); a.OperationID == "" {
		t.Errorf("got %+v", a)
	}
}

func TestThePolicySeesReadsToo(t *testing.T) {
	w := newFixture(t, nil)
	set := w.open(nil, &tools.Options{Confirm: func(_ context.Context, a *tools.Action) (bool, error) {
		return a.Company == "shop.example" && a.Tool.Hints.ReadOnly && a.CompanyAsks, nil
	}})
	w.contains(w.approve(w.wait(set, "searchProducts", `{"q":"copper"}`)).Text, "Copper kettle")
	w.contains(w.approve(w.wait(set, "poppy_read_page", `{"url":"/"}`)).Text, "Copper kettle")
	if r := w.approve(w.wait(set, "poppy_read_page", `{"url":"/products/none"}`)); as[*tools.CompanyError](t, r.Err).Status != http.StatusNotFound || r.Approval != nil {
		t.Error(r.Text)
	}
}

func TestTheUserIsShownExactlyWhatIsSent(t *testing.T) {
	w := newFixture(t, &noOperations)
	w.route(poppytest.Route{Method: "PUT", Path: "/notes/{id}", Name: "note", OpenAPI: map[string]any{
		"requestBody": anyJSONBody["requestBody"],
		"parameters":  []any{map[string]any{"name": "notify", "in": "query"}, map[string]any{"name": "X-Reason", "in": "header"}},
	}}, "{}")
	a := w.wait(w.open(nil, nil), "note", `{"id":"a b","notify":"x&y","X-Reason":"gift","body":{"n":10000000000000000001,"t":"pay\u202e\u200b\u001b\udb40\udc41"}}`)
	w.contains(a.Text(), `"PUT"`, `"https://api.shop.example/v1/notes/a%20b?notify=x%26y"`, `"X-Reason": "gift"`,
		`10000000000000000001`, `"pay\u202e\u200b\u001b\udb40\udc41"`)

	w.approve(a)
	sent := w.Company.RequestsTo(http.MethodPut, "/v1/notes/*")
	if len(sent) != 1 || sent[0].URL.String() != field(t, a.Terms, "url") || sent[0].Header.Get("X-Reason") != "gift" ||
		field(t, []byte(`{"body":`+string(sent[0].Body)+`}`), "body") != field(t, a.Terms, "body") {
		t.Errorf("sent %+v", sent)
	}
}

func TestAFileThatTheUserDidNotPickWaitsEverywhere(t *testing.T) {
	w := newFixture(t, nil)
	binary := map[string]any{"type": "string", "format": "binary"}
	content := func(mediaType string, schema any) map[string]any {
		return map[string]any{"requestBody": map[string]any{"content": map[string]any{mediaType: map[string]any{"schema": schema}}}}
	}
	forms := w.route(poppytest.Route{Method: "POST", Path: "/claims", Name: "claim", OpenAPI: content("multipart/form-data",
		map[string]any{"type": "object", "properties": map[string]any{"photo": binary, "why": map[string]any{"type": "string"}}})}, "{}")
	w.route(poppytest.Route{Method: "POST", Path: "/raw", Name: "raw", OpenAPI: content("application/octet-stream", binary)}, "{}")
	set := w.open(nil, &tools.Options{
		Files: []tools.File{{Name: "dent.jpg", Data: []byte("a dent"), Picked: true}},
		OpenFile: func(_ context.Context, name string) (tools.File, error) {
			if name != "diary.txt" {
				return tools.File{}, tools.ErrNoFile
			}
			return tools.File{Data: []byte("dear diary")}, nil
		},
	})
	w.succeed(set, "claim", `{"body":{"photo":"dent.jpg"}}`)
	is[*tools.ArgumentError](t, w.call(set, "claim", `{"body":{"photo":"confirm_test.go"}}`).Err)

	for name, args := range map[string]string{"claim": `{"body":{"photo":"diary.txt","why":"dented"}}`, "raw": `{"body":"diary.txt"}`} {
		a := w.wait(set, name, args)
		w.contains(a.Text(), "did not pick", `"diary.txt"`, `"size": 10`, fmt.Sprintf("%x", sha256.Sum256([]byte("dear diary"))))
		if strings.Contains(a.Text(), "dear diary") || name == "claim" && !strings.Contains(a.Text(), "dented") {
			t.Error(a.Text())
		}
		if r := w.approve(a); r.Err != nil {
			t.Error(r.Err)
		}
	}
	if forms.Load() != 2 || string(w.Company.RequestsTo(http.MethodPost, "/v1/raw")[0].Body) != "dear diary" {
		t.Errorf("%d forms arrived", forms.Load())
	}
}

func TestARepeatWaitsOnAnyInstanceUntilTheWindowEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture(t, &poppytest.Options{InMemory: true})
		for name, args := range map[string][3]string{
			"addToCart":     {addTea, `{ "body": {"quantity":1, "sku":"tea-green"} }`, `{"body":{"sku":"tea-green","quantity":2}}`},
			"mcp_addToCart": {`{"sku":"tea-green","quantity":1}`, `{"quantity":1,"sku":"tea-green"}`, `{"sku":"teapot-glass"}`},
		} {
			w.succeed(w.open(nil, nil), name, args[0])
			other := w.open(nil, nil)
			w.contains(w.wait(other, name, args[1]).Summary, "The same was just done")
			w.succeed(other, name, args[2])
			time.Sleep(11 * time.Minute)
			w.succeed(other, name, args[0])
		}
	})
}

func TestARepeatOfWhatWasApprovedLaterWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture(t, &poppytest.Options{InMemory: true, OperationLifetime: 2 * time.Hour})
		a := w.wait(w.signedIn(nil, nil), "purchase", addTea)
		time.Sleep(time.Hour)
		w.Company.Inject(poppytest.Fault{Kind: poppytest.ChangeTerms, OnlyApproved: true})
		if r := w.approve(w.approve(a).Approval); r.Err != nil {
			t.Fatal(r.Err)
		}

		repeat := w.wait(w.open(nil, nil), "purchase", addTea)
		w.contains(repeat.Summary, "The same was just done")
		// The confirmation lets the request go. The Company's terms are still to be approved.
		terms := w.approve(repeat).Approval
		if terms == nil || terms.OperationID == "" || w.Company.TimesPerformed("purchase") != 1 {
			t.Fatalf("got %+v", terms)
		}
		if r := w.approve(terms); r.Err != nil || w.Company.TimesPerformed("purchase") != 2 {
			t.Error(r.Err)
		}
	})
}

func TestAWriteThatFailedIsNoRepeat(t *testing.T) {
	w := newFixture(t, nil)
	set := w.open(nil, nil)
	w.Company.Inject(poppytest.Fault{Kind: poppytest.Conflict, Path: "/v1/cart/items"})
	if err := w.call(set, "addToCart", addTea).Err; !errors.Is(err, operations.ErrNotPerformed) {
		t.Fatal(err)
	}
	w.succeed(set, "addToCart", addTea)
}

func TestARepeatAfterALostAnswerWaitsForADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture(t, &poppytest.Options{InMemory: true})
		w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Path: "/v1/cart/items"})
		if r := w.call(w.open(nil, nil), "addToCart", addTea); !errors.Is(r.Err, operations.ErrOutcomeUnknown) || !strings.Contains(r.Text, "Do not repeat") {
			t.Fatal(r.Text)
		}
		time.Sleep(23 * time.Hour)
		w.contains(w.wait(w.open(nil, nil), "addToCart", addTea).Summary, "may have been done")
		time.Sleep(2 * time.Hour)
		w.succeed(w.open(nil, nil), "addToCart", addTea)
	})
}

func TestAConfirmedWriteInDoubtIsNotSentAgainUntilResolved(t *testing.T) {
	w := newFixture(t, &noOperations)
	set := w.signedIn(nil, nil)
	a := w.wait(set, "purchase", addTea)
	w.Company.Inject(poppytest.Fault{Kind: poppytest.HangUp, Path: "/v1/purchases"})
	w.contains(w.approve(a).Text, "not known whether")
	if r := w.call(set, "purchase", addTea); !as[*poppy.OutcomeUnknownError](t, r.Err).Earlier || r.Approval != nil {
		t.Fatal(r.Text)
	}
	if err := w.user().Resolve(t.Context(), a.ID, operations.NotPerformed); err != nil {
		t.Fatal(err)
	}
	if summary := w.wait(set, "purchase", addTea).Summary; strings.Contains(summary, "The same") {
		t.Error(summary)
	}
}

func TestOfIdenticalCallsAtOnceOnlyOneIsSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture(t, &poppytest.Options{InMemory: true})
		// Longer than a lease, which has to be kept up meanwhile.
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, Path: "/v1/cart/items", Duration: 25 * time.Second})
		var done atomic.Int32
		var waiting sync.Map
		var wg sync.WaitGroup
		for _, set := range []*tools.Set{w.open(nil, nil), w.open(nil, nil)} {
			for range 3 {
				wg.Go(func() {
					if r := w.call(set, "addToCart", addTea); r.Approval != nil {
						waiting.Store(r.Approval.ID, r.Approval.Summary)
					} else if r.Err == nil {
						done.Add(1)
					}
				})
			}
		}
		wg.Wait()
		var prompts int
		for _, summary := range waiting.Range {
			prompts++
			w.contains(summary.(string), "was just done")
		}
		if sent := len(w.Company.RequestsTo(http.MethodPost, "/v1/cart/items")); sent != 1 || done.Load() != 1 || prompts != 1 {
			t.Errorf("%d sent, %d done, %d prompts", sent, done.Load(), prompts)
		}
	})
}

func TestAWriteWhoseInstanceDiedCountsAsInDoubt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture(t, &poppytest.Options{InMemory: true})
		dying := w.open(nil, &tools.Options{Confirm: func(context.Context, *tools.Action) (bool, error) {
			runtime.Goexit()
			return false, nil
		}})
		go w.call(dying, "addToCart", addTea)
		synctest.Wait()
		w.contains(w.wait(w.open(nil, nil), "addToCart", addTea).Summary, "may have been done")
	})
}
