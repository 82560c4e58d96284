package poppy_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

func TestReentry_PendingSignIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		co := appCompany(t)
		user := agenttest.New(t, co).User("alice")
		request, err := agenttest.Open(t, user, co, nil).RequestSignIn(t.Context(), signin.Request{Scopes: []string{"orders:read"}})
		if err != nil {
			t.Fatal(err)
		}
		var inner error
		flow, _ := signInHooks["Credentials"](func(context.Context) {
			ctx, cancel := context.WithTimeout(context.Background(), reentryLimit)
			defer cancel()
			inner = user.SignIn(ctx, request.ID, agenttest.Flow(poppytest.Alice))
		}).OnSignIn(t.Context(), request)
		if err := user.SignIn(t.Context(), request.ID, flow); err != nil || !errors.Is(inner, appcode.ErrReentered) {
			t.Errorf("the outer call: %v; the inner one: %v", err, inner)
		}
	})
}

func TestReentry_ApprovalInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		co := appCompany(t)
		var user *poppy.User
		var id string
		var inner error
		user = agenttest.New(t, co, func(c *poppy.Config) {
			c.OnExchange = func(context.Context, poppy.Exchange) {
				if id != "" {
					ctx, cancel := context.WithTimeout(context.Background(), reentryLimit)
					defer cancel()
					_, inner = user.Settle(ctx, id)
				}
			}
		}).User("alice")
		s := agenttest.Open(t, user, co, nil)
		agenttest.SignIn(t, s)
		_, _, err := agenttest.Do(t.Context(), s, http.MethodPost, co.APIURL("/purchases"), `{"sku":"tea-green","quantity":1}`)
		required, ok := errors.AsType[*poppy.ApprovalRequiredError](err)
		if !ok {
			t.Fatal(err)
		}
		id = required.Approval.ID
		if _, err := user.Approve(t.Context(), id, nil); err != nil || !errors.Is(inner, appcode.ErrReentered) {
			t.Errorf("the outer call: %v; the inner one: %v", err, inner)
		}
	})
}
