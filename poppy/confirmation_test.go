package poppy_test

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// confirm proposes a request as a confirmation, to be answered later.
func (c *agentInstance) confirm(method, path, body string) error {
	c.t.Helper()
	request := &operations.Request{Method: method, URL: c.company.APIURL(path), Body: []byte(body)}
	stored, err := json.Marshal(request)
	c.must(err)
	p := poppy.Proposal{Channel: poppy.ChannelAPI, Action: request.String(), Request: stored, Identity: approvals.RequestIdentity(request)}
	p.Terms = json.RawMessage(`{"total":{"amount":"0.00"}}`)
	_, err = c.s.Propose(c.t.Context(), p, func(context.Context, *poppy.Session, poppy.Delivery) (operations.Reply, error) {
		c.t.Error("a confirmation was sent without the User's answer")
		return operations.Reply{}, errors.ErrUnsupported
	})
	return err
}

// confirmation returns the one that err waits for.
func (c *agentInstance) confirmation(err error) *poppy.Approval {
	c.t.Helper()
	a := verdictAs[*poppy.ApprovalRequiredError](c.t, err).Approval
	if a.OperationID != "" {
		c.t.Fatalf("got the Company's terms, want a confirmation: %+v", a)
	}
	return a
}

func TestAConfirmationIsSentOnlyOnTheUsersYes(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		k.permit(func(p *poppy.Permission) { p.Action = "POST " + k.Company.APIURL("/cart/items") })
		add := func() error { return k.confirm(http.MethodPost, "/cart/items", `{"sku":"tea-green"}`) }
		a := k.terms(add())
		if again := k.terms(add()); again.ID != a.ID || a.OperationID != "" || len(k.Company.RequestsTo("", "*/cart/items")) > 0 {
			t.Fatalf("got %+v, then %+v", a, again)
		}
		k.must(errors.Join(k.instance(t).approve(a.ID), k.approve(a.ID)))
		if sent := k.Company.RequestsTo("", "*/cart/items"); len(sent) != 1 || sent[0].Header.Get(operations.Header) != "" {
			t.Errorf("sent %d requests", len(sent))
		}

		late := k.terms(add())
		time.Sleep(25 * time.Hour)
		_ = verdictAs[*poppy.NotPerformedError](t, k.approve(late.ID))
	})
}

func TestAConfirmationIsNeverSentTwice(t *testing.T) {
	for method, path := range map[string]string{http.MethodPost: "/cart/items", http.MethodGet: "/cart"} {
		for _, kind := range []poppytest.FaultKind{poppytest.LoseAnswer, poppytest.Unavailable} {
			t.Run(method+" "+string(kind), func(t *testing.T) {
				withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
					a := k.terms(k.confirm(method, path, `{"sku":"tea-green"}`))
					k.Company.Inject(poppytest.Fault{Kind: kind})
					for _, err := range []error{k.approve(a.ID), k.approve(a.ID), k.instance(t).settle(a.ID), k.confirm(method, path, `{"sku":"tea-green"}`)} {
						_ = verdictAs[*poppy.OutcomeUnknownError](t, err)
					}
					if n := len(k.Company.RequestsTo(method, "*"+path)); n != 1 {
						t.Errorf("sent %d times", n)
					}
					k.must(k.alice.Resolve(t.Context(), a.ID, operations.Performed))
					k.terms(k.confirm(method, path, `{"sku":"tea-green"}`))
				})
			})
		}
	}
}

func TestAConfirmationDoesNotApproveTheCompanysTerms(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		k.permit(nil)
		terms := k.terms(k.approve(k.terms(k.confirm(http.MethodPost, "/purchases", `{"sku":"tea-green"}`)).ID))
		k.wantBought(0, 0)
		k.must(k.approve(terms.ID))
		k.wantBought(1, 1)
	})
}

func TestTermsThatAConfirmationDrawsAreApprovedAsTheyWereIssued(t *testing.T) {
	for _, issuedTo := range []string{"", "alice"} {
		withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
			visitor := k.as("visitor", nil)
			confirmation := k.terms(visitor.confirm(http.MethodPost, "/subscriptions", `{"email":"v@mail.example"}`))
			if issuedTo != "" {
				agenttest.SignIn(t, visitor.s)
			}
			terms := k.terms(visitor.approve(confirmation.ID))
			agenttest.SignIn(t, visitor.s)
			k.must(visitor.approve(terms.ID))
			if done := k.Company.Performed(); len(done) != 1 || done[0].Caller.Account != issuedTo {
				t.Errorf("terms issued to %q were performed as %+v", issuedTo, done)
			}
		})
	}
}
