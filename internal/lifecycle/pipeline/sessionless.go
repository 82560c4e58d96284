package pipeline

import (
	"net/http"
	"net/url"

	"github.com/poppygo/poppy-go/internal/lifecycle/activity"
	"github.com/poppygo/poppy-go/internal/lifecycle/cooldown"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/session"
)

// DocumentClient returns a client for public documents, which are fetched for
// all Users at once. Each request's context names its Company.
func (p *Path) DocumentClient(network *guard.Network, why guard.Purpose) *http.Client {
	return guardedClient(func(req *http.Request) (*http.Response, error) {
		return p.Observer.RoundTrip(prepared(network, p.identifyIfAdmitted), req, activity.About{Company: guard.CompanyOf(req.Context()), Purpose: why})
	})
}

// PacedDocumentClient is [Path.DocumentClient] for a caller that does not itself
// remember a Retry-After (§5.6). It never waits, since the wait would be all Users'.
func (p *Path) PacedDocumentClient(network *guard.Network, why guard.Purpose) *http.Client {
	return guardedClient(func(req *http.Request) (*http.Response, error) {
		about := activity.About{Company: guard.CompanyOf(req.Context()), Purpose: why}
		server := cooldown.Server{Company: about.Company, Part: "documents at " + guard.Authority(req.URL)}
		return p.sendUnlessCooling(prepared(network, p.identifyIfAdmitted), req, server, about)
	})
}

// IssuerClient returns the client for one User's requests to a Company's issuer.
// It keeps the issuer's cool-down apart from the APIs', which a valid token can go
// on using. It never waits: the request's assertion is signed.
func (p *Path) IssuerClient(network *guard.Network, user string, party guard.Party) *http.Client {
	company := party.Domain
	about := activity.About{User: user, Company: company, Purpose: guard.Purpose{Name: "sign-in", Section: "§4"}}
	next := prepared(network.ForParty(party), p.identify)
	return guardedClient(func(req *http.Request) (*http.Response, error) {
		return p.sendUnlessCooling(next, req, cooldown.Server{Company: company, Part: cooldown.Issuer}, about)
	})
}

// prepared sends through next what prepare makes of each request.
func prepared(next http.RoundTripper, prepare func(*http.Request) (*http.Request, error)) http.RoundTripper {
	return guard.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		req, err := prepare(req)
		if err != nil {
			return nil, err
		}
		return next.RoundTrip(req)
	})
}

func guardedClient(send guard.RoundTripFunc) *http.Client {
	return guard.Client(&http.Client{Transport: send})
}

func (p *Path) sendUnlessCooling(next http.RoundTripper, req *http.Request, server cooldown.Server, about activity.About) (*http.Response, error) {
	if wait := p.Cooldowns.Remaining(server, about.User); wait > 0 {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, &session.RateLimitError{Company: about.Company, RetryAfter: wait}
	}
	resp, err := p.Observer.RoundTrip(next, req, about)
	if err == nil {
		p.Cooldowns.Note(req.Context(), server, about.User, resp)
	}
	return resp, err
}

// BrowserTransport returns the transport for one User's browser at a Company.
func (p *Path) BrowserTransport(network *guard.Network, user string, party guard.Party) http.RoundTripper {
	company := party.Domain
	about := activity.About{User: user, Company: company, Purpose: guard.Purpose{Name: "browsing", Section: "§6"}}
	next := prepared(network.ForParty(party), func(req *http.Request) (*http.Request, error) {
		// A page can load from a Company that is blocked.
		return req.WithContext(guard.WithRecipient(req.Context(), guard.Authority(req.URL))), nil
	})
	return guard.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := p.sendUnlessCooling(next, p.identifyBrowser(req, company), pageServer(company, req.URL), about)
		if err == nil {
			bounded.Within(resp, p.ResponseTimeout)
		}
		return resp, err
	})
}

// pageServer names the cool-down that a page's request falls under: the Company's
// on its own domain (§5.6). Any other host that a page leads to cools down alone.
func pageServer(company string, u *url.URL) cooldown.Server {
	if host := guard.Authority(u); host != company {
		return cooldown.Server{Company: company, Part: "pages at " + host}
	}
	return cooldown.Server{Company: company, Part: cooldown.Own}
}
