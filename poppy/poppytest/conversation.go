package poppytest

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Message is a message of a conversation, from either side (§8.4).
type Message struct {
	// ID and Role are set when the message is recorded, as is the AsOfRequest of
	// the Company Agent's.
	ID          string `json:"id,omitempty"`
	Role        string `json:"role,omitempty"`
	AsOfRequest string `json:"as_of_request,omitempty"`
	AsOfCursor  string `json:"as_of_cursor,omitempty"`
	// Author defaults to whoever is responding.
	Author     Author         `json:"author"`
	Text       string         `json:"text,omitempty"`
	Data       map[string]any `json:"data,omitempty"`
	Context    map[string]any `json:"context,omitempty"`
	Extensions map[string]any `json:"extensions,omitempty"`
}

// An Author is who wrote a message. Type is "agent" or "human".
type Author struct {
	Type string `json:"type"`
	ID   string `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
}

// A Conversation is the Company's side of one conversation. What its methods
// have the Company do happens in order: at once, unless a pause or
// [ConversationOptions.Pace] holds it up. It is safe for concurrent use.
type Conversation struct {
	co     *Company
	all    *chats
	id     string
	number int
	parent *Conversation
	// answering is held while the Company decides its answer to one request.
	answering sync.Mutex

	// all.mu guards the rest.
	user, account, version string
	declared               map[string]string // by the latest request
	activeAt               time.Time

	events    []chatEvent
	positions map[string]int // how many events there were up to each one, expired ones included
	expired   int
	received  []Message
	context   map[string]any

	handoff, responder string
	closed             bool
	toldStatus         string // by the last state event of a draft
	turns              int    // accepted and not yet answered
	asOf               string
	direct             *Conversation
	invitations        map[string]*Conversation // by event ID; nil until accepted
	offered            map[string]chatIntent    // by operation ID
	waiting            *chatIntent              // for a sign-in
	unconfirmed        *chatIntent              // until the User confirms it in a Direct Conversation

	steps   []chatStep
	paused  bool
	changed chan struct{} // closed and replaced at each change
	streams map[*chatStream]bool
}

type chatEvent struct {
	id   string
	json json.RawMessage
}

// A chatStep is a pause, or something to do under all.mu.
type chatStep struct {
	pause time.Duration
	do    func()
}

// ID returns the conversation's ID.
func (v *Conversation) ID() string { return v.id }

// Received returns the agent's messages, each as often as it was stored.
func (v *Conversation) Received() []Message {
	v.all.mu.Lock()
	defer v.all.mu.Unlock()
	return slices.Clone(v.received)
}

// Context returns what the agent has shared of the User's situation.
func (v *Conversation) Context() map[string]any {
	v.all.mu.Lock()
	defer v.all.mu.Unlock()
	return maps.Clone(v.context)
}

// Say adds a message with only text.
func (v *Conversation) Say(text string) { v.Send(Message{Text: text}) }

// Send adds a message, which streams show word by word first. Extensions that
// the agent has not declared are left out, and such disclosures go in the text.
// It panics if m is not JSON.
func (v *Conversation) Send(m Message) {
	meaning(m) // Later it would panic under the lock.
	m.ID, m.Role = cmp.Or(m.ID, v.co.newID("msg")), "company"
	var steps []chatStep
	for word := range strings.SplitAfterSeq(m.Text, " ") {
		steps = append(steps, chatStep{pause: v.co.options().Conversations.Pace}, chatStep{do: func() {
			if len(v.streams) > 0 && word != "" && v.responder == "agent" {
				v.broadcast(namedFrame("text-delta", map[string]any{"message_id": m.ID, "text": word}))
			}
		}})
	}
	v.queue(append(steps, chatStep{do: func() { v.speak(m) }})...)
}

// Emit adds an event of any type, with the fields as they are. It panics if they
// are not JSON.
func (v *Conversation) Emit(eventType string, fields map[string]any) {
	meaning(fields) // Later it would panic under the lock.
	v.then(func() { v.record(eventType, fields) })
}

// Invite asks to talk with the User directly (§8.10).
func (v *Conversation) Invite(reason string) {
	v.then(func() { v.invitations[v.record("user_requested", map[string]any{"reason": reason})] = nil })
}

// Pause holds up what follows. In a script, the conversation stays working meanwhile.
func (v *Conversation) Pause(d time.Duration) { v.queue(chatStep{pause: d}) }

// Close closes the conversation, and its Direct Conversation.
func (v *Conversation) Close() { v.then(v.close) }

// ExpireCursors forgets all events so far but the latest keep, now.
func (v *Conversation) ExpireCursors(keep int) {
	v.all.mu.Lock()
	defer v.all.mu.Unlock()
	drop := max(len(v.events)-max(keep, 0), 0)
	v.events, v.expired = slices.Clone(v.events[drop:]), v.expired+drop
}

// CutStreams ends the streams that are open, now.
func (v *Conversation) CutStreams() {
	v.all.mu.Lock()
	defer v.all.mu.Unlock()
	v.endStreams()
}

func (v *Conversation) then(do func()) { v.queue(chatStep{do: do}) }

func (v *Conversation) queue(steps ...chatStep) {
	v.all.mu.Lock()
	v.steps = append(v.steps, steps...)
	var pause time.Duration
	if !v.paused {
		pause = v.play()
	}
	v.all.mu.Unlock()
	if pause == 0 {
		return
	}
	v.co.background(func(ctx context.Context) {
		for pause > 0 && sleep(ctx, pause) {
			v.all.mu.Lock()
			pause = v.play()
			v.all.mu.Unlock()
		}
	})
}

// The rest of this file runs under all.mu.

// play takes steps up to the next pause, which it returns.
func (v *Conversation) play() time.Duration {
	for v.paused = false; len(v.steps) > 0 && !v.closed; {
		step := v.steps[0]
		v.steps = v.steps[1:]
		v.paused = step.pause > 0
		if v.paused {
			return step.pause
		}
		if step.do != nil {
			step.do()
		}
	}
	v.steps = nil
	return 0
}

func (v *Conversation) record(eventType string, fields map[string]any) (id string) {
	id, v.activeAt = v.co.newID("evt"), time.Now()
	event := map[string]any{"id": id, "type": eventType, "created_at": v.activeAt.UTC().Format(time.RFC3339)}
	maps.Copy(event, fields)
	v.restateEvent(event)
	recorded := chatEvent{id, json.RawMessage(meaning(event))}
	v.events = append(v.events, recorded)
	v.positions[id] = v.expired + len(v.events)
	v.broadcast(recorded.frame())
	return id
}

func (v *Conversation) hear(req *chatRequest) {
	v.received = append(v.received, req.message)
	for name, value := range req.message.Context {
		v.context[name] = value
		if value == nil {
			delete(v.context, name)
		}
	}
	v.record("message", map[string]any{"message": req.message})
}

func (v *Conversation) speak(m Message) {
	switch {
	case m.Author.Type != "":
	case v.responder == "human":
		m.Author = Author{Type: "human", ID: "aut_desk", Name: "Help desk"}
	default:
		m.Author = Author{Type: "agent"}
	}
	if m.Author.Type == "agent" {
		m.AsOfRequest = cmp.Or(m.AsOfRequest, v.asOf)
	}
	var notices struct{ Items []struct{ Text string } }
	if v.declared["disclosures"] == "" && recode(m.Extensions["disclosures"], &notices) == nil {
		for _, notice := range notices.Items {
			m.Text += " " + notice.Text
		}
	}
	m.Extensions = maps.Clone(m.Extensions)
	maps.DeleteFunc(m.Extensions, func(name string, _ any) bool { return v.declared[name] == "" })
	v.record("message", map[string]any{"message": m})
}

func (v *Conversation) setState(handoff, responder string) {
	v.handoff, v.responder = handoff, responder
	v.record("state", map[string]any{"handoff": handoff, "responder": responder, "closed": v.closed})
}

func (v *Conversation) working() bool { return v.turns > 0 && !v.closed }

func (v *Conversation) beginTurn() {
	v.turns++
	if v.turns == 1 {
		v.noteWorking()
	}
}

func (v *Conversation) endTurn() {
	v.turns--
	if v.turns == 0 {
		v.noteWorking()
	}
}

func (v *Conversation) close() {
	if v.closed {
		return
	}
	if v.direct != nil {
		v.direct.close()
	}
	v.closed = true
	v.setState("none", v.responder)
	v.noteWorking()
	if v.parent != nil {
		v.parent.direct = nil
		v.parent.record("direct_closed", map[string]any{"conversation_id": v.id})
	}
}

// refuseRequests returns why the conversation takes no message, handoff or cancel.
func (v *Conversation) refuseRequests() *refusal {
	switch {
	case v.closed:
		return &refusal{status: http.StatusConflict, code: "conversation_closed"}
	case v.direct != nil:
		return &refusal{status: http.StatusConflict, code: "direct_conversation_open", extra: map[string]any{"conversation_id": v.direct.id}}
	}
	return nil
}
