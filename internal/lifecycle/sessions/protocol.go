package sessions

import (
	"context"
	"net/http"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// A Protocol is how one [View] authenticates: [Standard], or what [Drafts] gives,
// which is also a pipeline.Translator.
type Protocol interface {
	// Credential returns the token that a destination gets, if any, other than
	// rejected. A *session.RefusalError is handled as the destination's own would be.
	Credential(ctx context.Context, to destination.Destination, signedOut bool, rejected *grants.Credential) (*grants.Credential, error)
	// Sign gives one attempt its headers. credential may be nil.
	Sign(req *http.Request, credential *grants.Credential) error
	// Refusal is [session.ReadRefusal]. It may restate the body of a response that is none.
	Refusal(to destination.Destination, resp *http.Response) *session.RefusalError
}

// IssuerClient returns the User's client for an issuer, before a [TokenSession] adapts it.
func (s *Session) IssuerClient(company *discovery.Company) *signin.Client {
	return s.manager.issuer(s.user, s.folder, company)
}

// issuer returns a client whose cool-downs and activity are stored in folder.
func (m *Manager) issuer(user string, folder vault.Path, company *discovery.Company) *signin.Client {
	client := m.Issuer(user, company)
	client.HTTPClient.Transport = scoped(client.HTTPClient.Transport, folder)
	return client
}

// Scoped returns next, made to store cool-downs and activity in the Session's folder.
func (s *Session) Scoped(next http.RoundTripper) http.RoundTripper {
	return scoped(next, s.folder)
}

// scoped sends each request within the [vault.Scope] of a folder.
func scoped(next http.RoundTripper, folder vault.Path) http.RoundTripper {
	return guard.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		return next.RoundTrip(req.WithContext(vault.Bind(req.Context(), folder)))
	})
}
