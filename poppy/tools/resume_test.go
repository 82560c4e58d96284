package tools_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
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
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/signin"
)

const (
	buyTea     = `{"body":{"sku":"tea-green","quantity":1}}`
	buyTeaMCP  = `{"sku":"tea-green","quantity":1}`
	wasDone    = "The user approved it, and it was done."
	stillWaits = "Not done yet"
)

func withParking(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) { test(newFixture(t, &poppytest.Options{InMemory: true})) })
}

// park makes a call for a thread, which has to be parked.
func (w *fixture) park(c caller, thread, name, args string) *tools.Result {
	w.Helper()
	r := c.Call(poppy.WithOrigin(w.Context(), thread), name, json.RawMessage(args))
	if r.Pending == "" || strings.Contains(r.Text, r.Pending) {
		w.Fatalf("%s should be parked, with no ID for the model: %v\n%s", name, r.Err, r.Text)
	}
	return r
}

// ready returns the origin and the Pending of each of the User's calls that can go on.
func (w *fixture) ready(user *poppy.User) (calls []string) {
	w.Helper()
	for _, e := range agenttest.All(w, user.Events(w.Context(), "")) {
		if e.Pending != "" {
			calls = append(calls, e.Origin+" "+e.Pending)
		}
	}
	return slices.Sorted(slices.Values(calls))
}

func (w *fixture) wantReady(want ...string) {
	w.Helper()
	if got := w.ready(w.user()); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		w.Fatalf("ready are %q, want %q", got, want)
	}
}

func (w *fixture) companiesOf(user *poppy.User) *tools.Companies {
	c, err := tools.NewCompanies(user, &tools.CompaniesOptions{Allow: []string{"*"}})
	w.Must(err)
	w.Cleanup(func() { _ = c.Close() })
	return c
}

// resume resumes on a new instance.
func (w *fixture) resume(pending, want string) *tools.Result {
	w.Helper()
	r, err := w.companiesOf(w.user()).Resume(w.Context(), pending)
	w.Must(err)
	w.contains(r.Text, want)
	return r
}

// mcpPurchase returns the name of the MCP server's tool that buys.
func (w *fixture) mcpPurchase(set *tools.Set) string {
	entries := w.catalog(set).Entries
	return entries[slices.IndexFunc(entries, func(e *tools.Entry) bool { return e.Channel == poppy.ChannelMCP && e.ID == "purchase" })].Name
}

func TestResume_YesNoOrNothing(t *testing.T) {
	for want, answer := range map[string]func(*fixture, *poppy.Approval){
		wasDone:              func(w *fixture, a *poppy.Approval) { w.approve(a) },
		"the user said no":   func(w *fixture, a *poppy.Approval) { w.Must(w.user().Deny(w.Context(), a.ID)) },
		"expired unanswered": func(*fixture, *poppy.Approval) { time.Sleep(time.Hour) },
	} {
		withParking(t, func(w *fixture) {
			set := w.signedIn(nil, nil)
			first, second := w.park(set, "one", "purchase", buyTea), w.park(set, "two", "purchase", buyTea)
			if first.Approval.ID != second.Approval.ID || first.Pending == second.Pending {
				w.Fatal("two threads should wait on one approval, each with its own Pending")
			}
			if r := w.resume(first.Pending, stillWaits); r.Pending != first.Pending || r.Approval == nil {
				w.Errorf("while it waits: %+v", *r)
			}
			w.wantReady()
			answer(w, first.Approval)
			w.wantReady("one "+first.Pending, "two "+second.Pending)
			r, again := w.resume(first.Pending, want), w.resume(first.Pending, want)
			if r.Replayed || r.Pending != "" || !again.Replayed || again.Text != r.Text || poppy.Explain(again.Err) != poppy.Explain(r.Err) {
				w.Errorf("got %+v, then %+v", poppy.Explain(r.Err), poppy.Explain(again.Err))
			}
			if _, err := w.companiesOf(w.Instance().User("bob")).Resume(w.Context(), second.Pending); !errors.Is(err, poppy.ErrNotFound) {
				w.Errorf("for another User: %v", err)
			}
			if w.resume(second.Pending, want).Replayed {
				w.Error("the second thread was not the first to resume its call")
			}
		})
	}
}

