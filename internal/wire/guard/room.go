package guard

import (
	"cmp"
	"sync/atomic"
)

const (
	maxConnections = 4096
	// hostShare is how many connections in use a host can always have, while there
	// is room. The last eighth of the limit is kept for hosts with fewer.
	hostShare = 4
)

// processConns counts the connections of all Networks, which share the process's descriptors.
var processConns atomic.Int64

// defaultConnections leaves most descriptors to the application, and to the
// lookups and the second addresses of dials in progress.
func defaultConnections() int {
	return int(max(min(descriptorLimit()/4, maxConnections), 1))
}

// grantRoom gives the hosts that need room one connection each in turn, while there is any.
func (p *pool) grantRoom() {
	for turn := p.needRoom.Front(); turn != nil && p.busy < p.limit; {
		h, next := turn.Value.(*host), turn.Next()
		switch {
		case !h.wantsDial():
			p.dropTurn(h)
		case p.serveOne(h) || p.add(h):
			p.needRoom.MoveToBack(turn)
			next = cmp.Or(next, turn)
		}
		turn = next
	}
}

func (p *pool) dropTurn(h *host) {
	if h.turn != nil {
		p.needRoom.Remove(h.turn)
		h.turn = nil
	}
}

// add starts a new connection to h, and reports false if there is no room for one. At
// the limit, it takes the place of the one that has been idle longest.
func (p *pool) add(h *host) bool {
	if p.busy >= p.limit || h.busy >= hostShare && p.busy >= p.limit-p.limit/8 {
		return false
	}
	var victim *conn
	if p.conns.Len() > p.busy && (p.conns.Len() >= p.limit || p.shortOfDescriptors()) {
		victim = p.longestIdle()
		p.remove(victim)
		p.forgetIfUnused(victim.host)
	}
	c := &conn{pool: p, host: h}
	c.place = p.conns.PushBack(c)
	h.conns++
	processConns.Add(1)
	p.addUser(c)
	p.startDial(c, victim)
	return true
}

// shortOfDescriptors reports whether connections take half of the process's descriptors,
// as they can with several Networks, or under a limit that was lowered since.
func (p *pool) shortOfDescriptors() bool {
	return p.isDefault && uint64(processConns.Load()) >= descriptorLimit()/2
}

// longestIdle needs there to be an idle connection.
func (p *pool) longestIdle() *conn {
	for {
		c := p.conns.Front().Value.(*conn)
		if c.isIdle() {
			return c
		}
		p.conns.MoveToBack(c.place)
	}
}

// remove gives up c's place, if it still has one.
func (p *pool) remove(c *conn) {
	if c.place == nil {
		return
	}
	p.conns.Remove(c.place)
	c.place = nil
	c.recount()
	c.host.conns--
	processConns.Add(-1)
	if c.expiry != nil {
		c.expiry.Stop()
	}
}
