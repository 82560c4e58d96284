package poppy_test

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func (c *agentInstance) approveLate(id string) error {
	_, err := c.alice.Approve(c.t.Context(), id, &poppy.ApproveOptions{InputType: "tap", Renew: true})
	return err
}

// expired returns a purchase that has waited for three days.
func (c *agentInstance) expired(note string) *poppy.Approval {
	c.t.Helper()
	a := c.terms(c.buy(note))
	time.Sleep(72 * time.Hour)
	return a
}

func TestRenew_SameAndChanged(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		old := k.expired("one")
		fresh, changed, err := k.instance(t).alice.Renew(t.Context(), old.ID)
		if err != nil || changed || fresh.ID == old.ID || fresh.Outcome != operations.Pending || !fresh.ExpiresAt.After(time.Now()) {
			t.Fatalf("got %+v, %t, %v", fresh, changed, err)
		}
		if waits := k.terms(k.approve(old.ID)); waits.ID != fresh.ID {
			t.Errorf("the old terms lead to %s, want %s", waits.ID, fresh.ID)
		}
		k.wantBought(0, 0)

		time.Sleep(time.Hour)
		k.Company.SetPrice("tea-green", 900)
		dearer := k.terms(k.approveLate(old.ID))
		if again, changed, err := k.alice.Renew(t.Context(), old.ID); err != nil || !changed || again.ID != dearer.ID {
			t.Fatalf("got %+v, %t, %v", again, changed, err)
		}
		k.terms(k.approveLate(old.ID))
		k.wantBought(0, 0)
		k.must(k.approve(dearer.ID))
		k.wantBought(1, 1)
	})
}

func TestRenew_LateTapsAtOnceBuyOnce(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		old := k.expired("one")
		var taps sync.WaitGroup
		for _, c := range []*agentInstance{k.instance(t), k.instance(t), k.instance(t)} {
			taps.Go(func() {
				if err := c.approveLate(old.ID); err != nil {
					t.Error(err)
				}
			})
		}
		taps.Wait()
		k.wantBought(1, 1)
		ledger := agenttest.All(t, k.alice.Ledger(t.Context()))
		if len(ledger) != 3 || !ledger[1].Renewal || ledger[2].Approver != operations.ByAgent {
			t.Errorf("the ledger is %+v", ledger)
		}
	})
}

func TestRenew_StoreFailsAtEveryStep(t *testing.T) {
	for n, struck := 1, true; struck; n++ {
		withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
			old := k.expired("one")
			dying := k.instance(t)
			cameToIt := dying.line.failAt(n, 1<<30, n%2 == 0)
			_, _, _ = dying.alice.Renew(t.Context(), old.ID)
			struck = cameToIt()
			time.Sleep(2 * time.Minute)
			_, _, err := k.alice.Renew(t.Context(), old.ID)
			if err != nil && !errors.Is(err, operations.ErrOutcomeUnknown) {
				t.Errorf("after call %d: %v", n, err)
			}
			renewals := 0
			for _, a := range agenttest.All(t, k.alice.Ledger(t.Context())) {
				if a.Renewal {
					renewals += a.Attempts
				}
			}
			if renewals != 1 {
				t.Errorf("after call %d, it was sent %d times", n, renewals)
			}
			k.wantBought(0, 0)
			dying.line.mend()
		})
	}
}

func TestRenew_CompanyNoLongerAsks(t *testing.T) {
	for status, want := range map[int]operations.Outcome{http.StatusOK: operations.Performed, http.StatusBadGateway: operations.Unknown} {
		withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, k.Company.APIURL("/purchases"), strings.NewReader(`{"sku":"tea-green"}`))
			req.Header.Set("Idempotency-Key", "first")
			_, err := k.s.Client().Do(req)
			old := k.terms(err)
			time.Sleep(20 * time.Minute)
			var keys []string
			k.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "/v1/purchases", Times: poppytest.Always, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				keys = append(keys, r.Header.Get("Idempotency-Key"))
				w.WriteHeader(status)
			})})
			_, _, _ = k.alice.Renew(t.Context(), old.ID)
			_ = k.approveLate(old.ID)
			k.wantEntry(k.wantEntry(old.ID, operations.NotPerformed, poppy.ReasonExpired).Next, want, "")
			if len(keys) != 1 || keys[0] == "first" || keys[0] == "" {
				t.Errorf("it was sent with the keys %q", keys)
			}
		})
	}
}

