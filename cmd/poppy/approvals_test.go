package main

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
)

const subscription = `{"body":{"email":"a@mail.example"}}`

// subscribe raises an approval, and returns its ID.
func (d *fixture) subscribe() string {
	d.Helper()
	return d.fails("approval_required", "call", shop, "subscribe", subscription).text("approval")
}

// subscribeAsGateway raises an approval as the gateway does.
func (d *fixture) subscribeAsGateway() (id string) {
	d.Helper()
	network, err := newNetwork(d.path("ca.pem"), d.Company.Addr())
	d.Must(err)
	a := &app{console: &console.Console{}, stateDir: d.path("state"), userName: "default", network: network}
	d.Must(a.withUser(d.Context(), func(user *poppy.User) error {
		s, err := user.Open(d.Context(), shop, &poppy.SessionOptions{Origin: "gateway"})
		d.Must(err)
		set := tools.New(s, nil)
		id = set.Call(d.Context(), "subscribe", json.RawMessage(subscription)).Approval.ID
		return set.Close()
	}))
	return id
}

func TestAnApprovalIsPerformedOnceOnEitherChannel(t *testing.T) {
	for _, tool := range []string{"cancelOrder", "mcp_cancelOrder"} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			d := publishedFixture(t, nil)
			d.signIn(poppytest.Alice)
			id := d.fails("approval_required", "call", shop, tool, `{"order_id":"1001"}`).is("operation.terms.order_id", "1001").text("approval")
			d.ok("approvals").is("approvals.0.id", id, "approvals.0.outcome", "pending")
			d.contains(d.run("approvals").exits(0).stdout, id, "Cancel order 1001")

			d.feed("y\n", "approve", id, "--json").fails("confirmation_required")
			d.fails("unknown_approval", "approve", id, "--yes", "--user", "someone else")
			d.performed("cancelOrder", 0)
			for _, e := range d.together(3, func(int) []string { return []string{"approve", id, "--yes"} }) {
				e.exits(0).last().is("outcome", "performed", "result.status", "cancelled")
			}
			d.ok("approve", id).is("outcome", "performed", "result.status", "cancelled")
			d.fails("too_late", "deny", id)
			d.performed("cancelOrder", 1)
			d.ok("approvals").is("approvals", "[]")
			d.ok("approvals", "--all").is("approvals.0.outcome", "performed")
		})
	}
}

func TestTheOperationKeepsEveryDigit(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	d.Company.HandleAPI(poppytest.Route{Method: http.MethodPost, Path: "/pay", Name: "pay", Handler: answerWith("application/json", "{}"),
		Terms: func(*http.Request) (poppytest.Terms, error) {
			return poppytest.Terms{Summary: "Pay.", Values: object{"amount": json.Number(manyDigits)}}, nil
		}})
	failed := d.fails("approval_required", "call", shop, "pay").is("operation.terms.amount", manyDigits, "operation.summary", "Pay.")
	if _, err := time.Parse(time.RFC3339, failed.text("operation.expires_at")); err != nil {
		t.Error(err)
	}
	d.contains(d.run("approve", failed.text("approval"), "--yes").exits(0).stderr, manyDigits)
	failed.is("operation.operation_id", d.Company.Approvals()[0].OperationID, "operation.revision", d.Company.Approvals()[0].Revision)
}

func TestADeniedOrDeclinedApprovalIsNotPerformed(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	id := d.subscribe()
	d.ok("deny", id)
	d.fails("not_performed", "approve", id, "--yes").is("reason", "denied")
	if sent := d.Company.Approvals(); len(sent) > 0 {
		t.Errorf("a denied approval was sent: %v", sent)
	}
	d.Company.Inject(poppytest.Fault{Kind: poppytest.Decline, OnlyApproved: true})
	d.fails("not_performed", "approve", d.subscribe(), "--yes").is("reason", "declined").at("decline")
	d.Company.Inject(poppytest.Fault{Kind: poppytest.Conflict, OnlyApproved: true})
	d.fails("not_performed", "approve", d.subscribe(), "--yes").is("reason", "refused", "status", "409")
	d.performed("subscribe", 0)
}

func TestYesNeverCoversNewTerms(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	first := d.subscribe()
	d.Company.Inject(poppytest.Fault{Kind: poppytest.ChangeTerms, OnlyApproved: true})
	second := d.fails("approval_required", "approve", first, "--yes").is("operation.terms.price.amount", "1.00").text("approval")
	d.fails("approval_required", "approve", first, "--yes").is("approval", second)
	d.performed("subscribe", 0)
	d.ok("approve", second, "--yes").is("outcome", "performed")
	d.performed("subscribe", 1)
}

func TestAnApprovalInDoubtIsSettledByAnotherProcess(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	id := d.subscribe()
	d.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true, Times: poppytest.Always})
	d.fails("outcome_unknown", "approve", id, "--yes").is("approval", id)
	d.Company.ClearFaults()
	d.ok("approvals").is("approvals.0.outcome", "unknown")
	d.fails("outcome_unknown", "call", shop, "subscribe", subscription).is("approval", id)
	d.fails("too_late", "deny", id)

	d.ok("approve", id, "--yes").is("outcome", "performed")
	d.performed("subscribe", 1)
	sent := d.Company.Approvals()
	if len(sent) < 2 || sent[0] != sent[len(sent)-1] {
		t.Errorf("want the same approval again, got %v", sent)
	}
}

func TestAnApprovalInterruptedOnItsWayIsInDoubtUntilResolved(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	id, arrived := d.subscribe(), make(chan struct{})
	d.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, OnlyApproved: true, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-r.Context().Done()
	})})
	j := d.start("approve", id, "--yes")
	<-arrived
	j.interrupt().fails("outcome_unknown")
	d.ok("resolve", id, "not_performed")
	d.ok("approve", d.subscribe(), "--yes")
	d.performed("subscribe", 1)
}

func TestAnApprovalFromTheGatewayNeedsATerminal(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	id := d.subscribeAsGateway()
	d.fails("terminal_required", "approve", id, "--yes")
	d.feed("y\n", "approve", id, "--json").fails("terminal_required")
	d.fails("terminal_required", "resolve", id, "not_performed")
	d.performed("subscribe", 0)
	d.ok("deny", id)
}
