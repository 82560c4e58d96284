package tools

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/poppygo/poppy-go/internal/client/baskets"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

const (
	handOffAdvice    = "Only the user can finish this, on the company's page, and they can give any missing details there. Call " + ownPrefix + handOffID + "."
	noPageAdvice     = "It gives no page for this. If it is a checkout that is still open, hand over its cart. Otherwise tell the user."
	noCheckoutAdvice = "This company gives assistants no checkout. Hand a cart over instead: call " + ownPrefix + handOffID +
		" with its cart_id, after " + ownPrefix + "create_cart if there is none."
)

// shoppingError gives what the Company said the form of a [CompanyError].
func shoppingError(company string, err error) error {
	if problem, ok := ofThisCall[outcome.InvalidError](err); ok {
		return outcome.NotPerformed(badArgument("", "cannot be sent: "+string(problem)))
	}
	refusal := &CompanyError{Company: company, Err: err}
	if e, ok := ofThisCall[*ucp.Error](err); ok {
		var lines []string
		for _, m := range e.Messages {
			lines = append(lines, m.String())
		}
		said := baskets.List{{Link: e.ContinueURL}}.Hide(baskets.HideHosted(strings.Join(lines, "\n")))
		refusal.Body = toJSON(map[string]any{"messages": e.Messages, "continue_url": e.ContinueURL})
		refusal.Message, refusal.shown = said, toJSON(said)
		if e.NeedsUser() {
			refusal.advice = "Only the user can finish this, on the company's page: hand their cart or checkout over, or tell them."
		}
	} else if e, ok := ofThisCall[*ucp.ProtocolError](err); ok {
		refusal.Body = toJSON(map[string]any{"code": e.Code, "content": e.Content, "continue_url": e.ContinueURL})
		refusal.Message = strings.TrimSpace(e.Code + " " + e.Content)
		refusal.shown = toJSON(refusal.Message)
		if e.Status != http.StatusOK {
			refusal.Status = e.Status
		}
		if errors.Is(e, ucp.ErrNotOffered) {
			refusal.advice = noCheckoutAdvice
		}
	} else if e, ok := ofThisCall[*ucp.CheckoutError](err); ok {
		out := checkoutOutput(e.Checkout, defaultResultBytes)
		refusal.Body, refusal.shown, refusal.Message = out.Value, out.Shown, "the checkout is "+string(e.Checkout.Status)
	} else {
		return err
	}
	if refusal.Status < 500 && !errors.Is(err, operations.ErrOutcomeUnknown) {
		refusal.Err = outcome.NotPerformed(err)
	}
	return refusal
}

// readStoredUCP reads what the ledger holds of a write to a cart or a checkout, or of its refusal.
func readStoredUCP(company string, resp *operations.Response) (output, error) {
	checkout, mismatch := ucp.ReadResponse(resp)
	if checkout != nil && checkout.Status != "" {
		out := checkoutOutput(checkout, defaultResultBytes)
		if mismatch != nil {
			out.Note += " The order differs from what the user approved: tell them, and do not buy again."
		}
		return out, nil
	}
	cart, err := ucp.ReadCartResponse(resp)
	if cart != nil {
		return cartOutput(cart, defaultResultBytes), nil
	}
	var declined struct {
		Messages    []ucp.Message `json:"messages"`
		ContinueURL string        `json:"continue_url"`
	}
	if json.Unmarshal(resp.Body, &declined) == nil && declined.Messages != nil {
		err = &ucp.Error{Company: company, Messages: declined.Messages, ContinueURL: declined.ContinueURL}
	}
	if refusal, ok := errors.AsType[*CompanyError](shoppingError(company, err)); ok {
		return output{}, refusal
	}
	return incomplete, nil
}
