package guard

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// serveFaults answers requests, except that the first sight of an X-Jti beginning
// with "fail" meets the fault. It records every X-Jti.
func (w *fixture) serveFaults(fault string) *record {
	var seen record
	var failed sync.Map
	fails := func(jti string) bool {
		seen.add(jti)
		_, again := failed.LoadOrStore(jti, true)
		return strings.HasPrefix(jti, "fail") && !again
	}
	if w.protocol == "h2" {
		serveRaw(w.tlsListener(), func(conn net.Conn) { speakHTTP2(conn, fault, fails) })
		return &seen
	}
	w.serve(func(_ http.ResponseWriter, r *http.Request) {
		if fails(r.Header.Get("X-Jti")) {
			panic(http.ErrAbortHandler)
		}
	})
	return &seen
}

func speakHTTP2(conn net.Conn, fault string, fails func(jti string) bool) {
	if _, err := io.ReadFull(conn, make([]byte, len(http2.ClientPreface))); err != nil {
		return
	}
	framer := http2.NewFramer(conn, conn)
	framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	_ = framer.WriteSettings()
	for frame, err := framer.ReadFrame(); err == nil; frame, err = framer.ReadFrame() {
		headers, ok := frame.(*http2.MetaHeadersFrame)
		if !ok {
			continue
		}
		jti := ""
		for _, field := range headers.Fields {
			if field.Name == "x-jti" {
				jti = field.Value
			}
		}
		switch id := headers.StreamID; {
		case !fails(jti):
			const status200 = 0x88 // RFC 7541, Appendix A
			_ = framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: []byte{status200}, EndHeaders: true, EndStream: true})
		case fault == "GOAWAY":
			_ = framer.WriteGoAway(max(id, 2)-2, http2.ErrCodeNo, nil)
			return
		case fault == "REFUSED_STREAM":
			_ = framer.WriteRSTStream(id, http2.ErrCodeRefusedStream)
		case fault == "PROTOCOL_ERROR":
			_ = framer.WriteRSTStream(id, http2.ErrCodeProtocol)
		case fault == "hang-up":
			return
		}
	}
}

func signed(ctx context.Context, method, jti string) *http.Request {
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader("{}")
	}
	req := must(http.NewRequestWithContext(ctx, method, shopURL+"?code="+secret, body))
	req.Header.Set("X-Jti", jti)
	req.Header.Set("Idempotency-Key", "1")
	return req
}

var faults = []struct {
	protocol, name string
	resentByGo     bool
}{
	{"http/1.1", "hang-up", true},
	{"h2", "hang-up", false},
	{"h2", "GOAWAY", true},
	{"h2", "REFUSED_STREAM", true},
	{"h2", "PROTOCOL_ERROR", strings.HasPrefix(runtime.Version(), "go1.26")},
}

func TestServerNeverSeesAnAttemptTwice(t *testing.T) {
	for _, fault := range faults {
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			t.Run(fault.name+" "+method, func(t *testing.T) {
				inWorld(t, fault.protocol, func(t *testing.T, w *fixture) {
					seen := w.serveFaults(fault.name)
					n := w.network(Config{})
					mustSend(t, n, shopURL)
					err := send(n, signed(t.Context(), method, "fail"))
					wantText(t, err, "possibly processed")
					if NotSent(err) || Permanent(err) || errors.Is(err, context.Canceled) {
						t.Errorf("misjudged: %v", err)
					}
					w.dialed.want(t, publicV4+":443")
					if err := send(n, signed(t.Context(), method, "next")); err != nil {
						t.Errorf("the next request: %v", err)
					}
					seen.want(t, "", "fail", "next")
				})
			})
		}
	}
}

