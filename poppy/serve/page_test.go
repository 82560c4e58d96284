package serve_test

import (
	"context"
	"flag"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/serve"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the pages")

func TestRender_ReplacesThePages(t *testing.T) {
	german := template.Must(serve.Templates().Parse(`{{define "serve/question"}}<h1>{{.Question.Company}} erlauben?</h1>{{end}}`))
	inService(t, nil, func(o *serve.Options) {
		o.Render = func(w io.Writer, _ *http.Request, page *serve.Page) error {
			if page.Name == "no_question" {
				fmt.Fprint(w, "half a page")
				panic("in the application")
			}
			return german.Execute(w, page)
		}
	}, func(f *fixture) {
		contact, browser := f.assistant("alice", withRequests, nil).call("getCart", "{}"), f.browser("alice")
		f.contains(browser.do(http.StatusOK, contact.url, "").text, "<main>", "shop.example erlauben?")
		f.lacks(browser.do(http.StatusInternalServerError, "/questions/none", "").text, "half a page")
	})
}

const layoutFaults = `[
  document.documentElement.scrollWidth > document.documentElement.clientWidth && "it scrolls sideways",
  getComputedStyle(document.body).margin !== "0px" && "the style is not applied",
  document.querySelectorAll("h1").length !== 1 && "it has not one h1",
  ...[...document.querySelectorAll("button, nav a, .row")].map((e) => e.offsetHeight < 44 && "small: " + e.textContent),
].filter(Boolean).join()`

func TestChromium_Questions(t *testing.T) {
	path := testenv.Program(t, "chromium", "chromium-browser", "google-chrome")
	f := startService(t, &poppytest.Options{UCP: poppytest.UCPOptions{On: true}}, askFirst)
	allocator, kill := chromedp.NewExecAllocator(context.Background(), slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.StartTimeout(time.Minute), chromedp.IgnoreCertErrors, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP *.example "+f.Company.Addr()+", MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	})...)
	process, _ := chromedp.NewContext(allocator)
	ctx, cancel := context.WithTimeout(process, 3*time.Minute)
	t.Cleanup(func() {
		_ = chromedp.Cancel(process)
		cancel()
		kill()
	})
	eval := func(script string) string {
		text, err := chromedp.Run(ctx, chromedp.Evaluate[string](script))
		f.Must(err)
		return text
	}
	visit := func(link string) { f.Must(chromedp.Do(ctx, chromedp.Navigate(link))) }
	press := func(selector string) {
		eval(`String(document.querySelector("` + selector + `").focus())`)
		_, err := chromedp.RunResponse(ctx, chromedp.KeyEvent("\r"))
		f.Must(err)
	}
	check := func(name string, says ...string) {
		f.Helper()
		f.contains(eval("document.body.innerText"), says...)
		for _, width := range []int64{320, 1100} {
			f.Must(chromedp.Do(ctx, chromedp.EmulateViewport(width, 640)))
			if faults := eval(layoutFaults); faults != "" {
				f.Errorf("%s, %d wide: %s", name, width, faults)
			}
			if *screenshots != "" {
				picture, err := chromedp.Run(ctx, chromedp.FullScreenshot(100))
				f.Must(err)
				f.Must(os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", name, width)), picture, 0o600))
			}
		}
	}
	visit(issuerURL + "/keys")
	eval(`document.cookie = "account=alice"`)
	visit(origin + "/poppy/")

	alice := f.assistant("alice", withRequests, nil)
	contact := alice.call("poppy_send_message", `{"text":"I need a specialist."}`)
	for eval(`String(document.querySelector(".row"))`) == "null" { // It comes with no reload.
		time.Sleep(100 * time.Millisecond) // eval fails once the tab's time is up.
	}
	check("waiting", "Allow shop.example?")
	press(".row")
	check("contact", "for the first time")
	press("[value=yes]")
	visit(alice.outcome(contact).url)
	check("invitation", "A specialist has a question")
	press("[value=yes]")
	eval(`document.forms[0].words.value = "Is the <b>kettle</b> steel?"`)
	press("[value=send]")
	check("talk", "You: Is the <b>kettle</b> steel?", "A person:")

	cart := alice.call("poppy_create_cart", `{"line_items":[{"item":{"id":"gid://shop/ProductVariant/tea-green"},"quantity":1}]}`)
	payment := alice.call("poppy_hand_off", `{"cart_id":"`+regexp.MustCompile(`cart_id: (\w+)`).FindStringSubmatch(cart.text)[1]+`"}`)
	visit(origin)
	check("questions", "Talk with shop.example", "Pay at shop.example", "Stop allowing shop.example")
	visit(payment.url)
	check("payment", "Green tea")
	press("[value=yes]")
	f.contains(eval("location.host"), "shop.example")
	visit(origin + "/questions/none")
	check("missing", "another account")
	press("button")
	check("logged-out", "You are logged out")
}
