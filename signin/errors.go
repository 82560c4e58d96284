package signin

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/jws"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/session"
)

// The kinds of [*Error], for [errors.Is].
var (
	// ErrAgentRefused means that the Company does not accept this agent
	// (invalid_client). Trying again does not help.
	ErrAgentRefused = problem.New("the Company does not accept this agent", "agent_refused", "{Company} does not accept this assistant.")
	// ErrFlowRefused means that the Company refuses this agent sign-in, or this
	// kind of it (unauthorized_client). Signed-out use still works.
	ErrFlowRefused = problem.SignInUnavailable.New("the Company refuses this agent this kind of sign-in")
	// ErrInvalidGrant means that the refresh token, code or credentials were
	// refused (invalid_grant).
	ErrInvalidGrant = problem.New("the refresh token, code or credentials were refused", "invalid_credentials", "{Company} did not accept the sign-in. Sign in again.")
	// ErrInvalidTarget means that the issuer gives no token for that service
	// (invalid_target). The Grant is still good for others.
	ErrInvalidTarget = problem.IssuerError.New("the issuer gives no token for that service")
	// ErrInvalidScope means that the Company does not offer a scope that was
	// asked for (invalid_scope).
	ErrInvalidScope = problem.New("the Company does not offer a requested scope", "invalid_scope", "{Company} does not offer the access that was asked for.")
	// ErrDenied means that the User or the Company said no, or approved no scope.
	ErrDenied = problem.New("the sign-in was declined", "sign_in_denied", "The sign-in to {company} was declined.")
	// ErrExpired means that the sign-in was not finished in time.
	ErrExpired = problem.New("the sign-in expired", "sign_in_expired", "The sign-in to {company} was not finished in time.")
	// ErrNoRefreshToken means that a sign-in gave no refresh token, or that there
	// is none to use.
	ErrNoRefreshToken = problem.IssuerError.New("no refresh token")
	// ErrUnavailable means that the Company has no issuer, has turned off
	// sign-in, or offers none of the flows given.
	ErrUnavailable = problem.SignInUnavailable.New("sign-in is not available")
	// ErrMismatch means that a callback, [Pending] or [Grant] belongs to another
	// sign-in, issuer or agent. Nothing was sent.
	ErrMismatch = problem.New("it belongs to another sign-in, issuer or agent", "sign_in_mismatch", "That belongs to another sign-in. Start again.")
)

const noIssuer = "the Company has no issuer, so it offers no sign-in (§3.2): carry on signed out"

// An Error is a failed sign-in, refresh or revocation. It wraps its kind, such
// as [ErrDenied], and its cause, such as a network error.
type Error struct {
	// Company is the Company's domain.
	Company string
	// Status is the HTTP status of the issuer's answer, or 0 without one.
	Status int
	// Code is the issuer's OAuth error code, if it gave one.
	Code string
	// Description is the issuer's own explanation, as one line of untrusted text.
	// It is left out if it could repeat a secret.
	Description string
	// RetryAfter is the wait that the issuer asked for, as with a 503, or zero.
	RetryAfter time.Duration
	// ClockSkew is how far our clock is ahead of the issuer's (behind, if
	// negative), when that may be why it refused. Otherwise it is zero.
	ClockSkew time.Duration

	step        step
	problem     string
	kind, cause error
	// temporary marks a failure that the same request may not meet again.
	temporary bool
}

// Error says what happened, at which Company, and what to do next.
func (e *Error) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s at %s: %s", e.step, e.Company, e.problem)
	if skew := e.ClockSkew; skew != 0 {
		direction := "ahead of"
		if skew < 0 {
			direction = "behind"
		}
		fmt.Fprintf(&b, "; but this machine's clock is %v %s the issuer's, so set the clock first", skew.Abs(), direction)
	}
	switch {
	case e.Code != "" && e.Description != "":
		fmt.Fprintf(&b, " (%s: %s)", e.Code, plaintext.Quote(e.Description))
	case e.Code != "":
		fmt.Fprintf(&b, " (%s)", e.Code)
	}
	if e.cause != nil {
		fmt.Fprintf(&b, ": %s", shortLine(e.cause.Error()))
	}
	return b.String()
}

// As serves poppy.Explain.
func (e *Error) As(target any) bool { return problem.IssuerError.Note(target, e.Company) }

// Unwrap returns the error's kind and its cause, where it has them.
func (e *Error) Unwrap() []error {
	return slices.DeleteFunc([]error{e.kind, e.cause}, func(err error) bool { return err == nil })
}

// A step is what the caller was doing.
type step string

const (
	stepSignIn     step = "sign-in"
	stepRefresh    step = "refresh"
	stepRevocation step = "revocation"
)

