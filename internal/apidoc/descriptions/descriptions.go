// Package descriptions fetches and keeps OpenAPI descriptions, once for each
// Company however many Users call it.
package descriptions

import (
	"cmp"
	"context"
	"crypto/sha256"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/internal/apidoc/routes"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/copies"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

const (
	defaultMaxBytes = 64 << 20
	defaultRoom     = 256 << 20
	defaultTimeout  = time.Minute
	defaultMinAge   = 5 * time.Minute
	defaultMaxAge   = 24 * time.Hour

	// entryWeight covers what an entry costs besides its contents.
	entryWeight = 2 << 10
)

// A Cache holds descriptions. The zero value is ready, and it is safe for
// concurrent use. Its fields must not change after the first call.
//
// It keeps three things apart. Every request needs the routes, which are small and
// have a quarter of Room. The texts have half. What is derived from a text can be
// made again without a fetch, and has all that those two leave.
type Cache struct {
	HTTPClient *http.Client  // nil: a guarded one
	MaxBytes   int64         // of one description; default 64 MiB
	Room       int64         // for all that is kept; default 256 MiB
	Timeout    time.Duration // of one fetch; default 1 minute
	// MinAge and MaxAge bound what HTTP caching allows; default 5 minutes and 24 hours.
	MinAge, MaxAge time.Duration

	setup   sync.Once
	source  *copies.Source
	entries cache.Shared[key, *outcome]
	texts   cache.Shared[[sha256.Size]byte, []byte]
	derived cache.Shared[*derivation, any]
	// The parsers at work, on short texts and on long ones.
	shortParsers, longParsers chan struct{}
	// See download.
	downloaded   atomic.Int64
	downloadTurn chan struct{}
}

// The Company is part of the key because what may be fetched depends on it.
type key struct{ company, url string }

type outcome struct {
	description      *Description // with err, an expired one that stands in
	fetched, expires time.Time
	err              error
}

// A Description is a fetched description. It is read-only. See [Derive] for its text.
type Description struct {
	URL    *url.URL // after redirects
	Routes *routes.Table
	Bytes  int64 // the length of its text

	cache       *Cache
	key         key
	digest      [sha256.Size]byte
	weight      int64
	derivations sync.Map // reflect.Type to *derivation
}

func (c *Cache) init() {
	c.setup.Do(func() {
		room := cmp.Or(c.Room, defaultRoom)
		c.entries.MaxWeight, c.texts.MaxWeight, c.derived.MaxWeight = room/4, room/2, room
		c.source = copies.Of(c.HTTPClient)
		c.shortParsers, c.longParsers = make(chan struct{}, 2), make(chan struct{}, 1)
		c.downloadTurn = make(chan struct{}, 1)
	})
}

// Get returns the description that the Company with that domain lists at url.
// The pointer stays the same for as long as the description does.
func (c *Cache) Get(ctx context.Context, company, url string) (*Description, error) {
	k := key{company, url}
	got, ok := c.entries.Fresh(k)
	if !ok {
		got = c.await(ctx, k)
	}
	if got.description == nil {
		return nil, k.explain(got.err)
	}
	return got.description, nil
}

// Ready reports whether [Cache.Get] has its answer at hand.
func (c *Cache) Ready(company, url string) bool {
	_, ok := c.entries.Fresh(key{company, url})
	return ok
}

func (k key) explain(err error) error {
	return problem.Errorf(k.company, "the OpenAPI description of %s at %s: %w", k.company, plaintext.Quote(k.url), err)
}

func (c *Cache) await(ctx context.Context, k key) *outcome {
	c.init()
	defer c.trim()
	for {
		got, err := c.entries.Get(ctx, k, func(ctx context.Context, stale *cache.Entry[*outcome]) (cache.Entry[*outcome], error) {
			if stale == nil {
				return c.load(ctx, k, &outcome{})
			}
			return c.load(ctx, k, stale.Value)
		})
		if err == nil {
			return got
		}
		if !copies.Retry(ctx, err) {
			return &outcome{err: err}
		}
	}
}

func (c *Cache) roomForDerived() int64 {
	return c.derived.MaxWeight - c.entries.Weight() - c.texts.Weight()
}

func (c *Cache) trim() { c.derived.Trim(c.roomForDerived()) }
