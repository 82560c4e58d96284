package poppytest

import (
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dunglas/httpsfv"
	"github.com/go-jose/go-jose/v4"
)

// idSyntax is that of the protocol's IDs (§8.2).
var idSyntax = regexp.MustCompile(`^[A-Za-z0-9_-]{1,256}$`)

// sessionIdleTime is how long an unused Session is remembered.
const sessionIdleTime = 7 * 24 * time.Hour

// A Caller is who sent a request, as the Company verified it.
type Caller struct {
	ClientID, UserID, AgentID, SessionID string
	// Version is the request's Poppy-Version.
	Version string
	// Extensions maps each declared extension to its version.
	Extensions map[string]string
	// Account is the name of the account; it is empty when signed out.
	Account string
	// Scopes are those of the access token.
	Scopes []string

	session *session
	grant   *grant // nil when signed out
}

// CallerOf returns the caller of a request to a [Route], or of one that passed
// [Verify]. For any other it returns nil.
func CallerOf(r *http.Request) *Caller {
	if x := exchangeOf(r); x != nil {
		return x.caller
	}
	return nil
}

// Verify checks a request to a handler given to [Company.Handle] as one to the
// API: its Session headers, and its token if it has one. If it reports false,
// it has answered.
func Verify(w http.ResponseWriter, r *http.Request) bool {
	x := exchangeOf(r)
	if x == nil {
		http.Error(w, "poppytest: Verify needs a request that a Company received", http.StatusInternalServerError)
		return false
	}
	return x.caller != nil || x.admitAs(placeService)
}

// admitAs checks a request to an unchecked route as one to another place.
func (x *exchange) admitAs(p place) bool {
	rt := *x.route
	rt.place = p
	x.route = &rt
	return x.admit()
}

// RequireScopes reports whether a verified request is signed in with all the
// scopes. If not, it has answered with the challenge of §7.
func RequireScopes(w http.ResponseWriter, r *http.Request, scopes ...string) bool {
	if !Verify(w, r) {
		return false
	}
	x := exchangeOf(r)
	f := x.caller.need(scopes)
	if f != nil {
		x.refuse(f)
	}
	return f == nil
}

// need returns the challenge for a caller who lacks the account or any of the scopes.
func (c *Caller) need(scopes []string) *refusal {
	switch {
	case c.Account == "":
		return &refusal{status: http.StatusUnauthorized, challenge: true, scopes: scopes, description: "This needs an account."}
	case !containsAll(c.Scopes, scopes):
		return &refusal{status: http.StatusForbidden, code: "insufficient_scope", challenge: true, scopes: scopes}
	}
	return nil
}

// user identifies the User among those of all agents.
func (c *Caller) user() string { return c.ClientID + " " + c.UserID }

func containsAll(have, want []string) bool {
	return !slices.ContainsFunc(want, func(s string) bool { return !slices.Contains(have, s) })
}

// A session is guarded by Company.mu.
type session struct {
	userID, agentID, version, extensions string

	account  string // the first that signed in
	ended    bool
	lastUsed time.Time
	cart     []cartLine

	// In 0.1 and 0.2 the Company names a Session, and signs it in as a whole.
	id, clientID string
	grant        *grant
}

// A delegation has been verified, and is kept so that it is verified once.
type delegation struct {
	clientID, signer, thumbprint string
	key                          *jose.JSONWebKey
	issued, expires              time.Time
}

// A keyUse is whom a delegated or DPoP key serves.
type keyUse struct {
	role, user string
	lastUsed   time.Time
}

type sessions struct {
	byID        map[string]*session    // by client ID and sid
	delegations map[string]*delegation // by digest
	keys        map[string]keyUse      // by thumbprint
	spent       seenIDs                // of Session JWTs and proofs
}

func newSessions() sessions {
	return sessions{
		byID: map[string]*session{}, delegations: map[string]*delegation{}, keys: map[string]keyUse{},
		spent: seenIDs{period: 2 * clockWindow},
	}
}

func (s *sessions) sweep(now time.Time) {
	dropExpired(s.byID, now, func(s *session) time.Time { return s.lastUsed.Add(sessionIdleTime) })
	dropExpired(s.keys, now, func(k keyUse) time.Time { return k.lastUsed.Add(sessionIdleTime) })
	dropExpired(s.delegations, now, func(d *delegation) time.Time { return d.expires })
}

// EndSessions ends every Session. Each gets session_ended from then on.
func (c *Company) EndSessions() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.sessions.byID {
		s.ended = true
	}
}

// verify sets x.caller, or answers and reports false.
func (x *exchange) verify(takesToken bool) bool {
	var f *refusal
	if x.opts.edition().sessionTokens {
		f = x.authenticateByToken()
	} else {
		f = x.authenticate(takesToken)
	}
	if x.caller != nil {
		x.co.mu.Lock()
		x.entry.Caller = x.caller
		x.co.mu.Unlock()
	}
	if f != nil {
		x.refuse(f)
	}
	return f == nil
}

