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

func (p *idleTimer) start(s *stream) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stream, p.limit = s, s.link.conn.session.Limits().ResponseTimeout
	p.ceiling = time.Now().Add(min(p.limit, 365*24*time.Hour) * maxExtensions)
	p.timer = time.AfterFunc(p.limit, p.runOut)
}

// renew follows a message, in either direction.
func (p *idleTimer) renew() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil && time.Until(p.ceiling) >= p.limit {
		p.timer.Reset(p.limit)
	}
}

func (p *idleTimer) runOut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer == nil {
		return
	}
	for _, asked := range p.stream.link.questions.Range {
		if asked == p.stream {
			p.ceiling = time.Now().Add(max(time.Until(p.ceiling), p.limit) + p.limit)
			p.timer.Reset(p.limit)
			return
		}
	}
	p.stream.abort(bounded.TooSlow("the wait for the MCP server's answer", p.limit))
}

func (p *idleTimer) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timer != nil {
		p.timer.Stop()
		p.timer = nil
	}
}
