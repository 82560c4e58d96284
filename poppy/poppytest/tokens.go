package poppytest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const (
	accessTokenKind  = "at"
	refreshTokenKind = "rt"
)

// An accessToken is guarded by Company.mu.
type accessToken struct {
	grant    *grant
	scopes   []string
	resource string // "" is the default token
	dpopKey  string // a thumbprint; "" for a Bearer token
	expires  time.Time
	session  *session // in 0.1 and 0.2
}

// ExpireTokens makes every access token expire now. Refresh tokens still work.
func (c *Company) ExpireTokens() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.issuer.tokens)
}

// RotateNonces makes every DPoP nonce stale.
func (c *Company) RotateNonces() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.issuer.nonceSeed = rand.Text()
}

// verifyToken checks the access token and its proof (§7), and signs x.caller in.
func (x *exchange) verifyToken() *refusal {
	c, caller := x.co, x.caller
	scheme, value, _ := strings.Cut(x.r.Header.Get("Authorization"), " ")
	if !strings.HasPrefix(value, c.idPrefix(accessTokenKind)) {
		return x.reject(BadToken, challenge("invalid_token", "this Company never issued the access token"))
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

	c.mu.Lock()
	defer c.mu.Unlock()
	if expire {
		delete(c.issuer.tokens, value)
	}
	t := c.issuer.tokens[value]
	if t == nil || t.grant.revoked || !x.arrived.Before(t.expires) {
		return challenge("invalid_token", "The access token has expired or was revoked.")
	}
	g, wantScheme := t.grant, "Bearer"
	if t.dpopKey != "" {
		wantScheme = "DPoP"
	}
	switch {
	case !strings.EqualFold(scheme, wantScheme):
		return x.reject(BadToken, challenge("invalid_token", fmt.Sprintf("a %s token came under the scheme %s", wantScheme, scheme)))
	case proofKey != t.dpopKey:
		return x.reject(BadProof, challenge("invalid_dpop_proof", "the proof is not by the key that the token is bound to"))
	case g.clientID != caller.ClientID:
		return x.reject(BadToken, challenge("invalid_token", "the token was issued to another agent"))
	case g.userID != "" && g.userID != caller.UserID:
		return x.reject(BadToken, challenge("invalid_token", "one sign-in served a second User ID"))
	case t.resource != x.route.resource:
		return x.rejectUnlessStale(WrongResource, challenge("invalid_token", fmt.Sprintf("the token is for the resource %q, but this service takes %q", t.resource, x.route.resource)))
	case g.dpopKey != "" && !x.claimKey(g.dpopKey, "DPoP", caller):
		return challenge("invalid_token", "the DPoP key is in use for something else")
	}
	g.userID = caller.UserID

	s := caller.session
	if s.account != "" && s.account != g.account {
		s.ended = true
		return badRequest("session_ended", "The Session was signed in to another account.")
	}
	s.account = g.account
	caller.Account, caller.Scopes, caller.grant = g.account, t.scopes, g
	return nil
}

// verifyProof checks the DPoP header (RFC 9449 §4.3) and returns its key's
// thumbprint. token is empty at the issuer.
func (x *exchange) verifyProof(token string) (string, *refusal) {
	fail := func(err error) (string, *refusal) {
		return "", x.rejectJWT(BadProof, badRequest("invalid_dpop_proof", ""), "the DPoP proof", err)
	}
	headers := x.r.Header.Values("DPoP")
	if len(headers) != 1 {
		return fail(errors.New("is missing or repeated"))
	}
	t, err := parseJWT(headers[0], "dpop+jwt", jose.ES256)
	if err != nil {
		return fail(err)
	}
	key := t.header.JSONWebKey
	if key == nil || !key.IsPublic() {
		return fail(errors.New("has no public jwk"))
	}
	if err := t.verify(key); err != nil {
		return fail(err)
	}
	if err := x.checkBinding(t, token); err != nil {
		return fail(err)
	}
	c := x.co
	if !x.spend(&c.sessions.spent, t) {
		return "", x.reject(RepeatedJTI, badRequest("invalid_dpop_proof", "the DPoP proof has a jti that was seen before"))
	}
	id := thumbprint(key)
	x.checkUnlinked("key", id)
	if x.opts.Issuer.DPoP != DPoPNonces {
		return id, nil
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	nonce := digest(c.issuer.nonceSeed + id + hostname(x.r.Host))[:22] // for one key at one host
	x.w.Header().Set("DPoP-Nonce", nonce)
	if t.Nonce != nonce {
		c.record.stats.NonceChallenges++
		return "", badRequest("use_dpop_nonce", "Use the nonce in DPoP-Nonce.")
	}
	return id, nil
}
