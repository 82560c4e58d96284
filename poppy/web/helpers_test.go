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
	"github.com/poppygo/poppy-go/poppy/store"
	"github.com/poppygo/poppy-go/poppy/web"
)

// A world is a Company, and Alice's Session there, in fake time.
type world struct {
	t     *testing.T
	ctx   context.Context
	co    *poppytest.Company
	store store.Store
	user  *poppy.User
	s     *poppy.Session
	// asked is what the User was shown. They say yes, unless answer is set.
	asked  []*poppy.Approval
	answer func(*poppy.Approval) poppy.Answer
}

func inWorld(t *testing.T, site poppytest.WebsiteOptions, test func(*world)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, ctx: t.Context(), co: poppytest.Start(t, &poppytest.Options{InMemory: true, Website: site}), store: store.NewMemory()}
		w.user = w.instance()
		w.s = agenttest.Open(t, w.user, w.co, &poppy.SessionOptions{OnApproval: func(_ context.Context, a *poppy.Approval) (poppy.Answer, error) {
			if w.asked = append(w.asked, a); w.answer != nil {
				return w.answer(a), nil
			}
			return poppy.Yes("tap"), nil
		}})
		test(w)
	})
}

func run(t *testing.T, test func(*world)) {
	t.Helper()
	inWorld(t, poppytest.WebsiteOptions{}, test)
}

// instance returns Alice at another instance of the agent.
func (w *world) instance(edits ...func(*poppy.Config)) *poppy.User {
	return agenttest.New(w.t, w.co, append(edits, func(c *poppy.Config) {
		c.Store, c.InsecureUnsealedStore, c.Plugins = w.store, true, []poppy.Plugin{web.Plugin(nil)}
	})...).User("alice")
}

func (w *world) browse(opts *web.BrowseOptions) *web.Visit {
	w.t.Helper()
	v, err := web.Browse(w.ctx, w.s, opts)
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { _ = v.Close() })
	return v
}

func (w *world) signIn() { agenttest.SignIn(w.t, w.s, "orders:read", "orders:write", web.ScopeSignIn) }

func (w *world) page(page *web.Page, err error) *web.Page {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
	return page
}

func (w *world) shows(page *web.Page, texts ...string) {
	w.t.Helper()
	for _, text := range texts {
		if !strings.Contains(page.Text, text) {
			w.t.Errorf("the page at %s lacks %q:\n%s", page.URL, text, page.Text)
		}
	}
}

func (w *world) fails(err, kind error, cause string) {
	w.t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), cause) {
		w.t.Fatalf("got the error %v; want %q, saying %q", err, kind, cause)
	}
}

// serve adds a page, with headers in pairs.
func (w *world) serve(pattern string, status int, html string, header ...string) {
	w.co.Handle(pattern, htmlHandler(status, html, header...))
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
func (w *world) requests(method, path string) (found []poppytest.Request) {
	for _, r := range w.co.Requests() {
		if r.Method == method && r.URL.Path == path {
			found = append(found, r)
		}
	}
	return found
}

func (w *world) got(times int, method, path string) {
	w.t.Helper()
	if n := len(w.requests(method, path)); n != times {
		w.t.Errorf("the Company got %s %s %d times, want %d", method, path, n, times)
	}
}

func (w *world) performed(times int, action string) {
	w.t.Helper()
	if n := w.co.TimesPerformed(action); n != times {
		w.t.Errorf("%s was performed %d times, want %d", action, n, times)
	}
}

// ledgerIs compares each entry's outcome and reason, in any order: in fake time
// they can all be made at one instant.
func (w *world) ledgerIs(want map[string]int) {
	w.t.Helper()
	got := map[string]int{}
	for _, a := range agenttest.All(w.t, w.user.Ledger(w.ctx)) {
		got[strings.TrimSpace(string(a.Outcome)+" "+string(a.Reason))]++
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		w.t.Errorf("the ledger has %v, want %v", got, want)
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
