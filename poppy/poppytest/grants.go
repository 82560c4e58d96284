package poppytest

import (
	"cmp"
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// A grant is what one sign-in gave. Company.mu guards it.
type grant struct {
	id, clientID, account string
	userID                string // the first that used it
	scopes                []string
	resources             []string // nil covers all
	dpopKey               string
	refreshToken          string
	// orphaned is the refresh token whose replacement was in a lost answer.
	orphaned string
	revoked  bool
	number   int
}

// A Grant is a sign-in that has not been revoked.
type Grant struct {
	ClientID, Account string
	// UserID is empty until one of the grant's tokens is used.
	UserID string
	Scopes []string
	// DPoP says whether the refresh token is bound to a key.
	DPoP bool
}

// Grants returns the live grants, oldest first.
func (c *Company) Grants() []Grant {
	c.mu.Lock()
	defer c.mu.Unlock()
	var grants []Grant
	for _, g := range slices.SortedFunc(maps.Values(c.issuer.grants), func(a, b *grant) int { return cmp.Compare(a.number, b.number) }) {
		grants = append(grants, Grant{ClientID: g.clientID, Account: g.account, UserID: g.userID, Scopes: slices.Clone(g.scopes), DPoP: g.dpopKey != ""})
	}
	return grants
}

// Disconnect revokes every grant of an account, as its owner can at the Company (§5.5).
func (c *Company) Disconnect(account string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, g := range c.issuer.grants {
		if g.account == account {
			c.issuer.revoke(g)
		}
	}
}

func (s *issuer) revoke(g *grant) {
	g.revoked = true
	delete(s.grants, g.id)
}

// rotate gives g a new refresh token. The token holds the grant's ID, so that
// a replaced one is recognized without being stored.
func (c *Company) rotate(g *grant) {
	g.refreshToken = c.keepSecret(c.idPrefix(refreshTokenKind) + g.id + "_" + rand.Text())
}

// grantOf returns the live grant that a refresh token is or was for, or nil.
func (c *Company) grantOf(refreshToken string) *grant {
	id, _, _ := strings.Cut(strings.TrimPrefix(refreshToken, c.idPrefix(refreshTokenKind)), "_")
	return c.issuer.grants[id]
}

// A tokenResponse is the token endpoint's answer.
type tokenResponse struct {
	AccessToken  string `json:"access_token"`
	TokenType    string `json:"token_type"`
	ExpiresIn    int    `json:"expires_in"`
	RefreshToken string `json:"refresh_token,omitempty"`
	Scope        string `json:"scope"`
	// These are of 0.1 and 0.2.
	SessionID string `json:"session_id,omitempty"`
	SignedIn  *bool  `json:"signed_in,omitempty"`
	Status    string `json:"status,omitempty"`
}

func (q *oauthRequest) token() *refusal {
	grantType := q.form.Get("grant_type")
	if f := q.checkGrantType(q.agent, grantType); f != nil {
		return f
	}
	if len(q.form["resource"]) > 1 {
		return q.badOAuth("invalid_target", "a token request names more than one resource")
	}
	resource, f := q.resourceNamed(q.form.Get("resource"))
	if f != nil {
		return f
	}
	var in *signIn
	switch grantType {
	case grantRefresh:
		return q.answerWith(func() (*tokenResponse, *refusal) { return q.refresh(resource) })
	case grantCode:
		in, f = q.redeemCode()
	case grantDevice:
		in, f = q.pollDevice()
	case grantMediated:
		in, f = q.mediate()
	}
	if f != nil {
		return f
	}
	return q.answerWith(func() (*tokenResponse, *refusal) { return q.finishSignIn(in, resource) })
}

// answerWith runs issue under c.mu, and sends its tokens.
func (q *oauthRequest) answerWith(issue func() (*tokenResponse, *refusal)) *refusal {
	q.co.mu.Lock()
	tokens, f := issue()
	q.co.mu.Unlock()
	if f == nil {
		writeJSON(q.w, http.StatusOK, tokens)
	}
	return f
}

func (q *oauthRequest) finishSignIn(in *signIn, resource string) (*tokenResponse, *refusal) {
	c := q.co
	g := &grant{id: rand.Text()[:16], clientID: in.agent.ClientID, account: in.account, scopes: in.granted, resources: in.resources, dpopKey: q.dpopKey}
	if resource == "" && len(g.resources) == 1 && (q.opts.Issuer.OneResource || q.opts.Issuer.NeedResource) {
		resource = g.resources[0]
	}
	tokens, f := q.issueAccessToken(g, g.scopes, resource)
	if f != nil {
		return nil, f
	}
	c.record.stats.SignIns++
	g.number = c.record.stats.SignIns
	c.issuer.grants[g.id] = g
	if q.mayUse(in.agent, grantRefresh) && (!q.opts.Issuer.NeedOfflineAccess || slices.Contains(in.scopes, offlineAccess)) {
		c.rotate(g)
		tokens.RefreshToken = g.refreshToken
	}
	return tokens, nil
}

func (q *oauthRequest) refresh(resource string) (*tokenResponse, *refusal) {
	c, presented := q.co, q.form.Get("refresh_token")
	if !strings.HasPrefix(presented, c.idPrefix(refreshTokenKind)) {
		return nil, q.reject(BadToken, badRequest("invalid_grant", "this Company never issued the refresh token"))
	}
	g := c.grantOf(presented)
	switch {
	case g == nil:
		return nil, badRequest("invalid_grant", "The grant was revoked.")
	case g.clientID != q.agent.ClientID:
		return nil, q.reject(BadToken, badRequest("invalid_grant", "the refresh token was issued to another agent"))
	case presented != g.refreshToken:
		if presented == g.orphaned {
			c.record.stats.RefreshesAfterLoss++
		} else {
			c.record.stats.RefreshReuses++
		}
		c.issuer.revoke(g)
		return nil, badRequest("invalid_grant", "The refresh token was already used.")
	case g.dpopKey != "" && g.dpopKey != q.dpopKey && q.opts.Issuer.DPoP != DPoPOff &&
		(q.dpopKey == "" || !q.opts.anyEdition(func(e edition) bool { return e.dpopKeyMayChange })):
		return nil, q.reject(BadProof, badRequest("invalid_grant", "the refresh has no proof by the key that the grant is bound to"))
	}
	if q.opts.Issuer.NeedResource && !q.form.Has("resource") && len(g.resources) == 1 {
		resource = g.resources[0]
	}
	scopes := g.scopes
	if narrowed := accountScopes(strings.Fields(q.form.Get("scope"))); len(narrowed) > 0 {
		if !containsAll(g.scopes, narrowed) {
			return nil, badRequest("invalid_scope", "A scope was never granted.")
		}
		scopes = narrowed
	}
	tokens, f := q.issueAccessToken(g, scopes, resource)
	if f != nil {
		return nil, f
	}
	c.record.stats.Refreshes++
	g.dpopKey = q.dpopKey
	if !q.opts.Issuer.NoRotation {
		if q.w.lost {
			g.orphaned = presented
		}
		c.rotate(g)
		tokens.RefreshToken = g.refreshToken
	}
	return tokens, nil
}

func (q *oauthRequest) issueAccessToken(g *grant, scopes []string, resource string) (*tokenResponse, *refusal) {
	if g.resources != nil && !slices.Contains(g.resources, resource) {
		return nil, badRequest("invalid_target", "The sign-in does not cover this resource.")
	}
	lifetime := q.opts.Issuer.TokenLifetime
	t := &accessToken{grant: g, scopes: scopes, resource: resource, expires: time.Now().Add(lifetime)}
	tokens := &tokenResponse{
		AccessToken: q.co.newSecret(accessTokenKind), TokenType: "Bearer",
		ExpiresIn: max(int(lifetime.Seconds()), 1), Scope: strings.Join(scopes, " "),
	}
	if q.dpopKey != "" && !q.opts.Issuer.BearerTokens {
		t.dpopKey, tokens.TokenType = q.dpopKey, "DPoP"
	}
	q.co.issuer.tokens[tokens.AccessToken] = t
	return tokens, nil
}

// revoke succeeds for unknown tokens too (RFC 7009 §2.2).
func (q *oauthRequest) revoke() *refusal {
	c, token := q.co, q.form.Get("token")
	if token == "" {
		return q.badOAuth("invalid_request", "the revocation names no token")
	}
	c.mu.Lock()
	if g := c.grantOf(token); g != nil && g.clientID == q.agent.ClientID {
		c.issuer.revoke(g)
		c.record.stats.Revocations++
		for _, other := range c.issuer.grants {
			if q.opts.Issuer.RevokeTogether && other.clientID == g.clientID && other.account == g.account {
				c.issuer.revoke(other)
			}
		}
	} else if t := c.issuer.tokens[token]; t != nil && t.grant.clientID == q.agent.ClientID {
		delete(c.issuer.tokens, token)
	}
	c.mu.Unlock()
	q.w.WriteHeader(http.StatusOK)
	return nil
}
