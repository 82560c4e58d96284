package signin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/session"
)

const (
	assertionType = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
	// maxNonceRetries lets an issuer change its nonce once more while we answer.
	maxNonceRetries = 2

	// An answer that completes a sign-in is read for lateAnswerTime past the timeout,
	// and for abandonedAnswerTime past the end of its context.
	lateAnswerTime      = time.Minute
	abandonedAnswerTime = 3 * time.Second
)

// An exchange is one call to the issuer. It is also the transport beneath
// x/oauth2, and adds what that lacks: client assertions, DPoP, limits, and
// errors without secrets.
type exchange struct {
	client *Client
	step   step
	// ctx is kept because x/oauth2 leaves it off some requests.
	ctx context.Context
	key *session.DPoPKey // nil sends no proof
	// extra is added to each form, as x/oauth2's options cannot repeat a name.
	extra url.Values
	// lifetime and maxLifetime are the default and the limit of expires_in.
	lifetime, maxLifetime time.Duration

	// completes means that the answer may hold the only copy of a new grant.
	completes bool
	// polls means that the requests are those of a Device Sign-In that waits.
	polls bool

	secrets secrets
	last    *answer // nil if the last attempt got none
}

func (c *Client) newExchange(ctx context.Context, s step, section string, key *session.DPoPKey) *exchange {
	return &exchange{
		client: c, step: s, key: key,
		ctx:      guard.WithCompany(guard.WithPurpose(ctx, guard.Purpose{Name: string(s), Section: section}), c.Company.Domain),
		lifetime: defaultTokenLifetime, maxLifetime: maxTokenLifetime,
	}
}

// newCompletion returns the exchange for a request that can complete p.
func (c *Client) newCompletion(ctx context.Context, section string, p *Pending) *exchange {
	x := c.newExchange(ctx, stepSignIn, section, p.key)
	x.extra = p.asked.tokenParams()
	x.completes = true
	return x
}

// config describes the issuer to x/oauth2.
func (c *Client) config() *oauth2.Config {
	return &oauth2.Config{
		ClientID: c.Identity.ClientID(),
		Endpoint: oauth2.Endpoint{
			TokenURL:      c.Company.Issuer.TokenEndpoint,
			DeviceAuthURL: c.Company.Issuer.DeviceAuthorizationEndpoint,
			// Left to guess, x/oauth2 sends a refused request a second time.
			AuthStyle: oauth2.AuthStyleInParams,
		},
	}
}

// through returns a context in which x/oauth2 sends by transport.
func through(ctx context.Context, transport http.RoundTripper) context.Context {
	return context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: transport})
}

// token makes a token request of any grant type. Unlike x/oauth2's own refresh,
// this way takes a scope and a resource.
func (x *exchange) token(scopes []string, params url.Values) (*oauth2.Token, error) {
	config := x.client.config()
	token, err := (&clientcredentials.Config{
		ClientID:       config.ClientID,
		TokenURL:       config.Endpoint.TokenURL,
		AuthStyle:      config.Endpoint.AuthStyle,
		Scopes:         scopes,
		EndpointParams: params,
	}).Token(through(x.ctx, x))
	return token, x.explain(err)
}

// RoundTrip sends a form that x/oauth2 built.
func (x *exchange) RoundTrip(req *http.Request) (*http.Response, error) {
	defer req.Body.Close()
	// Not req.ParseForm, which also fails on the endpoint's own query.
	body, _ := io.ReadAll(req.Body)         // It is a string in memory,
	form, _ := url.ParseQuery(string(body)) // which url.Values wrote.
	a, err := x.post(req.URL.String(), form)
	if err != nil {
		return nil, err
	}
	if a.is2xx() && a.malformed != nil {
		return nil, x.malformed()
	}
	return a.response(x.lifetime, x.maxLifetime)
}

// post sends form, and again only when the issuer asks for a nonce. An OAuth
// error is an answer, not an error.
func (x *exchange) post(endpoint string, form url.Values) (*answer, error) {
	x.last = nil
	if _, err := guard.ParseHTTPS(endpoint); err != nil {
		return nil, x.fail("the issuer's metadata has no usable endpoint for this, so report it to the Company").because(guard.MarkNotSent(err))
	}
	for _, name := range []string{"code", "code_verifier", "state", "device_code", "refresh_token", "token"} {
		x.secrets.add(form[name]...)
	}
	maps.Copy(form, x.extra)
	for retries := 0; ; retries++ {
		newNonce, err := x.attempt(endpoint, form)
		if err != nil {
			return nil, err
		}
		a := x.last
		switch {
		case a.status/100 == 4 && a.text("error") == "use_dpop_nonce" && newNonce && retries < maxNonceRetries && !a.namesWait():
			continue
		case x.limited():
			wait, _ := headers.RetryAfter(a.header)
			return nil, &session.RateLimitError{Company: x.client.Company.Domain, RetryAfter: wait}
		case a.status/100 == 3:
			return nil, x.fail("the issuer answered with a redirect (HTTP %d), which no secret may follow (§3): report it to the Company", a.status)
		}
		return a, nil
	}
}

// limited reports whether the last answer says only to come back later. Issuers send
// OAuth errors with the status 429, and slow_down with any status.
func (x *exchange) limited() bool {
	a := x.last
	code := a.text("error")
	switch {
	case x.polls && (code == "slow_down" || code == "authorization_pending"):
		return false // The poller keeps its own pace.
	case code == "slow_down":
		return true
	}
	// An issuer that names a time to try again has given no verdict.
	return a.status == http.StatusTooManyRequests && (refusals[code].kind == nil || a.namesWait())
}

