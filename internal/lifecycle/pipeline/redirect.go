package pipeline

import (
	"context"
	"fmt"
	"net/http"

	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
)

// maxRedirects is net/http's own default.
const maxRedirects = 10

// followKey marks the request of a redirect that may be followed. The mark
// travels with the response, so the rule holds under any http.Client.
type followKey struct{}

// origin returns the caller's request, for resp.Request.
func (c *call) origin(resp *http.Response) *http.Request {
	if resp.StatusCode/100 != 3 || c.to.Kind >= destination.Endpoint {
		return c.request
	}
	return c.request.WithContext(context.WithValue(c.Context, followKey{}, c.to.Kind))
}

func redirectedFrom(req *http.Request) (destination.Kind, bool) {
	if req.Response == nil || req.Response.Request == nil {
		return 0, false
	}
	kind, ok := req.Response.Request.Context().Value(followKey{}).(destination.Kind)
	return kind, ok
}

// checkRedirect hands a redirect from an API or an endpoint to the caller (§3).
func checkRedirect(req *http.Request, via []*http.Request) error {
	if _, ok := redirectedFrom(req); !ok {
		return http.ErrUseLastResponse
	}
	if len(via) > maxRedirects {
		return fmt.Errorf("stopped after %d redirects", maxRedirects)
	}
	return nil
}

// noteRedirectedWrite puts the call in doubt if it follows a write, which did arrive.
func (c *call) noteRedirectedWrite() {
	for hop := c.request; hop.Response != nil && hop.Response.Request != nil; hop = hop.Response.Request {
		if method := hop.Response.Request.Method; method != http.MethodGet && method != http.MethodHead && method != "" {
			c.inDoubt = true
			if c.repeat == Read {
				c.repeat = Idempotent
			}
		}
	}
}

func (c *call) redirectTarget() (destination.Destination, error) {
	c.noteRedirectedWrite()
	from, ok := redirectedFrom(c.request)
	if !ok {
		return destination.Destination{}, fmt.Errorf("the target of a redirect is %w: %s redirected a request to an API or a protocol endpoint, and those are never followed",
			destination.ErrNotListed, c.view.Company.Domain)
	}
	return c.view.FindRedirect(from, c.method, c.request.URL)
}
