package ucp

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// An answer is a UCP payload, read as far as all of them agree.
type answer struct {
	UCP struct {
		Status   string                      `json:"status"`
		Handlers map[string][]PaymentHandler `json:"payment_handlers"`
	} `json:"ucp"`
	Messages    []Message `json:"messages"`
	ContinueURL string    `json:"continue_url"`

	// data is the payload, with no credential in it.
	data []byte
}

// A resource is what a call returns.
type resource[T any] interface {
	*T
	// finish checks what was decoded, and completes it from the rest of the answer.
	finish(*answer) error
}

// fetch makes a call and decodes its answer. With an [*Error] the result may be set too.
func fetch[T any, R resource[T]](ctx context.Context, c *Client, call call) (*T, error) {
	var inDoubt bool
	call.onDoubt = func() { inDoubt = true }
	var result *T
	data, err := c.do(ctx, call)
	if pipeline.Held(err) && !inDoubt {
		return confirm[T](ctx, c, call)
	}
	if err == nil {
		result, err = decode[T, R](c, call, []byte(c.session.Redact(ctx, string(data))))
		if errors.Is(err, ErrMalformed) {
			err = c.withForeignBody(ctx, call, err, data)
		}
	}
	if inDoubt && outcome.IsNotPerformed(err) {
		// The refusal of a resend says nothing of the first send.
		err = call.doubt(err)
	}
	return result, err
}

func decode[T any, R resource[T]](c *Client, call call, data []byte) (*T, error) {
	a, err := readAnswer(data, call.secrets)
	if err != nil {
		return nil, c.malformed(call.operation, err)
	}
	failure := &Error{Company: c.domain(), Operation: call.tool, Messages: a.Messages, ContinueURL: a.ContinueURL}

	result := R(new(T))
	if err = strictjson.Unmarshal(a.data, result); err == nil {
		err = result.finish(a)
	}
	switch {
	case err != nil && a.UCP.Status == "error":
		return nil, outcome.NotPerformed(failure)
	case err != nil && call.operation != opComplete && a.failed(nil):
		return nil, failure
	case err != nil:
		return nil, c.malformed(call.operation, err)
	}
	return withFailure((*T)(result), a, failure)
}

// withFailure returns failure beside result, if the answer reports a business error.
func withFailure[T any](result *T, a *answer, failure *Error) (*T, error) {
	failure.Cart, _ = any(result).(*Cart)
	failure.Checkout, _ = any(result).(*Checkout)
	if a.failed(failure.Checkout) {
		return result, failure
	}
	return result, nil
}

func readAnswer(data []byte, hidden secrets) (*answer, error) {
	var tree object
	if err := strictjson.Unmarshal(data, &tree); err != nil {
		return nil, err
	}
	// A Company should never have sent these back.
	remove(tree, credentialPath)
	if !hidden.all.Empty() {
		hidden.outOfTree(tree, "")
	}
	data, err := json.Marshal(tree)
	if err != nil {
		return nil, err
	}
	envelope, _ := tree["ucp"].(object)
	delete(tree, "ucp")
	delete(tree, "continue_url")
	if envelope["status"] == "error" && tree["messages"] == nil && tree["id"] == nil && len(tree) > 0 {
		// The reason is in some member that UCP does not define.
		reason, _ := plaintext.Marshal(tree) // It was JSON.
		if data, err = overlay(json.RawMessage(data), errorSaying(hidden.outOfProse(string(reason)))); err != nil {
			return nil, err
		}
	}
	a := &answer{data: data}
	if err := strictjson.Unmarshal(a.data, a); err != nil {
		return nil, err
	}
	a.ContinueURL = httpsOnly(a.ContinueURL)
	return a, nil
}

// failed reports a business error. checkout may be nil. In an escalation, what the
// User is to supply at the Company's page is the reason for the hand-off, and no failure.
func (a *answer) failed(checkout *Checkout) bool {
	escalated := checkout != nil && checkout.Status == StatusRequiresEscalation
	return a.UCP.Status == "error" || slices.ContainsFunc(a.Messages, func(m Message) bool {
		return m.Type == MessageError && (!escalated || !m.needsUser() && !checkout.lacksDetail(m))
	})
}

// lacksDetail reports whether an error only says that some detail has not been given
// yet. With no address, the largest stores also say that nothing can be delivered.
func (c *Checkout) lacksDetail(m Message) bool {
	undeliverable := strings.HasPrefix(m.Code, "delivery_") && c.Fulfillment.country() == ""
	return m.Severity == SeverityRecoverable && (m.Code == "missing" || strings.HasSuffix(m.Code, "_required") || undeliverable)
}
