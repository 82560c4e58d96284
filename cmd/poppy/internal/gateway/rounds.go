package gateway

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A question reaches a host in one of two ways. From MCP 2026-07-28 it is the
// result of the call, which the host sends again with the answer. Before that it
// is a request of ours, made while the call is open.
const firstWithRounds = "2026-07-28"

const (
	answerKey = "answer"
	// maxRounds is how many questions are remembered. The oldest goes first.
	maxRounds     = 256
	progressEvery = 10 * time.Second
)

// An openQuestion is a question that was returned to the host. The host holds only its
// random name, which says nothing of the approval and cannot be forged.
type openQuestion struct {
	name    string
	request [sha256.Size]byte
	call    *call
	asked   step

	// once takes the first answer. A request that comes again gets the same result.
	once   sync.Once
	result *mcp.CallToolResult
}

func (g *Gateway) handle(ctx context.Context, req *mcp.CallToolRequest, start func(*call) step) *mcp.CallToolResult {
	defer keepAlive(ctx, req)()
	if req.Params.RequestState != "" {
		return g.resume(ctx, req)
	}
	c := g.newCall(req.ClientCapabilities())
	s := start(c)
	if req.ProtocolVersion() >= firstWithRounds {
		return c.suspend(req, s)
	}
	for s.result == nil {
		c.questions++
		s = s.then(ctx, g.elicit(ctx, req.Session, s))
	}
	return s.result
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
	r := &openQuestion{name: rand.Text(), request: fingerprint(req.Params), call: c, asked: s}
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
	if r == nil || r.request != fingerprint(req.Params) {
		return say(true, "The user's answer was not used: it belongs to another call, or to a question that is no longer open. "+
			"Before you make the call again, find out what has been done, by "+outcomeTool+" or by reading.",
			"For anything that still waits: "+askToRun(g.command("approvals"))).result
	}
	r.once.Do(func() {
		answer, _ := req.Params.InputResponses[answerKey].(*mcp.ElicitResult)
		r.result = r.call.suspend(req, r.asked.then(ctx, answer))
	})
	result := *r.result // The SDK writes to it.
	return &result
}

// fingerprint is equal for the same call, however the host spaces or orders its JSON.
func fingerprint(params *mcp.CallToolParamsRaw) [sha256.Size]byte {
	var arguments any
	decoder := json.NewDecoder(bytes.NewReader(params.Arguments))
	decoder.UseNumber()
	_ = decoder.Decode(&arguments) // The SDK has parsed them, so they can only be absent.
	text, _ := json.Marshal([]any{params.Name, arguments})
	return sha256.Sum256(text)
}

// keepAlive reports progress until stop, if the host wants it. Many hosts then
// leave the call open while the person reads.
func keepAlive(ctx context.Context, req *mcp.CallToolRequest) (stop func()) {
	token := req.Params.GetProgressToken()
	if token == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	var beating sync.WaitGroup
	beating.Go(func() {
		for beats := 1.0; ; beats++ {
			select {
			case <-ctx.Done():
				return
			case <-time.After(progressEvery):
				_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: beats}) // The result matters, not this.
			}
		}
	})
	return func() {
		cancel()
		beating.Wait()
	}
}
