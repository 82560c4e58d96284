package conversation

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/operations"
)

// This file is all that knows the form of requests and events (§8.3 to §8.6).

// The paths below a conversation.
const (
	actionMessage       = "messages"
	actionHandoff       = "handoff"
	actionCancelHandoff = "handoff/cancel"
	actionClose         = "close"
	actionRead          = "events"
)

// The names of a stream's events that are not recorded.
const (
	frameWorking = "working"
	frameDelta   = "text-delta"
)

func address(endpoint, id, action string) (*url.URL, error) {
	u, err := url.Parse(endpoint)
	if err != nil || id == "" {
		return u, err
	}
	return u.JoinPath(id, action), nil
}

// readQuery adds to the endpoint's own query, which stays as it was written.
func readQuery(u *url.URL, cursor string, wait time.Duration) {
	query := url.Values{}
	if cursor != "" {
		query.Set("cursor", cursor)
	}
	if wait >= time.Second {
		query.Set("wait", strconv.Itoa(int(wait/time.Second)))
	}
	if u.RawQuery != "" && len(query) > 0 {
		u.RawQuery += "&"
	}
	u.RawQuery += query.Encode()
}

type sentMessage struct {
	Author     Author          `json:"author"`
	AsOfCursor string          `json:"as_of_cursor,omitempty"`
	Text       string          `json:"text,omitempty"`
	Data       json.RawMessage `json:"data,omitempty"`
	Context    map[string]any  `json:"context,omitempty"`
	Extensions map[string]any  `json:"extensions,omitempty"`
}

// encode returns r's body. message may be nil, and invitation empty.
func (r *Request) encode(message *sentMessage, invitation string) (string, error) {
	body, err := json.Marshal(struct {
		ID         string       `json:"id"`
		Parent     string       `json:"parent_conversation_id,omitempty"`
		Invitation string       `json:"user_requested_event_id,omitempty"`
		Message    *sentMessage `json:"message,omitempty"`
	}{r.ID, r.ParentID, invitation, message})
	return string(body), err
}

// approvalMessage has no cursor, so that every instance makes the same one.
func approvalMessage(a *operations.Approval) *sentMessage {
	return &sentMessage{Author: Author{Type: AI}, Extensions: map[string]any{operations.Extension().Name: map[string]any{"approval": a}}}
}

func decodeAccepted(body []byte) (conversationID string, err error) {
	var wire struct {
		ID string `json:"conversation_id"`
	}
	if err := strictjson.Unmarshal(body, &wire); err != nil {
		return "", err
	}
	if !plaintext.IsID(wire.ID) {
		return "", fmt.Errorf("conversation_id %s is not an ID", plaintext.Quote(wire.ID))
	}
	return wire.ID, nil
}

func decodeRefusal(company string, resp *http.Response) *Error {
	var wire struct {
		Code        string `json:"error"`
		Description string `json:"error_description"`
		DirectID    string `json:"conversation_id"`
		Version     string `json:"protocol_version"`
	}
	_ = strictjson.Unmarshal(bounded.Peek(resp), &wire) // The status is enough (§8.13).
	refused := &Error{
		Company: company, Status: resp.StatusCode, Code: plaintext.Line(wire.Code),
		Description: plaintext.Line(wire.Description), ProtocolVersion: plaintext.Line(wire.Version),
	}
	if wire.Code == CodeDirectOpen && plaintext.IsID(wire.DirectID) {
		refused.DirectID = wire.DirectID
	}
	return refused
}

type wireState struct {
	Handoff   string `json:"handoff"`
	Responder string `json:"responder"`
	Closed    bool   `json:"closed"`
}

// state reads unknown values as pending and human (§8.7).
func (w wireState) state() State {
	s := State{HandoffPending: w.Handoff != "none" && w.Handoff != "", Responder: Human, Closed: w.Closed}
	if w.Responder == string(AI) || w.Responder == "" {
		s.Responder = AI
	}
	return s
}

// A page is the answer to a read.
type page struct {
	Events  []json.RawMessage `json:"events"`
	Cursor  string            `json:"cursor"`
	HasMore bool              `json:"has_more"`
	Working *bool             `json:"working"`
	wireState
}

