package poppy

import (
	"context"
	"errors"
	"net/http"

	"github.com/poppygo/poppy-go/internal/approvals"
	"github.com/poppygo/poppy-go/internal/channel"
	"github.com/poppygo/poppy-go/internal/outcome"
	"github.com/poppygo/poppy-go/operations"
)

// Approve implements [pipeline.Person].
func (p person) Approve(req *http.Request, kept *operations.Request, terms *operations.Operation) (*http.Response, error) {
	proposal, err := channel.ProposeRequest(kept)
	if err != nil {
		return nil, outcome.NotPerformed(err)
	}
	proposal.Operation = terms
	verdict, err := inside{p.s}.Propose(req.Context(), proposal, func(ctx context.Context, d approvals.Delivery) (operations.Reply, error) {
		return sendToAPI(ctx, inside{p.s}, d)
	})
	// The API's own refusal passes through, as it would have without an approval.
	if verdict.Response != nil && (err == nil || verdict.Reason == approvals.Refused && verdict.Response.Status != http.StatusForbidden) {
		return verdict.Response.HTTP(req), nil
	}
	if err == nil {
		return nil, errors.New("the action was performed by another caller, and its response is no longer kept")
	}
	return nil, err
}
