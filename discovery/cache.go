package discovery

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/copies"
	"github.com/poppygo/poppy-go/internal/wire/headers"
)

const (
	defaultMinAge     = time.Minute
	defaultMaxAge     = 24 * time.Hour
	defaultMaxEntries = 10_000

	notFoundAge = 30 * time.Second
	// staleGrace is how long past its expiry a Company stands in for one that cannot be reached.
	staleGrace = 15 * time.Minute
	// retryInterval spaces out refreshes, and attempts to replace a stale value.
	retryInterval = 10 * time.Second
	// entryBytes is how much of a Company's memory counts as one entry.
	entryBytes = 32 << 10
)

// A Cache remembers Companies for as long as HTTP caching allows, within a
// floor and a ceiling. Concurrent callers share one discovery. The zero value
// is ready. It is safe for concurrent use, and only a rediscovery can outlast its callers.
// Do not change or copy it after its first use.
type Cache struct {
	// Client does the discovery. The default is the zero Client.
	Client *Client
	// MinAge and MaxAge bound how long a result is kept, whatever its headers
	// say. The defaults are 1 minute and 1 day.
	MinAge, MaxAge time.Duration
	// MaxEntries bounds the domains kept, and apart from them the services; the
	// least recently used goes first. A Company counts once more for each 32 KiB
	// of memory that it takes. The default is 10,000.
	MaxEntries int

	once           sync.Once
	supersede      sync.Mutex
	client         *Client
	source         *copies.Source // nil outside an Agent
	floor, ceiling time.Duration
	companies      cache.Shared[string, *outcome]
	resources      cache.Shared[service, resourceOutcome]
}

// An outcome is the result of one discovery of one typed domain.
type outcome struct {
	discovered // after an undetermined err, the earlier one, if it can still stand in
	err        error
	checked    time.Time // when the last answers came that were not undetermined

	hold       retryAfterFailure
	refreshed  time.Time // when it was made, if it bypassed every cache
	superseded atomic.Bool
}

// discovered is a Company, and how it was found.
type discovered struct {
	company   *Company
	domains   []string  // what Allow was asked on the way
	followUps []request // what was fetched after poppy.json
	bytes     int64     // of memory
}

// A retryAfterFailure is a failure that came with a Retry-After. Until that is over, it is
// the answer to every attempt, and nothing is sent (§5.6).
type retryAfterFailure struct {
	err   error
	until time.Time
}

func holdOf(err error) retryAfterFailure {
	if undetermined, ok := errors.AsType[*UndeterminedError](err); ok {
		return retryAfterFailure{err, time.Now().Add(min(undetermined.RetryAfter, headers.LongestHold))}
	}
	return retryAfterFailure{}
}

func (h retryAfterFailure) inForce() bool { return time.Now().Before(h.until) }

func (c *Cache) init() {
	c.once.Do(func() {
		c.client = cmp.Or(c.Client, new(Client))
		c.source = copies.Of(c.client.HTTPClient)
		c.ceiling = positiveOr(c.MaxAge, max(defaultMaxAge, c.MinAge))
		c.floor = min(positiveOr(c.MinAge, defaultMinAge), c.ceiling)
		c.companies.MaxWeight = int64(positiveOr(c.MaxEntries, defaultMaxEntries))
		c.resources.MaxWeight = c.companies.MaxWeight
	})
}

// Discover is [Client.Discover], but returns the same pointer while it is
// cached. [Client.Allow] is asked every time.
//
// [ErrNotFound] is remembered for 30 seconds, or MinAge if that is less. If an
// expired Company's rediscovery is undetermined, or has taken three seconds (less
// under a near deadline), the old one is returned for up to 15 more minutes.
// So no failure ever yields a Company without its issuer (§3.2).
// After a 429 or a 503, nothing is fetched until its Retry-After is over.
func (c *Cache) Discover(ctx context.Context, input string) (*Company, error) {
	domain, err := ParseDomain(input)
	if err != nil {
		return nil, err
	}
	o, err := c.get(ctx, domain, false)
	if err != nil {
		return nil, err
	}
	if o.company == nil {
		return nil, o.err
	}
	return o.company, nil
}

// Refresh discovers a Company again, bypassing this cache and HTTP caches, as
// §3.4 requires after version_unsupported. A domain is refreshed once in 10
// seconds at most: until then, callers get that refresh's result or its error.
func (c *Cache) Refresh(ctx context.Context, stale *Company) (*Company, error) {
	requested := cmp.Or(stale.requested, stale.Domain)
	company, err := c.refresh(ctx, requested)
	if requested != stale.Domain && ctx.Err() == nil && (err != nil || company.Domain != stale.Domain) {
		// The redirect that led here has changed, and the Company has not moved with it.
		return c.refresh(ctx, stale.Domain)
	}
	return company, err
}

func (c *Cache) refresh(ctx context.Context, domain string) (*Company, error) {
	o, err := c.get(ctx, domain, true)
	for err == nil && time.Since(o.refreshed) >= retryInterval {
		// One caller invalidates, or each would throw away the others' fetch.
		c.supersede.Lock()
		if !o.superseded.Swap(true) {
			c.companies.Invalidate(domain)
		}
		c.supersede.Unlock()
		o, err = c.get(ctx, domain, true)
	}
	if err != nil {
		return nil, err
	}
	if o.err != nil {
		return nil, o.err
	}
	return o.company, nil
}

func (c *Cache) get(ctx context.Context, domain string, fresh bool) (*outcome, error) {
	c.init()
	// Asked first, so that a refusal holds whatever is cached, and takes no room.
	if err := c.client.allow(domain); err != nil {
		return nil, err
	}
	o, err := c.companies.Get(ctx, domain, func(ctx context.Context, stale *cache.Entry[*outcome]) (cache.Entry[*outcome], error) {
		previous := new(outcome)
		if stale != nil {
			previous = stale.Value
		}
		return c.load(ctx, domain, previous, fresh || previous.superseded.Load())
	})
	if err != nil {
		return nil, interrupted(err, domain, documentURL(domain))
	}
	for _, hop := range o.domains {
		if hop == domain {
			continue
		}
		if err := c.client.allow(hop); err != nil {
			return nil, err
		}
	}
	return o, nil
}

// interrupted classifies the bare context error of a caller that left a shared load.
func interrupted(err error, domain, url string) error {
	if err == context.Canceled || err == context.DeadlineExceeded { //nolint:errorlint // a wrapped one is classified already
		return &UndeterminedError{Domain: domain, URL: url, Err: err}
	}
	return err
}
