package poppytest

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	pushedLifetime  = time.Minute
	consentLifetime = time.Hour
	codeLifetime    = time.Minute
)

var (
	challengeSyntax = regexp.MustCompile(`^[A-Za-z0-9_-]{43}$`)
	verifierSyntax  = regexp.MustCompile(`^[A-Za-z0-9._~-]{43,128}$`)
)

// checkRedirectURI wants a published URI; only a loopback port can vary (§4.2).
func (x *exchange) checkRedirectURI(a *agent, uri string) *refusal {
	if slices.Contains(a.RedirectURIs, uri) {
		return nil
	}
	portless := func(raw string) string {
		u, err := url.Parse(raw)
		if err != nil || !isLoopback(u) {
			return ""
		}
		u.Host = strings.TrimSuffix(u.Host, ":"+u.Port())
		return u.String()
	}
	want := portless(uri)
	if want == "" || !slices.ContainsFunc(a.RedirectURIs, func(published string) bool { return portless(published) == want }) {
		return x.badOAuth("invalid_request", "the redirect_uri %q is not in the client metadata", uri)
	}
	if x.opts.Issuer.StrictClientMetadata && a.ApplicationType != "native" {
		return badRequest("invalid_request", "A loopback port can vary only for a native application.")
	}
	return nil
}

// newDirectSignIn checks an authorization request whose redirect URI has passed.
func (x *exchange) newDirectSignIn(a *agent, params url.Values) (*signIn, *refusal) {
	redirect, _ := url.Parse(params.Get("redirect_uri"))
	switch {
	case params.Get("response_type") != "code":
		return nil, x.badOAuth("unsupported_response_type", "the response_type is not code")
	case params.Get("code_challenge_method") != "S256" || !challengeSyntax.MatchString(params.Get("code_challenge")):
		return nil, x.badOAuth("invalid_request", "there is no S256 code challenge")
	case params.Get("state") == "":
		return nil, x.badOAuth("invalid_request", "there is no state")
	case !isLoopback(redirect) && !slices.Contains(strings.Fields(params.Get("prompt")), "consent") &&
		!x.opts.anyEdition(func(e edition) bool { return e.promptOptional }):
		return nil, x.badOAuth("invalid_request", "a redirect that another device could receive needs prompt=consent (§4.2)")
	}
	in, f := x.newSignIn(a, grantCode, params, pushedLifetime)
	if f != nil {
		return nil, f
	}
	in.redirectURI, in.state = params.Get("redirect_uri"), params.Get("state")
	in.challenge, in.dpopKey = params.Get("code_challenge"), params.Get("dpop_jkt")
	return in, nil
}

// push takes a pushed authorization request (RFC 9126).
func (q *oauthRequest) push() *refusal {
	if q.opts.Issuer.PAR == PAROff {
		return q.rejectUnlessStale(BadOAuthRequest, badRequest("invalid_request", "the issuer lists no PAR endpoint"))
	}
	if f := q.checkRedirectURI(q.agent, q.form.Get("redirect_uri")); f != nil {
		return f
	}
	in, f := q.newDirectSignIn(q.agent, q.form)
	if f != nil {
		return f
	}
	in.dpopKey = cmp.Or(q.dpopKey, in.dpopKey)
	uri := "urn:ietf:params:oauth:request_uri:" + q.co.newID("par")
	q.co.fileSignIn("request "+uri, in)
	writeJSON(q.w, http.StatusCreated, map[string]any{"request_uri": uri, "expires_in": pushedLifetime.Seconds()})
	return nil
}

func (c *Company) fileSignIn(handle string, in *signIn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.issuer.signIns[handle] = in
}

// takeSignIn uses a handle up. It returns nil if that is unknown or expired.
func (c *Company) takeSignIn(handle string) *signIn {
	c.mu.Lock()
	defer c.mu.Unlock()
	in := c.issuer.signIns[handle]
	delete(c.issuer.signIns, handle)
	if in == nil || time.Now().After(in.expires) {
		return nil
	}
	return in
}

// authorize is the authorization endpoint, which the person's browser opens.
func (x *exchange) authorize() {
	params := x.r.URL.Query()
	if f := x.checkRepeats(params); f != nil {
		x.errorPage(f)
		return
	}
	if params.Has("request_uri") {
		x.authorizePushed(params)
		return
	}
	a, err := x.agent(params.Get("client_id"), "")
	if err != nil {
		x.errorPage(x.rejectJWT(BadOAuthRequest, badRequest("invalid_client", ""), "the request", err))
		return
	}
	if x.opts.Issuer.RefuseAgents {
		x.errorPage(badRequest("invalid_client", "This agent is not registered."))
		return
	}
	if f := x.checkRedirectURI(a, params.Get("redirect_uri")); f != nil {
		x.errorPage(f)
		return
	}
	in, f := x.newDirectSignIn(a, params)
	if f == nil && x.opts.Issuer.PAR == PARRequired {
		f = x.rejectUnlessStale(BadOAuthRequest, badRequest("invalid_request", "the issuer requires a pushed request"))
	}
	if f != nil {
		x.callBack(params.Get("redirect_uri"), params.Get("state"), url.Values{"error": {f.code}, "error_description": {f.description}})
		return
	}
	in.expires = x.arrived.Add(consentLifetime)
	x.consentPage(in)
}

func (x *exchange) authorizePushed(params url.Values) {
	in := x.co.takeSignIn("request " + params.Get("request_uri"))
	switch {
	case in == nil:
		x.errorPage(badRequest("invalid_request_uri", "This link has expired or was already used."))
	case len(params) != 2 || params.Get("client_id") != in.agent.ClientID:
		x.errorPage(x.badOAuth("invalid_request", "the URL of a pushed request has just its client_id and request_uri (§4.2)"))
	default:
		in.expires = x.arrived.Add(consentLifetime)
		x.consentPage(in)
	}
}

// callBack sends the browser back to the agent, always with iss (RFC 9207).
func (x *exchange) callBack(redirectURI, state string, result url.Values) {
	u, _ := url.Parse(redirectURI)
	result.Set("iss", x.opts.Issuer.URL)
	if state != "" {
		result.Set("state", state)
	}
	u.RawQuery = strings.TrimPrefix(u.RawQuery+"&"+result.Encode(), "&")
	http.Redirect(x.w, x.r, u.String(), http.StatusSeeOther)
}

func (q *oauthRequest) redeemCode() (*signIn, *refusal) {
	in, verifier := q.co.takeSignIn("code "+q.form.Get("code")), q.form.Get("code_verifier")
	switch {
	case in == nil:
		return nil, badRequest("invalid_grant", "The code has expired or was already used.")
	case in.agent.ClientID != q.agent.ClientID:
		return nil, q.badOAuth("invalid_grant", "the code was issued to another agent")
	case q.form.Get("redirect_uri") != in.redirectURI:
		return nil, q.badOAuth("invalid_grant", "the redirect_uri differs from the authorization request's")
	case !verifierSyntax.MatchString(verifier) || digest(verifier) != in.challenge:
		return nil, q.badOAuth("invalid_grant", "the code_verifier does not match the challenge")
	case in.dpopKey != "" && in.dpopKey != q.dpopKey:
		return nil, q.reject(BadProof, badRequest("invalid_grant", "the code is bound to another DPoP key"))
	}
	q.co.mu.Lock()
	defer q.co.mu.Unlock()
	q.co.keepSecret(verifier)
	return in, nil
}
