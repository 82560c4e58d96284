package discovery

import (
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/reading"
)

const (
	browserSignInScope = "poppy:browser-sign-in"
	mediatedSignIn     = "mediated-sign-in"
)

// protocolExtensions are those defined with the protocol. An agent that
// overlooked one for a wrong type would act without, say, its approvals.
var protocolExtensions = []string{"browser-control", "disclosures", "links", mediatedSignIn, "operations", "ucp"}

// ReadOrganization reads the name, the logo and the domain, which it puts in
// lower case and does not yet compare with anything.
func (r *reader) ReadOrganization() {
	rule, c := fatal("3.1").Require(), r.Company
	organization := r.Root.Get("organization")
	organization.Object(rule)
	var named bool
	c.Name, named = organization.Get("name").Text(rule)
	if named && strings.TrimSpace(c.Name) == "" {
		organization.Get("name").Report(must("3.1"), "it is empty", "give the name that Users know")
	}
	domain, _ := organization.Get("domain").Text(rule)
	c.Domain = guard.LowerASCII(domain)
	// An agent does without a logo that it must not fetch.
	c.LogoURI = organization.Get("logo_uri").URL(must("3.1"))
}

// ReadAuth reads auth.disabled, and the descriptions and hints of scopes.
func (r *reader) ReadAuth() {
	auth, scopes := r.Root.Get("auth"), r.Company.Scopes
	auth.Object(fatal("3.1"))
	r.Company.SignInDisabled = auth.Get("disabled").Bool(fatal("3.1"))
	for name, description := range auth.Get("scopes").Members(fatal("3.1")) {
		if !scopeToken.MatchString(name) {
			description.Report(must("4.7"), "its name cannot be sent as a scope", "use printable ASCII with no space, quote or backslash")
		}
		scope := scopes[name]
		scope.Description, _ = description.Text(fatal("3.1"))
		scopes[name] = scope
	}
	for name, hints := range auth.Get("scope_hints").Members(fatal("3.1")) {
		scope := scopes[name]
		if hints.Object(fatal("4.7")) {
			scope.Hints = r.readHints(hints)
		}
		scopes[name] = scope
	}
}

// scopeToken is the syntax of RFC 6749 §3.3.
var scopeToken = regexp.MustCompile(`^[\x21\x23-\x5B\x5D-\x7E]+$`)

// readHints takes what it cannot read for the worst case (§4.7), so no hint is fatal.
func (r *reader) readHints(v reading.Value) *ScopeHints {
	rule := must("4.7").Require()
	hints := &ScopeHints{Changes: ChangesIrreversible}
	switch changes, ok := v.Get("changes").Text(rule); {
	case slices.Contains([]Changes{ChangesNone, ChangesReversible, ChangesIrreversible}, Changes(changes)):
		hints.Changes = Changes(changes)
	case ok:
		r.unknownValue(v.Get("changes"), "4.7", `use "none", "reversible" or "irreversible"`)
	}
	personal := v.Get("personal_data")
	hints.PersonalData = personal.Bool(rule) || personal.Kind() != reading.KindBoolean
	return hints
}

// unknownValue reports a value outside an enumeration, unless a later minor version may define it.
func (r *reader) unknownValue(v reading.Value, section, mend string) {
	if !r.newerMinor() {
		v.Report(must(section), plaintext.Quote(v.TextOrEmpty())+" is not a value that this version defines", mend)
	}
}

func (r *reader) newerMinor() bool {
	return CompareVersions(r.Company.DocumentVersion, r.Company.Version) > 0
}

