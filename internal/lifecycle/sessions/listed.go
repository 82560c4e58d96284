package sessions

import (
	"context"
	"net/http"
	"net/url"
	"slices"

	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/operations"
)

// SplitScopes takes apart the scopes that a challenge has joined by other than spaces.
func (v *View) SplitScopes(scopes []string) []string {
	listed := map[string]bool{}
	for scope := range v.Company.Scopes {
		listed[scope] = true
	}
	if issuer := v.Company.Issuer; issuer != nil {
		for _, scope := range issuer.Scopes {
			listed[scope] = true
		}
	}
	return headers.SplitScopes(scopes, func(scope string) bool { return listed[scope] })
}

// Declared returns the names in an answer's header that the description of req's API declares.
func (v *View) Declared(ctx context.Context, req *operations.Request, header http.Header) []string {
	u, err := url.Parse(req.URL)
	if err != nil {
		return nil
	}
	to, _ := v.Find(ctx, req.Method, u, nil) // What is not listed declares nothing.
	return slices.DeleteFunc(slices.Clone(to.Effect.AnswerHeaders), func(name string) bool { return header[name] == nil })
}
