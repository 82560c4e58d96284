package openapi

import (
	"context"
	"errors"
	"fmt"

	"github.com/poppygo/poppy-go/internal/apidoc/descriptions"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"golang.org/x/sync/errgroup"
)

const (
	maxDescriptions = 32 // in one Client
	parallelFetches = 4
)

// load fills c with the operations of the descriptions at urls.
func (c *Client) load(ctx context.Context, urls []string, describe func(context.Context, string) (*descriptions.Description, error)) error {
	catalogs, errs := make([]*catalog, len(urls)), make([]error, len(urls))
	var fetches errgroup.Group
	fetches.SetLimit(parallelFetches)
	for i, api := range urls {
		if i >= maxDescriptions {
			errs[i] = fmt.Errorf("only %d descriptions are loaded at once; load %s by its URL", maxDescriptions, plaintext.Quote(api))
			continue
		}
		fetches.Go(func() error {
			var d *descriptions.Description
			d, errs[i] = describe(ctx, api)
			if errs[i] == nil {
				catalogs[i], errs[i] = descriptions.Derive(d, func(d *descriptions.Description) (*catalog, error) {
					found, err := readCatalog(d, api)
					if err != nil {
						return nil, problem.Errorf(c.company, "the OpenAPI description of %s at %s: %w", c.company, plaintext.Quote(api), err)
					}
					return found, nil
				})
			}
			return nil
		})
	}
	_ = fetches.Wait() // each failure is in errs

	var indexes []*index
	for i, api := range urls {
		if errs[i] == nil {
			indexes = append(indexes, catalogs[i].index)
		} else {
			c.unread = append(c.unread, Skipped{Name: label(api), API: api, Reason: plaintext.Line(errs[i].Error())})
		}
	}
	switch {
	case len(indexes) == 0 || len(c.unread) > 0 && ctx.Err() != nil:
		return errors.Join(errs[:min(len(errs), maxDescriptions)]...)
	case len(indexes) == 1:
		c.index = indexes[0]
	default:
		var entries []entry
		for _, x := range indexes {
			entries = append(entries, x.entries...)
		}
		c.index = newIndex(entries)
	}
	return nil
}
