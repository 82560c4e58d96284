package poppytest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

// A Person stands in for someone at a browser, who answers the Company's real
// consent page. Only Company is required.
type Person struct {
	Company *Company
	// Account is the name of the account to choose. The default is the first.
	Account string
	// Scopes, if not nil, are the only scopes to leave ticked.
	Scopes []string
	// Deny presses Deny in place of Allow.
	Deny bool
	// Header is added to requests to hosts other than the Company's. It can hold
	// the cookie by which the agent's application knows its user.
	Header http.Header
}

// Consent opens a link of Direct or Device Sign-In as the first account's
// owner, and allows all that is asked. It fits signin.Direct's Open.
func (c *Company) Consent(ctx context.Context, link string) error {
	return Person{Company: c}.Consent(ctx, link)
}

// ConsentDevice is [Company.Consent] for a device link that may lack the code.
func (c *Company) ConsentDevice(ctx context.Context, link, userCode string) error {
	return Person{Company: c}.ConsentDevice(ctx, link, userCode)
}

// Consent opens a link of Direct or Device Sign-In, answers, and follows the
// redirect to the agent, on the Network or on loopback. It fails if the Company
// shows an error, or the agent's page does after an answer of Allow.
func (p Person) Consent(ctx context.Context, link string) error {
	return p.ConsentDevice(ctx, link, "")
}

// ConsentDevice is [Person.Consent], and types userCode if the page asks for it.
func (p Person) ConsentDevice(ctx context.Context, link, userCode string) error {
	_, err := p.browse(ctx, link, userCode, true)
	return err
}

// Callback is [Person.Consent], but returns the redirect to the agent without
// following it. It uses no socket.
func (p Person) Callback(ctx context.Context, link string) (*url.URL, error) {
	callback, err := p.browse(ctx, link, "", false)
	if err == nil && callback == nil {
		err = errors.New("poppytest: the Company did not redirect to the agent")
	}
	return callback, err
}

// browse returns the Company's redirect to the agent, if it made one.
func (p Person) browse(ctx context.Context, link, userCode string, follow bool) (callback *url.URL, err error) {
	hosts := p.Company.routing.Load().hosts
	jar, _ := cookiejar.New(nil)
	browser := &http.Client{Transport: personTransport{p}, Jar: jar, CheckRedirect: func(r *http.Request, via []*http.Request) error {
		if hosts[hostname(via[len(via)-1].URL.Host)] && r.URL.Query().Has("iss") {
			callback = r.URL
			if !follow {
				return http.ErrUseLastResponse
			}
		}
		if hosts[hostname(r.URL.Host)] && r.URL.Query().Has("client_id") {
			callback = nil // The agent has begun again.
		}
		if len(via) >= 10 {
			return errors.New("too many redirects")
		}
		return nil
	}}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, link, nil)
	for err == nil {
		var page *webPage
		if page, err = open(browser, req); err != nil {
			break
		}
		switch {
		case callback != nil && (page.status < 400 || callback.Query().Has("error")):
			return callback, nil
		case page.status >= 400:
			err = fmt.Errorf("%s answered %d: %s", page.url.Host, page.status, page.text)
		case page.fields.Has("consent"):
			req, err = p.answer(ctx, page)
		case !page.fields.Has("user_code") && req.Method == http.MethodPost:
			return nil, nil
		case page.fields.Has("user_code") && userCode != "":
			page.action.RawQuery = url.Values{"user_code": {userCode}}.Encode()
			req, err = http.NewRequestWithContext(ctx, http.MethodGet, page.action.String(), nil)
		default:
			err = fmt.Errorf("the page at %s has no consent form; a device link without its code needs ConsentDevice", page.url.Host)
		}
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err // the URL can hold a code
	}
	return nil, fmt.Errorf("poppytest: signing in at %s: %w", p.Company.Domain(), err)
}

func (p Person) answer(ctx context.Context, page *webPage) (*http.Request, error) {
	form := page.fields
	form.Set("account", cmp.Or(p.Account, form.Get("account")))
	if p.Scopes != nil {
		form["scope"] = slices.DeleteFunc(form["scope"], func(s string) bool { return !slices.Contains(p.Scopes, s) })
	}
	form.Set("decision", "allow")
	if p.Deny {
		form.Set("decision", "deny")
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, page.action.String(), strings.NewReader(form.Encode()))
	if err == nil {
		req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	return req, err
}

// A personTransport reaches the Network, and loopback redirect URIs.
type personTransport struct{ Person }

func (t personTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if !t.Company.routing.Load().hosts[hostname(r.URL.Host)] {
		r = r.Clone(r.Context())
		for name, values := range t.Header {
			for _, value := range values {
				r.Header.Add(name, value)
			}
		}
	}
	if isLoopback(r.URL) {
		return (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
	}
	return t.Company.network.transport.RoundTrip(r)
}

// A webPage is what a person sees of a page with at most one form.
type webPage struct {
	status      int
	url, action *url.URL
	fields      url.Values // as the form would send them untouched
	text        string
}

func open(browser *http.Client, req *http.Request) (*webPage, error) {
	resp, err := browser.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	root, err := html.Parse(io.LimitReader(resp.Body, 1<<20))
	if err != nil {
		return nil, err
	}
	page := &webPage{status: resp.StatusCode, url: resp.Request.URL, action: resp.Request.URL, fields: url.Values{}}
	var words []string
	for n := range root.Descendants() {
		attrs := map[string]string{}
		for _, a := range n.Attr {
			attrs[a.Key] = a.Val
		}
		_, checked := attrs["checked"]
		switch {
		case n.Type == html.TextNode && n.Parent.Data != "style" && n.Parent.Data != "title":
			words = append(words, strings.Fields(n.Data)...)
		case n.Type != html.ElementNode:
		case n.Data == "form":
			if page.action, err = page.url.Parse(attrs["action"]); err != nil {
				return nil, err
			}
		case n.Data == "input" && (checked || attrs["type"] != "radio" && attrs["type"] != "checkbox"):
			page.fields.Add(attrs["name"], attrs["value"])
		}
	}
	page.text = strings.Join(words[:min(len(words), 60)], " ")
	return page, nil
}
