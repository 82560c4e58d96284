package tools_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
)

func TestPolicy_PanicLeavesNoDoubt(t *testing.T) {
	w := newFixture(t, nil)
	r := w.call(w.open(nil, &tools.Options{Confirm: func(context.Context, *tools.Action) (bool, error) { panic(errPrivate) }}), "addToCart", addTea)
	checkHidden(t, "the Policy", r, true)
	if !errors.Is(r.Err, operations.ErrNotPerformed) {
		t.Errorf("got %v", r.Err)
	}
	w.succeed(w.open(nil, nil), "addToCart", addTea)
}

func TestReentry_SameCall(t *testing.T) {
	for _, from := range []string{"Policy", "OnApproval", "Session"} {
		synctest.Test(t, func(t *testing.T) {
			w := newFixture(t, &poppytest.Options{InMemory: true})
			var companies *tools.Companies
			call := func() *tools.Result {
				ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
				defer cancel()
				return companies.Call(ctx, "poppy_call_tool", []byte(`{"domain":"`+w.Company.Domain()+`","name":"addToCart","arguments":`+addTea+`}`))
			}
			var inner *tools.Result
			reenter := func(callback string) {
				if callback == from && inner == nil {
					inner = new(tools.Result)
					inner = call()
				}
			}
			onApproval := func(context.Context, *poppy.Approval) (poppy.Answer, error) {
				reenter("OnApproval")
				return poppy.Yes("tap"), nil
			}
			companies, err := tools.NewCompanies(w.user(), &tools.CompaniesOptions{
				Allow: []string{"*"},
				Session: func(context.Context, string) (*poppy.SessionOptions, error) {
					reenter("Session")
					return &poppy.SessionOptions{OnApproval: onApproval}, nil
				},
				Options: tools.Options{Confirm: func(context.Context, *tools.Action) (bool, error) {
					reenter("Policy")
					return true, nil
				}},
			})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = companies.Close() })
			if outer := call(); outer.Err != nil || inner.Err == nil || !strings.Contains(inner.Err.Error(), "a callback made this call") {
				t.Errorf("from %s: the outer call: %v; the inner one: %v", from, outer.Err, inner.Err)
			}
		})
	}
}
