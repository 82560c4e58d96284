package poppy_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// The Company fails each of these tests if it sees a jti twice.

func TestAReadSurvivesLostAnswersAndNoJTIComesTwice(t *testing.T) {
	overBothProtocols(t, func(x *sessionFixture) {
		s := x.start().signedIn()
		for _, kind := range []poppytest.FaultKind{poppytest.LoseAnswer, poppytest.HangUp, poppytest.Unavailable} {
			x.Company.Inject(poppytest.Fault{Kind: kind, Times: 3})
			x.get(s, "/orders")
		}
		x.sent("/v1/orders", 1+3*4)
	})
}

func TestAWriteWhoseAnswerIsLostIsSentOnceAndIsUnknown(t *testing.T) {
	overBothProtocols(t, func(x *sessionFixture) {
		s := x.start().signedIn()
		for i, header := range []http.Header{{}, {"Idempotency-Key": {"k1"}}, {"X-Idempotency-Key": {"k2"}}} {
			x.get(s, "/orders") // net/http resends only on a connection that it has used.
			x.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer})
			req, _ := http.NewRequestWithContext(x.ctx, http.MethodPost, x.Company.APIURL("/cart/items"), strings.NewReader(`{"sku":"kettle-steel"}`))
			req.Header = header
			_, err := s.Client().Do(req)
			x.is(err, operations.ErrOutcomeUnknown, "may have been acted on")
			if errors.Is(err, operations.ErrNotPerformed) {
				x.Errorf("it is also not performed: %v", err)
			}
			x.sent("/v1/cart/items", i+1)
		}
	})
}

func TestAWriteIsNotRepeatedAfterAServerError(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		s := x.start().open(nil)
		for i, want := range []int{500, 502, 503, 504} {
			x.answer("", 1, want, "{}")
			if status, err := x.addToCart(s); status != want || err != nil {
				x.Errorf("got %d, %v, want the %d", status, err, want)
			}
			x.sent("/v1/cart/items", i+1)
		}
	})
}

func TestAWriteThatNeverLeftIsRetriedOrNotPerformed(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		var failures atomic.Int64
		s := x.start(func(c *poppy.Config) {
			c.Network.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
				if failures.Add(-1) >= 0 {
					return nil, errors.New("no route to host")
				}
				return x.Company.DialContext(ctx, network, addr)
			}
		}).open(nil)
		x.get(s, "/cart")
		time.Sleep(2 * time.Minute) // The idle connection closes.
		failures.Store(4 + 2)
		_, err := x.addToCart(s)
		x.is(err, operations.ErrNotPerformed, "no route to host")
		if status, err := x.addToCart(s); status != http.StatusOK || err != nil {
			x.Errorf("got %d, %v", status, err)
		}
		x.sent("/v1/cart/items", 1)
	})
}

func TestAWriteWhoseCallerLeavesIsUnknown(t *testing.T) {
	overBothProtocols(t, func(x *sessionFixture) {
		s := x.start().open(nil)
		x.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, Duration: time.Minute})
		ctx, cancel := context.WithTimeout(x.ctx, time.Second)
		defer cancel()
		_, _, err := agenttest.Do(ctx, s, http.MethodPost, x.Company.APIURL("/cart/items"), "{}")
		x.is(err, operations.ErrOutcomeUnknown)
		x.is(err, context.DeadlineExceeded)
	})
}

func TestAWriteKeepsItsOutcomeUnderTheClientsTimeout(t *testing.T) {
	overBothProtocols(t, func(x *sessionFixture) {
		var unreachable atomic.Bool
		s := x.start(func(c *poppy.Config) {
			c.Network.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
				if unreachable.Load() {
					time.Sleep(2 * time.Second)
				}
				return x.Company.DialContext(ctx, network, addr)
			}
		}).open(nil)
		client := s.Client()
		client.Timeout = time.Second
		timesOut := func(want error) {
			start := time.Now()
			_, err := client.Post(x.Company.APIURL("/cart/items"), "application/json", strings.NewReader("{}"))
			x.is(err, want)
			x.is(err, context.DeadlineExceeded)
			if took := time.Since(start); !os.IsTimeout(err) || took > client.Timeout || took < client.Timeout*9/10 {
				x.Errorf("after %v: %v", took, err)
			}
		}
		x.get(s, "/cart")
		x.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, Duration: time.Minute})
		timesOut(operations.ErrOutcomeUnknown)

		time.Sleep(2 * time.Minute) // The idle connection closes.
		unreachable.Store(true)
		timesOut(operations.ErrNotPerformed)
		time.Sleep(2 * time.Second) // for the dial
	})
}

