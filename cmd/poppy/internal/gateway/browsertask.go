package gateway

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

// A link is a page for the person, and what to tell them of it. It is never for the model.
type link struct {
	url, message string
	// entry is set for a page of the gateway's own.
	entry *entryLink
}

// A browserTask waits for the person to do something in their browser. It outlasts
// the call that began it, so that they can take their time.
type browserTask struct {
	link atomic.Pointer[link]
	// ready is closed once there is a link, and done once err is set.
	ready, done chan struct{}
	err         error
	stop        context.CancelFunc
	// window is set, under [Gateway.mu], if the gateway has opened the link itself.
	// unopened says that the browser then failed.
	window   *window
	unopened atomic.Bool
}

// startBrowserTask starts run, unless it is under way for id. It returns when there is a
// link to show, or can be none.
func (g *Gateway) startBrowserTask(ctx context.Context, id string, run func(ctx context.Context, show func(link)) error) *browserTask {
	g.mu.Lock()
	e := g.browserTasks[id]
	if e == nil {
		e = g.runBrowserTask(id, run)
		g.browserTasks[id] = e
	}
	g.mu.Unlock()
	select {
	case <-e.ready:
	case <-e.done:
	case <-ctx.Done():
	}
	return e
}

func (g *Gateway) runBrowserTask(id string, run func(ctx context.Context, show func(link)) error) *browserTask {
	ctx, stop := context.WithCancel(g.companies.Guard(g.life))
	e := &browserTask{ready: make(chan struct{}), done: make(chan struct{}), stop: stop}
	announce := sync.OnceFunc(func() { close(e.ready) })
	g.background.Go(func() {
		defer stop()
		e.err = run(ctx, func(l link) {
			e.link.Store(&l)
			announce()
		})
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.browserTasks, id)
		if e.window != nil {
			g.windows.end(e.window, e.err)
		}
		close(e.done)
	})
	return e
}

// open returns the link, or nil if there is none to go to.
func (e *browserTask) open() *link {
	if e.ended() {
		return nil
	}
	return e.link.Load()
}

func (e *browserTask) ended() bool { return isClosed(e.done) }

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// await returns when done is closed, or is not worth waiting for.
func await(ctx context.Context, done <-chan struct{}, limit time.Duration) {
	select {
	case <-done:
	case <-ctx.Done():
	case <-time.After(limit):
	}
}

// abandon ends the task, and with it its link.
func (e *browserTask) abandon() {
	e.stop()
	<-e.done
}
