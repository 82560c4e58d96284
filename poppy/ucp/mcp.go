package ucp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/sse"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/session"
)

type rpcRequest struct {
	JSONRPC string `json:"jsonrpc"`
	ID      int64  `json:"id,omitempty"`
	Method  string `json:"method"`
	Params  object `json:"params,omitempty"`
}

// An rpcAnswer is the result of a request, or its failure.
type rpcAnswer struct {
	result  json.RawMessage
	failure *ProtocolError
	header  http.Header
	// plain is the body of a failure that is not JSON.
	plain string
}

// overMCP calls a tool with one POST, which is all that the largest platforms
// take. Only a server that turns that down gets MCP's handshake. The MCP SDK
// always begins with one, and would hold a connection that has to be closed.
func (x *exchange) overMCP(ctx context.Context) ([]byte, error) {
	s := x.client.session
	for replaced, greeted := false, false; ; {
		sid := s.SID()
		greeting := x.currentHandshake(ctx)
		params := object{"name": x.tool, "arguments": x.arguments()}
		if greeting.stateless {
			params["_meta"] = statelessMeta
		}
		answer, err := x.rpc(ctx, greeting, x.newRequest("tools/call", params))
		if err != nil {
			return nil, err
		}
		if answer.failure == nil {
			return x.toolPayload(ctx, answer.result)
		}

		// Inside a 200, the request path has not seen the refusal (UCP §9).
		switch refusal := refusalOf(answer.failure); {
		case refusal != nil && answer.failure.Status == http.StatusOK:
			err = refusal
			if refusal.Code == session.CodeSessionEnded {
				if err = hook.Of(s).Replace(ctx, sid); err == nil && replaced {
					err = refusal
				}
				replaced = true
			}
		case !greeted && answer.wantsHandshake(greeting):
			greeted, err = true, x.shakeHands(ctx)
		default:
			return nil, x.mark(answer.failure)
		}
		if err != nil {
			return nil, outcome.NotPerformed(err)
		}
	}
}

// arguments has meta among the arguments, not in MCP's own _meta.
func (x *exchange) arguments() object {
	meta := object{"ucp-agent": object{"profile": x.agreement.platformURL}}
	if x.key != "" {
		meta["idempotency-key"] = x.key
	}
	arguments := object{"meta": meta}
	if x.id != "" {
		arguments["id"] = x.id
	}
	if x.payload != nil {
		arguments[x.argument] = x.payload
	}
	return arguments
}

func (x *exchange) newRequest(method string, params object) rpcRequest {
	return rpcRequest{JSONRPC: "2.0", ID: x.client.lastRPC.Add(1), Method: method, Params: params}
}

// rpc posts one JSON-RPC message, and reads its answer from JSON or an event stream.
func (x *exchange) rpc(ctx context.Context, h handshake, request rpcRequest) (rpcAnswer, error) {
	header := http.Header{"Accept": {"application/json, " + sse.MediaType}}
	if h.version != "" {
		header.Set("Mcp-Protocol-Version", h.version)
	}
	if h.stateless {
		header.Set("Mcp-Method", request.Method)
		header.Set("Mcp-Name", x.tool)
	}
	if h.sessionID != "" {
		header.Set("Mcp-Session-Id", h.sessionID)
	}
	resp, err := x.request(ctx, http.MethodPost, x.service.url, request, header)
	if err != nil {
		return rpcAnswer{}, err
	}
	defer resp.Body.Close()

	answer, limit := rpcAnswer{header: resp.Header}, x.client.session.Limits().ResponseBytes
	var data []byte
	if sse.IsStream(resp) {
		data, err = answerInStream(resp.Body, request.ID, limit)
	} else {
		data, err = bounded.Body(resp, limit, "the answer")
	}
	switch {
	case resp.StatusCode/100 != 2:
		answer.failure = x.client.readFailure(ctx, x.call, resp.StatusCode, data)
		if !json.Valid(data) {
			answer.plain = string(data[:min(len(data), 200)])
		}
		return answer, nil
	case request.ID == 0:
		return answer, nil
	case err != nil:
		return answer, x.broken(err)
	}

	var message rpcMessage
	switch err := strictjson.Unmarshal(data, &message); {
	case err != nil:
		return answer, x.client.withForeignBody(ctx, x.call, x.client.malformed(x.operation, err), data)
	case !message.answers(request.ID):
		return answer, x.client.withForeignBody(ctx, x.call, x.client.malformed(x.operation, errors.New("it is no JSON-RPC response to the request")), data)
	case message.Error != nil:
		answer.failure = x.client.readFailure(ctx, x.call, resp.StatusCode, data)
	}
	answer.result = message.Result
	return answer, nil
}

type rpcMessage struct {
	ID     json.RawMessage `json:"id"`
	Result json.RawMessage `json:"result"`
	Error  *rpcError       `json:"error"`
}

// answers allows an error without an ID, as for a request that was never read.
func (m rpcMessage) answers(id int64) bool {
	got := strings.Trim(string(m.ID), `"`)
	if m.Error != nil && (got == "" || got == "null") {
		return true
	}
	return got == strconv.FormatInt(id, 10) && (m.Result != nil || m.Error != nil)
}

// answerInStream returns the event that answers a request, and skips the rest.
func answerInStream(body io.Reader, id int64, limit int64) ([]byte, error) {
	events := sse.NewReader(bounded.Reader(body, limit, "the answer"), limit, "the answer")
	for {
		event, err := events.Next()
		if errors.Is(err, io.EOF) {
			return nil, errors.New("the event stream ended without an answer")
		} else if err != nil {
			return nil, err
		}
		var message rpcMessage
		if event.IsMessage() && strictjson.Unmarshal(event.Data, &message) == nil && message.answers(id) {
			return event.Data, nil
		}
	}
}

// toolPayload finds UCP's payload in a tool's result. Some servers put it only in the text.
func (x *exchange) toolPayload(ctx context.Context, data []byte) ([]byte, error) {
	var result struct {
		Structured json.RawMessage   `json:"structuredContent"`
		IsError    bool              `json:"isError"`
		Content    []json.RawMessage `json:"content"`
	}
	if err := strictjson.Unmarshal(data, &result); err != nil {
		return nil, x.client.malformed(x.operation, err)
	}
	candidates := [][]byte{result.Structured}
	for _, part := range result.Content {
		candidates = append(candidates, []byte(strictjson.Members(part).Text("text")))
	}
	text := bytes.Join(candidates[1:], []byte("\n"))
	for _, candidate := range candidates {
		var members map[string]json.RawMessage
		if json.Unmarshal(candidate, &members) != nil || len(members) == 0 || result.IsError && members["ucp"] == nil {
			continue
		}
		if result.IsError && members["messages"] == nil && len(text) > 0 && !json.Valid(text) {
			return overlay(members, errorSaying(string(text)))
		}
		return candidate, nil
	}
	if !result.IsError {
		return nil, x.client.withForeignBody(ctx, x.call, x.client.malformed(x.operation, errors.New("the tool's result holds no JSON object")), text)
	}
	failure := x.client.readFailure(ctx, x.call, http.StatusOK, result.Structured)
	if said := x.client.readFailure(ctx, x.call, http.StatusOK, text); failure.Code == "" && said.Content != "" && (failure.Content == "" || !json.Valid(text)) {
		failure = said
	}
	return nil, x.mark(failure)
}
