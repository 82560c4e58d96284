package guard

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// A conn is a connection of a pool. It has its place there from before its dial
// until its socket is closed.
type conn struct {
	net.Conn // the socket, beneath TLS
	pool     *pool
	host     *host

	// Set by the dial, and fixed from then on:
	client      *http.ClientConn
	multiplexed bool
	opened      time.Time
	expiry      *time.Timer

	// observing keeps an older reading of client's counts from replacing a newer one.
	observing sync.Mutex

	// Guarded by pool.mu:
	place *list.Element // nil once it has left the pool
	// cancelDial is nil after the dial, since it holds the values of a request's context.
	cancelDial context.CancelFunc
	// users counts the attempts that have it, and its dial or its closing. Over HTTP/2,
	// an attempt that has its answer counts among bodies instead.
	users, bodies int
	// streams and capacity are how many requests it was last seen to carry, and to have room
	// for. ClientConn.Reserve would count ours, but deadlocks if the server then allows fewer.
	streams, capacity int
	lastUsed          time.Time
	busy, retired     bool
}

// needed counts those who need c. A body's stream ends with its last byte or a
// cancellation, even if no one closes it.
func (c *conn) needed() int { return c.users + min(c.bodies, c.streams) }

func (c *conn) isIdle() bool { return c.place != nil && c.needed() == 0 }

// available returns how many more requests c would send now.
func (c *conn) available() int {
	if c.client.Err() != nil {
		return 0
	}
	return c.client.Available()
}

// recount follows a change in c's counts. It keeps c among its host's ready
// connections while it has room.
func (c *conn) recount() {
	h := c.host
	if busy := c.place != nil && c.needed() > 0; busy != c.busy {
		change := 1
		if !busy {
			change = -1
		}
		c.busy = busy
		c.pool.busy += change
		h.busy += change
	}
	hasRoom := c.place != nil && !c.retired && max(c.needed(), c.streams) < c.capacity
	i := slices.Index(h.ready, c)
	switch {
	case hasRoom && i < 0:
		h.ready = append(h.ready, c)
	case !hasRoom && i >= 0:
		h.ready = slices.Delete(h.ready, i, i+1)
	}
}

// observe reads an HTTP/2 connection's streams, and the server's limit on them. Its
// state hook misses some changes, and so each attempt that starts a stream calls it too.
func (c *conn) observe() {
	c.observing.Lock()
	defer c.observing.Unlock()
	// In this order, a stream that starts in between is not counted twice.
	streams := c.client.InFlight()
	available := c.available()
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.streams, c.capacity = streams, streams+available
	c.pool.offer(c)
}

// expire closes c if it has been idle for [idleTimeout], and otherwise looks again
// when it could have been. So no request has to set a timer.
func (c *conn) expire() {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	left := idleTimeout
	if c.isIdle() {
		left -= time.Since(c.lastUsed)
	}
	switch {
	case left <= 0:
		c.pool.retire(c)
		go c.shutDown()
	case c.place != nil:
		c.expiry.Reset(left)
	}
}

// shutDown closes a connection that still works, and tells the server so.
func (c *conn) shutDown() { _ = c.client.Close() }

// discard closes the socket of one that does not. Its client may be held up in
// closing it, or have handed it over by a 101.
func (c *conn) discard() { _ = c.Close() }

func (c *conn) isClosed() bool {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	return c.place == nil
}

// Close closes the socket, and gives up c's place.
func (c *conn) Close() error {
	err := c.Conn.Close()
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.pool.remove(c)
	c.pool.advance(c.host)
	return err
}
