package mcpconn

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/sse"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

const (
	// maxReopenings is how often in a row a stream that brings nothing is opened again.
	maxReopenings = 3
	// healthyAge is how long a silent stream has to last to count as working.
	healthyAge = 30 * time.Second
	// drainTime is how long a server has to end a stream after its answer, so
	// that the connection can be used again.
	drainTime = 250 * time.Millisecond
)

var errNoStream = errors.New("the server offers no stream")

// A stream is the body that the go-sdk reads in place of the server's events.
// It passes on whole, valid messages without their event IDs, and reopens the
// server's stream by itself.
type stream struct {
	link  *link
	ctx   context.Context
	abort context.CancelCauseFunc
	// id is that of the call whose response ends the stream, if any.
	id jsonrpc.ID
	// exchange is nil for a stream that only listens.
	exchange *exchange
	// open asks the server for what follows an event.
	open func(lastID string) (*http.Response, error)
	// linger, if set, delays the end, which the go-sdk would take for a failure.
	linger <-chan struct{}
	// idle runs only for an exchange.
	idle idleTimer

	body     io.ReadCloser
	events   *sse.Reader
	openedAt time.Time
	// emptyReopenings counts reopenings since the stream last brought something.
	emptyReopenings int
	received        int64
	asked           []jsonrpc.ID // the server's requests
	pending         bytes.Buffer
	ended           bool
}

func (l *link) newStream(ctx context.Context, abort context.CancelCauseFunc, id jsonrpc.ID) *stream {
	events := sse.NewReader(http.NoBody, l.conn.session.Limits().EventBytes, "an event of the MCP stream")
	return &stream{link: l, ctx: ctx, abort: abort, id: id, events: events}
}

// follow reads the stream that answers a call. If that breaks after an event
// with an ID, the rest is asked for. The call itself is never sent again.
func (x *exchange) follow(ctx context.Context, release context.CancelCauseFunc, resp *http.Response) *stream {
	s := x.newStream(ctx, release, x.id)
	s.exchange = x
	s.idle.start(s)
	s.attach(resp)
	session := cmp.Or(x.request.Header.Get(sessionHeader), resp.Header.Get(sessionHeader))
	s.open = func(lastID string) (*http.Response, error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, x.conn.config.URL, nil)
		if err != nil {
			return nil, err
		}
		req.Header.Set("Accept", sse.MediaType)
		req.Header.Set("Last-Event-ID", lastID)
		for name, value := range map[string]string{sessionHeader: session, "Mcp-Protocol-Version": x.request.Header.Get("Mcp-Protocol-Version")} {
			if value != "" {
				req.Header.Set(name, value)
			}
		}
		return x.conn.unattended.RoundTrip(req)
	}
	return s
}

// listen answers the request for a stream of notifications at once, and opens
// that stream only when it is read. Whatever the server does with it, such as
// never sending its headers, it fails neither the handshake nor a call.
func (l *link) listen(req *http.Request, body []byte, id jsonrpc.ID) *http.Response {
	ctx, release := either(l.life, req.Context())
	s := l.newStream(ctx, release, id)
	tried := func() {}
	if req.Method == http.MethodGet { // The go-sdk asks once, within the handshake.
		s.linger, l.listening = req.Context().Done(), make(chan struct{})
		tried = sync.OnceFunc(func() { close(l.listening) })
	}
	s.open = func(lastID string) (*http.Response, error) {
		defer tried()
		again := with(ctx, req, body)
		if lastID != "" && req.Method == http.MethodGet {
			again.Header = req.Header.Clone()
			again.Header.Set("Last-Event-ID", lastID)
		}
		return l.conn.unattended.RoundTrip(again)
	}
	return respond(http.StatusOK, sse.MediaType, s)
}

func (s *stream) attach(resp *http.Response) {
	s.body, s.openedAt = resp.Body, time.Now()
	s.events.Resume(resp.Body)
}

func (s *stream) Read(p []byte) (int, error) {
	for s.pending.Len() == 0 && !s.ended {
		if err := s.advance(); err != nil {
			s.giveUp(err)
		}
	}
	if s.pending.Len() > 0 {
		return s.pending.Read(p)
	}
	if s.linger != nil {
		<-s.linger
		return 0, context.Canceled
	}
	return 0, io.EOF
}

