package ucp

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/session"
	"github.com/dunglas/httpsfv"
	"github.com/google/uuid"
)

// An operation is one of UCP's calls, on both transports.
type operation struct {
	// tool is also the operation's name, and argument holds the payload on MCP.
	tool, argument string
	method, path   string
	capability     Capability
	repeat         pipeline.Repeat
}

var (
	opSearch  = &operation{"search_catalog", "catalog", http.MethodPost, "/catalog/search", CapabilitySearch, pipeline.Read}
	opLookup  = &operation{"lookup_catalog", "catalog", http.MethodPost, "/catalog/lookup", CapabilityLookup, pipeline.Read}
	opProduct = &operation{"get_product", "catalog", http.MethodPost, "/catalog/product", CapabilityLookup, pipeline.Read}

	opCreateCart = &operation{"create_cart", "cart", http.MethodPost, "/carts", CapabilityCart, pipeline.Idempotent}
	opGetCart    = &operation{"get_cart", "", http.MethodGet, "/carts/{id}", CapabilityCart, pipeline.Read}
	opUpdateCart = &operation{"update_cart", "cart", http.MethodPut, "/carts/{id}", CapabilityCart, pipeline.Idempotent}
	opCancelCart = &operation{"cancel_cart", "", http.MethodPost, "/carts/{id}/cancel", CapabilityCart, pipeline.Idempotent}

	opCreateCheckout = &operation{"create_checkout", "checkout", http.MethodPost, "/checkout-sessions", CapabilityCheckout, pipeline.Idempotent}
	opGetCheckout    = &operation{"get_checkout", "", http.MethodGet, "/checkout-sessions/{id}", CapabilityCheckout, pipeline.Read}
	opUpdateCheckout = &operation{"update_checkout", "checkout", http.MethodPut, "/checkout-sessions/{id}", CapabilityCheckout, pipeline.Idempotent}
	opCancelCheckout = &operation{"cancel_checkout", "", http.MethodPost, "/checkout-sessions/{id}/cancel", CapabilityCheckout, pipeline.Idempotent}
	// The request path never repeats a completion: the checkout has to be read first.
	opComplete = &operation{"complete_checkout", "checkout", http.MethodPost, "/checkout-sessions/{id}/complete", CapabilityCheckout, pipeline.ByMethod}

	opGetOrder = &operation{"get_order", "", http.MethodGet, "/orders/{id}", CapabilityOrder, pipeline.Read}
	opAsk      = &operation{"ask_business", "ask", http.MethodPost, "/ask", CapabilityAsk, pipeline.Read}
)

var restPaths = regexp.MustCompile(`^/(ask|catalog/(search|lookup|product)|orders/[^/]+|(carts|checkout-sessions)(/[^/]+(/cancel|/complete)?)?)$`)

// A call is one use of an operation.
type call struct {
	*operation
	id      string
	payload any
	// key is the idempotency key. A write without one gets a new one.
	key string
	// secrets are in the payload, and are taken out of whatever comes back.
	secrets secrets
	// onDoubt is told of an attempt that may have been acted on, and was repeated.
	onDoubt func()
	// once leaves any resending to the ledger, which has to see every doubt.
	once bool
}

// An exchange is a call on its way to one service.
type exchange struct {
	call
	client    *Client
	agreement *agreement
	service   service
	http      *http.Client
}

// do makes a call, and returns the UCP payload of its answer. Package outcome
// has marked the error of a write.
func (c *Client) do(ctx context.Context, call call) ([]byte, error) {
	if call.key == "" && call.repeat != pipeline.Read {
		call.key = uuid.NewString()
	}
	a, err := c.agreement(ctx)
	if err != nil {
		return nil, outcome.NotPerformed(err)
	}
	payload, err := c.send(ctx, a, call)
	if failure, ok := errors.AsType[*ProtocolError](err); ok && failure.Code == codeVersionUnsupported && !errors.Is(err, outcome.ErrUnknown) {
		// The profile may have moved on since it was cached.
		c.platform.agreements.Invalidate(c.domain())
		fresh, err := c.agreement(ctx)
		if err != nil {
			return nil, outcome.NotPerformed(err)
		}
		if fresh.edition != a.edition {
			return c.send(ctx, fresh, call)
		}
	}
	return payload, err
}

