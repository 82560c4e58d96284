package ucp

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/client/baskets"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy"
)

// Errors to test for with [errors.Is].
var (
	// ErrNotOffered means that the Company lists no UCP, or not the capability that a call needs.
	ErrNotOffered = problem.NotOffered.New("not offered")
	// ErrBadProfile means that the Company's UCP profile is missing, malformed or in the wrong place.
	ErrBadProfile = problem.Invalid.New("its profile is unusable")
	// ErrUnsupportedVersion means that the Company speaks none of the agent's UCP versions.
	ErrUnsupportedVersion = problem.UnsupportedVersion.New("no shared version")
	// ErrMalformed means that the Company's answer is not what UCP defines.
	ErrMalformed = problem.Invalid.New("a malformed answer")
)

func errNotListed(company *discovery.Company) error {
	return problem.Errorf(company.Domain, "UCP is %w by %s: its poppy.json does not list the extension", ErrNotOffered, company.Domain)
}

// An Error is a failure of the business, such as an item out of stock or a
// missing address, which UCP reports inside a successful response. If the Company
// sent the resource too, the call returns that beside the Error.
//
// A checkout that only needs the User at the Company's page is no Error: its
// Status is [StatusRequiresEscalation].
type Error struct {
	// Company is the Company's domain, and Operation UCP's name for the call.
	Company, Operation string
	// Messages are all that came, warnings included.
	Messages []Message
	// ContinueURL, if set, is for [Client.Handoff].
	ContinueURL string
	// Cart or Checkout is the resource as it now stands, if there is one.
	Cart     *Cart
	Checkout *Checkout
}

// Error names the Company and its first few reasons.
func (e *Error) Error() string {
	const shown = 3
	var reasons []string
	for _, m := range e.Messages {
		if m.Type == MessageError {
			reasons = append(reasons, plaintext.Shorten(plaintext.Line(m.Code), 64)+" "+quoteReason(baskets.HideHosted(m.Content)))
		}
	}
	if len(reasons) > shown {
		reasons = append(reasons[:shown], fmt.Sprintf("%d more", len(reasons)-shown))
	}
	text := fmt.Sprintf("%s answered %s with an error", e.Company, e.Operation)
	if len(reasons) > 0 {
		text += ": " + strings.Join(reasons, ", ")
	}
	switch {
	case e.NeedsUser():
		return text + "; only the User can finish it, at the Company's page: hand it off"
	case slices.ContainsFunc(e.Messages, func(m Message) bool { return m.Severity == SeverityRecoverable }):
		return text + "; fix that and try again"
	case e.ContinueURL != "":
		return text + "; the User can continue at the Company's page"
	}
	return text
}

// NeedsUser reports that no update would let an agent finish, so that it is time to hand off.
func (e *Error) NeedsUser() bool {
	return e.Checkout != nil && e.Checkout.Status == StatusRequiresEscalation || slices.ContainsFunc(e.Messages, Message.needsUser)
}

func quoteReason(text string) string { return strconv.Quote(plaintext.Shorten(text, maxReason)) }

// As serves poppy.Explain.
func (e *Error) As(target any) bool { return problem.CompanyError.Note(target, e.Company) }

// Has reports whether one of the errors has a code, such as "out_of_stock".
func (e *Error) Has(code string) bool {
	return slices.ContainsFunc(e.Messages, func(m Message) bool { return m.Type == MessageError && m.Code == code })
}

// A ProtocolError means that the Company did not take a call at all: an HTTP
// error, a JSON-RPC error or a failed MCP tool. Refusals about the Session, the
// sign-in or a rate limit come as the errors of package poppy instead.
type ProtocolError struct {
	// Company is the Company's domain, and Operation UCP's name for the call.
	Company, Operation string
	// Status is the HTTP status. RPCCode is the JSON-RPC error's, or 0.
	Status, RPCCode int
	// Code is UCP's, such as "profile_unreachable". It may be empty. Its
	// "version_unsupported" is about UCP's version, not Poppy's.
	Code string
	// Content is the Company's explanation, in whatever form it came.
	Content string
	// ContinueURL, if set, is for [Client.Handoff].
	ContinueURL string
}

// Error names the Company and the cause, and says what to do next if that is known.
func (e *ProtocolError) Error() string {
	text := fmt.Sprintf("%s failed %s with status %d", e.Company, e.Operation, e.Status)
	if e.RPCCode != 0 {
		text += fmt.Sprintf(", JSON-RPC error %d", e.RPCCode)
	}
	if e.Code != "" {
		text += ", code " + plaintext.Quote(e.Code)
	}
	if e.Content != "" {
		text += " (" + quoteReason(e.Content) + ")"
	}
	switch {
	case e.Code == "invalid_profile_url" || e.Code == "profile_unreachable" || e.Code == "profile_malformed":
		return text + ": check that the agent's ucp-*.json files are served beside its client ID, with no redirect"
	case e.Code == codeVersionUnsupported:
		return text + ": it does not serve the UCP version that its profile lists; try again later"
	case e.Is(ErrNotOffered):
		return text + ": it gives this agent no checkout, so hand off a cart"
	case e.Status/100 == 3:
		return text + ": redirects from an endpoint are never followed"
	}
	return text
}

// As serves poppy.Explain.
func (e *ProtocolError) As(target any) bool { return problem.CompanyError.Note(target, e.Company) }

// Is matches [ErrNotOffered] if the Company lists checkouts, and will not start one for this agent.
func (e *ProtocolError) Is(target error) bool {
	return e.Operation == opCreateCheckout.tool && e.deniesAccess() && (target == ErrNotOffered || target == poppy.ErrNotOffered)
}

// Unwrap returns a status outside 2xx, with the code, as a [*poppy.StatusError].
func (e *ProtocolError) Unwrap() error {
	if e.Status/100 == 2 {
		return nil
	}
	return &poppy.StatusError{Status: e.Status, Code: e.Code}
}

const codeVersionUnsupported = "version_unsupported"

// A CheckoutError means that a checkout is in no state to be updated or
// completed. Show the User the Checkout as it is now.
type CheckoutError struct {
	// Company is the Company's domain.
	Company  string
	Checkout *Checkout
	// Changed means that it is no longer what the User was shown.
	Changed bool
}

// Error says what the state is, and what to do next.
func (e *CheckoutError) Error() string {
	text := "the checkout at " + e.Company
	switch status := e.Checkout.Status; {
	case e.Changed:
		return text + " has changed since it was shown: show it to the User again"
	case status == StatusCompleteInProgress:
		return text + " is being completed: read it again later"
	case status == StatusRequiresEscalation:
		return text + " needs the User at the Company's own page: hand it off"
	case status == StatusIncomplete:
		return text + " is incomplete: supply what its messages ask for"
	case status == StatusReadyForComplete && !e.Checkout.addsUp():
		return text + " has totals that do not add up: hand it off for the User to review"
	case status == StatusReadyForComplete:
		return text + " was not completed, and is still open"
	}
	return text + " has the status " + plaintext.Quote(string(e.Checkout.Status))
}

// As serves poppy.Explain.
func (e *CheckoutError) As(target any) bool {
	if e.Changed {
		return problem.CheckoutChanged.Note(target, e.Company)
	}
	return problem.CheckoutNotReady.Note(target, e.Company)
}

// explain words a decoding error without Go's types.
func explain(err error) string {
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		if mismatch.Field == "" {
			return "a value cannot be this " + kind
		}
		return plaintext.Quote(mismatch.Field) + " cannot be this " + kind
	}
	return plaintext.Shorten(plaintext.Line(err.Error()), 200)
}
