package web

import (
	"context"
	"errors"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/operations"
	"golang.org/x/net/publicsuffix"
)

// A Browser is one tab with cookies of its own, which no one but the agent has
// used: never the User's own browser (§6). It serves one [Visit], which calls one
// method at a time.
type Browser interface {
	// Start is called first, and once. The Browser outlives ctx.
	Start(ctx context.Context, config BrowserConfig) error
	// Navigate sends exactly this request, once, as a top-level navigation with the
	// browser's cookies, and returns the page at the end of its redirects. Its
	// Referer, if any, is the page that it comes from. That request and those
	// redirects, and no others, carry ctx's values to the Transport. An error
	// matches [operations.ErrNotPerformed] only if nothing was or will be sent.
	Navigate(ctx context.Context, request *operations.Request) (*Document, error)
	// Read returns the page as it is now, or nil if there is none.
	Read(ctx context.Context) (*Document, error)
	// Clear leaves the page for a blank one, and keeps the cookies.
	Clear(ctx context.Context) error
	// Close ends the Browser, and discards all that it stored.
	Close() error
}

// BrowserConfig is what a [Browser] starts with.
type BrowserConfig struct {
	// Transport has to carry all of the Browser's requests. It applies the Agent's
	// [poppy.Network], watches for operations, fails a page's own request if that
	// has to wait for the User, and adds only the agent's name to a request's User-Agent.
	Transport http.RoundTripper
	// MaxBytes bounds a Document's Body.
	MaxBytes int64
}

// NewHTTPBrowser returns a [Browser] that is plain HTTP with a cookie jar. It runs
// no scripts and loads nothing but pages, which is enough for many sites and
// costs almost nothing.
func NewHTTPBrowser() Browser { return &httpBrowser{jar: newJar()} }

type httpBrowser struct {
	jar      http.CookieJar
	client   *http.Client
	maxBytes int64
	page     *Document
}

func (b *httpBrowser) Start(_ context.Context, config BrowserConfig) error {
	if b.maxBytes != 0 {
		return errors.New("it has been used before; each Visit needs a new one")
	}
	b.client, b.maxBytes = &http.Client{Transport: config.Transport, Jar: b.jar}, config.MaxBytes
	return nil
}

func (b *httpBrowser) Navigate(ctx context.Context, request *operations.Request) (_ *Document, err error) {
	_, b.page, err = exchange(ctx, b.client, request, b.maxBytes)
	return b.page, err
}

func (b *httpBrowser) Read(context.Context) (*Document, error) { return b.page, nil }

func (b *httpBrowser) Clear(context.Context) error {
	b.page = nil
	return nil
}

func (b *httpBrowser) Close() error {
	b.jar, b.client, b.page = nil, nil, nil
	return nil
}

// hostPrefixed enforces what net/http's jar does not: a __Host- cookie belongs
// to one host. Browser join relies on that (§6).
type hostPrefixed struct{ *cookiejar.Jar }

func newJar() http.CookieJar {
	jar, _ := cookiejar.New(&cookiejar.Options{PublicSuffixList: publicsuffix.List}) // It never fails.
	return hostPrefixed{jar}
}

func (j hostPrefixed) SetCookies(u *url.URL, cookies []*http.Cookie) {
	j.Jar.SetCookies(u, slices.DeleteFunc(slices.Clone(cookies), func(c *http.Cookie) bool { return !keepsHostPrefix(c) }))
}

func keepsHostPrefix(c *http.Cookie) bool {
	return !strings.HasPrefix(strings.ToLower(c.Name), "__host-") || c.Domain == "" && c.Path == "/" && c.Secure
}
