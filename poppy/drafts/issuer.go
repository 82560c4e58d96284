package drafts

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/jws"
	"github.com/poppygo/poppy-go/internal/wire/redact"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// maxNonces lets a server change its nonce once more while we answer.
const maxNonces = 2

// An issuer is the transport beneath package signin at a Company on 0.1 or 0.2.
// It turns the OAuth of 1.0 into theirs.
type issuer struct {
	*offer
	client *signin.Client
	next   http.RoundTripper
	// session is nil outside one, where a token can only be revoked.
	session *tokenSession
}

func adaptIssuer(client *signin.Client, s *tokenSession) {
	client.HTTPClient = guard.Client(&http.Client{Transport: &issuer{offerOf(client.Company), client, client.HTTPClient.Transport, s}})
}

func (is *issuer) RoundTrip(req *http.Request) (*http.Response, error) {
	defer req.Body.Close()
	if err := req.ParseForm(); err != nil {
		return nil, guard.MarkNotSent(err)
	}
	ctx, form := req.Context(), req.PostForm
	if is.endpointAudience {
		form.Del("client_assertion") // It names the issuer.
	}
	switch form.Get("grant_type") {
	case "":
		return is.postOutsideSession(ctx, req.URL, form)
	case grantRefresh:
		return is.refresh(ctx, form)
	}
	resp, err := is.finishSignIn(ctx, form)
	if refusal, ok := errors.AsType[*session.RefusalError](err); ok && refusal.Code == session.CodeInvalidSession {
		// The Session could not start, and package signin knows that by its OAuth name.
		return answer(refusal.Status, map[string]string{"error": "invalid_client", "error_description": refusal.Description}), nil
	}
	return resp, err
}

// postOutsideSession asks for a device code or a revocation, with no proof.
func (is *issuer) postOutsideSession(ctx context.Context, endpoint *url.URL, form url.Values) (*http.Response, error) {
	resp, err := is.post(ctx, endpoint.String(), endpoint.String(), form, nil)
	if err != nil || !is.endpointAudience || bounded.PeekCode(resp) != "invalid_client" {
		return resp, err
	}
	// 0.1 leaves the audience open, and some Companies want their token endpoint.
	// From another origin, that would be an assertion to use at someone else's.
	audience := is.client.Company.Issuer.TokenEndpoint
	if u, _ := url.Parse(audience); u == nil || guard.Authority(u) != guard.Authority(endpoint) {
		return resp, nil
	}
	_ = resp.Body.Close()
	return is.post(ctx, endpoint.String(), audience, form, nil)
}

