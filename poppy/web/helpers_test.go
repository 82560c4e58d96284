package web_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/web"
)

// A fixture is a Company, and Alice's Session there, in fake time.
type fixture struct {
	agenttest.Fixture
	ctx  context.Context
	user *poppy.User
	s    *poppy.Session
	// asked is what the User was shown. They say yes, unless answer is set.
	asked  []*poppy.Approval
	answer func(*poppy.Approval) poppy.Answer
}

func withFixture(t *testing.T, site poppytest.WebsiteOptions, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &fixture{ctx: t.Context(), Fixture: agenttest.Start(t, &poppytest.Options{InMemory: true, Website: site})}
		w.user = w.instance()
		w.s = agenttest.Open(t, w.user, w.Company, &poppy.SessionOptions{OnApproval: func(_ context.Context, a *poppy.Approval) (poppy.Answer, error) {
			w.asked = append(w.asked, a)
			if w.answer != nil {
				return w.answer(a), nil
			}
			return poppy.Yes("tap"), nil
		}})
		test(w)
	})
}

func run(t *testing.T, test func(*fixture)) {
	t.Helper()
	withFixture(t, poppytest.WebsiteOptions{}, test)
}

// instance returns Alice at another instance of the agent.
func (w *fixture) instance(edits ...func(*poppy.Config)) *poppy.User {
	return w.Instance(append(edits, func(c *poppy.Config) {
		c.Store = w.Store
		c.InsecureUnsealedStore = true
		c.Plugins = []poppy.Plugin{web.Plugin(nil)}
	})...).User("alice")
}

func (w *fixture) browse(opts *web.BrowseOptions) *web.Visit {
	w.Helper()
	v, err := web.Browse(w.ctx, w.s, opts)
	if err != nil {
		w.Fatal(err)
	}
	w.Cleanup(func() { _ = v.Close() })
	return v
}

func (w *fixture) signIn() {
	agenttest.SignIn(w.T, w.s, "orders:read", "orders:write", web.ScopeSignIn)
}

func (w *fixture) page(page *web.Page, err error) *web.Page {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
	return page
}

func (w *fixture) shows(page *web.Page, texts ...string) {
	w.Helper()
	for _, text := range texts {
		if !strings.Contains(page.Text, text) {
			w.Errorf("the page at %s lacks %q:\n%s", page.URL, text, page.Text)
		}
	}
}

func (w *fixture) fails(err, kind error, cause string) {
	w.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), cause) {
		w.Fatalf("got the error %v; want %q, saying %q", err, kind, cause)
	}
}

// serve adds a page, with headers in pairs.
func (w *fixture) serve(pattern string, status int, html string, header ...string) {
	w.Company.Handle(pattern, htmlHandler(status, html, header...))
}

func htmlHandler(status int, html string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, html)
	}
}

// requests returns those that the Company got for a method and a path.
func (w *fixture) requests(method, path string) (found []poppytest.Request) {
	for _, r := range w.Company.Requests() {
		if r.Method == method && r.URL.Path == path {
			found = append(found, r)
		}
	}
	return found
}

func (w *fixture) got(times int, method, path string) {
	w.Helper()
	if n := len(w.requests(method, path)); n != times {
		w.Errorf("the Company got %s %s %d times, want %d", method, path, n, times)
	}
}

func (w *fixture) performed(times int, action string) {
	w.Helper()
	if n := w.Company.TimesPerformed(action); n != times {
		w.Errorf("%s was performed %d times, want %d", action, n, times)
	}
}

// ledgerIs compares each entry's outcome and reason, in any order: in fake time
// they can all be made at one instant.
func (w *fixture) ledgerIs(want map[string]int) {
	w.Helper()
	got := map[string]int{}
	for _, a := range agenttest.All(w.T, w.user.Ledger(w.ctx)) {
		got[strings.TrimSpace(string(a.Outcome)+" "+string(a.Reason))]++
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.Errorf("the ledger has %v, want %v", got, want)
	}
}

func values(name, value string) web.Input { return web.Input{Values: url.Values{name: {value}}} }

func as[E error](t *testing.T, err error) E {
	t.Helper()
	found, ok := errors.AsType[E](err)
	if !ok {
		t.Fatalf("got the error %v, want a %T", err, found)
	}
	return found
}
