package ucp_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/session"
)

// openLocal opens a Session at a local store.
func openLocal(opts *poppytest.Options) (s *poppy.Session, stop func()) {
	store, err := poppytest.New(opts)
	check(err)
	config := agenttest.Config(store)
	config.Plugins = []poppy.Plugin{ucp.Plugin(nil)}
	agent, err := poppy.New(config)
	check(err)
	store.AddAgent(config.ClientID, agent.Handler())
	s, err = agent.User("alice").Open(context.Background(), store.Domain(), nil)
	check(err)
	return s, func() {
		check(agent.Close(context.Background()))
		store.Close()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	s, stop := openLocal(poppytest.ShopifyLike())
	defer stop()

	shop, err := ucp.Connect(ctx, s, nil)
	check(err)
	page, err := shop.Search(ctx, ucp.SearchRequest{Query: "green tea"})
	check(err)
	cart, err := shop.CreateCart(ctx, ucp.CartRequest{LineItems: []ucp.LineItem{ucp.Line(page.Products[0].Variants[0].ID, 2)}})
	check(err)
	fmt.Println(cart.Text())

	link, err := shop.Handoff(cart.ContinueURL)
	check(err)
	fmt.Printf("Pay at %s (%s)\n", link.CompanyName, link.Company)
	// Output:
	// 2 × Green tea, 100 g, at 6.50 EUR each
	//   Total: 13.00 EUR
	//   Warning: Tea cannot be returned.
	// Subtotal: 13.00 EUR
	// Total: 13.00 EUR
	// Allowed unless you refuse: Offers by email
	// Allowed unless you refuse: Selling your personal data, or passing it on
	// Link: terms_of_service: https://shop.example/terms
	// Pay at Kettle Shop (shop.example)
}

func ExampleClient_Complete() {
	ctx := context.Background()
	s, stop := openLocal(&poppytest.Options{UCP: poppytest.UCPOptions{On: true}})
	defer stop()

	shop, err := ucp.Connect(ctx, s, nil)
	check(err)
	checkout, err := shop.CreateCheckout(ctx, ucp.CheckoutRequest{
		LineItems:   []ucp.LineItem{ucp.Line("gid://shop/ProductVariant/kettle-steel", 1)},
		Buyer:       &ucp.Buyer{Email: "alice@mail.example"},
		Fulfillment: ucp.ShipTo(ucp.Destination{StreetAddress: "1 Mill Lane", Locality: "Leiden", Country: "NL"}),
	})
	check(err)

	_, err = shop.Complete(ctx, checkout, ucp.Instrument{
		HandlerID: checkout.PaymentHandlers[0].ID, Type: "card",
		Credential: ucp.Credential{Type: "token", Token: session.NewSecret("from the payment handler")},
	})
	if waiting, ok := errors.AsType[*poppy.ApprovalRequiredError](err); ok {
		// Show waiting.Approval.Summary. When the User says yes, on any instance:
		result, err := s.User().Approve(ctx, waiting.Approval.ID, nil)
		check(err)
		placed, err := ucp.ReadResponse(result.Response)
		check(err)
		fmt.Println(placed.Status)
	}
	// Output: completed
}

func ExampleMoney() {
	fmt.Println(ucp.Money{Amount: 1999, Currency: "EUR"})
	fmt.Println(ucp.Money{Amount: 1999, Currency: "JPY"})
	fmt.Println(ucp.Money{Amount: 1999, Currency: "KWD"})
	// Output:
	// 19.99 EUR
	// 1999 JPY
	// 1.999 KWD
}
