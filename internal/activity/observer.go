// Package activity reports each exchange with a Company, without its secrets:
// to the application's hook, to the log, and to the User's recent activity.
package activity

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/internal/plaintext"
	"github.com/poppygo/poppy-go/internal/purpose"
)

// An Exchange is one HTTP request and the start of its answer. It is stored.
type Exchange struct {
	User     string        `json:"-"`
	Company  string        `json:"company"`
	Purpose  string        `json:"purpose"`
	Section  string        `json:"section"`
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
}

// About says for whom and why a request is sent.
type About struct {
	User, Company string
	// Purpose applies unless the request's context has one.
	Purpose purpose.Info
}

// RoundTrip sends req through next, and reports it.
func (o *Observer) RoundTrip(next http.RoundTripper, req *http.Request, about About) (*http.Response, error) {
	ctx := req.Context()
	if o.Hook == nil && o.Recent == nil && !o.Logger.Enabled(ctx, slog.LevelDebug) {
		return next.RoundTrip(req)
	}
	why := cmp.Or(purpose.From(ctx), about.Purpose)
	exchange := Exchange{
		User: about.User, Company: about.Company, Purpose: why.Name, Section: why.Section,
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
		o.Recent.add(e)
	}
	if o.Hook != nil {
		o.Hook(ctx, e)
	}
}
