package chromium

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"sync"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/session"
)

// A proxy ends Chromium's TLS connections, under a key that only this Chromium
// trusts, and sends each request on through the Agent's transport. A tunnel would
// keep the address check, but not the Agent's root certificates or send-once rule.
type proxy struct {
	transport http.RoundTripper
	listener  net.Listener
	keyHash   string
	password  session.Secret
	tls       *tls.Config
	forward   *httputil.ReverseProxy
	// front takes CONNECT, and back the requests inside each tunnel.
	front, back *http.Server
	tunnels     *tunnels
	cancel      context.CancelFunc
	running     sync.WaitGroup

	navigation atomic.Pointer[navigation]
	// unanswered counts requests that await their headers. busyAt is when the last got them.
	unanswered atomic.Int64
	busyAt     atomic.Int64
}

func startProxy(transport http.RoundTripper) (*proxy, error) {
	p := &proxy{transport: transport, password: session.NewSecret(rand.Text())}
	if err := p.makeKey(); err != nil {
		return nil, err
	}
	var err error
	if p.listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
		return nil, err
	}
	silent := log.New(io.Discard, "", 0) // Its lines would hold URLs.
	p.forward = &httputil.ReverseProxy{
		Transport: p, FlushInterval: -1, ErrorLog: silent,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = "https", r.In.Host, r.In.URL.RawQuery
		},
		// Chromium would send a request again if its connection just closed.
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			http.Error(w, "The agent could not load this, or does not allow it.", http.StatusBadGateway)
		},
	}
	ctx, cancel := context.WithCancel(context.Background())
	server := func(h http.Handler) *http.Server {
		return &http.Server{Handler: h, ErrorLog: silent, BaseContext: func(net.Listener) context.Context { return ctx }}
	}
	p.front, p.back, p.cancel = server(http.HandlerFunc(p.connect)), server(p.forward), cancel
	p.tunnels = &tunnels{Listener: p.listener, opened: make(chan net.Conn), ended: ctx.Done(), end: cancel}
	p.running.Go(func() { _ = p.front.Serve(p.listener) })
	p.running.Go(func() { _ = p.back.Serve(p.tunnels) })
	return p, nil
}

// makeKey needs no names in its certificate: Chromium accepts it by its key.
func (p *proxy) makeKey() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{DNSNames: []string{"proxy.invalid"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(0, 1, 0)}
	template.Subject.CommonName = "The personal agent"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	hash := sha256.Sum256(public)
	p.keyHash = base64.StdEncoding.EncodeToString(hash[:])
	p.tls = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}, MinVersion: tls.VersionTLS13}
	return err
}

func (p *proxy) address() string { return p.listener.Addr().String() }

func (p *proxy) close() {
	p.cancel()
	_ = p.front.Close()
	_ = p.back.Close()
	p.running.Wait()
}

func (p *proxy) connect(w http.ResponseWriter, r *http.Request) {
	if !p.authenticated(r) {
		w.Header().Set("Proxy-Authenticate", `Basic realm="The personal agent"`)
		http.Error(w, "This proxy serves only the agent's browser.", http.StatusProxyAuthRequired)
		return
	}
	if r.Method != http.MethodConnect {
		http.Error(w, "The agent loads only HTTPS.", http.StatusForbidden)
		return
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n") // A failure shows in the handshake.
	select {
	case p.tunnels.opened <- tls.Server(conn, p.tls):
	case <-p.tunnels.ended:
		_ = conn.Close()
	}
}

// RoundTrip sends on one of Chromium's requests.
func (p *proxy) RoundTrip(req *http.Request) (*http.Response, error) {
	p.unanswered.Add(1)
	defer func() {
		p.busyAt.Store(time.Now().UnixNano())
		p.unanswered.Add(-1)
	}()
	req, ticket := withoutTicket(req)
	if n := p.navigation.Load(); n != nil {
		if own := n.claim(req, ticket); own != nil {
			resp, err := p.transport.RoundTrip(own)
			n.answered(own, resp, err)
			return resp, err
		}
	}
	if ticket != "" {
		return nil, errSpentTicket
	}
	return p.transport.RoundTrip(req)
}

// quietFor reports whether no request has been in progress for d.
func (p *proxy) quietFor(d time.Duration) bool {
	return p.unanswered.Load() == 0 && time.Since(time.Unix(0, p.busyAt.Load())) >= d
}

// tunnels is a listener for the connections that CONNECT has opened.
type tunnels struct {
	net.Listener
	opened chan net.Conn
	ended  <-chan struct{}
	end    func()
}

func (t *tunnels) Accept() (net.Conn, error) {
	select {
	case conn := <-t.opened:
		return conn, nil
	case <-t.ended:
		return nil, net.ErrClosed
	}
}

func (t *tunnels) Close() error {
	t.end()
	return nil
}
