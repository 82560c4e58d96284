package vault

import (
	"context"
	"time"

	"github.com/poppygo/poppy-go/poppy/store"
)

// GetCopy returns what [PutCopy] stored at p, or nil if there is nothing.
func GetCopy(ctx context.Context, p Path) ([]byte, error) {
	record, err := p.vault.store.get(ctx, p.key)
	if err != nil || record.Version == 0 {
		return nil, err
	}
	return p.vault.keys.open(p.key, record.Value)
}

// PutCopy seals data at p, with no padding. It is for what can be had again, and so
// replaces even a record that cannot be opened.
func PutCopy(ctx context.Context, p Path, data []byte, expires time.Time) error {
	value, err := p.vault.keys.seal(p.key, data)
	if err != nil {
		return err
	}
	return p.rewrite(ctx, func(old store.Record) error { return p.vault.replace(ctx, p.key, old, value, expires) })
}
