package serve_test

import (
	"crypto/rand"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/poppy/pages"
	"github.com/poppygo/poppy-go/poppy/serve"
	"github.com/go-jose/go-jose/v4"
)

const ping = `{"jsonrpc":"2.0","id":1,"method":"ping"}`

func TestToken_Refused(t *testing.T) {
	inService(t, nil, allowShop, func(f *fixture) {
		const metadata = origin + "/.well-known/oauth-protected-resource/mcp"
		i, stranger := f.issuer, newKey(f.T)
		stranger.KeyID = i.key.KeyID
		for name, token := range map[string]string{
			"none":             "",
			"opaque":           "opaque",
			"unsigned":         "eyJhbGciOiJub25lIn0." + strings.Split(i.token("alice", nil), ".")[1] + ".",
			"another key":      sign(f.T, stranger, "at+jwt", accessOf("alice")),
			"symmetric":        sign(f.T, jose.JSONWebKey{Key: []byte(rand.Text() + rand.Text()), KeyID: i.key.KeyID, Algorithm: "HS256"}, "at+jwt", accessOf("alice")),
			"another issuer":   i.token("alice", claims{"iss": "https://other.example"}),
			"another audience": i.token("alice", claims{"aud": origin}),
			"no audience":      i.token("alice", claims{"aud": nil}),
			"expired":          i.token("alice", claims{"exp": time.Now().Add(-time.Minute).Unix()}),
			"no expiry":        i.token("alice", claims{"exp": nil}),
			"early":            i.token("alice", claims{"nbf": time.Now().Add(time.Minute).Unix()}),
			"no subject":       i.token("", nil),
			"bound":            i.token("alice", claims{"cnf": claims{"jkt": "x"}}),
			"ID token":         sign(f.T, i.key, "JWT", accessOf("alice"), claims{"nonce": "n"}),
			"logout token":     sign(f.T, i.key, "logout+jwt", accessOf("alice")),
		} {
			for path, body := range map[string]string{"/mcp": ping, "/events": "", "/events/all": ""} {
				r := f.bearer(token).try(path, body)
				if r.StatusCode != http.StatusUnauthorized || !strings.Contains(r.Header.Get("WWW-Authenticate"), `resource_metadata="`+metadata+`"`) {
					f.Errorf("%s at %s: status %d, %v", name, path, r.StatusCode, r.Header)
				}
			}
		}
		challenge := f.bearer(i.token("alice", claims{"scope": "openid"})).do(http.StatusForbidden, "/mcp", ping).Header.Get("WWW-Authenticate")
		f.contains(challenge, "insufficient_scope", `scope="poppy:user"`)
		f.bearer(sign(f.T, i.key, "JWT", accessOf("alice"), claims{"scope": nil, "scp": []string{"poppy:user"}})).do(http.StatusOK, "/mcp", ping)
		f.bearer(i.token("alice", claims{"aud": "HTTPS://Agent.Example/mcp"})).do(http.StatusOK, "/mcp/", ping)
		f.bearer(i.token("alice", claims{"aud": origin + "/MCP"})).do(http.StatusUnauthorized, "/mcp", ping)
		f.contains(f.bearer("").do(http.StatusOK, metadata, "").text, `"resource":"`+origin+`/mcp"`, issuerURL)

		alice := f.bearer(i.token("alice", nil))
		alice.do(http.StatusBadRequest, "/mcp", "["+ping+"]")
		alice.header.Set("Origin", "https://other.example")
		alice.do(http.StatusForbidden, "/mcp", ping)
	})
}

func TestKeys_RotationAndOutage(t *testing.T) {
	inService(t, nil, func(o *serve.Options) { o.Work.Interval = time.Hour }, func(f *fixture) {
		onBoth := func(status int, token string) {
			f.Helper()
			for range 10 {
				f.bearer(token).do(status, "/mcp", ping)
			}
		}
		old := f.issuer.token("alice", nil)
		time.Sleep(time.Minute)
		f.issuer.change(func() { f.issuer.key, f.issuer.keyFetches = newKey(f.T), 0 })
		current := f.issuer.token("alice", claims{"exp": 1 << 32})
		onBoth(http.StatusOK, current)
		onBoth(http.StatusUnauthorized, old)
		f.issuer.change(func() {
			if f.issuer.keyFetches != 2 {
				f.Errorf("%d fetches of the keys, want one for each instance", f.issuer.keyFetches)
			}
			f.issuer.down = true
		})
		time.Sleep(time.Hour)
		onBoth(http.StatusOK, current)
		time.Sleep(6 * time.Hour)
		onBoth(http.StatusServiceUnavailable, current)

		f.issuer.change(func() { f.issuer.down = false })
		time.Sleep(time.Minute)
		onBoth(http.StatusOK, current)
		f.issuer.change(func() { f.issuer.key = newKey(f.T) })
		time.Sleep(6 * time.Minute)
		onBoth(http.StatusUnauthorized, current)
	})
}

func TestKeys_NewKeyIsNeverCalledInvalid(t *testing.T) {
	inService(t, nil, allowShop, func(f *fixture) {
		for _, status := range []int{http.StatusOK, http.StatusOK, http.StatusServiceUnavailable} {
			f.issuer.change(func() { f.issuer.key, f.issuer.down = newKey(f.T), status != http.StatusOK })
			token := f.issuer.token("alice", claims{"iat": time.Now().Unix()})
			for range 3 {
				f.bearer(token).do(status, "/mcp", ping)
			}
		}
	})
}

