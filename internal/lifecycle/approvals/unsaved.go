package approvals

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/vault"
)

// unsavedOutcomes are those that the store did not take, by their entries' keys.
// They are few, since nothing is sent while the store is down.
type unsavedOutcomes struct {
	mu     sync.Mutex
	saves  map[string]func(context.Context) error
	timer  *time.Timer
	closed bool
}

// keep tries save at an interval, until the store answers.
func (u *unsavedOutcomes) keep(key string, interval time.Duration, save func(context.Context) error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.saves == nil {
		u.saves = map[string]func(context.Context) error{}
	}
	u.saves[key] = save
	u.schedule(interval)
}

// schedule is called with u.mu held.
func (u *unsavedOutcomes) schedule(interval time.Duration) {
	if u.timer != nil || u.closed || len(u.saves) == 0 {
		return
	}
	u.timer = time.AfterFunc(interval, func() {
		_ = u.saveAll(context.Background()) // What is left gets another try.
		u.mu.Lock()
		defer u.mu.Unlock()
		u.timer = nil
		u.schedule(interval)
	})
}

// save saves the outcome under key, if there is one. It fails only while that is still unsaved.
func (u *unsavedOutcomes) save(ctx context.Context, key string) error {
	u.mu.Lock()
	save := u.saves[key]
	u.mu.Unlock()
	if save == nil {
		return nil
	}
	if err := save(context.WithoutCancel(ctx)); errors.Is(err, vault.ErrUnavailable) {
		return fmt.Errorf("saving an approval's outcome: %w", err)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.saves, key)
	return nil
}

func (u *unsavedOutcomes) saveAll(ctx context.Context) error {
	u.mu.Lock()
	keys := slices.Collect(maps.Keys(u.saves))
	u.mu.Unlock()
	for _, key := range keys {
		if err := u.save(ctx, key); err != nil {
			return err
		}
	}
	return nil
}

// stop ends the tries in the background.
func (u *unsavedOutcomes) stop() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.closed = true
	if u.timer != nil {
		u.timer.Stop()
	}
}
