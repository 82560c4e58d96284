package vault

import (
	"context"

	"github.com/poppygo/poppy-go/poppy/store"
)

// Reseal rewrites under the first key every record that is under another, and
// returns how many there were. It keeps expiries, is safe beside other writers,
// and can be run again after an interruption. Records that cannot be opened stay,
// and are reported once the rest are done.
func (v *Vault) Reseal(ctx context.Context) (int, error) {
	if err := v.loadIndexKey(ctx); err != nil {
		return 0, err
	}
	count := 0
	reseal := func(record store.Record) error {
		if record.Version == 0 {
			return nil
		}
		plaintext, err := v.keys.open(record.Key, record.Value)
		if err != nil || v.keys.underFirstKey(record.Value) {
			return err
		}
		value, err := v.keys.seal(record.Key, plaintext)
		if err != nil {
			return err
		}
		if err := v.replace(ctx, record.Key, record, value, record.Expires); err != nil {
			return err
		}
		count++
		return nil
	}
	err := v.rewriteBelow(ctx, folders, func(string) func(store.Record) error { return reseal })
	if err == nil {
		// Last, so that an instance that drops the old key too soon fails at once,
		// not at some unlucky User.
		err = Path{vault: v, key: indexRecord}.rewrite(ctx, reseal)
	}
	return count, err
}
