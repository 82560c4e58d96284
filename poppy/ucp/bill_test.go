package ucp_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

func grandTotal(answer map[string]any) map[string]any {
	return dig(answer, "totals", len(answer["totals"].([]any))-1)
}

// editPlaced makes the store change what it says of a checkout once that is completed.
func (r *fixture) editPlaced(edit func(map[string]any)) {
	r.Company.Reconfigure(func(o *poppytest.Options) {
		o.UCP.EditAnswer = func(_ string, answer map[string]any) {
			if answer["status"] == "completed" {
				edit(answer)
			}
		}
	})
}

func TestComplete_OrderDiffers(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(map[string]any)
		want string // in the error, or "" for none
	}{
		"total":    {func(a map[string]any) { grandTotal(a)["amount"] = 99900 }, "for 999.00 EUR and not the approved"},
		"currency": {func(a map[string]any) { a["currency"] = "GBP" }, "GBP and not the approved"},
		"subtotal": {func(a map[string]any) { dig(a, "totals", 0)["amount"] = 1 }, "with other items or charges"},
		"quantity": {func(a map[string]any) { dig(a, "line_items", 0)["quantity"] = 2 }, "with other items or charges"},
		"item":     {func(a map[string]any) { dig(a, "line_items", 0, "item")["id"] = tea }, "with other items or charges"},
		"wording":  {func(a map[string]any) { grandTotal(a)["display_text"] = "Paid" }, ""},
	} {
		check := func(t *testing.T, r *fixture, placed *ucp.Checkout, err error) {
			t.Helper()
			r.wantOrders(1)
			if placed == nil || placed.Order == nil {
				t.Fatalf("got no order, and %v", err)
			}
			if c.want == "" {
				if err != nil {
					t.Error(err)
				}
				return
			}
			mismatch := as[*ucp.MismatchError](t, err)
			if mismatch.Company != "shop.example" || mismatch.Checkout != placed || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
			if errors.Is(err, operations.ErrNotPerformed) || errors.Is(err, operations.ErrOutcomeUnknown) {
				t.Errorf("%v denies that the order was placed", err)
			}
		}
		t.Run(name+", by the callback", func(t *testing.T) {
			r := setup{session: saysYes()}.start(t)
			r.editPlaced(c.edit)
			shown := r.ready()
			for range 2 {
				placed, err := r.Complete(t.Context(), shown, card(cardToken))
				check(t, r, placed, err)
			}
		})
		t.Run(name+", on another instance", func(t *testing.T) {
			onBothInFakeTime(t, func(t *testing.T, s setup) {
				r := s.start(t)
				r.editPlaced(c.edit)
				approval := r.pending(r.ready(), cardToken)
				other := s.agent(t, r.Company).User("alice")
				for range 2 { // The second reads the stored response.
					result := ok(other.Approve(t.Context(), approval.ID, nil))(t)
					placed, err := ucp.ReadResponse(result.Response)
					check(t, r, placed, err)
				}
			})
		})
	}
}
