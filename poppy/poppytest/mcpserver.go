package poppytest

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"runtime/debug"
	"slices"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	mcpPolicyURI = "shop://policies/returns"
	// mcpIdleTime is how long an unused MCP session is kept.
	mcpIdleTime = 30 * time.Minute
)

// MCPServers returns the SDK's servers behind the endpoint: one for MCP sessions
// that begin signed out, and one for the rest. Use them to add resources and
// prompts, or to send notifications. For tools, see [Company.HandleMCP].
func (c *Company) MCPServers() (signedOut, signedIn *mcp.Server) {
	s := stateOf[*mcpServer](c)
	s.start.Do(s.build)
	return s.signedOut, s.signedIn
}

// build is put off until the server is used, which most tests never do.
func (s *mcpServer) build() {
	o := s.co.options()
	s.mu.Lock()
	s.signedOut, s.signedIn = s.newServer(o), s.newServer(o)
	for _, tool := range s.tools {
		s.install(tool)
	}
	s.mu.Unlock()

	opts := &mcp.StreamableHTTPOptions{
		Stateless: o.MCP.Stateless || o.MCP.ProtocolVersion >= "2026-07-28", JSONResponse: o.MCP.JSON,
		SessionTimeout: mcpIdleTime, PropagateRequestCancellation: true, MaxRequestBodyBytes: -1,
		// Every host of a Network is on loopback.
		DisableLocalhostProtection: true,
	}
	if o.MCP.Resumable {
		opts.EventStore = mcp.NewMemoryEventStore(nil)
	}
	s.handler = mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		if CallerOf(r).Account == "" {
			return s.signedOut
		}
		return s.signedIn
	}, opts)
	s.co.background(func(ctx context.Context) {
		<-ctx.Done()
		for _, session := range s.open() {
			_ = session.Close()
		}
	})
}

func (s *mcpServer) open() []*mcp.ServerSession {
	return slices.AppendSeq(slices.Collect(s.signedOut.Sessions()), s.signedIn.Sessions())
}

func (s *mcpServer) newServer(o *Options) *mcp.Server {
	opts := &mcp.ServerOptions{
		Instructions: "Search before you buy: purchases name a product by its SKU.",
		PageSize:     cmp.Or(max(o.MCP.PageSize, 0), 5),
		SetCacheable: func(_ context.Context, _ mcp.Request, cache *mcp.Cacheable) {
			cache.TTLMs, cache.CacheScope = int(o.MCP.CacheFor.Milliseconds()), "private"
		},
		SubscribeHandler:   func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error { return nil },
		CompletionHandler: func(context.Context, *mcp.CompleteRequest) (*mcp.CompleteResult, error) {
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{"birthday", "wedding"}}}, nil
		},
	}
	if o.MCP.ProtocolVersion != "" {
		opts.SupportedProtocolVersions = []string{o.MCP.ProtocolVersion}
	}
	if o.MCP.Wix {
		opts = &mcp.ServerOptions{PageSize: opts.PageSize, SupportedProtocolVersions: opts.SupportedProtocolVersions}
		server := mcp.NewServer(&mcp.Implementation{Name: fmt.Sprintf("Site Visitor Assistant for site %q", o.Name), Version: "1.0.0"}, opts)
		server.AddReceivingMiddleware(s.confine)
		return server
	}
	server := mcp.NewServer(&mcp.Implementation{Name: o.Name, Version: "1"}, opts)
	server.AddReceivingMiddleware(s.confine)

	server.AddResource(&mcp.Resource{URI: mcpPolicyURI, Name: "returns", Description: "The returns policy.", MIMEType: "text/plain"},
		func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
			return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{{URI: mcpPolicyURI, Text: "Unused goods can be returned within 30 days."}}}, nil
		})
	server.AddPrompt(&mcp.Prompt{Name: "chooseGift", Description: "Choose a gift for an occasion.", Arguments: []*mcp.PromptArgument{{Name: "occasion"}}},
		func(_ context.Context, req *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			text := fmt.Sprintf("Suggest a gift from %s for a %s.", o.Name, cmp.Or(req.Params.Arguments["occasion"], "birthday"))
			return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: &mcp.TextContent{Text: text}}}}, nil
		})
	return server
}

// confine ends every handler with the Company, and reports a handler's panic,
// which on the SDK's goroutine would end the program.
func (s *mcpServer) confine(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, req mcp.Request) (_ mcp.Result, err error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.co.ctx, cancel)()
		visit := s.visit(req.GetExtra())
		defer func() {
			if p := recover(); p != nil {
				if visit != nil {
					visit.violate(HandlerPanic, "%v\n%s", p, debug.Stack())
				}
				err = &jsonrpc.Error{Code: jsonrpc.CodeInternalError, Message: "the handler panicked"}
			}
		}()
		return next(context.WithValue(ctx, mcpVisitKey{}, visit), method, req)
	}
}

type mcpVisitKey struct{}

// visit returns nil if the request's connection has ended.
func (s *mcpServer) visit(extra *mcp.RequestExtra) *mcpVisit {
	if extra == nil {
		return nil
	}
	found, _ := s.visits.Load(extra.Header.Get(mcpVisitHeader))
	visit, _ := found.(*mcpVisit)
	return visit
}
