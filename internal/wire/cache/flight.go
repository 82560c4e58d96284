package cache

import (
	"context"
	"errors"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
)

// A load runs for this long, at least and at most, before its callers take what it has offered.
const (
	shortestWait = time.Second
	longestWait  = 3 * time.Second
)

var errLoadExited = errors.New("loading a value for the cache ended its goroutine without a result")

type loadFunc func(ctx context.Context, stale *Entry[any]) (Entry[any], error)

// A flight is a load in progress. Its result is kept only if the flight is still
// listed in table.flights when it ends.
type flight struct {
	table   *table
	key     any
	began   time.Time
	cancel  context.CancelFunc
	offered chan struct{}
	done    chan struct{}
	entry   Entry[any]
	err     error

	// Guarded by table.mu.
	callers int
	standIn Entry[any]
	release func() bool // set by the first offer
}

type flightKey struct{}

// Offer gives the callers of the load that ctx belongs to an expired value, which may
// stand in until a time. A caller takes it once the load has run for three seconds,
// or for one if half of the caller's own time has gone too. The load then needs no
// caller: it goes on until it ends, or lifetime does.
func Offer(ctx, lifetime context.Context, value any, until time.Time) {
	f := ctx.Value(flightKey{}).(*flight)
	f.table.mu.Lock()
	defer f.table.mu.Unlock()
	f.standIn = Entry[any]{Value: value, Expires: until}
	if f.release == nil && time.Now().Before(until) {
		f.callers++
		f.release = context.AfterFunc(lifetime, func() { f.leave(false) })
		close(f.offered)
	}
}

type noStandInKey struct{}

// WithoutStandIn is for a caller to whom what is offered is of no use.
func WithoutStandIn(ctx context.Context) context.Context {
	return context.WithValue(ctx, noStandInKey{}, true)
}

func (t *table) get(ctx context.Context, key any, room int64, onlyWhileFirstWaits bool, load loadFunc) (any, error) {
	t.mu.Lock()
	if value, ok := t.fresh(key); ok {
		t.mu.Unlock()
		return value, nil
	}
	if err := ctx.Err(); err != nil {
		t.mu.Unlock()
		return nil, err
	}
	f, joined := t.flights[key]
	if !joined {
		f = &flight{table: t, key: key, began: time.Now(), offered: make(chan struct{}), done: make(chan struct{}), err: errLoadExited}
	}
	_, stopWaiting, err := appcode.Enter(ctx, f)
	if err != nil {
		t.mu.Unlock()
		return nil, err
	}
	defer stopWaiting()
	if !joined {
		f.start(ctx, room, load)
	}
	f.callers++
	t.mu.Unlock()
	defer f.leave(!joined && onlyWhileFirstWaits)
	return f.wait(ctx)
}

func (f *flight) wait(ctx context.Context) (any, error) {
	offered := f.offered
	if ctx.Value(noStandInKey{}) != nil {
		offered = nil
	}
	var overdue <-chan time.Time
	for {
		select {
		case <-f.done:
			if f.err != nil {
				return nil, f.err
			}
			return f.entry.Value, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-offered:
			offered, overdue = nil, time.After(f.untilOverdue(ctx))
		case <-overdue:
			f.table.mu.Lock()
			standIn := f.standIn
			f.table.mu.Unlock()
			if time.Now().Before(standIn.Expires) {
				return standIn.Value, nil
			}
		}
	}
}

func (f *flight) untilOverdue(ctx context.Context) time.Duration {
	running := time.Since(f.began)
	wait := longestWait - running
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/2)
	}
	return max(wait, shortestWait-running)
}

func (f *flight) start(ctx context.Context, room int64, load loadFunc) {
	t := f.table
	var stale *Entry[any]
	if it := t.items[f.key]; it != nil {
		stale = new(it.Entry)
	}
	ctx = context.WithValue(context.WithoutCancel(ctx), flightKey{}, f)
	ctx, f.cancel = context.WithCancel(appcode.Within(ctx, f))
	if t.flights == nil {
		t.flights = map[any]*flight{}
	}
	t.flights[f.key] = f
	go func() {
		defer f.finish(room)
		defer appcode.Recover("loading a value for the cache", &f.err) // No caller could, on this goroutine.
		f.entry, f.err = load(ctx, stale)
	}()
}

func (f *flight) finish(room int64) {
	t := f.table
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.flights[f.key] == f {
		delete(t.flights, f.key)
		if f.err == nil {
			t.keep(f.key, f.entry, room)
		}
	}
	if f.release != nil {
		f.release()
	}
	f.cancel()
	close(f.done)
}

// leave takes a caller off the flight. With last set, no other may join.
func (f *flight) leave(last bool) {
	t := f.table
	t.mu.Lock()
	defer t.mu.Unlock()
	f.callers--
	if f.callers == 0 {
		f.cancel()
	}
	// A later caller must not join a load that has been cancelled.
	if (last || f.callers == 0) && t.flights[f.key] == f {
		delete(t.flights, f.key)
	}
}
