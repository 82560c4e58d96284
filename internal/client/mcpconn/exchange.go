package mcpconn

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/sse"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// maxRequests bounds one method. To correct a call's headers, the go-sdk pages
// through the tools for as long as the server likes.
const maxRequests = 200

// An exchange is one JSON-RPC call and its answer.
type exchange struct {
	*link
	observed *observationLog
	path     http.RoundTripper
	request  *http.Request
	method   string
	id       jsonrpc.ID
	// doubtBefore is the log's inDoubt from earlier rounds of the same tool call.
	doubtBefore bool
}

func (x *exchange) ask(body []byte) (*http.Response, error) {
	before := x.observed.note(func(f *observations) { f.failure, f.refused, f.result, f.requests = nil, false, nil, f.requests+1 })
	if before.final != nil {
		return nil, before.final
	}
	if before.requests > maxRequests {
		return nil, fmt.Errorf("what the server needs for one call is %w of %d requests", bounded.ErrTooLarge, maxRequests)
	}
	x.doubtBefore = before.inDoubt

	ctx, release := either(x.request.Context(), x.life)
	sendCtx, path := ctx, x.path
	write := x.method == toolsCall
	if write {
		sendCtx, path = context.WithValue(ctx, writeKey{}, true), x.observed.toolPath
	}
	resp, err := path.RoundTrip(with(sendCtx, x.request, body))
	if write && !outcome.IsNotPerformed(err) {
		x.observed.note(func(f *observations) { f.inDoubt, f.id = true, x.id })
	}
	if err != nil {
		release(nil)
		return nil, x.stopHandshake(err)
	}

	var answer *http.Response
	if resp.StatusCode/100 == 2 && sse.IsStream(resp) {
		answer = respond(http.StatusOK, sse.MediaType, x.follow(ctx, release, resp))
	} else {
		data, err := x.readWhole(resp)
		_ = resp.Body.Close()
		release(nil)
		if err != nil {
			return nil, err
		}
		answer = respond(http.StatusOK, jsonType, io.NopCloser(bytes.NewReader(data)))
	}
	if id := resp.Header.Get(sessionHeader); id != "" && x.method == "initialize" {
		answer.Header.Set(sessionHeader, id)
	}
	return answer, nil
}

// stopHandshake keeps the go-sdk from following a failed server/discover with
// initialize, which would prompt the User, or wait out a limit, a second time.
func (x *exchange) stopHandshake(err error) error {
	if x.method == "server/discover" {
		x.observed.note(func(f *observations) { f.final = err })
	}
	return err
}

// readWhole returns the JSON-RPC response in an answer that is not a stream.
func (x *exchange) readWhole(resp *http.Response) ([]byte, error) {
	if resp.StatusCode/100 != 2 {
		e := x.statusError(x.request, resp, x.id)
		if outcome.Refuses(resp.StatusCode) {
			x.noteRefusal()
		}
		switch {
		case e.Status >= http.StatusBadGateway || e.RetryAfter > 0:
			return nil, x.stopHandshake(e)
		case e.Err == nil:
			return nil, e
		}
		// The go-sdk recovers from some of these, such as a version that it need not use.
		_ = fail(x.observed, e)
		return e.Body, nil
	}

	data, err := bounded.Body(resp, x.conn.session.Limits().ResponseBytes, "the MCP response")
	if err != nil {
		return nil, err
	}
	message, _ := jsonrpc.DecodeMessage(data)
	answer, ok := message.(*jsonrpc.Response)
	if !ok || answer.ID != x.id {
		return nil, fmt.Errorf("the server's answer, with status %d and type %s, is not a JSON-RPC response to the request",
			resp.StatusCode, plaintext.Quote(resp.Header.Get("Content-Type")))
	}
	x.noteAnswer(answer)
	return mendAnswer(x.method, data, answer.Result), nil
}

func (x *exchange) noteRefusal() {
	x.observed.note(func(f *observations) { f.refused, f.inDoubt = true, x.doubtBefore })
}

func (x *exchange) noteAnswer(answer *jsonrpc.Response) {
	if refusal, ok := errors.AsType[*jsonrpc.Error](answer.Error); ok {
		refusal.Message = x.conn.session.Redact(x.request.Context(), refusal.Message)
		refusal.Data = x.conn.redact(x.request.Context(), refusal.Data)
		_ = fail(x.observed, refusal)
		if outcome.RefusesCall(refusal.Code) {
			x.noteRefusal()
		}
	} else if x.method == toolsCall {
		x.observed.note(func(f *observations) { f.result = answer.Result })
	} else if x.method == "tools/list" {
		x.conn.noteTaskSupport(answer.Result)
	}
}
