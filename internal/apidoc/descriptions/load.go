package descriptions

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/poppygo/poppy-go/internal/apidoc/routes"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/internal/wire/copies"
	"github.com/poppygo/poppy-go/internal/wire/footprint"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/headers"
)

const (
	// failureAge is how long a failed fetch is remembered, and staleAge how long
	// a stale description is used before the next try.
	failureAge = 5 * time.Second
	staleAge   = 30 * time.Second
	// maxStale is how long after its expiry a description may stand in for one
	// that cannot be fetched. Its routes get tokens, so not for ever.
	maxStale = 24 * time.Hour

	// Long texts are parsed one at a time. Garbage is collected before a huge one.
	longText = 256 << 10
	hugeText = 16 << 20
)

// forever is the expiry of what only eviction ends.
var forever = time.Unix(1<<33, 0)

// load replaces previous, by a stored copy that is still fresh or else by a fetch.
func (c *Cache) load(ctx context.Context, k key, previous *outcome) (cache.Entry[*outcome], error) {
	name := copies.Key{Kind: "description", Company: k.company, URL: k.url}
	c.offer(ctx, previous)
	set := c.source.Load(ctx, name)
	if set != nil && !set.Fetched.Before(previous.fetched) {
		d, age, err := c.fetch(ctx, c.source.Playback(set), k, previous.description)
		if err == nil {
			previous = &outcome{description: d, fetched: set.Fetched, expires: set.Fetched.Add(age)}
			c.offer(ctx, previous)
		}
		if err == nil && time.Now().Before(previous.expires) {
			c.announce(ctx, d)
			return k.entry(previous, previous.expires), nil
		}
	}
	if previous.description != nil {
		c.announce(ctx, previous.description)
	} else if copies.IsAhead(ctx) {
		return cache.Entry[*outcome]{}, copies.ErrNotAhead
	}

	fetch := &copies.Fetch{Earlier: set}
	d, age, err := c.fetch(ctx, fetch, k, previous.description)
	now := time.Now()
	switch usable := previous.expires.Add(maxStale).Sub(now); {
	case err == nil:
		c.source.Save(name, fetch)
		return k.entry(&outcome{description: d, fetched: now, expires: now.Add(age)}, now.Add(age)), nil
	case ctx.Err() != nil: // every caller left, which says nothing of the Company
		return cache.Entry[*outcome]{}, err
	case errors.Is(err, copies.ErrNotAhead):
		return cache.Entry[*outcome]{}, err
	case usable > 0:
		standIn := *previous
		standIn.err = err
		return k.entry(&standIn, now.Add(min(max(age, staleAge), usable))), nil
	}
	return k.entry(&outcome{err: err}, now.Add(max(age, failureAge))), nil
}

func (k key) entry(o *outcome, expires time.Time) cache.Entry[*outcome] {
	entry := cache.Entry[*outcome]{Value: o, Expires: expires, Weight: entryWeight + int64(len(k.url))}
	if o.description != nil {
		entry.Weight += o.description.weight
	}
	if o.err != nil {
		entry.Weight += 2 * int64(len(o.err.Error()))
	}
	return entry
}

// offer lets an expired description stand in while its host hangs.
func (c *Cache) offer(ctx context.Context, o *outcome) {
	if o.description != nil {
		cache.Offer(ctx, c.source.Lifetime(), o, o.expires.Add(maxStale))
	}
}

// announce has the resource metadata of a description's servers got ready.
func (c *Cache) announce(ctx context.Context, d *Description) {
	c.source.Announce(ctx, copies.Listing{Company: d.key.company, Services: d.Routes.Servers})
}

// fetch also says how long its result stands, which for a failure is its Retry-After (§5.6).
func (c *Cache) fetch(ctx context.Context, from *copies.Fetch, k key, previous *Description) (*Description, time.Duration, error) {
	ceiling := cmp.Or(c.MaxAge, max(defaultMaxAge, c.MinAge))
	floor := cmp.Or(c.MinAge, min(defaultMinAge, ceiling))
	download := &download{cache: c}
	defer download.end()
	doc, err := from.Get(guard.WithCompany(ctx, k.company), download.client(), k.url, guard.GetOptions{
		What:         "the description",
		Accept:       "application/openapi+json, application/json, application/openapi+yaml;q=0.9, application/yaml;q=0.9, */*;q=0.5",
		MaxBytes:     cmp.Or(c.MaxBytes, defaultMaxBytes),
		MaxRedirects: 10,
		Timeout:      cmp.Or(c.Timeout, defaultTimeout),
	})
	if err == nil && doc.Status/100 != 2 {
		return nil, min(headers.AskedWait(doc.Status, doc.Header), headers.LongestHold), fmt.Errorf("the server answered %d %s", doc.Status, http.StatusText(doc.Status))
	}
	var d *Description
	if err == nil {
		d, err = c.read(ctx, k, doc, previous)
	}
	switch {
	case errors.Is(err, bounded.ErrTooLarge): // It is dear to fetch, and will not shrink soon.
		return nil, floor, err
	case err != nil:
		return nil, 0, err
	}
	return d, cache.Lifetime(doc.Header, floor, ceiling), nil
}

// read keeps the text of doc, and returns its Description: previous, if it has not changed.
func (c *Cache) read(ctx context.Context, k key, doc *guard.Document, previous *Description) (*Description, error) {
	d, digest := previous, sha256.Sum256(doc.Body)
	if d == nil || d.digest != digest || d.URL.String() != doc.URL.String() {
		d = &Description{URL: doc.URL, Bytes: int64(len(doc.Body)), cache: c, key: k, digest: digest}
		err := c.inTurn(ctx, d, func() (err error) {
			d.Routes, err = routes.Parse(doc.Body, doc.URL)
			d.weight = footprint.Of(d.Routes, d.URL)
			return err
		})
		if err != nil {
			return nil, err
		}
		if err := c.checkRoom(d); err != nil {
			return nil, err
		}
	}
	c.texts.Put(digest, cache.Entry[[]byte]{Value: doc.Body, Expires: forever, Weight: entryWeight + int64(cap(doc.Body))})
	c.trim()
	return d, nil
}

// checkRoom refuses routes that would push out others of their own Company, since
// one request can need them all.
func (c *Cache) checkRoom(d *Description) error {
	share := c.entries.MaxWeight / 8 * 7
	left := share - d.weight - entryWeight
	if c.entries.Weight() > left && c.entries.WeightOf(func(k key) bool { return k.company == d.key.company && k != d.key }) > left {
		return errNoRoom("the routes", share)
	}
	return nil
}

func errNoRoom(what string, share int64) error {
	return fmt.Errorf("%w; Limits.DescriptionCacheBytes raises it", bounded.Exceeded("the memory for "+what+" of this Company's descriptions", share))
}

// inTurn runs parse once there is room for it: a tree takes many times the memory of its text.
func (c *Cache) inTurn(ctx context.Context, d *Description, parse func() error) error {
	parsers := c.shortParsers
	if d.Bytes > longText {
		parsers = c.longParsers
	}
	select {
	case parsers <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-parsers }()
	if d.Bytes > hugeText {
		debug.FreeOSMemory() // The last tree, and what the download left, would otherwise add to the peak.
	}
	return parse()
}
