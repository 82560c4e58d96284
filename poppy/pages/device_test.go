package pages_test

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

var deviceOnly = poppytest.Options{Issuer: poppytest.IssuerOptions{NoDirect: true, NoMediated: true}}

const (
	deviceCode = `id="code"><strong><bdi>([^<]+)`
	deviceLink = `href="([^"]+)" target="_blank"`
)

func (f *fixture) requestSignIn() (page, id string) {
	f.Helper()
	request, err := f.session.RequestSignIn(f.Context(), signin.Request{Scopes: []string{"orders:read"}})
	f.Must(err)
	return root + "signins/" + request.ID, request.ID
}

func TestDevice_EachEnd(t *testing.T) {
	for _, end := range []string{"allowed", "denied", "cancelled", "expired"} {
		synctest.Test(t, func(t *testing.T) {
			company := deviceOnly
			company.InMemory = true
			f := start(t, company, options())
			page, id := f.requestSignIn()
			first := f.browser.open(page).says("shop.example", "Kettle Shop", "orders:read")
			code := first.find(deviceCode)
			if other := f.browser.open(page); other.StatusCode != http.StatusOK || other.find(deviceCode) != code {
				t.Errorf("the other instance has another code than %s", code)
			}
			f.browserOf("bob").open(page).lacks(code)

			switch end {
			case "cancelled":
				f.browser.press(root, "cancel", id)
				time.Sleep(5 * time.Second)
			case "expired":
				time.Sleep(time.Hour)
				first = f.browser.open(page).lacks(code)
				code = first.find(deviceCode)
			}
			f.Must(poppytest.Person{Company: f.Company, Deny: end == "denied"}.ConsentDevice(f.Context(), first.find(deviceLink), code))
			time.Sleep(10 * time.Second) // No page is open meanwhile.
			account, err := f.session.Account(f.Context())
			f.Must(err)
			if account.SignedIn != (end == "allowed" || end == "expired") {
				t.Errorf("%s: got %+v", end, account)
			}
			if end == "denied" {
				refresh, _ := http.NewRequestWithContext(f.Context(), http.MethodGet, page, nil)
				refresh.Header.Set("Poppy-Refresh", "1")
				f.browser.read(f.browser.client.Do(refresh)).says("Waiting for you")
				return
			}
			f.browser.open(page).says(map[bool]string{true: "You are signed in", false: "is cancelled"}[account.SignedIn])
		})
	}
}

func TestDevice_NoNewCodesWhileNoOneLooks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		company := deviceOnly
		company.InMemory = true
		f := start(t, company, options())
		page, _ := f.requestSignIn()
		f.browser.open(page)
		f.browser.open(page)
		time.Sleep(16 * time.Minute)
		before := f.Company.Stats().Requests
		time.Sleep(time.Hour)
		if more := f.Company.Stats().Requests - before; more != 0 {
			t.Errorf("%d requests after the code has expired", more)
		}
	})
}

func TestChromium_Device(t *testing.T) {
	b := startChromium(t, deviceOnly)
	page, _ := b.requestSignIn()
	b.visit(page)
	b.check("device", "enter or confirm this code")
	link, code := b.eval(`document.querySelector("a[target]").href`), b.eval(`document.getElementById("code").innerText`)
	b.Must(poppytest.Person{Company: b.Company}.ConsentDevice(b.Context(), link, code))
	b.await("You are signed in")
	b.check("device-done", "You are signed in")
}
