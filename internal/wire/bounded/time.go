package bounded

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"
)

// TooSlow returns the error for input, described by what, that took longer than
// Limits.ResponseTimeout. It matches [os.ErrDeadlineExceeded].
func TooSlow(what string, limit time.Duration) error { return slowError{what, limit} }

type slowError struct {
	what  string
	limit time.Duration
}

func (e slowError) Error() string {
	return fmt.Sprintf("%s is over the time limit of %v (Limits.ResponseTimeout)", e.what, e.limit)
}

func (slowError) Is(target error) bool { return target == os.ErrDeadlineExceeded }

// Within makes reading resp's body fail once limit has passed, so that a body
// cannot drip for ever.
func Within(resp *http.Response, limit time.Duration) {
	if resp.Body == http.NoBody || resp.StatusCode == http.StatusSwitchingProtocols {
		return
	}
	b := &timedBody{body: resp.Body, limit: limit}
	b.timer = time.AfterFunc(limit, b.expire)
	resp.Body = b
}

type timedBody struct {
	body    io.ReadCloser
	limit   time.Duration
	timer   *time.Timer
	expired atomic.Bool
}

func (b *timedBody) expire() {
	b.expired.Store(true)
	_ = b.body.Close()
}

func (b *timedBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	// Even for io.EOF: a server that sees us leave can end its body early, and cleanly.
	if err != nil && b.expired.Load() {
		err = TooSlow("the response", b.limit)
	}
	return n, err
}

func (b *timedBody) Close() error {
	b.timer.Stop()
	return b.body.Close()
}
