package poppy_test

import (
	"net/http"
	"reflect"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestForget_CoolDown(t *testing.T) {
	withStoreFixture(t, func(d storeFixture) {
		s := d.open(d.alice())
		d.check(d.send(s, http.MethodGet, "/products", ""))
		d.check(d.alice().Forget(d.Context(), nil))
		d.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "*/products", Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusTooManyRequests)
		})})
		if d.send(s, http.MethodGet, "/products", "") == nil {
			d.Fatal("the request was not limited")
		}
		d.wantNothingLeft()
	})
}

func TestForget_UserWhoIsBackStartsAfresh(t *testing.T) {
	for name, use := range oldSessionUses {
		t.Run(name, func(t *testing.T) {
			withStoreFixture(t, func(d storeFixture) {
				old := d.signIn(d.alice())
				agenttest.Get(d, old, d.Company.APIURL("/orders"))
				u := d.alice()
				d.check(u.Forget(d.Context(), nil))
				d.open(u)
				fresh := d.stored("")
				use(d, old)
				time.Sleep(time.Minute)
				if !reflect.DeepEqual(d.stored(""), fresh) {
					d.Errorf("the old Session has stored something: %d records, want %d", len(d.stored("")), len(fresh))
				}
			})
		})
	}
}
