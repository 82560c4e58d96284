package tools

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/poppygo/poppy-go/internal/apidoc/schema"
	"github.com/poppygo/poppy-go/internal/client/mcpconn"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/redact"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	maxMCPServers = 16
	// A server gets a document's timeout for each page of its tools, and this many for all.
	listingTimeouts = 3
)

// servers are a Set's connections to MCP servers, made when first needed.
type servers struct {
	mu     sync.Mutex
	conns  map[string]*mcpconn.Conn
	closed bool
}

func (all *servers) conn(s *poppy.Session, url string) (*mcpconn.Conn, error) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.closed {
		return nil, outcome.NotPerformed(ErrClosed)
	}
	if all.conns == nil {
		all.conns = map[string]*mcpconn.Conn{}
	}
	if all.conns[url] == nil {
		all.conns[url] = mcpconn.New(s, mcpconn.Config{URL: url})
	}
	return all.conns[url], nil
}

func (all *servers) close() {
	all.mu.Lock()
	conns := all.conns
	all.conns, all.closed = nil, true
	all.mu.Unlock()
	for _, conn := range conns {
		conn.Close()
	}
}

func (s *Set) mcpListers() []lister {
	var listers []lister
	seen := map[string]bool{}
	for _, url := range mcpconn.Servers(s.session.Company()) {
		if seen[url] {
			continue
		}
		seen[url] = true
		over := len(seen) > maxMCPServers
		listers = append(listers, func(ctx context.Context) (l listing) {
			if over {
				l.skip(poppy.ChannelMCP, url, fmt.Sprintf("only the first %d MCP servers are used", maxMCPServers))
				return l
			}
			return s.listMCP(ctx, url)
		})
	}
	return listers
}

func (s *Set) listMCP(ctx context.Context, url string) listing {
	timeout := s.session.Limits().DocumentTimeout
	tooSlow := func(what string, limit time.Duration) error {
		return fmt.Errorf("%s within %s: %w", what, limit, context.DeadlineExceeded)
	}
	ctx, cancel := context.WithTimeoutCause(pipeline.Unattended(ctx), listingTimeouts*timeout, tooSlow("its list did not end", listingTimeouts*timeout))
	defer cancel()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	silence := time.AfterFunc(timeout, func() { giveUp(tooSlow("it did not answer", timeout)) })
	defer silence.Stop()

	l, err := s.readMCP(ctx, url, func() { silence.Reset(timeout) })
	if err != nil {
		l = failedListing(poppy.ChannelMCP, url, cmp.Or(context.Cause(ctx), err))
		l.skipped[0].ask = func(ctx context.Context) error {
			_, err := s.readMCP(ctx, url, func() {})
			return err
		}
	}
	return l
}

// readMCP calls heard for each tool as it arrives.
func (s *Set) readMCP(ctx context.Context, url string, heard func()) (l listing, err error) {
	conn, err := s.servers.conn(s.session, url)
	if err != nil {
		return l, err
	}
	if err := conn.Connect(ctx); err != nil {
		return l, outcome.NotPerformed(err)
	}
	if hello := conn.InitializeResult(); hello != nil && hello.Capabilities != nil && hello.Capabilities.Tools == nil {
		return l, nil
	}
	// Unlike a description, this list answers a request that has the Session's secrets.
	var echoes scrubber
	if err := echoes.learn(ctx, s.session); err != nil {
		return l, err
	}
	var listed []*mcp.Tool
	for tool, err := range conn.Tools(ctx, mcp.ListToolsParams{}, mcpconn.DefaultMaxPages) {
		if err != nil {
			return l, err
		}
		heard()
		listed = append(listed, tool)
	}
	if err := echoes.learn(ctx, s.session); err != nil {
		return l, err
	}

	known, seen := conn.NewListing(listed), map[string]bool{}
	for _, tool := range listed {
		entry, err := s.mcpEntry(url, known, tool, &echoes)
		switch {
		case echoes.forModel(tool.Name) != tool.Name:
			l.skip(poppy.ChannelMCP, redact.Redacted, "its name repeats a secret")
		case seen[tool.Name]:
			l.skip(poppy.ChannelMCP, tool.Name, "the server lists it twice, and the first is used")
		case conn.NeedsTask(tool.Name):
			l.skip(poppy.ChannelMCP, tool.Name, `it runs only as an MCP task (taskSupport is "required"), which these tools cannot start`)
		case err != nil:
			l.skip(poppy.ChannelMCP, tool.Name, err.Error())
		default:
			l.entries = append(l.entries, entry)
		}
		seen[tool.Name] = true
	}
	return l, nil
}

