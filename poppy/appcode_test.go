package poppy_test

import (
	"context"
	"crypto"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

// An appHook is run by some piece of the application's code, with the context that it was given.
type appHook func(context.Context)

type hookedStore struct {
	store.Store
	hook appHook
}

func (s hookedStore) Get(ctx context.Context, key string) (store.Record, error) {
	s.hook(ctx)
	return s.Store.Get(ctx, key)
}

func (s hookedStore) Swap(ctx context.Context, key string, old store.Version, value []byte, expires time.Time) (store.Version, error) {
	s.hook(ctx)
	return s.Store.Swap(ctx, key, old, value, expires)
}

type hookedLog struct {
	slog.Handler
	hook appHook
}

func (hookedLog) Enabled(context.Context, slog.Level) bool { return true }

func (h hookedLog) Handle(ctx context.Context, _ slog.Record) error {
	h.hook(ctx)
	return nil
}

type hookedSigner struct {
	crypto.Signer
	hook appHook
}

func (s hookedSigner) Sign(random io.Reader, digest []byte, opts crypto.SignerOpts) ([]byte, error) {
	s.hook(context.Background())
	return s.Signer.Sign(random, digest, opts)
}

type hookedConn struct {
	net.Conn
	hook appHook
}

func (c hookedConn) Write(p []byte) (int, error) {
	c.hook(context.Background())
	return c.Conn.Write(p)
}

// configHooks put a hook in each piece of the application's code that a Config has.
var configHooks = map[string]func(*poppy.Config, appHook){
	"Store": func(c *poppy.Config, hook appHook) {
		c.Store, c.InsecureUnsealedStore, c.RecentActivity = hookedStore{c.Store, hook}, true, 5
	},
	"Logger": func(c *poppy.Config, hook appHook) { c.Logger = slog.New(hookedLog{slog.DiscardHandler, hook}) },
	"Signer": func(c *poppy.Config, hook appHook) { c.Keys = []crypto.Signer{hookedSigner{c.Keys[0], hook}} },
	"ContextSigner": func(c *poppy.Config, hook appHook) {
		key := c.Keys[0]
		c.Keys = []crypto.Signer{session.ExternalKey(key.Public(), func(ctx context.Context, req session.SignRequest) ([]byte, error) {
			hook(ctx)
			return key.Sign(nil, req.Digest, req.Options)
		})}
	},
	"OnExchange": func(c *poppy.Config, hook appHook) {
		c.OnExchange = func(ctx context.Context, _ poppy.Exchange) { hook(ctx) }
	},
	"Proxy": func(c *poppy.Config, hook appHook) {
		c.Network.Proxy = func(r *http.Request) (*url.URL, error) {
			hook(r.Context())
			return nil, nil
		}
	},
	"VetHost": func(c *poppy.Config, hook appHook) {
		c.Network.VetHost = func(ctx context.Context, _, _ string) error {
			hook(ctx)
			return nil
		}
	},
	"DialContext": func(c *poppy.Config, hook appHook) {
		dial := c.Network.DialContext
		c.Network.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			hook(ctx)
			return dial(ctx, network, addr)
		}
	},
}

// appCompany has its issuer outside its domain, so that VetHost is asked.
func appCompany(t *testing.T) *poppytest.Company {
	return poppytest.Start(t, &poppytest.Options{InMemory: true, Issuer: poppytest.IssuerOptions{URL: "https://login.example"}})
}

func getOrders(ctx context.Context, s *poppy.Session, co *poppytest.Company) error {
	status, _, err := agenttest.Do(ctx, s, http.MethodGet, co.APIURL("/orders"), "")
	if err == nil && status != http.StatusOK {
		return errors.New(http.StatusText(status))
	}
	return err
}

