package poppy_test

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/drafts"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

// A delivery passes on the body of a token response, or fails to.
type delivery func(w http.ResponseWriter, body []byte)

func deliverAfter(d time.Duration) delivery {
	return func(w http.ResponseWriter, body []byte) {
		time.Sleep(d)
		_, _ = w.Write(body)
	}
}

func deliverHalfThen(rest delivery) delivery {
	return func(w http.ResponseWriter, body []byte) {
		_, _ = w.Write(body[:len(body)/2])
		_ = http.NewResponseController(w).Flush()
		rest(w, body[len(body)/2:])
	}
}

func deliverNothing(http.ResponseWriter, []byte) { panic(http.ErrAbortHandler) }

// An issuerProxy stands before the Company's issuer, and can spoil an answer that
// has been granted. Like many issuers, it repeats a refresh's answer for 30 seconds.
type issuerProxy struct {
	x       *sessionFixture
	network *poppytest.Network

	mu        sync.Mutex
	next      []delivery // for the answers that hold a refresh token
	refreshes int
	recent    map[string][]byte // by the refresh token that was sent
}

func (x *sessionFixture) proxyIssuer() *issuerProxy {
	p := &issuerProxy{x: x, network: poppytest.StartNetwork(x, &poppytest.NetworkOptions{InMemory: true}), recent: map[string][]byte{}}
	p.network.Handle("id.shop.example", p)
	return p
}

func (p *issuerProxy) configure(c *poppy.Config) {
	c.Plugins = []poppy.Plugin{drafts.Plugin(nil)}
	c.Network.RootCAs.AppendCertsFromPEM(p.network.CertificatePEM())
	c.Network.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		if strings.HasPrefix(addr, "id.") {
			return p.network.DialContext(ctx, network, addr)
		}
		return p.x.Company.DialContext(ctx, network, addr)
	}
}

func (p *issuerProxy) deliver(next ...delivery) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.next, p.refreshes = next, 0
}

func (p *issuerProxy) wantRefreshes(want int) {
	p.x.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refreshes != want {
		p.x.Errorf("%d refreshes were sent, want %d", p.refreshes, want)
	}
}

func (p *issuerProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	sent, _ := io.ReadAll(r.Body)
	form, _ := url.ParseQuery(string(sent))
	token := form.Get("refresh_token")
	p.mu.Lock()
	body := p.recent[token]
	if token != "" {
		p.refreshes++
	}
	p.mu.Unlock()

	w.Header().Set("Content-Type", "application/json")
	if body == nil {
		var status int
		status, body = p.forward(w.Header(), r, sent)
		if !bytes.Contains(body, []byte(`"refresh_token":`)) {
			w.WriteHeader(status)
			_, _ = w.Write(body)
			return
		}
	}
	p.granted(token, body)(w, body)
}

func (p *issuerProxy) forward(header http.Header, r *http.Request, sent []byte) (status int, body []byte) {
	req, _ := http.NewRequestWithContext(p.x.ctx, r.Method, "https://"+r.Host+r.URL.RequestURI(), bytes.NewReader(sent))
	req.Header = r.Header
	resp, err := p.x.Company.Client().Do(req)
	if err != nil {
		return http.StatusBadGateway, nil
	}
	defer resp.Body.Close()
	maps.Copy(header, resp.Header)
	header.Del("Content-Length")
	body, _ = io.ReadAll(resp.Body)
	return resp.StatusCode, body
}

// granted remembers an answer, and returns how to deliver it.
func (p *issuerProxy) granted(token string, body []byte) delivery {
	p.mu.Lock()
	defer p.mu.Unlock()
	if token != "" {
		p.recent[token] = body
		time.AfterFunc(30*time.Second, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			delete(p.recent, token)
		})
	}
	if len(p.next) == 0 {
		return deliverAfter(0)
	}
	next := p.next[0]
	p.next = p.next[1:]
	return next
}

// behindProxy runs test at a Company on 1.0, and at those whose refreshes go through package drafts.
func behindProxy(t *testing.T, test func(*sessionFixture, *issuerProxy)) {
	for _, version := range []string{"1.0", "0.2", "0.1"} {
		t.Run(version, func(t *testing.T) {
			withSessionFixture(t, poppytest.Options{Version: version}, func(x *sessionFixture) {
				test(x, x.proxyIssuer())
				time.Sleep(time.Hour) // The proxy's handlers finish.
			})
		})
	}
}

