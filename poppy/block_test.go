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
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/poppy/web"
)

// block blocks a domain from an instance of its own, and returns a check that the
// Company has been sent nothing since.
func (x *sessionFixture) block(domain string) (wantNothingSent func()) {
	x.Helper()
	x.Must(x.start().Block(x.ctx, domain))
	before := len(x.Company.Requests())
	return func() {
		x.Helper()
		for _, r := range x.Company.Requests()[before:] {
			x.Errorf("sent after Block: %v", r)
		}
	}
}

func (x *sessionFixture) blocked(err error) {
	x.Helper()
	x.is(err, poppy.ErrBlocked)
	if p := poppy.Explain(err); p.Code != "blocked" || p.Company == "" {
		x.Errorf("%v is explained as %+v", err, p)
	}
}

func TestBlock_EveryInstanceAndPath(t *testing.T) {
	overBothProtocols(t, func(x *sessionFixture) {
		a := x.start()
		s := a.signedIn()
		set := tools.New(s, nil)
		defer func() { _ = set.Close() }()
		wantNothingSent := x.block(" https://WWW.Shop.Example/cart ")

		_, err := x.addToCart(s)
		x.blocked(err)
		x.is(err, operations.ErrNotPerformed)
		x.blocked(s.SignIn(x.ctx, agenttest.Flow(poppytest.Account{}), x.scopes("orders:write")))
		if text := set.Call(x.ctx, "poppy_read_page", []byte(`{"url":"https://shop.example/"}`)).Text; !strings.Contains(text, "stopped using that company") {
			x.Errorf("the model is told %q", text)
		}
		time.Sleep(2 * time.Hour) // A refresh and a review are due.
		x.blocked(x.try(s, "/orders"))
		for _, instance := range []*replica{a, x.start()} {
			_, err = instance.Discover(x.ctx, "shop.example")
			x.blocked(err)
			_, err = instance.alice.Open(x.ctx, "shop.example", nil)
			x.blocked(err)
			_, err = instance.DiscoveryClient().Discover(x.ctx, "shop.example")
			x.blocked(err)
		}
		wantNothingSent()

		if blocks := agenttest.All(x, a.Blocked(x.ctx)); len(blocks) != 1 || blocks[0].Domain != "www.shop.example" {
			x.Errorf("listed %v", blocks)
		}
		x.Must(x.start().Unblock(x.ctx, "SHOP.example"))
		x.get(s, "/orders")
	})
}

func TestBlock_OtherDomainsAndOtherCompanies(t *testing.T) {
	withSessionFixture(t, poppytest.Options{APIURL: "https://platform.example/shop"}, func(x *sessionFixture) {
		tea := poppytest.Start(x, &poppytest.Options{Domain: "tea.example", APIURL: "https://platform.example/tea", Network: x.Company.Network()})
		old := poppytest.Start(x, &poppytest.Options{Domain: "old.example", Network: x.Company.Network()})
		old.Inject(poppytest.Fault{Kind: poppytest.Redirect, Path: "*", Times: poppytest.Always, Location: "https://shop.example/.well-known/poppy.json"})
		a := x.start()
		s, other := a.open(nil), agenttest.Open(x, a.alice, tea, nil)
		x.Must(x.try(s, "/products"))
		wantNothingSent := x.block("old.example")
		x.blocked(x.try(s, "/products"))
		agenttest.Get(x, other, tea.APIURL("/products"))
		wantNothingSent()

		x.Must(a.Unblock(x.ctx, "shop.example"))
		wantNothingSent = x.block("shop.example")
		_, err := x.start().alice.Open(x.ctx, "old.example", nil)
		x.blocked(err)
		wantNothingSent()
	})
}

func TestBlock_CutsOffWhatIsOpen(t *testing.T) {
	overBothProtocols(t, func(x *sessionFixture) {
		x.Company.Handle("GET /drip", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}))
		s := x.start().open(nil)
		resp, err := s.Client().Get(x.Company.WebsiteURL("/drip"))
		x.Must(err)
		defer resp.Body.Close()
		chat, err := conversation.New(s, nil)
		x.Must(err)
		c, err := chat.Start(x.ctx, conversation.FromUser("Hello"))
		x.Must(err)
		ended := make(chan error, 2)
		go func() {
			_, err := io.ReadAll(resp.Body)
			ended <- err
		}()
		go func() {
			var last error
			for _, last = range c.Events(x.ctx) {
			}
			ended <- last
		}()
		time.Sleep(11 * time.Second)
		defer x.block("shop.example")()
		if len(ended) != 2 {
			x.Errorf("%d of 2 had ended when Block returned", len(ended))
		}
		x.is(<-ended, poppy.ErrBlocked)
		x.is(<-ended, poppy.ErrBlocked)
	})
}

func TestBlock_HostedSignIn(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		var results []error
		a := x.start(hostedByHeader, func(c *poppy.Config) {
			c.HostedSignIn.Done = func(_ http.ResponseWriter, _ *http.Request, r poppy.SignInResult) { results = append(results, r.Err) }
		})
		link := x.link(a.open(nil))
		callback := a.consent(link, poppytest.Person{})
		wantNothingSent := x.block("shop.example")
		a.visit(callback, "alice", http.StatusOK)
		a.visit(link, "alice", http.StatusOK)
		x.blocked(results[0])
		x.blocked(results[1])
		wantNothingSent()
		x.Must(x.start(hostedByHeader).Unblock(x.ctx, "shop.example"))
		a.visit(a.consent(link, poppytest.Person{}), "alice", http.StatusOK)
		x.Must(results[2])
	})
}

// An exposedBrowser keeps the transport that a real browser's proxy would be given.
type exposedBrowser struct {
	web.Browser
	transport http.RoundTripper
}

