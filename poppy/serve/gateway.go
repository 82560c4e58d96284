package serve

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"runtime/debug"
	"time"
	"unicode/utf8"

	"github.com/poppygo/poppy-go/internal/client/mcpserver"
	"github.com/poppygo/poppy-go/internal/wire/clock"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	originKey      = "poppy/origin"
	originHeader   = "Poppy-Origin"
	maxOriginBytes = 256

	callTimeout = 2 * time.Minute
	// browserWait is how long a call waits for a person who has gone to its page. Many hosts give a call a minute.
	browserWait = 40 * time.Second
	visitKey    = "visit"
)

var instructions = mcpserver.Instructions("The user answers on pages that only they can use. Never open or fill in one yourself.")

var outcomeTool = tools.Tool{
	Name: mcpserver.OutcomeTool,
	Description: "Learn what became of a call that waited for the user, and get its result. It approves nothing, and never causes an action twice. " +
		"A call that waited for a sign-in or a first contact is made now, if the user has agreed.",
	InputSchema: json.RawMessage(`{"type":"object","properties":{"ticket":{"type":"string","description":"From the result of the call that waited."}},"required":["ticket"],"additionalProperties":false}`),
	Hints:       tools.Hints{Idempotent: true},
}

// gateway returns the MCP endpoint. It has no sessions: the token alone says whose call it is.
func (h *Handler) gateway() (http.Handler, error) {
	described, err := tools.NewCompanies(h.agent.User(""), &h.tools.opts)
	if err != nil {
		return nil, err
	}
	var version string
	if info, ok := debug.ReadBuildInfo(); ok {
		version = info.Main.Version
	}
	server := mcpserver.New(version, instructions)
	for _, tool := range append(described.Tools(), outcomeTool) {
		mcpserver.Add(server, tool, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return h.callTool(ctx, req), nil
		})
	}
	return withoutBatches(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{
		Stateless: true,
		// That would refuse a proxy on the same machine. The token and the check of Origin do its work.
		DisableLocalhostProtection: true,
	})), nil
}

// withoutBatches keeps one request from being thousands of calls. MCP dropped batches in 2025-06-18.
func withoutBatches(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
		case tooLarge:
			refuseSize(w)
		case err != nil || bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")):
			http.Error(w, "a request has to be one whole JSON-RPC message", http.StatusBadRequest)
		default:
			r.Body = io.NopCloser(bytes.NewReader(body))
			next.ServeHTTP(w, r)
		}
	})
}

func (h *Handler) callTool(ctx context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
	origin, ok := originOf(req)
	if !ok {
		return mcpserver.Text(true, "Not done: the application's "+originKey+" has to be text of at most 256 bytes.")
	}
	ctx, cancel := context.WithTimeout(poppy.WithOrigin(ctx, origin), callTimeout)
	defer cancel()
	defer mcpserver.KeepAlive(ctx, req)()
	c := &call{Handler: h, user: h.agent.User(req.Extra.TokenInfo.UserID), origin: origin}
	companies, release, err := h.tools.hold(ctx, c.user)
	if err != nil {
		return c.failure(ctx, "Nothing has been done by this call.", err).result()
	}
	defer release()
	c.companies = companies

	switch params := req.Params; {
	case params.RequestState != "":
		return c.afterVisit(ctx, req)
	case params.Name != mcpserver.OutcomeTool:
		c.made = &repeat{Tool: params.Name, Arguments: string(params.Arguments)}
		return c.present(ctx, companies.Call(ctx, params.Name, params.Arguments), "").ask(req, round{})
	}
	ticket, ok := mcpserver.ReadTicket(req.Params.Arguments)
	if !ok {
		return mcpserver.Text(true, mcpserver.BadTicketArguments)
	}
	return c.resume(ctx, ticket).ask(req, round{})
}

func originOf(req *mcp.CallToolRequest) (origin string, ok bool) {
	origin, ok = req.Extra.Header.Get(originHeader), true
	if given := req.Params.Meta[originKey]; given != nil {
		origin, ok = given.(string)
	}
	return origin, ok && len(origin) <= maxOriginBytes && utf8.ValidString(origin)
}

// A round is the state of a call whose host is showing a page. The host keeps it, and it needs
// no signature: it gives no more than the ticket in it, which serves only its own User.
type round struct {
	Ticket string `json:"ticket"`
	Call   []byte `json:"call"`
	Number int    `json:"number"`
	// Unread is what the call has brought so far, which the model has yet to get.
	Unread string `json:"unread,omitempty"`
}

// ask has the host open the page that r waits for, if it can. Before rounds, a question
// is a request of the server's, whose answer could come to another instance.
func (r reply) ask(req *mcp.CallToolRequest, earlier round) *mcp.CallToolResult {
	host := req.ClientCapabilities()
	opensLinks := req.ProtocolVersion() >= mcpserver.FirstWithRounds && host != nil && host.Elicitation != nil && host.Elicitation.URL != nil
	if !opensLinks || r.message == "" || r.pending == earlier.Ticket || earlier.Number >= mcpserver.MaxQuestions {
		r.text = sinceThen(earlier.Unread, r.text)
		return r.result()
	}
	fingerprint := mcpserver.Fingerprint(req.Params)
	next := round{Ticket: r.pending, Call: fingerprint[:], Number: earlier.Number + 1, Unread: earlier.Unread}
	if !r.failed {
		next.Unread = sinceThen(earlier.Unread, r.text)
	}
	state, _ := json.Marshal(next) // It holds only strings and numbers.
	return &mcp.CallToolResult{
		Meta: r.meta(), RequestState: base64.RawURLEncoding.EncodeToString(state),
		InputRequests: mcp.InputRequestMap{visitKey: &mcp.ElicitParams{Mode: "url", Message: r.message, URL: r.url}},
	}
}

func sinceThen(earlier, later string) string {
	if earlier == "" {
		return later
	}
	return earlier + "\nSince then:\n" + later
}

// afterVisit goes on from a round, and never starts the call afresh. The host's answer
// decides only whether to wait for the person.
func (c *call) afterVisit(ctx context.Context, req *mcp.CallToolRequest) *mcp.CallToolResult {
	var earlier round
	state, err := base64.RawURLEncoding.DecodeString(req.Params.RequestState)
	fingerprint := mcpserver.Fingerprint(req.Params)
	if err != nil || json.Unmarshal(state, &earlier) != nil || string(earlier.Call) != string(fingerprint[:]) {
		return mcpserver.Text(true, "This request's state belongs to another call. Before you make the call again, find out by reading what has been done.")
	}
	waiting, cancel := context.WithTimeout(ctx, browserWait)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	answer, _ := req.Params.InputResponses[visitKey].(*mcp.ElicitResult)
	r := c.resume(ctx, earlier.Ticket)
	for answer != nil && answer.Action == "accept" && r.pending == earlier.Ticket && clock.Pause(waiting, streamPoll) == nil {
		r = c.resume(ctx, earlier.Ticket)
	}
	if r == unknownTicket {
		return r.result()
	}
	return r.ask(req, earlier)
}
