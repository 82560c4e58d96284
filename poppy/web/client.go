package web

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"

	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/session"
)

const acceptPages = "text/html,application/xhtml+xml,text/plain;q=0.9,*/*;q=0.8"

// Options configure a [Client].
type Options struct {
	// MaxBytes bounds a page. The default is 8 MiB.
	MaxBytes int64
}

// A Client uses a Company's website without a browser. Its requests name the
// Session, carry no token and no cookie, and so are always signed out (§5.2).
// That works at every Company, whatever it lists. It is safe for concurrent use.
type Client struct {
	site
}

// New returns a Client in s. opts may be nil.
func New(s *poppy.Session, opts *Options) *Client {
	opts = cmp.Or(opts, &Options{})
	return &Client{site{session: s, maxBytes: cmp.Or(opts.MaxBytes, defaultMaxBytes)}}
}

// Fetch reads the page at a path or a URL on the Company's domain or below it.
// Any other fails with [poppy.ErrNotListed]. Redirects are followed to any HTTPS
// host, but the Session's headers go only to the domain itself. A page that refuses
// them with invalid_session is fetched again without them (§5.2).
func (c *Client) Fetch(ctx context.Context, url string) (*Page, error) {
	u, err := c.locate(url)
	if err != nil {
		return nil, err
	}
	request := &operations.Request{Method: http.MethodGet, URL: u.String()}
	_, doc, err := exchange(ctx, c.client(false), request, c.maxBytes)
	if err != nil {
		return nil, problem.Errorf(c.domain(), "fetching %s: %w", plaintext.Quote(withoutQuery(request.URL)), err)
	}
	return c.read(ctx, doc)
}

// Submit sends a form once the User has confirmed exactly what it sends, and
// returns the page that answers it. Read that page: the ledger's outcome is
// [operations.Sent], since a website has no signal of success. If the site
// refused the form, its page comes with the error. If the answer could not be
// read, the Page is empty.
//
// A form is sent once, whatever happens. What is the User's to fill in or send
// fails with a [*UserStepError]. Errors about approval are those of
// [poppy.User.Approve]. A form that depends on a cookie needs a [Tab] or a [Visit].
func (c *Client) Submit(ctx context.Context, form *Form, input Input) (*Page, error) {
	filled, err := fill(form, input)
	if err == nil {
		err = filled.check()
	}
	var proposal poppy.Proposal
	if err == nil {
		proposal, err = c.confirmation(ctx, filled, &action{})
	}
	if err != nil {
		return nil, outcome.NotPerformed(problem.At(c.domain(), err))
	}
	return (&delivery{site: c.site}).propose(ctx, proposal)
}

// client signs each request for the domain itself anew, and any other not at all (§5.2).
// A confirmed request is sent once even if it is a GET, unlike the pages that it leads to.
func (s site) client(confirmed bool) *http.Client {
	unsigned := hook.Of(s.session).Unsigned()
	var jar http.CookieJar
	if s.jar != nil {
		jar = s.jar
	}
	return &http.Client{Jar: jar, Transport: guard.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		if err := keepOnSite(req, s.domain()); err != nil {
			return nil, err
		}
		write := confirmed && !followsAnswer(req)
		switch {
		case samePlace(req.URL, s.joinEndpoint()):
			return nil, problem.Errorf(s.domain(), "at %s, %w", s.domain(), ErrJoinPage)
		case !write && s.isMarkedAction(req):
			return nil, s.errMarkedAction()
		case pipeline.IsReadsOnly(req.Context()) && hook.Of(s.session).Consequential(req.Context(), req.Method, req.URL):
			return nil, pipeline.ErrNotARead // The Session would refuse it too, but sees no other host's pages.
		case guard.Authority(req.URL) != s.domain():
			resp, err := unsigned.RoundTrip(req)
			return resp, markUnsent(err)
		}
		first := *req
		first.Response = nil
		opts := pipeline.Options{Pages: true}
		if write {
			opts.Repeat = pipeline.Write
		}
		return hook.Of(s.session).Client(opts).Transport.RoundTrip(&first)
	})}
}

