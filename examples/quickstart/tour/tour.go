// Package tour is the quickstart's journey. Like all examples, it is there to be
// read, and is no part of the module's API.
package tour

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/openapi"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/signin"
)

const clientID = "https://agent.example/agent.json"

type tour struct {
	out     io.Writer
	company *poppytest.Company
	alice   *poppy.User
	session *poppy.Session
	api     *openapi.Client
}

// Run starts a test Company, acts there for one User, and tells out of each step.
func Run(ctx context.Context, out io.Writer) (err error) {
	company, err := poppytest.New(nil)
	if err != nil {
		return err
	}
	defer company.Close()

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	agent, err := poppy.New(poppy.Config{
		ClientID: clientID,
		Name:     "Errand",
		Keys:     []crypto.Signer{key},
		Store:    store.NewMemory(),
		// A real agent leaves Network out, and serves its Handler at its client ID.
		Network: poppy.Network{RootCAs: company.RootCAs(), DialContext: company.DialContext, InsecureAllowAnyAddress: true},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, agent.Close(ctx)) }()
	company.AddAgent(clientID, agent.Handler())

	t := &tour{out: out, company: company, alice: agent.User("alice")}
	for i, step := range []struct {
		title string
		run   func(context.Context) error
	}{
		{"Discover the Company", t.discover},
		{"Search, signed out", t.search},
		{"Ask for the orders, and sign in", t.signIn},
		{"Read the orders", t.readOrders},
		{"Cancel one, with approval", t.cancel},
		{"Ask the Company Agent", t.ask},
		{"Call an MCP tool", t.callTool},
		{"Sign out", t.signOut},
	} {
		fmt.Fprintf(out, "%d. %s\n", i+1, step.title)
		if err := step.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", step.title, err)
		}
	}
	if violations := company.Violations(); len(violations) > 0 {
		return fmt.Errorf("the Company found fault with the agent: %v", violations)
	}
	fmt.Fprintf(out, "The Company checked %d requests, and found no fault.\n", company.Stats().Requests)
	return nil
}

// say prints a line of a step. Much of it is the Company's text.
func (t *tour) say(format string, args ...any) {
	for line := range strings.Lines(poppy.PlainText(fmt.Sprintf(format, args...)) + "\n") {
		fmt.Fprint(t.out, "   ", line)
	}
}

func (t *tour) discover(ctx context.Context) (err error) {
	if t.session, err = t.alice.Open(ctx, "shop.example", nil); err != nil {
		return err
	}
	company := t.session.Company()
	t.say("%s speaks Poppy %s, over TLS on %s", poppy.PlainCompany(company.Name, company.Domain), company.Version, t.company.Addr())
	t.api, err = openapi.Connect(ctx, t.session, nil)
	return err
}

type products struct {
	Products []struct {
		Name  string          `json:"name"`
		Price poppytest.Money `json:"price"`
	} `json:"products"`
}

func (t *tour) search(ctx context.Context) error {
	found, err := openapi.Call[products](ctx, t.api, "searchProducts", map[string]string{"q": "kettle"}, nil)
	for _, product := range found.Products {
		t.say("%s, %s", product.Name, product.Price)
	}
	return err
}

func (t *tour) signIn(ctx context.Context) error {
	// A Session is an *http.Client, so any URL of the Company's API works too.
	resp, err := t.session.Client().Get("https://api.shop.example/v1/orders")
	if err == nil {
		return errors.Join(errors.New("the orders needed no account"), resp.Body.Close())
	}
	needed, ok := errors.AsType[*poppy.SignInRequiredError](err)
	if !ok {
		return err
	}
	t.say("%v", needed)

	// A real agent opens the link in the User's browser. Consent plays that part.
	flow := signin.Direct{Open: t.company.Consent}
	if err := t.session.SignIn(ctx, flow, signin.Request{Scopes: append(needed.Request.Scopes, "orders:write")}); err != nil {
		return err
	}
	account, err := t.session.Account(ctx)
	t.say("Alice signed in on the Company's page, and granted %s", strings.Join(account.Scopes, " and "))
	return err
}

func (t *tour) readOrders(ctx context.Context) error {
	listed, err := openapi.Call[struct {
		Orders []poppytest.Order `json:"orders"`
	}](ctx, t.api, "listOrders", nil, nil)
	for _, order := range listed.Orders {
		t.say("Order %s: %s, %s, %s", order.ID, order.SKU, order.Total, order.Status)
	}
	return err
}

func (t *tour) cancel(ctx context.Context) error {
	_, err := t.api.Call(ctx, "cancelOrder", map[string]any{"order_id": "1001", "body": map[string]string{"reason": "Ordered twice"}}, nil)
	required, ok := errors.AsType[*poppy.ApprovalRequiredError](err)
	if !ok {
		return errors.Join(errors.New("the Company stated no terms"), err)
	}
	t.say("%s", required.Approval.Text())

	// A real agent waits for the User's answer. That can take hours, and this
	// call can be made on another machine.
	result, err := t.alice.Approve(ctx, required.Approval.ID, &poppy.ApproveOptions{InputType: "tap"})
	if err != nil {
		return err
	}
	t.say("Alice approved. Outcome: %s. The order is now %s.", result.Approval.Outcome, t.company.Orders("alice")[0].Status)
	return nil
}

func (t *tour) ask(ctx context.Context) error {
	client, err := conversation.New(t.session, nil)
	if err != nil {
		return err
	}
	const question = "Which teapots do you have?"
	_, reply, err := client.Ask(ctx, conversation.FromAgent(question))
	if err != nil {
		return err
	}
	t.say("Errand: %s\nCompany: %s", question, reply.Text())
	return nil
}

func (t *tour) callTool(ctx context.Context) error {
	client, err := mcpclient.Connect(ctx, t.session, nil)
	if err != nil {
		return err
	}
	order, err := mcpclient.Call[poppytest.Order](ctx, client, "getOrder", map[string]string{"order_id": "1001"})
	if err == nil {
		t.say("getOrder: order %s is %s", order.ID, order.Status)
	}
	return errors.Join(err, client.Close())
}

func (t *tour) signOut(ctx context.Context) error {
	if err := t.session.SignOut(ctx); err != nil {
		return err
	}
	t.say("The Company holds %d live grants", t.company.Stats().LiveGrants)
	return nil
}
