package tools_test

import (
	"context"
	"crypto"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

const privateDetail = "role/payments-prod"

var errPrivate = errors.New("denied to " + privateDetail)

// failingParts make one piece of the application's code return what fail does.
var failingParts = map[string]func(c *poppy.Config, fail func() error){
	"signer": func(c *poppy.Config, fail func() error) {
		key := c.Keys[0]
		c.Keys = []crypto.Signer{session.ExternalKey(key.Public(), func(_ context.Context, req session.SignRequest) ([]byte, error) {
			if err := fail(); err != nil {
				return nil, err
			}
			return key.Sign(nil, req.Digest, req.Options)
		})}
	},
	"dialer": func(c *poppy.Config, fail func() error) {
		dial := c.Network.DialContext
		c.Network.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
			if err := fail(); err != nil {
				return nil, err
			}
			return dial(ctx, network, addr)
		}
	},
	"proxy": func(c *poppy.Config, fail func() error) {
		c.Network.Proxy = func(*http.Request) (*url.URL, error) { return nil, fail() }
	},
}

var failures = map[string]func() error{
	"error": func() error { return errPrivate },
	"panic": func() error { panic(errPrivate) },
	"another service's answer": func() error {
		return fmt.Errorf("%w: %w", errPrivate, &poppy.StatusError{Status: http.StatusForbidden, Body: []byte(privateDetail)})
	},
}

func checkHidden(t *testing.T, what string, r *tools.Result, panicked bool) {
	t.Helper()
	// Only the names of tools that are near may be quoted.
	quotes := strings.Count(r.Text, "<company-data") > strings.Count(r.Text, "did you mean")
	if strings.Contains(r.Text, privateDetail) || strings.Contains(r.Text, "goroutine") || quotes {
		t.Errorf("%s shows the model:\n%s", what, r.Text)
	}
	if r.Err == nil || !strings.Contains(r.Err.Error(), privateDetail) || !panicked && !errors.Is(r.Err, errPrivate) {
		t.Errorf("%s gives the programmer: %v", what, r.Err)
	}
}

func TestApplicationError_Config(t *testing.T) {
	calls := map[string]string{
		"searchProducts": `{}`, "addToCart": addTea, "checkStock": `{"sku":"tea-green"}`,
		"poppy_send_message": `{"text":"Hello"}`, "poppy_read_tasks": `{}`, "poppy_read_page": `{"url":"/"}`,
	}
	for part, install := range failingParts {
		for kind, failure := range failures {
			t.Run(part+"/"+kind, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					co := poppytest.Start(t, &poppytest.Options{InMemory: true})
					var failing atomic.Bool
					user := agenttest.New(t, co, func(c *poppy.Config) {
						c.Limits.Delegation = 5 * time.Minute
						install(c, func() error {
							if failing.Load() {
								return failure()
							}
							return nil
						})
					}).User("alice")
					set := tools.New(agenttest.Open(t, user, co, nil), nil)
					t.Cleanup(func() { _ = set.Close() })
					companies, err := tools.NewCompanies(user, &tools.CompaniesOptions{Allow: []string{"*"}})
					if err != nil {
						t.Fatal(err)
					}
					t.Cleanup(func() { _ = companies.Close() })
					if _, err := set.Catalog(t.Context()); err != nil {
						t.Fatal(err)
					}
					// The connections close and the delegation expires, but the catalog is kept.
					time.Sleep(290 * time.Second)
					failing.Store(true)
					for _, catalog := range []string{"kept", "listed anew"} {
						for name, args := range calls {
							checkHidden(t, name+", with the catalog "+catalog+",", set.Call(t.Context(), name, []byte(args)), kind == "panic")
						}
						time.Sleep(48 * time.Hour)
					}
					r := companies.Call(t.Context(), "poppy_call_tool", []byte(`{"domain":"`+co.Domain()+`","name":"searchProducts"}`))
					checkHidden(t, "Companies", r, kind == "panic")
					offered, _ := set.Tools(t.Context())
					if text := fmt.Sprint(offered, set.Call(t.Context(), "poppy_search_tools", []byte(`{"query":""}`))); strings.Contains(text, privateDetail) {
						t.Errorf("the tools show the model:\n%s", text)
					}
				})
			})
		}
	}
}

