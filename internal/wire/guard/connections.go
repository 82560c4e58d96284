package guard

import (
	"container/list"
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
)

const (
	maxConnections = 4096
	// hostShare is how many connections in use a host can always have, while there
	// is room. The last eighth of the limit is kept for hosts with fewer.
	hostShare = 4
)

var (
	errDialNotNeeded = errors.New("the request no longer needs a connection")
	errEvicted       = errors.New("its connection had just been closed to make room")
)

// processConns counts the connections of all Networks, which share the process's descriptors.
var processConns atomic.Int64

// defaultConnections leaves most descriptors to the application, and to the
// lookups and the second addresses of dials in progress.
func defaultConnections() int {
	return int(max(min(descriptorLimit()/4, maxConnections), 1))
}

// Evicted reports whether a request was not sent only because its connection was
// closed to make room at that moment. It can be sent again at once.
func Evicted(err error) bool { return errors.Is(err, errEvicted) }

// A connTable bounds a Network's connections, which net/http does only for idle
// ones over HTTP/1.1. At the limit, a dial closes the connection that has been idle
// longest, or waits for one.
type connTable struct {
	limit int
	// isDefault means that the application has left the limit to us.
	isDefault bool

	mu      sync.Mutex
	conns   list.List // of *conn, the least recently used first
	busy    int
	waiting list.List // of *slotRequest, the oldest first
	hosts   map[hostKey]*host
}

// A conn is a connection with its place in the table. That is taken before the dial.
type conn struct {
	net.Conn
	table   *connTable
	host    *host
	evicted atomic.Bool

	// Guarded by table.mu:
	place *list.Element // nil once it has left the table
	users int
	used  bool
}

// A slotRequest is a dial that waits for room.
type slotRequest struct {
	host    *host
	place   *list.Element
	granted chan struct{}
	conn    *conn
	victim  *conn // for the dial to close first, if not nil
}

// A connUse is an attempt's part in the table.
type connUse struct {
	// seeking is set from the start of each pass through the pool until it has a connection.
	seeking atomic.Bool
	// queued is set while a dial waits for room.
	queued atomic.Bool

	// Guarded by connTable.mu:
	conn   *conn
	dialed []*conn // kept from eviction until the attempt has a connection
	served chan struct{}
}

// open dials for u, once it is this dial's turn at the host and there is room.
func (t *connTable) open(ctx context.Context, u *connUse, key hostKey, dial func() (net.Conn, error)) (net.Conn, error) {
	t.mu.Lock()
	c, victim, err := t.reserve(ctx, u, key)
	t.mu.Unlock()
	if err != nil {
		return nil, err
	}
	if victim != nil {
		_ = victim.Conn.Close()
	}
	raw, err := dial()

	t.mu.Lock()
	defer t.mu.Unlock()
	defer t.grant()
	if err != nil {
		t.remove(c)
		return nil, err
	}
	c.Conn = raw
	if u.seeking.Load() {
		u.dialed = append(u.dialed, c)
	} else {
		t.addUser(c, -1)
	}
	return c, nil
}

// reserve is called with t.mu held, and lets go of it while it waits.
func (t *connTable) reserve(ctx context.Context, u *connUse, key hostKey) (c, victim *conn, err error) {
	if !u.seeking.Load() {
		return nil, nil, errDialNotNeeded
	}
	if u.served == nil {
		u.served = make(chan struct{})
	}
	served, h := u.served, t.hostOf(key)
	h.waiters++
	defer func() {
		h.waiters--
		t.forgetIfUnused(h)
	}()
	if err := t.awaitTurn(ctx, h, served); err != nil {
		return nil, nil, err
	}
	r := &slotRequest{host: h, granted: make(chan struct{})}
	r.place = t.waiting.PushBack(r)
	t.grant()
	if r.conn == nil {
		u.queued.Store(true)
		err = t.wait(ctx, served, r.granted, nil)
		u.queued.Store(false)
	}
	if r.conn == nil {
		t.waiting.Remove(r.place)
		h.endDial()
		return nil, nil, err
	}
	return r.conn, r.victim, nil
}

