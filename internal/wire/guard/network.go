// Package guard is the last step of every request. It sends only HTTPS, only to
// addresses that have been checked (§3), and only once, so that no server sees one jti
// twice (§5.3).
package guard

import (
	"cmp"
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

const defaultResponseHeaderTimeout = 2 * time.Minute

// Config sets up a Network. Its zero value is safe.
type Config struct {
	// RootCAs are the trusted certificate authorities. The default is the system's.
	RootCAs *x509.CertPool
	// DialContext opens connections, as in http.Transport. It is handed IP
	// addresses that have been checked already, or a proxy's own address.
	DialContext func(ctx context.Context, network, addr string) (net.Conn, error)
	// AllowAnyAddress turns the address check off. DialContext then gets the
	// unresolved host and port.
	AllowAnyAddress bool
	// Proxy chooses a proxy, as in http.Transport. The default is none, whatever
	// the environment says. A target is resolved and checked before each tunnel is
	// opened, but the proxy resolves it again, so it needs a policy of its own
	// against a name whose answer changes in between.
	Proxy func(*http.Request) (*url.URL, error)
	// PrivateRanges are further addresses allowed, by Company domain. Such a Company
	// gets connections of its own, which no other can use.
	PrivateRanges map[string][]netip.Prefix
	// VetHost is asked before each request to a host that is not the Company's
	// domain or below it. Both are as Authority gives them; company is "" for a
	// request that names none.
	VetHost func(ctx context.Context, company, host string) error
	// ResponseHeaderTimeout bounds the wait for an answer to begin. The default is
	// 2 minutes, since a long poll can take one. Negative means no bound.
	ResponseHeaderTimeout time.Duration
	// Connections bounds those that are open or being made. The default is 4,096, or a
	// quarter of the process's limit on descriptors if that is less.
	Connections int
	// Blocklist names Companies that are sent nothing. The default is none.
	Blocklist Blocklist
}

// A Network sends requests for all Users. It is safe for concurrent use.
type Network struct {
	vetHost func(ctx context.Context, company, host string) error
	proxy   func(*http.Request) (*url.URL, error)
	public  *dialer
	private map[string]*dialer // by Company domain
	blocks  blockWatch
	// These are apart because timers hold them for a while after Close: our own, and
	// one that net/http leaves running on a closed HTTP/2 connection, for pingAfter.
	headerTimer *headerTimer
	pool        *pool
}

// New returns a Network. It does no I/O.
func New(config Config) *Network { return newNetwork(config, net.DefaultResolver.LookupNetIP) }

func newNetwork(config Config, lookup lookupFunc) *Network {
	n := &Network{vetHost: config.VetHost, proxy: config.Proxy, public: newDialer(config, lookup, nil), private: map[string]*dialer{}}
	n.headerTimer = &headerTimer{limit: max(cmp.Or(config.ResponseHeaderTimeout, defaultResponseHeaderTimeout), 0)}
	n.pool = &pool{limit: cmp.Or(config.Connections, defaultConnections()), isDefault: config.Connections == 0}
	n.blocks.list = config.Blocklist
	ranges := map[string][]netip.Prefix{}
	for domain, prefixes := range config.PrivateRanges {
		domain = authority(strings.TrimSpace(domain))
		if domain != "" {
			ranges[domain] = append(ranges[domain], prefixes...)
		}
	}
	for domain, prefixes := range ranges {
		n.private[domain] = newDialer(config, lookup, prefixes)
	}
	return n
}

type companyKey struct{}

// WithCompany names the Company for which requests with this context are sent.
func WithCompany(ctx context.Context, domain string) context.Context {
	return context.WithValue(ctx, companyKey{}, domain)
}

// RoundTrip sends req once, for the Company named by [WithCompany].
func (n *Network) RoundTrip(req *http.Request) (*http.Response, error) {
	return n.sender(Party{Domain: CompanyOf(req.Context())}).RoundTrip(req)
}

// CompanyOf returns the Company named by [WithCompany], or "".
func CompanyOf(ctx context.Context) string {
	company, _ := ctx.Value(companyKey{}).(string)
	return company
}

type recipientKey struct{}

// WithRecipient names the Company that requests with this context reach, where a
// redirect has led them away from the one named by [WithCompany].
func WithRecipient(ctx context.Context, domain string) context.Context {
	return context.WithValue(ctx, recipientKey{}, domain)
}

// RecipientOf returns the Company named by [WithRecipient], or else by [WithCompany].
func RecipientOf(ctx context.Context) string {
	recipient, _ := ctx.Value(recipientKey{}).(string)
	return cmp.Or(recipient, CompanyOf(ctx))
}

// For returns a RoundTripper that sends for one Company, whatever a request's
// context says. It has no CloseIdleConnections, so that no layer above can empty
// the pool that all Users share.
func (n *Network) For(company string) http.RoundTripper { return n.sender(Party{Domain: company}) }

// ForParty is [Network.For] for a Company that has been discovered.
func (n *Network) ForParty(p Party) http.RoundTripper { return n.sender(p) }

// Close closes idle connections. The Network can still be used.
func (n *Network) Close() {
	n.blocks.stop()
	n.pool.closeIdle()
}

// A sender sends requests for one Company.
type sender struct {
	network *Network
	dialer  *dialer
	party   Party
}

func (n *Network) sender(p Party) *sender {
	p.Domain = authority(p.Domain)
	return &sender{n, cmp.Or(n.private[p.Domain], n.public), p}
}

func (s *sender) RoundTrip(req *http.Request) (*http.Response, error) {
	host, err := s.admit(req)
	if err != nil {
		return nil, refuse(req, err)
	}
	key := hostKey{dialer: s.dialer, authority: host, upgrade: len(req.Header["Upgrade"]) > 0}
	var proxy *url.URL
	if s.network.proxy != nil {
		if proxy, err = s.network.proxy(req); err != nil {
			return nil, refuse(req, err)
		}
	}
	if proxy != nil {
		key.proxy = proxy.String()
	}
	return s.sendOnce(req, key, proxy)
}

// refuse ends a request that never reached the pool.
func refuse(req *http.Request, cause error) error {
	if req.Body != nil {
		_ = req.Body.Close()
	}
	return sendFailed(req.URL, errNotSent, cause)
}

// admit holds the checks that a pooled connection must not let a request skip. It
// returns the request's [Authority].
func (s *sender) admit(req *http.Request) (string, error) {
	if err := checkHTTPS(req.URL); err != nil {
		return "", err
	}
	if err := req.Context().Err(); err != nil {
		return "", err
	}
	host := Authority(req.URL)
	if req.Host != "" && req.Host != host && authority(req.Host) != host {
		return "", fmt.Errorf("%w: the Host header %s differs from the URL's host", ErrHostRefused, plaintext.Quote(req.Host))
	}
	if vet := s.network.vetHost; vet != nil && !Within(host, s.party.Domain) {
		if err := vet(req.Context(), s.party.Domain, host); err != nil {
			return "", fmt.Errorf("%w: %w", ErrHostRefused, err)
		}
	}
	return host, nil
}

// A RoundTripFunc is a function that serves as an [http.RoundTripper].
type RoundTripFunc func(*http.Request) (*http.Response, error)

// RoundTrip calls f.
func (f RoundTripFunc) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

var defaultNetwork = sync.OnceValue(func() *Network { return New(Config{}) })

// Client returns a copy of c that follows no redirect (§3) and has no cookie jar.
// If c or its Transport is nil, the copy uses a shared Network with the zero Config.
func Client(c *http.Client) *http.Client {
	guarded := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	if c != nil {
		guarded.Transport, guarded.Timeout = c.Transport, c.Timeout
	}
	if guarded.Transport == nil {
		guarded.Transport = defaultNetwork()
	}
	return guarded
}
