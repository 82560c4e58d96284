package guard

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

type watchedBody struct {
	io.Reader
	closed bool
}

func (b *watchedBody) Close() error { b.closed = true; return nil }

func TestRefusedRequestIsNotSentAndItsBodyIsClosed(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		seen := w.serveFaults("")
		n := w.network(Config{VetHost: func(context.Context, string, string) error { return io.EOF }}).For("shop.example")
		mustSend(t, n, shopURL)
		w.dns["api.shop.example"] = []string{"10.0.0.1"}
		for _, c := range []struct {
			want   error
			change func(*http.Request)
		}{
			{ErrNotHTTPS, func(r *http.Request) { r.URL.Scheme = "http" }},
			{ErrNotHTTPS, func(r *http.Request) { r.URL = nil }},
			{ErrNotHTTPS, func(r *http.Request) { r.URL.Opaque = "//other.example/" }},
			{ErrNotHTTPS, func(r *http.Request) { r.URL = must(r.URL.Parse("//alice:" + secret + "@shop.example")) }},
			{ErrHostRefused, func(r *http.Request) { r.Host = "other.example" }},
			{ErrHostRefused, func(r *http.Request) { r.Host = "shop.example:8443" }},
			{ErrHostRefused, func(r *http.Request) { r.Host, r.URL.Host = "", "other.example" }},
			{ErrAddressRefused, func(r *http.Request) { r.Host, r.URL.Host = "", "api.shop.example" }},
			{errInvalidRequest, func(r *http.Request) { r.Header.Set("Authorization", secret+"\n") }},
		} {
			body := &watchedBody{Reader: strings.NewReader("{}")}
			req := must(http.NewRequestWithContext(t.Context(), http.MethodPost, shopURL+"?code="+secret, body))
			c.change(req)
			err := send(n, req)
			wantRefusal(t, err, c.want)
			wantText(t, err, "not sent")
			if !body.closed {
				t.Errorf("the body is open after: %v", err)
			}
		}
		seen.want(t, "")
	})
}

func TestHostHeaderMaySpellTheSameHostDifferently(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		w.serve(hello)
		req := request(t.Context(), shopURL)
		req.Host = "SHOP.example:443"
		if err := send(w.network(Config{}), req); err != nil {
			t.Error(err)
		}
	})
}

func TestVetHostIsAskedAboutEveryRequestOffTheDomain(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(hello)
		var asked record
		unknown := errors.New("not on our list")
		n := w.network(Config{VetHost: func(_ context.Context, company, host string) error {
			asked.add(company + " " + host)
			if company != "shop.example" {
				return unknown
			}
			return nil
		}})
		for _, host := range []string{"shop.example", "API.shop.example", "Other.example", "shop.example:8443"} {
			mustSend(t, n.For("shop.example"), "https://"+host)
		}
		// The connection is in the pool by now.
		wantRefusal(t, send(n.For("third.example"), request(t.Context(), "https://other.example")), unknown)
		asked.want(t, "shop.example other.example", "shop.example shop.example:8443", "third.example other.example")
	})
}

func TestBadCertificateIsPermanentAndNotSent(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		w.serve(hello)
		for url, trusted := range map[string]*x509.CertPool{shopURL: x509.NewCertPool(), "https://third.example": roots} {
			if err := send(w.network(Config{RootCAs: trusted}), request(t.Context(), url)); !NotSent(err) || !Permanent(err) {
				t.Errorf("%s: %v", url, err)
			}
		}
	})
}

func TestServerWithoutTLSIsPermanentAndNotSent(t *testing.T) {
	inWorld(t, "http/1.1", func(t *testing.T, w *fixture) {
		serveRaw(w.listener, func(conn net.Conn) {
			fmt.Fprint(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
			_, _ = io.Copy(io.Discard, conn)
		})
		if err := send(w.network(Config{}), request(t.Context(), shopURL)); !NotSent(err) || !Permanent(err) {
			t.Errorf("got %v", err)
		}
	})
}

func TestTLSBefore12IsRefused(t *testing.T) {
	inWorld(t, "http/1.1", func(t *testing.T, w *fixture) {
		old := &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS10, MaxVersion: tls.VersionTLS11}
		serveRaw(tls.NewListener(w.listener, old), func(conn net.Conn) { _, _ = conn.Read([]byte{0}) })
		wantText(t, send(w.network(Config{}), request(t.Context(), shopURL)), "protocol version")
	})
}

