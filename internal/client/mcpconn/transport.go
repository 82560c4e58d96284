package mcpconn

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/sse"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

const (
	toolsCall     = "tools/call"
	cancelled     = "notifications/cancelled"
	sessionHeader = "Mcp-Session-Id"
	jsonType      = "application/json"

	// endSessionTimeout bounds the request that ends a session.
	endSessionTimeout = 2 * time.Second
)

type writeKey struct{}

// A path is the Session's request path for MCP, where a read too is a POST.
type path struct{ reads, writes http.RoundTripper }

func newPath(s *poppy.Session, opts poppy.ClientOptions) path {
	opts.Streams = true
	writes := s.ClientFor(&opts).Transport
	opts.Effect = poppy.EffectRead
	return path{s.ClientFor(&opts).Transport, writes}
}

func (p path) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodDelete || req.Context().Value(writeKey{}) != nil {
		return p.writes.RoundTrip(req)
	}
	return p.reads.RoundTrip(req)
}

// RoundTrip sends one of the go-sdk's requests. An error from here fails only
// that request, whereas most bad responses would end the session.
func (l *link) RoundTrip(req *http.Request) (*http.Response, error) {
	switch req.Method {
	case http.MethodGet:
		return l.listen(req, nil, jsonrpc.ID{}), nil
	case http.MethodDelete:
		return l.endSession(req), nil
	}
	t, _ := req.Context().Value(observationLogKey{}).(*observationLog)
	if id, ok := toolCallID(req); ok && t != nil {
		resp, err := (&exchange{link: l, observed: t, path: l.conn.attended, request: req, method: toolsCall, id: id}).ask(nil)
		return resp, fail(t, err)
	}
	body, err := bounded.Request(req, l.conn.session.Limits().RequestBytes)
	if err != nil {
		return nil, fail(t, err)
	}
	message, err := jsonrpc.DecodeMessage(body)
	if err != nil {
		return nil, fail(t, err)
	}
	call, ok := message.(*jsonrpc.Request)
	switch {
	case ok && call.Method == "notifications/initialized":
		resp, err := l.tell(req, body, message)
		return resp, fail(t, err)
	case ok && call.Method == cancelled && t != nil:
		resp, err := l.tell(req, body, message)
		if err == nil {
			t.note(func(f *observations) {
				f.cancelled = true
				l.abandoned.Delete(f.id)
			})
		}
		return resp, err
	case !ok || !call.IsCall():
		return l.tell(req, body, message)
	case call.Method == "subscriptions/listen":
		return l.listen(req, body, call.ID), nil
	case t == nil && call.Method == toolsCall:
		return nil, errors.New("call tools through the client, not through the session that a handler is given")
	}
	x := &exchange{link: l, observed: t, path: l.conn.attended, request: req, method: call.Method, id: call.ID}
	if t == nil {
		x.observed, x.path = &observationLog{}, l.conn.unattended
	}
	resp, err := x.ask(body)
	return resp, fail(t, err)
}

// toolCallID knows a tool call by how the go-sdk begins it, which spares decoding
// the arguments. A call that it misses is found the slow way.
func toolCallID(req *http.Request) (id jsonrpc.ID, ok bool) {
	if req.GetBody == nil {
		return id, false
	}
	body, err := req.GetBody()
	if err != nil {
		return id, false
	}
	defer body.Close()
	start := make([]byte, 64)
	n, _ := io.ReadFull(body, start)
	rest, begins := bytes.CutPrefix(start[:n], []byte(`{"jsonrpc":"2.0","id":`))
	digits, _, isTool := bytes.Cut(rest, []byte(`,"method":"`+toolsCall+`"`))
	if !begins || !isTool {
		return id, false
	}
	id, err = jsonrpc.MakeID(json.Number(digits))
	return id, err == nil
}

// fail notes err, if there is one and a log to note it on, and returns it.
func fail(t *observationLog, err error) error {
	if t != nil && err != nil {
		t.note(func(f *observations) { f.failure = err })
	}
	return err
}