// advance takes in the server's next message.
func (s *stream) advance() error {
	data, err := s.nextEvent()
	if err != nil {
		return err
	}
	s.idle.renew()
	if limit := s.link.conn.session.Limits().ResponseBytes; s.exchange != nil {
		s.received += int64(len(data))
		if s.received > limit {
			return bounded.Exceeded("the MCP response", limit)
		}
	}
	message, err := jsonrpc.DecodeMessage(data)
	switch message := message.(type) {
	case *jsonrpc.Request:
		data = restoreObjects(data)
		if message.IsCall() && s.exchange != nil {
			s.asked = append(s.asked, message.ID)
			s.link.questions.Store(message.ID, s)
		}
	case *jsonrpc.Response:
		if message.ID != s.id {
			return nil // Another call's answer counts only on that call's stream.
		}
		s.ended = true
		if s.exchange != nil {
			s.exchange.noteAnswer(message)
			data = mendAnswer(s.exchange.method, data, message.Result)
		}
		s.withdrawQuestions()
	default:
		if s.exchange == nil {
			return nil
		}
		return fmt.Errorf("an event of the server's answer is not a JSON-RPC message: %w", err)
	}
	s.emit(data)
	return nil
}

func (s *stream) emit(data []byte) { sse.Event{Data: data}.Encode(&s.pending) }

func (s *stream) nextEvent() ([]byte, error) {
	for {
		seen, err := s.events.LastID, error(nil)
		if s.body == nil {
			s.openedAt = time.Now()
			err = s.reopen()
		}
		if err == nil {
			var event sse.Event
			for err == nil && !event.IsMessage() {
				event, err = s.events.Next()
			}
			if err == nil {
				s.emptyReopenings = 0
				return event.Data, nil
			}
			s.detach()
		}
		if s.events.LastID != seen || time.Since(s.openedAt) > healthyAge {
			s.emptyReopenings = 0
		}
		if !s.worthReopening(err) {
			return nil, err
		}
		wait := max(s.events.Retry, clock.Backoff(s.emptyReopenings, 100*time.Millisecond, 5*time.Second))
		s.emptyReopenings++
		if s.exchange == nil {
			wait += time.Duration(s.emptyReopenings-1) * 5 * time.Second // No caller waits, so it can outlast a restart.
		} else if !clock.Fits(s.ctx, s.events.Retry, s.link.conn.session.Limits().RetryAfter) {
			return nil, fmt.Errorf("the server asked for a wait of %v before the rest", s.events.Retry)
		}
		if err := clock.Pause(s.ctx, wait); err != nil {
			return nil, err
		}
	}
}

func (s *stream) worthReopening(err error) bool {
	resumable := s.exchange == nil || s.events.LastID != ""
	return resumable && s.emptyReopenings < maxReopenings && s.ctx.Err() == nil &&
		!errors.Is(err, bounded.ErrTooLarge) && !errors.Is(err, errNoStream)
}

func (s *stream) reopen() error {
	resp, err := s.open(s.events.LastID)
	if err != nil {
		return outcome.Cause(err)
	}
	if resp.StatusCode == http.StatusOK && sse.IsStream(resp) {
		s.attach(resp)
		return nil
	}
	_ = resp.Body.Close()
	// A 409 means that the server has not yet noticed the last connection's end.
	if resp.StatusCode >= http.StatusInternalServerError || resp.StatusCode == http.StatusConflict {
		return &poppy.StatusError{Status: resp.StatusCode}
	}
	return fmt.Errorf("%w: it answered %d", errNoStream, resp.StatusCode)
}

func (s *stream) detach() {
	if s.body != nil {
		_ = s.body.Close()
		s.body = nil
	}
}

func (s *stream) giveUp(err error) {
	s.ended = true
	s.detach()
	switch {
	case s.ctx.Err() != nil:
		err = context.Cause(s.ctx)
	case s.exchange == nil && !errors.Is(err, errNoStream):
		s.link.warn("MCP notifications have stopped", err)
	case errors.Is(err, io.EOF):
		err = errors.New("the server ended its stream without an answer")
	case !errors.Is(err, bounded.ErrTooLarge):
		err = fmt.Errorf("the server's answer broke off: %w", err)
	}
	if s.exchange != nil {
		_ = fail(s.exchange.observed, err)
	}
	s.withdrawQuestions()
}

// withdrawQuestions ends the handlers that still work on this call's questions.
// The server can no longer say so itself.
func (s *stream) withdrawQuestions() {
	for _, id := range s.asked {
		if s.link.questions.CompareAndDelete(id, s) {
			s.emit(cancellation(id))
		}
	}
	s.asked = nil
}

// Close is called off the caller's path, once the answer is delivered.
func (s *stream) Close() error {
	s.idle.stop()
	if s.body != nil {
		timer := time.AfterFunc(drainTime, func() { s.abort(nil) })
		_, _ = io.CopyN(io.Discard, s.body, 64<<10)
		timer.Stop()
		s.detach()
	}
	s.abort(nil)
	return nil
}
