package appcode

import (
	"net"
	"time"
)

// Conn returns the application's connection, with its panics turned into errors:
// net/http uses it on goroutines of its own.
func Conn(c net.Conn) net.Conn {
	if _, plain := c.(*net.TCPConn); plain || c == nil {
		return c
	}
	return conn{c}
}

type conn struct{ net.Conn }

const connName = "the application's connection"

func (c conn) Read(p []byte) (n int, err error) {
	defer Recover(connName, &err)
	return c.Conn.Read(p)
}

func (c conn) Write(p []byte) (n int, err error) {
	defer Recover(connName, &err)
	return c.Conn.Write(p)
}

func (c conn) Close() (err error) {
	defer Recover(connName, &err)
	return c.Conn.Close()
}

func (c conn) SetDeadline(t time.Time) (err error) {
	defer Recover(connName, &err)
	return c.Conn.SetDeadline(t)
}

func (c conn) SetReadDeadline(t time.Time) (err error) {
	defer Recover(connName, &err)
	return c.Conn.SetReadDeadline(t)
}

func (c conn) SetWriteDeadline(t time.Time) (err error) {
	defer Recover(connName, &err)
	return c.Conn.SetWriteDeadline(t)
}

// NetListener is [Conn] for a listener.
func NetListener(l net.Listener) net.Listener { return netListener{l} }

type netListener struct{ net.Listener }

const listenerName = "the application's listener"

func (l netListener) Accept() (_ net.Conn, err error) {
	defer Recover(listenerName, &err)
	c, err := l.Listener.Accept()
	return Conn(c), err
}

func (l netListener) Close() (err error) {
	defer Recover(listenerName, &err)
	return l.Listener.Close()
}
