package channel

import "github.com/poppygo/poppy-go/discovery"

// DiscoveryClient is poppy.Agent.DiscoveryClient for the Agent of a *poppy.User.
// Package poppy supplies it.
var DiscoveryClient func(user interface{ Name() string }) *discovery.Client
