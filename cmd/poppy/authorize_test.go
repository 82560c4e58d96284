package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"testing"

	"github.com/poppygo/poppy-go/poppy/poppytest"
)

// page returns the text of an answer.
func (d *fixture) page(resp *http.Response, err error) string {
	d.Helper()
	d.Must(err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	d.Must(err)
	return string(text)
}

func TestAuthorizeBrowser_Joins(t *testing.T) {
	t.Parallel()
	d := publishedFixture(t, nil)
	browser, endpoint := d.Company.Client(), d.Company.WebsiteURL("/poppy/browser-session")
	browser.Jar, _ = cookiejar.New(nil)
	newCode := func() string {
		return regexp.MustCompile(`name="code" value="([^"]+)"`).FindStringSubmatch(d.page(browser.Get(endpoint)))[1]
	}
	authorize := func(code, at string, status int, want string, args ...string) {
		t.Helper()
		line := fmt.Sprintf(`{"code":%q,"authorize_url":%q,"origin":"https://shop.example","poppy_version":"1.0"}`+"\n", code, at)
		if e := d.feed(line, append([]string{"authorize-browser"}, args...)...).exits(status); e.stdout != want+"\n" {
			t.Errorf("want %s from %v", want, e)
		}
	}
	code, at := newCode(), endpoint+"/authorize"
	authorize(code, "https://else.example/authorize", 1, `{"error":"not_allowed"}`)
	authorize(code, at, 1, `{"error":"invalid_request"}`, "air.example")
	authorize(code, at, 1, `{"error":"insufficient_scope"}`, shop, "--signed-in")
	alice := poppytest.Alice
	d.feed(alice.Email+"\n"+alice.Password+"\n"+alice.OneTimeCode, "signin", shop, "--scope", "orders:read,poppy:browser-sign-in", "--flow", "mediated").exits(0)

	authorize(code, at, 0, `{"signed_in":false}`)
	authorize(code, at, 1, `{"error":"invalid_request"}`)
	d.page(browser.PostForm(endpoint, url.Values{"code": {code}}))
	d.contains(d.page(browser.Get(d.Company.WebsiteURL("/orders"))), "Sign in")

	code = newCode()
	authorize(code, at, 0, `{"signed_in":true}`, shop, "--signed-in")
	d.page(browser.PostForm(endpoint, url.Values{"code": {code}}))
	d.contains(d.page(browser.Get(d.Company.WebsiteURL("/orders"))), "1001")
}
