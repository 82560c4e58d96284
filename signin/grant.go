package signin

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/session"
)

const (
	defaultTokenLifetime = 5 * time.Minute
	maxTokenLifetime     = 24 * time.Hour
)

// A Grant is a User's sign-in at one issuer. To use it after a restart, store
// every field but Token, encrypted. Nothing in this package changes a Grant.
type Grant struct {
	// Issuer is who gave the grant, exactly as discovery names it.
	Issuer string
	// RefreshToken gets further access tokens (§4.4).
	RefreshToken session.Secret
	// Scopes is what the User approved: all that was asked for, or less.
	// It never includes offline_access.
	Scopes []string
	// Resources are the services that the sign-in named, which may be the
	// [Request.FallbackResource]. The issuer may give tokens for no others.
	Resources []string
	// OfflineAccess records that the sign-in asked for offline_access, which a
	// refresh for fewer scopes then keeps.
	OfflineAccess bool
	// DPoPKey must sign every refresh, and every use of a DPoP token. It is nil
	// if the sign-in did without DPoP.
	DPoPKey *session.DPoPKey
	// Token is the access token that came with this Grant.
	Token *Token
}

// A Token is an access token, with what it is good for.
type Token struct {
	// Access is the token and its type.
	Access *session.AccessToken
	// Scopes may be fewer than the Grant's.
	Scopes []string
	// Resource is the one service that takes the token, or "" for the default
	// token (§4.5).
	Resource string
	// ExpiresAt is at most 24 hours away, and 5 minutes if the issuer named no time.
	ExpiresAt time.Time
}

// A RefreshRequest says which access token is wanted. The zero value asks for
// the default token with all of the Grant's scopes.
type RefreshRequest struct {
	// Resource asks for a token for one service (§4.5).
	Resource string
	// Scopes asks for only some of the Grant's scopes (§4.4).
	Scopes []string
}

// Refresh gets a new access token, in a new Grant that replaces g. It sends one
// request, and another only if the issuer asks for a DPoP nonce. Only an error
// that matches [ErrInvalidGrant] means that g is no longer good.
//
// If the answer holds a new refresh token but is otherwise unusable, Refresh
// returns both an error and a Grant without a Token, which must still be stored.
func (c *Client) Refresh(ctx context.Context, g *Grant, req RefreshRequest) (*Grant, error) {
	want, err := c.checkRefresh(g, req)
	if err != nil {
		return nil, guard.MarkNotSent(err)
	}
	params := want.tokenParams()
	params.Set("grant_type", "refresh_token")
	params.Set("refresh_token", g.RefreshToken.Reveal())
	x := c.newExchange(ctx, stepRefresh, "§4.4", g.DPoPKey)
	issued, err := x.token(want.wireScopes(), params)

	next := *g
	next.Scopes, next.Token = slices.Clone(g.Scopes), nil
	narrowed := len(want.Scopes) > 0
	if !narrowed {
		want.Scopes = g.Scopes
	}
	if err == nil {
		next.RefreshToken = session.NewSecret(issued.RefreshToken)
		next.Token, err = x.accept(issued, want)
	} else if x.last != nil && x.last.refreshToken() != "" {
		next.RefreshToken = session.NewSecret(x.last.refreshToken())
	}
	if err != nil {
		if next.RefreshToken.Equal(g.RefreshToken) {
			return nil, err
		}
		return &next, err
	}
	// Only a full default token shows that the grant itself has shrunk.
	if !narrowed && want.Resource == "" && len(next.Token.Scopes) > 0 {
		next.Scopes = slices.Clone(next.Token.Scopes)
	}
	return &next, nil
}

