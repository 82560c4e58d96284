package ucp

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/session"
)

// A failureBody is a REST error's body, or a JSON-RPC error's data.
type failureBody struct {
	Code        string    `json:"code"`
	Content     string    `json:"content"`
	ContinueURL string    `json:"continue_url"`
	Messages    []Message `json:"messages"`
}

type rpcError struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data"`
}

// rpcDiscoveryFailed is UCP's code for a profile that it cannot use. MCP's
// TypeScript SDK gives it to a timeout, which has no code of UCP's with it.
const rpcDiscoveryFailed = -32001

// readFailure reads what it can of an error in either transport's form.
func (x *exchange) readFailure(ctx context.Context, status int, data []byte) *ProtocolError {
	e := &ProtocolError{Company: x.client.domain(), Operation: x.tool, Status: status}
	var message struct {
		Error *rpcError `json:"error"`
	}
	if strictjson.Unmarshal(data, &message) == nil && message.Error != nil {
		e.RPCCode, e.Content, data = message.Error.Code, message.Error.Message, message.Error.Data
	}
	var body failureBody
	_ = strictjson.Unmarshal(data, &body) // The status stands without the details.
	if i := slices.IndexFunc(body.Messages, func(m Message) bool { return m.Type == MessageError }); i >= 0 && body.Code == "" {
		body.Code, body.Content = body.Messages[i].Code, body.Messages[i].Content
	}
	e.Code, e.Content = x.secrets.outOfProse(body.Code), x.secrets.outOfProse(cmp.Or(body.Content, e.Content))
	e.ContinueURL = httpsOnly(x.secrets.outOfValue(body.ContinueURL))
	for _, text := range []*string{&e.Code, &e.Content, &e.ContinueURL} {
		*text = x.client.session.Redact(ctx, *text)
	}
	return e
}

// refusal is for pipeline.Options.Refusal.
func (x *exchange) refusal(ctx context.Context, resp *http.Response) *session.RefusalError {
	refusal := refusalOf(x.readFailure(ctx, resp.StatusCode, bounded.Peek(resp)))
	if refusal != nil && refusal.Code == session.CodeInvalidSession {
		refusal.ClockSkew = clock.Skew(resp.Header)
	}
	return refusal
}

// mark says what a failure means for a write. A conflict can mean that an
// earlier request with the same key is still running.
func (x *exchange) mark(e *ProtocolError) error {
	refused := outcome.Refuses(e.Status) && e.Status != http.StatusConflict
	if e.Status/100 == 2 {
		refused = outcome.RefusesCall(int64(e.RPCCode)) || e.RPCCode == rpcDiscoveryFailed && e.Code != ""
	}
	if refused {
		return outcome.NotPerformed(e)
	}
	return x.doubt(e)
}

// refusalOf finds a refusal that the request path can mend (UCP §4, §9). UCP's
// version_unsupported is none: it is not about Poppy's version.
func refusalOf(e *ProtocolError) *session.RefusalError {
	refusal := &session.RefusalError{Company: e.Company, Status: e.Status, Code: e.Code, Description: e.Content}
	switch {
	case e.Code == session.CodeSessionEnded || e.Code == session.CodeInvalidSession:
	case e.Status == http.StatusUnauthorized && e.Code == "identity_required",
		e.Status == http.StatusForbidden && e.Code == session.CodeInsufficientScope:
		refusal.Code = session.CodeInsufficientScope
	default:
		return nil
	}
	return refusal
}
