package tools

import (
	"github.com/poppygo/poppy-go/internal/channel"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/ucp"
	"github.com/poppygo/poppy-go/poppy/web"
)

// Plugin is all that [poppy.Config.Plugins] needs for these tools. It lets
// [poppy.User.Approve] send a call on any channel, from any instance, and
// publishes the agent's UCP profile.
//
// It adds each channel's own plugin with its defaults. To configure one, list it
// before this.
func Plugin() poppy.Plugin { return plugin{} }

type plugin struct{}

// Register implements [poppy.Plugin].
func (plugin) Register(r *channel.Registry) error {
	r.Senders[ownChannel] = sendOwn
	for name, p := range map[poppy.Channel]poppy.Plugin{
		poppy.ChannelMCP: mcpclient.Plugin(nil), poppy.ChannelConversation: conversation.Plugin(nil), poppy.ChannelWeb: web.Plugin(), poppy.ChannelUCP: ucp.Plugin(nil),
	} {
		if r.Senders[string(name)] != nil {
			continue
		}
		if err := p.Register(r); err != nil {
			return err
		}
	}
	return nil
}
