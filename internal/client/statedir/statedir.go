// Package statedir lays out a folder that holds an agent's keys and database. The
// command and poppy/local share it, so that either opens a folder of the other's.
package statedir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

const (
	settingsFile = "settings.json"
	keyFile      = "agent-key.pem"
	sealingFile  = "sealing.key"
	databaseFile = "state.db"
	lockFile     = "init.lock"
	ignoreFile   = ".gitignore"

	lockRetry = 20 * time.Millisecond
)

// A Dir is the path of a state folder, which need not exist yet.
type Dir string

// SettingsPath returns the file of the command's settings.
func (d Dir) SettingsPath() string { return d.file(settingsFile) }

// KeyPath returns the file of the agent's private key.
func (d Dir) KeyPath() string { return d.file(keyFile) }

// SealingKeyPath returns the file of the sealing key.
func (d Dir) SealingKeyPath() string { return d.file(sealingFile) }

// DatabasePath returns the SQLite file.
func (d Dir) DatabasePath() string { return d.file(databaseFile) }

func (d Dir) file(name string) string { return filepath.Join(string(d), name) }

// HasDatabase reports whether the database may exist. Such a folder never gets a
// new key, which would lock its owner out of all that the old one signed or sealed.
func (d Dir) HasDatabase() bool {
	_, err := os.Lstat(d.DatabasePath())
	return !errors.Is(err, fs.ErrNotExist)
}

// Lock makes the folder, and waits until no other process is setting it up.
func (d Dir) Lock(ctx context.Context) (unlock func(), err error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(d.file(lockFile))
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return nil, fmt.Errorf("locking %s: %w", d, err)
	}
	return func() { _ = lock.Unlock() }, nil // The lock also ends with the process.
}

// MakePrivate closes the folder to other users and keeps it out of git, unless it
// also serves some other purpose. The files are private either way.
func (d Dir) MakePrivate() error {
	entries, err := os.ReadDir(string(d))
	if err != nil || slices.ContainsFunc(entries, isForeign) {
		return err
	}
	if err := os.Chmod(string(d), 0o700); err != nil {
		return err
	}
	if _, err := os.Lstat(d.file(ignoreFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return WriteFile(d.file(ignoreFile), []byte("*\n"), 0o600)
}

func isForeign(entry fs.DirEntry) bool {
	ours := []string{settingsFile, keyFile, sealingFile, lockFile, ignoreFile}
	return !strings.HasPrefix(entry.Name(), databaseFile) && !slices.Contains(ours, entry.Name())
}

// WriteFile replaces a file in one step: a reader, or a crash, never meets half of it.
func WriteFile(path string, data []byte, mode fs.FileMode) error {
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	_, err = temp.Write(data)
	err = errors.Join(err, temp.Chmod(mode), temp.Sync(), temp.Close())
	if err == nil {
		err = os.Rename(temp.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temp.Name()) // The first error is the one to report.
	}
	return err
}
