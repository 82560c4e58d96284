package guard

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
)

// getter serves handler, and returns a Get for a path at shop.example.
func (w *fixture) getter(handler http.HandlerFunc) func(path string, opts GetOptions) (*Document, error) {
	w.serve(handler)
	c := &http.Client{Transport: w.network(Config{})}
	return func(path string, opts GetOptions) (*Document, error) {
		return Get(w.t.Context(), c, shopURL+path+"?key="+secret, opts)
	}
}

func redirect(w http.ResponseWriter, status int, to string) {
	w.Header().Set("Location", to)
	w.WriteHeader(status)
}

func TestGetFollowsRedirectsAcrossHosts(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		var seen record
		get := w.getter(func(rw http.ResponseWriter, r *http.Request) {
			seen.add(fmt.Sprint(r.Host, r.URL.Path, r.Header["Accept"], r.Header["Cache-Control"], r.Header["Cookie"], r.Header["Referer"]))
			rw.Header().Set("Set-Cookie", "id=1")
			switch r.URL.Path {
			case "/a":
				redirect(rw, http.StatusMovedPermanently, "https://other.example/x/b")
			case "/x/b":
				redirect(rw, http.StatusPermanentRedirect, "../c")
			default:
				hello(rw, r)
			}
		})
		doc := must(get("a", GetOptions{Accept: "text/plain", Fresh: true, MaxRedirects: 2, MaxBytes: 5}))
		if doc.URL.String() != "https://other.example/c" || doc.Status != http.StatusOK || string(doc.Body) != "hello" {
			t.Errorf("got %+v", doc)
		}
		const headers = "[text/plain] [no-cache] [] []"
		seen.want(t, "shop.example/a"+headers, "other.example/x/b"+headers, "other.example/c"+headers)
	})
}

func TestGetRefusesABadRedirectBeforeContactingIt(t *testing.T) {
	for target, want := range map[string]error{
		"http://other.example/?key=" + secret:         ErrNotHTTPS,
		"https://alice:" + secret + "@other.example/": ErrNotHTTPS,
		"https://other.example/%zz?key=" + secret:     ErrNotHTTPS,
		"https://127.0.0.1/?key=" + secret:            ErrAddressRefused,
	} {
		inWorld(t, "h2", func(t *testing.T, w *fixture) {
			get := w.getter(func(rw http.ResponseWriter, _ *http.Request) { redirect(rw, http.StatusFound, target) })
			_, err := get("", GetOptions{What: "poppy.json"})
			wantText(t, err, `fetching poppy.json from "https://shop.example/"`)
			if !errors.Is(err, want) {
				t.Errorf("%s: %v", target, err)
			}
			w.dialed.want(t, publicV4+":443")
		})
	}
}

func TestGetEndsARedirectLoop(t *testing.T) {
	inWorld(t, "h2", func(t *testing.T, w *fixture) {
		var seen record
		get := w.getter(func(rw http.ResponseWriter, _ *http.Request) {
			seen.add("")
			redirect(rw, http.StatusSeeOther, "/")
		})
		_, err := get("", GetOptions{})
		wantText(t, err, "the limit is 10")
		if !errors.Is(err, ErrTooManyRedirects) || len(seen.all()) != 11 {
			t.Errorf("after %d requests: %v", len(seen.all()), err)
		}
		if doc := must(get("", GetOptions{MaxRedirects: -1})); doc.Status != http.StatusSeeOther || len(seen.all()) != 12 {
			t.Errorf("told to follow none, got %+v", doc)
		}
	})
}

func TestGetReturnsOtherStatusesWithoutReadingTheirBodies(t *testing.T) {
	for _, status := range []int{http.StatusFound, http.StatusNotFound, http.StatusBadGateway} {
		overBothProtocols(t, func(t *testing.T, w *fixture) {
			get := w.getter(func(rw http.ResponseWriter, r *http.Request) {
				rw.WriteHeader(status)
				rw.(http.Flusher).Flush()
				<-r.Context().Done()
			})
			if doc, err := get("", GetOptions{}); err != nil || doc.Status != status || doc.Body != nil {
				t.Errorf("got %+v, %v", doc, err)
			}
		})
	}
}

func TestGetEndsAtTheSizeLimit(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		get := w.getter(func(rw http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/declared":
				rw.Header().Set("Content-Length", "2000000")
				rw.(http.Flusher).Flush()
				<-r.Context().Done()
			case "/compressed":
				rw.Header().Set("Content-Encoding", "gzip")
				zip := gzip.NewWriter(rw)
				defer func() { _ = zip.Close() }()
				_, _ = zip.Write(make([]byte, 4<<20))
			default:
				for chunk := make([]byte, 32<<10); r.Context().Err() == nil; {
					_, _ = rw.Write(chunk)
				}
			}
		})
		for _, path := range []string{"declared", "compressed", "endless"} {
			_, err := get(path, GetOptions{})
			wantText(t, err, "size limit of 1 MiB")
			if !errors.Is(err, bounded.ErrTooLarge) {
				t.Errorf("%s: %v", path, err)
			}
		}
	})
}

func TestGetEndsAtTheTimeLimit(t *testing.T) {
	overBothProtocols(t, func(t *testing.T, w *fixture) {
		get := w.getter(func(rw http.ResponseWriter, r *http.Request) {
			for {
				select {
				case <-r.Context().Done():
					return
				case <-time.After(3 * time.Second):
				}
				if r.URL.Path == "/hops" {
					redirect(rw, http.StatusFound, "/hops")
					return
				}
				fmt.Fprint(rw, " ")
				rw.(http.Flusher).Flush()
			}
		})
		for _, path := range []string{"dripping", "hops"} {
			start := time.Now()
			_, err := get(path, GetOptions{})
			wantText(t, err, "time limit of 10s")
			if !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 10*time.Second {
				t.Errorf("%s, after %v: %v", path, time.Since(start), err)
			}
		}
	})
}

func TestWithoutURLKeepsWhatWrapsAnotherRequestsError(t *testing.T) {
	signer := &url.Error{Op: "Post", URL: "https://kms.example/?key=" + secret, Err: MarkNotSent(errors.New("down"))}
	for want, between := range map[string]error{
		"possibly processed, then down": fmt.Errorf("%w, then %w", errPossiblyProcessed, signer),
		"down":                          &sendError{"shortened: " + signer.URL, errPossiblyProcessed, signer},
	} {
		err := WithoutURL(&url.Error{Op: "Post", URL: shopURL + "?key=" + secret, Err: between})
		if err.Error() != want || NotSent(err) {
			t.Errorf("got %q, not sent: %v", err, NotSent(err))
		}
	}
}
