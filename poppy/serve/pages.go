package serve

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/poppy"
)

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
		h.show(w, r, http.StatusForbidden, &Page{Name: "not_logged_in", NextURL: next})
		return
	}
	redirect(w, next)
}

// showError makes another User's question look like none.
func (h *Handler) showError(w http.ResponseWriter, r *http.Request, err error) {
	if errors.Is(err, poppy.ErrNotFound) {
		h.show(w, r, http.StatusNotFound, &Page{Name: "no_question"})
		return
	}
	h.logger.WarnContext(r.Context(), "a page showed an error", "error", err)
	h.show(w, r, http.StatusInternalServerError, &Page{Name: "problem", Problem: new(poppy.Explain(err))})
}

// show sets no form-action, since a form here can lead to a Company's page.
func (h *Handler) show(w http.ResponseWriter, r *http.Request, status int, page *Page) {
	page.Assistant, page.Stylesheet, page.CanLogOut = h.opts.Pages.Name, h.opts.Pages.Stylesheet, h.hasOwnLogin()
	var html bytes.Buffer
	err := appcode.Do(r.Context(), "Options.Render", func() error {
		if h.opts.Render != nil {
			return h.opts.Render(&html, r, page)
		}
		return builtIn().Execute(&html, page)
	})
	protect(w)
	if err != nil {
		h.logger.ErrorContext(r.Context(), "a page could not be written", "error", err)
		http.Error(w, "This page cannot be shown.", http.StatusInternalServerError)
		return
	}
	sources := "'self'"
	if sheet, err := url.Parse(h.opts.Pages.Stylesheet); err == nil && sheet.Host != "" {
		sources += " " + strings.TrimPrefix(sheet.Scheme+"://", "://") + sheet.Host
	}
	policy := "default-src 'none'; base-uri 'none'; frame-ancestors 'none'; style-src 'unsafe-inline' " + sources + "; font-src " + sources + "; img-src " + sources
	if h.opts.Render != nil {
		policy += "; script-src 'self'; connect-src 'self'"
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", policy)
	w.WriteHeader(status)
	_, _ = html.WriteTo(w) // Only a browser that has left can fail it.
}

func protect(w http.ResponseWriter) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "same-origin")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("X-Frame-Options", "DENY")
	w.Header().Set("Cross-Origin-Opener-Policy", "same-origin")
}

func redirect(w http.ResponseWriter, to string) {
	protect(w)
	w.Header().Set("Location", to)
	w.WriteHeader(http.StatusSeeOther)
}