func TestAWriteByGETKeepsItsOutcomeUnderTheClientsTimeout(t *testing.T) {
	overBothProtocols(t, func(x *sessionFixture) {
		s := x.start().open(nil)
		x.get(s, "/cart")
		client := s.ClientFor(&poppy.ClientOptions{Effect: poppy.EffectWrite})
		client.Timeout = time.Second
		x.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, Duration: time.Minute})
		_, err := client.Get(x.Company.APIURL("/cart"))
		x.is(err, operations.ErrOutcomeUnknown)
	})
}

func TestWhenRetriesRunOutTheLastResponseIsKept(t *testing.T) {
	for retries, attempts := range map[int]int{0: 4, -1: 1, 1: 2} {
		withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
			s := x.start(func(c *poppy.Config) { c.Limits.Retries = retries }).open(nil)
			x.answer("", poppytest.Always, http.StatusBadGateway, `{"down":true}`)
			status, body, err := agenttest.Do(x.ctx, s, http.MethodGet, x.Company.APIURL("/cart"), "")
			if status != http.StatusBadGateway || body != `{"down":true}` || err != nil {
				x.Errorf("got %d, %q, %v", status, body, err)
			}
			x.sent("/v1/cart", attempts)
		})
	}
}

func TestRetriesAreSpreadOutAtRandom(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		s, took := x.start().open(nil), map[time.Duration]bool{}
		for range 5 {
			x.answer("", 3, http.StatusInternalServerError, "{}")
			start := time.Now()
			x.takes(350*time.Millisecond, 700*time.Millisecond, func() { x.get(s, "/cart") })
			took[time.Since(start)] = true
		}
		if len(took) < 2 {
			x.Errorf("every call took %v", took)
		}
	})
}

func TestA503IsWaitedOutOnlyIfItsWaitIsShort(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		s := x.start().open(nil)
		x.answer("", 1, http.StatusServiceUnavailable, "{}", "Retry-After", time.Now().Add(20*time.Second).Format(time.ANSIC))
		x.takes(20*time.Second, 21*time.Second, func() { x.get(s, "/cart") })
		for _, wait := range []string{"86400", "99999999999999999999"} {
			x.answer("", 1, http.StatusServiceUnavailable, "{}", "Retry-After", wait)
			x.takes(0, 0, func() { x.says(x.try(s, "/cart"), "Service Unavailable") })
		}
	})
}

func TestACallThatGivesUpLeavesThePoolAlone(t *testing.T) {
	overBothProtocols(t, func(x *sessionFixture) {
		var dials atomic.Int64
		s := x.start(func(c *poppy.Config) {
			c.Network.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
				dials.Add(1)
				return x.Company.DialContext(ctx, network, addr)
			}
		}).open(nil)
		x.get(s, "/cart")
		before := dials.Load()
		x.answer("", 4, http.StatusBadGateway, "{}")
		x.says(x.try(s, "/cart"), "Bad Gateway")
		s.Client().CloseIdleConnections()
		x.get(s, "/cart")
		if more := dials.Load() - before; more > 0 {
			x.Errorf("%d more connections were opened", more)
		}
	})
}

func TestARefusedWriteIsResentWithItsWholeBody(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		const body = `{"sku":"kettle-steel"}`
		s := x.start().signedIn()
		x.Company.ExpireTokens()
		x.Company.EndSessions()
		resp, err := s.Client().Post(x.Company.APIURL("/cart/items"), "application/json", io.MultiReader(strings.NewReader(body)))
		x.Must(err)
		defer resp.Body.Close()
		x.sent("/v1/cart/items", 3)
		if last := x.last("/v1/cart/items"); resp.StatusCode != http.StatusOK || string(last.Body) != body {
			x.Errorf("got %d for the body %q", resp.StatusCode, last.Body)
		}
	})
}
