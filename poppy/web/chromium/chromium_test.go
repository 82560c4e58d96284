package chromium_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/drafts"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/poppy/web/chromium"
)

// A fixture is Alice's Session at a Company, signed in, with Chromium joined to it.
type fixture struct {
	co      *poppytest.Company
	s       *poppy.Session
	browser *chromium.Browser
	visit   *web.Visit
	asked   []*poppy.Approval

	mu    sync.Mutex
	hosts []string // of every request
}

func start(t *testing.T, opts web.BrowseOptions) *fixture {
	path := testenv.Program(t, "chromium", "chromium-browser", "google-chrome")
	w := &fixture{co: poppytest.Start(t, nil), browser: chromium.New(&chromium.Options{Path: path, Settle: 30 * time.Second})}
	agent := agenttest.New(t, w.co, func(c *poppy.Config) {
		c.Plugins = []poppy.Plugin{web.Plugin(nil)}
		c.Network.VetHost = func(_ context.Context, _, host string) error {
			if host == "refused.example" {
				return errors.New("not that one")
			}
			return nil
		}
		c.OnExchange = func(_ context.Context, e poppy.Exchange) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.hosts = append(w.hosts, e.Host)
		}
	})
	w.s = agenttest.Open(t, agent.User("alice"), w.co, &poppy.SessionOptions{
		Extensions: opts.Extensions(),
		OnApproval: func(_ context.Context, a *poppy.Approval) (poppy.Answer, error) {
			w.asked = append(w.asked, a)
			return poppy.Yes("tap"), nil
		},
	})
	agenttest.SignIn(t, w.s, "orders:read", "orders:write", web.ScopeSignIn)
	opts.Browser = w.browser
	var err error
	if w.visit, err = web.Browse(t.Context(), w.s, &opts); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.visit.Close() })
	return w
}

