package web_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/web"
	"github.com/poppygo/poppy-go/session"
	"github.com/poppygo/poppy-go/signin"
)

const (
	joinPath      = "/poppy/browser-session"
	authorizePath = joinPath + "/authorize"
)

func TestAJoinedBrowserSharesTheSessionsCart(t *testing.T) {
	run(t, func(w *fixture) {
		if _, _, err := agenttest.Do(w.ctx, w.s, "POST", w.Company.APIURL("/cart/items"), `{"sku":"kettle-steel"}`); err != nil {
			w.Fatal(err)
		}
		v := w.browse(nil)
		w.shows(w.page(v.Read(w.ctx)), "# Products")
		w.shows(w.page(v.Open(w.ctx, "/cart")), "Signed out", "kettle-steel | 1")
		w.got(1, "POST", authorizePath)
	})
}

func TestTheBrowserFollowsSignInSignOutAndANewSID(t *testing.T) {
	run(t, func(w *fixture) {
		v := w.browse(nil)
		w.shows(w.page(v.Open(w.ctx, "/orders")), "Sign in to see this")
		w.signIn()
		w.shows(w.page(v.Open(w.ctx, "/orders")), "Signed in as alice", "1001")

		w.Company.EndSessions()
		agenttest.Get(w.T, w.s, w.Company.APIURL("/cart"))
		w.shows(w.page(v.Open(w.ctx, "/orders")), "Signed in as alice")

		if err := w.s.SignOut(w.ctx); err != nil {
			w.Fatal(err)
		}
		w.shows(w.page(v.Open(w.ctx, "/orders")), "Signed out")
		w.got(4, "POST", authorizePath)
	})
}

func TestRejoinRecoversFromASessionThatEndedUnseen(t *testing.T) {
	run(t, func(w *fixture) {
		w.signIn()
		v := w.browse(nil)
		w.Company.EndSessions()
		w.shows(w.page(v.Open(w.ctx, "/")), "Signed out")
		if err := v.Rejoin(w.ctx); err != nil {
			w.Fatal(err)
		}
		w.shows(w.page(v.Open(w.ctx, "/")), "Signed in as alice")
	})
}

func TestWithoutTheScopeOrTheWishTheBrowserJoinsSignedOut(t *testing.T) {
	run(t, func(w *fixture) {
		agenttest.SignIn(w.T, w.s)
		w.shows(w.page(w.browse(nil).Open(w.ctx, "/")), "Signed out")
		w.signIn()
		w.shows(w.page(w.browse(&web.BrowseOptions{SignedOut: true}).Open(w.ctx, "/")), "Signed out")
		w.got(2, "POST", authorizePath)
	})
}

func TestARefusedTokenFallsBackToTheSameCodeSignedOut(t *testing.T) {
	run(t, func(w *fixture) {
		w.signIn()
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Replace, Path: authorizePath, Handler: htmlHandler(403, "",
			"WWW-Authenticate", `Bearer error="insufficient_scope", scope="poppy:browser-sign-in vip"`)})
		v := w.browse(nil)
		w.shows(w.page(v.Open(w.ctx, "/")), "Signed out")
		w.got(1, "GET", joinPath)
		w.fails(v.SignIn(w.ctx), web.ErrJoinFailed, "signed out")
	})
}

func TestSigningTheBrowserInAsksForItsScopeTheUsualWay(t *testing.T) {
	run(t, func(w *fixture) {
		required := as[*poppy.SignInRequiredError](w.T, w.browse(nil).SignIn(w.ctx, "orders:read"))
		if got := strings.Join(required.Request.Scopes, " "); got != "orders:read poppy:browser-sign-in" {
			w.Errorf("it asked for %q", got)
		}
		w.s = agenttest.Open(w.T, w.user, w.Company, &poppy.SessionOptions{OnSignIn: func(context.Context, *poppy.SignInRequest) (signin.Flow, error) {
			time.Sleep(10 * time.Minute) // far longer than a code lasts
			return agenttest.Flow(poppytest.Alice), nil
		}})
		v := w.browse(nil)
		for _, c := range []struct{ scopes, text string }{{"", "needs the scope orders:read"}, {"orders:read", "1001"}} {
			if err := v.SignIn(w.ctx, strings.Fields(c.scopes)...); err != nil {
				w.Fatal(err)
			}
			w.shows(w.page(v.Open(w.ctx, "/orders")), c.text)
		}
	})
}

