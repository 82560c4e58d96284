package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"regexp"
	"strings"
)

const (
	// loginCookie has to work on plain HTTP here. In production call it __Host-login, and make it Secure.
	loginCookie = "login"
	operator    = "operator"
)

// ownPath matches a path on this site, and nothing that a browser takes for another host.
var ownPath = regexp.MustCompile(`^/[a-z]`)

// logins stands in for the application's own login, and asks for no password.
type logins struct{ key []byte }

func (l logins) seal(name string) string {
	mac := hmac.New(sha256.New, l.key)
	mac.Write([]byte(name))
	return hex.EncodeToString([]byte(name)) + "." + hex.EncodeToString(mac.Sum(nil))
}

// logIn gives a browser a cookie, and a native app a bearer token.
func (l logins) logIn(w http.ResponseWriter, r *http.Request) {
	token, next := l.seal(strings.TrimSpace(r.FormValue("name"))), r.FormValue("next")
	if isNative(r) {
		writeJSON(w, http.StatusOK, map[string]string{"token": token})
		return
	}
	// Lax, because the browser comes back from the Company's site with it.
	http.SetCookie(w, &http.Cookie{Name: loginCookie, Value: token, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode})
	if !ownPath.MatchString(next) {
		next = "/"
	}
	w.Header().Set("Location", next) // http.Redirect would resolve dot segments first.
	w.WriteHeader(http.StatusSeeOther)
}

func (l logins) user(r *http.Request) (string, error) {
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	if cookie, err := r.Cookie(loginCookie); err == nil {
		token = cookie.Value
	}
	encoded, _, _ := strings.Cut(token, ".")
	if name, _ := hex.DecodeString(encoded); len(name) > 0 && hmac.Equal([]byte(token), []byte(l.seal(string(name)))) {
		return string(name), nil
	}
	return "", errors.New("not logged in")
}

func (l logins) operatorOnly(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if name, _ := l.user(r); name != operator {
			http.Error(w, "Only the operator can do that.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}
}
