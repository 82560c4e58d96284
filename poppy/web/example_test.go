package web_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"log"
	"net/url"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/web"
)

// openShop opens a Session at a test Company, for a User who agrees to everything.
func openShop(ctx context.Context) (s *poppy.Session, stop func()) {
	co, err := poppytest.New(nil)
	if err != nil {
		log.Fatal(err)
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		log.Fatal(err)
	}
	const clientID = "https://agent.example/agent.json"
	agent, err := poppy.New(poppy.Config{
		ClientID: clientID, Keys: []crypto.Signer{key}, Plugins: []poppy.Plugin{web.Plugin(nil)},
		Store:   store.NewMemory(),
		Network: poppy.Network{RootCAs: co.RootCAs(), DialContext: co.DialContext, InsecureAllowAnyAddress: true},
	})
	if err != nil {
		log.Fatal(err)
	}
	co.AddAgent(clientID, agent.Handler())
	s, err = agent.User("alice").Open(ctx, "shop.example", &poppy.SessionOptions{
		OnApproval: func(_ context.Context, a *poppy.Approval) (poppy.Answer, error) {
			fmt.Println("Asked:", a.Summary) // An application shows all of a.Text().
			return poppy.Yes("tap"), nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	return s, co.Close
}

func ExampleClient_Fetch() {
	ctx := context.Background()
	s, stop := openShop(ctx)
	defer stop()

	page, err := web.New(s, nil).Fetch(ctx, "/products/kettle-steel")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(page.Title)
	fmt.Println(page.Links[1].Text, page.Links[1].URL)
	fmt.Println(page.Forms[0].Fields[0].Label, page.Forms[0].Fields[0].Values)
	// Output:
	// Steel kettle · Kettle Shop
	// Cart https://shop.example/cart
	// Quantity [1]
}

func ExampleVisit_Submit() {
	ctx := context.Background()
	s, stop := openShop(ctx)
	defer stop()

	visit, err := web.Browse(ctx, s, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = visit.Close() }()
	page, err := visit.Open(ctx, "/newsletter")
	if err != nil {
		log.Fatal(err)
	}
	page, err = visit.Submit(ctx, page.Forms[0], web.Input{Values: url.Values{"email": {"alice@mail.example"}}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(page.Text)
	// Output:
	// Asked: Send a form from https://shop.example/newsletter, by its button "Subscribe".
	// Asked: Send the monthly newsletter to alice@mail.example for **0.00 EUR**.
	// Kettle Shop Cart Orders Newsletter Warranty
	// Signed out
	// # Newsletter
	// You are subscribed.
}
