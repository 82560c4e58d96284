package guard

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/memnet"
)

// Addresses in these tests are only ever text: a fixture's resolver is a map, and
// its dialer leads to memory.
const (
	publicV4 = "93.184.216.34"
	publicV6 = "2606:2800:220:1::1"
	shopURL  = "https://shop.example/"
	secret   = "hunter2"
)

var certificate, roots = func() (tls.Certificate, *x509.CertPool) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		DNSNames:  []string{"shop.example", "*.shop.example", "other.example"},
		NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(1, 0, 0),
	}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))
	pool := x509.NewCertPool()
	pool.AddCert(must(x509.ParseCertificate(der)))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, pool
}()

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A fixture is a server, a resolver and a dialer, all in memory.
type fixture struct {
	t        *testing.T
	protocol string // "http/1.1" or "h2"
	streams  int    // the server's limit over HTTP/2, if not its default
	listener *memnet.Listener
	dns      map[string][]string // a name not listed has publicV4

	resolved, dialed record
}

// inWorld runs test on fake time.
func inWorld(t *testing.T, protocol string, test func(*testing.T, *fixture)) {
	t.Run(strings.ReplaceAll(protocol, "/", ""), func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			test(t, newFixture(t, protocol))
			synctest.Wait() // for connections to become idle, so that Close finds them
		})
	})
}

func overBothProtocols(t *testing.T, test func(*testing.T, *fixture)) {
	inWorld(t, "http/1.1", test)
	inWorld(t, "h2", test)
}

func newFixture(t *testing.T, protocol string) *fixture {
	w := &fixture{t: t, protocol: protocol, listener: memnet.Listen(), dns: map[string][]string{}}
	t.Cleanup(func() { _ = w.listener.Close() })
	return w
}

func (w *fixture) tlsListener() net.Listener {
	return tls.NewListener(w.listener, &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{w.protocol, "http/1.1"}})
}

func (w *fixture) serve(handler http.HandlerFunc) {
	server := &http.Server{Handler: handler, ErrorLog: log.New(io.Discard, "", 0), HTTP2: &http.HTTP2Config{MaxConcurrentStreams: w.streams}}
	go func() { _ = server.Serve(w.tlsListener()) }()
	w.t.Cleanup(func() { _ = server.Close() })
}

// serveRaw hands each connection of l to handle, and closes it afterwards.
func serveRaw(l net.Listener, handle func(net.Conn)) {
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() {
				handle(conn)
				_ = conn.Close()
			}()
		}
	}()
}

func hello(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }

func (w *fixture) lookup(_ context.Context, _, host string) ([]netip.Addr, error) {
	w.resolved.add(host)
	answers, ok := w.dns[host]
	if !ok {
		answers = []string{publicV4}
	}
	var addrs []netip.Addr
	for _, answer := range answers {
		addrs = append(addrs, netip.MustParseAddr(answer))
	}
	return addrs, nil
}

func (w *fixture) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	w.dialed.add(addr)
	return w.listener.DialContext(ctx, network, addr)
}

func (w *fixture) network(config Config) *Network {
	if config.DialContext == nil {
		config.DialContext = w.dial
	}
	if config.RootCAs == nil {
		config.RootCAs = roots
	}
	n := newNetwork(config, w.lookup)
	w.t.Cleanup(n.Close)
	return n
}

type record struct {
	mu    sync.Mutex
	items []string
}

func (r *record) add(item string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.items = append(r.items, item)
}

func (r *record) all() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.items)
}

func (r *record) want(t *testing.T, items ...string) {
	t.Helper()
	if got := r.all(); !slices.Equal(got, items) {
		t.Errorf("recorded %q, want %q", got, items)
	}
}

func request(ctx context.Context, url string) *http.Request {
	return must(http.NewRequestWithContext(ctx, http.MethodGet, url, nil))
}

// send makes a request and reads the whole response.
func send(rt http.RoundTripper, req *http.Request) error {
	resp, err := rt.RoundTrip(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

func mustSend(t *testing.T, rt http.RoundTripper, url string) {
	t.Helper()
	if err := send(rt, request(t.Context(), url)); err != nil {
		t.Fatal(err)
	}
}

func wantText(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
		t.Errorf("got %v; want an error with %q and no secret", err, want)
	}
}
