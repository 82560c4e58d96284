package poppytest

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

// BadConversationRequest is the rule that a conversation request breaks if it is against §8.
const BadConversationRequest Rule = "bad conversation request"

// chatIdleTime is how long a conversation with no new event is kept.
const chatIdleTime = 7 * 24 * time.Hour

// ConversationOptions describe a Company's conversations (§8).
//
// The Company Agent knows a few things by their words: a product ("kettle"),
// "orders", "cancel order 1001", "buy kettle-steel", "subscribe a@mail.example",
// "returns" (with a link), "copper" (with a disclosure) and "specialist" (an
// invitation to a Direct Conversation).
type ConversationOptions struct {
	// Off leaves conversations out.
	Off bool
	// NoStreaming answers every read with JSON.
	NoStreaming bool
	// Pace is the time that each word of a message takes. By default a reply is
	// complete when its request is accepted.
	Pace time.Duration
	// PageSize is the most events in one JSON read. The default is 50.
	PageSize int
	// MaxWait caps a read's wait. The default is 30 seconds; if it is negative,
	// reads return at once.
	MaxWait time.Duration
	// CutStream, if set, is called for each stream, and says after how many bytes
	// it is broken off. A negative number leaves it whole.
	CutStream func() int
	// HandoffDelay is how long a person takes to join. NoPerson has none come.
	HandoffDelay time.Duration
	NoPerson     bool
	// WaitsAfterSignIn makes the Company Agent take up what needed the account
	// only at the next message. By default a signed-in read is enough.
	WaitsAfterSignIn bool
	// InsistsOnDirect makes it cancel, buy and subscribe only on a person's own words in
	// a Direct Conversation. Asked in any other way, it sends an invitation. Once that
	// is accepted it asks the User to confirm, and acts on their "yes".
	InsistsOnDirect bool
	// Script, if set, gets each accepted message before the Company Agent does,
	// and reports whether it has answered. It must not block: see [Conversation.Pause].
	Script func(*Conversation, Message) bool
}

// chats is the state of the offering. Its mu guards every Conversation too, and
// is never held together with Company.mu.
type chats struct {
	mu       sync.Mutex
	byID     map[string]*Conversation
	requests map[string]*chatReceipt // by User and request ID
	started  int
	sweptAt  time.Time
}

// A chatReceipt is an accepted request.
type chatReceipt struct {
	meaning      string
	conversation *Conversation
	status       int
	busyUntil    time.Time
}

// A chatRequest is the body of a POST.
type chatRequest struct {
	ID      string                     `json:"id"`
	Parent  string                     `json:"parent_conversation_id"`
	Event   string                     `json:"user_requested_event_id"`
	Message map[string]json.RawMessage `json:"message"`

	message  Message
	approval *Approval
}

// ConversationURL returns the endpoint of the Company Agent.
func (c *Company) ConversationURL() string { return chatURL(c.options()) }

func chatURL(o *Options) string { return "https://chat." + o.Domain + "/conversations" }

// Conversations returns the Company's conversations, oldest first.
func (c *Company) Conversations() []*Conversation {
	s := stateOf[*chats](c)
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(maps.Values(s.byID), func(a, b *Conversation) int { return cmp.Compare(a.number, b.number) })
}

// Conversation returns the conversation with an ID, or nil.
func (c *Company) Conversation(id string) *Conversation {
	s := stateOf[*chats](c)
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.byID[id]
}

func offerConversations(*Company) *offering {
	s := &chats{byID: map[string]*Conversation{}, requests: map[string]*chatReceipt{}}
	return &offering{
		state: s,
		describe: func(o *Options, d document) {
			if o.Conversations.Off {
				return
			}
			appendTo(d.section("agent"), "protocols", map[string]any{
				"type": "poppy", "endpoint": chatURL(o), "description": "Questions about products, returns and orders.",
			})
			d.addExtension("links", "1")
			d.addExtension("disclosures", "1")
		},
		routes: func(o *Options) []*route {
			if o.Conversations.Off {
				return nil
			}
			routes := []*route{{method: http.MethodGet, url: chatURL(o) + "/{id}/events", place: placeService, serve: s.read}}
			for _, action := range []string{"", "messages", "handoff", "handoff/cancel", "close"} {
				url := chatURL(o)
				if action != "" {
					url += "/{id}/" + action
				}
				routes = append(routes, &route{method: http.MethodPost, url: url, place: placeService, serve: func(x *exchange) { s.post(x, action) }})
			}
			return routes
		},
	}
}

