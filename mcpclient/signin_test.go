package mcpclient_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// prompting reopens the Session with a sign-in callback, and counts its calls.
func (w *fixture) prompting(flow signin.Flow) (prompts *int) {
	prompts = new(int)
	w.open(&poppy.SessionOptions{OnSignIn: func(context.Context, *poppy.SignInRequest) (signin.Flow, error) {
		*prompts++
		return flow, nil
	}})
	return prompts
}

func TestTheServerGetsItsOwnTokenAsBearerOrDPoP(t *testing.T) {
	for mode, scheme := range map[poppytest.DPoPMode]string{poppytest.DPoPOff: "Bearer ", poppytest.DPoPOffered: "DPoP ", poppytest.DPoPNonces: "DPoP "} {
		synctest.Test(t, func(t *testing.T) {
			w := newFixture(t, &poppytest.Options{InMemory: true, Issuer: poppytest.IssuerOptions{DPoP: mode}})
			w.signIn()
			w.call(w.connect(nil), "listOrders", nil)
			agenttest.Get(t, w.s, w.Company.APIURL("/orders"))
			requests := w.Company.Requests()
			own, usual := w.sent("tools/call")[0].Header.Get("Authorization"), requests[len(requests)-1].Header.Get("Authorization")
			if !strings.HasPrefix(own, scheme) || !strings.HasPrefix(usual, scheme) || own == usual {
				t.Errorf("the server got %q, and the API %q", own, usual)
			}
		})
	}
}

func TestACallThatNeedsTheAccountSaysSoAndTheClientGoesOn(t *testing.T) {
	atEachServer(t, func(w *fixture) {
		c := w.connect(nil)
		_, err := w.try(c, "listOrders", nil)
		needed, ok := errors.AsType[*poppy.SignInRequiredError](err)
		if !ok || !slices.Equal(needed.Request.Scopes, []string{"orders:read"}) || outcomeOf(err) != operations.NotPerformed {
			w.Fatalf("signed out: %v", err)
		}
		w.call(c, "getCart", nil)
		if len(w.sent("server/discover")) != 1 || len(w.sent("initialize")) > 1 {
			w.Error("the refusal cost the connection")
		}
		if err := w.user.SignIn(w.Context(), needed.Request.ID, agenttest.Flow(poppytest.Alice)); err != nil {
			w.Fatal(err)
		}
		w.call(c, "listOrders", nil)
		_, err = w.try(c, "cancelOrder", order)
		if more, ok := errors.AsType[*poppy.SignInRequiredError](err); !ok || !slices.Contains(more.Request.Scopes, "orders:write") {
			w.Errorf("with too few scopes: %v", err)
		}
	})
}

func TestASignInDuringACallReachesAToolThatTheOldSessionLacks(t *testing.T) {
	atEachServer(t, func(w *fixture) {
		prompts := w.prompting(agenttest.Flow(poppytest.Alice))
		if profile := w.call(w.connect(nil), "getProfile", nil); !strings.Contains(profile, "alice") || *prompts != 1 {
			w.Errorf("got %s after %d prompts", profile, *prompts)
		}
	})
}

func TestAServerThatDemandsSignInAtConnectAsksOnce(t *testing.T) {
	for _, stateless := range []bool{false, true} {
		withFixture(t, poppytest.MCPOptions{RequireSignIn: true, Stateless: stateless}, func(w *fixture) {
			prompts := w.prompting(nil)
			_, err := mcpclient.Connect(w.Context(), w.s, nil)
			if _, ok := errors.AsType[*poppy.SignInRequiredError](err); !ok || *prompts != 1 || len(w.sent(http.MethodPost)) != 1 {
				w.Errorf("after %d prompts and %d requests: %v", *prompts, len(w.sent(http.MethodPost)), err)
			}

			prompts = w.prompting(agenttest.Flow(poppytest.Alice))
			c := w.connect(nil)
			w.call(c, "listOrders", nil)
			if err := w.s.SignOut(w.Context()); err != nil {
				w.Fatal(err)
			}
			synctest.Wait()
			before := len(w.sent(http.MethodDelete))
			_ = c.Close()
			if *prompts != 1 || len(w.sent(http.MethodDelete)) != before {
				w.Errorf("%d prompts, or a DELETE that could only be refused", *prompts)
			}
		})
	}
}