func TestPanic_KeepsTheSignIn(t *testing.T) {
	for name, install := range configHooks {
		t.Run(name, func(t *testing.T) {
			// The panic comes at each call in turn, around a refresh on new connections.
			for nth, reached := int64(1), true; reached; nth++ {
				synctest.Test(t, func(t *testing.T) {
					var countdown atomic.Int64
					co := appCompany(t)
					agent := agenttest.New(t, co, func(c *poppy.Config) {
						install(c, func(context.Context) {
							if countdown.Add(-1) == 0 {
								panic("out of order")
							}
						})
					})
					s := agenttest.Open(t, agent.User("alice"), co, nil)
					agenttest.SignIn(t, s)
					time.Sleep(5 * time.Minute)
					co.ExpireTokens()

					countdown.Store(nth)
					if err := getOrders(t.Context(), s, co); err != nil && !strings.Contains(err.Error(), "panicked: out of order") {
						t.Errorf("call %d: the error does not tell of the panic: %v", nth, err)
					}
					time.Sleep(time.Minute)
					reached = countdown.Swap(0) <= 0
					if !reached && nth == 1 {
						t.Error("it was never called")
					}
					co.ExpireTokens()
					if err := getOrders(t.Context(), s, co); err != nil {
						t.Errorf("after a panic at call %d: %v", nth, err)
					}
				})
			}
		})
	}
}

func TestPanic_Connection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var broken atomic.Bool
		co := appCompany(t)
		agent := agenttest.New(t, co, func(c *poppy.Config) {
			c.Network.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
				conn, err := co.DialContext(ctx, network, addr)
				return hookedConn{conn, func(context.Context) {
					if broken.Load() {
						panic("out of order")
					}
				}}, err
			}
		})
		s := agenttest.Open(t, agent.User("alice"), co, nil)
		agenttest.SignIn(t, s)
		agenttest.Get(t, s, co.APIURL("/orders"))
		broken.Store(true)
		if err := getOrders(t.Context(), s, co); err == nil {
			t.Error("no error")
		}
		broken.Store(false)
		if err := getOrders(t.Context(), s, co); err != nil {
			t.Error(err)
		}
	})
}

func TestPanic_Flow(t *testing.T) {
	for name, flow := range map[string]signin.Flow{
		"Show":   signin.Device{Show: func(context.Context, signin.DevicePrompt) error { panic("out of order") }},
		"Listen": signin.Direct{Open: func(context.Context, string) error { return nil }, Listen: func(context.Context, string, string) (net.Listener, error) { panic("out of order") }},
		"Open":   signin.Direct{Open: func(context.Context, string) error { panic("out of order") }},
		"Credentials": signin.Mediated{Credentials: func(context.Context, signin.CredentialPrompt) (map[string]session.Secret, error) {
			panic("out of order")
		}},
	} {
		co := poppytest.Start(t, nil)
		s := agenttest.Open(t, agenttest.New(t, co).User("alice"), co, nil)
		err := s.SignIn(t.Context(), flow, signin.Request{Scopes: []string{"orders:read"}})
		if err == nil || !strings.Contains(err.Error(), name+" panicked: out of order") {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestPanic_Approval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		co := appCompany(t)
		user := agenttest.New(t, co, func(c *poppy.Config) {
			c.Checks = map[string]poppy.Check{"any": func(context.Context, *poppy.Approval, *poppy.Permission) (poppy.CheckResult, error) {
				panic("in the check")
			}}
		}).User("alice")
		_, err := user.Permit(t.Context(), poppy.Permission{
			Instruction: "Buy tea", Company: co.Domain(), Action: "POST " + co.APIURL("/purchases"), Check: "any", ExpiresAt: time.Now().Add(time.Hour),
		})
		if err != nil {
			t.Fatal(err)
		}
		s := agenttest.Open(t, user, co, &poppy.SessionOptions{
			OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) { panic("in the card") },
		})
		agenttest.SignIn(t, s)
		_, _, err = agenttest.Do(t.Context(), s, http.MethodPost, co.APIURL("/purchases"), `{"sku":"tea-green","quantity":1}`)
		unsent, ok := errors.AsType[*poppy.NotPerformedError](err)
		if !ok || !strings.Contains(err.Error(), "OnApproval panicked: in the card") {
			t.Fatalf("got %v", err)
		}
		if _, err := user.Approve(t.Context(), unsent.Approval.ID, nil); err != nil || co.TimesPerformed("purchase") != 1 {
			t.Errorf("approving it afterwards: %v, performed %d times", err, co.TimesPerformed("purchase"))
		}
	})
}

