package serve

import (
	"net/http"
	"slices"

	"github.com/poppygo/poppy-go/internal/client/mcpserver"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/signin"
)

// startSignIn stands before the pages' own route, which needs a request that names its scopes.
func (h *Handler) startSignIn(w http.ResponseWriter, r *http.Request, user *poppy.User) error {
	for request, err := range user.SignIns(r.Context()) {
		if err == nil && request.ID == r.PathValue("id") && len(request.Scopes) == 0 {
			return h.chooseScopes(w, r, user, request)
		}
	}
	h.pages.ServeHTTP(w, r)
	return nil
}

// chooseScopes leads to a second request, whose sign-in ends the first too.
func (h *Handler) chooseScopes(w http.ResponseWriter, r *http.Request, user *poppy.User, request *poppy.SignInRequest) error {
	ctx := r.Context()
	s, err := user.Open(ctx, request.Company, &poppy.SessionOptions{Account: request.Account, Origin: request.Origin})
	if err != nil {
		return err
	}
	account, err := s.Account(ctx)
	if err != nil {
		return err
	}
	scopes, unheld := mcpserver.ScopesToOffer(s.Company(), account.Scopes)
	if len(scopes) == 0 && r.ParseForm() == nil {
		scopes = slices.DeleteFunc(slices.Clone(unheld), func(scope string) bool { return !slices.Contains(r.PostForm["scope"], scope) })
	}
	if len(scopes) == 0 {
		page := &Page{Name: "scopes", SignIn: request, Scopes: map[string]string{}}
		for _, scope := range unheld {
			page.Scopes[scope] = s.Company().Scopes[scope].Description
		}
		h.show(w, r, http.StatusOK, page)
		return nil
	}
	named, err := s.RequestSignIn(ctx, signin.Request{Scopes: scopes, Resources: request.Resources})
	if err != nil {
		return err
	}
	redirect(w, h.signInURL(named.ID))
	return nil
}
