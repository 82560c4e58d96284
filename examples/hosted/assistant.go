package main

import (
	"context"
	_ "embed"
	"errors"
	"html/template"
	"log"
	"log/slog"
	"net/http"

	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/openapi"
)

// The template escapes all that the Company wrote.
//
//go:embed page.html
var pageSource string
var pageTemplate = template.Must(template.New("page").Parse(pageSource))

// An assistant is one instance of the back end. It keeps nothing between requests.
type assistant struct {
	instance string
	agent    *poppy.Agent
	logins   logins
	domain   string
}

type page struct {
	Instance, User, Problem string
	// SignIn is the sign-in that is needed, and Link where the User does it.
	SignIn     *poppy.SignInRequest
	Link       string
	Orders     []order
	Open, Past []*poppy.Approval
}

type order struct {
	ID     string `json:"id"`
	SKU    string `json:"sku"`
	Status string `json:"status"`
}

func (a *assistant) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", a.agent.Handler())
	mux.HandleFunc("POST /login", a.logins.logIn)
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { a.show(w, r, nil) })
	mux.Handle("POST /orders/{id}/cancel", a.action(func(ctx context.Context, user *poppy.User, id string) error {
		_, err := call[order](ctx, a, user, "cancelOrder", map[string]any{"order_id": id, "body": struct{}{}})
		return err
	}))
	mux.Handle("POST /approvals/{id}/approve", a.action(func(ctx context.Context, user *poppy.User, id string) error {
		_, err := user.Approve(ctx, id, &poppy.ApproveOptions{InputType: "tap"})
		return err
	}))
	mux.Handle("POST /approvals/{id}/deny", a.action(func(ctx context.Context, user *poppy.User, id string) error {
		return user.Deny(ctx, id)
	}))
	// A confirmed request is never sent twice, so only the User can end its doubt.
	for _, outcome := range []operations.Outcome{operations.Performed, operations.NotPerformed} {
		mux.Handle("POST /approvals/{id}/"+string(outcome), a.action(func(ctx context.Context, user *poppy.User, id string) error {
			return user.Resolve(ctx, id, outcome)
		}))
	}
	// Another site must not be able to press Approve.
	return http.NewCrossOriginProtection().Handler(mux)
}

func call[T any](ctx context.Context, a *assistant, user *poppy.User, operation string, args any) (result T, err error) {
	s, err := user.Open(ctx, a.domain, nil)
	if err != nil {
		return result, err
	}
	api, err := openapi.Connect(ctx, s, nil)
	if err != nil {
		return result, err
	}
	return openapi.Call[T](ctx, api, operation, args, nil)
}

func (a *assistant) action(do func(ctx context.Context, user *poppy.User, id string) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		name, err := a.logins.user(r)
		if err == nil {
			err = do(r.Context(), a.agent.User(name), r.PathValue("id"))
		}
		// Terms are stored by now, and the next page has their card.
		if _, waits := errors.AsType[*poppy.ApprovalRequiredError](err); err != nil && !waits {
			a.show(w, r, err)
			return
		}
		http.Redirect(w, r, "/", http.StatusSeeOther)
	}
}

func (a *assistant) signedIn(w http.ResponseWriter, r *http.Request, result poppy.SignInResult) {
	if result.Err != nil {
		a.show(w, r, result.Err)
		return
	}
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

func (a *assistant) show(w http.ResponseWriter, r *http.Request, problem error) {
	p := &page{Instance: a.instance}
	p.User, _ = a.logins.user(r)
	if p.User != "" {
		user := a.agent.User(p.User)
		for _, err := range []error{problem, a.fill(r.Context(), user, p)} {
			if needed, ok := errors.AsType[*poppy.SignInRequiredError](err); ok && p.SignIn == nil {
				p.SignIn = needed.Request
				p.Link, err = user.SignInLink(r.Context(), needed.Request.ID)
			}
			if err != nil && p.Problem == "" {
				slog.WarnContext(r.Context(), "a request failed", "error", err)
				p.Problem = poppy.Explain(err).Message
			}
		}
	}
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'")
	w.Header().Set("Cache-Control", "no-store")
	if err := pageTemplate.Execute(w, p); err != nil {
		log.Print(err)
	}
}

func (a *assistant) fill(ctx context.Context, user *poppy.User, p *page) error {
	for approval, err := range user.Ledger(ctx) {
		switch {
		case err != nil:
			return err
		case approval.Outcome == operations.Pending, approval.Outcome == operations.Unknown:
			p.Open = append(p.Open, approval)
		default:
			p.Past = append(p.Past, approval)
		}
	}
	listed, err := call[struct {
		Orders []order `json:"orders"`
	}](ctx, a, user, "listOrders", nil)
	p.Orders = listed.Orders
	return err
}