// ReadChannels reads agent, apis and web.browser_session_endpoint, and requires
// one of the three. describedProtocols says whether this version requires a
// description on each entry of agent.protocols.
func (r *reader) ReadChannels(describedProtocols bool) {
	c, rule := r.Company, fatal("3.1")
	agent, apis, web := r.Root.Get("agent"), r.Root.Get("apis"), r.Root.Get("web")
	if !agent.Exists() && !apis.Exists() && !web.Exists() {
		r.Root.Report(rule, "it has none of agent, apis and web", `add a channel; "web": {} is enough for a website`)
	}
	agent.Object(rule)
	for entry := range agent.Get("protocols").Items(rule.Require()) {
		if entry.Object(rule.Require()) {
			c.Protocols = append(c.Protocols, r.readProtocol(entry, describedProtocols))
		}
	}
	for entry := range apis.Items(rule) {
		if entry.Object(rule.Require()) {
			c.APIs = append(c.APIs, readAPI(entry))
		}
	}
	if web.Object(rule) {
		c.Web = &Web{BrowserSessionEndpoint: web.Get("browser_session_endpoint").URL(rule)}
	}
}

func (r *reader) readProtocol(entry reading.Value, described bool) Protocol {
	p := Protocol{Access: AccessSession, Description: entry.Get("description").TextOrEmpty()}
	rule := fatal("3.1").Require()
	p.Type, _ = entry.Get("type").Text(rule)
	rule = rule.FatalIf(p.Type == TypePoppy)
	p.Endpoint = entry.Get("endpoint").URL(rule)
	if described {
		entry.Get("description").Text(rule)
	}
	if p.Type != TypePoppy {
		return p
	}
	switch access, ok := entry.Get("access").Text(must("3.2")); {
	case Access(access) == AccessSignedIn:
		p.Access = AccessSignedIn
	case ok && Access(access) != AccessSession:
		r.unknownValue(entry.Get("access"), "3.2", `use "session" or "signed_in"`)
	}
	return p
}

func readAPI(entry reading.Value) API {
	var api API
	rule := fatal("3.1").Require()
	api.Type, _ = entry.Get("type").Text(rule)
	rule = rule.FatalIf(api.Type == TypeOpenAPI || api.Type == TypeMCP)
	api.URL = entry.Get("url").URL(rule)
	api.Description, _ = entry.Get("description").Text(rule)
	return api
}

func (r *reader) ReadWebOptions() {
	c, web := r.Company, r.Root.Get("web")
	if c.Web == nil {
		return
	}
	c.Web.Disabled = web.Get("disabled").Bool(fatal("3.1"))
	c.Web.Unscoped = web.Get("unscoped").Bool(fatal("3.1"))
	joins := web.Get("browser_session_endpoint").Exists()
	if c.Web.Disabled && joins {
		web.Get("disabled").Report(must("6"), "a site that is not to be browsed has no browser_session_endpoint", "remove one of the two")
	}
	if c.Web.Disabled && !r.Root.Get("agent").Exists() && !r.Root.Get("apis").Exists() {
		web.Get("disabled").Report(must("6"), "it leaves agents with no channel", "list agent or apis")
	}
	if c.Web.Unscoped && !joins {
		web.Get("unscoped").Report(must("6"), "it needs browser_session_endpoint", "add that endpoint, or remove this")
	}
}

func (r *reader) ReadTasks() {
	tasks := r.Root.Get("tasks")
	tasks.Object(fatal("3.1"))
	r.Company.TasksEndpoint = tasks.Get("endpoint").URL(fatal("3.1").Require())
}

// ReadExtensions reads extensions. entriesOf yields the entries under one name,
// which in 1.0 is [reading.Value.Items].
func (r *reader) ReadExtensions(entriesOf func(reading.Value, reading.Rule) iter.Seq[reading.Value]) {
	for name, entries := range r.Root.Get("extensions").Members(fatal("3.3")) {
		known := slices.Contains(protocolExtensions, name)
		if !known && !strings.Contains(name, ".") && !r.newerMinor() {
			entries.Report(should("3.3"), "plain names are reserved for the protocol's own extensions, and this is not known as one", "start the name with a domain that you control")
		}
		rule, seen := fatal("3.3").FatalIf(known), map[string]bool{}
		for entry := range entriesOf(entries, rule) {
			entry.Object(rule.Require())
			version, ok := entry.Get("version").Text(rule.Require())
			switch _, isNumber := parseNumber(version); {
			case !ok:
				continue
			case seen[version]:
				entry.Get("version").Report(must("3.3"), "an earlier entry has this version", "list each major version once")
				continue
			case !isNumber:
				entry.Get("version").Report(must("3.3"), plaintext.Quote(version)+" is not a major version", `write a whole number, such as "1"`)
			}
			seen[version] = true
			for _, field := range entry.Members(rule) {
				if strings.HasPrefix(guard.LowerASCII(field.TextOrEmpty()), "http://") {
					field.URL(must("3"))
				}
			}
			r.Company.Extensions = append(r.Company.Extensions, ExtensionEntry{Extension: Extension{name, version}, Fields: entry.Raw()})
		}
	}
}

