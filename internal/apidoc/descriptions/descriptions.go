// Package descriptions fetches and keeps OpenAPI descriptions, once for each
// Company however many Users call it.
package descriptions

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"reflect"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/apidoc/routes"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/headers"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

const (
	defaultMaxBytes = 64 << 20
	defaultTimeout  = time.Minute
	defaultMinAge   = 5 * time.Minute
	defaultMaxAge   = 24 * time.Hour

	// failureAge is how long a failed fetch is remembered, and staleAge how long
	// a stale description is used before the next try.
	failureAge = 5 * time.Second
	staleAge   = 30 * time.Second
	// maxStale is how long after its expiry a description may stand in for one
	// that cannot be fetched. Its routes get tokens, so not for ever.
	maxStale = 24 * time.Hour

	// The cache has room for this many descriptions of the largest size.
	capacity    = 4
	entryWeight = 4 << 10
)

// A Cache holds descriptions. The zero value is ready, and it is safe for
// concurrent use. Its fields must not change after the first call.
type Cache struct {
	HTTPClient *http.Client  // nil: a guarded one
	MaxBytes   int64         // of one description; default 64 MiB
	Timeout    time.Duration // of one fetch; default 1 minute
	// MinAge and MaxAge bound what HTTP caching allows; default 5 minutes and 24 hours.
	MinAge, MaxAge time.Duration

	setup   sync.Once
	entries cache.Shared[key, outcome]
}

// The Company is part of the key because what may be fetched depends on it.
type key struct{ company, url string }

type outcome struct {
	description *Description
	usableUntil time.Time
	err         error
}

// A Description is a fetched description. It is read-only.
type Description struct {
	URL    *url.URL // after redirects
	Data   []byte
	Routes *routes.Table

	derived sync.Map // reflect.Type of T to func() (T, error)
}

// Derive returns what build makes of d. Build runs once for each Description and T.
func Derive[T any](d *Description, build func(*Description) (T, error)) (T, error) {
	once, ok := d.derived.Load(reflect.TypeFor[T]())
	if !ok {
		once, _ = d.derived.LoadOrStore(reflect.TypeFor[T](), sync.OnceValues(func() (T, error) { return build(d) }))
	}
	return once.(func() (T, error))()
}

// Get returns the description that the Company with that domain lists at url.
// The pointer stays the same for as long as the description does.
func (c *Cache) Get(ctx context.Context, company, url string) (*Description, error) {
	k := key{company, url}
	got, ok := c.entries.Fresh(k)
	if !ok {
		got = c.await(ctx, k)
	}
	if got.err != nil {
		return nil, problem.Errorf(company, "the OpenAPI description of %s at %s: %w", company, plaintext.Quote(url), got.err)
	}
	return got.description, nil
}

func (c *Cache) await(ctx context.Context, k key) outcome {
	c.setup.Do(func() { c.entries.MaxWeight = capacity * (min(max(c.MaxBytes, defaultMaxBytes), 1<<40) + entryWeight) })
	got, err := c.entries.Get(ctx, k, func(ctx context.Context, stale *cache.Entry[outcome]) (cache.Entry[outcome], error) {
		var previous outcome
		if stale != nil {
			previous = stale.Value
		}
		return c.load(ctx, k, previous)
	})
	if err != nil {
		return outcome{err: err}
	}
	return got
}

func (c *Cache) load(ctx context.Context, k key, previous outcome) (cache.Entry[outcome], error) {
	d, age, err := c.fetch(ctx, k, previous.description)
	now := time.Now()
	next := outcome{description: d, usableUntil: now.Add(age).Add(maxStale)}
	switch {
	case err == nil:
	case ctx.Err() != nil: // every caller left, which says nothing of the Company
		return cache.Entry[outcome]{}, err
	case now.Before(previous.usableUntil):
		next, age = previous, min(max(age, staleAge), previous.usableUntil.Sub(now))
	default:
		next, age = outcome{err: err}, max(age, failureAge)
	}
	entry := cache.Entry[outcome]{Value: next, Expires: now.Add(age), Weight: entryWeight}
	if next.description != nil {
		entry.Weight += int64(len(next.description.Data))
	}
	return entry, nil
}

// fetch also says how long its result stands, which for a failure is its Retry-After (§5.6).
func (c *Cache) fetch(ctx context.Context, k key, previous *Description) (*Description, time.Duration, error) {
	doc, err := guard.Get(guard.WithCompany(ctx, k.company), guard.Client(c.HTTPClient), k.url, guard.GetOptions{
		What:         "the description",
		Accept:       "application/openapi+json, application/json, application/openapi+yaml;q=0.9, application/yaml;q=0.9, */*;q=0.5",
		MaxBytes:     cmp.Or(c.MaxBytes, defaultMaxBytes),
		MaxRedirects: 10,
		Timeout:      cmp.Or(c.Timeout, defaultTimeout),
	})
	if err != nil {
		return nil, 0, err
	}
	if doc.Status/100 != 2 {
		return nil, min(headers.AskedWait(doc.Status, doc.Header), headers.LongestHold), fmt.Errorf("the server answered %d %s", doc.Status, http.StatusText(doc.Status))
	}
	ceiling := cmp.Or(c.MaxAge, max(defaultMaxAge, c.MinAge))
	age := cache.Lifetime(doc.Header, cmp.Or(c.MinAge, min(defaultMinAge, ceiling)), ceiling)
	if previous != nil && previous.URL.String() == doc.URL.String() && bytes.Equal(previous.Data, doc.Body) {
		return previous, age, nil
	}
	table, err := routes.Parse(doc.Body, doc.URL)
	if err != nil {
		return nil, 0, err
	}
	return &Description{URL: doc.URL, Data: doc.Body, Routes: table}, age, nil
}