func (x *exchange) badChatRequest(format string, args ...any) *refusal {
	return x.reject(BadConversationRequest, badRequest("invalid_request", format, args...))
}

func (s *chats) post(x *exchange, action string) {
	req, f := x.readChatRequest(action)
	var wait time.Duration
	if f == nil {
		wait, f = x.chatWait()
	}
	var receipt *chatReceipt
	var fresh bool
	if f == nil {
		s.mu.Lock()
		receipt, fresh, f = s.accept(x, action, req)
		s.mu.Unlock()
	}
	if f != nil {
		x.refuse(f)
		return
	}
	v := receipt.conversation
	var busy time.Duration
	if fresh {
		busy = v.act(x, action, req)
	}

	s.mu.Lock()
	if busy > 0 {
		receipt.busyUntil = time.Now().Add(busy)
	}
	left, accepted := time.Until(receipt.busyUntil), map[string]any{"conversation_id": v.id}
	v.restateState(accepted)
	s.mu.Unlock()
	switch {
	case left > 0 || busy < 0:
		x.refuseForNow(http.StatusServiceUnavailable, "in_progress", left)
	case x.r.URL.Query().Has("wait"):
		v.servePage(x, receipt.status, x.r.URL.Query().Get("cursor"), wait)
	default:
		v.challengeIfWaiting(x)
		writeJSON(x.w, receipt.status, accepted)
	}
}

// readChatRequest makes the checks of §8.3 and §8.4.
func (x *exchange) readChatRequest(action string) (*chatRequest, *refusal) {
	req := new(chatRequest)
	if err := json.Unmarshal(x.body, req); err != nil {
		return nil, x.badChatRequest("the body is not a request: %v", err)
	}
	if f := x.readDraftEnvelope(action, req); f != nil {
		return nil, f
	}
	needsMessage := action == "messages" || action == "" && (req.Parent == "" || req.Event == "")
	switch {
	case !idSyntax.MatchString(req.ID):
		return nil, x.badChatRequest("id is missing, or is not an ID")
	case req.Event != "" && req.Parent == "":
		return nil, x.badChatRequest("user_requested_event_id comes without a parent")
	case req.Message == nil && needsMessage:
		return nil, x.badChatRequest("message is missing")
	case req.Message == nil:
		return req, nil
	}

	m := &req.message
	if err := recode(req.Message, m); err != nil {
		return nil, x.badChatRequest("the message is malformed: %v", err)
	}
	switch {
	case m.Author.Type != "agent" && m.Author.Type != "human":
		return nil, x.badChatRequest("author.type is %q", m.Author.Type)
	case m.Text == "" && m.Data == nil && m.Context == nil && m.Extensions == nil:
		return nil, x.badChatRequest("the message is empty")
	case m.ID != "" || m.Role != "" || m.AsOfRequest != "":
		x.violate(BadConversationRequest, "the message has a member that only the Company sets (§8.4)")
	case m.Author.Type == "human" && m.AsOfCursor != "":
		x.violate(BadConversationRequest, "a person's message has as_of_cursor (§8.4)")
	}
	m.ID, m.Role = req.ID, "user"
	for name, content := range m.Extensions {
		if x.caller.Extensions[name] == "" || name == "links" || name == "disclosures" {
			x.violate(BadConversationRequest, "the message has content of the extension %q, which the agent cannot send here (§8.4)", name)
		} else if object, _ := content.(map[string]any); name == "operations" {
			var f *refusal
			req.approval, f = x.approvalFrom(object["approval"])
			if f != nil {
				return nil, f
			}
		}
	}
	return req, nil
}

func (x *exchange) chatWait() (time.Duration, *refusal) {
	query := x.r.URL.Query()
	if !query.Has("wait") {
		return 0, nil
	}
	seconds, err := strconv.ParseUint(query.Get("wait"), 10, 31)
	if err != nil {
		return 0, x.badChatRequest("wait is not a whole number of seconds")
	}
	return min(time.Duration(seconds)*time.Second, cmp.Or(x.opts.Conversations.MaxWait, 30*time.Second)), nil
}

