package speed

import (
	"bytes"
	"context"
	"crypto"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/tools"
)

// What each step of a cold path takes. TCP and TLS take a round trip each.
const (
	roundTrip = 50 * time.Millisecond
	storeCall = time.Millisecond
	kmsCall   = 10 * time.Millisecond
)

// A coldPath is a Company, a sealed store and a KMS that are all some way off, in simulated time.
type coldPath struct {
	*testing.T
	company *poppytest.Company
	store   store.Store
	sealing poppy.SealingKey

	mu    sync.Mutex
	steps []step
}

// A step is the start of a call to the store ("get", "swap", "list"), the "KMS", a "dial" or a "request".
type step struct {
	at         time.Time
	kind, what string
}

// A measurement is how long a call took, and the steps that began before it returned.
type measurement struct {
	took  time.Duration
	steps []step
}

func (m measurement) count(kinds ...string) (n int) {
	for _, s := range m.steps {
		if slices.Contains(kinds, s.kind) {
			n++
		}
	}
	return n
}

func (m measurement) requests() int   { return m.count("request") }
func (m measurement) storeCalls() int { return m.count("get", "swap", "list") }

func withColdPath(t *testing.T, test func(*coldPath)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // for what is still on its way
		p := &coldPath{T: t, company: poppytest.Start(t, &poppytest.Options{InMemory: true}), sealing: poppy.NewSealingKey()}
		p.store = distantStore{store.NewMemory(), p}
		test(p)
	})
}

// process returns an Agent that has nothing but the store.
func (p *coldPath) process() *poppy.Agent {
	return agenttest.New(p, p.company, func(c *poppy.Config) {
		c.Store, c.SealingKeys = p.store, []poppy.SealingKey{p.sealing}
		c.Keys = []crypto.Signer{distantKey{agenttest.Key(), p}}
		c.Plugins = []poppy.Plugin{tools.Plugin(nil), mcpclient.Plugin(nil), conversation.Plugin(nil)}
		c.Network.DialContext = p.dial
		c.OnExchange = func(_ context.Context, e poppy.Exchange) {
			p.note(e.Start, "request", fmt.Sprintf("%s %s%s=%d", e.Method, e.Host, e.Path, e.Status))
		}
	})
}

// open opens Alice's Session.
func (p *coldPath) open(agent *poppy.Agent, opts *poppy.SessionOptions) *poppy.Session {
	return agenttest.Open(p, agent.User("alice"), p.company, opts)
}

func (p *coldPath) get(s *poppy.Session, path string) { agenttest.Get(p, s, p.company.APIURL(path)) }

// measure fails the test if call takes longer than limit. It logs the steps.
func (p *coldPath) measure(limit time.Duration, call func()) measurement {
	p.Helper()
	synctest.Wait()
	p.mu.Lock()
	p.steps = nil
	p.mu.Unlock()
	start := time.Now()
	call()
	p.mu.Lock()
	defer p.mu.Unlock()
	m := measurement{time.Since(start), slices.Clone(p.steps)}
	slices.SortStableFunc(m.steps, func(a, b step) int { return a.at.Compare(b.at) })
	var trace strings.Builder
	for _, s := range m.steps {
		fmt.Fprintf(&trace, "\n%4d %s %s", s.at.Sub(start).Milliseconds(), s.kind, s.what)
	}
	p.Logf("%v, with %d requests and %d store calls:%s", m.took, m.requests(), m.storeCalls(), &trace)
	if m.took > limit {
		p.Errorf("took %v, and the limit is %v", m.took, limit)
	}
	return m
}

func (p *coldPath) note(at time.Time, kind, what string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.steps = append(p.steps, step{at, kind, what})
}

func (p *coldPath) spend(d time.Duration, kind, what string) {
	p.note(time.Now(), kind, what)
	time.Sleep(d)
}

type distantStore struct {
	store.Store
	path *coldPath
}

func (s distantStore) reach(kind, key string) {
	hidden := func(segment string) bool { return strings.HasPrefix(segment, "~") }
	s.path.spend(storeCall, kind, strings.Join(slices.DeleteFunc(strings.Split(key, "/"), hidden), "/"))
}

func (s distantStore) Get(ctx context.Context, key string) (store.Record, error) {
	s.reach("get", key)
	return s.Store.Get(ctx, key)
}

func (s distantStore) Swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (store.Version, error) {
	s.reach("swap", key)
	return s.Store.Swap(ctx, key, old, value, expires)
}

func (s distantStore) List(ctx context.Context, prefix, after string, limit int) ([]store.Record, error) {
	s.reach("list", prefix)
	return s.Store.List(ctx, prefix, after, limit)
}

type distantKey struct {
	crypto.Signer
	path *coldPath
}

func (k distantKey) Sign(random io.Reader, digest []byte, opts crypto.SignerOpts) ([]byte, error) {
	k.path.spend(kmsCall, "KMS", "")
	return k.Signer.Sign(random, digest, opts)
}

func (p *coldPath) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	p.spend(roundTrip, "dial", addr)
	conn, err := p.company.DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	distant := &distantConn{Conn: conn, arrivals: make(chan arrival, 4096), closed: make(chan struct{})}
	go distant.receive()
	return distant, nil
}

// A distantConn delays what the server sends by one round trip.
type distantConn struct {
	net.Conn
	arrivals chan arrival
	unread   []byte
	closed   chan struct{}
	closing  sync.Once
}

type arrival struct {
	data []byte
	at   time.Time
}

func (c *distantConn) receive() {
	defer close(c.arrivals)
	buffer := make([]byte, 32<<10)
	for {
		n, err := c.Conn.Read(buffer)
		c.arrivals <- arrival{bytes.Clone(buffer[:n]), time.Now().Add(roundTrip)}
		if err != nil {
			return
		}
	}
}

func (c *distantConn) Read(p []byte) (int, error) {
	for len(c.unread) == 0 {
		next, open := <-c.arrivals
		if !open || len(next.data) == 0 {
			return 0, io.EOF
		}
		select {
		case <-time.After(time.Until(next.at)):
			c.unread = next.data
		case <-c.closed:
			return 0, net.ErrClosed
		}
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

func (c *distantConn) Close() error {
	c.closing.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
