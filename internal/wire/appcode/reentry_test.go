package appcode

import (
	"context"
	"errors"
	"testing"
)

func enter(ctx context.Context, t *testing.T, key any) context.Context {
	t.Helper()
	ctx, leave, err := Enter(ctx, key)
	if err != nil {
		t.Fatalf("entering %v: %v", key, err)
	}
	t.Cleanup(leave)
	return ctx
}

func TestEnter_CycleThroughOtherWork(t *testing.T) {
	a, b, c := enter(t.Context(), t, "a"), enter(t.Context(), t, "b"), enter(t.Context(), t, "c")
	enter(a, t, "b")
	enter(b, t, "c")
	enter(a, t, "c")
	if _, _, err := Enter(c, "a"); !errors.Is(err, ErrReentered) {
		t.Errorf("got %v", err)
	}
}

func TestEnter_CallbackWithItsOwnContext(t *testing.T) {
	err := Do(enter(t.Context(), t, "a"), "a callback", func() error {
		enter(context.Background(), t, "b")
		_, _, err := Enter(context.Background(), "a")
		return err
	})
	if !errors.Is(err, ErrReentered) {
		t.Errorf("got %v", err)
	}
	enter(context.Background(), t, "a") // The callback has returned.
}

func TestEnter_LeavesNothingBehind(t *testing.T) {
	outer, leaveOuter, _ := Enter(t.Context(), "a")
	_, leaveInner, _ := Enter(outer, "b")
	leaveInner()
	leaveOuter()
	enter(outer, t, "a") // A context that was kept no longer stands for the work.
	if len(waits.awaited) != 0 {
		t.Errorf("left %v", waits.awaited)
	}
}

func TestCall_AllocatesNothing(t *testing.T) {
	ctx := t.Context()
	echo := func(_ context.Context, n int) (int, error) { return n, nil }
	wrapped, logger := Func("a callback", echo), Logger(nil)
	listener := Listener(logger, "a listener", func(context.Context, int) {})
	allocs := testing.AllocsPerRun(100, func() {
		_, _ = wrapped(ctx, 1)
		_, _ = CallBounded(ctx, "a callback", echo, 1)
		listener(ctx, 1)
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
}