// refresh signs the Session in with the Account Token (§4.8).
func (is *issuer) refresh(ctx context.Context, form url.Values) (*http.Response, error) {
	resp, err := is.postInSession(ctx, is.session, form)
	switch {
	case err != nil || resp.StatusCode/100 != 4:
		return resp, err
	case endsSession(resp):
		err = is.session.ended()
	case bounded.PeekCode(resp) == "invalid_client":
		err = is.session.outdated(ctx)
	}
	if err != nil {
		_ = resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

// outdated returns a refusal if the Company has changed its version. One that has
// left 0.1 says only that it does not accept the assertion.
func (s *tokenSession) outdated(ctx context.Context) error {
	if changed, _ := s.view.Session().Rediscover(ctx, s.view); !changed {
		return nil
	}
	return &session.RefusalError{Company: s.company.Domain, Status: http.StatusBadRequest, Code: session.CodeVersionUnsupported}
}

// finishSignIn signs the present Session in. If that has ended, or belongs to
// another account, it signs a new one in.
func (is *issuer) finishSignIn(ctx context.Context, form url.Values) (*http.Response, error) {
	for replaced := false; ; replaced = true {
		s, ok := is.session.view.Session().View().Protocol.(*tokenSession)
		if !ok {
			return nil, guard.MarkNotSent(errors.New("the Company has changed its version; start a new sign-in"))
		}
		var resp *http.Response
		var err error
		if form.Get("grant_type") == grantMediated {
			resp, err = is.mediate(ctx, s, form)
		} else {
			resp, err = is.postInSession(ctx, s, form)
		}
		refusal, _ := errors.AsType[*session.RefusalError](err)
		if replaced || (err != nil || !endsSession(resp)) && (refusal == nil || refusal.Code != session.CodeSessionEnded) {
			return resp, err
		}
		if err == nil {
			_ = resp.Body.Close()
		}
		if err := s.view.Session().Replace(ctx, s.view.SID); err != nil {
			return nil, err
		}
		if form.Has("sign_in_id") {
			// Only the Session that began it could finish it (§4.7).
			return answer(http.StatusBadRequest, map[string]string{"error": "expired_token"}), nil
		}
	}
}

func endsSession(resp *http.Response) bool {
	return resp.StatusCode/100 == 4 && (bounded.PeekCode(resp) == session.CodeInvalidSession || bounded.PeekCode(resp) == accountMismatch)
}

func (s *tokenSession) ended() error {
	return &session.RefusalError{Company: s.company.Domain, Status: http.StatusBadRequest, Code: session.CodeSessionEnded}
}

func (is *issuer) postInSession(ctx context.Context, s *tokenSession, form url.Values) (*http.Response, error) {
	id, err := s.id(ctx)
	if err != nil {
		return nil, guard.MarkNotSent(err)
	}
	form.Set("session_id", id)
	return is.postToken(ctx, s, form)
}

func (is *issuer) postToken(ctx context.Context, s *tokenSession, form url.Values) (*http.Response, error) {
	key, endpoint := s.key, is.client.Company.Issuer.TokenEndpoint
	if grant := form.Get("grant_type"); is.bearerAtMCP && s.isMCP(form.Get("resource")) && (grant == grantSession || grant == grantRefresh) {
		key = nil
	}
	return is.post(ctx, endpoint, endpoint, form, key)
}

// audience is what an assertion names, where 0.1 would have endpoint.
func (is *issuer) audience(endpoint string) string {
	if is.endpointAudience {
		return endpoint
	}
	return is.client.Company.Issuer.URL
}

// post sends form once, with a proof by key unless that is nil. It uses up the
// form's client assertion, or makes one.
func (is *issuer) post(ctx context.Context, endpoint, audience string, form url.Values, key *session.DPoPKey) (*http.Response, error) {
	defer form.Del("client_assertion")
	if identity := is.client.Identity; !form.Has("client_assertion") {
		assertion, err := identity.Assertion(ctx, is.audience(audience), []string{jws.ES256})
		if err != nil {
			return nil, guard.MarkNotSent(err)
		}
		form.Set("client_id", identity.ClientID())
		form.Set("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
		form.Set("client_assertion", assertion.Reveal())
	}
	req, err := newPost(ctx, endpoint, "application/x-www-form-urlencoded", form.Encode())
	if err == nil && key != nil {
		err = key.Sign(req, nil)
	}
	if err != nil {
		return nil, guard.MarkNotSent(err)
	}
	return is.send(req, key, form.Get("client_assertion"), form.Get("assertion"))
}

func newPost(ctx context.Context, endpoint, contentType, body string) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	// Without a way to rewind the body, no transport can send it again by itself.
	req.GetBody = nil
	req.Header.Set("Content-Type", contentType)
	req.Header.Set("Accept", "application/json")
	return req, nil
}

// send follows no redirect, and keeps a refusal, of any status, from repeating the
// secrets that were added here.
func (is *issuer) send(req *http.Request, key *session.DPoPKey, secrets ...string) (*http.Response, error) {
	resp, err := is.next.RoundTrip(req)
	if err != nil {
		return nil, err
	}
	if key != nil {
		key.Observe(req.URL, resp.Header)
	}
	if resp.StatusCode/100 == 2 {
		// It may hold the only copy of a token, so it gets more time than bounded.Peek allows.
		data, err := io.ReadAll(io.LimitReader(resp.Body, is.client.MaxBytes+1))
		_ = resp.Body.Close()
		if err != nil {
			return nil, err
		}
		resp.Body = io.NopCloser(bytes.NewReader(data))
	}
	refusal, secrets := parse(bounded.Peek(resp)), append(secrets, req.Header.Get("DPoP"))
	for _, name := range []string{"error", "error_description", "extension"} {
		if redact.In(refusal.text(name), redact.Width, secrets...) {
			refusal.set(name, redact.Redacted)
			restate(resp, resp.StatusCode, encode(refusal))
		}
	}
	return resp, nil
}
