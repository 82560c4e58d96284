package poppy_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func (c *agentInstance) wantUsed(count int, amount int64) {
	c.t.Helper()
	if p := agenttest.All(c.t, c.alice.Permissions(c.t.Context()))[0]; p.Count != count || p.Amount != amount {
		c.t.Fatalf("the permission has %d uses for %d, want %d for %d", p.Count, p.Amount, count, amount)
	}
}

func checkingWith(check poppy.Check) func(*poppy.Config) {
	return func(config *poppy.Config) { config.Checks = map[string]poppy.Check{"total": check} }
}

func TestAStandingPermissionApprovesAsTheAgent(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		p := k.permit(nil)
		var asked []*poppy.Approval
		k.must(k.answering(poppy.No(), &asked).buy(""))
		if sent := k.Company.Approvals()[0]; sent.Approver != "agent" || sent.InputType != "" || len(asked) > 0 {
			t.Errorf("sent %+v, after %d prompts", sent, len(asked))
		}
		if e := agenttest.All(t, k.alice.Ledger(t.Context()))[0]; e.Approver != operations.ByAgent || e.PermissionID != p.ID || e.Instruction != "Keep me in tea" {
			t.Errorf("the ledger has %+v", e)
		}
		k.wantUsed(1, 650)
	})
}

func TestTheUserIsAskedWhereAPermissionDoesNotReach(t *testing.T) {
	for name, edit := range map[string]func(*poppy.Permission){
		"another Company":  func(p *poppy.Permission) { p.Company = "other.example" },
		"another account":  func(p *poppy.Permission) { p.Account = "work" },
		"another action":   func(p *poppy.Permission) { p.Action += "/*/cancel" },
		"another currency": func(p *poppy.Permission) { p.MaxAmount, p.Currency = 9000, "USD" },
		"over the amount":  func(p *poppy.Permission) { p.MaxAmount, p.Currency = 649, "EUR" },
		"expired":          func(p *poppy.Permission) { p.ExpiresAt = time.Now().Add(time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			withLedgerFixture(t, func(_ *testing.T, k *ledgerFixture) {
				k.permit(edit)
				k.as("bob", nil).permit(nil)
				time.Sleep(time.Second)
				k.terms(k.buy(""))
				k.wantBought(0, 0)
			})
		})
	}
}

func TestTheUserIsAskedWhenACheckCannotTell(t *testing.T) {
	finding := func(c poppy.CheckResult, err error) poppy.Check {
		return func(context.Context, *poppy.Approval, *poppy.Permission) (poppy.CheckResult, error) { return c, err }
	}
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		k.permit(nil)
		for _, check := range []poppy.Check{
			nil, finding(poppy.CheckResult{}, nil), finding(poppy.CheckResult{Covered: true}, errors.New("no rate")),
			finding(poppy.CheckResult{Covered: true, Amount: -1}, nil),
		} {
			k.terms(k.instance(t, checkingWith(check)).buy(""))
		}
		k.wantBought(0, 0)
		k.wantUsed(0, 0)
	})
}

func TestTheUserIsAskedAfterARevisionADeclineOrADenial(t *testing.T) {
	for name, end := range map[string]func(*ledgerFixture){
		"a revision": func(k *ledgerFixture) {
			k.permit(nil)
			k.Company.Inject(poppytest.Fault{Kind: poppytest.ChangeTerms})
			k.terms(k.buy(""))
		},
		"a decline": func(k *ledgerFixture) {
			k.permit(nil)
			k.Company.Inject(poppytest.Fault{Kind: poppytest.Decline})
			_ = verdictAs[*poppy.NotPerformedError](k.t, k.buy(""))
		},
		"a denial": func(k *ledgerFixture) {
			k.must(k.alice.Deny(k.t.Context(), k.terms(k.buy("")).ID))
			k.permit(nil)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
				end(k)
				other := k.instance(t)
				k.terms(other.buy(""))
				k.terms(other.post("/purchases", `{"sku":"tea-green","quantity":1}`))
				k.wantUsed(0, 0)
				k.must(other.buy("another action"))
				time.Sleep(25 * time.Hour)
				k.must(other.buy(""))
			})
		})
	}
}

func TestADeclineWhileATwinIsBeingCheckedHasTheUserAsked(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		k.permit(nil)
		k.Company.Inject(poppytest.Fault{Kind: poppytest.Decline})
		k.terms(k.instance(t, checkingWith(func(ctx context.Context, a *poppy.Approval, p *poppy.Permission) (poppy.CheckResult, error) {
			_ = verdictAs[*poppy.NotPerformedError](t, k.buy(""))
			return checkTotal(ctx, a, p)
		})).buy(""))
		k.wantBought(0, 1)
		k.wantUsed(0, 0)
	})
}

