package gateway

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/client/mcpserver"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	answerKey = "answer"
	// maxRounds is how many questions are remembered. The oldest goes first.
	maxRounds = 256
)

// An openQuestion is a question that was returned to the host. The host holds only its
// random name, which says nothing of the approval and cannot be forged.
type openQuestion struct {
	name    string
	request [sha256.Size]byte
	call    *call
	asked   step
	askedAt time.Time

	// once takes the first answer. A request that comes again gets the same result.
	once   sync.Once
	result *mcp.CallToolResult
}

func (g *Gateway) handle(ctx context.Context, req *mcp.CallToolRequest, start func(*call) step) *mcp.CallToolResult {
	defer mcpserver.KeepAlive(ctx, req)()
	if req.Params.RequestState != "" {
		return g.resume(ctx, req)
	}
	if obstacle := g.start(); obstacle != nil {
		return obstacle.tell().result
	}
	c := g.newCall(req.ClientCapabilities())
	s := start(c)
	if req.ProtocolVersion() >= mcpserver.FirstWithRounds {
		return c.suspend(req, s)
	}
	for s.result == nil {
		c.questions++
		askedAt := time.Now()
		s = c.takeAnswer(ctx, s, g.elicit(ctx, req.Session, s), askedAt)
	}
	return s.result
}

// takeAnswer goes on from the host's answer to s. Some hosts decline every question without
// showing it, or fail to ask. That is not the person's no, so they are asked in another way.
func (c *call) takeAnswer(ctx context.Context, s step, answer *mcp.ElicitResult, askedAt time.Time) step {
	unseen := action(answer) == declined && time.Since(askedAt) < c.opts.QuickestNo
	failed := answer == nil && c.browser && ctx.Err() == nil
	if !unseen && !failed {
		next := s.then(ctx, answer)
		next.about = cmp.Or(next.about, s.about)
		return next
	}
	if s.withdraw != nil {
		s.withdraw()
	}
	c.forms, c.links = false, false
	c.questions--
	return c.advance(ctx, s.about)
}

// elicit returns nil if the host fails to ask, so that the model can be told of
// the terminal instead. The SDK's own bridge would fail the whole call.
func (g *Gateway) elicit(ctx context.Context, host *mcp.ServerSession, s step) *mcp.ElicitResult {
	question := *s.question
	if question.URL != "" {
		question.ElicitationID = rand.Text()
	}
	answer, err := host.Elicit(ctx, &question)
	if err != nil {
		if ctx.Err() == nil {
			// The host's error can quote the question, with its link.
			g.opts.Logger.WarnContext(ctx, "the host failed to put a question to the user, or its answer did not fit the form")
		}
		return nil
	}
	if question.URL != "" && s.ended != nil && acceptedVisit(answer) {
		g.background.Go(func() {
			<-s.ended
			_ = host.NotifyElicitationComplete(g.life, &mcp.ElicitationCompleteParams{ElicitationID: question.ElicitationID}) // A courtesy.
		})
	}
	return answer
}

func (c *call) suspend(req *mcp.CallToolRequest, s step) *mcp.CallToolResult {
	if s.result != nil {
		return s.result
	}
	c.questions++
	r := &openQuestion{name: rand.Text(), request: mcpserver.Fingerprint(req.Params), call: c, asked: s, askedAt: time.Now()}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rounds = append(slices.Delete(c.rounds, 0, max(len(c.rounds)+1-maxRounds, 0)), r)
	return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{answerKey: s.question}, RequestState: r.name}
}

// resume goes on from a question. It never starts the call afresh.
func (g *Gateway) resume(ctx context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
	var r *openQuestion
	g.mu.Lock()
	if i := slices.IndexFunc(g.rounds, func(r *openQuestion) bool { return r.name == req.Params.RequestState }); i >= 0 {
		r = g.rounds[i]
	}
	g.mu.Unlock()
	if r == nil || r.request != mcpserver.Fingerprint(req.Params) {
		return say(true, "The user's answer was not used: it belongs to another call, or to a question that is no longer open. "+
			"Before you make the call again, find out what has been done, by "+mcpserver.OutcomeTool+" or by reading.",
			"For anything that still waits: "+askToRun(g.command("approvals"))).result
	}
	r.once.Do(func() {
		answer, _ := req.Params.InputResponses[answerKey].(*mcp.ElicitResult)
		r.call.deadline = time.Now().Add(g.opts.BrowserWait)
		r.result = r.call.suspend(req, r.call.takeAnswer(ctx, r.asked, answer, r.askedAt))
	})
	result := *r.result // The SDK writes to it.
	return &result
}
