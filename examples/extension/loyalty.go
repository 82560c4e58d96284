// Package loyalty is the agent's side of a Company's own extension (§3.3), written
// with only the public API of poppy-go.
//
// The Company's entry has an endpoint. GET {endpoint}/balance gives the User's points,
// and POST {endpoint}/redemptions spends some on a reward, once for each Idempotency-Key.
package loyalty

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

// name is that of the extension, of its channel in the ledger, and of its records.
const name = "example.com/loyalty"

// Extension returns the version that this package speaks.
func Extension() discovery.Extension { return discovery.Extension{Name: name, Version: "1"} }

// Plugin is for [poppy.Config.Plugins].
type Plugin struct{}

// Register implements [poppy.Plugin].
func (Plugin) Register(r *poppy.Registry) error {
	r.Declare(Extension())
	r.Handle(name, send)
	return nil
}

// Balance returns the User's points.
func Balance(ctx context.Context, s *poppy.Session) (int, error) {
	reply, err := call(ctx, s, "loyalty:read", &operations.Request{Method: http.MethodGet, URL: "balance"}, nil)
	if err != nil {
		return 0, err
	}
	if reply.Outcome != operations.Performed {
		return 0, refusal(ctx, s, reply.Response)
	}
	var balance struct {
		Points int `json:"points"`
	}
	return balance.Points, json.Unmarshal(reply.Response.Body, &balance)
}

// call sends a request, whose URL is a path below the endpoint that the Company lists now.
func call(ctx context.Context, s *poppy.Session, scope string, request *operations.Request, approval *operations.Approval) (operations.Reply, error) {
	var fields struct {
		Endpoint string `json:"endpoint"`
	}
	entry, _ := s.Company().Extension(Extension())
	if json.Unmarshal(entry.Fields, &fields) != nil || fields.Endpoint == "" {
		return operations.Reply{}, fmt.Errorf("%w: %s has no loyalty program", operations.ErrNotPerformed, s.Company().Domain)
	}
	address, err := url.JoinPath(fields.Endpoint, request.URL)
	if err != nil {
		return operations.Reply{}, fmt.Errorf("%w: %w", operations.ErrNotPerformed, err)
	}
	request.URL = address
	client := s.ClientFor(&poppy.ClientOptions{Extension: Extension(), Endpoint: fields.Endpoint, Scopes: []string{scope}})
	return request.Send(ctx, approval, &operations.SendOptions{HTTPClient: client, MaxBytes: s.Limits().ResponseBytes})
}

// refusal is redacted, since a Company's error may echo the token.
func refusal(ctx context.Context, s *poppy.Session, response *operations.Response) error {
	return &poppy.StatusError{Status: response.Status, Body: []byte(s.Redact(ctx, string(response.Body)))}
}
