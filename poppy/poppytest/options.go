package poppytest

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// Options describe a Company. The zero value is a Poppy 1.0 shop on loopback
// that offers every kind of sign-in.
type Options struct {
	// Name is the organization's name. The default is "Kettle Shop".
	Name string
	// Domain is the organization's domain. The default is "shop.example".
	Domain string
	// APIURL is the API's server URL. The default is https://api.{Domain}/v1.
	APIURL string

	// InMemory, HTTP1 and Addr are those of [NetworkOptions], for the Company's
	// own Network. They are unused when Network is set.
	InMemory bool
	HTTP1    bool
	Addr     string
	// Network is a Network to join. The default is a new one, which closes with
	// the Company.
	Network *Network

	// Version is the protocol version of poppy.json: "1.0" (the default), "0.4",
	// the drafts "0.3", "0.2" and "0.1", or any other, such as "1.1", which is served
	// by the rules of 1.0.
	Version string
	// SupportedVersions are further versions, each with a document of its own.
	// "0.1" and "0.2" can only be served alone.
	SupportedVersions []string
	// EditDocument changes poppy.json, of any version, before it is served.
	EditDocument func(document map[string]any)

	// NoIssuer makes a Company without an issuer, where no one can sign in.
	NoIssuer bool
	// Issuer says how the OAuth issuer behaves.
	Issuer IssuerOptions
	// Accounts are the customers' accounts. The default is [Alice] and [Bob].
	Accounts []Account
	// Scopes are further scopes and their descriptions.
	Scopes map[string]string

	// NoAPI leaves the OpenAPI API out.
	NoAPI bool
	// APIResource gives the API resource metadata of its own, so that it takes
	// only tokens that were requested for it (§4.5).
	APIResource bool

	// MCP, Conversations, Tasks, Website and UCP describe the other channels.
	MCP           MCPOptions
	Conversations ConversationOptions
	Tasks         TasksOptions
	Website       WebsiteOptions
	UCP           UCPOptions

	// NoOperations leaves the Operations extension out of poppy.json. Actions
	// are then performed at once, as they are for an agent that does not declare it.
	NoOperations bool
	// RequireOperations refuses an action with extension_required unless the
	// agent declares Operations.
	RequireOperations bool
	// OperationLifetime is how long a revision can be approved. The default is 15 minutes.
	OperationLifetime time.Duration

	// AgentClient fetches the documents of agents that were never added. By
	// default such agents are refused, and nothing is fetched.
	AgentClient *http.Client

	// MaxLog is how many of the latest requests, approvals, performed actions
	// and secrets are kept. The default is 10,000; a negative number keeps none.
	MaxLog int
	// OnViolation, OnRequest and OnPerformed are called, possibly at the same
	// time, with each violation, answered request and performed action.
	OnViolation func(Violation)
	OnRequest   func(Request)
	OnPerformed func(Performed)
}

// IssuerOptions describe a Company's OAuth issuer.
type IssuerOptions struct {
	// URL is the issuer identifier, which can have a path or a final slash. The
	// default is https://id.{Domain}.
	URL string
	// Disabled sets auth.disabled: no sign-in starts, but refresh tokens still work.
	Disabled bool
	// NoDirect, NoDevice and NoMediated each leave out a kind of sign-in.
	NoDirect, NoDevice, NoMediated bool
	// RefuseAgents answers every agent with invalid_client. Signed-out use still works.
	RefuseAgents bool

	// PAR says whether authorization requests are pushed. The default is PAROffered.
	PAR PARMode
	// DPoP says whether tokens are bound to a key. The default is DPoPOffered.
	DPoP DPoPMode
	// BearerTokens issues Bearer access tokens even after a DPoP proof.
	BearerTokens bool
	// NoRotation keeps a refresh token for good. By default each refresh
	// replaces it, and using a replaced one revokes the grant.
	NoRotation bool
	// TokenLifetime is how long an access token lasts. The default is 15 minutes.
	TokenLifetime time.Duration
	// DeviceInterval is the time between polls of a Device Sign-In, in whole
	// seconds. The default is one second.
	DeviceInterval time.Duration

	// NeedOfflineAccess lists the scope offline_access, and issues no refresh
	// token unless it is requested.
	NeedOfflineAccess bool
	// StrictClientMetadata allows only the grant_types of the agent's metadata,
	// and lets a loopback port vary only if its application_type is "native".
	StrictClientMetadata bool
	// AssertionAlgorithms are accepted for client assertions. The default is
	// ES256 and PS384.
	AssertionAlgorithms []string
	// OneResource limits a sign-in that names no resource to the default token.
	// Any other service then gets invalid_target.
	OneResource bool
	// NeedResource is OneResource, but answers a sign-in that names none with
	// invalid_target. A refresh that names none is then for the sign-in's own.
	NeedResource bool
	// RevokeTogether makes a revocation end all of the agent's sign-ins to that
	// account, as at an issuer that keeps one grant for them (RFC 7009 §2.1).
	RevokeTogether bool
}

