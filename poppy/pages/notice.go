package pages

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/poppy"
)

// The cookies carry words and a way back, and no authority. In a URL instead, they would
// let any link put words on a page.
const (
	noticeCookie      = "poppy-notice"
	afterSignInCookie = "poppy-after-sign-in"
)

// A notice is what a change has to say on the page that follows it. Every change ends
// in a redirect, so that a reload never repeats it.
type notice struct {
	// Path is that page's. The default is the page that took the change.
	Path    string         `json:"path"`
	Name    string         `json:"name,omitempty"`
	Problem *poppy.Problem `json:"problem,omitempty"`
	query   string
}

// done returns the notice with that name, or else err's.
func (v *visit) done(name string, err error) notice {
	if err != nil {
		return notice{Problem: v.explain(err)}
	}
	return notice{Name: name}
}

func (v *visit) leave(n notice) {
	n.Path = cmp.Or(n.Path, v.path)
	v.setNotice(n)
	v.redirect(n.Path + n.query)
}

func (v *visit) setNotice(n notice) {
	if n.Name != "" || n.Problem != nil {
		text, _ := json.Marshal(n) // It holds only strings.
		v.setCookie(noticeCookie, string(text), time.Minute)
	}
}

// takeNotice returns the notice that was left for this page, once.
func (v *visit) takeNotice() notice {
	var n notice
	if json.Unmarshal([]byte(v.takeCookie(noticeCookie)), &n) != nil || n.Path != v.path {
		return notice{}
	}
	return n
}

// cookie returns one with no value. On HTTPS its prefix keeps other hosts from setting it.
func (v *visit) cookie(name string) *http.Cookie {
	c := &http.Cookie{Name: name, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode}
	if v.base.Scheme == "https" || v.r.TLS != nil {
		c.Name, c.Secure = "__Host-"+name, true
	} else if v.alone {
		c.Path = v.root // It holds that path, which may be a secret, and goes to every port.
	}
	return c
}

func (v *visit) setCookie(name, value string, lifetime time.Duration) {
	c := v.cookie(name)
	c.Value, c.MaxAge = base64.RawURLEncoding.EncodeToString([]byte(value)), int(lifetime.Seconds())
	http.SetCookie(v.w, c)
}

func (v *visit) takeCookie(name string) string {
	c, err := v.r.Cookie(v.cookie(name).Name)
	if err != nil {
		return ""
	}
	v.setCookie(name, "", -time.Second)
	value, _ := base64.RawURLEncoding.DecodeString(c.Value) // A broken one matches nothing.
	return string(value)
}
