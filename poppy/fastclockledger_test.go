package poppy_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
)

func TestFastClock_ApprovalLease(t *testing.T) {
	var id string
	diesWhileSending := func(x *sessionFixture) []store.Record {
		a := x.start()
		_, _, err := agenttest.Do(x.ctx, a.open(nil), http.MethodPost, x.Company.APIURL("/subscriptions"), `{"email":"a@mail.example"}`)
		id = errorOfType[*poppy.ApprovalRequiredError](x, err).Approval.ID
		x.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, OnlyApproved: true, Duration: 2 * time.Second})
		approving := x.aside(func() error { _, err := a.alice.Approve(x.ctx, id, nil); return err })
		time.Sleep(time.Second)
		records := x.snapshot()
		x.Must(approving())
		return records
	}
	afterFastClock(t, diesWhileSending, func(x *sessionFixture) {
		if doubts := agenttest.All(x, x.start().InDoubt(x.ctx)); len(doubts) != 1 {
			x.Errorf("%d approvals are in doubt, want 1", len(doubts))
		}
	})
	afterFastClock(t, diesWhileSending, func(x *sessionFixture) {
		x.takes(0, defaultLease, func() { x.Must(x.start().alice.Resolve(x.ctx, id, operations.Performed)) })
	})
}
