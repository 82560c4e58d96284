package conversation

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

// maxRounds ends a reply in which each approval or sign-in draws a new need.
const maxRounds = 10

// A Reply is what the Company has said since the conversation was last read.
type Reply struct {
	// ConversationID is set by [ReadResponse], since a confirmed message may have
	// started the conversation. [Client.Resume] takes it.
	ConversationID string `json:"conversation_id,omitempty"`
	// Messages are the Company's, in order.
	Messages []*Message `json:"messages"`
	// Missed are the messages, of both sides, that only others have read or sent.
	// See [Conversation.ReadAs].
	Missed []*Message `json:"missed,omitempty"`
	State  State      `json:"state"`
	// Approvals are the ledger's entries for the terms among the messages, as they
	// stood when the call returned. See [operations.Sent] for their outcome.
	Approvals []*poppy.Approval `json:"approvals,omitempty"`
	// Authorization is a need for the account that has not been met.
	Authorization *Authorization `json:"authorization,omitempty"`
	// Invitation is the latest that has not been accepted.
	Invitation *Invitation `json:"invitation,omitempty"`
	// Gap is set if something may be missing.
	Gap *Gap `json:"gap,omitempty"`
	// Incomplete means that reading stopped before the Company had finished.
	Incomplete bool `json:"incomplete,omitempty"`
}

// Text returns the messages as [Message.String] does, with blank lines between.
func (r *Reply) Text() string {
	var texts []string
	for _, m := range r.Messages {
		if text := m.String(); text != "" {
			texts = append(texts, text)
		}
	}
	return strings.Join(texts, "\n\n")
}

func (r *Reply) hasNews() bool {
	return len(r.Messages) > 0 || r.Authorization != nil || r.Invitation != nil || r.Gap != nil
}

func (r *Reply) add(event Event) {
	switch e := event.(type) {
	case *Message:
		if e.Role == RoleCompany {
			r.Messages = append(r.Messages, e)
		} else {
			r.Authorization = nil // If the need remains, the Company says so again.
		}
	case *Authorization:
		r.Authorization = e
	case *Invitation:
		r.Invitation = e
	case *DirectOpened:
		r.Invitation = nil
	case *Gap:
		r.Gap = e
	}
}

// ReadResponse returns the Company's reply to an approval that was given later.
// response is that of a [poppy.Result] or a [poppy.NotPerformedError]. If it is
// no longer kept, the error is [operations.ErrIncomplete], and the outcome stands.
// Unless it was [operations.Performed], as in the drafts 0.1 and 0.2, the
// conversation's next read has the same messages. For a confirmed message the reply
// is Incomplete, and names the conversation to read.
func ReadResponse(response *operations.Response) (*Reply, error) {
	if response == nil || len(response.Body) == 0 {
		return nil, operations.ErrIncomplete
	}
	reply := new(Reply)
	if json.Unmarshal(response.Body, reply) != nil || response.Status != 0 {
		return nil, errors.New("the response holds no reply")
	}
	return reply, nil
}

// Ask is [Conversation.Send] and then [Conversation.Reply]. The reply is nil only
// if the message was not accepted, or not known to be.
func (c *Conversation) Ask(ctx context.Context, m Outgoing) (*Reply, error) {
	if !c.reading.CompareAndSwap(false, true) {
		return nil, outcome.NotPerformed(problem.At(c.client.domain(), ErrBusy))
	}
	defer c.reading.Store(false)
	if _, err := c.Send(ctx, m); err != nil {
		return nil, err
	}
	return c.gather(ctx, false)
}

// Reply reads until the Company has finished replying, and returns what it has
// said since the last read. That can be nothing, as when a person is responding:
// see [Conversation.Await].
//
// Terms in the reply go to a standing permission or to OnApproval, and a need for
// the account to [Conversation.Authorize]; what the Company says next is part of
// the reply. Failing those, the error is a [*poppy.ApprovalRequiredError], a
// [*poppy.SignInRequiredError] or another of poppy's, and several are joined.
// The reply so far is returned beside any error, and is not returned again.
//
// A need for the account is kept until it is met. The first read after a sign-in, on
// any instance, meets it. Until then, a Reply that has nothing else to tell brings it up again.
func (c *Conversation) Reply(ctx context.Context) (*Reply, error) { return c.exclusively(ctx, false) }

// Await is [Conversation.Reply], but first waits for as long as ctx allows until
// the Company says or needs something, or the conversation closes.
func (c *Conversation) Await(ctx context.Context) (*Reply, error) { return c.exclusively(ctx, true) }

func (c *Conversation) exclusively(ctx context.Context, await bool) (*Reply, error) {
	if !c.reading.CompareAndSwap(false, true) {
		return &Reply{State: c.State(), Incomplete: true}, problem.At(c.client.domain(), ErrBusy)
	}
	defer c.reading.Store(false)
	return c.gather(ctx, await)
}

// A replyCollector builds the [Reply] of one call.
type replyCollector struct {
	*reader
	reply *Reply
	// seen counts the messages whose terms have been dealt with.
	seen int
	// decided has the ledger entries that were put to the User, and met the needs
	// for the account, so that neither is asked about twice.
	decided, met map[string]bool
	errs         []error
	// sentByOthers are the messages of the User's side that this Conversation did not send.
	sentByOthers []*Message
}

func (c *Conversation) gather(ctx context.Context, await bool) (*Reply, error) {
	g := &replyCollector{reply: &Reply{Messages: []*Message{}}, decided: map[string]bool{}, met: map[string]bool{}}
	g.reader = c.reader(c.place, func(e Event) bool {
		g.reply.add(e)
		g.noteSentByOthers(e)
		return true
	})
	g.budget = c.client.session.Limits().ResponseBytes

	defer c.noteReading(ctx)()
	began := c.place.at()
	err := c.confirmToRead(ctx)
	if err == nil {
		g.goOnAfterSignIn(ctx)
	}
	if await && err == nil {
		err = g.pollUntil(ctx, func() bool { return g.reply.hasNews() || c.signedInSince(ctx, c.place.unmet()) })
		if err == nil {
			g.goOnAfterSignIn(ctx)
		}
	}
	for round, more := 1, true; more && err == nil; round++ {
		if err = g.finish(ctx); err == nil {
			if round == 1 && !await {
				g.recallNeed()
			}
			// Terms come first, as those that were issued signed out are approved so.
			more = g.decideTerms(ctx, round < maxRounds)
			more = g.meetNeed(ctx, round < maxRounds) || more
		}
	}
	g.reply.Incomplete = err != nil
	if err != nil {
		g.errs = append(g.errs, err)
		g.decideTerms(context.WithoutCancel(ctx), false)
	}
	g.addMissed(ctx, began)
	g.reply.State = c.State()
	g.listApprovals(context.WithoutCancel(ctx))
	c.save(ctx)
	if len(g.errs) == 1 {
		return g.reply, g.errs[0]
	}
	return g.reply, errors.Join(g.errs...)
}

// finish reads until the Company has finished replying, or ReplyTimeout is over.
func (r *reader) finish(ctx context.Context) error {
	timeout := r.client.opts.ReplyTimeout
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err := r.pollUntil(limited, r.replied)
	switch {
	case err == nil || ctx.Err() != nil || limited.Err() == nil:
		return err
	case r.failures > 0:
		return problem.Errorf(r.client.domain(), "the conversation with %s %w: its reads failed for %v, so try again later", r.client.domain(), ErrStalled, timeout)
	}
	return problem.Errorf(r.client.domain(), "%s %w after %v: read again for the rest", r.client.domain(), ErrStillWorking, timeout)
}
