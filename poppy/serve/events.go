package serve

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/observe"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/modelcontextprotocol/go-sdk/auth"
)

const (
	eventPrefix     = "evt_"
	maxEventsInPage = 200
	streamPoll      = 500 * time.Millisecond
	// streamKeepAlive is below the time after which proxies commonly drop a silent connection.
	streamKeepAlive = 15 * time.Second
	streamWriteTime = time.Minute
)

// An eventSource is the Events method of a User or of the Agent.
type eventSource func(ctx context.Context, after string) iter.Seq2[*poppy.Event, error]

// A linkedEvent has the page for the person, and the ticket that gives the model its words, if there are any.
type linkedEvent struct {
	*poppy.Event
	URL    string `json:"url,omitempty"`
	Ticket string `json:"ticket,omitempty"`
}

// An eventPage is some events, and the cursor from which to go on.
type eventPage struct {
	Events []linkedEvent `json:"events"`
	Cursor string        `json:"cursor"`
}

func wantsStream(r *http.Request) bool {
	return strings.Contains(r.Header.Get("Accept"), "text/event-stream")
}

func (h *Handler) serveUserEvents(w http.ResponseWriter, r *http.Request) {
	h.serveEvents(w, r, h.agent.User(auth.TokenInfoFromContext(r.Context()).UserID).Events)
}

func (h *Handler) serveAllEvents(w http.ResponseWriter, r *http.Request) {
	h.serveEvents(w, r, h.agent.Events)
}

// serveEvents prefers Last-Event-ID, since a client that reconnects keeps its first URL.
func (h *Handler) serveEvents(w http.ResponseWriter, r *http.Request, source eventSource) {
	if r.URL.Query().Has("cursor") { // It would get every event again, each time.
		writeProblem(w, http.StatusBadRequest, errBadParameter, "Give the cursor as after.")
		return
	}
	found, err := h.readEvents(r.Context(), source, cmp.Or(r.Header.Get("Last-Event-ID"), r.URL.Query().Get("after")))
	switch {
	case errors.Is(err, poppy.ErrCursorExpired):
		writeProblem(w, http.StatusGone, err, "Events after this cursor are no longer kept. Start again with none.")
	case errors.Is(err, poppy.ErrNotFound):
		writeProblem(w, http.StatusBadRequest, err, "The cursor is not one of this feed's.")
	case err != nil:
		h.logger.WarnContext(r.Context(), "events could not be read", "error", err)
		writeProblem(w, http.StatusServiceUnavailable, err, "The events cannot be read now. Try again.")
	case wantsStream(r):
		h.streamEvents(w, r, source, found)
	default:
		writeJSON(w, http.StatusOK, found)
	}
}

func (h *Handler) readEvents(ctx context.Context, source eventSource, after string) (eventPage, error) {
	found := eventPage{Events: []linkedEvent{}, Cursor: after}
	for e, err := range source(ctx, after) {
		if errors.Is(err, poppy.ErrDamaged) {
			h.logger.WarnContext(ctx, "damaged events are passed over", "error", err)
			continue
		}
		if err != nil {
			return found, err
		}
		found.Events, found.Cursor = append(found.Events, h.linked(e)), e.Cursor
		if len(found.Events) == maxEventsInPage {
			break
		}
	}
	return found, nil
}

func (h *Handler) linked(e *poppy.Event) linkedEvent {
	linked := linkedEvent{Event: e, Ticket: e.Pending}
	switch e.Kind {
	case poppy.EventApprovalWaiting, poppy.EventApprovalPermitted, poppy.EventApprovalSettled, poppy.EventApprovalExpired, poppy.EventDoubtUnresolved:
		linked.URL = h.pages.ApprovalURL(e.Subject)
	case poppy.EventSignInNeeded:
		linked.URL = h.signInURL(e.Subject)
	case observe.QuestionWaiting:
		linked.URL = h.opts.URL + questionsPath + e.Subject
	case poppy.EventMessage, poppy.EventInvitation, poppy.EventOrderChanged:
		linked.Ticket = e.ID
	}
	return linked
}

// streamEvents ends when the token expires, and at any error. The client then comes
// back with its last ID, and gets a status that says what is wrong.
func (h *Handler) streamEvents(w http.ResponseWriter, r *http.Request, source eventSource, found eventPage) {
	ctx, cancel := context.WithDeadline(r.Context(), auth.TokenInfoFromContext(r.Context()).Expiration.Add(clockLeeway))
	defer cancel()
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no") // nginx would hold events back.
	stream := http.NewResponseController(w)
	var wroteAt time.Time
	for {
		if len(found.Events) > 0 || time.Since(wroteAt) >= streamKeepAlive {
			wroteAt = time.Now()
			_ = stream.SetWriteDeadline(wroteAt.Add(streamWriteTime)) // Without it, the server's own limit holds.
			fmt.Fprint(w, ":\n\n")
			for _, e := range found.Events {
				data, _ := json.Marshal(e) // It holds only strings and a time.
				fmt.Fprintf(w, "id: %s\ndata: %s\n\n", e.Cursor, data)
			}
			if stream.Flush() != nil {
				return
			}
		}
		if len(found.Events) < maxEventsInPage && clock.Pause(ctx, streamPoll) != nil {
			return
		}
		var err error
		if found, err = h.readEvents(ctx, source, found.Cursor); err != nil {
			return
		}
	}
}

func writeProblem(w http.ResponseWriter, status int, err error, message string) {
	writeJSON(w, status, map[string]string{"code": poppy.Explain(err).Code, "message": message})
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // Only a caller who has left can fail it.
}
