package poppy

import (
	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/lifecycle/channel"
)

func init() {
	channel.DiscoveryClient = func(user interface{ Name() string }) *discovery.Client { return user.(*User).agent.DiscoveryClient() }
}
