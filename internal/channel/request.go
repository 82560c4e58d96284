package channel

import (
	"encoding/json"

	"github.com/poppygo/poppy-go/internal/approvals"
	"github.com/poppygo/poppy-go/operations"
)

// ProposeRequest starts the proposal of an HTTP request, on the channel [API].
// The caller adds the operation, or what a confirmation shows.
func ProposeRequest(request *operations.Request) (approvals.Proposal, error) {
	stored, err := json.Marshal(request)
	return approvals.Proposal{
		Channel: API, Action: request.String(), Request: stored,
		// Headers may differ between two requests for one action (Operations §6).
		Identity: request.Method + " " + request.URL + "\n" + approvals.Canonical(request.Body),
	}, err
}
