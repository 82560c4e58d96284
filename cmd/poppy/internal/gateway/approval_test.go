package gateway_test

import (
	"errors"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/gateway"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const listApprovals = "`poppy approvals --state '/srv/my state' --user alice`"

func TestOnlyAnExplicitYesApproves(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w := newFixture(t, apiOnly())
		h := w.connect(hostOptions{version: version, has: both})
		for name, c := range map[string]struct {
			person  answerer
			pending int
			told    string
		}{
			"an empty form":      {says("accept", nil), 1, listApprovals},
			"cancel":             {dismiss, 1, listApprovals},
			"cancel with a yes":  {says("cancel", map[string]any{"approve": true}), 1, listApprovals},
			"an unknown action":  {says("approve", map[string]any{"approve": true}), 1, listApprovals},
			"decline":            {decline, 0, "the user said no"},
			"decline with a yes": {says("decline", map[string]any{"approve": true}), 0, "the user said no"},
			"a no":               {says("accept", map[string]any{"approve": false}), 0, "the user said no"},
		} {
			h.answers(c.person)
			before := len(w.pending())
			// Identical calls would share one approval.
			h.fails(atShop("subscribe", `{"body":{"email":"`+strings.ReplaceAll(name, " ", ".")+`@mail.example"}}`), c.told)
			if n := len(w.pending()) - before; n != c.pending || len(w.Company.Approvals()) != 0 {
				t.Errorf("%s left %d pending, and sent %v", name, n, w.Company.Approvals())
			}
		}
	})
}

func TestAHostThatFailsToAskLeavesItToTheTerminal(t *testing.T) {
	w := newFixture(t, apiOnly())
	h := w.connect(hostOptions{version: withRequests, has: both, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
		return nil, errors.New("cannot show " + q.URL + q.Message)
	}})
	h.fails(atShop("subscribe", newsletter), listApprovals)
	h.fails(atShop("listOrders", ""), "`poppy signin shop.example")
	h.asked(2)
}

func TestNewTermsAreAskedAboutAfresh(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w := newFixture(t, apiOnly())
		w.Company.Inject(poppytest.Fault{Kind: poppytest.ChangeTerms, OnlyApproved: true})
		h := w.connect(hostOptions{version: version, has: forms, person: yes})
		h.succeeds(atShop("subscribe", newsletter), "subscribed", "The user approved")
		q := h.asked(2)
		w.contains(q[0].Message, "0.00 EUR")
		w.contains(q[1].Message, "1.00 EUR", "replace earlier ones")
		w.performed("subscribe", 1)

		w.Company.Inject(poppytest.Fault{Kind: poppytest.ChangeTerms, OnlyApproved: true, Times: poppytest.Always})
		h.fails(atShop("subscribe", `{"body":{"email":"b@mail.example"}}`), listApprovals)
		h.asked(2 + 6)
		w.performed("subscribe", 1)
	})
}

func TestTheDefaultPolicyConfirmsWritesAndRepeats(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w := newFixture(t, apiOnly(func(o *poppytest.Options) { o.NoOperations = true }))
		h := w.connect(hostOptions{version: version, has: forms, person: yes})
		h.succeeds(atShop("subscribe", newsletter), "subscribed")
		h.answers(decline)
		h.fails(atShop("subscribe", newsletter), "said no")
		q := h.asked(2)
		w.contains(q[0].Message, "exactly as shown", "alice@mail.example")
		w.contains(q[1].Message, "The same was just done")
		w.performed("subscribe", 1)
	})
}

func TestWithoutElicitationAnApprovalWaitsForTheTerminal(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w := newFixture(t, apiOnly())
		h := w.connect(hostOptions{version: version})
		outcome := outcomeOf(h.fails(atShop("subscribe", newsletter), listApprovals, "monthly newsletter"))
		h.fails(outcome, listApprovals)

		w.Company.Inject(poppytest.Fault{Kind: poppytest.ChangeTerms, OnlyApproved: true})
		if _, err := w.user().Approve(t.Context(), w.pending()[0].ID, nil); err == nil {
			t.Fatal("the terms did not change")
		}
		h.fails(outcome, "replace earlier ones", "1.00 EUR")
		if _, err := w.user().Approve(t.Context(), w.pending()[0].ID, nil); err != nil {
			t.Fatal(err)
		}
		requests := len(w.Company.RequestsTo("POST", "*/subscriptions"))
		h.succeeds(outcome, "it was done", "subscribed")
		h.leave()
		h = w.connect(hostOptions{version: version})
		h.succeeds(outcome, "it was done", "subscribed")
		if n := len(w.Company.RequestsTo("POST", "*/subscriptions")); n != requests {
			t.Errorf("learning the outcome sent %d requests", n-requests)
		}

		outcome = outcomeOf(h.fails(atShop("subscribe", `{"body":{"email":"b@mail.example"}}`)))
		if err := w.user().Deny(t.Context(), w.pending()[0].ID); err != nil {
			t.Fatal(err)
		}
		h.fails(outcome, "the user said no")
		w.performed("subscribe", 1)
	})
}

