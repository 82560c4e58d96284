package poppytest_test

import (
	"context"
	"encoding/json"
	"net/http"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

var plainMCP = poppytest.MCPOptions{Stateless: true, JSON: true}

func (c *client) mcpRequest(method string, params object) *http.Request {
	req := c.signed("POST", c.co.MCPURL(), string(must(json.Marshal(object{"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))))
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json, text/event-stream")
	return req
}

func (c *client) callTool(name string, arguments, meta object) reply {
	return c.send(c.mcpRequest("tools/call", object{"name": name, "arguments": arguments, "_meta": meta}))
}

func TestMCPApprovalsTravelInMetaAndArePerformedOnce(t *testing.T) {
	inBubble(t, poppytest.Options{MCP: plainMCP}, func(c *client) {
		email := object{"email": "a@mail.example"}
		terms := c.callTool("subscribe", email, nil)
		meta := object{"personalagentprotocol.org/approval": object{
			"operation_id": terms.get("result", "structuredContent", "operation", "operation_id"),
			"revision":     terms.get("result", "structuredContent", "operation", "revision"), "approver": "user",
		}}
		for range 2 {
			equal(c.t, "status", c.callTool("subscribe", email, meta).get("result", "structuredContent", "status"), "subscribed")
		}
		equal(c.t, "times", c.co.TimesPerformed("subscribe"), 1)
		equal(c.t, "channel", c.co.Performed()[0].Channel, "mcp")

		c.callTool("subscribe", object{"email": "b@mail.example"}, meta)
		inHeader := c.mcpRequest("tools/call", object{"name": "subscribe", "arguments": email})
		inHeader.Header.Set("Poppy-Approval", `approver="user"`)
		c.want(c.send(inHeader), http.StatusBadRequest, "invalid_request")
		equal(c.t, "violations", len(c.co.TakeViolations(poppytest.BadApproval)), 2)
	})
}

func TestTheMCPServerTakesOnlyItsOwnToken(t *testing.T) {
	inBubble(t, poppytest.Options{MCP: plainMCP}, func(c *client) {
		c.want(c.callTool("listOrders", nil, nil), http.StatusUnauthorized, "")
		c.signIn()
		c.want(c.callTool("listOrders", nil, nil), http.StatusUnauthorized, "invalid_token")
		equal(c.t, "violations", len(c.co.TakeViolations(poppytest.WrongResource)), 1)
	})
}

func TestAToolsPanicIsAViolation(t *testing.T) {
	inBubble(t, poppytest.Options{MCP: plainMCP}, func(c *client) {
		c.co.HandleMCP(poppytest.MCPTool{Tool: mcp.Tool{Name: "broken"}, Handler: func(context.Context, *poppytest.Caller, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			panic("oops")
		}})
		contains(c.t, c.callTool("broken", nil, nil).get("error", "message"), "panicked")
		equal(c.t, "violations", len(c.co.TakeViolations(poppytest.HandlerPanic)), 1)
	})
}
