package drafts

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/sse"
)

// restate gives resp another status and body. It keeps the headers, such as Retry-After.
func restate(resp *http.Response, status int, body []byte) *http.Response {
	if resp.Body != nil {
		_ = resp.Body.Close()
	}
	resp.StatusCode, resp.Status = status, fmt.Sprintf("%d %s", status, http.StatusText(status))
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	resp.Header.Del("Content-Length")
	resp.Header.Set("Content-Type", "application/json")
	return resp
}

// answer makes a response that no server sent.
func answer(status int, body any) *http.Response {
	return restate(&http.Response{Header: http.Header{}}, status, encode(body))
}

// A translatedBody is read and translated whole, on the first read.
type translatedBody struct {
	source io.ReadCloser
	change func([]byte) []byte
	limit  int64
	out    io.Reader
}

func (d *translatedBody) Read(p []byte) (int, error) {
	if d.out == nil {
		if data, err := bounded.ReadAll(d.source, d.limit, "the answer (Limits.ResponseBytes)"); err != nil {
			d.out = bounded.Broken(nil, err)
		} else {
			d.out = bytes.NewReader(d.change(data))
		}
	}
	return d.out.Read(p)
}

func (d *translatedBody) Close() error { return d.source.Close() }

// A stream translates server-sent events as they come.
type stream struct {
	io.Closer
	events *sse.Reader
	change func(sse.Event) []sse.Event
	out    bytes.Buffer
}

func (s *stream) Read(p []byte) (int, error) {
	for s.out.Len() == 0 {
		event, err := s.events.Next()
		if err != nil {
			return 0, err
		}
		for _, changed := range s.change(event) {
			changed.Encode(&s.out)
		}
	}
	return s.out.Read(p)
}
