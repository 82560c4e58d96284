package ucp

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/poppygo/poppy-go/internal/clockskew"
	"github.com/poppygo/poppy-go/internal/outcome"
	"github.com/poppygo/poppy-go/internal/peek"
	"github.com/poppygo/poppy-go/internal/strictjson"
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

// rpcRefusals are the JSON-RPC errors that come before a tool runs: a request
// that cannot be read, an unknown method, bad arguments, and UCP's discovery failures.
var rpcRefusals = []int{-32700, -32600, -32601, -32602, -32001}

// readFailure reads what it can of an error in either transport's form.
func (x *exchange) readFailure(status int, data []byte) *ProtocolError {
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
	return e
}

// refusal implements pipeline.Options.Refusal.
func (x *exchange) refusal(resp *http.Response) *session.RefusalError {
	refusal := refusalOf(x.readFailure(resp.StatusCode, peek.Body(resp)))
	if refusal != nil && refusal.Code == session.CodeInvalidSession {
		refusal.ClockSkew = clockskew.Of(resp.Header)
	}
	return refusal
}

// mark says what a failure means for a write. A conflict can mean that an
// earlier request with the same key is still running.
func (x *exchange) mark(e *ProtocolError) error {
	refused := e.Status/100 == 4 && e.Status != http.StatusConflict ||
		e.Status/100 == 2 && slices.Contains(rpcRefusals, e.RPCCode)
	if refused {
		return outcome.NotPerformed(e)
	}
	return x.doubt(e)
}
