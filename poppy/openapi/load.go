package openapi

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/poppygo/poppy-go/internal/apidoc/descriptions"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"golang.org/x/sync/errgroup"
)

const (
	maxDescriptions = 32 // in one Client
	parallelFetches = 8
	// loadTime bounds the wait for all the descriptions together.
	loadTime = 90 * time.Second
)

// load fills c with the operations of the descriptions at urls.
func (c *Client) load(ctx context.Context, urls []string, describe func(context.Context, string) (*descriptions.Description, error)) error {
	described, errs := describeAll(ctx, urls, describe)
	catalogs := make([]*catalog, len(urls))
	var bytes int64
	for i, d := range described {
		if errs[i] == nil {
			catalogs[i], errs[i] = catalogOf(ctx, d, urls[i], bytes)
		}
		if errs[i] == nil {
			bytes += d.Bytes
		}
	}

	var read []*catalog
	for i, api := range urls {
		if errs[i] == nil {
			read = append(read, catalogs[i])
		} else {
			c.unread = append(c.unread, Skipped{Name: label(api), API: api, Reason: plaintext.Line(errs[i].Error())})
		}
	}
	switch {
	case len(read) == 0 || len(c.unread) > 0 && ctx.Err() != nil:
		return errors.Join(errs[:min(len(errs), maxDescriptions)]...)
	case len(read) == 1:
		c.index = read[0].index
	default:
		c.index = mergedIndex(read)
	}
	return nil
}

func describeAll(ctx context.Context, urls []string, describe func(context.Context, string) (*descriptions.Description, error)) ([]*descriptions.Description, []error) {
	ctx, cancel := context.WithTimeout(ctx, loadTime)
	defer cancel()
	described, errs := make([]*descriptions.Description, len(urls)), make([]error, len(urls))
	var fetches errgroup.Group
	fetches.SetLimit(parallelFetches)
	for i, api := range urls {
		if i >= maxDescriptions {
			errs[i] = fmt.Errorf("only %d descriptions are loaded at once; load %s by its URL", maxDescriptions, plaintext.Quote(api))
			continue
		}
		fetches.Go(func() error {
			described[i], errs[i] = describe(ctx, api)
			return nil
		})
	}
	_ = fetches.Wait() // each failure is in errs
	return described, errs
}

// catalogOf returns the catalog of d, whose Client already has texts of that many bytes.
func catalogOf(ctx context.Context, d *descriptions.Description, api string, others int64) (*catalog, error) {
	if err := d.CheckRoom(others); err != nil {
		return nil, fmt.Errorf("the OpenAPI description at %s: %w", plaintext.Quote(api), err)
	}
	return descriptions.Derive(ctx, d, func(text descriptions.Text) (*catalog, error) { return readCatalog(text, api) })
}
