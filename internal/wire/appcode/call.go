// Package appcode calls the application's code: its callbacks, store, signers,
// dialer and log handler. A panic there becomes an error, each error is marked as
// the application's, and a call back into the SDK cannot wait for itself.
package appcode

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"

	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// An Error is what the application's code returned, or its panic. Its text is
// unchanged, and is not for a model or a Company.
type Error struct{ error }

func (e *Error) Unwrap() error { return e.error }

// As ends a [problem.Report] here, since what is further in may be about another call.
func (e *Error) As(target any) bool {
	report, ok := target.(*problem.Report)
	if ok {
		problem.Application.Note(report, "")
		report.Application = e
	}
	return ok
}

// Mark returns err as an [*Error], or nil if it is nil.
func Mark(err error) error {
	if err == nil {
		return nil
	}
	return &Error{err}
}

// Recover turns a panic in the code that name describes into *err. It has to be
// deferred directly. The panic's value is not wrapped: nothing that the SDK does
// for a returned error, such as a store's conflict, is right for it.
func Recover(name string, err *error) {
	if value := recover(); value != nil {
		*err = Mark(fmt.Errorf("%s panicked: %v\n\n%s", name, value, debug.Stack()))
	}
}

// Call runs f, the application's code for name, which is given ctx. It allocates
// nothing unless f fails or ctx is that of some work. See [Enter].
func Call[T any](ctx context.Context, name string, f func() (T, error)) (result T, err error) {
	defer Recover(name, &err)
	if w := workOf(ctx); w != nil {
		defer bindGoroutine(w)()
	}
	result, err = f()
	return result, Mark(err)
}

// Do is [Call] for code with no result.
func Do(ctx context.Context, name string, f func() error) error {
	_, err := Call(ctx, name, func() (struct{}, error) { return struct{}{}, f() })
	return err
}

// Func returns f, made to run by [Call]. Like the other wrappers, it keeps nil.
func Func[A, R any](name string, f func(context.Context, A) (R, error)) func(context.Context, A) (R, error) {
	if f == nil {
		return nil
	}
	return func(ctx context.Context, arg A) (R, error) {
		return Call(ctx, name, func() (R, error) { return f(ctx, arg) })
	}
}

// Action is [Func] for a function with no result.
func Action[A any](name string, f func(context.Context, A) error) func(context.Context, A) error {
	if f == nil {
		return nil
	}
	return func(ctx context.Context, arg A) error {
		return Do(ctx, name, func() error { return f(ctx, arg) })
	}
}

// Listener is [Func] for a function that returns nothing. Its panic is logged.
func Listener[A any](logger *slog.Logger, name string, f func(context.Context, A)) func(context.Context, A) {
	if f == nil {
		return nil
	}
	return func(ctx context.Context, arg A) {
		err := Do(ctx, name, func() error {
			f(ctx, arg)
			return nil
		})
		if err != nil {
			LogPanic(ctx, logger, err)
		}
	}
}

// LogPanic reports a panic that no caller can be told of.
func LogPanic(ctx context.Context, logger *slog.Logger, err error) {
	logger.ErrorContext(ctx, "the application's code panicked", "error", err)
}

// CallBounded is [Call] for code that needs no User, and so runs under a time limit.
// Where other callers may be waiting, it returns when ctx ends even if f has not:
// f may be one of those callers, by a way that [Enter] cannot see.
func CallBounded[A, R any](ctx context.Context, name string, f func(context.Context, A) (R, error), arg A) (R, error) {
	if Shared(ctx) {
		return CallAside(ctx, name, f, arg)
	}
	return Call(ctx, name, func() (R, error) { return f(ctx, arg) })
}

// CallAside is [Call] on a goroutine of its own. It returns when ctx ends, even if f has not.
func CallAside[A, R any](ctx context.Context, name string, f func(context.Context, A) (R, error), arg A) (R, error) {
	var result, none R
	err := Mark(fmt.Errorf("%s ended its goroutine without a result", name))
	done := make(chan struct{})
	go func() {
		defer close(done)
		result, err = Call(ctx, name, func() (R, error) { return f(ctx, arg) })
	}()
	select {
	case <-done:
		return result, err
	case <-ctx.Done():
		return none, Mark(fmt.Errorf("%s has not returned: %w", name, ctx.Err()))
	}
}
