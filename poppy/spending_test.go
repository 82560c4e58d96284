package poppy_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// twoTeasADay is a cap with room for two purchases.
func twoTeasADay(c *poppy.Config) {
	c.SpendingCap = func(context.Context, *poppy.User) (poppy.Cap, error) {
		return poppy.Cap{Max: poppy.Money{Amount: 1300, Currency: "EUR"}, Period: 24 * time.Hour}, nil
	}
}

func (c *agentInstance) wantSpent(want int64) {
	c.t.Helper()
	if _, spent, err := c.alice.Spending(c.t.Context()); err != nil || spent.Amount != want {
		c.t.Fatalf("spent %v (%v), want %d", spent, err, want)
	}
}

func TestBeforeApprove_EveryPath(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		doubt := k.doubtful("doubt", poppytest.LoseAnswer)
		errRisk := errors.New("too risky")
		c := k.instance(t, func(c *poppy.Config) {
			c.BeforeApprove = func(_ context.Context, u *poppy.User, a *poppy.Approval) error {
				if u.Name() != "alice" || a.Approver == "" {
					t.Errorf("asked about %s, %+v", u.Name(), a)
				}
				return errRisk
			}
		})
		c.must(c.settle(doubt.ID))
		seen := len(k.Company.Approvals())
		vetoed := func(err error) {
			t.Helper()
			c.wantEntry(verdictAs[*poppy.NotPerformedError](t, err).Approval.ID, operations.NotPerformed, poppy.ReasonVetoed)
			if !errors.Is(err, errRisk) || poppy.Explain(err).Code != "approval_vetoed" {
				t.Errorf("got %v, explained as %+v", err, poppy.Explain(err))
			}
		}
		vetoed(c.approve(c.terms(c.buy("tap")).ID))
		vetoed(c.answering(poppy.Yes(""), nil).buy("callback"))
		vetoed(c.approveLate(c.expired("late").ID))
		_, err := c.answering(poppy.Always(""), nil).s.Propose(t.Context(), poppy.Proposal{Channel: poppy.ChannelAPI, Action: "a", Terms: []byte("{}"), Always: "a"}, nil)
		vetoed(err)
		c.permit(nil)
		vetoed(c.buy("permission"))
		if left := agenttest.All(t, c.alice.Permissions(t.Context())); len(left) != 1 || left[0].Count != 0 {
			t.Errorf("the permissions are %+v", left)
		}
		c.wantBought(1, seen)
	})
}

func TestSpendingCap_AcrossInstancesAndApprovers(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		var taps sync.WaitGroup
		for i := range 6 {
			c := k.instance(t, twoTeasADay)
			id := c.terms(c.post("/purchases", `{"sku":"tea-green","note":"`+strconv.Itoa(i)+`"}`)).ID
			time.Sleep(time.Second)
			taps.Go(func() {
				time.Sleep(time.Duration(6-i) * time.Second)
				err := c.approve(id)
				if again, repeats := errors.AsType[*poppy.ApprovalRequiredError](err); repeats {
					err = c.approve(again.Approval.ID)
				}
				if err != nil && poppy.Explain(err).Code != "over_cap" {
					t.Error(err)
				}
			})
		}
		taps.Wait()
		c := k.instance(t, twoTeasADay)
		c.permit(nil)
		if err := c.buy("permitted"); poppy.Explain(err).Code != "over_cap" {
			t.Errorf("got %v", err)
		}
		c.wantBought(2, 2)
		c.must(c.answering(poppy.Yes(""), nil).post("/orders/1001/cancel", "{}"))
		c.wantSpent(1300)
		time.Sleep(25 * time.Hour)
		c.must(c.buy("tomorrow"))
		c.wantSpent(650)
	})
}

func TestSpendingCap_KeptInDoubtAndGivenBack(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		c := k.instance(t, twoTeasADay)
		k.Company.Inject(poppytest.Fault{Kind: poppytest.Decline, OnlyApproved: true})
		_ = verdictAs[*poppy.NotPerformedError](t, c.approve(c.terms(c.buy("declined")).ID))
		c.wantSpent(0)
		doubt := c.doubtful("doubt", poppytest.LoseAnswer)
		time.Sleep(72 * time.Hour)
		c.wantSpent(650)
		c.must(c.alice.Resolve(t.Context(), doubt.ID, operations.NotPerformed))
		c.wantSpent(0)
	})
}

