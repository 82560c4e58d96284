package guard

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"golang.org/x/net/http2"
)

// serveBodies records the body of each request.
func (w *fixture) serveBodies() *record {
	var bodies record
	w.serve(func(w http.ResponseWriter, r *http.Request) {
		bodies.add(string(must(io.ReadAll(r.Body))))
		hello(w, r)
	})
	return &bodies
}

func post(ctx context.Context, body io.Reader) *http.Request {
	return must(http.NewRequestWithContext(ctx, http.MethodPost, shopURL, body))
}

// closingFirstConn closes the first connection that a request gets, before it can be written to.
func closingFirstConn(ctx context.Context) context.Context {
	var once sync.Once
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		once.Do(func() { _ = info.Conn.Close() })
		synctest.Wait()
	}})
}

func TestPool_ClosedAsItIsTaken(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		bodies := w.serveBodies()
		n := w.network(Config{})
		mustSend(t, n, shopURL)
		if err := send(n, post(closingFirstConn(t.Context()), strings.NewReader("pay"))); err != nil {
			t.Error(err)
		}
		once := &watchedBody{Reader: strings.NewReader("cannot be read again")}
		if err := send(n, post(closingFirstConn(t.Context()), once)); !NotSent(err) || Permanent(err) || !once.closed {
			t.Errorf("got %v; the body is closed: %t", err, once.closed)
		}
		bodies.want(t, "", "pay")
	})
}

func TestPool_ClosedWhenFreshIsNotDialedAgain(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		bodies := w.serveBodies()
		if err := send(w.network(Config{}), request(closingFirstConn(t.Context()), shopURL)); !NotSent(err) || Permanent(err) {
			t.Errorf("got %v", err)
		}
		w.dialed.want(t, publicV4+":443")
		bodies.want(t)
	})
}

func TestPool_ServerThatClosesEachConnection(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body) // or the server lingers before it closes
			w.Header().Set("Connection", "close")
			hello(w, r)
		})
		n := w.network(Config{Connections: 1})
		for range 20 {
			if err := send(n, post(t.Context(), io.NopCloser(strings.NewReader("pay")))); err != nil {
				t.Fatal(err)
			}
			if w.protocol == "h2" {
				synctest.Wait() // for the GOAWAY, which can come after the answer
			}
		}
	})
}

func TestPool_EveryConnectionGoesAwayAtOnce(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		serveRaw(w.tlsListener(), func(conn net.Conn) {
			framer := http2.NewFramer(conn, conn)
			_ = framer.WriteSettings()
			_ = framer.WriteGoAway(0, http2.ErrCodeNo, nil)
			_, _ = io.Copy(io.Discard, conn)
		})
		n, count := w.counted(Config{})
		atOnce(t, 20, func(int) error {
			if send(n, request(t.Context(), shopURL)) == nil {
				return io.EOF
			}
			return nil
		})
		synctest.Wait()
		if count.dials() > 20 || count.now() != 0 {
			t.Errorf("%d dials for 20 requests, and %d connections left", count.dials(), count.now())
		}
	})
}

func TestPool_FewStreams(t *testing.T) {
	for _, streams := range []int{1, 3} {
		inWorld(t, "h2", func(t *testing.T, w *fixture) {
			w.streams = streams
			w.serve(stream)
			n := w.network(Config{})
			// The streams stay open, and so no request may wait for one.
			for range 10 {
				resp, err := n.RoundTrip(request(t.Context(), shopURL+"stream"))
				if err != nil {
					t.Fatal(err)
				}
				defer resp.Body.Close()
			}
			if got, want := len(w.dialed.all()), (10+streams-1)/streams; got != want {
				t.Errorf("%d dials, want %d", got, want)
			}
		})
	}
}

func TestPool_ManyAtOnceBeforeTheLimitOnStreamsIsKnown(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		w.streams = 2
		w.serve(hello)
		n, _ := w.counted(Config{})
		start := time.Now()
		// The server refuses those that arrive too soon.
		atOnce(t, 100, func(int) error {
			err := send(n, request(t.Context(), shopURL))
			if err == nil || NotSent(err) && !Permanent(err) || strings.Contains(err.Error(), "stream error") {
				return nil
			}
			return err
		})
		if took := time.Since(start); took > 5*time.Second {
			t.Errorf("took %v", took)
		}
	})
}

