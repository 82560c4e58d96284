package poppytest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// An MCPTool is a tool of the Company's MCP server.
type MCPTool struct {
	// Tool is what is listed. Its Name is also the action's name in
	// [Company.Performed]. Its InputSchema defaults to any object.
	Tool mcp.Tool
	// Scopes, if any, are demanded of the caller. The issuer offers them.
	Scopes []string
	// SignedInOnly keeps the tool from MCP sessions that began signed out.
	SignedInOnly bool
	// Terms, if set, makes the tool an operation. Handler then runs only once the
	// terms are approved, at most once, and cannot ask questions. Its result is
	// kept for retries, and counts as not performed if IsError is set.
	Terms func(*Caller, *mcp.CallToolRequest) (Terms, error)
	// Handler answers. An [*Error] from it, or from Terms, is the tool's own
	// failure. Without Terms, any other error is a JSON-RPC error.
	Handler func(context.Context, *Caller, *mcp.CallToolRequest) (*mcp.CallToolResult, error)
}

type mcpTool struct {
	MCPTool
	hasTerms bool
	shop     *shopCall // in place of Terms and Handler
}

// HandleMCP adds tools to the MCP server, or replaces those with the same name,
// and tells the clients that listen.
//
// The server has the API's operations as tools, by their operationIds, and
// three more: checkStock reports progress, askGiftNote asks the User a question,
// and getProfile is listed only when signed in.
func (c *Company) HandleMCP(tools ...MCPTool) {
	s := stateOf[*mcpServer](c)
	for _, tool := range tools {
		if tool.Tool.Name == "" || tool.Handler == nil {
			panic(fmt.Sprintf("poppytest: the tool %q needs a Name and a Handler", tool.Tool.Name))
		}
		added := &mcpTool{MCPTool: tool, hasTerms: tool.Terms != nil}
		s.mu.Lock()
		s.tools[tool.Tool.Name] = added
		if s.signedIn != nil {
			s.install(added)
		}
		s.mu.Unlock()
	}
}

func (s *mcpServer) tool(name string) *mcpTool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tools[name]
}

func (s *mcpServer) scopes(*Options) map[string]scope {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := map[string]scope{}
	for _, tool := range s.tools {
		for _, name := range tool.Scopes {
			if name != "orders:read" && name != "orders:write" { // The shop describes its own.
				all[name] = scope{description: name}
			}
		}
	}
	return all
}

// install gives a tool to the SDK. The caller holds s.mu.
func (s *mcpServer) install(tool *mcpTool) {
	listed := tool.Tool
	if listed.InputSchema == nil {
		listed.InputSchema = map[string]any{"type": "object"}
	}
	s.signedIn.AddTool(&listed, tool.serve)
	if tool.SignedInOnly {
		s.signedOut.RemoveTools(listed.Name)
	} else {
		s.signedOut.AddTool(&listed, tool.serve)
	}
}

func (tool *mcpTool) serve(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	visit, _ := ctx.Value(mcpVisitKey{}).(*mcpVisit)
	if visit == nil {
		return nil, errors.New("the client has hung up")
	}
	act, err := tool.action(ctx, visit.exchange, req)
	if err != nil {
		return mcpFailure(refusalOf(err)), nil
	}
	if tool.hasTerms {
		return visit.operate(act, req), nil
	}
	result, err := act.perform(0)
	if refused, ok := errors.AsType[*Error](err); ok {
		return mcpFailure(refused.refusal()), nil
	} else if err != nil {
		return nil, err
	}
	return mcpResult(result), nil
}

func (tool *mcpTool) action(ctx context.Context, x *exchange, req *mcp.CallToolRequest) (*action, error) {
	arguments := req.Params.Arguments
	if len(arguments) == 0 {
		arguments = json.RawMessage("{}")
	}
	if tool.shop != nil {
		var args shopArguments
		decoder := json.NewDecoder(bytes.NewReader(arguments))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&args); err != nil {
			return nil, fmt.Errorf("the arguments do not fit the tool's schema: %w", err)
		}
		return tool.shop.action(x, "mcp", args), nil
	}
	return &action{
		name: tool.Tool.Name, channel: "mcp", scopes: tool.Scopes, request: arguments,
		terms: func(surcharge int) (Terms, error) {
			terms, err := tool.Terms(x.caller, req)
			return terms.copied().withFee(surcharge), err
		},
		perform: func(int) (any, error) {
			result, err := tool.Handler(ctx, x.caller, req)
			result = cmp.Or(result, &mcp.CallToolResult{})
			if err == nil && result.IsError && tool.hasTerms {
				err = mcpOwnFailure{result}
			}
			return result, err
		},
	}, nil
}

