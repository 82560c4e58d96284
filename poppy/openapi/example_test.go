package openapi_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/openapi"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

// newAgent returns an agent that the test Company knows.
func newAgent(company *poppytest.Company, limits poppy.Limits) *poppy.Agent {
	const clientID = "https://agent.example/agent.json"
	agent := must(poppy.New(poppy.Config{
		ClientID: clientID,
		Name:     "Errand",
		Keys:     []crypto.Signer{must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))},
		Store:    store.NewMemory(),
		Network:  poppy.Network{RootCAs: company.RootCAs(), DialContext: company.DialContext, InsecureAllowAnyAddress: true},
		Limits:   limits,
	}))
	company.AddAgent(clientID, agent.Handler())
	return agent
}

// testSession returns a Session at a test Company.
func testSession(ctx context.Context) (s *poppy.Session, stop func()) {
	company := must(poppytest.New(nil))
	return must(newAgent(company, poppy.Limits{}).User("alice").Open(ctx, company.Domain(), nil)), company.Close
}

func Example() {
	ctx := context.Background()
	s, stop := testSession(ctx)
	defer stop()

	api, err := openapi.Connect(ctx, s, nil)
	if err != nil {
		log.Panic(err)
	}
	type results struct {
		Products []struct{ Name string }
	}
	found, err := openapi.Call[results](ctx, api, "searchProducts", map[string]any{"q": "kettle"}, nil)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(found.Products[0].Name)
	// Output: Steel kettle
}

func ExampleOperation_InputSchema() {
	ctx := context.Background()
	s, stop := testSession(ctx)
	defer stop()

	op := must(must(openapi.Connect(ctx, s, nil)).Operation("getOrder"))
	fmt.Println(op.Method, op.Path, op.Scopes)
	fmt.Println(string(op.InputSchema()))
	// Output:
	// GET /orders/{order_id} [orders:read]
	// {"type":"object","properties":{"order_id":{"type":"string"}},"additionalProperties":false,"required":["order_id"]}
}

func ExampleClient_NewRequest() {
	ctx := context.Background()
	s, stop := testSession(ctx)
	defer stop()
	api := must(openapi.Connect(ctx, s, nil))

	args := json.RawMessage(`{"order_id": "A-1", "body": {"reason": "Ordered twice"}}`)
	req := must(api.NewRequest(ctx, "cancelOrder", args, nil))

	// Show this to the User, and then send it with api.Do.
	fmt.Println(req.Method, req.URL)
	fmt.Println(string(must(io.ReadAll(must(req.GetBody())))))
	// Output:
	// POST https://api.shop.example/v1/orders/A-1/cancel
	// {"reason":"Ordered twice"}
}

func ExampleArgumentError() {
	ctx := context.Background()
	s, stop := testSession(ctx)
	defer stop()
	api := must(openapi.Connect(ctx, s, nil))

	_, err := api.Call(ctx, "addToCart", json.RawMessage(`{"colour": "red", "body": {"quantity": "two"}}`), nil)
	if refusal, ok := errors.AsType[*openapi.ArgumentError](err); ok {
		for _, problem := range refusal.Problems {
			fmt.Println(problem.Path, problem.Message)
		}
	}
	// Output:
	// /body/quantity got string, want integer
	// /body/sku is required
	// /colour is not a known name (the known ones: body)
}
