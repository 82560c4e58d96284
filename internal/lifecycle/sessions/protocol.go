package sessions

import (
	"context"
	"net/http"
	"net/url"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/grants"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// A Version is a protocol version that a plugin adds. Everything outside it goes
// on speaking 1.0.
type Version interface {
	// Identity is the agent as that version's Companies know it. Sign-ins belong
	// to its client ID.
	Identity() *session.Identity
	// Issuer adapts a client for the issuer, for use outside any Session.
	Issuer(client *signin.Client)
	// Open returns how to speak in v, which is complete but for its Protocol.
	Open(ctx context.Context, v *View) (Protocol, error)
}

// A Protocol is how one [View] authenticates. It is chosen when the View is made:
// [Standard], or what a [Version] gives. It may also be a [BrowserJoiner], a
// pipeline.Translator and a hook.Confirmer.
type Protocol interface {
	// Resource returns what the token for a destination is requested for.
	Resource(ctx context.Context, to destination.Destination) (string, error)
	// Credential returns the token that a destination gets, if any, other than
	// rejected. A *session.RefusalError is mended as the destination's own would be.
	Credential(ctx context.Context, to destination.Destination, signedOut bool, rejected *grants.Credential) (*grants.Credential, error)
	// Sign gives one attempt its headers. credential may be nil.
	Sign(req *http.Request, credential *grants.Credential) error
	// Refusal is [session.ReadRefusal]. It may restate the body of a response that is none.
	Refusal(to destination.Destination, resp *http.Response) *session.RefusalError
	// Issuer adapts a client for the issuer, for use in the Session.
	Issuer(client *signin.Client)
	// TokenOwner is that of [grants.Issuer].
	TokenOwner() string
	// Secrets returns the tokens that it holds beside the account's.
	Secrets() []session.Secret
}

// A BrowserJoiner joins a browser by one form that the agent writes, in place of
// the three steps of §6. The browser is then signed in whenever the Session is.
type BrowserJoiner interface {
	// JoinForm returns the fields to post to the join endpoint. They are secret.
	JoinForm(ctx context.Context) (url.Values, error)
}

// Resource returns what the token for a destination is requested for.
func (v *View) Resource(ctx context.Context, to destination.Destination) (string, error) {
	return v.Protocol.Resource(ctx, to)
}

// IssuerClient returns the User's client for an issuer, before a [Protocol] adapts it.
func (s *Session) IssuerClient(company *discovery.Company) *signin.Client {
	return s.manager.issuer(s.user, s.folder, company)
}

// issuer returns a client whose cool-downs and activity are stored in folder.
func (m *Manager) issuer(user string, folder vault.Path, company *discovery.Company) *signin.Client {
	client := m.Issuer(user, company)
	client.HTTPClient.Transport = scopedTransport{client.HTTPClient.Transport, folder}
	return client
}

// Scoped returns next, made to store cool-downs and activity in the Session's folder.
func (s *Session) Scoped(next http.RoundTripper) http.RoundTripper {
	return scopedTransport{next, s.folder}
}

// A scopedTransport sends each request within the [vault.Scope] of a folder.
type scopedTransport struct {
	next   http.RoundTripper
	folder vault.Path
}

func (t scopedTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.next.RoundTrip(req.WithContext(vault.Bind(req.Context(), t.folder)))
}

// Issuer implements [grants.Issuer].
func (v *View) Issuer() *signin.Client {
	client := v.session.IssuerClient(v.Company)
	v.Protocol.Issuer(client)
	return client
}

// TokenOwner implements [grants.Issuer].
func (v *View) TokenOwner() string { return v.Protocol.TokenOwner() }

// otherClientID returns the client ID by which company knows the agent, or "" for
// the agent's own.
func (m *Manager) otherClientID(company *discovery.Company) string {
	if version := m.Versions[company.Version]; version != nil && version.Identity().ClientID() != m.Identity.ClientID() {
		return version.Identity().ClientID()
	}
	return ""
}

// vetted returns company if Vet passes it. The copy that Vet refuses may only be
// older than another instance's, so a fresh one gets its turn.
func (m *Manager) vetted(ctx context.Context, company *discovery.Company) (*discovery.Company, error) {
	if m.Vet == nil {
		return company, nil
	}
	shared, err := m.Vault.Shared(ctx)
	if err != nil {
		return nil, err
	}
	if err = m.Vet(ctx, shared, company); err == nil {
		return company, nil
	}
	fresh, refreshErr := m.Sites.Discovery.Refresh(ctx, company)
	if refreshErr != nil || fresh.Version == company.Version {
		return nil, err
	}
	return fresh, m.Vet(ctx, shared, fresh)
}
