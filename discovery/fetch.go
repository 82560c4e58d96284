package discovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/internal/wire/reading"
)

// maxURLBytes is about what servers accept (RFC 9110 §4.1). Findings and the cache keep URLs.
const maxURLBytes = 8 << 10

// A request is for one public document.
type request struct {
	section, what, url string
	company            string // whose network settings apply
	noRedirects        bool
	announcesCompany   bool // poppy.json: a redirect changes the Company, so each hop is vetted
}

// fetch returns the final answer, of any status, or nil after recording why there is none.
func (q *inquiry) fetch(ctx context.Context, req request) *guard.Document {
	if q.Halted() || q.requested == "" {
		return nil
	}
	doc, done := q.fetched[req]
	switch early := q.early[req]; {
	case done:
	case early != nil && early.isFinal():
		doc = q.adopt(early)
	default:
		doc = q.follow(ctx, req)
	}
	q.fetched[req] = doc
	return doc
}

// follow takes redirects one at a time, to judge each before it is contacted (§3).
func (q *inquiry) follow(ctx context.Context, req request) *guard.Document {
	c, rule := q.client, fatal(req.section)
	timeout := positiveOr(c.Timeout, defaultTimeout)
	deadline := time.Now().Add(timeout) // for all the hops together
	ctx, cancel := context.WithDeadline(guard.WithCompany(ctx, req.company), deadline)
	defer cancel()
	u, err := guard.ParseHTTPS(req.url)
	if err != nil {
		q.nothingAt("").Report(rule, req.what+" is at "+reading.QuoteURL(req.url)+", which is not an HTTPS URL", "serve it over HTTPS")
		return nil
	}
	client := *guard.Client(c.HTTPClient)
	last := &lastAnswer{RoundTripper: client.Transport}
	client.Transport = last
	for hops := 0; ; hops++ {
		u.Fragment, u.RawFragment = "", ""
		if len(u.String()) > maxURLBytes {
			q.nothingAt("").ReportCause(rule, bounded.Exceeded("the URL of "+req.what, maxURLBytes), "shorten it")
			return nil
		}
		here := q.nothingAt(u.String())
		hop := ctx
		if req.announcesCompany {
			if !q.allow(guard.Authority(u)) {
				return nil
			}
			hop = guard.WithRecipient(ctx, guard.Authority(u))
		}
		doc, err := q.copies.Get(hop, &client, u.String(), guard.GetOptions{
			What: req.what, Accept: "application/json", UserAgent: c.UserAgent,
			MaxBytes: c.maxBytes(), MaxRedirects: -1, Timeout: timeout, Fresh: q.fresh,
		})
		switch {
		case errors.Is(err, bounded.ErrTooLarge) && last.isPage:
			// An app's page for every path is no document, however large it is.
			return &guard.Document{URL: u, Status: http.StatusOK}
		case errors.Is(err, bounded.ErrTooLarge):
			here.ReportCause(rule, bounded.Exceeded(req.what, c.maxBytes()), mendSize)
			return nil
		case err != nil:
			if !time.Now().Before(deadline) {
				err = fmt.Errorf("%s from %s is over the time limit of %v: %w", req.what, reading.QuoteURL(u.String()), timeout, context.DeadlineExceeded)
			}
			q.giveUp(&UndeterminedError{Domain: q.requested, URL: u.String(), Err: err})
			return nil
		}
		location := doc.Location()
		q.note(doc, req.announcesCompany && location == "")
		if location == "" {
			return doc
		}
		if req.noRedirects {
			here.Report(rule, req.what+" redirects, which it must not", "serve it at this very URL")
			return nil
		}
		if limit := max(cmp.Or(c.MaxRedirects, defaultMaxRedirects), 0); hops >= limit {
			here.Report(rule, fmt.Sprintf("%s is past the limit of %d redirects", req.what, limit), "remove the loop, or shorten the chain")
			return nil
		}
		u = redirectTarget(u, location)
		if u == nil {
			here.Report(fatal("3"), "it redirects to "+reading.QuoteURL(location)+", which is not an HTTPS URL", "redirect only to HTTPS")
			return nil
		}
	}
}

// lastAnswer keeps what is known of an answer whose body was too large to read.
type lastAnswer struct {
	http.RoundTripper
	isPage bool
}

func (a *lastAnswer) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := a.RoundTripper.RoundTrip(req)
	a.isPage = err == nil && resp.StatusCode == http.StatusOK && strings.HasPrefix(guard.LowerASCII(resp.Header.Get("Content-Type")), "text/html")
	return resp, err
}

// redirectTarget resolves a Location, and returns nil unless it is a sound HTTPS URL.
func redirectTarget(from *url.URL, location string) *url.URL {
	to, err := from.Parse(location)
	if err != nil {
		return nil
	}
	if to, err = guard.ParseHTTPS(to.String()); err != nil {
		return nil
	}
	// Allow has to see the name that will be dialled, not another spelling of it.
	if strings.ContainsFunc(to.Host, func(r rune) bool { return r >= 0x80 }) {
		if to.Host, err = ParseDomain(to.Host); err != nil {
			return nil
		}
	}
	to.Host = guard.Authority(to)
	return to
}

// note records an answer's URL and lifetime. Beside poppy.json itself, only an
// answer that speaks of caching can shorten the result's life.
func (q *inquiry) note(doc *guard.Document, isPoppyJSON bool) {
	if location := doc.URL.String(); !slices.Contains(q.urls, location) {
		q.urls = append(q.urls, location)
	}
	if isPoppyJSON || doc.Header.Get("Cache-Control") != "" || doc.Header.Get("Expires") != "" {
		q.lifetime = min(q.lifetime, cache.Lifetime(doc.Header, 0, longestLifetime))
	}
}

func (q *inquiry) allow(domain string) bool {
	if slices.Contains(q.domains, domain) {
		return true
	}
	if err := q.client.allow(domain); err != nil {
		if domain != q.requested {
			err = fmt.Errorf("%s leads to another domain: %w", q.requested, err)
		}
		q.giveUp(err)
		return false
	}
	q.domains = append(q.domains, domain)
	return true
}

func (q *inquiry) undetermined(doc *guard.Document) {
	q.giveUp(&UndeterminedError{Domain: q.requested, URL: doc.URL.String(), Status: doc.Status, RetryAfter: headers.AskedWait(doc.Status, doc.Header)})
}

// fetchObject is [reader.Fetch].
func (q *inquiry) fetchObject(ctx context.Context, req request) (object reading.Value, notFound bool) {
	doc := q.fetch(ctx, req)
	if doc == nil {
		return q.nothingAt(req.url), false
	}
	none := q.nothingAt(doc.URL.String())
	switch doc.Status {
	case http.StatusOK:
	case http.StatusNotFound:
		return none, true
	default:
		q.undetermined(doc)
		return none, false
	}
	object, err := q.parse(doc.URL.String(), doc.Body)
	if err != nil {
		none.ReportCause(fatal(req.section), fmt.Errorf("%s is not sound JSON: %w", req.what, err), "serve a JSON object at this URL")
		return none, false
	}
	if !object.Object(fatal(req.section).Require()) {
		return none, false
	}
	return object, false
}
