package session

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/internal/wire/redact"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

// The codes with which an API or a protocol endpoint refuses a request (§7).
const (
	CodeInvalidSession     = "invalid_session"
	CodeSessionEnded       = "session_ended"
	CodeVersionUnsupported = "version_unsupported"
	CodeExtensionRequired  = "extension_required"
	CodeInvalidToken       = "invalid_token"
	// CodeInsufficientScope is also the code of a challenge that has none: the
	// request needs an account.
	CodeInsufficientScope = "insufficient_scope"
	CodeUseDPoPNonce      = "use_dpop_nonce"
	CodeInvalidDPoPProof  = "invalid_dpop_proof"
)

// A RefusalError is a Company's refusal of a request on the protocol's grounds
// (§7), as opposed to an API's own error. The request was not acted on.
type RefusalError struct {
	// Company is the Company's domain.
	Company string
	// Status is the HTTP status, and Code one of the Code constants.
	Status int
	Code   string
	// Description is the Company's own explanation, if it gave one.
	Description string
	// Scopes are the scopes that a challenge asks for.
	Scopes []string
	// ResourceMetadata is the URL of the metadata that a challenge points to.
	ResourceMetadata string
	// Extension is the extension that the Company requires.
	Extension string
	// ClockSkew is how far this machine's clock is ahead of the Company's, or
	// behind it if negative. It is zero unless it could explain a refusal.
	ClockSkew time.Duration
}

// Error says what was refused and what to do next.
func (e *RefusalError) Error() string {
	text := fmt.Sprintf("%s refused the request with %s", e.Company, e.Code)
	if e.Description != "" {
		text += " (" + plaintext.Quote(e.Description) + ")"
	}
	return text + ": " + e.advice()
}

// As serves poppy.Explain.
func (e *RefusalError) As(target any) bool { return problem.Refused.Note(target, e.Company) }

func (e *RefusalError) advice() string {
	switch {
	case e.ClockSkew > 0:
		return fmt.Sprintf("this machine's clock is %v ahead of the Company's; set the clock", e.ClockSkew)
	case e.ClockSkew < 0:
		return fmt.Sprintf("this machine's clock is %v behind the Company's; set the clock", -e.ClockSkew)
	}
	switch e.Code {
	case CodeInvalidSession:
		return "check that the agent's client metadata and keys are published, and that the Company accepts this agent"
	case CodeSessionEnded:
		return "the Company keeps ending this agent's Sessions; try again later"
	case CodeVersionUnsupported:
		return "the Company does not serve the version that its poppy.json lists; try again later"
	case CodeExtensionRequired:
		return "open a Session that declares the extension " + plaintext.Quote(e.Extension)
	case CodeInsufficientScope:
		return "sign in for the scopes " + plaintext.Quote(strings.Join(e.Scopes, " "))
	case CodeInvalidToken:
		return "the service accepts no token of this sign-in; try again later, or sign in again"
	}
	return "the service accepts no DPoP proof of this sign-in; try again later, or sign in again"
}

// ReadRefusal returns the protocol's refusal in a response from the Company
// with the given domain, or nil if the response is the API's own. The body can
// still be read afterwards. A Description that repeats a token or a proof in
// resp.Request is left out.
func ReadRefusal(company string, resp *http.Response) *RefusalError {
	var refusal *RefusalError
	switch resp.StatusCode {
	case http.StatusBadRequest, http.StatusUnauthorized, http.StatusForbidden:
		refusal = tokenRefusal(resp)
		if refusal == nil {
			refusal = sessionRefusal(resp)
		}
	}
	if refusal == nil {
		return nil
	}
	refusal.Company, refusal.Status = company, resp.StatusCode
	refusal.Description = redact.Explanation(refusal.Description, cmp.Or(resp.Request, &http.Request{}).Header)
	if refusal.Code == CodeInvalidSession || refusal.Code == CodeInvalidDPoPProof {
		refusal.ClockSkew = clock.Skew(resp.Header)
	}
	return refusal
}

func sessionRefusal(resp *http.Response) *RefusalError {
	code := bounded.PeekCode(resp)
	switch code {
	case CodeInvalidSession, CodeSessionEnded, CodeVersionUnsupported, CodeExtensionRequired:
	default:
		return nil
	}
	var body struct {
		Description string `json:"error_description"`
		Extension   string `json:"extension"`
	}
	_ = strictjson.Unmarshal(bounded.Peek(resp), &body) // The code stands without its details.
	return &RefusalError{Code: code, Description: body.Description, Extension: body.Extension}
}

// tokenRefusal reads the challenges. There is one for each scheme that the
// service accepts, and only the one for the scheme used may have the error.
func tokenRefusal(resp *http.Response) *RefusalError {
	var found *RefusalError
	for _, params := range headers.TokenChallenges(resp.Header) {
		if found == nil {
			found = &RefusalError{}
		}
		if found.Code == "" {
			found.Code, found.Description = params["error"], params["error_description"]
		}
		if len(found.Scopes) == 0 {
			found.Scopes = strings.Fields(params["scope"])
		}
		found.ResourceMetadata = cmp.Or(found.ResourceMetadata, params["resource_metadata"])
	}
	if found == nil {
		return nil
	}
	switch found.Code {
	case CodeInvalidToken, CodeInsufficientScope, CodeUseDPoPNonce, CodeInvalidDPoPProof:
		return found
	case "":
		if resp.StatusCode == http.StatusUnauthorized {
			found.Code = CodeInsufficientScope
			return found
		}
	}
	return nil
}
