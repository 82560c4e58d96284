package signin_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"log"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

const callbackURL = "https://agent.example/callback"

func ExampleClient_SignIn() {
	ctx := context.Background()
	shop, client := startShop(nil)
	defer shop.Close()

	// A real program opens the User's browser. Here a test person approves.
	grant, err := client.SignIn(ctx, signin.Direct{Open: shop.Consent}, signin.Request{Scopes: []string{"orders:read"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(grant.Scopes, grant.Token.Access.Type(), grant.RefreshToken)

	// Each refresh replaces the Grant.
	if grant, err = client.Refresh(ctx, grant, signin.RefreshRequest{}); err != nil {
		log.Fatal(err)
	}
	if err := client.Revoke(ctx, grant.RefreshToken); err != nil {
		log.Fatal(err)
	}
	_, err = client.Refresh(ctx, grant, signin.RefreshRequest{})
	fmt.Println("signed out:", errors.Is(err, signin.ErrInvalidGrant))
	// Output:
	// [orders:read] DPoP [redacted]
	// signed out: true
}

// A hosted agent starts a sign-in on one instance, and finishes it on another.
func ExampleClient_StartDirect() {
	ctx := context.Background()
	shop, client := startShop(nil)
	defer shop.Close()

	pending, err := client.StartDirect(ctx, callbackURL, session.NewID(), signin.Request{Scopes: []string{"orders:read", "orders:write"}})
	if err != nil {
		log.Fatal(err)
	}
	stored := pending.Export() // Keep it encrypted under the state, with who the User is.

	// The User approves only one scope, and their browser comes back.
	callback, err := poppytest.Person{Company: shop, Scopes: []string{"orders:read"}}.Callback(ctx, pending.URL())
	if err != nil {
		log.Fatal(err)
	}

	// Check first that this browser is that User's (§10.8).
	if pending, err = signin.ImportPending(stored); err != nil {
		log.Fatal(err)
	}
	grant, err := client.FinishDirect(ctx, pending, callback.Query())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(grant.Scopes)
	// Output: [orders:read]
}

func ExampleBestOf() {
	shop, client := startShop(&poppytest.Options{Issuer: poppytest.IssuerOptions{NoDirect: true}})
	defer shop.Close()

	flow := signin.BestOf(
		signin.Direct{Open: shop.Consent},
		signin.Device{Show: func(ctx context.Context, p signin.DevicePrompt) error {
			// Printing p itself shows all that the User must see.
			fmt.Printf("Sign in to %s (%s) on your phone.\n", p.CompanyName, p.Company)
			return shop.ConsentDevice(ctx, p.URL, p.UserCode)
		}},
	)
	grant, err := client.SignIn(context.Background(), flow, signin.Request{Scopes: []string{"orders:read"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(grant.Scopes)
	// Output:
	// Sign in to Kettle Shop (shop.example) on your phone.
	// [orders:read]
}

func ExampleMediated() {
	shop, client := startShop(nil)
	defer shop.Close()

	// Stored credentials are filed by issuer, and by nothing else.
	saved := map[string]map[string]session.Secret{
		"https://id.shop.example": {
			"email":    session.NewSecret(poppytest.Bob.Email),
			"password": session.NewSecret(poppytest.Bob.Password),
		},
	}
	grant, err := client.SignIn(context.Background(), signin.Mediated{
		Credentials: func(_ context.Context, p signin.CredentialPrompt) (map[string]session.Secret, error) {
			return saved[p.Issuer], nil
		},
		Code: func(_ context.Context, p signin.CodePrompt) (session.Secret, error) {
			fmt.Printf("Enter the code from %s (%s).\n", p.CompanyName, p.Company)
			return session.NewSecret(poppytest.Bob.OneTimeCode), nil
		},
	}, signin.Request{Scopes: []string{"orders:read"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(grant.Scopes)
	// Output:
	// Enter the code from Kettle Shop (shop.example).
	// [orders:read]
}

// startShop starts a test Company, and returns it with a Client for it.
func startShop(opts *poppytest.Options) (*poppytest.Company, *signin.Client) {
	shop, err := poppytest.New(opts)
	if err != nil {
		log.Fatal(err)
	}
	client, err := connect(context.Background(), shop)
	if err != nil {
		log.Fatal(err)
	}
	return shop, client
}

// connect makes an agent, and has it discover shop.
func connect(ctx context.Context, shop *poppytest.Company) (*signin.Client, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	identity, err := session.NewIdentity(session.IdentityConfig{
		ClientID:     "https://agent.example/agent.json",
		Name:         "Errand",
		Keys:         []crypto.Signer{key},
		RedirectURIs: []string{callbackURL, "http://127.0.0.1/callback"},
	})
	if err != nil {
		return nil, err
	}
	if err := shop.AddAgentDocuments(identity.Metadata(), identity.JWKS()); err != nil {
		return nil, err
	}
	// Leave out HTTPClient to reach a real Company.
	network := shop.Client()
	company, err := (&discovery.Client{HTTPClient: network}).Discover(ctx, shop.Domain())
	if err != nil {
		return nil, err
	}
	return &signin.Client{Identity: identity, Company: company, HTTPClient: network}, nil
}
