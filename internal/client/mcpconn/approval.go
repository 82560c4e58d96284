package mcpconn

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/approvals"
	"github.com/poppygo/poppy-go/internal/lifecycle/pipeline"
	"github.com/poppygo/poppy-go/internal/wire/outcome"
	"github.com/poppygo/poppy-go/internal/wire/plaintext"
	"github.com/poppygo/poppy-go/internal/wire/problem"
	"github.com/poppygo/poppy-go/internal/wire/strictjson"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A storedCall is a proposal's request.
type storedCall struct {
	URL string `json:"url"`
	Call
}

// Servers returns the URLs of the MCP servers that a Company lists.
func Servers(company *discovery.Company) (urls []string) {
	for _, api := range company.APIs {
		if api.Type == discovery.TypeMCP {
			urls = append(urls, api.URL)
		}
	}
	return urls
}

// Propose starts the proposal of a call to the listed server at url, without
// sending anything. As it is, it is a confirmation whose Terms are the call's
// server, name and arguments. [Send] sends it.
func Propose(url string, call *Call) (poppy.Proposal, error) {
	request, err := plaintext.Marshal(storedCall{url, *call})
	if err != nil {
		return poppy.Proposal{}, outcome.NotPerformed(err)
	}
	terms := plaintext.SpelledOut(struct {
		Server    string          `json:"server"`
		Tool      string          `json:"tool"`
		Arguments json.RawMessage `json:"arguments"`
	}{url, call.Name, call.Arguments})
	return poppy.Proposal{
		Channel: poppy.ChannelMCP, Action: call.Name, Request: request, Terms: terms,
		Identity: approvals.CallIdentity(url, call.Name, call.Arguments),
	}, nil
}

// Send is the channel's sender, for a yes that comes later. It connects for the one call.
func Send(ctx context.Context, s *poppy.Session, d poppy.Delivery) (operations.Reply, error) {
	return send(ctx, s, d, nil)
}

// send delivers a proposal from [Propose], over open unless that is nil.
func send(ctx context.Context, s *poppy.Session, d poppy.Delivery, open *Conn) (operations.Reply, error) {
	var stored storedCall
	if err := json.Unmarshal(d.Request, &stored); err != nil {
		return operations.Reply{}, outcome.NotPerformed(err)
	}
	if !slices.Contains(Servers(s.Company()), stored.URL) {
		return operations.Reply{}, outcome.NotPerformed(fmt.Errorf("%s no longer lists the MCP server %s", s.Company().Domain, plaintext.Quote(stored.URL)))
	}
	if open == nil {
		open = New(s, Config{URL: stored.URL})
		defer open.Close()
	}
	return open.deliver(ctx, newPath(s, poppy.ClientOptions{}), &stored.Call, d.Approval)
}

// Sender returns the channel's sender, over c. The server may keep what the call
// refers to, such as a cart, in c's MCP session.
func (c *Conn) Sender() poppy.Sender {
	return func(ctx context.Context, s *poppy.Session, d poppy.Delivery) (operations.Reply, error) {
		return send(ctx, s, d, c)
	}
}

// CallTool sends a call to a listed server, and takes a confirmation or any terms
// as far as they can go now.
func (c *Conn) CallTool(ctx context.Context, call *Call) (*mcp.CallToolResult, error) {
	answer, _, err := c.call(ctx, c.attended, call, nil)
	if pipeline.Held(err) {
		analysis := c.listing(ctx).Analyse(call)
		if analysis.ReadOnly {
			answer, _, err = c.call(ctx, c.readOnlyPath, call, nil)
			analysis.Learn(ctx, answer.Result)
		}
		if pipeline.Held(err) {
			return c.confirm(ctx, analysis)
		}
	}
	if err != nil || !answer.Result.IsError {
		return answer.Result, err
	}
	reply, err := c.ReadReply(answer.Raw)
	if err != nil {
		return nil, err
	}
	if reply.Operation == nil {
		return answer.Result, nil
	}
	proposal, err := Propose(c.config.URL, call)
	if err != nil {
		return nil, err
	}
	proposal.Operation = reply.Operation
	return conclude(c.session.Propose(ctx, proposal, c.Sender()))
}

