package guard

import (
	"container/list"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"
)

const (
	idleTimeout    = 90 * time.Second
	maxIdlePerHost = 256
	// turnTime is how long a new connection serves its own host before any other that
	// needs room. Otherwise, at the limit, each request would cost a handshake.
	turnTime = time.Second
)

// A pool holds a Network's connections, and lends them to attempts. It stands in for
// that of an [http.Transport], which resends requests and has no limit on all hosts together.
//
// No method of an [http.ClientConn] is called under mu: one holds a lock of its own
// while it closes its socket, which takes mu.
type pool struct {
	limit int
	// isDefault means that the application has left the limit to us.
	isDefault bool

	mu    sync.Mutex
	hosts map[hostKey]*host
	conns list.List // of *conn, the least recently used first
	busy  int       // how many of them are needed
	// needRoom holds each *host that would dial if there were room, in the order of their turns.
	needRoom list.List
	// closing is set from [pool.closeIdle] until the next request.
	closing bool
}

// A dialFunc connects c, and sets its socket and whether it is multiplexed.
type dialFunc func(ctx context.Context, c *conn) (*http.ClientConn, error)

// A waiter is a request that has found no connection with room for it.
type waiter struct {
	ctx     context.Context
	dial    dialFunc
	dialing bool

	// done is closed once there is a conn or an err.
	done  chan struct{}
	conn  *conn
	fresh bool
	err   error
}

// take lends a connection that has room now, or returns nil.
func (p *pool) take(key hostKey) *conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closing = false
	h := p.hosts[key]
	if h == nil {
		return nil
	}
	return p.takeReady(h)
}

// wait lends the first connection that has room, and dials for one meanwhile. fresh
// means that it has come straight from its dial.
func (p *pool) wait(ctx context.Context, key hostKey, dial dialFunc) (c *conn, fresh bool, err error) {
	w := &waiter{ctx: ctx, dial: dial, done: make(chan struct{})}
	p.mu.Lock()
	h := p.hostOf(key)
	h.waiters = append(h.waiters, w)
	p.advance(h)
	p.mu.Unlock()

	select {
	case <-w.done:
		return w.conn, w.fresh, w.err
	case <-ctx.Done():
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	cause := context.Cause(ctx)
	if !w.dialing && h.wantsDial() {
		cause = fmt.Errorf("waiting for one of %d connections (Limits.Connections): %w", p.limit, cause)
	}
	h.answer(w, nil, cause)
	p.advance(h)
	return w.conn, w.fresh, w.err
}

// release takes back a connection that was lent. One that is not usable is lent no more.
func (p *pool) release(c *conn, usable bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !usable {
		c.capacity = 0
	}
	c.users--
	p.offer(c)
}

// beginBody takes back an HTTP/2 connection whose user has an answer.
func (p *pool) beginBody(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.users--
	c.bodies++
	p.offer(c)
}

func (p *pool) endBody(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	c.bodies--
	p.offer(c)
}

// offer follows a change that may have given c room, and closes c if it is spare.
func (p *pool) offer(c *conn) {
	if c.place == nil {
		return
	}
	c.lastUsed = time.Now()
	p.conns.MoveToBack(c.place)
	c.recount()
	if c.lastUsed.Sub(c.opened) < turnTime {
		p.serveOne(c.host)
	}
	p.advance(c.host)
	switch {
	case !c.isIdle():
	case c.capacity == 0:
		p.retire(c)
		go c.discard()
	case p.closing || len(c.host.ready) > maxIdlePerHost:
		p.retire(c)
		go c.shutDown()
	}
}

// advance does what has become possible by a change at h. Hosts that need room go
// first, so that one with a steady stream of requests cannot keep a connection from them.
func (p *pool) advance(h *host) {
	if h.turn == nil && h.wantsDial() {
		h.turn = p.needRoom.PushBack(h)
	}
	p.grantRoom()
	for served := true; served; {
		served = p.serveOne(h)
	}
	if !h.wantsDial() {
		p.dropTurn(h)
	}
	p.forgetIfUnused(h)
}

// serveOne reports whether it has lent one of h's connections to its oldest waiter.
func (p *pool) serveOne(h *host) bool {
	if len(h.waiters) == 0 {
		return false
	}
	c := p.takeReady(h)
	if c == nil {
		return false
	}
	h.answer(h.waiters[0], c, nil)
	return true
}

// takeReady prefers the connection that was used last, so that spare ones expire.
func (p *pool) takeReady(h *host) *conn {
	for len(h.ready) > 0 {
		c := h.ready[len(h.ready)-1]
		// By the wall clock, since timers stand still while the machine sleeps.
		if !c.isIdle() || time.Since(c.lastUsed.Round(0)) < idleTimeout {
			p.addUser(c)
			return c
		}
		p.retire(c)
		go c.shutDown()
	}
	return nil
}

func (p *pool) addUser(c *conn) {
	c.users++
	p.conns.MoveToBack(c.place)
	c.recount()
}

// retire keeps c from being lent, or chosen to make room, until it has been shut down.
func (p *pool) retire(c *conn) {
	c.retired = true
	p.addUser(c)
}

// closeIdle closes the idle connections, and those that become idle before the next
// request. It ends the dials that no request waits for.
func (p *pool) closeIdle() {
	p.mu.Lock()
	p.closing = true
	var idle []*conn
	for e := p.conns.Front(); e != nil; e = e.Next() {
		c := e.Value.(*conn)
		if c.isIdle() {
			idle = append(idle, c)
		} else if c.cancelDial != nil && len(c.host.waiters) == 0 {
			c.cancelDial()
		}
	}
	for _, c := range idle {
		p.retire(c)
	}
	p.mu.Unlock()
	for _, c := range idle {
		c.shutDown()
	}
}