// grant gives room to the waiting dials that can have it, in their order.
func (t *connTable) grant() {
	for e := t.waiting.Front(); e != nil && t.busy < t.limit; {
		r := e.Value.(*slotRequest)
		e = e.Next()
		if r.host.busy >= hostShare && t.busy >= t.limit-t.limit/8 {
			continue
		}
		full := t.conns.Len() >= t.limit
		othersIdle := t.conns.Len()-t.busy > r.host.conns-r.host.busy
		switch {
		case othersIdle && (full || t.shortOfDescriptors()):
			r.victim = t.longestIdle(r.host)
		case full && r.host.used > 0 && !r.host.http1:
			// A request that has found an HTTP/2 connection full is not offered it again.
			r.victim = t.longestIdle(nil)
		case full:
			continue // The pool hands a request any other idle connection of its own host.
		}
		if r.victim != nil {
			r.victim.evicted.Store(true)
			t.remove(r.victim)
		}
		r.conn = &conn{table: t, host: r.host}
		r.conn.place = t.conns.PushBack(r.conn)
		r.host.conns++
		processConns.Add(1)
		t.addUser(r.conn, 1)
		t.waiting.Remove(r.place)
		close(r.granted)
	}
}

// shortOfDescriptors reports whether connections take half of the process's descriptors,
// as they can with several Networks, or under a limit that was lowered since.
func (t *connTable) shortOfDescriptors() bool {
	return t.isDefault && uint64(processConns.Load()) >= descriptorLimit()/2
}

// longestIdle needs there to be an idle connection to another host than except.
func (t *connTable) longestIdle(except *host) *conn {
	for {
		c := t.conns.Front().Value.(*conn)
		if c.users == 0 && c.host != except {
			return c
		}
		t.conns.MoveToBack(c.place)
	}
}

func (t *connTable) addUser(c *conn, delta int) {
	if c.place == nil {
		return
	}
	before := c.users
	c.users += delta
	change := min(c.users, 1) - min(before, 1)
	t.busy += change
	c.host.busy += change
	t.conns.MoveToBack(c.place)
}

func (t *connTable) remove(c *conn) {
	if c.place == nil {
		return
	}
	t.addUser(c, -c.users)
	t.conns.Remove(c.place)
	c.place = nil
	processConns.Add(-1)
	c.host.noteClosed(c.used)
	t.forgetIfUnused(c.host)
}

// use records that the pool has given u a connection. It reports false if that has
// been evicted, in which case nothing can be written to it.
func (t *connTable) use(u *connUse, given net.Conn) bool {
	c := connUnder(given)
	t.mu.Lock()
	defer t.mu.Unlock()
	if c != nil {
		if c.evicted.Load() {
			return false
		}
		t.addUser(c, 1)
		if !c.used && c.place != nil {
			c.used = true
			c.host.noteUsed(given)
		}
	}
	t.replace(u, c)
	return true
}

// release records that u's attempt is over.
func (t *connTable) release(u *connUse) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.replace(u, nil)
}

// replace lets go of all that u holds, and has it hold c.
func (t *connTable) replace(u *connUse, c *conn) {
	if u.conn != nil {
		t.addUser(u.conn, -1)
	}
	for _, dialed := range u.dialed {
		t.addUser(dialed, -1)
	}
	if u.served != nil {
		close(u.served)
	}
	u.conn, u.dialed, u.served = c, nil, nil
	u.seeking.Store(false)
	t.grant()
}

// lostConn reports whether u's connection has been closed.
func (t *connTable) lostConn(u *connUse) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return u.conn != nil && u.conn.place == nil
}

// connUnder returns the conn beneath the TLS of a server, and of a proxy.
func connUnder(c net.Conn) *conn {
	for {
		switch layer := c.(type) {
		case *conn:
			return layer
		case interface{ NetConn() net.Conn }:
			c = layer.NetConn()
		default:
			return nil
		}
	}
}

func (c *conn) Write(p []byte) (int, error) {
	if c.evicted.Load() {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func (c *conn) Close() error {
	err := c.Conn.Close()
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	c.table.remove(c)
	c.table.grant()
	return err
}
