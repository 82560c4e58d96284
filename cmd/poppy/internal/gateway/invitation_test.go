package gateway_test

import (
	"strings"
	"testing"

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
