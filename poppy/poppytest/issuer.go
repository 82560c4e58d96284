package poppytest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const (
	grantCode     = "authorization_code"
	grantRefresh  = "refresh_token"
	grantDevice   = "urn:ietf:params:oauth:grant-type:device_code"
	grantMediated = "https://personalagentprotocol.org/grant/mediated-sign-in"

	offlineAccess    = "offline_access"
	maxAssertionLife = 5 * time.Minute
)

// An issuer is the state of the OAuth server, guarded by Company.mu.
type issuer struct {
	// signIns are those under way. Each is filed under its current handles: a
	// request URI, a consent form, a code, a device and a user code, or a sign-in ID.
	signIns    map[string]*signIn
	grants     map[string]*grant
	tokens     map[string]*accessToken
	assertions seenIDs
	nonceSeed  string
}

func newIssuer() issuer {
	return issuer{
		signIns: map[string]*signIn{}, grants: map[string]*grant{}, tokens: map[string]*accessToken{},
		assertions: seenIDs{period: maxAssertionLife + clockWindow}, nonceSeed: rand.Text(),
	}
}

func (s *issuer) sweep(now time.Time) {
	// An expired sign-in stays a while, to be answered with expired_token.
	dropExpired(s.signIns, now, func(in *signIn) time.Time { return in.expires.Add(time.Hour) })
	dropExpired(s.tokens, now, func(t *accessToken) time.Time { return t.expires })
}

// A signIn is a sign-in of any kind that is under way.
type signIn struct {
	agent             *agent
	grantType         string
	scopes, resources []string
	expires           time.Time

	account string // once the person has agreed
	granted []string
	denied  bool

	redirectURI, state, challenge, dpopKey string // Direct

	userCode string // Device
	started  time.Time
	polls    int

	wrongCodes int // Mediated
}

// An oauthRequest is an agent's authenticated request to the issuer.
type oauthRequest struct {
	*exchange
	form    url.Values
	agent   *agent
	dpopKey string // the thumbprint of its proof's key, if it has one
}

func offerIssuer(c *Company) *offering {
	return &offering{
		routes: func(o *Options) []*route {
			if o.NoIssuer {
				return nil
			}
			at := o.Issuer.endpoint
			return []*route{
				documentRoute(wellKnown("oauth-authorization-server", o.Issuer.URL), func(o *Options) any { return c.issuerMetadata(o) }),
				oauthRoute(at("/token"), (*oauthRequest).token),
				oauthRoute(at("/revoke"), (*oauthRequest).revoke),
				oauthRoute(at("/par"), (*oauthRequest).push),
				oauthRoute(at("/device_authorization"), (*oauthRequest).startDevice),
				{method: http.MethodGet, url: at("/authorize"), place: placeBrowser, serve: (*exchange).authorize},
				{method: http.MethodGet, url: at("/device"), place: placeBrowser, serve: (*exchange).devicePage},
				{method: http.MethodPost, url: at("/consent"), place: placeBrowser, serve: (*exchange).consent},
			}
		},
		describe: c.describeSignIn,
	}
}

func (o *IssuerOptions) grantTypes() []string {
	types := []string{grantRefresh}
	for grantType, off := range map[string]bool{grantCode: o.NoDirect, grantDevice: o.NoDevice, grantMediated: o.NoMediated} {
		if !off && !o.Disabled {
			types = append(types, grantType)
		}
	}
	slices.Sort(types)
	return types
}

func (c *Company) issuerScopes(o *Options) []string {
	names := slices.Sorted(maps.Keys(c.scopes(o)))
	if o.Issuer.NeedOfflineAccess {
		names = append(names, offlineAccess)
	}
	return names
}

func (c *Company) issuerMetadata(o *Options) map[string]any {
	is := &o.Issuer
	m := map[string]any{
		"issuer":                                           is.URL,
		"protected_resources":                              append([]string{o.origin()}, c.resources(o)...),
		"token_endpoint":                                   is.endpoint("/token"),
		"revocation_endpoint":                              is.endpoint("/revoke"),
		"grant_types_supported":                            is.grantTypes(),
		"scopes_supported":                                 c.issuerScopes(o),
		"response_types_supported":                         []string{"code"},
		"client_id_metadata_document_supported":            true,
		"token_endpoint_auth_methods_supported":            []string{"private_key_jwt"},
		"token_endpoint_auth_signing_alg_values_supported": is.AssertionAlgorithms,
	}
	if slices.Contains(is.grantTypes(), grantCode) {
		m["authorization_endpoint"] = is.endpoint("/authorize")
		m["code_challenge_methods_supported"] = []string{"S256"}
		m["authorization_response_iss_parameter_supported"] = true
		if is.PAR != PAROff {
			m["pushed_authorization_request_endpoint"] = is.endpoint("/par")
			m["require_pushed_authorization_requests"] = is.PAR == PARRequired
		}
	}
	if slices.Contains(is.grantTypes(), grantDevice) {
		m["device_authorization_endpoint"] = is.endpoint("/device_authorization")
	}
	if is.DPoP != DPoPOff {
		m["dpop_signing_alg_values_supported"] = []string{"ES256"}
	}
	return m
}

