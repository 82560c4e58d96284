// Package local sets up an Agent whose keys and state are in one folder, so that
// sign-ins and approvals outlast the program:
//
//	agent, err := local.Open(ctx, "state", poppy.Config{ClientID: "https://agent.example/agent.json"})
//
// The folder is laid out as the poppy command's is: the signing key in
// agent-key.pem, the sealing key in sealing.key, and a SQLite database in state.db.
// Only its owner can read them. Any number of processes on one machine can share it.
//
// A sealing key in the folder protects a copy of the database alone. Whoever can
// read the whole folder can act in every User's accounts. To keep the keys
// elsewhere, give them as Config.Keys and Config.SealingKeys: no file is then
// read or made for them.
package local

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"

	"github.com/poppygo/poppy-go/internal/client/statedir"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/store/sqlite"
)

// An Agent is a [poppy.Agent] that owns its store.
type Agent struct {
	*poppy.Agent
	store *sqlite.Store
}

// Open returns an Agent that keeps its state in the folder dir. The first call
// makes the folder, the database, and whichever keys config lacks. Config.Store
// has to be nil. The context covers only the opening.
//
// A key is never replaced: a folder that has a database but has lost a key is
// refused. When Open puts a new sealing key beside the database, it says so once,
// at level Warn, to Config.Logger or else to [slog.Default].
func Open(ctx context.Context, dir string, config poppy.Config) (*Agent, error) {
	switch {
	case strings.TrimSpace(dir) == "":
		return nil, errors.New("local: name a folder for the keys and the database")
	case config.Store != nil || config.InsecureUnsealedStore:
		return nil, errors.New("local: Open makes a sealed store of its own: unset Config.Store and InsecureUnsealedStore, or use poppy.New")
	}
	store, err := setUp(ctx, statedir.Dir(dir), &config)
	if err != nil {
		return nil, fmt.Errorf("local: opening %s: %w", dir, err)
	}
	config.Store = store
	agent, err := poppy.New(config)
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return &Agent{Agent: agent, store: store}, nil
}

// Close closes the Agent, as [poppy.Agent.Close] does, and then its store.
func (a *Agent) Close(ctx context.Context) error {
	err := a.Agent.Close(ctx)
	return errors.Join(err, a.store.Close())
}

// setUp gives config the keys that it lacks, and opens the database. That comes
// last, so that whoever finds it finds the keys.
func setUp(ctx context.Context, dir statedir.Dir, config *poppy.Config) (*sqlite.Store, error) {
	unlock, err := dir.Lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()

	if !dir.HasDatabase() {
		if err := dir.MakePrivate(); err != nil {
			return nil, err
		}
	}
	if len(config.Keys) == 0 {
		key, err := signingKey(dir)
		if err != nil {
			return nil, err
		}
		config.Keys = []crypto.Signer{key}
	}
	if len(config.SealingKeys) == 0 {
		key, err := sealingKey(ctx, dir, cmp.Or(config.Logger, slog.Default()))
		if err != nil {
			return nil, err
		}
		config.SealingKeys = []poppy.SealingKey{key}
	}
	return sqlite.Open(ctx, dir.DatabasePath(), nil)
}

func signingKey(dir statedir.Dir) (crypto.Signer, error) {
	key, err := dir.ReadKey()
	if err == nil {
		return key, nil
	}
	if !errors.Is(err, fs.ErrNotExist) || dir.HasDatabase() {
		return nil, fmt.Errorf("the signing key cannot be read (%w): restore %s, or give the key as Config.Keys", err, dir.KeyPath())
	}
	key, err = statedir.NewKey()
	if err != nil {
		return nil, err
	}
	return key, dir.WriteKey(key)
}

func sealingKey(ctx context.Context, dir statedir.Dir, logger *slog.Logger) (poppy.SealingKey, error) {
	key, err := dir.ReadSealingKey()
	if err == nil {
		return key, nil
	}
	if !errors.Is(err, fs.ErrNotExist) || dir.HasDatabase() {
		return key, fmt.Errorf("the sealing key cannot be read (%w): restore %s, or give the key as Config.SealingKeys", err, dir.SealingKeyPath())
	}
	key = poppy.NewSealingKey()
	if err := dir.WriteSealingKey(key); err != nil {
		return key, err
	}
	logger.WarnContext(ctx, "poppy: made a sealing key beside the database, so whoever can read the folder can act in its Users' accounts; "+
		"to keep it apart, give it as Config.SealingKeys and delete the file", "file", dir.SealingKeyPath())
	return key, nil
}
