package pages

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"net/url"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/poppy"
)

const historyPageSize = 25

// gather returns the sound entries of a list, and puts its first error on the page.
func gather[T any](v *visit, page *Page, list iter.Seq2[T, error]) []T {
	var items []T
	for item, err := range list {
		if err == nil {
			items = append(items, item)
		} else if page.Problem == nil {
			page.Problem = v.explain(err)
		}
	}
	return items
}

// unlessGone makes a removal succeed if it has been made already, as by the first of two taps.
func unlessGone(err error) error {
	if errors.Is(err, poppy.ErrNotFound) {
		return nil
	}
	return err
}

func showWaiting(v *visit) {
	page := &Page{Name: "waiting"}
	for _, stored := range gather(v, page, v.user.Approvals(v.r.Context())) {
		if a := v.approval(stored); a.State == "unknown" {
			page.Doubts = append(page.Doubts, a)
		} else {
			page.Approvals = append(page.Approvals, a)
		}
	}
	for _, request := range gather(v, page, v.user.SignIns(v.r.Context())) {
		page.SignIns = append(page.SignIns, v.signIn(request))
	}
	if ctx := v.r.Context(); v.opts.AlsoWaiting != nil {
		err := appcode.Do(ctx, "pages.Options.AlsoWaiting", func() (err error) {
			page.Links, err = v.opts.AlsoWaiting(ctx, v.user)
			return err
		})
		page.Problem = cmp.Or(page.Problem, v.explain(err))
	}
	v.render(http.StatusOK, page)
}

func (v *visit) signIn(request *poppy.SignInRequest) *SignIn {
	return &SignIn{SignInRequest: request, URL: v.root + "signins/" + url.PathEscape(request.ID), Access: v.scopes(request.Company, request.Scopes)}
}

func cancelSignIn(ctx context.Context, v *visit) notice {
	return v.done("cancelled", unlessGone(v.user.CancelSignIn(ctx, v.r.PostForm.Get("cancel"))))
}

func showConnections(v *visit) {
	page := &Page{Name: "connections"}
	for _, c := range gather(v, page, v.user.Connections(v.r.Context())) {
		access := map[string][]Scope{}
		for _, a := range c.Accounts {
			if a.SignedIn {
				access[a.Label] = v.scopes(c.Company, a.Scopes)
			}
		}
		page.Connections = append(page.Connections, &Connection{Connection: c, ID: connectionID(c), SignedIn: len(access) > 0, Access: access})
	}
	v.render(http.StatusOK, page)
}

// connectionID differs between Users, so that a page which one has left open cannot
// disconnect the next to log in.
func connectionID(c *poppy.Connection) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(c.Identifier+" "+c.UserID)))
}

func disconnect(ctx context.Context, v *visit) notice {
	for c, err := range v.user.Connections(ctx) {
		if err != nil {
			return v.done("", err)
		}
		if connectionID(c) == v.r.PostForm.Get("disconnect") {
			return v.done("disconnected", v.user.Disconnect(ctx, c.Company))
		}
	}
	return v.done("", poppy.ErrNotFound)
}

func showPermissions(v *visit) {
	page := &Page{Name: "permissions"}
	page.Permissions = gather(v, page, v.user.Permissions(v.r.Context()))
	v.addSpending(page)
	v.render(http.StatusOK, page)
}

func (v *visit) addSpending(page *Page) {
	limit, spent, err := v.user.Spending(v.r.Context())
	if err != nil {
		page.Problem = cmp.Or(page.Problem, v.explain(err))
	} else if limit.Max.Currency != "" {
		left := poppy.Money{Amount: max(limit.Max.Amount-spent.Amount, 0), Currency: spent.Currency}
		page.Spending = &Spending{Max: limit.Max, Spent: spent, Left: left, Period: limit.Period}
	}
}

func revoke(ctx context.Context, v *visit) notice {
	return v.done("revoked", unlessGone(v.user.RevokePermission(ctx, v.r.PostForm.Get("revoke"))))
}

func showHistory(v *visit) {
	page := &Page{Name: "history"}
	for stored, err := range v.user.LedgerFrom(v.r.Context(), poppy.LedgerOptions{NewestFirst: true, After: v.r.URL.Query().Get("before")}) {
		switch {
		case err != nil:
			page.Problem = cmp.Or(page.Problem, v.explain(err))
		case stored.Renewal && stored.Reason == poppy.ReasonNewTerms: // The fresh terms tell of it.
		case len(page.Approvals) < historyPageSize:
			page.Approvals = append(page.Approvals, v.approval(stored))
		default:
			page.NextURL = v.path + "?before=" + url.QueryEscape(page.Approvals[historyPageSize-1].Cursor())
		}
		if page.NextURL != "" {
			break
		}
	}
	v.render(http.StatusOK, page)
}
