package pages_test

import (
	"errors"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy/pages"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

func TestHandler_RefusesOtherOrigins(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(f *fixture) {
		page := f.buy("kettle-steel")
		connection := f.browser.open(root + "connections").valueOf("disconnect")
		b := f.browserOf("alice")
		for _, b.header = range []http.Header{
			{"Sec-Fetch-Site": {"cross-site"}}, {"Sec-Fetch-Site": {"same-site"}}, {"Origin": {"https://shop.example"}}, {"Origin": {"null"}},
		} {
			for _, refused := range []shown{b.press(page, "answer", "yes"), b.press(root+"connections", "disconnect", connection)} {
				if refused.StatusCode != http.StatusForbidden {
					f.Errorf("%v got %d", b.header, refused.StatusCode)
				}
			}
		}
		f.browser.press(page, "answer", strings.Repeat("y", 1<<20)).says("Nothing was changed")
		f.bought(0)
		b.header = http.Header{"Origin": {site}}
		b.press(page, "answer", "yes").says("Done.")
	})
}

func TestHandler_AnotherUserSeesNothing(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(f *fixture) {
		page, bob := f.buy("kettle-steel"), f.browserOf("bob")
		request, err := f.session.RequestSignIn(f.Context(), signin.Request{Scopes: []string{"orders:read"}})
		f.Must(err)
		for _, list := range []string{"", "history", "connections", "permissions", "signins/" + request.ID} {
			bob.open(root + list).lacks("shop.example")
		}
		if forwarded, unknown := bob.open(page), bob.open(root+"approvals/none"); forwarded.StatusCode != http.StatusNotFound || forwarded.html != unknown.html {
			f.Errorf("a forwarded link shows %s", forwarded.text())
		}
		agenttest.SignIn(f, agenttest.Open(f, f.agent.User("bob"), f.Company, nil))
		bob.press(page, "answer", "yes").says("Nothing here")
		bob.press(page, "answer", "no")
		bob.press(root, "cancel", request.ID)
		bob.press(root+"connections", "disconnect", f.browser.open(root+"connections").valueOf("disconnect")).says("Signed in").lacks("Disconnected")
		f.browser.open(root).says("Needs your answer", "orders:read")
		f.bought(0)
	})
}

func TestHandler_LeadsThroughTheLogin(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(f *fixture) {
		page := f.buy("kettle-steel")
		f.browserOf("").open(page).says("Approve")
		b := f.browserOf("")
		b.open(b.press(page, "answer", "yes").says("nothing was changed").lacks("shop.example").link("Log in")).says("Approve")
		f.bought(0)

		request, err := f.session.RequestSignIn(f.Context(), signin.Request{Scopes: []string{"orders:read"}})
		f.Must(err)
		link, err := f.alice.SignInLink(f.Context(), request.ID)
		f.Must(err)
		f.browserOf("bob").open(link).says("someone else's").lacks("shop.example")
		f.browserOf("").open(link).says("Allow")
	})
}

func TestHandler_Headers(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(f *fixture) {
		for _, page := range []string{f.buy("kettle-steel"), root, root + "history/", root + "none"} {
			header := f.browser.open(page).Header
			policy := header.Get("Content-Security-Policy")
			if header.Get("Cache-Control") != "no-store" || header.Get("Referrer-Policy") != "same-origin" ||
				!strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
				f.Errorf("%s has %v", page, header)
			}
		}
	})
}

func TestLists_CancelAndDisconnect(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(f *fixture) {
		_, err := f.session.RequestSignIn(f.Context(), signin.Request{Scopes: []string{"orders:read"}})
		f.Must(err)
		f.browser.press(root, "cancel", f.browser.open(root).valueOf("cancel")).says("cancelled", "Nothing is waiting")
		id := f.browser.open(root+"connections").says("Signed in", "orders:write").valueOf("disconnect")
		for range 2 {
			f.browser.press(root+"connections", "disconnect", id).says("Disconnected.", "Signed out").lacks("orders:write")
		}
	})
}

func TestHistory_NewestFirstInPages(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(f *fixture) {
		var want, got []string
		add := func(i int) string {
			time.Sleep(time.Second)
			a := f.ask("/subscriptions", fmt.Sprintf(`{"email":"%d@mail.example"}`, i))
			f.Must(f.alice.Deny(f.Context(), a.ID))
			return a.ID
		}
		for i := range 30 {
			want = slices.Insert(want, 0, add(i))
		}
		first := f.browser.open(root + "history")
		add(30)
		second := f.browser.open(first.link("Older")).lacks("Older")
		for _, match := range regexp.MustCompile(`approvals/([^"]+)"`).FindAllStringSubmatch(first.html+second.html, -1) {
			got = append(got, match[1])
		}
		if !slices.Equal(got, want) {
			f.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestRender_ReplacesTemplates(t *testing.T) {
	german := template.Must(pages.Templates().Parse(`{{define "lang"}}de{{end}}{{define "waiting"}}{{len .Approvals}} wartet{{end}}`))
	opts := options()
	opts.Stylesheet = "https://cdn.example/theme.css"
	opts.Render = func(w io.Writer, _ *http.Request, page *pages.Page) error {
		if page.Name == "history" {
			fmt.Fprint(w, "half a page")
			panic(errors.New("a private detail"))
		}
		return german.Execute(w, page)
	}
	f := start(t, poppytest.Options{}, opts)
	f.ask("/subscriptions", `{"email":"a@mail.example"}`)
	page := f.browser.open(root).says("1 wartet")
	if page.find(`stylesheet" href="(.*?)"`) != opts.Stylesheet || !strings.Contains(page.Header.Get("Content-Security-Policy"), " https://cdn.example;") {
		t.Errorf("the stylesheet is not allowed by %v", page.Header)
	}
	f.browser.open(root+"history").says("Something went wrong").lacks("half", "private")
}

func TestNew_WrongOptions(t *testing.T) {
	agent := agenttest.Start(t, nil).Instance()
	for want, edit := range map[string]func(*pages.Options){
		"IdentifyUser": func(o *pages.Options) { o.IdentifyUser = nil },
		"Options.URL":  func(o *pages.Options) { o.URL = "" },
		"mounted":      func(o *pages.Options) { o.URL = "//other.example/poppy" },
		"Stylesheet":   func(o *pages.Options) { o.Stylesheet = "https://*/a.css" },
	} {
		opts := options()
		edit(&opts)
		if _, err := pages.New(agent, opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
