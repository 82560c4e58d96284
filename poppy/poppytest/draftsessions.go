package poppytest

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const (
	grantSession = "urn:ietf:params:oauth:grant-type:jwt-bearer"
	// shortAssertionLife is what the strictest Companies on 0.1 accept.
	shortAssertionLife = time.Minute
)

// tokenRoutes are the endpoints that 0.1 and 0.2 have in their own form.
func (c *Company) tokenRoutes(o *Options) []*route {
	if o.NoIssuer {
		return nil
	}
	at := o.Issuer.endpoint
	routes := []*route{
		documentRoute(wellKnown("oauth-authorization-server", o.Issuer.URL), func(o *Options) any { return c.draftIssuerMetadata(o) }),
		{method: http.MethodGet, url: resourceMetadataURL(o.origin()), place: placeDocument, serve: func(x *exchange) { http.NotFound(x.w, x.r) }},
		oauthRoute(at("/token"), (*oauthRequest).sessionToken),
		absent(http.MethodPost, at("/par")),
		{method: http.MethodPost, url: at("/mediated"), place: placeService, serve: (*exchange).startMediated},
		{method: http.MethodPost, url: at("/mediated/{id}"), place: placeService, serve: (*exchange).finishMediated},
	}
	if o.Website.joins() {
		routes = append(routes,
			absent(http.MethodGet, o.origin()+joinPath), absent(http.MethodPost, o.origin()+joinPath+"/authorize"),
			&route{method: http.MethodPost, url: o.origin() + joinPath, place: placeBrowser, serve: (*exchange).joinByAssertion})
	}
	return routes
}

// draftIssuerMetadata has no more than §3.2 requires.
func (c *Company) draftIssuerMetadata(o *Options) map[string]any {
	current, m := c.issuerMetadata(o), map[string]any{"poppy_domains": []string{o.Domain}}
	for _, name := range []string{"issuer", "token_endpoint", "revocation_endpoint", "authorization_endpoint", "device_authorization_endpoint"} {
		if value, ok := current[name]; ok {
			m[name] = value
		}
	}
	return m
}

// assertionAudience is the aud of a client or Session assertion in this request.
func (x *exchange) assertionAudience() string {
	if x.opts.edition().first {
		return x.target()
	}
	return x.opts.Issuer.URL
}

// checkDraftClient adds the rules of 0.1 and 0.2 to those of every request to the issuer.
func (q *oauthRequest) checkDraftClient() *refusal {
	if !q.opts.edition().sessionTokens {
		return nil
	}
	if slices.ContainsFunc(q.agent.RedirectURIs, func(uri string) bool { return !strings.HasPrefix(uri, "https://") }) {
		return q.rejectUnlessStale(BadClientMetadata, &refusal{status: http.StatusUnauthorized, code: "invalid_client", description: "a redirect URI is not HTTPS (§4.1)"})
	}
	if !q.form.Has("grant_type") && (q.form.Has("session_id") || q.r.Header.Get("DPoP") != "") {
		return q.notInVersion("only the token endpoint takes a session_id or a proof")
	}
	return nil
}

// sessionToken is the token endpoint (§4.2, §4.5, §4.6, §4.8).
func (q *oauthRequest) sessionToken() *refusal {
	grantType := q.form.Get("grant_type")
	resource, f := q.resourceNamed(q.form.Get("resource"))
	if f != nil {
		return f
	}
	// The server's metadata lists no DPoP algorithm, so its tokens are Bearer (§4.3).
	forMCP := resource == mcpURL(q.opts)
	switch {
	case forMCP && q.opts.edition().first && q.dpopKey != "":
		return q.notInVersion("the token for an MCP server is requested without a proof")
	case !forMCP && q.dpopKey == "":
		return q.rejectUnlessStale(BadProof, badRequest("invalid_dpop_proof", "a token request needs a proof"))
	}

	var s *session
	var in *signIn
	var userID string
	s, f = q.namedSession()
	if f != nil {
		return f
	}
	switch grantType {
	case grantSession:
		userID, f = q.verifySessionAssertion()
	case grantRefresh:
	case grantCode, grantDevice:
		if s == nil {
			return q.badOAuth("invalid_request", "a sign-in is finished in a Session, by its session_id")
		}
		f = q.checkGrantType(q.agent, grantType)
		if f == nil && grantType == grantCode {
			in, f = q.redeemCode()
		} else if f == nil {
			in, f = q.pollDevice()
		}
	default:
		f = q.rejectUnlessStale(BadOAuthRequest, badRequest("unsupported_grant_type", "this version has no grant %q", grantType))
	}
	if f != nil {
		return f
	}
	return q.answerWith(func() (tokens *tokenResponse, f *refusal) {
		switch grantType {
		case grantSession:
			s, tokens, f = q.renewSignedOut(s, userID, resource)
		case grantRefresh:
			s, tokens, f = q.renewSignedIn(s, resource)
		default:
			tokens, f = q.signSessionIn(s, in, resource)
		}
		if f == nil {
			f = q.bind(s, tokens, forMCP)
		}
		return tokens, f
	})
}

