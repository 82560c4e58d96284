package poppy_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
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
)

// A ledgerFixture is a Company and a store, at which Alice is signed in on a first instance.
type ledgerFixture struct {
	agenttest.Fixture
	*agentInstance
	key poppy.SealingKey
}

// An agentInstance is one instance of the agent, with its own connection to the store.
type agentInstance struct {
	t       *testing.T
	company *poppytest.Company
	line    *storeLine
	agent   *poppy.Agent
	alice   *poppy.User
	s       *poppy.Session
}

// withLedgerFixture runs test in fake time.
func withLedgerFixture(t *testing.T, test func(*testing.T, *ledgerFixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		k := &ledgerFixture{Fixture: agenttest.Start(t, &poppytest.Options{InMemory: true}), key: poppy.NewSealingKey()}
		k.agentInstance = k.instance(t)
		agenttest.SignIn(t, k.s)
		test(t, k)
	})
}

func (k *ledgerFixture) instance(t *testing.T, edits ...func(*poppy.Config)) *agentInstance {
	c := &agentInstance{t: t, company: k.Company, line: &storeLine{Store: k.Store}}
	c.agent = agenttest.New(t, k.Company, func(config *poppy.Config) {
		config.Store, config.SealingKeys = c.line, []poppy.SealingKey{k.key}
		config.Checks = map[string]poppy.Check{"total": checkTotal}
		for _, edit := range edits {
			edit(config)
		}
	})
	return c.as("alice", nil)
}

// as returns the same instance with a Session of its own.
func (c *agentInstance) as(user string, opts *poppy.SessionOptions) *agentInstance {
	other := *c
	other.alice = c.agent.User(user)
	other.s = agenttest.Open(c.t, other.alice, c.company, opts)
	return &other
}

// answering returns the same instance with a callback that gives one answer.
func (c *agentInstance) answering(answer poppy.Answer, asked *[]*poppy.Approval) *agentInstance {
	return c.as(c.alice.Name(), &poppy.SessionOptions{OnApproval: func(_ context.Context, a *poppy.Approval) (poppy.Answer, error) {
		if asked != nil {
			*asked = append(*asked, a)
		}
		return answer, nil
	}})
}

// checkTotal covers any terms with a total or a price.
func checkTotal(_ context.Context, a *poppy.Approval, _ *poppy.Permission) (poppy.CheckResult, error) {
	var terms struct{ Total, Price poppytest.Money }
	if err := json.Unmarshal(a.Terms, &terms); err != nil {
		return poppy.CheckResult{}, err
	}
	cents, err := strconv.ParseInt(strings.Replace(terms.Total.Amount+terms.Price.Amount, ".", "", 1), 10, 64)
	return poppy.CheckResult{Covered: true, Amount: cents, Currency: "EUR"}, err
}

// buy asks for 6.50 EUR of tea. The note tells one purchase from another.
func (c *agentInstance) buy(note string) error {
	return c.post("/purchases", fmt.Sprintf(`{"sku":"tea-green","note":%q}`, note))
}

func (c *agentInstance) post(path, body string) error {
	status, text, err := agenttest.Do(c.t.Context(), c.s, http.MethodPost, c.company.APIURL(path), body)
	if err == nil && status != http.StatusOK {
		return fmt.Errorf("%w: status %d: %s", operations.ErrNotPerformed, status, text)
	}
	return err
}

// terms returns the approval that err says is needed.
func (c *agentInstance) terms(err error) *poppy.Approval {
	c.t.Helper()
	return verdictAs[*poppy.ApprovalRequiredError](c.t, err).Approval
}

func (c *agentInstance) approve(id string) error {
	_, err := c.alice.Approve(c.t.Context(), id, nil)
	return err
}

func (c *agentInstance) settle(id string) error {
	_, err := c.alice.Settle(c.t.Context(), id)
	return err
}

// doubtful leaves a purchase in doubt, by a fault that lasts for all attempts.
func (c *agentInstance) doubtful(note string, kind poppytest.FaultKind) *poppy.Approval {
	c.t.Helper()
	a := c.terms(c.buy(note))
	c.company.Inject(poppytest.Fault{Kind: kind, OnlyApproved: true, Times: poppytest.Always})
	defer c.company.ClearFaults()
	return verdictAs[*poppy.OutcomeUnknownError](c.t, c.approve(a.ID)).Approval
}