func (c *Company) describeSignIn(o *Options, d document) {
	if o.NoIssuer {
		return
	}
	if !o.offersSignIn() {
		d.section("auth")["disabled"] = true
		return
	}
	descriptions, hints := map[string]any{}, map[string]any{}
	for name, s := range c.scopes(o) {
		descriptions[name] = s.description
		if s.changes != "" {
			hints[name] = map[string]any{"changes": s.changes, "personal_data": s.personalData}
		}
	}
	d["auth"] = map[string]any{"scopes": descriptions, "scope_hints": hints}
	if !o.Issuer.NoMediated {
		entry := d.addExtension("mediated-sign-in", "1")
		entry["scopes"] = slices.Sorted(maps.Keys(descriptions))
		entry["fields"] = []any{
			map[string]any{"name": "email", "label": "Email", "secret": false},
			map[string]any{"name": "password", "label": "Password", "secret": true},
		}
	}
}

// oauthRoute serves an endpoint that takes a form with a client assertion.
// serve answers, or returns a refusal.
func oauthRoute(url string, serve func(*oauthRequest) *refusal) *route {
	return &route{method: http.MethodPost, url: url, place: placeOAuth, serve: func(x *exchange) {
		x.w.Header().Set("Cache-Control", "no-store")
		q := &oauthRequest{exchange: x}
		f := q.authenticateClient()
		if f == nil {
			x.subject = q.form.Get("refresh_token") + q.form.Get("device_code") + q.form.Get("code") + q.form.Get("sign_in_id") + q.form.Get("token")
			if x.disturb() {
				return
			}
			f = serve(q)
		}
		if f != nil {
			x.refuse(f)
		}
	}}
}

func (x *exchange) badOAuth(code, format string, args ...any) *refusal {
	return x.reject(BadOAuthRequest, badRequest(code, format, args...))
}

// checkRepeats refuses a parameter that is given twice (RFC 6749 §3.1).
func (x *exchange) checkRepeats(params url.Values) *refusal {
	for name, values := range params {
		if len(values) > 1 && name != "resource" {
			return x.badOAuth("invalid_request", "the parameter %q is repeated", name)
		}
	}
	return nil
}

// authenticateClient reads the form, then spends the assertion, then checks the
// proof. So a nonce challenge uses the assertion up, as at real issuers.
func (q *oauthRequest) authenticateClient() *refusal {
	mediaType, _, _ := mime.ParseMediaType(q.r.Header.Get("Content-Type"))
	var err error
	if q.form, err = url.ParseQuery(string(q.body)); err != nil || mediaType != "application/x-www-form-urlencoded" {
		return q.badOAuth("invalid_request", "the body is not a form")
	}
	if f := q.checkRepeats(q.form); f != nil {
		return f
	}
	refused := &refusal{status: http.StatusUnauthorized, code: "invalid_client"}
	t, err := q.verifyAssertion()
	if err != nil {
		return q.rejectJWT(BadAssertion, refused, "the client assertion", err)
	}
	switch {
	case !q.spend(&q.co.issuer.assertions, t):
		refused.description = "the client assertion has a jti that was seen before"
		return q.reject(RepeatedJTI, refused)
	case q.opts.Issuer.RefuseAgents:
		refused.description = "This agent is not registered."
		return refused
	case !slices.Contains(q.opts.Issuer.AssertionAlgorithms, t.header.Algorithm):
		refused.description = "The client assertion's algorithm is not accepted."
		return refused
	}
	if f := q.checkDraftClient(); f != nil {
		return f
	}
	if q.r.Header.Get("DPoP") == "" || q.opts.Issuer.DPoP == DPoPOff {
		return nil
	}
	var f *refusal
	q.dpopKey, f = q.verifyProof("")
	if f == nil && slices.Contains(q.agent.thumbprints, q.dpopKey) {
		return q.reject(SharedKey, badRequest("invalid_dpop_proof", "the DPoP key is a key of the jwks_uri"))
	}
	return f
}

