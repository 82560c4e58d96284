package guard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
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
}

func sendOnce(pool *http.Transport, timer *headerTimer, req *http.Request) (*http.Response, error) {
	a := &attempt{original: req, callerCtx: req.Context()}
	a.trace.GotConn, a.trace.WroteHeaders = a.gotConn, a.wroteHeaders
	a.Context, a.cancel = context.WithCancelCause(req.Context())
	a.Context = httptrace.WithClientTrace(a.Context, &a.trace) // keeps the caller's own hooks
	a.request = *req.WithContext(a)

	timer.watch(a)
	resp, err := pool.RoundTrip(&a.request)
	timer.release(a)
	if err != nil {
		err = a.failure(err)
		a.cancel(nil)
		return nil, err
	}
	resp.Request = req
	if resp.Body == http.NoBody || resp.StatusCode == http.StatusSwitchingProtocols {
		a.cancel(nil) // neither body depends on the context
	} else {
		a.body = attemptBody{resp.Body, a.cancel}
		resp.Body = &a.body
	}
	return resp, nil
}

type attemptKey struct{}

func attemptOf(ctx context.Context) *attempt { return ctx.Value(attemptKey{}).(*attempt) }

func (a *attempt) Value(key any) any {
	if key == (attemptKey{}) {
		return a
	}
	return a.Context.Value(key)
}

func (a *attempt) wroteHeaders() { a.wrote.Store(true) }

func (a *attempt) gotConn(httptrace.GotConnInfo) {
	a.connected.Store(true)
	if a.wrote.Load() {
		a.cancel(errResend)
	}
}

func (a *attempt) route(choose func(*http.Request) (*url.URL, error)) (proxy *url.URL, err error) {
	if a.wrote.Load() {
		return nil, errResend
	}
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
	// All that precedes routing is net/http's check of the method and headers.
	case !a.routed && a.Err() == nil:
		err = fmt.Errorf("%w: %w", errInvalidRequest, err)
	}
	return sendFailed(a.original.URL, fate, err)
}

// An attemptBody releases its attempt's context when it is closed. It is apart
// from the request, so that printing a body shows no header.
type attemptBody struct {
	body   io.ReadCloser
	cancel context.CancelCauseFunc
}

func (b *attemptBody) Read(p []byte) (int, error) { return b.body.Read(p) }

func (b *attemptBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}