func (b *exposedBrowser) Start(ctx context.Context, config web.BrowserConfig) error {
	b.transport = config.Transport
	return b.Browser.Start(ctx, config)
}

func TestBlock_PagesOwnRequests(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		browser := &exposedBrowser{Browser: web.NewHTTPBrowser()}
		visit, err := web.Browse(x.ctx, x.start().open(nil), &web.BrowseOptions{Browser: browser})
		x.Must(err)
		defer func() { _ = visit.Close() }()
		_, err = visit.Open(x.ctx, "/")
		x.Must(err)
		defer x.block("shop.example")()
		for _, url := range []string{x.Company.WebsiteURL("/"), x.Company.APIURL("/products")} {
			_, err := (&http.Client{Transport: browser.transport}).Get(url)
			x.is(err, poppy.ErrBlocked)
		}
	})
}

func TestBlock_StillRevokes(t *testing.T) {
	for name, leave := range map[string]func(*sessionFixture, *poppy.Session) error{
		"SignOut": func(x *sessionFixture, s *poppy.Session) error { return s.SignOut(x.ctx) },
		"Disconnect": func(x *sessionFixture, _ *poppy.Session) error {
			return x.start().alice.Disconnect(x.ctx, "shop.example")
		},
		"Forget": func(x *sessionFixture, _ *poppy.Session) error { return x.start().alice.Forget(x.ctx, nil) },
	} {
		t.Run(name, func(t *testing.T) {
			withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
				s := x.start().signedIn()
				x.block("shop.example")
				x.Must(leave(x, s))
				if grants := x.Company.Grants(); len(grants) != 0 {
					x.Errorf("grants: %+v", grants)
				}
			})
		})
	}
}

func TestBlock_StoreOutage(t *testing.T) {
	for name, outage := range map[string]func(storeCall) error{"fails": failEveryCall, "hangs": hangEveryCall} {
		t.Run(name, func(t *testing.T) {
			withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
				tea := poppytest.Start(x, &poppytest.Options{Domain: "tea.example", Network: x.Company.Network()})
				a, restarted := x.start(), x.start()
				s := a.open(nil)
				defer x.block("shop.example")()
				x.blocked(x.try(s, "/products"))
				a.store.intercept(outage)
				restarted.store.intercept(outage)
				for range 5 {
					time.Sleep(3 * time.Second)
					x.takes(0, time.Second, func() { x.blocked(x.try(s, "/products")) })
					_, err := a.Discover(x.ctx, tea.Domain())
					x.Must(err)
				}
				_, err := restarted.Discover(x.ctx, "shop.example")
				x.is(err, poppy.ErrStoreUnavailable)
			})
		})
	}
}

func TestBlock_StoreCalls(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s := a.open(nil)
		var reads atomic.Int32
		a.store.intercept(func(c storeCall) error {
			if c.key == "shared/blocked" {
				reads.Add(1)
			}
			return nil
		})
		for range 100 {
			x.get(s, "/products")
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(time.Hour)
		if n := reads.Load(); n != 4 {
			x.Errorf("%d reads in ten busy seconds and an idle hour, want 4", n)
		}
	})
}

func TestBlock_RefreshInFlightIsKept(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		a := x.start()
		s := a.signedIn()
		x.Company.ExpireTokens()
		x.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, Path: "*/token", Duration: 8 * time.Second})
		reading := x.aside(func() error { return x.try(s, "/orders") })
		time.Sleep(time.Second)
		x.block("shop.example")
		x.blocked(reading())
		x.Must(a.Unblock(x.ctx, "shop.example"))
		before := len(x.Company.Requests())
		x.get(s, "/orders")
		if n := len(x.Company.Requests()) - before; n != 1 {
			x.Errorf("%d requests, so the new token was not kept", n)
		}
	})
}

func TestBlock_Approvals(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		waiting, sent := k.terms(k.buy("one")), k.terms(k.buy("two"))
		k.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, OnlyApproved: true, Duration: 20 * time.Second})
		done := make(chan error)
		go func() { done <- k.approve(sent.ID) }()
		time.Sleep(time.Second)
		operator := k.instance(t).agent
		k.must(operator.Block(t.Context(), "shop.example"))

		err := k.approve(waiting.ID)
		if p := poppy.Explain(err); !errors.Is(err, poppy.ErrBlocked) || p.Code != "blocked" || p.Outcome != operations.NotPerformed {
			t.Errorf("%v is explained as %+v", err, p)
		}
		k.wantEntry(waiting.ID, operations.Pending, "")
		k.must(<-done)
		k.wantBought(1, 1)

		k.must(operator.Unblock(t.Context(), "shop.example"))
		k.must(k.approve(waiting.ID))
		k.wantBought(2, 2)
	})
}

func TestRetryAfter_SharedWait(t *testing.T) {
	for setting, want := range map[time.Duration]time.Duration{0: time.Minute, 10 * time.Minute: 10 * time.Minute, -1: 0} {
		withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
			a := x.start(func(c *poppy.Config) { c.Limits.SharedWait = setting })
			open := func(user string) *poppy.Session { return agenttest.Open(x, a.User(user), x.Company, nil) }
			for _, user := range []string{"ann", "ben", "cy"} {
				x.Company.Inject(poppytest.Fault{Kind: poppytest.RateLimit, Duration: time.Hour})
				x.limited(x.try(open(user), "/cart"), time.Hour, time.Hour)
			}
			if want > 0 {
				x.limited(x.try(open("dee"), "/cart"), want-time.Second, want)
			}
			time.Sleep(want)
			x.get(open("dee"), "/cart")
			x.limited(x.try(open("ann"), "/cart"), time.Hour-want-time.Second, time.Hour-want)
		})
	}
}