// An mcpOwnFailure is a Handler's result with IsError, to be passed on as it is.
type mcpOwnFailure struct{ result *mcp.CallToolResult }

func (mcpOwnFailure) Error() string { return "the tool failed" }

// operate is the MCP form of Operations §4 and §6.
func (visit *mcpVisit) operate(act *action, req *mcp.CallToolRequest) *mcp.CallToolResult {
	var approval *Approval
	if object, ok := req.Params.Meta["personalagentprotocol.org/approval"]; ok {
		var f *refusal
		approval, f = visit.approvalFrom(object)
		if f != nil {
			return mcpFailure(f)
		}
	}
	var own mcpOwnFailure
	perform := act.perform
	act.perform = func(surcharge int) (any, error) {
		result, err := perform(surcharge)
		own, _ = errors.AsType[mcpOwnFailure](err)
		return result, err
	}

	switch v := visit.decide(act, approval); {
	case own.result != nil:
		return own.result
	case v.done != nil:
		return mcpResult(v.done.result)
	case v.proposal != nil:
		result := mcpError("Not done yet. This needs approval. "+v.proposal.Summary, map[string]any{"operation": v.proposal})
		result.IsError = v.proposal.confirmable == nil
		return result
	case v.decline != nil:
		return mcpError("Not done. "+v.decline.Reason, struct {
			Error string `json:"error"`
			*decline
		}{"approval_declined", v.decline})
	case v.refusal == nil || v.refusal.challenge || v.refusal.code == errConflict.Code:
		visit.instead.Store(&v)
		return &mcp.CallToolResult{}
	default:
		return mcpFailure(v.refusal)
	}
}

// mcpResult returns a result of its own for each answer, since the SDK changes it.
func mcpResult(value any) *mcp.CallToolResult {
	if own, ok := value.(*mcp.CallToolResult); ok {
		result := *own
		result.Meta = maps.Clone(own.Meta)
		return &result
	}
	text := meaning(value)
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}, StructuredContent: json.RawMessage(text)}
}

func mcpError(text string, structured any) *mcp.CallToolResult {
	return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: text}}, StructuredContent: structured}
}

func mcpFailure(f *refusal) *mcp.CallToolResult {
	return mcpError(cmp.Or(f.description, f.code), map[string]any{"error": f.code})
}

func builtInMCPTools() map[string]*mcpTool {
	readOnly := &mcp.ToolAnnotations{ReadOnlyHint: true}
	tools := map[string]*mcpTool{}
	for _, call := range shopCalls {
		hints := readOnly
		if call.method != http.MethodGet {
			hints = &mcp.ToolAnnotations{DestructiveHint: new(slices.Contains(call.scopes, "orders:write"))}
		}
		tools[call.name] = &mcpTool{shop: call, hasTerms: call.terms != nil, MCPTool: MCPTool{
			Tool: mcp.Tool{Name: call.name, Description: call.summary, InputSchema: call.schema(), Annotations: hints}, Scopes: call.scopes,
		}}
	}
	for _, tool := range []MCPTool{{
		Tool:    mcp.Tool{Name: "checkStock", Description: "Count the stock in each warehouse, slowly", Annotations: readOnly},
		Handler: checkStock,
	}, {
		Tool:    mcp.Tool{Name: "askGiftNote", Description: "Ask the User for the words of a gift note", Annotations: readOnly},
		Handler: askGiftNote,
	}, {
		Tool:   mcp.Tool{Name: "getProfile", Description: "Read whose account this is", Annotations: readOnly},
		Scopes: []string{"orders:read"}, SignedInOnly: true,
		Handler: func(_ context.Context, caller *Caller, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return mcpResult(map[string]any{"account": caller.Account}), nil
		},
	}} {
		tools[tool.Tool.Name] = &mcpTool{MCPTool: tool}
	}
	return tools
}

func checkStock(ctx context.Context, _ *Caller, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	const warehouses = 3
	if token := req.Params.GetProgressToken(); token != nil {
		for done := range warehouses {
			// With JSON answers there is no stream for it.
			_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: float64(done + 1), Total: warehouses})
		}
	}
	return mcpResult(map[string]any{"warehouses": warehouses, "in_stock": true}), nil
}

func askGiftNote(_ context.Context, _ *Caller, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	answer, ok := req.Params.InputResponses["note"].(*mcp.ElicitResult)
	if !ok {
		return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"note": &mcp.ElicitParams{
			Message:         "What should the gift note say?",
			RequestedSchema: map[string]any{"type": "object", "properties": map[string]any{"note": map[string]any{"type": "string"}}},
		}}}, nil
	}
	return mcpResult(map[string]any{"action": answer.Action, "note": answer.Content["note"]}), nil
}
