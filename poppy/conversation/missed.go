package conversation

import (
	"context"
	"errors"
	"slices"

	"github.com/poppygo/poppy-go/poppy"
)

// ReadAs names who is shown the replies, where several share a conversation, such as
// a terminal and a model. Each reply then has, in [Reply.Missed], the messages that
// others have read or sent since that reader's last reply. Call it before the first read.
func (c *Conversation) ReadAs(reader string) { c.readerName = reader }

// noteSentByOthers keeps what another reader has sent during this read, or has not read back.
func (g *replyCollector) noteSentByOthers(e Event) {
	m, ok := e.(*Message)
	if ok && m.Role == RoleUser && m.String() != "" && !g.place.sentHere(m.ID) {
		g.sentByOthers = append(g.sentByOthers, m)
	}
}

// addMissed fetches the messages between the named reader's cursor and the event at
// which this read began, and then moves that cursor to the conversation's place.
func (g *replyCollector) addMissed(ctx context.Context, began string) {
	if g.readerName == "" {
		return
	}
	defer func() { g.reply.Missed = append(g.reply.Missed, g.sentByOthers...) }()
	from := g.place.readerCursor(g.readerName)
	if from != began && began != "" {
		err := g.readMissed(ctx, from, began)
		if err != nil && ctx.Err() == nil {
			g.reply.Gap = &Gap{Reason: "the messages that were read elsewhere could not all be read again"}
		}
		if err != nil && !errors.Is(err, poppy.ErrTooLarge) {
			return // The next read tries again.
		}
	}
	g.place.setReaderCursor(g.readerName, g.place.at())
}

func (g *replyCollector) readMissed(ctx context.Context, from, until string) error {
	behind := newPlace(Saved{Cursor: from})
	r := g.Conversation.reader(behind, func(e Event) bool {
		if behind.has(until) && behind.at() != until {
			return false
		}
		switch e := e.(type) {
		case *Message:
			if !slices.ContainsFunc(g.reply.Messages, func(m *Message) bool { return m.EventID == e.EventID }) {
				g.reply.Missed = append(g.reply.Missed, e)
			}
		case *Gap:
			g.reply.Gap = e
		}
		return true
	})
	r.budget = g.budget
	if err := r.catchUp(ctx); !errors.Is(err, errStopped) {
		return err
	}
	return nil
}
