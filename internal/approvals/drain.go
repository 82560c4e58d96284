package approvals

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/poppygo/poppy-go/internal/pause"
)

// A sendCount counts the approvals that this instance is sending.
type sendCount struct {
	mu   sync.Mutex
	n    int
	none chan struct{} // closed when n returns to zero
}

func (c *sendCount) begin() (end func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.n == 0 {
		c.none = make(chan struct{})
	}
	c.n++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.n--
		if c.n == 0 {
			close(c.none)
		}
	}
}

func (c *sendCount) wait(ctx context.Context) error {
	c.mu.Lock()
	busy, none := c.n > 0, c.none
	c.mu.Unlock()
	if !busy {
		return nil
	}
	select {
	case <-none:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("an approval is still being sent: %w", ctx.Err())
	}
}

// Drain waits for the approvals that are being sent, and saves the outcomes that
// the store has not taken. It leaves no timer. An outcome that is lost stays
// unknown in the ledger, which is true, so the store gets only two leases' time.
func (d *Desk) Drain(ctx context.Context) error {
	waited := d.sending.wait(ctx)
	d.unsaved.stop()
	ctx, cancel := context.WithTimeout(ctx, 2*d.Lease)
	defer cancel()
	for {
		err := d.unsaved.saveAll(ctx)
		if err == nil || pause.For(ctx, d.Lease/10) != nil {
			return errors.Join(waited, err)
		}
	}
}
