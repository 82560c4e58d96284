package appcode

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/poppygo/poppy-go/internal/wire/problem"
)

// ErrReentered is the answer to a call that would wait for itself.
var ErrReentered = problem.Application.New("a callback made this call, which needs the work that is waiting for that callback: make it after the callback has returned")

// A work is something that other callers may wait for: a shared load, or what is
// done under a lock or a lease.
type work struct {
	key   any
	ended atomic.Bool
}

type workKey struct{}

func workOf(ctx context.Context) *work {
	w, _ := ctx.Value(workKey{}).(*work)
	if w == nil || w.ended.Load() {
		return nil
	}
	return w
}

// Shared reports whether other callers may be waiting for what is done under ctx:
// some work, or a request to an issuer.
func Shared(ctx context.Context) bool {
	return workOf(ctx) != nil || ctx.Value(sharedKey{}) != nil
}

type sharedKey struct{}

// Share returns a context of which [Shared] is true.
func Share(ctx context.Context) context.Context { return context.WithValue(ctx, sharedKey{}, true) }

// Within returns the context for the work that key names, where that runs on a
// goroutine of its own. Each caller that waits for it calls [Enter].
func Within(ctx context.Context, key any) context.Context {
	return context.WithValue(ctx, workKey{}, &work{key: key})
}

// Enter says that the caller is about to do, or to wait for, the work that key
// names, until it calls leave. The work is done under the context returned. key
// is comparable, and unique in the process.
//
// It fails with [ErrReentered] if that work is itself waiting for the caller,
// directly or through other work.
func Enter(ctx context.Context, key any) (_ context.Context, leave func(), err error) {
	var waiters []any
	for _, w := range []*work{workOf(ctx), goroutineWork()} {
		if w != nil {
			waiters = append(waiters, w.key)
		}
	}
	if !waits.add(waiters, key) {
		return ctx, nil, ErrReentered
	}
	w := &work{key: key}
	leave = func() {
		w.ended.Store(true)
		waits.remove(waiters, key)
	}
	return context.WithValue(ctx, workKey{}, w), leave, nil
}

// A waitGraph records which work waits for which. It never has a cycle.
type waitGraph struct {
	mu      sync.Mutex
	awaited map[any][]any // by the key of the work that waits
}

// waits is one for the process, since a callback can call any Agent.
var waits = waitGraph{awaited: map[any][]any{}}

// add reports false, and adds nothing, if key is or waits for one of waiters.
func (g *waitGraph) add(waiters []any, key any) bool {
	if len(waiters) == 0 {
		return true
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.reaches(key, waiters) {
		return false
	}
	for _, waiter := range waiters {
		g.awaited[waiter] = append(g.awaited[waiter], key)
	}
	return true
}

func (g *waitGraph) reaches(from any, targets []any) bool {
	reached := []any{from}
	for i := 0; i < len(reached); i++ {
		if slices.Contains(targets, reached[i]) {
			return true
		}
		for _, next := range g.awaited[reached[i]] {
			if !slices.Contains(reached, next) {
				reached = append(reached, next)
			}
		}
	}
	return false
}

func (g *waitGraph) remove(waiters []any, key any) {
	for _, waiter := range waiters {
		g.mu.Lock()
		i := slices.Index(g.awaited[waiter], key)
		g.awaited[waiter] = slices.Delete(g.awaited[waiter], i, i+1)
		if len(g.awaited[waiter]) == 0 {
			delete(g.awaited, waiter)
		}
		g.mu.Unlock()
	}
}

// A callback may call the SDK with a context of its own, which says nothing of the
// work that waits for it. So while it runs, its goroutine stands for that work.
var (
	goroutineWorks sync.Map // a goroutine's ID to its *work
	bindings       atomic.Int64
)

func bindGoroutine(w *work) (unbind func()) {
	id := goroutineID()
	outer, nested := goroutineWorks.Swap(id, w)
	bindings.Add(1)
	return func() {
		bindings.Add(-1)
		if nested {
			goroutineWorks.Store(id, outer)
		} else {
			goroutineWorks.Delete(id)
		}
	}
}

func goroutineWork() *work {
	if bindings.Load() == 0 {
		return nil
	}
	bound, _ := goroutineWorks.Load(goroutineID())
	w, _ := bound.(*work)
	return w
}

// goroutineID reads the first words of a stack trace, "goroutine 7 [running]:",
// which is the only place where the runtime tells it.
func goroutineID() string {
	var start [32]byte
	n := runtime.Stack(start[:], false)
	return strings.Fields(string(start[:n]))[1]
}
