package drafts

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/session"
)

// grantParameters are those of the grant that are not the User's credentials.
var grantParameters = []string{"grant_type", "scope", "resource", "client_id", "client_assertion", "client_assertion_type"}

// mediate sends a step of the Mediated Sign-In grant as the JSON of §4.7, with a
// Session Token, and returns the answer as the token endpoint would give it.
func (is *issuer) mediate(ctx context.Context, s *tokenSession, form url.Values) (*http.Response, error) {
	endpoint, body, err := is.mediatedStep(form)
	if err != nil {
		return nil, guard.MarkNotSent(err)
	}
	var rejected *grants.Credential
	for tries := 0; ; tries++ {
		c, err := s.credential(ctx, "", rejected)
		if err != nil {
			return nil, guard.MarkNotSent(err)
		}
		req, err := newPost(ctx, endpoint, "application/json", string(body))
		if err == nil {
			err = s.Sign(req, c)
		}
		if err != nil {
			return nil, guard.MarkNotSent(err)
		}
		resp, err := is.send(req, c.Key, c.Token.Value().Reveal())
		if err != nil {
			return nil, err
		}
		// Only a request that was turned away before its credentials were read is sent again.
		switch refusal := s.Refusal(destination.Destination{}, resp); {
		case refusal == nil || tries > maxNonces:
			return s.mediatedAnswer(resp)
		case refusal.Code == session.CodeInvalidToken:
			rejected = c
		case refusal.Code != session.CodeUseDPoPNonce:
			return s.mediatedAnswer(resp)
		}
		_ = resp.Body.Close()
	}
}

func (is *issuer) mediatedStep(form url.Values) (endpoint string, body []byte, err error) {
	if !form.Has("sign_in_id") {
		credentials := map[string]string{}
		for name := range form {
			if !slices.Contains(grantParameters, name) {
				credentials[name] = form.Get(name)
			}
		}
		return is.mediatedEndpoint, encode(map[string]any{"scope": form.Get("scope"), "credentials": credentials}), nil
	}
	id := form.Get("sign_in_id")
	base, err := url.Parse(is.mediatedEndpoint)
	if err != nil || strings.Trim(id, ".") == "" {
		return "", nil, errors.New("the Company's sign_in_id cannot be part of a URL")
	}
	return base.JoinPath(url.PathEscape(id)).String(), encode(map[string]string{"code": form.Get("one_time_code")}), nil
}

func (s *tokenSession) mediatedAnswer(resp *http.Response) (*http.Response, error) {
	data, err := bounded.Body(resp, s.limits.DocumentBytes, "the issuer's answer")
	_ = resp.Body.Close()
	if err != nil {
		return nil, err
	}
	body, refusal := parse(data), map[string]any{}
	switch status := body.text("status"); {
	case status == "code_required":
		refusal["error"], refusal["sign_in_id"], refusal["sent_to"] = status, body.text("sign_in_id"), body.object("code").text("sent_to")
		if expires, err := time.Parse(time.RFC3339, body.text("expires_at")); err == nil {
			refusal["expires_in"] = int64(time.Until(expires).Seconds())
		}
	case status == "failed":
		refusal["error"] = "invalid_grant"
	case status == "expired" || body.text("error") == "sign_in_not_found":
		refusal["error"] = "expired_token"
	default:
		return restate(resp, resp.StatusCode, data), nil
	}
	return restate(resp, http.StatusBadRequest, encode(refusal)), nil
}
