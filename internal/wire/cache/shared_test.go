package cache

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

type loader = func(context.Context, *Entry[string]) (Entry[string], error)

// gives returns a load that takes a second, and whose value lasts a minute.
func gives(value string, weight int64) loader {
	return func(ctx context.Context, _ *Entry[string]) (Entry[string], error) {
		time.Sleep(time.Second)
		return Entry[string]{Value: value, Expires: time.Now().Add(time.Minute), Weight: weight}, ctx.Err()
	}
}

func wantGet(t *testing.T, s *Shared[string, string], key string, load loader, want string) {
	t.Helper()
	if got, err := s.Get(t.Context(), key, load); got != want || err != nil {
		t.Errorf("Get(%q) = %q, %v; want %q", key, got, err, want)
	}
}

func TestConcurrentCallersShareOneLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Shared[string, string]
		var loads atomic.Int32
		var callers sync.WaitGroup
		for range 1000 {
			callers.Go(func() {
				wantGet(t, &s, "k", func(ctx context.Context, stale *Entry[string]) (Entry[string], error) {
					loads.Add(1)
					return gives("v", 0)(ctx, stale)
				}, "v")
			})
		}
		callers.Wait()
		if loads.Load() != 1 {
			t.Errorf("%d loads", loads.Load())
		}
	})
}

func TestLoadSeesTheExpiredOrInvalidatedEntry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Shared[string, string]
		extend := func(ctx context.Context, stale *Entry[string]) (Entry[string], error) {
			if stale == nil {
				return gives("a", 0)(ctx, nil)
			}
			return gives(stale.Value+"+", 0)(ctx, nil)
		}
		wantGet(t, &s, "k", extend, "a")
		time.Sleep(time.Minute - time.Nanosecond)
		wantGet(t, &s, "k", extend, "a")
		time.Sleep(time.Nanosecond)
		wantGet(t, &s, "k", extend, "a+")
		s.Invalidate("k")
		wantGet(t, &s, "k", extend, "a++")
	})
}

func TestFailedLoadIsReportedAndNotKept(t *testing.T) {
	for want, load := range map[string]loader{
		"down": func(context.Context, *Entry[string]) (Entry[string], error) {
			return Entry[string]{Value: "bad", Expires: time.Now().Add(time.Hour)}, errors.New("down")
		},
		"panicked: oops":      func(context.Context, *Entry[string]) (Entry[string], error) { panic("oops") },
		"ended its goroutine": func(context.Context, *Entry[string]) (e Entry[string], err error) { runtime.Goexit(); return },
	} {
		synctest.Test(t, func(t *testing.T) {
			var s Shared[string, string]
			if got, err := s.Get(t.Context(), "k", load); got != "" || err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %q, %v; want an error with %q", got, err, want)
			}
			wantGet(t, &s, "k", gives("v", 0), "v")
		})
	}
}

func TestLoadOutlivesTheFirstCallerWithItsValues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		type key struct{}
		var s Shared[string, string]
		first, cancel := context.WithTimeout(context.WithValue(t.Context(), key{}, "first"), time.Millisecond)
		defer cancel()
		go func() {
			_, err := s.Get(first, "k", func(ctx context.Context, _ *Entry[string]) (Entry[string], error) {
				return gives(ctx.Value(key{}).(string), 0)(ctx, nil)
			})
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("the first caller got %v", err)
			}
		}()
		synctest.Wait()
		wantGet(t, &s, "k", gives("second", 0), "first")
	})
}

func TestAbandonedLoadIsCancelledAndNotJoined(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Shared[string, string]
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		_, _ = s.Get(ctx, "k", func(ctx context.Context, _ *Entry[string]) (Entry[string], error) {
			<-ctx.Done() // the test deadlocks unless this ends
			return gives("abandoned", 0)(ctx, nil)
		})
		wantGet(t, &s, "k", gives("new", 0), "new")
	})
}

func TestLoadThatBeganBeforeInvalidateIsNotKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Shared[string, string]
		var early sync.WaitGroup
		early.Go(func() {
			wantGet(t, &s, "k", func(ctx context.Context, _ *Entry[string]) (Entry[string], error) {
				time.Sleep(10 * time.Second)
				return gives("old", 0)(ctx, nil)
			}, "old")
		})
		synctest.Wait()
		s.Invalidate("k")
		wantGet(t, &s, "k", gives("new", 0), "new")
		early.Wait()
		wantGet(t, &s, "k", gives("newer", 0), "new")
	})
}

func TestLeastRecentlyUsedGoesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := Shared[string, string]{MaxWeight: 10}
		wantGet(t, &s, "a", gives("a", 4), "a")
		wantGet(t, &s, "b", gives("b", 4), "b")
		s.Invalidate("b")
		wantGet(t, &s, "b", gives("b", 4), "b")
		s.Fresh("a")
		wantGet(t, &s, "c", gives("c", 6), "c")
		wantGet(t, &s, "heavy", gives("heavy", 11), "heavy")
		for key, want := range map[string]bool{"a": true, "b": false, "c": true, "heavy": false} {
			if _, held := s.Fresh(key); held != want {
				t.Errorf("%s held: %v", key, held)
			}
		}
	})
}

func TestWarmGetAllocatesNothing(t *testing.T) {
	var s Shared[string, string]
	load := func(context.Context, *Entry[string]) (Entry[string], error) {
		return Entry[string]{Value: "v", Expires: time.Now().Add(time.Hour)}, nil
	}
	wantGet(t, &s, "k", load, "v")
	if n := testing.AllocsPerRun(100, func() { _, _ = s.Get(t.Context(), "k", load); s.Fresh("k") }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
