package ucp

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/internal/wire/cache"
	"github.com/poppygo/poppy-go/poppy"
)

// name is that of the extension, the conversation entry's type and the ledger's channel.
const name = "ucp"

// Extension returns the Poppy extension that this package speaks.
func Extension() discovery.Extension { return discovery.Extension{Name: name, Version: "1"} }

// A Transport is a way to carry UCP's calls.
type Transport string

// The transports that a [Client] uses.
const (
	REST Transport = "rest"
	MCP  Transport = "mcp"
)

// PluginOptions configure [Plugin].
type PluginOptions struct {
	// Versions are the UCP versions to speak, out of "2026-08-25" and
	// "2026-04-08". The default is both.
	Versions []string
	// Prefer is the transport to use where a Company has both. The default is
	// the one that it lists first.
	Prefer Transport
	// Country is the ISO 3166-1 alpha-2 code that a cart or a checkout is sent with,
	// unless its request has one in its [Context] or its address. Without any, some
	// stores call everything sold out.
	Country string
	// PaymentHandlers are those that the application can get credentials from.
	// Each needs a Name, ID, Version, Spec and Schema. They are published.
	PaymentHandlers []PaymentHandler
	// CompletionWait is how long a completion that the Company is still working
	// on is watched, before its outcome is reported as unknown. The default is
	// one minute.
	CompletionWait time.Duration
}

// Plugin returns what poppy.Config.Plugins needs for [Connect] to work. opts may be nil.
//
// It publishes one platform profile for each UCP version, as ucp-{version}.json
// beside the client ID's document. A profile says nothing about Users, lists the
// operator's keys if there is an operator, and asks for no webhooks, which
// would reveal where Users shop (UCP §10). It also declares the extension, and
// lets any instance send a completion that is approved later. [poppy.Agent.Work] then
// watches each checkout that can be handed off, and each order until it is delivered.
func Plugin(opts *PluginOptions) poppy.Plugin { return plugin{*cmp.Or(opts, &PluginOptions{})} }

type plugin struct{ opts PluginOptions }

// A platform is what all of an Agent's Clients share.
type platform struct {
	PluginOptions
	editions    []*edition        // newest first
	profileURLs map[string]string // by version
	agreements  cache.Shared[string, *agreement]
}

func (p plugin) Register(r *poppy.Registry) error {
	if err := p.register(r); err != nil {
		return fmt.Errorf("ucp.Plugin: %w", err)
	}
	return nil
}

func (p plugin) register(r *poppy.Registry) error {
	if err := p.opts.check(); err != nil {
		return err
	}
	var keys []json.RawMessage
	if operator := hook.Of(r).Operator; operator != nil {
		keys = operator.JWKs()
	}

	shared := &platform{PluginOptions: p.opts, profileURLs: map[string]string{}}
	shared.CompletionWait = cmp.Or(shared.CompletionWait, time.Minute)
	for _, e := range editions {
		if len(p.opts.Versions) > 0 && !slices.Contains(p.opts.Versions, e.version) {
			continue
		}
		profile, err := e.platformProfile(hook.Of(r).IdentityConfig.ClientID, p.opts.PaymentHandlers, keys)
		if err != nil {
			return err
		}
		shared.profileURLs[e.version], err = r.Publish("ucp-"+e.version+".json", profile)
		if err != nil {
			return err
		}
		shared.editions = append(shared.editions, e)
	}
	r.Declare(Extension())
	r.Handle(poppy.ChannelUCP, send)
	r.HandleWatch(poppy.ChannelUCP, poll)
	poppy.SetPluginState(r, shared)
	return nil
}

func (o *PluginOptions) check() error {
	for _, version := range o.Versions {
		if !slices.Contains(versionsOf(editions), version) {
			return fmt.Errorf("the version %q is not one of %s", version, strings.Join(versionsOf(editions), ", "))
		}
	}
	for i, h := range o.PaymentHandlers {
		switch {
		case h.Name == "" || h.ID == "" || h.Spec == "" || !versionSyntax.MatchString(h.Version):
			return fmt.Errorf("PaymentHandlers[%d] needs a Name, an ID, a Spec and a Version that is a date", i)
		case !ownsName(h.Schema, h.Name):
			return fmt.Errorf("PaymentHandlers[%d] needs a Schema on the HTTPS host that %q is named after", i, h.Name)
		}
	}
	switch {
	case o.Prefer != "" && o.Prefer != REST && o.Prefer != MCP:
		return fmt.Errorf("the transport %q is neither %q nor %q", o.Prefer, REST, MCP)
	case o.Country != "" && !countrySyntax.MatchString(o.Country):
		return fmt.Errorf("the Country %q is not two letters, such as US", o.Country)
	case o.CompletionWait < 0:
		return errors.New("CompletionWait is negative")
	}
	return nil
}
