package baskets

import (
	"strings"
	"testing"
)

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

func TestHide_LinkInAnotherForm(t *testing.T) {
	for link, echoes := range map[string][]string{
		"https://shop.example/checkouts/cn/hWN4aBcDeFgH12345678/en-us": {"%s?skip=true", "shop.example/checkouts/cn/hWN4aBcDeFgH12345678/en-us"},
		"https://shop.example/pay?a=1&session=hWN4aBcDeFgH":            {"%s#shipping", "**%s**", "https://shop.example/pay?a=1&amp;session=hWN4aBcDeFgH"},
		"https://shop.example/pay/hWN4aBcDeFgH/":                       {"ここ%s。です"},
		"https://shop.example/pay?k=hWN4aBcD%2BEf12345678":             {"the key hWN4aBcD+Ef12345678"},
		"https://shop.example/pay?k=hWN4":                              {"%s&x=1"},
	} {
		for _, echo := range echoes {
			if got := (List{{Link: link}}).Hide(strings.Replace(echo, "%s", link, 1)); strings.Contains(got, "hWN4") {
				t.Errorf("%s is left of %s", got, link)
			}
		}
	}
	const words = "Shopping-Basket totals, wool-runner-2024: https://shop.example/Shopping-Basket/help"
	if got := (List{{Link: "https://shop.example/wool-runner-2024/Shopping-Basket"}}).Hide(words); got != words {
		t.Error(got)
	}
}

func TestHideHosted_BasketsThatWereNeverNoted(t *testing.T) {
	const id, harmless = "gid://shopify/Checkout/hWN?key=k1", " gid://shopify/ProductVariant/1 https://shop.example/cart/1:1"
	got := HideHosted(id + ", https://a.example/cart/c/hWN?locale=en&key=k2." + harmless)
	if want := (Basket{Kind: "checkout", ID: id}).Handle() + ", " + hiddenLink + "." + harmless; got != want {
		t.Errorf("got %s", got)
	}
}