// A PARMode says how an issuer treats pushed authorization requests (RFC 9126).
type PARMode int

// The ways to treat pushed authorization requests.
const (
	PAROffered PARMode = iota
	PARRequired
	PAROff
)

// A DPoPMode says how a Company treats DPoP (RFC 9449).
type DPoPMode int

// The ways to treat DPoP.
const (
	DPoPOffered DPoPMode = iota
	DPoPNonces           // offered, and the issuer and resources demand nonces
	DPoPOff
)

// An Account is a customer's account at the Company.
type Account struct {
	// Name identifies the account.
	Name string
	// Email and Password are the fields "email" and "password" of Mediated Sign-In.
	Email, Password string
	// OneTimeCode, if set, is demanded as the second step of Mediated Sign-In.
	OneTimeCode string
}

// The default accounts. The first account of any Company has the orders 1001
// and 1002, the second 2001 and 2002, and so on.
var (
	Alice = Account{Name: "alice", Email: "alice@mail.example", Password: "copper-kettle-whistles"}
	Bob   = Account{Name: "bob", Email: "bob@mail.example", Password: "green-teapot-steeps", OneTimeCode: "73914302"}
)

// withDefaults returns a complete copy of o.
func (o Options) withDefaults() (*Options, error) {
	o.Name = cmp.Or(o.Name, "Kettle Shop")
	o.Domain = strings.ToLower(cmp.Or(o.Domain, "shop.example"))
	o.APIURL = strings.TrimSuffix(cmp.Or(o.APIURL, "https://api."+o.Domain+"/v1"), "/")
	o.Version = cmp.Or(o.Version, "1.0")
	o.OperationLifetime = cmp.Or(o.OperationLifetime, 15*time.Minute)
	o.MaxLog = cmp.Or(o.MaxLog, 10_000)
	o.Issuer.URL = cmp.Or(o.Issuer.URL, "https://id."+o.Domain)
	o.Issuer.TokenLifetime = cmp.Or(o.Issuer.TokenLifetime, 15*time.Minute)
	o.Issuer.DeviceInterval = max(o.Issuer.DeviceInterval.Truncate(time.Second), time.Second)
	if len(o.Issuer.AssertionAlgorithms) == 0 {
		o.Issuer.AssertionAlgorithms = []string{"ES256", "PS384"}
	}
	if len(o.Accounts) == 0 {
		o.Accounts = []Account{Alice, Bob}
	}

	if u, err := url.Parse(o.origin()); err != nil || u.Host != o.Domain {
		return nil, fmt.Errorf("poppytest: Domain %q is not a host name", o.Domain)
	}
	for field, raw := range map[string]string{"APIURL": o.APIURL, "Issuer.URL": o.Issuer.URL} {
		if u, err := url.Parse(raw); err != nil || u.Scheme != "https" || u.Host == "" || strings.ContainsAny(raw, "?#{} ") {
			return nil, fmt.Errorf("poppytest: %s %q is not a plain HTTPS URL", field, raw)
		}
	}
	for _, version := range o.versions() {
		if !versionSyntax.MatchString(version) {
			return nil, fmt.Errorf("poppytest: version %q is not of the form major.minor", version)
		}
	}
	if o.anyEdition(func(e edition) bool { return e.sessionTokens }) && (len(o.SupportedVersions) > 0 || o.Issuer.DPoP == DPoPOff) {
		return nil, errors.New("poppytest: versions 0.1 and 0.2 are served alone, and need DPoP")
	}
	if slices.ContainsFunc(o.Accounts, func(a Account) bool { return a.Name == "" }) {
		return nil, errors.New("poppytest: every account needs a Name")
	}
	return &o, nil
}

func (o *Options) origin() string { return "https://" + o.Domain }

// identifier is the Company identifier (§3.2).
func (o *Options) identifier() string {
	if o.NoIssuer {
		return o.origin()
	}
	return o.Issuer.URL
}

func (o *Options) versions() []string {
	return append([]string{o.Version}, o.SupportedVersions...)
}

func (o *Options) offersSignIn() bool { return !o.NoIssuer && !o.Issuer.Disabled }

func (o *Options) account(name string) (Account, bool) {
	i := slices.IndexFunc(o.Accounts, func(a Account) bool { return a.Name == name })
	if i < 0 {
		return Account{}, false
	}
	return o.Accounts[i], true
}

// endpoint is the URL of one of the issuer's endpoints, such as "/token".
func (o *IssuerOptions) endpoint(path string) string {
	return strings.TrimSuffix(o.URL, "/") + path
}
