package copies

import (
	"context"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/guard"
)

// An Accept checks a document, and says how long it is fresh from its fetch.
type Accept func(*guard.Document) (time.Duration, error)

// Read gets one document through c, from the store of its Source if a copy there is
// fresh and opts.Fresh is not set. Only what accept takes is stored. Read returns how
// much longer it is fresh.
func Read(ctx context.Context, c *http.Client, key Key, opts guard.GetOptions, accept Accept) (time.Duration, error) {
	source, fetch := Of(c), &Fetch{}
	ctx = guard.WithCompany(ctx, key.Company)
	if !opts.Fresh {
		fetch.Earlier = source.Load(ctx, key)
	}
	if left, err := readCopy(ctx, c, fetch.Earlier, key, opts, accept); err == nil && left > 0 {
		return left, nil
	}
	doc, err := fetch.Get(ctx, c, key.URL, opts)
	if err != nil {
		return 0, err
	}
	lifetime, err := accept(doc)
	passing := doc.Status >= http.StatusInternalServerError || doc.Status == http.StatusTooManyRequests
	if err == nil {
		source.Save(key, fetch)
	} else if opts.Fresh || fetch.Earlier != nil && !passing {
		source.Save(key, nil)
	}
	return lifetime, err
}

// ReadStored is [Read] from the store alone. The time is negative for an expired copy.
func ReadStored(ctx context.Context, c *http.Client, key Key, opts guard.GetOptions, accept Accept) (time.Duration, error) {
	ctx = guard.WithCompany(ctx, key.Company)
	return readCopy(ctx, c, Of(c).Load(ctx, key), key, opts, accept)
}

func readCopy(ctx context.Context, c *http.Client, set *Set, key Key, opts guard.GetOptions, accept Accept) (time.Duration, error) {
	if set == nil {
		return 0, errNoCopy
	}
	doc, err := Of(c).Playback(set).Get(ctx, c, key.URL, opts)
	if err != nil {
		return 0, err
	}
	lifetime, err := accept(doc)
	return lifetime - time.Since(set.Fetched), err
}
