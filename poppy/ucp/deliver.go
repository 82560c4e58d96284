package ucp

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

// readsBeforeResend is how often a checkout is found still open before a
// completion in doubt is sent again.
const readsBeforeResend = 3

// A delivery is one attempt at an approved completion, by UCP's rules and not those
// of Operations (UCP §6; UCP's Checkout, Complete Checkout).
//
// An error marked as not performed says that this attempt did nothing. An earlier
// doubt stands, and the ledger makes no other attempt until it is asked to.
type delivery struct {
	*Client
	completion
	secrets secrets
}

func (c *Client) deliver(ctx context.Context, d poppy.Delivery) (operations.Reply, error) {
	v := &delivery{Client: c}
	if strictjson.Unmarshal(d.Request, &v.completion) != nil {
		return operations.Reply{}, outcome.NotPerformed(errors.New("the stored completion cannot be read"))
	}
	v.secrets = secretsOf(v.Payload, v.NotSecret)
	if d.InDoubt {
		return v.settle(ctx)
	}

	current, err := v.read(ctx)
	switch {
	case err != nil:
		return operations.Reply{}, outcome.NotPerformed(err)
	case current.Status.paying():
		// The User paid at the Company's page meanwhile, or another approval did.
		return v.conclude(ctx, current)
	case !current.completable(v.Shown):
		return reply(operations.NotPerformed, current), nil
	}
	return v.complete(ctx)
}

// settle finds out what an earlier send did, and repeats it only if the checkout
// is still open and as approved.
func (v *delivery) settle(ctx context.Context) (operations.Reply, error) {
	current, accepted, err := v.watch(ctx, readsBeforeResend)
	switch {
	case err != nil:
		return operations.Reply{}, outcome.NotPerformed(err)
	case current.Status != StatusReadyForComplete || accepted:
		result, err := v.conclude(ctx, current)
		if err != nil {
			err = outcome.NotPerformed(err)
		}
		return result, err
	}
	// The earlier send may yet arrive, so an open checkout stays in doubt.
	if v.expired() || !current.completable(v.Shown) {
		return reply(operations.NotPerformed, current), outcome.NotPerformed(errors.New("the checkout has since changed or expired: cancel it, and settle again"))
	}
	return v.complete(ctx)
}

func (v *delivery) complete(ctx context.Context) (operations.Reply, error) {
	current, err := v.checkout(ctx, call{operation: opComplete, id: v.CheckoutID, payload: v.Payload, key: v.Key, secrets: v.secrets})
	if current == nil && isRefusal(err) {
		// A refusal can come after the order: from a server that finds fault with its
		// own result, or to a gateway's second try. The checkout has the last word.
		if now, _ := v.read(ctx); now != nil && now.Status.paying() {
			current = now
		}
	}
	if current == nil {
		if refusal, ok := errors.AsType[*Error](err); ok {
			refused := reply(operations.NotPerformed, object{"ucp": object{"status": "error"}, "messages": refusal.Messages, "continue_url": refusal.ContinueURL})
			refused.Refusal = refusal
			return refused, nil
		}
		return operations.Reply{}, err
	}
	if current.Status == StatusCompleteInProgress && !v.expired() {
		if current, _, err = v.watch(ctx, 1); err != nil {
			return operations.Reply{}, outcome.Unknown(err)
		}
	}
	return v.conclude(ctx, current)
}

// isRefusal reports whether err is the Company's word that it did not act.
func isRefusal(err error) bool {
	_, business := errors.AsType[*Error](err)
	_, protocol := errors.AsType[*ProtocolError](err)
	return (business || protocol) && outcome.IsNotPerformed(err)
}

// conclude judges a checkout whose state accounts for every send so far.
func (v *delivery) conclude(ctx context.Context, current *Checkout) (operations.Reply, error) {
	switch {
	case current.Status == StatusCompleted:
		placed := reply(operations.Performed, current)
		if v.Bill.compare(current) != nil {
			hook.Of(v.session).Logger().WarnContext(ctx, "an order differs from what the User approved", "company", v.domain())
			approved, _ := json.Marshal(v.Bill) // It holds only strings and numbers.
			placed.Response.Header = http.Header{billHeader: {string(approved)}}
		}
		return placed, nil
	case current.Order == nil && slices.Contains([]Status{StatusIncomplete, StatusRequiresEscalation, StatusReadyForComplete, StatusCanceled}, current.Status):
		refusal := reply(operations.NotPerformed, current)
		refusal.Conclusive = true
		return refusal, nil
	}
	return reply(operations.Unknown, current), &CheckoutError{Company: v.domain(), Checkout: current}
}

// watch reads the checkout for as long as it is being completed, and up to reads
// times while it is open, but not again past its expiry. accepted reports that it
// was seen being completed.
//
// A completion still in progress is watched once after its send and once in
// doubt, so each has half of the wait.
func (v *delivery) watch(ctx context.Context, reads int) (current *Checkout, accepted bool, err error) {
	deadline := time.Now().Add(v.platform.CompletionWait / 2)
	for attempt := 0; ; attempt++ {
		if current, err = v.read(ctx); err != nil {
			return nil, accepted, err
		}
		working := current.Status == StatusCompleteInProgress
		accepted = accepted || working
		unclear := current.Status == StatusReadyForComplete && !accepted && attempt+1 < reads

		wait := clock.Backoff(attempt, 250*time.Millisecond, 5*time.Second)
		next := time.Now().Add(wait)
		if !working && !unclear || next.After(deadline) || !v.ExpiresAt.IsZero() && next.After(v.ExpiresAt) {
			return current, accepted, nil
		}
		if err := clock.Pause(ctx, wait); err != nil {
			return nil, accepted, err
		}
	}
}

// read returns the checkout, whatever its messages say.
func (v *delivery) read(ctx context.Context) (*Checkout, error) {
	current, err := v.checkout(ctx, call{operation: opGetCheckout, id: v.CheckoutID, secrets: v.secrets})
	if current == nil {
		return nil, err
	}
	return current, nil
}

func (v *delivery) expired() bool { return !v.ExpiresAt.IsZero() && time.Now().After(v.ExpiresAt) }

func reply(result operations.Outcome, body any) operations.Reply {
	data, err := json.Marshal(body)
	return operations.Reply{Outcome: result, Response: &operations.Response{Body: data, Incomplete: err != nil}}
}
