package web

import (
	"context"

	"github.com/poppygo/poppy-go/internal/approvals"
	"github.com/poppygo/poppy-go/internal/channel"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

// Plugin lets [poppy.User.Approve] and [poppy.User.Settle] send what came from
// this package. The Body of their Response is the JSON of a [Page].
func Plugin() poppy.Plugin { return plugin{} }

type plugin struct{}

// Register implements [poppy.Plugin].
func (plugin) Register(r *channel.Registry) error {
	r.Senders[channelName] = func(ctx context.Context, s channel.Session, sending approvals.Delivery) (operations.Reply, error) {
		return (&delivery{site: site{s, defaultMaxBytes}}).send(ctx, sending)
	}
	return nil
}

// A Visit is a browser at a Company's website.
type Visit struct{}