// verifyAssertion makes the checks of §4.1, and sets q.agent.
func (q *oauthRequest) verifyAssertion() (*jwt, error) {
	if q.form.Get("client_assertion_type") != "urn:ietf:params:oauth:client-assertion-type:jwt-bearer" {
		return nil, errors.New("is missing, or has the wrong client_assertion_type")
	}
	t, err := parseJWT(q.form.Get("client_assertion"), "", jose.ES256, jose.PS384, jose.PS256, jose.RS256)
	if err != nil {
		return nil, err
	}
	if q.agent, err = q.verifyByAgent(t); err != nil {
		return nil, err
	}
	typ, _ := t.header.ExtraHeaders[jose.HeaderType].(string)
	issued, expires := time.Unix(t.IssuedAt, 0), time.Unix(t.Expires, 0)
	switch {
	case strings.HasPrefix(typ, "poppy-") || typ == "dpop+jwt":
		return nil, fmt.Errorf("has the typ %s", typ)
	case t.Subject != t.Issuer || q.form.Has("client_id") && q.form.Get("client_id") != t.Issuer:
		return nil, errors.New("has an iss and a sub that are not both the client_id")
	case t.Audience != q.assertionAudience() && q.co.changed.Load() && t.Audience == q.target():
		return nil, errStale
	case t.Audience != q.assertionAudience():
		return nil, fmt.Errorf("has the aud %q, not %q", t.Audience, q.assertionAudience())
	case expires.Sub(issued) > maxAssertionLife:
		return nil, errors.New("lasts more than five minutes")
	}
	return t, q.checkTime(func(now time.Time) bool { return now.Before(expires) && issued.Sub(now) <= clockWindow })
}

// checkGrantType refuses a grant that the issuer does not offer to the agent.
func (x *exchange) checkGrantType(a *agent, grantType string) *refusal {
	if !slices.Contains(x.opts.Issuer.grantTypes(), grantType) {
		return x.rejectUnlessStale(BadOAuthRequest, badRequest("unsupported_grant_type", "the issuer does not list the grant %q", grantType))
	}
	if !x.mayUse(a, grantType) {
		return badRequest("unauthorized_client", "The client metadata does not list this grant.")
	}
	return nil
}

func (x *exchange) mayUse(a *agent, grantType string) bool {
	// Metadata without grant_types means the authorization code alone (RFC 7591 §2).
	return !x.opts.Issuer.StrictClientMetadata || slices.Contains(a.GrantTypes, grantType) || a.GrantTypes == nil && grantType == grantCode
}

// newSignIn checks what every request that starts a sign-in has (§4.5, §4.7).
func (x *exchange) newSignIn(a *agent, grantType string, params url.Values, lifetime time.Duration) (*signIn, *refusal) {
	if f := x.checkGrantType(a, grantType); f != nil {
		return nil, f
	}
	in := &signIn{agent: a, grantType: grantType, scopes: strings.Fields(params.Get("scope")), expires: x.arrived.Add(lifetime)}
	if len(accountScopes(in.scopes)) == 0 {
		return nil, x.badOAuth("invalid_scope", "the sign-in asks for no scope")
	}
	if !containsAll(x.co.issuerScopes(x.opts), in.scopes) {
		return nil, badRequest("invalid_scope", "A scope is unknown.")
	}
	for _, named := range params["resource"] {
		resource, f := x.resourceNamed(named)
		if f != nil {
			return nil, f
		}
		in.resources = append(in.resources, resource)
	}
	if x.opts.Issuer.NeedResource && in.resources == nil {
		return nil, badRequest("invalid_target", "A sign-in has to name its resource.")
	}
	if x.opts.Issuer.OneResource || x.opts.Issuer.NeedResource {
		if len(in.resources) > 1 {
			return nil, badRequest("invalid_target", "A sign-in covers one resource.")
		}
		if in.resources == nil {
			in.resources = []string{""}
		}
	}
	return in, nil
}

// resourceNamed returns the resource that a parameter names; "" is the default.
func (x *exchange) resourceNamed(name string) (string, *refusal) {
	if name == "" || name == x.opts.origin() {
		return "", nil
	}
	if !slices.Contains(x.co.resources(x.opts), name) {
		return "", badRequest("invalid_target", "The resource is unknown.")
	}
	return name, nil
}

func accountScopes(scopes []string) []string {
	return slices.DeleteFunc(slices.Clone(scopes), func(s string) bool { return s == offlineAccess })
}
