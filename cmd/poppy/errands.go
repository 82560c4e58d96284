package main

import (
	"github.com/poppygo/poppy-go/cmd/poppy/internal/console"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

// printConversations prints the open conversations, and returns them for --json.
func (a *app) printConversations(all []conversation.Saved) []object {
	listed, rows := []object{}, []console.Row{}
	for _, c := range all {
		state := conversationState(c)
		rows = append(rows, console.Row{c.Company, c.ID, shortTime(c.UpdatedAt), state})
		listed = append(listed, object{"domain": c.Company, "conversation_id": c.ID, "updated_at": c.UpdatedAt.UTC(), "state": state})
	}
	if len(rows) > 0 {
		a.console.Printf("\nOpen conversations. To go on: `%s`\n", a.suggest("chat", "DOMAIN", "--conversation", "ID"))
		a.console.Table(rows, "DOMAIN", "ID", "UPDATED", "STATE")
	}
	return listed
}

func conversationState(c conversation.Saved) string {
	switch {
	case c.Authorization != nil:
		return "asked for your account"
	case c.Invitation != nil:
		return "invites you"
	case c.ParentID != "":
		return "direct"
	case c.State.HandoffPending:
		return "waits for a person"
	case c.State.Responder == conversation.Human:
		return "with a person"
	}
	return "open"
}

// printBaskets does the same for carts and checkouts. It has their handles, as an ID can hold the key to a payment page.
func (a *app) printBaskets(all []ucp.Saved) []object {
	listed, rows := []object{}, []console.Row{}
	for _, b := range all {
		rows = append(rows, console.Row{b.Company, b.Handle, shortTime(b.UpdatedAt), b.Contents})
		listed = append(listed, object{"domain": b.Company, b.Kind + "_id": b.Handle, "updated_at": b.UpdatedAt.UTC(), "contents": b.Contents})
	}
	if len(rows) > 0 {
		first := all[0]
		a.console.Printf("\nOpen carts and checkouts. To see the first: `%s`\n", a.suggest("call", first.Company, "poppy_get_"+first.Kind, first.Kind+"_id="+first.Handle))
		a.console.Table(rows, "DOMAIN", "ID", "UPDATED", "CONTENTS")
	}
	return listed
}
