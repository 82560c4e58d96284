package serve

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"golang.org/x/oauth2"
)

const (
	loginPath    = "/login"
	callbackPath = "/login/callback"

	loginCookie   = "poppy-login"
	loginLifetime = 8 * time.Hour
	// attemptCookie is followed by a state, so that several tabs can log in at once.
	attemptCookie   = "poppy-login-attempt-"
	maxAttempts     = 8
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

// ownLoginURL has the origin, since the cookie has to be set on the callback's host.
func (h *Handler) ownLoginURL(returnTo string) string {
	return h.opts.URL + loginPath + "?next=" + url.QueryEscape(returnTo)
}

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
	if err := h.setCookie(w, r, attemptCookie+attempt.State, attempt, attemptLifetime); err != nil {
		h.showError(w, r, err)
		return
	}
	h.dropOldAttempts(w, r)
	params := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(attempt.Verifier), oauth2.SetAuthURLParam("nonce", attempt.Nonce)}
	if r.URL.Query().Has("anew") { // Otherwise the issuer would take the same account unasked.
		params = append(params, oauth2.SetAuthURLParam("prompt", "login"))
	}
	redirect(w, h.loginClient().AuthCodeURL(attempt.State, params...))
}

// dropOldAttempts keeps a browser's headers small. It sends its oldest cookies first.
func (h *Handler) dropOldAttempts(w http.ResponseWriter, r *http.Request) {
	var states []string
	for _, c := range r.Cookies() {
		if state, ok := strings.CutPrefix(c.Name, h.cookie(attemptCookie).Name); ok {
			states = append(states, state)
		}
	}
	for _, state := range states[:max(len(states)+1-maxAttempts, 0)] {
		h.dropCookie(w, attemptCookie+state)
	}
}

func (h *Handler) finishLogin(w http.ResponseWriter, r *http.Request) {
	var attempt loginAttempt
	var user string
	err := h.readCookie(r, attemptCookie+r.URL.Query().Get("state"), &attempt)
	if err == nil {
		user, err = h.redeem(r.Context(), attempt, r.URL.Query())
	}
	if err == nil {
		err = h.setCookie(w, r, loginCookie, login{user}, loginLifetime)
	}
	if err != nil {
		h.logger.WarnContext(r.Context(), "a login failed", "error", err)
		h.show(w, r, http.StatusForbidden, &Page{Name: "login_failed", NextURL: h.ownLoginURL(attempt.ReturnTo)})
		return
	}
	h.dropCookie(w, attemptCookie+attempt.State)
	redirect(w, h.opts.URL+attempt.ReturnTo) // After the origin, no path leads to another site.
}

// redeem returns the User that a callback logs in. Only an ID token that comes straight
// from the issuer counts, so no token that a caller holds can.
func (h *Handler) redeem(ctx context.Context, attempt loginAttempt, callback url.Values) (string, error) {
	switch {
	case (h.issuer.NamesItself || callback.Has("iss")) && callback.Get("iss") != h.issuer.ID: // RFC 9207
		return "", errors.New("the callback is from another issuer")
	case callback.Get("code") == "":
		return "", errors.New("the issuer gave no code, but the error " + knownError(callback.Get("error")))
	}
	ctx = context.WithValue(ctx, oauth2.HTTPClient, h.issuer.client)
	granted, err := h.loginClient().Exchange(ctx, callback.Get("code"), oauth2.VerifierOption(attempt.Verifier))
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok { // Its text has the body, which can echo the secret.
		return "", fmt.Errorf("the issuer refused the code or the client, with status %d and the error %s", refusal.Response.StatusCode, knownError(refusal.ErrorCode))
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

// knownError returns an OAuth error code for the log, unless the text could be anything else.
func knownError(code string) string {
	if slices.Contains([]string{"access_denied", "invalid_client", "invalid_grant", "invalid_request", "invalid_scope", "unauthorized_client", "unsupported_response_type"}, code) {
		return code
	}
	return "of another kind"
}

func (h *Handler) logOut(w http.ResponseWriter, r *http.Request) {
	h.dropCookie(w, loginCookie)
	h.show(w, r, http.StatusOK, &Page{Name: "logged_out", NextURL: h.ownLoginURL(questionsPath) + "&anew"})
}
