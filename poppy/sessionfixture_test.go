package poppy_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/signin"
)

// A sessionFixture is a Company, and a sealed store for any number of instances of one
// agent, all in memory and on fake time.
type sessionFixture struct {
	agenttest.Fixture
	ctx context.Context
	key poppy.SealingKey
}

func withSessionFixture(t *testing.T, opts poppytest.Options, test func(*sessionFixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		opts.InMemory = true
		test(&sessionFixture{ctx: t.Context(), Fixture: agenttest.Start(t, &opts), key: poppy.NewSealingKey()})
	})
}

// overBothProtocols runs test over HTTP/1.1 and over HTTP/2.
func overBothProtocols(t *testing.T, test func(*sessionFixture)) {
	t.Run("HTTP1", func(t *testing.T) { withSessionFixture(t, poppytest.Options{HTTP1: true}, test) })
	t.Run("HTTP2", func(t *testing.T) { withSessionFixture(t, poppytest.Options{}, test) })
}

// A replica is an instance of the agent, with its own way to the store.
type replica struct {
	*poppy.Agent
	fixture *sessionFixture
	store   *faultyStore
	alice   *poppy.User
}

func (x *sessionFixture) start(edits ...func(*poppy.Config)) *replica {
	x.Helper()
	faulty := &faultyStore{Store: x.Store}
	agent := x.Instance(append([]func(*poppy.Config){func(c *poppy.Config) {
		c.Store, c.SealingKeys = faulty, []poppy.SealingKey{x.key}
	}}, edits...)...)
	x.Cleanup(func() { faulty.intercept(nil) })
	return &replica{Agent: agent, fixture: x, store: faulty, alice: agent.User("alice")}
}

// open opens Alice's Session.
func (r *replica) open(opts *poppy.SessionOptions) *poppy.Session {
	r.fixture.Helper()
	return agenttest.Open(r.fixture, r.alice, r.fixture.Company, opts)
}

// signedIn returns Alice's Session, signed in and warm.
func (r *replica) signedIn() *poppy.Session {
	r.fixture.Helper()
	s := r.open(nil)
	agenttest.SignIn(r.fixture, s, "orders:read")
	r.fixture.get(s, "/orders")
	return s
}

// joined returns Alice's Session, warm on a sign-in that was made elsewhere.
func (r *replica) joined() *poppy.Session {
	r.fixture.Helper()
	s := r.open(nil)
	r.fixture.get(s, "/orders")
	return s
}

// try reads a path of the API, and takes any status but 200 for an error.
func (x *sessionFixture) try(s *poppy.Session, path string) error {
	status, _, err := agenttest.Do(x.ctx, s, http.MethodGet, x.Company.APIURL(path), "")
	if err == nil && status != http.StatusOK {
		err = errors.New(http.StatusText(status))
	}
	return err
}

// get reads a path of the API, and returns whom the Company saw.
func (x *sessionFixture) get(s *poppy.Session, path string) poppytest.Caller {
	x.Helper()
	agenttest.Get(x, s, x.Company.APIURL(path))
	return *x.last("/v1" + path).Caller
}

func (x *sessionFixture) addToCart(s *poppy.Session) (int, error) {
	status, _, err := agenttest.Do(x.ctx, s, http.MethodPost, x.Company.APIURL("/cart/items"), `{"sku":"kettle-steel"}`)
	return status, err
}

func (x *sessionFixture) last(path string) poppytest.Request {
	x.Helper()
	requests := x.Company.RequestsTo("", path)
	if len(requests) == 0 {
		x.Fatalf("no request to %s", path)
	}
	return requests[len(requests)-1]
}

// sent checks how many requests have reached a path.
func (x *sessionFixture) sent(path string, want int) {
	x.Helper()
	if got := len(x.Company.RequestsTo("", path)); got != want {
		x.Errorf("%d requests to %s, want %d", got, path, want)
	}
}

// is checks that err matches want, and says each of words.
func (x *sessionFixture) is(err, want error, words ...string) {
	x.Helper()
	if !errors.Is(err, want) {
		x.Fatalf("got %v, want %v", err, want)
	}
	x.says(err, words...)
}

