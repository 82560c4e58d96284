package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"strings"
)

const loginCookie = "__Host-login"

// logins stands in for the application's own login, and asks for no password.
type logins struct{ key []byte }

func (l logins) seal(name string) string {
	mac := hmac.New(sha256.New, l.key)
	mac.Write([]byte(name))
	return hex.EncodeToString([]byte(name)) + "." + hex.EncodeToString(mac.Sum(nil))
}

func (l logins) logIn(w http.ResponseWriter, r *http.Request) {
	// Lax, because the browser comes back from the Company's site with it.
	http.SetCookie(w, &http.Cookie{
		Name: loginCookie, Value: l.seal(strings.TrimSpace(r.FormValue("name"))),
		Path: "/", Secure: true, HttpOnly: true, SameSite: http.SameSiteLaxMode,
	})
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

func (l logins) user(r *http.Request) (string, error) {
	if cookie, err := r.Cookie(loginCookie); err == nil {
		encoded, _, _ := strings.Cut(cookie.Value, ".")
		if name, _ := hex.DecodeString(encoded); len(name) > 0 && hmac.Equal([]byte(cookie.Value), []byte(l.seal(string(name)))) {
			return string(name), nil
		}
	}
	return "", errors.New("not logged in")
}
