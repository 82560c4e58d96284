package poppy

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"slices"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/redact"
	"github.com/poppygo/poppy-go/operations"
)

func (h sessionHook) Gated() bool {
	return h.transport.Confirmed == nil && pipeline.Gated(h.core.View())
}

func (h sessionHook) StepUp(ctx context.Context, request *operations.Request) error {
	stamp, err := h.Stamp(ctx)
	if stamp == "" {
		return err
	}
	u, err := url.Parse(request.URL)
	if err != nil {
		return err
	}
	view := h.core.View()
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
	err = h.requireSignIn(ctx, to, pipeline.Need{Scopes: scopes}, false)
	if required, ok := errors.AsType[*SignInRequiredError](err); ok && (required.Withheld || required.Request.ID == "") {
		return nil // A description can ask for too much, so the Company has the last word.
	}
	return err
}

// Approve implements [pipeline.Person].
func (p person) Approve(req *http.Request, kept *operations.Request, terms *operations.Operation) (*http.Response, error) {
	stored, _ := json.Marshal(kept) // It holds only strings and bytes.
	proposal := Proposal{Channel: ChannelAPI, Action: kept.String(), Request: stored, Identity: approvals.RequestIdentity(kept), Operation: terms}
	if terms == nil {
		if err := hook.Of(p.s).StepUp(req.Context(), kept); err != nil {
			return nil, outcome.NotPerformed(err)
		}
		proposal.Terms = approvals.ShowRequest(withoutCredentials(*kept), "")
	}
	result, err := p.s.Propose(req.Context(), proposal, sendRequest)
	switch response := result.Response; {
	case response == nil:
	case err == nil && response.Status == 0:
		return nil, errors.New("the action was performed by another caller, and its response is no longer kept")
	case err == nil:
		return response.HTTP(req), nil
	case result.Approval.Reason == ReasonRefused && (terms == nil || response.Status != http.StatusForbidden):
		// The API's own refusal passes through, as it would have without an approval.
		return response.HTTP(req), nil
	}
	return nil, err
}

// sendRequest is the [Sender] of [ChannelAPI], whose request is the JSON of an [operations.Request].
func sendRequest(ctx context.Context, s *Session, d Delivery) (operations.Reply, error) {
	var request operations.Request
	if err := json.Unmarshal(d.Request, &request); err != nil {
		return operations.Reply{}, outcome.NotPerformed(err)
	}
	return request.Send(ctx, d.Approval, &operations.SendOptions{
		HTTPClient: s.ClientFor(&ClientOptions{Effect: EffectWrite}),
		MaxBytes:   s.Limits().ResponseBytes, ResponseTimeout: s.Limits().ResponseTimeout,
	})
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