func TestPool_IdleConnectionsExpire(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(hello)
		n, count := w.counted(Config{})
		for range 3 {
			mustSend(t, n, shopURL)
			time.Sleep(idleTimeout - time.Second)
		}
		before := count.now()
		time.Sleep(2 * time.Second)
		if before != 1 || count.now() != 0 || count.dials() != 1 {
			t.Errorf("%d open before the time and %d after, from %d dials", before, count.now(), count.dials())
		}
	})
}

func TestPool_ConnectionFromBeforeASleepIsNotUsed(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(hello)
		n, count := w.counted(Config{})
		mustSend(t, n, shopURL)
		synctest.Wait() // for its stream to end
		n.pool.mu.Lock()
		n.pool.conns.Front().Value.(*conn).lastUsed = time.Now().Add(-time.Hour)
		n.pool.mu.Unlock()
		mustSend(t, n, shopURL)
		if count.dials() != 2 || count.now() != 1 {
			t.Errorf("%d dials, %d open", count.dials(), count.now())
		}
	})
}

func TestPool_LongStreamOutlastsTheIdleTime(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(func(w http.ResponseWriter, r *http.Request) {
			w.(http.Flusher).Flush()
			time.Sleep(3 * idleTimeout)
			hello(w, r)
		})
		mustSend(t, w.network(Config{}), shopURL)
	})
}

func TestPool_BodyThatIsNeverClosedHoldsNoEndedStream(t *testing.T) {
	for name, path := range map[string]string{"empty": "empty", "short": "", "cancelled": "stream"} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, "h2", func(t *testing.T, w *fixture) {
				w.streams = 3
				w.serve(func(w http.ResponseWriter, r *http.Request) {
					if r.URL.Path != "/empty" {
						stream(w, r)
					}
				})
				n, count := w.counted(Config{Connections: 1})
				for range 20 {
					ctx, cancel := context.WithCancel(t.Context())
					defer cancel()
					must(n.RoundTrip(request(ctx, shopURL+path)))
					if name == "cancelled" {
						cancel()
					}
					synctest.Wait()
				}
				n.Close()
				if count.now() != 0 || count.dials() != 1 {
					t.Errorf("%d connections are open, from %d dials", count.now(), count.dials())
				}
			})
		})
	}
}

func TestPool_BodyOutlastsItsConnectionOnceItHasArrived(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		w.serve(hello)
		n := w.network(Config{Connections: 1})
		resp := must(n.RoundTrip(request(t.Context(), shopURL)))
		defer resp.Body.Close()
		mustSend(t, n, hostURL(1))
		if body, err := io.ReadAll(resp.Body); string(body) != "hello" || err != nil {
			t.Errorf("got %q, %v", body, err)
		}
	})
}

// Until the server has seen its reset, a stream that was given up still takes room.
func TestPool_FullByAResetIsKept(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		w.streams = 1
		w.serve(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/silent" {
				<-r.Context().Done()
			}
		})
		n, count := w.counted(Config{Connections: 2})
		for range 20 {
			mustSend(t, n, shopURL)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_ = send(n, request(ctx, shopURL+"silent"))
			cancel()
		}
		if count.dials() > 2 {
			t.Errorf("%d dials", count.dials())
		}
	})
}

// A net.Pipe has no buffer, so TLS blocks while it closes one whose other end is writing.
func TestPool_ClosingABodyDoesNotWaitForTheSocket(t *testing.T) {
	inWorld(t, "http/1.1", func(t *testing.T, w *fixture) {
		n := w.network(Config{DialContext: func(context.Context, string, string) (net.Conn, error) {
			client, server := net.Pipe()
			go func() {
				defer func() { _ = server.Close() }()
				secure := tls.Server(server, &tls.Config{Certificates: []tls.Certificate{certificate}})
				_, _ = secure.Read(make([]byte, 1<<10))
				fmt.Fprint(secure, "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n")
				time.Sleep(time.Minute)
			}()
			return client, nil
		}})
		start := time.Now()
		_ = must(n.RoundTrip(request(t.Context(), shopURL))).Body.Close()
		if time.Since(start) != 0 {
			t.Errorf("took %v", time.Since(start))
		}
		time.Sleep(time.Minute)
	})
}

