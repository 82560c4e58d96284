package poppy_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/signin"
)

var manyUsers = flag.Bool("many-users", false, "measure the worker at 10,000 and 100,000 Users")

// work runs a worker until the test ends.
func (c *agentInstance) work(opts poppy.WorkOptions) {
	var done sync.WaitGroup
	done.Go(func() { _ = c.agent.Work(c.t.Context(), &opts) })
	c.t.Cleanup(done.Wait)
}

func TestWork_SettlesDoubtsAndGivesUp(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		settled := k.doubtful("settled", poppytest.LoseAnswer)
		for range 2 {
			k.instance(t).work(poppy.WorkOptions{Interval: 10 * time.Second})
		}
		time.Sleep(time.Minute)
		k.wantTold(settled.ID, "approval_waiting pending, approval_settled performed")

		stuck := k.terms(k.subscribe(1))
		k.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true, Times: poppytest.Always})
		_ = verdictAs[*poppy.OutcomeUnknownError](t, k.approve(stuck.ID))
		time.Sleep(6 * time.Hour)
		if a := k.wantEntry(stuck.ID, operations.Unknown, ""); !a.NeedsResolve || a.Attempts != 11 {
			t.Errorf("after %d attempts, NeedsResolve is %v", a.Attempts, a.NeedsResolve)
		}
		k.must(k.alice.Resolve(t.Context(), stuck.ID, operations.Performed))
		k.wantTold(stuck.ID, "approval_waiting pending, doubt_unresolved unknown, approval_settled performed checked")
		if n := k.Company.TimesPerformed("purchase"); n != 1 {
			t.Errorf("bought %d times", n)
		}
	})
}

func TestWork_Delivers(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		var mu sync.Mutex
		got, busy, tries := map[string][]string{}, map[string]bool{}, 0
		began := time.Now()
		onEvent := func(ctx context.Context, e *poppy.Event) error {
			mu.Lock()
			if busy[e.User] {
				t.Errorf("two handlers at once for %s", e.User)
			}
			busy[e.User] = true
			mu.Unlock()
			if e.User == "slow" {
				time.Sleep(time.Minute)
			}
			mu.Lock()
			defer mu.Unlock()
			busy[e.User] = false
			if e.User == "failing" && time.Since(began) < time.Minute {
				tries++
				panic("not yet")
			}
			got[e.User] = append(got[e.User], string(e.Kind))
			if e.Kind == poppy.EventApprovalWaiting {
				return k.agent.User(e.User).Deny(ctx, e.Subject)
			}
			return nil
		}
		for range 3 {
			k.instance(t).work(poppy.WorkOptions{OnEvent: onEvent})
		}
		for _, user := range []string{"slow", "failing", "prompt"} {
			c := k.as(user, nil)
			c.terms(c.subscribe(1))
		}
		want := func(user string) {
			t.Helper()
			mu.Lock()
			defer mu.Unlock()
			if !slices.Equal(got[user], []string{"approval_waiting", "approval_settled"}) {
				t.Errorf("%s got %v", user, got[user])
			}
		}
		time.Sleep(3 * time.Second)
		want("prompt")
		time.Sleep(4 * time.Minute)
		want("slow")
		want("failing")
		mu.Lock()
		defer mu.Unlock()
		if tries < 3 || tries > 8 {
			t.Errorf("the failing handler was tried %d times in a minute", tries)
		}
	})
}

func TestWork_TakesOver(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		doomed := k.instance(t)
		var first, second atomic.Pointer[poppy.Event]
		var stopped atomic.Bool
		doomed.work(poppy.WorkOptions{OnEvent: func(ctx context.Context, e *poppy.Event) error {
			first.Store(e)
			doomed.line.failAt(1, 1<<30, false)
			<-ctx.Done()
			stopped.Store(true)
			return ctx.Err()
		}})
		time.Sleep(1200 * time.Millisecond)
		k.instance(t).work(poppy.WorkOptions{OnEvent: func(_ context.Context, e *poppy.Event) error {
			if !stopped.Load() {
				t.Error("the first handler is still running")
			}
			second.Store(e)
			return nil
		}})
		time.Sleep(7 * time.Second)
		if first.Load() == nil || second.Load() == nil || first.Load().ID != second.Load().ID {
			t.Errorf("got %v, then %v", first.Load(), second.Load())
		}
	})
}

type watchPlugin poppy.Watcher

func (p watchPlugin) Register(r *poppy.Registry) error {
	r.HandleWatch("counter", poppy.Watcher(p))
	return nil
}