// find returns the caller's conversation, which from then on is their account's
// too (§8.2). The caller holds s.mu.
func (s *chats) find(x *exchange, id string) (*Conversation, *refusal) {
	v, caller := s.byID[id], x.caller
	switch {
	case v == nil || v.user != caller.user() || v.account != "" && caller.Account != "" && v.account != caller.Account:
		return nil, &refusal{status: http.StatusNotFound, code: "conversation_not_found"}
	case v.account != "" && caller.Account == "":
		return nil, caller.need(nil)
	case v.version != caller.Version:
		return nil, &refusal{status: http.StatusConflict, code: "version_mismatch", extra: map[string]any{"protocol_version": v.version}}
	case v.account != caller.Account:
		v.account = caller.Account
		v.endStreams() // They were opened signed out.
	}
	return v, nil
}

// accept records a request, or recognises a retry (§8.3). The caller holds s.mu.
func (s *chats) accept(x *exchange, action string, req *chatRequest) (_ *chatReceipt, fresh bool, f *refusal) {
	key := x.caller.user() + " " + req.ID
	receipt := &chatReceipt{meaning: digest(x.r.URL.Path + " " + meaning(json.RawMessage(x.body))), status: x.acceptedStatus(action)}
	if first := s.requests[key]; first != nil {
		if first.meaning != receipt.meaning {
			return nil, false, x.reject(BadConversationRequest, &refusal{
				status: http.StatusConflict, code: "request_id_conflict", description: "the request ID was used for another request",
			})
		}
		_, f = s.find(x, first.conversation.id)
		return first, false, f
	}

	var v *Conversation
	fresh = true
	if action == "" {
		receipt.status = http.StatusCreated
		v, fresh, f = s.open(x, req)
	} else {
		v, f = s.find(x, x.r.PathValue("id"))
		if f == nil && action != "close" {
			f = v.refuseRequests()
		}
	}
	if f == nil && req.approval != nil {
		if call := v.offered[req.approval.OperationID].call; call != nil && len(call.scopes) > 0 {
			f = x.caller.need(call.scopes)
		}
	}
	if f != nil {
		return nil, false, f
	}
	receipt.conversation, s.requests[key] = v, receipt
	if fresh {
		v.declared = x.caller.Extensions
		v.beginTurn()
		if req.Message != nil && (action == "" || action == "messages") {
			v.hear(req)
		}
	}
	return receipt, fresh, nil
}

// open starts a conversation, or finds the one that answered an invitation (§8.10).
func (s *chats) open(x *exchange, req *chatRequest) (v *Conversation, fresh bool, f *refusal) {
	var parent *Conversation
	if req.Parent != "" {
		parent, f = s.find(x, req.Parent)
		if f != nil {
			return nil, false, f
		}
		answered, invited := parent.invitations[req.Event]
		switch {
		case answered != nil:
			v, f = s.find(x, answered.id)
			return v, false, f
		case parent.parent != nil:
			return nil, false, x.badChatRequest("the parent is a Direct Conversation itself")
		case req.Event != "" && !invited:
			return nil, false, x.badChatRequest("user_requested_event_id names no invitation of the parent")
		}
		f = parent.refuseRequests()
		if f != nil {
			return nil, false, f
		}
	}

	s.sweep(x.arrived)
	s.started++
	v = &Conversation{
		co: x.co, all: s, id: x.co.newID("cnv"), number: s.started, parent: parent, activeAt: x.arrived,
		user: x.caller.user(), account: x.caller.Account, version: x.caller.Version,
		handoff: "none", responder: "agent", changed: make(chan struct{}), context: map[string]any{},
		positions: map[string]int{}, streams: map[*chatStream]bool{}, invitations: map[string]*Conversation{}, offered: map[string]chatIntent{},
	}
	s.byID[v.id] = v
	if parent != nil {
		parent.direct = v
		if req.Event != "" {
			parent.invitations[req.Event] = v
		}
		parent.record("direct_opened", map[string]any{"conversation_id": v.id})
	}
	return v, true, nil
}

func (s *chats) sweep(now time.Time) {
	if now.Sub(s.sweptAt) < time.Hour {
		return
	}
	s.sweptAt = now
	dropExpired(s.byID, now, func(v *Conversation) time.Time { return v.activeAt.Add(chatIdleTime) })
	maps.DeleteFunc(s.requests, func(_ string, r *chatReceipt) bool { return s.byID[r.conversation.id] == nil })
}
