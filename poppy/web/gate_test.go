package web_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/web"
)

// A submitter is a Client or a Visit.
type submitter struct {
	open   func(context.Context, string) (*web.Page, error)
	submit func(context.Context, *web.Form, web.Input) (*web.Page, error)
}

// withEachSubmitter runs test signed in at a Company without Operations, whose
// page /pay has a form that goes to /paid by method.
func withEachSubmitter(t *testing.T, test func(w *fixture, method string, pay func() error)) {
	for name, start := range map[string]func(*fixture) submitter{
		"a client":  func(w *fixture) submitter { c := web.New(w.s, nil); return submitter{c.Fetch, c.Submit} },
		"a browser": func(w *fixture) submitter { v := w.browse(nil); return submitter{v.Open, v.Submit} },
	} {
		for _, method := range []string{"POST", "GET"} {
			t.Run(name+", "+method, func(t *testing.T) {
				run(t, func(w *fixture) {
					w.dropOperations()
					w.signIn()
					w.serve("shop.example/paid", 200, "Paid")
					by := start(w)
					token := ""
					test(w, method, func() error {
						token += "x" // It differs at each load.
						w.serve("GET /pay", 200, `<form action=/paid method=`+method+`><input type=hidden name=csrf value=`+token+`><input name=n value=1></form>`)
						_, err := by.submit(w.ctx, w.page(by.open(w.ctx, "/pay")).Forms[0], web.Input{})
						return err
					})
				})
			})
		}
	}
}

// elsewhere returns Alice at another instance, with a browser open in her Session.
func (w *fixture) elsewhere() *poppy.User {
	w.Helper()
	other := *w
	other.user = w.instance()
	other.s = agenttest.Open(w.T, other.user, w.Company, &poppy.SessionOptions{ID: w.s.ID()})
	other.browse(nil)
	return other.user
}

func (w *fixture) answerLater() {
	w.answer = func(*poppy.Approval) poppy.Answer { return poppy.Answer{} }
}

func TestGate_FormIsAskedOnce(t *testing.T) {
	withEachSubmitter(t, func(w *fixture, method string, pay func() error) {
		if err := pay(); err != nil || len(w.asked) != 1 {
			w.Errorf("got %v, after %d questions", err, len(w.asked))
		}
		w.got(1, method, "/paid")
	})
}

func TestGate_FormIsAnsweredElsewhere(t *testing.T) {
	withEachSubmitter(t, func(w *fixture, method string, pay func() error) {
		w.answerLater()
		id := as[*poppy.ApprovalRequiredError](w.T, pay()).Approval.ID
		w.got(0, method, "/paid")
		for _, user := range []*poppy.User{w.elsewhere(), w.user} {
			result, err := user.Approve(w.ctx, id, nil)
			if err != nil {
				w.Fatal(err)
			}
			w.shows(w.page(web.ReadResponse(result.Response)), "Paid")
		}
		w.got(1, method, "/paid")
	})
}

func TestGate_FormsAnswerIsLost(t *testing.T) {
	for name, later := range map[string]bool{"by the callback": false, "later": true} {
		t.Run(name, func(t *testing.T) {
			withEachSubmitter(t, func(w *fixture, method string, pay func() error) {
				w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Path: "/paid"})
				other := w.elsewhere()
				if later {
					w.answerLater()
				}
				err := pay()
				id := w.asked[0].ID
				if later {
					_, err = other.Approve(w.ctx, id, nil)
				}
				_, approving := w.user.Approve(w.ctx, id, nil)
				_, settling := other.Settle(w.ctx, id)
				for _, err := range []error{err, approving, settling, pay()} {
					w.fails(err, operations.ErrOutcomeUnknown, "")
				}
				w.got(1, method, "/paid")
			})
		})
	}
}

func TestGate_IdenticalFormsWait(t *testing.T) {
	withEachSubmitter(t, func(w *fixture, method string, pay func() error) {
		w.answerLater()
		first := as[*poppy.ApprovalRequiredError](w.T, pay()).Approval
		second := as[*poppy.ApprovalRequiredError](w.T, pay()).Approval
		if open := agenttest.All(w.T, w.user.Approvals(w.ctx)); len(open) != 1 {
			w.Errorf("%d cards wait", len(open))
		}
		_, _ = w.user.Approve(w.ctx, first.ID, nil) // It may have been replaced.
		if _, err := w.user.Approve(w.ctx, second.ID, nil); err != nil {
			w.Fatal(err)
		}
		w.got(1, method, "/paid")
	})
}

