package chromium

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/operations"
)

// Chromium cannot be told to navigate with an exact body. So it submits a form
// that holds only a ticket, and the proxy puts the request in that one's place.
// No script of the page sees or changes the request, and a ticket works once:
// going back, reloading or retrying sends nothing again.
const (
	ticketField = "poppy-go-ticket"
	ticketSize  = len(ticketField) + 1 + 26
)

var errSpentTicket = errors.New("the request has been sent already")

// withoutTicket returns the ticket that is req's whole body, or "".
func withoutTicket(req *http.Request) (_ *http.Request, ticket string) {
	if req.Method != http.MethodPost || req.ContentLength != int64(ticketSize) {
		return req, ""
	}
	body, _ := io.ReadAll(req.Body) // A short body fails further on.
	copied := *req
	copied.Body = io.NopCloser(bytes.NewReader(body))
	ticket, ok := strings.CutPrefix(string(body), ticketField+"=")
	if !ok {
		return &copied, ""
	}
	return &copied, ticket
}

// A navigation picks the agent's own request, and its redirects, out of
// Chromium's traffic.
type navigation struct {
	ctx     context.Context
	request *operations.Request
	ticket  string        // "" for a GET
	done    chan struct{} // closed at the last answer

	mu sync.Mutex
	// next is where its next request goes, or nil if none is due.
	next     *url.URL
	ticketed bool // that request has the ticket
	last     *http.Response
	sent     bool
	ended    bool
	result   result
}

// A result is the last answer of a navigation.
type result struct {
	url, contentType, refresh string
	status                    int
	// leavesPage is false for an answer that Chromium does not show.
	leavesPage bool
	err        error
}

func newNavigation(ctx context.Context, request *operations.Request) (*navigation, error) {
	u, err := guard.ParseHTTPS(request.URL)
	if err != nil {
		return nil, err
	}
	u.Fragment, u.RawFragment = "", ""
	n := &navigation{ctx: ctx, request: request, next: u, ticketed: request.Method != http.MethodGet, done: make(chan struct{})}
	if n.ticketed {
		n.ticket = rand.Text()[:ticketSize-len(ticketField)-1]
	}
	return n, nil
}

// claim returns what to send in req's place, or nil if req is not the agent's.
func (n *navigation) claim(req *http.Request, ticket string) *http.Request {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch {
	case n.next == nil || n.ended:
		return nil
	case n.ticketed && ticket != n.ticket:
		return nil
	case !n.ticketed && (req.Method != http.MethodGet || req.Header.Get("Sec-Fetch-Dest") != "document" || !sameResource(req.URL, n.next)):
		return nil
	}
	own := req.Clone(valuesFrom{req.Context(), n.ctx})
	own.Response = n.last
	if n.last == nil {
		own.URL, own.Host = n.next, n.next.Host
	}
	if n.ticketed {
		own.Method, own.ContentLength, own.Body = n.request.Method, int64(len(n.request.Body)), http.NoBody
		if len(n.request.Body) > 0 {
			own.Body = io.NopCloser(bytes.NewReader(n.request.Body))
		}
		own.Header.Del("Content-Type")
	}
	if n.last == nil || n.ticketed {
		maps.Copy(own.Header, n.request.Header.Clone())
	}
	n.next, n.sent = nil, true
	return own
}

// sameResource allows for the ways in which Chromium rewrites a URL.
func sameResource(a, b *url.URL) bool {
	return guard.Authority(a) == guard.Authority(b) && strings.Trim(a.Path, "/") == strings.Trim(b.Path, "/")
}

func (n *navigation) answered(req *http.Request, resp *http.Response, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.result = result{url: req.URL.String(), leavesPage: true, err: err}
	if err == nil {
		switch status := resp.StatusCode; status {
		case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
			next, err := req.URL.Parse(resp.Header.Get("Location"))
			if err == nil && next.Scheme == "https" && resp.Header.Get("Location") != "" {
				n.next, n.last, n.ticketed = next, resp, n.ticketed && status >= http.StatusTemporaryRedirect
				return
			}
			// Chromium must not go where the proxy cannot follow.
			resp.Header.Del("Location")
			n.result.err = errors.New("it redirects to something that is not an HTTPS URL")
		}
		disposition := strings.ToLower(resp.Header.Get("Content-Disposition"))
		n.result.status, n.result.contentType, n.result.refresh = resp.StatusCode, resp.Header.Get("Content-Type"), resp.Header.Get("Refresh")
		n.result.leavesPage = resp.StatusCode != http.StatusNoContent && resp.StatusCode != http.StatusResetContent && !strings.HasPrefix(disposition, "attachment")
	}
	close(n.done)
}

// end stops the navigation from sending more, and reports whether it sent anything.
func (n *navigation) end() (sent bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.ended = true
	return n.sent
}

// valuesFrom ends with one context, and has the values of another as well.
type valuesFrom struct {
	context.Context
	other context.Context
}

func (c valuesFrom) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	return c.other.Value(key)
}

// stalled reports whether a request is due that Chromium has not made.
func (n *navigation) stalled() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.next != nil
}