func (s *Set) mcpEntry(url string, known *mcpconn.Listing, tool *mcp.Tool, echoes *scrubber) (*Entry, error) {
	if tool.Name == "" {
		return nil, errors.New("it has no name")
	}
	if completionName(tool.Name) {
		return nil, errCompletion
	}
	written := mapStrings(toJSON(tool.InputSchema), false, echoes.forModel)
	if tool.InputSchema == nil {
		written = json.RawMessage("{}")
	}
	inputSchema, err := schema.Standalone(written, schema.MaxBytes)
	if err != nil {
		return nil, fmt.Errorf("its input schema cannot be used: %w", err)
	}
	if s.isShoppingTool(tool.Name, inputSchema) {
		return nil, errors.New("it is UCP's, and is offered as " + ownPrefix + tool.Name)
	}

	notes := cmp.Or(tool.Annotations, &mcp.ToolAnnotations{})
	title := cmp.Or(tool.Title, notes.Title)
	readOnly := known.ReadOnly(tool.Name)
	return &Entry{
		ID: tool.Name, Channel: poppy.ChannelMCP, Description: strings.TrimSpace(echoes.forModel(visible(cmp.Or(tool.Description, title)))),
		Hints: Hints{
			ReadOnly: readOnly, Idempotent: readOnly || notes.IdempotentHint,
			// MCP cannot say that a write can be undone. Its destructiveHint is false of
			// whatever only adds, as a purchase does.
			Destructive: !readOnly,
		},
		origin: url, keywords: plaintext.Shorten(title, maxSummary), note: known.Note(tool.Name), sometimesReads: known.SometimesReads(tool.Name),
		schema: func() json.RawMessage { return inputSchema }, writtenSchema: written,
		prepare: func(_ context.Context, args json.RawMessage) (*request, error) {
			return s.prepareMCP(url, known, &mcp.CallToolParams{Name: tool.Name, Arguments: args})
		},
	}, nil
}

func (s *Set) prepareMCP(url string, known *mcpconn.Listing, params *mcp.CallToolParams) (*request, error) {
	call, err := mcpconn.NewCall(params)
	if err != nil {
		return nil, err
	}
	if namesCompletion(call.Arguments) {
		return nil, errCompletion
	}
	conn, err := s.servers.conn(s.session, url)
	if err != nil {
		return nil, err
	}
	analysis := known.Analyse(call)
	return &request{
		identity: analysis.Identity, readOnly: analysis.ReadOnly, describe: analysis.Describe,
		send: func(ctx context.Context) (output, error) {
			result, err := conn.CallTool(ctx, call)
			analysis.Learn(ctx, result)
			if analysis.ReadOnly && errors.Is(err, operations.ErrOutcomeUnknown) && approvalIn(err) == nil {
				err = outcome.Cause(err) // A read leaves nothing in doubt.
			}
			out, err := readMCPResult(s.domain(), result, err)
			if refusal, ok := errors.AsType[*CompanyError](err); ok && analysis.Refused(result) {
				refusal.Err = operations.ErrNotPerformed
			}
			return out, err
		},
		propose: func(ctx context.Context) (poppy.Proposal, error) {
			if err := analysis.StepUp(ctx); err != nil {
				return poppy.Proposal{}, err
			}
			proposal, err := analysis.Confirmation()
			proposal.Action = plaintext.Line(proposal.Action)
			return proposal, err
		},
		sender: conn.Sender(),
	}, nil
}

func readStoredMCP(company string, resp *operations.Response) (output, error) {
	result, err := mcpconn.ToolResult(resp)
	out, err := readMCPResult(company, result, err)
	if _, refused := errors.AsType[*CompanyError](err); err != nil && !refused {
		return incomplete, nil // The ledger has the outcome, whatever became of the result.
	}
	return out, err
}

func readMCPResult(company string, result *mcp.CallToolResult, err error) (output, error) {
	if approvalIn(err) != nil {
		return output{}, withRefusal(err)
	}
	if e, ok := ofThisCall[*poppy.StatusError](err); ok {
		refusal := failure(company, &operations.Response{Status: e.Status, Body: e.Body})
		refusal.Err = err
		return output{}, refusal
	}
	if e, ok := ofThisCall[*jsonrpc.Error](err); ok {
		return output{}, &CompanyError{Company: company, Body: toJSON(e), Message: e.Message, Err: err}
	}
	if err != nil {
		return output{}, err
	}
	out := mcpOutput(result)
	if result.IsError {
		// It has no mark, since a tool can act and then fail.
		return output{}, &CompanyError{Company: company, Body: out.Value, Message: mcpclient.Text(result), shown: out.shownWhole()}
	}
	return out, nil
}
