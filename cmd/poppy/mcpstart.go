package main

import (
	"context"
	"sync"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/gateway"
	"github.com/poppygo/poppy-go/poppy"
)

// A gatewayState opens the state folder when a call first needs it, and holds it until close.
// A host shows a server that exits, or that waits for a keyring, only as dead.
type gatewayState struct {
	*app
	closing chan struct{}
	held    sync.WaitGroup
}

// start is [gateway.Options.Start]. An error's own text goes only to standard error.
func (s *gatewayState) start(ctx context.Context) (*poppy.User, *gateway.Obstacle) {
	user, err := s.open(ctx)
	if err == nil {
		return user, nil
	}
	s.warnf("%v", err)
	obstacle := &gateway.Obstacle{Reason: "poppy cannot use its files on this computer.", Command: s.suggest("doctor")}
	switch s.describe(err).code {
	case codeNotInitialized:
		obstacle.Reason, obstacle.Command = "poppy has not been set up on this computer yet.", s.suggest("init")
	case codeStateLocked:
		obstacle.Reason = "poppy cannot get the key to its files. The user's keyring may be locked."
	case codeUnreadableFile:
		obstacle.Reason = "poppy cannot read the file that --cacert names. If that is a mock's, the mock may have stopped."
	}
	return nil, obstacle
}

func (s *gatewayState) open(ctx context.Context) (user *poppy.User, err error) {
	if s.network, err = newNetwork(s.caFile, s.connectTo); err != nil {
		return nil, err
	}
	opened, failed := make(chan *poppy.User), make(chan error, 1)
	s.held.Go(func() {
		failed <- s.withUser(ctx, func(user *poppy.User) error {
			opened <- user
			<-s.closing
			return nil
		})
	})
	select {
	case user = <-opened:
	case err = <-failed:
	}
	return user, err
}

// close saves the state.
func (s *gatewayState) close() {
	close(s.closing)
	s.held.Wait()
}
