package guard

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"
)

// An attempt is one request, from its start until its response's body has been read.
// It holds its own copy of the request, and that body too, which saves allocations.
//
// A connection never resends a request. The attempt moves to another connection only
// if the one that it was lent has failed before the request was written.
type attempt struct {
	*sender
	ctx     context.Context // the caller's, and ended by cancel too
	cancel  context.CancelCauseFunc
	trace   httptrace.ClientTrace
	request http.Request
	body    attemptBody
	self    *attempt // for the body

	conn   *conn // nil while it has none
	inBody bool  // whether it counts among conn's bodies
	// wrote is set once the headers are on their way, and spoiled while conn could
	// carry no other request.
	wrote, spoiled atomic.Bool
	finished       atomic.Bool

	// What a block needs, which comes from another goroutine.
	callerCtx           context.Context
	isWrite             bool
	answered, streaming atomic.Bool
	upgraded            atomic.Pointer[upgradedBody]
	sparedAt            atomic.Pointer[time.Time]
	cut                 atomic.Pointer[error]
}

func (s *sender) sendOnce(req *http.Request, key hostKey, proxy *url.URL) (*http.Response, error) {
	n := s.network
	a := &attempt{sender: s, callerCtx: req.Context()}
	a.isWrite = req.Method != "" && req.Method != http.MethodGet && req.Method != http.MethodHead
	a.trace.WroteHeaders, a.trace.PutIdleConn = a.wroteHeaders, a.putIdleConn
	a.ctx, a.cancel = context.WithCancelCause(req.Context())
	a.request = *req.WithContext(httptrace.WithClientTrace(a.ctx, &a.trace)) // adds the caller's hooks to a.trace
	if err := n.blocks.begin(a); err != nil {
		a.finish()
		a.cancel(nil)
		return nil, refuse(req, err)
	}

	n.headerTimer.watch(a)
	resp, fate, err := a.send(key, proxy)
	n.headerTimer.release(a)
	if err != nil {
		return nil, a.fail(fate, err)
	}
	if a.conn.multiplexed {
		a.inBody = true
		n.pool.beginBody(a.conn)
	}
	resp.Request = req
	a.takeBody(resp)
	return resp, nil
}

// send returns a response, or an error with its fate.
func (a *attempt) send(key hostKey, proxy *url.URL) (resp *http.Response, fate, err error) {
	for {
		fresh, err := a.borrow(key, proxy)
		if err != nil {
			return nil, errNotSent, err
		}
		// Over HTTP/1.1, a connection takes another request only after putIdleConn.
		a.spoiled.Store(!a.conn.multiplexed)
		resp, err := a.roundTrip()
		if err == nil {
			return resp, nil, nil
		}
		// Only an interruption ends RoundTrip while another goroutine may still be writing.
		if a.wrote.Load() || a.interrupted() {
			return nil, errPossiblyProcessed, a.explain(err)
		}
		if a.conn.available() > 0 {
			a.spoiled.Store(false)
			return nil, errNotSent, invalidRequest(err)
		}
		// A server that drops every connection at once is not dialed again and again.
		if fresh || !a.rewind() {
			return nil, errNotSent, withoutQuotes(err)
		}
		a.giveBack()
	}
}

// roundTrip takes no answer that may be to our hanging up. A Go server says 200 for a
// handler that gives up, and can get that in before the socket is closed.
func (a *attempt) roundTrip() (*http.Response, error) {
	resp, err := a.conn.client.RoundTrip(&a.request)
	if a.conn.multiplexed {
		a.conn.observe()
	}
	if err == nil && a.interrupted() && a.conn.client.Err() != nil {
		_ = resp.Body.Close()
		return nil, cmp.Or(context.Cause(a.ctx), context.Canceled)
	}
	return resp, err
}

// borrow sets a.conn. Unless that is fresh from its dial, it worked a moment ago.
func (a *attempt) borrow(key hostKey, proxy *url.URL) (fresh bool, err error) {
	pool, u := a.network.pool, a.request.URL
	if a.trace.GetConn != nil {
		a.trace.GetConn(net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "443")))
	}
	for {
		a.conn = pool.take(key)
		if a.conn == nil {
			a.conn, fresh, err = pool.wait(a.ctx, key, key.dialer.dialFunc(u, proxy, key.upgrade))
		}
		if err != nil {
			return false, err
		}
		if fresh || a.conn.available() > 0 {
			break
		}
		// One over HTTP/2 may only be full, until the server has seen a stream's reset.
		if a.conn.multiplexed {
			a.conn.observe()
		}
		a.spoiled.Store(!a.conn.multiplexed)
		a.giveBack()
	}
	if a.trace.GotConn != nil {
		a.trace.GotConn(httptrace.GotConnInfo{Conn: a.conn, Reused: !fresh})
	}
	return fresh, context.Cause(a.ctx)
}

func (a *attempt) giveBack() {
	a.network.pool.release(a.conn, !a.spoiled.Swap(false))
	a.conn = nil
}

func (a *attempt) wroteHeaders() { a.wrote.Store(true) }

func (a *attempt) putIdleConn(err error) { a.spoiled.Store(err != nil) }

func (a *attempt) interrupted() bool {
	select {
	case <-a.request.Cancel: //nolint:staticcheck // http.Client.Timeout closes it, and may end the context later
		return true
	default:
		return a.ctx.Err() != nil
	}
}

// rewind reports whether the request has a body that another connection can send, or none.
func (a *attempt) rewind() bool {
	req := &a.request
	if req.Body == nil || req.Body == http.NoBody {
		return true
	}
	if req.GetBody == nil {
		return false
	}
	body, err := req.GetBody()
	if err != nil {
		return false
	}
	_ = req.Body.Close()
	req.Body = body
	return true
}

// explain returns what to report of a connection's error.
func (a *attempt) explain(err error) error {
	cause := context.Cause(a.ctx)
	// Our own reasons, rather than a cancellation that the caller never made.
	_, timedOut := errors.AsType[headerTimeoutError](cause)
	if timedOut || errors.Is(err, cause) {
		return cause
	}
	if cut := a.cut.Load(); cut != nil {
		return *cut
	}
	return withoutQuotes(err)
}

// fail ends an attempt that has no response.
func (a *attempt) fail(fate, err error) error {
	if a.request.Body != nil && !a.wrote.Load() {
		_ = a.request.Body.Close()
	}
	a.cancel(nil)
	a.finish()
	return sendFailed(a.request.URL, fate, err)
}

// finish gives up the attempt's connection, and ends the watch for a block.
func (a *attempt) finish() {
	if a.finished.Swap(true) {
		return
	}
	a.network.blocks.end(a)
	switch {
	case a.inBody:
		a.network.pool.endBody(a.conn)
	case a.conn != nil:
		a.network.pool.release(a.conn, !a.spoiled.Load())
	}
}
