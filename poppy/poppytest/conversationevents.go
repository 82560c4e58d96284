package poppytest

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"
)

// A chatStream is an open stream. all.mu guards it.
type chatStream struct {
	frames []string
	ended  bool
}

func (e chatEvent) frame() string { return "id: " + e.id + "\ndata: " + string(e.json) + "\n\n" }

func namedFrame(name string, data map[string]any) string {
	return "event: " + name + "\ndata: " + meaning(data) + "\n\n"
}

func (v *Conversation) workingFrame() string {
	return namedFrame("working", map[string]any{"working": v.working()})
}

// broadcast gives a frame to every stream, and wakes every read. The caller holds all.mu.
func (v *Conversation) broadcast(frame string) {
	for stream := range v.streams {
		stream.frames = append(stream.frames, frame)
	}
	close(v.changed)
	v.changed = make(chan struct{})
}

func (v *Conversation) endStreams() {
	for stream := range v.streams {
		stream.ended = true
	}
	clear(v.streams)
	v.broadcast("")
}

func (s *chats) read(x *exchange) {
	wait, f := x.chatWait()
	var v *Conversation
	if f == nil {
		s.mu.Lock()
		v, f = s.find(x, x.r.PathValue("id"))
		s.mu.Unlock()
	}
	if f != nil {
		x.refuse(f)
		return
	}
	if !x.opts.Conversations.WaitsAfterSignIn {
		v.resumeOnRead(x)
	}
	cursor := cmp.Or(x.r.Header.Get("Last-Event-ID"), x.r.URL.Query().Get("cursor"))
	if strings.Contains(x.r.Header.Get("Accept"), "text/event-stream") && !x.opts.Conversations.NoStreaming {
		v.serveStream(x, cursor)
	} else {
		v.servePage(x, http.StatusOK, cursor, wait)
	}
}

// after returns the events that follow a cursor. The caller holds all.mu.
func (v *Conversation) after(x *exchange, cursor string) ([]chatEvent, *refusal) {
	position, known := v.positions[cursor]
	switch {
	case cursor == "":
		return v.events, nil
	case !known:
		return nil, x.reject(BadConversationRequest, badRequest("invalid_cursor", "the cursor is not one of this conversation"))
	case position <= v.expired:
		return nil, &refusal{status: http.StatusGone, code: "cursor_expired"}
	}
	return v.events[position-v.expired:], nil
}

func (v *Conversation) servePage(x *exchange, status int, cursor string, wait time.Duration) {
	timeout := time.NewTimer(wait)
	defer timeout.Stop()
	v.all.mu.Lock()
	events, f := v.after(x, cursor)
	for held, wasWorking := wait > 0, false; held && f == nil && len(events) == 0 && (!wasWorking || v.working()); {
		changed := v.changed
		wasWorking = v.working()
		v.all.mu.Unlock()
		select {
		case <-changed:
		case <-timeout.C:
			held = false
		case <-x.r.Context().Done():
			panic(http.ErrAbortHandler)
		}
		v.all.mu.Lock()
		events, f = v.after(x, cursor)
	}
	shown := []json.RawMessage{}
	for _, event := range events[:min(len(events), cmp.Or(x.opts.Conversations.PageSize, 50))] {
		shown, cursor = append(shown, event.json), event.id
	}
	page := map[string]any{
		"conversation_id": v.id, "events": shown, "cursor": cursor, "has_more": len(shown) < len(events),
		"working": v.working(), "handoff": v.handoff, "responder": v.responder, "closed": v.closed,
	}
	v.restateState(page)
	v.all.mu.Unlock()
	if f != nil {
		x.refuse(f)
		return
	}
	v.challengeIfWaiting(x)
	writeJSON(x.w, status, page)
}

// challengeIfWaiting repeats an authorization event on a successful response (§8.11).
func (v *Conversation) challengeIfWaiting(x *exchange) {
	v.all.mu.Lock()
	waiting := v.waiting
	v.all.mu.Unlock()
	if waiting == nil || x.edition().sessionTokens {
		return
	}
	if f := x.caller.need(waiting.call.scopes); f != nil {
		x.setChallenge(f)
	}
}

// serveStream sends working ahead of the backlog, which §8.6 allows: an agent
// cannot take it to mean that it has read everything.
func (v *Conversation) serveStream(x *exchange, cursor string) {
	v.all.mu.Lock()
	backlog, f := v.after(x, cursor)
	stream := &chatStream{}
	if !x.edition().draft {
		stream.frames = []string{v.workingFrame()}
	}
	for _, event := range backlog {
		stream.frames = append(stream.frames, event.frame())
	}
	v.streams[stream] = true
	v.all.mu.Unlock()
	defer func() {
		v.all.mu.Lock()
		defer v.all.mu.Unlock()
		delete(v.streams, stream)
	}()
	if f != nil {
		x.refuse(f)
		return
	}

	budget := -1
	if cut := x.opts.Conversations.CutStream; cut != nil {
		budget = cut()
	}
	var tokenExpired <-chan time.Time
	if x.caller.Account != "" {
		tokenExpired = time.After(x.opts.Issuer.TokenLifetime)
	}
	x.w.Header().Set("Content-Type", "text/event-stream")
	for {
		v.all.mu.Lock()
		text, ended, changed := strings.Join(stream.frames, ""), stream.ended || v.closed, v.changed
		stream.frames = nil
		v.all.mu.Unlock()

		cut := budget >= 0 && budget <= len(text)
		if cut {
			text = text[:budget]
		}
		budget -= len(text)
		_, _ = io.WriteString(x.w, text)
		x.w.Flush()
		if cut && len(text)%2 == 1 { // Half of the cuts break the connection, and half look like an end.
			panic(http.ErrAbortHandler)
		}
		if cut || ended {
			return
		}
		select {
		case <-changed:
		case <-tokenExpired:
			return
		case <-x.r.Context().Done():
			return
		}
	}
}
