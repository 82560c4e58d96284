package mcpconn

import (
	"context"
	"log/slog"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/poppygo/poppy-go/internal/wire/appcode"
)

// contained returns c with the application's handlers made to run through package
// appcode. The go-sdk calls them on goroutines of its own, and its Close waits for
// them, so each is left behind when its context ends: it may be Close's caller.
func (c Config) contained(logger *slog.Logger) Config {
	o := &c.Client
	o.ProgressNotificationHandler = containedHandler(logger, "ProgressNotificationHandler", o.ProgressNotificationHandler)
	o.ToolListChangedHandler = containedHandler(logger, "ToolListChangedHandler", o.ToolListChangedHandler)
	o.PromptListChangedHandler = containedHandler(logger, "PromptListChangedHandler", o.PromptListChangedHandler)
	o.ResourceListChangedHandler = containedHandler(logger, "ResourceListChangedHandler", o.ResourceListChangedHandler)
	o.ResourceUpdatedHandler = containedHandler(logger, "ResourceUpdatedHandler", o.ResourceUpdatedHandler)
	o.ElicitationCompleteHandler = containedHandler(logger, "ElicitationCompleteHandler", o.ElicitationCompleteHandler)
	if elicit := o.ElicitationHandler; elicit != nil {
		o.ElicitationHandler = func(ctx context.Context, req *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			result, err := appcode.CallAside(ctx, "ElicitationHandler", elicit, req)
			if err != nil {
				logger.WarnContext(ctx, "an MCP server's question was not answered", "error", err)
				return nil, elicitationError{err}
			}
			return result, nil
		}
	}
	return c
}

func containedHandler[R any](logger *slog.Logger, name string, handler func(context.Context, R)) func(context.Context, R) {
	if handler == nil {
		return nil
	}
	handler = appcode.Listener(logger, name, handler)
	handle := func(ctx context.Context, req R) (struct{}, error) {
		handler(ctx, req)
		return struct{}{}, nil
	}
	return func(ctx context.Context, req R) {
		_, _ = appcode.CallAside(ctx, name, handle, req) // It fails only when no one waits any more.
	}
}

// An elicitationError hides its cause's text, which the go-sdk would send to the
// server, and the server may repeat to a model.
type elicitationError struct{ cause error }

func (elicitationError) Error() string {
	return "the application could not answer the server's question"
}
func (e elicitationError) Unwrap() error { return e.cause }
