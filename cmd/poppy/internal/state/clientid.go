package state

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const keptSuffix = ".kept-"

// ChangeClientID gives the agent another client ID, and keeps its keys. A database
// belongs to one client ID, so it is set aside until the agent has that one again.
func (f Folder) ChangeClientID(ctx context.Context, clientID string) error {
	unlock, err := f.Lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	id, err := f.Identity()
	if err != nil || id.ClientID == clientID {
		return err
	}
	// With no database in sight, Init would replace a key that is only out of reach.
	if _, err := f.SealingKey(ctx, id); err != nil {
		return err
	}
	database, aside := f.DatabasePath(), f.keptPath(id.ClientID)
	switch {
	case exists(database + "-wal"): // SQLite removes it with the last connection.
		return errors.New("the state folder is in use: quit any assistant that runs the gateway, run `" + f.Suggest.Line("status") + "`, and try again")
	case exists(database) && exists(aside):
		return fmt.Errorf("%w: both %s and %s are for %s; move away the one that you do not want", ErrDamaged, database, aside, id.ClientID)
	}
	undoAside, err := moveIfThere(database, aside)
	if err != nil {
		return err
	}
	undoReturn, err := moveIfThere(f.keptPath(clientID), database)
	if err == nil {
		id.ClientID = clientID
		err = f.writeSettings(id)
	}
	if err != nil {
		return errors.Join(err, undoReturn(), undoAside())
	}
	return nil
}

func moveIfThere(from, to string) (undo func() error, err error) {
	if exists(from) {
		if err = os.Rename(from, to); err == nil {
			return func() error { return os.Rename(to, from) }, nil
		}
	}
	return func() error { return nil }, err
}

func (f Folder) keptPath(clientID string) string {
	sum := sha256.Sum256([]byte(clientID))
	return fmt.Sprintf("%s%s%x", f.DatabasePath(), keptSuffix, sum[:8])
}

// HasKept reports whether a database has been set aside for clientID.
func (f Folder) HasKept(clientID string) bool { return exists(f.keptPath(clientID)) }

// KeepsOthers reports whether a database has been set aside for any client ID.
func (f Folder) KeepsOthers() bool {
	entries, _ := os.ReadDir(string(f.Dir)) // A folder that cannot be read fails elsewhere.
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool {
		return strings.HasPrefix(e.Name(), filepath.Base(f.DatabasePath())+keptSuffix)
	})
}