func TestSpendingCap_NeverPassedAfterACrash(t *testing.T) {
	for n, struck := 1, true; struck; n++ {
		withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
			dying, c := k.instance(t, twoTeasADay), k.instance(t, twoTeasADay)
			id := c.terms(c.buy("first")).ID
			cameToIt := dying.line.failAt(n, 1<<30, n%2 == 0)
			_ = dying.approve(id)
			struck = cameToIt()
			time.Sleep(time.Minute)
			c.must(c.approve(id))
			c.wantSpent(650)
			dying.line.mend()
		})
	}
}

func TestSpendingCap_UnknownCosts(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		asks := k.instance(t, twoTeasADay).answering(poppy.Yes(""), nil)
		doesNotAsk := asks.as("alice", &poppy.SessionOptions{NoOperations: true, OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) {
			return poppy.Yes(""), nil
		}})
		perform := func(context.Context, *poppy.Session, poppy.Delivery) (operations.Reply, error) {
			return operations.Reply{Outcome: operations.Performed}, nil
		}
		for i, row := range []struct {
			channel       poppy.Channel
			action, terms string
			own, allowed  bool
		}{
			{"api", "POST https://a.example/purchases", `{"sku":"x"}`, false, false},
			{"api", "POST https://a.example/v1/orders", `{"sku":"x"}`, false, false},
			{"mcp", "bookRoom", `{"room":7}`, false, false},
			{"mcp", "cancel_and_rebook_ticket", `{}`, false, false},
			{"api", "POST https://a.example/x", `{"total":"5.00 USD"}`, true, false},
			{"api", "POST https://a.example/x", `{"deposit":"5.00 EUR","price_per_night":"9.00 EUR"}`, true, false},
			{"api", "POST https://a.example/bookings/7/cancel", `{}`, false, true},
			{"mcp", "cancel_order", `{"id":7}`, false, true},
			{"api", "PUT https://a.example/address", `{"street":"Mill Lane"}`, false, true},
			{"conversation", "conversation", `{"text":"Where are my 20.00 EUR?"}`, false, true},
			{"ucp", "create_checkout", `{}`, false, true},
			{"conversation", "conversation", `{"order_id":"7"}`, true, true},
		} {
			p := poppy.Proposal{Channel: row.channel, Action: row.action, Terms: []byte(row.terms), Identity: strconv.Itoa(i)}
			c := doesNotAsk
			if row.own {
				c = asks
				p.Operation = &operations.Operation{ID: strconv.Itoa(i), Revision: "1", Terms: p.Terms, ExpiresAt: time.Now().Add(time.Hour)}
			}
			if _, err := c.s.Propose(t.Context(), p, perform); row.allowed && err != nil || !row.allowed && poppy.Explain(err).Code != "cost_unknown" {
				t.Errorf("%+v: %v", row, err)
			}
		}
	})
}

func TestPermission_PeriodAtAnyCompany(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		c := k.instance(t, func(c *poppy.Config) {
			c.Checks["total"] = func(ctx context.Context, a *poppy.Approval, p *poppy.Permission) (poppy.CheckResult, error) {
				if p.User != "alice" {
					t.Errorf("the check is told of %q", p.User)
				}
				return checkTotal(ctx, a, p)
			}
		})
		c.permit(func(p *poppy.Permission) {
			p.Company, p.Action, p.Period, p.MaxAmount, p.Currency = poppy.AnyCompany, poppy.AnyAction, 24*time.Hour, 700, "EUR"
		})
		c.must(c.buy("one"))
		time.Sleep(23 * time.Hour)
		c.terms(c.buy("two"))
		time.Sleep(2 * time.Hour)
		c.must(c.buy("three"))
		c.wantBought(2, 2)
	})
}

func TestWork_BlockedDoubtKeepsItsTries(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		doubt := k.doubtful("doubt", poppytest.LoseAnswer)
		k.must(k.agent.Block(t.Context(), "shop.example"))
		go func() { _ = k.agent.Work(t.Context(), &poppy.WorkOptions{Interval: 2 * time.Minute}) }()
		time.Sleep(5 * time.Hour)
		if k.wantEntry(doubt.ID, operations.Unknown, "").NeedsResolve {
			t.Error("the worker has given up")
		}
		time.Sleep(24 * time.Hour)
		if !k.wantEntry(doubt.ID, operations.Unknown, "").NeedsResolve {
			t.Error("no person is asked")
		}
	})
}
