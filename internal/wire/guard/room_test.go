package guard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptrace"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"
)

// A connCount counts the connections that a Network has open. It is read under its
// lock too, since a dial can outlast its request.
type connCount struct {
	mu                sync.Mutex
	open, peak, total int
}

func (c *connCount) most() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.peak
}

func (c *connCount) now() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.open
}

func (c *connCount) dials() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.total
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c *countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

func (c *connCount) add(delta int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.open += delta
	c.total += max(delta, 0)
	c.peak = max(c.peak, c.open)
}

// counted returns a Network whose dials take 50 ms.
func (w *fixture) counted(config Config) (*Network, *connCount) {
	count := new(connCount)
	config.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		count.add(1)
		time.Sleep(50 * time.Millisecond)
		conn, err := w.dial(ctx, network, addr)
		return &countedConn{conn, sync.OnceFunc(func() { count.add(-1) })}, err
	}
	n := w.network(config)
	w.t.Cleanup(func() { time.Sleep(time.Second) }) // for dials that outlast their requests
	return n, count
}

func hostURL(i int) string { return fmt.Sprintf("https://h%d.shop.example/", i) }

func atOnce(t *testing.T, n int, work func(i int) error) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() {
			if err := work(i); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
}

func stream(w http.ResponseWriter, r *http.Request) {
	hello(w, r)
	if r.URL.Path == "/stream" {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}
}

func TestConnections_IdleLongestMakesRoom(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(hello)
		n, count := w.counted(Config{Connections: 4})
		for i := range 20 {
			mustSend(t, n, shopURL)
			mustSend(t, n, hostURL(i))
		}
		if count.most() != 4 || count.dials() != 21 {
			t.Errorf("%d at most and %d dials, want 4 and 21", count.most(), count.dials())
		}
	})
}

func TestConnections_EachSentOnceWhenAllAreBusy(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		var got record
		w.serve(func(w http.ResponseWriter, r *http.Request) {
			got.add(string(must(io.ReadAll(r.Body))))
			time.Sleep(20 * time.Millisecond)
			hello(w, r)
		})
		n, count := w.counted(Config{Connections: 5})
		atOnce(t, 240, func(i int) error {
			time.Sleep(time.Duration(i%40) * 10 * time.Millisecond)
			return send(n, must(http.NewRequestWithContext(t.Context(), http.MethodPost, hostURL(i%13), strings.NewReader(fmt.Sprint(i)))))
		})
		distinct := map[string]bool{}
		for _, body := range got.all() {
			distinct[body] = true
		}
		if len(got.all()) != 240 || len(distinct) != 240 || count.most() > 5 {
			t.Errorf("%d arrived, %d of them distinct, over %d connections at most", len(got.all()), len(distinct), count.most())
		}
	})
}

func TestConnections_InUseNeverClosed(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(stream)
		n, _ := w.counted(Config{Connections: 1})
		held := must(n.RoundTrip(request(t.Context(), shopURL+"stream")))
		err := send(n, request(t.Context(), hostURL(1)))
		wantText(t, err, "waiting for one of 1 connections")
		if !NotSent(err) {
			t.Error("it may have been sent")
		}
		must(io.ReadFull(held.Body, make([]byte, 5)))
		time.AfterFunc(time.Minute, func() { _ = held.Body.Close() })
		mustSend(t, n, hostURL(1))
	})
}

func TestConnections_CarelessCallersCutNoOneOff(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(func(w http.ResponseWriter, r *http.Request) {
			w.(http.Flusher).Flush()
			time.Sleep(must(time.ParseDuration(r.URL.RawQuery)))
			hello(w, r)
		})
		n, count := w.counted(Config{Connections: 3})
		atOnce(t, 24, func(caller int) error {
			random := rand.New(rand.NewPCG(1, uint64(caller)))
			for range 12 {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				req := request(ctx, fmt.Sprintf("%s?%dms", hostURL(random.IntN(6)), 100*random.IntN(3)))
				if caller%2 == 0 {
					if err := send(n, req); err != nil {
						return err
					}
					continue
				}
				// The others give up at any moment, and close no body.
				time.AfterFunc(time.Duration(random.IntN(4))*100*time.Millisecond, cancel)
				_, _ = n.RoundTrip(req)
			}
			return nil
		})
		time.Sleep(time.Second)
		n.Close()
		synctest.Wait()
		if count.most() > 3 || count.now() != 0 || n.pool.busy != 0 || len(n.pool.hosts) != 0 {
			t.Errorf("%d were open at once, and %d are now; %d are busy at %d hosts", count.most(), count.now(), n.pool.busy, len(n.pool.hosts))
		}
	})
}

