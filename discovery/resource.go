package discovery

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/guard"
)

// A service is keyed with its Company, whose network settings fetched its metadata.
type service struct{ domain, url string }

type resourceOutcome struct {
	ownToken bool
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
	if !warm {
		var err error
		o, err = c.resources.Get(ctx, key, func(ctx context.Context, stale *cache.Entry[resourceOutcome]) (cache.Entry[resourceOutcome], error) {
			return c.loadResource(ctx, service{company.Domain, serviceURL}, stale)
		})
		if err != nil {
			return "", interrupted(err, company.Domain, serviceURL)
		}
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
	var o resourceOutcome
	lifetime := c.floor
	if path == "" && u.RawQuery == "" && guard.Authority(u) == s.domain {
		// The domain's own metadata is for finding the issuer, and asks for no token of its own.
		lifetime = c.ceiling
	} else {
		q := c.client.inquire(s.domain)
		q.fresh = stale != nil && time.Now().Before(stale.Value.expires) // it was forgotten
		doc := q.fetch(ctx, request{section: "4.5", what: "the service's resource metadata", url: wellKnown(u, resourceMetadataPath, path), company: s.domain})
		switch {
		case doc == nil:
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
		if errors.Is(q.failure, ErrUndetermined) {
			if stale != nil {
				o = stale.Value
			}
			o.hold = holdOf(q.failure)
			if ctx.Err() != nil || time.Since(o.expires) >= staleGrace && !o.hold.inForce() {
				return entry, q.failure
			}
			if o.hold.inForce() {
				return cache.Entry[resourceOutcome]{Value: o, Expires: o.hold.until}, nil
			}
			return cache.Entry[resourceOutcome]{Value: o, Expires: time.Now().Add(retryInterval)}, nil
		}
	}
	o.expires = time.Now().Add(lifetime)
	return cache.Entry[resourceOutcome]{Value: o, Expires: o.expires}, nil
}
