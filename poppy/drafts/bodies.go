package drafts

import (
	"bufio"
	"bytes"
	"io"
	"math"
	"strings"

	"github.com/poppygo/poppy-go/internal/bounded"
	"github.com/poppygo/poppy-go/internal/peek"
)

// A deferred body is translated whole, on the first read.
type deferred struct {
	source io.ReadCloser
	change func([]byte) []byte
	limit  int64
	out    io.Reader
}

func (d *deferred) Read(p []byte) (int, error) {
	if d.out == nil {
		if data, err := bounded.ReadAll(d.source, d.limit, "the answer (Limits.ResponseBytes)"); err != nil {
			d.out = peek.Broken(nil, err)
		} else {
			d.out = bytes.NewReader(d.change(data))
		}
	}
	return d.out.Read(p)
}

func (d *deferred) Close() error { return d.source.Close() }

// A frame is one event of a stream.
type frame struct {
	name string
	data []byte // nil if it has none
	// rest has its other lines as they came: IDs, retry times and comments.
	rest []byte
}

func (f *frame) add(line []byte) {
	field, value, _ := bytes.Cut(line, []byte(":"))
	switch value = bytes.TrimPrefix(value, []byte(" ")); string(field) {
	case "event":
		f.name = string(value)
	case "data":
		if f.data == nil {
			f.data = []byte{}
		} else {
			f.data = append(f.data, '\n')
		}
		f.data = append(f.data, value...)
	default:
		f.rest = append(append(f.rest, line...), '\n')
	}
}

func (f *frame) size() int { return len(f.name) + len(f.data) + len(f.rest) }

// isMessage reports whether f has data, and the default name.
func (f *frame) isMessage() bool { return f.data != nil && (f.name == "" || f.name == "message") }

func (f *frame) writeTo(out *bytes.Buffer) {
	out.Write(f.rest)
	if f.name != "" {
		out.WriteString("event: " + f.name + "\n")
	}
	if f.data != nil {
		out.WriteString("data: " + strings.ReplaceAll(string(f.data), "\n", "\ndata: ") + "\n")
	}
	out.WriteByte('\n')
}

// A stream translates server-sent events as they come. Libraries for them drop
// the comments and retry times that the readers above rely on.
type stream struct {
	io.Closer
	lines  *bufio.Scanner
	limit  int
	change func(frame) []frame

	out     bytes.Buffer
	started bool
	// afterCR and searched are where the splitting of lines stands.
	afterCR  bool
	searched int
}

func newStream(body io.ReadCloser, limit int64, change func(frame) []frame) *stream {
	s := &stream{Closer: body, lines: bufio.NewScanner(body), limit: int(min(limit, math.MaxInt32)), change: change}
	s.lines.Buffer(nil, s.limit)
	s.lines.Split(s.split)
	return s
}

// split ends a line at CR, LF or both, without waiting for what follows a CR.
func (s *stream) split(data []byte, _ bool) (int, []byte, error) {
	start := 0
	if s.afterCR && len(data) > 0 && data[0] == '\n' {
		start = 1
	}
	from := max(start, s.searched)
	end := bytes.IndexAny(data[from:], "\r\n")
	if end < 0 {
		s.searched = len(data)
		return 0, nil, nil
	}
	end += from
	s.afterCR, s.searched = data[end] == '\r', 0
	return end + 1, data[start:end], nil
}

// Read drops an event that the stream breaks off in, as a reader of it would.
func (s *stream) Read(p []byte) (int, error) {
	for f := (frame{}); s.out.Len() == 0; {
		if !s.lines.Scan() {
			if err := s.lines.Err(); err != nil {
				return 0, err
			}
			return 0, io.EOF
		}
		line := s.lines.Bytes()
		if !s.started {
			line, s.started = bytes.TrimPrefix(line, []byte("\ufeff")), true
		}
		if len(line) > 0 {
			if f.add(line); f.size() > s.limit {
				return 0, bufio.ErrTooLong
			}
			continue
		}
		for _, changed := range s.change(f) {
			changed.writeTo(&s.out)
		}
		f = frame{}
	}
	return s.out.Read(p)
}
