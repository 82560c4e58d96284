package descriptions

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
)

const address = "https://shop.example/openapi.yaml"

// A host answers every request from memory, after a second.
type host struct {
	status  int
	body    string
	wait    string // Retry-After
	fetches atomic.Int32
}

func (h *host) RoundTrip(r *http.Request) (*http.Response, error) {
	h.fetches.Add(1)
	time.Sleep(time.Second)
	resp := &http.Response{StatusCode: h.status, Header: http.Header{"Retry-After": {h.wait}}, Body: io.NopCloser(strings.NewReader(h.body)), Request: r}
	if r.URL.Path == "/moved" {
		resp.StatusCode = http.StatusFound
		resp.Header.Set("Location", "https://cdn.example/v2/openapi.yaml")
	}
	return resp, nil
}

func setup() (*host, *Cache) {
	h := &host{status: http.StatusOK, body: "openapi: 3.1.0\nservers: [{url: .}]\npaths: {/a: {get: {}}}"}
	return h, &Cache{HTTPClient: &http.Client{Transport: h}}
}

func get(t *testing.T, c *Cache) *Description {
	t.Helper()
	d, err := c.Get(t.Context(), "shop.example", address)
	if err != nil {
		t.Error(err)
	}
	return d
}

func TestCallersShareOneFetchAndOneDerivation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, c := setup()
		var builds atomic.Int32
		var callers sync.WaitGroup
		for range 100 {
			callers.Go(func() {
				if n, err := Derive(t.Context(), get(t, c), func(Text) (*int32, error) { return new(builds.Add(1)), nil }); err != nil || *n != 1 {
					t.Errorf("derived %d times, %v", builds.Load(), err)
				}
			})
		}
		callers.Wait()
		if h.fetches.Load() != 1 {
			t.Errorf("%d fetches", h.fetches.Load())
		}
	})
}

func TestAnUnchangedDescriptionKeepsItsPointer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, c := setup()
		first := get(t, c)
		time.Sleep(time.Hour)
		if get(t, c) != first || h.fetches.Load() != 2 {
			t.Errorf("a new pointer, or %d fetches", h.fetches.Load())
		}
		h.body += "\ninfo: {}"
		time.Sleep(time.Hour)
		if get(t, c) == first {
			t.Error("a change went unseen")
		}
	})
}

func TestAStaleDescriptionStandsInForADayAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, c := setup()
		first := get(t, c)
		h.status, h.wait = http.StatusServiceUnavailable, "86400"
		for range 2 {
			time.Sleep(10 * time.Hour)
			if get(t, c) != first {
				t.Error("the stale description was not served")
			}
		}
		time.Sleep(10 * time.Hour)
		if _, err := c.Get(t.Context(), "shop.example", address); err == nil || !strings.Contains(err.Error(), "503") {
			t.Errorf("got %v", err)
		}
	})
}

func TestAFailureIsRememberedBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, c := setup()
		good := h.body
		h.body = "<html>"
		for range 3 {
			if _, err := c.Get(t.Context(), "shop.example", address); err == nil || !strings.Contains(err.Error(), "HTML") {
				t.Errorf("got %v", err)
			}
		}
		h.body = good
		time.Sleep(failureAge + time.Second)
		get(t, c)
		if h.fetches.Load() != 2 {
			t.Errorf("%d fetches", h.fetches.Load())
		}
	})
}

func TestRelativeServersFollowARedirect(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, c := setup()
		d, err := c.Get(t.Context(), "shop.example", "https://shop.example/moved")
		if err != nil {
			t.Fatal(err)
		}
		u, _ := d.URL.Parse("a")
		if route, _ := d.Routes.Match(http.MethodGet, u); route.Server != "https://cdn.example/v2/" {
			t.Errorf("the server is %q", route.Server)
		}
	})
}

func TestADescriptionOverTheLimitIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, c := setup()
		c.MaxBytes = 10
		if _, err := c.Get(t.Context(), "shop.example", address); !errors.Is(err, bounded.ErrTooLarge) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAWarmGetDoesNotAllocate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, c := setup()
		get(t, c)
		if n := testing.AllocsPerRun(20, func() { _, _ = c.Get(t.Context(), "shop.example", address) }); n > 0 {
			t.Errorf("%v allocations", n)
		}
	})
}
