package store

import (
	"context"
	"errors"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// Sizes that every Store accepts, and that no caller exceeds.
const (
	MaxKeyBytes   = 1 << 10
	MaxValueBytes = 64 << 20
)

// PageBytes bounds the memory that a listing takes: a page ends, at the latest,
// with the record that brings its values to this many bytes.
const PageBytes = 4 << 20

// ErrConflict is matched by the error of a Swap that found another version
// than the one it was given, and so changed nothing.
var ErrConflict = problem.StateUnavailable.New("store: the record was changed by another writer")

// ErrNewerFormat is matched by the error for data that was written by a newer
// release of this module. The data is left as it was.
var ErrNewerFormat = problem.StateUnavailable.New("written by a newer release of poppy-go")

// A Version identifies one write of a record. Versions have no order. A key
// never has the same Version twice, even after it was deleted or has expired.
// Zero is the Version of an absent record.
type Version int64

// A Record is a value under a key.
type Record struct {
	Key     string
	Value   []byte // never empty in a stored record
	Version Version
	Expires time.Time // zero is never; kept to the millisecond or better
}

// A Store keeps records. Keys are UTF-8 text without NUL, compared byte by byte.
//
// From the moment that a record expires, every operation treats it as absent.
// The Store's own clock is the judge, so that all who share it agree.
//
// A Store is safe for concurrent use, and a read sees every Swap that returned
// before it began, from whichever process. It returns promptly when the context
// ends. It neither keeps the slices that it is given nor reuses those it returns.
type Store interface {
	// Get returns the record under key, or the zero Record if there is none.
	Get(ctx context.Context, key string) (Record, error)

	// Swap atomically replaces the record under key if its version is old, and
	// returns the new version. An old of zero creates the record. An empty value
	// deletes it, and the version returned is then zero.
	//
	// If the version is another, Swap returns ErrConflict. After any other error
	// the write may or may not have happened.
	Swap(ctx context.Context, key string, old Version, value []byte, expires time.Time) (Version, error)

	// List returns, in key order, the first records whose keys start with prefix
	// and sort after after: at most limit of them, and see PageBytes. A page may
	// be short; only an empty one marks the end. Limit is positive.
	List(ctx context.Context, prefix, after string, limit int) ([]Record, error)
}

// Validate reports whether a key and a value are within the sizes of the
// contract. The stores of this module call it before each Swap.
func Validate(key string, value []byte) error {
	switch {
	case key == "":
		return errors.New("store: a record's key is empty")
	case len(key) > MaxKeyBytes:
		return bounded.Exceeded("store: a record's key", MaxKeyBytes)
	case len(value) > MaxValueBytes:
		return bounded.Exceeded("store: a record's value", MaxValueBytes)
	}
	return nil
}
