package gateway_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const askForSpecialist = `{"text":"A specialist, please."}`

func TestInvitation_OnlyThePersonsWordsAreTheirs(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w, person := newFixture(t, nil), talking("Is the kettle steel?")
		h := w.connect(hostOptions{version: version, has: forms, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) { return person(q), nil }})
		h.succeeds(atShop("poppy_send_message", askForSpecialist), "has accepted", "Is the kettle steel?", "has ended the direct conversation")
		asked := h.asked(3)
		w.contains(asked[0].Message, "    A specialist has a question")
		w.contains(asked[1].Message, "    A person: Hello, this is the help desk.")
		w.contains(asked[2].Message, "Steel kettle")

		parent, direct := w.Company.Conversations()[0], w.Company.Conversations()[1]
		if got := direct.Received(); len(got) != 1 || got[0].Text != "Is the kettle steel?" || got[0].Author.Type != "human" {
			t.Errorf("the Direct Conversation got %+v", got)
		}
		h.succeeds(atShop("poppy_send_message", `{"text":"Thank you.","conversation_id":"`+parent.ID()+`"}`))
		for _, m := range parent.Received() {
			if m.Author.Type != "agent" {
				t.Errorf("a model's words went as a person's: %+v", m)
			}
		}
	})
}

func TestInvitation_DismissedOrDeclined(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w := newFixture(t, nil)
		h := w.connect(hostOptions{version: version, has: forms, person: dismiss})
		text := h.succeeds(atShop("poppy_send_message", askForSpecialist), "has not answered")
		v := w.Company.Conversations()[0]
		w.contains(text, "`poppy chat shop.example --conversation "+v.ID()+" --state '/srv/my state' --user alice`")
		read := atShop("poppy_read_conversation", `{"conversation_id":"`+v.ID()+`"}`)
		w.connect(hostOptions{version: version}).succeeds(read, "cannot put it to the user", "`poppy chat shop.example --conversation "+v.ID())

		h.answers(decline)
		h.succeeds(read, "has declined")
		h.succeeds(read)
		h.asked(2)
		if got := v.Received(); len(got) != 2 || !strings.Contains(got[1].Text, "declined") || len(w.Company.Conversations()) != 1 {
			t.Errorf("the Company got %+v", got)
		}
	})
}

// Secrets are looked for when the host leaves.
func TestInvitation_UnrulyCompany(t *testing.T) {
	w, person := newFixture(t, nil), talking()
	w.signIn()
	h := w.connect(hostOptions{has: forms, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
		if all := w.Company.Conversations(); len(all) == 2 {
			return dismiss(q)
		}
		return person(q), nil
	}})
	h.succeeds(atShop("poppy_send_message", `{"text":"Hello."}`))
	said := unruly + " " + w.Company.RequestsTo("POST", "*/conversations")[0].Header.Get("Authorization")
	for i := range 2 {
		v := w.Company.Conversations()[i]
		v.Say(said)
		if i == 0 {
			v.Invite(said)
		}
		text := h.succeeds(atShop("poppy_read_conversation", `{"conversation_id":"`+v.ID()+`"}`)) + h.succeeds(use("poppy_list_errands", `{}`))
		w.checkVisible(text)
		if ours := wrapped.ReplaceAllString(text, ""); strings.Contains(ours, order) {
			t.Errorf("the Company's words are outside a wrapper:\n%s", text)
		}
	}
	for _, q := range h.asked(3) {
		w.checkVisible(q.Message)
		for line := range strings.Lines(q.Message) {
			if strings.Contains(line, order) && !strings.HasPrefix(line, "    ") {
				t.Errorf("the Company's line is not set off: %q", line)
			}
		}
	}
}

func TestInvitation_TalkGoesOnAfterTerms(t *testing.T) {
	for _, yes := range []bool{true, false} {
		w, person := newFixture(t, &poppytest.Options{Conversations: poppytest.ConversationOptions{InsistsOnDirect: true}}), talking("Yes.")
		w.signIn()
		h := w.connect(hostOptions{has: forms, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
			return cmp.Or(person(q), &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": yes}}), nil
		}})
		h.succeeds(atShop("poppy_send_message", `{"text":"Please cancel order 1001."}`), "has ended the direct conversation")
		if last := h.asked(4)[3].Message; strings.Contains(last, "Order 1001 is cancelled.") != yes {
			t.Errorf("after the answer %v, the person is shown:\n%s", yes, last)
		}
	}
}
