package poppy_test

import (
	"context"
	"errors"
	"net/http"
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
)

func TestAFailedApprovalIsResentAsItWas(t *testing.T) {
	for _, kind := range []poppytest.FaultKind{poppytest.LoseAnswer, poppytest.HangUp, poppytest.Unavailable, poppytest.Performing, poppytest.RateLimit} {
		t.Run(string(kind), func(t *testing.T) {
			withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
				var asked []*poppy.Approval
				k.Company.Inject(poppytest.Fault{Kind: kind, OnlyApproved: true, Duration: 7 * time.Second})
				k.must(k.answering(poppy.Yes("tap"), &asked).buy(""))
				sent := k.Company.RequestsTo(http.MethodPost, "*/purchases")
				if len(sent) != 3 || len(asked) != 1 || k.Company.TimesPerformed("purchase") != 1 {
					t.Fatalf("%d requests, %d prompts, %d purchases", len(sent), len(asked), k.Company.TimesPerformed("purchase"))
				}
				first, second := sent[1].Header, sent[2].Header
				if first.Get(operations.Header) != second.Get(operations.Header) || first.Get("Poppy-Session") == second.Get("Poppy-Session") {
					t.Error("a resend needs the same approval and a new Session JWT")
				}
				if told := kind != poppytest.LoseAnswer && kind != poppytest.HangUp; told && sent[2].Time.Sub(sent[1].Time) < 7*time.Second {
					t.Error("Retry-After was not waited out")
				}
			})
		})
	}
}

func TestARefusalOfTheFirstSendMeansNotPerformed(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		k.Company.Inject(poppytest.Fault{Kind: poppytest.Conflict, OnlyApproved: true, Times: 2})
		failure := verdictAs[*poppy.NotPerformedError](t, k.approve(k.terms(k.buy("a")).ID))
		if failure.Response.Status != http.StatusConflict || failure.Approval.Reason != poppy.ReasonRefused {
			t.Errorf("got %+v", failure)
		}
		// Within a call, the API's own refusal is a response like any other.
		status, _, err := agenttest.Do(t.Context(), k.answering(poppy.Yes(""), nil).s, http.MethodPost, k.Company.APIURL("/purchases"), `{"sku":"tea-green"}`)
		k.wantBought(0, 2)
		if err != nil || status != http.StatusConflict {
			t.Errorf("status %d, %v", status, err)
		}
	})
}

func TestAfterALostAnswerARefusalOrNewTermsProveNothing(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		a := k.doubtful("", poppytest.LoseAnswer)
		answerApproval(k.Company, 1, http.StatusConflict, "{}")
		_ = verdictAs[*poppy.OutcomeUnknownError](t, k.settle(a.ID))

		time.Sleep(time.Hour) // The Company forgets, and answers with a new operation.
		_ = verdictAs[*poppy.OutcomeUnknownError](t, k.settle(a.ID))
		if open := agenttest.All(t, k.alice.Approvals(t.Context())); len(open) != 1 || open[0].Outcome != operations.Unknown {
			t.Errorf("open approvals: %+v", open)
		}
	})
}

func TestADeclineSettlesADoubt(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		a := k.doubtful("", poppytest.HangUp)
		k.Company.Inject(poppytest.Fault{Kind: poppytest.Decline})
		_ = verdictAs[*poppy.NotPerformedError](t, k.settle(a.ID))
		k.wantEntry(a.ID, operations.NotPerformed, poppy.ReasonDeclined)
	})
}

func TestADoubtIsListedAndSettledAfterARestart(t *testing.T) {
	for _, kind := range []poppytest.FaultKind{poppytest.LoseAnswer, poppytest.HangUp} {
		withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
			a := k.doubtful("", kind)
			restarted := k.instance(t)
			doubts := agenttest.All(t, restarted.agent.InDoubt(t.Context()))
			if len(doubts) != 1 || doubts[0].User.Name() != "alice" || doubts[0].Approval.ID != a.ID {
				t.Fatalf("in doubt: %+v", doubts)
			}
			_, err := doubts[0].User.Settle(t.Context(), a.ID)
			k.must(err)
			k.wantEntry(a.ID, operations.Performed, "")
			if n := k.Company.TimesPerformed("purchase"); n != 1 || len(k.storedKeys("/doubt/")) > 0 {
				t.Errorf("%d purchases, and doubts %v", n, k.storedKeys("/doubt/"))
			}
		})
	}
}

