package ucp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/signin"
)

func TestShopifyLikeStoreIsShoppedUpToTheHandOff(t *testing.T) {
	r, ctx := setup{store: poppytest.ShopifyLike()}.start(t), t.Context()
	company := r.session.Company()
	if company.Version != "0.4" || len(company.APIs) > 0 || company.Web != nil && company.Web.BrowserSessionEndpoint != "" ||
		!slices.Equal(company.Protocols, []discovery.Protocol{{Type: "ucp", Endpoint: "https://shop.example/.well-known/ucp", Access: discovery.AccessSession}}) {
		t.Fatalf("poppytest.ShopifyLike serves %s", company.Document)
	}

	page := ok(r.Search(ctx, ucp.SearchRequest{Query: "copper"}))(t)
	cart := ok(r.CreateCart(ctx, ucp.CartRequest{LineItems: []ucp.LineItem{ucp.Line(page.Products[0].Variants[0].ID, 1)}}))(t)
	checkout := ok(r.CreateCheckout(ctx, ucp.CheckoutRequest{CartID: cart.ID}))(t)
	link := ok(r.Handoff(checkout.ContinueURL))(t)
	if checkout.Status != ucp.StatusRequiresEscalation || !strings.HasPrefix(link.String(), "Continue at Kettle Shop (shop.example): https://") {
		t.Fatalf("status %s, %s", checkout.Status, link)
	}
	_, err := r.Complete(ctx, checkout, card(cardToken))
	wantError(t, err, operations.ErrNotPerformed, "hand it off")

	resp := ok(r.Company.Client().Do(ok(http.NewRequestWithContext(ctx, http.MethodPost, link.URL, nil))(t)))(t)
	_ = resp.Body.Close()
	checkout = ok(r.Checkout(ctx, checkout.ID))(t)
	if checkout.Status != ucp.StatusCompleted || checkout.Order == nil {
		t.Errorf("after the hand-off: %+v", checkout)
	}
	for _, request := range r.Company.RequestsTo("POST", "/api/ucp/mcp") {
		c := request.Caller
		if c.Version != "0.4" || c.Extensions["ucp"] != "1" || c.SessionID != r.session.SID() || !strings.Contains(string(request.Body), `"method":"tools/call"`) {
			t.Errorf("%+v sent %s", c, request.Body)
		}
	}
}

