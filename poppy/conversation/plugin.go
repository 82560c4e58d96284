package conversation

import (
	"cmp"
	"context"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
)

// channelName starts the channel's scopes in the ledger, and the kinds of its records.
const channelName = string(poppy.ChannelConversation)

// Action is the [poppy.Approval.Action] of all terms that come in a conversation,
// for a [poppy.Permission] to name, and of a message's confirmation. A permission's
// check has only the terms to go by.
const Action = "conversation"

// Links returns the extension by which messages carry a [Link]. Declare it, with
// [PluginOptions] or [poppy.SessionOptions], only if the application shows them.
func Links() discovery.Extension { return discovery.Extension{Name: "links", Version: "1"} }

// Disclosures returns the extension by which notices are set apart from the text.
// Declare it only if the application shows them, or the User will not see them.
func Disclosures() discovery.Extension {
	return discovery.Extension{Name: "disclosures", Version: "1"}
}

// PluginOptions configure [Plugin].
type PluginOptions struct {
	// ShowsLinks and ShowsDisclosures declare [Links] and [Disclosures] in every Session.
	ShowsLinks, ShowsDisclosures bool
	// Options are for sending approvals, and for each [New] that is given none.
	Options *Options
}

// Plugin is for [poppy.Config.Plugins]. It lets [poppy.User.Approve] send an
// approval into its conversation from any instance, and has [poppy.Agent.Work] watch
// each conversation until it closes, or has been quiet for a week. opts may be nil.
func Plugin(opts *PluginOptions) poppy.Plugin { return plugin(*cmp.Or(opts, &PluginOptions{})) }

type plugin PluginOptions

type pluginState struct{ opts Options }

func (p plugin) Register(r *poppy.Registry) error {
	opts, err := cmp.Or(p.Options, &Options{}).withDefaults()
	if err != nil {
		return err
	}
	poppy.SetPluginState(r, &pluginState{opts})
	if p.ShowsLinks {
		r.Declare(Links())
	}
	if p.ShowsDisclosures {
		r.Declare(Disclosures())
	}
	r.Handle(poppy.ChannelConversation, opts.send)
	r.HandleWatch(poppy.ChannelConversation, opts.poll)
	return nil
}

// send is the channel's [poppy.Sender].
func (o Options) send(ctx context.Context, s *poppy.Session, d poppy.Delivery) (operations.Reply, error) {
	c := &Client{session: s, opts: o}
	if d.Approval == nil {
		return c.sendConfirmed(ctx, d)
	}
	return c.approve(ctx, d)
}