func (c *Client) send(ctx context.Context, a *agreement, call call) ([]byte, error) {
	if err := c.need(a, call.capability); err != nil {
		return nil, err
	}
	x := &exchange{call: call, client: c, agreement: a, service: a.services[serviceOf(call.capability)]}
	endpoint, err := x.service.destination()
	if err != nil {
		return nil, outcome.NotPerformed(err)
	}
	endpoint.Effect.Scopes = a.ownScopes(call.capability)
	repeat := call.repeat
	if call.once {
		repeat = pipeline.ByMethod
	}
	x.http = hook.Of(c.session).Client(pipeline.Options{
		Proposes: true, Repeat: repeat, Endpoint: endpoint, Scopes: a.scopesFor(call.capability), OnDoubt: call.onDoubt,
		Refusal: func(resp *http.Response) *session.RefusalError { return x.refusal(ctx, resp) },
	})
	if x.service.transport == MCP {
		return x.overMCP(ctx)
	}
	return x.overREST(ctx)
}

func (c *Client) need(a *agreement, capability Capability) error {
	if a.has(capability) {
		return nil
	}
	return outcome.NotPerformed(problem.Errorf(c.domain(), "%s is %w by %s: %s", capability, ErrNotOffered, c.domain(), a.unavailable[capability]))
}

// destination makes the service an endpoint of the Session (UCP §2). It takes a
// token of its own if it is a listed MCP server, or its metadata says so (§4.5).
func (s service) destination() (*destination.Listed, error) {
	to := destination.Destination{Kind: destination.Endpoint, Service: s.endpoint, Purpose: guard.Purpose{Name: name, Section: "UCP §4"}}
	if s.transport == MCP {
		return destination.List(s.endpoint, to, nil)
	}
	return destination.List(s.endpoint, to, restPaths)
}

// request sends body, if it is not nil, with the headers of both transports.
// The operator's signature covers them, and the body through its digest (UCP §4).
func (x *exchange) request(ctx context.Context, method string, u *url.URL, body any, header http.Header) (*http.Response, error) {
	var data []byte
	if body != nil {
		var err error
		if data, err = json.Marshal(body); err != nil {
			return nil, outcome.NotPerformed(fmt.Errorf("encoding %s: %w", x.tool, err))
		}
		sum := sha256.Sum256(data)
		header.Set("Content-Type", "application/json")
		header.Set("Content-Digest", "sha-256=:"+base64.StdEncoding.EncodeToString(sum[:])+":")
	}
	profile, err := httpsfv.Marshal(httpsfv.NewItem(x.agreement.platformURL))
	if err != nil {
		return nil, outcome.NotPerformed(err)
	}
	header.Set("UCP-Agent", "profile="+profile)
	header.Set("Request-Id", uuid.NewString())
	if x.key != "" {
		header.Set("Idempotency-Key", x.key)
	}
	req, err := http.NewRequestWithContext(ctx, method, u.String(), bytes.NewReader(data))
	if err != nil {
		return nil, outcome.NotPerformed(err)
	}
	req.Header = header

	resp, err := x.http.Do(req)
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		// The URL is left out: a cart's ID can be all that guards it.
		err = problem.Errorf(x.client.domain(), "%s at %s: %w", x.tool, x.client.domain(), wrapped.Err)
	}
	return resp, err
}

// basketKind names what the call's ID is that of.
func (op *operation) basketKind() string {
	return string(op.capability[strings.LastIndex(string(op.capability), ".")+1:])
}

// doubt marks an error that came after the Company may have acted.
func (op *operation) doubt(err error) error {
	if op.repeat == pipeline.Read {
		return err
	}
	return outcome.Unknown(err)
}

func (c *Client) malformed(op *operation, cause error) error {
	return op.doubt(problem.Errorf(c.domain(), "%s gave %s %w: %s", c.domain(), op.tool, ErrMalformed, explain(cause)))
}

func (x *exchange) broken(err error) error {
	return x.doubt(problem.Errorf(x.client.domain(), "%s at %s: %w", x.tool, x.client.domain(), err))
}
