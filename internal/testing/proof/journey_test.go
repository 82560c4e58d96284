package proof

import (
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"strings"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/openapi"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tasks"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

const paymentToken = "token-from-the-payment-handler"

func everyChannel(c *poppy.Config) {
	c.Plugins = []poppy.Plugin{mcpclient.Plugin(nil), conversation.Plugin(nil), web.Plugin(nil), ucp.Plugin(nil)}
}

// A journey is a trusting User's way through all that a Company offers. It sets
// no deadline, and says yes to everything.
type journey struct {
	user    *poppy.User
	company *poppytest.Company
	options poppy.SessionOptions

	session *poppy.Session
	api     *openapi.Client
	// shown is what reached the User or a model.
	shown strings.Builder
}

type step struct {
	name string
	run  func(*journey, context.Context) error
}

var steps = []step{
	{"open", (*journey).open}, {"sign-in", (*journey).signIn}, {"description", (*journey).describe},
	{"read", (*journey).read}, {"buy", (*journey).buy}, {"mcp", (*journey).useMCP},
	{"conversation", (*journey).talk}, {"tasks", (*journey).useTasks}, {"website", (*journey).browse},
	{"ucp", (*journey).shop}, {"sign-out", (*journey).signOut},
}

// take returns the name of the step that failed, or "".
func (j *journey) take(ctx context.Context, steps []step) (string, error) {
	for _, s := range steps {
		if err := s.run(j, ctx); err != nil {
			return s.name, err
		}
	}
	return "", nil
}

func (j *journey) open(ctx context.Context) (err error) {
	opts := j.options
	opts.OnApproval = func(_ context.Context, a *poppy.Approval) (poppy.Answer, error) {
		j.shown.WriteString(a.Text())
		return poppy.Yes("tap"), nil
	}
	opts.OnSignIn = func(context.Context, *poppy.SignInRequest) (signin.Flow, error) {
		return agenttest.Flow(poppytest.Alice), nil
	}
	j.session, err = j.user.Open(ctx, j.company.Domain(), &opts)
	return err
}

func (j *journey) signIn(ctx context.Context) error {
	device := signin.Device{Show: func(ctx context.Context, p signin.DevicePrompt) error {
		j.shown.WriteString(p.String())
		return j.company.ConsentDevice(ctx, p.URL, p.UserCode)
	}}
	return j.session.SignIn(ctx, device, signin.Request{Scopes: []string{"orders:read", "orders:write"}})
}

func (j *journey) describe(ctx context.Context) (err error) {
	if j.api, err = openapi.Connect(ctx, j.session, nil); err != nil {
		return err
	}
	for op := range j.api.Operations() {
		j.shown.Write(op.InputSchema())
	}
	for skipped := range j.api.Skipped() {
		return fmt.Errorf("%s is left out: %s", skipped.Name, skipped.Reason)
	}
	return nil
}

// read needs a refresh, and follows a link as a model would.
func (j *journey) read(ctx context.Context) error {
	j.company.ExpireTokens()
	orders, err := openapi.Call[struct{ Next string }](ctx, j.api, "listOrders", nil, nil)
	if err != nil || orders.Next == "" {
		return err
	}
	_, _, err = agenttest.Do(ctx, j.session, http.MethodGet, orders.Next, "")
	return err
}

func (j *journey) buy(ctx context.Context) error {
	_, err := openapi.Call[poppytest.Order](ctx, j.api, "purchase", json.RawMessage(`{"body": {"sku": "tea-green"}}`), nil)
	return err
}

func (j *journey) useMCP(ctx context.Context) error {
	client, err := mcpclient.Connect(ctx, j.session, &mcpclient.Options{MaxPages: 20})
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	if err := drain(client.Tools(ctx, nil)); err != nil {
		return err
	}
	_, err = mcpclient.Call[poppytest.Order](ctx, client, "purchase", map[string]any{"sku": "teapot-glass"})
	return err
}

func (j *journey) talk(ctx context.Context) error {
	client, err := conversation.New(j.session, nil)
	if err != nil {
		return err
	}
	talk, reply, err := client.Ask(ctx, conversation.FromAgent("Please subscribe alice@mail.example."))
	if err != nil {
		return err
	}
	j.shown.WriteString(reply.Text())
	return talk.Close(ctx)
}

func (j *journey) useTasks(ctx context.Context) error {
	client, err := tasks.New(j.session, &tasks.Options{MaxDownloadBytes: 2 << 20, MaxUnpackedBytes: 2 << 20})
	if err != nil {
		return err
	}
	if _, err := client.Coverage(ctx); err != nil {
		return err
	}
	if _, err := client.OpenSkill(ctx, "cancel-an-order"); err != nil {
		return err
	}
	_, err = client.Report(ctx, tasks.Report{Task: "Pay with a gift card", Description: "No channel takes one."})
	return err
}

func (j *journey) browse(ctx context.Context) error {
	page, err := web.NewTab(j.session, nil).Open(ctx, "/") // It fetches as a Client does, and stores what it gets.
	if err != nil {
		return err
	}
	j.shown.WriteString(page.Text)
	visit, err := web.Browse(ctx, j.session, nil)
	if err != nil {
		return err
	}
	defer func() { _ = visit.Close() }()
	_, err = visit.Open(ctx, "/cart")
	return err
}

func (j *journey) shop(ctx context.Context) error {
	store, err := ucp.Connect(ctx, j.session, &ucp.Options{MaxPages: 20})
	if err != nil {
		return err
	}
	if err := drain(store.Products(ctx, ucp.SearchRequest{Query: "kettle"})); err != nil {
		return err
	}
	checkout, err := store.CreateCheckout(ctx, ucp.CheckoutRequest{
		LineItems:   []ucp.LineItem{ucp.Line("gid://shop/ProductVariant/kettle-steel", 1)},
		Buyer:       &ucp.Buyer{Email: "alice@mail.example"},
		Fulfillment: ucp.ShipTo(ucp.Destination{StreetAddress: "1 Mill Lane", Locality: "Leiden", Country: "NL"}),
	})
	if err != nil {
		return err
	}
	_, err = store.Complete(ctx, checkout, ucp.Instrument{
		HandlerID: checkout.PaymentHandlers[0].ID, Type: "card",
		Credential: ucp.Credential{Type: "token", Token: session.NewSecret(paymentToken)},
	})
	return err
}

func (j *journey) signOut(ctx context.Context) error { return j.session.SignOut(ctx) }

func drain[T any](list iter.Seq2[T, error]) error {
	for _, err := range list {
		if err != nil {
			return err
		}
	}
	return nil
}
