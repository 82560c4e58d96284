package mcpclient

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/poppygo/poppy-go/internal/client/mcpconn"
	"github.com/poppygo/poppy-go/internal/wire/guard"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Errors to test for with [errors.Is].
var (
	// ErrNotOffered means that the Company lists no MCP server, or not that one.
	ErrNotOffered = problem.NotOffered.New("no such MCP server")
	// ErrUnsupportedVersion means that the server speaks only an MCP before 2025-06-18.
	ErrUnsupportedVersion = mcpconn.ErrUnsupportedVersion
)

// Options configure a [Client]. Where one that [PluginOptions] also has is zero,
// the plugin's is used.
type Options struct {
	// URL picks one of the Company's MCP servers, as poppy.json writes it. The
	// default is the first.
	URL string
	// ProtocolVersion is the newest version of MCP to offer. The default is the
	// newest that the MCP SDK speaks.
	ProtocolVersion string
	// Implementation names the client to the server. It has to be the same for
	// all Users (§5.1). The default names this module.
	Implementation *mcp.Implementation
	// MaxPages bounds the pages of one list. The default is 1,000.
	MaxPages int

	// ProgressNotificationHandler hears of calls that have a progress token.
	ProgressNotificationHandler func(context.Context, *mcp.ProgressNotificationClientRequest)
	// ElicitationHandler puts the server's questions to the User. Without one the
	// server is told not to ask. An answer approves no operation.
	ElicitationHandler func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error)
	// URLElicitation says that ElicitationHandler can also send the User to an
	// HTTPS page. By default it gets only forms.
	URLElicitation bool

	// These handlers hear what the server says between calls. With any of them,
	// or with ElicitationHandler, the Client keeps a stream open. Calls work
	// whatever becomes of it.
	ToolListChangedHandler     func(context.Context, *mcp.ToolListChangedRequest)
	PromptListChangedHandler   func(context.Context, *mcp.PromptListChangedRequest)
	ResourceListChangedHandler func(context.Context, *mcp.ResourceListChangedRequest)
	ResourceUpdatedHandler     func(context.Context, *mcp.ResourceUpdatedNotificationRequest)
	ElicitationCompleteHandler func(context.Context, *mcp.ElicitationCompleteNotificationRequest)
}

// forCalls returns the part of o that a single call needs.
func (o *Options) forCalls() mcpconn.Config {
	config := mcpconn.Config{Implementation: o.Implementation, ProtocolVersion: o.ProtocolVersion}
	config.Client.ProgressNotificationHandler = o.ProgressNotificationHandler
	handler, urls := o.ElicitationHandler, o.URLElicitation
	if handler == nil {
		return config
	}
	config.Client.ElicitationHandler = func(ctx context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
		// The SDK would pass on a mode that was never declared, and a page that is not HTTPS (§3).
		_, err := guard.ParseHTTPS(req.Params.URL)
		if page, usable := req.Params.Mode == "url" || req.Params.URL != "", urls && err == nil; page && !usable {
			return &mcp.ElicitResult{Action: "decline"}, nil
		}
		return handler(ctx, req)
	}
	if urls {
		config.Client.Capabilities = &mcp.ClientCapabilities{Elicitation: &mcp.ElicitationCapabilities{
			Form: &mcp.FormElicitationCapabilities{}, URL: &mcp.URLElicitationCapabilities{},
		}}
	}
	return config
}

// A Client is a connection to one MCP server, in one Session. It is safe for
// concurrent use, and stays usable after any error.
type Client struct {
	conn     *mcpconn.Conn
	session  *poppy.Session
	maxPages int
}

// Connect connects to an MCP server that the Session's Company lists. ctx bounds
// only that: the Client lasts until it is closed. opts may be nil.
//
// A server that wants the account from the start runs the Session's sign-in
// callback, or gives a [*poppy.SignInRequiredError].
func Connect(ctx context.Context, s *poppy.Session, opts *Options) (*Client, error) {
	opts = cmp.Or(opts, &Options{})
	company := s.Company()
	listed := mcpconn.Servers(company)
	switch {
	case opts.MaxPages < 0:
		return nil, errors.New("mcpclient.Options.MaxPages cannot be negative")
	case len(listed) == 0:
		return nil, problem.Errorf(company.Domain, "%w: %s lists none", ErrNotOffered, company.Domain)
	case opts.URL != "" && !slices.Contains(listed, opts.URL):
		return nil, problem.Errorf(company.Domain, "%w: %s does not list %s, but lists %s", ErrNotOffered, company.Domain, plaintext.Quote(opts.URL), plaintext.Quote(listed[0]))
	}

	config := opts.forCalls()
	config.URL = cmp.Or(opts.URL, listed[0])
	config.Client.ToolListChangedHandler = opts.ToolListChangedHandler
	config.Client.PromptListChangedHandler = opts.PromptListChangedHandler
	config.Client.ResourceListChangedHandler = opts.ResourceListChangedHandler
	config.Client.ResourceUpdatedHandler = opts.ResourceUpdatedHandler
	config.Client.ElicitationCompleteHandler = opts.ElicitationCompleteHandler
	c := &Client{conn: mcpconn.New(s, config), session: s, maxPages: cmp.Or(opts.MaxPages, mcpconn.DefaultMaxPages)}
	if err := c.conn.Connect(ctx); err != nil {
		c.conn.Close()
		return nil, outcome.NotPerformed(err)
	}
	return c, nil
}