// namedSession returns the Session of session_id, or nil if there is no such parameter.
func (q *oauthRequest) namedSession() (*session, *refusal) {
	if !q.form.Has("session_id") {
		return nil, nil
	}
	q.co.mu.Lock()
	defer q.co.mu.Unlock()
	s := q.co.sessions.byID[q.agent.ClientID+" "+q.form.Get("session_id")]
	if s == nil || s.ended {
		return nil, badRequest("invalid_session", "The Session has ended.")
	}
	return s, nil
}

// verifyShortLived checks and spends a JWT that a published key signed for audience.
func (x *exchange) verifyShortLived(raw, typ, audience string) (*jwt, error) {
	t, err := parseJWT(raw, typ, jose.ES256, jose.PS384)
	if err != nil {
		return nil, err
	}
	if _, err := x.verifyByAgent(t); err != nil {
		return nil, err
	}
	issued, expires := time.Unix(t.IssuedAt, 0), time.Unix(t.Expires, 0)
	switch {
	case t.Audience != audience:
		return nil, fmt.Errorf("has the aud %q, not %q", t.Audience, audience)
	case t.Subject == "" || t.Subject == t.Issuer:
		return nil, errors.New("has no User ID in sub")
	case expires.Sub(issued) > shortAssertionLife:
		return nil, errors.New("lasts more than a minute")
	case !x.spend(&x.co.issuer.assertions, t):
		return nil, errors.New("has a jti that was seen before")
	}
	return t, x.checkTime(func(now time.Time) bool { return now.Before(expires) && issued.Sub(now) <= clockWindow })
}

func (q *oauthRequest) verifySessionAssertion() (userID string, _ *refusal) {
	t, err := q.verifyShortLived(q.form.Get("assertion"), "JWT", q.assertionAudience())
	if err == nil && t.Issuer != q.agent.ClientID {
		err = errors.New("has an iss that is not the authenticated client")
	}
	if err != nil {
		return "", q.rejectJWT(BadSession, badRequest("invalid_grant", ""), "the Session assertion", err)
	}
	if q.form.Has("scope") {
		return "", q.badOAuth("invalid_scope", "a signed-out token has no scope")
	}
	return t.Subject, nil
}

// The next five run under Company.mu.

func (q *oauthRequest) newSession(userID string) *session {
	c := q.co
	s := &session{id: c.newID("ses"), clientID: q.agent.ClientID, userID: userID, version: q.opts.Version, lastUsed: q.arrived}
	c.sessions.byID[s.clientID+" "+s.id] = s
	c.record.stats.Sessions++
	q.checkUnlinked("User ID", userID)
	return s
}

func (q *oauthRequest) renewSignedOut(s *session, userID, resource string) (*session, *tokenResponse, *refusal) {
	switch {
	case s == nil:
		s = q.newSession(userID)
	case s.userID != userID:
		return nil, nil, q.reject(SessionChanged, badRequest("invalid_session", "the Session is another User's"))
	case s.signedIn():
		// The texts leave this open. It is told, and the agent has to cope.
		tokens, f := q.issueAccessToken(s.grant, s.grant.scopes, resource)
		return s, tokens, f
	}
	tokens, f := q.issueAccessToken(&grant{clientID: s.clientID, userID: userID}, nil, resource)
	return s, tokens, f
}

func (q *oauthRequest) renewSignedIn(s *session, resource string) (*session, *tokenResponse, *refusal) {
	if g := q.co.grantOf(q.form.Get("refresh_token")); g != nil {
		if s == nil {
			s = q.newSession(g.userID)
		}
		if g.userID != s.userID {
			return nil, nil, q.reject(BadToken, badRequest("invalid_session", "the Account Token is another User's"))
		}
		if s.account != "" && s.account != g.account {
			return nil, nil, badRequest("account_mismatch", "The Session belongs to another account.")
		}
		g.dpopKey = q.dpopKey // An Account Token is bound to the client, and to no key.
	}
	tokens, f := q.refresh(resource)
	return s, tokens, f
}

func (q *oauthRequest) signSessionIn(s *session, in *signIn, resource string) (*tokenResponse, *refusal) {
	if s.account != "" && s.account != in.account {
		return nil, badRequest("account_mismatch", "The Session belongs to another account.")
	}
	return q.finishSignIn(in, resource)
}

// bind ties a new token to its Session, which is from then on as the token is.
func (q *oauthRequest) bind(s *session, tokens *tokenResponse, bearer bool) *refusal {
	t := q.co.issuer.tokens[tokens.AccessToken]
	t.session, t.dpopKey, tokens.TokenType = s, q.dpopKey, "DPoP"
	if bearer {
		t.dpopKey, tokens.TokenType = "", "Bearer"
	}
	if q.dpopKey != "" && !q.claimKey(q.dpopKey, "DPoP", &Caller{ClientID: s.clientID, UserID: s.userID}) {
		return badRequest("invalid_dpop_proof", "the DPoP key is in use for another User")
	}
	if t.grant.account != "" {
		t.grant.userID, s.grant, s.account = s.userID, t.grant, t.grant.account
	}
	s.lastUsed, tokens.SessionID, tokens.SignedIn = q.arrived, s.id, new(t.grant.account != "")
	return nil
}