func TestApplicationError_Callback(t *testing.T) {
	for kind, failure := range failures {
		t.Run(kind, func(t *testing.T) {
			w := newFixture(t, nil)
			set := w.open(&poppy.SessionOptions{
				OnSignIn:   func(context.Context, *poppy.SignInRequest) (signin.Flow, error) { return nil, failure() },
				OnApproval: func(context.Context, *poppy.Approval) (poppy.Answer, error) { return poppy.Answer{}, failure() },
			}, &tools.Options{Confirm: func(_ context.Context, a *tools.Action) (bool, error) { return !a.Tool.Hints.ReadOnly, nil }})
			if r := w.call(set, "listOrders", ""); r.SignIn == nil || strings.Contains(r.Text, privateDetail) || !strings.Contains(r.Err.Error(), privateDetail) {
				t.Errorf("OnSignIn: %v\n%s", r.Err, r.Text)
			}
			for range 2 {
				r := w.call(set, "addToCart", addTea)
				checkHidden(t, "OnApproval", r, kind == "panic")
				if r.Approval == nil || strings.Contains(r.Approval.Summary, "may have been done") {
					t.Errorf("the approval is %+v", r.Approval)
				}
			}
			checkHidden(t, "Outcome", tools.Outcome(t.Context(), w.user(), nil, errPrivate, nil), false)
		})
	}
}

func TestApplicationError_AboutAnotherCall(t *testing.T) {
	w := newFixture(t, nil)
	other := w.call(w.open(nil, nil), "listOrders", "").Err
	set := w.open(nil, &tools.Options{Confirm: func(context.Context, *tools.Action) (bool, error) { return false, other }})
	if r := w.call(set, "searchProducts", ""); r.SignIn != nil || !strings.Contains(r.Text, "The application refused") {
		t.Errorf("got %v\n%s", r.SignIn, r.Text)
	}
}

func TestApplicationError_NoStore(t *testing.T) {
	w := newFixture(t, nil)
	user := agenttest.New(t, w.Company, func(c *poppy.Config) { c.Store = nil }).User("alice")
	set := tools.New(agenttest.Open(t, user, w.Company, nil), &tools.Options{Confirm: func(context.Context, *tools.Action) (bool, error) { return true, nil }})
	t.Cleanup(func() { _ = set.Close() })
	r := w.call(set, "addToCart", addTea)
	if !errors.Is(r.Err, poppy.ErrNoStore) || !strings.Contains(r.Text, "the application is not set up") || strings.Contains(r.Text, "Config.Store") {
		t.Errorf("got %v\n%s", r.Err, r.Text)
	}
}

func TestOwnError_IsNotTheCompanysWords(t *testing.T) {
	w := newFixture(t, nil)
	set := w.open(nil, nil)
	for _, c := range []struct{ name, args, want string }{
		{"poppy_read_page", `{"url":"https://other.example/"}`, "is not the company's"},
		{"poppy_read_skill", `{"name":"absent"}`, "no skill of that name"},
		{"searchProducts", `[]`, "must be one JSON object"},
		{"zzzz", `{}`, "does not pick out a tool"},
	} {
		if text := w.call(set, c.name, c.args).Text; !strings.Contains(text, c.want) || strings.Contains(text, "<company-data") {
			t.Errorf("%s:\n%s", c.name, text)
		}
	}
}

func TestCompanyError_ReachesTheModel(t *testing.T) {
	for path, call := range map[string][2]string{
		"/v1/products":  {"searchProducts", `{}`},
		"/mcp":          {"checkStock", `{"sku":"tea-green"}`},
		"conversations": {"poppy_send_message", `{"text":"Hello"}`},
	} {
		w := newFixture(t, nil)
		if path == "conversations" {
			u, _ := url.Parse(w.Company.ConversationURL())
			path = u.Path
		}
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: path, Times: poppytest.Always, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusUnprocessableEntity)
			fmt.Fprint(w, `{"error":"closed","error_description":"Closed for stocktaking"}`)
		})})
		text := w.call(w.open(nil, nil), call[0], call[1]).Text
		_, inside, _ := strings.Cut(text, "<company-data")
		if !strings.Contains(text, "status 422") || !strings.Contains(inside, "Closed for stocktaking") {
			t.Errorf("%s:\n%s", call[0], text)
		}
	}
}

func TestAdvice_ShoppingArguments(t *testing.T) {
	w := newFixture(t, &poppytest.Options{UCP: poppytest.UCPOptions{On: true}})
	result := w.open(nil, nil).Call(t.Context(), "poppy_create_checkout", nil)
	if !strings.Contains(result.Text, "neither a cart_id nor line_items") || strings.Contains(result.Text, "<company-data") {
		t.Errorf("the model is told: %s", result.Text)
	}
}
