package copies

import (
	"context"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/guard"
)

// Read gets one document through c, from the store of its Source if a copy there is
// fresh and opts.Fresh is not set. accept checks the document, and says how long it is
// fresh from its fetch. Only what it accepts is stored. Read returns how much of that time is left.
func Read(ctx context.Context, c *http.Client, key Key, opts guard.GetOptions, accept func(*guard.Document) (time.Duration, error)) (time.Duration, error) {
	source, fetch := Of(c), &Fetch{}
	ctx = guard.WithCompany(ctx, key.Company)
	if !opts.Fresh {
		fetch.Earlier = source.Load(ctx, key)
	}
	if set := fetch.Earlier; set != nil {
		if doc, err := source.Playback(set).Get(ctx, c, key.URL, opts); err == nil {
			lifetime, err := accept(doc)
			if left := lifetime - time.Since(set.Fetched); err == nil && left > 0 {
				return left, nil
			}
		}
	}
	doc, err := fetch.Get(ctx, c, key.URL, opts)
	if err != nil {
		return 0, err
	}
	lifetime, err := accept(doc)
	if err == nil {
		source.Save(key, fetch)
	} else if opts.Fresh {
		source.Save(key, nil)
	}
	return lifetime, err
}
