package poppytest_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestTheWebsiteRefusesAJoinThatSkipsAStep(t *testing.T) {
	co := poppytest.Start(t, nil)
	endpoint, browser := co.WebsiteURL("/poppy/browser-session"), co.Client()
	browser.Jar, _ = cookiejar.New(nil)
	newCode := func() string {
		resp, err := browser.Get(endpoint)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		page, _ := io.ReadAll(resp.Body)
		return regexp.MustCompile(`name="code" value="([^"]+)"`).FindStringSubmatch(string(page))[1]
	}
	refused := func(by *http.Client, code, detail string) {
		t.Helper()
		resp, err := by.PostForm(endpoint, url.Values{"code": {code}})
		if err != nil {
			t.Fatal(err)
		}
		_ = resp.Body.Close()
		if found := co.TakeViolations(poppytest.BadJoin); resp.StatusCode != http.StatusBadRequest || len(resp.Cookies()) > 0 || len(found) != 1 || found[0].Detail != detail {
			t.Errorf("got status %d and %v, want %q", resp.StatusCode, found, detail)
		}
	}
	code := newCode()
	refused(browser, code, "the code was never authorized")
	refused(browser, code, "the code was submitted before")
	refused(co.Client(), newCode(), "the code is from another browser")
	refused(browser, "made-up", "the form has no code that this Company issued")
}