func newError(company *discovery.Company, s step, kind error, format string, args ...any) *Error {
	return &Error{Company: company.Domain, step: s, kind: kind, problem: fmt.Sprintf(format, args...)}
}

func (c *Client) fail(s step, kind error, format string, args ...any) *Error {
	return newError(c.Company, s, kind, format, args...)
}

func (c *Client) expired() *Error {
	return c.fail(stepSignIn, ErrExpired, "%s", refusals["expired_token"].problem)
}

// interrupted is the error for a sign-in that the application ended.
func (c *Client) interrupted(what string, cause error) *Error {
	return c.fail(stepSignIn, nil, "%s", what).because(cause)
}

func (e *Error) because(cause error) *Error {
	e.cause = cause
	return e
}

type refusal struct {
	kind    error
	problem string
}

// refusals explains the error codes of RFC 6749, 8628, 8707 and 9449.
var refusals = map[string]refusal{
	"invalid_client":            {ErrAgentRefused, "the Company doesn't accept this agent: check that its client ID and keys are published, or ask the Company to register it"},
	"unauthorized_client":       {ErrFlowRefused, "the Company doesn't allow this agent this kind of sign-in: try another flow, or carry on signed out"},
	"unsupported_grant_type":    {ErrFlowRefused, "the issuer doesn't support this kind of sign-in: try another flow, or carry on signed out"},
	"unsupported_response_type": {ErrFlowRefused, "the issuer doesn't support Direct Sign-In: try another flow, or carry on signed out"},
	"invalid_grant":             {ErrInvalidGrant, "the issuer refused the code or credentials: start a new sign-in"},
	"invalid_target":            {ErrInvalidTarget, "the issuer gives no token for that service: use it signed out, or sign in again with that service as the resource"},
	"invalid_scope":             {ErrInvalidScope, "the Company doesn't offer a scope that was asked for: ask only for those that it lists"},
	"access_denied":             {ErrDenied, "the User or the Company declined: carry on signed out, and ask again only if the User wants to"},
	"expired_token":             {ErrExpired, "it was not finished in time: start a new sign-in"},
	"invalid_request":           {nil, "the issuer could not accept the request: check what was asked for against what the Company lists"},
	"invalid_dpop_proof":        {nil, "the issuer refused the DPoP proof: check that nothing on the way changes the request's URL"},
	"use_dpop_nonce":            {nil, "the issuer asked for a DPoP nonce that could not be supplied: try again later"},
	"server_error":              {nil, issuerTrouble},
	"temporarily_unavailable":   {nil, issuerTrouble},
}

const issuerTrouble = "the issuer is having trouble: try again later"

// refused explains an OAuth error. status is 0 for one that came by redirect.
func (c *Client) refused(s step, status int, code, description string, sent *secrets) *Error {
	e := c.fail(s, nil, "the issuer refused: if that goes on, report it to the Company")
	e.Status = status
	known, ok := refusals[code]
	if ok {
		e.Code, e.kind, e.problem = code, known.kind, known.problem
	} else if isErrorCode(code) {
		e.Code = sent.filter(code)
	}
	e.Description = sent.filter(description)
	switch {
	// Whatever code a failing server names is no verdict on the grant.
	case status >= 500 || status == http.StatusRequestTimeout || known.problem == issuerTrouble:
		e.kind, e.problem, e.temporary = nil, issuerTrouble, true
	case code == "use_dpop_nonce":
		e.temporary = true
	case code == "invalid_client" && c.signsUnlisted():
		e.problem = fmt.Sprintf("the issuer lists only %s for client assertions, and the agent has no key for that: add an RSA key for PS384 or a P-256 key for ES256, or report it to the Company",
			plaintext.Quote(strings.Join(c.Company.Issuer.AssertionAlgorithms, " ")))
	case code == "invalid_grant" && s == stepRefresh:
		e.problem = "the refresh token is no longer valid, so the account is disconnected: sign in again when the User asks"
	}
	if e.Code == "" && status != 0 {
		e.problem += fmt.Sprintf(" (HTTP %d)", status)
	}
	return e
}

// signsUnlisted reports whether the issuer lists algorithms, and none of the agent's.
func (c *Client) signsUnlisted() bool {
	listed := c.Company.Issuer.AssertionAlgorithms
	return len(listed) > 0 && !slices.ContainsFunc(c.Identity.Signers(), func(key session.ContextSigner) bool {
		algorithm, _ := jws.Classify(key.Public())
		return slices.Contains(listed, algorithm)
	})
}

func isErrorCode(code string) bool {
	return len(code) <= 64 && !strings.ContainsFunc(code, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '_' && r != '-'
	})
}