// with returns req with another context, and with body unless that is nil.
func with(ctx context.Context, req *http.Request, body []byte) *http.Request {
	req = req.WithContext(ctx)
	if body != nil {
		req.Body = io.NopCloser(bytes.NewReader(body))
	}
	return req
}

// respond makes a response for the go-sdk.
func respond(status int, contentType string, body io.ReadCloser) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{"Content-Type": {contentType}}, Body: body, ContentLength: -1}
}

// tell sends a notification, or the reply to a request of the server's.
func (l *link) tell(req *http.Request, body []byte, message jsonrpc.Message) (*http.Response, error) {
	ctx, release := either(l.life, req.Context())
	defer release(nil)
	resp, err := l.conn.unattended.RoundTrip(with(ctx, req, body))
	if err == nil {
		if resp.StatusCode/100 != 2 {
			err = l.statusError(req, resp, jsonrpc.ID{})
		}
		_ = resp.Body.Close()
	}
	if reply, ok := message.(*jsonrpc.Response); ok {
		if asked, ok := l.questions.LoadAndDelete(reply.ID); ok && err != nil {
			// The call that asked would wait for ever.
			asked.(*stream).abort(fmt.Errorf("answering the server's question: %w", outcome.Cause(err)))
		} else if ok {
			asked.(*stream).idle.renew()
		}
	}
	if err != nil {
		return nil, cmp.Or(req.Context().Err(), err)
	}
	return respond(http.StatusAccepted, jsonType, http.NoBody), nil
}

// endSession ends the MCP session, if the server would still know whose it is.
func (l *link) endSession(req *http.Request) *http.Response {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.life), endSessionTimeout)
	defer cancel()
	now, err := l.conn.sessionState(ctx)
	send := func(req *http.Request, body []byte) {
		if resp, err := l.conn.unattended.RoundTrip(with(ctx, req, body)); err == nil {
			_ = resp.Body.Close()
		}
	}
	if signedOut := l.state.stamp != "" && now.stamp == ""; err == nil && !signedOut && !l.expired.Load() {
		notice := req.Clone(ctx)
		notice.Method = http.MethodPost
		notice.Header.Set("Content-Type", jsonType)
		notice.Header.Set("Accept", jsonType+", "+sse.MediaType)
		for id := range l.abandoned.Range {
			send(notice, cancellation(id.(jsonrpc.ID)))
		}
		send(req, nil)
	}
	return respond(http.StatusNoContent, jsonType, http.NoBody)
}

// cancellation returns the notice that a request's answer is no longer wanted.
func cancellation(id jsonrpc.ID) []byte {
	data, _ := json.Marshal(map[string]any{"jsonrpc": "2.0", "method": cancelled, "params": map[string]any{"requestId": id.Raw()}})
	return data
}

// redact keeps an absent body nil.
func (c *Conn) redact(ctx context.Context, body []byte) []byte {
	return append([]byte(nil), c.session.Redact(ctx, string(body))...)
}

// statusError reads a response that is no success. id is the request's, if any.
func (l *link) statusError(req *http.Request, resp *http.Response, id jsonrpc.ID) *poppy.StatusError {
	reply, _ := operations.ReadReply(resp) // Only an API has terms in a 403.
	e := &poppy.StatusError{Status: resp.StatusCode, RetryAfter: reply.RetryAfter, Body: bounded.Peek(resp)}
	if int64(len(e.Body)) > l.conn.session.Limits().ResponseBytes {
		e.Body = nil
	}
	e.Body = l.conn.redact(req.Context(), e.Body)
	message, _ := jsonrpc.DecodeMessage(e.Body)
	if answer, ok := message.(*jsonrpc.Response); ok && answer.ID == id {
		if cause, ok := errors.AsType[*jsonrpc.Error](answer.Error); ok {
			e.Err = cause
		}
	}
	// MCP says 404. Many servers say 400, before they have read the call.
	unknown := e.Status == http.StatusNotFound || e.Status == http.StatusBadRequest && e.Err == nil
	if unknown && id.IsValid() && req.Header.Get(sessionHeader) != "" {
		l.expired.Store(true)
	}
	return e
}
