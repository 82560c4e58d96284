package web

import (
	"context"
	"net/http"

	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/session"
)

// A Join is the request of a browser that takes the other steps of §6 by itself.
type Join struct {
	// Code is from the join page. Whoever holds it gets the Session, so take it only from
	// a browser that you have started.
	Code session.Secret
	// AuthorizeURL is where the browser expects the code to go. Any but the Company's own is refused.
	AuthorizeURL string
	// SignedIn gives the browser the account, which needs [ScopeSignIn]. It is refused
	// with [ErrUnscoped] where the website does not keep to the granted scopes.
	SignedIn bool
}

// AuthorizeJoin takes step 2 of §6 for a browser that this package does not drive, and
// whose actions it therefore cannot put to the User. A code that the Company does not
// take fails with a [*session.RefusalError].
func AuthorizeJoin(ctx context.Context, s *poppy.Session, join Join) error {
	v := &Visit{site: site{session: s}, outer: s}
	if v.joinEndpoint() == "" {
		return problem.Errorf(v.domain(), "a browser join is %w by %s", ErrNotOffered, v.domain())
	}
	if u, err := guard.ParseHTTPS(join.AuthorizeURL); err != nil || !samePlace(u, v.authorizeURL()) {
		return problem.Errorf(v.domain(), "the browser's authorize URL is %w: that of %s is another", poppy.ErrNotListed, v.domain())
	}
	if join.SignedIn {
		if err := v.requireSignIn(ctx, nil); err != nil {
			return err
		}
	}
	status, err := v.authorize(ctx, join.Code, join.SignedIn)
	switch {
	case err != nil:
		return problem.At(v.domain(), err)
	case status == http.StatusBadRequest:
		return v.joinFailed("%w", &session.RefusalError{Company: v.domain(), Status: status, Code: "invalid_request"})
	case status/100 != 2:
		return v.joinFailed("authorizing its code was answered with status %d", status)
	}
	return nil
}
