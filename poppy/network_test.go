package poppy_test

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestOnlyAllowedCompaniesAreContacted(t *testing.T) {
	withSessionFixture(t, poppytest.Options{Domain: "eu.shop.example"}, func(x *sessionFixture) {
		asked := x.bystander("tea.example")
		x.Company.Network().Handle("old.example", http.RedirectHandler("https://tea.example/.well-known/poppy.json", http.StatusFound))
		a := x.start(func(c *poppy.Config) { c.Companies = []string{" *.Shop.Example", "https://old.example/"} })
		a.signedIn()
		for _, domain := range []string{"tea.example", "shop.example", "eushop.example", "eu.shop.example:8443", "old.example"} {
			_, err := a.alice.Open(x.ctx, domain, nil)
			x.is(err, discovery.ErrNotAllowed)
		}
		if len(asked) > 0 {
			x.Error("a Company that is not allowed was contacted")
		}
	})
}

func TestVetHostIsAskedAboutEachHostOffTheCompanysDomain(t *testing.T) {
	withSessionFixture(t, poppytest.Options{APIURL: "https://cloud.example/v1", Issuer: poppytest.IssuerOptions{URL: "https://login.example"}}, func(x *sessionFixture) {
		var vetted, refused sync.Map
		s := x.start(func(c *poppy.Config) {
			c.Network.VetHost = func(_ context.Context, company, host string) error {
				vetted.Store(company+" "+host, true)
				if _, ok := refused.Load(host); ok {
					return errors.New("not on our list")
				}
				return nil
			}
		}).signedIn()
		for pair := range vetted.Range {
			if pair != "shop.example cloud.example" && pair != "shop.example login.example" {
				x.Errorf("asked about %s", pair)
			}
		}
		x.Company.ExpireTokens()
		for _, host := range []string{"login.example", "cloud.example"} {
			refused.Store(host, true)
			err := x.try(s, "/orders")
			x.is(err, poppy.ErrHostRefused, "not on our list")
			x.is(err, operations.ErrNotPerformed)
		}
		x.sent("*/token", 1)
		x.sent("/v1/orders", 2)
	})
}

// guarded turns the address check on. Whatever it lets through reaches the
// fixture's Company in memory, and is added to the list returned.
func (x *sessionFixture) guarded(edit func(*poppy.Config)) (*replica, *[]string) {
	var dialed []string
	var mu sync.Mutex
	return x.start(func(c *poppy.Config) {
		c.Network.InsecureAllowAnyAddress = false
		c.Network.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			mu.Lock()
			defer mu.Unlock()
			dialed = append(dialed, addr)
			return x.Company.DialContext(ctx, network, addr)
		}
	}, edit), &dialed
}

var onLoopback = poppytest.Options{Domain: "127.0.0.1", APIURL: "https://127.0.0.1/v1", NoIssuer: true}

func TestACompanyOnLoopbackIsNeverDialedUnlessItsRangeIsAllowedForIt(t *testing.T) {
	loopback := []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}
	withSessionFixture(t, onLoopback, func(x *sessionFixture) {
		for _, edit := range []func(*poppy.Config){
			func(*poppy.Config) {},
			func(c *poppy.Config) { c.Companies = []string{"127.0.0.1"} },
			func(c *poppy.Config) { c.Network.PrivateRanges = map[string][]netip.Prefix{"shop.example": loopback} },
			func(c *poppy.Config) {
				c.Network.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: "proxy.example:3128"})
			},
		} {
			a, dialed := x.guarded(edit)
			_, err := a.alice.Open(x.ctx, x.Company.Domain(), nil)
			x.is(err, poppy.ErrAddressRefused, "127.0.0.1")
			if len(*dialed) > 0 {
				x.Errorf("it dialed %q", *dialed)
			}
		}
		a, dialed := x.guarded(func(c *poppy.Config) {
			c.Network.PrivateRanges = map[string][]netip.Prefix{"https://127.0.0.1/": loopback}
		})
		agenttest.Get(x, a.open(nil), x.Company.APIURL("/products"))
		// Documents that are fetched side by side may each take a connection.
		synctest.Wait()
		if !slices.Equal(slices.Compact(*dialed), []string{"127.0.0.1:443"}) {
			x.Errorf("it dialed %q", *dialed)
		}
	})
}

func TestAnotherPortHasToBeAllowedOnPurpose(t *testing.T) {
	withSessionFixture(t, onLoopback, func(x *sessionFixture) {
		a, _ := x.guarded(func(*poppy.Config) {})
		_, err := a.Discover(x.ctx, "127.0.0.1:8443")
		x.is(err, discovery.ErrNotAllowed, "port")

		// Listed, it gets as far as the address check.
		a, dialed := x.guarded(func(c *poppy.Config) { c.Companies = []string{"127.0.0.1:8443"} })
		_, err = a.Discover(x.ctx, "127.0.0.1:8443")
		x.is(err, poppy.ErrAddressRefused)
		if len(*dialed) > 0 {
			x.Errorf("it dialed %q", *dialed)
		}
	})
	withSessionFixture(t, poppytest.Options{Domain: "shop.example:8443", APIURL: "https://api.shop.example/v1", Issuer: poppytest.IssuerOptions{URL: "https://login.example"}}, func(x *sessionFixture) {
		s := x.start().signedIn()
		_, _, err := agenttest.Do(x.ctx, s, http.MethodGet, "https://shop.example/", "")
		x.is(err, poppy.ErrNotListed)
	})
}

func TestAnUntrustedCertificateIsNotRetried(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		strangers := poppytest.StartNetwork(x, &poppytest.NetworkOptions{InMemory: true})
		a := x.start(func(c *poppy.Config) { c.Network.RootCAs = strangers.RootCAs() })
		x.takes(0, 0, func() {
			_, err := a.Discover(x.ctx, x.Company.Domain())
			x.is(err, discovery.ErrUndetermined, "certificate")
		})
	})
}

func TestDiscoveryClientFollowsTheAgentsRulesAndIsACopy(t *testing.T) {
	withSessionFixture(t, poppytest.Options{}, func(x *sessionFixture) {
		agent := x.start(func(c *poppy.Config) { c.Companies = []string{"shop.example"} }).Agent
		client := agent.DiscoveryClient()
		if report, err := client.Check(x.ctx, "shop.example"); err != nil || report.Failed() {
			x.Errorf("Check = %v, %v", report, err)
		}
		_, err := client.Check(x.ctx, "tea.example")
		x.is(err, discovery.ErrNotAllowed)

		client.MaxBytes = 1
		if _, err := agent.Discover(x.ctx, "shop.example"); err != nil {
			x.Errorf("a change to the copy reached the Agent: %v", err)
		}
	})
}