func TestResume_FollowsNewTermsAndASignIn(t *testing.T) {
	withParking(t, func(w *fixture) {
		set := w.signedIn(nil, nil)
		parked := w.park(set, "one", "purchase", buyTea)
		w.Company.Inject(poppytest.Fault{Kind: poppytest.ChangeTerms, OnlyApproved: true})
		revised := w.approve(parked.Approval)
		w.Company.Disconnect("alice")
		unsent := w.approve(revised.Approval)
		if revised.Pending != parked.Pending || unsent.Pending != parked.Pending {
			w.Fatalf("Outcome gave %q and %q, want %q", revised.Pending, unsent.Pending, parked.Pending)
		}
		agenttest.SignIn(w, set.Session())
		w.wantReady()
		w.approve(unsent.Approval)
		w.wantReady("one " + parked.Pending)
		w.resume(parked.Pending, wasDone)
	})
}

func TestResume_Doubt(t *testing.T) {
	withParking(t, func(w *fixture) {
		set := w.signedIn(&poppy.SessionOptions{OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) {
			time.Sleep(time.Minute)
			return poppy.Yes(""), nil
		}}, nil)
		var reading sync.WaitGroup
		ctx, cancel := context.WithCancel(w.Context())
		reading.Go(func() { agenttest.All(w, w.user().FollowEvents(ctx, "")) })
		w.succeed(set, "subscribe", `{"body":{"email":"a@mail.example"}}`) // A call that its callback answers is never parked.
		w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true, Times: poppytest.Always})
		parked := w.park(set, "one", "purchase", buyTea)
		w.Company.ClearFaults()
		cancel()
		reading.Wait()
		w.wantReady()
		_, err := w.user().Settle(w.Context(), as[*poppy.OutcomeUnknownError](w, parked.Err).Approval.ID)
		w.Must(err)
		w.wantReady("one " + parked.Pending)
		w.resume(parked.Pending, wasDone)
	})
}

func TestResume_AfterSignIn(t *testing.T) {
	withParking(t, func(w *fixture) {
		read := w.park(w.open(nil, nil), "one", "listOrders", `{}`)
		buy := w.park(w.companiesOf(w.user()), "two", "poppy_call_tool", `{"domain":"shop.example","name":"purchase","arguments":`+buyTea+`}`)
		w.resume(read.Pending, stillWaits)
		agenttest.SignIn(w, w.open(nil, nil).Session()) // It names neither request.
		w.wantReady("one "+read.Pending, "two "+buy.Pending)
		w.contains(w.resume(read.Pending, "1001").Text, "has been made again for you")

		var all sync.WaitGroup
		results := make([]*tools.Result, 3)
		before := len(w.Company.RequestsTo("POST", "/v1/purchases"))
		for i := range results {
			all.Go(func() { results[i] = w.resume(buy.Pending, "waiting for the user's approval") })
		}
		all.Wait()
		firsts := slices.DeleteFunc(slices.Clone(results), func(r *tools.Result) bool { return r.Replayed })
		if sent := len(w.Company.RequestsTo("POST", "/v1/purchases")) - before; len(firsts) != 1 || sent != 1 || results[0].Pending != results[1].Pending {
			w.Fatalf("%d were first, and it was sent %d times", len(firsts), sent)
		}
		w.approve(firsts[0].Approval)
		w.wantReady("one "+read.Pending, "two "+buy.Pending, "two "+firsts[0].Pending)
		w.resume(firsts[0].Pending, wasDone)
	})
}

func TestResume_WithoutSignIn(t *testing.T) {
	for want, end := range map[string]func(*fixture, string){
		"chose not to sign in": func(w *fixture, id string) {
			err := w.user().SignIn(w.Context(), id, signin.Device{Show: func(ctx context.Context, p signin.DevicePrompt) error {
				return poppytest.Person{Company: w.Company, Deny: true}.ConsentDevice(ctx, p.URL, p.UserCode)
			}})
			if !errors.Is(err, signin.ErrDenied) {
				w.Fatal(err)
			}
		},
		"was cancelled":           func(w *fixture, id string) { w.Must(w.user().CancelSignIn(w.Context(), id)) },
		"did not sign in in time": func(*fixture, string) { time.Sleep(25 * time.Hour) },
	} {
		withParking(t, func(w *fixture) {
			parked := w.park(w.open(nil, nil), "one", "listOrders", `{}`)
			end(w, parked.SignIn.ID)
			w.wantReady("one " + parked.Pending)
			if r := w.resume(parked.Pending, want); r.Pending != "" || r.Err == nil {
				w.Errorf("got %+v", *r)
			}
		})
	}
}

