package conversation

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

// A termsLocation names the event that brought terms, which is all that approving them needs.
type termsLocation struct {
	Endpoint       string `json:"endpoint"`
	ConversationID string `json:"conversation_id"`
	EventID        string `json:"event_id"`
}

func (c *Conversation) scope() string { return approvals.ConversationScope(c.endpoint, c.id) }

func (c *Conversation) proposal(m *Message) poppy.Proposal {
	request, _ := json.Marshal(termsLocation{c.endpoint, c.id, m.EventID}) // Strings always encode.
	return poppy.Proposal{
		Channel: poppy.ChannelConversation, Action: Action, Request: request, Operation: m.Operation,
		Scope: c.scope(), Identity: c.scope() + " " + m.Operation.ID,
	}
}

// noteTerms takes a message's decline and terms to the ledger.
func (c *Conversation) noteTerms(ctx context.Context, m *Message) error {
	s := c.client.session
	if m.Decline != nil {
		if err := hook.Of(s).NoteDecline(ctx, c.scope(), m.Decline); err != nil {
			return fmt.Errorf("recording a decline: %w", err)
		}
	}
	if m.Operation == nil {
		return nil
	}
	approval, err := s.Record(ctx, c.proposal(m))
	switch {
	case errors.Is(err, operations.ErrOutcomeUnknown), errors.Is(err, poppy.ErrNoStore):
		m.TermsErr = err
	case err != nil:
		return fmt.Errorf("recording terms: %w", outcome.Cause(err))
	default:
		m.ApprovalID = approval.ID
	}
	return nil
}

// decideTerms deals with the terms in the messages that are new, and reports
// whether an approval may have left. Unless act is set, it only says what waits.
func (g *replyCollector) decideTerms(ctx context.Context, act bool) (sent bool) {
	messages := g.reply.Messages[g.seen:]
	g.seen = len(g.reply.Messages)
	newest := map[string]*Message{}
	for _, m := range messages {
		if m.Operation != nil {
			newest[m.Operation.ID] = m
		}
	}
	for _, m := range messages {
		switch {
		case errors.Is(m.TermsErr, operations.ErrMalformed):
			g.errs = append(g.errs, outcome.NotPerformed(problem.Errorf(g.client.domain(), "%s asked for approval of a %w", g.client.domain(), m.TermsErr)))
		case m.TermsErr != nil:
			g.errs = append(g.errs, m.TermsErr)
		case m.Operation != nil && newest[m.Operation.ID] == m && !g.decided[m.ApprovalID]:
			left, err := g.decide(ctx, m, act && !g.closed)
			sent = sent || left
			if err != nil {
				g.errs = append(g.errs, err)
			}
		}
	}
	return sent
}

func (g *replyCollector) decide(ctx context.Context, m *Message, act bool) (sent bool, err error) {
	entry, err := g.client.user.Approval(ctx, m.ApprovalID)
	switch {
	case err != nil:
		return false, err
	case entry.Reason == poppy.ReasonExpired:
		return false, &poppy.NotPerformedError{Approval: entry}
	case entry.Outcome != operations.Pending:
		return false, nil // It has been answered elsewhere.
	case !act:
		return false, &poppy.ApprovalRequiredError{Approval: entry}
	}
	result, err := g.client.session.Propose(ctx, g.proposal(m), func(ctx context.Context, s *poppy.Session, d poppy.Delivery) (operations.Reply, error) {
		reply, err := g.client.opts.send(ctx, s, d)
		sent = sent || err == nil
		return reply, err
	})
	if result.Approval == nil {
		return false, err
	}
	g.decided[result.Approval.ID] = true
	if result.Approval.Outcome == operations.Performed {
		// It was confirmed outside the conversation, so no event tells the result.
		if reply, err := ReadResponse(result.Response); err == nil {
			g.reply.Messages = append(g.reply.Messages, reply.Messages...)
		}
	}
	return sent || err == nil, err
}

func (g *replyCollector) listApprovals(ctx context.Context) {
	listed := map[string]bool{"": true}
	for _, m := range g.reply.Messages {
		if listed[m.ApprovalID] {
			continue
		}
		listed[m.ApprovalID] = true
		entry, err := g.client.user.Approval(ctx, m.ApprovalID)
		if err != nil {
			g.errs = append(g.errs, err)
			return
		}
		g.reply.Approvals = append(g.reply.Approvals, entry)
	}
}

