package sessions

import (
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// Drafts is all that an Agent holds of package drafts. It is nil without that plugin.
// Everything outside it goes on speaking 1.0.
type Drafts interface {
	Dialects() []discovery.Dialect
	// Declare adds extensions to the agent's metadata, where the drafts look for them.
	Declare(metadata []byte, extensions []discovery.Extension) []byte
	// Vet can refuse a Company's version. shared is the folder for all Users.
	Vet(ctx context.Context, shared vault.Path, company *discovery.Company) error
	// SecondIdentity is the agent as 0.1 and 0.2 know it. Their sign-ins belong to it.
	SecondIdentity() *session.Identity
	// HasSessionTokens reports whether the Company speaks one of those two.
	HasSessionTokens(company *discovery.Company) bool
	// AdaptIssuer makes a client speak them, outside any Session.
	AdaptIssuer(client *signin.Client)
	// Open sets the Protocol and Tokens of v, if its Company speaks a draft.
	Open(ctx context.Context, v *View) error
}

// A TokenSession is a Session's extra behaviour in 0.1 and 0.2. There the Company names it,
// and it is signed in or out as a whole, together with the browsers that have joined it.
type TokenSession interface {
	// Resource returns what the token for a destination is requested for.
	Resource(to destination.Destination) string
	// AdaptIssuer makes a client speak in the Session.
	AdaptIssuer(client *signin.Client)
	// Secrets returns the signed-out tokens.
	Secrets() []session.Secret
	// JoinForm returns the secret fields that join a browser, in place of the steps of §6.
	JoinForm(ctx context.Context) (url.Values, error)
	// Confirm sends an approval in a call of its own, and answers as the channel's sender would.
	Confirm(ctx context.Context, client func(*destination.Listed) *http.Client, channel string, a *operations.Approval) (operations.Reply, error)
}

// secondClientID returns the client ID by which company knows the agent, or "" for its own.
func (m *Manager) secondClientID(company *discovery.Company) string {
	if m.Drafts == nil || !m.Drafts.HasSessionTokens(company) {
		return ""
	}
	return m.Drafts.SecondIdentity().ClientID()
}

// speakAs adapts client to its Company's version, under the client ID that a
// sign-in was made with: the Company may have changed its version since.
func (m *Manager) speakAs(client *signin.Client, clientID string) error {
	if m.secondClientID(client.Company) != "" {
		m.Drafts.AdaptIssuer(client)
	}
	if clientID == "" {
		return nil
	}
	if m.Drafts == nil || m.Drafts.SecondIdentity().ClientID() != clientID {
		return fmt.Errorf("they were issued to the client ID %s, which none of Config.Plugins provides", clientID)
	}
	client.Identity = m.Drafts.SecondIdentity()
	return nil
}

// vetted returns company if Vet passes it. The copy that Vet refuses may only be
// older than another instance's, so a fresh copy is tried too.
func (m *Manager) vetted(ctx context.Context, company *discovery.Company) (*discovery.Company, error) {
	if m.Drafts == nil {
		return company, nil
	}
	shared, err := m.Vault.Shared(ctx)
	if err != nil {
		return nil, err
	}
	err = m.Drafts.Vet(ctx, shared, company)
	if err == nil {
		return company, nil
	}
	fresh, refreshErr := m.Sites.Discovery.Refresh(ctx, company)
	if refreshErr != nil || fresh.Version == company.Version {
		return nil, err
	}
	return fresh, m.Drafts.Vet(ctx, shared, fresh)
}

// Resource returns what the token for a destination is requested for.
func (v *View) Resource(ctx context.Context, to destination.Destination) (string, error) {
	if v.Tokens != nil {
		return v.Tokens.Resource(to), nil
	}
	return v.Site.Resource(ctx, to)
}

// Issuer implements [grants.Issuer].
func (v *View) Issuer() *signin.Client {
	client := v.session.IssuerClient(v.Company)
	if v.Tokens != nil {
		v.Tokens.AdaptIssuer(client)
	}
	return client
}

// TokenOwner implements [grants.Issuer].
func (v *View) TokenOwner() string {
	if v.Tokens == nil {
		return ""
	}
	return v.SID
}