func TestPanic_HostedSignIn(t *testing.T) {
	co := appCompany(t)
	agent := agenttest.New(t, co, func(c *poppy.Config) {
		c.HostedSignIn.IdentifyUser = func(*http.Request) (string, error) { panic("out of order") }
		c.HostedSignIn.Done = func(http.ResponseWriter, *http.Request, poppy.SignInResult) { panic("out of order") }
	})
	user := agent.User("alice")
	request, err := agenttest.Open(t, user, co, nil).RequestSignIn(t.Context(), signin.Request{Scopes: []string{"orders:read"}})
	if err != nil {
		t.Fatal(err)
	}
	link, err := user.SignInLink(t.Context(), request.ID)
	if err != nil {
		t.Fatal(err)
	}
	page := httptest.NewRecorder()
	agent.Handler().ServeHTTP(page, httptest.NewRequest(http.MethodGet, link, nil))
	if page.Code < 400 || strings.Contains(page.Body.String(), "out of order") {
		t.Errorf("status %d: %s", page.Code, page.Body)
	}
}

// reentries are the ways in which a callback can make a call.
var reentries = map[string]func(given context.Context, call appHook){
	"its context":   func(given context.Context, call appHook) { call(given) },
	"a new context": func(_ context.Context, call appHook) { call(context.Background()) },
	"a new goroutine": func(_ context.Context, call appHook) {
		done := make(chan struct{})
		go func() {
			defer close(done)
			call(context.Background())
		}()
		<-done
	},
}

// A call that waits for itself fails these tests as a deadlock, or by this limit.
const reentryLimit = time.Hour

func TestReentry_Config(t *testing.T) {
	for name := range configHooks {
		for way, reenter := range reentries {
			if way == "a new goroutine" && (name == "Store" || name == "Logger") {
				continue // These two are always waited for.
			}
			for _, phase := range []string{"discovery", "delegation", "refresh"} {
				t.Run(name+"/"+way+"/"+phase, func(t *testing.T) {
					synctest.Test(t, func(t *testing.T) { testConfigReentry(t, configHooks[name], reenter, phase) })
				})
			}
		}
	}
}

func testConfigReentry(t *testing.T, install func(*poppy.Config, appHook), reenter func(context.Context, appHook), phase string) {
	co := appCompany(t)
	var agent *poppy.Agent
	use := func(ctx context.Context) error {
		s, err := agent.User("alice").Open(ctx, co.Domain(), &poppy.SessionOptions{
			OnSignIn: func(context.Context, *poppy.SignInRequest) (signin.Flow, error) {
				return agenttest.Flow(poppytest.Alice), nil
			},
		})
		if err != nil {
			return err
		}
		return getOrders(ctx, s, co)
	}
	var armed, running atomic.Bool
	agent = agenttest.New(t, co, func(c *poppy.Config) {
		install(c, func(ctx context.Context) {
			if armed.Swap(false) {
				running.Store(true)
				reenter(ctx, func(ctx context.Context) { _ = use(ctx) })
				running.Store(false)
			}
		})
	})
	switch phase {
	case "delegation":
		agenttest.Open(t, agent.User("alice"), co, nil)
	case "refresh":
		if err := use(t.Context()); err != nil {
			t.Fatal(err)
		}
		time.Sleep(61 * time.Minute)
	}
	armed.Store(true)
	ctx, cancel := context.WithTimeout(t.Context(), reentryLimit)
	defer cancel()
	_ = use(ctx)
	time.Sleep(time.Minute)
	if ctx.Err() != nil || running.Load() {
		t.Fatal("the call or its callback is stuck")
	}
	if err := use(ctx); err != nil {
		t.Errorf("the next call: %v", err)
	}
}

func TestReentry_OnExchangeDoesNotHearItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		co := appCompany(t)
		var s *poppy.Session
		var heard atomic.Int32
		agent := agenttest.New(t, co, func(c *poppy.Config) {
			c.OnExchange = func(_ context.Context, e poppy.Exchange) {
				if e.Purpose == "api" && heard.Add(1) < 5 {
					agenttest.Get(t, s, co.APIURL("/cart"))
				}
			}
		})
		s = agenttest.Open(t, agent.User("alice"), co, nil)
		agenttest.Get(t, s, co.APIURL("/cart"))
		if heard.Load() != 1 {
			t.Errorf("called %d times", heard.Load())
		}
	})
}

// signInHooks put a hook in the callbacks of a prompt.
var signInHooks = map[string]func(appHook) *poppy.SessionOptions{
	"OnSignIn": func(hook appHook) *poppy.SessionOptions {
		return &poppy.SessionOptions{OnSignIn: func(ctx context.Context, _ *poppy.SignInRequest) (signin.Flow, error) {
			hook(ctx)
			return agenttest.Flow(poppytest.Alice), nil
		}}
	},
	"Credentials": func(hook appHook) *poppy.SessionOptions {
		flow := agenttest.Flow(poppytest.Alice).(signin.Mediated)
		credentials := flow.Credentials
		flow.Credentials = func(ctx context.Context, prompt signin.CredentialPrompt) (map[string]session.Secret, error) {
			hook(ctx)
			return credentials(ctx, prompt)
		}
		return &poppy.SessionOptions{OnSignIn: func(context.Context, *poppy.SignInRequest) (signin.Flow, error) { return flow, nil }}
	},
}

func TestReentry_Prompt(t *testing.T) {
	for name, options := range signInHooks {
		for way, reenter := range reentries {
			t.Run(name+"/"+way, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					co := appCompany(t)
					var s *poppy.Session
					var inner error
					s = agenttest.Open(t, agenttest.New(t, co).User("alice"), co, options(func(ctx context.Context) {
						reenter(ctx, func(ctx context.Context) { inner = getOrders(ctx, s, co) })
					}))
					ctx, cancel := context.WithTimeout(t.Context(), reentryLimit)
					defer cancel()
					began := time.Now()
					if err := getOrders(ctx, s, co); err != nil {
						t.Fatal(err)
					}
					if _, ok := errors.AsType[*poppy.SignInRequiredError](inner); !ok {
						t.Errorf("the callback's own call: %v", inner)
					}
					if waited := time.Since(began); waited > 0 && way != "a new goroutine" {
						t.Errorf("waited %v", waited)
					}
				})
			})
		}
	}
}

func TestReentry_PromptAfterItsCallerLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		co := appCompany(t)
		user := agenttest.New(t, co).User("alice")
		var stuck *poppy.Session
		stuck = agenttest.Open(t, user, co, signInHooks["OnSignIn"](func(ctx context.Context) {
			reentries["a new goroutine"](ctx, func(ctx context.Context) { _ = getOrders(ctx, stuck, co) })
		}))
		briefly := func(s *poppy.Session) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			return getOrders(ctx, s, co)
		}
		if err := briefly(stuck); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the first call: %v", err)
		}
		if err := briefly(agenttest.Open(t, user, co, signInHooks["OnSignIn"](func(context.Context) {}))); err != nil {
			t.Errorf("another Session's call: %v", err)
		}
		time.Sleep(reentryLimit)
	})
}
