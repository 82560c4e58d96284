package descriptions

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/guard"
)

// A slowEnd is the end of a text, which takes a second to come.
type slowEnd struct{ reached *atomic.Int32 }

func (e slowEnd) Read([]byte) (int, error) {
	e.reached.Add(1)
	time.Sleep(time.Second)
	return 0, io.EOF
}

func TestDownloads_ManyLongOnesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const short = `{"openapi":"3.1.0","paths":{}}`
		long := short + strings.Repeat(" ", 1<<20)
		var whole atomic.Int32
		c := &Cache{Room: 4 << 20, HTTPClient: &http.Client{Transport: guard.RoundTripFunc(func(r *http.Request) (*http.Response, error) {
			body := io.MultiReader(strings.NewReader(long), slowEnd{&whole})
			if r.URL.String() == address {
				body = strings.NewReader(short)
			}
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(body), Request: r}, nil
		})}}
		var callers sync.WaitGroup
		for i := range 12 {
			callers.Go(func() {
				if _, err := c.Get(t.Context(), strconv.Itoa(i), "https://shop.example/long"); err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		start := time.Now()
		get(t, c)
		if held, waited := whole.Load(), time.Since(start); held > 3 || waited > 0 {
			t.Errorf("%d MiB wait to be parsed, and a short text has waited %v", held, waited)
		}
		callers.Wait()
	})
}
