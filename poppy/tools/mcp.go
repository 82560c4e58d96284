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
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/redact"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const maxMCPServers = 16

// servers are a Set's connections to MCP servers, made when first needed.
type servers struct {
	mu     sync.Mutex
	conns  map[string]*mcpconn.Conn
	closed bool
}

func (s *Set) conn(url string) (*mcpconn.Conn, error) {
	all := &s.servers
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.closed {
		return nil, outcome.NotPerformed(ErrClosed)
	}
	if all.conns == nil {
		all.conns = map[string]*mcpconn.Conn{}
	}
	if all.conns[url] == nil {
		all.conns[url] = mcpconn.New(s.session, mcpconn.Config{URL: url, OnListChanged: func(ctx context.Context) { s.noteListChanged(ctx, url) }})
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

func (s *Set) mcpListing(conn *mcpconn.Conn, list *toolList, stored bool) listing {
	l := listing{expires: list.expires()}
	vouched := time.Now().Before(list.vouchedUntil())
	if stored && vouched {
		l.expires = list.vouchedUntil()
	}
	conn.Expect(list.Version)
	for range list.Withheld {
		l.skip(poppy.ChannelMCP, redact.Redacted, "its name repeats a secret")
	}
	var tools []*mcp.Tool
	for _, tool := range list.Tools {
		tools = append(tools, &mcp.Tool{
			Name: tool.Name, Description: tool.Description, InputSchema: tool.InputSchema, Annotations: tool.Annotations,
			Meta: mcp.Meta{mcpconn.SecuritySchemes: tool.SecuritySchemes},
		})
	}
	known, seen := conn.NewListing(tools), map[string]bool{}
	for _, tool := range list.Tools {
		entry, err := s.mcpEntry(conn.URL(), known, tool)
		switch {
		case seen[tool.Name]:
			l.skip(poppy.ChannelMCP, tool.Name, "the server lists it twice, and the first is used")
		case tool.NeedsTask:
			l.skip(poppy.ChannelMCP, tool.Name, `it runs only as an MCP task (taskSupport is "required"), which these tools cannot start`)
		case err != nil:
			l.skip(poppy.ChannelMCP, tool.Name, err.Error())
		default:
			entry.unverified = stored && !vouched && (entry.Hints.ReadOnly || entry.sometimesReads)
			l.entries = append(l.entries, entry)
		}
		seen[tool.Name] = true
	}
	return l
}

func (s *Set) mcpEntry(url string, known *mcpconn.Listing, tool listedTool) (*Entry, error) {
	if tool.Name == "" {
		return nil, errors.New("it has no name")
	}
	if completionName(tool.Name) {
		return nil, errCompletion
	}
	inputSchema, err := schema.Standalone(tool.InputSchema, schema.MaxBytes)
	if err != nil {
		return nil, fmt.Errorf("its input schema cannot be used: %w", err)
	}
	if s.isShoppingTool(tool.Name, inputSchema) {
		return nil, errors.New("it is UCP's, and is offered as " + ownPrefix + tool.Name)
	}

	notes := cmp.Or(tool.Annotations, &mcp.ToolAnnotations{})
	readOnly := known.ReadOnly(tool.Name)
	return &Entry{
		ID: tool.Name, Channel: poppy.ChannelMCP, Description: strings.TrimSpace(cmp.Or(tool.Description, tool.Title)),
		Hints: Hints{
			ReadOnly: readOnly, Idempotent: readOnly || notes.IdempotentHint,
			// MCP cannot say that a write can be undone. Its destructiveHint is false of
			// whatever only adds, as a purchase does.
			Destructive: !readOnly,
		},
		origin: url, keywords: plaintext.Shorten(tool.Title, maxSummary), note: known.Note(tool.Name), sometimesReads: known.SometimesReads(tool.Name),
		schema: func() json.RawMessage { return inputSchema }, writtenSchema: tool.InputSchema,
		prepare: func(_ context.Context, _ *Catalog, args json.RawMessage) (*request, error) {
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
	conn, err := s.conn(url)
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
