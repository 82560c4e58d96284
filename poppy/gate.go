package poppy

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/channel"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/redact"
	"github.com/poppygo/poppy-go/operations"
)

func (in inside) Gated() bool { return in.transport.Confirmed == nil && pipeline.Gated(in.core.View()) }

func (in inside) StepUp(ctx context.Context, request *operations.Request) error {
	stamp, err := in.Stamp(ctx)
	if stamp == "" {
		return err
	}
	u, err := url.Parse(request.URL)
	if err != nil {
		return err
	}
	view := in.core.View()
	to, err := view.Find(ctx, request.Method, u, nil)
	if err != nil {
		return err
	}
	unknown := func(scope string) bool {
		_, offered := view.Company.Scopes[scope]
		return !offered
	}
	scopes := to.Effect.Scopes
	if !to.Effect.Required || len(scopes) == 0 || slices.ContainsFunc(scopes, unknown) {
		return nil
	}
	err = in.requireSignIn(ctx, to, pipeline.Need{Scopes: scopes}, false)
	if required, ok := errors.AsType[*SignInRequiredError](err); ok && (required.Withheld || required.Request.ID == "") {
		return nil // A description can ask for too much, so the Company has the last word.
	}
	return err
}

// Approve implements [pipeline.Person].
func (p person) Approve(req *http.Request, kept *operations.Request, terms *operations.Operation) (*http.Response, error) {
	proposal, err := channel.ProposeRequest(kept)
	if err != nil {
		return nil, outcome.NotPerformed(err)
	}
	proposal.Operation = terms
	if terms == nil {
		if err := (inside{p.s}).StepUp(req.Context(), kept); err != nil {
			return nil, outcome.NotPerformed(err)
		}
		proposal.Summary = channel.Summary(p.s.Company().Domain, true)
		proposal.Terms = channel.ShowRequest(withoutCredentials(*kept), "")
	}
	verdict, err := inside{p.s}.Propose(req.Context(), proposal, channel.SendRequest)
	switch response := verdict.Response; {
	case response != nil && err == nil:
		return response.HTTP(req), nil
	case response != nil && verdict.Reason == approvals.Refused && (terms == nil || response.Status != http.StatusForbidden):
		// The API's own refusal passes through, as it would have without an approval.
		return response.HTTP(req), nil
	case err == nil:
		return nil, errors.New("the action was performed by another caller, and its response is no longer kept")
	}
	return nil, err
}

var credentialHeader = regexp.MustCompile(`(?i)auth|cookie|token|secret|password|signature|session|key`)

// withoutCredentials hides the application's own, such as an API key, which would
// otherwise be shown to the User and stay in the ledger.
func withoutCredentials(r operations.Request) *operations.Request {
	r.Header = r.Header.Clone()
	for name := range r.Header {
		if credentialHeader.MatchString(name) {
			r.Header[name] = []string{redact.Redacted}
		}
	}
	return &r
}
