package poppy_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

// shopAndAgent starts a test Company at shop.example, and an Agent that reaches it.
func shopAndAgent(hosted poppy.HostedSignIn) (*poppytest.Company, *poppy.Agent) {
	co, err := poppytest.New(nil)
	if err != nil {
		log.Fatal(err)
	}
	config := agenttest.Config(co)
	config.HostedSignIn = hosted
	agent, err := poppy.New(config)
	if err != nil {
		log.Fatal(err)
	}
	co.AddAgent(config.ClientID, agent.Handler())
	return co, agent
}

// readOrders prints the status with which the shop answers.
func readOrders(s *poppy.Session) error {
	resp, err := s.Client().Get("https://api.shop.example/v1/orders")
	if err != nil {
		return err
	}
	fmt.Println("orders:", resp.Status)
	return resp.Body.Close()
}

func ExampleUser_Open() {
	ctx := context.Background()
	co, agent := shopAndAgent(poppy.HostedSignIn{})
	defer co.Close()

	alice := agent.User("alice")
	first, err := alice.Open(ctx, "https://Shop.Example/cart", nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(first.Company().Name, "at", first.Company().Domain)

	for _, opts := range []*poppy.SessionOptions{nil, {New: true}, {ID: first.ID()}} {
		s, err := alice.Open(ctx, "shop.example", opts)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("the same Session:", s.ID() == first.ID())
	}
	// Output:
	// Kettle Shop at shop.example
	// the same Session: true
	// the same Session: false
	// the same Session: true
}

func ExampleSession_Client() {
	co, agent := shopAndAgent(poppy.HostedSignIn{})
	defer co.Close()
	s, err := agent.User("alice").Open(context.Background(), "shop.example", nil)
	if err != nil {
		log.Fatal(err)
	}

	for _, url := range []string{"https://api.shop.example/v1/products?q=kettle", "https://api.shop.example/v1/admin"} {
		resp, err := s.Client().Get(url)
		if errors.Is(err, poppy.ErrNotListed) {
			fmt.Println("not listed, so not sent")
			continue
		} else if err != nil {
			log.Fatal(err)
		}
		fmt.Println(resp.Status)
		_ = resp.Body.Close()
	}
	// Output:
	// 200 OK
	// not listed, so not sent
}

func ExampleSession_SignIn() {
	ctx := context.Background()
	co, agent := shopAndAgent(poppy.HostedSignIn{})
	defer co.Close()
	s, err := agent.User("alice").Open(ctx, "shop.example", nil)
	if err != nil {
		log.Fatal(err)
	}

	// A real Open starts the User's browser. This person leaves one box unticked.
	browser := poppytest.Person{Company: co, Scopes: []string{"orders:read"}}
	err = s.SignIn(ctx, signin.Direct{Open: browser.Consent}, signin.Request{Scopes: []string{"orders:read", "orders:write"}})
	if err != nil {
		log.Fatal(err)
	}
	account, err := s.Account(ctx)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("granted", account.Scopes, "and withheld", account.Withheld)
	// Output: granted [orders:read] and withheld [orders:write]
}

func ExampleUser_SignIn() {
	ctx := context.Background()
	co, agent := shopAndAgent(poppy.HostedSignIn{})
	defer co.Close()
	s, err := agent.User("alice").Open(ctx, "shop.example", nil)
	if err != nil {
		log.Fatal(err)
	}

	if needed, ok := errors.AsType[*poppy.SignInRequiredError](readOrders(s)); ok {
		fmt.Println(needed.Request.Company, "needs", needed.Request.Scopes)
		// This can happen hours later, on another instance.
		if err := agent.User("alice").SignIn(ctx, needed.Request.ID, signin.Direct{Open: co.Consent}); err != nil {
			log.Fatal(err)
		}
	}
	if err := readOrders(s); err != nil {
		log.Fatal(err)
	}
	// Output:
	// shop.example needs [orders:read]
	// orders: 200 OK
}

func ExampleSessionOptions_onSignIn() {
	co, agent := shopAndAgent(poppy.HostedSignIn{})
	defer co.Close()

	s, err := agent.User("alice").Open(context.Background(), "shop.example", &poppy.SessionOptions{
		OnSignIn: func(_ context.Context, needed *poppy.SignInRequest) (signin.Flow, error) {
			fmt.Printf("signing in to %s (%s) for %s\n", needed.CompanyName, needed.Company, needed.Scopes)
			return signin.Direct{Open: co.Consent}, nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	if err := readOrders(s); err != nil {
		log.Fatal(err)
	}
	// Output:
	// signing in to Kettle Shop (shop.example) for [orders:read]
	// orders: 200 OK
}

func ExampleUser_SignInLink() {
	ctx := context.Background()
	co, agent := shopAndAgent(poppy.HostedSignIn{
		IdentifyUser: func(r *http.Request) (string, error) {
			cookie, err := r.Cookie("login")
			if err != nil {
				return "", err
			}
			return map[string]string{"k3J9": "alice", "p7Qx": "bob"}[cookie.Value], nil
		},
	})
	defer co.Close()
	s, err := agent.User("alice").Open(ctx, "shop.example", nil)
	if err != nil {
		log.Fatal(err)
	}

	request, err := s.RequestSignIn(ctx, signin.Request{Scopes: []string{"orders:read"}})
	if err != nil {
		log.Fatal(err)
	}
	link, err := s.User().SignInLink(ctx, request.ID)
	if err != nil {
		log.Fatal(err)
	}
	bob := poppytest.Person{Company: co, Header: http.Header{"Cookie": {"login=p7Qx"}}}
	fmt.Println("works in Bob's browser:", bob.Consent(ctx, link) == nil)
	alice := poppytest.Person{Company: co, Header: http.Header{"Cookie": {"login=k3J9"}}}
	fmt.Println("works in Alice's browser:", alice.Consent(ctx, link) == nil)

	if err := readOrders(s); err != nil {
		log.Fatal(err)
	}
	// Output:
	// works in Bob's browser: false
	// works in Alice's browser: true
	// orders: 200 OK
}
