package guard

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"
)

var errDialed = errors.New("dialed")

// nat64Dialer returns a dialer that connects to nothing, and whose resolver gives
// answer for any Company and what probe returns for the probe.
func nat64Dialer(answer string, probe func() (string, error), private ...netip.Prefix) *dialer {
	lookup := func(_ context.Context, _, host string) ([]netip.Addr, error) {
		if host != nat64Probe {
			return []netip.Addr{netip.MustParseAddr(answer)}, nil
		}
		found, err := probe()
		if err != nil {
			return nil, err
		}
		return []netip.Addr{netip.MustParseAddr("::ffff:192.0.0.170"), netip.MustParseAddr(found)}, nil
	}
	connect := func(context.Context, string, string) (net.Conn, error) { return nil, errDialed }
	return &dialer{connect: connect, lookup: lookup, private: private, nat64: &nat64Prefixes{lookup: lookup}}
}

func TestNAT64_InnerAddress(t *testing.T) {
	const none = "192.0.0.171"
	for _, c := range []struct {
		name, probe, answer, private string
		allowed                      bool
	}{
		{name: "/96, private", probe: "2606:2800:64::c000:aa", answer: "2606:2800:64::a00:1"},
		{name: "/96, public", probe: "2606:2800:64::c000:aa", answer: "2606:2800:64::5db8:d822", allowed: true},
		{name: "/64, private", probe: "2606:2800:64:1:c0:0:ab00:0", answer: "2606:2800:64:1:a:0:100:0"},
		{name: "/64, public", probe: "2606:2800:64:1:c0:0:ab00:0", answer: "2606:2800:64:1:5d:b8d8:2200:0", allowed: true},
		{name: "/56, private", probe: "2606:2800:64:1c0:0:aa::", answer: "2606:2800:64:1c0:a8:1::"},
		{name: "/48, private", probe: "2606:2800:64:c000:0:aa00::", answer: "2606:2800:64:c0a8:0:100::"},
		{name: "/40, private", probe: "2606:2800:1c0:0:aa::", answer: "2606:2800:10a:0:1::"},
		{name: "/32, private", probe: "2606:2800:c000:aa::", answer: "2606:2800:a00:1::"},
		{name: "outside the prefix", probe: "2606:2800:64::c000:aa", answer: "2606:2800:65::a00:1", allowed: true},
		{name: "no gateway", probe: none, answer: "2606:2800:64::a00:1", allowed: true},
		{name: "a resolver cannot open a private prefix", probe: "fd00:64::c000:aa", answer: "fd00:64::5db8:d822"},
		{name: "a private prefix that is allowed, private", probe: "fd00:64::c000:aa", answer: "fd00:64::a00:1", private: "fd00:64::/96"},
		{name: "well known, public", probe: none, answer: "64:ff9b::5db8:d822", allowed: true},
		{name: "well known and allowed whole, private", probe: none, answer: "64:ff9b::a00:1", private: "64:ff9b::/96"},
		{name: "the inner range is allowed", probe: none, answer: "64:ff9b::a00:1", private: "10.0.0.0/8", allowed: true},
		{name: "the inner range is allowed as IPv6", probe: none, answer: "64:ff9b::a00:1", private: "64:ff9b::a00:0/104", allowed: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			var private []netip.Prefix
			if c.private != "" {
				private = append(private, netip.MustParsePrefix(c.private))
			}
			d := nat64Dialer(c.answer, func() (string, error) { return c.probe, nil }, private...)
			want := ErrAddressRefused
			if c.allowed {
				want = errDialed
			}
			if _, err := d.open(t.Context(), "tcp", "shop.example:443", "shop.example", false); !errors.Is(err, want) {
				t.Errorf("directly: %v, want %v", err, want)
			}
			if err := d.checkTarget(t.Context(), "shop.example"); (err == nil) != c.allowed {
				t.Errorf("through a proxy: %v", err)
			}
		})
	}
}

func TestNAT64_PrefixIsKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		probes := 0
		d := nat64Dialer("2606:2800:64::a00:1", func() (string, error) {
			probes++
			if probes > 1 {
				return "", &net.DNSError{IsTimeout: true}
			}
			return "2606:2800:64::c000:aa", nil
		})
		for _, wait := range []time.Duration{0, time.Second, nat64Lifetime} {
			time.Sleep(wait)
			if err := d.checkTarget(t.Context(), "shop.example"); !errors.Is(err, ErrAddressRefused) {
				t.Errorf("after %v: %v", wait, err)
			}
		}
		if probes != 2 {
			t.Errorf("%d probes, want 2", probes)
		}
	})
}
