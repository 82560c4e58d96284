package tools_test

import (
	"context"
	"crypto"
	"encoding/json"
	"fmt"
	"log"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// exampleUser returns a User whose Agent reaches a test Company that lists no Operations.
func exampleUser() (user *poppy.User, stop func()) {
	co, err := poppytest.New(&poppytest.Options{NoOperations: true})
	if err != nil {
		log.Fatal(err)
	}
	agent, err := poppy.New(poppy.Config{
		ClientID: "https://agent.example/agent.json",
		Keys:     []crypto.Signer{agenttest.Key()},
		Store:    store.NewMemory(),
		Network:  poppy.Network{RootCAs: co.RootCAs(), DialContext: co.DialContext, InsecureAllowAnyAddress: true},
		Plugins:  []poppy.Plugin{tools.Plugin(nil)},
	})
	if err != nil {
		log.Fatal(err)
	}
	co.AddAgent("https://agent.example/agent.json", agent.Handler())
	return agent.User("alice"), co.Close
}

func Example() {
	ctx := context.Background()
	user, stop := exampleUser()
	defer stop()
	s, err := user.Open(ctx, "shop.example", nil)
	if err != nil {
		log.Fatal(err)
	}
	set := tools.New(s, nil)
	defer func() { _ = set.Close() }()

	// The model asks for a write, which waits because this Company would not ask.
	result := set.Call(ctx, "subscribe", json.RawMessage(`{"body":{"email":"alice@mail.example"}}`))
	fmt.Println(result.Approval.Action)

	// The User is shown result.Approval.Text(), and says yes.
	done, err := user.Approve(ctx, result.Approval.ID, nil)
	result = tools.Outcome(ctx, user, done, err, nil)
	fmt.Printf("%.38s\n", result.Text)
	// Output:
	// POST https://api.shop.example/v1/subscriptions
	// The user approved it, and it was done.
}

func ExampleCompanies() {
	user, stop := exampleUser()
	defer stop()
	companies, err := tools.NewCompanies(user, &tools.CompaniesOptions{Allow: []string{"shop.example"}})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = companies.Close() }()

	for _, tool := range companies.Tools() {
		fmt.Println(tool.Name)
	}
	fmt.Println(companies.Call(context.Background(), "poppy_search_tools", json.RawMessage(`{"domain":"other.example","query":"tea"}`)))
	// Output:
	// poppy_search_tools
	// poppy_describe_tool
	// poppy_call_tool
	// poppy_call_readonly_tool
	// poppy_list_errands
	// Nothing was sent: this assistant may not use that company. Tell the user.
}

// This policy lets a model chat freely, and keeps the default for all else.
func ExamplePolicy() {
	_ = &tools.Options{Confirm: func(ctx context.Context, a *tools.Action) (wait bool, err error) {
		if a.Tool.Channel == poppy.ChannelConversation {
			return false, nil
		}
		return tools.DefaultPolicy(ctx, a)
	}}
}
