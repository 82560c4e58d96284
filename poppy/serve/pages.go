package serve

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"html/template"
	"net/http"
	"net/url"
	"strings"
	"sync"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/pages"
)

//go:embed pages.html
var pagesHTML string

// templates share the style and the functions of package pages.
var templates = sync.OnceValue(func() *template.Template {
	return template.Must(pages.Templates().New("serve").Parse(pagesHTML))
})

// A page is the data of one of the templates.
type page struct {
	Assistant, Stylesheet string
	// Next is where its one link leads, and Problem is a sentence for the person.
	Next, Problem string

	Question *question
	// Host is that of a hand-off's page.
	Host string

	Questions []*question
	Allowed   []string
	CanLogOut bool

	SignIn *poppy.SignInRequest
	// Scopes have the Company's description of each.
	Scopes map[string]string
}

func (h *Handler) routePages() error {
	origins := http.NewCrossOriginProtection()
	if err := origins.AddTrustedOrigin(h.opts.URL); err != nil {
		return err
	}
	route := func(pattern string, serve http.HandlerFunc) {
		h.mux.Handle(pattern, h.limitBrowsers(origins.Handler(serve)))
	}
	h.mux.Handle(pagesPath, h.limitBrowsers(h.pages))
	route("GET "+pagesPath+"signins/{id}", h.forPerson(h.startSignIn))
	route("POST "+pagesPath+"signins/{id}", h.forPerson(h.startSignIn))
	route("GET "+questionsPath+"{$}", h.forPerson(h.listQuestions))
	route("POST "+questionsPath+"{$}", h.forPerson(disallow))
	route("GET "+questionsPath+"{id}", h.forPerson(h.showQuestion))
	route("POST "+questionsPath+"{id}", h.forPerson(h.answerQuestion))
	if h.hasOwnLogin() {
		route("GET "+loginPath, h.startLogin)
		route("GET "+callbackPath, h.finishLogin)
		route("POST /logout", h.logOut)
	}
	return nil
}

// limitBrowsers counts a person apart from their assistant, which then cannot keep them from answering.
func (h *Handler) limitBrowsers(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if name, err := h.identify(r); err == nil && name != "" {
			h.browsers.serve(name, next, w, r)
		} else {
			h.strangers.serve(addressOf(r), next, w, r)
		}
	})
}

// forPerson serves a page behind the login. A change goes on if its browser leaves.
func (h *Handler) forPerson(serve func(http.ResponseWriter, *http.Request, *poppy.User) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name, err := h.identify(r)
		if err != nil || name == "" {
			h.askToLogIn(w, r)
			return
		}
		if r.Method == http.MethodPost {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), callTimeout)
			defer cancel()
			r = r.WithContext(ctx)
		}
		if err := serve(w, r, h.agent.User(name)); err != nil {
			h.showError(w, r, err)
		}
	}
}

// askToLogIn does not redirect a change, so that the person learns that it was not made.
func (h *Handler) askToLogIn(w http.ResponseWriter, r *http.Request) {
	var next string
	if loginURL := h.opts.Pages.LoginURL; loginURL != nil {
		// After a panic there is no link.
		next, _ = appcode.Call(r.Context(), "Options.Pages.LoginURL", func() (string, error) { return loginURL(r.URL.EscapedPath()), nil })
	}
	if next == "" || r.Method == http.MethodPost {
		h.show(w, http.StatusForbidden, "not_logged_in", page{Next: next})
		return
	}
	redirect(w, next)
}

// showError makes another User's question look like none.
func (h *Handler) showError(w http.ResponseWriter, r *http.Request, err error) {
	if errors.Is(err, poppy.ErrNotFound) {
		h.show(w, http.StatusNotFound, "no_question", page{})
		return
	}
	h.logger.WarnContext(r.Context(), "a page showed an error", "error", err)
	h.show(w, http.StatusInternalServerError, "problem", page{Problem: poppy.Explain(err).Message})
}

// show sets no form-action, since a form here can lead to a Company's page.
func (h *Handler) show(w http.ResponseWriter, status int, name string, data page) {
	data.Assistant, data.Stylesheet = h.opts.Pages.Name, h.opts.Pages.Stylesheet
	var html bytes.Buffer
	if err := templates().ExecuteTemplate(&html, "serve/"+name, data); err != nil {
		h.logger.Error("a page could not be written", "error", err)
		http.Error(w, "This page cannot be shown.", http.StatusInternalServerError)
		return
	}
	sources := "'self'"
	if sheet, err := url.Parse(data.Stylesheet); err == nil && sheet.Host != "" {
		sources += " " + strings.TrimPrefix(sheet.Scheme+"://", "://") + sheet.Host
	}
	protect(w)
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; base-uri 'none'; frame-ancestors 'none'; style-src 'unsafe-inline' "+sources+"; font-src "+sources+"; img-src "+sources)
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // Only a browser that has left can fail it.
}

func protect(w http.ResponseWriter) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("X-Frame-Options", "DENY")
}

func redirect(w http.ResponseWriter, to string) {
	protect(w)
	w.Header().Set("Location", to)
	w.WriteHeader(http.StatusSeeOther)
}
