package guard

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"code.dny.dev/ssrf"
)

const (
	dialTimeout = 15 * time.Second // resolving included
	// fallbackDelay is the head start that each address has over the next (RFC 8305 §5).
	fallbackDelay = 250 * time.Millisecond
)

var classifier = ssrf.New(ssrf.WithAnyPort())

type lookupFunc func(ctx context.Context, network, host string) ([]netip.Addr, error)

// A dialer resolves a host itself and connects to the very addresses that it
// checked, so a name that answers differently the second time gains nothing.
type dialer struct {
	connect  func(ctx context.Context, network, addr string) (net.Conn, error)
	lookup   lookupFunc
	private  []netip.Prefix
	nat64    *nat64Prefixes
	allowAny bool
	roots    *x509.CertPool
}

func newDialer(config Config, lookup lookupFunc, private []netip.Prefix) *dialer {
	d := &dialer{
		connect: config.DialContext, lookup: lookup, private: private,
		nat64: &nat64Prefixes{lookup: lookup}, allowAny: config.AllowAnyAddress, roots: config.RootCAs,
	}
	if d.connect == nil {
		d.connect = new(net.Dialer).DialContext
	}
	return d
}

// dial connects to addr, which is target's own or, if proxied, the proxy's.
func (d *dialer) dial(ctx context.Context, network, addr, target string, proxied bool) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	conn, err := d.open(ctx, network, addr, target, proxied)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, fmt.Errorf("no connection within %v: %w", dialTimeout, err)
	}
	if err == nil && conn == nil {
		return nil, errors.New("DialContext returned neither a connection nor an error")
	}
	return conn, err
}

func (d *dialer) open(ctx context.Context, network, addr, target string, proxied bool) (net.Conn, error) {
	if d.allowAny {
		return d.connect(ctx, network, addr)
	}
	if proxied {
		// The application chose the proxy, so its address is not checked.
		if err := d.checkTarget(ctx, target); err != nil {
			return nil, err
		}
		return d.connect(ctx, network, addr)
	}
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	addrs, err := d.resolve(ctx, host)
	if err != nil {
		return nil, err
	}
	refuses, err := d.rule(ctx, addrs)
	if err != nil {
		return nil, err
	}
	allowed := slices.DeleteFunc(slices.Clone(addrs), refuses)
	if len(allowed) == 0 {
		return nil, addressRefused(addrs[0])
	}
	return d.race(ctx, network, alternate(allowed), port)
}

// checkTarget wants every address to be allowed, since a proxy may pick any.
func (d *dialer) checkTarget(ctx context.Context, host string) error {
	addrs, err := d.resolve(ctx, host)
	if err != nil {
		return fmt.Errorf("checking the target's address before using the proxy: %w", err)
	}
	refuses, err := d.rule(ctx, addrs)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(addrs, refuses); i >= 0 {
		return addressRefused(addrs[i])
	}
	return nil
}

// resolve returns at least one address, and IPv4 addresses in their own form.
func (d *dialer) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if literal, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{literal.Unmap()}, nil
	}
	found, err := d.lookup(ctx, "ip", host)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return nil, &net.DNSError{Err: "no such host", Name: host, IsNotFound: true}
	}
	addrs := make([]netip.Addr, len(found))
	for i, addr := range found {
		addrs[i] = addr.Unmap()
	}
	return addrs, nil
}

// rule returns the test by which each of addrs is refused. It asks for the
// network's NAT64 prefixes only if they could matter.
func (d *dialer) rule(ctx context.Context, addrs []netip.Addr) (func(netip.Addr) bool, error) {
	var prefixes []netip.Prefix
	if slices.ContainsFunc(addrs, func(addr netip.Addr) bool { return addr.Is6() && !d.refuses(addr) }) {
		var err error
		prefixes, err = d.nat64.get(ctx)
		if err != nil {
			return nil, err
		}
	}
	return func(addr netip.Addr) bool {
		if wellKnownNAT64.Contains(addr) {
			return d.refusesInner(addr, wellKnownNAT64)
		}
		return d.refuses(addr) || slices.ContainsFunc(prefixes, func(p netip.Prefix) bool { return p.Contains(addr) && d.refusesInner(addr, p) })
	}, nil
}

// refusesInner tests the IPv4 address inside addr. A private range that takes in
// the whole NAT64 prefix allows the gateway, and not all that is behind it.
func (d *dialer) refusesInner(addr netip.Addr, nat64 netip.Prefix) bool {
	if slices.ContainsFunc(d.private, func(p netip.Prefix) bool { return p.Bits() > nat64.Bits() && p.Contains(addr) }) {
		return false
	}
	return d.refuses(embeddedIPv4(addr, nat64.Bits()))
}

func (d *dialer) refuses(addr netip.Addr) bool {
	if slices.ContainsFunc(d.private, func(p netip.Prefix) bool { return p.Contains(addr) }) {
		return false
	}
	return !addr.IsValid() || classifier.SafeAddr(addr) != nil
}

func addressRefused(addr netip.Addr) error {
	return fmt.Errorf("%w: %s is not a public address (§3); if the Company is meant to be there, allow that range for it in the network settings", ErrAddressRefused, addr)
}

// alternate interleaves IPv6 and IPv4, so that one broken family costs a
// single fallbackDelay (RFC 8305 §4).
func alternate(addrs []netip.Addr) []netip.Addr {
	var preferred, other []netip.Addr
	for _, addr := range addrs {
		if addr.Is4() == addrs[0].Is4() {
			preferred = append(preferred, addr)
		} else {
			other = append(other, addr)
		}
	}
	mixed := make([]netip.Addr, 0, len(addrs))
	both := min(len(preferred), len(other))
	for i := range both {
		mixed = append(mixed, preferred[i], other[i])
	}
	return slices.Concat(mixed, preferred[both:], other[both:])
}

// race returns the first connection made. Each address is tried when an earlier
// one fails or has had its head start. The caller ends ctx, and with it the rest.
func (d *dialer) race(ctx context.Context, network string, addrs []netip.Addr, port string) (net.Conn, error) {
	type result struct {
		conn net.Conn
		err  error
	}
	results := make(chan result)
	try := func(addr netip.Addr) {
		conn, err := d.connect(ctx, network, net.JoinHostPort(addr.String(), port))
		select {
		case results <- result{conn, err}:
		case <-ctx.Done():
			if err == nil {
				_ = conn.Close()
			}
		}
	}
	var firstErr error
	for started, failed := 0, 0; failed < len(addrs); {
		var next <-chan time.Time
		if started < len(addrs) {
			go try(addrs[started])
			started++
			next = time.After(fallbackDelay)
		}
		select {
		case r := <-results:
			if r.err == nil {
				return r.conn, nil
			}
			firstErr = cmp.Or(firstErr, r.err)
			failed++
		case <-next:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, firstErr
}