// decodePage leaves each event to decodeEvent, so that one bad event spoils no other.
func decodePage(body []byte) (*page, error) {
	body, err := strictjson.Clean(body)
	if err != nil {
		return nil, err
	}
	p := new(page)
	if json.Unmarshal(body, p) != nil || p.Working == nil {
		return nil, errors.New("it is not a JSON object with the conversation's events and state")
	}
	if !plaintext.IsID(p.Cursor) {
		p.Cursor = ""
	}
	return p, nil
}

func decodeWorking(data []byte) (active, ok bool) {
	var wire struct {
		Working *bool `json:"working"`
	}
	if json.Unmarshal(data, &wire) != nil || wire.Working == nil {
		return false, false
	}
	return *wire.Working, true
}

// decodeDelta returns nil for a piece that cannot be read: it is only a preview.
func decodeDelta(data []byte) *Delta {
	var wire struct {
		MessageID string `json:"message_id"`
		Text      string `json:"text"`
	}
	if json.Unmarshal(data, &wire) != nil || !plaintext.IsID(wire.MessageID) {
		return nil
	}
	return &Delta{MessageID: wire.MessageID, Text: plaintext.Block(wire.Text)}
}

// What a Session uses decides which of a message's extensions count (§8.4).
type extensions interface {
	Declares(discovery.Extension) bool
	Company() *discovery.Company
}

type wireHead struct {
	ID        string `json:"id"`
	Type      string `json:"type"`
	CreatedAt any    `json:"created_at"`
}

// time is zero for what is no time of RFC 3339, some of which [time.Parse] takes
// and encoding/json then cannot write.
func (h wireHead) time() time.Time {
	text, _ := h.CreatedAt.(string)
	at, _ := time.Parse(time.RFC3339, text)
	if _, err := at.MarshalText(); err != nil {
		return time.Time{}
	}
	return at
}

// The members of each type of event. Those of another type can hold anything (§3.3).
type (
	messageMembers struct {
		Message *wireMessage `json:"message"`
	}
	authorizationMembers struct {
		Error string `json:"error"`
		Scope string `json:"scope"`
	}
	invitationMembers struct {
		Reason string `json:"reason"`
	}
	directMembers struct {
		ID string `json:"conversation_id"`
	}
)

type eventDecoder func(data []byte, r Recorded, uses extensions) (Event, error)

func decodedAs[W any](typed func(*W, Recorded, extensions) Event) eventDecoder {
	return func(data []byte, r Recorded, uses extensions) (Event, error) {
		var w W
		if err := strictjson.Unmarshal(data, &w); err != nil {
			return nil, err
		}
		return typed(&w, r, uses), nil
	}
}

var recordedTypes = map[string]eventDecoder{
	"message": decodedAs(func(w *messageMembers, r Recorded, uses extensions) Event {
		if w.Message == nil {
			return unreadable("message", errors.New("it has no message"))
		}
		return w.Message.typed(r, uses)
	}),
	"state": decodedAs(func(w *wireState, r Recorded, _ extensions) Event {
		return &StateChange{r, w.state()}
	}),
	"authorization": decodedAs(func(w *authorizationMembers, r Recorded, _ extensions) Event {
		return &Authorization{Recorded: r, Code: plaintext.Line(w.Error), Scopes: strings.Fields(plaintext.Block(w.Scope))}
	}),
	"user_requested": decodedAs(func(w *invitationMembers, r Recorded, _ extensions) Event {
		return &Invitation{r, plaintext.Line(w.Reason)}
	}),
	"direct_opened": decodedAs(func(w *directMembers, r Recorded, _ extensions) Event {
		return &DirectOpened{r, plaintext.Line(w.ID)}
	}),
	"direct_closed": decodedAs(func(w *directMembers, r Recorded, _ extensions) Event {
		return &DirectClosed{r, plaintext.Line(w.ID)}
	}),
}

// decodeEvent returns a recorded event's ID, and the event unless its type is
// unknown. It fails only without an ID, as there is then no reading on from it.
func decodeEvent(data []byte, uses extensions) (id string, event Event, err error) {
	var head wireHead
	flaw := strictjson.Unmarshal(data, &head)
	if flaw != nil {
		head = wireHead{}
		_ = json.Unmarshal(data, &head) // It fills in what it can.
	}
	decode := recordedTypes[head.Type]
	switch {
	case !plaintext.IsID(head.ID):
		return "", nil, errors.New("an event is not a JSON object with an ID")
	case decode == nil:
		return head.ID, nil, nil
	case flaw == nil:
		event, flaw = decode(data, Recorded{head.ID, head.time()}, uses)
	}
	if flaw != nil {
		event = unreadable(head.Type, flaw)
	}
	return head.ID, event, nil
}