func (x *exchange) authenticate(takesToken bool) *refusal {
	_, token, _ := strings.Cut(x.r.Header.Get("Authorization"), " ")
	t, d, f := x.verifySessionJWT(token)
	if f != nil {
		return f
	}
	caller := &Caller{ClientID: t.Issuer, UserID: t.Subject, AgentID: t.AgentID, SessionID: t.SessionID}
	if f := x.readVersions(caller); f != nil {
		return f
	}
	if f := x.enterSession(caller, d.thumbprint); f != nil {
		return f
	}
	x.checkOperatorSignature()
	if takesToken && x.r.Header.Get("Authorization") != "" {
		return x.verifyToken()
	}
	if takesToken && x.r.Header.Get("DPoP") != "" {
		x.violate(BadProof, "a DPoP proof came without a token")
	}
	return nil
}

// verifySessionJWT makes the checks of §5.3, and spends the jti.
func (x *exchange) verifySessionJWT(token string) (*jwt, *delegation, *refusal) {
	fail := func(what string, err error) (*jwt, *delegation, *refusal) {
		return nil, nil, x.rejectJWT(BadSession, badRequest("invalid_session", ""), what, err)
	}
	const what = "the Session JWT"
	headers := x.r.Header.Values("Poppy-Session")
	if len(headers) == 0 && x.co.changed.Load() && x.co.holdsToken([]byte(token)) {
		return nil, nil, badRequest("invalid_session", "A token alone names no Session in this version.")
	}
	if len(headers) != 1 {
		return fail("the request", fmt.Errorf("has %d Poppy-Session headers", len(headers)))
	}
	t, err := parseJWT(headers[0], "poppy-session+jwt", jose.ES256)
	if err != nil {
		return fail(what, err)
	}
	raw, _ := t.header.ExtraHeaders["poppy_dlg"].(string)
	d, err := x.verifyDelegation(raw)
	if err != nil {
		return fail("the delegation", err)
	}
	switch {
	case t.Issuer != d.clientID:
		err = errors.New("has an iss that differs from the delegation's")
	case t.header.KeyID != d.thumbprint:
		err = errors.New("has a kid that is not the delegated key's thumbprint")
	case !idSyntax.MatchString(t.SessionID) || len(t.SessionID) < minRandomID:
		err = errors.New("has a sid that is malformed, or short enough to guess")
	case t.Subject == "":
		err = errors.New("has no sub")
	default:
		if err = t.verify(d.key); err == nil {
			err = x.checkBinding(t, token)
		}
	}
	if err != nil {
		return fail(what, err)
	}
	if t.Audience != x.opts.identifier() {
		return nil, nil, x.rejectUnlessStale(BadSession, badRequest("invalid_session", "%s has the aud %q, not %q", what, t.Audience, x.opts.identifier()))
	}
	if !x.spend(&x.co.sessions.spent, t) {
		return nil, nil, x.reject(RepeatedJTI, badRequest("invalid_session", "%s has a jti that was seen before", what))
	}
	return t, d, nil
}

// spend reports whether t's jti is new.
func (x *exchange) spend(s *seenIDs, t *jwt) bool {
	x.co.mu.Lock()
	defer x.co.mu.Unlock()
	x.co.keepSecret(t.raw)
	return s.spend(t.ID, x.arrived)
}

func (x *exchange) verifyDelegation(raw string) (*delegation, error) {
	c, id := x.co, digest(raw)
	c.mu.Lock()
	d := c.sessions.delegations[id]
	c.mu.Unlock()
	if d != nil {
		// Withdrawing a key voids its delegations (§10.7).
		if a, err := x.agent(d.clientID, d.signer); err != nil || len(a.keys.Key(d.signer)) == 0 {
			d = nil
		}
	}
	if d == nil {
		var err error
		if d, err = x.readDelegation(raw); err != nil {
			return nil, err
		}
		c.mu.Lock()
		c.sessions.delegations[id] = d
		c.mu.Unlock()
	}
	return d, x.checkTime(func(now time.Time) bool { return now.Before(d.expires) && d.issued.Sub(now) <= clockWindow })
}

func (x *exchange) readDelegation(raw string) (*delegation, error) {
	t, err := parseJWT(raw, "poppy-delegation+jwt", jose.ES256, jose.PS384)
	if err != nil {
		return nil, err
	}
	a, err := x.verifyByAgent(t)
	if err != nil {
		return nil, err
	}
	key := t.Confirm.Key
	switch {
	case key == nil || !key.IsPublic():
		return nil, errors.New("has no cnf.jwk, or a private one")
	case slices.Contains(a.thumbprints, thumbprint(key)):
		return nil, errors.New("delegates to a key of the jwks_uri")
	case t.Expires-t.IssuedAt > 24*60*60:
		return nil, errors.New("lasts more than 24 hours")
	case t.Subject != "" || t.Audience != "" || t.AgentID != "" || t.SessionID != "":
		return nil, errors.New("says something about a User or a Company")
	}
	return &delegation{
		clientID: t.Issuer, signer: t.header.KeyID, key: key, thumbprint: thumbprint(key),
		issued: time.Unix(t.IssuedAt, 0), expires: time.Unix(t.Expires, 0),
	}, nil
}

