package discovery

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/copies"
	"github.com/poppygo/poppy-go/internal/wire/footprint"
)

// load replaces previous, by a stored copy that is still fresh or else by a new discovery.
func (c *Cache) load(ctx context.Context, domain string, previous *outcome, fresh bool) (cache.Entry[*outcome], error) {
	q, key := c.client.inquire(domain), copies.Key{Kind: "discovery", Company: domain}
	q.fresh = fresh
	if !fresh {
		c.offer(ctx, previous)
		q.copies.Earlier = c.source.Load(ctx, key)
		if stored := c.playBack(ctx, domain, q.copies.Earlier, previous); stored != nil {
			previous = stored
			if time.Now().Before(stored.company.ExpiresAt) {
				c.announce(ctx, stored.company)
				return c.entry(stored, stored.company.ExpiresAt), nil
			}
			c.offer(ctx, stored)
		}
	}
	o := &outcome{err: previous.hold.err, hold: previous.hold, checked: previous.checked}
	if !o.hold.inForce() {
		o = c.rediscover(ctx, q, previous)
	}
	if o.err != nil && ctx.Err() != nil {
		return cache.Entry[*outcome]{}, o.err
	}
	undetermined := errors.Is(o.err, ErrUndetermined)
	if o.err == nil {
		c.source.Save(key, &q.copies)
	} else if !undetermined {
		c.source.Save(key, nil)
	}

	now := time.Now()
	expires := now
	switch {
	case o.err == nil:
		expires = o.company.ExpiresAt
	case errors.Is(o.err, ErrNotFound):
		expires = now.Add(min(notFoundAge, c.floor))
	case undetermined && previous.company != nil && now.Before(previous.company.ExpiresAt.Add(staleGrace)):
		o.discovered = previous.discovered
		expires = now.Add(retryInterval)
	case fresh:
		expires = now.Add(retryInterval)
	case previous.company == nil && !o.hold.inForce():
		return cache.Entry[*outcome]{}, o.err
	}
	// Any other failure is kept already expired: it only displaces the Company that it disproves, or carries a hold.
	if fresh {
		o.refreshed = now
	}
	return c.entry(o, expires), nil
}

// offer lets an expired Company stand in while the new discovery hangs.
func (c *Cache) offer(ctx context.Context, o *outcome) {
	if o.company != nil {
		cache.Offer(ctx, c.source.Lifetime(), &outcome{discovered: o.discovered}, o.company.ExpiresAt.Add(staleGrace))
	}
}

// playBack discovers a Company in stored answers. It returns nil if they fail any
// check, or are no newer than what this Cache has found out itself.
func (c *Cache) playBack(ctx context.Context, domain string, set *copies.Set, previous *outcome) *outcome {
	if set == nil || !set.Fetched.After(previous.checked) {
		return nil
	}
	q := c.client.inquire(domain)
	q.copies = *c.source.Playback(set)
	company, err := q.discover(ctx)
	if err != nil {
		return nil
	}
	return &outcome{discovered: c.discoveredBy(q, company, set.Fetched), checked: set.Fetched, hold: previous.hold}
}

// rediscover fetches the documents. For an Agent, it asks side by side for those that
// an earlier discovery led to: nothing in the new poppy.json has been checked yet.
func (c *Cache) rediscover(ctx context.Context, q *inquiry, previous *outcome) *outcome {
	if c.source != nil {
		ahead := []request{{section: "3.2", what: "the resource metadata", url: "https://" + q.requested + resourceMetadataPath, company: q.requested}}
		refused := func(domain string) bool { return domain != q.requested && c.client.allow(domain) != nil }
		if previous.company != nil && !slices.ContainsFunc(previous.domains, refused) {
			ahead = previous.followUps
			c.announce(ctx, previous.company)
		}
		defer q.fetchAhead(ctx, ahead)()
	}
	company, err := q.discover(ctx)
	o := &outcome{err: err, hold: holdOf(err), checked: time.Now()}
	o.domains = q.domains
	if err == nil {
		o.discovered = c.discoveredBy(q, company, o.checked)
	} else if errors.Is(err, ErrUndetermined) {
		o.checked = previous.checked
	}
	return o
}

// announce has the other documents of a checked Company got ready.
func (c *Cache) announce(ctx context.Context, company *Company) {
	if !copies.IsForSession(ctx) {
		return
	}
	listing := copies.Listing{Company: company.Domain}
	for _, api := range company.APIs {
		if api.Type == TypeOpenAPI {
			listing.Descriptions = append(listing.Descriptions, api.URL)
		}
	}
	for _, protocol := range company.Protocols {
		if protocol.Type == TypePoppy {
			listing.Services = append(listing.Services, protocol.Endpoint)
		}
	}
	c.source.Announce(ctx, listing)
}

func (c *Cache) discoveredBy(q *inquiry, company *Company, fetched time.Time) discovered {
	company.ExpiresAt = fetched.Add(min(max(q.lifetime, c.floor), c.ceiling))
	company.compact()
	f := discovered{company: company, domains: q.domains, followUps: q.followUps()}
	own := *company
	own.Dialect = nil
	f.bytes = footprint.Of(&own, f.followUps)
	return f
}

// compact copies the raw members, each of which would keep a whole body alive unseen.
func (c *Company) compact() {
	c.Document = slices.Clone(c.Document)
	if c.Issuer != nil {
		c.Issuer.Metadata = slices.Clone(c.Issuer.Metadata)
	}
	for i := range c.Extensions {
		c.Extensions[i].Fields = slices.Clone(c.Extensions[i].Fields)
	}
}

func (c *Cache) entry(o *outcome, expires time.Time) cache.Entry[*outcome] {
	size := o.bytes
	if invalid, ok := errors.AsType[*InvalidError](o.err); ok {
		size += footprint.Of(invalid.Finding)
	}
	if unsupported, ok := errors.AsType[*UnsupportedVersionError](o.err); ok {
		size += footprint.Of(unsupported)
	}
	return cache.Entry[*outcome]{Value: o, Expires: expires, Weight: min(1+size/entryBytes, c.companies.MaxWeight)}
}
