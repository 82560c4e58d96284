package poppy_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

func TestNoStore_ServesOnlySignedOutUse(t *testing.T) {
	eachRoute(t, func(t *testing.T, r route, asksOn poppy.Channel, opts poppytest.Options) {
		synctest.Test(t, func(t *testing.T) {
			co := startShop(t, opts)
			co.records = nil
			err := r.write(t.Context(), agenttest.Open(t, co.instance(), co.Company, &poppy.SessionOptions{
				OnSignIn: func(context.Context, *poppy.SignInRequest) (signin.Flow, error) {
					t.Error("a sign-in was shown")
					return nil, nil
				},
				OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) {
					t.Error("an approval was shown")
					return poppy.No(), nil
				},
			}))
			if r.with == "" { // It needs neither the account nor a yes.
				if err != nil {
					t.Error(err)
				}
				return
			}
			// A message that was accepted is no error to a model, whatever its reply needs.
			if r.without == poppy.ChannelTool && asksOn != poppy.ChannelTool {
				return
			}
			if !errors.Is(err, poppy.ErrNoStore) || !strings.Contains(err.Error(), "local.Open(") || r.times(co.Company) != 0 {
				t.Errorf("performed %d times: %v", r.times(co.Company), err)
			}
		})
	})
}

func TestNoStore_RefusesASignIn(t *testing.T) {
	co := poppytest.Start(t, nil)
	s := agenttest.Open(t, agenttest.New(t, co, func(c *poppy.Config) { c.Store = nil }).User("alice"), co, nil)
	wanted := signin.Request{Scopes: []string{"orders:read"}}
	_, requestErr := s.RequestSignIn(t.Context(), wanted)
	for _, err := range []error{requestErr, s.SignIn(t.Context(), agenttest.Flow(poppytest.Alice), wanted)} {
		if !errors.Is(err, poppy.ErrNoStore) || len(co.RequestsTo(http.MethodPost, "*")) != 0 {
			t.Errorf("got %v", err)
		}
	}
}
