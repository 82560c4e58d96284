package poppy

import (
	"context"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/guard"
)

// Network says how Companies are reached. A Company chooses the URLs, so by
// default no loopback, private or link-local address is ever dialed (§3).
type Network struct {
	// RootCAs are the trusted certificate authorities. Nil means the system's.
	RootCAs *x509.CertPool
	// DialContext opens connections, as in [http.Transport]. The address check
	// stays on: it is handed IP addresses that have passed.
	DialContext func(ctx context.Context, network, addr string) (net.Conn, error)
	// InsecureAllowAnyAddress turns the address check off, and allows Companies on
	// any port. DialContext then gets the unresolved host:port, which is how
	// tests reach a local Company.
	InsecureAllowAnyAddress bool
	// Proxy chooses a proxy, as in [http.Transport]. Nil means none, whatever the
	// environment says. Targets are checked first, and the proxy's own address
	// is exempt. The proxy resolves a name again, so give it a policy of its own.
	Proxy func(*http.Request) (*url.URL, error)
	// PrivateRanges are further addresses that are allowed, by a Company's domain.
	PrivateRanges map[string][]netip.Prefix
	// VetHost, if set, is asked before each request to a host that a Company names
	// outside its domain, such as its issuer's. An error refuses the request.
	VetHost func(ctx context.Context, company, host string) error
}

func (n Network) guarded(limits Limits, blocks guard.Blocklist) (*guard.Network, map[string][]netip.Prefix, error) {
	ranges := map[string][]netip.Prefix{}
	for typed, prefixes := range n.PrivateRanges {
		domain, err := discovery.ParseDomain(typed)
		if err != nil {
			return nil, nil, fmt.Errorf("in Config.Network.PrivateRanges: %w", err)
		}
		if slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return !p.IsValid() }) {
			return nil, nil, fmt.Errorf("in Config.Network.PrivateRanges, a range for %s is not valid: make it with netip.ParsePrefix", domain)
		}
		ranges[domain] = append(ranges[domain], prefixes...)
	}
	return guard.New(guard.Config{
		RootCAs: n.RootCAs, DialContext: n.DialContext, AllowAnyAddress: n.InsecureAllowAnyAddress,
		Proxy: n.Proxy, PrivateRanges: ranges, VetHost: n.VetHost, ResponseHeaderTimeout: limits.ResponseHeaderTimeout,
		Connections: limits.Connections, Blocklist: blocks,
	}), ranges, nil
}