// approve sends an approval, and reads the reply without moving the conversation's
// place. Every send has the ledger entry's ID, so the Company acts on one (§8.3).
func (c *Client) approve(ctx context.Context, d poppy.Delivery) (operations.Reply, error) {
	var at termsLocation
	if err := json.Unmarshal(d.Request, &at); err != nil {
		return operations.Reply{}, outcome.NotPerformed(err)
	}
	conv, err := c.Restore(Saved{ID: at.ConversationID, Endpoint: at.Endpoint, Cursor: at.EventID})
	if err != nil {
		return operations.Reply{}, outcome.NotPerformed(err)
	}
	req := conv.request(actionMessage)
	req.ID = d.ID
	if req.Body, err = req.encode(approvalMessage(d.Approval), ""); err != nil {
		return operations.Reply{}, outcome.NotPerformed(err)
	}

	// The ledger resends, since it has to see every doubt.
	_, retryAfter, err := c.post(ctx, &req, poppy.EffectWrite)
	closed := errors.Is(err, ErrClosed)
	switch {
	case closed && !d.InDoubt:
		return operations.Reply{Outcome: operations.NotPerformed}, nil
	case err != nil && !closed:
		return operations.Reply{RetryAfter: retryAfter}, err
	}

	defer conv.noteReading(ctx)()
	answer := conv.answerTo(ctx, d)
	conv.noteAnswered(ctx, answer.Messages)
	if closed && !answer.recorded {
		// An earlier send would be among the events, if they are all there.
		return operations.Reply{Outcome: operations.NotPerformed, Conclusive: !answer.Incomplete && answer.Gap == nil}, nil
	}
	return answer.verdict(d.Approval), nil
}

// An answer is what followed an approval in its conversation.
type answer struct {
	Reply
	// recorded means that the approval's own message was seen.
	recorded bool
	// since has its ID, and those of our messages after it.
	since map[string]bool
}

func (c *Conversation) answerTo(ctx context.Context, d poppy.Delivery) *answer {
	a := &answer{Reply: Reply{Messages: []*Message{}}, since: map[string]bool{d.ID: true}}
	r := c.reader(c.place, func(e Event) bool {
		if m, ok := e.(*Message); ok && m.Role == RoleUser {
			if a.recorded {
				a.since[m.ID] = true
			} else {
				a.recorded = m.ID == d.ID
				if a.recorded {
					a.Reply = Reply{Messages: []*Message{}}
				}
			}
		}
		a.add(e)
		return true
	})
	r.budget = c.client.session.Limits().ResponseBytes
	if err := r.finish(ctx); err != nil {
		a.Incomplete = true
		hook.Of(c.client.session).Logger().WarnContext(ctx, "the reply to an approval was not read in full", "company", c.client.domain(), "error", err)
	}
	a.ConversationID, a.State = c.id, c.State()
	return a
}

// verdict says that the approval was not performed only where the Company does.
func (a *answer) verdict(sent *operations.Approval) operations.Reply {
	body, _ := json.Marshal(a.Reply) // It was decoded from JSON.
	reply := operations.Reply{Outcome: operations.Sent, Response: &operations.Response{Body: body, Incomplete: a.Incomplete}}
	for i, m := range a.Messages {
		if d := m.Decline; d != nil && d.OperationID == sent.OperationID && d.Revision == sent.Revision {
			return operations.Reply{Outcome: operations.NotPerformed, Decline: d, Response: reply.Response, Conclusive: true}
		}
		if op := m.Operation; !a.recorded || op == nil || op.ID != sent.OperationID || op.Revision == sent.Revision {
			continue
		}
		// New terms can cross the approval, which may then still be performed (§8.4).
		lastWord := m.AsOfRequest == "" && m.Author.Type == AI && i == len(a.Messages)-1 && !a.Incomplete
		if lastWord || m.AsOfRequest != "" && a.since[m.AsOfRequest] {
			reply.Outcome, reply.Operation, reply.Conclusive = operations.NotPerformed, m.Operation, true
		}
	}
	return reply
}
