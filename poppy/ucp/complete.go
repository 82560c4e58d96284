package ucp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/google/uuid"
)

// A completion is the request that the ledger keeps, sealed, until its outcome is known.
type completion struct {
	CheckoutID string `json:"checkout_id"`
	// Shown is the fingerprint of what the User approves.
	Shown     []byte    `json:"shown"`
	Key       string    `json:"key"`
	Payload   object    `json:"payload"`
	ExpiresAt time.Time `json:"expires_at"`
	// NotSecret are the strings of what the User approves that look like a credential's.
	NotSecret []string `json:"innocent,omitempty"`
	// Bill is what the order is compared with.
	Bill *bill `json:"bill,omitempty"`
}

// Complete pays for a checkout and places the order, once the User has approved
// it. shown is the checkout as the application last read it.
//
// The checkout and the instruments are put to the User like any other terms: by
// [poppy.SessionOptions.OnApproval], or as a [*poppy.ApprovalRequiredError] for
// [poppy.User.Approve] on any instance, whose response [ReadResponse] reads. No
// standing permission approves a completion, and nothing that the Company says.
//
// The checkout is read again before the User is asked, and after. If it differs
// from shown, is not ready, or has totals that don't add up, nothing is paid and
// the error is a [*CheckoutError]. A declined payment is an [*Error]. A checkout
// that is completed already is returned as it is. An order that was placed with
// other totals, items or quantities than shown comes with a [*MismatchError].
//
// After a lost answer the checkout is read, and only if it is still open is the
// same request sent again under the same key. If that settles nothing, the error
// is a [*poppy.OutcomeUnknownError]: call [poppy.User.Settle] later, and start no
// other checkout for these goods meanwhile.
func (c *Client) Complete(ctx context.Context, shown *Checkout, instruments ...Instrument) (*Checkout, error) {
	if shown == nil {
		return nil, c.invalid(opComplete, "there is no checkout")
	}
	expected := billOf(c.domain(), shown)
	current, err := c.Checkout(ctx, shown.ID)
	switch {
	case current == nil:
		return nil, outcome.NotPerformed(err)
	case current.Status == StatusCompleted:
		return current, expected.compare(current)
	case current.Status == StatusCompleteInProgress:
		return current, outcome.Unknown(&CheckoutError{Company: c.domain(), Checkout: current})
	}
	approved := shown.fingerprint()
	if !current.completable(approved) {
		return current, outcome.NotPerformed(c.notCompleted(current, approved))
	}
	proposal, err := c.proposal(current, instruments)
	if err != nil {
		return nil, c.invalid(opComplete, "%v", err)
	}
	if err := c.stepUp(ctx, opComplete); err != nil {
		return nil, outcome.NotPerformed(err)
	}

	proposed, err := c.session.Propose(ctx, proposal, send)
	if proposed.Response == nil {
		return nil, err
	}
	result, _ := ReadResponse(proposed.Response)
	if err == nil {
		if result == nil {
			result = c.readPlaced(ctx, current)
		}
		return result, expected.compare(result)
	}
	if refused, ok := errors.AsType[*poppy.NotPerformedError](err); ok && refused.Err == nil {
		refused.Err = c.whyRefused(proposed.Response, approved)
	}
	return result, err
}

// readPlaced reads a checkout whose completion's answer was not kept. If that
// fails it makes do with ready: the order is placed, and an error would suggest otherwise.
func (c *Client) readPlaced(ctx context.Context, ready *Checkout) *Checkout {
	if placed, _ := c.Checkout(ctx, ready.ID); placed != nil {
		return placed
	}
	ready.Status = StatusCompleted
	return ready
}

// notCompleted explains a checkout that is still to be completed, or is over.
func (c *Client) notCompleted(current *Checkout, approved []byte) error {
	changed := current.Status == StatusReadyForComplete && !slices.Equal(current.fingerprint(), approved)
	return &CheckoutError{Company: c.domain(), Checkout: current, Changed: changed}
}

