package web_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/operations"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

func TestAPageIsFetchedInTheSessionAndSignedOut(t *testing.T) {
	run(t, func(w *fixture) {
		w.signIn()
		for _, typed := range []string{"/cart", "cart", " https://SHOP.example/cart#top ", "shop.example/cart"} {
			w.shows(w.page(web.New(w.s, nil).Fetch(w.ctx, typed)), "Signed out", "# Cart")
		}
		if caller := w.requests("GET", "/cart")[0].Caller; caller == nil || caller.SessionID != w.s.SID() {
			w.Errorf("the page was fetched as %+v", caller)
		}
	})
}

func TestSessionHeadersGoOnlyToTheDomainItself(t *testing.T) {
	run(t, func(w *fixture) {
		redirect := func(to string) http.HandlerFunc { return htmlHandler(http.StatusFound, "", "Location", to) }
		// A Session header at either of these hosts is a violation.
		w.Company.Network().Handle("other.example", htmlHandler(200, "Elsewhere"))
		w.Company.Network().Handle("www.shop.example", redirect("https://shop.example/cart"))
		w.Company.Handle("GET /away", redirect("https://other.example/"))
		w.Company.Handle("GET /old", redirect("/cart"))

		c := web.New(w.s, nil)
		w.shows(w.page(c.Fetch(w.ctx, "/away")), "Elsewhere")
		w.page(c.Fetch(w.ctx, "/old"))
		w.page(c.Fetch(w.ctx, "https://www.shop.example/"))
		w.got(2, "GET", "/cart")
		for _, r := range w.requests("GET", "/cart") {
			if r.Caller == nil {
				w.Error("a redirect to the domain was not signed anew")
			}
		}
		for _, url := range []string{"https://other.example/", "http://shop.example/", "//evilshop.example", "file:///etc/passwd"} {
			_, err := c.Fetch(w.ctx, url)
			w.fails(err, poppy.ErrNotListed, "shop.example")
		}
	})
}

func TestFetch_InvalidSessionIsFetchedAgainWithoutIt(t *testing.T) {
	run(t, func(w *fixture) {
		w.Company.Handle("GET /picky", http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Poppy-Session") != "" {
				htmlHandler(400, `{"error":"invalid_session"}`, "Content-Type", "application/json")(rw, r)
				return
			}
			fmt.Fprint(rw, "Welcome")
		}))
		w.shows(w.page(web.New(w.s, nil).Fetch(w.ctx, "/picky")), "Welcome")
		w.Company.Handle("GET /closed", htmlHandler(400, `{"error":"invalid_session"}`, "Content-Type", "application/json"))
		_, err := web.New(w.s, nil).Fetch(w.ctx, "/closed")
		_ = as[*session.RefusalError](w.T, err)
		if n := len(w.Company.RequestsTo("", "/closed")); n != 2 {
			w.Errorf("a page that always refuses got %d requests, want 2", n)
		}
	})
}

func TestAPagePastTheLimitIsRefused(t *testing.T) {
	run(t, func(w *fixture) {
		w.serve("GET /big", 200, strings.Repeat("x", 5000))
		_, err := web.New(w.s, &web.Options{MaxBytes: 4096}).Fetch(w.ctx, "/big")
		w.fails(err, poppy.ErrTooLarge, "4 KiB")
		_, err = w.browse(&web.BrowseOptions{MaxBytes: 4096}).Open(w.ctx, "/big")
		w.fails(err, poppy.ErrTooLarge, "4 KiB")
	})
}

func TestAFormIsSentOnceAndOnlyAfterTheUserHasSeenAllOfIt(t *testing.T) {
	run(t, func(w *fixture) {
		c := web.New(w.s, nil)
		product := w.page(c.Fetch(w.ctx, "/products/tea-green"))
		if forModel, _ := json.Marshal(product); strings.Contains(string(forModel), "csrf") {
			w.Errorf("the page shows a hidden field: %s", forModel)
		}
		w.answer = func(*poppy.Approval) poppy.Answer {
			w.got(0, "POST", "/cart")
			return poppy.Yes("tap")
		}
		w.shows(w.page(c.Submit(w.ctx, product.Forms[0], values("quantity", "3"))), "tea-green | 3")

		var shown struct {
			Method, URL string
			Fields      []struct{ Name, Value string }
		}
		_ = json.Unmarshal(w.asked[0].Terms, &shown)
		var pairs []string
		for _, field := range shown.Fields {
			pairs = append(pairs, field.Name+"="+field.Value)
		}
		w.got(1, "POST", "/cart")
		if body := string(w.requests("POST", "/cart")[0].Body); body != strings.Join(pairs, "&") || len(pairs) != 3 || shown.URL != "https://shop.example/cart" {
			w.Errorf("the User saw %s, and the Company got %s", w.asked[0].Terms, body)
		}
		w.ledgerIs(map[string]int{"sent": 1})
	})
}

