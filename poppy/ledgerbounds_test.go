package poppy_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"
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

// cost returns what work takes of the store, on an instance of its own.
func (k *ledgerFixture) cost(work func(*agentInstance)) (calls, bytes int64) {
	meter := &meteredStore{Store: k.Store}
	c := k.instance(k.t, func(c *poppy.Config) { c.Store = meter }).answering(poppy.Yes(""), nil)
	synctest.Wait() // Opening stores documents in the background.
	calls, bytes = meter.calls.Load(), meter.bytes.Load()
	work(c)
	synctest.Wait()
	return meter.calls.Load() - calls, meter.bytes.Load() - bytes
}

func (c *agentInstance) record(n int) *poppy.Approval {
	c.t.Helper()
	a, err := c.s.Record(c.t.Context(), poppy.Proposal{Channel: "elsewhere", Action: "ring", Terms: []byte("{}"), Identity: strconv.Itoa(n), Always: "ring"})
	c.must(err)
	return a
}

func TestLedger_Pages(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		var want []string
		for n := range 300 {
			want = append(want, k.record(n).ID)
			if n%7 != 0 { // The others expire, or still wait.
				k.must(k.alice.Deny(t.Context(), want[n]))
			}
			time.Sleep(10 * time.Minute)
		}
		page := func(c *agentInstance, opts poppy.LedgerOptions) (ids []string, next string) {
			for a, err := range c.alice.LedgerFrom(t.Context(), opts) {
				c.must(err)
				ids, next = append(ids, a.ID), a.Cursor()
				if len(ids) == 25 {
					break
				}
			}
			return ids, next
		}
		for _, newestFirst := range []bool{false, true} {
			var got []string
			for opts := (poppy.LedgerOptions{NewestFirst: newestFirst}); len(got) == 0 || opts.After != ""; {
				calls, _ := k.cost(func(c *agentInstance) {
					var ids []string
					ids, opts.After = page(c, opts)
					got = append(got, ids...)
				})
				if calls > 31 {
					t.Fatalf("a page took %d calls", calls)
				}
			}
			if !slices.Equal(got, want) {
				t.Errorf("newest first is %t, and the %d entries are wrong", newestFirst, len(got))
			}
			slices.Reverse(want)
		}
	})
}

// A firstReleaseStore makes an instance write as the first release did: no places, no
// marks, and an index without the members that came later.
type firstReleaseStore struct{ store.Store }

func (s firstReleaseStore) Swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (store.Version, error) {
	if strings.Contains(key, "/order/") || strings.Contains(key, "/mark/") {
		return 1, nil
	}
	if strings.HasSuffix(key, "/open") {
		value = []byte(strings.NewReplacer(`"filed"`, `"a"`, `"created_at"`, `"b"`).Replace(string(value)))
	}
	return s.Store.Swap(ctx, key, old, value, expires)
}

func TestLedger_BesideTheFirstRelease(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		shared := store.NewMemory()
		over := func(s store.Store) *agentInstance {
			return k.instance(t, func(c *poppy.Config) { c.Store, c.SealingKeys, c.InsecureUnsealedStore = s, nil, true })
		}
		current, old := over(shared), over(firstReleaseStore{shared})
		var want []string
		wantLedger := func() {
			t.Helper()
			var got []string
			for _, a := range agenttest.All(t, current.alice.Ledger(t.Context())) {
				got = append(got, a.ID)
			}
			if !slices.Equal(got, want) {
				t.Fatalf("got %q, want %q", got, want)
			}
		}
		for n, pair := range [][2]*agentInstance{{current, current}, {old, old}, {current, old}, {old, current}} {
			time.Sleep(time.Second)
			want = append(want, pair[0].record(n).ID)
			wantLedger()
			k.must(pair[1].alice.Deny(t.Context(), want[n]))
			wantLedger()
		}
		time.Sleep(60 * 24 * time.Hour)
		want = append(want, old.record(9).ID)
		wantLedger()
		if waiting := agenttest.All(t, current.agent.Waiting(t.Context())); len(waiting) != 1 {
			t.Errorf("%d wait", len(waiting))
		}
	})
}

func TestLedger_Retention(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		k.must(k.approve(k.terms(k.buy("before the setting")).ID))
		c := k.instance(t, func(c *poppy.Config) { c.Limits.LedgerRetention = 10 * 24 * time.Hour })
		c.must(c.answering(poppy.Yes(""), nil).buy("after"))
		doubt := c.doubtful("doubt", poppytest.LoseAnswer)
		time.Sleep(11 * 24 * time.Hour)
		if left := agenttest.All(t, c.alice.Ledger(t.Context())); len(left) != 1 || left[0].ID != doubt.ID || len(k.storedKeys("/ledger/")) != 1 {
			t.Errorf("left %+v", left)
		}
	})
}

func TestApproval_CostIsFlat(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		var calls, moved [2]int64
		for i, n := range []int{40, 400} {
			for j := range n {
				k.must(k.alice.Deny(t.Context(), k.record(n+j).ID))
				k.permit(func(p *poppy.Permission) { p.Company = fmt.Sprintf("shop%d.example", j) })
			}
			time.Sleep(11 * time.Minute)
			calls[i], moved[i] = k.cost(func(c *agentInstance) { c.must(c.buy(strconv.Itoa(n))) })
		}
		t.Logf("%d calls, %d bytes", calls, moved)
		if calls[1] > calls[0]+2 || moved[1] > moved[0]*3/2 {
			t.Error("the cost has grown")
		}
		k.permit(nil)
		denied := k.instance(t)
		k.Company.SetPrice("tea-green", 100)
		k.Company.Inject(poppytest.Fault{Kind: poppytest.Decline, OnlyApproved: true})
		_ = verdictAs[*poppy.NotPerformedError](t, denied.buy("declined"))
		for n := range 30 {
			k.must(k.alice.Deny(t.Context(), k.record(n).ID))
		}
		denied.terms(denied.buy("declined")) // The mark has moved, and still keeps the permission from applying.
	})
}

