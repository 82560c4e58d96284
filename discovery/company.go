package discovery

import (
	"encoding/json"
	"slices"
	"time"
)

// A Company is what discovery found at one domain, checked in both directions
// (§3). It is shared among callers: read it, and change nothing in it.
//
// Every URL in it is HTTPS. Names and descriptions are the Company's own words:
// discovery proves only the domain (§10.3).
type Company struct {
	// Name is the display name. Show Domain beside it.
	Name string
	// Domain is organization.domain in lower case, with its port unless that is
	// 443. After a redirect it differs from the domain that was asked for.
	Domain string
	// LogoURI is empty if the Company lists no logo at an HTTPS URL.
	LogoURI string
	// Identifier is the issuer, or https://{Domain} without one. It is the
	// audience of Session JWTs, and User IDs belong to it (§3.2).
	Identifier string

	// Version is the protocol version to speak here, and to send in
	// Poppy-Version. It is "1.0" at a Company whose document says "1.1" (§3.4).
	Version string
	// DocumentVersion and DocumentURL say which document was chosen.
	DocumentVersion, DocumentURL string
	// Document is the chosen document as UTF-8, unknown members included.
	Document json.RawMessage
	// Dialect is what read the document.
	Dialect Dialect
	// Traits are how Version differs from 1.0.
	Traits Traits

	// Issuer is the Company's OAuth server, or nil if it has none.
	Issuer *Issuer
	// SignInDisabled forbids starting a sign-in. Refresh tokens already held
	// still work (§3.2).
	SignInDisabled bool
	// Scopes holds every scope named by poppy.json, the resource metadata or
	// the issuer.
	Scopes map[string]Scope

	// Protocols are the ways to talk to the Company Agent, of any type.
	Protocols []Protocol
	// APIs are the listed APIs, of any type.
	APIs []API
	// Web is nil if the document does not list the website as a channel.
	Web *Web
	// TasksEndpoint is where a Session reads excluded tasks and skills (§9).
	TasksEndpoint string
	// Extensions has an entry for each version of each extension, sorted by name.
	Extensions []ExtensionEntry

	// Documents are the URLs of the discovery documents and metadata, which
	// never get a Session header (§5.2).
	Documents []string
	// ExpiresAt is when HTTP caching says that the first of those goes stale. A
	// [Cache] holds it between its floor and its ceiling.
	ExpiresAt time.Time

	requested string // the domain that was asked for
}

// Extension returns the Company's entry for that version of an extension.
func (c *Company) Extension(e Extension) (ExtensionEntry, bool) {
	i := slices.IndexFunc(c.Extensions, func(entry ExtensionEntry) bool { return entry.Extension == e })
	if i < 0 {
		return ExtensionEntry{}, false
	}
	return c.Extensions[i], true
}

// WebsiteOnly reports whether the Company offers nothing but its website: no API
// and no agent to talk to.
func (c *Company) WebsiteOnly() bool { return len(c.APIs) == 0 && len(c.Protocols) == 0 }

// Traits are the differences between protocol versions that are plain data.
// The zero value describes 1.0.
type Traits struct {
	// MayRefusePS384 means that only ES256 is sure to be accepted for client
	// assertions and delegations.
	MayRefusePS384 bool
	// NullKeepsContext means that null does not clear a conversation's context field.
	NullKeepsContext bool
	// WorkingIncludesBackground means that a conversation can stay "working"
	// long after a reply.
	WorkingIncludesBackground bool
	// BrowserNeedsNoScope means that any sign-in reaches a browser, and that there
	// is no scope poppy:browser-sign-in.
	BrowserNeedsNoScope bool
}

// A Scope is what a Company says about one OAuth scope (§4.7).
type Scope struct {
	// Description is empty unless poppy.json describes the scope.
	Description string
	// Hints is nil when the Company gives none. Treat such a scope as
	// irreversible and personal.
	Hints *ScopeHints
}

// ScopeHints are the Company's claims about what a scope allows. They approve nothing.
type ScopeHints struct {
	// Changes is ChangesIrreversible when the Company's value is missing or unknown.
	Changes Changes
	// PersonalData is true unless the Company says false.
	PersonalData bool
}

// Changes says what a scope can change.
type Changes string

// The values of [ScopeHints.Changes].
const (
	ChangesNone         Changes = "none"
	ChangesReversible   Changes = "reversible"
	ChangesIrreversible Changes = "irreversible"
)

// The types of [Protocol] and [API] that the specification defines.
const (
	TypePoppy   = "poppy"
	TypeOpenAPI = "openapi"
	TypeMCP     = "mcp"
)

// A Protocol is one entry of agent.protocols (§8.1).
type Protocol struct {
	// Type is TypePoppy, or a type defined elsewhere, such as "ucp".
	Type string
	// Endpoint is empty for an entry of another type that has no HTTPS endpoint.
	Endpoint string
	// Description says what the agent there helps with. Version 0.4 has none.
	Description string
	// Access is AccessSession unless the Company says AccessSignedIn.
	Access Access
}

// Access hints at whether to sign in before the first request (§3.2).
type Access string

// The values of [Protocol.Access].
const (
	AccessSession  Access = "session"
	AccessSignedIn Access = "signed_in"
)

// An API is one entry of apis (§7).
type API struct {
	// Type is TypeOpenAPI, TypeMCP, or a type defined elsewhere.
	Type string
	// URL is the OpenAPI description or the MCP endpoint, exactly as written.
	// It is empty for an entry of another type that has no HTTPS URL.
	URL string
	// Description says what the API is for.
	Description string
}

// Web describes the Company's website (§6).
type Web struct {
	// BrowserSessionEndpoint is where a browser joins a Session, if anywhere.
	BrowserSessionEndpoint string
	// Disabled asks agents not to use a browser on the site.
	Disabled bool
	// Unscoped means that a signed-in browser has the account's full access.
	Unscoped bool
}

// An Extension names one major version of an extension (§3.3).
type Extension struct{ Name, Version string }

// An ExtensionEntry is an extension that a Company lists.
type ExtensionEntry struct {
	Extension
	// Fields is the whole entry, a JSON object. Discovery does not vouch for
	// it: whoever uses a URL from it must check that it is HTTPS.
	Fields json.RawMessage
	// ListedVersion is set if the Company lists an earlier version, which is
	// translated to and from Version.
	ListedVersion string
}

// An Issuer is a Company's OAuth server, from its RFC 8414 metadata (§3.2).
type Issuer struct {
	// URL is the issuer identifier exactly as given, a final slash included.
	URL string
	// An endpoint that the issuer does not list is empty.
	AuthorizationEndpoint, TokenEndpoint, RevocationEndpoint string
	DeviceAuthorizationEndpoint, PushedAuthorizationEndpoint string
	// RequirePushedAuthorization means that Direct Sign-In needs PAR (RFC 9126).
	RequirePushedAuthorization bool
	// GrantTypes and Scopes serve all of the issuer's clients, so one that is
	// listed can still be refused.
	GrantTypes, Scopes []string
	// GrantScopes holds, by grant type, the only scopes that it can grant. A type
	// that is not there can grant any, as all can in 1.0.
	GrantScopes map[string][]string
	// AssertionAlgorithms and DPoPAlgorithms are those accepted for client
	// assertions and for DPoP proofs.
	AssertionAlgorithms, DPoPAlgorithms []string
	// ProtectedResources are the domains and services that the issuer vouches for.
	ProtectedResources []string
	// Metadata is the whole document as UTF-8, unknown members included.
	Metadata json.RawMessage
}
