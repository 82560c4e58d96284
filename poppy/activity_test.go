package poppy_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
)

var activeUsers = []string{"alice", "bob", "carol", "dave", "erin"}

// withUnsavedActivity gives each of activeUsers one exchange, on an Agent that the test has to close.
func (d storeFixture) withUnsavedActivity() (*poppy.Agent, *swapHook) {
	hooked := &swapHook{Store: d.Store}
	config := agenttest.Config(d.Company)
	config.Store = hooked
	config.SealingKeys = []poppy.SealingKey{d.key}
	config.RecentActivity = 5
	agent, err := poppy.New(config)
	d.check(err)
	d.Company.AddAgent(config.ClientID, agent.Handler())
	for _, name := range activeUsers {
		d.check(d.send(d.open(agent.User(name)), http.MethodGet, "/products", ""))
	}
	return agent, hooked
}

func (d storeFixture) wantOneExchangeEach() {
	d.Helper()
	reader := d.agent()
	for _, name := range activeUsers {
		if kept := agenttest.All(d, reader.User(name).Activity(d.Context())); len(kept) != 1 {
			d.Errorf("%s has %d exchanges", name, len(kept))
		}
	}
}

func TestActivity_FailedStoreCalls(t *testing.T) {
	for name, c := range map[string]struct {
		failures  int64
		committed bool
		wait      time.Duration
	}{
		"one":           {1, false, time.Minute},
		"a lost answer": {1, true, time.Minute},
		"an outage":     {30, false, time.Minute},
		"one in Close":  {1, false, 0},
	} {
		t.Run(name, func(t *testing.T) {
			withStoreFixture(t, func(d storeFixture) {
				agent, hooked := d.withUnsavedActivity()
				var writes atomic.Int64
				hooked.set(func(_ string, swap func() error) error {
					if writes.Add(1) > c.failures {
						return swap()
					}
					if c.committed {
						_ = swap()
					}
					return errors.New("down")
				})
				if c.wait > 0 {
					time.Sleep(c.wait)
					d.wantOneExchangeEach()
				}
				d.check(agent.Close(d.Context()))
				d.wantOneExchangeEach()
			})
		})
	}
}

func TestActivity_CancelledExport(t *testing.T) {
	withStoreFixture(t, func(d storeFixture) {
		agent, hooked := d.withUnsavedActivity()
		ctx, cancel := context.WithCancel(d.Context())
		hooked.set(func(_ string, swap func() error) error {
			cancel()
			return swap()
		})
		if err := agent.User("alice").Export(ctx, io.Discard); !errors.Is(err, context.Canceled) {
			d.Errorf("got %v", err)
		}
		time.Sleep(time.Minute)
		d.wantOneExchangeEach()
		d.check(agent.Close(d.Context()))
	})
}

func TestActivity_ExportWaitsForNoOneElse(t *testing.T) {
	withStoreFixture(t, func(d storeFixture) {
		agent, hooked := d.withUnsavedActivity()
		hooked.set(func(_ string, swap func() error) error {
			time.Sleep(time.Second)
			return swap()
		})
		time.Sleep(1500 * time.Millisecond) // The batch is under way.
		start := time.Now()
		var export strings.Builder
		d.check(agent.User("alice").Export(d.Context(), &export))
		if took := time.Since(start); took > 3*time.Second || strings.Count(export.String(), "/products") != 1 {
			d.Errorf("after %v: %s", took, export.String())
		}
		time.Sleep(time.Minute)
		d.wantOneExchangeEach()
		d.check(agent.Close(d.Context()))
	})
}

func TestActivity_CloseLeavesNoTimer(t *testing.T) {
	for _, wait := range []time.Duration{0, 1050 * time.Millisecond, time.Minute} {
		withStoreFixture(t, func(d storeFixture) {
			agent, hooked := d.withUnsavedActivity()
			var writes atomic.Int64
			hooked.set(func(string, func() error) error {
				writes.Add(1)
				return errors.New("down")
			})
			time.Sleep(wait)
			if err := agent.Close(d.Context()); !errors.Is(err, poppy.ErrStoreUnavailable) {
				d.Errorf("got %v", err)
			}
			before := writes.Load()
			time.Sleep(time.Hour)
			if late := writes.Load() - before; late > 0 {
				d.Errorf("%d writes after Close", late)
			}
		})
	}
}
