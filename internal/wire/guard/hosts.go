package guard

import (
	"context"
	"crypto/tls"
	"net"
	"time"
)

// dialPatience is how long a dial waits for those ahead of it before four times as
// many may go at once.
const dialPatience = time.Second

// A hostKey names connections that can serve the same requests.
type hostKey struct {
	pool *dialer
	// addr is the proxy's, if there is one.
	addr, target string
}

// A host is the state of the connections with one key. It is guarded by connTable.mu.
type host struct {
	key         hostKey
	conns, busy int
	// used counts the connections that have carried a request, and dials those that
	// are being made or have yet to carry one.
	used, dials int
	waiters     int
	failures    int
	http1       bool
	changed     chan struct{}
}

func (t *connTable) hostOf(key hostKey) *host {
	h := t.hosts[key]
	if h == nil {
		if t.hosts == nil {
			t.hosts = map[hostKey]*host{}
		}
		h = &host{key: key}
		t.hosts[key] = h
	}
	return h
}

func (t *connTable) forgetIfUnused(h *host) {
	if h.conns == 0 && h.waiters == 0 {
		delete(t.hosts, h.key)
	}
}

// awaitTurn has the dials to a host go one at a time, unless it is known to speak
// HTTP/1.1: one connection over HTTP/2 serves all who wait. More go at once with each
// failure and each [dialPatience], so that one that hangs does not stop the rest.
func (t *connTable) awaitTurn(ctx context.Context, h *host, served <-chan struct{}) error {
	start, failedBefore := time.Now(), h.failures
	for {
		waited := time.Since(start)
		setbacks := int(waited/dialPatience) + h.failures - failedBefore
		if h.http1 || h.dials < 1<<(2*min(setbacks, 15)) {
			h.dials++
			return nil
		}
		if h.changed == nil {
			h.changed = make(chan struct{})
		}
		timer := time.NewTimer(dialPatience - waited%dialPatience)
		err := t.wait(ctx, served, h.changed, timer.C)
		timer.Stop()
		if err != nil {
			return err
		}
	}
}

// wait lets go of t.mu until an event or a tick. It fails if the dial is not needed by then.
func (t *connTable) wait(ctx context.Context, served, event <-chan struct{}, tick <-chan time.Time) error {
	t.mu.Unlock()
	select {
	case <-ctx.Done():
	case <-served:
	case <-event:
	case <-tick:
	}
	t.mu.Lock()
	select {
	case <-served:
		return errDialNotNeeded
	default:
		return ctx.Err()
	}
}

// noteUsed learns the host's protocol from the first request on a connection.
func (h *host) noteUsed(c net.Conn) {
	secure, ok := c.(*tls.Conn)
	h.http1 = !ok || secure.ConnectionState().NegotiatedProtocol != "h2"
	h.used++
	h.endDial()
}

func (h *host) noteClosed(used bool) {
	h.conns--
	if used {
		h.used--
		return
	}
	// Beside one that works, it is more likely one that the pool found it did not need.
	if h.used == 0 {
		h.failures++
	}
	h.endDial()
}

func (h *host) endDial() {
	h.dials--
	if h.changed != nil {
		close(h.changed)
		h.changed = nil
	}
}
