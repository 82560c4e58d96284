package web

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/channel"
	"github.com/poppygo/poppy-go/internal/guard"
	"github.com/poppygo/poppy-go/internal/plaintext"
	"github.com/poppygo/poppy-go/poppy"
)

// A site holds the rules about a Company's pages that apply with or without a browser.
type site struct {
	session  channel.Session
	maxBytes int64
}

func (s site) domain() string { return s.session.Company().Domain }

// joinEndpoint is "" if the Company lists none.
func (s site) joinEndpoint() string {
	if web := s.session.Company().Web; web != nil {
		return web.BrowserSessionEndpoint
	}
	return ""
}

// locate resolves a URL or a path against the Company's home page.
func (s site) locate(reference string) (*url.URL, error) {
	domain := s.domain()
	// As people write it: shop.example/orders.
	if host, _, _ := strings.Cut(strings.TrimSpace(reference), "/"); guard.Within(host, domain) {
		reference = "https://" + strings.TrimSpace(reference)
	}
	u, err := resolve(&url.URL{Scheme: "https", Host: domain, Path: "/"}, reference)
	if err != nil {
		return nil, err
	}
	u.Fragment, u.RawFragment = "", ""
	return u, s.admit(u)
}

// admit returns nil if the agent may send a request of its own to u.
func (s site) admit(u *url.URL) error {
	if u.Scheme != "https" || u.User != nil || !guard.Within(u.Host, s.domain()) {
		shown := url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}
		return fmt.Errorf("%s is %w: it is not an HTTPS page on %s", plaintext.Quote(shown.String()), poppy.ErrNotListed, s.domain())
	}
	if samePlace(u, s.joinEndpoint()) {
		return fmt.Errorf("at %s, %w", s.domain(), ErrJoinPage)
	}
	return nil
}

func samePlace(u *url.URL, rawURL string) bool {
	other, err := guard.ParseHTTPS(rawURL)
	return err == nil && guard.Place(u) == guard.Place(other)
}

// isSignInPage reports whether u is the issuer's, whose pages are the User's
// alone to answer (§5.4).
func (s site) isSignInPage(u *url.URL) bool {
	issuer := s.session.Company().Issuer
	if issuer == nil {
		return false
	}
	if samePlace(u, issuer.AuthorizationEndpoint) || s.session.IsDevicePage(u) {
		return true
	}
	// The metadata names no other page, so the issuer's hosts count whole, unless they are the website's.
	host := guard.Authority(u)
	onHost := func(rawURL string) bool {
		own, err := guard.ParseHTTPS(rawURL)
		return err == nil && guard.Authority(own) == host
	}
	return host != s.domain() && host != "www."+s.domain() &&
		slices.ContainsFunc([]string{issuer.URL, issuer.AuthorizationEndpoint, issuer.DeviceAuthorizationEndpoint}, onHost)
}

// read turns a document into a Page that a caller may see.
func (s site) read(d *Document) (*Page, error) {
	u, err := url.Parse(d.URL)
	if err == nil && samePlace(u, s.joinEndpoint()) {
		return nil, fmt.Errorf("at %s, %w", s.domain(), ErrJoinPage)
	}
	page, err := readPage(d, s.maxBytes)
	if err != nil {
		return nil, fmt.Errorf("at %s, %w", s.domain(), err)
	}
	if s.isSignInPage(u) {
		for i, form := range page.Forms {
			form.source.step = Interaction
			for _, c := range form.source.controls {
				c.marked = true
			}
			page.Forms[i] = form.source.describe(form.Name)
		}
	}
	return page, nil
}