// countingTo returns a Watcher whose news is each number up to *latest.
func countingTo(latest, polls *atomic.Int64) func(*poppy.Config) {
	return func(c *poppy.Config) {
		c.Plugins = append(c.Plugins, watchPlugin(func(_ context.Context, _ *poppy.Session, w poppy.Watch) (r poppy.WatchResult, err error) {
			polls.Add(1)
			seen, _ := strconv.ParseInt(string(w.State), 10, 64)
			for ; seen < latest.Load(); seen++ {
				r.News = append(r.News, poppy.News{Kind: poppy.EventMessage, Reason: poppy.Reason(fmt.Sprint(seen + 1))})
			}
			r.State, r.Done = fmt.Append(nil, seen), seen >= 3
			return r, nil
		}))
	}
}

func TestWatch_PacesAndEnds(t *testing.T) {
	for name, end := range map[string]func(*agentInstance, *atomic.Int64){
		"done":         func(_ *agentInstance, latest *atomic.Int64) { latest.Store(3) },
		"forgotten":    func(c *agentInstance, _ *atomic.Int64) { c.must(c.alice.Forget(c.t.Context(), nil)) },
		"disconnected": func(c *agentInstance, _ *atomic.Int64) { c.must(c.alice.Disconnect(c.t.Context(), "shop.example")) },
		"signed out":   func(c *agentInstance, _ *atomic.Int64) { c.must(c.s.SignOut(c.t.Context())) },
		"too old":      func(*agentInstance, *atomic.Int64) { time.Sleep(time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
				var latest, polls atomic.Int64
				c := k.instance(t, countingTo(&latest, &polls))
				c.work(poppy.WorkOptions{Interval: 2 * time.Second})
				k.instance(t, countingTo(&latest, &polls)).work(poppy.WorkOptions{Interval: 2 * time.Second})
				w := poppy.Watch{Channel: "counter", Subject: "talk", Until: time.Now().Add(time.Hour)}
				if err := k.s.Watch(t.Context(), w); !errors.Is(err, poppy.ErrNoPlugin) {
					t.Errorf("with no Watcher: %v", err)
				}
				latest.Store(1)
				c.must(c.s.Watch(t.Context(), w))
				time.Sleep(20 * time.Minute)
				if n := polls.Load(); n < 10 || n > 40 {
					t.Errorf("%d polls in 20 quiet minutes", n)
				}
				latest.Store(2)
				c.must(c.s.Watch(poppy.WithOrigin(t.Context(), "thread"), w))
				time.Sleep(3 * time.Second)
				c.wantTold("talk", "message 1, message 2")
				if events := c.events(); events[len(events)-1].Origin != "thread" {
					t.Errorf("got %+v", events[len(events)-1])
				}
				end(c, &latest)
				time.Sleep(10 * time.Minute)
				before := polls.Load()
				time.Sleep(10 * time.Minute)
				if left := slices.Concat(k.storedKeys("/watch/"), k.storedKeys("/timer/")); polls.Load() != before || len(left) > 0 {
					t.Errorf("it goes on: %v", left)
				}
			})
		})
	}
}

func TestWatch_NoNewsLostWhicheverStoreCallFails(t *testing.T) {
	for _, committed := range []bool{false, true} {
		for n := 1; n < 70; n++ {
			withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
				var latest, polls atomic.Int64
				latest.Store(3)
				doomed := k.instance(t, countingTo(&latest, &polls))
				doomed.must(doomed.s.Watch(t.Context(), poppy.Watch{Channel: "counter", Subject: "talk"}))
				doomed.line.failAt(n, 1<<30, committed)
				doomed.work(poppy.WorkOptions{Interval: time.Minute})
				synctest.Wait()
				k.instance(t, countingTo(&latest, &polls)).work(poppy.WorkOptions{Interval: 3 * time.Second})
				time.Sleep(20 * time.Second)
				if got := told(k.events(), "talk"); got != "message 1, message 2, message 3" {
					t.Fatalf("after a crash at call %d: %q", n, got)
				}
			})
		}
	}
}

func TestAgent_OperatorLists(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		ctx, bob, carol := t.Context(), k.as("bob", nil), k.as("carol", nil)
		a := bob.terms(bob.subscribe(1))
		bob.events()
		request, err := carol.s.RequestSignIn(ctx, signin.Request{Scopes: []string{"orders:read"}})
		k.must(err)
		k.must(k.as("gone", nil).alice.Forget(ctx, nil))
		names := func(users []*poppy.User) (all []string) {
			for _, u := range users {
				all = append(all, u.Name())
			}
			return slices.Sorted(slices.Values(all))
		}
		want := []string{"alice", "bob", "carol"}
		if all, at := names(agenttest.All(t, k.agent.Users(ctx))), names(agenttest.All(t, k.agent.UsersAt(ctx, "Shop.Example"))); !slices.Equal(all, want) || !slices.Equal(at, want) {
			t.Errorf("got %v, and at the Company %v", all, at)
		}
		if elsewhere := agenttest.All(t, k.agent.UsersAt(ctx, "other.example")); len(elsewhere) > 0 {
			t.Errorf("at another Company: %v", names(elsewhere))
		}
		waiting := agenttest.All(t, k.agent.Waiting(ctx))
		slices.SortFunc(waiting, func(a, b poppy.Waiting) int { return strings.Compare(a.User.Name(), b.User.Name()) })
		if len(waiting) != 2 || waiting[0].Approval.ID != a.ID || waiting[1].SignIn.ID != request.ID {
			t.Errorf("got %+v", waiting)
		}
	})
}

