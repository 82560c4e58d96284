package main

import (
	"bufio"
	"context"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/chromedp/chromedp"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A chromium is the person's browser. The program that BROWSER names hands it each link.
type chromium struct {
	*fixture
	ctx   context.Context
	links *bufio.Scanner
}

func (d *fixture) setBrowser(script string) {
	d.Must(os.WriteFile(d.path("browser"), []byte("#!/bin/sh\n"+script+"\n"), 0o700))
}

func (d *fixture) startChromium() *chromium {
	path := testenv.Program(d, "chromium", "chromium-browser", "google-chrome")
	d.Must(syscall.Mkfifo(d.path("links"), 0o600))
	links, err := os.OpenFile(d.path("links"), os.O_RDWR, 0)
	d.Must(err)
	d.Must(links.SetReadDeadline(time.Now().Add(2 * hangTimeout)))
	d.setBrowser(`echo "$1" > "$HOME/links"`)
	allocator, kill := chromedp.NewExecAllocator(context.Background(), slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.StartTimeout(time.Minute), chromedp.IgnoreCertErrors, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP *.example "+d.Company.Addr()+", MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	})...)
	process, _ := chromedp.NewContext(allocator)
	ctx, cancel := context.WithTimeout(process, 2*hangTimeout)
	d.Cleanup(func() {
		_ = chromedp.Cancel(process)
		cancel()
		kill()
		_ = links.Close()
	})
	d.Must(chromedp.Do(ctx, chromedp.Navigate("about:blank")))
	return &chromium{d, ctx, bufio.NewScanner(links)}
}

func (b *chromium) eval(script string) string {
	b.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
	b.Must(err)
	return text
}

// next goes to the next page that the gateway opens.
func (b *chromium) next(parts ...string) {
	b.Helper()
	if !b.links.Scan() {
		b.Fatalf("no page was opened: %v", b.links.Err())
	}
	b.Must(chromedp.Do(b.ctx, chromedp.Navigate(b.links.Text())))
	b.contains(b.eval("document.body.innerText"), parts...)
}

// focus finds the button or label whose text has label.
func (b *chromium) focus(label string) {
	b.Helper()
	b.eval(`[...document.querySelectorAll("button, label")].find((e) => e.textContent.includes("` + label + `")).focus()`)
}

func (b *chromium) press(label string, parts ...string) {
	b.Helper()
	b.focus(label)
	_, err := chromedp.RunResponse(b.ctx, chromedp.KeyEvent("\r"))
	b.Must(err)
	b.contains(b.eval("document.body.innerText"), parts...)
}

// begin makes a call, and returns what waits for its text.
func (d *fixture) begin(call func(tool, arguments string) (string, bool), tool, arguments string) func(parts ...string) string {
	result := make(chan string, 1)
	go func() {
		defer close(result)
		text, _ := call(tool, arguments)
		result <- text
	}()
	return func(parts ...string) string {
		d.Helper()
		text := <-result
		d.contains(text, parts...)
		if strings.Contains(text, "127.0.0.1") || strings.Contains(text, "`poppy ") {
			d.Errorf("the model got a link or a command: %s", text)
		}
		return text
	}
}

func TestGateway_ErrandsInChromium(t *testing.T) {
	d := publishedFixture(t, &poppytest.Options{UCP: poppytest.UCPOptions{On: true}})
	b := d.startChromium()
	call := d.gateway(nil)

	listed := d.begin(call, "listOrders", "{}")
	b.next("Allow shop.example?")
	b.press("Allow", "You have allowed")
	b.next("Sign in at shop.example", "See your orders")
	b.focus("(orders:write)")
	b.Must(chromedp.Do(b.ctx, chromedp.KeyEvent(" ")))
	b.press("Sign in", "asks to use your account")
	b.press("Allow", "You are signed in")
	listed("1001")

	cancelled := d.begin(call, "cancelOrder", `{"order_id":"1001"}`)
	b.next("Cancel order 1001")
	b.press("Approve", "Done.")
	cancelled("The user approved it")
	d.performed("cancelOrder", 1)

	checkout := d.begin(call, "poppy_create_checkout", `{"line_items":[{"variant_id":"gid://shop/ProductVariant/tea-green","quantity":1}]}`)("checkout_id")
	handedOff := d.begin(call, "poppy_hand_off", `{"checkout_id":"`+regexp.MustCompile(`checkout_id: (\S+)`).FindStringSubmatch(checkout)[1]+`"}`)
	b.next("Pay at shop.example", "Green tea")
	b.press("Continue", "Review your order, and pay.")
	handedOff("has been given the link")
	b.press("Pay")
	if n := len(d.Company.Performed()); n != 2 {
		t.Errorf("%d actions were performed, want the cancellation and the order", n)
	}
}

func TestGateway_SettingAndNoBrowser(t *testing.T) {
	d := publishedFixture(t, nil)
	d.setBrowser(`echo "$1" >> "$HOME/opened"; exit 1`)
	env := d.env
	for _, c := range []struct {
		env, flag    string
		asked, tried int
	}{
		{"A=1", "--trace", 1, 0},
		{"A=1", "--ask-in-browser", 0, 1},
		{"POPPY_ASK_IN_BROWSER=1", "--trace", 0, 1},
		{"SSH_CONNECTION=127.0.0.1 50000 127.0.0.1 22", "--ask-in-browser", 0, 0},
		{"BROWSER=", "--ask-in-browser", 0, 0},
	} {
		d.write("opened", nil)
		d.env = append(slices.Clip(env), c.env)
		asked := make(chan struct{}, 8)
		text, _ := d.gateway(&mcp.ClientOptions{ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			asked <- struct{}{}
			return &mcp.ElicitResult{Action: "cancel"}, nil
		}}, c.flag)("getCart", "{}")
		d.contains(text, "`poppy allow shop.example")
		tried := strings.Count(string(d.read("opened")), "http://127.0.0.1:")
		if len(asked) != c.asked || tried != c.tried || strings.Contains(text, "browser.") {
			t.Errorf("%+v: the host was asked %d times and the browser %d, and the model got: %s", c, len(asked), tried, text)
		}
	}
}

func TestGateway_BeforeInit(t *testing.T) {
	t.Parallel()
	d := newFixture(t, nil)
	d.Must(os.Remove(d.path("ca.pem")))
	call := d.gateway(nil, "--allow", shop)
	want := func(parts ...string) {
		t.Helper()
		text, _ := call("searchProducts", `{"q":"kettle"}`)
		d.contains(text, parts...)
	}
	want("--cacert names", "`poppy doctor")
	d.write("ca.pem", d.Company.CertificatePEM())
	want("has not been set up", "`poppy init --state")
	d.publish()
	want("kettle-steel")
}
