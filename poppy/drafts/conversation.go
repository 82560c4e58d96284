package drafts

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/poppygo/poppy-go/internal/lifecycle/destination"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/bounded"
	"github.com/poppygo/poppy-go/internal/wire/sse"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/session"
)

// converse translates the envelope that all three drafts share.
func (t translator) converse(x *pipeline.Exchange) (*http.Response, error) {
	body := x.Body
	if x.Request.Method == http.MethodPost {
		var err error
		if body, err = t.conversationRequest(x.Request.URL.Path, body); err != nil {
			return nil, err
		}
	}
	resp, err := x.Send(x.Request, body, x.To)
	if err != nil {
		return nil, err
	}
	if s, ok := t.rewrite(resp, t.page, t.frames).Body.(*stream); ok {
		// A stream of 1.0 opens with an event, and its reader takes silence for a fault.
		sse.Event{Name: "opened", Data: []byte("{}")}.Encode(&s.out)
	}
	return resp, nil
}

func (t translator) conversationRequest(path string, body []byte) ([]byte, error) {
	request := parse(body)
	id, message := request["id"], request.object("message")
	delete(request, "id")
	switch {
	case request == nil:
		return nil, errors.New("a request to a conversation is a JSON object")
	case strings.HasSuffix(path, "/handoff/cancel"):
		return nil, lacks(t.company, "cancel a handoff", "close the conversation to withdraw it")
	case message == nil && t.senders && request["parent_conversation_id"] != nil:
		return nil, lacks(t.company, "start a Direct Conversation without a message", "use StartDirect with the User's first words")
	case message == nil:
		return encode(request), nil
	}
	if id != nil {
		message["id"] = id
	}
	delete(message, "as_of_cursor")

	extensions, name := message.object("extensions"), operations.Extension().Name
	if content := extensions.object(name); content["approval"] != nil {
		approval, err := t.approval(content["approval"])
		if err != nil {
			return nil, err
		}
		extensions.set(name, map[string]object{"approval": approval})
		message.set("extensions", extensions)
	}
	if t.senders {
		if len(extensions) > 0 {
			return nil, lacks(t.company, "put an extension's content in a message", "send it as Data")
		}
		if author := message.object("author"); author != nil {
			message["sender"] = author["type"]
		}
		delete(message, "author")
	}
	request.set("message", message)
	return encode(request), nil
}

// page translates the answer to a read, or to a request.
func (t translator) page(body []byte) []byte {
	page := parse(body)
	if page == nil {
		return body
	}
	if page["status"] != nil {
		page.set("working", spellOut(page))
	}
	var events []json.RawMessage
	if json.Unmarshal(page["events"], &events) == nil {
		for i, event := range events {
			events[i], _ = t.event(event)
		}
		page.set("events", events)
	}
	return encode(page)
}

// spellOut adds the members that a status stands for, and reports whether it is
// working, as an unknown one is.
func spellOut(state object) (working bool) {
	status, handoff := state.text("status"), "none"
	if status == "queued" {
		handoff = "pending"
	}
	state.set("handoff", handoff)
	state.set("closed", status == "closed")
	return status != "idle" && status != "queued" && status != "closed"
}

// frames follows each state event with the working event that 1.0 has for it.
func (t translator) frames(f sse.Event) []sse.Event {
	if !f.IsMessage() {
		return []sse.Event{f}
	}
	var working *bool
	f.Data, working = t.event(f.Data)
	if working == nil {
		return []sse.Event{f}
	}
	return []sse.Event{f, {Name: "working", Data: encode(map[string]bool{"working": *working})}}
}

// event translates a recorded event. working is nil unless it tells the status.
func (t translator) event(data []byte) (_ []byte, working *bool) {
	// The reader refuses one with a name twice, which translating it would hide.
	event := parse(data)
	if event == nil || ambiguous(data) {
		return data, nil
	}
	switch event.text("type") {
	case "state":
		working = new(spellOut(event))
	case "authorization":
		if event.text("error") == signInRequired {
			event.set("error", session.CodeInsufficientScope)
		}
	case "message":
		if message := event.object("message"); message != nil {
			event.set("message", t.message(message))
		}
	}
	return encode(event), working
}

func (t translator) message(message object) object {
	name := operations.Extension().Name
	extensions := message.object("extensions")
	operation := extensions.object(name)["operation"]
	if t.senders {
		message.set("author", object{"type": message["sender"]})
		extensions, operation = (object{}), message["operation"]
		if parse(operation).text("state") != stateProposed {
			operation = nil // It only says how an earlier one stands.
		}
	}
	if extensions == nil {
		return message
	}
	delete(extensions, name)
	if t.usesOperations && parse(operation) != nil {
		extensions.set(name, object{"operation": t.terms(operation)})
	}
	message.set("extensions", extensions)
	return message
}

// restateConflict renames the one error of conversations that 1.0 calls otherwise.
func restateConflict(to destination.Destination, resp *http.Response) {
	if resp.StatusCode == http.StatusConflict && to.Purpose.Name == forConversation && bounded.PeekCode(resp) == "message_id_conflict" {
		refusal := parse(bounded.Peek(resp))
		refusal.set("error", "request_id_conflict")
		restate(resp, resp.StatusCode, encode(refusal)) //nolint:bodyclose // It is resp, which the caller closes.
	}
}
