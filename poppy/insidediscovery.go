package poppy

import (
	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/channel"
)

func init() {
	channel.DiscoveryClient = func(user interface{ Name() string }) *discovery.Client { return user.(*User).agent.DiscoveryClient() }
}
