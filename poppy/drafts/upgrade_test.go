package drafts_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// upgrade moves the Company to 1.0, where the route acts on any request that comes.
func (w *fixture) upgrade(idle time.Duration) (acted *int) {
	acted = new(int)
	w.Company.Reconfigure(func(o *poppytest.Options) { o.Version = "1.0" })
	w.Company.Handle("POST api.shop.example/v1/subscriptions", http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if poppytest.Verify(rw, r) {
			*acted++
		}
	}))
	time.Sleep(idle)
	return acted
}

func TestUpgrade_ApprovalStaysInItsVersion(t *testing.T) {
	for _, state := range []string{"pending", "in doubt", "in doubt, stored without its version"} {
		for _, idle := range []time.Duration{time.Second, 6 * time.Minute} {
			t.Run(fmt.Sprint(state, "/", idle), func(t *testing.T) {
				inVersions(t, tokenDrafts, poppytest.Options{}, func(w *fixture) {
					_, _, err := w.post(w.s, "/subscriptions", `{"email":"a@mail.example"}`)
					id, user, want := w.terms(err).ID, w.s.User(), operations.ErrNotPerformed
					if state != "pending" {
						w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true, Times: poppytest.Always})
						_, _ = user.Approve(w.ctx, id, nil)
						w.Company.ClearFaults()
						want = operations.ErrOutcomeUnknown
					}
					if strings.HasSuffix(state, "version") {
						w.dropCarrier(id)
					}
					acted := w.upgrade(idle)
					for _, user := range []*poppy.User{user, w.instance().User("alice")} {
						if _, err := user.Approve(w.ctx, id, nil); !errors.Is(err, want) || *acted != 0 {
							w.Errorf("the request was sent %d more times: %v", *acted, err)
						}
					}
					w.Company.TakeViolations(poppytest.Misplaced) // Cached documents lead to an endpoint that has gone.
				})
			})
		}
	}
}

func TestUpgrade_EntryWithoutItsVersionSettlesInTheDraft(t *testing.T) {
	inVersions(t, everyVersion, poppytest.Options{}, func(w *fixture) {
		_, _, err := w.post(w.s, "/subscriptions", `{"email":"a@mail.example"}`)
		id := w.terms(err).ID
		w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true, Times: poppytest.Always})
		_, _ = w.s.User().Approve(w.ctx, id, nil)
		w.Company.ClearFaults()
		w.dropCarrier(id)
		if _, err := w.s.User().Settle(w.ctx, id); err != nil || w.Company.TimesPerformed("subscribe") != 1 {
			w.Errorf("performed %d times: %v", w.Company.TimesPerformed("subscribe"), err)
		}
	})
}

// dropCarrier makes an entry one that does not say how its approval goes, as in format 1.
func (w *fixture) dropCarrier(id string) {
	records, err := vault.New(w.Store, vault.Options{})
	w.Must(err)
	folder, err := records.User(w.ctx, "alice")
	w.Must(err)
	_, err = vault.Update(w.ctx, folder.Kind("ledger").Named(id), func(e *approvals.Entry) (*approvals.Entry, time.Time, error) {
		e.Carrier = ""
		return e, time.Time{}, nil
	})
	w.Must(err)
}
