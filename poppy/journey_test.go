package poppy_test

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

func TestTheWholeJourneyWorksAtEachKindOfCompany(t *testing.T) {
	for name, opts := range map[string]*poppytest.Options{
		"1.0":                   {},
		"0.4":                   {Version: "0.4"},
		"a newer 1.x":           {Version: "1.3"},
		"HTTP/1.1 and Bearer":   {HTTP1: true, Issuer: poppytest.IssuerOptions{DPoP: poppytest.DPoPOff, PAR: poppytest.PAROff}},
		"nonces and a resource": {APIResource: true, Issuer: poppytest.IssuerOptions{DPoP: poppytest.DPoPNonces, PAR: poppytest.PARRequired}},
		"a stock issuer":        {Issuer: poppytest.IssuerOptions{URL: "https://login.example/t/", NeedOfflineAccess: true, StrictClientMetadata: true}},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, co := t.Context(), poppytest.Start(t, opts)
			alice := agenttest.New(t, co).User("alice")
			s := agenttest.Open(t, alice, co, nil)
			if found := agenttest.Get(t, s, co.APIURL("/products?q=kettle")); !strings.Contains(found, "ettle") {
				t.Errorf("search found %s", found)
			}

			_, _, err := agenttest.Do(ctx, s, http.MethodGet, co.APIURL("/orders"), "")
			needed, ok := errors.AsType[*poppy.SignInRequiredError](err)
			if !ok || !slices.Equal(needed.Request.Scopes, []string{"orders:read"}) {
				t.Fatalf("reading orders signed out: %v", err)
			}
			if err := alice.SignIn(ctx, needed.Request.ID, signin.Direct{Open: co.Consent}); err != nil {
				t.Fatal(err)
			}
			if err := s.SignIn(ctx, signin.Direct{Open: co.Consent}, signin.Request{Scopes: []string{"orders:write"}}); err != nil {
				t.Fatal(err)
			}
			co.ExpireTokens()
			agenttest.Get(t, s, co.APIURL("/orders"))

			_, _, err = agenttest.Do(ctx, s, http.MethodPost, co.APIURL("/orders/1001/cancel"), "{}")
			terms, ok := errors.AsType[*poppy.ApprovalRequiredError](err)
			if !ok || co.TimesPerformed("cancelOrder") != 0 {
				t.Fatalf("cancelling: %v", err)
			}
			co.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true})
			for range 2 {
				result, err := alice.Approve(ctx, terms.Approval.ID, nil)
				if err != nil || result.Approval.Outcome != operations.Performed || !strings.Contains(string(result.Response.Body), "cancelled") {
					t.Fatalf("approving: %+v, %v", result, err)
				}
			}
			if n := co.TimesPerformed("cancelOrder"); n != 1 {
				t.Errorf("performed %d times", n)
			}

			if err := s.SignOut(ctx); err != nil {
				t.Fatal(err)
			}
			if stats := co.Stats(); stats.LiveGrants != 0 || stats.Sessions != 1 {
				t.Errorf("after signing out: %+v", stats)
			}
		})
	}
}
