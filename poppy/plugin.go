package poppy

import (
	"encoding/json"
	"fmt"
	"net/url"
	"reflect"
	"regexp"
	"slices"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/hook"
	"github.com/poppygo/poppy-go/session"
)

// A Plugin adds a channel or an extension to an Agent, by [Config.Plugins].
// docs/extensions.md shows how to write one.
type Plugin interface {
	// Register is called once, by [New], which fails if it does.
	Register(*Registry) error
}

// A Registry takes what plugins add to an Agent. Use it only within
// [Plugin.Register]. Where two add the same thing, the later one holds.
type Registry struct {
	registryHandle
	limits   Limits
	senders  map[Channel]Sender
	watchers map[Channel]Watcher
	states   map[reflect.Type]any
}

type registryHandle = hook.Handle[*hook.Registry]

// Declare has every Session declare e, if its Company lists it (§3.3).
func (r *Registry) Declare(e discovery.Extension) {
	private := hook.Of(r)
	private.Extensions = append(private.Extensions, e)
}

// Handle makes send the channel's sender for a yes that comes later, by
// [User.Approve] or [User.Settle].
func (r *Registry) Handle(channel Channel, send Sender) { r.senders[channel] = send }

// sender returns the channel's sender, or nil. That of [ChannelAPI] is not in the
// map, so that only a program which sends links the reader of API descriptions.
func (r *Registry) sender(channel Channel) Sender {
	send, registered := r.senders[channel]
	if !registered && channel == ChannelAPI {
		return sendRequest
	}
	return send
}

// Limits returns the Agent's limits, with the defaults filled in.
func (r *Registry) Limits() Limits { return r.limits }

var documentName = regexp.MustCompile(`^[\w-][\w.-]*$`)

// Publish adds a JSON document to those of [Agent.Handler] and [Agent.Documents],
// and returns its URL. name is a file's, and it stands beside the client ID's document.
func (r *Registry) Publish(name string, document []byte) (string, error) {
	private := hook.Of(r)
	clientID, err := url.Parse(private.Identity.ClientID())
	if err != nil {
		return "", err
	}
	location := clientID.ResolveReference(&url.URL{Path: name}).String()
	switch {
	case !documentName.MatchString(name):
		return "", fmt.Errorf("cannot publish %q: a name has only letters, digits, '_', '-' and '.'", name)
	case location == private.Identity.ClientID() || location == private.Identity.JWKSURI():
		return "", fmt.Errorf("cannot publish %q: that is one of the agent's own documents", name)
	case !json.Valid(document):
		return "", fmt.Errorf("cannot publish %q: it is not JSON", name)
	}
	private.Documents[location] = slices.Clone(document)
	return location, nil
}

// SetPluginState keeps a plugin's settings with the Agent, for [PluginState]. T
// should be a type that only the plugin's package can name.
func SetPluginState[T any](r *Registry, state *T) { r.states[reflect.TypeFor[T]()] = state }

// PluginState returns what [SetPluginState] kept with the Session's Agent, or nil
// if the plugin is not in [Config.Plugins].
func PluginState[T any](s *Session) *T {
	state, _ := s.agent.registry.states[reflect.TypeFor[T]()].(*T)
	return state
}

// register makes the agent's identity, and lets the plugins add to it.
func register(config Config, hosted hostedSignIn, limits Limits) (*Registry, error) {
	identityConfig := session.IdentityConfig{
		ClientID: config.ClientID, Name: config.Name, LogoURI: config.LogoURI, UserAgent: config.UserAgent,
		Keys: config.Keys, PublishedKeys: config.PublishedKeys, RedirectURIs: hosted.redirectURIs(config.RedirectURIs),
	}
	identity, err := session.NewIdentity(identityConfig)
	if err != nil {
		return nil, err
	}
	private := &hook.Registry{
		IdentityConfig: identityConfig, Identity: identity,
		Documents: map[string][]byte{identity.ClientID(): identity.Metadata(), identity.JWKSURI(): identity.JWKS()},
	}
	if config.Operator != nil {
		private.Operator, err = session.NewOperator(*config.Operator)
		if err != nil {
			return nil, err
		}
	}
	r := &Registry{hook.New(private), limits, map[Channel]Sender{}, map[Channel]Watcher{}, map[reflect.Type]any{}}
	private.Handles = func(channel string) bool { return r.senders[Channel(channel)] != nil }
	for i, plugin := range config.Plugins {
		if plugin == nil {
			return nil, fmt.Errorf("Config.Plugins[%d] is nil", i)
		}
		if err := plugin.Register(r); err != nil {
			return nil, err
		}
	}
	if own := identity.ClientID(); private.Drafts != nil {
		private.Documents[own] = private.Drafts.Declare(private.Documents[own], private.Extensions)
	}
	return r, nil
}