// confirm puts to the User a call that the gate has held.
func (c *Conn) confirm(ctx context.Context, analysis *Analysis) (*mcp.CallToolResult, error) {
	if err := analysis.StepUp(ctx); err != nil {
		return nil, err
	}
	proposal, err := analysis.Confirmation()
	if err != nil {
		return nil, err
	}
	proposal.Summary = analysis.Describe(ctx) + approvals.Summary(c.session.Company().Domain, true)
	return conclude(c.session.Propose(ctx, proposal, c.Sender()))
}

// conclude turns what came of a proposed call into that call's result. The
// tool's own error passes through, as it would have without an approval.
func conclude(proposed poppy.Result, err error) (*mcp.CallToolResult, error) {
	if err != nil && (proposed.Response == nil || proposed.Approval.Reason != poppy.ReasonRefused) {
		return nil, err
	}
	result, unreadable := ToolResult(proposed.Response)
	switch {
	case unreadable == nil:
		return result, nil
	case err != nil:
		return nil, err
	}
	return nil, fmt.Errorf("the action was performed, but %w", unreadable)
}

// ToolResult reads the result in a Response from [Send].
func ToolResult(response *operations.Response) (*mcp.CallToolResult, error) {
	switch {
	case response == nil || response.Incomplete:
		return nil, operations.ErrIncomplete
	case response.Status/100 == 2:
		return nil, errors.New("the response is not that of an MCP tool call")
	case response.Status != 0:
		return nil, &poppy.StatusError{Status: response.Status, Body: response.Body}
	}
	if members := strictjson.Members(response.Body); len(members) == 1 && members["error"] != nil {
		var refusal jsonrpc.Error
		if json.Unmarshal(members["error"], &refusal) == nil {
			return nil, untrusted{&refusal}
		}
	}
	var result mcp.CallToolResult
	if err := json.Unmarshal(mendResult(toolsCall, response.Body), &result); err != nil {
		return nil, fmt.Errorf("the tool's result cannot be read: %w", untrusted{err})
	}
	return &result, nil
}

// ReadReply finds the outcome in a tool's raw result, and the terms or the
// decline if there are any (Operations §4, §6). The only error is
// [operations.ErrMalformed], marked as not performed.
func (c *Conn) ReadReply(result json.RawMessage) (operations.Reply, error) {
	reply, err := readReply(result, c.session.Declares(operations.Extension()))
	if err != nil {
		err = outcome.NotPerformed(problem.Errorf(c.session.Company().Domain, "%s asked for approval of a %w", c.session.Company().Domain, err))
	}
	return reply, err
}

func readReply(result json.RawMessage, declared bool) (operations.Reply, error) {
	members := strictjson.Members(result)
	reply := operations.Reply{Outcome: operations.Unknown, Response: &operations.Response{Body: result}}
	if members == nil || !isFinished(members) {
		return reply, nil
	}
	switch string(members["isError"]) {
	case "", "null", "false":
		reply.Outcome = operations.Performed
		return reply, nil
	case "true":
		// A Company that does not know may not answer as if it failed (Operations §7).
		reply.Outcome = operations.NotPerformed
	default:
		return reply, nil
	}

	structured := strictjson.Members(members["structuredContent"])
	var err error
	switch {
	case !declared:
	case structured.Text("error") == "approval_declined":
		reply.Decline, _ = operations.ParseDecline(members["structuredContent"])
		if reply.Decline == nil {
			reply.Decline = &operations.Decline{}
		}
	case bytes.HasPrefix(structured["operation"], []byte("{")):
		if err := strictjson.Check(result); err != nil {
			return reply, fmt.Errorf("%w: %w", operations.ErrMalformed, untrusted{err})
		}
		reply.Operation, err = operations.Parse(structured["operation"])
	}
	return reply, err
}

// isFinished reports whether a result is the tool's last word, and not a request
// for input or a task that goes on (Operations §7).
func isFinished(result map[string]json.RawMessage) bool {
	var kind string
	if raw := result["resultType"]; raw != nil && json.Unmarshal(raw, &kind) != nil {
		return false
	}
	isTask := result["content"] == nil && bytes.HasPrefix(result["task"], []byte("{"))
	return kind == "complete" || kind == "" && !isTask
}
