package mcpconn

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A Call is a tool call in a form that can be stored, and sent again unchanged.
type Call struct {
	Name string `json:"name"`
	// Arguments is a JSON object.
	Arguments json.RawMessage `json:"arguments"`
	// Meta is the caller's _meta. An approval in it is never sent.
	Meta map[string]json.RawMessage `json:"meta,omitempty"`
}

// NewCall fixes params as they are now. Its error is marked as not performed.
func NewCall(params *mcp.CallToolParams) (*Call, error) {
	if params == nil || params.Name == "" {
		return nil, outcome.NotPerformed(errors.New("a tool call needs the tool's name"))
	}
	call := &Call{Name: params.Name}
	var err error
	if call.Arguments, err = encodeArguments(params.Arguments); err != nil {
		return nil, outcome.NotPerformed(fmt.Errorf("the arguments of %s: %w", call, err))
	}
	if len(params.Meta) > 0 {
		call.Meta = map[string]json.RawMessage{}
	}
	for key, value := range params.Meta {
		if call.Meta[key], err = plaintext.Marshal(value); err != nil {
			return nil, outcome.NotPerformed(fmt.Errorf("the _meta of %s: %w", call, err))
		}
	}
	return call, nil
}

func encodeArguments(arguments any) (json.RawMessage, error) {
	if raw, ok := arguments.(json.RawMessage); arguments == nil || ok && len(bytes.TrimSpace(raw)) == 0 {
		return json.RawMessage("{}"), nil
	}
	data, err := plaintext.Marshal(arguments)
	switch {
	case err != nil:
		return nil, err
	case string(data) == "null":
		return json.RawMessage("{}"), nil
	case data[0] != '{':
		return nil, errors.New("they are not a JSON object; pass a struct, a map or a json.RawMessage")
	}
	// With a name twice, the User could be shown one value and the server use the other.
	return data, strictjson.Check(data)
}

// String names the call in errors.
func (call *Call) String() string { return "the tool " + plaintext.Quote(call.Name) }

func (call *Call) params(approval *operations.Approval) *mcp.CallToolParams {
	params := &mcp.CallToolParams{Name: call.Name, Arguments: call.Arguments}
	if len(call.Meta) > 0 || approval != nil {
		params.Meta = mcp.Meta{}
	}
	for key, value := range call.Meta {
		if !isOurs(key) {
			params.Meta[key] = value
		}
	}
	if approval != nil {
		params.Meta[operations.MetaKey] = approval
	}
	return params
}

// isOurs reports whether a key of _meta is for this package alone to set: the
// approval, however a server might match it, and what describes the connection,
// which a gateway's own caller will have set for another.
func isOurs(key string) bool {
	return strings.EqualFold(strings.TrimSpace(key), operations.MetaKey) ||
		key == mcp.MetaKeyProtocolVersion || key == mcp.MetaKeyClientInfo || key == mcp.MetaKeyClientCapabilities
}

// An Answer is a tool's result.
type Answer struct {
	Result *mcp.CallToolResult
	// Raw is Result as the server wrote it.
	Raw json.RawMessage
}

// call sends a call once by path, and leaves terms in its answer to the caller. Its
// error is marked by package outcome, and holds a [*poppy.StatusError] or a
// *jsonrpc.Error if the server answered with one.
func (c *Conn) call(ctx context.Context, path http.RoundTripper, call *Call, approval *operations.Approval) (answer Answer, found observations, err error) {
	found, err = c.do(ctx, path, func(ctx context.Context, cs *mcp.ClientSession) (err error) {
		answer.Result, err = cs.CallTool(ctx, call.params(approval))
		return err
	})
	answer.Raw = found.result
	if err != nil {
		if result := salvage(answer.Raw); result != nil {
			answer.Result, err = result, nil
		}
	}
	if err == nil && !bytes.HasPrefix(answer.Raw, []byte("{")) {
		err = errors.New("the server's answer has no result")
	}
	if err == nil {
		return answer, found, nil
	}
	err = c.explain("calling "+call.String(), err)
	if found.inDoubt {
		return Answer{}, found, outcome.Unknown(err)
	}
	return Answer{}, found, outcome.NotPerformed(err)
}

// deliver sends an approved call once. approval is nil for a confirmation.
func (c *Conn) deliver(ctx context.Context, path http.RoundTripper, call *Call, approval *operations.Approval) (operations.Reply, error) {
	answer, found, err := c.call(ctx, path, call, approval)
	// A result tells the outcome even if the go-sdk cannot decode its content.
	if reply, malformed := c.ReadReply(found.result); reply.Outcome != operations.Unknown {
		// Only of an approval is it promised that a failure is no doubt in disguise
		// (Operations §7). Any other tool can act, and then fail.
		if approval == nil && malformed == nil && reply.Outcome == operations.NotPerformed && reply.Operation == nil && reply.Decline == nil {
			if !c.listing(ctx).Analyse(call).Refused(answer.Result) {
				reply.Outcome = operations.Sent
			}
		}
		return reply, malformed
	}
	if err == nil {
		return operations.Reply{}, outcome.Unknown(c.explain("calling "+call.String(), errors.New("the server's result does not say whether it acted")))
	}
	reply := operations.Reply{Outcome: operations.NotPerformed}
	status, hasStatus := errors.AsType[*poppy.StatusError](err)
	if hasStatus {
		reply.RetryAfter = status.RetryAfter
	}
	switch {
	case !found.refused || found.inDoubt || found.outdated:
		return reply, err
	case hasStatus:
		reply.Response = &operations.Response{Status: status.Status, Body: status.Body}
	default:
		refusal, _ := errors.AsType[*jsonrpc.Error](err)
		body, _ := json.Marshal(map[string]*jsonrpc.Error{"error": refusal})
		reply.Response = &operations.Response{Body: body}
	}
	return reply, nil
}
