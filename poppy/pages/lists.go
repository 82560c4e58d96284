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
	"slices"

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
	v.render(http.StatusOK, page)
}

func (v *visit) signIn(request *poppy.SignInRequest) *SignIn {
	return &SignIn{SignInRequest: request, URL: v.root + "signins/" + url.PathEscape(request.ID)}
}

func cancelSignIn(ctx context.Context, v *visit) notice {
	return v.done("cancelled", unlessGone(v.user.CancelSignIn(ctx, v.r.PostForm.Get("cancel"))))
}

func showConnections(v *visit) {
	page := &Page{Name: "connections"}
	for _, c := range gather(v, page, v.user.Connections(v.r.Context())) {
		signedIn := slices.ContainsFunc(c.Accounts, func(a poppy.Account) bool { return a.SignedIn })
		page.Connections = append(page.Connections, &Connection{Connection: c, ID: connectionID(c), SignedIn: signedIn})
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
	v.render(http.StatusOK, page)
}

func revoke(ctx context.Context, v *visit) notice {
	return v.done("revoked", unlessGone(v.user.RevokePermission(ctx, v.r.PostForm.Get("revoke"))))
}

func showHistory(v *visit) {
	page := &Page{Name: "history"}
	entries, next := historyPage(gather(v, page, v.user.Ledger(v.r.Context())), v.r.URL.Query().Get("before"))
	for _, stored := range entries {
		page.Approvals = append(page.Approvals, v.approval(stored))
	}
	if next != "" {
		page.NextURL = v.path + "?before=" + url.QueryEscape(next)
	}
	v.render(http.StatusOK, page)
}

// historyPage returns the newest entries before a cursor, and the cursor of the next page.
// A cursor is a place in time, so it holds while entries come and go.
func historyPage(ledger []*poppy.Approval, before string) (entries []*poppy.Approval, next string) {
	cursor := func(a *poppy.Approval) string { return fmt.Sprintf("%020d.%s", a.CreatedAt.UnixNano(), a.ID) }
	entries = slices.DeleteFunc(ledger, func(a *poppy.Approval) bool { return before != "" && cursor(a) >= before })
	slices.SortFunc(entries, func(a, b *poppy.Approval) int {
		return cmp.Or(b.CreatedAt.Compare(a.CreatedAt), cmp.Compare(b.ID, a.ID))
	})
	if len(entries) <= historyPageSize {
		return entries, ""
	}
	return entries[:historyPageSize], cursor(entries[historyPageSize-1])
}
