package drafts

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/session"
)

// The codes of 0.1 and 0.2 that later versions dropped.
const (
	signInRequired  = "sign_in_required"
	accountMismatch = "account_mismatch"
)

// challenged returns a parameter of the token challenges in resp, or "".
func challenged(resp *http.Response, name string) string {
	for _, parameters := range headers.TokenChallenges(resp.Header) {
		if value := parameters[name]; value != "" {
			return value
		}
	}
	return ""
}

// extensionChallenge reads extension_required where the drafts' APIs put it.
func extensionChallenge(company string, resp *http.Response) *session.RefusalError {
	if resp.StatusCode != http.StatusForbidden || challenged(resp, "error") != session.CodeExtensionRequired {
		return nil
	}
	return &session.RefusalError{Company: company, Status: resp.StatusCode, Code: session.CodeExtensionRequired, Extension: challenged(resp, "extension")}
}

// Refusal implements [sessions.Protocol]. Some resources put a code only in the
// body, so that is read if the header has none.
func (s *tokenSession) Refusal(to destination.Destination, resp *http.Response) *session.RefusalError {
	restateConflict(to, resp)
	if resp.StatusCode != http.StatusBadRequest && resp.StatusCode != http.StatusUnauthorized && resp.StatusCode != http.StatusForbidden {
		return nil
	}
	body := parse(bounded.Peek(resp))
	detail := func(name string) string { return cmp.Or(challenged(resp, name), body.text(name)) }
	refusal := &session.RefusalError{Company: s.company.Domain, Status: resp.StatusCode, Code: detail("error"), Description: detail("error_description")}
	switch refusal.Code {
	case signInRequired, session.CodeInsufficientScope:
		refusal.Code, refusal.Scopes = session.CodeInsufficientScope, strings.Fields(detail("scope"))
	case session.CodeInvalidSession:
		refusal.Code = session.CodeSessionEnded
	case session.CodeExtensionRequired:
		refusal.Extension = detail("extension")
	case session.CodeInvalidDPoPProof:
		refusal.ClockSkew = clock.Skew(resp.Header)
	case session.CodeInvalidToken:
		if resp.StatusCode == http.StatusBadRequest && challenged(resp, "error") == "" {
			return nil // The API speaks of a token of its own, such as a voucher's.
		}
	case session.CodeUseDPoPNonce:
	default:
		return session.ReadRefusal(s.company.Domain, resp)
	}
	return refusal
}
