package guard

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/headers"
)

const (
	defaultMaxBytes     = 1 << 20
	defaultMaxRedirects = 10
	defaultGetTimeout   = 10 * time.Second
)

// GetOptions says what [Get] fetches, and within which limits.
type GetOptions struct {
	// What names the document in errors. The default is "the document".
	What string
	// Accept is the Accept header. The default is none.
	Accept string
	// UserAgent is the User-Agent header. The default names no agent.
	UserAgent string
	// MaxBytes bounds the body, after decompression. The default is 1 MiB.
	MaxBytes int64
	// MaxRedirects bounds the redirects followed. The default is 10. If it is
	// negative, none is followed and a redirect is returned as a Document.
	MaxRedirects int
	// Timeout bounds the whole fetch, redirects and body included. The default is 10 s.
	Timeout time.Duration
	// Fresh asks the caches on the way to check with the origin.
	Fresh bool
	// Verbatim asks for no content coding, and undoes none: some servers label a
	// .gz file as one.
	Verbatim bool
}

// A Document is the last response of a [Get].
type Document struct {
	URL    *url.URL // after redirects
	Status int
	Header http.Header
	Body   []byte // only for a 2xx status
}

// Get fetches a public document, with no credentials or cookies. It follows
// redirects itself, to HTTPS only (§3). A response of any status is a Document.
// c is used as [Client] returns it.
func Get(ctx context.Context, c *http.Client, rawURL string, opts GetOptions) (*Document, error) {
	opts.What = cmp.Or(opts.What, "the document")
	opts.MaxBytes = cmp.Or(max(opts.MaxBytes, 0), defaultMaxBytes)
	opts.MaxRedirects = cmp.Or(opts.MaxRedirects, defaultMaxRedirects)
	opts.Timeout = cmp.Or(max(opts.Timeout, 0), defaultGetTimeout)

	u, err := ParseHTTPS(rawURL)
	if err != nil {
		return nil, fmt.Errorf("fetching %s: %w", opts.What, err)
	}
	timed, cancel := context.WithTimeout(ctx, opts.Timeout)
	defer cancel()
	doc, err := opts.follow(timed, Client(c), u)
	// Even without an error: a server that sees us leave can end its body early, and cleanly.
	if ctx.Err() != nil {
		err = ctx.Err()
	} else if timed.Err() != nil {
		err = fmt.Errorf("over the time limit of %v: %w", opts.Timeout, timed.Err())
	}
	if err != nil {
		return nil, fmt.Errorf("fetching %s from %s: %w", opts.What, display(u), err)
	}
	return doc, nil
}

func (o *GetOptions) follow(ctx context.Context, c *http.Client, u *url.URL) (*Document, error) {
	for redirects := 0; ; redirects++ {
		doc, err := o.fetch(ctx, c, u)
		if err != nil || o.MaxRedirects < 0 || doc.Location() == "" {
			return doc, err
		}
		if redirects == o.MaxRedirects {
			return nil, fmt.Errorf("%w: the limit is %d", ErrTooManyRedirects, o.MaxRedirects)
		}
		if u, err = u.Parse(doc.Location()); err != nil {
			return nil, errBadLocation
		}
		if err = checkHTTPS(u); err != nil {
			return nil, fmt.Errorf("redirect refused: %w", err)
		}
	}
}

var errBadLocation = fmt.Errorf("redirect refused: its target is %w", errMalformed)

// Location returns where d redirects to, or "" if it is no redirect.
func (d *Document) Location() string {
	switch d.Status {
	case http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther, http.StatusTemporaryRedirect, http.StatusPermanentRedirect:
		return d.Header.Get("Location")
	}
	return ""
}

func (o *GetOptions) fetch(ctx context.Context, c *http.Client, u *url.URL) (*Document, error) {
	req := (&http.Request{Method: http.MethodGet, URL: u, Host: u.Host, Header: http.Header{}}).WithContext(ctx)
	req.Header.Set("User-Agent", cmp.Or(o.UserAgent, headers.Product))
	if o.Accept != "" {
		req.Header.Set("Accept", o.Accept)
	}
	if o.Verbatim {
		req.Header.Set("Accept-Encoding", "identity")
	}
	if o.Fresh {
		req.Header.Set("Cache-Control", "no-cache")
	}
	resp, err := c.Do(req)
	if err != nil {
		return nil, WithoutURL(err)
	}
	defer resp.Body.Close()
	doc := &Document{URL: u, Status: resp.StatusCode, Header: resp.Header}
	if resp.StatusCode/100 == 2 {
		if doc.Body, err = bounded.Body(resp, o.MaxBytes, "the response"); err != nil {
			return nil, err
		}
	}
	return doc, nil
}