func TestPool_BusyHostKeepsNoOtherWaiting(t *testing.T) {
	inWorld(t, "http/1.1", func(t *testing.T, w *fixture) {
		w.serve(func(http.ResponseWriter, *http.Request) { time.Sleep(time.Second) })
		n := w.network(Config{Connections: 1})
		var busy sync.WaitGroup
		for range 60 {
			busy.Go(func() { _ = send(n, request(t.Context(), shopURL)) })
		}
		synctest.Wait()
		start := time.Now()
		mustSend(t, n, hostURL(1))
		if took := time.Since(start); took > 3*time.Second {
			t.Errorf("took %v", took)
		}
		busy.Wait()
	})
}

func TestPool_TakingTurnsCostsFewDials(t *testing.T) {
	inWorld(t, "http/1.1", func(t *testing.T, w *fixture) {
		w.serve(func(http.ResponseWriter, *http.Request) { time.Sleep(50 * time.Millisecond) })
		n, count := w.counted(Config{Connections: 2})
		atOnce(t, 400, func(i int) error { return send(n, request(t.Context(), hostURL(i%4))) })
		if count.dials() > 40 {
			t.Errorf("%d dials for 400 requests", count.dials())
		}
	})
}

func TestPool_UpgradeGoesOverHTTP1(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		var protocols record
		w.serve(func(_ http.ResponseWriter, r *http.Request) { protocols.add(r.Proto) })
		n := w.network(Config{})
		mustSend(t, n, shopURL)
		req := request(t.Context(), shopURL)
		req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
		if err := send(n, req); err != nil {
			t.Error(err)
		}
		mustSend(t, n, shopURL)
		protocols.want(t, "HTTP/2.0", "HTTP/1.1", "HTTP/2.0")
	})
}

func TestPool_RequestForAProxyTakesNoDirectConnection(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		bodies := w.serveBodies()
		n := w.network(Config{Proxy: func(req *http.Request) (*url.URL, error) {
			if req.Method == http.MethodPost {
				return url.Parse("http://127.0.0.1:3128")
			}
			return nil, nil
		}})
		mustSend(t, n, shopURL)
		// The fixture's dialer leads to the server, which is no proxy.
		if err := send(n, post(t.Context(), strings.NewReader("pay"))); !NotSent(err) {
			t.Errorf("got %v", err)
		}
		w.dialed.want(t, publicV4+":443", "127.0.0.1:3128")
		bodies.want(t, "")
	})
}

func TestPool_CloseEndsADialThatNoOneWaitsFor(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		var dialing atomic.Bool
		n := w.network(Config{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			dialing.Store(true)
			defer dialing.Store(false)
			<-ctx.Done()
			return nil, ctx.Err()
		}})
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := send(n, request(ctx, shopURL))
		synctest.Wait()
		outlasted := dialing.Load()
		n.Close()
		synctest.Wait()
		if !NotSent(err) || !outlasted || dialing.Load() {
			t.Errorf("got %v; dialing before Close %t, and after %t", err, outlasted, dialing.Load())
		}
	})
}

func TestPool_ConnectionKeepsNothingOfItsRequests(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(hello)
		n, count := w.counted(Config{})
		var values []weak.Pointer[[64]byte]
		for range 2 {
			value := new([64]byte)
			values = append(values, weak.Make(value))
			if err := send(n, request(context.WithValue(t.Context(), n, value), shopURL)); err != nil {
				t.Fatal(err)
			}
		}
		synctest.Wait()
		runtime.GC()
		for i, value := range values {
			if value.Value() != nil || count.now() != 1 {
				t.Errorf("the context of request %d is kept, or not its connection: %d are open", i, count.now())
			}
		}
	})
}

type measuredConn struct {
	net.Conn
	written *atomic.Int64
}

func (c measuredConn) Write(p []byte) (int, error) {
	c.written.Add(int64(len(p)))
	return c.Conn.Write(p)
}

func TestHTTP2_SignaturesLeaveOtherHeadersInTheTable(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		w.serve(hello)
		var written atomic.Int64
		n := w.network(Config{DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := w.dial(ctx, network, addr)
			return measuredConn{conn, &written}, err
		}})
		sizes := map[int64]int{}
		for i := range 20 {
			req := request(t.Context(), shopURL)
			// These characters all take five bits, so the header's size does not vary.
			req.Header.Set("Poppy-Session", fmt.Sprintf("%01500b", i))
			req.Header.Set("User-Agent", strings.Repeat("agent ", 10))
			written.Store(0)
			if err := send(n, req); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
			if i > 1 {
				sizes[written.Load()]++
			}
		}
		if len(sizes) != 1 {
			t.Errorf("some requests spelt out headers again; by size: %v", sizes)
		}
	})
}