// followsAnswer reports whether req is for the page that a redirect led to, and
// not the first request, or that request sent on elsewhere.
func followsAnswer(req *http.Request) bool {
	for hop := req.Response; hop != nil && hop.Request != nil; hop = hop.Request.Response {
		if !redirectsAsIs(hop.StatusCode) {
			return true
		}
	}
	return false
}

// markUnsent marks an error of the unsigned transport that came before any server saw the request.
func markUnsent(err error) error {
	if _, limited := errors.AsType[*session.RateLimitError](err); limited || guard.NotSent(err) {
		return outcome.NotPerformed(err)
	}
	return err
}

// An unfollowedError is the refusal to follow a redirect to another site.
type unfollowedError struct {
	error
	location string
}

func (e *unfollowedError) Unwrap() error { return e.error }

// orRedirect returns doc or, if err says that a's answer led to a site that may not be
// read, a page that only points there. That is often where the User has to pay.
func orRedirect(doc *Document, a *action, status int, err error) *Document {
	if unfollowed, ok := errors.AsType[*unfollowedError](err); ok {
		return &Document{URL: a.Request.URL, Status: status, ContentType: "text/plain", Refresh: "0;url=" + unfollowed.location}
	}
	return doc
}

// keepOnSite refuses a redirect that would take a form's content to someone
// whom the User was not shown.
func keepOnSite(req *http.Request, domain string) error {
	if req.Response == nil || guard.Within(req.URL.Host, domain) {
		return nil
	}
	if req.Method == http.MethodGet {
		if err := destination.AdmitOffSite(req.Context(), guard.Authority(req.URL)); err != nil {
			return &unfollowedError{err, req.URL.String()}
		}
		return nil
	}
	if req.Body != nil {
		_ = req.Body.Close()
	}
	return fmt.Errorf("%s is %w: %s redirected a %s there", plaintext.Quote(req.URL.Host), poppy.ErrNotListed, domain, req.Method)
}

func (d *delivery) sendWithoutBrowser(ctx context.Context, a *action) (operations.Reply, error) {
	status, doc, err := exchange(ctx, d.client(true), a.Request, d.maxBytes)
	if status == 0 {
		return operations.Reply{}, err
	}
	return d.answered(ctx, a, status, orRedirect(doc, a, status, err)), nil
}

// exchange sends a request and follows its redirects. status is that of the
// first answer, and is set even if a later step failed.
func exchange(ctx context.Context, client *http.Client, request *operations.Request, maxBytes int64) (status int, _ *Document, _ error) {
	req, err := http.NewRequestWithContext(ctx, request.Method, request.URL, bytes.NewReader(request.Body))
	if err != nil {
		return 0, nil, outcome.NotPerformed(errors.New("its URL or method is malformed"))
	}
	req.Header.Set("Accept", acceptPages)
	maps.Copy(req.Header, request.Header)
	noting := *client
	noting.Transport = guard.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := client.Transport.RoundTrip(req)
		// These two ask for the same request elsewhere, and so answer nothing.
		if err == nil && status == 0 && !redirectsAsIs(resp.StatusCode) {
			status = resp.StatusCode
		}
		return resp, err
	})
	resp, err := noting.Do(req) //nolint:bodyclose // bounded.Body closes it.
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // Its URL can hold a form's hidden values.
	}
	if err != nil {
		return status, nil, err
	}
	status = cmp.Or(status, resp.StatusCode)
	body, err := bounded.Body(resp, maxBytes, "the page")
	if err != nil {
		return status, nil, err
	}
	return status, &Document{URL: resp.Request.URL.String(), Status: resp.StatusCode, ContentType: resp.Header.Get("Content-Type"), Refresh: resp.Header.Get("Refresh"), Body: body}, nil
}

func redirectsAsIs(status int) bool {
	return status == http.StatusTemporaryRedirect || status == http.StatusPermanentRedirect
}
