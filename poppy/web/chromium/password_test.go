package chromium

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/systeminfo"
	"github.com/chromedp/chromedp"

	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy/web"
)

// recordingSite answers every request itself, and records it.
type recordingSite struct {
	mu       sync.Mutex
	requests strings.Builder
}

func (s *recordingSite) RoundTrip(req *http.Request) (*http.Response, error) {
	dump, err := httputil.DumpRequest(req, true)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests.Write(dump)
	resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/html"}}, Body: io.NopCloser(strings.NewReader("Hello"))}
	switch req.URL.Path {
	case "/401":
		resp.StatusCode = http.StatusUnauthorized
		resp.Header.Set("WWW-Authenticate", `Basic realm="The personal agent"`)
	case "/407":
		resp.StatusCode = http.StatusProxyAuthRequired
		resp.Header.Set("Proxy-Authenticate", `Basic realm="The personal agent"`)
	case "/clear":
		resp.Header.Set("Clear-Site-Data", `"*"`)
	}
	return resp, nil
}

func (s *recordingSite) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests.String()
}

func basic(password string) string {
	return base64.StdEncoding.EncodeToString([]byte(proxyUser + ":" + password))
}

func TestProxy_NeedsItsPassword(t *testing.T) {
	var proxies [2]*proxy
	for i := range proxies {
		p, err := startProxy(&recordingSite{})
		if err != nil {
			t.Fatal(err)
		}
		defer p.close()
		proxies[i] = p
	}
	own := "Basic " + basic(proxies[0].password.Reveal())
	for _, c := range []struct {
		name, target, credentials string
		want                      int
	}{
		{"none", "CONNECT shop.example:443", "", 407},
		{"none, for plain HTTP", "GET http://shop.example/", "", 407},
		{"an empty password", "CONNECT shop.example:443", "Basic " + basic(""), 407},
		{"another browser's", "CONNECT shop.example:443", "Basic " + basic(proxies[1].password.Reveal()), 407},
		{"its own, for plain HTTP", "GET http://shop.example/", own, 403},
		{"its own", "CONNECT shop.example:443", own, 200},
	} {
		t.Run(c.name, func(t *testing.T) {
			conn, err := net.Dial("tcp", proxies[0].address())
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = conn.Close() }()
			fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: shop.example\r\nProxy-Authorization: %s\r\n\r\n", c.target, c.credentials)
			line, err := bufio.NewReader(conn).ReadString('\n')
			if !strings.HasPrefix(line, fmt.Sprint("HTTP/1.1 ", c.want)) {
				t.Errorf("got %q, %v; want status %d", line, err, c.want)
			}
		})
	}
}

func TestProxy_PasswordStaysInChromium(t *testing.T) {
	site := &recordingSite{}
	b := New(&Options{Path: testenv.Program(t, "chromium", "chromium-browser", "google-chrome"), Settle: 30 * time.Second})
	if err := b.Start(t.Context(), web.BrowserConfig{Transport: site, MaxBytes: 1 << 20}); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = b.Close() }()

	var shown strings.Builder
	for _, path := range []string{"/", "/407", "/clear"} {
		doc, err := b.Navigate(t.Context(), &operations.Request{Method: http.MethodGet, URL: "https://shop.example" + path})
		if doc != nil {
			shown.Write(doc.Body)
		}
		fmt.Fprintln(&shown, err)
	}
	// Each new host takes a new tunnel, which DevTools is not asked about.
	const requests = `Promise.allSettled([
		fetch("https://script.example/", {mode: "no-cors"}),
		fetch("https://anonymous.example/", {mode: "no-cors", credentials: "omit"}),
		new Promise(done => new WebSocket("wss://socket.example").onerror = done),
		new Promise(done => new Worker(URL.createObjectURL(new Blob(['fetch("https://worker.example").catch(() => {}).then(() => postMessage(1))']))).onmessage = done),
	]).then(() => "")`
	err := b.inTab(t.Context(), func(tab context.Context) error {
		if _, err := chromedp.Run(tab, chromedp.Evaluate[string](requests, chromedp.EvalAwaitPromise)); err != nil {
			return err
		}
		info, err := chromedp.CallBrowser(tab, systeminfo.GetInfo, cdp.Empty{})
		shown.WriteString(info.CommandLine)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	doc, err := b.Navigate(t.Context(), &operations.Request{Method: http.MethodGet, URL: "https://shop.example/401"})
	if err != nil || doc.Status != http.StatusUnauthorized {
		t.Errorf("a page that asks for a password gave %v, %v", doc, err)
	}

	fmt.Fprint(&shown, site)
	if !testenv.Race { // fmt reads the counters that a late request changes.
		fmt.Fprintf(&shown, "%+v %+v", b, b.proxy)
	}
	for _, want := range []string{"GET /407", "script.example", "anonymous.example", "socket.example", "worker.example", "--no-proxy-server"} {
		if !strings.Contains(shown.String(), want) {
			t.Errorf("%s was not seen", want)
		}
	}
	password := b.proxy.password.Reveal()
	if strings.Contains(shown.String(), password) || strings.Contains(shown.String(), basic(password)) {
		t.Errorf("the password shows in:\n%s", &shown)
	}
}
