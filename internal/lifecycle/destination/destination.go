// Package destination decides what a URL is to a Company, and so what a request
// to it may carry (§5.2). Sharing a host with a listed endpoint is not enough.
package destination

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/poppygo/poppy-go/internal/apidoc/routes"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// ErrNotListed means that a URL is neither listed by the Company nor on its domain.
var ErrNotListed = problem.New("not a destination of this Session", "not_listed", "That address, or one that it leads to, is not the company's.")

// A Kind says what a request carries.
type Kind int

const (
	// Public is a document, or where a page redirects to. It gets nothing of the Session.
	Public Kind = iota
	// Page gets the Session headers, and never a token.
	Page
	// Endpoint is a protocol endpoint. It gets the Session headers, and a token
	// unless NoToken says otherwise.
	Endpoint
	// Route is an operation of a listed OpenAPI description. It gets the same.
	Route
)

// A Destination is where a request goes.
type Destination struct {
	Kind    Kind
	Purpose guard.Purpose
	// NoToken keeps the access token from an Endpoint.
	NoToken bool
	// Resource is what the token is requested for, or "" for the default token.
	Resource string
	// Service, if set, is a URL whose own metadata decides Resource (§4.5).
	Service string
	// Listing is the URL by which poppy.json lists the endpoint, or a Route's description.
	Listing string
	// Effect is what a Route's description says that it may do.
	Effect routes.Effect
	// NoAction means that a request to an Endpoint does nothing in the User's name.
	NoAction bool
	// Unsure is why a Page may really be a Route: a description could not be read.
	Unsure error
}

// TakesToken reports whether a signed-in request carries a token.
func (d Destination) TakesToken() bool { return d.Kind >= Endpoint && !d.NoToken }

var (
	public = Destination{Kind: Public, Purpose: guard.Purpose{Name: "document", Section: "§3"}}
	page   = Destination{Kind: Page, Purpose: guard.Purpose{Name: "page", Section: "§5.2"}}
	api    = guard.Purpose{Name: "api", Section: "§7"}
)

// Find classifies a request. learned is an endpoint that a channel has found
// beyond poppy.json, or nil.
func (s *Site) Find(ctx context.Context, method string, u *url.URL, learned *Listed) (Destination, error) {
	if err := s.checkForm(u); err != nil {
		return Destination{}, err
	}
	host := guard.Authority(u)
	if !s.isDocument(host, u) {
		if learned != nil && learned.matches(host, u) {
			return learned.Destination, nil
		}
		for _, listed := range s.endpoints {
			if listed.matches(host, u) {
				return listed.Destination, nil
			}
		}
		route, listing, unsure := s.route(ctx, method, u)
		if listing != "" {
			return Destination{Kind: Route, Purpose: api, Service: route.Server, Listing: listing, Effect: route.Effect}, nil
		}
		if unsure != nil && (host != s.Company.Domain || ctx.Err() != nil) {
			return Destination{}, fmt.Errorf("cannot tell whether %s is an API of %s: %w", show(u), s.Company.Domain, unsure)
		}
		if unsure != nil {
			found, err := s.FindPage(u)
			found.Unsure = unsure
			return found, err
		}
	}
	found, err := s.FindPage(u)
	if err != nil {
		err = fmt.Errorf("%s %s is %w: %s lists no such endpoint or API operation, and it is not on that domain",
			plaintext.Line(method), show(u), ErrNotListed, s.Company.Domain)
	}
	return found, err
}

// FindPage classifies a request for a page, whatever else its URL may be.
func (s *Site) FindPage(u *url.URL) (Destination, error) {
	if err := s.checkForm(u); err != nil {
		return Destination{}, err
	}
	host := guard.Authority(u)
	switch {
	case host != s.Company.Domain:
		return Destination{}, fmt.Errorf("%s is %w: it is not on %s", show(u), ErrNotListed, s.Company.Domain)
	case s.isDocument(host, u) || strings.HasPrefix(u.Path, "/.well-known/"):
		return public, nil
	}
	return page, nil
}

// FindRedirect classifies the target of a redirect from a page or a document.
// A page's is signed anew while it stays on the domain, and otherwise followed
// with nothing of the Session or of what was sent (§5.2).
func (s *Site) FindRedirect(from Kind, method string, u *url.URL) (Destination, error) {
	if found, err := s.FindPage(u); err == nil && from == Page {
		return found, nil
	}
	if method != http.MethodGet && method != http.MethodHead {
		return Destination{}, fmt.Errorf("%s is %w: %s redirected a %s there", show(u), ErrNotListed, s.Company.Domain, plaintext.Line(method))
	}
	return public, nil
}

func (s *Site) checkForm(u *url.URL) error {
	switch {
	case u.Scheme != "https" || u.Host == "":
		return fmt.Errorf("%s is %w: %s is reached only by absolute HTTPS URLs", show(u), ErrNotListed, s.Company.Domain)
	case !routes.Plain(u):
		return fmt.Errorf("%s is %w: it has a user name, or a path that a server could read as another", show(u), ErrNotListed)
	}
	return nil
}

// Consequential reports whether a description that can be read marks a request so.
func (s *Site) Consequential(ctx context.Context, method string, u *url.URL) bool {
	route, _, _ := s.route(ctx, method, u)
	return route.Consequential
}

// Resource returns what the token for d is requested for.
func (s *Site) Resource(ctx context.Context, d Destination) (string, error) {
	if d.Service == "" {
		return d.Resource, nil
	}
	s.services.add(d.Service)
	return s.sites.Discovery.Resource(ctx, s.Company, d.Service)
}

// ForgetResource makes the next [Site.Resource] read the service's metadata again.
func (s *Site) ForgetResource(d Destination) {
	if d.Service != "" {
		s.sites.Discovery.ForgetResource(s.Company, d.Service)
	}
}

// show leaves out the query and the user name, which may be secret.
func show(u *url.URL) string {
	return plaintext.Quote((&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path, RawPath: u.RawPath}).String())
}
