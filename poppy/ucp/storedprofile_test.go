package ucp_test

import (
	"context"
	"net/http"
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

func TestProfile_StoredOneStandsIn(t *testing.T) {
	hangs := poppytest.Fault{Kind: poppytest.Delay, Duration: 24 * time.Hour}
	down := poppytest.Fault{Kind: poppytest.Unavailable}
	withdrawn := poppytest.Fault{Kind: poppytest.Replace, Handler: http.NotFoundHandler()}
	for name, c := range map[string]struct {
		idle   time.Duration
		faults []poppytest.Fault
		works  bool
	}{
		"for a while":        {time.Hour, []poppytest.Fault{hangs, down, hangs}, true},
		"past its time":      {3 * time.Hour, []poppytest.Fault{hangs, down}, false},
		"after a withdrawal": {time.Hour, []poppytest.Fault{withdrawn, down, hangs}, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := agenttest.Start(t, &poppytest.Options{InMemory: true, UCP: poppytest.UCPOptions{On: true}})
			connectInNewProcess := func() error {
				agent := f.Instance(func(c *poppy.Config) { c.Plugins = []poppy.Plugin{ucp.Plugin(nil)} })
				defer func() { _ = agent.Close(t.Context()) }()
				ctx, cancel := context.WithTimeout(t.Context(), 6*time.Second)
				defer cancel()
				_, err := ucp.Connect(ctx, agenttest.Open(t, agent.User("alice"), f.Company, nil), nil)
				return err
			}
			f.Must(connectInNewProcess())
			time.Sleep(c.idle)
			for i, fault := range c.faults {
				fault.Path = "/.well-known/ucp"
				f.Company.Inject(fault)
				if err := connectInNewProcess(); (err == nil) != c.works {
					t.Errorf("%s, process %d: %v", name, i, err)
				}
			}
		})
	}
}
