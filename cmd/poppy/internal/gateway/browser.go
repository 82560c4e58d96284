package gateway

import (
	"context"
	"time"

	"github.com/poppygo/poppy-go/poppy/tools"
)

// A browserQuestion is one that the gateway puts to the person in their browser, without the host.
type browserQuestion struct {
	// key names its [browserTask], and subject is its [window]'s.
	key, subject string
	// run shows a page of ours. It returns nil after a yes, and [errAnsweredNo] after a no.
	run func(ctx context.Context, show func(link)) error
	// answered goes on from what run returned.
	answered func(ctx context.Context, err error) step
	// waiting tells the model lead, and then the command that does the same on a terminal.
	waiting func(lead string) step
}

func (g *Gateway) hasBrowser() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.opts.OpenBrowser != nil && !g.opts.Remote && !g.windows.failedLately()
}

// askInBrowser opens the page for what r needs, unless it is open, and waits as long as
// the host will. The page outlasts the wait.
func (c *call) askInBrowser(ctx context.Context, r *tools.Result, q browserQuestion) step {
	c.questions++
	e, refusal := c.openWindow(q)
	switch {
	case refusal != "":
		return q.waiting(refusal)
	case e == nil:
		return c.advance(ctx, r)
	}
	select {
	case <-e.ready:
	case <-e.done:
	}
	await(ctx, e.done, time.Until(c.deadline))
	switch {
	case !e.ended():
		return q.waiting(pageIsOpen)
	case e.unopened.Load() || e.link.Load() == nil:
		c.browser = false
		return c.advance(ctx, r)
	}
	return q.answered(ctx, e.err)
}

// openWindow returns q's task, which has one window, or else why no window may open.
// It returns neither if the task has just ended with a yes, which the caller has to take up.
func (g *Gateway) openWindow(q browserQuestion) (e *browserTask, refusal string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	e = g.browserTasks[q.key]
	if e != nil && e.window != nil {
		return e, ""
	}
	if e == nil && g.yeses.has(q.key) {
		return nil, ""
	}
	w, refusal := g.windows.admit(q.subject)
	if w == nil {
		return nil, refusal
	}
	if e == nil {
		e = g.runBrowserTask(q.key, q.run)
		g.browserTasks[q.key] = e
	}
	e.window = w
	g.background.Go(func() { g.launch(e, w) })
	return e, ""
}

// launch opens e's page, and ends e if the browser fails before it has come for the page.
func (g *Gateway) launch(e *browserTask, w *window) {
	select {
	case <-e.ready:
	case <-e.done:
		return
	}
	entry := e.link.Load().entry
	err := g.opts.OpenBrowser(g.life, entry.url)
	if err == nil || g.life.Err() != nil || entry.used.Swap(true) {
		return
	}
	g.opts.Logger.Warn("the browser did not open", "error", err)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.windows.fail(w)
	e.unopened.Store(true)
	e.stop()
}
