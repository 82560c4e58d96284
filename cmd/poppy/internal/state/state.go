// Package state keeps the command's folder: the agent's identity, the database,
// and the key that seals it. Any number of processes may use one folder at once.
package state

import (
	"cmp"
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/textfile"
	"github.com/poppygo/poppy-go/session"
)

const (
	settingsFile = "settings.json"
	keyFile      = "agent-key.pem"
	sealingFile  = "sealing.key"
	databaseFile = "state.db"
	lockFile     = "init.lock"

	maxFile = 1 << 20
)

// Errors to test for with [errors.Is].
var (
	ErrNotInitialized = errors.New("there is no agent yet")
	ErrOtherAgent     = errors.New("another agent lives here")
	ErrDamaged        = errors.New("the state folder is damaged")
	ErrNoSealingKey   = errors.New("the sealing key cannot be had")
)

// A Folder is a state folder, which need not exist yet.
type Folder struct {
	Path string
	// Keyring is the OS keyring, or nil if there is none.
	Keyring Keyring
	// Portable keeps a new sealing key in the folder, so that a copy of it works anywhere.
	Portable bool
}

// An Identity is who the agent is.
type Identity struct {
	ClientID string `json:"client_id"`
	Name     string `json:"name,omitempty"`
	// KeyringEntry names the sealing key in the keyring, if it is kept there.
	KeyringEntry string        `json:"keyring_entry,omitempty"`
	Key          crypto.Signer `json:"-"`
}

// KeyPath returns the file of the agent's private key.
func (f Folder) KeyPath() string { return f.file(keyFile) }

// DatabasePath returns the SQLite file.
func (f Folder) DatabasePath() string { return f.file(databaseFile) }

func (f Folder) file(name string) string { return filepath.Join(f.Path, name) }

// Identity reads the agent's identity, and writes nothing.
func (f Folder) Identity() (*Identity, error) {
	data, err := textfile.Read(f.file(settingsFile), maxFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s: make one with `poppy init --client-id URL --out DIR`, or try `poppy demo` or `poppy mock`, which need none",
			ErrNotInitialized, f.Path)
	}
	if err != nil {
		return nil, err
	}
	id := &Identity{}
	if json.Unmarshal(textfile.Decode(data), id) != nil || id.ClientID == "" {
		return nil, fmt.Errorf("%w: %s names no client_id; restore it, or delete it and run `poppy init` again", ErrDamaged, f.file(settingsFile))
	}
	if id.Key, err = f.readKey(); err != nil {
		return nil, f.damagedKey(err)
	}
	return id, nil
}

func (f Folder) readKey() (crypto.Signer, error) {
	data, err := textfile.Read(f.KeyPath(), maxFile)
	if err != nil {
		return nil, err
	}
	return session.ReadKey(data)
}

func (f Folder) damagedKey(err error) error {
	return fmt.Errorf("%w: %w; restore %s, or begin again in another --state folder", ErrDamaged, err, f.KeyPath())
}

// Init gives the folder an identity, or returns the one that it has for that
// client ID. A key that is there is always kept. An empty name keeps the name.
// If vet refuses the identity, nothing is saved.
func (f Folder) Init(ctx context.Context, clientID, name string, vet func(*Identity) error) (id *Identity, newKey bool, err error) {
	unlock, err := f.lock(ctx)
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
			ErrOtherAgent, f.Path, id.ClientID)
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

func (f Folder) lock(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(f.Path, 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(f.file(lockFile))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, fmt.Errorf("locking %s: %w", f.Path, err)
	}
	return func() { _ = lock.Unlock() }, nil // The lock also ends with the process.
}

// firstKey takes a key that the owner, or an interrupted Init, has left in the folder.
func (f Folder) firstKey() (key crypto.Signer, made bool, err error) {
	switch key, err = f.readKey(); {
	case errors.Is(err, fs.ErrNotExist):
		key, err = NewKey()
		return key, true, err
	case err != nil:
		return nil, false, f.damagedKey(err)
	}
	return key, false, nil
}

// NewKey makes a key for an agent.
func NewKey() (crypto.Signer, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// save writes the settings last, so that whoever finds them finds the rest.
func (f Folder) save(ctx context.Context, id *Identity, newKey bool) error {
	if err := f.makePrivate(); err != nil {
		return err
	}
	if newKey {
		der, err := x509.MarshalPKCS8PrivateKey(id.Key)
		if err != nil {
			return err
		}
		if err := WriteFile(f.KeyPath(), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600); err != nil {
			return err
		}
	}
	if err := f.ensureSealingKey(ctx, id); err != nil {
		return err
	}
	settings, err := json.MarshalIndent(id, "", "  ")
	if err != nil {
		return err
	}
	return WriteFile(f.file(settingsFile), append(settings, '\n'), 0o600)
}

// makePrivate closes the folder to other users, unless it also serves some other
// purpose. The files are private either way.
func (f Folder) makePrivate() error {
	entries, err := os.ReadDir(f.Path)
	if err != nil || slices.ContainsFunc(entries, isForeign) {
		return err
	}
	return os.Chmod(f.Path, 0o700)
}

func isForeign(entry fs.DirEntry) bool {
	return !strings.HasPrefix(entry.Name(), databaseFile) && !slices.Contains([]string{settingsFile, keyFile, sealingFile, lockFile}, entry.Name())
}

// WriteFile replaces a file in one step: a reader, or a crash, never meets half of it.
func WriteFile(path string, data []byte, mode fs.FileMode) error {
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	if err = errors.Join(err, temp.Chmod(mode), temp.Sync(), temp.Close()); err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name()) // The first error is the one to report.
	}
	return err
}
