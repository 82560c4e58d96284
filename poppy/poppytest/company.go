package poppytest

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/x509"
	"maps"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A Company is a running test Company.
type Company struct {
	network     *Network
	ownsNetwork bool
	tag         string // in each token and ID that this Company makes, so that it knows its own without storing them
	offerings   []*offering

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	workers sync.WaitGroup

	opts    atomic.Pointer[Options]
	routing atomic.Pointer[routing]
	// publishing keeps an older routing from replacing a newer one.
	publishing sync.Mutex
	// changed is set once the documents may differ from those that an agent
	// holds. Acting on the old ones is then refused, but is no violation.
	changed atomic.Bool
	// misbehaving is the misbehaviour that is on, if any.
	misbehaving atomic.Pointer[activeMisbehaviour]
	// operatorKeys are those of operator signatures, by directory and key ID.
	operatorKeys sync.Map

	// mu guards the rest. It is never held while a caller's function runs.
	mu         sync.Mutex
	apiRoutes  []Route
	rawRoutes  map[string]http.Handler
	agents     map[string]*agent
	sessions   sessions
	issuer     issuer
	operations operations
	shop       shop
	faults     []*armedFault
	cooling    map[string]*coolDown
	record     record
	sweptAt    time.Time
}

// Start starts a Company that closes when the test ends. The test fails if the
// Company then holds a violation; see [Company.TakeViolations].
func Start(t testing.TB, opts *Options) *Company {
	t.Helper()
	c, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		c.Close()
		for _, v := range c.Violations() {
			t.Errorf("poppytest: %s recorded a violation: %v", c.Domain(), v)
		}
	})
	return c
}

// New starts a Company. The caller closes it, and reads [Company.Violations].
func New(opts *Options) (*Company, error) {
	o, err := cmp.Or(opts, &Options{}).withDefaults()
	if err != nil {
		return nil, err
	}
	c := &Company{
		network:    o.Network,
		tag:        rand.Text()[:8],
		rawRoutes:  map[string]http.Handler{},
		agents:     map[string]*agent{},
		cooling:    map[string]*coolDown{},
		sessions:   newSessions(),
		issuer:     newIssuer(),
		operations: operations{byID: map[string]*operation{}, references: map[string]reference{}},
		shop:       newShop(),
	}
	c.opts.Store(o)
	if c.network == nil {
		c.ownsNetwork = true
		if c.network, err = NewNetwork(&NetworkOptions{InMemory: o.InMemory, HTTP1: o.HTTP1, Addr: o.Addr}); err != nil {
			return nil, err
		}
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	for _, offer := range allOfferings() {
		if offered := offer(c); offered != nil {
			c.offerings = append(c.offerings, offered)
			c.apiRoutes = append(c.apiRoutes, offered.api...)
		}
	}
	c.publish()
	if err := c.network.join(c); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close stops the Company, and its Network unless that came from
// [Options.Network]. What it recorded can still be read.
func (c *Company) Close() {
	if c.ownsNetwork {
		c.network.Close()
	}
	c.network.leave(c)
	c.stop()
}

func (c *Company) stop() {
	c.mu.Lock()
	c.cancel()
	c.mu.Unlock()
	c.workers.Wait()
}

// background runs work that outlives a request. Its context ends at Close,
// which waits for it. The caller does not hold c.mu.
func (c *Company) background(work func(context.Context)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() == nil {
		c.workers.Go(func() { work(c.ctx) })
	}
}

// Reconfigure changes the options of a running Company, other than those of
// its Network. Sessions and grants stay. From then on an agent that still acts
// on the old documents is refused without a violation. Reconfigure panics on
// options that [New] would refuse. change may run more than once, and has to
// replace a map or a slice rather than edit it.
func (c *Company) Reconfigure(change func(*Options)) {
	for {
		old := c.options()
		next := *old
		change(&next)
		o, err := next.withDefaults()
		if err != nil {
			panic(err)
		}
		c.changed.Store(true)
		if c.opts.CompareAndSwap(old, o) {
			break
		}
	}
	c.publish()
}

func (c *Company) options() *Options { return c.opts.Load() }

// Name returns the organization's name.
func (c *Company) Name() string { return c.options().Name }

// Domain returns the domain to discover.
func (c *Company) Domain() string { return c.options().Domain }

// Identifier returns the Company identifier (§3.2): the issuer, if there is one.
func (c *Company) Identifier() string { return c.options().identifier() }

// APIURL returns the URL of a path of the API, such as "/orders".
func (c *Company) APIURL(path string) string { return c.options().APIURL + path }

// Network returns the Network that the Company is on.
func (c *Company) Network() *Network { return c.network }

// RootCAs returns a pool that trusts every host of the Company's Network.
func (c *Company) RootCAs() *x509.CertPool { return c.network.RootCAs() }

// CertificatePEM returns the certificate authority, for other processes to trust.
func (c *Company) CertificatePEM() []byte { return c.network.CertificatePEM() }

// DialContext connects to the Company's Network, whatever the address.
func (c *Company) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	return c.network.DialContext(ctx, network, addr)
}

// Addr returns the address that the Company's Network listens on.
func (c *Company) Addr() string { return c.network.Addr() }

// Client returns a new, plain HTTP client that reaches only the Company's Network.
func (c *Company) Client() *http.Client { return c.network.Client() }

// newID returns an unguessable ID of a kind, such as "op", in the ID alphabet.
func (c *Company) newID(kind string) string { return c.idPrefix(kind) + rand.Text() }

func (c *Company) idPrefix(kind string) string { return kind + "_" + c.tag + "_" }

// sweep forgets what has expired, so that memory stays flat in a long run. The
// caller holds c.mu.
func (c *Company) sweep(now time.Time) {
	if now.Sub(c.sweptAt) < 30*time.Second {
		return
	}
	c.sweptAt = now
	c.sessions.sweep(now)
	c.issuer.sweep(now)
	c.operations.sweep(now)
	dropExpired(c.cooling, now, func(d *coolDown) time.Time { return d.until })
}

func dropExpired[K comparable, V any](m map[K]V, now time.Time, expires func(V) time.Time) {
	maps.DeleteFunc(m, func(_ K, value V) bool { return now.After(expires(value)) })
}
