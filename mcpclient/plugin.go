package mcpclient

import (
	"cmp"
	"context"

	"github.com/poppygo/poppy-go/internal/client/mcpconn"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// PluginOptions configure every MCP connection of the Agent, but for what a Client's
// own [Options] set. Each is as there.
type PluginOptions struct {
	ProtocolVersion             string
	Implementation              *mcp.Implementation
	ProgressNotificationHandler func(context.Context, *mcp.ProgressNotificationClientRequest)
	ElicitationHandler          func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error)
	URLElicitation              bool
}

// Plugin lets [poppy.User.Approve] and [poppy.User.Settle] send a tool call, on
// any instance, with no Client open: they connect for the one call. Put it in
// [poppy.Config.Plugins]. opts may be nil.
func Plugin(opts *PluginOptions) poppy.Plugin {
	opts = cmp.Or(opts, &PluginOptions{})
	connection := Options{
		ProtocolVersion: opts.ProtocolVersion, Implementation: opts.Implementation,
		ProgressNotificationHandler: opts.ProgressNotificationHandler,
		ElicitationHandler:          opts.ElicitationHandler, URLElicitation: opts.URLElicitation,
	}
	return plugin{connection.forCalls()}
}

type plugin struct{ config mcpconn.Config }

func (p plugin) Register(r *poppy.Registry) error {
	r.Handle(poppy.ChannelMCP, mcpconn.Send)
	poppy.SetPluginState(r, &p.config)
	return nil
}