func TestAnApprovalInDoubtIsSettledWithoutAsking(t *testing.T) {
	w := newFixture(t, apiOnly())
	w.Company.Inject(poppytest.Fault{Kind: poppytest.Performing, OnlyApproved: true, Duration: time.Hour})
	h := w.connect(hostOptions{has: forms, person: yes})
	outcome := outcomeOf(h.fails(atShop("subscribe", newsletter), "It is not known whether", "poppy_get_outcome"))
	h.fails(outcome, "It is not known whether")
	h.asked(1)
	w.performed("subscribe", 1)
}

func TestTermsInAConversationAreApprovedWithoutSendingTheMessageAgain(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w := newFixture(t, apiOnly())
		h := w.connect(hostOptions{version: version, has: both, person: w.agreeable})
		text := h.succeeds(atShop("poppy_send_message", `{"text":"cancel order 1001"}`), "has now signed in")
		id := regexp.MustCompile(`"conversation_id":"[^"]+"`).FindString(text)
		h.succeeds(atShop("poppy_read_conversation", "{"+id+"}"), id, "Order 1001 is cancelled")
		h.asked(2)
		w.performed("cancelOrder", 1)
		if all := w.Company.Conversations(); len(all) != 1 || len(all[0].Received()) != 2 {
			t.Errorf("want one conversation, with the message and the approval")
		}
	})
}

// withAnswer is the call sent again, as from 2026-07-28.
func withAnswer(params *mcp.CallToolParams, question *mcp.CallToolResult, content map[string]any) *mcp.CallToolParams {
	again := *params
	again.RequestState, again.InputResponses = question.RequestState, mcp.InputResponseMap{"answer": &mcp.ElicitResult{Action: "accept", Content: content}}
	return &again
}

var approve = map[string]any{"approve": true}

func TestAnAnswerThatComesAgainActsOnce(t *testing.T) {
	w := newFixture(t, apiOnly(func(o *poppytest.Options) { o.NoOperations = true }))
	h := w.connect(hostOptions{has: forms, manual: true})
	call := atShop("subscribe", newsletter)
	_, question := h.send(call)
	respaced := use("poppy_call_tool", `{"name": "subscribe", "arguments": `+newsletter+`, "domain": "shop.example"}`)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() { h.succeeds(withAnswer(respaced, question, approve), "subscribed") })
	}
	wg.Wait()
	w.performed("subscribe", 1)
	if n := len(w.pending()); n != 0 {
		t.Errorf("%d more were proposed", n)
	}
}

func TestAnAnswerIsBoundToTheTermsShown(t *testing.T) {
	w := newFixture(t, apiOnly())
	w.signIn()
	h := w.connect(hostOptions{has: forms, manual: true})
	buy := atShop("purchase", `{"body":{"sku":"kettle-steel"}}`)
	asksAgain := func(params *mcp.CallToolParams, parts ...string) *mcp.CallToolResult {
		t.Helper()
		text, result := h.send(params)
		if !result.NeedsInput() {
			t.Fatalf("no question, but: %s", text)
		}
		w.contains(result.InputRequests["answer"].(*mcp.ElicitParams).Message, parts...)
		return result
	}

	first := asksAgain(withAnswer(buy, &mcp.CallToolResult{}, approve)) // before any question
	h.fails(withAnswer(buy, &mcp.CallToolResult{RequestState: "made up"}, approve), "was not used")
	h.fails(withAnswer(atShop("purchase", `{"body":{"sku":"kettle-steel","quantity":9}}`), first, approve), "was not used")
	w.connect(hostOptions{has: forms, manual: true}).fails(withAnswer(buy, first, approve), "was not used") // after a restart

	w.Company.SetPrice("kettle-steel", 99900)
	asksAgain(buy, "999.00")
	second := asksAgain(withAnswer(buy, first, approve), "999.00")
	asksAgain(withAnswer(buy, first, approve), "999.00")
	h.fails(withAnswer(buy, second, map[string]any{"approve": "true"}), listApprovals)
	h.fails(withAnswer(buy, second, approve), listApprovals) // A question takes one answer.
	h.fails(withAnswer(buy, asksAgain(buy), map[string]any{}), listApprovals)
	if sent := w.Company.Approvals(); len(sent) != 1 || w.Company.TimesPerformed("purchase") != 0 {
		t.Fatalf("want only the approval of the old price, but the Company got %+v", sent)
	}
	h.succeeds(withAnswer(buy, asksAgain(buy), approve), "999.00")
	w.performed("purchase", 1)
}