// readVersions reads Poppy-Version and Poppy-Extensions (§3.4).
func (x *exchange) readVersions(caller *Caller) *refusal {
	if x.readDraftVersion(caller) {
		return nil
	}
	caller.Version = x.r.Header.Get("Poppy-Version")
	if !x.opts.serves(caller.Version) {
		f := badRequest("version_unsupported", "Poppy-Version is %q, but the Company serves %v", caller.Version, x.opts.versions())
		return x.rejectUnlessStale(BadVersion, f)
	}
	var err error
	if caller.Extensions, err = parseExtensions(x.r.Header.Values("Poppy-Extensions")); err != nil {
		x.violate(BadExtensions, "Poppy-Extensions %v", err)
	}
	for name, version := range caller.Extensions {
		if !x.co.routing.Load().extensions[name+";"+version] && !x.co.changed.Load() {
			x.violate(BadExtensions, "poppy.json does not list version %q of %q", version, name)
		}
	}
	if caller.Extensions["operations"] == "" && x.carriesApproval() {
		x.violate(BadApproval, "an approval came in a Session that does not declare Operations, where a Company may ignore it and act")
	}
	return nil
}

func parseExtensions(header []string) (map[string]string, error) {
	if len(header) == 0 {
		return nil, nil
	}
	list, err := httpsfv.UnmarshalList(header)
	if err != nil {
		return nil, fmt.Errorf("is not a List: %w", err)
	}
	declared := map[string]string{}
	for _, member := range list {
		item, _ := member.(httpsfv.Item)
		name, ok := item.Value.(string)
		if !ok {
			return nil, errors.New("has a member that is not a String")
		}
		v, _ := item.Params.Get("v")
		version, ok := v.(string)
		if _, twice := declared[name]; !ok || twice {
			return nil, fmt.Errorf("names %q twice, or without a String v", name)
		}
		declared[name] = version
	}
	return declared, nil
}

// enterSession finds or starts the caller's Session, and sets x.caller.
func (x *exchange) enterSession(caller *Caller, delegatedKey string) *refusal {
	_, end := x.takeFault(EndSession)
	c := x.co
	c.mu.Lock()
	defer c.mu.Unlock()
	now := session{userID: caller.UserID, agentID: caller.AgentID, version: caller.Version, extensions: strings.Join(x.r.Header.Values("Poppy-Extensions"), ", ")}
	id := caller.ClientID + " " + caller.SessionID
	s := c.sessions.byID[id]
	if s == nil {
		s = &now
		c.sessions.byID[id] = s
		c.record.stats.Sessions++
		x.checkUnlinked("sid", caller.SessionID)
		x.checkUnlinked("User ID", caller.UserID)
		x.checkUnlinked("Agent ID", caller.AgentID)
	}
	if s.userID != now.userID || s.agentID != now.agentID {
		return x.reject(SessionChanged, badRequest("invalid_session", "the sid was used with another User ID or Agent ID"))
	}
	if s.version != now.version || s.extensions != now.extensions {
		return x.reject(SessionChanged, badRequest("invalid_session", "the Session began with version %s and extensions [%s], and now has %s and [%s]", s.version, s.extensions, now.version, now.extensions))
	}
	if !x.claimKey(delegatedKey, "delegated", caller) {
		return badRequest("invalid_session", "the delegated key is in use for something else")
	}
	s.lastUsed, s.ended = x.arrived, s.ended || end
	caller.session, x.caller, x.subject = s, caller, caller.user()
	if s.ended {
		return badRequest("session_ended", "The Session has ended.")
	}
	return nil
}

// claimKey reports whether a key serves only this User, in only this role. The
// caller holds c.mu.
func (x *exchange) claimKey(thumbprint, role string, caller *Caller) bool {
	use, known := x.co.sessions.keys[thumbprint]
	switch {
	case !known:
		x.checkUnlinked("key", thumbprint)
	case use.role != role:
		x.violate(SharedKey, "one key is both the delegated key and the DPoP key (§5.2)")
		return false
	case use.user != caller.user():
		x.violate(SharedKey, "a %s key served a second User ID (§4.5, §5.2)", role)
		return false
	}
	x.co.sessions.keys[thumbprint] = keyUse{role: role, user: caller.user(), lastUsed: x.arrived}
	return true
}

// checkUnlinked records a value that was also shown under another Company identifier.
func (x *exchange) checkUnlinked(what, value string) {
	if value == "" {
		return
	}
	here := x.opts.identifier()
	if first, _ := x.co.network.seenAt.LoadOrStore(what+" "+value, here); first != here {
		x.violate(Linkable, "this %s was also shown to %s (§5.1)", what, first)
	}
}
