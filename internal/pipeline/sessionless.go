package pipeline

import (
	"net/http"

	"github.com/poppygo/poppy-go/internal/activity"
	"github.com/poppygo/poppy-go/internal/guard"
	"github.com/poppygo/poppy-go/internal/purpose"
	"github.com/poppygo/poppy-go/session"
)

// DocumentClient returns a client for public documents, which are fetched for
// all Users at once. Each request's context names its Company.
func (p *Path) DocumentClient(network *guard.Network, why purpose.Info) *http.Client {
	return guard.Client(&http.Client{Transport: documentTransport{p, network, why}})
}

type documentTransport struct {
	path    *Path
	network *guard.Network
	purpose purpose.Info
}

func (t documentTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.path.Observer.RoundTrip(t.network, req, activity.About{Company: guard.CompanyOf(req.Context()), Purpose: t.purpose})
}

// IssuerClient returns the client for one User's requests to a Company's issuer.
func (p *Path) IssuerClient(network *guard.Network, user, company string) *http.Client {
	about := activity.About{User: user, Company: company, Purpose: purpose.Info{Name: "sign-in", Section: "§4"}}
	return guard.Client(&http.Client{Transport: issuerTransport{p, network.For(company), about}})
}

type issuerTransport struct {
	path  *Path
	next  http.RoundTripper
	about activity.About
}

// RoundTrip keeps the issuer's cool-down apart from the APIs', which a valid
// token can go on using. It never waits: the request's assertion is signed.
func (t issuerTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	server := "issuer of " + t.about.Company
	if wait := t.path.cooldowns.Remaining(server, t.about.User); wait > 0 {
		if req.Body != nil {
			_ = req.Body.Close()
		}
		return nil, &session.RateLimitError{Company: t.about.Company, RetryAfter: wait}
	}
	resp, err := t.path.Observer.RoundTrip(t.next, req, t.about)
	if err == nil {
		t.path.cooldowns.Note(server, t.about.User, resp)
	}
	return resp, err
}
