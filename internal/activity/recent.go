package activity

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/vault"
)

// batchDelay is how long exchanges gather, so that no request waits for the store.
const batchDelay = time.Second

// Recent keeps each User's last exchanges in the store.
type Recent struct {
	vault  *vault.Vault
	keep   int
	logger *slog.Logger
	saving chan struct{} // held during a flush, so that Read and Drop come after it

	mu      sync.Mutex
	unsaved map[string][]Exchange
	timer   *time.Timer
}

// NewRecent returns a Recent that keeps up to keep exchanges for each User.
func NewRecent(v *vault.Vault, keep int, logger *slog.Logger) *Recent {
	return &Recent{vault: v, keep: keep, logger: logger, saving: make(chan struct{}, 1)}
}

type history struct {
	Exchanges []Exchange `json:"exchanges"`
}

func (r *Recent) add(e Exchange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unsaved == nil {
		r.unsaved = map[string][]Exchange{}
		r.timer = time.AfterFunc(batchDelay, func() {
			if err := r.Flush(context.Background()); err != nil {
				r.logger.Warn("recent activity was not saved", "error", err)
			}
		})
	}
	r.unsaved[e.User] = r.newest(append(r.unsaved[e.User], e))
}

func (r *Recent) newest(exchanges []Exchange) []Exchange {
	return exchanges[max(len(exchanges)-r.keep, 0):]
}

// Flush saves what has gathered. What it cannot save is dropped, so that a store
// that is down costs no memory.
func (r *Recent) Flush(ctx context.Context) error {
	select {
	case r.saving <- struct{}{}:
		defer func() { <-r.saving }()
	case <-ctx.Done():
		return ctx.Err()
	}
	r.mu.Lock()
	batch := r.unsaved
	if r.unsaved = nil; r.timer != nil {
		r.timer.Stop()
	}
	r.mu.Unlock()

	var failures []error
	for user, exchanges := range batch {
		err := r.save(ctx, user, exchanges)
		if failures = append(failures, err); errors.Is(err, vault.ErrUnavailable) {
			break
		}
	}
	return errors.Join(failures...)
}

func (r *Recent) save(ctx context.Context, user string, exchanges []Exchange) error {
	folder, err := r.vault.User(ctx, user)
	if err != nil {
		return err
	}
	_, err = vault.Update(ctx, folder.Kind("activity"), func(h *history) (*history, time.Time, error) {
		if h == nil {
			h = &history{}
		}
		h.Exchanges = append(h.Exchanges, exchanges...)
		slices.SortStableFunc(h.Exchanges, func(a, b Exchange) int { return a.Start.Compare(b.Start) })
		h.Exchanges = r.newest(h.Exchanges)
		return h, time.Now().Add(30 * 24 * time.Hour), nil
	})
	return err
}

// Read returns the saved exchanges in a User's folder, oldest first.
func Read(ctx context.Context, folder vault.Path) ([]Exchange, error) {
	h, err := vault.Get[history](ctx, folder.Kind("activity"))
	if h == nil {
		return nil, err
	}
	return h.Exchanges, nil
}
