package tools

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
)

const (
	// chatTime bounds a call's waits in all, since many MCP hosts give a call a minute.
	chatTime          = 45 * time.Second
	longestWait       = 30 * time.Second
	shortestReplyTime = 5 * time.Second
	maxHistoryBytes   = 1 << 20
)

// A chat is one call's use of a conversation.
type chat struct {
	session *poppy.Session
	client  *conversation.Client
	conv    *conversation.Conversation
	// reader is who the replies are for, and deadline when the call should end.
	reader   string
	deadline time.Time
	// userSaid is what the call has relayed.
	userSaid string
	// wantsHistory leaves the closed Direct Conversations unread, as a history is read in parts.
	wantsHistory bool
	// directNews has what the reader had not had of those, by their IDs.
	directNews map[string][]*conversation.Message
}

// openChat resumes the conversation with an ID, unless that is empty.
func (s *Set) openChat(ctx context.Context, id string) (*chat, error) {
	client, err := conversation.New(s.session, nil)
	if err != nil {
		return nil, outcome.NotPerformed(err)
	}
	c := &chat{session: s.session, client: client, reader: "tools " + hook.Of(s.session).Origin(), deadline: time.Now().Add(chatTime)}
	c.directNews = map[string][]*conversation.Message{}
	if id == "" {
		return c, nil
	}
	conv, err := client.Resume(ctx, id)
	if errors.Is(err, poppy.ErrNotFound) {
		err = errors.Join(err, badArgument("/conversation_id", "is none of the user's: "+errandsName+" lists those that are open"))
	}
	if err != nil {
		return nil, outcome.NotPerformed(err)
	}
	c.use(conv)
	return c, nil
}

func (c *chat) use(conv *conversation.Conversation) {
	conv.ReadAs(c.reader)
	c.conv = conv
}

func (c *chat) reply(ctx context.Context) (*conversation.Reply, error) {
	hook.Of(c.client).LimitReplies(max(time.Until(c.deadline), shortestReplyTime))
	reply, err := c.conv.Reply(ctx)
	if err == nil && !c.wantsHistory {
		c.readClosedDirects(ctx)
	}
	return reply, err
}

// readClosedDirects is how a model learns what the User did there, since no list has a closed conversation.
func (c *chat) readClosedDirects(ctx context.Context) {
	ctx, cancel := context.WithTimeout(pipeline.Unattended(ctx), shortestReplyTime)
	defer cancel()
	for _, saved := range hook.Of(c.client).Directs(ctx, c.conv.ID()) {
		direct, err := c.client.Restore(saved)
		if err != nil || !saved.State.Closed {
			continue
		}
		direct.ReadAs(c.reader)
		reply, _ := direct.Reply(ctx) // What is not read now comes the next time.
		if news := slices.Concat(reply.Missed, reply.Messages); len(news) > 0 {
			c.directNews[saved.ID] = news
		}
	}
}

// openDirect returns the ID of the Direct Conversation that was open when last seen, or "".
func (c *chat) openDirect(ctx context.Context) string {
	for _, saved := range hook.Of(c.client).Directs(ctx, c.conv.ID()) {
		if !saved.State.Closed {
			return saved.ID
		}
	}
	return ""
}

// read returns the reply. If that has nothing to tell, it waits for more.
func (c *chat) read(ctx context.Context, wait time.Duration) (*conversation.Reply, error) {
	reply, err := c.reply(ctx)
	if wait <= 0 || err != nil || len(reply.Messages)+len(reply.Missed)+len(c.directNews) > 0 || reply.Invitation != nil || reply.Gap != nil || reply.State.Closed {
		return reply, err
	}
	hook.Of(c.client).WaitForNews(ctx, c.conv, min(wait, time.Until(c.deadline)-shortestReplyTime))
	return c.reply(ctx)
}

// report returns what follows a request that the Company has accepted. lead says what that was.
func (c *chat) report(ctx context.Context, lead string, wait time.Duration) output {
	reply, trouble := c.read(ctx, wait)
	return c.output(ctx, shownReply{}, reply, trouble).withLead(lead)
}

func (c *chat) output(ctx context.Context, shown shownReply, reply *conversation.Reply, trouble error) output {
	shown.ConversationID, shown.ParentID, shown.UserSaid = c.conv.ID(), c.conv.ParentID(), c.userSaid
	for _, saved := range hook.Of(c.client).Directs(ctx, c.conv.ID()) {
		news := c.directNews[saved.ID]
		switch {
		case !saved.State.Closed:
			shown.DirectID = saved.ID
		case c.wantsHistory || len(news) > 0:
			shown.ClosedDirects = append(shown.ClosedDirects, shownDirect{saved.ID, showMessages(news, true)})
		}
	}
	out := replyOutput(shown, reply, trouble, c.invitation(ctx))
	if out.ApprovalID == "" && out.SignIn == nil && !reply.State.Closed {
		c.recallTerms(ctx, &out, reply)
	}
	return out
}

// recallTerms brings up the terms of an earlier read that still wait. The User is asked again
// only by the application that first had them, and not while something else is going on.
func (c *chat) recallTerms(ctx context.Context, out *output, reply *conversation.Reply) {
	saved := c.conv.Saved()
	terms := pendingApprovals(ctx, c.session.User()).at(saved.Company, saved.Account, saved.Anonymous).in(saved)
	if terms == nil {
		return
	}
	busy := len(reply.Messages) > 0 || reply.State.HandoffPending || reply.State.Responder == conversation.Human
	if busy || terms.Origin != hook.Of(c.session).Origin() {
		out.Note = strings.TrimSpace(out.Note + " Earlier terms in this conversation still wait for the user's approval. Tell them, and do not ask the company again.")
		return
	}
	out.ApprovalID = terms.ID
}

// history returns the latest messages that the Company keeps, and whether there were more.
func (c *chat) history(ctx context.Context) (messages []*conversation.Message, partial bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, max(time.Until(c.deadline), shortestReplyTime))
	defer cancel()
	size := 0
	for event, err := range c.conv.History(ctx) {
		if err != nil {
			return nil, false, err
		}
		switch e := event.(type) {
		case *conversation.Gap:
			partial = true
		case *conversation.Message:
			messages, size = append(messages, e), size+historySize(e)
			for size > maxHistoryBytes && len(messages) > 1 {
				messages, size, partial = messages[1:], size-historySize(messages[0]), true
			}
		}
	}
	return messages, partial, nil
}

func historySize(m *conversation.Message) int { return 256 + len(m.String()) + len(m.Data) }

// close lets the Company finish first, as it may drop what it has not acted on (§8.12). The
// reply is read afterwards, so that nothing in it is put to the User or taken up again.
func (c *chat) close(ctx context.Context, lead string) (output, error) {
	hook.Of(c.client).WaitForReply(ctx, c.conv, longestWait)
	if err := c.conv.Close(ctx); err != nil {
		return output{}, chatError(err)
	}
	reply, _ := c.reply(ctx) // It is closed, whatever becomes of this read.
	last := &conversation.Reply{Messages: reply.Messages, Missed: reply.Missed, Gap: reply.Gap, State: c.conv.State()}
	return c.output(ctx, shownReply{}, last, nil).withLead(lead), nil
}