func (x *sessionFixture) says(err error, words ...string) {
	x.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			x.Errorf("the error does not say %q: %v", word, err)
		}
	}
}

func errorOfType[E error](x *sessionFixture, err error) E {
	x.Helper()
	typed, ok := errors.AsType[E](err)
	if !ok {
		x.Fatalf("got %v, want a %T", err, typed)
	}
	return typed
}

// needsSignIn reads a path, and returns the sign-in that this has to ask for.
func (x *sessionFixture) needsSignIn(s *poppy.Session, path string) *poppy.SignInRequiredError {
	x.Helper()
	return errorOfType[*poppy.SignInRequiredError](x, x.try(s, path))
}

// takes checks how long work takes, in fake time.
func (x *sessionFixture) takes(least, most time.Duration, work func()) {
	x.Helper()
	start := time.Now()
	work()
	if took := time.Since(start); took < least || took > most {
		x.Errorf("it took %v, want %v to %v", took, least, most)
	}
}

// atOnce runs work n times at once, and fails on the first error.
func (x *sessionFixture) atOnce(n int, work func(i int) error) {
	x.Helper()
	failures := make([]error, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { failures[i] = work(i) })
	}
	all.Wait()
	for _, err := range failures {
		x.Must(err)
	}
}

// aside starts work, and returns a function that waits for it.
func (*sessionFixture) aside(work func() error) func() error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return func() error { return <-done }
}

// answer makes a path answer so, as often as times says.
func (x *sessionFixture) answer(path string, times, status int, body string, header ...string) {
	x.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: path, Times: times, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})})
}

// device is a Device Sign-In that person answers.
func (x *sessionFixture) device(person poppytest.Person) signin.Device {
	person.Company = x.Company
	return signin.Device{Show: func(ctx context.Context, p signin.DevicePrompt) error {
		return person.ConsentDevice(ctx, p.URL, p.UserCode)
	}}
}

func (*sessionFixture) scopes(scopes ...string) signin.Request { return signin.Request{Scopes: scopes} }

// stored returns the version of every record, which any write changes.
func (x *sessionFixture) stored() map[string]store.Version {
	versions := map[string]store.Version{}
	for _, record := range agenttest.Records(x, x.Store) {
		if !agenttest.IsDocument(record.Key) {
			versions[record.Key] = record.Version
		}
	}
	return versions
}

// A storeCall is one Get or Swap. Do passes it on to the store.
type storeCall struct {
	context.Context
	key   string
	write bool
	do    func() error
}

func (c storeCall) onAccount() bool { return strings.Contains(c.key, "/account/") }

var errStoreDown = errors.New("connection refused")

func failEveryCall(storeCall) error { return errStoreDown }

func hangEveryCall(c storeCall) error {
	<-c.Done()
	return c.Err()
}

// A faultyStore counts calls, and lets a test stand between them and the store.
type faultyStore struct {
	store.Store
	calls   atomic.Int64
	between atomic.Pointer[func(storeCall) error]
}

func (s *faultyStore) intercept(between func(storeCall) error) { s.between.Store(&between) }

func (s *faultyStore) pass(c storeCall) error {
	if agenttest.IsDocument(c.key) {
		return c.do()
	}
	s.calls.Add(1)
	if between := s.between.Load(); between != nil && *between != nil {
		return (*between)(c)
	}
	return c.do()
}

func (s *faultyStore) Get(ctx context.Context, key string) (record store.Record, err error) {
	err = s.pass(storeCall{ctx, key, false, func() (err error) {
		record, err = s.Store.Get(context.WithoutCancel(ctx), key)
		return err
	}})
	return record, err
}

func (s *faultyStore) Swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (version store.Version, err error) {
	err = s.pass(storeCall{ctx, key, true, func() (err error) {
		version, err = s.Store.Swap(context.WithoutCancel(ctx), key, old, value, expires)
		return err
	}})
	return version, err
}
