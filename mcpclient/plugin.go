package mcpclient

import (
	"cmp"

	"github.com/poppygo/poppy-go/internal/channel"
	"github.com/poppygo/poppy-go/internal/mcpconn"
	"github.com/poppygo/poppy-go/poppy"
)

// Plugin lets [poppy.User.Approve] and [poppy.User.Settle] send a tool call, on
// any instance, with no Client open. Put it in [poppy.Config.Plugins].
//
// They connect for the one call. Of opts, which may be nil, they use the
// version, the implementation, and the handlers for progress and elicitation.
func Plugin(opts *Options) poppy.Plugin {
	return plugin{mcpconn.Sender(cmp.Or(opts, &Options{}).forCalls())}
}

type plugin struct{ sender channel.Sender }

func (p plugin) Register(r *channel.Registry) error {
	r.Senders[mcpconn.Channel] = p.sender
	return nil
}
