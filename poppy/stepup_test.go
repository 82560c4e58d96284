package poppy_test

import (
	"context"
	"net/http"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

func TestStepUp_OneQuestionByCallback(t *testing.T) {
	for _, name := range []string{"Session.Client", "openapi", "mcpclient", "conversation", "tool of an API", "tool of MCP", "tool of our own"} {
		inBubble(t, name, func(t *testing.T) {
			co := startShop(t, withoutOperations)
			var asked []*poppy.Approval
			s := agenttest.Open(t, co.instance(), co.Company, answering(poppy.Yes("tap"), &asked))
			agenttest.SignIn(t, s, "orders:read")
			if err := routes[name].write(t.Context(), s); err != nil || len(asked) != 1 || co.TimesPerformed("purchase") != 1 {
				t.Errorf("asked %d times: %v", len(asked), err)
			}
		})
	}
}

func TestStepUp_OnTheWayTakesNoYesToAnotherAccount(t *testing.T) {
	carol := poppytest.Account{Name: "carol", Email: "carol@mail.example", Password: "secret"}
	inBubble(t, "", func(t *testing.T) {
		co := startShop(t, poppytest.Options{NoOperations: true, Accounts: []poppytest.Account{poppytest.Alice, carol}})
		var ran, asked int
		co.HandleAPI(poppytest.Route{Method: "POST", Path: "/gift", Handler: func(w http.ResponseWriter, r *http.Request) {
			if poppytest.RequireScopes(w, r, "orders:write") {
				ran++
			}
		}})
		s := agenttest.Open(t, co.instance(), co.Company, &poppy.SessionOptions{
			OnSignIn: func(context.Context, *poppy.SignInRequest) (signin.Flow, error) { return agenttest.Flow(carol), nil },
			OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) {
				asked++
				if asked > 1 {
					return poppy.No(), nil
				}
				return poppy.Yes("tap"), nil
			},
		})
		agenttest.SignIn(t, s, "orders:read")
		if _, _, err := agenttest.Do(t.Context(), s, http.MethodPost, co.APIURL("/gift"), ""); err == nil || ran != 0 || asked != 2 {
			t.Errorf("ran %d times after %d questions: %v", ran, asked, err)
		}
	})
}