func TestAnUnscopedSiteNeedsTheApplicationsSaySo(t *testing.T) {
	withFixture(t, poppytest.WebsiteOptions{Unscoped: true}, func(w *fixture) {
		agenttest.SignIn(w.T, w.s, web.ScopeSignIn)
		v := w.browse(nil)
		w.shows(w.page(v.Open(w.ctx, "/")), "Signed out")
		w.fails(v.SignIn(w.ctx), web.ErrUnscoped, "AllowUnscoped")
		w.shows(w.page(w.browse(&web.BrowseOptions{AllowUnscoped: true}).Open(w.ctx, "/orders")), "1001")
	})
}

func TestADisabledOrUnlistedWebsiteGetsFetchesButNoBrowser(t *testing.T) {
	for cause, site := range map[string]poppytest.WebsiteOptions{"no browser": {Disabled: true}, "does not list": {Off: true}} {
		withFixture(t, site, func(w *fixture) {
			_, err := web.Browse(w.ctx, w.s, nil)
			w.fails(err, web.ErrNotOffered, cause)
			w.shows(w.page(web.New(w.s, nil).Fetch(w.ctx, "/")), "Kettles")
		})
	}
}

func TestWithoutBrowserJoinTheBrowserIsOutsideTheSession(t *testing.T) {
	withFixture(t, poppytest.WebsiteOptions{NoJoin: true}, func(w *fixture) {
		v := w.browse(nil)
		w.shows(w.page(v.Open(w.ctx, "/")), "Kettles")
		if caller := w.requests("GET", "/")[0].Caller; caller != nil {
			w.Errorf("the browser came as %+v", caller)
		}
		w.fails(v.SignIn(w.ctx), web.ErrNotOffered, "no browser join")
	})
}

func TestAPageWithoutTheJoinFormGetsAnErrorThatNamesTheCause(t *testing.T) {
	const form = `<form method=post action=` + joinPath + `><input type=hidden name=code value=someone-elses></form>`
	for cause, h := range map[string]http.Handler{
		"has no form that posts to it": htmlHandler(200, `<form method=post action=/other><input type=hidden name=code value=x></form>`),
		`has no hidden field "code"`:   htmlHandler(200, `<form method=post><input name=code value=x></form>`),
		"answered with status 503":     htmlHandler(503, form),
		"redirected elsewhere":         htmlHandler(302, "", "Location", "/forum"),
	} {
		run(t, func(w *fixture) {
			w.serve("GET /forum", 200, form)
			w.Company.Handle("GET "+joinPath, h)
			_, err := web.Browse(w.ctx, w.s, nil)
			w.fails(err, web.ErrJoinFailed, cause)
			w.got(0, "POST", authorizePath)
		})
	}
}

func TestAFailedJoinStartsAgainAtStepOneABoundedNumberOfTimes(t *testing.T) {
	run(t, func(w *fixture) {
		w.Company.Inject(poppytest.Fault{Kind: poppytest.Delay, Path: authorizePath, Duration: 61 * time.Second})
		w.browse(nil)
		w.got(2, "GET", joinPath)

		w.serve("POST "+joinPath, 400, "No.")
		_, err := web.Browse(w.ctx, w.s, nil)
		w.fails(err, web.ErrJoinFailed, "join form with status 400")
		w.got(5, "GET", joinPath)
	})
}

