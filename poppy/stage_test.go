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

// A stage is a Company, and a sealed store for any number of instances of one
// agent, all in memory and on fake time.
type stage struct {
	*testing.T
	ctx     context.Context
	co      *poppytest.Company
	records *store.Memory
	key     poppy.SealingKey
}

func onStage(t *testing.T, opts poppytest.Options, test func(*stage)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		opts.InMemory = true
		test(&stage{T: t, ctx: t.Context(), co: poppytest.Start(t, &opts), records: store.NewMemory(), key: poppy.NewSealingKey()})
	})
}

// overBothProtocols runs test over HTTP/1.1 and over HTTP/2.
func overBothProtocols(t *testing.T, test func(*stage)) {
	t.Run("HTTP1", func(t *testing.T) { onStage(t, poppytest.Options{HTTP1: true}, test) })
	t.Run("HTTP2", func(t *testing.T) { onStage(t, poppytest.Options{}, test) })
}

// A replica is an instance of the agent, with its own way to the store.
type replica struct {
	*poppy.Agent
	stage *stage
	store *riggedStore
	alice *poppy.User
}

func (x *stage) start(edits ...func(*poppy.Config)) *replica {
	x.Helper()
	rigged := &riggedStore{Store: x.records}
	agent := agenttest.New(x, x.co, append([]func(*poppy.Config){func(c *poppy.Config) {
		c.Store, c.SealingKeys = rigged, []poppy.SealingKey{x.key}
	}}, edits...)...)
	x.Cleanup(func() { rigged.rig(nil) })
	return &replica{Agent: agent, stage: x, store: rigged, alice: agent.User("alice")}
}

// open opens Alice's Session.
func (r *replica) open(opts *poppy.SessionOptions) *poppy.Session {
	r.stage.Helper()
	return agenttest.Open(r.stage, r.alice, r.stage.co, opts)
}

// signedIn returns Alice's Session, signed in and warm.
func (r *replica) signedIn() *poppy.Session {
	r.stage.Helper()
	s := r.open(nil)
	agenttest.SignIn(r.stage, s, "orders:read")
	r.stage.get(s, "/orders")
	return s
}

// joined returns Alice's Session, warm on a sign-in that was made elsewhere.
func (r *replica) joined() *poppy.Session {
	r.stage.Helper()
	s := r.open(nil)
	r.stage.get(s, "/orders")
	return s
}

// try reads a path of the API, and takes any status but 200 for an error.
func (x *stage) try(s *poppy.Session, path string) error {
	status, _, err := agenttest.Do(x.ctx, s, http.MethodGet, x.co.APIURL(path), "")
	if err == nil && status != http.StatusOK {
		err = errors.New(http.StatusText(status))
	}
	return err
}

// get reads a path of the API, and returns whom the Company saw.
func (x *stage) get(s *poppy.Session, path string) poppytest.Caller {
	x.Helper()
	agenttest.Get(x, s, x.co.APIURL(path))
	return *x.last("/v1" + path).Caller
}

func (x *stage) addToCart(s *poppy.Session) (int, error) {
	status, _, err := agenttest.Do(x.ctx, s, http.MethodPost, x.co.APIURL("/cart/items"), `{"sku":"kettle-steel"}`)
	return status, err
}

func (x *stage) last(path string) poppytest.Request {
	x.Helper()
	requests := x.co.RequestsTo("", path)
	if len(requests) == 0 {
		x.Fatalf("no request to %s", path)
	}
	return requests[len(requests)-1]
}

// sent checks how many requests have reached a path.
func (x *stage) sent(path string, want int) {
	x.Helper()
	if got := len(x.co.RequestsTo("", path)); got != want {
		x.Errorf("%d requests to %s, want %d", got, path, want)
	}
}

func (x *stage) must(err error) {
	x.Helper()
	if err != nil {
		x.Fatal(err)
	}
}

// is checks that err matches want, and says each of words.
func (x *stage) is(err, want error, words ...string) {
	x.Helper()
	if !errors.Is(err, want) {
		x.Fatalf("got %v, want %v", err, want)
	}
	x.says(err, words...)
}

func (x *stage) says(err error, words ...string) {
	x.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			x.Errorf("the error does not say %q: %v", word, err)
		}
	}
}

func errorOfType[E error](x *stage, err error) E {
	x.Helper()
	typed, ok := errors.AsType[E](err)
	if !ok {
		x.Fatalf("got %v, want a %T", err, typed)
	}
	return typed
}

// needsSignIn reads a path, and returns the sign-in that this has to ask for.
func (x *stage) needsSignIn(s *poppy.Session, path string) *poppy.SignInRequiredError {
	x.Helper()
	return errorOfType[*poppy.SignInRequiredError](x, x.try(s, path))
}

// takes checks how long work takes, in fake time.
func (x *stage) takes(least, most time.Duration, work func()) {
	x.Helper()
	start := time.Now()
	work()
	if took := time.Since(start); took < least || took > most {
		x.Errorf("it took %v, want %v to %v", took, least, most)
	}
}

// atOnce runs work n times at once, and fails on the first error.
func (x *stage) atOnce(n int, work func(i int) error) {
	x.Helper()
	failures := make([]error, n)
	var all sync.WaitGroup
	for i := range n {
		all.Go(func() { failures[i] = work(i) })
	}
	all.Wait()
	for _, err := range failures {
		x.must(err)
	}
}

// aside starts work, and returns a function that waits for it.
func (*stage) aside(work func() error) func() error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return func() error { return <-done }
}

// answer makes a path answer so, as often as times says.
func (x *stage) answer(path string, times, status int, body string, header ...string) {
	x.co.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: path, Times: times, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})})
}

// device is a Device Sign-In that person answers.
func (x *stage) device(person poppytest.Person) signin.Device {
	person.Company = x.co
	return signin.Device{Show: func(ctx context.Context, p signin.DevicePrompt) error {
		return person.ConsentDevice(ctx, p.URL, p.UserCode)
	}}
}

func (*stage) scopes(scopes ...string) signin.Request { return signin.Request{Scopes: scopes} }

// stored returns the version of every record, which any write changes.
func (x *stage) stored() map[string]store.Version {
	versions := map[string]store.Version{}
	page, err := x.records.List(x.ctx, "", "", 10_000)
	x.must(err)
	for _, record := range page {
		versions[record.Key] = record.Version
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

// A riggedStore counts calls, and lets a test stand between them and the store.
type riggedStore struct {
	store.Store
	calls   atomic.Int64
	between atomic.Pointer[func(storeCall) error]
}

func (s *riggedStore) rig(between func(storeCall) error) { s.between.Store(&between) }

func (s *riggedStore) pass(c storeCall) error {
	s.calls.Add(1)
	if between := s.between.Load(); between != nil && *between != nil {
		return (*between)(c)
	}
	return c.do()
}

func (s *riggedStore) Get(ctx context.Context, key string) (record store.Record, err error) {
	err = s.pass(storeCall{ctx, key, false, func() (err error) {
		record, err = s.Store.Get(context.WithoutCancel(ctx), key)
		return err
	}})
	return record, err
}

func (s *riggedStore) Swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (version store.Version, err error) {
	err = s.pass(storeCall{ctx, key, true, func() (err error) {
		version, err = s.Store.Swap(context.WithoutCancel(ctx), key, old, value, expires)
		return err
	}})
	return version, err
}
