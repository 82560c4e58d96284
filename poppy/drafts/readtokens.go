package drafts

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/reading"
)

// standardScopes are those that 0.1 and 0.2 define (§4.4).
var standardScopes = map[string]string{
	"poppy:read":  "See the account's information",
	"poppy:write": "Make changes to the account",
}

// equalASCII ignores case in ASCII alone, so that the Kelvin sign is no "k".
func equalASCII(a, b string) bool { return len(a) == len(b) && strings.EqualFold(a, b) }

// checkRequestedDomain is the rule of 0.1 §3. The Company's domain is then the
// host that was asked for, the only one that the document is known to speak for.
func checkRequestedDomain(r *reading.Of[discovery.Company]) {
	domain := r.Root.Get("organization").Get("domain")
	if domain.Exists() && withoutWWW(r.Company.Domain) != withoutWWW(r.Requested) {
		domain.Mismatch(fatal("3"), textOf(domain), r.Requested, "the host that was asked for", "name that host, with or without www")
	}
	r.Company.Domain = r.Requested
}

func withoutWWW(domain string) string { return strings.TrimPrefix(domain, "www.") }

// readResources notes the entries that take only a token of their own (§4.3).
func (o *offer) readResources(r *reading.Of[discovery.Company]) {
	for entry := range r.Root.Get("apis").Items(fatal("3.1")) {
		o.noteResource(entry, "url")
	}
	for entry := range r.Root.Get("agent").Get("protocols").Items(fatal("3.1")) {
		o.noteResource(entry, "endpoint")
	}
}

func (o *offer) noteResource(entry reading.Value, member string) {
	if resource, ok := entry.Get("resource").Text(fatal("4.3")); ok {
		o.resources[textOf(entry.Get(member))] = resource
	}
}

// readSignIns reads auth and the issuer of 0.1 and 0.2, and describes them as 1.0 would.
func (o *offer) readSignIns(ctx context.Context, r *reading.Of[discovery.Company]) {
	c, auth, rule := r.Company, r.Root.Get("auth"), fatal("3.1")
	// Whatever is used in a Session needs the issuer, which starts it.
	rule.Required = len(c.APIs)+len(c.Protocols) > 0 || o.feedbackEndpoint != "" || c.Web != nil && c.Web.BrowserSessionEndpoint != ""
	if !auth.Object(rule) {
		return
	}
	granted := readScopes(r)
	scopes := maps.Clone(c.Scopes)
	if mediated := auth.Get("mediated"); mediated.Exists() {
		o.readMediated(r, mediated)
	}

	issuer := auth.Get("issuer").URL(required("3.1"))
	if issuer == "" {
		return
	}
	metadata := r.ReadIssuer(ctx, issuer)
	o.checkIssuer(metadata, granted)
	if algorithms := c.Issuer.DPoPAlgorithms; !o.endpointAudience && algorithms != nil && !slices.Contains(algorithms, "ES256") {
		metadata.Get("dpop_signing_alg_values_supported").Report(must("3.2"), "it lacks ES256, which every Company accepts", "list it")
	}

	// The metadata may describe what the issuer does for other clients.
	c.Issuer.GrantTypes, c.Issuer.GrantScopes = append(slices.Sorted(maps.Keys(granted)), grantRefresh), granted
	c.Scopes, c.Issuer.Scopes = scopes, nil
	c.Issuer.PushedAuthorizationEndpoint, c.Issuer.RequirePushedAuthorization = "", false
	c.SignInDisabled = len(granted) == 0
}

// readScopes describes the scopes, and returns those of each grant that is offered.
func readScopes(r *reading.Of[discovery.Company]) map[string][]string {
	auth, scopes, granted := r.Root.Get("auth"), r.Company.Scopes, map[string][]string{}
	for name, description := range auth.Get("custom_scopes").Members(fatal("3.1")) {
		text, _ := description.Text(fatal("3.1"))
		scopes[name] = discovery.Scope{Description: text}
	}
	for _, kind := range []struct{ member, grant string }{{"direct", grantDirect}, {"device", grantDevice}, {"mediated", grantMediated}} {
		entry := auth.Get(kind.member)
		if !entry.Object(fatal("3.1")) {
			continue
		}
		granted[kind.grant] = entry.Get("scopes").Texts(required("3.1"))
		for _, name := range granted[kind.grant] {
			if _, described := scopes[name]; described {
				continue
			}
			scopes[name] = discovery.Scope{Description: standardScopes[name]}
			if standardScopes[name] == "" {
				auth.Get("custom_scopes").Report(must("4.4"), "it does not describe the scope "+plaintext.Quote(name), "say what that scope allows")
			}
		}
	}
	return granted
}

// readMediated lists Mediated Sign-In as the extension that it became, whose entry
// has the same fields and scopes.
func (o *offer) readMediated(r *reading.Of[discovery.Company], mediated reading.Value) {
	o.mediatedEndpoint = mediated.Get("endpoint").URL(required("3.1"))
	for field := range mediated.Get("fields").Items(required("3.1")) {
		field.Get("name").Text(required("4.7"))
	}
	c := r.Company
	c.Extensions = slices.DeleteFunc(c.Extensions, func(e discovery.ExtensionEntry) bool { return e.Name == mediatedSignIn })
	c.Extensions = append(c.Extensions, discovery.ExtensionEntry{Extension: discovery.Extension{Name: mediatedSignIn, Version: "1"}, Fields: mediated.Raw()})
	slices.SortStableFunc(c.Extensions, func(a, b discovery.ExtensionEntry) int { return strings.Compare(a.Name, b.Name) })
}

// checkIssuer requires that the issuer vouches for the domain, or any domain could
// claim another Company's issuer (§3.2).
func (o *offer) checkIssuer(metadata reading.Value, granted map[string][]string) {
	rule, domains := required("3.2"), metadata.Get("poppy_domains")
	listed := domains.Texts(rule)
	if domains.Exists() && !slices.ContainsFunc(listed, func(domain string) bool { return equalASCII(domain, o.home) }) {
		domains.Mismatch(rule, strings.Join(listed, " "), o.home, "the entry that it lacks", "add exactly that, as a bare host")
	}
	if _, offered := granted[grantDirect]; offered {
		metadata.Get("authorization_endpoint").URL(rule)
	}
	if _, offered := granted[grantDevice]; offered {
		metadata.Get("device_authorization_endpoint").URL(rule)
	}
}