// A meteredStore counts the calls to a store, and the bytes that they move.
type meteredStore struct {
	store.Store
	calls, bytes atomic.Int64
}

func (s *meteredStore) count(values ...[]byte) {
	s.calls.Add(1)
	for _, value := range values {
		s.bytes.Add(int64(len(value)))
	}
}

func (s *meteredStore) Get(ctx context.Context, key string) (store.Record, error) {
	record, err := s.Store.Get(ctx, key)
	s.count(record.Value)
	return record, err
}

func (s *meteredStore) Swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (store.Version, error) {
	s.count(value)
	return s.Store.Swap(ctx, key, old, value, expires)
}

func (s *meteredStore) List(ctx context.Context, prefix, after string, limit int) ([]store.Record, error) {
	page, err := s.Store.List(ctx, prefix, after, limit)
	var values [][]byte
	for _, record := range page {
		values = append(values, record.Value)
	}
	s.count(values...)
	return page, err
}

// workCost is what an idle poll costs the store, and then one event from its change to its delivery.
type workCost struct{ idleCalls, idleBytes, eventCalls, eventBytes int64 }

// copyUser stores the one User's records, their timer and their event under other keys too.
func copyUser(f agenttest.Fixture, copies int) {
	for _, r := range agenttest.Records(f, f.Store) {
		if !strings.HasPrefix(r.Key, "user/") && !strings.HasPrefix(r.Key, "shared/timer/") && !strings.HasPrefix(r.Key, "shared/feed/") {
			continue
		}
		for i := range copies {
			key := fmt.Sprintf("%s.%06d", r.Key, i)
			if rest, inFolder := strings.CutPrefix(r.Key, "user/"); inFolder {
				key = fmt.Sprintf("user/%06d%s", i, rest)
			}
			_, err := f.Store.Swap(f.Context(), key, 0, r.Value, r.Expires)
			f.Must(err)
		}
	}
}

// measureWork measures among users who each have a sign-in that waits, an event and a timer.
func measureWork(t *testing.T, users int) (cost workCost) {
	synctest.Test(t, func(t *testing.T) {
		f := agenttest.Start(t, &poppytest.Options{InMemory: true})
		meter := &meteredStore{Store: f.Store}
		agent := f.Instance(func(c *poppy.Config) { c.Store, c.InsecureUnsealedStore = meter, true })
		request := func(user string) {
			_, err := agenttest.Open(t, agent.User(user), f.Company, nil).RequestSignIn(t.Context(), signin.Request{Scopes: []string{"orders:read"}})
			f.Must(err)
		}
		request("first")
		var delivered atomic.Int64
		worker := &agentInstance{t: t, agent: agent}
		options := poppy.WorkOptions{Interval: 30 * time.Minute, OnEvent: func(context.Context, *poppy.Event) error {
			delivered.Add(1)
			return nil
		}}
		worker.work(options)
		time.Sleep(9*time.Hour + time.Minute) // Its next look is then at the expiry.
		copyUser(f, users-1)
		measure := func(step func()) (calls, bytes int64) {
			calls, bytes = meter.calls.Load(), meter.bytes.Load()
			step()
			time.Sleep(options.Interval)
			return meter.calls.Load() - calls, meter.bytes.Load() - bytes
		}
		cost.idleCalls, cost.idleBytes = measure(func() {})
		time.Sleep(time.Hour)
		cost.eventCalls, cost.eventBytes = measure(func() { request("newcomer") })
		if delivered.Load() != 2 {
			t.Errorf("%d events were delivered, want 2", delivered.Load())
		}
	})
	return cost
}

func TestWork_CostFollowsWhatIsDue(t *testing.T) {
	sizes := []int{100, 2000}
	if *manyUsers {
		sizes = []int{10_000, 100_000}
	}
	few, many := measureWork(t, sizes[0]), measureWork(t, sizes[1])
	t.Logf("%d Users: %+v; %d Users: %+v", sizes[0], few, sizes[1], many)
	if many.idleCalls > 6 || many.idleBytes > few.idleBytes+100 || many.eventCalls > few.eventCalls+12 || many.eventBytes > few.eventBytes*5/4 {
		t.Error("the cost grows with the number of Users")
	}
}
