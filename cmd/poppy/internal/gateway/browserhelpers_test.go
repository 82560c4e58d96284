package gateway_test

import (
	"context"
	"html"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/gateway"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A browser takes the links that a gateway opens.
type browser struct {
	*fixture
	links  chan string
	opened atomic.Int32
}

// withBrowser connects a host whose gateway opens no real browser.
func (w *fixture) withBrowser(opts hostOptions) (*host, *browser) {
	b := &browser{fixture: w, links: make(chan string, 64)}
	opts.OpenBrowser = func(_ context.Context, link string) error {
		b.opened.Add(1)
		b.links <- link
		return nil
	}
	return w.connect(opts), b
}

var impatiently = gateway.Options{BrowserWait: 1}

// begin makes a call, and returns what waits for its text.
func (h *host) begin(params *mcp.CallToolParams) func(parts ...string) string {
	result := make(chan string, 1)
	go func() {
		defer close(result)
		text, _ := h.send(params)
		result <- text
	}()
	return func(parts ...string) string {
		h.Helper()
		text := <-result
		h.contains(text, parts...)
		return text
	}
}

func (b *browser) hasOpened(want int) {
	b.Helper()
	if got := int(b.opened.Load()); got != want {
		b.Errorf("%d windows were opened, want %d", got, want)
	}
}

// A tab is on a page of the gateway's. left is the Company's page that it was sent on to.
type tab struct {
	*fixture
	url, text, left string
}

// next goes to the next window.
func (b *browser) next(parts ...string) *tab {
	b.Helper()
	link := <-b.links
	p := &tab{fixture: b.fixture, url: link}
	p.load(http.MethodGet, nil)
	if status, _ := b.browse(link, "", "none"); !strings.HasPrefix(link, "http://127.0.0.1:") || status != http.StatusNotFound {
		b.Errorf("%s was opened, and gives %d a second time", link, status)
	}
	b.contains(p.text, parts...)
	return p
}

func (p *tab) load(method string, form url.Values) {
	p.Helper()
	req, err := http.NewRequestWithContext(p.Context(), method, p.url, strings.NewReader(form.Encode()))
	p.Must(err)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, CheckRedirect: func(next *http.Request, _ []*http.Request) error {
		if next.URL.Scheme == "https" {
			p.left = next.URL.String()
			return http.ErrUseLastResponse
		}
		return nil
	}}).Do(req)
	p.Must(err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	p.Must(err)
	p.url, p.text = resp.Request.URL.String(), html.UnescapeString(string(text))
}

// press sends the page's form, with fields as names and values in turn.
func (p *tab) press(answer string, fields ...string) *tab {
	p.Helper()
	form := url.Values{"answer": {answer}}
	if number := regexp.MustCompile(`name="screen" value="(\d+)"`).FindStringSubmatch(p.text); number != nil {
		form.Set("screen", number[1])
	}
	for i := 0; i < len(fields); i += 2 {
		form.Set(fields[i], fields[i+1])
	}
	p.load(http.MethodPost, form)
	return p
}

// find returns the pattern's group in the page.
func (p *tab) find(pattern string) string {
	p.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(p.text)
	if match == nil {
		p.Fatalf("%s is not in:\n%s", pattern, p.text)
	}
	return match[1]
}

// signInDirectly goes on to the Company's page, and allows all there.
func (p *tab) signInDirectly(fields ...string) {
	p.Helper()
	p.Must(p.Company.Consent(p.Context(), p.press("yes", fields...).left))
}