func TestAnActionInDoubtIsNeitherApprovedAfreshNorPutToTheUser(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		twin := k.terms(k.as("alice", &poppy.SessionOptions{Origin: "another thread"}).buy("a"))
		a := k.doubtful("a", poppytest.LoseAnswer)
		k.permit(nil)
		var asked []*poppy.Approval
		c := k.instance(t).answering(poppy.Yes(""), &asked)
		for name, err := range map[string]error{
			"the same request":               c.buy("a"),
			"other spacing and order":        c.post("/purchases", `{ "note":"a", "sku":"tea-green" }`),
			"other words for the same terms": c.post("/purchases", `{"sku":"tea-green","note":"a","quantity":1}`),
			"terms that were waiting":        c.approve(twin.ID),
		} {
			if held, ok := errors.AsType[*poppy.OutcomeUnknownError](err); !ok || !held.Earlier || held.Approval.ID != a.ID {
				t.Errorf("%s: %v", name, err)
			}
		}
		if n := k.Company.TimesPerformed("purchase"); n != 1 || len(asked) > 0 {
			t.Errorf("%d purchases, %d prompts", n, len(asked))
		}
		k.must(c.buy("another action"))
	})
}

func TestTheUserIsNotAskedWhileTheSameActionIsBeingSent(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		a := k.terms(k.buy(""))
		k.Company.Inject(poppytest.Fault{Kind: poppytest.Unavailable, OnlyApproved: true, Times: poppytest.Always, Duration: 10 * time.Second})
		var sending sync.WaitGroup
		defer sending.Wait()
		sending.Go(func() { _ = k.approve(a.ID) })
		time.Sleep(time.Second)

		var asked []*poppy.Approval
		other := k.instance(t).answering(poppy.Answer{}, &asked)
		if doubts := agenttest.All(t, other.agent.InDoubt(t.Context())); len(doubts) > 0 {
			t.Error("an approval that is being sent is listed for settling")
		}
		if err := other.alice.Resolve(t.Context(), a.ID, operations.NotPerformed); !errors.Is(err, poppy.ErrTooLate) {
			t.Errorf("resolving it: %v", err)
		}
		if held := verdictAs[*poppy.OutcomeUnknownError](t, other.buy("")); !held.Earlier || len(asked) > 0 {
			t.Errorf("%d prompts: %v", len(asked), held)
		}
	})
}

func TestResolveEndsADoubt(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		a := k.doubtful("", poppytest.HangUp)
		if err := k.alice.Resolve(t.Context(), a.ID, operations.Pending); err == nil {
			t.Error("resolved as pending")
		}
		for range 2 {
			k.must(k.alice.Resolve(t.Context(), a.ID, operations.NotPerformed))
		}
		k.wantEntry(a.ID, operations.NotPerformed, poppy.ReasonChecked)
		_ = verdictAs[*poppy.NotPerformedError](t, k.settle(a.ID))
		afresh := k.terms(k.buy(""))
		for _, id := range []string{a.ID, afresh.ID} {
			if err := k.alice.Resolve(t.Context(), id, operations.Performed); !errors.Is(err, poppy.ErrTooLate) {
				t.Errorf("resolving what is not in doubt: %v", err)
			}
		}
		k.must(k.approve(afresh.ID))
		k.wantBought(1, 1)
	})
}

func TestACallerWhoLeavesAfterSendingIsToldUnknown(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		a := k.terms(k.buy(""))
		k.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, OnlyApproved: true, Duration: time.Minute})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := k.alice.Approve(ctx, a.ID, nil)
		_ = verdictAs[*poppy.OutcomeUnknownError](t, err)
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%v does not give its cause", err)
		}
		k.must(k.settle(a.ID))
	})
}

func TestInstancesToldToApproveTheSameThingSendOneApproval(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		a := k.terms(k.buy(""))
		// Far longer than a lease, which only the heartbeat then keeps.
		k.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, OnlyApproved: true, Duration: time.Minute})
		var all sync.WaitGroup
		for _, c := range []*agentInstance{k.agentInstance, k.agentInstance, k.instance(t), k.instance(t)} {
			all.Go(func() {
				if result, err := c.alice.Approve(t.Context(), a.ID, nil); err != nil || result.Response.Status != http.StatusOK {
					t.Errorf("approving: %+v, %v", result, err)
				}
			})
		}
		all.Wait()
		k.wantBought(1, 1)
	})
}

