// Package bounded reads input up to a limit, and names the limit when the
// input is past it.
package bounded

import (
	"bytes"
	"fmt"
	"io"
	"net/http"

	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// ErrTooLarge is matched by every error about a size limit.
var ErrTooLarge = problem.New("over the size limit", "too_large", "The request or its answer is over a size limit.")

// Exceeded returns the error for input, described by what, of more than limit bytes.
func Exceeded(what string, limit int64) error {
	return fmt.Errorf("%s is %w of %s", what, ErrTooLarge, size(limit))
}

// ReadAll reads r to its end, unless it holds more than limit bytes.
func ReadAll(r io.Reader, limit int64, what string) ([]byte, error) {
	data, err := io.ReadAll(Reader(r, limit, what))
	if err != nil {
		return nil, err
	}
	return data, nil
}

// Body reads and closes a response's body. A declared length past the limit is
// refused unread.
func Body(resp *http.Response, limit int64, what string) ([]byte, error) {
	defer resp.Body.Close()
	if resp.ContentLength > limit {
		return nil, Exceeded(what, limit)
	}
	return ReadAll(resp.Body, limit, what)
}

// Request reads and closes a request's body, to keep it for resending.
func Request(req *http.Request, limit int64) ([]byte, error) {
	const what = "the request's body"
	defer req.Body.Close()
	if req.ContentLength > limit {
		return nil, Exceeded(what, limit)
	}
	// The spare room lets the buffer see the end without growing.
	body := bytes.NewBuffer(make([]byte, 0, max(req.ContentLength, 0)+bytes.MinRead))
	_, err := body.ReadFrom(Reader(req.Body, limit, what))
	if err != nil {
		return nil, err
	}
	data := body.Bytes()
	if req.ContentLength > 0 && int64(len(data)) != req.ContentLength {
		return nil, fmt.Errorf("%s has %d bytes, but its ContentLength is %d", what, len(data), req.ContentLength)
	}
	return data, nil
}

// Reader returns a reader that fails once r has given more than limit bytes.
func Reader(r io.Reader, limit int64, what string) io.Reader {
	return &reader{r: r, left: limit, limit: limit, what: what}
}

type reader struct {
	r           io.Reader
	left, limit int64
	what        string
}

func (b *reader) Read(p []byte) (int, error) {
	if b.left < 0 {
		return 0, Exceeded(b.what, b.limit)
	}
	// One byte more than is allowed tells "exactly at the limit" from "past it".
	if int64(len(p)) > b.left {
		p = p[:b.left+1]
	}
	n, err := b.r.Read(p)
	b.left -= int64(n)
	if b.left < 0 {
		return n - 1, Exceeded(b.what, b.limit)
	}
	return n, err
}

func size(bytes int64) string {
	switch {
	case bytes >= 1<<20 && bytes%(1<<20) == 0:
		return fmt.Sprintf("%d MiB", bytes>>20)
	case bytes >= 1<<10 && bytes%(1<<10) == 0:
		return fmt.Sprintf("%d KiB", bytes>>10)
	}
	return fmt.Sprintf("%d bytes", bytes)
}