func unreadable(eventType string, err error) *Gap {
	return &Gap{Reason: plaintext.Line(fmt.Sprintf("an event of type %s could not be read: %v", eventType, err))}
}

type wireMessage struct {
	ID          string                     `json:"id"`
	Role        string                     `json:"role"`
	AsOfRequest string                     `json:"as_of_request"`
	Author      Author                     `json:"author"`
	Text        string                     `json:"text"`
	Data        json.RawMessage            `json:"data"`
	Context     json.RawMessage            `json:"context"`
	Extensions  map[string]json.RawMessage `json:"extensions"`
}

func (w *wireMessage) typed(r Recorded, uses extensions) *Message {
	m := &Message{
		Recorded: r, ID: plaintext.Line(w.ID), Role: RoleCompany, Author: Author{Type: AI},
		Text: plaintext.Block(w.Text), Data: onlyObject(w.Data),
	}
	if w.Author.Type == Human {
		m.Author.Type = Human
	}
	if w.Role == string(RoleUser) {
		m.Role, m.Context = RoleUser, onlyObject(w.Context)
		return m
	}
	m.AsOfRequest, m.Author.ID, m.Author.Name = plaintext.Line(w.AsOfRequest), plaintext.Line(w.Author.ID), plaintext.Line(w.Author.Name)
	m.Author.Image = onlyHTTPS(w.Author.Image)
	if len(w.Extensions) == 0 {
		return m
	}
	for _, listed := range uses.Company().Extensions {
		if content := w.Extensions[listed.Name]; content != nil && uses.Declares(listed.Extension) {
			m.addExtension(listed.Extension, content, uses.Company())
		}
	}
	return m
}

func (m *Message) addExtension(e discovery.Extension, content json.RawMessage, company *discovery.Company) {
	var wire struct {
		Operation json.RawMessage `json:"operation"`
		Declined  json.RawMessage `json:"declined"`
		Items     []struct {
			URL   string `json:"url"`
			Title string `json:"title"`
			Text  string `json:"text"`
		} `json:"items"`
	}
	_ = strictjson.Unmarshal(content, &wire) // Whatever else it holds, the text stands (§8.4).
	switch e {
	case operations.Extension():
		if wire.Operation != nil && string(wire.Operation) != "null" {
			m.Operation, m.TermsErr = operations.Parse(wire.Operation)
		}
		if onlyObject(wire.Declined) != nil {
			m.Decline = decodeDecline(wire.Declined, company)
		}
	case Links():
		for _, item := range wire.Items {
			if target := onlyHTTPS(item.URL); target != "" {
				m.Links = append(m.Links, Link{URL: target, Title: plaintext.Line(item.Title)})
			}
		}
	case Disclosures():
		for _, item := range wire.Items {
			if item.Text != "" {
				m.Disclosures = append(m.Disclosures, plaintext.Block(item.Text))
			}
		}
	default:
		if m.Extensions == nil {
			m.Extensions = map[string]json.RawMessage{}
		}
		m.Extensions[e.Name] = content
	}
}

func decodeDecline(data json.RawMessage, company *discovery.Company) *operations.Decline {
	d, err := operations.ParseDecline(data)
	if err != nil {
		return nil
	}
	d.OperationID, d.Revision, d.Reason = plaintext.Line(d.OperationID), plaintext.Line(d.Revision), plaintext.Block(d.Reason)
	if a := d.Alternative; a != nil {
		a.Instructions = plaintext.Block(a.Instructions)
		a.References = slices.DeleteFunc(a.References, func(r operations.Reference) bool {
			text := r.URL + r.OperationID + r.Tool
			return plaintext.Block(text) != text
		})
	}
	d.Alternative = d.Alternative.Usable(company)
	return d
}

func onlyObject(data json.RawMessage) json.RawMessage {
	if !bytes.HasPrefix(data, []byte("{")) {
		return nil
	}
	return data
}

func onlyHTTPS(raw string) string {
	if _, err := guard.ParseHTTPS(raw); err != nil || plaintext.Line(raw) != raw {
		return ""
	}
	return raw
}
