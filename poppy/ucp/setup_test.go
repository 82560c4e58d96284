package ucp_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/session"
)

const (
	steel   = "gid://shop/ProductVariant/kettle-steel"
	copper  = "gid://shop/ProductVariant/kettle-copper"
	tea     = "gid://shop/ProductVariant/tea-green"
	soldOut = "gid://shop/ProductVariant/matches-gift"

	august = "2026-08-25"
	april  = "2026-04-08"

	orderScope = "dev.ucp.shopping.order:read"
	cardToken  = "tok_4f9a1c77e2b04d6f"
)

// A fixture is a store, and Alice's Client there.
type fixture struct {
	agenttest.Fixture
	*ucp.Client
	agent   *poppy.Agent
	user    *poppy.User
	session *poppy.Session

	mu    sync.Mutex
	calls []poppytest.UCPCall
}

// A setup says how a fixture differs from the usual one.
type setup struct {
	store   *poppytest.Options
	ucp     poppytest.UCPOptions
	plugin  ucp.PluginOptions
	config  func(*poppy.Config)
	session *poppy.SessionOptions
}

func (s setup) agent(t *testing.T, co *poppytest.Company) *poppy.Agent {
	return agenttest.New(t, co, func(c *poppy.Config) {
		c.Plugins = []poppy.Plugin{ucp.Plugin(&s.plugin)}
		if s.config != nil {
			s.config(c)
		}
	})
}

// open starts all but the Client.
func (s setup) open(t *testing.T) *fixture {
	t.Helper()
	r := &fixture{}
	if s.store == nil {
		s.store = &poppytest.Options{UCP: s.ucp}
	}
	s.store.InMemory, s.store.UCP.On = true, true
	s.store.UCP.OnCall = func(call poppytest.UCPCall) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.calls = append(r.calls, call)
	}
	r.Fixture = agenttest.Start(t, s.store)
	r.agent = s.agent(t, r.Company)
	r.user = r.agent.User("alice")
	r.session = agenttest.Open(t, r.user, r.Company, s.session)
	return r
}

func (s setup) start(t *testing.T) *fixture {
	t.Helper()
	r := s.open(t)
	r.Client = ok(ucp.Connect(t.Context(), r.session, nil))(t)
	return r
}

// onBoth runs a test over each transport.
func onBoth(t *testing.T, test func(*testing.T, setup)) {
	for _, transport := range []ucp.Transport{ucp.REST, ucp.MCP} {
		t.Run(string(transport), func(t *testing.T) { test(t, setup{plugin: ucp.PluginOptions{Prefer: transport}}) })
	}
}

// made returns the calls of one operation that the store answered.
func (r *fixture) made(operation string) []poppytest.UCPCall {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.calls), func(c poppytest.UCPCall) bool { return c.Operation != operation })
}

func (r *fixture) orders() int { return r.Company.TimesPerformed("complete_checkout") }

func (r *fixture) wantOrders(n int) {
	r.Helper()
	if r.orders() != n {
		r.Fatalf("the store placed %d orders, want %d", r.orders(), n)
	}
}

// answerWith makes the store answer the next call in the Session so.
func (r *fixture) answerWith(status int, contentType, body string) {
	r.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	})})
}

var home = ucp.Destination{FirstName: "Alice", StreetAddress: "1 Mill Lane", Locality: "Leiden", PostalCode: "2311", Country: "NL"}

// ready returns a checkout that lacks only payment.
func (r *fixture) ready() *ucp.Checkout {
	r.Helper()
	return ok(r.CreateCheckout(r.Context(), ucp.CheckoutRequest{
		LineItems: []ucp.LineItem{ucp.Line(copper, 1)}, Buyer: &ucp.Buyer{Email: "alice@mail.example"}, Fulfillment: ucp.ShipTo(home),
	}))(r.T)
}

func card(token string) ucp.Instrument {
	return ucp.Instrument{
		HandlerID: "kettle_pay", Type: "card", Display: []byte(`{"last_digits":"4242"}`),
		Credential: ucp.Credential{Type: "token", Token: session.NewSecret(token)},
	}
}

func saysYes() *poppy.SessionOptions {
	return &poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) { return poppy.Yes("tap"), nil }}
}

// pending proposes a completion, and returns the approval that it waits for.
func (r *fixture) pending(checkout *ucp.Checkout, token string) *poppy.Approval {
	r.Helper()
	_, err := r.Complete(r.Context(), checkout, card(token))
	return as[*poppy.ApprovalRequiredError](r.T, err).Approval
}

func ok[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func as[E error](t *testing.T, err error) E {
	t.Helper()
	found, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got the error %v, want a %T", err, found)
	}
	return found
}

// wantError checks that err matches target, unless that is nil, and has the words.
func wantError(t *testing.T, err, target error, words string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got the error %v, want %v with %q", err, target, words)
	}
}

// dig returns the object at a path of members and indexes.
func dig(value any, path ...any) map[string]any {
	for _, step := range path {
		if i, isIndex := step.(int); isIndex {
			value = value.([]any)[i]
		} else {
			value = value.(map[string]any)[step.(string)]
		}
	}
	return value.(map[string]any)
}
