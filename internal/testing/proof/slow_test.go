package proof

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
)

// On fake time, work takes none: a journey lasts only as long as it waits. One
// that waited on a lock held for the slow Company would stop the test's clock.
func TestOneSlowCompanyNeverDelaysAnother(t *testing.T) {
	for _, name := range []string{
		"silent/discovery", "dripping/issuer", "dripping/device", "silent/refresh", "silent/description", "silent/api",
		"silent/approved", "silent/mcp-call", "retry-after/api", "retry-after/refresh",
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				// The two share a host, and so the connections to it.
				s := newStage(t, false, onProvider)
				if err := s.hostile.Misbehave(name, nil); err != nil {
					t.Fatal(err)
				}
				ctx, cancel := context.WithCancel(t.Context())
				var stuck sync.WaitGroup
				defer stuck.Wait()
				defer cancel()
				// Three Users are enough for a 429 to cool down the whole agent there.
				for i := range 3 {
					stuck.Go(func() {
						_, _ = (&journey{user: s.agent.User(fmt.Sprint("user ", i)), company: s.hostile}).take(ctx, expectationOf(t, name).steps())
					})
				}
				time.Sleep(3 * time.Second)
				if s.hostile.Strikes() == 0 {
					t.Fatal("no one is held up")
				}
				mustBePrompt(t, &journey{user: s.agent.User("user 0"), company: s.honest})
			})
		})
	}
}

func TestASlowCompanyCannotUseUpASharedConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStage(t, false, onProvider)
		user := s.agent.User("alice")
		slow := &journey{user: user, company: s.hostile}
		if step, err := slow.take(t.Context(), only("open", "sign-in", "description", "read")); err != nil {
			t.Fatalf("%s: %v", step, err)
		}
		if err := s.hostile.Misbehave("silent/api", nil); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		var stuck sync.WaitGroup
		defer stuck.Wait()
		defer cancel()
		const calls = 260 // The server allows 250 streams on a connection.
		for range calls {
			stuck.Go(func() { _, _ = slow.api.Call(ctx, "listOrders", nil, nil) })
		}
		synctest.Wait()
		if got := s.hostile.Strikes(); got != calls {
			t.Fatalf("%d calls are held up, want %d", got, calls)
		}
		mustBePrompt(t, &journey{user: user, company: s.honest})

		s.hostile.Behave()
		if _, err := slow.api.Call(ctx, "listOrders", nil, nil); err != nil {
			t.Errorf("once the Company behaves: %v", err)
		}
	})
}

// mustBePrompt takes a journey whose only wait is that for the device's first poll.
func mustBePrompt(t *testing.T, j *journey) {
	t.Helper()
	began := time.Now()
	if step, err := j.take(t.Context(), only("open", "sign-in", "description", "read", "buy", "mcp", "sign-out")); err != nil {
		t.Fatalf("at the honest Company, %s: %v", step, err)
	}
	if took := time.Since(began); took > 1500*time.Millisecond {
		t.Errorf("the journey at the honest Company took %v", took)
	}
	if j.company.TimesPerformed("purchase") != 2 || len(j.company.RequestsTo("POST", "*/token")) < 2 {
		t.Errorf("the journey did not refresh and buy: %+v", j.company.Stats())
	}
}

func TestAUserWhoIsSlowToAnswerDoesNotTimeOutAnMCPCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStage(t, false, asItIs)
		client, err := mcpclient.Connect(t.Context(), agenttest.Open(t, s.agent.User("alice"), s.honest, nil), &mcpclient.Options{
			ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
				time.Sleep(25 * time.Minute) // over ten times Limits.ResponseTimeout
				return &mcp.ElicitResult{Action: "decline"}, nil
			},
		})
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = client.Close() }()
		began := time.Now()
		if _, err := client.CallTool(t.Context(), &mcp.CallToolParams{Name: "askGiftNote"}); err != nil || time.Since(began) < 25*time.Minute {
			t.Errorf("after %v: %v", time.Since(began), err)
		}
	})
}
