package session

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/guard"
)

const (
	defaultRedirectURI = "http://127.0.0.1/callback"

	codeGrant     = "authorization_code"
	refreshGrant  = "refresh_token"
	deviceGrant   = "urn:ietf:params:oauth:grant-type:device_code"
	mediatedGrant = "https://personalagentprotocol.org/grant/mediated-sign-in"
)

// clientMetadata is the document of §4.1, and the members that stock issuers
// need besides. They take a missing grant_types to mean authorization_code
// alone, and let a loopback port vary only for a native application.
type clientMetadata struct {
	ClientID        string   `json:"client_id"`
	Name            string   `json:"client_name"`
	LogoURI         string   `json:"logo_uri,omitempty"`
	JWKSURI         string   `json:"jwks_uri"`
	RedirectURIs    []string `json:"redirect_uris"`
	ApplicationType string   `json:"application_type"`
	GrantTypes      []string `json:"grant_types"`
	ResponseTypes   []string `json:"response_types"`
	AuthMethod      string   `json:"token_endpoint_auth_method"`
}

func newClientMetadata(config IdentityConfig) (clientMetadata, error) {
	m := clientMetadata{
		ClientID:        strings.TrimSpace(config.ClientID),
		LogoURI:         strings.TrimSpace(config.LogoURI),
		ApplicationType: "web",
		ResponseTypes:   []string{},
		AuthMethod:      "private_key_jwt",
	}
	home, err := parseClientID(m.ClientID)
	if err != nil {
		return m, err
	}
	m.Name = orDefault(config.Name, home.Hostname())

	if m.LogoURI != "" {
		if _, err := parseOwnURL("LogoURI", m.LogoURI); err != nil {
			return m, err
		}
	}

	m.JWKSURI = orDefault(config.JWKSURI, home.ResolveReference(&url.URL{Path: "jwks.json"}).String())
	if err := checkOnHost("JWKSURI", m.JWKSURI, home); err != nil {
		return m, err
	}
	if m.JWKSURI == m.ClientID {
		return m, fmt.Errorf("ClientID and JWKSURI are both %q: they are two documents, so give each its own URL", m.ClientID)
	}

	m.RedirectURIs = tidy(config.RedirectURIs)
	if len(m.RedirectURIs) == 0 {
		m.RedirectURIs = []string{defaultRedirectURI}
	}
	for _, uri := range m.RedirectURIs {
		loopback, err := checkRedirectURI(uri, home)
		if err != nil {
			return m, err
		}
		if loopback {
			m.ApplicationType = "native"
		}
	}

	m.GrantTypes = tidy(config.GrantTypes)
	if len(m.GrantTypes) == 0 {
		m.GrantTypes = []string{codeGrant, refreshGrant, deviceGrant, mediatedGrant}
	}
	if !slices.Contains(m.GrantTypes, refreshGrant) {
		return m, errors.New("GrantTypes lacks refresh_token, which every sign-in relies on: add it")
	}
	if slices.Contains(m.GrantTypes, codeGrant) {
		m.ResponseTypes = []string{"code"}
	}
	return m, nil
}

// tidy returns list without surrounding space, blanks or repeats, as when it
// was split from an environment variable.
func tidy(list []string) []string {
	var kept []string
	for _, item := range list {
		item = strings.TrimSpace(item)
		if item != "" && !slices.Contains(kept, item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func parseClientID(raw string) (*url.URL, error) {
	const example = "such as https://agent.example/agent.json"
	if raw == "" {
		return nil, errors.New("ClientID is empty: give the URL that will serve the agent's metadata, " + example)
	}
	u, err := parseOwnURL("ClientID", raw)
	if err != nil {
		return nil, err
	}
	if u.Path == "" {
		return nil, fmt.Errorf("ClientID %q has no path: give the metadata document's own URL, %s", raw, example)
	}
	for segment := range strings.SplitSeq(u.Path, "/") {
		if segment == "." || segment == ".." {
			return nil, fmt.Errorf("ClientID %q has a %q in its path: write the path without it", raw, segment)
		}
	}
	return u, nil
}

// parseOwnURL parses a URL that the agent publishes, which must be HTTPS (§3).
func parseOwnURL(field, raw string) (*url.URL, error) {
	u, err := parsePublished(field, raw)
	if err == nil && u.Scheme != "https" {
		return nil, fmt.Errorf("%s %q is not an HTTPS URL", field, raw)
	}
	return u, err
}

func parsePublished(field, raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s is not a URL: %w", field, errors.Unwrap(err))
	case u.User != nil:
		return nil, fmt.Errorf("%s has a user name or password in it, and would be published: remove them", field)
	case u.Scheme == "" || u.Hostname() == "":
		return nil, fmt.Errorf("%s %q is not an absolute HTTPS URL", field, raw)
	case strings.Contains(raw, "#"):
		return nil, fmt.Errorf("%s %q has a fragment: remove it", field, raw)
	case !visibleASCII(raw):
		// Companies compare these URLs as strings, so there must be one spelling.
		return nil, fmt.Errorf("%s %q has a space or a character outside ASCII: percent-encode its path, and write its host in the xn-- form", field, raw)
	}
	return u, nil
}

func checkOnHost(field, raw string, home *url.URL) error {
	u, err := parseOwnURL(field, raw)
	if err == nil && !strings.EqualFold(u.Hostname(), home.Hostname()) {
		return fmt.Errorf("%s %q is not on %s, the host of ClientID (§4.1)", field, raw, home.Hostname())
	}
	return err
}

// checkRedirectURI reports whether raw is a loopback URI (RFC 8252 §7.3), and
// fails unless it is that or on the agent's own host.
func checkRedirectURI(raw string, home *url.URL) (loopback bool, err error) {
	const field = "the redirect URI"
	u, err := parsePublished(field, raw)
	if err != nil {
		return false, err
	}
	if guard.IsLoopbackRedirect(u) {
		return true, nil
	}
	if u.Scheme == "http" && strings.EqualFold(u.Hostname(), "localhost") {
		return false, fmt.Errorf("%s %q names localhost: write 127.0.0.1 or [::1] (RFC 8252 §7.3)", field, raw)
	}
	return false, checkOnHost(field, raw, home)
}

// visibleASCII reports whether s has no space, control character or byte
// outside ASCII.
func visibleASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' })
}
