package vault

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/poppy/store"
)

const (
	pageRecords = 256

	// Together these give up on a contended record after about five seconds.
	maxAttempts = 100
	firstPause  = time.Millisecond
	maxPause    = 70 * time.Millisecond
)

// timedStore bounds each call to a store, and marks its failures.
type timedStore struct {
	store   store.Store
	timeout time.Duration // zero for none
}

func (s timedStore) get(ctx context.Context, key string) (store.Record, error) {
	bounded, cancel := s.bound(ctx)
	defer cancel()
	record, err := s.store.Get(bounded, key)
	return record, s.explain(ctx, bounded, err)
}

func (s timedStore) swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) error {
	_, err := s.swapped(ctx, key, old, value, expires)
	return err
}

// swapped is swap that returns the new version.
func (s timedStore) swapped(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (store.Version, error) {
	if err := store.Validate(key, value); err != nil {
		return 0, err
	}
	bounded, cancel := s.bound(ctx)
	defer cancel()
	version, err := s.store.Swap(bounded, key, old, value, expires)
	if errors.Is(err, store.ErrConflict) {
		return 0, err
	}
	return version, s.explain(ctx, bounded, err)
}

func (s timedStore) list(ctx context.Context, prefix, after string, limit int) ([]store.Record, error) {
	bounded, cancel := s.bound(ctx)
	defer cancel()
	page, err := s.store.List(bounded, prefix, after, limit)
	return page, s.explain(ctx, bounded, err)
}

// below yields every record below a folder, and stops after an error.
func (s timedStore) below(ctx context.Context, folder string) iter.Seq2[store.Record, error] {
	return func(yield func(store.Record, error) bool) {
		for after := ""; ; {
			page, err := s.list(ctx, folder+"/", after, pageRecords)
			if err != nil {
				yield(store.Record{}, err)
				return
			}
			if len(page) == 0 {
				return
			}
			for _, record := range page {
				if !yield(record, nil) {
					return
				}
			}
			after = page[len(page)-1].Key
		}
	}
}

// settle runs write, which ends in a swap, on record and then, for as long as
// another writer gets in first, on what the record has become.
func (s timedStore) settle(ctx context.Context, key string, record store.Record, write func(store.Record) error) error {
	for attempt := range maxAttempts {
		err := write(record)
		if !errors.Is(err, store.ErrConflict) {
			return err
		}
		if err := clock.Pause(ctx, clock.Backoff(attempt, firstPause, maxPause)); err != nil {
			return err
		}
		if record, err = s.get(ctx, key); err != nil {
			return err
		}
	}
	return fmt.Errorf("%w: other writers changed the record %q %d times in a row: try again", ErrUnavailable, key, maxAttempts)
}

func (s timedStore) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.timeout == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, s.timeout)
}

func (s timedStore) explain(caller, bounded context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(caller.Err(), context.Canceled): // the caller left; the store is not at fault
		return caller.Err()
	case caller.Err() == nil && bounded.Err() != nil:
		return fmt.Errorf("%w: no answer within %v: %w", ErrUnavailable, s.timeout, err)
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}
