package discovery

import (
	"context"
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/reading"
)

const (
	resourceMetadataPath = "/.well-known/oauth-protected-resource"
	issuerMetadataPath   = "/.well-known/oauth-authorization-server"

	grantRefresh = "refresh_token"
	grantDirect  = "authorization_code"
	grantDevice  = "urn:ietf:params:oauth:grant-type:device_code"

	assertionMethod = "private_key_jwt"
)

// FindIssuer finds the issuer through the domain's resource metadata, and
// requires that the issuer lists the domain in turn (§3.2).
func (r *reader) FindIssuer(ctx context.Context) {
	c, rule, named := r.Company, fatal("3.2"), r.Root.Get("auth").Get("issuer")
	choice := issuerIdentifier(named, rule)
	origin := "https://" + c.Domain
	metadata, notFound := r.Fetch(ctx, "3.2", "the resource metadata", origin+resourceMetadataPath)
	if !metadata.Exists() && !notFound {
		return
	}
	resource, servers, scopes, sound := readResourceMetadata(metadata)
	// The domain may be written in any case, and "exactly" then means as written.
	if asWritten := "https://" + r.Root.Get("organization").Get("domain").TextOrEmpty(); metadata.Get("resource").Kind() == reading.KindString &&
		resource != origin && (resource != asWritten || guard.LowerASCII(resource) != origin) {
		metadata.Get("resource").Mismatch(rule, resource, origin, "the Company's origin", "write exactly that, with no path or final slash")
	}
	r.resourceScopes = scopes
	r.addScopes(scopes)

	switch {
	case !sound || named.Exists() && choice == "":
		return // already reported
	case len(servers) == 0 && choice == "":
		r.issuerKnown = true
		return
	case len(servers) == 0:
		named.Report(rule, "it is "+plaintext.Quote(choice)+", but the domain's resource metadata names no issuer", "list it in authorization_servers at "+resourceMetadataPath)
	case choice == "" && len(servers) > 1:
		named.Report(rule, "it is required, since the resource metadata lists several authorization servers", "name the one that agents use")
		return
	case choice == "":
		for only := range metadata.Get("authorization_servers").Items(rule) {
			choice = issuerIdentifier(only, rule)
		}
		if choice == "" {
			return
		}
	case !slices.Contains(servers, choice):
		named.Mismatch(rule, choice, strings.Join(servers, " "), "the resource metadata's list", "name one of those, character for character")
	}

	metadata = r.ReadIssuer(ctx, choice)
	r.issuerKnown = true
	checkGrants(metadata, c.Issuer, c.Traits, c.SignInDisabled)
	resources := metadata.Get("protected_resources")
	if resources.Kind() == reading.KindArray && !slices.ContainsFunc(c.Issuer.ProtectedResources, func(s string) bool {
		return strings.HasPrefix(s, "https://") && guard.LowerASCII(s) == origin
	}) {
		resources.Mismatch(rule, strings.Join(c.Issuer.ProtectedResources, " "), origin, "the entry that it lacks", "add exactly that, with no path or final slash")
	}
}

// readResourceMetadata reads RFC 9728 metadata. sound is whether servers is its whole list.
func readResourceMetadata(metadata reading.Value) (resource string, servers, scopes []string, sound bool) {
	rule, list := fatal("3.2"), metadata.Get("authorization_servers")
	resource, _ = metadata.Get("resource").Text(rule.Require())
	sound = !list.Exists() || list.Kind() == reading.KindArray
	seen := map[string]bool{}
	for item := range list.Items(rule) {
		server, ok := item.Text(rule.Require())
		sound = sound && ok
		if ok && !seen[server] {
			// Only the one that is chosen has to be usable.
			item.URL(must("3"))
			servers, seen[server] = append(servers, server), true
		}
	}
	return resource, servers, metadata.Get("scopes_supported").Texts(rule), sound
}

func issuerIdentifier(v reading.Value, rule reading.Rule) string {
	issuer := v.URL(rule)
	if strings.ContainsAny(issuer, "?#") {
		rule.Section = "RFC 8414 §2"
		v.Report(rule, plaintext.Quote(issuer)+" has a query or a fragment, which an issuer cannot", "remove it")
		return ""
	}
	return issuer
}

