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

func TestStepUp_UCPComesBeforeTheQuestion(t *testing.T) {
	const scope = "dev.ucp.shopping.cart:manage"
	inBubble(t, "", func(t *testing.T) {
		opts := withoutOperations
		opts.Scopes = map[string]string{scope: "Change your carts"}
		opts.UCP = poppytest.UCPOptions{On: true, EditProfile: func(profile map[string]any) {
			capabilities := profile["ucp"].(map[string]any)["capabilities"].(map[string]any)
			capabilities["dev.ucp.common.identity_linking"].([]any)[0].(map[string]any)["config"] = map[string]any{"scopes": map[string]any{scope: map[string]any{}}}
		}}
		co := startShop(t, opts)
		s := agenttest.Open(t, co.instance(), co.Company, nil)
		agenttest.SignIn(t, s, "orders:read")
		needed := verdictAs[*poppy.SignInRequiredError](t, routes["UCP cart"].write(t.Context(), s))
		if err := s.User().SignIn(t.Context(), needed.Request.ID, agenttest.Flow(poppytest.Alice)); err != nil {
			t.Fatal(err)
		}
		if asked, err := approveAll(t.Context(), s.User(), routes["UCP cart"].write(t.Context(), s)); err != nil || asked != 1 || routes["UCP cart"].times(co.Company) != 1 {
			t.Errorf("asked %d times: %v", asked, err)
		}
	})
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
