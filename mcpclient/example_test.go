package mcpclient_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// openShop opens a Session at a test Company, with the Plugin in place.
func openShop(ctx context.Context) (s *poppy.Session, closeAll func()) {
	co := must(poppytest.New(nil))
	config := agenttest.Config(co)
	config.Plugins = []poppy.Plugin{mcpclient.Plugin(nil)}
	agent := must(poppy.New(config))
	co.AddAgent(config.ClientID, agent.Handler())
	return must(agent.User("alice").Open(ctx, co.Domain(), nil)), func() {
		_ = agent.Close(ctx)
		co.Close()
	}
}

func ExampleConnect() {
	ctx := context.Background()
	s, closeAll := openShop(ctx)
	defer closeAll()

	c, err := mcpclient.Connect(ctx, s, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = c.Close() }()

	for tool, err := range c.Tools(ctx, nil) {
		if err != nil {
			log.Fatal(err)
		}
		if hints := tool.Annotations; hints != nil && !hints.ReadOnlyHint {
			fmt.Println(tool.Name)
		}
	}
	// Output:
	// addToCart
	// cancelOrder
	// purchase
	// subscribe
}

func ExampleCall() {
	ctx := context.Background()
	s, closeAll := openShop(ctx)
	defer closeAll()
	c, err := mcpclient.Connect(ctx, s, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = c.Close() }()

	type stock struct {
		InStock    bool `json:"in_stock"`
		Warehouses int  `json:"warehouses"`
	}
	found, err := mcpclient.Call[stock](ctx, c, "checkStock", nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", found)
	// Output: {InStock:true Warehouses:3}
}

func ExampleReadResponse() {
	ctx := context.Background()
	s, closeAll := openShop(ctx)
	defer closeAll()
	c, err := mcpclient.Connect(ctx, s, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = c.Close() }()

	_, err = c.CallTool(ctx, &mcp.CallToolParams{Name: "subscribe", Arguments: map[string]any{"email": "alice@mail.example"}})
	required, ok := errors.AsType[*poppy.ApprovalRequiredError](err)
	if !ok {
		log.Fatal(err)
	}
	fmt.Println(required.Approval.Summary)

	// Once the User has said yes, perhaps hours later and on another instance:
	approved, err := s.User().Approve(ctx, required.Approval.ID, nil)
	if err != nil {
		log.Fatal(err)
	}
	result, err := mcpclient.ReadResponse(approved.Response)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(mcpclient.Text(result))
	// Output:
	// Send the monthly newsletter to alice@mail.example for **0.00 EUR**.
	// {"email":"alice@mail.example","status":"subscribed"}
}
