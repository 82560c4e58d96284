package tools_test

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"testing"

	"github.com/poppygo/poppy-go/discovery"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
)

func (w *fixture) companies(opts tools.CompaniesOptions) *tools.Companies {
	c, err := tools.NewCompanies(w.user(), &opts)
	if err != nil {
		w.Fatal(err)
	}
	w.Cleanup(func() { _ = c.Close() })
	return c
}

func (w *fixture) neighbour(domain string) *poppytest.Company {
	return poppytest.Start(w, &poppytest.Options{Network: w.Company.Network(), Domain: domain})
}

func TestCompaniesTakeTheDomainAsAnArgument(t *testing.T) {
	w := newFixture(t, nil)
	w.neighbour("tea.example").SetPrice("tea-green", 777)
	c := w.companies(tools.CompaniesOptions{
		Allow: []string{"shop.example", "https://Tea.Example/"},
		Session: func(_ context.Context, domain string) (*poppy.SessionOptions, error) {
			return &poppy.SessionOptions{Origin: "for " + domain}, nil
		},
	})
	offered := c.Tools()
	checkForVendors(t, offered)
	if len(offered) != 5 || tokens(offered) >= 2000 {
		t.Errorf("%d tools, at %d tokens", len(offered), tokens(offered))
	}
	w.contains(w.succeed(c, "poppy_search_tools", `{"domain":"shop.example","query":"cancel order"}`).Text, "cancelOrder")
	w.contains(w.succeed(c, "poppy_describe_tool", `{"domain":"shop.example","name":"cancelOrder"}`).Text, "order_id")
	w.contains(w.succeed(c, "poppy_call_tool", `{"domain":"TEA.example","name":"searchProducts"}`).Text, `from="tea.example"`, "7.77")

	a := w.wait(c, "poppy_call_tool", `{"domain":"tea.example","name":"subscribe","arguments":{"body":{"email":"a@mail.example"}}}`)
	if a.Company != "tea.example" || a.Origin != "for tea.example" || w.approve(a).Err != nil {
		t.Errorf("got %+v", a)
	}
	is[*tools.ArgumentError](t, w.call(c, "poppy_search_tools", `{"query":"x"}`).Err)
	if err := w.call(c, "searchProducts", "").Err; !errors.Is(err, tools.ErrNoTool) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAllowedCompaniesAreContacted(t *testing.T) {
	w := newFixture(t, nil)
	for _, allow := range [][]string{nil, {"not a domain"}} {
		if _, err := tools.NewCompanies(w.user(), &tools.CompaniesOptions{Allow: allow}); err == nil {
			t.Errorf("%q was taken", allow)
		}
	}
	w.Company.Network().Handle("old.tea.example", http.RedirectHandler("https://shop.example/.well-known/poppy.json", http.StatusFound))
	c := w.companies(tools.CompaniesOptions{Allow: []string{"*.tea.example"}})
	for _, domain := range []string{"shop.example", "eviltea.example"} {
		if err := w.call(c, "poppy_search_tools", `{"domain":"`+domain+`","query":""}`).Err; !errors.Is(err, discovery.ErrNotAllowed) || w.Company.Stats().Requests != 0 {
			t.Errorf("%s: %v", domain, err)
		}
	}
	if err := w.call(c, "poppy_search_tools", `{"domain":"old.tea.example","query":""}`).Err; !errors.Is(err, discovery.ErrNotAllowed) || w.Company.Stats().Sessions != 0 {
		t.Errorf("after a redirect: %v", err)
	}
}

func TestOnlySoManyCompaniesStayOpen(t *testing.T) {
	w := newFixture(t, nil)
	all := []*poppytest.Company{w.Company, w.neighbour("tea.example"), w.neighbour("pots.example")}
	c := w.companies(tools.CompaniesOptions{Allow: []string{"*"}, MaxOpen: 1})
	w.succeed(c, "poppy_call_tool", `{"domain":"shop.example","name":"mcp_addToCart","arguments":{"sku":"tea-green"}}`)
	var wg sync.WaitGroup
	for i := range 9 {
		wg.Go(func() {
			if r := w.call(c, "poppy_call_tool", `{"domain":"`+all[i%3].Domain()+`","name":"mcp_getCart"}`); r.Err != nil {
				t.Error(r.Err)
			}
		})
	}
	wg.Wait()
	w.succeed(c, "poppy_search_tools", `{"domain":"tea.example","query":""}`)
	if len(all[0].RequestsTo(http.MethodDelete, "/mcp")) == 0 || len(all[2].RequestsTo(http.MethodDelete, "/mcp")) == 0 {
		t.Error("a Company was left open")
	}
	w.contains(w.succeed(c, "poppy_call_tool", `{"domain":"shop.example","name":"getCart"}`).Text, "tea-green")
	if err := errors.Join(c.Close(), w.call(c, "poppy_search_tools", `{"domain":"tea.example","query":""}`).Err); !errors.Is(err, tools.ErrClosed) {
		t.Errorf("got %v", err)
	}
}
