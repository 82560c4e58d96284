package guard

import (
	"container/list"
	"context"
	"net/http"
	"slices"
	"time"
)

// dialPatience is how long a dial holds back the others to its host.
const dialPatience = time.Second

// A hostKey names connections that can serve the same requests.
type hostKey struct {
	dialer           *dialer
	authority, proxy string
	// upgrade is for requests that only HTTP/1.1 can carry, such as a WebSocket's.
	upgrade bool
}

// A host is the state of the connections with one key. It is guarded by pool.mu.
type host struct {
	key         hostKey
	conns, busy int
	ready       []*conn   // those with room for a request
	waiters     []*waiter // the oldest first, and so those that are dialing
	turn        *list.Element
	// dials counts those that hold back others, and setbacks those that have failed or
	// been slow since the last success.
	dials, setbacks int
	http1           bool
}

func (p *pool) hostOf(key hostKey) *host {
	h := p.hosts[key]
	if h == nil {
		if p.hosts == nil {
			p.hosts = map[hostKey]*host{}
		}
		h = &host{key: key}
		p.hosts[key] = h
	}
	return h
}

func (p *pool) forgetIfUnused(h *host) {
	// A host that was forgotten can still hear of a connection that it had.
	if h.conns == 0 && len(h.waiters) == 0 && p.hosts[h.key] == h {
		delete(p.hosts, h.key)
	}
}

// answer ends w's wait, unless that has ended.
func (h *host) answer(w *waiter, c *conn, err error) {
	if i := slices.Index(h.waiters, w); i >= 0 {
		h.waiters = slices.Delete(h.waiters, i, i+1)
		w.conn, w.err = c, err
		close(w.done)
	}
}

// wantsDial has the dials to a host go one at a time, unless it is known to speak
// HTTP/1.1: one connection over HTTP/2 serves all who wait. Each setback lets four
// go in its place, so that one that hangs does not stop the rest.
func (h *host) wantsDial() bool {
	if len(h.waiters) == 0 || h.waiters[len(h.waiters)-1].dialing {
		return false
	}
	return h.http1 || h.dials < 1+3*h.setbacks
}

// startDial connects c for the oldest of its host's waiters that has no dial. The dial
// outlasts that request, since another can use it. victim may be nil.
func (p *pool) startDial(c, victim *conn) {
	h := c.host
	w := h.waiters[slices.IndexFunc(h.waiters, func(w *waiter) bool { return !w.dialing })]
	w.dialing = true
	h.dials++
	ctx, cancel := context.WithCancel(context.WithoutCancel(w.ctx))
	c.cancelDial = cancel
	go func() {
		defer cancel()
		if victim != nil {
			_ = victim.Conn.Close()
		}
		p.dial(ctx, c, w)
	}()
}

func (p *pool) dial(ctx context.Context, c *conn, w *waiter) {
	h := c.host
	slow := time.AfterFunc(dialPatience, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		h.dials--
		h.setbacks++
		p.advance(h)
	})
	client, err := w.dial(ctx, c)
	inTime := slow.Stop()
	capacity := 0
	if err == nil {
		capacity = client.Available()
	}
	if err == nil && c.multiplexed {
		defer client.SetStateHook(func(*http.ClientConn) { c.observe() }) // once p.mu is free
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	c.cancelDial = nil
	if inTime {
		h.dials--
	}
	if err != nil {
		h.setbacks++
		h.answer(w, nil, err)
		p.remove(c)
		p.advance(h)
		return
	}
	h.setbacks, h.http1 = 0, !c.multiplexed
	c.client, c.capacity = client, capacity
	c.opened, c.expiry = time.Now(), time.AfterFunc(idleTimeout, c.expire)
	p.lendFresh(c, w)
}

// lendFresh passes c from its dial to w, or to the oldest waiter if w has gone.
func (p *pool) lendFresh(c *conn, w *waiter) {
	h := c.host
	if len(h.waiters) == 0 {
		c.users--
		p.offer(c)
		return
	}
	if !slices.Contains(h.waiters, w) {
		w = h.waiters[0]
	}
	w.fresh = true
	h.answer(w, c, nil)
	p.offer(c)
}
