package serve

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"time"

	"github.com/poppygo/poppy-go/internal/client/mcpserver"
	"github.com/poppygo/poppy-go/internal/lifecycle/lease"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	// maxRepeatBytes bounds the arguments that a question keeps. A model has to give longer ones again.
	maxRepeatBytes = 64 << 10
	repeatLease    = 30 * time.Second
)

// A repeat is a call that waits for a first contact. It is stored, and made at most once.
type repeat struct {
	Tool      string `json:"tool"`
	Arguments string `json:"arguments"`
	// Lease is taken before the call is made, and is never given back or taken over.
	Lease *lease.Lease `json:"lease,omitempty"`
	Reply *storedReply `json:"reply,omitempty"`
}

func (r *repeat) fingerprint() [sha256.Size]byte {
	return mcpserver.Fingerprint(&mcp.CallToolParamsRaw{Name: r.Tool, Arguments: json.RawMessage(r.Arguments)})
}

type storedReply struct {
	Text     string   `json:"text"`
	News     string   `json:"news,omitempty"`
	Failed   bool     `json:"failed,omitempty"`
	Advice   string   `json:"advice,omitempty"`
	Pending  string   `json:"pending,omitempty"`
	URL      string   `json:"url,omitempty"`
	WaitsFor waitKind `json:"waits_for,omitempty"`
	Message  string   `json:"message,omitempty"`
}

func (r reply) stored() *storedReply {
	return &storedReply{Text: r.text, News: r.news, Failed: r.failed, Advice: r.advice, Pending: r.pending, URL: r.url, WaitsFor: r.waitsFor, Message: r.message}
}

func (s *storedReply) replay() reply {
	return reply{text: s.Text, news: s.News, failed: s.Failed, advice: s.Advice, pending: s.Pending, url: s.URL, waitsFor: s.WaitsFor, message: s.Message, replayed: true}
}

// repeat makes the call of a first contact that the User has allowed, or returns what came of it.
func (c *call) repeat(ctx context.Context, qs questions, allowed *question) (reply, error) {
	holder := lease.NewHolder(repeatLease)
	for range lease.Attempts(ctx) {
		q, err := qs.write(ctx, allowed.ID, func(q *question) *question {
			if q == nil || q.Repeat.Lease != nil {
				return nil
			}
			q.Repeat.Lease = holder.NewLease()
			return q
		})
		switch {
		case err != nil:
			return reply{}, err
		case q.Repeat.Reply != nil:
			return q.Repeat.Reply.replay(), nil
		case holder.Holds(q.Repeat.Lease):
			return c.makeRepeat(ctx, qs, q, holder), nil
		case !q.Repeat.Lease.Live():
			return reply{failed: true, text: "The user has allowed you to use " + q.Company + ", but the result of your call was lost, and it may have been made. " +
				"Do not repeat it: list the open errands, and find out by reading how things stand."}, nil
		}
	}
	return reply{}, ctx.Err()
}

// makeRepeat goes on if its caller leaves, since no one else may make the call.
func (c *call) makeRepeat(ctx context.Context, qs questions, q *question, holder lease.Holder) reply {
	ctx = context.WithoutCancel(ctx)
	change := func(ctx context.Context, change func(*repeat)) error {
		_, err := qs.write(ctx, q.ID, func(q *question) *question {
			if q != nil {
				change(q.Repeat)
			}
			return q
		})
		return err
	}
	defer holder.Heartbeat(ctx, func(ctx context.Context) {
		_ = change(ctx, func(r *repeat) { holder.Extend(r.Lease) }) // The next beat tries again.
	})()
	calling, cancel := context.WithTimeout(poppy.WithOrigin(ctx, q.Origin), callTimeout)
	defer cancel()
	c.origin, c.made = q.Origin, &repeat{Tool: q.Repeat.Tool, Arguments: q.Repeat.Arguments}
	out := c.present(ctx, c.companies.Call(calling, c.made.Tool, json.RawMessage(c.made.Arguments)), q.ID)
	if err := change(ctx, func(r *repeat) { r.Reply = out.stored() }); err != nil {
		c.logger.WarnContext(ctx, "a call's result was not saved", "error", err)
	}
	return out
}
