package baskets

import "testing"

func TestHide_IDsLinksAndKeys(t *testing.T) {
	cart := Basket{Kind: "cart", ID: "gid://shop/Cart/hWN4Token0000000001?key=0a1b2c3d4e5f6071", Link: "https://pay.example/c/hWN4Token0000000001?key=Other0Key0000001%3D%3D"}
	short := Basket{Kind: "cart", ID: "10", Link: "https://shop.example/"}
	permalink := Basket{Kind: "checkout", ID: "checkout-number-1", Link: "https://shop.example/cart/41240000000003?utm=summer-campaign"}
	longer := Basket{Kind: "checkout", ID: "checkout-number-12"}
	for text, want := range map[string]string{
		"No " + cart.ID + ".":                                       "No " + cart.Handle() + ".",
		"Pay at (" + cart.Link + ")!":                               "Pay at (" + hiddenLink + ")!",
		"https://other.example/hWN4Token0000000001/x":               hiddenLink,
		"gid://shop/CartLine/1?cart=hWN4Token0000000001":            "gid://shop/CartLine/1?cart=[redacted]",
		`gid:\/\/shop\/Cart\/x?key=0a1b2c3d4e5f6071`:                `gid:\/\/shop\/Cart\/x?key=[redacted]`,
		"the key Other0Key0000001== is wrong":                       "the key [redacted]== is wrong",
		"checkout-number-12, checkout-number-1":                     longer.Handle() + ", " + permalink.Handle(),
		"10 for 10.00 EUR at https://shop.example/terms":            "",
		"gid://shop/ProductVariant/41240000000003, summer-campaign": "",
	} {
		if want == "" {
			want = text
		}
		if got := (List{cart, short, permalink, longer}).Hide(text); got != want {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestHideHosted_BasketsThatWereNeverNoted(t *testing.T) {
	const id, harmless = "gid://shopify/Checkout/hWN?key=k1", " gid://shopify/ProductVariant/1 https://shop.example/cart/1:1"
	got := HideHosted(id + ", https://a.example/cart/c/hWN?locale=en&key=k2." + harmless)
	if want := (Basket{Kind: "checkout", ID: id}).Handle() + ", " + hiddenLink + "." + harmless; got != want {
		t.Errorf("got %s", got)
	}
}
