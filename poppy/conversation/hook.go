package conversation

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
)

// clientHook is the private side of a [Client], for package tools, which confirms a
// message together with the reading of its reply.
type (
	clientHook   struct{ c *Client }
	clientHandle = hook.Handle[clientHook]
)

// Question describes the confirmation of m in the conversation with an ID, or in a new one.
func (h clientHook) Question(ctx context.Context, id string, m Outgoing) (question, error) {
	to := Request{Endpoint: h.c.opts.Endpoint}
	if id != "" {
		conv, err := h.c.Resume(ctx, id)
		if err != nil {
			return question{}, err
		}
		to = conv.request(actionMessage)
	}
	req, err := h.c.messageRequest(to, m, "")
	if err != nil {
		return question{}, err
	}
	return h.c.question(ctx, req)
}

// Confirmed tells a new Client that the User has said yes to a question, with the
// JSON of its Earlier.
func (h clientHook) Confirmed(earlier json.RawMessage) {
	var shown []earlierMessage
	_ = json.Unmarshal(earlier, &shown) // What is absent was not shown.
	h.c.shown = append([]string{}, idsOf(shown)...)
}

// LimitReplies lowers [Options.ReplyTimeout], for a caller that has little time itself.
func (h clientHook) LimitReplies(limit time.Duration) {
	h.c.opts.ReplyTimeout = min(h.c.opts.ReplyTimeout, limit)
}

// StartForPerson starts a conversation in which to ask for a person. Its fixed words say
// no more than [Conversation.Handoff] does, and so need no confirmation.
func (h clientHook) StartForPerson(ctx context.Context) (*Conversation, error) {
	req, err := h.c.messageRequest(Request{Endpoint: h.c.opts.Endpoint}, FromAgent("The user would like to talk with a person."), "")
	if err != nil {
		return nil, err
	}
	req.followsUp = true
	return h.c.open(ctx, req)
}

// Directs returns the stored Direct Conversations of a parent, closed ones too, the oldest first.
func (h clientHook) Directs(ctx context.Context, parentID string) []Saved {
	directs, _ := h.c.directs(ctx, parentID) // A list reports the records that cannot be read.
	slices.SortFunc(directs, func(a, b Saved) int { return a.StartedAt.Compare(b.StartedAt) })
	return directs
}

// WaitForNews returns once the next read of conv has something to tell, or after limit.
// Unlike [Conversation.Await] under a deadline, it cuts short no question to the User.
func (h clientHook) WaitForNews(ctx context.Context, conv *Conversation, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var news Reply
	var directChanged bool
	ahead := conv.reader(newPlace(conv.Saved()), func(e Event) bool {
		news.add(e)
		switch e.(type) {
		case *DirectOpened, *DirectClosed:
			directChanged = true
		}
		return true
	})
	ahead.budget = h.c.session.Limits().ResponseBytes
	// A failure that lasts is met again by that read.
	_ = ahead.pollUntil(ctx, func() bool {
		return news.hasNews() || directChanged || ahead.place.snapshot().State != conv.State() || conv.signedInSince(ctx, conv.place.unmet())
	})
}

// WaitForReply returns once the Company has finished replying, or after limit. It leaves the reply unread.
func (h clientHook) WaitForReply(ctx context.Context, conv *Conversation, limit time.Duration) {
	ctx, cancel := context.WithTimeout(pipeline.Unattended(ctx), limit)
	defer cancel()
	_ = conv.reader(newPlace(conv.Saved()), func(Event) bool { return true }).finish(ctx) // The next request meets a failure that lasts.
}