// CheckSignIn requires an issuer, with sign-in on, for what is useless without one (§3.2).
func (r *reader) CheckSignIn() {
	needsSignIn := func(v reading.Value) {
		switch {
		case r.issuerKnown && r.Company.Issuer == nil:
			// Fatal, since taking the domain for the identifier is then forbidden.
			v.Report(fatal("3.2"), "it offers sign-in, but the domain's resource metadata names no issuer", "name the issuer in "+resourceMetadataPath)
		case r.Company.SignInDisabled:
			v.Report(must("3.2"), "it needs sign-in, which auth.disabled turns off", "remove one of the two")
		}
	}
	if agent := r.Root.Get("agent"); agent.Get("protocols").Kind() == reading.KindArray {
		for entry := range agent.Get("protocols").Items(must("3.1")) {
			if entry.Get("type").TextOrEmpty() == TypePoppy && Access(entry.Get("access").TextOrEmpty()) == AccessSignedIn {
				needsSignIn(entry.Get("access"))
			}
		}
	}
	if slices.ContainsFunc(r.Company.Extensions, func(e ExtensionEntry) bool { return e.Name == mediatedSignIn }) {
		needsSignIn(r.Root.Get("extensions").Get(mediatedSignIn))
	}
}

// CheckScopes compares the scopes that poppy.json describes with those that the metadata lists (§4.7).
func (r *reader) CheckScopes() {
	c, described := r.Company, r.Root.Get("auth").Get("scopes")
	if !r.issuerKnown || c.SignInDisabled || !r.inquiry.exhaustive {
		return
	}
	if c.Issuer == nil {
		if len(described.Names()) > 0 {
			described.Report(should("3.2"), "no agent can get these scopes, as the domain's resource metadata names no issuer", "name the issuer in "+resourceMetadataPath)
		}
		return
	}
	listed := map[string]bool{}
	for _, name := range slices.Concat(r.resourceScopes, c.Issuer.Scopes) {
		listed[name] = true
	}
	for _, name := range described.Names() {
		if !listed[name] {
			described.Get(name).Report(should("3.2"), "neither the issuer nor the resource metadata lists this scope", "add it to scopes_supported in one of them")
		}
	}
	// An OpenAPI description may describe them instead. The issuer's list is
	// left alone, since it also serves other clients.
	if !slices.ContainsFunc(c.APIs, func(api API) bool { return api.Type == TypeOpenAPI }) {
		for _, name := range r.resourceScopes {
			if c.Scopes[name].Description == "" {
				described.Get(name).Report(should("4.7"), "the resource metadata lists this scope, and nothing describes it", "say what it unlocks, and which tasks need it")
			}
		}
	}
	if _, offered := c.Scopes[browserSignInScope]; !offered && offersSignIn(c) && !c.Traits.BrowserNeedsNoScope && c.Web != nil && c.Web.BrowserSessionEndpoint != "" {
		r.Root.Get("web").Get("browser_session_endpoint").Report(must("6"), "browser join with sign-in needs the scope "+browserSignInScope, "offer that scope, and list it in scopes_supported")
	}
}

// offersSignIn reports whether a Company with an issuer lists some kind of sign-in.
func offersSignIn(c *Company) bool {
	return slices.Contains(c.Issuer.GrantTypes, grantDirect) || slices.Contains(c.Issuer.GrantTypes, grantDevice) ||
		slices.ContainsFunc(c.Extensions, func(e ExtensionEntry) bool { return e.Name == mediatedSignIn })
}
