// Package memnet provides in-memory network connections. Unlike sockets they
// work inside testing/synctest, and unlike net.Pipe they are buffered, so that
// both ends can write at once, as TLS and HTTP/2 do.
package memnet

import (
	"context"
	"net"
	"sync"
)

const (
	listenerPort    = 443
	firstClientPort = 49152
	clientPorts     = 1<<16 - firstClientPort
)

// A Listener accepts the connections made by its DialContext. It is safe for
// concurrent use.
type Listener struct {
	mu      sync.Mutex
	changed sync.Cond
	backlog []net.Conn
	dialed  int
	closed  bool
}

// Listen returns a new Listener.
func Listen() *Listener {
	l := &Listener{}
	l.changed.L = &l.mu
	return l
}

// DialContext connects to l, whatever the network and address.
func (l *Listener) DialContext(ctx context.Context, _, _ string) (net.Conn, error) {
	if err := ctx.Err(); err != nil {
		return nil, opError("dial", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, opError("dial", errRefused)
	}
	from := loopback(firstClientPort + l.dialed%clientPorts)
	l.dialed++
	up, down := newStream(), newStream()
	l.backlog = append(l.backlog, &conn{in: up, out: down, local: l.Addr(), remote: from})
	l.changed.Signal()
	return &conn{in: down, out: up, local: from, remote: l.Addr()}, nil
}

// Accept waits for the next connection.
func (l *Listener) Accept() (net.Conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.backlog) == 0 {
		if l.closed {
			return nil, opError("accept", net.ErrClosed)
		}
		l.changed.Wait()
	}
	c := l.backlog[0]
	l.backlog[0], l.backlog = nil, l.backlog[1:]
	return c, nil
}

// Close stops listening and hangs up on connections not yet accepted.
func (l *Listener) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.backlog {
		_ = c.Close()
	}
	l.backlog, l.closed = nil, true
	l.changed.Broadcast()
	return nil
}

// Addr returns a made-up loopback address, for code that expects a host and a port.
func (l *Listener) Addr() net.Addr { return loopback(listenerPort) }

func loopback(port int) net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port} }

func opError(op string, err error) error { return &net.OpError{Op: op, Net: "memory", Err: err} }