// ReadIssuer fetches an issuer's RFC 8414 metadata into Company.Issuer, and
// returns it for further rules. It requires only that the metadata names that
// very issuer, and has token and revocation endpoints. Whether the issuer
// vouches for the domain is left to the caller.
func (r *reader) ReadIssuer(ctx context.Context, issuer string) reading.Value {
	rule, q := fatal("3.2"), r.inquiry
	r.Company.Issuer = &Issuer{URL: issuer}
	u, err := guard.ParseHTTPS(issuer)
	if err != nil {
		r.Root.Get("auth").Get("issuer").Report(rule, "the issuer "+reading.QuoteURL(issuer)+" is not an HTTPS URL", "name one that is")
		return q.nothingAt("")
	}
	// The final slash goes only here: the issuer itself stays as it was given.
	location := wellKnown(u, issuerMetadataPath, strings.TrimSuffix(u.EscapedPath(), "/"))
	metadata, notFound := r.Fetch(ctx, "3.2", "the issuer's metadata", location)
	if notFound {
		metadata.Report(rule, "the issuer "+plaintext.Quote(issuer)+" publishes no metadata (404)", "publish it at this URL, where the well-known segment precedes the issuer's path")
	}
	if got := metadata.Get("issuer"); got.Kind() == reading.KindString && got.TextOrEmpty() != issuer {
		got.Mismatch(rule, got.TextOrEmpty(), issuer, "the Company's issuer", "make the two identical, a final slash included")
	}
	r.Company.Issuer = readIssuerMetadata(metadata)
	r.Company.Issuer.URL = issuer
	r.addScopes(r.Company.Issuer.Scopes)
	return metadata
}

// wellKnown puts a well-known segment between a URL's host and its path (RFC 8414 §3.1, RFC 9728 §3.1).
func wellKnown(u *url.URL, segment, path string) string {
	location := "https://" + guard.Authority(u) + segment + path
	if u.RawQuery != "" {
		location += "?" + u.RawQuery
	}
	return location
}

func (r *reader) addScopes(names []string) {
	for _, name := range names {
		if _, ok := r.Company.Scopes[name]; !ok {
			r.Company.Scopes[name] = Scope{}
		}
	}
}

func readIssuerMetadata(metadata reading.Value) *Issuer {
	rule := fatal("3.2")
	return &Issuer{
		URL:                         issuerIdentifier(metadata.Get("issuer"), rule.Require()),
		TokenEndpoint:               metadata.Get("token_endpoint").URL(rule.Require()),
		RevocationEndpoint:          metadata.Get("revocation_endpoint").URL(rule.Require()),
		AuthorizationEndpoint:       metadata.Get("authorization_endpoint").URL(rule),
		DeviceAuthorizationEndpoint: metadata.Get("device_authorization_endpoint").URL(rule),
		PushedAuthorizationEndpoint: metadata.Get("pushed_authorization_request_endpoint").URL(rule),
		RequirePushedAuthorization:  metadata.Get("require_pushed_authorization_requests").Bool(rule),
		GrantTypes:                  metadata.Get("grant_types_supported").Texts(rule),
		Scopes:                      metadata.Get("scopes_supported").Texts(rule),
		AssertionAlgorithms:         metadata.Get("token_endpoint_auth_signing_alg_values_supported").Texts(rule),
		DPoPAlgorithms:              metadata.Get("dpop_signing_alg_values_supported").Texts(rule),
		ProtectedResources:          metadata.Get("protected_resources").Texts(rule),
		Metadata:                    metadata.Raw(),
	}
}

// checkGrants holds an issuer's metadata to what §3.2 and §4 add to RFC 8414.
func checkGrants(metadata reading.Value, issuer *Issuer, traits Traits, signInDisabled bool) {
	rule, grants := fatal("3.2").Require(), metadata.Get("grant_types_supported")
	metadata.Get("protected_resources").Is(reading.KindArray, rule)
	if grants.Is(reading.KindArray, rule) && !slices.Contains(issuer.GrantTypes, grantRefresh) {
		grants.Report(rule, "it lacks "+grantRefresh, "support that grant, and list it")
	}
	direct := slices.Contains(issuer.GrantTypes, grantDirect)
	if direct {
		metadata.Get("authorization_endpoint").URL(rule)
	}
	if slices.Contains(issuer.GrantTypes, grantDevice) {
		metadata.Get("device_authorization_endpoint").URL(rule)
	}
	if par := metadata.Get("pushed_authorization_request_endpoint"); issuer.RequirePushedAuthorization && !par.Exists() {
		par.Report(must("4.2"), "it is missing, though pushed requests are required", "add it, or stop requiring them")
	}
	if signInDisabled {
		return
	}

	// These lists are optional, but one that is given should not rule out what agents do.
	lacks := func(member, value string, rule reading.Rule) {
		list := metadata.Get(member)
		var items []any
		if list.Kind() == reading.KindArray && json.Unmarshal(list.Raw(), &items) == nil && !slices.Contains(items, any(value)) {
			list.Report(rule, "it lacks "+value+", which agents use", "support it, and list it")
		}
	}
	lacks("grant_types_supported", grantDirect, should("4"))
	lacks("token_endpoint_auth_methods_supported", assertionMethod, must("4.1"))
	lacks("token_endpoint_auth_signing_alg_values_supported", "ES256", must("4.1"))
	if traits.MayRefusePS384 {
		lacks("token_endpoint_auth_signing_alg_values_supported", "PS384", should("4.1"))
	} else {
		lacks("token_endpoint_auth_signing_alg_values_supported", "PS384", must("4.1"))
	}
	if direct {
		lacks("code_challenge_methods_supported", "S256", must("4.2"))
	}
}
