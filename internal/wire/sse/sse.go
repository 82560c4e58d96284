// Package sse reads and writes server-sent events (HTML §9.2).
//
// The libraries for them drop the retry field, by which an MCP server paces a
// client that it has cut off, or scan a slow event anew with each piece of it.
package sse

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
)

// MediaType is that of a stream of events.
const MediaType = "text/event-stream"

const (
	byteOrderMark = "\ufeff"
	// lineOverhead is the most that can come before the data on its line.
	lineOverhead = int64(len(byteOrderMark + "data: "))
)

// IsStream reports whether a response's body is a stream of events.
func IsStream(resp *http.Response) bool {
	name, _, _ := strings.Cut(resp.Header.Get("Content-Type"), ";")
	return strings.EqualFold(strings.TrimSpace(name), MediaType)
}

// An Event is the fields between two blank lines.
type Event struct {
	// Name is empty for the default, "message".
	Name string
	// Data is nil if the event has none.
	Data []byte

	// id and retry are nil unless this very event had them.
	id, retry []byte
}

// IsMessage reports whether e has the default name, and data that is not blank.
func (e Event) IsMessage() bool { return e.Name == "" && len(bytes.TrimSpace(e.Data)) > 0 }

// Encode writes e to out, with the ID and retry time that it was read with.
func (e Event) Encode(out *bytes.Buffer) {
	field := func(name string, value []byte) {
		out.WriteString(name)
		out.Write(value)
		out.WriteByte('\n')
	}
	out.Grow(len(e.Data) + len("data: \n\n"))
	if e.id != nil {
		field("id: ", e.id)
	}
	if e.retry != nil {
		field("retry: ", e.retry)
	}
	if e.Name != "" {
		field("event: ", []byte(e.Name))
	}
	if e.Data != nil {
		for line := range bytes.SplitSeq(e.Data, []byte("\n")) {
			field("data: ", line)
		}
	}
	out.WriteByte('\n')
}

// A Reader reads events, one when asked. It serves one goroutine.
type Reader struct {
	// LastID and Retry are the latest that the server sent. They outlast a connection.
	LastID string
	Retry  time.Duration

	source *bufio.Reader
	limit  int64
	what   string

	begun, afterCR bool
}

// NewReader returns a Reader that refuses an event, described by what, with more
// than limit bytes of data.
func NewReader(source io.Reader, limit int64, what string) *Reader {
	return &Reader{source: bufio.NewReaderSize(source, 1024), limit: limit, what: what}
}

// Resume goes on with a new connection.
func (r *Reader) Resume(source io.Reader) {
	r.source.Reset(source)
	r.begun, r.afterCR = false, false
}

// Next returns the next event, whose data is the caller's to keep. It passes over
// comments, and drops an event that the connection's end cuts short.
func (r *Reader) Next() (Event, error) {
	var e Event
	for {
		line, err := r.line()
		if err != nil {
			return Event{}, err
		}
		if len(line) == 0 && (e.Name != "" || e.Data != nil || e.id != nil || e.retry != nil) {
			if e.id != nil {
				r.LastID = string(e.id)
			}
			return e, nil
		}
		r.addField(&e, line)
		if int64(len(e.Data)) > r.limit {
			return Event{}, bounded.Exceeded(r.what, r.limit)
		}
	}
}

func (r *Reader) addField(e *Event, line []byte) {
	name, value, found := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	if !found {
		value = []byte{}
	}
	switch string(name) {
	case "data":
		if e.Data == nil {
			e.Data = value
		} else {
			e.Data = append(append(e.Data, '\n'), value...)
		}
	case "event":
		e.Name = string(value)
		if e.Name == "message" {
			e.Name = ""
		}
	case "id":
		if bytes.IndexByte(value, 0) < 0 {
			e.id = value
		}
	case "retry":
		if ms, err := strconv.ParseUint(string(value), 10, 32); err == nil {
			e.retry, r.Retry = value, time.Duration(ms)*time.Millisecond
		}
	}
}

// line returns the next line, which ends in CR, LF or both. It does not wait for
// what follows a CR.
func (r *Reader) line() (line []byte, err error) {
	for {
		if _, err := r.source.Peek(1); err != nil {
			return nil, err
		}
		chunk, _ := r.source.Peek(r.source.Buffered())
		if r.afterCR && chunk[0] == '\n' {
			r.afterCR = false
			_, _ = r.source.Discard(1)
			continue
		}
		end := bytes.IndexAny(chunk, "\r\n")
		r.afterCR = end >= 0 && chunk[end] == '\r'
		if end >= 0 {
			chunk = chunk[:end]
		}
		line = append(line, chunk...)
		if int64(len(line))-lineOverhead > r.limit {
			return nil, bounded.Exceeded(r.what, r.limit)
		}
		if end < 0 {
			_, _ = r.source.Discard(len(chunk))
			continue
		}
		_, _ = r.source.Discard(end + 1)
		if !r.begun {
			r.begun, line = true, bytes.TrimPrefix(line, []byte(byteOrderMark))
		}
		return line, nil
	}
}
