package state

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/zalando/go-keyring"
)

// SealingKeyVariable is the environment variable that can hold the sealing key, so
// that it is apart from the database where there is no keyring.
const SealingKeyVariable = "POPPY_SEALING_KEY"

const (
	keyringService = "poppy"
	// A keyring that is this slow to take a key is passed over. Reading may wait
	// for someone to unlock it, and has nothing to fall back on.
	keyringWriteTimeout = 10 * time.Second
	keyringReadTimeout  = time.Minute
)

// A Keyring keeps secrets. Its calls may block for ever.
type Keyring interface {
	Get(entry string) (string, error)
	Set(entry, secret string) error
}

// SystemKeyring returns the OS keyring, or nil where there is none to ask.
func SystemKeyring() Keyring {
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		return systemKeyring{}
	}
	// With no session bus to find, the D-Bus client would launch one and leave it running.
	bus := os.Getenv("DBUS_SESSION_BUS_ADDRESS")
	if bus != "" && bus != "autolaunch:" || exists(fmt.Sprintf("/run/user/%d/bus", os.Getuid())) {
		return systemKeyring{}
	}
	return nil
}

type systemKeyring struct{}

func (systemKeyring) Get(entry string) (string, error) { return keyring.Get(keyringService, entry) }
func (systemKeyring) Set(entry, secret string) error {
	return keyring.Set(keyringService, entry, secret)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// SealingPlace says where the sealing key is kept.
func (f Folder) SealingPlace(id *Identity) string {
	if f.usesKeyring(id) {
		return "the OS keyring"
	}
	if f.usesVariable(id) {
		return "the variable " + SealingKeyVariable
	}
	return f.SealingKeyPath()
}

// HoldsSealingKey reports whether the sealing key lies beside the database.
func (f Folder) HoldsSealingKey() bool { return exists(f.SealingKeyPath()) }

// usesVariable is false of a folder that has a key of its own, which the variable
// must not replace.
func (f Folder) usesVariable(id *Identity) bool {
	return f.GivenSealingKey != "" && id.KeyringEntry == "" && !f.HoldsSealingKey()
}

func (f Folder) usesKeyring(id *Identity) bool {
	return id.KeyringEntry != "" && !f.HoldsSealingKey()
}

// SealingKey reads the key that Init made. It never makes one.
func (f Folder) SealingKey(ctx context.Context, id *Identity) (poppy.SealingKey, error) {
	key, err := f.readSealingKey(ctx, id)
	if err == nil {
		return key, nil
	}
	if f.usesVariable(id) {
		return key, fmt.Errorf("%w from %s: %w", ErrNoSealingKey, f.SealingPlace(id), err)
	}
	mend := "restore it, or give it in " + SealingKeyVariable
	if f.usesKeyring(id) {
		mend = "unlock the keyring, and run this in the login session that has it"
	}
	return key, fmt.Errorf("%w from %s (%w): %s. If it is lost for good, delete %s* and run `%s` again, which keeps the agent's key and forgets all sign-ins",
		ErrNoSealingKey, f.SealingPlace(id), err, mend, f.DatabasePath(), f.initLine(id.ClientID))
}

func (f Folder) readSealingKey(ctx context.Context, id *Identity) (poppy.SealingKey, error) {
	if f.usesVariable(id) {
		return poppy.ParseSealingKey(f.GivenSealingKey)
	}
	if !f.usesKeyring(id) {
		return f.ReadSealingKey()
	}
	if f.Keyring == nil {
		return poppy.SealingKey{}, errors.New("there is no keyring here")
	}
	text, err := within(ctx, keyringReadTimeout, func() (string, error) { return f.Keyring.Get(id.KeyringEntry) })
	if err != nil {
		return poppy.SealingKey{}, err
	}
	return poppy.ParseSealingKey(text)
}

// ensureSealingKey makes a key only while there is no database: a new one would
// lock the owner out of all that the old one sealed.
func (f Folder) ensureSealingKey(ctx context.Context, id *Identity) error {
	_, err := f.SealingKey(ctx, id)
	if err == nil || f.HasDatabase() || f.KeepsOthers() || f.usesVariable(id) {
		return err
	}
	key := poppy.NewSealingKey()
	if f.Keyring != nil && !f.Portable && !f.HoldsSealingKey() {
		entry := "sealing-key-" + rand.Text()
		kept, err := within(ctx, keyringWriteTimeout, func() (string, error) {
			if err := f.Keyring.Set(entry, key.Reveal()); err != nil {
				return "", err
			}
			return f.Keyring.Get(entry)
		})
		if err == nil && kept == key.Reveal() {
			id.KeyringEntry = entry
			return nil
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	id.KeyringEntry = ""
	return f.WriteSealingKey(key)
}

// within gives up on a call that cannot be cancelled.
func within(ctx context.Context, limit time.Duration, call func() (string, error)) (string, error) {
	type answer struct {
		text string
		err  error
	}
	done := make(chan answer, 1)
	go func() {
		text, err := call()
		done <- answer{text, err}
	}()
	select {
	case a := <-done:
		return a.text, a.err
	case <-time.After(limit):
		return "", fmt.Errorf("it did not answer within %s", limit)
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