func (c *agentInstance) permit(edit func(*poppy.Permission)) *poppy.Permission {
	c.t.Helper()
	p := poppy.Permission{
		Instruction: "Keep me in tea", Company: " Shop.Example", Action: "POST " + c.company.APIURL("/*"),
		Check: "total", ExpiresAt: time.Now().Add(72 * time.Hour),
	}
	if edit != nil {
		edit(&p)
	}
	stored, err := c.alice.Permit(c.t.Context(), p)
	c.must(err)
	return stored
}

func (c *agentInstance) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *agentInstance) wantEntry(id string, outcome operations.Outcome, reason poppy.Reason) *poppy.Approval {
	c.t.Helper()
	a, err := c.alice.Approval(c.t.Context(), id)
	c.must(err)
	if a.Outcome != outcome || a.Reason != reason {
		c.t.Fatalf("the ledger says %s %q, want %s %q", a.Outcome, a.Reason, outcome, reason)
	}
	return a
}

// wantBought checks how many purchases the Company made, and approvals it saw.
func (c *agentInstance) wantBought(purchases, approvals int) {
	c.t.Helper()
	if bought, seen := c.company.TimesPerformed("purchase"), len(c.company.Approvals()); bought != purchases || seen != approvals {
		c.t.Fatalf("%d purchases on %d approvals, want %d on %d", bought, seen, purchases, approvals)
	}
}

// verdictAs returns the E in err, which has to match exactly one of the two marks.
func verdictAs[E error](t *testing.T, err error) E {
	t.Helper()
	found, ok := errors.AsType[E](err)
	if !ok || errors.Is(err, operations.ErrNotPerformed) == errors.Is(err, operations.ErrOutcomeUnknown) {
		t.Fatalf("got %v, want a %T with one outcome", err, found)
	}
	return found
}

// answerApproval has the Company answer approved requests with a fixed response.
func answerApproval(co *poppytest.Company, times, status int, body string) {
	co.Inject(poppytest.Fault{Kind: poppytest.Replace, OnlyApproved: true, Times: times, Handler: fixedJSON(status, body)})
}

func fixedJSON(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// A storeLine passes calls to a store, through a hook if it has one.
type storeLine struct {
	store.Store
	hook atomic.Pointer[func(key string, write bool, call func() error) error]
}

var errLineDown = errors.New("the line to the store is down")

func (l *storeLine) set(hook func(key string, write bool, call func() error) error) {
	l.hook.Store(&hook)
}
func (l *storeLine) mend() { l.hook.Store(nil) }

// failAt fails count calls from the n-th on, and reports whether it came to that.
// If committed is set, the store acts on the first of them all the same.
func (l *storeLine) failAt(n, count int, committed bool) (struck func() bool) {
	var calls atomic.Int64
	l.set(func(_ string, _ bool, call func() error) error {
		i := int(calls.Add(1)) - n
		if i < 0 || i >= count {
			return call()
		}
		if i == 0 && committed {
			_ = call()
		}
		return errLineDown
	})
	return func() bool { return int(calls.Load()) >= n }
}

func (l *storeLine) through(key string, write bool, call func() error) error {
	if hook := l.hook.Load(); hook != nil && !agenttest.IsDocument(key) {
		return (*hook)(key, write, call)
	}
	return call()
}

func (l *storeLine) Get(ctx context.Context, key string) (record store.Record, err error) {
	err = l.through(key, false, func() error { record, err = l.Store.Get(ctx, key); return err })
	return record, err
}

func (l *storeLine) Swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (version store.Version, err error) {
	err = l.through(key, true, func() error { version, err = l.Store.Swap(ctx, key, old, value, expires); return err })
	return version, err
}

func (l *storeLine) List(ctx context.Context, prefix, after string, limit int) (page []store.Record, err error) {
	err = l.through(prefix, false, func() error { page, err = l.Store.List(ctx, prefix, after, limit); return err })
	return page, err
}

// storedKeys returns the keys in the store that contain part, but for those of documents.
func (k *ledgerFixture) storedKeys(part string) (keys []string) {
	for _, r := range agenttest.Records(k.t, k.Store) {
		if strings.Contains(r.Key, part) && !agenttest.IsDocument(r.Key) {
			keys = append(keys, r.Key)
		}
	}
	return keys
}
