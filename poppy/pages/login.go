package pages

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/poppy"
)

// unsentQuery marks the page that follows a change from a browser that was not logged in.
const unsentQuery = "unsent"

// identify sets the visit's User, or else answers the browser.
func (v *visit) identify() bool {
	if name := v.userName(); name != "" {
		v.user = v.agent.User(name)
		return true
	}
	switch {
	case v.path == v.root+"events", v.r.Header.Get(refreshHeader) != "":
		v.render(http.StatusForbidden, &Page{Name: "login"}) // A script cannot follow a login.
	case v.r.Method == http.MethodPost:
		// The page's policy keeps a form from leading to a login on another origin.
		v.redirect(v.path + "?" + unsentQuery)
	case v.r.URL.RawQuery == unsentQuery:
		v.render(http.StatusForbidden, &Page{Name: "login", Notice: "unsent", NextURL: v.path})
	default:
		v.logIn(strings.TrimSuffix(v.path+"?"+v.r.URL.RawQuery, "?"))
	}
	return false
}

// userName returns "" for a browser that is not logged in.
func (v *visit) userName() string {
	name, err := appcode.Call(v.r.Context(), "pages.Options.IdentifyUser", func() (string, error) { return v.opts.IdentifyUser(v.r) })
	if err != nil {
		v.logger.InfoContext(v.r.Context(), "a page's visitor is not logged in", "error", err)
		return ""
	}
	return name
}

func (v *visit) logIn(returnTo string) {
	if v.opts.LoginURL == nil {
		v.render(http.StatusForbidden, &Page{Name: "login"})
		return
	}
	login, err := appcode.Call(v.r.Context(), "pages.Options.LoginURL", func() (string, error) { return v.opts.LoginURL(returnTo), nil })
	if err != nil {
		v.fail(err)
		return
	}
	v.redirect(login)
}

// startSignIn makes a sign-in's link only once it is followed, so that a list stores nothing.
func startSignIn(v *visit) {
	link, err := v.user.SignInLink(v.r.Context(), v.id)
	if err != nil {
		v.leave(notice{Path: v.root, Problem: v.explain(err)})
		return
	}
	v.redirect(link)
}

// HostedSignIn returns the [poppy.Config.HostedSignIn] that goes with these pages. A sign-in
// then ends at the approval that waited for it, or else at the list of what waits, and a link
// that is opened while logged out leads through the login.
func (o Options) HostedSignIn() poppy.HostedSignIn {
	hosted := poppy.HostedSignIn{IdentifyUser: o.IdentifyUser}
	if h, err := newHandler(nil, o); err == nil { // Otherwise New reports it.
		hosted.Done = h.signInDone
	}
	return hosted
}

func (h *Handler) signInDone(w http.ResponseWriter, r *http.Request, result poppy.SignInResult) {
	v := &visit{Handler: h, w: w, r: r, path: h.root}
	if errors.Is(result.Err, poppy.ErrWrongUser) && r.URL.Query().Has("link") && v.userName() == "" {
		v.logIn(r.URL.RequestURI())
		return
	}
	next := notice{Path: h.root, Problem: v.explain(result.Err)}
	if result.Err == nil {
		next.Name = "signed_in"
		signIn, approval, _ := strings.Cut(v.takeCookie(afterSignInCookie), " ")
		if signIn == result.Request.ID {
			next.Path = v.approvalPath(approval)
		}
	}
	v.setNotice(next)
	// The callback may be on another host than the pages.
	v.redirect(strings.TrimSuffix(h.base.String(), h.root) + next.Path)
}

func (v *visit) approvalPath(id string) string {
	if v.alone {
		return v.path
	}
	return v.root + "approvals/" + url.PathEscape(id)
}
