package poppytest

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	joinCookie    = "__Host-poppy_join"
	sessionCookie = "__Host-shop_session"
	joinLifetime  = time.Minute
)

// A join is one code of §6, from step 1 until it expires.
type join struct {
	cookie  string
	expires time.Time
	caller  *Caller // once it is authorized
	spent   bool
}

func setCookie(x *exchange, name, value string, sameSite http.SameSite, maxAge int) {
	http.SetCookie(x.w, &http.Cookie{Name: name, Value: value, Path: "/", MaxAge: maxAge, Secure: true, HttpOnly: true, SameSite: sameSite})
}

func cookieValue(r *http.Request, name string) string {
	if cookie, err := r.Cookie(name); err == nil {
		return cookie.Value
	}
	return ""
}

// offerCode is step 1.
func (w *website) offerCode(x *exchange) {
	if dest := x.r.Header.Get("Sec-Fetch-Dest"); dest != "" && dest != "document" {
		x.violate(BadJoin, "the page was loaded as %q, and not by a top-level navigation", dest)
	}
	c := x.co
	c.mu.Lock()
	w.sweep(x.arrived)
	code, j := c.newSecret("join"), &join{cookie: c.newSecret("binding"), expires: x.arrived.Add(joinLifetime)}
	w.joins[code] = j
	c.mu.Unlock()
	setCookie(x, joinCookie, j.cookie, http.SameSiteStrictMode, int(joinLifetime.Seconds()))
	x.w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
	(&visit{exchange: x}).show(http.StatusOK, "join", "Connecting", code)
}

// authorizeCode is step 2.
func (w *website) authorizeCode(x *exchange) {
	if x.caller.Account != "" && !x.edition().draft && !RequireScopes(x.w, x.r, browserSignIn) {
		return
	}
	var body struct{ Code string }
	if !x.readJSONBody(&body) || !strings.HasPrefix(body.Code, x.co.idPrefix("join")) {
		x.refuse(x.reject(BadJoin, badRequest("invalid_request", "the body is not JSON with a code that this Company issued")))
		return
	}
	x.co.mu.Lock()
	j := w.joins[body.Code]
	usable := j != nil && j.caller == nil && !j.spent && x.arrived.Before(j.expires)
	if usable {
		j.caller = x.caller
	}
	x.co.mu.Unlock()
	if !usable {
		x.refuse(badRequest("invalid_request", "The code has expired, or was authorized before."))
		return
	}
	x.w.WriteHeader(http.StatusNoContent)
}

func (x *exchange) readJSONBody(into any) bool {
	return strings.HasPrefix(x.r.Header.Get("Content-Type"), "application/json") && json.Unmarshal(x.body, into) == nil
}

// redeemCode is step 3.
func (w *website) redeemCode(x *exchange) {
	form, _ := url.ParseQuery(string(x.body))
	cookie, f := w.spendCode(x, form.Get("code"))
	if f != nil {
		(&visit{exchange: x}).refusePage(f)
		return
	}
	setCookie(x, joinCookie, "", http.SameSiteStrictMode, -1)
	setCookie(x, sessionCookie, cookie, http.SameSiteLaxMode, 0)
	http.Redirect(x.w, x.r, "/", http.StatusSeeOther)
}

// spendCode returns the Session's cookie.
func (w *website) spendCode(x *exchange, code string) (string, *refusal) {
	fail := func(detail string) (string, *refusal) {
		return "", x.reject(BadJoin, badRequest("invalid_request", "%s", detail))
	}
	x.co.mu.Lock()
	defer x.co.mu.Unlock()
	j := w.joins[code]
	if !strings.HasPrefix(code, x.co.idPrefix("join")) {
		return fail("the form has no code that this Company issued")
	} else if j == nil || x.arrived.After(j.expires) {
		return "", badRequest("invalid_request", "The code has expired.")
	}
	spent := j.spent
	j.spent = true
	switch {
	case spent:
		return fail("the code was submitted before")
	case cookieValue(x.r, joinCookie) != j.cookie:
		return fail("the code is from another browser")
	case j.caller == nil:
		return fail("the code was never authorized")
	}
	delete(w.browsers, cookieValue(x.r, sessionCookie))
	cookie := x.co.newSecret("cookie")
	w.browsers[cookie] = j.caller
	return cookie, nil
}

// visit finds who is asking: a Session by its header, a joined browser by its
// cookie, or no one.
func (w *website) visit(x *exchange) *visit {
	v := &visit{exchange: x, site: w}
	v.form, _ = url.ParseQuery(string(x.body))
	x.co.mu.Lock()
	defer x.co.mu.Unlock()
	joined := w.browsers[cookieValue(x.r, sessionCookie)]
	switch {
	case joined == nil || joined.session.ended:
	case x.caller != nil:
		x.violate(Misplaced, "a joined browser sent Poppy-Session (§5.2)")
	default:
		caller := *joined
		if s := caller.session; s.grant != nil { // In 0.1 and 0.2 the cookie tracks the Session.
			caller.Account, caller.Scopes, caller.grant = s.account, s.grant.scopes, s.grant
		}
		if caller.grant != nil && caller.grant.revoked {
			caller.Account, caller.Scopes, caller.grant = "", nil, nil
		}
		caller.session.lastUsed = x.arrived
		x.caller, x.entry.Caller, v.joined = &caller, &caller, true
	}
	return v
}
