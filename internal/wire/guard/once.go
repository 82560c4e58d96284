package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

// An attempt is one request's passage through an http.Transport. It is the
// request's context and holds the response's body too, which saves allocations.
//
// The Transport resends a request when a reused connection dies or an HTTP/2
// stream is refused, and has no switch against that. But before each pass it calls
// either Transport.Proxy (route) or the trace's GotConn, and these two stop it once
// the headers have been written. Neither is enough alone.
type attempt struct {
	context.Context
	cancel   context.CancelCauseFunc
	trace    httptrace.ClientTrace
	original *http.Request
	request  http.Request // original, with the attempt as its context
	body     attemptBody

	// What a dial needs, fixed before any begins: it can outlast the request.
	callerCtx context.Context
	host      string
	routed    bool
	proxy     *url.URL

	connected, wrote atomic.Bool
	// evicted means that the connection in hand was closed before the attempt got it.
	evicted atomic.Bool

	network  *Network
	use      connUse
	self     *attempt // for the body
	finished atomic.Bool

	// What a block needs, which comes from another goroutine.
	party               Party
	isWrite             bool
	answered, streaming atomic.Bool
	upgraded            atomic.Pointer[upgradedBody]
	sparedAt            atomic.Pointer[time.Time]
	cut                 atomic.Pointer[error]
}

func (s sender) sendOnce(req *http.Request) (*http.Response, error) {
	n := s.network
	a := &attempt{original: req, callerCtx: req.Context(), network: n, party: s.party}
	a.isWrite = req.Method != "" && req.Method != http.MethodGet && req.Method != http.MethodHead
	a.trace.GotConn, a.trace.WroteHeaders = a.gotConn, a.wroteHeaders
	a.Context, a.cancel = context.WithCancelCause(req.Context())
	a.Context = httptrace.WithClientTrace(a.Context, &a.trace) // keeps the caller's own hooks
	a.request = *req.WithContext(a)
	if err := n.blocks.begin(a); err != nil {
		a.finish()
		a.cancel(nil)
		return nil, refuse(req, err)
	}

	n.headerTimer.watch(a)
	resp, err := cmp.Or(n.private[s.party.Domain], n.public).RoundTrip(&a.request)
	n.headerTimer.release(a)
	if err != nil {
		err = a.failure(err)
		a.finish()
		a.cancel(nil)
		return nil, err
	}
	resp.Request = req
	a.takeBody(resp)
	return resp, nil
}

// finish gives up the attempt's connection, and ends the watch for a block.
func (a *attempt) finish() {
	if !a.finished.Swap(true) {
		a.network.blocks.end(a)
		a.network.conns.release(&a.use)
	}
}

type attemptKey struct{}

func attemptOf(ctx context.Context) *attempt { return ctx.Value(attemptKey{}).(*attempt) }

func (a *attempt) Value(key any) any {
	if key == (attemptKey{}) {
		return a
	}
	return a.Context.Value(key)
}

func (a *attempt) wroteHeaders() {
	if !a.evicted.Load() {
		a.wrote.Store(true)
	}
}

func (a *attempt) gotConn(info httptrace.GotConnInfo) {
	evicted := !a.network.conns.use(&a.use, info.Conn) && !a.connected.Load()
	a.evicted.Store(evicted)
	if evicted {
		return // Nothing can leave by it, so the Transport may try another.
	}
	a.connected.Store(true)
	if a.wrote.Load() {
		a.cancel(errResend)
	}
}

func (a *attempt) route(choose func(*http.Request) (*url.URL, error)) (proxy *url.URL, err error) {
	if a.wrote.Load() {
		return nil, errResend
	}
	a.use.seeking.Store(true)
	if !a.routed {
		a.routed, a.host = true, a.original.URL.Hostname()
		if choose != nil {
			a.proxy, err = choose(a.original)
		}
	}
	return a.proxy, err
}

func (a *attempt) failure(err error) error {
	fate := errNotSent
	if timeout, ok := errors.AsType[headerTimeoutError](context.Cause(a)); ok {
		err = timeout // rather than a cancellation that the caller never made
	}
	if cause := a.cut.Load(); cause != nil {
		err = *cause
	}
	switch {
	// Not a.wrote: another goroutine sets that, after bytes may have left, and can
	// still be writing when a cancelled RoundTrip returns. GotConn comes before both.
	case a.connected.Load():
		fate = errPossiblyProcessed
		if errors.Is(context.Cause(a), errResend) {
			err = errResend // rather than a cancellation that the caller never made
		} else if before, _, quotes := strings.Cut(err.Error(), `"`); quotes && a.Err() == nil {
			// net/http quotes an answer that it cannot parse, which may repeat our secrets.
			err = errors.New(before + "(left out)")
		}
	case a.evicted.Load() && a.Err() == nil:
		err = errEvicted
	case a.use.queued.Load():
		err = fmt.Errorf("waiting for one of %d connections (Limits.Connections): %w", a.network.conns.limit, err)
	// All that precedes routing is net/http's check of the method and headers.
	case !a.routed && a.Err() == nil:
		err = fmt.Errorf("%w: %w", errInvalidRequest, err)
	}
	return sendFailed(a.original.URL, fate, err)
}