func TestGate_RepeatedFormIsMarked(t *testing.T) {
	withEachSubmitter(t, func(w *fixture, method string, pay func() error) {
		if err := errors.Join(pay(), pay()); err != nil {
			w.Fatal(err)
		}
		for i, a := range w.asked {
			if marked := strings.Contains(strings.ToLower(a.Text()), "repeat"); marked != (i == 1) {
				w.Errorf("question %d is:\n%s", i+1, a.Text())
			}
		}
		w.got(2, method, "/paid")
	})
}

// sentApproval reports whether any request to the Company has carried an approval.
func (w *fixture) sentApproval() bool {
	return slices.ContainsFunc(w.Company.Requests(), func(r poppytest.Request) bool { return r.Header.Get(operations.Header) != "" })
}

// lastingTerms starts a fixture whose terms outlast a Session's review.
func lastingTerms(t *testing.T, test func(*fixture)) {
	run(t, func(w *fixture) {
		w.Company.Reconfigure(func(o *poppytest.Options) { o.OperationLifetime = 24 * time.Hour })
		test(w)
	})
}

func TestGate_OperationsDroppedWhileAsking(t *testing.T) {
	lastingTerms(t, func(w *fixture) {
		_, buy := w.buyer()
		w.onTerms(func() poppy.Answer {
			w.dropOperations()
			return poppy.Yes("tap")
		})
		_, err := buy()
		w.fails(err, operations.ErrNotPerformed, "no longer takes approvals")
		if w.sentApproval() {
			w.Error("the approval was sent undeclared")
		}
		w.performed(0, "purchase")
	})
}

func TestGate_OperationsDroppedBeforeALaterYes(t *testing.T) {
	lastingTerms(t, func(w *fixture) {
		_, buy := w.buyer()
		id := w.pendingTerms(buy)
		w.dropOperations()
		for _, user := range []*poppy.User{w.user, w.elsewhere()} {
			_, err := user.Approve(w.ctx, id, nil)
			w.fails(err, operations.ErrNotPerformed, "")
		}
		if w.sentApproval() {
			w.Error("the approval was sent undeclared")
		}
		w.performed(0, "purchase")
	})
}

func TestGate_OperationsDroppedBeforeTheRepeat(t *testing.T) {
	lastingTerms(t, func(w *fixture) {
		user := w.instance(func(c *poppy.Config) { c.Limits.ResponseHeaderTimeout = 3 * time.Hour })
		w.s = agenttest.Open(w.T, user, w.Company, &poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) {
			return poppy.Yes("tap"), nil
		}})
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, OnlyApproved: true, Handler: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			w.dropOperations()
			htmlHandler(200, `{"status":"approved"}`, "Content-Type", "application/json")(out, r)
		})})
		_, buy := w.buyer()
		_, err := buy()
		w.fails(err, operations.ErrOutcomeUnknown, "no longer lists Operations")
		w.got(1, "POST", "/buy")
		w.performed(0, "purchase")
	})
}

func TestGate_MarkedActionIsNoPage(t *testing.T) {
	run(t, func(w *fixture) {
		w.Company.HandleAPI(poppytest.Route{
			Path: "/renew", Name: "renew", Handler: http.NotFound,
			OpenAPI: map[string]any{"x-openai-isConsequential": true, "servers": []any{map[string]any{"url": "https://shop.example"}}},
		})
		renew := w.Company.WebsiteURL("/renew")
		w.serve("GET /renew", 200, "Renewed")
		w.serve("GET /form", 200, `<form method=post action=/moved></form>`)
		w.serve("shop.example/moved", 303, "", "Location", renew)
		w.dropOperations()
		v, b := w.browseScripted()
		c := web.New(w.s, nil)
		for _, by := range []submitter{{c.Fetch, c.Submit}, {v.Open, v.Submit}} {
			for _, url := range []string{renew, "/moved"} {
				if _, err := by.open(w.ctx, url); err == nil || !strings.Contains(err.Error(), "marks that URL as an action") {
					w.Errorf("%s: got %v", url, err)
				}
			}
			w.page(by.submit(w.ctx, w.page(by.open(w.ctx, "/form")).Forms[0], web.Input{}))
		}
		if b.sends(w.T, "GET", renew, "") {
			w.Error("a script's request was sent")
		}
		w.got(0, "GET", "/renew")

		w.serve("GET /renewal", 200, `<form action=`+renew+`></form>`)
		w.shows(w.page(v.Submit(w.ctx, w.page(v.Open(w.ctx, "/renewal")).Forms[0], web.Input{})), "Renewed")
	})
}
