// Package state keeps the command's folder: the agent's identity, the database,
// and the key that seals it. Any number of processes may use one folder at once.
package state

import (
	"cmp"
	"context"
	"crypto"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/shell"
	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
	"github.com/poppygo/poppy-go/internal/client/statedir"
)

const maxSettings = 1 << 20

// Errors to test for with [errors.Is].
var (
	ErrNotInitialized = errors.New("there is no agent yet")
	ErrOtherAgent     = errors.New("another agent lives here")
	ErrDamaged        = errors.New("the state folder is damaged")
	ErrNoSealingKey   = errors.New("the sealing key cannot be had")
)

// A Folder is a state folder, which need not exist yet.
type Folder struct {
	statedir.Dir
	// Keyring is the OS keyring, or nil if there is none.
	Keyring Keyring
	// Portable keeps a new sealing key in the folder, so that a copy of it works anywhere.
	Portable bool
	// GivenSealingKey is the value of [SealingKeyVariable].
	GivenSealingKey string
	// Suggest writes the commands that errors name.
	Suggest shell.Suggester
}

// An Identity is who the agent is.
type Identity struct {
	ClientID string `json:"client_id"`
	Name     string `json:"name,omitempty"`
	// KeyringEntry names the sealing key in the keyring, if it is kept there.
	KeyringEntry string        `json:"keyring_entry,omitempty"`
	Key          crypto.Signer `json:"-"`
}

// Identity reads the agent's identity, and writes nothing.
func (f Folder) Identity() (*Identity, error) {
	data, err := textfile.Read(f.SettingsPath(), maxSettings)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s: make one with `%s`, or try `%s` or `%s`, which need none",
			ErrNotInitialized, f.Dir, f.Suggest.Line("init"), f.Suggest.Line("demo"), f.Suggest.Line("mock"))
	}
	if err != nil {
		return nil, err
	}
	id := &Identity{}
	if json.Unmarshal(textfile.Decode(data), id) != nil || id.ClientID == "" {
		return nil, fmt.Errorf("%w: %s names no client_id; restore it, or delete it and run `%s` again", ErrDamaged, f.SettingsPath(), f.initLine("URL"))
	}
	if id.Key, err = f.ReadKey(); err != nil {
		return nil, f.damagedKey(err)
	}
	return id, nil
}

func (f Folder) initLine(clientID string) string {
	return f.Suggest.Line("init", "--client-id", clientID, "--out", "DIR")
}

func (f Folder) damagedKey(err error) error {
	return fmt.Errorf("%w: %w; restore %s, or begin again in another --state folder", ErrDamaged, err, f.KeyPath())
}

// Init gives the folder an identity, or returns the one that it has for that
// client ID. A key that is there is always kept. An empty name keeps the name.
// If vet refuses the identity, nothing is saved.
func (f Folder) Init(ctx context.Context, clientID, name string, vet func(*Identity) error) (id *Identity, newKey bool, err error) {
	unlock, err := f.Lock(ctx)
	if err != nil {
		return nil, false, err
	}
	defer unlock()

	switch id, err = f.Identity(); {
	case errors.Is(err, ErrNotInitialized):
		id = &Identity{ClientID: clientID}
		if id.Key, newKey, err = f.firstKey(); err != nil {
			return nil, false, err
		}
	case err != nil:
		return nil, false, err
	case id.ClientID != clientID:
		return nil, false, fmt.Errorf("%w: %s holds the key of %s. Give that client ID, or another --state folder for a second agent",
			ErrOtherAgent, f.Dir, id.ClientID)
	}
	id.Name = cmp.Or(name, id.Name)
	if err := vet(id); err != nil {
		return nil, false, err
	}
	if err := f.save(ctx, id, newKey); err != nil {
		return nil, false, err
	}
	return id, newKey, nil
}

// firstKey takes a key that the owner, or an interrupted Init, has left in the folder.
func (f Folder) firstKey() (key crypto.Signer, made bool, err error) {
	switch key, err = f.ReadKey(); {
	case errors.Is(err, fs.ErrNotExist) && !f.HasDatabase():
		key, err = statedir.NewKey()
		return key, true, err
	case err != nil:
		return nil, false, f.damagedKey(err)
	}
	return key, false, nil
}

// save writes the settings last, so that whoever finds them finds the rest.
func (f Folder) save(ctx context.Context, id *Identity, newKey bool) error {
	if err := f.MakePrivate(); err != nil {
		return err
	}
	if newKey {
		if err := f.WriteKey(id.Key); err != nil {
			return err
		}
	}
	if err := f.ensureSealingKey(ctx, id); err != nil {
		return err
	}
	return f.writeSettings(id)
}

func (f Folder) writeSettings(id *Identity) error {
	settings, err := json.MarshalIndent(id, "", "  ")
	if err != nil {
		return err
	}
	return statedir.WriteFile(f.SettingsPath(), append(settings, '\n'), 0o600)
}
