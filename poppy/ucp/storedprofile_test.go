package ucp_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/ucp"
)

func TestProfile_Stored(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := agenttest.Start(t, &poppytest.Options{InMemory: true, UCP: poppytest.UCPOptions{On: true}})
		var s *poppy.Session
		for i, step := range []struct {
			idle    time.Duration
			fetches int
		}{{0, 1}, {59 * time.Second, 1}, {time.Hour, 2}} {
			time.Sleep(step.idle)
			agent := f.Instance(func(c *poppy.Config) { c.Plugins = []poppy.Plugin{ucp.Plugin(nil)} })
			s = agenttest.Open(t, agent.User("alice"), f.Company, nil)
			ok(ucp.Connect(t.Context(), s, nil))(t)
			if got := len(f.Company.RequestsTo("GET", "/.well-known/ucp")); got != step.fetches {
				t.Errorf("after process %d, the profile has been fetched %d times", i, got)
			}
		}

		time.Sleep(time.Hour)
		f.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, Path: "/.well-known/ucp", Duration: time.Hour})
		ctx, cancel := context.WithTimeout(t.Context(), 6*time.Second)
		defer cancel()
		ok(ucp.Connect(ctx, s, nil))(t)
	})
}
