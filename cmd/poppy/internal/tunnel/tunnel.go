// Package tunnel lets a person who has come by SSH use Direct Sign-In. That is
// safer than Device Sign-In, whose code works for whoever is given it (§4.3).
package tunnel

import (
	"context"
	"net"
)

// Listen returns a function for signin.Direct.Listen that stores its port.
func Listen(port *string) func(ctx context.Context, network, address string) (net.Listener, error) {
	return func(ctx context.Context, network, address string) (net.Listener, error) {
		listener, err := new(net.ListenConfig).Listen(ctx, network, address)
		if err == nil {
			_, *port, _ = net.SplitHostPort(listener.Addr().String()) // A TCP address has one.
		}
		return listener, err
	}
}

// Command returns the command that brings the browser's redirect to port, from the
// person's own computer.
func Command(port string) string { return "ssh -N -L " + port + ":127.0.0.1:" + port + " HOST" }
