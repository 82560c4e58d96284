package main

import (
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestShopShowsEveryTotalAndWarningAndHandsOff(t *testing.T) {
	store := poppytest.Start(t, poppytest.ShopifyLike())
	var out strings.Builder
	if err := run(t.Context(), &out, store, "kettle"); err != nil {
		t.Fatal(err)
	}
	const want = `
Checkout
1 × Steel kettle, at 39.00 EUR each
  Total: 39.00 EUR
1 × Copper kettle, at 89.00 EUR each
  Total: 89.00 EUR
  Disclosure: The handle gets hot. (image: https://shop.example/images/hot-surface.png)
Subtotal: 128.00 EUR
Recycling levy: 0.50 EUR
VAT: 25.70 EUR
Total: 154.20 EUR
Needs you: Pay on the store's own page.
Error: The order has no address yet.
Error: These items cannot be sent to your address.
Allowed unless you refuse: Offers by email
Allowed unless you refuse: Selling your personal data, or passing it on
Link: terms_of_service: https://shop.example/terms

Continue at Kettle Shop (shop.example): https://shop-example.platform.example/cart/c/`
	if !strings.Contains(out.String(), want) || store.TimesPerformed("complete_checkout") != 0 {
		t.Errorf("got:\n%s", &out)
	}
}

func TestShopBuysNothingThatIsOutOfStock(t *testing.T) {
	var out strings.Builder
	err := run(t.Context(), &out, poppytest.Start(t, poppytest.ShopifyLike()), "matches")
	if err == nil || !strings.Contains(out.String(), "not available") {
		t.Errorf("got %v after:\n%s", err, &out)
	}
}

func TestShop_HandsOffTheCartWithoutACheckout(t *testing.T) {
	opts := poppytest.ShopifyLike()
	opts.UCP.RefuseCheckout, opts.UCP.NeedsCountry = true, true
	var out strings.Builder
	err := run(t.Context(), &out, poppytest.Start(t, opts), "steel")
	if err != nil || !strings.Contains(out.String(), "1 × Steel kettle") || !strings.Contains(out.String(), "Continue at") {
		t.Errorf("got %v after:\n%s", err, &out)
	}
}