// browse sends a request to the gateway's own page, as a browser does from site.
func (w *fixture) browse(link, answer, site string) (int, string) {
	method := http.MethodGet
	if answer != "" {
		method = http.MethodPost
	}
	req, _ := http.NewRequestWithContext(w.Context(), method, link, strings.NewReader(url.Values{"answer": {answer}}.Encode()))
	req.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Sec-Fetch-Site": {site}}
	resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(req)
	if err != nil {
		w.Error(err)
		return 0, ""
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return resp.StatusCode, string(text)
}

func (w *fixture) presses(button string) answerer {
	return func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
		w.browse(q.URL, button, "same-origin")
		return says("accept", nil)(q)
	}
}

func TestAHostWithLinksAloneGetsAPage(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w := newFixture(t, apiOnly())
		call := atShop("subscribe", `{"body":{"email":"<b>@mail.example"}}`)
		hasty := w.connect(hostOptions{version: version, has: links, person: yes, Options: gateway.Options{BrowserWait: time.Millisecond}})
		outcome := outcomeOf(hasty.fails(call, listApprovals))
		link := hasty.asked(1)[0].URL
		_, page := w.browse(link+"?answer=yes", "", "none")
		w.contains(page, "Kettle Shop (shop.example)", "&lt;b&gt;@mail.example", "Approve")
		crossSite, _ := w.browse(link, "yes", "cross-site")
		wrongPath, _ := w.browse(link+"x", "yes", "same-origin")
		if crossSite != http.StatusForbidden || wrongPath != http.StatusNotFound || len(w.Company.Approvals()) != 0 {
			t.Fatalf("statuses %d and %d, and the Company got %v", crossSite, wrongPath, w.Company.Approvals())
		}

		h := w.connect(hostOptions{version: version, has: links, person: w.presses("yes")})
		h.succeeds(outcome, "subscribed")
		_, page = w.browse(h.asked(1)[0].URL, "no", "same-origin")
		w.contains(page, "Done.")
		if status, _ := w.browse(h.asked(1)[0].URL+"history", "", "none"); status != http.StatusNotFound || strings.Contains(page, "<nav") {
			t.Errorf("the link leads to more than its approval: status %d", status)
		}
		h.answers(w.presses("no"))
		h.fails(atShop("subscribe", newsletter), "said no")
		h.answers(decline)
		h.fails(atShop("subscribe", newsletter), "said no")
		w.performed("subscribe", 1)
	})
}

func TestTermsAreNeverCut(t *testing.T) {
	w := newFixture(t, apiOnly())
	long := strings.Repeat("a", 20_000) + "z@mail.example"
	call := atShop("subscribe", `{"body":{"email":"`+long+`"}}`)
	h := w.connect(hostOptions{has: forms, person: yes})
	h.fails(call, listApprovals)
	h.asked(0)
	w.connect(hostOptions{has: both, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
		_, page := w.browse(q.URL, "", "none")
		w.contains(page, long)
		return w.presses("yes")(q)
	}}).succeeds(call)
}

func TestConfirmation_OnThePageBeforeASignIn(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w := newFixture(t, &poppytest.Options{NoOperations: true})
		h := w.connect(hostOptions{version: version, has: links, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
			if !strings.HasPrefix(q.URL, "http://127.0.0.1:") {
				return w.agreeable(q)
			}
			return press("yes")(q)
		}})
		h.succeeds(atShop("mcp_cancelOrder", `{"order_id":"1001"}`), "cancelled")
		h.asked(2)
		w.performed("cancelOrder", 1)
	})
}