// attempt sends form once. Its assertion and proof are new, as an issuer may
// remember those of a request that it refused.
func (x *exchange) attempt(endpoint string, form url.Values) (newNonce bool, err error) {
	x.last = nil
	c := x.client
	ctx, cancel := context.WithTimeout(x.ctx, positive(c.Timeout, defaultTimeout))
	defer cancel()
	req, err := x.sign(ctx, endpoint, form)
	if err != nil {
		return false, x.fail("nothing was sent, as the request could not be signed").because(guard.MarkNotSent(err))
	}
	if x.completes && ctx.Err() == nil {
		answering, stop := x.answerContext()
		defer stop()
		req = req.WithContext(answering)
	}
	resp, err := guard.Client(c.HTTPClient).Do(req)
	if err != nil {
		return false, x.networkError(err)
	}
	defer resp.Body.Close()
	newNonce = x.key != nil && x.key.Observe(req.URL, resp.Header)
	body, err := io.ReadAll(bounded.Reader(resp.Body, positive(c.MaxBytes, defaultMaxBytes), "the issuer's answer"))
	x.last = newAnswer(resp.StatusCode, resp.Header, body)
	x.secrets.add(x.last.text("access_token"), x.last.text("refresh_token"))
	switch {
	case err == nil || !x.last.is2xx():
		// The status of a refusal says enough without its body.
		return newNonce, nil
	case errors.Is(err, bounded.ErrTooLarge):
		return false, x.fail("raise Client.MaxBytes (Limits.DocumentBytes in package poppy) if this is to be expected").because(err)
	}
	return false, x.networkError(err)
}

// answerContext returns the context of a request that can complete a sign-in. To
// drop its answer would cost the User that sign-in, and leave a grant that no one
// can revoke.
func (x *exchange) answerContext() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(x.ctx), positive(x.client.Timeout, defaultTimeout)+lateAnswerTime)
	stop := context.AfterFunc(x.ctx, func() {
		_ = clock.Pause(ctx, abandonedAnswerTime) // Cut short once the answer is in.
		cancel()
	})
	return ctx, func() {
		stop()
		cancel()
	}
}

func (x *exchange) sign(ctx context.Context, endpoint string, form url.Values) (*http.Request, error) {
	c := x.client
	assertion, err := c.assertion(ctx)
	if err != nil {
		return nil, err
	}
	form.Set("client_id", c.Identity.ClientID())
	form.Set("client_assertion_type", assertionType)
	form.Set("client_assertion", assertion.Reveal())
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, endpoint, strings.NewReader(form.Encode()))
	if err != nil {
		return nil, err
	}
	// Without a way to rewind the body, no transport can send it again by itself.
	req.GetBody = nil
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	req.Header.Set("Accept", "application/json")
	req.Header.Set("User-Agent", c.Identity.UserAgent())
	if x.key != nil {
		if err := x.key.Sign(req, nil); err != nil {
			return nil, err
		}
	}
	x.secrets.add(assertion.Reveal(), req.Header.Get("DPoP"))
	return req, nil
}

func (c *Client) assertion(ctx context.Context) (session.Secret, error) {
	algorithms := c.Company.Issuer.AssertionAlgorithms
	if len(algorithms) == 0 && c.Company.Traits.MayRefusePS384 {
		algorithms = []string{"ES256"}
	}
	return c.Identity.Assertion(ctx, c.Company.Issuer.URL, algorithms)
}

func (x *exchange) fail(format string, args ...any) *Error {
	e := x.client.fail(x.step, nil, format, args...)
	if x.last != nil {
		e.Status = x.last.status
	}
	return e
}

func (x *exchange) networkError(cause error) *Error {
	e := x.fail("there was no complete answer from the issuer, so try again later")
	e.temporary = !guard.Permanent(cause)
	if !e.temporary {
		e.problem = "the issuer cannot be reached safely, so check the network settings or report it to the Company"
	}
	cause = guard.WithoutURL(cause)
	if !guard.NotSent(cause) && x.secrets.quotedBy(cause) {
		cause = x.ctx.Err()
	}
	// An answerContext is only cancelled, however the caller's own context ended.
	if ended := x.ctx.Err(); ended != nil && !errors.Is(cause, ended) && errors.Is(cause, context.Canceled) {
		cause = fmt.Errorf("%w: %w", ended, cause)
	}
	return e.because(cause)
}

func (x *exchange) malformed() *Error {
	e := x.fail("the issuer's answer is not a well-formed JSON object, so report it to the Company")
	if !x.secrets.quotedBy(x.last.malformed) {
		e.cause = x.last.malformed
	}
	return e
}

// refusal explains the last answer, which did not succeed.
func (x *exchange) refusal() *Error {
	a := x.last
	e := x.client.refused(x.step, a.status, a.text("error"), a.text("error_description"), &x.secrets)
	e.RetryAfter, _ = headers.RetryAfter(a.header)
	if e.Code == "invalid_client" || e.Code == "invalid_dpop_proof" {
		e.ClockSkew = clock.Skew(a.header)
	}
	return e
}

// explain replaces an error of x/oauth2's, which can quote the whole answer.
func (x *exchange) explain(err error) error {
	if err == nil {
		return nil
	}
	if ours, ok := errors.AsType[*Error](err); ok {
		return ours
	}
	if limited, ok := errors.AsType[*session.RateLimitError](err); ok {
		return limited
	}
	switch {
	case x.last == nil:
		return x.fail("the issuer's metadata has no usable endpoint for this, so report it to the Company").because(guard.MarkNotSent(err))
	case !x.last.succeeded():
		return x.refusal()
	}
	return x.fail("the issuer's answer has no usable access token: report it to the Company")
}
