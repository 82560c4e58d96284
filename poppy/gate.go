package poppy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/redact"
	"github.com/poppygo/poppy-go/operations"
)

func (h sessionHook) Gated() bool {
	return h.transport().Confirmed == nil && pipeline.Gated(h.core.View())
}

func (h sessionHook) StepUp(ctx context.Context, request *operations.Request) error {
	return h.stepUp(ctx, request.Method, request.URL, nil, func(to destination.Destination) []string {
		if !to.Effect.Required {
			return nil
		}
		return to.Effect.Scopes
	})
}

func (h sessionHook) StepUpAt(ctx context.Context, url string, endpoint *destination.Listed, scopes func() []string) error {
	return h.stepUp(ctx, http.MethodPost, url, endpoint, func(destination.Destination) []string { return scopes() })
}

func (h sessionHook) stepUp(ctx context.Context, method, target string, endpoint *destination.Listed, needed func(destination.Destination) []string) error {
	stamp, err := h.Stamp(ctx)
	if stamp == "" {
		return err
	}
	u, err := url.Parse(target)
	if err != nil {
		return err
	}
	view := h.core.View()
	to, err := view.Find(ctx, method, u, endpoint)
	if err != nil {
		return err
	}
	unknown := func(scope string) bool {
		_, offered := view.Company.Scopes[scope]
		return !offered
	}
	scopes := needed(to)
	if len(scopes) == 0 || slices.ContainsFunc(scopes, unknown) {
		return nil
	}
	err = h.requireSignIn(ctx, to, pipeline.Need{Scopes: scopes}, false)
	if required, ok := errors.AsType[*SignInRequiredError](err); ok && (required.Withheld || required.Request.ID == "") {
		return nil // A description can ask for too much, so the Company has the last word.
	}
	return err
}

// Approve implements [pipeline.Prompter].
func (p prompter) Approve(req *http.Request, kept *operations.Request, terms *operations.Operation) (*http.Response, error) {
	proposal := Proposal{Channel: ChannelAPI, Action: kept.String(), HTTPRequest: kept, Operation: terms}
	if terms == nil {
		if err := hook.Of(p.s).StepUp(req.Context(), kept); err != nil {
			return nil, outcome.NotPerformed(err)
		}
		proposal.Terms = approvals.ShowRequest(withoutCredentials(*kept), "")
		proposal.Always = approvals.RequestKind(kept)
		if to, err := p.s.core.View().Find(req.Context(), kept.Method, req.URL, nil); err == nil {
			proposal.Description = to.Effect.Summary
		}
	}
	var large overflow
	result, err := p.s.Propose(req.Context(), proposal, large.send)
	if large.response != nil {
		large.response.Request = req
		return large.response, nil
	}
	switch response := result.Response; {
	case response == nil:
	case err == nil && response.Status == 0:
		return nil, errors.New("the action was performed by another caller, and its response is no longer kept")
	case err == nil:
		return p.handOver(req, result), nil
	case result.Approval.Outcome == operations.Unknown && result.Approval.OperationID == "" && !outcome.Refuses(response.Status):
		// The status tells the caller all that is known. The ledger holds the same write back.
		return p.handOver(req, result), nil
	case result.Approval.Reason == ReasonRefused && (terms == nil || response.Status != http.StatusForbidden):
		// The API's own refusal passes through, as it would have without an approval.
		return p.handOver(req, result), nil
	}
	return nil, err
}

// handOver returns the Company's response. An error in reading it must not pass for
// the action's failure, so it gives the outcome.
func (p prompter) handOver(req *http.Request, result Result) *http.Response {
	resp := result.Response.HTTP(req)
	if result.Response.Incomplete {
		limits := p.s.Limits()
		resp.Body = io.NopCloser(bounded.Broken(nil, fmt.Errorf("the action's outcome is %q, and stands: %w (Limits.ResponseBytes is %d, and Limits.ResponseTimeout is %s)",
			result.Approval.Outcome, operations.ErrIncomplete, limits.ResponseBytes, limits.ResponseTimeout)))
	}
	return resp
}

// withoutCredentials hides the application's own, such as an API key, which would
// otherwise be shown to the User and stay in the ledger.
func withoutCredentials(r operations.Request) *operations.Request {
	r.Header = r.Header.Clone()
	for name := range r.Header {
		if approvals.IsCredential(name) {
			r.Header[name] = []string{redact.Redacted}
		}
	}
	return &r
}
