package vault

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy/store"
)

// A generation lasts from a User's first record until they are forgotten. Its
// random ID is a record in their folder, so nothing has to outlast the folder.
// A Path can be bound to a generation. Once that has ended, the Path finds
// nothing that was written since, and creates nothing.
//
// A record that is written through such a Path ends in the ID, after its JSON.
// Reading or changing it then takes no further call to the store: if the
// generation has ended, the erasure has yet to reach the record, and will.
type generation struct {
	key string // of the record that holds the current ID
	id  string // "" for a Path that is not bound
}

const (
	generationRecord = "generation"
	// noGeneration binds a Path to a generation that never was.
	noGeneration = "none"
)

// A storedGeneration has no ID while the User is being erased.
type storedGeneration struct {
	ID string `json:"id,omitempty"`
	// User is their name, by which the Users can be listed.
	User string `json:"user,omitempty"`
}

var (
	// ErrForgotten is the error for a write through a Path whose generation has ended.
	ErrForgotten = problem.New("the User has been forgotten since this began: open a new Session if they have come back", "forgotten", "Your data has been erased since this began. Start again.")
	// ErrInUse means that something new was stored for a User during their erasure.
	ErrInUse = errors.New("the User is still opening Sessions or signing in")
)

// A Scope is a context in which the User of Folder is always given that folder,
// with its generation. It lets code that knows only the User's name write for a
// Session.
type Scope struct {
	context.Context
	Folder Path
}

type scopeKey struct{}

// Value implements [context.Context].
func (s *Scope) Value(key any) any {
	if key == (scopeKey{}) {
		return s
	}
	return s.Context.Value(key)
}

// Bind returns ctx within a [Scope]. The zero Path leaves any scope that ctx has.
func Bind(ctx context.Context, folder Path) context.Context { return &Scope{ctx, folder} }

// Bound returns the folder of the [Scope] of ctx, or the zero Path.
func Bound(ctx context.Context) Path {
	if scope, ok := ctx.Value(scopeKey{}).(*Scope); ok {
		return scope.Folder
	}
	return Path{}
}

// Begin returns a User's folder, bound to their generation. It starts one if
// there is none, so it is for what a User who was forgotten may come back with.
func (v *Vault) Begin(ctx context.Context, name string) (Path, error) {
	return v.bind(ctx, name, true)
}

// Known is [Vault.Begin] for work that follows from what is already stored. If
// nothing is, the folder that it returns stays empty.
func (v *Vault) Known(ctx context.Context, name string) (Path, error) {
	return v.bind(ctx, name, false)
}

func (v *Vault) bind(ctx context.Context, name string, begin bool) (Path, error) {
	folder, err := v.User(ctx, name)
	if err != nil || folder.generation.id != "" {
		return folder, err
	}
	at := folder.Kind(generationRecord)
	id := noGeneration
	err = at.rewrite(ctx, func(record store.Record) error {
		stored, err := v.readGeneration(record)
		switch {
		case err != nil:
			return err
		case stored != nil && stored.ID != "":
			id = stored.ID
			return nil
		case stored != nil && !begin:
			return nil
		case stored == nil:
			// Earlier releases kept no generation, and other records need none.
			page, err := v.store.list(ctx, folder.key+"/", "", 1)
			if err == nil && len(page) > 0 && v.adopt != nil {
				err = v.adopt(ctx, folder)
			}
			if err != nil || len(page) == 0 && !begin {
				return err
			}
		}
		next := rand.Text()
		err = at.writeGeneration(ctx, record, next)
		if err == nil {
			id = next
		}
		return err
	})
	if err != nil {
		return Path{}, err
	}
	folder.generation = generation{at.key, id}
	return folder, nil
}

// readGeneration takes a damaged record for an absent one, as a new ID replaces it.
func (v *Vault) readGeneration(record store.Record) (*storedGeneration, error) {
	stored, err := read[storedGeneration](v, record)
	if errors.Is(err, ErrDamaged) {
		return nil, nil
	}
	return stored, err
}

func (p Path) writeGeneration(ctx context.Context, old store.Record, id string) error {
	stored := storedGeneration{ID: id}
	if id != "" {
		stored.User = p.user
	}
	value, err := encode(p, &stored)
	if err != nil {
		return err
	}
	return p.vault.replace(ctx, p.key, old, value, time.Time{})
}

// For binds p, which is outside a User's folder, to the generation of that folder.
func (p Path) For(user Path) Path {
	p.generation, p.user, p.memo = user.generation, user.user, user.memo
	return p
}

// Generation returns the ID of the generation that p is bound to, or "".
func (p Path) Generation() string { return p.generation.id }

// wrote reports whether a record's plaintext ends in the ID. Any does for no ID.
func (g generation) wrote(text []byte) bool {
	return bytes.HasSuffix(bytes.TrimRight(text, " "), []byte(g.id))
}

// checkGeneration fails with ErrForgotten if p is bound to one that has ended.
func (p Path) checkGeneration(ctx context.Context) error {
	if p.generation.id == "" {
		return nil
	}
	record, err := p.vault.store.get(ctx, p.generation.key)
	if err != nil {
		return err
	}
	stored, err := p.vault.readGeneration(record)
	if err == nil && (stored == nil || stored.ID != p.generation.id) {
		return ErrForgotten
	}
	return err
}

// create stores the first value at p, where old, if present, is of a later generation.
// The generation is checked before, and again afterwards.
func (p Path) create(ctx context.Context, old store.Record, value []byte, expires time.Time) error {
	if old.Version != 0 || !p.memo.isChecked() {
		if err := p.checkGeneration(ctx); err != nil {
			return err
		}
	}
	grouped := p.memo.join(p)
	if err := p.swap(ctx, 0, value, expires); err != nil || grouped {
		return err
	}
	return p.confirm(ctx, []Path{p})
}