func TestRenew_WarnsOfWhatWasDoneSince(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		old := k.expired("one")
		k.must(k.approve(k.terms(k.buy("one")).ID))
		time.Sleep(5 * time.Hour)
		if fresh := k.terms(k.approveLate(old.ID)); !fresh.Repeat {
			t.Error("it is not marked as a repeat")
		}
		k.wantBought(1, 1)
	})
}

func TestRenew_Refused(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		spoken, err := k.s.Record(t.Context(), poppy.Proposal{Channel: poppy.ChannelConversation, Action: "conversation", Operation: &operations.Operation{
			ID: "op", Revision: "1", Terms: []byte("{}"), ExpiresAt: time.Now().Add(time.Minute),
		}})
		k.must(err)
		stale := k.expired("stale")
		denied := k.expired("denied")
		k.must(k.alice.Deny(t.Context(), denied.ID))
		time.Sleep(48 * time.Hour)
		for _, a := range []*poppy.Approval{spoken, stale, denied} {
			if err := k.approveLate(a.ID); !errors.Is(err, poppy.ErrNotRenewable) || poppy.Explain(err).Code != "not_renewable" {
				t.Errorf("got %v", err)
			}
			if !k.wantEntry(a.ID, operations.NotPerformed, poppy.ReasonExpired).LateYes {
				t.Error("the late yes is not recorded")
			}
		}
		if left := k.storedKeys("/request/"); len(left) > 0 {
			t.Errorf("left %q", left)
		}
	})
}

func TestRenew_ConfirmationSendsNothing(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		old, err := k.s.Record(t.Context(), poppy.Proposal{Channel: "elsewhere", Action: "ring", Terms: []byte(`{"bell":1}`)})
		k.must(err)
		time.Sleep(48 * time.Hour)
		before := k.Company.Stats().Requests
		fresh, changed, err := k.alice.Renew(t.Context(), old.ID)
		if err != nil || changed || fresh.Outcome != operations.Pending || k.Company.Stats().Requests != before {
			t.Errorf("got %+v, %t, %v", fresh, changed, err)
		}
	})
}

func TestRenew_CompanyDroppedOperations(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		old := k.terms(k.buy("one"))
		k.Company.Reconfigure(func(o *poppytest.Options) { o.NoOperations = true })
		time.Sleep(3 * time.Hour)
		for _, c := range []*agentInstance{k.agentInstance, k.instance(t)} {
			if err := c.approveLate(old.ID); !errors.Is(err, poppy.ErrNotRenewable) {
				t.Errorf("got %v", err)
			}
		}
		if waiting := agenttest.All(t, k.alice.Approvals(t.Context())); len(waiting) > 0 {
			t.Errorf("%+v still waits", waiting[0])
		}
		k.wantBought(0, 0)
	})
}

func TestRenew_AsksBeforeSendingWhatDiffers(t *testing.T) {
	for name, change := range map[string]func(*ledgerFixture){
		"a repeat": func(k *ledgerFixture) { k.must(k.approve(k.terms(k.buy("one")).ID)) },
		"another sign-in": func(k *ledgerFixture) {
			k.must(k.s.SignOut(k.t.Context()))
			agenttest.SignIn(k.t, k.s)
		},
	} {
		withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
			old := k.expired("one")
			change(k)
			sent, bought := len(k.Company.RequestsTo("POST", "/v1/purchases")), k.Company.TimesPerformed("purchase")
			asked := k.terms(k.approveLate(old.ID))
			if again := k.terms(k.approveLate(old.ID)); again.ID != asked.ID || len(k.Company.RequestsTo("POST", "/v1/purchases")) != sent {
				t.Fatalf("after %s, it was sent unasked", name)
			}
			k.must(k.approveLate(asked.ID))
			k.wantBought(bought+1, bought+1)
		})
	}
}

func TestRenew_NoCardForTermsThatALateYesCovers(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		old := k.expired("one")
		k.must(k.approveLate(old.ID))
		for _, e := range agenttest.All(t, k.alice.Events(t.Context(), "")) {
			if e.Kind == poppy.EventApprovalPermitted || e.Kind == poppy.EventApprovalWaiting && e.Subject != old.ID {
				t.Errorf("got %+v", e)
			}
		}
	})
}
