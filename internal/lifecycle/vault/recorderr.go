package vault

import (
	"fmt"

	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
)

var (
	// ErrNotFound means that the User has no record with an ID.
	ErrNotFound = problem.New("not found", "unknown_id", "There is nothing with that ID, or no longer.")
	// ErrTooMany means that the User has as many open records as are allowed.
	ErrTooMany = problem.New("too many are waiting", "too_many_pending", "Too many requests are waiting for your answer. Answer some first.")
)

// NotFound returns the error for an ID that names no record of a kind.
func NotFound(kind, id string) error {
	return fmt.Errorf("%s %s was %w: it is not this User's, or has ended or expired", kind, plaintext.Quote(id), ErrNotFound)
}

// TooMany returns the error for a User who has limit open records of a kind.
func TooMany(kinds string, limit int) error {
	return fmt.Errorf("%w: this User has reached the limit of %d %s; end some first", ErrTooMany, limit, kinds)
}
