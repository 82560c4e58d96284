package pages_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/session"
)

func TestApproval_ManyTapsBuyOnce(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(f *fixture) {
		f.Company.SetPrice("kettle-steel", 4900)
		page := f.buy("kettle-steel")
		f.browser.open(page+"?answer=yes").says("shop.example Kettle Shop Amount 49.00 EUR", "SKU kettle-steel", "Total 49.00 EUR", "Open until 1 Jan 2000, 00:15 UTC").lacks("**", "{", "always")
		f.browser.press(page, "answer", "always").says("Approve")
		f.bought(0)
		var taps sync.WaitGroup
		for range 4 {
			taps.Go(func() {
				if done := f.browser.press(page, "answer", "yes").says("Done.", "by you"); done.Request.Method != http.MethodGet {
					f.Error("a reload would post again")
				}
			})
		}
		taps.Wait()
		f.browser.press(page, "answer", "no").says("too late", "Done.")
		f.browser.open(page).lacks("too late", "Deny")
		f.bought(1)
		f.browser.open(f.buy("kettle-steel")).says("This is a repeat. The same was just done. This would do it again. In the words of")
	})
}

func TestApproval_StalePage(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(f *fixture) {
		denied, expired := f.buy("kettle-steel"), f.buy("tea-green")
		f.browser.press(denied, "answer", "no").says("You said no.")
		f.browser.press(denied, "answer", "yes").says("You said no.")
		time.Sleep(8 * 24 * time.Hour)
		f.browser.press(expired, "answer", "yes").says("cannot be renewed").lacks("Approve")
		f.bought(0)
	})
}

func TestApproval_NewTermsNeedTheirOwnYes(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(f *fixture) {
		f.Company.SetPrice("kettle-steel", 4900)
		page := f.buy("kettle-steel")
		f.Company.SetPrice("kettle-steel", 9900)
		f.browser.press(page, "answer", "yes")
		next := f.browser.press(page, "answer", "yes").says("The terms have changed").lacks("Approve ").link("See the new terms")
		f.bought(0)
		f.browser.open(next).says("Amount 99.00 EUR", "The amount was 49.00 EUR")
		f.browser.press(next, "answer", "yes").says("Done.")
		f.bought(1)
	})
}

func TestApproval_OutlastsItsTab(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(f *fixture) {
		page := f.buy("kettle-steel")
		f.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, OnlyApproved: true, Duration: 3 * time.Second})
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		if _, err := f.browser.client.Do(f.browser.form(page, "answer", "yes").WithContext(ctx)); err == nil {
			f.Fatal("the tab was not closed in time")
		}
		time.Sleep(time.Minute)
		f.browser.open(page).says("Done.")
	})
}

func TestApproval_Doubt(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(f *fixture) {
		checked, resolved := f.buy("kettle-steel"), f.buy("tea-green")
		f.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true, Times: poppytest.Always})
		f.browser.press(checked, "answer", "yes").says("It is not known yet", "Check again")
		f.browser.press(resolved, "answer", "yes")
		f.browser.press(checked, "answer", "check").says("still no answer")
		f.browser.open(root).says("Not known whether done")
		f.Company.ClearFaults()
		f.browser.press(checked, "answer", "check").says("Done.", "has confirmed")
		f.browser.press(resolved, "answer", "performed").says("Done.", "found out afterwards")
		f.browser.press(resolved, "answer", "not_performed").says("too late", "Done.")
		f.bought(2)
	})
}

func TestApproval_SignInFirst(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(f *fixture) {
		page := f.buy("kettle-steel")
		f.Company.Disconnect("alice")
		link := f.browser.press(page, "answer", "yes").says("Sign in to shop.example first").link("Sign in")
		callback, err := poppytest.Person{Company: f.Company, Header: http.Header{"Cookie": {"login=alice"}}}.Callback(f.Context(), link)
		f.Must(err)
		if back := f.browser.open(callback.String()).says("You are signed in. Nothing has been sent yet"); back.Request.URL.String() != page {
			f.Errorf("the sign-in ended at %s", back.Request.URL)
		}
		f.bought(0)
		f.browser.press(page, "answer", "yes").says("Done.")
		f.browser.open(callback.String()).says("Waiting for you").lacks("You are signed in")
	})
}

func TestConfirmation_ShowsTheRequest(t *testing.T) {
	inBubble(t, poppytest.Options{NoOperations: true}, func(f *fixture) {
		page := f.pages.ApprovalURL(f.ask("/cart/items?gift=a+b", `{"sku":"tea-green","quantity":2,"giftNote":"5*3*2 \u202e"}`).ID)
		f.browser.open(page).says("Cart › items In the words of shop.example Put a product in the cart Your assistant wants", "What will be sent Gift a b SKU tea-green Quantity 2 Gift note 5*3*2 [U+202E]").lacks("Content-Type", "{")
		f.browser.press(page, "answer", "always").says("Done.")
		id := f.browser.open(root + "permissions").says("Always allow: Cart").valueOf("revoke")
		f.browserOf("bob").press(root+"permissions", "revoke", id)
		f.browser.open(root + "permissions").says("Always allow: Cart")
		for range 2 {
			f.browser.press(root+"permissions", "revoke", id).says("Revoked.", "no standing permissions")
		}
	})
}

// checkout returns the page of a UCP checkout that waits.
func (f *fixture) checkout() string {
	f.Helper()
	shop, err := ucp.Connect(f.Context(), agenttest.Open(f, f.alice, f.Company, nil), nil)
	f.Must(err)
	checkout, err := shop.CreateCheckout(f.Context(), ucp.CheckoutRequest{
		LineItems:   []ucp.LineItem{ucp.Line("gid://shop/ProductVariant/kettle-steel", 2)},
		Buyer:       &ucp.Buyer{Email: "alice@mail.example"},
		Fulfillment: ucp.ShipTo(ucp.Destination{StreetAddress: "1 Mill Lane", Locality: "Leiden", Country: "NL"}),
	})
	f.Must(err)
	_, err = shop.Complete(f.Context(), checkout, ucp.Instrument{
		HandlerID: checkout.PaymentHandlers[0].ID, Type: "card", Credential: ucp.Credential{Type: "token", Token: session.NewSecret("tok_4f9a1c77e2b04d6f")},
	})
	return f.pages.ApprovalURL(f.waiting(err).ID)
}

func TestApproval_Checkout(t *testing.T) {
	inBubble(t, poppytest.Options{UCP: poppytest.UCPOptions{On: true}}, func(f *fixture) {
		page := f.checkout()
		shown := f.browser.open(page).says("1 Mill Lane")
		shown.says("Amount 100.08 EUR", "Item 2 × Steel kettle, at 39.00 EUR each Total 78.00 EUR", "Total 100.08 EUR").lacks("10008")
		if strings.Contains(shown.html, "tok_") {
			f.Error("the page has the credential")
		}
		f.browser.press(page, "answer", "yes").says("Done.")
	})
}

func TestApproval_OrderDiffers(t *testing.T) {
	otherCurrency := func(_ string, answer map[string]any) {
		if answer["status"] == "completed" {
			answer["currency"] = "GBP"
		}
	}
	inBubble(t, poppytest.Options{UCP: poppytest.UCPOptions{On: true, EditAnswer: otherCurrency}}, func(f *fixture) {
		page := f.checkout()
		f.browser.press(page, "answer", "yes").says("placed the order, but not as you approved it")
		f.browser.open(page).says("placed the order, but not as you approved it")
	})
}
