package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

// The states of an operation that has a recorded approval (Operations §6).
const (
	statusApproved   = "approved"
	statusPerforming = "performing"
	statusPerformed  = "performed"
)

var errUnusableRef = errors.New("the Company does not accept the operation's reference, which may have expired")

// An answer is the operations endpoint's.
type answer struct {
	operations.Reply
	operationID, status string
	unusable            bool
}

func (a answer) unexpected() error {
	switch {
	case a.unusable:
		return errUnusableRef
	case a.Operation != nil:
		return errors.New("its operations endpoint answered with terms")
	case a.Response.Status == http.StatusForbidden:
		if _, err := operations.ReadReply(a.Response.HTTP(nil)); err != nil { //nolint:bodyclose // It is in memory.
			return err
		}
	}
	return fmt.Errorf("its operations endpoint answered with status %d", a.Response.Status)
}

func (s site) operationsEndpoint() (string, error) {
	var fields struct {
		Endpoint string `json:"endpoint"`
	}
	entry, _ := s.session.Company().Extension(operations.Extension())
	if strictjson.Unmarshal(entry.Fields, &fields) != nil || fields.Endpoint == "" {
		return "", errors.New("it lists no endpoint for its website's operations")
	}
	if _, err := guard.ParseHTTPS(fields.Endpoint); err != nil {
		return "", fmt.Errorf("its operations endpoint %w", err)
	}
	return fields.Endpoint, nil
}

// ask sends a reference to the listed endpoint, the only place that it may go,
// with an approval unless that is nil.
func (s site) ask(ctx context.Context, a *action, ref string, approval *operations.Approval) (answer, error) {
	endpoint, err := s.operationsEndpoint()
	if err != nil {
		return answer{}, outcome.NotPerformed(err)
	}
	// What a signed-out browser met is approved signed out, whatever the Session holds (Operations §3).
	if !a.SignedIn {
		ctx = pipeline.SignedOut(ctx)
	}
	var opts poppy.ClientOptions
	if approval == nil {
		opts.Effect = poppy.EffectRead
	}
	body, _ := json.Marshal(map[string]string{"ref": ref}) // It is a string.
	request := &operations.Request{Method: http.MethodPost, URL: endpoint, Header: http.Header{"Content-Type": {"application/json"}}, Body: body}
	reply, err := request.Send(ctx, approval, &operations.SendOptions{
		HTTPClient: s.session.ClientFor(&opts), MaxBytes: s.session.Limits().ResponseBytes, ResponseTimeout: s.session.Limits().ResponseTimeout,
	})
	if err != nil {
		return answer{}, err
	}

	var wire struct {
		Error       string `json:"error"`
		OperationID string `json:"operation_id"`
		Status      string `json:"status"`
	}
	found := answer{Reply: reply}
	if strictjson.Unmarshal(reply.Response.Body, &wire) == nil {
		found.unusable = reply.Response.Status == http.StatusBadRequest && wire.Error == "invalid_request"
		if reply.Response.Status == http.StatusOK {
			found.operationID, found.status = wire.OperationID, wire.Status
		}
	}
	return found, nil
}

// lookUp asks what became of an approval. A status counts only for its operation.
func (s site) lookUp(ctx context.Context, a *action, r *reference, approval *operations.Approval) (answer, error) {
	found, err := s.ask(ctx, a, r.Ref, nil)
	if found.operationID != approval.OperationID {
		found.status = ""
	}
	return found, err
}
