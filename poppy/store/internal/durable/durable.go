// Package durable holds what the SQLite and PostgreSQL stores have in common.
package durable

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/poppy/store"
)

// SweepBatch is how many expired records one statement deletes, so that writers
// never wait long behind a cleanup.
const SweepBatch = 200

const sweepPause = 10 * time.Millisecond

// Timing is the options of a store, with their defaults filled in.
type Timing struct{ Timeout, SweepInterval time.Duration }

// NewTiming checks the options and fills in their defaults.
func NewTiming(timeout, sweepInterval time.Duration) (Timing, error) {
	if timeout < 0 || sweepInterval < 0 {
		return Timing{}, errors.New("neither Timeout nor SweepInterval may be negative")
	}
	return Timing{cmp.Or(timeout, 10*time.Second), cmp.Or(sweepInterval, time.Minute)}, nil
}

// NewVersion returns a version of 63 random bits. A counter would repeat after a
// backup is restored or a replica takes over, and would tell a reader of the
// database which records were written together.
func NewVersion() store.Version {
	for {
		var b [8]byte
		rand.Read(b[:])
		if v := store.Version(binary.BigEndian.Uint64(b[:]) >> 1); v != 0 {
			return v
		}
	}
}

// KeyRange returns the bounds, from <= key < to, of the keys that a listing covers.
func KeyRange(prefix, after string) (from, to []byte) {
	// NUL is the least byte, and UTF-8 has no 0xff.
	return []byte(max(prefix, after+"\x00")), []byte(prefix + "\xff")
}

// CheckFormat refuses a database whose format is newer than the one known.
func CheckFormat(found, known int) error {
	if found > known {
		return fmt.Errorf("it has format %d, %w (this one reads up to format %d): upgrade this program", found, store.ErrNewerFormat, known)
	}
	return nil
}

// StartSweeper deletes expired records, now and at each interval, until stop is
// called. Sweep deletes up to SweepBatch and says how many. Its failures can wait
// for the next round, as expired records already read as absent.
func StartSweeper(interval time.Duration, sweep func(context.Context) (int64, error)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			wait := interval
			if n, err := sweep(ctx); err == nil && n == SweepBatch {
				wait = sweepPause
			}
			if clock.Pause(ctx, wait) != nil {
				return
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// Clamp keeps an expiry within the years that databases hold, so that "for ever",
// written as the greatest time there is, does not wrap round into the past.
func Clamp(expires time.Time) time.Time {
	const endOf9999 = 253402300799
	switch seconds := expires.Unix(); {
	case seconds > endOf9999:
		return time.Unix(endOf9999, 0)
	case seconds < 0:
		return time.Unix(0, 0)
	}
	return expires
}
