package guard

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"slices"
	"time"
)

// A conn is a connection of a pool. It has its place there from before its dial
// until its socket is closed.
type conn struct {
	net.Conn // the socket, beneath TLS
	pool     *pool
	host     *host

	// Set under pool.mu when the dial has succeeded, and fixed from then on:
	client      *http.ClientConn
	multiplexed bool
	expiry      *time.Timer

	// Guarded by pool.mu:
	place *list.Element // nil once it has left the pool
	// cancelDial is nil after the dial, since it holds the values of a request's context.
	cancelDial context.CancelFunc
	// users counts the attempts that have it, and its dial or its closing.
	users int
	// capacity is how many attempts it can carry at once. ClientConn.Reserve would
	// count them, but deadlocks if the server then allows fewer than are reserved.
	capacity int
	lastUsed time.Time
	retired  bool
}

func (c *conn) isIdle() bool { return c.place != nil && c.users == 0 }

// works reports whether c would send a request now.
func (c *conn) works() bool { return c.client.Err() == nil && c.client.Available() > 0 }

// relist keeps c among its host's ready connections while it has room.
func (c *conn) relist() {
	h := c.host
	hasRoom := c.place != nil && !c.retired && c.users < c.capacity
	i := slices.Index(h.ready, c)
	switch {
	case hasRoom && i < 0:
		h.ready = append(h.ready, c)
	case !hasRoom && i >= 0:
		h.ready = slices.Delete(h.ready, i, i+1)
	}
}

// updateCapacity follows an HTTP/2 server's limit on streams.
func (c *conn) updateCapacity(client *http.ClientConn) {
	// In this order, a stream that starts in between is not counted twice.
	inFlight := client.InFlight()
	available := client.Available()
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.capacity = inFlight + available
	c.relist()
	c.pool.advance(c.host)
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
