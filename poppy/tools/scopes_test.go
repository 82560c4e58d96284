package tools_test

import (
	"slices"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
)

func TestExpectedScopes_OneSignInToReadAndCancel(t *testing.T) {
	withParking(t, func(w *fixture) {
		set := w.open(&poppy.SessionOptions{ExpectedScopes: []string{"orders:write", "orders:read", "unlisted"}}, nil)
		parked := w.park(set, "one", "listOrders", "")
		if want := []string{"orders:read", "orders:write"}; !slices.Equal(parked.SignIn.Scopes, want) {
			w.Fatalf("it asks for %q, want %q", parked.SignIn.Scopes, want)
		}
		agenttest.SignIn(w, set.Session(), parked.SignIn.Scopes...)
		w.resume(parked.Pending, "1001")
		w.wait(set, "cancelOrder", `{"order_id":"1001"}`)
	})
}
