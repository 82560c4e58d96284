package vault

import (
	"errors"
	"fmt"
	"iter"

	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// The two reasons why a record that the store has returned cannot be read.
var (
	// ErrDamaged is matched when no key and no release can read a record.
	ErrDamaged = problem.New("a stored record is damaged", "state_damaged", "Some of this assistant's saved data is damaged.")
	// ErrLocked is matched when another key, or a newer release, may read it.
	ErrLocked = errors.New("a stored record needs another key or release")
)

// Unreadable reports whether err is about a record, and not the store as a whole.
func Unreadable(err error) bool { return errors.Is(err, ErrDamaged) || errors.Is(err, ErrLocked) }

// Collect gathers the sound items of a list, and joins the errors of those that
// are [Unreadable]. Any other error is returned alone, with no items.
func Collect[T any](list iter.Seq2[T, error]) ([]T, error) {
	var items []T
	var unreadable []error
	for item, err := range list {
		switch {
		case err == nil:
			items = append(items, item)
		case Unreadable(err):
			unreadable = append(unreadable, err)
		default:
			return nil, err
		}
	}
	return items, Join(unreadable...)
}

// Join is [errors.Join] for the errors of a list, which [Split] parts again.
func Join(errs ...error) error {
	var all []error
	for _, err := range errs {
		all = append(all, Split(err)...)
	}
	if len(all) == 0 {
		return nil
	}
	return &listError{all}
}

// Split returns the errors that [Join] made err of, or else err alone, or none for nil.
func Split(err error) []error {
	switch err := err.(type) { //nolint:errorlint // what wraps one has more to say, and stays whole
	case nil:
		return nil
	case *listError:
		return err.all
	}
	return []error{err}
}

// A listError's text stays short, however many records it is about.
type listError struct{ all []error }

func (e *listError) Unwrap() []error { return e.all }

func (e *listError) Error() string {
	if len(e.all) == 1 {
		return e.all[0].Error()
	}
	return fmt.Sprintf("%v (and %d more errors)", e.all[0], len(e.all)-1)
}

// An unreadableError matches its reason without adding that to its text.
type unreadableError struct {
	error
	reason error
}

func (e unreadableError) Unwrap() error        { return e.error }
func (e unreadableError) Is(target error) bool { return target == e.reason }
func (e unreadableError) As(target any) bool   { return problem.NoteAs(e.reason, target, "") }

func damaged(format string, args ...any) error {
	return unreadableError{fmt.Errorf(format, args...), ErrDamaged}
}

func locked(format string, args ...any) error {
	return unreadableError{fmt.Errorf(format, args...), ErrLocked}
}