// stallAt holds the first store call whose key has part, and cuts off all others
// meanwhile. The function that it returns lets it go on.
func (l *storeLine) stallAt(part string, write bool) (resume func()) {
	var stalled atomic.Bool
	resumed := make(chan struct{})
	l.set(func(key string, writes bool, call func() error) error {
		if stalled.Load() {
			return errLineDown
		}
		err := call()
		if writes == write && strings.Contains(key, part) && stalled.CompareAndSwap(false, true) {
			<-resumed
		}
		return err
	})
	return func() { close(resumed) }
}

func TestAHolderThatStalledDoesNotSendBesideAnActionInDoubt(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		twin, slow := k.terms(k.buy("")), k.instance(t)
		resume, done := slow.line.stallAt("/doubt/", true), make(chan error)
		go func() { done <- slow.approve(twin.ID) }()
		time.Sleep(time.Minute)
		k.doubtful("", poppytest.LoseAnswer)
		slow.line.mend()
		resume()
		if err := <-done; err == nil || k.Company.TimesPerformed("purchase") != 1 {
			t.Errorf("%d purchases: %v", k.Company.TimesPerformed("purchase"), err)
		}
	})
}

func TestAHolderThatLostTheStoreDoesNotDenyWhatAnotherPerformed(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		a, slow := k.terms(k.buy("")), k.instance(t)
		resume, done := slow.line.stallAt("/request/", false), make(chan error)
		go func() { done <- slow.approve(a.ID) }()
		synctest.Wait()
		k.must(k.approve(a.ID))
		resume()
		if err := <-done; !errors.Is(err, poppy.ErrStoreUnavailable) || errors.Is(err, operations.ErrNotPerformed) {
			t.Errorf("the slow instance says: %v", err)
		}
	})
}

func TestTermsDoNotExpireUnderAHolderThatIsAboutToSend(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		a, slow := k.terms(k.buy("")), k.instance(t)
		time.Sleep(time.Until(a.ExpiresAt) - time.Second)
		resume, done := slow.line.stallAt("/doubt/", true), make(chan error)
		go func() { done <- slow.approve(a.ID) }()
		time.Sleep(2 * time.Second)
		meanwhile, err := k.alice.Approval(t.Context(), a.ID)
		slow.line.mend()
		resume()
		_ = verdictAs[*poppy.NotPerformedError](t, <-done)
		k.must(err)
		if meanwhile.Outcome != operations.Pending {
			t.Errorf("meanwhile, the ledger said %s", meanwhile.Outcome)
		}
		k.wantEntry(a.ID, operations.NotPerformed, poppy.ReasonExpired)
		k.wantBought(0, 0)
	})
}

func TestClearingUpAfterOneSenderDoesNotHideTheNextOnesDoubt(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		a, slow := k.terms(k.buy("")), k.instance(t)
		k.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, OnlyApproved: true, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			// The wait is kept from the next sender, and the write after it puts the
			// entry back to pending.
			slow.line.set(func(key string, write bool, call func() error) error {
				if strings.Contains(key, "/wait/") {
					return errStoreDown
				}
				if write {
					slow.line.mend()
					defer time.Sleep(time.Minute)
				}
				return call()
			})
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusTooManyRequests)
		})}, poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true, Times: poppytest.Always})
		done := make(chan error)
		go func() { done <- slow.approve(a.ID) }()
		time.Sleep(time.Second)
		second := k.approve(a.ID)
		<-done
		_ = verdictAs[*poppy.OutcomeUnknownError](t, second)
		if doubts := agenttest.All(t, k.agent.InDoubt(t.Context())); len(doubts) != 1 {
			t.Errorf("in doubt: %+v", doubts)
		}
	})
}

func TestTheRequestOfAnApprovalThatWasPutOffGoesOnceItCannotBeRenewed(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		k.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, OnlyApproved: true, Duration: time.Hour})
		_ = verdictAs[*poppy.NotPerformedError](t, k.approve(k.terms(k.buy("")).ID))
		time.Sleep(time.Hour)
		doubts := agenttest.All(t, k.agent.InDoubt(t.Context()))
		time.Sleep(7 * 24 * time.Hour)
		if left := append(k.storedKeys("/request/"), k.storedKeys("/doubt/")...); len(doubts)+len(left) > 0 {
			t.Errorf("in doubt: %v; still stored: %v", doubts, left)
		}
	})
}
