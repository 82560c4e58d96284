package discovery

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

const (
	defaultMaxBytes     = 1 << 20
	defaultMaxRedirects = 10
	defaultTimeout      = 10 * time.Second
)

// A Client discovers Companies and checks documents. It remembers nothing: see
// [Cache]. The zero value is ready, and it is safe for concurrent use.
type Client struct {
	// HTTPClient sends the requests. Its redirect policy and cookie jar are not
	// used. The default refuses loopback, private and link-local addresses (§3);
	// one with a Transport of its own has to do that itself.
	HTTPClient *http.Client
	// UserAgent is the User-Agent header. Give an agent's, from session.Identity. The
	// default is "poppy-go".
	UserAgent string
	// Dialects adds protocol versions to the built-in 1.0 and 0.4.
	Dialects []Dialect
	// Allow, if set, is asked about the typed domain, and about each domain that
	// poppy.json redirects to, before it is contacted. An error refuses it.
	Allow func(domain string) error
	// AllowPort is asked about a domain whose port is not 443, such as
	// "shop.example:8443". By default those are refused (§3.1).
	AllowPort func(domain string) bool
	// MaxBytes limits each document. The default is 1 MiB.
	MaxBytes int64
	// MaxRedirects limits the redirects to each document. The default is 10, and
	// a negative number allows none.
	MaxRedirects int
	// Timeout limits the fetch of each document, with its redirects. The default is 10 seconds.
	Timeout time.Duration
}

// Discover is [Client.Discover] with the defaults.
func Discover(ctx context.Context, input string) (*Company, error) {
	return new(Client).Discover(ctx, input)
}

// Discover finds the Company at a domain, given in any form that [ParseDomain]
// takes. It chooses a version, and checks that the document speaks for the host
// that served it and that the issuer vouches for that host (§3).
//
// An error matches one of [ErrNotFound], [ErrInvalid], [ErrUnsupportedVersion],
// [ErrUndetermined], [ErrBadDomain] and [ErrNotAllowed].
func (c *Client) Discover(ctx context.Context, input string) (*Company, error) {
	domain, err := ParseDomain(input)
	if err != nil {
		return nil, err
	}
	return c.inquire(domain).discover(ctx)
}

func (q *inquiry) discover(ctx context.Context) (*Company, error) {
	company := q.readDomain(ctx)
	if q.failure != nil {
		return nil, q.failure
	}
	if company.Domain == "" {
		return nil, fmt.Errorf("%s: the Dialect for version %s set no Domain", q.requested, company.Version)
	}
	// A Dialect's own rule may name a domain that no redirect did.
	if !q.allow(company.Domain) {
		return nil, q.failure
	}
	company.requested, company.Documents, company.ExpiresAt = q.requested, q.urls, time.Now().Add(q.lifetime)
	return company, nil
}

func (c *Client) allow(domain string) error {
	if hasPort(domain) && (c.AllowPort == nil || !c.AllowPort(domain)) {
		return problem.Errorf(domain, "%s is %w: a port other than 443 has to be allowed on purpose (§3.1), as with AllowPort", plaintext.Quote(domain), ErrNotAllowed)
	}
	if c.Allow != nil {
		if err := c.Allow(domain); err != nil {
			return problem.Errorf(domain, "%s is %w: %w", plaintext.Quote(domain), ErrNotAllowed, err)
		}
	}
	return nil
}

func (c *Client) maxBytes() int64 { return positiveOr(c.MaxBytes, defaultMaxBytes) }

func positiveOr[T ~int | ~int64](value, fallback T) T {
	return cmp.Or(max(value, 0), fallback)
}