func TestAPermissionRevokedBeforeSendingSendsNothing(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		p, other := k.permit(nil), k.instance(t)
		other.line.set(func(key string, write bool, call func() error) error {
			if write && strings.Contains(key, "/doubt/") { // The amount is reserved by now.
				other.line.mend()
				k.must(k.alice.RevokePermission(t.Context(), p.ID))
			}
			return call()
		})
		a := k.terms(other.buy(""))
		k.wantBought(0, 0)
		if err := k.alice.RevokePermission(t.Context(), p.ID); !errors.Is(err, poppy.ErrNotFound) {
			t.Errorf("revoking it again: %v", err)
		}
		k.must(k.approve(a.ID))
	})
}

func TestAPermissionRevokedDuringARetryAfterSendsNothingMore(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		p := k.permit(nil)
		k.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, OnlyApproved: true, Duration: 20 * time.Second})
		time.AfterFunc(10*time.Second, func() { _ = k.alice.RevokePermission(t.Context(), p.ID) })
		k.terms(k.buy(""))
		k.wantBought(0, 0)
	})
}

func TestCapsHoldAcrossConcurrentInstances(t *testing.T) {
	for name, edit := range map[string]func(*poppy.Permission){
		"count":  func(p *poppy.Permission) { p.MaxCount = 5 },
		"amount": func(p *poppy.Permission) { p.MaxAmount, p.Currency = 6*650-1, "eur" },
	} {
		t.Run(name, func(t *testing.T) {
			withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
				k.permit(edit)
				instances := []*agentInstance{k.agentInstance, k.instance(t), k.instance(t)}
				for _, c := range instances {
					// Every writer has read the record before the first one writes.
					c.line.set(func(key string, write bool, call func() error) error {
						if write && strings.Contains(key, "/permission/") {
							time.Sleep(time.Millisecond)
						}
						return call()
					})
				}
				var all sync.WaitGroup
				for i := range 18 {
					all.Go(func() { _ = instances[i%3].buy(fmt.Sprint(i)) })
				}
				all.Wait()
				k.wantBought(5, 5)
				k.wantUsed(5, 5*650)
				if len(agenttest.All(t, k.alice.Approvals(t.Context()))) != 13 {
					t.Error("the rest do not wait for the User")
				}
			})
		})
	}
}

func TestAReservationIsReleasedOnlyForWhatWasNotPerformed(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		k.permit(func(p *poppy.Permission) { p.MaxCount = 2 })
		k.must(k.buy("kept"))
		k.Company.Inject(poppytest.Fault{Kind: poppytest.Conflict, OnlyApproved: true})
		_ = verdictAs[error](t, k.buy("refused"))
		k.wantUsed(1, 650)

		k.Company.Inject(poppytest.Fault{Kind: poppytest.HangUp, OnlyApproved: true, Times: 4})
		doubt := verdictAs[*poppy.OutcomeUnknownError](t, k.buy("in doubt"))
		k.wantUsed(2, 1300)
		k.must(k.approve(k.terms(k.buy("over the cap")).ID))
		for range 2 {
			k.must(k.alice.Resolve(t.Context(), doubt.Approval.ID, operations.NotPerformed))
			k.wantUsed(1, 650)
		}
		k.terms(k.buy("in doubt"))

		k.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, OnlyApproved: true, Duration: time.Hour})
		k.wantEntry(verdictAs[*poppy.NotPerformedError](t, k.buy("put off")).Approval.ID, operations.Pending, "")
		k.wantUsed(1, 650)
	})
}

func TestAnUnsoundPermissionIsRefusedByName(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		sound := *k.permit(nil)
		for cause, edit := range map[string]func(*poppy.Permission){
			"Instruction": func(p *poppy.Permission) { p.Instruction = " " },
			"domain":      func(p *poppy.Permission) { p.Company = "" },
			"Action":      func(p *poppy.Permission) { p.Action = "POST [" },
			"Check":       func(p *poppy.Permission) { p.Check = "any" },
			"Params":      func(p *poppy.Permission) { p.Params = []byte("{") },
			"ExpiresAt":   func(p *poppy.Permission) { p.ExpiresAt = time.Time{} },
			"negative":    func(p *poppy.Permission) { p.MaxCount = -1 },
			"Currency":    func(p *poppy.Permission) { p.MaxAmount = 1 },
		} {
			p := sound
			edit(&p)
			if _, err := k.alice.Permit(t.Context(), p); err == nil || !strings.Contains(err.Error(), cause) {
				t.Errorf("%s: %v", cause, err)
			}
		}
		if n := len(agenttest.All(t, k.alice.Permissions(t.Context()))); n != 1 {
			t.Errorf("%d permissions are stored", n)
		}
	})
}
