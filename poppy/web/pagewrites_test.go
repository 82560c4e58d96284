package web_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/drafts"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/web"
)

// A scriptedBrowser can send a request as a page's script would, and be lent.
type scriptedBrowser struct {
	web.Browser
	transport http.RoundTripper
}

func (b *scriptedBrowser) Start(ctx context.Context, config web.BrowserConfig) error {
	b.transport = config.Transport
	return b.Browser.Start(ctx, config)
}

func (*scriptedBrowser) SetController(context.Context, web.Controller, string) error { return nil }

func (*scriptedBrowser) Fill(context.Context, int, url.Values) error { return nil }

// sends reports whether a script's request got an answer.
func (b *scriptedBrowser) sends(t *testing.T, method, url, body string) bool {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := b.transport.RoundTrip(req)
	if err != nil {
		return false
	}
	return resp.Body.Close() == nil
}

func (w *fixture) browseScripted() (*web.Visit, *scriptedBrowser) {
	w.serve("shop.example/save", 200, "Saved")
	b := &scriptedBrowser{Browser: web.NewHTTPBrowser()}
	return w.browse(&web.BrowseOptions{Browser: b}), b
}

// dropOperations has the Company stop listing Operations, and waits until a Session's review is due.
func (w *fixture) dropOperations() {
	w.Company.Reconfigure(func(o *poppytest.Options) { o.NoOperations = true })
	time.Sleep(2 * time.Hour)
}

const saveURL = "https://shop.example/save"

func TestPageWrites_WhereTheyWait(t *testing.T) {
	noEndpoint := func(document map[string]any) {
		document["extensions"].(map[string]any)["operations"] = []any{map[string]any{"version": "3"}}
	}
	for name, c := range map[string]struct {
		company  poppytest.Options
		session  poppy.SessionOptions
		signedIn bool
		waits    bool
	}{
		"signed in, without Operations":       {company: poppytest.Options{NoOperations: true}, signedIn: true, waits: true},
		"signed in, with no endpoint":         {company: poppytest.Options{EditDocument: noEndpoint}, signedIn: true, waits: true},
		"signed in, at a draft Company":       {company: poppytest.Options{Version: "0.2"}, signedIn: true, waits: true},
		"signed in, with Operations":          {signedIn: true},
		"signed out":                          {company: poppytest.Options{NoOperations: true}},
		"signed out, at a draft Company":      {company: poppytest.Options{Version: "0.2"}},
		"a Session that has opted out of all": {company: poppytest.Options{NoOperations: true}, session: poppy.SessionOptions{NoOperations: true}, signedIn: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c.company.InMemory = true
				w := &fixture{ctx: t.Context(), Fixture: agenttest.Start(t, &c.company)}
				agent := agenttest.New(t, w.Company, func(config *poppy.Config) { config.Plugins = []poppy.Plugin{drafts.Plugin(nil)} })
				w.s = agenttest.Open(t, agent.User("alice"), w.Company, &c.session)
				v, b := w.browseScripted()
				switch {
				case c.signedIn && c.company.Version != "":
					agenttest.SignIn(t, w.s) // There the browser is signed in with no new join.
				case c.signedIn:
					w.signIn()
					w.page(v.Open(w.ctx, "/"))
				}
				for method, writes := range map[string]bool{"GET": false, "HEAD": false, "OPTIONS": false, "POST": true, "PUT": true, "PATCH": true, "DELETE": true, "BUY": true} {
					want := !writes || !c.waits
					if sent := b.sends(t, method, saveURL, ""); sent != want || (len(w.requests(method, "/save")) == 1) != want {
						t.Errorf("%s: sent is %v, want %v", method, sent, want)
					}
				}
			})
		})
	}
}