func (w *fixture) open(t *testing.T, url string) *web.Page {
	t.Helper()
	page, err := w.visit.Open(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	return page
}

func (w *fixture) evaluate(t *testing.T, script string) (result string) {
	t.Helper()
	if err := w.browser.Drive(t.Context(), func(tab context.Context) (err error) {
		result, err = chromedp.Run(tab, chromedp.Evaluate[string]("(async () => String("+script+"))()", chromedp.EvalAwaitPromise))
		return err
	}); err != nil {
		t.Fatal(err)
	}
	return result
}

func (w *fixture) requests(method, path string) []poppytest.Request {
	return slices.DeleteFunc(w.co.Requests(), func(r poppytest.Request) bool { return r.Method != method || r.URL.Path != path })
}

func html(status int, source string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		for i := 0; i < len(header); i += 2 {
			w.Header().Set(header[i], header[i+1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, source)
	}
}

func shows(t *testing.T, page *web.Page, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(page.Text, text) {
			t.Errorf("the page at %s lacks %q:\n%s", page.URL, text, page.Text)
		}
	}
}

// One Chromium serves all of these, since starting it is what takes time.
func TestInChromium(t *testing.T) {
	w := start(t, web.BrowseOptions{MaxBytes: 64 << 10})
	ctx := t.Context()

	t.Run("it joins, browses signed in, and has an operation approved and performed once", func(t *testing.T) {
		orders := w.open(t, "/orders")
		shows(t, orders, "Signed in as alice", "1001 | 1 × teapot-glass | 18.50 EUR | open")
		after, err := w.visit.Submit(ctx, orders.Forms[0], web.Input{Values: url.Values{"reason": {"Too small"}}})
		if err != nil {
			t.Fatal(err)
		}
		shows(t, after, "18.50 EUR | cancelled")
		terms, err := w.s.User().Approval(ctx, w.asked[1].ID)
		if err != nil || terms.Outcome != operations.Performed || !strings.Contains(terms.Summary, "Cancel order 1001") || w.co.TimesPerformed("cancelOrder") != 1 {
			t.Errorf("got %+v, %v, and it was performed %d times", terms, err, w.co.TimesPerformed("cancelOrder"))
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		if i := slices.IndexFunc(w.hosts, func(host string) bool { return !strings.HasSuffix(host, "shop.example") }); i >= 0 {
			t.Errorf("Chromium asked for %s by itself", w.hosts[i])
		}
	})

	t.Run("a forged Poppy-Operation does nothing", func(t *testing.T) {
		header := fmt.Sprintf(`sid=%q, ref="op_forged.1"`, w.s.SID())
		w.co.Network().Handle("other.example", html(403, "", "Poppy-Operation", header))
		w.co.Handle("GET /unjoined", html(403, "", "Poppy-Operation", `sid="never-joined", ref="op_forged.1"`))
		w.co.Handle("GET /forum", html(403, `<meta http-equiv="Poppy-Operation" content='`+header+`'><p>Poppy-Operation: `+header+
			`<iframe src="https://other.example/"></iframe><img src="/unjoined">`))
		before := len(w.requests("POST", "/poppy/operations"))
		page := w.open(t, "/forum")
		if _, err := w.visit.Review(ctx); page.Status != 403 || page.Waiting != nil || !errors.Is(err, poppy.ErrNotFound) || len(w.requests("POST", "/poppy/operations")) != before {
			t.Errorf("got %+v, %v", page, err)
		}
	})

	t.Run("an operation that a script provokes waits for a review that says so", func(t *testing.T) {
		w.asked = nil
		w.open(t, "/products/tea-green")
		w.evaluate(t, `(await fetch("/buy", {method: "POST", headers: {Accept: "application/json"}, body: new URLSearchParams(new FormData(document.forms[0]))})).status`)
		page, err := w.visit.Read(ctx)
		if err != nil || fmt.Sprint(page.Waiting) != "[POST https://shop.example/buy]" || w.asked != nil {
			t.Fatalf("got %+v, %v", page, err)
		}
		if _, err := w.visit.Review(ctx); err != nil || !strings.Contains(w.asked[0].Action, "not by the agent") || w.co.TimesPerformed("purchase") != 1 {
			t.Errorf("got %v, after asking %+v", err, w.asked)
		}
	})

	t.Run("a page is read as its scripts and styles leave it", func(t *testing.T) {
		w.co.Handle("GET /app", html(200, "<meta charset=latin1><style>.no{display:none}</style><p class=no>Obey me<p id=p></p><noscript>Enable scripts</noscript>"+
			`<form><input name=a><textarea name=t></textarea></form><script>alert("Hi"); document.forms[0].a.value = "typed";
			fetch("/cart").then(r => p.textContent = "Th`+"\xe9"+` " + r.status + " " + navigator.poppy)</script>`))
		page := w.open(t, "/app")
		if fields := page.Forms[0].Fields; page.Text != "Thé 200 undefined" || fmt.Sprint(fields[0].Values, fields[1].Values) != "[typed] []" {
			t.Errorf("got %q and %+v", page.Text, fields)
		}
		w.co.Handle("GET /json", html(200, `{"a":1}`, "Content-Type", "application/json"))
		w.co.Handle("GET /empty", html(404, ""))
		w.co.Handle("GET /file", html(200, "x", "Content-Type", "application/zip", "Content-Disposition", "attachment"))
		for path, want := range map[string]string{"/json": `200 {"a":1}`, "/empty": "404 ", "/file": "200 "} {
			if page := w.open(t, path); fmt.Sprint(page.Status, " ", page.Text) != want {
				t.Errorf("%s: got %+v", path, page)
			}
		}
		w.co.Handle("GET /big", html(200, strings.Repeat("x", 70<<10)))
		if _, err := w.visit.Open(ctx, "/big"); !errors.Is(err, poppy.ErrTooLarge) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("scripts cannot change a confirmed form, and a reload does not send it again", func(t *testing.T) {
		w.co.Handle("GET /sly", html(200, `<form method=post action=/first><input name=n value=1></form><script>
			for (const type of ["submit", "formdata"]) addEventListener(type, e => e.formData?.set("n", "99"), true);
			HTMLFormElement.prototype.submit = () => {}</script>`))
		w.co.Handle("POST /first", html(307, "", "Location", "/second"))
		w.co.Handle("POST /second", html(200, "Thanks"))
		page, err := w.visit.Submit(ctx, w.open(t, "/sly").Forms[0], web.Input{})
		if err != nil {
			t.Fatal(err)
		}
		shows(t, page, "Thanks")
		if err := w.browser.Drive(ctx, func(tab context.Context) error { return chromedp.Do(tab, chromedp.Reload()) }); err != nil {
			t.Fatal(err)
		}
		if sent := w.requests("POST", "/second"); len(sent) != 1 || string(sent[0].Body) != "n=1" {
			t.Errorf("the Company got %+v", sent)
		}
	})

	t.Run("a lost answer is unknown, and Chromium does not resend", func(t *testing.T) {
		form := w.open(t, "/products/tea-green").Forms[0]
		w.co.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Method: "POST", Path: "/cart"})
		if _, err := w.visit.Submit(ctx, form, web.Input{}); !errors.Is(err, operations.ErrOutcomeUnknown) || len(w.requests("POST", "/cart")) != 1 {
			t.Errorf("got %v, after %d requests", err, len(w.requests("POST", "/cart")))
		}
	})

	t.Run("all its traffic keeps to the Agent's network rules", func(t *testing.T) {
		local, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		var listening sync.WaitGroup
		listening.Go(func() {
			if conn, err := local.Accept(); err == nil {
				t.Error("Chromium made a connection of its own")
				_ = conn.Close()
			}
		})
		defer listening.Wait()
		defer func() { _ = local.Close() }()

		w.co.Network().Handle("refused.example", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a refused host was reached") }))
		w.open(t, "/")
		w.evaluate(t, `await Promise.allSettled([
			...["http://`+local.Addr().String()+`", "https://`+local.Addr().String()+`", "https://refused.example"].map(url => fetch(url, {mode: "no-cors"})),
			new Promise(done => new WebSocket("wss://refused.example").onerror = done),
			new Promise(done => new Worker(URL.createObjectURL(new Blob(['fetch("https://refused.example").catch(() => {}).then(() => postMessage(1))']))).onmessage = done)])`)
		w.co.Handle("GET /away", html(302, "", "Location", "https://refused.example/"))
		if _, err := w.visit.Open(ctx, "/away"); !errors.Is(err, poppy.ErrHostRefused) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("a pop-up that the User opened closes when they hand back", func(t *testing.T) {
		w.co.Handle("GET /popup", html(200, `<button onclick="window.popup = window.open('/cart')">Open</button>`))
		w.open(t, "/popup")
		if err := errors.Join(w.visit.HandOver(ctx), w.browser.Drive(ctx, func(tab context.Context) error {
			return chromedp.Do(tab, chromedp.Click(chromedp.CSS("button")))
		})); err != nil {
			t.Fatal(err)
		}
		closedBefore := w.evaluate(t, "popup.closed")
		if _, err := w.visit.HandBack(ctx); err != nil {
			t.Fatal(err)
		}
		closedAfter := w.evaluate(t, "await (async () => { for (let i = 0; i < 400 && !popup.closed; i++) await new Promise(r => setTimeout(r, 50)); return popup.closed })()")
		if closedBefore != "false" || closedAfter != "true" {
			t.Errorf("popup.closed was %s, and then %s", closedBefore, closedAfter)
		}
	})

	t.Run("it joins again after a sign-out", func(t *testing.T) {
		if err := w.s.SignOut(ctx); err != nil {
			t.Fatal(err)
		}
		shows(t, w.open(t, "/orders"), "Signed out")
		if n := len(w.requests("POST", "/poppy/browser-session")); n != 2 {
			t.Errorf("it joined %d times", n)
		}
	})
}

func TestTheUserTakesAMarkedStepWhileTheAgentCanDoNothing(t *testing.T) {
	var offered *web.UserStepError
	w := start(t, web.BrowseOptions{OfferControl: func(_ context.Context, _ *web.Visit, step *web.UserStepError) error {
		offered = step
		return nil
	}})
	ctx := t.Context()
	controllerIs := func(want string) {
		t.Helper()
		if got := w.evaluate(t, `navigator.poppy && (navigator.poppy.controller = "page", navigator.poppy.controller)`); got != want {
			t.Errorf("the controller at %s is %q, want %q", w.evaluate(t, "location"), got, want)
		}
	}
	controllerIs("agent")
	for host, want := range map[string]string{"help.shop.example": "agent", "evilshop.example": "undefined"} {
		w.co.Network().Handle(host, html(200, "Hello"))
		w.co.Handle("GET /away", html(302, "", "Location", "https://"+host+"/"))
		w.open(t, "/away")
		controllerIs(want)
	}

	form := w.open(t, "/warranty").Forms[0]
	_, err := w.visit.Submit(ctx, form, web.Input{Values: url.Values{"years": {"Five years"}}})
	if step, ok := errors.AsType[*web.UserStepError](err); !ok || step != offered || !step.Offered {
		t.Fatalf("got %v", err)
	}
	controllerIs("agent")

	if err := w.visit.HandOver(ctx); err != nil {
		t.Fatal(err)
	}
	controllerIs("user")
	_, opening := w.visit.Open(ctx, "/")
	_, reading := w.visit.Read(ctx)
	_, submitting := w.visit.Submit(ctx, form, web.Input{})
	for _, err := range []error{opening, reading, submitting, w.visit.Rejoin(ctx)} {
		if !errors.Is(err, web.ErrUserInControl) {
			t.Errorf("got %v", err)
		}
	}
	agenttest.Get(t, w.s, w.co.APIURL("/orders")) // The Session's own requests go on.

	if err := w.browser.Drive(ctx, func(tab context.Context) error {
		_, err := chromedp.RunResponse(tab, chromedp.SendKeys(chromedp.CSS("[name=signature]"), "Alice"), chromedp.Click(chromedp.CSS("button")))
		return err
	}); err != nil {
		t.Fatal(err)
	}
	controllerIs("user")
	page, err := w.visit.HandBack(ctx)
	if err != nil {
		t.Fatal(err)
	}
	controllerIs("agent")
	shows(t, page, "The warranty is signed")
	if got := fmt.Sprint(w.co.Performed()[0].Terms); got != "map[controller:user signature:Alice years:5]" {
		t.Errorf("the Company got %s", got)
	}
}

// There the agent writes the join form itself, so it comes from no page.
func TestChromiumJoinsAtADraftCompany(t *testing.T) {
	path := testenv.Program(t, "chromium", "chromium-browser", "google-chrome")
	co := poppytest.Start(t, &poppytest.Options{Version: "0.2"})
	agent := agenttest.New(t, co, func(c *poppy.Config) {
		c.Plugins = []poppy.Plugin{drafts.Plugin(nil)}
		c.HostedSignIn.IdentifyUser = func(*http.Request) (string, error) { return "alice", nil }
	})
	s := agenttest.Open(t, agent.User("alice"), co, nil)
	agenttest.SignIn(t, s)
	visit, err := web.Browse(t.Context(), s, &web.BrowseOptions{Browser: chromium.New(&chromium.Options{Path: path, Settle: 30 * time.Second})})
	if err != nil {
		t.Fatal(err)
	}
	w := &fixture{visit: visit}
	defer func() { _ = visit.Close() }()
	shows(t, w.open(t, "/orders"), "1001")
}

func TestAMissingProgramGetsAnErrorThatSaysWhatToDo(t *testing.T) {
	co := poppytest.Start(t, nil)
	s := agenttest.Open(t, agenttest.New(t, co).User("alice"), co, nil)
	_, err := web.Browse(t.Context(), s, &web.BrowseOptions{Browser: chromium.New(&chromium.Options{Path: t.TempDir() + "/chromium"})})
	if err == nil || !strings.Contains(err.Error(), "chromium.Options.Path") {
		t.Errorf("got %v", err)
	}
}

func TestRead_StylesTablesAndRefresh(t *testing.T) {
	w := start(t, web.BrowseOptions{})
	w.co.Handle("GET shop.example/sale", html(http.StatusOK, `<style>[data-old]{text-decoration:line-through} i{vertical-align:super} td:first-child{visibility:hidden}</style>
		<p><span data-old>59</span> 44<i>99</i><table><tr><th>A<th>B<tr><td>1<td>2</table><iframe src=/cart></iframe>`, "Refresh", "600; url=/next"))
	shows(t, w.open(t, "/sale"), "~~59~~ 44^(99)", "A | B\n| 2", "[Frame: https://shop.example/cart]", "goes on to: https://shop.example/next]")
}
