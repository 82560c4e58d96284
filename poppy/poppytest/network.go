package poppytest

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/poppygo/poppy-go/internal/testing/memnet"
)

// maxBody is the largest request body that the Network reads.
const maxBody = 64 << 20

// NetworkOptions describe a Network. The zero value listens on a free loopback port.
type NetworkOptions struct {
	// InMemory uses no socket, and so works inside a testing/synctest bubble.
	InMemory bool
	// HTTP1 turns HTTP/2 off.
	HTTP1 bool
	// Addr is the address to listen on. The default is "127.0.0.1:0".
	Addr string
}

// A Network is a small internet: one listener and one certificate authority
// for any number of Companies and other hosts. A host that no one serves
// answers 404.
type Network struct {
	authority *authority
	listener  net.Listener
	dial      func(ctx context.Context) (net.Conn, error)
	server    *http.Server
	transport *http.Transport
	cancel    context.CancelFunc
	running   sync.WaitGroup

	mu        sync.RWMutex
	closed    bool
	companies []*Company
	hosts     map[string]http.Handler
	agents    map[string]http.Handler // by client ID
	// forBrowsers are the servers of [Network.BrowserURL], by host.
	forBrowsers map[string]*http.Server

	seenAt sync.Map // an agent's key or ID, to the identifier of the Company that saw it first
}

// StartNetwork starts a Network that closes when the test ends.
func StartNetwork(t testing.TB, opts *NetworkOptions) *Network {
	t.Helper()
	n, err := NewNetwork(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(n.Close)
	return n
}

// NewNetwork starts a Network. The caller closes it.
func NewNetwork(opts *NetworkOptions) (*Network, error) {
	opts = cmp.Or(opts, &NetworkOptions{})
	ca, err := newAuthority()
	if err != nil {
		return nil, fmt.Errorf("poppytest: making a certificate authority: %w", err)
	}
	n := &Network{authority: ca, hosts: map[string]http.Handler{}, agents: map[string]http.Handler{}, forBrowsers: map[string]*http.Server{}}
	if err := n.listen(opts); err != nil {
		return nil, fmt.Errorf("poppytest: %w", err)
	}

	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(!opts.HTTP1)
	ctx, cancel := context.WithCancel(context.Background())
	n.cancel = cancel
	n.server = &http.Server{
		Handler:     http.HandlerFunc(n.serve),
		Protocols:   &protocols,
		TLSConfig:   &tls.Config{GetCertificate: ca.certificate, MinVersion: tls.VersionTLS12},
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    log.New(io.Discard, "", 0),
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateNew:
				n.running.Add(1)
			case http.StateClosed, http.StateHijacked:
				n.running.Done()
			}
		},
	}
	n.transport = &http.Transport{
		DialContext:       n.DialContext,
		TLSClientConfig:   &tls.Config{RootCAs: n.RootCAs(), MinVersion: tls.VersionTLS12},
		ForceAttemptHTTP2: true,
	}
	n.running.Go(func() { _ = n.server.ServeTLS(n.listener, "", "") })
	return n, nil
}

func (n *Network) listen(opts *NetworkOptions) error {
	if opts.InMemory {
		l := memnet.Listen()
		n.listener = l
		n.dial = func(ctx context.Context) (net.Conn, error) { return l.DialContext(ctx, "tcp", l.Addr().String()) }
		return nil
	}
	l, err := net.Listen("tcp", cmp.Or(opts.Addr, "127.0.0.1:0"))
	if err != nil {
		return err
	}
	n.listener = l
	n.dial = func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", l.Addr().String())
	}
	return nil
}

// Close closes every connection and every Company, and waits for their handlers to return.
func (n *Network) Close() {
	n.mu.Lock()
	n.closed = true
	companies := n.companies
	n.mu.Unlock()
	for _, server := range n.forBrowsers { // None is added once closed is set.
		_ = server.Close()
	}
	_ = n.server.Close()
	_ = n.listener.Close()
	n.cancel()
	n.transport.CloseIdleConnections()
	for _, c := range companies {
		c.stop()
	}
	n.running.Wait()
}

// DialContext connects to the Network, whatever the address. It has the form
// of [http.Transport.DialContext].
func (n *Network) DialContext(ctx context.Context, _, _ string) (net.Conn, error) { return n.dial(ctx) }

// Addr returns the address that the Network listens on.
func (n *Network) Addr() string { return n.listener.Addr().String() }

// RootCAs returns a new pool that holds the Network's certificate authority.
func (n *Network) RootCAs() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(n.authority.root)
	return pool
}

// CertificatePEM returns the certificate authority, for other processes to trust.
func (n *Network) CertificatePEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: n.authority.root.Raw})
}

// Client returns a new, plain HTTP client that reaches only the Network.
func (n *Network) Client() *http.Client { return &http.Client{Transport: n.transport} }

// Handle serves a host that is no Company's, such as a redirect's target. A
// Company's token or Session header that arrives there is a violation.
func (n *Network) Handle(host string, h http.Handler) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.hosts[hostname(host)] = h
}

func (n *Network) serve(w http.ResponseWriter, r *http.Request) {
	n.mu.RLock()
	if n.closed {
		n.mu.RUnlock()
		panic(http.ErrAbortHandler)
	}
	n.running.Add(1)
	companies, other := n.companies, n.hosts[hostname(r.Host)]
	n.mu.RUnlock()
	defer n.running.Done()

	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		http.Error(w, "poppytest: reading the request: "+err.Error(), http.StatusBadRequest)
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	// A host has no case (RFC 9110 §4.2.3), except to http.ServeMux.
	r = r.WithContext(context.WithValue(r.Context(), writtenHostKey{}, r.Host))
	r.Host = strings.ToLower(r.Host)

	for _, c := range companies {
		if match := c.routing.Load().match(r); match.found() {
			c.serve(w, r, body, match)
			return
		}
	}
	if other == nil {
		for _, c := range companies {
			if c.routing.Load().hosts[hostname(r.Host)] {
				c.serve(w, r, body, match{})
				return
			}
		}
	}
	for _, c := range companies {
		c.checkForeign(r, body)
	}
	if other == nil {
		other = http.NotFoundHandler()
	}
	other.ServeHTTP(w, r)
}

// writtenHostKey holds a request's Host as it came, which a signature can cover.
type writtenHostKey struct{}

func (n *Network) join(c *Company) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return fmt.Errorf("poppytest: the Network for %s is closed", c.Domain())
	}
	for _, other := range n.companies {
		if other.Domain() == c.Domain() || other.Identifier() == c.Identifier() {
			return fmt.Errorf("poppytest: the Network already has a Company at %s with the identifier %s", other.Domain(), other.Identifier())
		}
	}
	n.companies = append(slices.Clip(n.companies), c)
	return nil
}

func (n *Network) leave(c *Company) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.companies = slices.DeleteFunc(slices.Clone(n.companies), func(other *Company) bool { return other == c })
}

// hostname returns host in lower case and without a port.
func hostname(host string) string { return strings.ToLower((&url.URL{Host: host}).Hostname()) }