// A faultyStore strikes at one call, once it has been armed.
type faultyStore struct {
	store.Store
	fault  string
	at     int64
	cancel context.CancelFunc
	armed  atomic.Bool
	calls  atomic.Int64
}

func (s *faultyStore) through(call func() error) error {
	if !s.armed.Load() {
		return call()
	}
	switch n := s.calls.Add(1); {
	case n < s.at, n > s.at && s.fault != "crash":
		return call()
	case s.fault == "cancel":
		s.cancel()
		return call()
	case s.fault == "lose" || s.fault == "crash" && n == s.at:
		_ = call()
	}
	return errors.New("the store is down")
}

func (s *faultyStore) Get(ctx context.Context, key string) (record store.Record, err error) {
	err = s.through(func() error { record, err = s.Store.Get(ctx, key); return err })
	return record, err
}

func (s *faultyStore) Swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (version store.Version, err error) {
	err = s.through(func() error { version, err = s.Store.Swap(ctx, key, old, value, expires); return err })
	return version, err
}

func (s *faultyStore) List(ctx context.Context, prefix, after string, limit int) (page []store.Record, err error) {
	err = s.through(func() error { page, err = s.Store.List(ctx, prefix, after, limit); return err })
	return page, err
}

// everyFault is a caller who leaves, a call that fails, an answer that is lost, and a store that is gone for good.
var everyFault = []string{"cancel", "fail", "lose", "crash"}

// atEveryStep runs story for each fault at each call to the store, with a new User. Their
// tools on the faulty instance are struck only within step.
func atEveryStep(t *testing.T, faults []string, story func(w *fixture, healthy *tools.Set, step func(func(context.Context, *tools.Set)))) {
	for _, fault := range faults {
		t.Run(fault, func(t *testing.T) {
			withParking(t, func(w *fixture) {
				faulty := &faultyStore{Store: w.Store, fault: fault}
				plugin := func(c *poppy.Config) { c.Plugins, c.InsecureUnsealedStore = []poppy.Plugin{tools.Plugin(nil)}, true }
				sound, struck := w.Instance(plugin), w.Instance(plugin, func(c *poppy.Config) { c.Store = faulty })
				for n := int64(1); n == 1 || faulty.calls.Load() >= n-1; n++ {
					open := func(a *poppy.Agent) *tools.Set {
						return tools.New(agenttest.Open(w, a.User(fmt.Sprint(fault, " at call ", n)), w.Company, nil), nil)
					}
					healthy := open(sound)
					story(w, healthy, func(act func(context.Context, *tools.Set)) {
						set := open(struck)
						ctx, cancel := context.WithCancel(w.Context())
						defer cancel()
						faulty.at, faulty.cancel = n, cancel
						faulty.calls.Store(0)
						faulty.armed.Store(true)
						act(poppy.WithOrigin(ctx, "thread"), set)
						synctest.Wait()
						faulty.armed.Store(false)
						_ = set.Close()
						time.Sleep(20 * time.Second)
					})
					_ = healthy.Close()
					if w.Failed() {
						w.Fatalf("at call %d", n)
					}
				}
			})
		})
	}
}

// finishAll does what the User and a worker would, and returns the words for each call that went on.
func (w *fixture) finishAll(set *tools.Set) (words []string) {
	w.Helper()
	ctx, user := w.Context(), set.Session().User()
	resumed := map[string]bool{}
	for range 3 {
		w.ready(user)
		time.Sleep(20 * time.Second)
		for _, a := range agenttest.All(w, user.Approvals(ctx)) {
			_, _ = user.Approve(ctx, a.ID, nil)
		}
		for _, call := range w.ready(user) {
			origin, pending, _ := strings.Cut(call, " ")
			if !resumed[pending] {
				resumed[pending] = true
				r, err := set.Resume(ctx, pending)
				w.Must(err)
				w.contains(origin, "thread")
				words = append(words, r.Text)
			}
		}
	}
	return words
}

