package main

import (
	"cmp"
	"crypto/rand"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"iter"
	"log/slog"
	"net/http"
	"net/url"

	"github.com/poppygo/poppy-go/poppy"
)

//go:embed page.html static
var files embed.FS

// The template escapes all that the Company wrote.
var pageTemplate = template.Must(template.ParseFS(files, "page.html"))

// A page is what a browser is shown. A native app gets it as JSON.
type page struct {
	Instance, User, Thread, Problem, Next string
	// Key goes with the next message, so that sending it twice adds it once.
	Key        string
	Threads    []string
	Messages   []message
	Wishes     []wish
	Approvals  []*poppy.Approval
	SignIns    []*poppy.SignInRequest
	Spent, Cap poppy.Money
	IsOperator bool
	Blocked    []*poppy.Block
}

// An action does what a logged-in User has asked, and returns where to go next.
type action func(*http.Request, *poppy.User) (next string, err error)

func threadPath(name string) string { return "/threads/" + url.PathEscape(name) }

func isNative(r *http.Request) bool { return r.Header.Get("Accept") == "application/json" }

func (a *app) serve(do action) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		user := a.identify(w, r)
		if user == nil {
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, 16<<10)
		if err := r.ParseForm(); err != nil {
			a.render(w, r, http.StatusBadRequest, &page{Problem: "That is too long, or is not a form."})
			return
		}
		switch next, err := do(r, user); {
		case err != nil:
			a.fail(w, r, err)
		case isNative(r):
			writeJSON(w, http.StatusOK, &page{Next: next})
		default:
			http.Redirect(w, r, next, http.StatusSeeOther)
		}
	}
}

// identify returns the request's User, or else answers it.
func (a *app) identify(w http.ResponseWriter, r *http.Request) *poppy.User {
	switch name, err := a.logins.user(r); {
	case err == nil:
		return a.agent.User(name)
	case isNative(r):
		writeJSON(w, http.StatusUnauthorized, &page{Problem: "Log in first."})
	default:
		http.Redirect(w, r, "/login", http.StatusSeeOther)
	}
	return nil
}

func (a *app) say(r *http.Request, user *poppy.User) (string, error) {
	id := threadID{user.Name(), r.PathValue("thread")}
	if err := a.threads.create(r.Context(), id); err != nil {
		return "", err
	}
	// A page that the browser has kept can send other words under the same key.
	text := r.FormValue("text")
	m := message{Key: fmt.Sprintf("%q %s", text, cmp.Or(r.FormValue("key"), rand.Text())), Role: fromUser, Text: text}
	return threadPath(id.name), a.threads.receive(r.Context(), id, m)
}

func (a *app) showLogin(w http.ResponseWriter, r *http.Request) {
	a.render(w, r, http.StatusOK, &page{Next: r.FormValue("next")})
}

func (a *app) showThread(w http.ResponseWriter, r *http.Request) {
	user := a.identify(w, r)
	if user == nil {
		return
	}
	ctx := r.Context()
	p := &page{User: user.Name(), Thread: r.PathValue("thread"), Key: rand.Text(), Wishes: wishes, IsOperator: user.Name() == operator}
	t, _, threadErr := a.threads.get(ctx, threadID{p.User, p.Thread})
	ids, listErr := a.threads.of(ctx, p.User)
	limit, spent, capErr := user.Spending(ctx)
	err := errors.Join(threadErr, listErr, capErr,
		gather(&p.Approvals, user.Approvals(ctx)), gather(&p.SignIns, user.SignIns(ctx)), gather(&p.Blocked, a.agent.Blocked(ctx)))
	if err != nil {
		a.fail(w, r, err)
		return
	}
	p.Messages, p.Spent, p.Cap = t.all(), spent, limit.Max
	for _, id := range ids {
		p.Threads = append(p.Threads, id.name)
	}
	a.render(w, r, http.StatusOK, p)
}

func gather[T any](into *[]T, list iter.Seq2[T, error]) error {
	for item, err := range list {
		if err != nil {
			return err
		}
		*into = append(*into, item)
	}
	return nil
}

// fail shows a sentence for a person, never the error's own text.
func (a *app) fail(w http.ResponseWriter, r *http.Request, err error) {
	slog.WarnContext(r.Context(), "a request failed", "error", err)
	a.render(w, r, http.StatusUnprocessableEntity, &page{Problem: poppy.Explain(err).Message})
}

func (a *app) render(w http.ResponseWriter, r *http.Request, status int, p *page) {
	p.Instance = a.name
	if isNative(r) {
		writeJSON(w, status, p)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	if err := pageTemplate.Execute(w, p); err != nil {
		slog.InfoContext(r.Context(), "a page was cut short", "error", err)
	}
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // It fails only if the caller has left.
}
