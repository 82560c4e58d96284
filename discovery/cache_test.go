package discovery_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/discovery"
)

// withCache runs a test in fake time, against a sound Company.
func withCache(t *testing.T, test func(*testing.T, *web, *discovery.Cache)) {
	synctest.Test(t, func(t *testing.T) {
		w := newShop()
		test(t, w, &discovery.Cache{Client: w.client()})
	})
}

func (w *web) slowly(url, body string) {
	w.handle(url, func(rw http.ResponseWriter, _ *http.Request) {
		time.Sleep(time.Second)
		_, _ = io.WriteString(rw, body)
	})
}

func (w *web) wantHits(t *testing.T, url string, want int) {
	t.Helper()
	if got := w.hits(url); got != want {
		t.Errorf("%d requests to %s, want %d", got, url, want)
	}
}

// together calls f from 1,000 goroutines, and requires that all get one Company.
func together(t *testing.T, f func() (*discovery.Company, error)) *discovery.Company {
	t.Helper()
	companies, errs := make([]*discovery.Company, 1000), make([]error, 1000)
	var wg sync.WaitGroup
	for i := range companies {
		wg.Go(func() { companies[i], errs[i] = f() })
	}
	wg.Wait()
	for i, c := range companies {
		if errs[i] != nil || c != companies[0] {
			t.Fatalf("caller %d got %p, %v, and the first %p", i, c, errs[i], companies[0])
		}
	}
	return companies[0]
}

func TestCacheHonoursHTTPCachingBetweenFloorAndCeiling(t *testing.T) {
	for _, tt := range []struct {
		poppy, issuer  string
		min, max, want time.Duration
	}{
		{want: time.Minute},
		{poppy: "no-store", want: time.Minute},
		{poppy: "max-age=600", want: 10 * time.Minute},
		{poppy: "max-age=600", issuer: "max-age=300", want: 5 * time.Minute},
		{poppy: "max-age=9999999", want: 24 * time.Hour},
		{poppy: "max-age=600", min: time.Hour, want: time.Hour},
		{poppy: "max-age=600", max: time.Second, want: time.Second},
	} {
		withCache(t, func(t *testing.T, w *web, cache *discovery.Cache) {
			w.serve(poppyURL, poppyJSON, "Cache-Control", tt.poppy).serve(issuerURL, issuerJSON, "Cache-Control", tt.issuer)
			cache.MinAge, cache.MaxAge = tt.min, tt.max
			first := mustDiscover(t, cache, "shop.example")
			if got := time.Until(first.ExpiresAt); got != tt.want {
				t.Errorf("%+v: expires in %v", tt, got)
			}
			time.Sleep(tt.want - time.Nanosecond)
			if mustDiscover(t, cache, "https://SHOP.example/") != first {
				t.Errorf("%+v: rediscovered early", tt)
			}
			time.Sleep(time.Nanosecond)
			if mustDiscover(t, cache, "shop.example") == first {
				t.Errorf("%+v: kept too long", tt)
			}
		})
	}
}

func TestAThousandCallersCauseOneDiscovery(t *testing.T) {
	withCache(t, func(t *testing.T, w *web, cache *discovery.Cache) {
		w.slowly(poppyURL, poppyJSON)
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		left := make(chan error, 1)
		go func() {
			_, err := cache.Discover(impatient, "shop.example")
			left <- err
		}()
		synctest.Wait()
		together(t, func() (*discovery.Company, error) { return cache.Discover(t.Context(), "shop.example") })
		w.wantHits(t, "", 3)
		if err := <-left; !errors.Is(err, context.DeadlineExceeded) || !errors.Is(err, discovery.ErrUndetermined) {
			t.Errorf("the caller that left got %v", err)
		}
	})
}

func TestTwoHostsAreNeverOneEntry(t *testing.T) {
	withCache(t, func(t *testing.T, w *web, cache *discovery.Cache) {
		w.serve("https://www.shop.example/.well-known/poppy.json", patch(poppyJSON, `{"protocol_version":"0.4","organization":{"domain":"www.shop.example"}}`))
		if bare, www := mustDiscover(t, cache, "shop.example"), mustDiscover(t, cache, "www.shop.example"); bare.Version != "1.0" || www.Version != "0.4" {
			t.Errorf("got %s and %s", bare.Version, www.Version)
		}
	})
}

