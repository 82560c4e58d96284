package guard

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/poppygo/poppy-go/internal/wire/headers"
)

const (
	handshakeTimeout       = 10 * time.Second
	pingAfter              = 30 * time.Second // of silence on an HTTP/2 connection
	pingTimeout            = 15 * time.Second
	maxResponseHeaderBytes = 256 << 10
	writeBufferBytes       = 8 << 10 // all of a request's signatures in one write
	// headerTableBytes has room in HTTP/2's table for the headers that repeat, and none
	// for a JWT. One is never sent twice, and would only push them out (RFC 7541 §4.4).
	headerTableBytes = 512
	// maxFrameBytes is HTTP/2's least. A connection keeps a buffer as large as its largest frame.
	maxFrameBytes = 16 << 10
)

// dialFunc returns how to connect to target's host, through proxy unless that is nil.
func (d *dialer) dialFunc(target, proxy *url.URL, upgrade bool) dialFunc {
	// Read now, since the dial can outlast the request.
	name, port := target.Hostname(), target.Port()
	return func(ctx context.Context, c *conn) (*http.ClientConn, error) {
		host, err := asciiHost(name)
		if err != nil {
			return nil, err
		}
		transport := &http.Transport{
			DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
				socket, err := d.dial(ctx, network, addr, host, proxy != nil)
				if err != nil {
					return nil, err
				}
				c.Conn = socket
				return c, nil
			},
			Proxy:              http.ProxyURL(proxy),
			ProxyConnectHeader: http.Header{"User-Agent": {headers.Product}},
			// No ClientSessionCache: a resumed TLS session would link one visit to the next.
			TLSClientConfig: &tls.Config{RootCAs: d.roots, MinVersion: tls.VersionTLS12, VerifyConnection: func(state tls.ConnectionState) error {
				c.multiplexed = state.NegotiatedProtocol == "h2" // A ClientConn does not tell.
				return nil
			}},
			TLSHandshakeTimeout: handshakeTimeout,
			ForceAttemptHTTP2:   !upgrade,
			HTTP2: &http.HTTP2Config{
				SendPingTimeout: pingAfter, PingTimeout: pingTimeout,
				MaxEncoderHeaderTableSize: headerTableBytes, MaxReadFrameSize: maxFrameBytes,
			},
			MaxResponseHeaderBytes: maxResponseHeaderBytes,
			WriteBufferSize:        writeBufferBytes,
		}
		return transport.NewClientConn(ctx, "https", net.JoinHostPort(host, port))
	}
}

// asciiHost returns a name as DNS, TLS and proxies take it.
func asciiHost(name string) (string, error) {
	if utf8.RuneCountInString(name) == len(name) {
		return name, nil
	}
	ascii, err := idna.Lookup.ToASCII(name)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrHostRefused, err)
	}
	return ascii, nil
}
