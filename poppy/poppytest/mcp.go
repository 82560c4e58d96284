package poppytest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// MCPOptions describe a Company's MCP server, which is built on the MCP Go SDK.
// [Company.Reconfigure] can change Off, URL, RequireSignIn and Stream at any
// time, and the rest until the server's first request.
type MCPOptions struct {
	// Off leaves the server out.
	Off bool
	// URL is the endpoint, and the resource that its tokens are for. The default
	// is https://mcp.{Domain}/mcp.
	URL string
	// ProtocolVersion is the one version of MCP that the server speaks. The
	// default is every version up to 2025-11-25, and with Stateless up to 2026-07-28.
	ProtocolVersion string
	// Stateless keeps no MCP sessions. Version 2026-07-28 implies it.
	Stateless bool
	// JSON answers with a JSON body. The default is a stream of events.
	JSON bool
	// Resumable gives events IDs, and replays them after a Last-Event-ID.
	Resumable bool
	// PageSize is the length of a list's pages. The default is 5.
	PageSize int
	// CacheFor is how long the server lets lists and resources be cached.
	CacheFor time.Duration
	// RequireSignIn demands the account for every request, even to connect.
	RequireSignIn bool
	// Stream is what becomes of the optional GET for notifications.
	Stream MCPStream
	// Wix serves the tools of Wix's Site MCP in place of the shop's, by default at
	// https://{Domain}/_api/mcp. It is set only at the start. See [WixLike].
	Wix bool
}

// An MCPStream is a way to treat the optional GET for notifications.
type MCPStream int

// The ways that servers are known to treat it.
const (
	// StreamWorks carries notifications.
	StreamWorks MCPStream = iota
	// StreamSilent accepts the request and never sends its headers.
	StreamSilent
	// StreamKeepAlives sends a keep-alive with no ID, and ends.
	StreamKeepAlives
	// StreamOnce sends one event and ends, and answers 405 from then on.
	StreamOnce
	// StreamRefused answers 405.
	StreamRefused
)

const (
	mcpSessionHeader = "Mcp-Session-Id"
	// mcpVisitHeader takes a request's identity through the SDK to its tool.
	mcpVisitHeader = "Poppytest-Visit"
)

// An mcpServer is the state of a Company's MCP offering.
type mcpServer struct {
	co    *Company
	start sync.Once
	// handler serves signedOut or signedIn, by how the MCP session began.
	handler             http.Handler
	signedOut, signedIn *mcp.Server
	visits              sync.Map // of *mcpVisit

	mu       sync.Mutex
	tools    map[string]*mcpTool
	sessions map[string]*mcpSession
	sweepAt  int
	cuts     []int
}

// An mcpSession is what the SDK does not keep of an MCP session.
type mcpSession struct {
	user, account string
	streamed      bool
	expired       context.Context
	expire        context.CancelFunc
}

// An mcpVisit is a request on its way through the SDK.
type mcpVisit struct {
	*exchange
	// instead is set by a tool that has to answer with an HTTP status.
	instead atomic.Pointer[actionResult]
}

// MCPURL returns the endpoint of the MCP server.
func (c *Company) MCPURL() string { return mcpURL(c.options()) }

func mcpURL(o *Options) string {
	if o.MCP.Wix {
		return cmp.Or(o.MCP.URL, o.origin()+wixEndpoint)
	}
	return cmp.Or(o.MCP.URL, "https://mcp."+o.Domain+"/mcp")
}

func offerMCP(c *Company) *offering {
	s := &mcpServer{co: c, tools: builtInMCPTools(), sessions: map[string]*mcpSession{}}
	about := "The shop as tools: search, fill a cart, buy, and read or cancel orders."
	if c.options().MCP.Wix {
		s.tools, about = wixTools(c.options()), "The site as tools: read about the business, and book its services."
	}
	resources := func(o *Options) []string {
		if o.MCP.Off || o.NoIssuer {
			return nil
		}
		return []string{mcpURL(o)}
	}
	return &offering{
		state: s, resources: resources, scopes: s.scopes,
		describe: func(o *Options, d document) {
			if !o.MCP.Off {
				d.addAPI("mcp", mcpURL(o), about)
			}
		},
		routes: func(o *Options) []*route {
			if o.MCP.Off {
				return nil
			}
			return []*route{{url: mcpURL(o), place: placeService, resource: cmp.Or(resources(o)...), serve: s.serve}}
		},
	}
}

// ExpireMCPSessions makes the server forget every MCP session, and answer 404 to
// its ID. Calls that are running finish.
func (c *Company) ExpireMCPSessions() {
	s := stateOf[*mcpServer](c)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, session := range s.sessions {
		session.expire()
	}
	clear(s.sessions)
}

// MCPSessions counts the MCP sessions that no one has ended.
func (c *Company) MCPSessions() int {
	s := stateOf[*mcpServer](c)
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.sessions)
}

// CutMCPAnswer lets the next tool call run, and hangs up after so many bytes of
// its answer's body. Each use cuts one more answer.
func (c *Company) CutMCPAnswer(after int) {
	s := stateOf[*mcpServer](c)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cuts = append(s.cuts, max(after, 0))
}

