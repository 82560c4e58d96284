package appcode

import (
	"context"
	"log/slog"
)

// Logger returns a logger that writes to the application's, and drops a record
// on which its handler panics. For nil it returns one that is silent.
func Logger(logger *slog.Logger) *slog.Logger {
	if logger == nil {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(logHandler{logger.Handler()})
}

type logHandler struct{ next slog.Handler }

const logHandlerName = "the log handler"

func (h logHandler) Enabled(ctx context.Context, level slog.Level) bool {
	var dropped error
	defer Recover(logHandlerName, &dropped)
	return h.next.Enabled(ctx, level)
}

func (h logHandler) Handle(ctx context.Context, record slog.Record) error {
	return Do(ctx, logHandlerName, func() error { return h.next.Handle(ctx, record) })
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return h.derive(func() slog.Handler { return h.next.WithAttrs(attrs) })
}

func (h logHandler) WithGroup(name string) slog.Handler {
	return h.derive(func() slog.Handler { return h.next.WithGroup(name) })
}

func (h logHandler) derive(with func() slog.Handler) slog.Handler {
	next, err := Call(context.Background(), logHandlerName, func() (slog.Handler, error) { return with(), nil })
	if err != nil {
		return h
	}
	return logHandler{next}
}
