package discovery

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/copies"
	"github.com/poppygo/poppy-go/internal/wire/guard"
)

// serviceBytes is how much of a service's URL counts as one entry.
const serviceBytes = 1 << 10

// A service is keyed with its Company, whose network settings fetched its metadata.
type service struct{ domain, url string }

type resourceOutcome struct {
	ownToken bool
	fetched  time.Time
	expires  time.Time // not moved when it stands in for metadata that cannot be reached
	hold     retryAfterFailure
}

// Resource returns the resource to name in the token request for one of a
// Company's services, or "" if the default token works there (§4.5). serviceURL
// is an MCP server's URL, an OpenAPI server's URL or a conversation endpoint,
// exactly as the Company wrote it.
//
// An MCP server always has its own token (§7). For the others, the answer comes
// from the service's resource metadata and is cached as a Company is. Metadata
// that is missing, refused, faulty or about another resource counts as absent.
// A server error, a 429 or a network failure is [ErrUndetermined].
func (c *Cache) Resource(ctx context.Context, company *Company, serviceURL string) (string, error) {
	for _, api := range company.APIs {
		if api.Type == TypeMCP && api.URL == serviceURL {
			return serviceURL, nil
		}
	}
	c.init()
	key := service{company.Domain, serviceURL}
	o, warm := c.resources.Fresh(key)
	for !warm {
		var err error
		o, err = c.resources.Get(ctx, key, func(ctx context.Context, stale *cache.Entry[resourceOutcome]) (cache.Entry[resourceOutcome], error) {
			entry, err := c.loadResource(ctx, service{company.Domain, serviceURL}, stale)
			entry.Weight = 1 + int64(len(serviceURL)/serviceBytes)
			return entry, err
		})
		if err != nil && !copies.Retry(ctx, err) {
			return "", interrupted(err, company.Domain, serviceURL)
		}
		warm = err == nil
	}
	if time.Since(o.expires) >= staleGrace && o.hold.err != nil {
		return "", o.hold.err
	}
	if o.ownToken {
		return serviceURL, nil
	}
	return "", nil
}

// ForgetResource makes the next [Cache.Resource] for that service fetch its
// metadata anew. Call it when the service refuses a token as meant for another (§4.5).
func (c *Cache) ForgetResource(company *Company, serviceURL string) {
	c.init()
	c.resources.Invalidate(service{company.Domain, serviceURL})
}

func (c *Cache) loadResource(ctx context.Context, s service, stale *cache.Entry[resourceOutcome]) (entry cache.Entry[resourceOutcome], err error) {
	u, err := guard.ParseHTTPS(s.url)
	if err != nil {
		return entry, fmt.Errorf("a service of %s: %w", s.domain, err)
	}
	if stale != nil && stale.Value.hold.inForce() {
		return *stale, nil
	}
	path := u.EscapedPath()
	if path == "/" {
		path = ""
	}
	if path == "" && u.RawQuery == "" && guard.Authority(u) == s.domain {
		// The domain's own metadata is for finding the issuer, and asks for no token of its own.
		return resourceOutcome{expires: time.Now().Add(c.ceiling)}.entry(), nil
	}
	var previous resourceOutcome
	if stale != nil {
		previous = stale.Value
	}
	return c.replaceResource(ctx, s, wellKnown(u, resourceMetadataPath, path), previous)
}

// replaceResource replaces previous, by a stored copy that is still fresh or else by a fetch.
func (c *Cache) replaceResource(ctx context.Context, s service, location string, previous resourceOutcome) (entry cache.Entry[resourceOutcome], err error) {
	q, key := c.client.inquire(s.domain), copies.Key{Kind: "resource", Company: s.domain, URL: s.url}
	q.fresh = time.Now().Before(previous.expires) // it was forgotten
	if !q.fresh {
		cache.Offer(ctx, c.source.Lifetime(), previous, previous.expires.Add(staleGrace))
		q.copies.Earlier = c.source.Load(ctx, key)
	}
	if set := q.copies.Earlier; set != nil && set.Fetched.After(previous.fetched) {
		playback := c.client.inquire(s.domain)
		playback.copies = *c.source.Playback(set)
		if stored := c.readResource(ctx, playback, s, location, set.Fetched); playback.failure == nil {
			if time.Now().Before(stored.expires) {
				return stored.entry(), nil
			}
			previous = stored
			cache.Offer(ctx, c.source.Lifetime(), previous, previous.expires.Add(staleGrace))
		}
	}
	if previous.fetched.IsZero() && copies.IsAhead(ctx) {
		return entry, copies.ErrNotAhead
	}
	o := c.readResource(ctx, q, s, location, time.Time{})
	if errors.Is(q.failure, copies.ErrNotAhead) {
		return entry, q.failure
	}
	if !errors.Is(q.failure, ErrUndetermined) {
		c.source.Save(key, &q.copies)
		return o.entry(), nil
	}
	previous.hold = holdOf(q.failure)
	switch {
	case ctx.Err() != nil || time.Since(previous.expires) >= staleGrace && !previous.hold.inForce():
		return entry, q.failure
	case previous.hold.inForce():
		return cache.Entry[resourceOutcome]{Value: previous, Expires: previous.hold.until}, nil
	}
	return cache.Entry[resourceOutcome]{Value: previous, Expires: time.Now().Add(retryInterval)}, nil
}

// readResource reads a service's metadata through q. fetched is zero unless q plays a copy back.
func (c *Cache) readResource(ctx context.Context, q *inquiry, s service, location string, fetched time.Time) resourceOutcome {
	doc := q.fetch(ctx, request{section: "4.5", what: "the service's resource metadata", url: location, company: s.domain})
	if fetched.IsZero() {
		fetched = time.Now()
	}
	o, lifetime := resourceOutcome{fetched: fetched}, c.floor
	switch {
	case doc == nil:
		q.copies.Answers = nil // They are not whole.
	case doc.Status == http.StatusOK:
		metadata, err := q.parse(doc.URL.String(), doc.Body)
		o.ownToken = err == nil && metadata.Get("resource").TextOrEmpty() == s.url
		lifetime = cache.Lifetime(doc.Header, c.floor, c.ceiling)
	case doc.Status == http.StatusNotFound:
		lifetime = cache.Lifetime(doc.Header, c.floor, c.ceiling)
	case doc.Status >= 500, doc.Status == http.StatusTooManyRequests, doc.Status == http.StatusRequestTimeout:
		q.undetermined(doc)
	}
	// Other statuses are how API gateways answer a path that they do not know.
	o.expires = fetched.Add(lifetime)
	return o
}

func (o resourceOutcome) entry() cache.Entry[resourceOutcome] {
	return cache.Entry[resourceOutcome]{Value: o, Expires: o.expires}
}
