package serve

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"golang.org/x/oauth2"
)

const (
	loginPath    = "/login"
	callbackPath = "/login/callback"

	loginCookie     = "poppy-login"
	loginLifetime   = 8 * time.Hour
	attemptCookie   = "poppy-login-attempt"
	attemptLifetime = 15 * time.Minute
	maxReturnBytes  = 1 << 10
)

var errNotLoggedIn = errors.New("the browser is not logged in")

// A loginAttempt is what a browser keeps while it is at the issuer.
type loginAttempt struct {
	State    string `json:"state"`
	Nonce    string `json:"nonce"`
	Verifier string `json:"verifier"`
	ReturnTo string `json:"return_to"`
}

// A login is what a browser keeps afterwards.
type login struct {
	User string `json:"user"`
}

func (h *Handler) hasOwnLogin() bool { return h.opts.LoginClientID != "" }

// identify returns the name of the person behind a browser. It refuses an assistant's
// token, which an application's own login might take for theirs.
func (h *Handler) identify(r *http.Request) (string, error) {
	if h.carriesAccessToken(r) {
		return "", errors.New("an access token is no login")
	}
	if !h.hasOwnLogin() {
		return appcode.Call(r.Context(), "Options.Pages.IdentifyUser", func() (string, error) { return h.opts.Pages.IdentifyUser(r) })
	}
	var l login
	err := h.readCookie(r, loginCookie, &l)
	return l.User, err
}

func ownLoginURL(returnTo string) string { return loginPath + "?next=" + url.QueryEscape(returnTo) }

func (h *Handler) loginClient() *oauth2.Config {
	endpoint := oauth2.Endpoint{AuthURL: h.issuer.AuthorizeURL, TokenURL: h.issuer.TokenURL}
	if h.opts.LoginSecret.Reveal() == "" {
		endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	return &oauth2.Config{
		ClientID: h.opts.LoginClientID, ClientSecret: h.opts.LoginSecret.Reveal(),
		Endpoint: endpoint, RedirectURL: h.opts.URL + callbackPath, Scopes: []string{"openid"},
	}
}

// startLogin begins OpenID Connect's code flow, with PKCE.
func (h *Handler) startLogin(w http.ResponseWriter, r *http.Request) {
	attempt := loginAttempt{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), ReturnTo: r.URL.Query().Get("next")}
	if !strings.HasPrefix(attempt.ReturnTo, "/") || len(attempt.ReturnTo) > maxReturnBytes {
		attempt.ReturnTo = questionsPath
	}
	if err := h.setCookie(w, r, attemptCookie, attempt, attemptLifetime); err != nil {
		h.showError(w, r, err)
		return
	}
	redirect(w, h.loginClient().AuthCodeURL(attempt.State, oauth2.S256ChallengeOption(attempt.Verifier), oauth2.SetAuthURLParam("nonce", attempt.Nonce)))
}

func (h *Handler) finishLogin(w http.ResponseWriter, r *http.Request) {
	var attempt loginAttempt
	var user string
	err := h.readCookie(r, attemptCookie, &attempt)
	if err == nil {
		user, err = h.redeem(r.Context(), attempt, r.URL.Query())
	}
	if err == nil {
		err = h.setCookie(w, r, loginCookie, login{user}, loginLifetime)
	}
	if err != nil {
		h.logger.WarnContext(r.Context(), "a login failed", "error", err)
		h.show(w, http.StatusForbidden, "login_failed", page{Next: ownLoginURL(attempt.ReturnTo)})
		return
	}
	h.dropCookie(w, attemptCookie)
	redirect(w, h.opts.URL+attempt.ReturnTo) // After the origin, no path leads to another site.
}

// redeem returns the User that a callback logs in. Only an ID token that comes straight
// from the issuer counts, so no token that a caller holds can.
func (h *Handler) redeem(ctx context.Context, attempt loginAttempt, callback url.Values) (string, error) {
	switch {
	case callback.Get("state") != attempt.State:
		return "", errors.New("the callback is not for this browser's latest login")
	case callback.Has("iss") && callback.Get("iss") != h.issuer.ID: // RFC 9207
		return "", errors.New("the callback is from another issuer")
	case callback.Get("code") == "":
		return "", errors.New("the issuer gave no code")
	}
	ctx = context.WithValue(ctx, oauth2.HTTPClient, h.issuer.client)
	granted, err := h.loginClient().Exchange(ctx, callback.Get("code"), oauth2.VerifierOption(attempt.Verifier))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // Its text has the body, which can echo the secret.
		return "", errors.New("the issuer refused the code or the client, with status " + http.StatusText(refusal.Response.StatusCode))
	}
	if err != nil {
		return "", err
	}
	compact, _ := granted.Extra("id_token").(string)
	t, err := h.issuer.verify(ctx, compact, h.opts.LoginClientID)
	if err != nil {
		return "", err
	}
	// OpenID Connect Core §3.1.3.7
	forAnother := (t.has("azp") || len(t.Audience) > 1) && t.text("azp") != h.opts.LoginClientID
	if t.mediaType == accessTokenType || t.text("nonce") != attempt.Nonce || forAnother {
		return "", invalid("it is not the ID token of this login")
	}
	return t.user(h.opts.UserClaim)
}

func (h *Handler) logOut(w http.ResponseWriter, _ *http.Request) {
	h.dropCookie(w, loginCookie)
	h.show(w, http.StatusOK, "logged_out", page{Next: loginPath})
}
