package poppytest

import (
	"encoding/json"
	"net/http"
)

// readDraftEnvelope checks a request by the drafts' rules, and puts it in 1.0's terms.
func (x *exchange) readDraftEnvelope(action string, req *chatRequest) *refusal {
	e, m := x.edition(), req.Message
	switch {
	case !e.draft:
		return nil
	case action == "handoff/cancel":
		return x.notInVersion("a handoff cannot be cancelled")
	case req.ID != "":
		return x.notInVersion("a request has no id of its own")
	case m == nil && e.sessionTokens && action == "":
		return x.notInVersion("every conversation starts with a message")
	case m == nil:
		req.ID = x.co.newID("req") // Repeating these changes nothing anyway.
		return nil
	case m["as_of_cursor"] != nil:
		return x.notInVersion("a message has no as_of_cursor")
	case e.sessionTokens && (m["author"] != nil || m["extensions"] != nil || m["sender"] == nil):
		return x.notInVersion("a message has a sender, and no author or extensions")
	case !e.sessionTokens && m["sender"] != nil:
		return x.notInVersion("a message has an author, and no sender")
	}
	_ = json.Unmarshal(m["id"], &req.ID) // Without one, the request is refused next.
	delete(m, "id")
	if e.sessionTokens {
		m["author"] = json.RawMessage(`{"type":` + string(m["sender"]) + `}`)
	}
	return nil
}

// The rest of this file runs under all.mu.

// status is the one word for where a draft's conversation stands.
func (v *Conversation) status() string {
	switch {
	case v.closed:
		return "closed"
	case v.handoff == "pending":
		return "queued"
	case v.working():
		return "working"
	}
	return "idle"
}

// noteWorking tells of a change in working: in a draft by a state event, if the status shows it.
func (v *Conversation) noteWorking() {
	if !editionOf(v.version).draft {
		v.broadcast(v.workingFrame())
	} else if v.status() != v.toldStatus {
		v.record("state", nil)
	}
}

// restateEvent puts an event in the form of the conversation's version.
func (v *Conversation) restateEvent(event map[string]any) {
	e := editionOf(v.version)
	switch m, isMessage := event["message"].(Message); {
	case !e.draft:
	case event["type"] == "state":
		v.toldStatus = v.status()
		v.restateState(event)
	case event["type"] == "authorization" && e.sessionTokens && v.account == "":
		event["error"] = "sign_in_required"
		delete(event, "scope")
	case isMessage:
		var message map[string]any
		_ = recode(m, &message) // It is about to be encoded anyway.
		delete(message, "as_of_request")
		event["message"] = message
		if !e.sessionTokens {
			return
		}
		if content, ok := m.Extensions["operations"].(map[string]any); ok {
			message["operation"] = content["operation"]
		}
		message["sender"] = m.Author.Type
		delete(message, "author")
		delete(message, "extensions")
	}
}

// restateState gives an object the state in the form of the conversation's version.
func (v *Conversation) restateState(object map[string]any) {
	if !editionOf(v.version).draft {
		return
	}
	object["status"], object["responder"] = v.status(), v.responder
	for _, name := range []string{"working", "handoff", "closed"} {
		delete(object, name)
	}
}

// acceptedStatus is the status of the answer to a request about a conversation.
func (x *exchange) acceptedStatus(action string) int {
	if action == "close" && x.edition().draft {
		return http.StatusOK
	}
	return http.StatusAccepted
}
