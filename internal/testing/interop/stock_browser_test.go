package interop_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"

	"golang.org/x/net/html"
)

// An issuerBrowser is Alice at one browser: she submits each form that she is
// shown, and stays logged in between visits.
type issuerBrowser struct {
	client *http.Client
	// deny follows the Cancel link in place of consenting.
	deny   bool
	logins int
}

func (c *stockCompany) newBrowser() *issuerBrowser {
	jar, err := cookiejar.New(nil)
	noError(c.T, err)
	client := c.network.Client()
	transport := client.Transport.(*http.Transport).Clone()
	transport.DisableKeepAlives = true
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if strings.HasPrefix(address, "127.0.0.1:") { // the agent's own listener
			return new(net.Dialer).DialContext(ctx, network, address)
		}
		return c.network.DialContext(ctx, network, address)
	}
	return &issuerBrowser{client: &http.Client{Transport: transport, Jar: jar}}
}

// visit ends at the first page without a form, and fails if that is an error page.
func (b *issuerBrowser) visit(ctx context.Context, link string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, link, nil)
	for pages := 0; req != nil && err == nil; pages++ {
		if pages == 10 {
			return fmt.Errorf("the forms at %s never end", req.URL.Path)
		}
		req, err = b.next(req)
	}
	return err
}

// next loads a page, and returns the request that answers it, or nil.
func (b *issuerBrowser) next(req *http.Request) (*http.Request, error) {
	req.Header.Set("Accept", "text/html")
	resp, err := b.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	page, err := html.Parse(resp.Body)
	if err != nil {
		return nil, err
	}
	var action, cancel, text string
	form := url.Values{}
	for n := range page.Descendants() {
		attributes := map[string]string{}
		for _, a := range n.Attr {
			attributes[a.Key] = a.Val
		}
		switch {
		case n.Type == html.TextNode && n.Parent.Data != "style":
			text += strings.TrimSpace(n.Data) + " "
		case n.Data == "form":
			action = attributes["action"]
		case n.Data == "input":
			form.Set(attributes["name"], attributes["value"])
		case n.Data == "a" && strings.HasSuffix(attributes["href"], "/abort"):
			cancel = attributes["href"]
		}
	}
	switch {
	case resp.StatusCode != http.StatusOK:
		return nil, fmt.Errorf("%s answered %d: %s", resp.Request.URL.Host, resp.StatusCode, text)
	case action == "":
		return nil, nil
	case b.deny && form.Get("prompt") == "consent":
		return http.NewRequestWithContext(req.Context(), http.MethodGet, cancel, nil)
	case form.Has("login"):
		b.logins++
		form.Set("login", "alice")
		form.Set("password", "any")
	}
	if req, err = http.NewRequestWithContext(req.Context(), http.MethodPost, action, strings.NewReader(form.Encode())); err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	return req, nil
}
