package ucp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/google/uuid"
)

// keyLifetime is how long a Company has to remember an idempotency key.
const keyLifetime = 24 * time.Hour

// confirmable are the writes that the gate can hold. A completion always waits, on terms of its own.
var confirmable = []*operation{opCreateCart, opUpdateCart, opCancelCart, opCreateCheckout, opUpdateCheckout, opCancelCheckout}

// A shownWrite is a write to a cart or a checkout, as the User confirms it.
type shownWrite struct {
	Operation string `json:"operation"`
	ID        string `json:"id,omitempty"`
	Payload   any    `json:"payload,omitempty"`
}

// A storedWrite is the request that the ledger keeps for one.
type storedWrite struct {
	shownWrite
	Key        string    `json:"key"`
	ProposedAt time.Time `json:"proposed_at"`
}

// confirm puts to the User a write that the gate has held, and returns what fetch would have.
func confirm[T any](ctx context.Context, c *Client, call call) (*T, error) {
	if err := c.stepUp(ctx, call.operation); err != nil {
		return nil, outcome.NotPerformed(err)
	}
	shown := shownWrite{call.tool, call.id, call.payload}
	request, err := json.Marshal(storedWrite{shown, uuid.NewString(), time.Now()})
	if err != nil {
		return nil, outcome.NotPerformed(err)
	}
	terms := plaintext.SpelledOut(shown)
	confirmed, err := c.session.Propose(ctx, poppy.Proposal{
		Channel: name, Action: call.tool, Request: request, Identity: name + " " + string(terms),
		Summary: approvals.Summary(c.domain(), false) + "\nIt buys nothing.",
		Terms:   terms, Repeatable: true, Always: call.tool,
	}, send)
	if refused, ok := errors.AsType[*poppy.NotPerformedError](err); ok && refused.Err == nil && refused.Response != nil {
		refused.Err = readRefusal(refused.Response)
	}
	if err != nil {
		return nil, err
	}
	result, err := readResult[T](confirmed.Response)
	if err != nil {
		return nil, problem.Errorf(c.domain(), "%s at %s was performed, but %w", call.tool, c.domain(), err)
	}
	a, err := readAnswer(confirmed.Response.Body, secrets{})
	if err != nil {
		return nil, c.malformed(call.operation, err)
	}
	return withFailure(result, a, &Error{Company: c.domain(), Operation: call.tool, Messages: a.Messages, ContinueURL: a.ContinueURL})
}

// stepUp comes before a confirmation, which holds for one sign-in. It asks a signed-in User
// for the scope that the Company requires for op's capability (UCP §4). Of several, only
// its challenge tells which op needs.
func (c *Client) stepUp(ctx context.Context, op *operation) error {
	a := c.latest.Load()
	scopes := slices.DeleteFunc(a.ownScopes(op.capability), func(scope string) bool { return strings.HasSuffix(scope, ":read") })
	if len(scopes) != 1 || !a.has(op.capability) {
		return nil
	}
	to := a.services[serviceOf(op.capability)]
	endpoint, err := to.destination()
	if err != nil {
		return err
	}
	return hook.Of(c.session).StepUpAt(ctx, to.endpoint, endpoint, func() []string { return scopes })
}

// send is the channel's [poppy.Sender].
func send(ctx context.Context, s *poppy.Session, d poppy.Delivery) (operations.Reply, error) {
	c, err := Connect(ctx, s, nil)
	if err != nil {
		return operations.Reply{}, outcome.NotPerformed(err)
	}
	var write storedWrite
	if err := strictjson.Unmarshal(d.Request, &write); err != nil {
		return operations.Reply{}, outcome.NotPerformed(errors.New("the stored request cannot be read"))
	}
	i := slices.IndexFunc(confirmable, func(op *operation) bool { return op.tool == write.Operation })
	switch {
	case i < 0:
		return c.deliver(ctx, d)
	case d.InDoubt && time.Since(write.ProposedAt) > keyLifetime:
		return operations.Reply{}, outcome.NotPerformed(errors.New("the Company may have forgotten its idempotency key, so it is not sent again"))
	}
	call := call{operation: confirmable[i], id: write.ID, payload: write.Payload, key: write.Key, once: true}
	if call.capability == CapabilityCart {
		return replyTo(c.cart(ctx, call))
	}
	return replyTo(c.checkout(ctx, call))
}

// A storedRefusal is the body of the response to a confirmed write that was refused.
type storedRefusal struct {
	Business *Error         `json:"business_error,omitempty"`
	Protocol *ProtocolError `json:"protocol_error,omitempty"`
}

// replyTo counts a write as performed if it brought its cart or checkout, whatever
// the messages there ask for next.
func replyTo[T any](result *T, err error) (operations.Reply, error) {
	switch {
	case result != nil:
		return reply(operations.Performed, result), nil
	case !isRefusal(err):
		return operations.Reply{}, err
	}
	var refusal storedRefusal
	refusal.Business, _ = errors.AsType[*Error](err)
	refusal.Protocol, _ = errors.AsType[*ProtocolError](err)
	refused := reply(operations.NotPerformed, refusal)
	refused.Refusal = outcome.Cause(err)
	return refused, nil
}

// readRefusal returns the Company's error in a response, or nil.
func readRefusal(response *operations.Response) error {
	var refusal storedRefusal
	_ = json.Unmarshal(response.Body, &refusal) // What cannot be read holds none.
	switch {
	case refusal.Business != nil:
		return refusal.Business
	case refusal.Protocol != nil:
		return refusal.Protocol
	}
	return nil
}

func readResult[T any](response *operations.Response) (*T, error) {
	if response == nil || response.Incomplete {
		return nil, operations.ErrIncomplete
	}
	if err := readRefusal(response); err != nil {
		return nil, err
	}
	result := new(T)
	if err := strictjson.Unmarshal(response.Body, result); err != nil {
		return nil, fmt.Errorf("its answer cannot be read: %w", err)
	}
	return result, nil
}

// ReadCartResponse is [ReadResponse] for a write to a cart that was confirmed
// later. The [poppy.Approval.Action] of such a write ends in "_cart".
func ReadCartResponse(response *operations.Response) (*Cart, error) {
	cart, err := readResult[Cart](response)
	if err == nil && cart.ID == "" {
		return nil, errors.New("the response holds no cart")
	}
	return cart, err
}