func TestTheJoinCodeReachesNoPageErrorOrLog(t *testing.T) {
	const code = "code+that/nobody=sees"
	run(t, func(w *fixture) {
		var seen bytes.Buffer
		w.s = agenttest.Open(w.T, w.instance(func(c *poppy.Config) {
			c.Logger = slog.New(slog.NewTextHandler(&seen, &slog.HandlerOptions{Level: slog.LevelDebug}))
		}), w.Company, nil)
		w.serve("GET "+joinPath, 200, `<p>`+code+`<form method=post><input type=hidden name=code value="`+code+`"></form>`)
		w.serve("POST "+authorizePath, 204, "")
		w.Company.Handle("POST "+joinPath, http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			http.Redirect(rw, r, "/welcome?"+string(body), http.StatusSeeOther)
		}))
		w.serve("GET /welcome", 200, "Joined by "+code)
		w.serve("GET /again", 302, "", "Location", joinPath)

		v := w.browse(nil)
		landing := w.page(v.Read(w.ctx))
		w.shows(landing, "Joined by")
		fmt.Fprintf(&seen, "%+v %+v %#v", landing, v, v)
		for _, open := range []func(context.Context, string) (*web.Page, error){v.Open, web.New(w.s, nil).Fetch} {
			for _, url := range []string{joinPath, joinPath + "/?x", "/again"} {
				_, err := open(w.ctx, url)
				w.fails(err, web.ErrJoinPage, "shop.example")
			}
		}
		_, err := v.Read(w.ctx)
		w.fails(err, web.ErrJoinPage, "shop.example")

		w.serve("POST "+authorizePath, 400, `{"error":"invalid_session","error_description":"about `+code+`"}`, "Content-Type", "application/json")
		err = v.Rejoin(w.ctx)
		w.fails(err, web.ErrJoinFailed, "about")
		fmt.Fprintf(&seen, "%v %+v", err, *as[*session.RefusalError](w.T, err))
		if strings.Contains(seen.String(), "nobody") {
			w.Error(seen.String())
		}
	})
}

func TestAnotherHostCannotSetTheJoinsCookie(t *testing.T) {
	run(t, func(w *fixture) {
		w.serve("GET forum.shop.example/{$}", 200, "", "Set-Cookie", "__Host-shop_session=planted; Domain=shop.example; Path=/; Secure")
		v := w.browse(nil)
		w.page(v.Open(w.ctx, "https://forum.shop.example/"))
		w.page(v.Open(w.ctx, "/cart"))
		if w.requests("GET", "/cart")[0].Caller == nil {
			w.Error("the browser lost its Session")
		}
	})
}

func TestABrowserWaitsOutARateLimit(t *testing.T) {
	run(t, func(w *fixture) {
		v := w.browse(nil)
		w.serve("GET /busy", 429, "", "Retry-After", "60")
		w.page(v.Open(w.ctx, "/busy"))
		_, err := v.Open(w.ctx, "/cart")
		time.Sleep(as[*session.RateLimitError](w.T, err).RetryAfter)
		w.page(v.Open(w.ctx, "/cart"))
		w.got(1, "GET", "/cart")
	})
}

func TestAJoinThatCannotBeSentKeepsBothItsKindAndItsCause(t *testing.T) {
	run(t, func(w *fixture) {
		w.serve("GET /busy", 429, "", "Retry-After", "600")
		v := w.browse(nil)
		w.page(v.Open(w.ctx, "/busy"))
		err := v.Rejoin(w.ctx)
		_ = as[*session.RateLimitError](w.T, err)
		w.fails(err, web.ErrJoinFailed, "shop.example")
	})
}

func TestBrowserControlIsDeclaredOnlyWithAWayToHandOver(t *testing.T) {
	run(t, func(w *fixture) {
		w.browse(nil)
		if declared := w.requests("POST", authorizePath)[0].Caller.Extensions; declared["browser-control"] != "" || (&web.BrowseOptions{}).Extensions() != nil {
			w.Errorf("it declared %v", declared)
		}
		opts := &web.BrowseOptions{OfferControl: func(context.Context, *web.Visit, *web.UserStepError) error { return nil }}
		s := agenttest.Open(w.T, w.user, w.Company, &poppy.SessionOptions{Extensions: opts.Extensions()})
		for cause, opts := range map[string]*web.BrowseOptions{"needs BrowseOptions.OfferControl": nil, "the User can borrow": opts} {
			if _, err := web.Browse(w.ctx, s, opts); err == nil || !strings.Contains(err.Error(), cause) {
				w.Errorf("got %v, want %q", err, cause)
			}
		}
		w.got(1, "POST", authorizePath)
	})
}
