package main

import (
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/mcpclient"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/store/sqlite"
)

const (
	// workers bounds the errands under way.
	workers = 64
	// sampleCount is how often the process is measured.
	sampleCount = 15
)

// A fleet is two instances of an agent on one store, and their Users.
type fleet struct {
	settings
	store  *sqlite.Store
	agents [2]*poppy.Agent
	seats  []*seat
	// told has a line for each purchase: its note, and what the caller was told.
	told *os.File

	done, failed, skipped, signedInAgain atomic.Int64
	lastFailure                          atomic.Pointer[error]
}

// A seat is one User at one Company. One errand at a time uses it.
type seat struct {
	user, company int
	sessions      [2]*poppy.Session
	busy          atomic.Bool
	instance      int
	lastUsed      time.Time
}

func newFleet(ctx context.Context, s settings, dir string, at *companies) (f *fleet, err error) {
	f = &fleet{settings: s}
	if f.told, err = os.OpenFile(filepath.Join(dir, "told"), os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600); err != nil {
		return nil, err
	}
	if f.store, err = sqlite.Open(ctx, filepath.Join(dir, "store.db"), nil); err != nil {
		return nil, errors.Join(err, f.told.Close())
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(at.Certificate)
	config := poppy.Config{
		ClientID: agenttest.ClientID, Keys: []crypto.Signer{agenttest.Key()},
		Store: f.store, SealingKeys: []poppy.SealingKey{poppy.NewSealingKey()},
		Plugins: []poppy.Plugin{mcpclient.Plugin(nil), conversation.Plugin(nil)},
		Network: poppy.Network{RootCAs: roots, InsecureAllowAnyAddress: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", at.Addr)
		}},
	}
	for i := range f.agents {
		if f.agents[i], err = poppy.New(config); err != nil {
			return nil, err
		}
	}
	documents := f.agents[0].Documents()
	return f, at.send(command{Metadata: documents[agenttest.ClientID], JWKS: documents["https://agent.example/jwks.json"]})
}

func (f *fleet) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	for _, agent := range f.agents {
		_ = agent.Close(ctx)
	}
	_ = f.store.Close()
	_ = f.told.Close()
}

// seatEveryone signs everyone in and uses each Session, so that what a Session
// costs is on the heap before it is measured.
func (f *fleet) seatEveryone(ctx context.Context) error {
	for user := range f.Users {
		for _, company := range f.companiesOf(user) {
			f.seats = append(f.seats, &seat{user: user, company: company})
		}
	}
	errs := make([]error, 8)
	var group sync.WaitGroup
	for lane := range errs {
		group.Go(func() {
			for i := lane; i < len(f.seats) && errs[lane] == nil; i += len(errs) {
				errs[lane] = f.open(ctx, f.seats[i])
			}
		})
	}
	group.Wait()
	return errors.Join(errs...)
}

func (f *fleet) open(ctx context.Context, s *seat) (err error) {
	for i, agent := range f.agents {
		s.instance = i
		if s.sessions[i], err = agent.User(account(s.user).Name).Open(ctx, domain(s.company), nil); err != nil {
			return err
		}
		if i == 0 {
			err = s.signIn(ctx)
		}
		if err = errors.Join(err, s.read(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// A sample is the process's size at one time.
type sample struct{ heap, goroutines int }

// load starts errands at a steady rate, going round the seats. One that finds its
// seat or every worker busy is skipped, so that nothing queues up.
func (f *fleet) load(ctx context.Context, out io.Writer) (samples []sample) {
	random := rand.New(rand.NewPCG(f.Seed, 0))
	free := make(chan struct{}, workers)
	var running sync.WaitGroup
	defer running.Wait()
	fmt.Fprintf(out, "%8s %9s %7s %8s %9s %11s\n", "time", "errands", "failed", "skipped", "heap MiB", "goroutines")

	began, total := time.Now(), int(f.Duration.Seconds()*float64(f.Rate))
	for n := 1; n <= total && ctx.Err() == nil; n++ {
		due := time.Until(began.Add(time.Duration(n) * time.Second / time.Duration(f.Rate)))
		time.Sleep(due)
		s, kind := f.seats[n%len(f.seats)], random.IntN(100)
		if len(free) == workers || !s.busy.CompareAndSwap(false, true) {
			f.skipped.Add(1)
		} else {
			free <- struct{}{}
			running.Go(func() {
				f.runErrand(ctx, s, kind, fmt.Sprint("errand-", n))
				s.busy.Store(false)
				<-free
			})
		}
		if n*sampleCount/total > len(samples) {
			var memory runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&memory)
			now := sample{int(memory.HeapAlloc), runtime.NumGoroutine()}
			samples = append(samples, now)
			fmt.Fprintf(out, "%8v %9d %7d %8d %9.1f %11d\n", time.Since(began).Round(time.Second),
				f.done.Load(), f.failed.Load(), f.skipped.Load(), float64(now.heap)/(1<<20), now.goroutines)
		}
	}
	return samples
}

// settle resends what is in doubt, as an application would. The ledger shows the result.
func (f *fleet) settle(ctx context.Context) {
	time.Sleep(time.Second) // The other instance may have been told to wait.
	for doubt, err := range f.agents[0].InDoubt(ctx) {
		if err != nil {
			return
		}
		_, _ = doubt.User.Settle(ctx, doubt.Approval.ID)
	}
}