func (c *Client) domain() string { return c.session.Company().Domain }

// URL returns the server's endpoint.
func (c *Client) URL() string { return c.conn.URL() }

// InitializeResult returns what the server said of itself when the Client last
// connected: its version of MCP, its capabilities and its instructions.
func (c *Client) InitializeResult() *mcp.InitializeResult { return c.conn.InitializeResult() }

// Close ends the calls in flight and the MCP session, and waits for running
// handlers, so a handler cannot call it. The Poppy Session goes on. Later calls
// fail with [mcp.ErrConnectionClosed]. The error is always nil.
func (c *Client) Close() error {
	c.conn.Close()
	return nil
}

// CallTool calls a tool. As in the MCP SDK, the tool's own failure is a result
// with IsError set, and numbers in StructuredContent are json.Number.
//
// A call that may have run is never sent again, unless it carries an approval,
// which the Company performs at most once. So an error matches
// [operations.ErrOutcomeUnknown] if the tool may have run, and
// [operations.ErrNotPerformed] if it did not.
//
// At a Company without Operations, a signed-in call waits for the User's
// confirmation, unless the server lists the tool as read-only.
//
// Terms are never returned as a result. They go to a standing permission or the
// Session's callback, or come back in a [*poppy.ApprovalRequiredError]. An
// approval in params.Meta is dropped. InputResponses and RequestState are
// ignored: the Client supplies them, from [Options.ElicitationHandler].
//
// [operations.ErrOutcomeUnknown]: https://pkg.go.dev/github.com/poppygo/poppy-go/operations#ErrOutcomeUnknown
// [operations.ErrNotPerformed]: https://pkg.go.dev/github.com/poppygo/poppy-go/operations#ErrNotPerformed
func (c *Client) CallTool(ctx context.Context, params *mcp.CallToolParams) (*mcp.CallToolResult, error) {
	call, err := mcpconn.NewCall(params)
	if err != nil {
		return nil, err
	}
	result, err := c.conn.CallTool(ctx, call)
	if err == nil && result.IsError {
		for _, content := range result.Content {
			if block, ok := content.(*mcp.TextContent); ok {
				block.Text = c.session.Redact(ctx, block.Text) // A ToolError quotes it.
			}
		}
	}
	return result, err
}

// read runs one of the SDK's methods that change nothing.
func read[P, R any](ctx context.Context, c *Client, what string, method func(*mcp.ClientSession, context.Context, *P) (R, error), params *P) (R, error) {
	return mcpconn.Read(ctx, c.conn, what, func(ctx context.Context, cs *mcp.ClientSession) (R, error) {
		return method(cs, ctx, cmp.Or(params, new(P)))
	})
}

// ReadResource reads a resource.
func (c *Client) ReadResource(ctx context.Context, params *mcp.ReadResourceParams) (*mcp.ReadResourceResult, error) {
	return read(ctx, c, "reading an MCP resource", (*mcp.ClientSession).ReadResource, params)
}

// GetPrompt gets a prompt.
func (c *Client) GetPrompt(ctx context.Context, params *mcp.GetPromptParams) (*mcp.GetPromptResult, error) {
	return read(ctx, c, "getting an MCP prompt", (*mcp.ClientSession).GetPrompt, params)
}

// Complete asks for completions of a prompt's or a resource template's argument.
func (c *Client) Complete(ctx context.Context, params *mcp.CompleteParams) (*mcp.CompleteResult, error) {
	return read(ctx, c, "asking for MCP completions", (*mcp.ClientSession).Complete, params)
}

// Ping checks that the server answers, in every version of MCP. params may be nil.
func (c *Client) Ping(ctx context.Context, params *mcp.PingParams) error {
	return c.conn.Ping(ctx, params)
}

// Subscribe has [Options.ResourceUpdatedHandler] hear of changes to a resource.
// The subscription is renewed whenever the Client connects again.
func (c *Client) Subscribe(ctx context.Context, params *mcp.SubscribeParams) error {
	return c.conn.Subscribe(ctx, params)
}

// Unsubscribe ends a subscription.
func (c *Client) Unsubscribe(ctx context.Context, params *mcp.UnsubscribeParams) error {
	return c.conn.Unsubscribe(ctx, params)
}
