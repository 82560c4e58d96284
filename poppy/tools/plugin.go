package tools

import (
	"cmp"

	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/poppy/web"
)

// PluginOptions configure [Plugin].
type PluginOptions struct {
	// Tools are added to every [Set] of the Agent.
	Tools []Definition

	// The rest are for the channels' own plugins. Nil is a plugin's defaults.
	MCP          *mcpclient.PluginOptions
	Conversation *conversation.PluginOptions
	UCP          *ucp.PluginOptions
	Web          *web.PluginOptions
}

// Plugin is all that [poppy.Config.Plugins] needs for these tools. It lets
// [poppy.User.Approve] send a call on any channel, from any instance, and
// publishes the agent's UCP profile. opts may be nil.
//
// It adds each channel's own plugin, unless that is listed before it.
func Plugin(opts *PluginOptions) poppy.Plugin { return plugin(*cmp.Or(opts, &PluginOptions{})) }

type plugin PluginOptions

func (opts plugin) Register(r *poppy.Registry) error {
	added, err := compileDefinitions(opts.Tools)
	if err != nil {
		return err
	}
	poppy.SetPluginState(r, added)
	r.Handle(poppy.ChannelTool, sendOwn)
	r.HandleWatch(poppy.ChannelTool, pollRead)
	for name, p := range map[poppy.Channel]poppy.Plugin{
		poppy.ChannelMCP:          mcpclient.Plugin(opts.MCP),
		poppy.ChannelConversation: conversation.Plugin(opts.Conversation),
		poppy.ChannelWeb:          web.Plugin(opts.Web),
		poppy.ChannelUCP:          ucp.Plugin(opts.UCP),
	} {
		if hook.Of(r).Handles(string(name)) {
			continue
		}
		if err := p.Register(r); err != nil {
			return err
		}
	}
	return nil
}