// auditPurchases checks the User's ledger and events against what the Company did since before.
func (w *fixture) auditPurchases(set *tools.Set, before int, words []string) (bought int) {
	w.Helper()
	user := set.Session().User()
	bought = w.Company.TimesPerformed("purchase") - before
	events := agenttest.All(w, user.Events(w.Context(), ""))
	var performed int
	for _, a := range agenttest.All(w, user.Ledger(w.Context())) {
		if a.Outcome == operations.Performed {
			performed++
		}
		if !slices.ContainsFunc(events, func(e *poppy.Event) bool {
			return e.Subject == a.ID && e.Kind == poppy.EventApprovalSettled && e.Outcome == a.Outcome
		}) {
			w.Errorf("no event says that the approval is %s", a.Outcome)
		}
	}
	heard := slices.DeleteFunc(slices.Clone(words), func(text string) bool { return !strings.Contains(text, wasDone) })
	if bought > 1 || performed != bought || len(heard) != bought {
		w.Errorf("bought %d times, with %d in the ledger, and the thread heard %q", bought, performed, words)
	}
	return bought
}

func TestPark_AtEveryStepOfAnApproval(t *testing.T) {
	for channel, faults := range map[poppy.Channel][]string{poppy.ChannelAPI: everyFault, poppy.ChannelMCP: {"lose"}} {
		t.Run(string(channel), func(t *testing.T) {
			atEveryStep(t, faults, func(w *fixture, healthy *tools.Set, step func(func(context.Context, *tools.Set))) {
				agenttest.SignIn(w, healthy.Session())
				name, args := "purchase", buyTea
				if channel == poppy.ChannelMCP {
					name, args = w.mcpPurchase(healthy), buyTeaMCP
				}
				before := w.Company.TimesPerformed("purchase")
				var r *tools.Result
				step(func(ctx context.Context, set *tools.Set) {
					if r = set.Call(ctx, name, json.RawMessage(args)); r.Approval != nil {
						_, err := set.Session().User().Approve(ctx, r.Approval.ID, nil)
						if bought := w.Company.TimesPerformed("purchase") > before; err == nil && !bought || errors.Is(err, operations.ErrNotPerformed) && bought {
							w.Errorf("bought is %v, and Approve said %v", bought, err)
						}
					}
				})
				words := w.finishAll(healthy)
				if bought := w.auditPurchases(healthy, before, words); r.Pending != "" && bought != 1 {
					w.Errorf("the parked call was lost: %q", words)
				}
			})
		})
	}
}

func TestPark_AtEveryStepOfASignIn(t *testing.T) {
	atEveryStep(t, everyFault, func(w *fixture, healthy *tools.Set, step func(func(context.Context, *tools.Set))) {
		ctx, user := w.Context(), healthy.Session().User()
		step(func(ctx context.Context, set *tools.Set) {
			if r := set.Call(ctx, "listOrders", nil); r.SignIn != nil {
				_ = set.Session().User().SignIn(ctx, r.SignIn.ID, agenttest.Flow(poppytest.Alice))
			}
		})
		events := agenttest.All(w, user.Events(ctx, ""))
		account, err := healthy.Session().Account(ctx)
		w.Must(err)
		if account.SignedIn != slices.ContainsFunc(events, func(e *poppy.Event) bool { return e.Kind == poppy.EventSignedIn }) {
			w.Errorf("signed in is %v, and the events differ", account.SignedIn)
		}
		waiting := agenttest.All(w, user.SignIns(ctx))
		for _, request := range waiting {
			if account.SignedIn {
				w.Error("a request still waits after its sign-in")
			}
			w.Must(user.SignIn(ctx, request.ID, agenttest.Flow(poppytest.Alice)))
		}
		if words := w.finishAll(healthy); (account.SignedIn || len(waiting) > 0) != (len(words) == 1) {
			w.Errorf("the thread heard %q", words)
		}
	})
}

func TestResume_AtEveryStep(t *testing.T) {
	atEveryStep(t, everyFault, func(w *fixture, healthy *tools.Set, step func(func(context.Context, *tools.Set))) {
		parked := w.park(healthy, "thread", "purchase", buyTea)
		agenttest.SignIn(w, healthy.Session())
		before, sent := w.Company.TimesPerformed("purchase"), len(w.Company.RequestsTo("POST", "/v1/purchases"))
		step(func(ctx context.Context, set *tools.Set) { _, _ = set.Resume(ctx, parked.Pending) })
		r, err := healthy.Resume(w.Context(), parked.Pending)
		w.Must(err)
		if again := len(w.Company.RequestsTo("POST", "/v1/purchases")) - sent; again > 1 {
			w.Errorf("it was made again %d times", again)
		}
		if bought := w.auditPurchases(healthy, before, w.finishAll(healthy)); r.Pending != "" && bought != 1 {
			w.Error("the call was parked again, and lost")
		}
	})
}
