// Package gateway is the MCP server behind "poppy mcp". It makes an MCP host a
// Personal Agent.
//
// A host has two audiences. Tool results go to its model, and elicitations to its
// person. Links, codes and the power to approve go only to the person. Where the host
// cannot reach them, the gateway opens their browser. With no browser either, the model
// is told which command they have to run.
package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/shell"
	"github.com/poppygo/poppy-go/internal/client/mcpserver"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Origin is the [poppy.Approval.Origin] of all that is raised through the gateway.
const Origin = "gateway"

var instructions = mcpserver.Instructions(
	"If a result names a poppy command, pass it on for the user to run in their own terminal. Never run it yourself, and never read poppy's files.")

// Options configure a [Gateway].
type Options struct {
	// Start returns the User, if [New] got none. Each call tries it until it has succeeded,
	// so that the server is there to say what is wrong, and needs no restart.
	Start func(context.Context) (*poppy.User, *Obstacle)
	// Allow are the domains that a model may name, as in [tools.CompaniesOptions].
	Allow []string
	// AskFirst has the person asked before the model first uses a Company.
	AskFirst bool
	// Suggest writes commands that lead to the same state and User.
	Suggest shell.Suggester
	// Version is the command's.
	Version string
	// Remote says that the person's browser is on another computer, and cannot reach
	// this one's loopback.
	Remote bool
	// ForBrowser, if set, returns where a browser reaches a Company's link.
	ForBrowser func(ctx context.Context, link string) string
	// OpenBrowser, if set, opens a page of the gateway's own on this computer. It may block
	// until its context ends, and fails if no browser has opened.
	OpenBrowser func(ctx context.Context, url string) error
	// NoElicitation puts no question to the host, whatever it says that it can do.
	NoElicitation bool
	// QuickestNo is the least time in which a person can decline. A quicker decline is the
	// host's own, and no answer. With zero, every decline counts.
	QuickestNo time.Duration
	// BrowserWait is how long a call waits for a person who has gone to their browser.
	// The default is 40 seconds, since many hosts give a call a minute.
	BrowserWait time.Duration
	// Logger gets the failures that are kept from the model. Nil is silent.
	Logger *slog.Logger
}

// A Gateway serves one User to one host.
type Gateway struct {
	opts Options
	// offered are the tools that companies will have.
	offered []tools.Tool
	// user and companies are set once, under starting.
	starting  sync.Mutex
	user      *poppy.User
	companies *tools.Companies
	contacts  *contactQuestions
	yeses     keptYeses

	// life ends when the host leaves.
	life       context.Context
	end        context.CancelFunc
	background sync.WaitGroup

	mu           sync.Mutex
	browserTasks map[string]*browserTask // by the ID of the sign-in or approval, or the domain to allow
	rounds       []*openQuestion         // oldest first
	issued       []string                // the approvals that the model has tickets for, oldest first
	talks        map[string]*talk        // by the key of their browserTask
	windows      windowLimiter
}

// New checks opts and returns a Gateway. It sends nothing. user is nil with [Options.Start].
func New(user *poppy.User, opts Options) (*Gateway, error) {
	opts.BrowserWait = cmp.Or(opts.BrowserWait, 40*time.Second)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if opts.ForBrowser == nil {
		opts.ForBrowser = func(_ context.Context, link string) string { return link }
	}
	described, err := tools.NewCompanies(nil, &tools.CompaniesOptions{Allow: opts.Allow})
	if err != nil {
		return nil, err
	}
	if user != nil {
		opts.Start = func(context.Context) (*poppy.User, *Obstacle) { return user, nil }
	}
	return &Gateway{
		opts: opts, offered: described.Tools(), contacts: &contactQuestions{refused: map[string]bool{}},
		browserTasks: map[string]*browserTask{}, talks: map[string]*talk{},
	}, nil
}

// Serve speaks MCP on in and out until in ends or ctx does, neither of which is
// an error. It can be called once.
func (g *Gateway) Serve(ctx context.Context, in io.ReadCloser, out io.Writer) error {
	g.life, g.end = context.WithCancel(ctx)
	err := g.server().Run(g.life, &mcp.IOTransport{Reader: in, Writer: unclosed{out}})
	if ctx.Err() != nil || errors.Is(err, io.EOF) {
		err = nil
	}
	g.end()
	g.background.Wait()
	g.starting.Lock()
	defer g.starting.Unlock()
	if g.companies == nil {
		return err
	}
	return errors.Join(err, g.companies.Close())
}

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

func (g *Gateway) server() *mcp.Server {
	server := mcpserver.New(g.opts.Version, instructions)
	add := func(tool tools.Tool, start func(context.Context, *call, json.RawMessage) step) {
		mcpserver.Add(server, tool, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(g.life, cancel)()
			return g.handle(ctx, req, func(c *call) step { return start(ctx, c, req.Params.Arguments) }), nil
		})
	}
	for _, tool := range g.offered {
		add(tool, func(ctx context.Context, c *call, args json.RawMessage) step {
			c.attempt = func(ctx context.Context) *tools.Result { return c.companies.Call(ctx, tool.Name, args) }
			return c.advance(ctx, c.attempt(ctx))
		})
	}
	add(outcomeDescription, func(ctx context.Context, c *call, args json.RawMessage) step { return c.outcome(ctx, args) })
	return server
}
