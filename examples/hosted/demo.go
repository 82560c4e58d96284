package main

import (
	"net/http"
	"time"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

const (
	askForPerson = "Could a person look at my late parcel?"
	personsReply = "This is Sam from the shop. Your parcel leaves today."
)

// shopOptions describe a test Company at which a person replies a little later.
func shopOptions() *poppytest.Options {
	return &poppytest.Options{Conversations: poppytest.ConversationOptions{Script: func(c *poppytest.Conversation, m poppytest.Message) bool {
		if m.Text != askForPerson {
			return false
		}
		c.Say("Someone will write to you here.")
		time.AfterFunc(4*time.Second, func() {
			c.Send(poppytest.Message{Author: poppytest.Author{Type: "human", Name: "Sam"}, Text: personsReply})
		})
		return true
	}}}
}

// stall has the shop lose more answers than one try at an approval can get past.
func stall(company *poppytest.Company) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true, Times: 8})
		http.Redirect(w, r, "/", http.StatusSeeOther)
	}
}
