// Package vault keeps typed records in a store, sealed, under names that reveal
// nothing.
//
// A record's key is a path. Its segments are either fixed, public names or HMACs
// under a random index key, which is itself a sealed record, so that sealing keys
// can change while paths stay. Only an erasure overwrites or deletes what was not
// first opened. Everything here is safe for concurrent use.
package vault

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy/store"
)

var (
	// ErrWrongKey is matched when a record cannot be opened with the keys given:
	// it was sealed under another, was altered, or is not sealed as configured.
	ErrWrongKey = problem.New("wrong sealing key", "state_locked", "This assistant cannot unlock its saved data.")
	// ErrUnavailable wraps every failure or timeout of the store.
	ErrUnavailable = problem.StateUnavailable.New("the store is unavailable")
	// ErrNewerFormat is matched when a record comes from a newer release.
	ErrNewerFormat = store.ErrNewerFormat
	// ErrUnchanged is what the function given to [Update] returns to write nothing.
	ErrUnchanged = problem.Application.New("the record is unchanged")
)

// The top of the tree of keys.
const (
	indexRecord  = "index"
	sharedFolder = "shared"
	usersFolder  = "user"
)

var folders = []string{sharedFolder, usersFolder}

// Options configure a [Vault].
type Options struct {
	// Keys are 32 bytes each. The first seals, and all open.
	Keys [][]byte
	// Unsealed allows a durable store with no Keys.
	Unsealed bool
	// Timeout bounds each call to the store. The default is 5 seconds.
	Timeout time.Duration
	// Owner is the agent whose store it has to be.
	Owner Owner
	// Adopt is called before a folder that an earlier release wrote gets its generation.
	Adopt func(ctx context.Context, folder Path) error
}

// A Vault is a store with the keys to it.
type Vault struct {
	store    timedStore
	keys     *keyring
	owner    Owner
	adopt    func(context.Context, Path) error
	indexKey atomic.Pointer[[keyBytes]byte]
}

// New returns a Vault over s. It does no I/O. With no key and without
// Options.Unsealed it accepts only a *store.Memory.
func New(s store.Store, opts Options) (*Vault, error) {
	_, inMemory := s.(*store.Memory)
	switch {
	case s == nil:
		return nil, errors.New("the store is nil")
	case opts.Timeout < 0:
		return nil, errors.New("the store's timeout is negative")
	case len(opts.Keys) > 0 && opts.Unsealed:
		return nil, errors.New("both SealingKeys and InsecureUnsealedStore are set: a store is either sealed or not, so set only one")
	case len(opts.Keys) == 0 && !opts.Unsealed && !inMemory:
		return nil, errors.New("a durable store holds Users' tokens, so it needs a sealing key: set SealingKeys (NewSealingKey makes one), or InsecureUnsealedStore to keep them in the clear")
	}
	keys, err := newKeyring(opts.Keys)
	if err != nil {
		return nil, err
	}
	timed := timedStore{store: s}
	if !inMemory { // which never waits, and is spared a timer for each call
		timed.timeout = cmp.Or(opts.Timeout, 5*time.Second)
	}
	return &Vault{store: timed, keys: keys, owner: opts.Owner, adopt: opts.Adopt}, nil
}

// User returns the folder of all that is kept for one User. The first call loads
// or creates the index key, and checks the store's owner. Outside a [Scope] the
// folder is bound to no generation: see [Vault.Begin] and [Vault.Known].
func (v *Vault) User(ctx context.Context, name string) (Path, error) {
	if err := v.loadIndexKey(ctx); err != nil {
		return Path{}, err
	}
	folder := Path{vault: v, key: usersFolder, user: name}.Named(name)
	if bound := Bound(ctx); bound.key == folder.key {
		folder.generation = bound.generation
	}
	return folder, nil
}

// Shared returns the folder for records of no one User.
func (v *Vault) Shared(ctx context.Context) (Path, error) {
	if err := v.loadIndexKey(ctx); err != nil {
		return Path{}, err
	}
	return Path{vault: v, key: sharedFolder}, nil
}

// loadIndexKey takes no lock, so that callers do not queue behind a store that is
// down. Those who race are settled by the store, as instances are.
func (v *Vault) loadIndexKey(ctx context.Context) error {
	if v.indexKey.Load() != nil {
		return nil
	}
	record, err := v.store.get(ctx, indexRecord)
	if err == nil && record.Version == 0 {
		record, err = v.createIndexKey(ctx)
	}
	if err != nil {
		return err
	}
	key, err := v.keys.open(indexRecord, record.Value)
	if err != nil {
		return err
	}
	if len(key) != keyBytes {
		return fmt.Errorf("the store's record %q is damaged: restore it from a backup", indexRecord)
	}
	if err := v.checkOwner(ctx); err != nil {
		return err
	}
	v.indexKey.Store((*[keyBytes]byte)(key))
	return nil
}

// createIndexKey returns the index record of whoever created it first.
func (v *Vault) createIndexKey(ctx context.Context) (store.Record, error) {
	// A new index key would silently orphan any record that is already there.
	used, err := v.holdsRecords(ctx)
	if err != nil {
		return store.Record{}, err
	}
	if !used {
		key := make([]byte, keyBytes)
		rand.Read(key)
		sealed, err := v.keys.seal(indexRecord, key)
		if err == nil {
			err = v.store.swap(ctx, indexRecord, 0, sealed, time.Time{})
		}
		if err != nil && !errors.Is(err, store.ErrConflict) {
			return store.Record{}, err
		}
	}
	record, err := v.store.get(ctx, indexRecord)
	if err == nil && record.Version == 0 {
		err = fmt.Errorf("the store has lost its record %q, without which no other can be found: restore it from a backup, or start with an empty store", indexRecord)
	}
	return record, err
}

func (v *Vault) holdsRecords(ctx context.Context) (bool, error) {
	for _, folder := range folders {
		if page, err := v.store.list(ctx, folder+"/", "", 1); err != nil || len(page) > 0 {
			return len(page) > 0, err
		}
	}
	return false, nil
}
