package guard

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/memnet"
)

func wantRefusal(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) || !NotSent(err) || !Permanent(err) {
		t.Errorf("got %v; want %v, not sent and permanent", err, want)
	}
}

func TestClassifierAllowsOnlyPublicAddresses(t *testing.T) {
	var d dialer
	for _, addr := range []string{
		"0.0.0.0", "127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "198.18.0.1", "224.0.0.1", "255.255.255.255",
		"::", "::1", "fe80::1", "fe80::1%eth0", "fd00::1", "ff02::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "2001::1", publicV6 + "%eth0",
	} {
		if !d.refuses(netip.MustParseAddr(addr)) {
			t.Errorf("%s is allowed", addr)
		}
	}
	for _, addr := range []string{publicV4, publicV6} {
		if d.refuses(netip.MustParseAddr(addr)) {
			t.Errorf("%s is refused", addr)
		}
	}
}

func TestLoopbackIsRefusedUnlessAllowed(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(hello))
	defer server.Close()
	for _, c := range []*http.Client{nil, {}} {
		_, err := Client(c).Get(server.URL)
		wantRefusal(t, err, ErrAddressRefused)
	}
	trusted := server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	loopback := []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}
	for _, config := range []Config{
		{RootCAs: trusted, AllowAnyAddress: true},
		{RootCAs: trusted, PrivateRanges: map[string][]netip.Prefix{"shop.example": loopback}},
	} {
		n := New(config)
		mustSend(t, n.For("shop.example"), server.URL)
		n.Close()
	}
}

func TestRefusedAddressNeverReachesTheDialer(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		w.dns["shop.example"] = []string{"::ffff:10.0.0.1", "::1"}
		n := w.network(Config{})
		for _, host := range []string{"shop.example", "127.0.0.1", "[::ffff:127.0.0.1]", "[::1%25lo]:8443"} {
			wantRefusal(t, send(n, request(t.Context(), "https://"+host)), ErrAddressRefused)
		}
		w.dialed.want(t)
	})
}

func TestDialerGetsOnlyTheAddressesThatWereChecked(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		w.serve(hello)
		w.dns["shop.example"] = []string{"10.0.0.1", "::ffff:" + publicV4}
		n := w.network(Config{})
		mustSend(t, n, "https://shop.example:8443/")
		w.resolved.want(t, "shop.example")

		synctest.Wait()
		n.Close()
		w.dns["shop.example"] = []string{"10.0.0.1"}
		wantRefusal(t, send(n, request(t.Context(), "https://shop.example:8443/")), ErrAddressRefused)
		w.dialed.want(t, publicV4+":8443")
	})
}

func TestAllowAnyAddressLeavesResolvingToTheDialer(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		w.serve(hello)
		mustSend(t, w.network(Config{AllowAnyAddress: true}), shopURL)
		w.resolved.want(t)
		w.dialed.want(t, "shop.example:443")
	})
}

func TestDialFallsBackFromSilentAndFailingAddresses(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		w.serve(hello)
		w.dns["shop.example"] = []string{publicV6, publicV6 + "2", publicV6 + "3", publicV4}
		var tried record
		start := time.Now()
		mustSend(t, w.network(Config{DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			tried.add(fmt.Sprint(time.Since(start), " ", addr))
			switch addr {
			case "[" + publicV6 + "]:443":
				<-ctx.Done()
				return nil, ctx.Err()
			case publicV4 + ":443":
				return nil, io.ErrClosedPipe
			}
			return w.dial(ctx, network, addr)
		}}), shopURL)
		tried.want(t, "0s ["+publicV6+"]:443", "250ms "+publicV4+":443", "250ms ["+publicV6+"2]:443")
	})
}

func TestFailedDialIsNotSentAndWorthRepeating(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		_ = w.listener.Close()
		w.dns["shop.example"], w.dns["other.example"] = []string{publicV4, publicV6}, nil
		for url, want := range map[string]string{shopURL: "connection refused", "https://other.example": "no such host"} {
			err := send(w.network(Config{}), request(t.Context(), url+"?code="+secret))
			wantText(t, err, want)
			if !NotSent(err) || Permanent(err) {
				t.Errorf("misjudged: %v", err)
			}
		}
	})
}