// This shows that the faults above are those that make net/http resend.
func TestUnguardedTransportResends(t *testing.T) {
	for _, fault := range faults {
		if !fault.resentByGo {
			continue
		}
		inWorld(t, fault.protocol, func(t *testing.T, w *fixture) {
			seen := w.serveFaults(fault.name)
			bare := w.bareTransport()
			mustSend(t, bare, shopURL)
			// With no body, whose write could fail before the GOAWAY is read.
			_ = send(bare, signed(t.Context(), http.MethodGet, "fail"))
			seen.want(t, "", "fail", "fail")
		})
	}
}

func (w *fixture) bareTransport() *http.Transport {
	bare := &http.Transport{DialContext: w.listener.DialContext, TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
	w.t.Cleanup(bare.CloseIdleConnections)
	return bare
}

func TestConcurrentFaultsCauseNoDuplicateAndNoFalseNotSent(t *testing.T) {
	for _, fault := range faults {
		inWorld(t, fault.protocol, func(t *testing.T, w *fixture) {
			seen := w.serveFaults(fault.name)
			n := w.network(Config{})
			var unsent record
			var users sync.WaitGroup
			for user := range 8 {
				users.Go(func() {
					for i := range 24 {
						jti := fmt.Sprint([]string{"ok", "cancel", "fail"}[i%3], user, "-", i)
						ctx, cancel := context.WithCancel(t.Context())
						if i%3 == 1 {
							go cancel()
						}
						if NotSent(send(n, signed(ctx, []string{http.MethodGet, http.MethodPost}[i%2], jti))) {
							unsent.add(jti)
						}
						cancel()
					}
				})
			}
			users.Wait()
			synctest.Wait()
			all := slices.Sorted(slices.Values(append(seen.all(), unsent.all()...)))
			if len(seen.all()) == 0 || len(slices.Compact(slices.Clone(all))) != len(all) {
				t.Errorf("%s: seen twice, or seen though NotSent: %q", fault.name, all)
			}
		})
	}
}

func TestCancelledInTheMiddleOfAWriteIsPossiblyProcessed(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(hello)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaderField: func(name string, _ []string) {
			if strings.EqualFold(name, "X-Jti") {
				cancel()
				for range 100 {
					runtime.Gosched() // not a sleep: the hook runs under net/http's locks
				}
			}
		}})
		if err := send(w.network(Config{}), signed(ctx, http.MethodGet, "1")); NotSent(err) || ctx.Err() == nil {
			t.Errorf("got %v", err)
		}
	})
}

// http.Client.Timeout ends a request by its Cancel, which can come before its context ends.
func TestCancelChannelInTheMiddleOfAWriteIsPossiblyProcessed(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		seen := w.serveFaults("")
		n := w.network(Config{})
		mustSend(t, n, shopURL)
		timeout := make(chan struct{})
		req := signed(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{WroteHeaderField: func(name string, _ []string) {
			if strings.EqualFold(name, "X-Jti") {
				close(timeout)
				for range 100 {
					runtime.Gosched()
				}
			}
		}}), http.MethodGet, "1")
		req.Cancel = timeout //nolint:staticcheck // as the client sets it
		err := send(n, req)
		synctest.Wait()
		if NotSent(err) || len(seen.all()) > 2 {
			t.Errorf("got %v, and the server saw %q", err, seen.all())
		}
	})
}

func TestInvalidRequestLeavesItsConnectionToOthers(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(hello)
		n := w.network(Config{})
		for range 2 {
			req := request(t.Context(), shopURL)
			req.Header.Set("X-Code", secret+"\n")
			err := send(n, req)
			wantRefusal(t, err, errInvalidRequest)
			wantText(t, err, "X-Code")
			mustSend(t, n, shopURL)
		}
		w.dialed.want(t, publicV4+":443")
	})
}

func TestCancelledBeforehandIsNotSent(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		seen := w.serveFaults("")
		n := w.network(Config{})
		mustSend(t, n, shopURL)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := send(n, signed(ctx, http.MethodGet, "1")); !NotSent(err) || Permanent(err) || !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		seen.want(t, "")
	})
}

