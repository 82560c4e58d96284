package conversation_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// openShop opens a Session at a test Company, with the plugin in the Agent's Config.
func openShop(ctx context.Context) (s *poppy.Session, done func()) {
	co, err := poppytest.New(&poppytest.Options{InMemory: true})
	check(err)
	config := agenttest.Config(co)
	config.Plugins = []poppy.Plugin{conversation.Plugin(nil)}
	agent, err := poppy.New(config)
	check(err)
	co.AddAgent(config.ClientID, agent.Handler())
	s, err = agent.User("alice").Open(ctx, co.Domain(), nil)
	check(err)
	return s, func() {
		check(agent.Close(ctx))
		co.Close()
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	s, done := openShop(ctx)
	defer done()

	client, err := conversation.New(s, nil)
	check(err)
	conv, reply, err := client.Ask(ctx, conversation.FromAgent("What does a teapot cost?"))
	check(err)
	fmt.Println(reply.Text())
	check(conv.Close(ctx))
	// Output: Glass teapot (teapot-glass) costs 18.50 EUR.
}

func ExampleConversation_Events() {
	ctx := context.Background()
	s, done := openShop(ctx)
	defer done()

	client, err := conversation.New(s, nil)
	check(err)
	conv, err := client.Start(ctx, conversation.FromUser("Can I return it?"))
	check(err)
	check(conv.Handoff(ctx))
	for event, err := range conv.Events(ctx) {
		check(err)
		switch e := event.(type) {
		case *conversation.Message:
			fmt.Printf("%s (%s): %s\n", e.Role, e.Author.Type, e.Text)
		case *conversation.Working:
			if !e.Active {
				return
			}
		}
	}
	// Output:
	// user (human): Can I return it?
	// company (agent): Unused goods can be returned within 30 days.
	// company (human): This is the help desk. I have read the conversation so far.
}

func ExampleReadResponse() {
	ctx := context.Background()
	s, done := openShop(ctx)
	defer done()

	client, err := conversation.New(s, nil)
	check(err)
	_, _, err = client.Ask(ctx, conversation.FromAgent("Please subscribe alice@mail.example."))
	if required, ok := errors.AsType[*poppy.ApprovalRequiredError](err); ok {
		// Show required.Approval.Text() to the User. If they say yes, on any instance:
		result, err := s.User().Approve(ctx, required.Approval.ID, nil)
		check(err)
		reply, err := conversation.ReadResponse(result.Response)
		check(err)
		fmt.Printf("%s: %s\n", result.Approval.Outcome, reply.Text())
	}
	// Output: sent: The subscription has begun.
}