func TestARateLimitAtConnectIsNotDoubled(t *testing.T) {
	for _, kind := range []poppytest.FaultKind{poppytest.RateLimit, poppytest.Unavailable} {
		withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
			w.Company.Inject(poppytest.Fault{Kind: kind, Duration: time.Hour, Times: poppytest.Always})
			_, err := mcpclient.Connect(w.Context(), w.s, nil)
			var wait time.Duration
			if limit, ok := errors.AsType[*session.RateLimitError](err); ok {
				wait = limit.RetryAfter
			} else if status, ok := errors.AsType[*poppy.StatusError](err); ok {
				wait = status.RetryAfter
			}
			if wait != time.Hour || len(w.sent(http.MethodPost)) != 1 {
				w.Errorf("%s, after %d requests: %v", kind, len(w.sent(http.MethodPost)), err)
			}
		})
	}
}

func TestTheToolListFollowsTheSignInDespiteCaching(t *testing.T) {
	for _, stateless := range []bool{false, true} {
		withFixture(t, poppytest.MCPOptions{Stateless: stateless, CacheFor: time.Hour}, func(w *fixture) {
			c := w.connect(nil)
			listed := func() bool { return slices.Contains(w.toolNames(c), "getProfile") }
			before := listed()
			listed()
			if stateless && len(w.sent("tools/list")) != 2 {
				w.Error("the list was not cached")
			}
			w.signIn()
			during := listed()
			if err := w.s.SignOut(w.Context()); err != nil {
				w.Fatal(err)
			}
			if after := listed(); before || !during || after {
				w.Errorf("listed before, during and after the sign-in: %v, %v, %v", before, during, after)
			}
		})
	}
}

func TestWhatWasReadSignedInIsNotCachedPastTheSignOut(t *testing.T) {
	withFixture(t, poppytest.MCPOptions{Stateless: true, CacheFor: time.Hour}, func(w *fixture) {
		w.prompting(agenttest.Flow(poppytest.Alice))
		c := w.connect(nil)
		w.Company.Reconfigure(func(o *poppytest.Options) { o.MCP.RequireSignIn = true })
		if _, err := c.ReadResource(w.Context(), &mcp.ReadResourceParams{URI: policy}); err != nil {
			w.Fatal(err)
		}
		if err := w.s.SignOut(w.Context()); err != nil {
			w.Fatal(err)
		}
		if _, err := c.ReadResource(w.Context(), &mcp.ReadResourceParams{URI: policy}); err == nil {
			w.Error("the resource was still readable")
		}
	})
}

func TestReconnectingSparesTheCallsInFlight(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"the MCP session expires": func(w *fixture) { w.Company.ExpireMCPSessions() },
		"the Session is replaced": func(w *fixture) { w.Company.EndSessions(); agenttest.Get(w.T, w.s, w.Company.APIURL("/cart")) },
		"the User signs in":       (*fixture).signIn,
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
				release := w.blocking()
				c := w.connect(nil)
				done := w.begin(w.Context(), c, "wait")
				change(w)
				var calls sync.WaitGroup
				for range 20 {
					calls.Go(func() {
						if _, err := w.try(c, "getCart", nil); err != nil {
							w.Error(err)
						}
					})
				}
				calls.Wait()
				close(release)
				if err := <-done; err != nil {
					w.Errorf("the call in flight: %v", err)
				}
				synctest.Wait()
				if len(w.sent("initialize")) != 2 || len(w.sent("server/discover")) != 1 || w.Company.MCPSessions() != 1 {
					w.Errorf("%d handshakes left %d MCP sessions", len(w.sent("initialize")), w.Company.MCPSessions())
				}
			})
		})
	}
}

func TestBackgroundRequestsCarryNothingOfConnectsContext(t *testing.T) {
	type key struct{}
	var mu sync.Mutex
	carried := map[string]bool{}
	withFixture(t, poppytest.MCPOptions{}, func(w *fixture) {
		ctx, cancel := context.WithCancel(context.WithValue(w.Context(), key{}, "one request's"))
		c, err := mcpclient.Connect(ctx, w.s, listening)
		cancel()
		if err != nil {
			w.Fatal(err)
		}
		clear(carried)
		w.call(c, "getCart", nil)
		_ = c.Close()
		if was, sent := carried[http.MethodDelete]; was || !sent || carried[http.MethodPost] {
			w.Errorf("carried: %v", carried)
		}
		for _, method := range []string{http.MethodGet, http.MethodDelete} {
			if sent := w.sent(method); len(sent) != 1 || sent[0].Caller == nil {
				w.Errorf("the %s was not made in the Session", method)
			}
		}
	}, func(c *poppy.Config) {
		c.OnExchange = func(ctx context.Context, e poppy.Exchange) {
			mu.Lock()
			defer mu.Unlock()
			carried[e.Method] = ctx.Value(key{}) != nil
		}
	})
}
