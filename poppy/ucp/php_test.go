package ucp_test

import (
	"encoding/json"
	"testing"

	"github.com/poppygo/poppy-go/poppy/ucp"
)

func TestCheckout_EmptyListsForObjects(t *testing.T) {
	var checkout ucp.Checkout
	err := json.Unmarshal([]byte(`{"id":"c1","buyer":{"email":"a@mail.example","consent":[]},"payment":[],"fulfillment":[],"discounts":[],"line_items":[]}`), &checkout)
	if err != nil || checkout.ID != "c1" || checkout.Buyer.Email != "a@mail.example" {
		t.Errorf("got %+v, %v", checkout, err)
	}
}
