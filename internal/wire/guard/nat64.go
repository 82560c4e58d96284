package guard

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/cache"
)

// A NAT64 gateway passes a connection to an IPv6 address under its prefix on to
// the IPv4 address that is inside it (RFC 6052), which may be a private one.

// nat64Probe has only IPv4 addresses, so any IPv6 answer shows a prefix (RFC 7050).
const nat64Probe = "ipv4only.arpa."

const (
	nat64ProbeTimeout = 2 * time.Second
	nat64Lifetime     = 5 * time.Minute
	nat64RetryAfter   = 30 * time.Second
)

var (
	wellKnownNAT64      = netip.MustParsePrefix("64:ff9b::/96")
	nat64ProbeAddresses = []netip.Addr{netip.MustParseAddr("192.0.0.170"), netip.MustParseAddr("192.0.0.171")}
)

// nat64Prefixes finds out the network's own prefixes from its resolver.
type nat64Prefixes struct {
	lookup lookupFunc
	known  cache.Shared[struct{}, []netip.Prefix]
}

func (n *nat64Prefixes) get(ctx context.Context) ([]netip.Prefix, error) {
	return n.known.Get(ctx, struct{}{}, n.probe)
}

// probe keeps what it knew if the resolver does not answer. Refusing all of IPv6
// then would cut off every network whose resolver will not look up this name.
func (n *nat64Prefixes) probe(ctx context.Context, stale *cache.Entry[[]netip.Prefix]) (cache.Entry[[]netip.Prefix], error) {
	timed, cancel := context.WithTimeout(ctx, nat64ProbeTimeout)
	defer cancel()
	answers, err := n.lookup(timed, "ip", nat64Probe)
	dnsErr, _ := errors.AsType[*net.DNSError](err)
	if err != nil && (dnsErr == nil || !dnsErr.IsNotFound) {
		entry := cache.Entry[[]netip.Prefix]{Expires: time.Now().Add(nat64RetryAfter)}
		if stale != nil {
			entry.Value = stale.Value
		}
		return entry, nil
	}
	var prefixes []netip.Prefix
	for _, answer := range answers {
		for _, bits := range []int{32, 40, 48, 56, 64, 96} {
			if answer.Unmap().Is6() && slices.Contains(nat64ProbeAddresses, embeddedIPv4(answer, bits)) {
				prefixes = append(prefixes, netip.PrefixFrom(answer, bits).Masked())
			}
		}
	}
	return cache.Entry[[]netip.Prefix]{Value: prefixes, Expires: time.Now().Add(nat64Lifetime)}, nil
}

// embeddedIPv4 returns the address that follows a prefix of that many bits. The
// ninth byte is never part of it (RFC 6052 §2.2).
func embeddedIPv4(addr netip.Addr, bits int) netip.Addr {
	all := addr.As16()
	if bits == 96 {
		return netip.AddrFrom4([4]byte(all[12:]))
	}
	usable := slices.Delete(all[:], 8, 9)
	return netip.AddrFrom4([4]byte(usable[bits/8:]))
}
