package gateway

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/shell"
	"github.com/poppygo/poppy-go/internal/client/mcpserver"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	talkField  = "talk"
	wordsField = "message"
	// wordsSchema has no default, which a host could send as the person's words.
	wordsSchema = `{"type":"object","properties":{"` + wordsField + `":{"type":"string","title":"Your answer"}}}`
)

// invitation puts a Company's invitation to the person, and then each turn of the Direct
// Conversation (§8.10). Only what they type in the host's form, or on our page, is sent as their words.
func (c *call) invitation(ctx context.Context, r *tools.Result) step {
	i := r.Invitation
	elsewhere := func(lead string) step {
		return c.finish(r, lead+c.howToTalk(i), "Afterwards, read the conversation.")
	}
	switch {
	case c.isTalking(i.Company):
		return c.talkOnPage(ctx, r)
	case i.Accepted && i.Text == "":
		return c.finish(r, "The company has said nothing that the user has to answer. If they want to write meanwhile: "+c.howToTalk(i))
	case c.forms && c.questions >= mcpserver.MaxQuestions:
		return c.finish(r, "The company waits for the user. Read the conversation again, and they are asked.")
	case (!c.forms || len(i.Text) > maxFormTerms) && c.mayOpen():
		return c.talkOnPage(ctx, r)
	case !c.forms || len(i.Text) > maxFormTerms:
		return elsewhere(cannotAsk)
	case i.Accepted:
		message := "You are talking with " + i.Company + " yourself. It says:\n\n" + literal(i.Text) +
			"\n\nYour answer is sent as your own words, and your assistant can read it. Never type a password, a code or card details. " +
			"To end the conversation, leave the answer empty or decline."
		question := &mcp.ElicitParams{Mode: "form", Message: message, RequestedSchema: json.RawMessage(wordsSchema)}
		return step{question: question, then: func(ctx context.Context, answer *mcp.ElicitResult) step {
			if action(answer) != accepted && action(answer) != declined {
				return elsewhere(unanswered)
			}
			words, _ := answer.Content[wordsField].(string)
			if action(answer) == declined || strings.TrimSpace(words) == "" {
				return c.answerInvitation(ctx, r, (*tools.Set).Decline)
			}
			return c.answerInvitation(ctx, r, relay(words))
		}}
	}
	message := "You are asked to talk yourself, and not through your assistant, with the company at " + i.Company +
		". It says:\n\n" + literal(i.Text)
	return step{question: yesOrNo(message, talkField, "Talk with "+i.Company), then: func(ctx context.Context, answer *mcp.ElicitResult) step {
		switch yes, answered := readYesOrNo(answer, talkField); {
		case yes:
			return c.answerInvitation(ctx, r, (*tools.Set).Accept)
		case answered:
			return c.answerInvitation(ctx, r, (*tools.Set).Decline)
		}
		return elsewhere(unanswered)
	}}
}

// An invitationAnswer passes on what the person has said to an invitation.
type invitationAnswer = func(*tools.Set, context.Context, *tools.Invitation) *tools.Result

func relay(words string) invitationAnswer {
	return func(set *tools.Set, ctx context.Context, i *tools.Invitation) *tools.Result {
		return set.Relay(ctx, i, words)
	}
}

// answerInvitation makes the answer the call's attempt, so that a sign-in which stops it
// is followed by the answer again, and not by the model's message.
func (c *call) answerInvitation(ctx context.Context, r *tools.Result, answer invitationAnswer) step {
	attempt := c.invitationAttempt(r.Invitation, answer)
	c.attempt = func(ctx context.Context) *tools.Result {
		next := attempt(ctx)
		next.Text = r.Text + sinceThen + next.Text
		return next
	}
	return c.advance(ctx, c.attempt(ctx))
}

func (g *Gateway) invitationAttempt(i *tools.Invitation, answer invitationAnswer) func(context.Context) *tools.Result {
	return func(ctx context.Context) *tools.Result {
		ctx = g.companies.Guard(ctx)
		s, err := g.user.Open(ctx, i.Company, &poppy.SessionOptions{Origin: Origin})
		if err != nil {
			return tools.Outcome(ctx, g.user, nil, err, nil)
		}
		set := tools.New(s, nil)
		next := answer(set, ctx, i)
		_ = set.Close() // It has connected to nothing.
		return next
	}
}

func (g *Gateway) howToTalk(i *tools.Invitation) string {
	if !shell.Plain(i.ConversationID) {
		return askToRun(g.command("status")) + " It lists the conversation, and how to go on with it."
	}
	return askToRun(g.command("chat", i.Company, "--conversation", i.ConversationID))
}
