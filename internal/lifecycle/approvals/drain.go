package approvals

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"

	"github.com/poppygo/poppy-go/internal/lifecycle/lease"
	"github.com/poppygo/poppy-go/internal/wire/appcode"
	"github.com/poppygo/poppy-go/internal/wire/clock"
)

// sendKey names the sending of the entry with an ID, for [appcode.Enter]: a callback
// that runs in the course of it cannot wait for it.
type sendKey string

// awaitSend pauses before another look at an entry that is being sent.
func awaitSend(ctx context.Context, id string, looks int) error {
	_, leave, err := appcode.Enter(ctx, sendKey(id))
	if err != nil {
		return err
	}
	defer leave()
	return lease.Await(ctx, looks)
}

// sendsInFlight are those of this instance. Each channel is closed when its send ends.
type sendsInFlight struct {
	mu    sync.Mutex
	sends map[chan struct{}]sendKey
}

// begin returns the context for sending an entry, until end is called.
func (s *sendsInFlight) begin(ctx context.Context, id string) (_ context.Context, end func(), err error) {
	ctx, leave, err := appcode.Enter(ctx, sendKey(id))
	if err != nil {
		return nil, nil, err
	}
	done := make(chan struct{})
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sends == nil {
		s.sends = map[chan struct{}]sendKey{}
	}
	s.sends[done] = sendKey(id)
	return ctx, func() {
		leave()
		close(done)
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.sends, done)
	}, nil
}

func (s *sendsInFlight) wait(ctx context.Context) error {
	s.mu.Lock()
	sends := maps.Clone(s.sends)
	s.mu.Unlock()
	for done, send := range sends {
		_, leave, err := appcode.Enter(ctx, send)
		if err != nil {
			return err
		}
		select {
		case <-done:
		case <-ctx.Done():
			err = fmt.Errorf("an approval is still being sent: %w", ctx.Err())
		}
		leave()
		if err != nil {
			return err
		}
	}
	return nil
}

// Drain waits for the approvals that are being sent, and saves the outcomes that
// the store has not taken. It leaves no timer. An outcome that is lost stays
// unknown in the ledger, which is true, so the store gets only two leases' time.
func (m *Manager) Drain(ctx context.Context) error {
	waited := m.sending.wait(ctx)
	if waited == nil {
		waited = m.clearing.waitAll(ctx)
	}
	m.unsaved.stop()
	ctx, cancel := context.WithTimeout(ctx, 2*m.Lease)
	defer cancel()
	for {
		err := m.unsaved.saveAll(ctx)
		if err == nil || clock.Pause(ctx, m.Lease/10) != nil {
			return errors.Join(waited, err)
		}
	}
}
