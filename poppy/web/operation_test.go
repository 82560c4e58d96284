package web_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/web"
)

const endpointPath = "/poppy/operations"

// buyer returns a signed-in browser, and the way to press "Buy now" in it.
func (w *fixture) buyer() (*web.Visit, func() (*web.Page, error)) {
	w.signIn()
	v := w.browse(nil)
	form := w.page(v.Open(w.ctx, "/products/kettle-steel")).Forms[0]
	return v, func() (*web.Page, error) { return v.Submit(w.ctx, form, web.Input{Button: 1}) }
}

// onTerms confirms each form, and answers the Company's terms by answer.
func (w *fixture) onTerms(answer func() poppy.Answer) {
	w.answer = func(a *poppy.Approval) poppy.Answer {
		if a.OperationID == "" {
			return poppy.Yes("tap")
		}
		return answer()
	}
}

func (w *fixture) pendingTerms(buy func() (*web.Page, error)) string {
	w.onTerms(func() poppy.Answer { return poppy.Answer{} })
	_, err := buy()
	return as[*poppy.ApprovalRequiredError](w.T, err).Approval.ID
}

func TestAWebsitesOperationIsApprovedAtTheEndpointAndPerformedOnce(t *testing.T) {
	run(t, func(w *fixture) {
		_, buy := w.buyer()
		w.shows(w.page(buy()), "1 × kettle-steel")
		if len(w.asked) != 2 || !strings.Contains(w.asked[1].Summary, "39.00 EUR") || w.asked[1].Action != "POST https://shop.example/buy" {
			w.Errorf("the User was asked %+v", w.asked)
		}
		w.performed(1, "purchase")
		w.got(2, "POST", "/buy")
		w.ledgerIs(map[string]int{"not_performed new_terms": 1, "performed": 1})
	})
}

func TestAWebsitesOperationIsPerformedOnceWhateverIsLost(t *testing.T) {
	for name, fault := range map[string]poppytest.Fault{
		"the terms":             {Kind: poppytest.LoseAnswer, Path: endpointPath},
		"the approval":          {Kind: poppytest.HangUp, Path: endpointPath, OnlyApproved: true},
		"the approval's answer": {Kind: poppytest.LoseAnswer, Path: endpointPath, OnlyApproved: true},
		"the repeat":            {Kind: poppytest.HangUp, Path: "/buy", Skip: 1},
		"the repeat's answer":   {Kind: poppytest.LoseAnswer, Path: "/buy", Skip: 1},
		"the site, briefly":     {Kind: poppytest.Unavailable, Path: "/buy", Skip: 1},
		"the status":            {Kind: poppytest.HangUp, Path: endpointPath, Skip: 2, Times: 5},
		"the Session":           {Kind: poppytest.EndSession, Path: endpointPath, Skip: 2},
		"time, when performing": {Kind: poppytest.Performing, Path: "/buy", Duration: 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(w *fixture) {
				_, buy := w.buyer()
				w.Company.Inject(fault)
				w.shows(w.page(buy()), "Signed in as alice")
				w.performed(1, "purchase")
				w.ledgerIs(map[string]int{"not_performed new_terms": 1, "performed": 1})
				if w.Company.Stats().Faults == 0 {
					w.Error("the fault never struck")
				}
			})
		})
	}
}

func TestWhileAnOperationIsPerformingItIsUnknownAndNotAskedAgain(t *testing.T) {
	run(t, func(w *fixture) {
		_, buy := w.buyer()
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Performing, Path: "/buy", Duration: time.Minute})
		_, err := buy()
		id := as[*poppy.OutcomeUnknownError](w.T, err).Approval.ID
		if _, err = buy(); !as[*poppy.OutcomeUnknownError](w.T, err).Earlier || len(w.asked) != 2 {
			w.Errorf("got %v, after %d questions", err, len(w.asked))
		}
		time.Sleep(time.Minute)
		if _, err := w.instance().Settle(w.ctx, id); err != nil {
			w.Error(err)
		}
		w.got(2, "POST", "/buy")
	})
}

func TestAnApprovalOnAnInstanceWithoutABrowserIsUnknownUntilOneFinishesIt(t *testing.T) {
	run(t, func(w *fixture) {
		_, buy := w.buyer()
		id := w.pendingTerms(buy)
		_, err := w.instance().Approve(w.ctx, id, nil)
		w.fails(as[*poppy.OutcomeUnknownError](w.T, err), web.ErrNoBrowser, "the approval is recorded")
		w.performed(0, "purchase")
		w.ledgerIs(map[string]int{"not_performed new_terms": 1, "unknown": 1})

		// Any browser in the Session will do.
		third := w.instance()
		w.s = agenttest.Open(w.T, third, w.Company, nil)
		w.browse(nil)
		if result, err := third.Settle(w.ctx, id); err != nil || result.Approval.Outcome != operations.Performed {
			w.Errorf("got %+v, %v", result, err)
		}
		w.performed(1, "purchase")
		if n := len(w.Company.Approvals()); n != 1 {
			w.Errorf("the approval was sent %d times", n)
		}
	})
}