func (c *Client) checkRefresh(g *Grant, req RefreshRequest) (preparedRequest, error) {
	if err := c.check(stepRefresh); err != nil {
		return preparedRequest{}, err
	}
	if g == nil || g.RefreshToken.IsZero() {
		return preparedRequest{}, c.fail(stepRefresh, ErrNoRefreshToken, "there is no refresh token: sign in first")
	}
	if g.Issuer != c.Company.Issuer.URL {
		return preparedRequest{}, c.fail(stepRefresh, ErrMismatch, "the grant is from the issuer %q, but the Company's is %q: sign in again", g.Issuer, c.Company.Issuer.URL)
	}
	scopes, offline, err := accountScopes(req.Scopes)
	if err == nil && req.Resource != "" {
		err = checkResource(req.Resource)
	}
	if err != nil {
		return preparedRequest{}, c.fail(stepRefresh, nil, "%v", err)
	}
	if _, missing := split(scopes, g.Scopes); len(missing) > 0 {
		return preparedRequest{}, c.fail(stepRefresh, ErrInvalidScope, "the grant does not include %s: sign in again for more access (§4.7)", plaintext.Quote(strings.Join(missing, " ")))
	}
	want := preparedRequest{Scopes: scopes, Offline: offline || g.OfflineAccess, Resource: req.Resource}
	if slices.Contains(g.Resources, defaultResource(c.Company)) {
		want.Resources = g.Resources
	}
	return want, nil
}

// Revoke asks the issuer to cancel a refresh token (§4.6), which must be one of
// its own. Revoking all that are held for an account signs it out. A token that
// is already revoked is no error.
//
// An issuer may cancel the agent's other tokens for that account too (RFC 7009
// §2.1). OpenID providers do, so there a replaced token is best kept until sign-out.
func (c *Client) Revoke(ctx context.Context, refreshToken session.Secret) error {
	if err := c.check(stepRevocation); err != nil {
		return err
	}
	if refreshToken.IsZero() {
		return c.fail(stepRevocation, ErrNoRefreshToken, "there is no refresh token, so there is nothing to revoke")
	}
	x := c.newExchange(ctx, stepRevocation, "§4.6", nil)
	a, err := x.post(c.Company.Issuer.RevocationEndpoint, url.Values{
		"token":           {refreshToken.Reveal()},
		"token_type_hint": {"refresh_token"},
	})
	if err != nil {
		return err
	}
	if !a.succeeded() {
		return x.refusal()
	}
	return nil
}

// accept checks the token of the last answer against what was asked for.
func (x *exchange) accept(issued *oauth2.Token, want preparedRequest) (*Token, error) {
	access, err := session.NewAccessToken(issued.Type(), session.NewSecret(issued.AccessToken))
	if err != nil {
		return nil, x.fail("the issuer's access token is not a Bearer or DPoP token that fits in a header: report it to the Company")
	}
	if access.IsDPoP() && x.key == nil {
		return nil, x.fail("the issuer gave a DPoP token although it was sent no proof: report it to the Company")
	}
	// No scope means as asked, and none counts that was not asked for (§4.7).
	scopes := slices.Clone(want.Scopes)
	if granted, present := x.last.scopes(); present {
		granted = headers.SplitScopes(granted, func(scope string) bool {
			_, listed := x.client.Company.Scopes[scope]
			return listed || slices.Contains(want.Scopes, scope)
		})
		scopes, _ = split(want.Scopes, granted)
	}
	return &Token{Access: access, Scopes: scopes, Resource: want.Resource, ExpiresAt: issued.Expiry}, nil
}

// grant makes the Grant that ends p, from the outcome of its token request.
func (x *exchange) grant(p *Pending, issued *oauth2.Token, err error) (*Grant, error) {
	if err != nil {
		return nil, x.explain(err)
	}
	token, err := x.accept(issued, p.asked)
	if err != nil {
		return nil, err
	}
	if len(token.Scopes) == 0 {
		return nil, x.client.fail(stepSignIn, ErrDenied, "none of the scopes was approved: carry on signed out, and ask again only if the User wants to")
	}
	if issued.RefreshToken == "" {
		advice := "report it to the Company"
		if !p.asked.Offline {
			advice = "try adding offline_access to the scopes, or " + advice
		}
		return nil, x.client.fail(stepSignIn, ErrNoRefreshToken, "the issuer gave no refresh token, which §4.7 requires: %s", advice)
	}
	scopes := token.Scopes
	if p.asked.Resource != "" && len(p.asked.Resources) > 1 {
		// One service's token says nothing of what the others were granted (§4.5).
		scopes = p.asked.Scopes
	}
	return &Grant{
		Issuer:        p.issuer,
		RefreshToken:  session.NewSecret(issued.RefreshToken),
		Scopes:        slices.Clone(scopes),
		Resources:     slices.Clone(p.asked.Resources),
		OfflineAccess: p.asked.Offline,
		DPoPKey:       p.key,
		Token:         token,
	}, nil
}
