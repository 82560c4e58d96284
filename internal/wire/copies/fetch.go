package copies

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/internal/wire/guard"
)

// keptHeaders are those that say where a document is, how long it is fresh and how to revalidate it.
var keptHeaders = []string{"Age", "Cache-Control", "Content-Type", "Date", "Etag", "Expires", "Last-Modified", "Location", "Vary"}

var errNoCopy = errors.New("there is no copy of it")

// A Set is the answers, redirects included, that were read together. It is read-only.
type Set struct {
	Fetched time.Time
	Answers []Answer
}

// An Answer is the response to one GET.
type Answer struct {
	URL    string      `json:"url"`
	Status int         `json:"status"`
	Header http.Header `json:"header"`
	Body   []byte      `json:"-"`
}

func (s *Set) find(url string) *Answer {
	for i := 0; s != nil && i < len(s.Answers); i++ {
		if s.Answers[i].URL == url {
			return &s.Answers[i]
		}
	}
	return nil
}

func (a *Answer) response(req *http.Request) *http.Response {
	return &http.Response{
		StatusCode: a.Status, Header: a.Header.Clone(), Request: req,
		Body: io.NopCloser(bytes.NewReader(a.Body)), ContentLength: int64(len(a.Body)),
	}
}

// A Fetch gets the documents of one Set, on one goroutine. The zero value is ready.
type Fetch struct {
	// Earlier, if set, gives the validators, and the bodies that have not changed.
	Earlier *Set
	// Answers are those so far.
	Answers []Answer

	host     string // of the last request
	playback *Source
}

// Playback returns a Fetch that sends nothing, and answers from set.
func (s *Source) Playback(set *Set) *Fetch { return &Fetch{Earlier: set, playback: s} }

// Get is [guard.Get]. Ahead of need, it follows no redirect to another host. That may be
// a Company that is not allowed, which only the redirects of poppy.json can tell (§3).
func (f *Fetch) Get(ctx context.Context, c *http.Client, url string, opts guard.GetOptions) (*guard.Document, error) {
	ahead := IsAhead(ctx) && f.playback == nil
	ctx = context.WithValue(ctx, aheadKey{}, false) // The application's hooks may make calls of their own with it.
	client := guard.Client(c)
	next := client.Transport
	client.Transport = guard.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		host := guard.Authority(req.URL)
		if ahead && f.host != "" && host != f.host {
			return nil, ErrNotAhead
		}
		f.host = host
		resp, err := f.roundTrip(next, req)
		if err == nil {
			f.record(req, resp)
		}
		return resp, err
	})
	doc, err := guard.Get(ctx, client, url, opts)
	if err == nil {
		f.Answers[len(f.Answers)-1].Body = doc.Body
	}
	return doc, err
}

func (f *Fetch) roundTrip(next http.RoundTripper, req *http.Request) (*http.Response, error) {
	earlier := f.Earlier.find(req.URL.String())
	switch {
	case f.playback != nil && earlier == nil:
		return nil, errNoCopy
	case f.playback != nil:
		if err := f.playback.Vet(req.Context(), guard.Authority(req.URL)); err != nil {
			return nil, err
		}
		return earlier.response(req), nil
	case earlier == nil || earlier.Status != http.StatusOK:
		return next.RoundTrip(req)
	}
	return revalidate(next, req, earlier)
}

// revalidate sends a conditional request, and turns a 304 into the whole answer (RFC 9111 §4.3).
func revalidate(next http.RoundTripper, req *http.Request, earlier *Answer) (*http.Response, error) {
	req = req.Clone(req.Context())
	modified, modifiedErr := http.ParseTime(earlier.Header.Get("Last-Modified"))
	date, _ := http.ParseTime(earlier.Header.Get("Date"))
	switch tag := earlier.Header.Get("Etag"); {
	case tag != "":
		req.Header.Set("If-None-Match", tag)
	case modifiedErr == nil && modified.Before(date): // or it could have changed again within that second
		req.Header.Set("If-Modified-Since", earlier.Header.Get("Last-Modified"))
	default:
		return next.RoundTrip(req)
	}
	resp, err := next.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusNotModified {
		return resp, err
	}
	_ = resp.Body.Close()
	whole := earlier.response(req)
	whole.Header.Del("Age")
	whole.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	copyKept(whole.Header, resp.Header)
	return whole, nil
}

func (f *Fetch) record(req *http.Request, resp *http.Response) {
	// Without a Date, Expires would be measured from each playback.
	header := http.Header{"Date": {time.Now().UTC().Format(http.TimeFormat)}}
	copyKept(header, resp.Header)
	f.Answers = append(f.Answers, Answer{URL: req.URL.String(), Status: resp.StatusCode, Header: header})
}

func copyKept(to, from http.Header) {
	for _, name := range keptHeaders {
		if values := from[name]; values != nil {
			to[name] = values
		}
	}
}

// storable returns the answers as a Set, or nil if a shared cache must not store one of them (RFC 9111 §3).
func (f *Fetch) storable() *Set {
	if f == nil || len(f.Answers) == 0 {
		return nil
	}
	for _, answer := range f.Answers {
		control := guard.LowerASCII(strings.Join(answer.Header["Cache-Control"], ","))
		if strings.Contains(control, "no-store") || strings.Contains(control, "private") || answer.Header.Get("Vary") == "*" {
			return nil
		}
	}
	set := &Set{Fetched: time.Now(), Answers: f.Answers}
	// By the server's clock, so that a fast one here makes it look no younger to other instances.
	if header := f.Answers[0].Header; header["Age"] == nil {
		set.Fetched = set.Fetched.Add(-max(clock.Skew(header), 0))
	}
	return set
}
