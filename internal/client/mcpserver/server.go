// Package mcpserver is the part of the gateway that does not depend on how its person
// is asked: the MCP server, its tools, its limits and its words. The command's gateway
// asks through one host or a terminal, and package serve asks on pages.
package mcpserver

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// OutcomeTool is the name of the tool that tells what became of a call that waited.
const OutcomeTool = "poppy_get_outcome"

const (
	// MaxQuestions keeps a Company from holding the person in one call with ever new
	// terms or scopes. Hosts give up after ten rounds.
	MaxQuestions = 6
	// MaxUnwelcome is how many first-contact questions without a yes a model gets in
	// any UnwelcomeWindow, so that it cannot wear the person down.
	MaxUnwelcome = 5
	// UnwelcomeWindow is how long such a question counts.
	UnwelcomeWindow = 10 * time.Minute
)

var titles = map[string]string{
	"poppy_search_tools":       "Search a company's tools",
	"poppy_describe_tool":      "Describe a company's tool",
	"poppy_call_tool":          "Act at a company",
	"poppy_list_errands":       "List your open errands",
	OutcomeTool:                "Get the outcome of a call that waited",
	"poppy_call_readonly_tool": "Read at a company",
}

// Instructions returns a server's instructions. asking tells the model how the person is reached.
func Instructions(asking string) string {
	return "These tools act for the user at companies that speak the Personal Agent Protocol, each named by its domain. " +
		"Search a company's tools, then call the one that fits. " + tools.Instructions() + " " + asking +
		" Learn what became of a call that had to wait from " + OutcomeTool + ", never by making the call again."
}

// New returns a server with no tools yet.
func New(version, instructions string) *mcp.Server {
	return mcp.NewServer(&mcp.Implementation{Name: "poppy", Title: "Poppy", Version: cmp.Or(version, "devel")}, &mcp.ServerOptions{
		Instructions: instructions,
		// Hosts may show a log to their model, so there is none.
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
	})
}

// Add offers tool, with its title and hints.
func Add(server *mcp.Server, tool tools.Tool, handler mcp.ToolHandler) {
	server.AddTool(&mcp.Tool{
		Name: tool.Name, Title: titles[tool.Name], Description: tool.Description, InputSchema: tool.InputSchema,
		Annotations: &mcp.ToolAnnotations{
			Title: titles[tool.Name], ReadOnlyHint: tool.Hints.ReadOnly, IdempotentHint: tool.Hints.Idempotent,
			DestructiveHint: new(tool.Hints.Destructive), OpenWorldHint: new(true),
		},
	}, handler)
}

// Text returns a result of lines for the model.
func Text(failed bool, lines ...string) *mcp.CallToolResult {
	text := strings.TrimSpace(strings.Join(lines, "\n"))
	return &mcp.CallToolResult{IsError: failed, Content: []mcp.Content{&mcp.TextContent{Text: text}}}
}

// FollowTicket returns the end of a sentence that tells a model how to use a ticket.
func FollowTicket(ticket string) string {
	return fmt.Sprintf(`call %s with {"ticket":%q}.`, OutcomeTool, ticket)
}

// BadTicketArguments is what a model is told if [ReadTicket] fails.
const BadTicketArguments = `The arguments must be one JSON object. The only known name is "ticket", whose value is a string.`

// ReadTicket reads the arguments of [OutcomeTool], which may have no ticket.
func ReadTicket(args json.RawMessage) (ticket string, ok bool) {
	var given struct{ Ticket string }
	decoder := json.NewDecoder(bytes.NewReader(args))
	decoder.DisallowUnknownFields()
	if len(args) > 0 && decoder.Decode(&given) != nil {
		return "", false
	}
	return strings.TrimSpace(given.Ticket), true
}

// InDoubt returns the approval whose outcome err says is unknown, or nil.
func InDoubt(err error) *poppy.Approval {
	if e, ok := errors.AsType[*poppy.OutcomeUnknownError](err); ok {
		return e.Approval
	}
	return nil
}
