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
	ctx := v.r.Context()
	if request, err := pendingSignIn(ctx, v.user, v.id); err == nil && v.needsDevice(request) {
		v.showDevice(request)
		return
	}
	link, err := v.user.SignInLink(ctx, v.id)
	if err != nil {
		v.leave(v.afterFailedStart(err))
		return
	}
	v.redirect(link)
}

// afterFailedStart says how the sign-in has ended, if that is why it could not start.
func (v *visit) afterFailedStart(err error) notice {
	var ended poppy.Reason
	for e, unread := range v.user.Events(v.r.Context(), "") {
		if unread == nil && e.Kind == poppy.EventSignInEnded && e.Subject == v.id && errors.Is(err, poppy.ErrNotFound) {
			ended = e.Reason
		}
	}
	switch ended {
	case poppy.ReasonDone:
		return v.afterSignIn(v.id)
	case poppy.ReasonDeclined, poppy.ReasonCancelled:
		return notice{Path: v.root, Name: "cancelled"}
	default:
		return notice{Path: v.root, Problem: v.explain(err)}
	}
}

// afterSignIn leads to the approval that waited for a sign-in, or else to the list.
func (v *visit) afterSignIn(id string) notice {
	if signIn, approval, _ := strings.Cut(v.takeCookie(afterSignInCookie), " "); signIn == id {
		return notice{Path: v.approvalPath(approval), Name: "signed_in"}
	}
	return notice{Path: v.root, Name: "signed_in"}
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
		next = v.afterSignIn(result.Request.ID)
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