func (c *Client) whyRefused(response *operations.Response, approved []byte) error {
	current, _ := ReadResponse(response)
	a, err := readAnswer(response.Body, secrets{})
	switch {
	case err == nil && a.failed(current):
		return &Error{Company: c.domain(), Operation: opComplete.tool, Messages: a.Messages, ContinueURL: a.ContinueURL, Checkout: current}
	case current != nil:
		return c.notCompleted(current, approved)
	}
	return nil
}

func (c *Client) proposal(checkout *Checkout, instruments []Instrument) (p poppy.Proposal, err error) {
	if instruments, err = checkInstruments(checkout, instruments); err != nil {
		return p, err
	}
	request := completion{
		CheckoutID: checkout.ID, Shown: checkout.fingerprint(), Bill: billOf(c.domain(), checkout),
		Key: uuid.NewString(), ExpiresAt: checkout.ExpiresAt,
	}
	if request.Payload, err = paymentPayload(instruments); err != nil {
		return p, err
	}
	var purchase object
	if err := recode(checkout.purchase(), &purchase); err != nil {
		return p, err
	}
	request.NotSecret = secretsOf(request.Payload, nil).lookalikes(purchase)
	p = poppy.Proposal{
		Channel: name, Action: opComplete.tool, Summary: checkout.Text() + paymentText(instruments),
		// One checkout is one action, however it is paid.
		Identity: name + " " + checkout.ID, ExpiresAt: checkout.ExpiresAt, Repeatable: true, AskUser: true,
	}
	if latest := time.Now().Add(longestWait); p.ExpiresAt.After(latest) {
		p.ExpiresAt = latest
	}
	if p.Request, err = json.Marshal(request); err != nil {
		return p, err
	}
	// With the key in the terms, a second call replaces a pending one. It would
	// otherwise be taken for the first, and pay with the first's credential.
	p.Terms, err = json.Marshal(object{"checkout": checkout.purchase(), "instruments": instruments, "idempotency_key": request.Key})
	return p, err
}

// longestWait bounds how long a credential waits for the User's answer.
const longestWait = 24 * time.Hour

// checkInstruments returns a copy of instruments with their defaults.
func checkInstruments(checkout *Checkout, instruments []Instrument) ([]Instrument, error) {
	free := !slices.ContainsFunc(checkout.Totals, func(t Total) bool { return t.Type == totalType && t.Amount > 0 })
	if len(instruments) == 0 && !free {
		return nil, errors.New("there is no instrument to pay with; give one, or hand the checkout off")
	}
	handlers := []string{}
	for _, h := range checkout.PaymentHandlers {
		handlers = append(handlers, h.ID)
	}
	instruments = append([]Instrument{}, instruments...)
	for i := range instruments {
		in := &instruments[i]
		in.ID = cmp.Or(in.ID, "instrument_"+strconv.Itoa(i+1))
		switch {
		case in.Type == "":
			return nil, fmt.Errorf("instrument %d has no Type", i)
		case !slices.Contains(handlers, in.HandlerID):
			return nil, fmt.Errorf("instrument %d has the HandlerID %s, but the checkout takes %s", i, plaintext.Quote(in.HandlerID), plaintext.Quote(fmt.Sprint(handlers)))
		}
	}
	return instruments, nil
}

// ReadResponse returns the checkout that answered a completion that was approved
// later. response is that of a [poppy.Result] or a [poppy.NotPerformedError]. If it
// is no longer kept, the error is [operations.ErrIncomplete], and the outcome stands.
// An order that differs from what was approved comes with a [*MismatchError].
func ReadResponse(response *operations.Response) (*Checkout, error) {
	if response == nil || response.Incomplete {
		return nil, fmt.Errorf("%w: read the checkout with Client.Checkout", operations.ErrIncomplete)
	}
	var checkout Checkout
	if err := strictjson.Unmarshal(response.Body, &checkout); err != nil || checkout.ID == "" {
		return nil, errors.New("the response holds no checkout")
	}
	return &checkout, attachedBill(response).compare(&checkout)
}