func TestRefresh_SlowAnswer(t *testing.T) {
	for name, slow := range map[string]delivery{"headers": deliverAfter(65 * time.Second), "body": deliverHalfThen(deliverAfter(65 * time.Second))} {
		t.Run(name, func(t *testing.T) {
			behindProxy(t, func(x *sessionFixture, proxy *issuerProxy) {
				s, other := x.start(proxy.configure).signedIn(), x.start(proxy.configure).joined()
				x.Company.ExpireTokens()
				proxy.deliver(slow)
				x.takes(10*time.Second, 10*time.Second, func() { x.is(x.try(s, "/orders"), context.DeadlineExceeded, "refresh at shop.example") })
				x.get(other, "/orders")
				x.get(s, "/orders")
				proxy.wantRefreshes(1)
				x.refreshed(1)
			})
		})
	}
}

func TestRefresh_SlowAnswerWhileTheTokenLasts(t *testing.T) {
	withSessionFixture(t, poppytest.Options{Issuer: poppytest.IssuerOptions{TokenLifetime: 10 * time.Minute}}, func(x *sessionFixture) {
		s, other := x.start().signedIn(), x.start().joined()
		time.Sleep(10*time.Minute - 29*time.Second)
		x.slowIssuer(time.Minute)
		x.takes(10*time.Second, 10*time.Second, func() { x.get(s, "/orders") })
		x.takes(10*time.Second, 10*time.Second, func() { x.get(other, "/orders") })
		time.Sleep(time.Minute)
		x.get(other, "/orders")
		x.refreshed(1)
	})
}

func TestRefresh_LostAnswer(t *testing.T) {
	for name, lose := range map[string]delivery{
		"no answer":    deliverNothing,
		"half of one":  deliverHalfThen(deliverNothing),
		"at a gateway": func(w http.ResponseWriter, _ []byte) { w.WriteHeader(http.StatusGatewayTimeout) },
	} {
		t.Run(name, func(t *testing.T) {
			behindProxy(t, func(x *sessionFixture, proxy *issuerProxy) {
				s := x.start(proxy.configure).signedIn()
				x.Company.ExpireTokens()
				proxy.deliver(lose)
				x.takes(0, 0, func() { x.get(s, "/orders") })
				proxy.wantRefreshes(2)

				x.Company.ExpireTokens()
				proxy.deliver(lose, lose)
				x.says(x.try(s, "/orders"), "refresh at shop.example")
				proxy.wantRefreshes(2)
				x.refreshed(2)
			})
		})
	}
}

func TestRefresh_SilentIssuer(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s := a.signedIn()
		x.Company.ExpireTokens()
		x.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "*/token", Times: 2, Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			<-r.Context().Done()
		})})
		x.is(x.try(s, "/orders"), context.DeadlineExceeded)
		x.takes(130*time.Second, 130*time.Second, func() { x.Must(a.Close(x.ctx)) })
		x.get(s, "/orders")
	})
}

func TestSignIn_SlowAnswer(t *testing.T) {
	behindProxy(t, func(x *sessionFixture, proxy *issuerProxy) {
		a := x.start(proxy.configure)
		for label, flow := range map[string]signin.Flow{"mediated": agenttest.Flow(poppytest.Alice), "device": x.device(poppytest.Person{})} {
			s := a.open(&poppy.SessionOptions{Account: label})
			proxy.deliver(deliverAfter(45 * time.Second))
			x.takes(45*time.Second, time.Minute, func() { x.Must(s.SignIn(x.ctx, flow, x.scopes("orders:read"))) })
			x.get(s, "/orders")
		}
	})
}

func TestSignIn_ContextEndsBeforeTheAnswer(t *testing.T) {
	behindProxy(t, func(x *sessionFixture, proxy *issuerProxy) {
		s := x.start(proxy.configure).open(nil)
		signIn := func(answerAfter time.Duration) error {
			proxy.deliver(deliverAfter(answerAfter))
			ctx, cancel := context.WithTimeout(x.ctx, time.Second)
			defer cancel()
			return s.SignIn(ctx, agenttest.Flow(poppytest.Alice), x.scopes("orders:read"))
		}
		x.takes(4*time.Second, 4*time.Second, func() { x.is(signIn(time.Minute), context.DeadlineExceeded) })
		x.Must(signIn(3 * time.Second))
		x.get(x.start(proxy.configure).open(nil), "/orders")
	})
}