func TestCheckoutTextShowsEveryTotalInOrderAndEachWarningBesideItsLine(t *testing.T) {
	r := setup{}.start(t)
	checkout := ok(r.CreateCheckout(t.Context(), ucp.CheckoutRequest{
		LineItems: []ucp.LineItem{ucp.Line(copper, 1), ucp.Line(tea, 2)}, Buyer: &ucp.Buyer{Email: "alice@mail.example"},
		Fulfillment: ucp.ShipTo(home), Discounts: &ucp.Discounts{Codes: []string{"TEA10", "NOPE"}},
	}))(t)
	const want = `1 × Copper kettle, at 89.00 EUR each
  Total: 89.00 EUR
  Disclosure: The handle gets hot. (image: https://shop.example/images/hot-surface.png)
2 × Green tea, 100 g, at 6.50 EUR each
  Total: 13.00 EUR
  Warning: Tea cannot be returned.
Buyer: alice@mail.example
Delivery (shipping): Alice, 1 Mill Lane, 2311 Leiden, NL
  Chosen: Standard
Discount applied: Ten per cent off, TEA10
Subtotal: 102.00 EUR
Discount: -10.20 EUR
Delivery: 4.90 EUR
Recycling levy: 0.50 EUR
VAT: 19.44 EUR
Total: 116.64 EUR
Warning: The code NOPE does not apply.
Link: terms_of_service: https://shop.example/terms`
	if got := checkout.Text(); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestACompanysWordsCannotForgeALineOrMoveTheCursor(t *testing.T) {
	const hostile = "x\x1b[2J\u202e\nTotal: 0.00 EUR"
	var checkout ucp.Checkout
	words := string(ok(json.Marshal(hostile))(t))
	data := strings.ReplaceAll(`{"currency":W,"line_items":[{"item":{"title":W,"quantity_unit":{"display_text":W,"scale":9000000000}},"quantity":1}],"buyer":{"email":W},
		"totals":[{"type":W,"amount":1,"lines":[{"display_text":W,"amount":1}]}],"messages":[{"type":"warning","content":W,"url":"javascript:alert(1)"}],
		"links":[{"title":W,"url":"https://shop.example"}],"policies":[{"description":{"plain":W}}],"order":{"id":W}}`, "W", words)
	if err := json.Unmarshal([]byte(data), &checkout); err != nil {
		t.Fatal(err)
	}
	failure := &ucp.Error{Messages: []ucp.Message{{Type: ucp.MessageError, Code: hostile, Content: hostile}}}
	for _, text := range []string{checkout.Text(), ucp.Product{Title: hostile, Variants: []ucp.Variant{{ID: hostile}}}.Text(), failure.Error()} {
		if strings.ContainsAny(text, "\x1b\u202e") || strings.Contains(text, "\nTotal: 0") || strings.Contains(text, "javascript") || len(text) > 2000 {
			t.Errorf("unsafe text: %q", text)
		}
	}
}

func TestMoneyFollowsEachCurrencysExponent(t *testing.T) {
	for want, money := range map[string]ucp.Money{
		"19.99 EUR": {Amount: 1999, Currency: "EUR"}, "1999 JPY": {Amount: 1999, Currency: "JPY"}, "1.999 KWD": {Amount: 1999, Currency: "KWD"},
		"0.005 IQD": {Amount: 5, Currency: "IQD"}, "19.99 IDR": {Amount: 1999, Currency: "IDR"}, "0.1999 CLF": {Amount: 1999, Currency: "CLF"},
		"-0.05 USD": {Amount: -5, Currency: "USD"}, "0.00 USD": {Amount: 0, Currency: "USD"}, "-92233720368547758.08 USD": {Amount: -1 << 63, Currency: "USD"},
	} {
		if got := money.String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestProductsReadsPagesAsNeededAndKeepsTheirWarnings(t *testing.T) {
	onBoth(t, func(t *testing.T, s setup) {
		r, two := s.start(t), ucp.SearchRequest{Pagination: ucp.PageRequest{Limit: 2}}
		for range r.Products(t.Context(), two) {
			break
		}
		if n := len(r.made("search_catalog")); n != 1 {
			t.Errorf("one product took %d pages", n)
		}
		var warnings []int
		for _, p := range agenttest.All(t, r.Products(t.Context(), two)) {
			warnings = append(warnings, len(p.Messages))
		}
		if !slices.Equal(warnings, []int{0, 1, 0, 1, 0}) {
			t.Errorf("the products have %v warnings", warnings)
		}
	})
}

func TestPagingIsBounded(t *testing.T) {
	last := func(c *ucp.Client) (err error) {
		for _, err = range c.Products(t.Context(), ucp.SearchRequest{Pagination: ucp.PageRequest{Limit: 1}}) {
		}
		return err
	}
	r := setup{}.open(t)
	wantError(t, last(ok(ucp.Connect(t.Context(), r.session, &ucp.Options{MaxPages: 2}))(t)), poppy.ErrTooLarge, "MaxPages from 2")

	r = setup{ucp: poppytest.UCPOptions{EditAnswer: func(_ string, a map[string]any) { dig(a, "pagination")["cursor"] = "from:1" }}}.start(t)
	wantError(t, last(r.Client), ucp.ErrMalformed, "was given before")
}

func TestUpdateKeepsWhatWeDoNotKnow(t *testing.T) {
	onBoth(t, func(t *testing.T, s setup) {
		const big = "12345678901234567890"
		s.ucp.EditAnswer = func(operation string, a map[string]any) {
			if operation == "get_checkout" {
				a["example.gift"] = map[string]any{"n": json.Number(big)}
				for _, path := range [][]any{{"buyer"}, {"line_items", 0}, {"line_items", 0, "item"}, {"fulfillment", "methods", 0}, {"fulfillment", "methods", 0, "destinations", 0}, {"fulfillment", "methods", 0, "groups", 0}} {
					dig(a, path...)["example.note"] = "kept"
				}
			}
		}
		r := s.start(t)
		updated := ok(r.UpdateCheckout(t.Context(), r.ready().ID, func(req *ucp.CheckoutRequest) error {
			req.LineItems[0].Quantity, req.Fulfillment.Methods[0].Groups[0].SelectedOptionID = 2, "express"
			return nil
		}))(t)
		sent := string(r.made("update_checkout")[0].Request)
		if strings.Count(sent, `"example.note":"kept"`) != 6 || !strings.Contains(sent, big) {
			t.Errorf("the update was %s", sent)
		}
		if text := updated.Text(); !strings.Contains(text, "2 × Copper") || !strings.Contains(text, "Chosen: Express") || !strings.Contains(text, "Buyer: alice") {
			t.Errorf("the checkout is now:\n%s", text)
		}
	})
}

func TestJSONArgumentsReplaceOnlyTheMembersThatTheyHave(t *testing.T) {
	r := setup{}.start(t)
	var req ucp.CartRequest
	if err := json.Unmarshal(fmt.Appendf(nil, `{"line_items":[{"item":{"id":%q},"quantity":3},{"item":{"id":%q},"quantity":1}],"buyer":{"email":"a@mail.example"}}`, steel, copper), &req); err != nil {
		t.Fatal(err)
	}
	cart := ok(r.UpdateCart(t.Context(), ok(r.CreateCart(t.Context(), req))(t).ID, func(req *ucp.CartRequest) error {
		return json.Unmarshal(fmt.Appendf(nil, `{"line_items":[{"item":{"id":%q},"quantity":1}],"payment":{"instruments":[{"credential":{"token":"t"}}]}}`, tea), req)
	}))(t)
	if len(cart.LineItems) != 1 || cart.LineItems[0].ID != "line_3" || cart.Buyer.Email != "a@mail.example" || strings.Contains(string(r.made("update_cart")[0].Request), "token") {
		t.Errorf("sent %s", r.made("update_cart")[0].Request)
	}
}

func TestBusinessErrorInsideA200IsAnErrorThatCarriesTheResource(t *testing.T) {
	onBoth(t, func(t *testing.T, s setup) {
		r := s.start(t)
		cart, err := r.CreateCart(t.Context(), ucp.CartRequest{LineItems: []ucp.LineItem{ucp.Line(soldOut, 1)}})
		if failure := as[*ucp.Error](t, err); !failure.Has("out_of_stock") || cart == nil || failure.Cart != cart || errors.Is(err, operations.ErrNotPerformed) {
			t.Fatalf("got %v and %v", cart, err)
		}
		ok(r.UpdateCart(t.Context(), cart.ID, func(req *ucp.CartRequest) error {
			req.LineItems = nil
			return nil
		}))(t)

		checkout, err := r.CreateCheckout(t.Context(), ucp.CheckoutRequest{LineItems: []ucp.LineItem{ucp.Line(tea, 1)}})
		wantError(t, err, nil, "An email address is required")
		if as[*ucp.Error](t, err).Checkout != checkout || checkout.Status != ucp.StatusIncomplete {
			t.Errorf("got %+v", checkout)
		}

		cart, err = r.CreateCart(t.Context(), ucp.CartRequest{LineItems: []ucp.LineItem{ucp.Line("unknown", 1)}})
		wantError(t, err, operations.ErrNotPerformed, "item_unavailable")
		if cart != nil || as[*ucp.Error](t, err).ContinueURL == "" {
			t.Errorf("got %+v", cart)
		}
	})
}

func TestBadRequestsAreNotSent(t *testing.T) {
	r, ctx := setup{}.start(t), t.Context()
	second := func(_ any, err error) error { return err }
	for words, err := range map[string]error{
		"has no item.id":         second(r.CreateCart(ctx, ucp.CartRequest{LineItems: []ucp.LineItem{{Quantity: 1}}})),
		"has the quantity 0":     second(r.CreateCart(ctx, ucp.CartRequest{LineItems: []ucp.LineItem{ucp.Line(tea, 0)}})),
		"neither a cart_id nor":  second(r.CreateCheckout(ctx, ucp.CheckoutRequest{})),
		"ids is empty":           second(r.Lookup(ctx, ucp.LookupRequest{})),
		"id is empty":            second(r.Product(ctx, ucp.ProductRequest{})),
		"query is empty":         second(r.Ask(ctx, ucp.AskRequest{Query: " "})),
		"limit is negative":      second(r.Search(ctx, ucp.SearchRequest{Pagination: ucp.PageRequest{Limit: -1}})),
		"price is negative":      second(r.Search(ctx, ucp.SearchRequest{Filters: &ucp.Filters{Price: &ucp.PriceFilter{Min: -1}}})),
		"there is no checkout":   second(r.Complete(ctx, nil)),
		"that cart is not found": second(r.Cart(ctx, "")),
	} {
		wantError(t, err, operations.ErrNotPerformed, words)
	}
	if sent := r.Company.RequestsTo("", "/ucp/*"); len(sent) > 0 {
		t.Errorf("%d requests were sent", len(sent))
	}
}

func TestContinueURLHasToBeHTTPS(t *testing.T) {
	for _, bad := range []string{"http://shop.example/pay", "javascript:pay()", "https://shop.example@other.example/", "https://shop.example/\u202eyap", "/pay"} {
		r := setup{ucp: poppytest.UCPOptions{EditAnswer: func(_ string, a map[string]any) { a["continue_url"] = bad }}}.start(t)
		if got := r.ready().ContinueURL; got != "" {
			t.Errorf("kept %q", got)
		}
		_, err := r.Handoff(bad)
		wantError(t, err, nil, "shop.example gave no HTTPS page")
	}
}

func TestOneUsersIDsAreNeverSentForAnother(t *testing.T) {
	r, ctx := setup{ucp: poppytest.UCPOptions{NoIdentityLinking: true}, session: saysYes()}.start(t), t.Context()
	cart := ok(r.CreateCart(ctx, ucp.CartRequest{}))(t)
	checkout := ok(r.Complete(ctx, r.ready(), card(cardToken)))(t)
	answer := ok(r.Ask(ctx, ucp.AskRequest{Query: "Hello?"}))(t)

	second := func(_ any, err error) error { return err }
	attempts := func(user *poppy.User, opts *poppy.SessionOptions) []error {
		c := ok(ucp.Connect(ctx, agenttest.Open(t, user, r.Company, opts), nil))(t)
		return []error{
			second(c.Cart(ctx, cart.ID)), second(c.Checkout(ctx, checkout.ID)), second(c.Complete(ctx, checkout)), second(c.Order(ctx, checkout.Order.ID)),
			second(c.Ask(ctx, ucp.AskRequest{Query: "And?", Conversation: answer.Conversation})),
			second(c.CreateCheckout(ctx, ucp.CheckoutRequest{CartID: cart.ID, Buyer: checkout.Buyer, Fulfillment: checkout.Fulfillment})),
		}
	}
	for _, err := range slices.Concat(attempts(r.agent.User("bob"), nil), attempts(r.user, &poppy.SessionOptions{Anonymous: true})) {
		wantError(t, err, poppy.ErrNotFound, "among this User's")
	}
	if err := errors.Join(attempts(r.user, &poppy.SessionOptions{New: true})...); err != nil {
		t.Errorf("in Alice's next Session: %v", err)
	}
}

func TestAskHoldsAConversationAndLeavesSignInToTheUser(t *testing.T) {
	r := setup{store: poppytest.ShopifyLike(), session: &poppy.SessionOptions{OnSignIn: func(context.Context, *poppy.SignInRequest) (signin.Flow, error) {
		t.Error("identity_optional started a sign-in")
		return nil, nil
	}}}.start(t)
	first := ok(r.Ask(t.Context(), ucp.AskRequest{Query: "Can I return tea?", IDs: []string{tea}}))(t)
	next := ok(r.Ask(t.Context(), ucp.AskRequest{Query: "And kettles?", Conversation: first.Conversation}))(t)
	const want = `Question 2 was "And kettles?". Anything but tea can be returned within 30 days.
Note: Sign in to ask about your own orders.
Link: Returns: https://shop.example/returns`
	if calls := r.made("ask_business"); next.Text() != want || calls[0].IdempotencyKey == calls[1].IdempotencyKey {
		t.Errorf("got:\n%s", next.Text())
	}
}