func TestCacheIsBounded(t *testing.T) {
	withCache(t, func(t *testing.T, w *web, cache *discovery.Cache) {
		cache.MaxEntries = 2
		for _, host := range []string{"a", "b", "a", "c", "a", "b"} {
			w.redirect("https://"+host+".example/.well-known/poppy.json", poppyURL)
			mustDiscover(t, cache, host+".example")
		}
		w.wantHits(t, "https://a.example", 1)
		w.wantHits(t, "https://b.example", 2)
	})
}

func TestOnlyNotFoundIsRememberedAndBriefly(t *testing.T) {
	withCache(t, func(t *testing.T, w *web, cache *discovery.Cache) {
		for _, step := range []struct {
			status int
			want   error
		}{{403, discovery.ErrUndetermined}, {404, discovery.ErrNotFound}, {200, discovery.ErrNotFound}} {
			w.answer(poppyURL, step.status, poppyJSON)
			_, err := cache.Discover(t.Context(), "shop.example")
			wantOutcome(t, err, step.want)
		}
		time.Sleep(30 * time.Second)
		mustDiscover(t, cache, "shop.example")
	})
}

func TestAKnownIssuerIsDroppedOnlyByASuccessfulDiscovery(t *testing.T) {
	withCache(t, func(t *testing.T, w *web, cache *discovery.Cache) {
		known := mustDiscover(t, cache, "shop.example")
		w.answer(resourceURL, 503, "")
		time.Sleep(15 * time.Minute)
		for range 5 {
			if mustDiscover(t, cache, "shop.example") != known {
				t.Fatal("the known Company did not stand in")
			}
		}
		w.wantHits(t, resourceURL, 2)
		time.Sleep(time.Minute)
		_, err := cache.Discover(t.Context(), "shop.example")
		wantOutcome(t, err, discovery.ErrUndetermined)

		w.answer(resourceURL, 404, "")
		if c := mustDiscover(t, cache, "shop.example"); c.Issuer != nil || c.Identifier != "https://shop.example" {
			t.Errorf("the removed issuer is still %s", c.Identifier)
		}
	})
}

func TestACompanyFoundInvalidNoLongerStandsIn(t *testing.T) {
	withCache(t, func(t *testing.T, w *web, cache *discovery.Cache) {
		mustDiscover(t, cache, "shop.example")
		time.Sleep(time.Minute)
		w.serve(issuerURL, patch(issuerJSON, `{"protected_resources":[]}`))
		_, err := cache.Discover(t.Context(), "shop.example")
		wantOutcome(t, err, discovery.ErrInvalid)
		w.answer(poppyURL, 503, "")
		_, err = cache.Discover(t.Context(), "shop.example")
		wantOutcome(t, err, discovery.ErrUndetermined)
	})
}

func TestAllowAppliesToCachedResults(t *testing.T) {
	withCache(t, func(t *testing.T, w *web, cache *discovery.Cache) {
		var refused string
		cache.Client.Allow = func(domain string) error {
			if domain == refused {
				return errors.New("struck off")
			}
			return nil
		}
		w.redirect("https://a.example/.well-known/poppy.json", poppyURL)
		c := mustDiscover(t, cache, "a.example")
		for _, refused = range []string{"a.example", "shop.example"} {
			_, err := cache.Discover(t.Context(), "a.example")
			wantOutcome(t, err, discovery.ErrNotAllowed)
		}
		_, err := cache.Refresh(t.Context(), c)
		wantOutcome(t, err, discovery.ErrNotAllowed)
		w.wantHits(t, poppyURL, 1)
	})
}

func TestRefreshBypassesEveryCacheOnce(t *testing.T) {
	withCache(t, func(t *testing.T, w *web, cache *discovery.Cache) {
		w.serve(poppyURL, patch(poppyJSON, `{"protocol_version":"0.4"}`), "Cache-Control", "max-age=3600")
		stale := mustDiscover(t, cache, "shop.example")
		w.slowly(poppyURL, poppyJSON)
		fresh := together(t, func() (*discovery.Company, error) { return cache.Refresh(t.Context(), stale) })
		if fresh.Version != "1.0" || mustDiscover(t, cache, "shop.example") != fresh {
			t.Errorf("refreshed to %s", fresh.Version)
		}
		w.wantHits(t, "", 6)
		for i, r := range w.requests {
			if bypassed := r.Header.Get("Cache-Control") == "no-cache"; bypassed != (i >= 3) {
				t.Errorf("request %d has %v", i, r.Header)
			}
		}
	})
}