func TestConnections_OneHostLeavesRoom(t *testing.T) {
	inWorld(t, "http/1.1", func(t *testing.T, w *fixture) {
		w.serve(stream)
		n, count := w.counted(Config{Connections: 16})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for range 30 {
			go func() { _ = send(n, request(ctx, shopURL+"stream")) }()
		}
		time.Sleep(time.Second)
		mustSend(t, n, hostURL(1))
		if count.most() != 15 {
			t.Errorf("%d connections, want 14 and 1", count.most())
		}
	})
}

func TestDials_OneHTTP2Host(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		w.serve(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(2 * time.Second)
			hello(w, r)
		})
		n, count := w.counted(Config{})
		atOnce(t, 1000, func(int) error { return send(n, request(t.Context(), shopURL)) })
		t.Logf("%d dials", count.dials())
		if count.dials() >= 100 {
			t.Errorf("%d dials", count.dials())
		}
	})
}

func TestDials_HTTP1HostNotSerialised(t *testing.T) {
	inWorld(t, "http/1.1", func(t *testing.T, w *fixture) {
		w.serve(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Second)
			hello(w, r)
		})
		n, _ := w.counted(Config{})
		start := time.Now()
		atOnce(t, 40, func(int) error { return send(n, request(t.Context(), shopURL)) })
		if took := time.Since(start); took > 1100*time.Millisecond {
			t.Errorf("took %v, which is more than two dials and an answer", took)
		}
	})
}

func TestDials_FirstHangsOrAllFail(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(hello)
		var dials atomic.Int32
		n := w.network(Config{DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			if dials.Add(1) == 1 {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return w.dial(ctx, network, addr)
		}})
		start := time.Now()
		atOnce(t, 20, func(int) error { return send(n, request(t.Context(), shopURL)) })
		if took := time.Since(start); took > dialPatience {
			t.Errorf("took %v", took)
		}

		refused := errors.New("refused")
		n = w.network(Config{DialContext: func(context.Context, string, string) (net.Conn, error) {
			time.Sleep(50 * time.Millisecond)
			return nil, refused
		}})
		start = time.Now()
		atOnce(t, 200, func(int) error {
			if err := send(n, request(t.Context(), shopURL)); !errors.Is(err, refused) {
				return fmt.Errorf("got %w", err)
			}
			return nil
		})
		if took := time.Since(start); took > 250*time.Millisecond {
			t.Errorf("failing took %v", took)
		}
	})
}

func TestClose_ReleasesMemory(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(hello)
		n, _ := w.counted(Config{})
		var used weak.Pointer[conn]
		trace := &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) { used = weak.Make(info.Conn.(*conn)) }}
		if err := send(n, request(httptrace.WithClientTrace(t.Context(), trace), shopURL)); err != nil {
			t.Fatal(err)
		}
		synctest.Wait()
		n.Close()
		time.Sleep(pingAfter + pingTimeout + time.Second)
		runtime.GC()
		if used.Value() != nil || n.pool.conns.Len() != 0 || len(n.pool.hosts) != 0 {
			t.Errorf("held: the connection %t, %d places, %d hosts", used.Value() != nil, n.pool.conns.Len(), len(n.pool.hosts))
		}
	})
}

// mostOpen uses a connection to each of many hosts, through the Networks in turn, and
// returns how many were open at most.
func mostOpen(t *testing.T, hosts int, networks ...*Network) int {
	count := new(connCount)
	for i := range hosts {
		n := networks[i%len(networks)]
		// Without TLS, whose handshakes would take most of the time.
		c, _, err := n.pool.wait(t.Context(), hostKey{authority: hostURL(i)}, func(ctx context.Context, c *conn) (*http.ClientConn, error) {
			count.add(1)
			end, _ := net.Pipe()
			c.Conn = &countedConn{end, sync.OnceFunc(func() { count.add(-1) })}
			plain := &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return c, nil }}
			return plain.NewClientConn(ctx, "http", "shop.example:80")
		})
		if err != nil {
			t.Fatal(err)
		}
		n.pool.release(c, true)
	}
	for _, n := range networks {
		n.Close()
	}
	return count.most()
}

func TestConnections_TenThousandHosts(t *testing.T) {
	if most := mostOpen(t, 10_000, New(Config{})); most > 4096 {
		t.Errorf("%d connections", most)
	}
}

func TestConnections_HTTP2StreamsRunOut(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		w.serve(func(w http.ResponseWriter, r *http.Request) {
			time.Sleep(time.Second)
			hello(w, r)
		})
		n, count := w.counted(Config{Connections: 1})
		start := time.Now()
		// The server takes 250 at once, and the last come when it has that many.
		atOnce(t, 260, func(i int) error {
			time.Sleep(time.Duration(i) * time.Millisecond)
			return send(n, request(t.Context(), shopURL))
		})
		if took := time.Since(start); took > 5*time.Second || count.most() > 1 {
			t.Errorf("took %v, with %d connections", took, count.most())
		}
	})
}
