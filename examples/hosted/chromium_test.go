package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/poppygo/poppy-go/internal/testing/testenv"
)

var (
	screenshot  = flag.String("screenshot", "", "write a PNG of the approval card to this `file`")
	screenshots = flag.String("screenshots", "", "write a PNG of each step to this `folder`")
)

type browser struct {
	*testing.T
	ctx context.Context
}

// newBrowser starts a Chromium with no exception for certificates. It can resolve no name.
func newBrowser(t *testing.T) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Program(t, "chromium", "chromium-browser", "google-chrome")),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WindowSize(800, 1000), chromedp.StartTimeout(time.Minute),
	)
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	ctx, closeAllocator := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(func() {
		closeTab()
		closeAllocator()
		cancel()
	})
	return browser{t, ctx}
}

func get[T any](b browser, action chromedp.Action[T]) T {
	b.Helper()
	value, err := chromedp.Run(b.ctx, action)
	must(b.T, err)
	return value
}

// press clicks, once there is something to click, and waits for the page that this leads to.
// A script clicks, since a message that arrives would move the target from under a mouse.
func (b browser) press(selector chromedp.CSS) {
	b.Helper()
	click := chromedp.Evaluate[chromedp.Void](fmt.Sprintf("document.querySelector(%q).click()", selector))
	if _, err := chromedp.RunResponse(b.ctx, chromedp.WaitVisible(selector), click); err != nil {
		b.Fatalf("pressing %s: %v", selector, err)
	}
}

// see waits for words to appear, with no reload.
func (b browser) see(words, step string) {
	b.Helper()
	for text := ""; !strings.Contains(text, words); time.Sleep(100 * time.Millisecond) {
		latest, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body?.innerText ?? ''"))
		if b.ctx.Err() != nil {
			b.Fatalf("%q never came (%v). The page reads:\n%s", words, err, text)
		}
		text = latest
	}
	if *screenshots != "" {
		b.capture(filepath.Join(*screenshots, step+".png"))
	}
}

func (b browser) capture(file string) {
	must(b.T, os.WriteFile(file, get(b, chromedp.CaptureScreenshot()), 0o644))
}

// startProgram returns the address that the program prints.
func startProgram(t *testing.T) string {
	printed, out := io.Pipe()
	stopped := make(chan error, 1)
	go func() {
		stopped <- run(t.Context(), "", out)
		_ = out.Close()
	}()
	t.Cleanup(func() { must(t, <-stopped) })
	line, err := bufio.NewReader(printed).ReadString('\n')
	must(t, err)
	_, address, _ := strings.Cut(strings.TrimSpace(line), "Open ")
	return address
}

func TestProgram_InABrowser(t *testing.T) {
	b, address := newBrowser(t), startProgram(t)
	say := func(words string) { b.press(chromedp.CSS(fmt.Sprintf("[value=%q]", words))) }
	get(b, chromedp.Navigate(address))
	get(b, chromedp.SendKeys(chromedp.CSS("[name=name]"), "alice"))
	b.see("Your name", "login")
	b.press("#login")

	say("Buy green tea")
	b.see("needs you to sign in", "parked")
	b.press(".signin")
	b.see("asks to use your account", "consent")
	b.press("[value=allow]")
	b.see("You are signed in", "signed-in")
	b.press(".brand")
	b.press(".approval")
	b.see("Green tea", "approval")
	if *screenshot != "" {
		b.capture(*screenshot)
	}
	b.press("[value=yes]")
	b.see("has confirmed it", "approved")
	b.press(".brand")
	b.see("it was done", "resumed")

	say("Ask the shop for a person")
	b.see(personsReply, "reply")
	for page, words := range map[string]string{"": "Waiting for you", "history": "Green tea", "connections": shop, "permissions": "Permissions"} {
		b.press(chromedp.CSS(fmt.Sprintf(`[href="/poppy/%s"]`, page)))
		b.see(words, "page-"+page)
		b.press(".brand")
	}
	b.press("#erase")
	b.see("Your name", "erased")
}
