package guard

import (
	"io"
	"net/http"
	"strings"
)

// takeBody has the attempt last for as long as resp's body.
func (a *attempt) takeBody(resp *http.Response) {
	a.self = a
	a.body = attemptBody{resp.Body, &a.self}
	writer, upgraded := resp.Body.(io.Writer)
	switch {
	case resp.Body == http.NoBody:
		a.finish()
		a.cancel(nil)
	case upgraded && resp.StatusCode == http.StatusSwitchingProtocols:
		body := &upgradedBody{&a.body, writer}
		resp.Body = body
		a.streaming.Store(true)
		a.upgraded.Store(body)
		a.cancel(nil) // The body does not depend on the context.
	default:
		resp.Body = &a.body
		a.streaming.Store(a.isWrite && strings.HasPrefix(LowerASCII(resp.Header.Get("Content-Type")), "text/event-stream"))
	}
	a.answered.Store(true)
}

// An attemptBody ends its attempt when it has been read or closed.
type attemptBody struct {
	body io.ReadCloser
	// attempt is a pointer to a pointer, so that printing a body shows no header.
	attempt **attempt
}

func (b *attemptBody) Read(p []byte) (int, error) {
	a := *b.attempt
	if cause := a.cut.Load(); cause != nil {
		return 0, *cause
	}
	n, err := b.body.Read(p)
	if err == nil {
		return n, nil
	}
	if a.upgraded.Load() == nil { // which can still be written to
		a.finish()
	}
	if cause := a.cut.Load(); cause != nil {
		return n, *cause
	}
	return n, err
}

func (b *attemptBody) Close() error {
	a := *b.attempt
	defer a.cancel(nil)
	defer a.finish()
	return b.body.Close()
}

// An upgradedBody is the connection that a 101 hands over, as for a WebSocket.
type upgradedBody struct {
	*attemptBody
	io.Writer
}
