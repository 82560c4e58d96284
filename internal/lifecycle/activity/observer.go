// Package activity reports each exchange with a Company, without its secrets:
// to the application's hook, to the log, and to the User's recent activity.
package activity

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"reflect"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
)

// An Exchange is one HTTP request and the start of its answer. It is stored.
type Exchange struct {
	User     string        `json:"-"`
	Company  string        `json:"company"`
	Purpose  string        `json:"purpose"`
	Section  string        `json:"section"`
	Tool     string        `json:"tool,omitempty"`
	Method   string        `json:"method"`
	Host     string        `json:"host"`
	Path     string        `json:"path"`
	Status   int           `json:"status,omitempty"`
	Error    string        `json:"error,omitempty"`
	Start    time.Time     `json:"start"`
	Duration time.Duration `json:"duration"`
}

// An Observer is told of every exchange.
type Observer struct {
	Hook   func(context.Context, Exchange) // may be nil
	Recent *Recent                         // may be nil
	Logger *slog.Logger

	hooksRunning atomic.Int64
}

// About says for whom and why a request is sent.
type About struct {
	User, Company string
	// Purpose applies unless the request's context has one.
	Purpose guard.Purpose
}

// RoundTrip sends req through next, and reports it.
func (o *Observer) RoundTrip(next http.RoundTripper, req *http.Request, about About) (*http.Response, error) {
	ctx := req.Context()
	if o.Hook == nil && o.Recent == nil && !o.Logger.Enabled(ctx, slog.LevelDebug) {
		return next.RoundTrip(req)
	}
	why := cmp.Or(guard.PurposeOf(ctx), about.Purpose)
	exchange := Exchange{
		User: about.User, Company: about.Company, Purpose: why.Name, Section: why.Section, Tool: Tool(ctx),
		Method: cmp.Or(req.Method, http.MethodGet), Host: plaintext.Line(req.URL.Host),
		Path: plaintext.Shorten(req.URL.EscapedPath(), 200), Start: time.Now(),
	}
	resp, err := next.RoundTrip(req)
	exchange.Duration = time.Since(exchange.Start)
	if err != nil {
		exchange.Error = plaintext.Shorten(plaintext.Line(err.Error()), 300)
	} else {
		exchange.Status = resp.StatusCode
	}
	o.report(ctx, exchange)
	return resp, err
}

func (o *Observer) report(ctx context.Context, e Exchange) {
	o.Logger.LogAttrs(ctx, slog.LevelDebug, "exchange",
		slog.String("company", e.Company), slog.String("purpose", e.Purpose), slog.String("method", e.Method),
		slog.String("host", e.Host), slog.String("path", e.Path), slog.Int("status", e.Status),
		slog.String("error", e.Error), slog.Duration("duration", e.Duration))
	if o.Recent != nil && e.User != "" {
		o.Recent.add(ctx, e)
	}
	if o.Hook != nil {
		o.notify(ctx, e)
	}
}

const apiPurpose = "api"

// maxHookWait is how long a request that others may be waiting for waits for the hook.
const maxHookWait = time.Second

// notify calls the hook, except for a request that the hook itself has made.
func (o *Observer) notify(ctx context.Context, e Exchange) {
	switch {
	case o.hooksRunning.Load() > 0 && calledFromHook():
	case e.Purpose == apiPurpose && !appcode.Shared(ctx):
		o.callHook(ctx, e)
	default:
		o.callHookAside(ctx, e)
	}
}

// callHookAside keeps a hook that waits for this very request, as for a refresh or
// an MCP handshake, from holding it up for good.
func (o *Observer) callHookAside(ctx context.Context, e Exchange) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		o.callHook(ctx, e)
	}()
	limit := time.NewTimer(maxHookWait)
	defer limit.Stop()
	select {
	case <-done:
	case <-limit.C:
	}
}

func (o *Observer) callHook(ctx context.Context, e Exchange) {
	o.hooksRunning.Add(1)
	defer o.hooksRunning.Add(-1)
	o.Hook(ctx, e)
}

var callHookEntry = reflect.ValueOf((*Observer).callHook).Pointer()

// calledFromHook looks for callHook on the stack, since the hook may have used any context.
func calledFromHook() bool {
	var callers [128]uintptr
	n := runtime.Callers(0, callers[:])
	return slices.ContainsFunc(callers[:n], func(pc uintptr) bool { return runtime.FuncForPC(pc).Entry() == callHookEntry })
}