func TestABrowsersFormStaysPendingOnAnInstanceWithoutOne(t *testing.T) {
	run(t, func(w *fixture) {
		v, buy := w.buyer()
		w.answer = func(*poppy.Approval) poppy.Answer { return poppy.Answer{} }
		_, err := buy()
		id := as[*poppy.ApprovalRequiredError](w.T, err).Approval.ID
		_ = v.Close()
		_, err = w.user.Approve(w.ctx, id, nil)
		w.fails(as[*poppy.NotPerformedError](w.T, err), web.ErrNoBrowser, "can still be approved")

		w.browse(nil)
		_, err = w.user.Approve(w.ctx, id, nil)
		if _, err = w.user.Approve(w.ctx, as[*poppy.ApprovalRequiredError](w.T, err).Approval.ID, nil); err != nil {
			w.Error(err)
		}
		w.performed(1, "purchase")
	})
}

func TestNewTermsAtTheEndpointOrAtTheRepeatGoToTheUser(t *testing.T) {
	run(t, func(w *fixture) {
		_, buy := w.buyer()
		w.Company.Inject(poppytest.Fault{Kind: poppytest.ChangeTerms, Path: endpointPath})
		w.shows(w.page(buy()), "40.00 EUR")
		w.ledgerIs(map[string]int{"not_performed new_terms": 2, "performed": 1})
	})
	run(t, func(w *fixture) {
		_, buy := w.buyer()
		id := w.pendingTerms(buy)
		_, _ = w.instance().Approve(w.ctx, id, nil)
		w.Company.SetPrice("kettle-steel", 4500)
		_, err := w.user.Settle(w.ctx, id)
		if terms := as[*poppy.ApprovalRequiredError](w.T, err).Approval; !strings.Contains(terms.Summary, "45.00") || terms.Previous != id {
			w.Errorf("got %+v", terms)
		}
		w.performed(0, "purchase")
	})
}

func TestADeniedOrDeclinedOperationIsNotRepeated(t *testing.T) {
	run(t, func(w *fixture) {
		_, buy := w.buyer()
		w.onTerms(poppy.No)
		_, err := buy()
		w.fails(err, operations.ErrNotPerformed, "the User said no")
		w.answer = nil
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Decline, Path: endpointPath})
		_, err = buy()
		w.fails(err, operations.ErrNotPerformed, "Only the account holder")
		w.got(2, "POST", "/buy")
	})
}

func TestAnUnusableReferenceIsReplacedByRedoingTheAction(t *testing.T) {
	for _, onlyApproved := range []bool{false, true} {
		run(t, func(w *fixture) {
			_, buy := w.buyer()
			w.Company.Inject(poppytest.Fault{
				Kind: poppytest.Replace, Path: endpointPath, OnlyApproved: onlyApproved,
				Handler: htmlHandler(400, `{"error":"invalid_request"}`, "Content-Type", "application/json"),
			})
			w.page(buy())
			w.got(3, "POST", "/buy")
			w.performed(1, "purchase")
		})
	}
}

func TestARepeatThatWasTakenWithoutUsingTheApprovalIsNeitherPerformedNorRepeated(t *testing.T) {
	run(t, func(w *fixture) {
		_, buy := w.buyer()
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "/buy", Skip: 1, Times: poppytest.Always, Handler: htmlHandler(200, "Thank you")})
		page, err := buy()
		w.fails(err, operations.ErrOutcomeUnknown, "still unused")
		w.shows(page, "Thank you")
		_, err = w.user.Settle(w.ctx, as[*poppy.OutcomeUnknownError](w.T, err).Approval.ID)
		w.fails(err, operations.ErrOutcomeUnknown, "unused")
		w.got(2, "POST", "/buy")
	})
}

func TestWhatASignedOutBrowserMetIsApprovedAndRepeatedSignedOut(t *testing.T) {
	subscribe := func(w *fixture) func() (*web.Page, error) {
		v := w.browse(nil)
		form := w.page(v.Open(w.ctx, "/newsletter")).Forms[0]
		return func() (*web.Page, error) { return v.Submit(w.ctx, form, values("email", "a@mail.example")) }
	}
	run(t, func(w *fixture) {
		agenttest.SignIn(w.T, w.s) // but not for the browser
		w.shows(w.page(subscribe(w)()), "You are subscribed")
	})
	run(t, func(w *fixture) {
		id := w.pendingTerms(subscribe(w))
		w.signIn()
		if _, err := w.user.Approve(w.ctx, id, nil); err != nil {
			w.Error(err)
		}
		w.performed(1, "subscribe")
	})
}