func TestTLSSessionsAreNeverResumed(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		var handshakes record
		w.serve(func(_ http.ResponseWriter, r *http.Request) {
			handshakes.add(fmt.Sprint(r.TLS.NegotiatedProtocol, " ", r.TLS.DidResume))
		})
		n := w.network(Config{})
		for range 2 {
			mustSend(t, n, shopURL)
			synctest.Wait()
			n.Close()
		}
		w.dialed.want(t, publicV4+":443", publicV4+":443")
		handshakes.want(t, w.protocol+" false", w.protocol+" false")
	})
}

func TestManyUsersKeepTheirConnections(t *testing.T) {
	inWorld(t, "http/1.1", func(t *testing.T, w *fixture) {
		const users = 64
		w.serve(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) })
		n := w.network(Config{})
		for range 2 {
			var round sync.WaitGroup
			for range users {
				round.Go(func() { mustSend(t, n.For("shop.example"), shopURL) })
			}
			round.Wait()
			for _, rt := range []http.RoundTripper{n, n.For("shop.example")} {
				(&http.Client{Transport: rt}).CloseIdleConnections()
			}
		}
		if dials := len(w.dialed.all()); dials != users {
			t.Errorf("%d dials for %d users", dials, users)
		}
	})
}

func TestSilentServerTimesOutAsPossiblyProcessed(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
		for setting, want := range map[time.Duration]time.Duration{0: 2 * time.Minute, time.Second: time.Second} {
			start := time.Now()
			err := send(w.network(Config{ResponseHeaderTimeout: setting}), request(t.Context(), shopURL))
			wantText(t, err, "possibly processed")
			if time.Since(start) != want {
				t.Errorf("waited %v, want %v", time.Since(start), want)
			}
		}
	})
}

func TestDeadHTTP2ConnectionIsFoundByPing(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		w.serveFaults("silence")
		start := time.Now()
		err := send(w.network(Config{}), signed(t.Context(), http.MethodGet, "fail"))
		wantText(t, err, "connection lost")
		if time.Since(start) != pingAfter+pingTimeout {
			t.Errorf("waited %v", time.Since(start))
		}
	})
}

func TestResponseHeadersAreBounded(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(func(rw http.ResponseWriter, _ *http.Request) {
			for range 300 {
				rw.Header().Add("X-Filler", strings.Repeat("x", 1<<10))
			}
		})
		wantText(t, send(w.network(Config{}), request(t.Context(), shopURL)), "header")
	})
}

func TestErrorOmitsAQueryThatTheServerEchoes(t *testing.T) {
	inWorld(t, "http/1.1", func(t *testing.T, w *fixture) {
		serveRaw(w.tlsListener(), func(conn net.Conn) {
			fmt.Fprint(conn, must(bufio.NewReader(conn).ReadString('\n')))
		})
		wantText(t, send(w.network(Config{}), request(t.Context(), shopURL+"?code="+secret)), "malformed")
	})
}

func TestClientFollowsNoRedirectAndSendsNoCookie(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		var seen record
		w.serve(func(rw http.ResponseWriter, r *http.Request) {
			seen.add(r.Host + r.Header.Get("Cookie"))
			http.Redirect(rw, r, "https://other.example/", http.StatusTemporaryRedirect)
		})
		own := &http.Client{Transport: w.bareTransport(), Jar: must(cookiejar.New(nil)), Timeout: time.Minute}
		req := signed(t.Context(), http.MethodPost, "1")
		own.Jar.SetCookies(req.URL, []*http.Cookie{{Name: "id", Value: secret}})
		guarded := Client(own)
		resp := must(guarded.Do(req))
		defer resp.Body.Close()
		if resp.StatusCode != http.StatusTemporaryRedirect || guarded.Timeout != time.Minute || own.Jar == nil || own.CheckRedirect != nil {
			t.Errorf("status %d, from %+v made of %+v", resp.StatusCode, guarded, own)
		}
		seen.want(t, "shop.example")
	})
}
