package poppy_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/conversation"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/signin"
)

// A storeFixture is a Company and a sealed store, for tests of what is stored about a User.
type storeFixture struct {
	agenttest.Fixture
	key poppy.SealingKey
}

func withStoreFixture(t *testing.T, test func(storeFixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		test(storeFixture{agenttest.Start(t, &poppytest.Options{InMemory: true}), poppy.NewSealingKey()})
	})
}

func (d storeFixture) agent(edits ...func(*poppy.Config)) *poppy.Agent {
	return d.Instance(func(c *poppy.Config) {
		c.SealingKeys = []poppy.SealingKey{d.key}
		c.RecentActivity = 50
		c.HostedSignIn.InsecureSkipUserCheck = true
		c.Checks = map[string]poppy.Check{"never": func(context.Context, *poppy.Approval, *poppy.Permission) (poppy.CheckResult, error) {
			return poppy.CheckResult{}, nil
		}}
		for _, edit := range edits {
			edit(c)
		}
	})
}

// alice returns Alice on a new instance.
func (d storeFixture) alice(edits ...func(*poppy.Config)) *poppy.User {
	return d.agent(edits...).User("alice")
}

func (d storeFixture) open(u *poppy.User) *poppy.Session { return agenttest.Open(d, u, d.Company, nil) }

func (d storeFixture) signIn(u *poppy.User) *poppy.Session {
	s := d.open(u)
	agenttest.SignIn(d.T, s)
	return s
}

func (d storeFixture) check(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d storeFixture) send(s *poppy.Session, method, path, body string) error {
	_, _, err := agenttest.Do(d.Context(), s, method, d.Company.APIURL(path), body)
	return err
}

// propose leaves a purchase pending, and returns its ID.
func (d storeFixture) propose(s *poppy.Session, note string) string {
	d.Helper()
	err := d.send(s, http.MethodPost, "/purchases", fmt.Sprintf(`{"sku":"tea-green","note":%q}`, note))
	required, ok := errors.AsType[*poppy.ApprovalRequiredError](err)
	if !ok {
		d.Fatalf("got %v, want terms", err)
	}
	return required.Approval.ID
}

func (d storeFixture) permit(u *poppy.User) {
	_, err := u.Permit(d.Context(), poppy.Permission{
		Instruction: "Keep me in tea", Company: d.Company.Domain(), Action: "*", Check: "never", ExpiresAt: time.Now().Add(time.Hour),
	})
	d.check(err)
}

// fill gives u a sign-in, two approvals in doubt and one pending, two permissions,
// a pending sign-in with its link, a conversation and activity.
func (d storeFixture) fill(u *poppy.User) {
	ctx, s := d.Context(), d.signIn(u)
	for _, note := range []string{"first", "second"} {
		id := d.propose(s, note)
		d.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true, Times: poppytest.Always})
		if _, err := u.Approve(ctx, id, nil); err == nil {
			d.Fatal("the answer was not lost")
		}
		d.Company.ClearFaults()
		d.permit(u)
	}
	d.propose(s, "pending")
	request, err := s.RequestSignIn(ctx, signin.Request{Scopes: []string{"orders:read"}})
	d.check(err)
	_, err = u.SignInLink(ctx, request.ID)
	d.check(err)
	d.converse(s)
	time.Sleep(2 * time.Second)
}

func (d storeFixture) converse(s *poppy.Session) *conversation.Conversation {
	client, err := conversation.New(s, nil)
	d.check(err)
	started, _, err := client.Ask(d.Context(), conversation.FromAgent("hello"))
	d.check(err)
	return started
}

// stored returns the records whose keys contain part, apart from the Agent's own.
func (d storeFixture) stored(part string) (records []store.Record) {
	for _, r := range agenttest.Records(d, d.Store) {
		if strings.Contains(r.Key, part) && r.Key != "index" && r.Key != "shared/owner" && !agenttest.IsDocument(r.Key) {
			records = append(records, r)
		}
	}
	return records
}

func (d storeFixture) wantNothingLeft() {
	d.Helper()
	for _, r := range d.stored("") {
		d.Errorf("left in the store: %s", r.Key)
	}
	if live := len(d.Company.Grants()); live > 0 {
		d.Errorf("%d grants are live", live)
	}
}

// damage flips a bit in the first record whose key contains part.
func (d storeFixture) damage(part string) {
	r := d.stored(part)[0]
	r.Value[len(r.Value)/2] ^= 1
	_, err := d.Store.Swap(d.Context(), r.Key, r.Version, r.Value, r.Expires)
	d.check(err)
}

// A swapHook is a store that passes each Swap through a function, once it has one.
type swapHook struct {
	store.Store
	hook atomic.Pointer[func(key string, swap func() error) error]
}

func (s *swapHook) set(hook func(key string, swap func() error) error) { s.hook.Store(&hook) }
func (s *swapHook) use(c *poppy.Config)                                { c.Store = s }

func (s *swapHook) Swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (version store.Version, err error) {
	swap := func() error {
		version, err = s.Store.Swap(ctx, key, old, value, expires)
		return err
	}
	if hook := s.hook.Load(); hook != nil && !agenttest.IsDocument(key) {
		err = (*hook)(key, swap)
	} else {
		err = swap()
	}
	return version, err
}
