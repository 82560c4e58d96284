package poppy_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
)

// waysToCancel ask for the same action, and say what going through is called there.
var waysToCancel = map[string]struct {
	through operations.Outcome
	cancel  func(context.Context, *poppy.Session) error
}{
	"api": {operations.Performed, func(ctx context.Context, s *poppy.Session) error {
		_, _, err := agenttest.Do(ctx, s, http.MethodPost, "https://api.shop.example/v1/orders/1001/cancel", "{}")
		return err
	}},
	"mcp": {operations.Performed, func(ctx context.Context, s *poppy.Session) error {
		client, err := mcpclient.Connect(ctx, s, nil)
		if err != nil {
			return err
		}
		_, err = mcpclient.Call[poppytest.Order](ctx, client, "cancelOrder", map[string]string{"order_id": "1001"})
		return errors.Join(err, client.Close())
	}},
	"conversation": {operations.Sent, func(ctx context.Context, s *poppy.Session) error {
		client, err := conversation.New(s, nil)
		if err == nil {
			_, _, err = client.Ask(ctx, conversation.FromAgent("Please cancel order 1001."))
		}
		return err
	}},
}

// approveAll is the application's code, the same for every channel. It says yes
// to whatever terms err asks about, and returns how often it was asked.
func approveAll(ctx context.Context, user *poppy.User, err error) (asked int, _ error) {
	for ; ; asked++ {
		required, ok := errors.AsType[*poppy.ApprovalRequiredError](err)
		if !ok {
			return asked, err
		}
		_, err = user.Approve(ctx, required.Approval.ID, nil)
	}
}

func TestOneApprovalCodeServesEveryChannelUnderEveryFault(t *testing.T) {
	for _, fault := range []struct {
		kind             poppytest.FaultKind
		asked, performed int
	}{
		{poppytest.LoseAnswer, 1, 1},
		{poppytest.Performing, 1, 1},
		{poppytest.ChangeTerms, 2, 1},
		{poppytest.Decline, 1, 0},
		{poppytest.ExpireToken, 1, 1},
		{poppytest.EndSession, 1, 1},
	} {
		for channel, way := range waysToCancel {
			for _, how := range []string{"callback", "another instance"} {
				t.Run(string(fault.kind)+"/"+channel+"/"+how, func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) {
						co, shared := poppytest.Start(t, &poppytest.Options{InMemory: true}), store.NewMemory()
						instance := func() *poppy.User {
							return agenttest.New(t, co, func(c *poppy.Config) {
								c.Store, c.Plugins = shared, []poppy.Plugin{mcpclient.Plugin(nil), conversation.Plugin(nil)}
							}).User("alice")
						}
						var opts poppy.SessionOptions
						var prompted int
						if how == "callback" {
							opts.OnApproval = func(context.Context, *poppy.Approval) (poppy.Answer, error) {
								prompted++
								return poppy.Yes("tap"), nil
							}
						}
						s, other := agenttest.Open(t, instance(), co, &opts), instance()
						agenttest.SignIn(t, s)
						co.Inject(poppytest.Fault{Kind: fault.kind, OnlyApproved: true})

						asked, err := approveAll(t.Context(), other, way.cancel(t.Context(), s))

						want, wantErr := way.through, error(nil)
						if fault.performed == 0 {
							want, wantErr = operations.NotPerformed, operations.ErrNotPerformed
						}
						ledger := agenttest.All(t, other.Ledger(t.Context()))
						if last := ledger[len(ledger)-1]; !errors.Is(err, wantErr) || last.Outcome != want || string(last.Channel) != channel {
							t.Errorf("the call gave %v, and the ledger has %s by %s; want %s", err, last.Outcome, last.Channel, want)
						}
						if n := co.TimesPerformed("cancelOrder"); n != fault.performed || asked+prompted != fault.asked || co.Stats().Faults != 1 {
							t.Errorf("performed %d times after %d questions and %d faults", n, asked+prompted, co.Stats().Faults)
						}
					})
				})
			}
		}
	}
}
