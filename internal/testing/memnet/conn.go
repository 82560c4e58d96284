package memnet

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// window is how far a writer can get ahead of its reader before it waits.
const window = 1 << 20

var (
	errRefused = errors.New("connection refused")
	errReset   = errors.New("connection reset by peer")
)

type conn struct {
	in, out       *stream
	local, remote net.Addr
}

func (c *conn) Read(p []byte) (int, error)  { return c.in.read(p) }
func (c *conn) Write(p []byte) (int, error) { return c.out.write(p) }
func (c *conn) LocalAddr() net.Addr         { return c.local }
func (c *conn) RemoteAddr() net.Addr        { return c.remote }

// Close leaves what was written for the peer to read.
func (c *conn) Close() error {
	c.in.update(func() { c.in.readerGone, c.in.buffer = true, bytes.Buffer{} })
	c.out.update(func() { c.out.writerGone = true })
	return nil
}

func (c *conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.in.update(func() { c.in.readDeadline = t })
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.out.update(func() { c.out.writeDeadline = t })
	return nil
}

// A stream is one direction of a connection. All waiting is on a sync.Cond,
// which lets synctest's clock advance.
type stream struct {
	mu                          sync.Mutex
	changed                     sync.Cond
	buffer                      bytes.Buffer
	readerGone, writerGone      bool
	readDeadline, writeDeadline time.Time
}

func newStream() *stream {
	s := &stream{}
	s.changed.L = &s.mu
	return s
}

func (s *stream) read(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.readerGone:
			return 0, opError("read", net.ErrClosed)
		case passed(s.readDeadline):
			return 0, opError("read", os.ErrDeadlineExceeded)
		case s.buffer.Len() > 0 || len(p) == 0:
			s.changed.Broadcast()
			return s.buffer.Read(p)
		case s.writerGone:
			return 0, io.EOF
		}
		s.wait(s.readDeadline)
	}
}

// write takes all of p or none of it, so concurrent writes never interleave.
func (s *stream) write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		switch {
		case s.writerGone:
			return 0, opError("write", net.ErrClosed)
		case passed(s.writeDeadline):
			return 0, opError("write", os.ErrDeadlineExceeded)
		case s.readerGone:
			return 0, opError("write", errReset)
		case s.buffer.Len() < window:
			s.changed.Broadcast()
			return s.buffer.Write(p)
		}
		s.wait(s.writeDeadline)
	}
}

// wait returns after a change, or at the deadline. The caller holds s.mu.
func (s *stream) wait(deadline time.Time) {
	if !deadline.IsZero() {
		defer time.AfterFunc(time.Until(deadline), func() { s.update(func() {}) }).Stop()
	}
	s.changed.Wait()
}

func (s *stream) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Broadcast()
}

func passed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }
