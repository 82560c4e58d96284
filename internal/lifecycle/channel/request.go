package channel

import (
	"context"
	"encoding/json"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/operations"
)

// ProposeRequest starts the proposal of an HTTP request, on the channel [API].
// The caller adds the operation, or what a confirmation shows.
func ProposeRequest(request *operations.Request) (approvals.Proposal, error) {
	stored, err := json.Marshal(request)
	return approvals.Proposal{
		Channel: API, Action: request.String(), Request: stored, Identity: RequestIdentity(request),
	}, err
}

// RequestIdentity is equal for two requests for one action, whose headers may
// differ (Operations §6).
func RequestIdentity(request *operations.Request) string {
	return request.Method + " " + request.URL + "\n" + approvals.Canonical(request.Body)
}

// SendRequest is the [Sender] of the channel [API].
func SendRequest(ctx context.Context, s Session, d approvals.Delivery) (operations.Reply, error) {
	var request operations.Request
	if err := json.Unmarshal(d.Request, &request); err != nil {
		return operations.Reply{}, outcome.NotPerformed(err)
	}
	return request.Send(ctx, d.Approval, &operations.SendOptions{
		HTTPClient: s.Client(pipeline.Options{KeepTerms: true, Write: true}),
		MaxBytes:   s.Limits().Response, ResponseTimeout: s.Limits().ResponseTimeout,
	})
}