func TestNotSentSurvivesWrappingButNotASentAttempt(t *testing.T) {
	unsent, sent := sendFailed(nil, errNotSent, io.EOF), sendFailed(nil, errPossiblyProcessed, io.EOF)
	if !NotSent(fmt.Errorf("paying: %w", unsent)) {
		t.Error("lost in wrapping")
	}
	for _, err := range []error{nil, io.EOF, sent, errors.Join(unsent, sent), sendFailed(nil, errPossiblyProcessed, unsent)} {
		if NotSent(err) {
			t.Errorf("NotSent(%v)", err)
		}
	}
}

func TestCallersTraceHooksStillRun(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(hello)
		var events record
		req := request(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			GetConn:              func(addr string) { events.add(addr) },
			GotConn:              func(httptrace.GotConnInfo) { events.add("conn") },
			WroteHeaders:         func() { events.add("headers") },
			GotFirstResponseByte: func() { events.add("answer") },
		}), shopURL)
		resp := must(w.network(Config{}).RoundTrip(req))
		defer resp.Body.Close()
		synctest.Wait()
		if got := slices.Sorted(slices.Values(events.all())); !slices.Equal(got, []string{"answer", "conn", "headers", "shop.example:443"}) {
			t.Errorf("hooks run: %q", got)
		}
		if resp.Request != req {
			t.Error("the response does not point to the caller's request")
		}
	})
}

func TestDialerMayMakeRequestsOfItsOwn(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(hello)
		inner := w.bareTransport()
		mustSend(t, w.network(Config{DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			if err := send(inner, request(ctx, "https://other.example/")); err != nil {
				return nil, err
			}
			return w.dial(ctx, network, addr)
		}}), shopURL)
	})
}

// A countingContext counts the contexts that wait on it.
type countingContext struct {
	context.Context
	done     chan struct{}
	children atomic.Int32
}

func (c *countingContext) Done() <-chan struct{} { return c.done }

func (c *countingContext) AfterFunc(func()) (stop func() bool) {
	c.children.Add(1)
	return func() bool { return c.children.Add(-1) >= 0 }
}

func TestContextIsReleasedWhenTheBodyIsClosed(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/fail" {
				panic(http.ErrAbortHandler)
			}
			_, _ = rw.Write(bytes.Repeat([]byte{'x'}, must(strconv.Atoi(r.URL.Path[1:]))))
		})
		n := w.network(Config{})
		ctx := &countingContext{Context: context.Background(), done: make(chan struct{})}
		resp := must(n.RoundTrip(request(ctx, shopURL+"100000")))
		if body := must(io.ReadAll(resp.Body)); len(body) != 100000 || ctx.children.Load() != 1 {
			t.Errorf("%d bytes, %d contexts", len(body), ctx.children.Load())
		}
		_ = resp.Body.Close()
		_, _ = send(n, request(ctx, shopURL+"0")), send(n, request(ctx, shopURL+"fail"))
		if left := ctx.children.Load(); left != 0 {
			t.Errorf("%d contexts left", left)
		}
		w.dialed.want(t, publicV4+":443")
	})
}

func TestGuardAddsFewAllocations(t *testing.T) {
	for _, protocol := range []string{"http/1.1", "h2"} {
		w := newFixture(t, protocol)
		w.serve(hello)
		req := request(t.Context(), "https://api.shop.example/")
		allocations := func(rt http.RoundTripper) float64 {
			return testing.AllocsPerRun(300, func() {
				if err := send(rt, req); err != nil {
					t.Fatal(err)
				}
			})
		}
		n := w.network(Config{VetHost: func(context.Context, string, string) error { return io.EOF }})
		added := allocations(n.For("shop.example")) - allocations(w.bareTransport())
		t.Logf("%s: %v allocations added", protocol, added)
		if added > 10 {
			t.Errorf("%s: more than 10", protocol)
		}
	}
}