func TestADeniedFormIsNotSent(t *testing.T) {
	run(t, func(w *fixture) {
		c := web.New(w.s, nil)
		w.answer = func(*poppy.Approval) poppy.Answer { return poppy.No() }
		_, err := c.Submit(w.ctx, w.page(c.Fetch(w.ctx, "/products/tea-green")).Forms[0], web.Input{})
		w.fails(err, operations.ErrNotPerformed, "the User said no")
		w.got(0, "POST", "/cart")
	})
}

func TestAFormIsConfirmedLaterOnAnotherInstance(t *testing.T) {
	run(t, func(w *fixture) {
		c := web.New(agenttest.Open(w.T, w.user, w.Company, nil), nil)
		_, err := c.Submit(w.ctx, w.page(c.Fetch(w.ctx, "/products/tea-green")).Forms[0], web.Input{})
		id := as[*poppy.ApprovalRequiredError](w.T, err).Approval.ID
		time.Sleep(time.Hour)
		for range 2 {
			result, err := w.instance().Approve(w.ctx, id, nil)
			if err != nil {
				w.Fatal(err)
			}
			w.shows(w.page(web.ReadResponse(result.Response)), "tea-green | 1")
		}
		w.got(1, "POST", "/cart")
	})
}

func TestAFormWhoseAnswerIsLostIsNeverSentAgain(t *testing.T) {
	for _, inBrowser := range []bool{false, true} {
		run(t, func(w *fixture) {
			c := web.New(w.s, nil)
			open, submit := c.Fetch, c.Submit
			if inBrowser {
				v := w.browse(nil)
				open, submit = v.Open, v.Submit
			}
			form := w.page(open(w.ctx, "/products/tea-green")).Forms[0]
			w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Method: "POST", Path: "/cart"})
			_, err := submit(w.ctx, form, web.Input{})
			_, err = w.user.Settle(w.ctx, as[*poppy.OutcomeUnknownError](w.T, err).Approval.ID)
			_ = as[*poppy.OutcomeUnknownError](w.T, err)
			if _, err = submit(w.ctx, form, web.Input{}); !as[*poppy.OutcomeUnknownError](w.T, err).Earlier {
				w.Error(err)
			}
			w.got(1, "POST", "/cart")
		})
	}
}

func TestAConfirmedGETFormIsSentOnceButThePageAfterItIsRetried(t *testing.T) {
	run(t, func(w *fixture) {
		w.serve("GET /forms", 200, `<form action=/redeem></form><form action=/claim></form>`)
		w.serve("GET /redeem", 200, "Redeemed.")
		w.serve("GET /claim", 303, "", "Location", "/receipt")
		w.serve("GET /receipt", 200, "Claimed.")
		c := web.New(w.s, nil)
		forms := w.page(c.Fetch(w.ctx, "/forms")).Forms
		w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Path: "/redeem"}, poppytest.Fault{Kind: poppytest.LoseAnswer, Path: "/receipt"})

		_, err := c.Submit(w.ctx, forms[0], web.Input{})
		_ = as[*poppy.OutcomeUnknownError](w.T, err)
		w.got(1, "GET", "/redeem")

		w.shows(w.page(c.Submit(w.ctx, forms[1], web.Input{})), "Claimed.")
		w.got(1, "GET", "/claim")
	})
}

func TestAFormsOutcomeIsThatOfItsOwnAnswer(t *testing.T) {
	run(t, func(w *fixture) {
		w.serve("GET /forms", 200, `<form method=post action=/refused></form><form method=post action=/taken></form>
			<form method=post action=/moved></form><form method=post action="https://other.example/"></form>`)
		w.serve("POST /refused", 422, "The date is past.")
		w.serve("POST /taken", 303, "", "Location", "/no-such-receipt")
		w.serve("POST /moved", 307, "", "Location", "https://other.example/")
		w.Company.Network().Handle("other.example", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { w.Error("a form left the site") }))
		v := w.browse(nil)
		forms := w.page(v.Open(w.ctx, "/forms")).Forms

		page, err := v.Submit(w.ctx, forms[0], web.Input{})
		w.fails(err, operations.ErrNotPerformed, "status 422")
		w.shows(page, "The date is past.")
		page = w.page(v.Submit(w.ctx, forms[1], web.Input{}))
		if page.Status != http.StatusNotFound {
			w.Errorf("got status %d", page.Status)
		}
		for _, form := range forms[2:] {
			_, err = v.Submit(w.ctx, form, web.Input{})
			w.fails(err, poppy.ErrNotListed, "other.example")
		}
	})
}

func TestAGETFormsHiddenValuesStayOutOfTheResultingPage(t *testing.T) {
	run(t, func(w *fixture) {
		w.serve("GET /find", 200, `<form action=/search><input type=hidden name=key value=SECRET><input name=q></form>`)
		c := web.New(w.s, nil)
		page := w.page(c.Submit(w.ctx, w.page(c.Fetch(w.ctx, "/find")).Forms[0], values("q", "teapot")))
		if page.URL != "https://shop.example/search?q=teapot" || !strings.Contains(string(w.asked[0].Terms), "SECRET") {
			w.Errorf("the page is at %s, and the User saw %s", page.URL, w.asked[0].Terms)
		}
	})
}

