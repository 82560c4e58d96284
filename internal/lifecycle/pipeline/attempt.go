package pipeline

import (
	"bytes"
	"io"
	"net/http"

	"github.com/poppygo/poppy-go/internal/lifecycle/activity"
	"github.com/poppygo/poppy-go/internal/lifecycle/cooldown"
	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/internal/wire/sse"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/session"
)

// attempts is the transport beneath the retry layer. It has no
// CloseIdleConnections, which that layer would call on the pool of all Users.
type attempts struct{}

// An unsentError stopped an attempt before the network. Retrying will not help.
type unsentError struct{ error }

func (attempts) RoundTrip(carrier *http.Request) (*http.Response, error) {
	return callOf(carrier.Context()).attempt()
}

// attempt signs the request anew, and sends it once.
func (c *call) attempt() (*http.Response, error) {
	company, user := c.view.Company.Domain, c.Session.User()
	server := cooldown.Server{Company: company, Part: cooldown.Own}
	if c.to.Kind == destination.Public {
		server = pageServer(company, c.request.URL)
	}
	if err := c.coolDown(server, user); err != nil {
		return nil, &unsentError{err}
	}
	req, err := c.sign()
	if err != nil {
		return nil, &unsentError{err}
	}

	resp, err := c.Path.Observer.RoundTrip(c.view.Transport, req, activity.About{User: user, Company: company, Purpose: c.to.Purpose})
	if err != nil {
		c.inDoubt = c.inDoubt || !guard.NotSent(err)
		return nil, err
	}
	if c.Timed && (!c.Options.Streams || resp.StatusCode/100 != 2 || !sse.IsStream(resp)) {
		bounded.Within(resp, c.Path.ResponseTimeout)
	}
	c.inDoubt = c.inDoubt || resp.StatusCode >= http.StatusInternalServerError
	if resp.StatusCode/100 == 3 {
		c.dropUnusableTarget(resp)
	}
	c.Path.Cooldowns.Note(c.Context, server, user, resp)
	if c.credential != nil && c.credential.Key != nil {
		c.credential.Key.Observe(req.URL, resp.Header)
	}
	return resp, nil
}

// coolDown waits out what an earlier 429 asked for, if that is short (§5.6).
func (c *call) coolDown(server cooldown.Server, user string) error {
	for waited := 0; ; waited++ {
		wait := c.Path.Cooldowns.Remaining(server, user)
		if wait == 0 {
			return nil
		}
		if waited == 2 || !clock.Fits(c, wait, c.Path.MaxWait) {
			return &session.RateLimitError{Company: c.view.Company.Domain, RetryAfter: wait}
		}
		if err := clock.Pause(c, clock.AtLeast(wait)); err != nil {
			return err
		}
	}
}

func (c *call) newBody() io.ReadCloser { return io.NopCloser(bytes.NewReader(c.body)) }

// sign makes the request of one attempt.
func (c *call) sign() (*http.Request, error) {
	ctx := c.Context
	if c.Confirmed != nil && c.repeat != Read {
		ctx = guard.NeedAnswer(ctx)
	}
	req := c.request.WithContext(ctx)
	req.Method, req.Header, req.Response = c.method, headers.WithoutOwn(c.request.Header), nil
	req.Body, req.GetBody, req.ContentLength, req.TransferEncoding = nil, nil, int64(len(c.body)), nil
	if len(c.body) > 0 {
		// GetBody lets the request move on from a connection that closed before it was written.
		req.Body, req.GetBody = c.newBody(), func() (io.ReadCloser, error) { return c.newBody(), nil }
	}
	c.signed = req.Header
	headers.SetUserAgent(req.Header, c.Path.userAgent)
	if c.to.Kind < destination.Endpoint {
		delete(req.Header, operations.Header)
	}
	if c.to.Kind == destination.Public || c.withoutSession {
		// A signature would not cover a body.
		if c.Path.Operator != nil && len(c.body) == 0 {
			return req, c.Path.Operator.Sign(req)
		}
		return req, nil
	}
	// The transport unpacks only what it asked for itself, and no refusal or terms
	// may pass unread.
	if accepted := req.Header["Accept-Encoding"]; len(accepted) != 1 || accepted[0] != "identity" {
		delete(req.Header, "Accept-Encoding")
	}
	if err := c.view.Protocol.Sign(req, c.credential); err != nil {
		return nil, err
	}
	if c.Path.Operator != nil {
		return req, c.Path.Operator.Sign(req)
	}
	return req, nil
}
