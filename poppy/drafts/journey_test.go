package drafts_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/signin"
)

var waysToSignIn = map[string]func(*fixture) error{
	"direct": func(w *fixture) error { return w.signInDirectly(poppytest.Person{}) },
	"device": func(w *fixture) error {
		return w.s.SignIn(w.ctx, signin.Device{Show: func(ctx context.Context, p signin.DevicePrompt) error { return w.Company.Consent(ctx, p.URL) }}, orderScopes)
	},
	"mediated": func(w *fixture) error { return w.s.SignIn(w.ctx, agenttest.Flow(poppytest.Alice), orderScopes) },
}

func TestTheSameApplicationCodeRunsOnEveryVersion(t *testing.T) {
	alice := poppytest.Alice
	companies := map[string]poppytest.Options{
		"plain":  {},
		"strict": {APIResource: true, RequireOperations: true, MCP: poppytest.MCPOptions{JSON: true}, Issuer: poppytest.IssuerOptions{DPoP: poppytest.DPoPNonces}},
	}
	for way, signIn := range waysToSignIn {
		for kind, opts := range companies {
			opts.Accounts = []poppytest.Account{alice}
			t.Run(way+"/"+kind, func(t *testing.T) {
				inVersions(t, everyVersion, opts, func(w *fixture) { journey(w, signIn) })
			})
		}
	}
}

// journey is the application. It never asks which version it is speaking.
func journey(w *fixture, signIn func(*fixture) error) {
	company, err := w.agent.Discover(w.ctx, "Shop.Example")
	w.Must(err)
	if company.Version != w.version || company.WebsiteOnly() {
		w.Fatalf("discovered %+v", company)
	}

	_, _, err = w.post(w.s, "/cart/items", `{"sku":"kettle-steel","quantity":1}`)
	w.Must(err)
	w.needsSignIn(w.s)
	w.Must(signIn(w))
	if orders, cart := w.get(w.s, "/orders"), w.get(w.s, "/cart"); !strings.Contains(orders, "1001") || !strings.Contains(cart, "kettle-steel") {
		w.Errorf("signed in, the orders are %s and the cart is %s", orders, cart)
	}

	tools, err := mcpclient.Connect(w.ctx, w.s, nil)
	w.Must(err)
	profile, err := mcpclient.Call[map[string]string](w.ctx, tools, "getProfile", nil)
	w.Must(errors.Join(err, tools.Close()))
	if profile["account"] != "alice" {
		w.Errorf("the MCP server says %v", profile)
	}

	chat, reply, err := w.chat().Ask(w.ctx, conversation.FromUser("Which orders do I have?"))
	w.Must(err)
	if !strings.Contains(reply.Text(), "Order 1001") {
		w.Errorf("the Company said %q", reply.Text())
	}
	w.Must(chat.Close(w.ctx))

	// Each approval's answer is lost, and another instance gives it.
	for channel, cancel := range waysToCancel {
		placed, err := w.s.User().Approve(w.ctx, w.terms(second(w.post(w.s, "/purchases", `{"sku":"kettle-steel","quantity":1}`))).ID, nil)
		w.Must(err)
		orders := w.Company.Orders("alice")
		order, before := orders[len(orders)-1].ID, w.Company.TimesPerformed("cancelOrder")
		if !strings.Contains(string(placed.Response.Body), order) {
			w.Errorf("the purchase of %s was answered with %s", order, placed.Response.Body)
		}

		terms := w.terms(cancel(w, order))
		if !strings.Contains(terms.Summary, order) || w.Company.TimesPerformed("cancelOrder") != before {
			w.Fatalf("by %s the terms are %+v", channel, terms)
		}
		w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true})
		result, err := w.instance().User("alice").Approve(w.ctx, terms.ID, nil)
		w.Must(err)
		if outcome := result.Approval.Outcome; outcome != operations.Performed && outcome != operations.Sent || w.Company.TimesPerformed("cancelOrder") != before+1 {
			w.Errorf("by %s the outcome is %s, and it was performed %d times", channel, outcome, w.Company.TimesPerformed("cancelOrder")-before)
		}
	}
	if lost := w.Company.Stats().Faults; lost != len(waysToCancel) {
		w.Errorf("%d answers were lost", lost)
	}

	page, err := web.New(w.s, nil).Fetch(w.ctx, "/")
	w.Must(err)
	if !strings.Contains(page.Text, "ettle") {
		w.Errorf("the home page is %+v", page)
	}

	w.Must(w.s.SignOut(w.ctx))
	w.needsSignIn(w.s)
	if cart := w.get(w.s, "/cart"); len(w.Company.Grants()) > 0 || w.Company.Stats().Sessions != 1 {
		w.Errorf("signed out, there are the grants %v and %d Sessions, and the cart is %s", w.Company.Grants(), w.Company.Stats().Sessions, cart)
	}
}

func second(_ int, _ string, err error) error { return err }

func TestAnApprovalEndsTheSameWayInEveryDraftUnderEveryFault(t *testing.T) {
	for _, fault := range []struct {
		kind             poppytest.FaultKind
		asked, performed int
	}{
		{poppytest.LoseAnswer, 1, 1}, {poppytest.HangUp, 1, 1}, {poppytest.Performing, 1, 1}, {poppytest.ChangeTerms, 2, 1},
		{poppytest.Decline, 1, 0}, {poppytest.ExpireToken, 1, 1}, {poppytest.EndSession, 1, 1}, {poppytest.RateLimit, 1, 1},
	} {
		for channel, cancel := range waysToCancel {
			t.Run(string(fault.kind)+"/"+channel, func(t *testing.T) {
				inVersions(t, everyDraft, poppytest.Options{}, func(w *fixture) {
					asked := 0
					w.s = w.open(w.agent, &poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) {
						asked++
						return poppy.Yes("tap"), nil
					}})
					agenttest.SignIn(w, w.s)
					w.Company.Inject(poppytest.Fault{Kind: fault.kind, OnlyApproved: true})
					err := cancel(w, "1001")
					if n := w.Company.TimesPerformed("cancelOrder"); n != fault.performed || asked != fault.asked || w.Company.Stats().Faults != 1 || n == 1 && err != nil {
						w.Errorf("performed %d times after %d questions and %d faults: %v", n, asked, w.Company.Stats().Faults, err)
					}
					ledger := agenttest.All(w, w.s.User().Ledger(w.ctx))
					if outcome := ledger[len(ledger)-1].Outcome; outcome != operations.Sent && (outcome == operations.Performed) != (fault.performed == 1) || outcome == operations.Unknown {
						w.Errorf("the ledger says %s", outcome)
					}
				})
			})
		}
	}
}
