package guard

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"
)

// A switchList blocks every Company, once it is set.
type switchList struct{ atomic.Bool }

func (*switchList) Refresh(context.Context) error { return nil }
func (*switchList) Expires() time.Time            { return time.Now().Add(time.Second) }
func (l *switchList) Refusal(Party) error {
	if l.Load() {
		return ErrBlocked
	}
	return nil
}

func TestBlock_WhileDialing(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		w.serve(func(http.ResponseWriter, *http.Request) { t.Error("a request arrived") })
		list := new(switchList)
		n := w.network(Config{Blocklist: list, DialContext: func(ctx context.Context, network, addr string) (net.Conn, error) {
			list.Store(true)
			time.Sleep(5 * time.Second)
			return w.dial(ctx, network, addr)
		}})
		err := send(n, must(http.NewRequestWithContext(t.Context(), http.MethodPost, shopURL, nil)))
		if !errors.Is(err, ErrBlocked) || !NotSent(err) {
			t.Error(err)
		}
		time.Sleep(5 * time.Second)
	})
}

func TestBlock_AnswerToWrite(t *testing.T) {
	for name, c := range map[string]struct {
		contentType string
		needed      bool
		lasts       time.Duration
	}{
		"plain":         {"application/json", false, answerGrace + time.Second},
		"stream":        {"text/event-stream", false, time.Second},
		"needed stream": {"text/event-stream", true, answerGrace + time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			overBothProtocols(t, func(t *testing.T, w *fixture) {
				list := new(switchList)
				w.serve(func(w http.ResponseWriter, r *http.Request) {
					list.Store(true)
					w.Header().Set("Content-Type", c.contentType)
					stream(w, r)
				})
				ctx, start := t.Context(), time.Now()
				if c.needed {
					ctx = NeedAnswer(ctx)
				}
				err := send(w.network(Config{Blocklist: list}), must(http.NewRequestWithContext(ctx, http.MethodPost, shopURL+"stream", nil)))
				if !errors.Is(err, ErrBlocked) || time.Since(start) != c.lasts {
					t.Errorf("after %v: %v", time.Since(start), err)
				}
			})
		})
	}
}

func TestBlock_UpgradedConnection(t *testing.T) {
	inWorld(t, "http/1.1", func(t *testing.T, w *fixture) {
		w.serve(func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := w.(http.Hijacker).Hijack()
			defer func() { _ = conn.Close() }()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			_, _ = io.Copy(io.Discard, conn)
		})
		list := new(switchList)
		req := request(t.Context(), shopURL)
		req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
		socket := must(w.network(Config{Blocklist: list}).RoundTrip(req)).Body.(io.ReadWriteCloser)
		time.Sleep(5 * time.Second)
		must(io.WriteString(socket, "before"))
		list.Store(true)
		if _, err := io.ReadAll(socket); !errors.Is(err, ErrBlocked) {
			t.Error(err)
		}
		if _, err := io.WriteString(socket, "after"); err == nil {
			t.Error("it can still be written to")
		}
	})
}