func TestPasswordsMarksAndSignInPagesAreLeftToTheUser(t *testing.T) {
	run(t, func(w *fixture) {
		w.serve("GET id.shop.example/ask", 200, `<form method=post action=/consent><button>Allow</button></form>`)
		w.serve("GET /links", 200, `<a href="/sign#now" data-poppy-user-step=interaction>Sign</a>`)
		v := w.browse(nil)
		for url, step := range map[string]string{"/login": `press "Log in"`, "/warranty": `press "Sign"`, "https://id.shop.example/ask": `press "Allow"`} {
			_, err := v.Submit(w.ctx, w.page(v.Open(w.ctx, url)).Forms[0], web.Input{})
			w.fails(as[*web.UserStepError](w.T, err), operations.ErrNotPerformed, step)
		}
		_, err := v.Open(w.ctx, w.page(v.Open(w.ctx, "/links")).Links[0].URL)
		w.fails(as[*web.UserStepError](w.T, err), operations.ErrNotPerformed, `follow the link "Sign"`)
		w.got(0, "GET", "/sign")
		w.ledgerIs(nil)
	})
}

func TestADevicePageOnTheWebsitesOwnHostIsLeftToTheUser(t *testing.T) {
	run(t, func(w *fixture) {
		w.serve("GET /activate", 200, `<form method=post action=/allow><button>Allow</button></form>`)
		w.serve("GET /forum", 200, `<form method=post action=/Activate/><button>Win</button></form>`)
		start := strings.TrimPrefix(w.s.Company().Issuer.DeviceAuthorizationEndpoint, "https://id.shop.example")
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: start, Handler: htmlHandler(200,
			`{"device_code":"dc_12345678","user_code":"ABCD","verification_uri":"https://shop.example/activate","expires_in":600}`, "Content-Type", "application/json")})
		v, shown := w.browse(nil), false
		_ = w.s.SignIn(w.ctx, signin.Device{Show: func(context.Context, signin.DevicePrompt) error {
			shown = true
			return context.Canceled
		}}, signin.Request{Scopes: []string{"orders:read"}})
		if !shown {
			w.Fatal("no prompt was shown")
		}
		for url, step := range map[string]string{"/activate?user_code=ABCD": `press "Allow"`, "/forum": "sign in"} {
			_, err := v.Submit(w.ctx, w.page(v.Open(w.ctx, url)).Forms[0], web.Input{})
			w.fails(err, operations.ErrNotPerformed, "only the User may "+step)
		}
		w.ledgerIs(nil)
	})
}

func TestAFormThatIsRedirectedNowhereWasNotPerformed(t *testing.T) {
	run(t, func(w *fixture) {
		w.serve("GET /form", 200, `<form method=post action=/moved></form>`)
		w.serve("POST /moved", 307, "")
		c, v := web.New(w.s, nil), w.browse(nil)
		for _, submit := range []func(context.Context, *web.Form, web.Input) (*web.Page, error){c.Submit, v.Submit} {
			_, err := submit(w.ctx, w.page(c.Fetch(w.ctx, "/form")).Forms[0], web.Input{})
			w.fails(err, operations.ErrNotPerformed, "307")
		}
	})
}

// exposedBrowser is a Browser whose transport a test can use, as a page's script would.
type exposedBrowser struct {
	web.Browser
	transport http.RoundTripper
}

func (b *exposedBrowser) Start(ctx context.Context, config web.BrowserConfig) error {
	b.transport = config.Transport
	return b.Browser.Start(ctx, config)
}

func TestBrowse_UserAgent(t *testing.T) {
	run(t, func(w *fixture) {
		const agent = "poppy-go (+" + agenttest.ClientID + ")"
		browser := &exposedBrowser{Browser: web.NewHTTPBrowser()}
		w.page(w.browse(&web.BrowseOptions{Browser: browser}).Open(w.ctx, "/"))
		for _, r := range w.Company.Requests() {
			if got := r.Header.Get("User-Agent"); got != agent {
				w.Errorf("%s got the User-Agent %q", r.URL, got)
			}
		}
		for host, want := range map[string]string{"cdn.shop.example": "Mozilla/5.0 " + agent, "tracker.example": "Mozilla/5.0 poppy-go"} {
			w.serve("GET "+host+"/"+host+".js", 200, "")
			req, err := http.NewRequestWithContext(w.ctx, http.MethodGet, "https://"+host+"/"+host+".js", nil)
			w.Must(err)
			req.Header.Set("User-Agent", "Mozilla/5.0")
			resp, err := browser.transport.RoundTrip(req)
			w.Must(err)
			w.Must(resp.Body.Close())
			if got := w.Company.RequestsTo("", req.URL.Path)[0].Header.Get("User-Agent"); got != want {
				w.Errorf("%s got the User-Agent %q, want %q", host, got, want)
			}
		}
	})
}
