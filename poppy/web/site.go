package web

import (
	"context"
	"net/url"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy"
)

// A site holds the rules about a Company's pages that apply with or without a browser.
type site struct {
	session  *poppy.Session
	maxBytes int64
	// jar is set during a step of a Tab.
	jar *tabJar
}

func (s site) domain() string { return s.session.Company().Domain }

// joinEndpoint is "" if the Company lists none.
func (s site) joinEndpoint() string {
	if web := s.session.Company().Web; web != nil {
		return web.BrowserSessionEndpoint
	}
	return ""
}

// absolute resolves a URL or a path against the Company's home page.
func (s site) absolute(reference string) (*url.URL, error) {
	domain := s.domain()
	// As people write it: shop.example/orders.
	if host, _, _ := strings.Cut(strings.TrimSpace(reference), "/"); guard.Within(host, domain) {
		reference = "https://" + strings.TrimSpace(reference)
	}
	return resolve(&url.URL{Scheme: "https", Host: domain, Path: "/"}, reference)
}

// locate is absolute for a page that the agent is to request.
func (s site) locate(reference string) (*url.URL, error) {
	u, err := s.absolute(reference)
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
		return problem.Errorf(s.domain(), "%s is %w: it is not an HTTPS page on %s", plaintext.Quote(shown.String()), poppy.ErrNotListed, s.domain())
	}
	if samePlace(u, s.joinEndpoint()) {
		return problem.Errorf(s.domain(), "at %s, %w", s.domain(), ErrJoinPage)
	}
	return nil
}

func samePlace(u *url.URL, rawURL string) bool {
	other, err := guard.ParseHTTPS(rawURL)
	return err == nil && guard.Place(u) == guard.Place(other)
}

// read turns a document into a Page that a caller may see.
func (s site) read(ctx context.Context, d *Document) (*Page, error) {
	u, err := url.Parse(d.URL)
	if err == nil && samePlace(u, s.joinEndpoint()) {
		return nil, problem.Errorf(s.domain(), "at %s, %w", s.domain(), ErrJoinPage)
	}
	page, err := readPage(d, s.maxBytes)
	if err != nil {
		return nil, problem.Errorf(s.domain(), "at %s, %w", s.domain(), err)
	}
	s.markSignInForms(ctx, u, page)
	if s.jar != nil {
		s.keepPage(ctx, page)
	}
	return page, nil
}
