package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
)

const help = "* /human asks for a person, /cancel withdraws that, /direct TEXT opens a Direct Conversation, /close closes, /signout signs out, /quit leaves."

// errLeft means that the input ended, or the program was interrupted, at a question.
var errLeft = errors.New("the User has left")

type chat struct {
	screen
	user    *poppy.User
	session *poppy.Session
	client  *conversation.Client
	input   <-chan string

	// conv is the conversation on the screen. If it is a Direct one, parent waits.
	conv, parent *conversation.Conversation
	// needs are the events that wait for the User.
	needs []conversation.Event
}

func readLines(in io.Reader) <-chan string {
	lines := make(chan string)
	go func() {
		defer close(lines)
		for r := bufio.NewReader(in); ; {
			line, err := r.ReadString('\n')
			if line != "" {
				lines <- strings.TrimSpace(line)
			}
			if err != nil {
				return
			}
		}
	}()
	return lines
}

func (c *chat) loop(ctx context.Context) error {
	for ctx.Err() == nil {
		var err error
		switch {
		case c.conv != nil && c.conv.State().Closed:
			c.note("The conversation is closed.")
			c.conv, c.parent, c.needs = c.parent, nil, nil
		case len(c.needs) > 0:
			need := c.needs[0]
			c.needs = c.needs[1:]
			err = c.meet(ctx, need)
		default:
			line, typed, open := c.idle(ctx)
			if !open || line == "/quit" {
				return ctx.Err()
			}
			if !typed || line == "" {
				continue
			}
			err = c.obey(ctx, line)
		}
		if errors.Is(err, errLeft) {
			break
		}
		c.report(ctx, err)
		c.report(ctx, c.watch(ctx, func(working bool) bool { return !working }))
	}
	return ctx.Err()
}

func (c *chat) report(ctx context.Context, err error) {
	if err != nil && ctx.Err() == nil {
		c.note("%v", err)
	}
}

// idle shows what the Company says unasked, until a line is typed or the User is needed.
func (c *chat) idle(ctx context.Context) (line string, typed, open bool) {
	watching, stop := context.WithCancel(ctx)
	needed, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		err := c.watch(watching, func(working bool) bool { return !working && len(c.needs) > 0 })
		c.report(watching, err)
		if err == nil && c.conv != nil {
			close(needed)
		}
	}()
	defer func() { stop(); <-done }()
	select {
	case line, open = <-c.input:
		return line, true, open
	case <-needed:
		return "", false, true
	case <-ctx.Done():
		return "", false, false
	}
}

// watch shows events until enough says so, or the conversation closes.
func (c *chat) watch(ctx context.Context, enough func(working bool) bool) error {
	if c.conv == nil {
		return nil
	}
	working := true
	for event, err := range c.conv.Events(ctx) {
		if err != nil {
			return err
		}
		c.show(event)
		switch e := event.(type) {
		case *conversation.Working:
			working = e.Active
		case *conversation.Authorization, *conversation.Invitation:
			c.needs = append(c.needs, e)
		case *conversation.Message:
			if e.ApprovalID != "" {
				c.needs = append(c.needs, e)
			}
		}
		if enough(working) {
			break
		}
	}
	return nil
}

func (c *chat) obey(ctx context.Context, line string) (err error) {
	command, rest, _ := strings.Cut(line, " ")
	switch {
	case !strings.HasPrefix(line, "/") && c.conv == nil:
		c.conv, err = c.client.Start(ctx, conversation.FromUser(line))
	case !strings.HasPrefix(line, "/"):
		_, err = c.conv.Send(ctx, conversation.FromUser(line))
	case command == "/signout":
		err = c.session.SignOut(ctx)
	case c.conv == nil:
		c.note("Say something first.")
	case command == "/human":
		err = c.conv.Handoff(ctx)
	case command == "/cancel":
		err = c.conv.CancelHandoff(ctx)
	case command == "/close":
		err = c.conv.Close(ctx)
	case command == "/direct" && c.parent != nil:
		c.note("This is a Direct Conversation already.")
	case command == "/direct":
		err = c.enter(c.conv.StartDirect(ctx, conversation.FromUser(rest)))
	default:
		c.note("%s", help[2:])
	}
	return err
}

func (c *chat) enter(direct *conversation.Conversation, err error) error {
	if err == nil {
		c.conv, c.parent = direct, c.conv
		c.note("You are in a Direct Conversation. /close goes back.")
	}
	return err
}

func (c *chat) meet(ctx context.Context, need conversation.Event) error {
	switch e := need.(type) {
	case *conversation.Authorization:
		return c.conv.Authorize(ctx, e)
	case *conversation.Invitation:
		yes, err := c.agrees(ctx, "The Company asks to talk with you directly: "+e.Reason+" Accept?")
		if err != nil {
			return err
		}
		if yes {
			return c.enter(c.conv.Accept(ctx, e))
		}
		_, err = c.conv.Send(ctx, conversation.FromAgent("The user does not want to talk directly."))
		return err
	case *conversation.Message:
		return c.approve(ctx, e.ApprovalID)
	}
	return nil
}

func (c *chat) approve(ctx context.Context, id string) error {
	approval, err := c.user.Approval(ctx, id)
	if err != nil || approval.Outcome != operations.Pending {
		return err
	}
	yes, err := c.agrees(ctx, approval.Text()+"\nApprove?")
	if err != nil {
		return err
	}
	if !yes {
		c.note("Not approved, so it has not been done.")
		return c.user.Deny(ctx, id)
	}
	_, err = c.user.Approve(ctx, id, &poppy.ApproveOptions{InputType: "typed"})
	if _, revised := errors.AsType[*poppy.ApprovalRequiredError](err); revised {
		return nil // The new terms come as an event, like the first.
	}
	if err == nil {
		c.note("Your approval was sent. The reply says what came of it.")
	}
	return err
}

// confirm asks about a message that the User did not write, at a Company without
// Operations. A Company's own terms come as events, and go to approve.
func (c *chat) confirm(ctx context.Context, approval *poppy.Approval) (poppy.Answer, error) {
	yes, err := c.agrees(ctx, approval.Text()+"\nSend it?")
	if !yes {
		return poppy.No(), err
	}
	return poppy.Yes("typed"), nil
}

// agrees wants a command. A plain yes may have been typed before the question
// appeared, in answer to something that the Company said.
func (c *chat) agrees(ctx context.Context, question string) (bool, error) {
	c.note("%s [/yes; anything else is no]", question)
	select {
	case answer, open := <-c.input:
		if open {
			return answer == "/yes", nil
		}
	case <-ctx.Done():
	}
	return false, errLeft
}
