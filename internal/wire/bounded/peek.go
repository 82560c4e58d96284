package bounded

import (
	"bytes"
	"fmt"
	"io"
	"mime"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/strictjson"
)

const (
	// maxPeekBytes is far more than the terms of any operation.
	maxPeekBytes = 4 << 20
	// maxTime ends a body that drips.
	maxPeekTime = 10 * time.Second
)

// Peek returns resp's body, or nil if it is a web page, is too long to be a
// protocol message, or broke off.
func Peek(resp *http.Response) []byte {
	if seen, ok := resp.Body.(*replay); ok {
		return seen.whole
	}
	if isPage(resp) || resp.ContentLength > maxPeekBytes {
		return nil
	}
	body := resp.Body
	timer := time.AfterFunc(maxPeekTime, func() { _ = body.Close() })
	data, err := io.ReadAll(io.LimitReader(body, maxPeekBytes+1))
	if !timer.Stop() {
		err = fmt.Errorf("the body of an error response is over the time limit of %v", maxPeekTime)
	}

	seen := &replay{Reader: io.MultiReader(bytes.NewReader(data), body), Closer: body}
	switch {
	case err != nil:
		seen.Reader = Broken(data, err)
	case len(data) <= maxPeekBytes:
		seen.Reader, seen.whole = bytes.NewReader(data), data
	default:
		seen.tooLong = true
	}
	resp.Body = seen
	return seen.whole
}

func isPage(resp *http.Response) bool {
	mediaType, _, _ := mime.ParseMediaType(resp.Header.Get("Content-Type"))
	return mediaType == "text/html"
}

// TooLongToPeek reports whether [Peek] has passed over resp's body for its length.
func TooLongToPeek(resp *http.Response) bool {
	seen, read := resp.Body.(*replay)
	return !isPage(resp) && (resp.ContentLength > maxPeekBytes || read && seen.tooLong)
}

// Discard drops resp's body. A short one is read first, if it comes promptly, so
// that its connection can be used again.
func Discard(resp *http.Response) {
	body := resp.Body
	timer := time.AfterFunc(time.Second, func() { _ = body.Close() })
	defer timer.Stop()
	_, _ = io.CopyN(io.Discard, body, 4<<10)
	_ = body.Close()
	resp.Body = http.NoBody
}

// PeekCode returns the "error" member of a JSON body, or "" if it has none.
func PeekCode(resp *http.Response) string {
	var body struct {
		Error string `json:"error"`
	}
	if strictjson.Unmarshal(Peek(resp), &body) != nil {
		return ""
	}
	return body.Error
}

// Broken returns a reader that gives data and then fails with err.
func Broken(data []byte, err error) io.Reader {
	return io.MultiReader(bytes.NewReader(data), failing{err})
}

type replay struct {
	io.Reader
	io.Closer
	whole   []byte
	tooLong bool
}

type failing struct{ err error }

func (f failing) Read([]byte) (int, error) { return 0, f.err }