func TestAForgedOperationDoesNothing(t *testing.T) {
	run(t, func(w *fixture) {
		v := w.browse(nil)
		header := func(sid string) string { return fmt.Sprintf(`sid=%q, ref="op_forged.1"`, sid) }
		ours, other := header(w.s.SID()), agenttest.Open(w.T, w.user, w.Company, &poppy.SessionOptions{New: true})
		w.serve("GET /in-content", 403, `<meta http-equiv="Poppy-Operation" content='`+ours+`'><p>Poppy-Operation: `+ours)
		w.serve("GET /never-joined", 403, "", "Poppy-Operation", header(other.SID()))
		w.serve("GET /not-held", 200, "", "Poppy-Operation", ours)
		w.serve("GET /malformed", 403, "", "Poppy-Operation", strings.Replace(ours, "op_forged", "../x", 1))
		w.serve("GET /another-host", 302, "", "Location", "https://other.example/")
		w.Company.Network().Handle("other.example", htmlHandler(403, "", "Poppy-Operation", ours))
		w.serve("GET /no-browser", 403, "", "Poppy-Operation", ours)

		for _, path := range []string{"/in-content", "/never-joined", "/not-held", "/malformed", "/another-host"} {
			if page := w.page(v.Open(w.ctx, path)); page.Waiting != nil {
				w.Errorf("%s: %v waits", path, page.Waiting)
			}
		}
		w.page(web.New(w.s, nil).Fetch(w.ctx, "/no-browser"))
		w.got(0, "POST", endpointPath)
		w.ledgerIs(nil)
	})
}

// serveEndlessOperations adds a link that draws a new operation each time, whatever was approved.
func (w *fixture) serveEndlessOperations() {
	refs := 0
	w.Company.Handle("GET /renew", http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		refs++
		htmlHandler(403, "", "Poppy-Operation", fmt.Sprintf(`sid=%q, ref="r%d"`, w.s.SID(), refs))(rw, r)
	}))
	approved := map[string]bool{}
	w.Company.Handle("POST "+endpointPath, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var n int
		_, _ = fmt.Fscanf(r.Body, `{"ref":"r%d"}`, &n)
		switch id := fmt.Sprint("op", n); {
		case r.Header.Get("Poppy-Approval") != "":
			approved[id] = true
			rw.WriteHeader(http.StatusNoContent)
		case approved[id]:
			fmt.Fprintf(rw, `{"operation_id":%q,"status":"approved"}`, id)
		default:
			rw.WriteHeader(http.StatusForbidden)
			fmt.Fprintf(rw, `{"error":"approval_required","operation":{"operation_id":%q,"revision":"1","terms":{"plan":"small"},"expires_at":%q}}`,
				id, time.Now().Add(time.Hour).Format(time.RFC3339))
		}
	}))
}

func TestAStandingPermissionDoesNotApproveASitesSecondOperationForOneAction(t *testing.T) {
	run(t, func(w *fixture) {
		w.serveEndlessOperations()
		user := w.instance(func(c *poppy.Config) {
			c.Checks = map[string]poppy.Check{"any": func(context.Context, *poppy.Approval, *poppy.Permission) (poppy.CheckResult, error) {
				return poppy.CheckResult{Covered: true}, nil
			}}
		})
		if _, err := user.Permit(w.ctx, poppy.Permission{
			Instruction: "Renew my plan", Company: "shop.example", Action: "GET https://shop.example/renew", Check: "any", ExpiresAt: time.Now().Add(time.Hour),
		}); err != nil {
			w.Fatal(err)
		}
		w.s = agenttest.Open(w.T, user, w.Company, nil)
		v := w.browse(nil)
		for range 2 {
			_, err := v.Open(w.ctx, "/renew")
			_ = as[*poppy.ApprovalRequiredError](w.T, err)
		}
		var byAgent int
		for _, a := range agenttest.All(w.T, w.user.Ledger(w.ctx)) {
			if a.Approver == operations.ByAgent {
				byAgent++
			}
		}
		if byAgent != 1 {
			w.Errorf("the agent approved %d times", byAgent)
		}
	})
}

func TestAGETFormIsNotRepeatedForAnOperationOnThePageAfterIt(t *testing.T) {
	run(t, func(w *fixture) {
		w.serveEndlessOperations()
		w.serve("GET /voucher", 200, `<form action=/redeem></form>`)
		w.serve("GET /redeem", 303, "", "Location", "/renew")
		w.onTerms(poppy.No)
		v := w.browse(nil)
		page := w.page(v.Submit(w.ctx, w.page(v.Open(w.ctx, "/voucher")).Forms[0], web.Input{}))
		if fmt.Sprint(page.Waiting) != "[GET https://shop.example/renew]" {
			w.Errorf("%v waits", page.Waiting)
		}
		w.ledgerIs(map[string]int{"sent": 1})
	})
}

func TestALinkThatIsSentAgainAndLostIsNotCalledUnperformed(t *testing.T) {
	run(t, func(w *fixture) {
		w.serveEndlessOperations()
		w.Company.Inject(
			poppytest.Fault{Kind: poppytest.Replace, Path: endpointPath, Handler: htmlHandler(400, `{"error":"invalid_request"}`, "Content-Type", "application/json")},
			poppytest.Fault{Kind: poppytest.LoseAnswer, Path: "/renew", Skip: 1},
		)
		if _, err := w.browse(nil).Open(w.ctx, "/renew"); err == nil || errors.Is(err, operations.ErrNotPerformed) {
			w.Errorf("got %v", err)
		}
		w.got(2, "GET", "/renew")
	})
}
