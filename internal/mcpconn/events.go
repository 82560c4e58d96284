package mcpconn

import (
	"bufio"
	"bytes"
	"io"
	"strconv"
	"time"

	"github.com/poppygo/poppy-go/internal/bounded"
)

// An eventReader reads server-sent events, one when asked. Unlike go-sse's it
// keeps the retry field, by which an MCP server paces a client that it has cut off.
type eventReader struct {
	source *bufio.Reader
	limit  int64
	// lastID and retry outlast a connection.
	lastID string
	retry  time.Duration

	begun, afterCR bool
}

// attach starts on a new connection.
func (r *eventReader) attach(source io.Reader) {
	r.source, r.begun, r.afterCR = bufio.NewReaderSize(source, 1024), false, false
}

// next returns the data of the next message, with its lines joined by spaces.
// An event that the connection's end cuts short is dropped.
func (r *eventReader) next() ([]byte, error) {
	var data []byte
	id, named, left := r.lastID, false, r.limit
	for {
		line, err := r.line(left)
		if err != nil {
			return nil, err
		}
		if len(line) == 0 {
			if r.lastID = id; len(bytes.TrimSpace(data)) > 0 && !named {
				return data, nil
			}
			data, named, left = nil, false, r.limit
			continue
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		if len(field) > 0 { // Comments keep a stream alive, and may go on for ever.
			left -= int64(len(line))
		}
		switch value = bytes.TrimPrefix(value, []byte(" ")); string(field) {
		case "data":
			if data == nil {
				data = value
			} else {
				data = append(append(data, ' '), value...)
			}
		case "event":
			named = len(value) > 0 && string(value) != "message"
		case "id":
			id = string(value)
		case "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 32); err == nil {
				r.retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
}

// line returns the next line, which ends in CR, LF or both.
func (r *eventReader) line(limit int64) (line []byte, err error) {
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
		if r.afterCR = end >= 0 && chunk[end] == '\r'; end >= 0 {
			chunk = chunk[:end]
		}
		if line = append(line, chunk...); int64(len(line)) > limit {
			return nil, bounded.Exceeded("an event of the MCP stream", r.limit)
		}
		if end < 0 {
			_, _ = r.source.Discard(len(chunk))
			continue
		}
		_, _ = r.source.Discard(end + 1)
		if !r.begun {
			r.begun, line = true, bytes.TrimPrefix(line, []byte("\xef\xbb\xbf"))
		}
		return line, nil
	}
}
