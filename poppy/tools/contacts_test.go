package tools_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/poppygo/poppy-go/signin"
)

// askingFirst returns a call of user's tools at the shop, which reports whether it was a first contact.
func askingFirst(t *testing.T, user *poppy.User) (isFirst func() bool) {
	c, err := tools.NewCompanies(user, &tools.CompaniesOptions{Allow: []string{"*"}, AskFirst: true})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return func() bool {
		t.Helper()
		err := c.Call(t.Context(), "poppy_search_tools", []byte(`{"domain":"shop.example","query":""}`)).Err
		first, ok := errors.AsType[*tools.FirstContactError](err)
		if err != nil && (!ok || first.Domain != "shop.example" || !errors.Is(err, discovery.ErrNotAllowed)) {
			t.Fatalf("got %v", err)
		}
		return ok
	}
}

func TestAskFirst_DialsNothing(t *testing.T) {
	co := poppytest.Start(t, nil)
	var dials atomic.Int32
	agent := agenttest.New(t, co, func(c *poppy.Config) {
		dial := c.Network.DialContext
		c.Plugins = []poppy.Plugin{tools.Plugin(nil)}
		c.Network.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			dials.Add(1)
			return dial(ctx, network, address)
		}
	})
	alice, bob := askingFirst(t, agent.User("alice")), askingFirst(t, agent.User("bob"))
	if !alice() {
		t.Error("an unknown Company was used")
	}
	if err := tools.AllowCompany(t.Context(), agent.User("alice"), "https://SHOP.example/cart"); err != nil || dials.Load() != 0 {
		t.Fatalf("%d dials, %v", dials.Load(), err)
	}
	if alice() || !bob() || dials.Load() == 0 {
		t.Error("the yes should hold for Alice, and for no one else")
	}
	if err := tools.AllowCompany(t.Context(), agent.User("alice"), "*"); !errors.Is(err, discovery.ErrBadDomain) {
		t.Errorf("allowing *: %v", err)
	}
}

func TestAskFirst_WhatCountsAsAnswered(t *testing.T) {
	w := newFixture(t, nil)
	ctx := t.Context()
	user := w.user()
	isFirst := askingFirst(t, w.user())
	want := func(first bool, after string) {
		t.Helper()
		allowed, err := tools.AllowedCompanies(ctx, user)
		if err != nil || isFirst() != first || slices.Contains(allowed, "shop.example") == first {
			t.Errorf("after %s, first contact should be %v: %q, %v", after, first, allowed, err)
		}
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}

	w.succeed(w.companies(tools.CompaniesOptions{Allow: []string{"*"}}), "poppy_call_tool", `{"domain":"shop.example","name":"getCart"}`)
	want(true, "a model's own call")
	s := agenttest.Open(t, user, w.Company, nil)
	refusing := signin.Direct{Open: poppytest.Person{Company: w.Company, Deny: true}.Consent}
	if err := s.SignIn(ctx, refusing, signin.Request{Scopes: []string{"orders:read"}}); !errors.Is(err, signin.ErrDenied) {
		t.Fatal(err)
	}
	want(true, "a declined sign-in")
	agenttest.SignIn(t, s)
	want(false, "a sign-in")
	must(tools.DisallowCompany(ctx, user, "shop.example"))
	want(true, "taking it back")
	agenttest.SignIn(t, s)
	want(false, "a later sign-in")
	must(tools.AllowCompany(ctx, user, "shop.example"))
	must(user.Forget(ctx, nil))
	want(true, "forgetting the User")
}
