package poppy_test

import (
	"errors"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestNoOtherCallerUsesATokenThatIsStillBeingSaved(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s := a.signedIn()
		x.Company.ExpireTokens()
		before := len(x.Company.Requests())
		var begun atomic.Bool
		var other func() error
		a.store.intercept(x.onceRefreshed(func(c storeCall) error {
			if c.write && !begun.Swap(true) {
				other = x.aside(func() error { return x.try(s, "/orders") })
				time.Sleep(time.Second)
				if slices.ContainsFunc(x.Company.Requests()[before:], func(r poppytest.Request) bool {
					return r.URL.Path == "/v1/orders" && r.Status == http.StatusOK
				}) {
					x.Error("the new token was used before the store had it")
				}
			}
			return c.do()
		}))
		x.Must(x.try(s, "/orders"))
		x.Must(other())
	})
}

// A standing permission would meet the doubt before anyone was asked, so here there is none.
func TestTheUserIsNotAskedAboutAnActionInDoubt(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		a := k.doubtful("a", poppytest.LoseAnswer)
		var asked []*poppy.Approval
		for _, err := range []error{k.buy("a"), k.instance(t).answering(poppy.Yes(""), &asked).buy("a")} {
			if held, ok := errors.AsType[*poppy.OutcomeUnknownError](err); !ok || held.Approval.ID != a.ID || len(asked) > 0 {
				t.Errorf("after %d prompts: %v", len(asked), err)
			}
		}
	})
}
