package guard

import (
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestEachSilentAttemptGetsItsOwnTimeAndAStreamIsLeftAlone(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		const limit = 5 * time.Second
		w.serve(func(rw http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery == "" {
				<-r.Context().Done()
				return
			}
			_ = http.NewResponseController(rw).Flush()
			time.Sleep(3 * limit)
			_, _ = io.WriteString(rw, "late")
		})
		network := w.network(Config{ResponseHeaderTimeout: limit})
		stream, err := network.RoundTrip(request(t.Context(), shopURL+"?stream"))
		if err != nil {
			t.Fatal(err)
		}
		defer stream.Body.Close()

		var callers sync.WaitGroup
		for _, delay := range []time.Duration{0, time.Second, 4 * time.Second, limit, 7 * time.Second, 4 * limit} {
			callers.Go(func() {
				time.Sleep(delay)
				start := time.Now()
				if err := send(network, request(t.Context(), shopURL)); !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(start) != limit {
					t.Errorf("sent after %v, it ended after %v: %v", delay, time.Since(start), err)
				}
			})
		}
		if body, err := io.ReadAll(stream.Body); string(body) != "late" {
			t.Errorf("the stream gave %q, %v", body, err)
		}
		callers.Wait()
		synctest.Wait()
		if n := len(network.headerTimer.deadlines); n != 0 {
			t.Errorf("%d attempts are still watched", n)
		}
	})
}
