// Generated runs a client that oapi-codegen made, unchanged, over a Session.
// The client knows nothing of Poppy: signing, sign-in and approval all happen
// beneath its HTTP client.
//
//	go run ./examples/generated
package main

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
	"net/http"
	"os"
	"slices"

	"github.com/poppygo/poppy-go/examples/generated/shop"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/signin"
)

const clientID = "https://agent.example/agent.json"

func main() {
	company, err := poppytest.New(nil)
	if err != nil {
		log.Fatal(err)
	}
	err = run(context.Background(), company, os.Stdout)
	company.Close()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, company *poppytest.Company, out io.Writer) (err error) {
	agent, err := newAgent(company)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, agent.Close(ctx)) }()

	// A real agent asks its User in both callbacks.
	s, err := agent.User("alice").Open(ctx, company.Domain(), &poppy.SessionOptions{
		OnSignIn: func(_ context.Context, need *poppy.SignInRequest) (signin.Flow, error) {
			fmt.Fprintln(out, "Signing in for", need.Scopes)
			return signin.Direct{Open: company.Consent}, nil
		},
		OnApproval: func(_ context.Context, approval *poppy.Approval) (poppy.Answer, error) {
			fmt.Fprintf(out, "Approving %q\n", approval.Summary)
			return poppy.Yes("tap"), nil
		},
	})
	if err != nil {
		return err
	}

	// This is all that ties the generated client to Poppy.
	client, err := shop.NewClientWithResponses(company.APIURL(""), shop.WithHTTPClient(s.Client()))
	if err != nil {
		return err
	}
	return cancelAnOrder(ctx, client, out)
}

// cancelAnOrder is ordinary code for a generated client. It leaves the
// Poppy-Version parameter empty, because the Session sets that header.
func cancelAnOrder(ctx context.Context, client *shop.ClientWithResponses, out io.Writer) error {
	found, err := client.SearchProductsWithResponse(ctx, &shop.SearchProductsParams{Q: new("kettle")})
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "Searched signed out:", found.Status())

	listed, err := client.ListOrdersWithResponse(ctx, &shop.ListOrdersParams{})
	if err != nil {
		return err
	}
	type order struct{ ID, Status string }
	var list struct{ Orders []order }
	if err := json.Unmarshal(listed.Body, &list); err != nil {
		return err
	}
	i := slices.IndexFunc(list.Orders, func(o order) bool { return o.Status == "open" })
	if i < 0 {
		return fmt.Errorf("no open order (%s)", listed.Status())
	}

	id := list.Orders[i].ID
	cancelled, err := client.CancelOrderWithResponse(ctx, id, &shop.CancelOrderParams{}, shop.CancelOrderJSONRequestBody{Reason: new("Ordered twice")})
	if err != nil {
		return err
	}
	if cancelled.StatusCode() != http.StatusOK {
		return fmt.Errorf("cancelling %q: %s", id, cancelled.Status())
	}
	fmt.Fprintf(out, "Cancelled %q\n", id)
	return nil
}

// newAgent makes an agent with a throwaway key, which reaches only the test Company.
func newAgent(company *poppytest.Company) (*poppy.Agent, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	agent, err := poppy.New(poppy.Config{
		ClientID: clientID,
		Name:     "Errand",
		Keys:     []crypto.Signer{key},
		Store:    store.NewMemory(),
		Network:  poppy.Network{RootCAs: company.RootCAs(), DialContext: company.DialContext, InsecureAllowAnyAddress: true},
	})
	if err != nil {
		return nil, err
	}
	company.AddAgent(clientID, agent.Handler())
	return agent, nil
}