func (s *session) signedIn() bool { return s.grant != nil && !s.grant.revoked }

// authenticateByToken verifies a request to a service of 0.1 or 0.2 (§4.3, §6).
func (x *exchange) authenticateByToken() *refusal {
	c := x.co
	for _, name := range []string{"Poppy-Session", "Poppy-Version", "Poppy-Extensions"} {
		if x.r.Header[name] != nil {
			x.notInVersion("there is no " + name)
		}
	}
	scheme, value, _ := strings.Cut(x.r.Header.Get("Authorization"), " ")
	if !strings.HasPrefix(value, c.idPrefix(accessTokenKind)) {
		return x.rejectUnlessStale(BadToken, challenge("invalid_token", "the request has no Session Token of this Company"))
	}
	var proofKey string
	if strings.EqualFold(scheme, "DPoP") {
		var f *refusal
		proofKey, f = x.verifyProof(value)
		if f != nil {
			f.status, f.challenge = http.StatusUnauthorized, true
			return f
		}
	}
	_, expire := x.takeFault(ExpireToken)
	_, end := x.takeFault(EndSession)
	caller, f := x.callerOfToken(value, proofKey, expire, end)
	if f != nil {
		return f
	}
	x.readDeclared(caller)
	x.caller, x.subject = caller, caller.user()
	x.checkOperatorSignature()
	return nil
}

func (x *exchange) callerOfToken(value, proofKey string, expire, end bool) (*Caller, *refusal) {
	c := x.co
	c.mu.Lock()
	defer c.mu.Unlock()
	if expire {
		delete(c.issuer.tokens, value)
	}
	t := c.issuer.tokens[value]
	if t == nil || t.session == nil || !x.arrived.Before(t.expires) {
		return nil, challenge("invalid_token", "The Session Token has expired.")
	}
	s := t.session
	s.ended = s.ended || end
	switch {
	case s.ended:
		return nil, challenge("invalid_token", "The Session has ended.")
	case proofKey != t.dpopKey:
		return nil, x.reject(BadProof, challenge("invalid_dpop_proof", "the request has no proof by the token's key, or has one for a Bearer token"))
	case t.resource != x.route.resource:
		return nil, x.rejectUnlessStale(WrongResource, challenge("invalid_token", fmt.Sprintf("the token is for the resource %q, but this service takes %q", t.resource, x.route.resource)))
	}
	s.lastUsed = x.arrived
	caller := &Caller{ClientID: s.clientID, UserID: s.userID, SessionID: s.id, Version: x.opts.Version, session: s}
	// A token keeps the state that it was issued in, until its Account Token is revoked (§4.9).
	if g := t.grant; g.account != "" && !g.revoked {
		caller.Account, caller.Scopes, caller.grant = g.account, t.scopes, g
	}
	return caller, nil
}

// joinByAssertion is the one step of §5.
func (x *exchange) joinByAssertion() {
	form, _ := url.ParseQuery(string(x.body))
	t, err := x.verifyShortLived(form.Get("assertion"), "poppy-browser+jwt", x.target())
	var claims struct {
		SessionID string `json:"session_id"`
		ReturnTo  string `json:"return_to"`
	}
	if err == nil {
		err = json.Unmarshal(t.signed.UnsafePayloadWithoutVerification(), &claims)
	}
	if target, parseErr := url.Parse(claims.ReturnTo); err == nil && (parseErr != nil || !onDomain(target, &url.URL{Host: x.opts.Domain})) {
		err = errors.New("has a return_to that is not HTTPS on the Company's domain")
	}
	if err != nil {
		(&visit{exchange: x}).refusePage(x.rejectJWT(BadJoin, badRequest("invalid_request", ""), "the browser assertion", err))
		return
	}

	c, cookie := x.co, ""
	c.mu.Lock()
	if s := c.sessions.byID[t.Issuer+" "+claims.SessionID]; s != nil && !s.ended && s.userID == t.Subject {
		cookie = c.newSecret("cookie")
		stateOf[*website](c).browsers[cookie] = &Caller{ClientID: s.clientID, UserID: s.userID, SessionID: s.id, Version: s.version, session: s}
	}
	c.mu.Unlock()
	if cookie == "" {
		(&visit{exchange: x}).refusePage(badRequest("invalid_request", "The Session has ended."))
		return
	}
	setCookie(x, sessionCookie, cookie, http.SameSiteLaxMode, 0)
	http.Redirect(x.w, x.r, claims.ReturnTo, http.StatusSeeOther)
}