func TestPageWrites_Review(t *testing.T) {
	run(t, func(w *fixture) {
		w.dropOperations()
		w.signIn()
		v, b := w.browseScripted()
		w.Company.Network().Handle("other.example", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { w.Error("another host got a write") }))
		b.sends(w.T, "POST", "https://other.example/", "{}")
		b.sends(w.T, "POST", saveURL, strings.Repeat("x", 2<<20))
		for range 2 {
			b.sends(w.T, "PUT", saveURL, `{"plan":"<gold>"}`)
		}
		b.sends(w.T, "DELETE", saveURL, "\xff")
		if waiting := w.page(v.Read(w.ctx)).Waiting; fmt.Sprint(waiting) != "[PUT "+saveURL+" DELETE "+saveURL+"]" || w.asked != nil {
			w.Fatalf("%q wait, and the User was asked %v", waiting, w.asked)
		}

		w.answer = func(*poppy.Approval) poppy.Answer { return poppy.Answer{} }
		_, err := v.Review(w.ctx)
		put := as[*poppy.ApprovalRequiredError](w.T, err).Approval
		if !strings.Contains(put.Summary, "by itself") || !strings.Contains(put.Text(), "gold") {
			w.Errorf("the User is shown:\n%s", put.Text())
		}
		w.answer = func(*poppy.Approval) poppy.Answer { return poppy.No() }
		_, err = v.Review(w.ctx)
		if denied := as[*poppy.NotPerformedError](w.T, err).Approval; !strings.Contains(string(denied.Terms), `"body_base64":"/w=="`) {
			w.Errorf("the User is shown %s", denied.Terms)
		}
		w.got(0, "PUT", "/save")

		for range 2 {
			if _, err := w.user.Approve(w.ctx, put.ID, nil); err != nil {
				w.Fatal(err)
			}
		}
		if sent := w.requests("PUT", "/save"); len(sent) != 1 || string(sent[0].Body) != `{"plan":"<gold>"}` || sent[0].Header.Get("Cookie") == "" {
			w.Errorf("the Company got %+v", sent)
		}
		w.got(0, "DELETE", "/save")
		w.got(0, "POST", "/save")
	})
}

func TestPageWrites_OperationsDropped(t *testing.T) {
	run(t, func(w *fixture) {
		w.signIn()
		_, b := w.browseScripted()
		w.dropOperations()
		if b.sends(w.T, "POST", saveURL, "{}") {
			w.Error("an open page's write went unasked")
		}
	})
}

func TestPageWrites_OperationsListedAfterTheJoin(t *testing.T) {
	run(t, func(w *fixture) {
		w.dropOperations()
		w.signIn()
		v, b := w.browseScripted()
		w.Company.Reconfigure(func(o *poppytest.Options) { o.NoOperations = false })
		time.Sleep(2 * time.Hour)
		if b.sends(w.T, "POST", saveURL, "{}") {
			w.Error("a write went out in a browser that does not declare Operations")
		}
		w.page(v.Open(w.ctx, "/"))
		if !b.sends(w.T, "POST", saveURL, "{}") {
			w.Error("a write was held after a join that declares Operations")
		}
	})
}

func TestPageWrites_AroundTheUsersControl(t *testing.T) {
	run(t, func(w *fixture) {
		v, b := w.browseScripted()
		if err := v.HandOver(w.ctx); err != nil {
			w.Fatal(err)
		}
		if !b.sends(w.T, "POST", saveURL, "{}") {
			w.Error("the User's own write was held")
		}
		w.page(v.HandBack(w.ctx))
		if b.sends(w.T, "POST", saveURL, "{}") {
			w.Error("a write went out in a browser in which the User may have logged in")
		}
	})
}

func TestPageWrites_LostAnswer(t *testing.T) {
	run(t, func(w *fixture) {
		w.dropOperations()
		w.signIn()
		v, b := w.browseScripted()
		w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Method: "POST", Path: "/save"})
		for range 2 {
			b.sends(w.T, "POST", saveURL, "{}")
			_, err := v.Review(w.ctx)
			w.fails(err, operations.ErrOutcomeUnknown, "")
		}
		w.got(1, "POST", "/save")
	})
}

func TestPageWrites_SignInPage(t *testing.T) {
	run(t, func(w *fixture) {
		w.dropOperations()
		w.signIn()
		w.showDevicePrompt("/save", "/save")
		v, b := w.browseScripted()
		b.sends(w.T, "POST", saveURL, "{}")
		_, err := v.Review(w.ctx)
		w.fails(err, operations.ErrNotPerformed, "only the User may")
		w.ledgerIs(nil)
	})
}
