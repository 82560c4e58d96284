package mcpconn

import (
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
)

// maxExtensions is how many times its limit a call can last by sending messages.
const maxExtensions = 10

// An idleTimer ends a call whose stream brings no answer. Each message restarts the
// wait, up to a ceiling, as MCP's section on timeouts advises. While a question is
// with the User, the server is not the one who is slow.
type idleTimer struct {
	stream *stream
	limit  time.Duration

	mu      sync.Mutex
	timer   *time.Timer // nil once stopped
	ceiling time.Time
}

func (t *idleTimer) start(s *stream) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stream, t.limit = s, s.link.conn.session.Limits().ResponseTimeout
	t.ceiling = time.Now().Add(min(t.limit, 365*24*time.Hour) * maxExtensions)
	t.timer = time.AfterFunc(t.limit, t.runOut)
}

// renew follows a message, in either direction.
func (t *idleTimer) renew() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer != nil && time.Until(t.ceiling) >= t.limit {
		t.timer.Reset(t.limit)
	}
}

func (t *idleTimer) runOut() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer == nil {
		return
	}
	for _, asked := range t.stream.link.questions.Range {
		if asked == t.stream {
			t.ceiling = time.Now().Add(max(time.Until(t.ceiling), t.limit) + t.limit)
			t.timer.Reset(t.limit)
			return
		}
	}
	t.stream.abort(bounded.TooSlow("the wait for the MCP server's answer", t.limit))
}

func (t *idleTimer) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer != nil {
		t.timer.Stop()
		t.timer = nil
	}
}