func TestSlowHostTimesOutAndDelaysNoOther(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(hello)
		n := w.network(Config{AllowAnyAddress: true, DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			switch addr {
			case "dial.shop.example:443":
				<-ctx.Done()
				return nil, ctx.Err()
			case "tls.shop.example:443":
				return memnet.Listen().DialContext(ctx, network, addr)
			}
			return w.dial(ctx, network, addr)
		}})
		start := time.Now()
		for host, limit := range map[string]time.Duration{"dial": dialTimeout, "tls": handshakeTimeout} {
			go func() {
				_, err := Client(&http.Client{Transport: n}).Get("https://" + host + ".shop.example")
				if failure, _ := errors.AsType[*url.Error](err); !NotSent(err) || !failure.Timeout() || time.Since(start) != limit {
					t.Errorf("%s, after %v: %v", host, time.Since(start), err)
				}
			}()
		}
		synctest.Wait()
		mustSend(t, n, shopURL)
		if time.Since(start) != 0 {
			t.Errorf("another host waited %v", time.Since(start))
		}
		time.Sleep(time.Minute)
	})
}

func TestPrivateRangesServeOneCompanyOnItsOwnPool(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(hello)
		w.dns["shop.example"], w.dns["api.shop.example"] = []string{"10.0.0.1"}, []string{"10.1.0.1"}
		n := w.network(Config{PrivateRanges: map[string][]netip.Prefix{"Shop.Example": {netip.MustParsePrefix("10.0.0.0/24")}}})
		mustSend(t, n.For("SHOP.example"), shopURL)
		if err := send(n, request(WithCompany(t.Context(), "shop.EXAMPLE"), shopURL)); err != nil {
			t.Error(err)
		}
		wantRefusal(t, send(n.For("other.example"), request(WithCompany(t.Context(), "shop.example"), shopURL)), ErrAddressRefused)
		wantRefusal(t, send(n, request(t.Context(), shopURL)), ErrAddressRefused)
		wantRefusal(t, send(n.For("shop.example"), request(t.Context(), "https://api.shop.example")), ErrAddressRefused)
		w.dialed.want(t, "10.0.0.1:443")
	})
}

func TestBehindAProxyTheTargetIsCheckedAndTheProxyIsExempt(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		seen := w.serveFaults("GOAWAY")
		proxy := memnet.Listen()
		t.Cleanup(func() { _ = proxy.Close() })
		var tunnels record
		serveRaw(proxy, func(conn net.Conn) {
			tunnels.add(must(http.ReadRequest(bufio.NewReader(conn))).Host)
			target := must(w.listener.DialContext(context.Background(), "", ""))
			fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
			go func() { _, _ = io.Copy(target, conn); _ = target.Close() }()
			_, _ = io.Copy(conn, target)
		})
		w.dns["other.example"] = []string{publicV4, "10.0.0.1"}
		w.dns["xn--bcher-kva.example"] = []string{"10.0.0.1"}
		n := w.network(Config{
			Proxy: http.ProxyURL(must(url.Parse("http://127.0.0.1:3128"))),
			DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
				w.dialed.add(addr)
				return proxy.DialContext(ctx, network, addr)
			},
		})
		mustSend(t, n, shopURL)
		for _, host := range []string{"other.example", "bücher.example", "127.0.0.1:3128"} {
			wantRefusal(t, send(n, request(t.Context(), "https://"+host)), ErrAddressRefused)
		}
		wantText(t, send(n, signed(t.Context(), http.MethodGet, "fail")), "possibly processed")
		seen.want(t, "", "fail")
		tunnels.want(t, "shop.example:443")
		w.dialed.want(t, "127.0.0.1:3128")
	})
}

// net/http reads the environment once, so it is set before any test runs.
func init() { _ = os.Setenv("HTTPS_PROXY", "http://127.0.0.1:3128") }

func TestProxyInTheEnvironmentIsIgnored(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		w.serve(hello)
		mustSend(t, w.network(Config{}), shopURL)
		w.dialed.want(t, publicV4+":443")
	})
}