func TestUnanswered_Bounded(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		terms := []byte(`{"x":"` + strings.Repeat("x", 3<<20) + `"}`)
		var peak int
		for n := range 30 { // 120 MiB, were they all kept: terms are stored in base64.
			_, err := k.s.Record(t.Context(), poppy.Proposal{Channel: poppy.ChannelAPI, Action: "a", Operation: &operations.Operation{
				ID: "op", Revision: strconv.Itoa(n), Terms: terms, ExpiresAt: time.Now().Add(time.Hour),
			}})
			k.must(err)
			var stored int
			for _, r := range agenttest.Records(t, k.Store) {
				stored += len(r.Value)
			}
			peak = max(peak, stored)
		}
		t.Logf("at most %d MiB were stored", peak>>20)
		if peak > 81<<20 {
			t.Error("the limit is 81")
		}
		if waiting := agenttest.All(t, k.alice.Approvals(t.Context())); len(waiting) != 1 || waiting[0].Revision != "29" {
			t.Errorf("%d wait", len(waiting))
		}
	})
}

func TestTerms_TooLarge(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		op := `{"operation_id":"o","revision":"1","expires_at":"2099-01-01T00:00:00Z","terms":{"x":"` + strings.Repeat("x", 4<<20) + `"}}`
		k.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "/v1/purchases", Handler: fixedJSON(http.StatusForbidden, `{"error":"approval_required","operation":`+op+`}`)})
		_, parsed := operations.Parse([]byte(op))
		for _, err := range []error{k.buy("one"), parsed} {
			if !errors.Is(err, poppy.ErrTooLarge) || poppy.Explain(err).Code != "too_large" {
				t.Errorf("got %.200v", err)
			}
		}
	})
}

// upload approves a request of a size, and returns how many times that size was allocated.
func upload(tb testing.TB, size int) (float64, error) {
	f := poppytest.Start(tb, nil)
	var received atomic.Int64
	f.HandleAPI(poppytest.Route{Method: http.MethodPost, Path: "/uploads", Handler: func(http.ResponseWriter, *http.Request) {}})
	f.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: "/v1/uploads", Times: poppytest.Always, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		received.Store(n)
		if r.Header.Get(operations.Header) == "" {
			fixedJSON(http.StatusForbidden, `{"error":"approval_required","operation":{"operation_id":"o","revision":"1","expires_at":"2099-01-01T00:00:00Z","terms":{}}}`)(w, r)
		}
	})})
	agent := agenttest.New(tb, f, func(c *poppy.Config) {
		c.Store, c.SealingKeys, c.Limits.RequestBytes = store.NewMemory(), []poppy.SealingKey{poppy.NewSealingKey()}, 60<<20
	})
	s := agenttest.Open(tb, agent.User("alice"), f, &poppy.SessionOptions{
		OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) { return poppy.Yes(""), nil },
	})
	body := bytes.Repeat([]byte("x"), size)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	resp, err := s.Client().Post(f.APIURL("/uploads"), "application/octet-stream", bytes.NewReader(body))
	runtime.ReadMemStats(&after)
	if err == nil && (resp.Body.Close() != nil || received.Load() != int64(size)) {
		err = fmt.Errorf("%d bytes arrived", received.Load())
	}
	return float64(after.TotalAlloc-before.TotalAlloc) / float64(size), err
}

func TestApproval_LargeRequest(t *testing.T) {
	if _, err := upload(t, 3<<20); err != nil {
		t.Error(err)
	}
}

func BenchmarkApproval_LargeRequest(b *testing.B) {
	for _, mib := range []int{32, 40} {
		b.Run(strconv.Itoa(mib)+"MiB", func(b *testing.B) {
			for b.Loop() {
				times, err := upload(b, mib<<20)
				if err != nil {
					b.Fatal(err)
				}
				b.ReportMetric(times, "allocated/size")
				if times > 16 {
					b.Errorf("%.1f times its size was allocated", times)
				}
			}
		})
	}
}

func TestPending_BlocksOnlyItsOwnCompany(t *testing.T) {
	withLedgerFixture(t, func(t *testing.T, k *ledgerFixture) {
		other := poppytest.Start(t, &poppytest.Options{Domain: "other.example", Network: k.Company.Network()})
		c := k.instance(t, func(c *poppy.Config) { c.Limits.Pending = 1 })
		elsewhere := agenttest.Open(t, c.alice, other, nil)
		for i, s := range []*poppy.Session{c.s, elsewhere, c.s} {
			_, approval := s.Record(t.Context(), poppy.Proposal{Channel: "elsewhere", Action: "ring", Terms: []byte("{}"), Identity: strconv.Itoa(i)})
			_, signIn := s.RequestSignIn(t.Context(), signin.Request{Scopes: []string{"orders:read", "orders:write"}[:1+i/2]})
			if full := i == 2; errors.Is(approval, poppy.ErrTooMany) != full || errors.Is(signIn, poppy.ErrTooMany) != full {
				t.Errorf("request %d: %v, and %v", i, approval, signIn)
			}
		}
	})
}
