package conversation

import (
	"cmp"
	"context"
	"time"

	"github.com/poppygo/poppy-go/internal/client/watching"
	"github.com/poppygo/poppy-go/poppy"
)

// A readNote tells the watcher what a conversation's stored place does not.
type readNote struct {
	// Until is set while a call reads, and may hold messages that it has yet to return.
	Until time.Time `json:"until,omitzero"`
	// Answered are the latest events whose messages an approval's outcome has brought.
	Answered []string `json:"answered,omitempty"`
}

// readingLease is how long the watcher leaves the messages to a call that has died.
const readingLease = time.Minute

func (c *Client) readNotes() poppy.Records[readNote] {
	return poppy.RecordsOf[readNote](c.session, channelName+"-reading")
}

// noteReading keeps the watcher off the conversation until end is called. A call that
// ends within [watching.Grace] needs no note, and stores none.
func (c *Conversation) noteReading(ctx context.Context) (end func()) {
	if poppy.PluginState[pluginState](c.client.session) == nil {
		return func() {}
	}
	ended, left := make(chan struct{}), make(chan struct{})
	timer := time.AfterFunc(watching.Grace/2, func() {
		defer close(left)
		for {
			c.changeReadNote(ctx, func(n *readNote) { n.Until = time.Now().Add(readingLease) })
			select {
			case <-time.After(readingLease / 2):
			case <-ended:
				c.changeReadNote(ctx, func(n *readNote) { n.Until = time.Time{} })
				return
			}
		}
	})
	return func() {
		close(ended)
		if !timer.Stop() {
			<-left
		}
	}
}

// noteAnswered records the messages that go to whoever gave an approval.
func (c *Conversation) noteAnswered(ctx context.Context, messages []*Message) {
	if len(messages) > 0 && poppy.PluginState[pluginState](c.client.session) != nil {
		c.changeReadNote(ctx, func(n *readNote) {
			for _, m := range messages {
				n.Answered = append(n.Answered, m.EventID)
			}
			n.Answered = n.Answered[max(len(n.Answered)-savedIDs, 0):]
		})
	}
}

// changeReadNote ignores a failure, which at worst brings an event for what has been read.
func (c *Conversation) changeReadNote(ctx context.Context, change func(*readNote)) {
	_, _ = c.client.readNotes().Update(context.WithoutCancel(ctx), c.id, func(stored *readNote) (*readNote, time.Time, error) {
		next := cmp.Or(stored, &readNote{})
		change(next)
		switch {
		case len(next.Answered) > 0:
			return next, time.Now().Add(watchedFor), nil
		case next.Until.IsZero():
			return nil, time.Time{}, nil
		}
		return next, next.Until, nil
	})
}
