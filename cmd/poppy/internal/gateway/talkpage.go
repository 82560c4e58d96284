package gateway

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/poppygo/poppy-go/poppy/tools"
)

// A talk is the person's own conversation with a Company, on a page. It holds what the model
// has yet to hear, since each turn reads the conversation in the model's place. [Gateway.mu] guards it.
type talk struct {
	invitation *tools.Invitation
	unheard    string
	// last is the latest turn's result, and attempt takes that turn again.
	last    *tools.Result
	attempt func(context.Context) *tools.Result
}

func talkKey(company string) string { return "talk " + company }

func (g *Gateway) isTalking(company string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.browserTasks[talkKey(company)] != nil
}

// talkOnPage puts an invitation, and each turn that follows, to the person in one window.
func (c *call) talkOnPage(ctx context.Context, r *tools.Result) step {
	i, key := r.Invitation, talkKey(r.Invitation.Company)
	c.mu.Lock()
	t := c.talks[key]
	if t == nil {
		t = &talk{}
		c.talks[key] = t
	}
	if c.browserTasks[key] == nil {
		t.invitation, t.last = i, nil
	}
	c.mu.Unlock()
	waiting := func(lead string) step {
		c.mu.Lock()
		defer c.mu.Unlock()
		return say(r.Err != nil, t.tell(r.Text), lead+c.howToTalk(cmp.Or(t.invitation, i)), "Afterwards, "+followTicket(key))
	}
	return c.askInBrowser(ctx, r, browserQuestion{
		key: key, subject: key, waiting: waiting,
		run: c.dialog("", func(ctx context.Context, d *dialog) error { return c.runTalk(ctx, d, t, i) }),
		answered: func(ctx context.Context, err error) step {
			if err != nil && !errors.Is(err, errAnsweredNo) {
				return waiting(unanswered)
			}
			return c.afterTalk(ctx, t, r.Text)
		},
	})
}

// tell returns lead and what the model has not heard, once.
func (t *talk) tell(lead string) string {
	text := lead + t.unheard
	t.unheard = ""
	return text
}

// afterTalk goes on from the turn that ended the page, as for the terms that came with it.
func (c *call) afterTalk(ctx context.Context, t *talk, lead string) step {
	c.mu.Lock()
	text, last, attempt := t.tell(lead), t.last, t.attempt
	t.last, t.invitation = nil, nil
	c.mu.Unlock()
	if last == nil { // Another call has gone on from it.
		return say(false, text, "The user has left the page. Read the conversation to see how it stands.")
	}
	r := *last
	r.Text, c.attempt = text, attempt
	if r.SignIn == nil && r.Approval == nil {
		r.Invitation = nil
	}
	return c.advance(ctx, &r)
}

// followTalk serves a talk's ticket.
func (c *call) followTalk(ctx context.Context, given string) (s step, found bool) {
	c.mu.Lock()
	var t *talk
	for key, other := range c.talks {
		if ticket(key) == given {
			t = other
		}
	}
	if t == nil {
		c.mu.Unlock()
		return step{}, false
	}
	i := t.invitation
	over := i == nil || t.last != nil && c.browserTasks[talkKey(i.Company)] == nil
	c.mu.Unlock()
	const lead = "The company had asked to talk with the user."
	if over {
		return c.afterTalk(ctx, t, lead), true
	}
	return c.advance(ctx, &tools.Result{Text: lead, Invitation: i}), true
}

// runTalk takes turns until the conversation is over, or needs something that another page asks for.
func (g *Gateway) runTalk(ctx context.Context, d *dialog, t *talk, i *tools.Invitation) error {
	for {
		form, err := d.ask(ctx, talkScreen(i))
		answer, words := (*tools.Set).Accept, form.Get(wordsField)
		switch {
		case errors.Is(err, errAnsweredNo):
			answer = (*tools.Set).Decline
		case err != nil:
			return err
		case i.Accepted && strings.TrimSpace(words) != "":
			answer = relay(strings.ReplaceAll(words, "\r\n", "\n"))
		}
		attempt := g.invitationAttempt(i, answer)
		r := attempt(ctx)
		over := err != nil || r.Err != nil || r.SignIn != nil || r.Approval != nil || r.Invitation == nil
		g.mu.Lock()
		t.unheard += sinceThen + r.Text
		if over {
			t.last, t.attempt = r, attempt
		} else {
			t.invitation = r.Invitation
		}
		g.mu.Unlock()
		switch {
		case !over:
			i = r.Invitation
			continue
		case err != nil && !i.Accepted:
			return err
		case r.SignIn != nil || r.Approval != nil:
			d.show(screen{Title: "There is something to answer first", Lead: "If it does not appear by itself, ask your assistant to go on."})
		case r.Err != nil:
			d.show(screen{Title: "That may not have been sent", Lead: "Go back to your assistant to carry on."})
		default:
			d.show(screen{Title: "The conversation has ended", Lead: goBack})
		}
		return nil
	}
}

func talkScreen(i *tools.Invitation) screen {
	if !i.Accepted {
		return screen{
			Title: "Talk with " + i.Company + "?", Lead: "The company asks to talk with you yourself, and not through your assistant. It says:",
			Quote: i.Text, Buttons: yesOrNoButtons("Talk", "No"),
		}
	}
	s := screen{
		Title: "You are talking with " + i.Company, Lead: "It says:", Quote: i.Text,
		Notes:   []string{"Your answer is sent as your own words, and your assistant can read it. Never type a password, a code or card details. Send nothing to check for news."},
		Inputs:  []input{{Name: wordsField, Label: "Your answer", Lines: true}},
		Buttons: yesOrNoButtons("Send", "End the conversation"),
	}
	if i.Text == "" {
		s.Lead = "It has not answered yet."
	}
	return s
}
