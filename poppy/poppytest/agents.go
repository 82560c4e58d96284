package poppytest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
)

// agentCacheTime is how long an agent's documents are used without fetching them again.
const agentCacheTime = 5 * time.Minute

// An agent is an agent's client metadata and keys. It does not change.
type agent struct {
	ClientID        string   `json:"client_id"`
	Name            string   `json:"client_name"`
	JWKSURI         string   `json:"jwks_uri"`
	RedirectURIs    []string `json:"redirect_uris"`
	AuthMethod      string   `json:"token_endpoint_auth_method"`
	GrantTypes      []string `json:"grant_types"`
	ApplicationType string   `json:"application_type"`
	// Extensions are read before version 0.4.
	Extensions map[string]struct{ Version string } `json:"extensions"`

	metadata    json.RawMessage
	keys        jose.JSONWebKeySet
	thumbprints []string
	fetched     time.Time
}

var errNoSuchHost = errors.New("nothing serves")

// An agentError is a fault in an agent's documents, rather than in its request.
type agentError struct {
	rule Rule
	error
}

// AddAgent makes an agent known to every Company on the Network. They get its
// client metadata and keys from h, again after five minutes or on meeting an
// unknown key. h also serves the client ID's host on the Network, so that a
// browser can return to it.
func (c *Company) AddAgent(clientID string, h http.Handler) {
	n := c.network
	n.mu.Lock()
	n.agents[clientID] = h
	if u, err := url.Parse(clientID); err == nil {
		n.hosts[hostname(u.Host)] = h
	}
	companies := n.companies
	n.mu.Unlock()
	for _, other := range companies {
		other.mu.Lock()
		delete(other.agents, clientID)
		other.mu.Unlock()
	}
}

// AddAgentDocuments is [Company.AddAgent] for an agent's client metadata and
// JWKS, as JSON.
func (c *Company) AddAgentDocuments(metadata, jwks []byte) error {
	var a agent
	if err := json.Unmarshal(metadata, &a); err != nil {
		return fmt.Errorf("poppytest: reading the client metadata: %w", err)
	}
	if a.ClientID == "" || a.JWKSURI == "" {
		return fmt.Errorf("poppytest: the client metadata of %q needs a client_id and a jwks_uri", a.ClientID)
	}
	documents := map[string][]byte{a.ClientID: slices.Clone(metadata), a.JWKSURI: slices.Clone(jwks)}
	c.AddAgent(a.ClientID, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data, ok := documents["https://"+r.Host+r.URL.RequestURI()]
		if !ok {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(data)
	}))
	return nil
}

// agent returns an agent's documents, fetching them if they are old or lack the key kid.
func (x *exchange) agent(clientID, kid string) (*agent, error) {
	c := x.co
	c.mu.Lock()
	a := c.agents[clientID]
	c.mu.Unlock()
	if a != nil && time.Since(a.fetched) < agentCacheTime && (kid == "" || len(a.keys.Key(kid)) > 0) {
		return a, nil
	}
	a, err := x.fetchAgent(clientID)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	c.agents[clientID] = a
	c.mu.Unlock()
	return a, nil
}

// verifyByAgent checks that a key at the jwks_uri of t's iss signed it.
func (x *exchange) verifyByAgent(t *jwt) (*agent, error) {
	a, err := x.agent(t.Issuer, t.header.KeyID)
	if err != nil {
		return nil, err
	}
	keys := a.keys.Key(t.header.KeyID)
	if len(keys) == 0 {
		return nil, fmt.Errorf("has the kid %q, which is not at the jwks_uri", t.header.KeyID)
	}
	if alg := keys[0].Algorithm; alg != "" && alg != t.header.Algorithm {
		return nil, fmt.Errorf("is signed with %s by a key that is published for %s", t.header.Algorithm, alg)
	}
	return a, t.verify(&keys[0])
}

func (x *exchange) fetchAgent(clientID string) (*agent, error) {
	bad := func(format string, args ...any) error {
		return &agentError{BadClientMetadata, fmt.Errorf("names an agent whose "+format, args...)}
	}
	id, err := url.Parse(clientID)
	if err != nil || id.Scheme != "https" || id.Host == "" {
		return nil, bad("client ID %q is not an HTTPS URL", clientID)
	}
	a := &agent{fetched: time.Now()}
	if a.metadata, err = x.fetchFromAgent(clientID, id); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(a.metadata, a); err != nil {
		return nil, bad("client metadata is malformed: %w", err)
	}
	jwks, err := url.Parse(a.JWKSURI)
	switch {
	case a.ClientID != clientID:
		return nil, bad("client metadata has the client_id %q, not %q", a.ClientID, clientID)
	case a.AuthMethod != "private_key_jwt":
		return nil, bad("token_endpoint_auth_method is %q", a.AuthMethod)
	case err != nil || !onDomain(jwks, id):
		return nil, bad("jwks_uri %q is not HTTPS on the client ID's domain", a.JWKSURI)
	}
	for _, raw := range a.RedirectURIs {
		if u, err := url.Parse(raw); err != nil || !onDomain(u, id) && !isLoopback(u) {
			return nil, bad("redirect URI %q is neither HTTPS on the client ID's domain nor loopback", raw)
		}
	}

	data, err := x.fetchFromAgent(clientID, jwks)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &a.keys); err != nil {
		return nil, bad("JWKS is malformed: %w", err)
	}
	for _, key := range a.keys.Keys {
		if !key.IsPublic() {
			return nil, bad("JWKS holds the private key %q", key.KeyID)
		}
		a.thumbprints = append(a.thumbprints, thumbprint(&key))
	}
	return a, nil
}

// fetchFromAgent gets one of an agent's documents, following no redirect (§5.3).
func (x *exchange) fetchFromAgent(clientID string, u *url.URL) ([]byte, error) {
	unknown := func(err error) error {
		return &agentError{UnknownAgent, fmt.Errorf("names the agent %s: %w", clientID, err)}
	}
	n := x.co.network
	n.mu.RLock()
	h := n.agents[clientID]
	if id, err := url.Parse(clientID); h == nil || err != nil || id.Host != u.Host {
		h = n.hosts[hostname(u.Host)]
	}
	n.mu.RUnlock()

	// An agent that hangs up on its own request is not thereby at fault.
	ctx, cancel := context.WithTimeout(x.co.ctx, 10*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), http.NoBody)
	if err != nil {
		return nil, unknown(err)
	}
	var resp *http.Response
	switch {
	case h != nil:
		recorder := httptest.NewRecorder()
		h.ServeHTTP(recorder, httptest.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil))
		resp = recorder.Result()
	case x.opts.AgentClient != nil:
		client := *x.opts.AgentClient
		client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		if resp, err = client.Do(req); err != nil {
			return nil, unknown(err)
		}
	default:
		return nil, unknown(fmt.Errorf("%w %s; call Company.AddAgent", errNoSuchHost, u.Host))
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, unknown(fmt.Errorf("%s answered %d", u, resp.StatusCode))
	}
	data, err := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	if err != nil {
		return nil, unknown(err)
	}
	return data, nil
}

func onDomain(u, clientID *url.URL) bool {
	host, domain := hostname(u.Host), hostname(clientID.Host)
	return u.Scheme == "https" && (host == domain || strings.HasSuffix(host, "."+domain))
}

// isLoopback reports whether u is a loopback redirect URI (RFC 8252 §7.3).
func isLoopback(u *url.URL) bool {
	return u.Scheme == "http" && net.ParseIP(u.Hostname()).IsLoopback()
}