func (s *mcpServer) serve(x *exchange) {
	s.start.Do(s.build)
	var message struct {
		Method string
		Params struct{ Name string }
	}
	_ = json.Unmarshal(x.body, &message) // The SDK refuses what is malformed.
	var tool *mcpTool
	if message.Method == "tools/call" {
		tool = s.tool(message.Params.Name)
	}
	if f := s.check(x, tool); f != nil {
		x.refuse(f)
		return
	}
	session, ok := s.session(x)
	if !ok {
		return
	}

	ctx, cancel := context.WithCancel(x.r.Context())
	defer cancel()
	if x.r.Method == http.MethodGet && session != nil {
		defer context.AfterFunc(session.expired, cancel)()
		if s.mishandleStream(ctx, x, session) {
			return
		}
	}
	visit, id := &mcpVisit{exchange: x}, s.co.newID("visit")
	s.visits.Store(id, visit)
	defer s.visits.Delete(id)
	r := x.r.Clone(ctx)
	r.Body = io.NopCloser(bytes.NewReader(x.body))
	r.Header.Set(mcpVisitHeader, id)

	w := &mcpAnswer{answer: x.w, left: -1, cancel: cancel}
	if tool != nil {
		w.left = s.takeCut()
	}
	switch {
	case message.Method == "initialize":
		recorded := s.record(r)
		s.begin(x, recorded.Header().Get(mcpSessionHeader))
		replay(w, recorded)
	case tool != nil && tool.hasTerms:
		// Held back, since an operation may yet call for a status (Operations §7).
		recorded := s.record(r)
		if v := visit.instead.Load(); v == nil {
			replay(w, recorded)
		} else if v.refusal != nil {
			x.refuse(v.refusal)
		} else {
			x.refuseForNow(http.StatusServiceUnavailable, "in_progress", v.retryAfter)
		}
	default:
		s.handler.ServeHTTP(w, r)
	}
	if w.cut.Load() {
		panic(http.ErrAbortHandler)
	}
}

func (s *mcpServer) record(r *http.Request) *httptest.ResponseRecorder {
	recorded := httptest.NewRecorder()
	s.handler.ServeHTTP(recorded, r)
	return recorded
}

// check makes the refusals that §7 puts in the HTTP response.
func (s *mcpServer) check(x *exchange, tool *mcpTool) *refusal {
	switch {
	case x.r.Header.Get("Poppy-Approval") != "":
		return x.reject(BadApproval, badRequest("invalid_request", "on MCP an approval goes in _meta, not in a header (Operations §6)"))
	case x.opts.RequireOperations && !x.opts.NoOperations && !x.usesOperations():
		return &refusal{status: http.StatusForbidden, code: "extension_required", extra: map[string]any{"extension": "operations"}}
	case tool != nil && len(tool.Scopes) > 0:
		return x.caller.need(tool.Scopes)
	case x.opts.MCP.RequireSignIn && x.caller.Account == "":
		return x.caller.need([]string{"orders:read"})
	}
	return nil
}

// session finds the request's MCP session, if it names one. It reports false if
// it has refused the request.
func (s *mcpServer) session(x *exchange) (*mcpSession, bool) {
	id := x.r.Header.Get(mcpSessionHeader)
	if id == "" {
		return nil, true
	}
	s.mu.Lock()
	session := s.sessions[id]
	own := session != nil && session.user == x.caller.user() && (session.account == "" || session.account == x.caller.Account)
	if own && x.r.Method == http.MethodDelete {
		delete(s.sessions, id)
	}
	s.mu.Unlock()
	switch {
	case session == nil:
		http.Error(x.w, "session not found", http.StatusNotFound)
	case session.user != x.caller.user():
		x.refuse(x.reject(Misplaced, badRequest("invalid_request", "the MCP session is another User's")))
	case !own:
		http.Error(x.w, "the session is another account's", http.StatusForbidden)
	}
	return session, own
}

func (s *mcpServer) begin(x *exchange, id string) {
	if id == "" {
		return
	}
	session := &mcpSession{user: x.caller.user(), account: x.caller.Account}
	session.expired, session.expire = context.WithCancel(context.Background())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions[id] = session
	if len(s.sessions) < s.sweepAt {
		return
	}
	// The SDK drops idle sessions without a word.
	live := map[string]bool{}
	for _, open := range s.open() {
		live[open.ID()] = true
	}
	maps.DeleteFunc(s.sessions, func(id string, _ *mcpSession) bool { return !live[id] })
	s.sweepAt = 2*len(s.sessions) + 100
}

// mishandleStream reports whether it has answered the GET for notifications.
func (s *mcpServer) mishandleStream(ctx context.Context, x *exchange, session *mcpSession) bool {
	s.mu.Lock()
	again := session.streamed
	session.streamed = true
	s.mu.Unlock()
	send := func(event string) {
		x.w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(x.w, event)
	}
	switch mode := x.opts.MCP.Stream; {
	case mode == StreamWorks:
		return false
	case mode == StreamSilent:
		<-ctx.Done()
	case mode == StreamKeepAlives:
		send(": keep-alive\n\n")
	case mode == StreamOnce && !again:
		send("id: 1\ndata:\n\n")
	default:
		http.Error(x.w, "no stream", http.StatusMethodNotAllowed)
	}
	return true
}

// takeCut returns where to cut the next answer, or -1.
func (s *mcpServer) takeCut() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.cuts) == 0 {
		return -1
	}
	after := s.cuts[0]
	s.cuts = s.cuts[1:]
	return after
}

// An mcpAnswer breaks off after some bytes, unless left is negative.
type mcpAnswer struct {
	*answer
	left   int
	cancel context.CancelFunc
	cut    atomic.Bool
}

func (a *mcpAnswer) Write(p []byte) (int, error) {
	if a.left < 0 || len(p) <= a.left {
		a.left -= len(p)
		return a.answer.Write(p)
	}
	n, _ := a.answer.Write(p[:a.left])
	a.Flush()
	a.left = 0
	a.cut.Store(true)
	a.cancel()
	return n, io.ErrClosedPipe
}