func TestLogin_ManyTabsAndAnotherAccount(t *testing.T) {
	inService(t, nil, allowShop, func(f *fixture) {
		browser := f.browser("alice")
		follow := browser.client.CheckRedirect
		browser.client.CheckRedirect = func(r *http.Request, _ []*http.Request) error {
			if r.URL.Path == "/login/callback" {
				return http.ErrUseLastResponse
			}
			return nil
		}
		var callbacks []string
		for range 20 {
			callbacks = append(callbacks, browser.do(http.StatusSeeOther, "/poppy/history", "").Header.Get("Location"))
		}
		if n := len(browser.client.Jar.Cookies(&url.URL{Scheme: "https", Host: "agent.example"})); n != 8 {
			f.Errorf("the browser has %d cookies", n)
		}
		browser.client.CheckRedirect = follow
		browser.do(http.StatusForbidden, strings.Replace(callbacks[17], "iss=", "other=", 1), "")
		for _, callback := range callbacks[18:] {
			f.contains(browser.do(http.StatusOK, callback, "").text, "newest first")
		}

		f.contains(f.bearer("").do(http.StatusSeeOther, "/poppy/", "").Header.Get("Location"), origin+"/login?")
		f.contains(browser.do(http.StatusOK, "/logout", "x=").text, "&amp;anew")
		f.contains(f.bearer("").do(http.StatusSeeOther, "/login?anew", "").Header.Get("Location"), "prompt=login")
	})
}

func TestLogin_IsNoTokenAndNoTokenIsOne(t *testing.T) {
	inService(t, nil, func(o *serve.Options) { o.Work.Interval = time.Hour }, func(f *fixture) {
		browser := f.browser("alice")
		browser.do(http.StatusOK, "/poppy/", "")
		browser.do(http.StatusUnauthorized, "/mcp", ping)
		cookie := browser.client.Jar.Cookies(&url.URL{Scheme: "https", Host: "agent.example"})[0]
		f.bearer(cookie.Value).do(http.StatusUnauthorized, "/mcp", ping)

		withCookie := func(status int, value string) {
			f.Helper()
			c := f.bearer("")
			c.header.Set("Cookie", "__Host-poppy-login="+value)
			c.do(status, "/poppy/", "")
		}
		token := f.issuer.token("alice", nil)
		attempt := f.bearer("").do(http.StatusSeeOther, "/login", "").Cookies()[0]
		if !attempt.HttpOnly || !attempt.Secure {
			f.Errorf("got %+v", attempt)
		}
		withCookie(http.StatusOK, cookie.Value)
		withCookie(http.StatusSeeOther, token)
		withCookie(http.StatusSeeOther, attempt.Value)
		f.bearer(token).do(http.StatusSeeOther, "/poppy/?access_token="+token, "")

		browser.header.Set("Sec-Fetch-Site", "same-site")
		browser.do(http.StatusForbidden, "/questions/", "disallow=shop.example")
		browser.header.Del("Sec-Fetch-Site")
		browser.do(http.StatusOK, "/logout", "x=")
		browser.do(http.StatusForbidden, "/questions/", "disallow=shop.example")
		time.Sleep(9 * time.Hour)
		withCookie(http.StatusSeeOther, cookie.Value)
	})
}

func TestLogin_Refused(t *testing.T) {
	inService(t, nil, allowShop, func(f *fixture) {
		for _, wrong := range []claims{{"nonce": "other"}, {"aud": "other"}, {"azp": "other"}, {"iss": "https://other.example"}, {"sub": nil}, {"exp": 1}} {
			f.issuer.change(func() { f.issuer.inIDToken = wrong })
			f.browser("alice").do(http.StatusForbidden, "/poppy/", "")
		}
		f.issuer.change(func() { f.issuer.inIDToken = nil })
		for _, next := range []string{"//other.example/", "https://other.example/", "@other.example", `/\other.example`} {
			if r := f.browser("alice").try("/login?next="+url.QueryEscape(next), ""); r.StatusCode == http.StatusSeeOther {
				f.Errorf("%s leads to %s", next, r.Header.Get("Location"))
			}
		}

		bob := f.browser("bob")
		bob.client.CheckRedirect = func(r *http.Request, _ []*http.Request) error {
			if r.URL.Path == "/login/callback" {
				return http.ErrUseLastResponse
			}
			return nil
		}
		f.browser("alice").do(http.StatusForbidden, bob.try("/login", "").Header.Get("Location"), "")

		f.issuer.change(func() { f.issuer.down = true }) // Its refusal echoes the secret.
		f.browser("alice").do(http.StatusForbidden, "/poppy/", "")
	})
}

func TestLogin_ByAnotherClaim(t *testing.T) {
	inService(t, nil, func(o *serve.Options) { o.UserClaim = "oid" }, func(f *fixture) {
		f.issuer.change(func() { f.issuer.inIDToken = claims{"oid": "alice"} })
		f.bearer(f.issuer.token("alice", nil)).do(http.StatusUnauthorized, "/mcp", ping)
		f.bearer(f.issuer.token("one", claims{"oid": "alice"})).do(http.StatusOK, "/mcp",
			`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"poppy_search_tools","arguments":{"domain":"shop.example","query":""}}}`)
		f.contains(f.browser("another").do(http.StatusOK, "/", "").text, "Allow shop.example?")
	})
}

func TestLogin_TheApplicationsOwn(t *testing.T) {
	inService(t, nil, func(o *serve.Options) {
		o.LoginClientID, o.Pages = "", pages.Options{IdentifyUser: func(*http.Request) (string, error) { return "alice", nil }}
	}, func(f *fixture) {
		f.bearer("").do(http.StatusNotFound, "/login", "")
		for _, path := range []string{"/poppy/", "/questions/"} {
			f.bearer("").do(http.StatusOK, path, "")
			f.bearer(f.issuer.token("alice", nil)).do(http.StatusForbidden, path, "")
		}
	})
}
