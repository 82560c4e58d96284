package poppytest_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestConversationRequestsThatBreakTheRulesAreViolations(t *testing.T) {
	co := poppytest.Start(t, &poppytest.Options{InMemory: true})
	agent := agenttest.New(t, co)
	s := agenttest.Open(t, agent.User("alice"), co, nil)
	const first = `{"id":"first","message":{"author":{"type":"agent"},"text":"teapot"}}`
	status, body, err := agenttest.Do(t.Context(), s, http.MethodPost, co.ConversationURL()+"?wait=5", first)
	var page struct {
		ID     string `json:"conversation_id"`
		Events []json.RawMessage
	}
	if err != nil || status != http.StatusCreated || json.Unmarshal([]byte(body), &page) != nil || len(page.Events) != 2 {
		t.Fatalf("status %d, %v: %s", status, err, body)
	}
	url := co.ConversationURL() + "/" + page.ID

	for _, c := range []struct {
		path, body string
		status     int
	}{
		{"/messages", first, http.StatusConflict},
		{"/handoff", `{}`, http.StatusBadRequest},
		{"/messages", `{"id":"a"}`, http.StatusBadRequest},
		{"/messages", `{"id":"b","message":{"text":"Hello"}}`, http.StatusBadRequest},
		{"/messages", `{"id":"c","message":{"author":{"type":"agent"}}}`, http.StatusBadRequest},
		{"/messages", `{"id":"d","message":{"author":{"type":"human"},"text":"Hello","as_of_cursor":"e"}}`, http.StatusAccepted},
		{"/messages", `{"id":"e","message":{"author":{"type":"agent"},"text":"Hello","role":"user"}}`, http.StatusAccepted},
		{"/messages", `{"id":"f","message":{"author":{"type":"agent"},"extensions":{"links":{}}}}`, http.StatusAccepted},
		{"/events?wait=1.5", "", http.StatusBadRequest},
		{"/events?cursor=unknown", "", http.StatusBadRequest},
	} {
		method := http.MethodPost
		if c.body == "" {
			method = http.MethodGet
		}
		status, body, err := agenttest.Do(t.Context(), s, method, url+c.path, c.body)
		if found := co.TakeViolations(poppytest.BadConversationRequest); err != nil || status != c.status || len(found) != 1 {
			t.Errorf("%s %s: status %d, %v, violations %v: %s", c.path, c.body, status, err, found, body)
		}
	}

	status, body, _ = agenttest.Do(t.Context(), agenttest.Open(t, agent.User("bob"), co, nil), http.MethodGet, url+"/events", "")
	if status != http.StatusNotFound || !strings.Contains(body, "conversation_not_found") {
		t.Errorf("another User got status %d: %s", status, body)
	}
}

func TestAHandoffEndsWithAPersonOrAWordThatThereIsNone(t *testing.T) {
	for responder, noPerson := range map[string]bool{"human": false, "agent": true} {
		inBubble(t, poppytest.Options{Conversations: poppytest.ConversationOptions{NoPerson: noPerson, HandoffDelay: time.Minute}}, func(c *client) {
			started := c.post(c.co.ConversationURL(), `{"id":"a","message":{"author":{"type":"agent"},"text":"Hello"}}`)
			url := c.co.ConversationURL() + "/" + started.get("conversation_id")
			c.want(c.post(url+"/handoff", `{"id":"b"}`), 202, "")
			equal(c.t, "the handoff at first", c.get(url+"/events").get("handoff"), "pending")
			time.Sleep(time.Minute + time.Second)
			page := c.get(url + "/events")
			equal(c.t, "the handoff and the responder", page.get("handoff")+" "+page.get("responder"), "none "+responder)
		})
	}
}
