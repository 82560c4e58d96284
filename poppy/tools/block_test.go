package tools_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func TestBlock_MCPAndWatches(t *testing.T) {
	withWorkers(t, poppytest.Options{}, func(w *fixture) {
		w.Company.HandleMCP(poppytest.MCPTool{
			Tool: mcp.Tool{Name: "slow", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}},
			Handler: func(context.Context, *poppytest.Caller, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				time.Sleep(5 * time.Minute)
				return &mcp.CallToolResult{}, nil
			},
		})
		set := w.signedIn(nil, nil)
		w.Must(w.inThread(set, "poppy_send_message", `{"text":"Hello."}`).Err)
		purchase := w.mcpPurchase(set)
		waiting := w.park(set, "thread", purchase, buyTeaMCP)
		open := make(chan error, 1)
		go func() { open <- w.call(set, "slow", `{}`).Err }()
		time.Sleep(time.Second)

		w.Must(w.Instance().Block(w.Context(), "shop.example"))
		before := w.Company.Stats().Requests
		w.Company.Conversations()[0].Say("It is refunded.")
		errs := []error{w.approve(waiting.Approval).Err, w.call(set, purchase, `{"sku":"tea-green","quantity":2}`).Err, w.call(set, "slow", `{}`).Err, <-open}
		for i, err := range errs {
			if !errors.Is(err, poppy.ErrBlocked) {
				w.Errorf("call %d: %v", i, err)
			}
		}
		w.wantEvents(10*time.Minute, poppy.EventMessage, 0)
		if sent := w.Company.Stats().Requests - before; sent > 0 {
			w.Errorf("%d requests after Block", sent)
		}

		w.Must(w.Instance().Unblock(w.Context(), "shop.example"))
		w.contains(w.approve(waiting.Approval).Text, wasDone)
		w.wantEvents(10*time.Minute, poppy.EventMessage, 1)
	})
}
