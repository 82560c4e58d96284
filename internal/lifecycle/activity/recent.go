package activity

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
	"github.com/poppygo/poppy-go/internal/wire/clock"
)

const (
	// batchDelay is how long exchanges gather, so that no request waits for the store.
	batchDelay = time.Second
	// maxUnsaved bounds the exchanges that wait in memory while the store is down.
	maxUnsaved = 100_000
	// A store that fails this many saves in a row is left alone until the next batch.
	maxFailures = 3
	retryPause  = 100 * time.Millisecond
)

// Recent keeps each User's last exchanges in the store.
type Recent struct {
	vault  *vault.Vault
	keep   int
	logger *slog.Logger

	mu      sync.Mutex
	unsaved map[string][]entry // by User; an entry leaves only once it is stored
	count   int                // of the entries in unsaved
	dropped int                // for lack of room, and not yet logged
	// stopBatch ends the batch that is due or running. It is nil if there is none.
	stopBatch func()
	closed    bool
}

// NewRecent returns a Recent that keeps up to keep exchanges for each User.
func NewRecent(v *vault.Vault, keep int, logger *slog.Logger) *Recent {
	return &Recent{vault: v, keep: keep, logger: logger, unsaved: map[string][]entry{}}
}

// An entry's random ID makes it harmless to save it twice, as two callers may, or
// one whose store lost its answer.
type entry struct {
	Exchange
	ID uint64 `json:"id,omitempty"`

	folder vault.Path // of the Session that made the exchange; zero if that is not known
}

type history struct {
	Exchanges []entry `json:"exchanges"`
}

func (r *Recent) add(ctx context.Context, e Exchange) {
	added := entry{Exchange: e, ID: rand.Uint64(), folder: vault.Bound(ctx)}
	r.mu.Lock()
	defer r.mu.Unlock()
	entries := r.unsaved[e.User]
	if r.count >= maxUnsaved && len(entries) < r.keep {
		r.dropped++
	} else {
		r.setUnsaved(e.User, r.newest(append(entries, added)))
	}
	if r.stopBatch == nil {
		r.scheduleBatch()
	}
}

func (r *Recent) newest(entries []entry) []entry { return entries[max(len(entries)-r.keep, 0):] }

// setUnsaved needs r.mu.
func (r *Recent) setUnsaved(user string, entries []entry) {
	r.count += len(entries) - len(r.unsaved[user])
	if len(entries) == 0 {
		delete(r.unsaved, user)
	} else {
		r.unsaved[user] = entries
	}
}

// scheduleBatch needs r.mu.
func (r *Recent) scheduleBatch() {
	ctx, cancel := context.WithCancel(context.Background())
	timer := time.AfterFunc(batchDelay, func() {
		defer cancel()
		r.runBatch(ctx)
	})
	r.stopBatch = func() {
		timer.Stop()
		cancel()
	}
}

func (r *Recent) runBatch(ctx context.Context) {
	err := r.saveAll(ctx)
	r.mu.Lock()
	if ctx.Err() != nil {
		r.mu.Unlock()
		return // Close has taken over.
	}
	dropped := r.dropped
	r.dropped = 0
	r.stopBatch = nil
	// After Close, the store may be closed for good.
	if r.count > 0 && (err == nil || !r.closed) {
		r.scheduleBatch()
	}
	r.mu.Unlock()
	if err != nil || dropped > 0 {
		r.logger.Warn("recent activity was not all saved", "error", err, "dropped", dropped)
	}
}

// Close saves what has gathered, and stops the timer.
func (r *Recent) Close(ctx context.Context) error {
	r.mu.Lock()
	r.closed = true
	if r.stopBatch != nil {
		r.stopBatch()
		r.stopBatch = nil
	}
	r.mu.Unlock()
	if err := r.saveAll(ctx); err != nil {
		return fmt.Errorf("saving recent activity: %w", err)
	}
	return nil
}

// saveAll tries a User again, after the others, if the store fails. It returns one
// error for all that stays unsaved.
func (r *Recent) saveAll(ctx context.Context) error {
	r.mu.Lock()
	users := slices.Collect(maps.Keys(r.unsaved))
	r.mu.Unlock()
	var unsaved error
	failures := 0
	for i := 0; i < len(users); i++ {
		err := r.Save(ctx, users[i])
		switch {
		case err == nil:
			failures = 0
		case vault.Unreadable(err):
			unsaved = cmp.Or(unsaved, err)
		default:
			failures++
			if failures == maxFailures || clock.Pause(ctx, retryPause) != nil {
				return err
			}
			users = append(users, users[i])
		}
	}
	return unsaved
}

// Save saves what has gathered for one User. What it cannot save stays for later.
func (r *Recent) Save(ctx context.Context, user string) error {
	r.mu.Lock()
	entries := slices.Clone(r.unsaved[user])
	r.mu.Unlock()
	byFolder := map[vault.Path][]entry{}
	for _, e := range entries {
		byFolder[e.folder] = append(byFolder[e.folder], e)
	}
	for folder, batch := range byFolder {
		if err := r.store(vault.Bind(ctx, folder), user, batch); err != nil && !errors.Is(err, vault.ErrForgotten) {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setUnsaved(user, without(r.unsaved[user], entries))
	return nil
}

// Drop forgets what has gathered for one User.
func (r *Recent) Drop(user string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.setUnsaved(user, nil)
}

func (r *Recent) store(ctx context.Context, user string, batch []entry) error {
	folder, err := r.vault.Known(ctx, user)
	if err != nil {
		return err
	}
	merge := func(h *history) (*history, time.Time, error) {
		h = cmp.Or(h, &history{})
		h.Exchanges = append(without(h.Exchanges, batch), batch...)
		// Not slices.SortStableFunc, whose copy for this type adds tens of kilobytes to every program.
		sort.SliceStable(h.Exchanges, func(i, j int) bool { return h.Exchanges[i].Start.Before(h.Exchanges[j].Start) })
		h.Exchanges = r.newest(h.Exchanges)
		return h, time.Now().Add(30 * 24 * time.Hour), nil
	}
	path := folder.Kind("activity")
	_, err = vault.Update(ctx, path, merge)
	if !errors.Is(err, vault.ErrDamaged) {
		return err
	}
	r.logger.WarnContext(ctx, "a User's recent activity was damaged, and starts anew", "error", err)
	if err := vault.Discard(ctx, path); err != nil {
		return err
	}
	_, err = vault.Update(ctx, path, merge)
	return err
}

// without deletes from entries those with the ID of one of others.
func without(entries, others []entry) []entry {
	ids := make(map[uint64]bool, len(others))
	for _, e := range others {
		ids[e.ID] = true
	}
	return slices.DeleteFunc(entries, func(e entry) bool { return ids[e.ID] })
}

// Read returns the saved exchanges in a User's folder, oldest first.
func Read(ctx context.Context, folder vault.Path) ([]Exchange, error) {
	h, err := vault.Get[history](ctx, folder.Kind("activity"))
	if h == nil {
		return nil, err
	}
	exchanges := make([]Exchange, len(h.Exchanges))
	for i, e := range h.Exchanges {
		exchanges[i] = e.Exchange
	}
	return exchanges, nil
}
