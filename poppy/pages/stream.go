package pages

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/poppy"
)

const (
	// streamLifetime ends a stream, so that its login is checked again when the browser reconnects.
	streamLifetime = 5 * time.Minute
	streamPoll     = time.Second
	// streamQuiet is the longest silence, after which a proxy might close the connection.
	streamQuiet = 20 * time.Second
	// streamStart is the ID before a User's first event. Without one, a browser that
	// reconnects to "new" would skip what came meanwhile.
	streamStart = "start"
)

// streamEvents serves the User's events as server-sent events. It starts after Last-Event-ID,
// or else at the oldest that is kept, or with the query "new" after the newest. The event
// "ready" follows those that had already happened, and "reset" says that some are no longer kept.
func streamEvents(v *visit) {
	ctx, cancel := context.WithTimeout(v.r.Context(), streamLifetime)
	defer cancel()
	defer context.AfterFunc(v.untilShutdown(), cancel)()
	v.protect()
	v.w.Header().Set("Content-Type", "text/event-stream")
	v.w.Header().Set("X-Accel-Buffering", "no") // nginx would hold the events back.
	if v.r.Method == http.MethodHead {
		return
	}
	control := http.NewResponseController(v.w)
	_ = control.SetWriteDeadline(time.Now().Add(streamLifetime + streamQuiet)) // Not every writer has one.

	cursor := v.r.Header.Get("Last-Event-ID")
	skip := cursor == "" && v.r.URL.Query().Has("new")
	if cursor == streamStart {
		cursor = ""
	}
	for polls := 0; ; polls++ {
		next, err := v.sendEvents(ctx, cursor, skip)
		if errors.Is(err, poppy.ErrCursorExpired) || errors.Is(err, poppy.ErrNotFound) {
			fmt.Fprint(v.w, "event: reset\ndata: {}\n\n")
			next, err = v.sendEvents(ctx, "", false)
		}
		if err != nil {
			v.logger.InfoContext(ctx, "a stream of events ended", "error", err)
			return
		}
		cursor, skip = next, false
		if polls == 0 {
			fmt.Fprintf(v.w, "id: %s\nevent: ready\ndata: {}\n\n", cmp.Or(cursor, streamStart))
		} else if polls%int(streamQuiet/streamPoll) == 0 {
			fmt.Fprint(v.w, ":\n\n")
		}
		if control.Flush() != nil || clock.Pause(ctx, streamPoll) != nil {
			return
		}
	}
}

// sendEvents writes the events after a cursor, unless skip is set, and returns the next cursor.
func (v *visit) sendEvents(ctx context.Context, after string, skip bool) (next string, _ error) {
	for e, err := range v.user.Events(ctx, after) {
		if errors.Is(err, poppy.ErrDamaged) {
			continue
		}
		if err != nil {
			return "", err
		}
		next = e.Cursor
		if !skip {
			data, _ := json.Marshal(e) // It holds only strings and a time.
			fmt.Fprintf(v.w, "id: %s\ndata: %s\n\n", e.Cursor, data)
		}
	}
	return cmp.Or(next, after), nil
}

// untilShutdown returns a context that ends when the visit's server begins to shut
// down, which would otherwise wait for every stream.
func (v *visit) untilShutdown() context.Context {
	server, ok := v.r.Context().Value(http.ServerContextKey).(*http.Server)
	if !ok {
		return context.Background()
	}
	ctx, cancel := context.WithCancel(context.Background())
	known, loaded := v.servers.LoadOrStore(server, ctx)
	if loaded {
		cancel()
		return known.(context.Context)
	}
	server.RegisterOnShutdown(cancel)
	return ctx
}
