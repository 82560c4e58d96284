package poppy_test

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// failAfterSend has the store fail from the moment that the Company has an approval.
func (k *ledgerFixture) failAfterSend() {
	k.Company.Reconfigure(func(o *poppytest.Options) {
		o.OnRequest = func(r poppytest.Request) {
			if r.Header.Get(operations.Header) != "" {
				k.line.failAt(1, math.MaxInt, false)
			}
		}
	})
}

// The test Company fails the test if a declined approval comes again.
func TestDecline_SavedOnceTheStoreIsBack(t *testing.T) {
	for _, next := range []string{"time passes", "Settle", "Close"} {
		t.Run(next, func(t *testing.T) {
			withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
				a := k.terms(k.buy("a"))
				k.Company.Inject(poppytest.Fault{Kind: poppytest.Decline})
				k.failAfterSend()
				_ = verdictAs[*poppy.OutcomeUnknownError](t, k.approve(a.ID))
				time.Sleep(time.Minute + time.Millisecond)
				k.line.mend()
				switch next {
				case "time passes":
					time.Sleep(time.Second)
				case "Settle":
					_ = verdictAs[*poppy.NotPerformedError](t, k.settle(a.ID))
				case "Close":
					k.must(k.agent.Close(t.Context()))
				}
				k.instance(t).wantEntry(a.ID, operations.NotPerformed, poppy.ReasonDeclined)
			})
		})
	}
}

func TestClose_WaitsForAnApprovalInFlight(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		a := k.terms(k.buy("a"))
		k.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, OnlyApproved: true, Duration: 20 * time.Second})
		var approving sync.WaitGroup
		approving.Go(func() { _ = k.approve(a.ID) })
		defer approving.Wait()
		time.Sleep(time.Second)

		short, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if err := k.agent.Close(short); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("with too little time: %v", err)
		}
		k.must(k.agent.Close(t.Context()))
		k.wantEntry(a.ID, operations.Performed, "")
	})
}

func TestClose_FromACallbackOfTheApprovalInFlight(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		a := k.terms(k.buy("a"))
		var c *agentInstance
		c = k.instance(t, func(config *poppy.Config) {
			config.OnExchange = func(_ context.Context, e poppy.Exchange) {
				if e.Path == "/v1/purchases" {
					_ = c.agent.Close(context.Background())
				}
			}
		})
		began := time.Now()
		k.must(c.approve(a.ID))
		if time.Since(began) > time.Second {
			t.Errorf("Close waited for itself for %v", time.Since(began))
		}
	})
}

func TestSend_CallbackCannotWaitForItsOwnSend(t *testing.T) {
	for _, call := range []string{"Approve", "the same request"} {
		t.Run(call, func(t *testing.T) {
			withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
				a := k.terms(k.buy("a"))
				var inner error
				var called atomic.Bool
				c := k.instance(t, func(config *poppy.Config) {
					config.OnExchange = func(_ context.Context, e poppy.Exchange) {
						switch {
						case e.Path != "/v1/purchases" || called.Swap(true):
						case call == "Approve":
							inner = k.approve(a.ID)
						default:
							inner = k.buy("a")
						}
					}
				})
				k.must(c.approve(a.ID))
				if inner == nil {
					t.Error("the callback's own call went through")
				}
				k.wantBought(1, 1)
			})
		})
	}
}