func TestRefreshCannotCauseAStorm(t *testing.T) {
	for status, want := range map[int]error{200: nil, 404: discovery.ErrNotFound, 503: discovery.ErrUndetermined} {
		withCache(t, func(t *testing.T, w *web, cache *discovery.Cache) {
			company := mustDiscover(t, cache, "shop.example")
			w.answer(poppyURL, status, poppyJSON)
			for range 300 {
				next, err := cache.Refresh(t.Context(), company)
				wantOutcome(t, err, want)
				if err == nil {
					company = next
				}
				time.Sleep(100 * time.Millisecond)
			}
			w.wantHits(t, poppyURL, 1+3)
		})
	}
}

func TestRefreshStaysWithTheCompanyWhenARedirectMoves(t *testing.T) {
	withCache(t, func(t *testing.T, w *web, cache *discovery.Cache) {
		const alias = "https://a.example/.well-known/poppy.json"
		w.redirect(alias, poppyURL)
		stale := mustDiscover(t, cache, "a.example")
		w.serve(alias, strings.ReplaceAll(poppyJSON, "shop.example", "a.example"))
		if c, err := cache.Refresh(t.Context(), stale); err != nil || c.Domain != "shop.example" || c == stale {
			t.Errorf("got %+v, %v", c, err)
		}
	})
}

func TestResourceNamesOnlyAServiceThatAsksForItsOwnToken(t *testing.T) {
	const api, metadata = "https://api.shop.example/v1", "https://api.shop.example/.well-known/oauth-protected-resource/v1"
	about := func(resource string) string { return fmt.Sprintf(`{"resource":%q}`, resource) }
	for _, tt := range []struct {
		service, url string
		status       int
		body         string
		own          bool
		requests     int
	}{
		{api, metadata, 200, about(api), true, 1},
		{api + "/", metadata + "/", 200, about(api + "/"), true, 1},
		{"https://api.shop.example/", strings.TrimSuffix(metadata, "/v1"), 200, about("https://api.shop.example/"), true, 1},
		{api, metadata, 200, about(api + "/"), false, 1},
		{api, metadata, 200, about("https://shop.example"), false, 1},
		{api, metadata, 200, "<html>", false, 1},
		{api, metadata, 404, "", false, 1},
		{api, metadata, 403, "", false, 1},
		{"https://shop.example", resourceURL, 200, resourceJSON, false, 0},
		{"https://mcp.shop.example/v1", metadata, 404, "", true, 0},
	} {
		withCache(t, func(t *testing.T, w *web, cache *discovery.Cache) {
			company := mustDiscover(t, cache, "shop.example")
			w.answer(tt.url, tt.status, tt.body)
			for range 2 {
				if got, err := cache.Resource(t.Context(), company, tt.service); err != nil || (got == tt.service) != tt.own || (got == "") == tt.own {
					t.Errorf("%+v: got %q, %v", tt, got, err)
				}
			}
			w.wantHits(t, "", 3+tt.requests)
		})
	}

	withCache(t, func(t *testing.T, w *web, cache *discovery.Cache) {
		company := mustDiscover(t, cache, "shop.example")
		want := func(resource string, wantErr error) {
			t.Helper()
			got, err := cache.Resource(t.Context(), company, api)
			wantOutcome(t, err, wantErr)
			if got != resource {
				t.Errorf("got %q, want %q", got, resource)
			}
		}
		w.answer(metadata, 503, "")
		want("", discovery.ErrUndetermined)
		w.answer(metadata, 404, "")
		want("", nil)
		w.serve(metadata, about(api))
		want("", nil)
		cache.ForgetResource(company, api)
		want(api, nil)
		if last := w.requests[len(w.requests)-1]; last.Header.Get("Cache-Control") != "no-cache" {
			t.Errorf("after forgetting, the request has %v", last.Header)
		}
		w.answer(metadata, 503, "")
		time.Sleep(time.Minute)
		want(api, nil)
	})
}

func TestAWarmResourceAllocatesNothing(t *testing.T) {
	cache := &discovery.Cache{Client: newShop().client()}
	company, ctx := mustDiscover(t, cache, "shop.example"), t.Context()
	if n := testing.AllocsPerRun(100, func() { _, _ = cache.Resource(ctx, company, "https://api.shop.example/v1") }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
