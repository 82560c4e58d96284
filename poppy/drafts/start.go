package drafts

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/internal/wire/jws"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/session"
)

// requestToken asks for a signed-out Session Token: in the Session with an ID, or
// in a new one (§4.2). It returns the ID of the Session that the token is for.
func (s *tokenSession) requestToken(ctx context.Context, id, resource string) (string, token, error) {
	ctx, cancel := context.WithTimeout(guard.WithPurpose(ctx, guard.Purpose{Name: "session", Section: "0.2 §4.2"}), s.limits.DocumentTimeout)
	defer cancel()
	client := s.view.Session().IssuerClient(s.company)
	client.Identity = s.identity
	is := &issuer{s.offer, client, client.HTTPClient.Transport, s}
	for nonces := 0; ; nonces++ {
		assertion, err := sign(ctx, s.identity, jws.AssertionType, map[string]any{"sub": s.view.UserID(), "aud": is.audience(s.company.Issuer.TokenEndpoint)})
		if err != nil {
			return "", token{}, err
		}
		form := url.Values{"grant_type": {grantSession}, "assertion": {assertion}}
		for name, value := range map[string]string{"session_id": id, "resource": resource} {
			if value != "" {
				form.Set(name, value)
			}
		}
		resp, err := is.postToken(ctx, s, form)
		if err != nil {
			return "", token{}, fmt.Errorf("asking %s for a Session Token: %w", s.company.Domain, guard.WithoutURL(err))
		}
		data, err := bounded.Body(resp, s.limits.DocumentBytes, "the answer of the issuer of "+s.company.Domain)
		_ = resp.Body.Close()
		if err != nil {
			return "", token{}, err
		}
		body := parse(data)
		switch {
		case resp.StatusCode == http.StatusOK && body.text("error") == "":
			return s.readToken(body, id)
		case body.text("error") != session.CodeUseDPoPNonce || nonces == maxNonces:
			return "", token{}, s.refusedToken(ctx, resp, body)
		}
	}
}

func (s *tokenSession) readToken(body object, id string) (string, token, error) {
	// After a sign-out that never reached the Company, the Session cannot go on.
	if string(body["signed_in"]) == "true" {
		return "", token{}, s.ended()
	}
	lifetime := 5 * time.Minute
	if seconds, err := strconv.ParseFloat(strings.Trim(string(body["expires_in"]), `"`), 64); err == nil && seconds > 0 {
		lifetime = time.Duration(min(seconds, 24*60*60) * float64(time.Second))
	}
	t := token{Type: body.text("token_type"), Value: body.text("access_token"), RenewAt: time.Now().Add(lifetime - min(lifetime/5, 30*time.Second))}
	named := cmp.Or(body.text("session_id"), id)
	switch _, err := s.ready(t); {
	case err != nil:
		return "", t, err
	case named == "":
		return "", t, fmt.Errorf("%s started a Session but gave no session_id; report it to the Company", s.company.Domain)
	case id != "" && named != id:
		return "", t, s.ended()
	}
	return named, t, nil
}

// refusedToken returns the refusal that 1.0 has for an error of the token endpoint.
func (s *tokenSession) refusedToken(ctx context.Context, resp *http.Response, body object) error {
	refusal := &session.RefusalError{
		Company: s.company.Domain, Status: resp.StatusCode, Code: body.text("error"),
		Description: plaintext.Shorten(body.text("error_description"), 500), ClockSkew: clock.Skew(resp.Header),
	}
	switch code := refusal.Code; {
	case resp.StatusCode == http.StatusTooManyRequests:
		wait, _ := headers.RetryAfter(resp.Header)
		return &session.RateLimitError{Company: s.company.Domain, RetryAfter: wait}
	case resp.StatusCode/100 == 3 || resp.StatusCode >= http.StatusInternalServerError:
	case code == session.CodeInvalidSession || code == accountMismatch:
		return s.ended()
	case code == "unsupported_grant_type":
		// It may have moved to a version without Session Tokens.
		refusal.Code = session.CodeVersionUnsupported
		return refusal
	case code == "invalid_client" || code == "invalid_grant" || code == "unauthorized_client":
		refusal.Code, refusal.Description = session.CodeInvalidSession, strings.TrimSpace(code+" for "+s.identity.ClientID()+". "+refusal.Description)
		return cmp.Or[error](s.outdated(ctx), refusal)
	case code == session.CodeInvalidDPoPProof || code == session.CodeExtensionRequired:
		refusal.Extension = body.text("extension")
		return refusal
	}
	return fmt.Errorf("%s gave no Session Token: its issuer answered with status %d and the error %s; try again later",
		s.company.Domain, resp.StatusCode, plaintext.Quote(refusal.Code))
}
