package main

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

var screenshot = flag.String("screenshot", "", "write a PNG of the approval card to this `file`")

const hostileName = `Kettle <img src=x onerror="document.title='owned'"> & Co`

type browser struct {
	*testing.T
	ctx context.Context
}

// newBrowser starts a Chromium that reaches only the Company's network.
func newBrowser(t *testing.T, co *poppytest.Company) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Program(t, "chromium", "chromium-browser", "google-chrome")),
		chromedp.Flag("host-resolver-rules", "MAP * "+co.Addr()), chromedp.Flag("ignore-certificate-errors", true),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WindowSize(800, 760),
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
	if err != nil {
		b.Fatal(err)
	}
	return value
}

// press clicks, and waits for the page that this leads to.
func (b browser) press(selector chromedp.CSS) {
	b.Helper()
	if _, err := chromedp.RunResponse(b.ctx, chromedp.Click(selector)); err != nil {
		b.Fatalf("pressing %s: %v", selector, err)
	}
}

func (b browser) logIn(name string) {
	get(b, chromedp.Navigate(origin))
	get(b, chromedp.SendKeys(chromedp.CSS("[name=name]"), name))
	b.press("#login")
}

func (b browser) text(selector chromedp.CSS) string { return get(b, chromedp.Text(selector)) }

// signedInToCancel returns a browser in which Alice has signed in, and pressed Cancel.
func signedInToCancel(t *testing.T, co *poppytest.Company) browser {
	b := newBrowser(t, co)
	shutDown, err := deploy(t.Context(), co, filepath.Join(t.TempDir(), "agent.db"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := shutDown(); err != nil {
			t.Error(err)
		}
	})
	signIn := func() {
		b.press("#signin")
		b.press("[value=allow]")
	}

	b.logIn("alice")
	signIn()
	b.press(".cancel") // Reading orders was granted; changing them was not.
	signIn()
	b.press(".cancel")
	return b
}

func TestConfirmation_LostAnswerIsResolved(t *testing.T) {
	co := poppytest.Start(t, &poppytest.Options{NoOperations: true})
	b := signedInToCancel(t, co)
	if card := b.text(".approval"); !strings.Contains(card, "Confirm this request") || co.TimesPerformed("cancelOrder") != 0 {
		t.Fatalf("the card reads:\n%s", card)
	}
	co.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Path: "/v1/orders/1001/cancel"})
	b.press(".approve")
	b.press(".performed")
	if ledger := b.text("#ledger"); !strings.Contains(ledger, "performed checked") || co.TimesPerformed("cancelOrder") != 1 {
		t.Errorf("the ledger reads:\n%s", ledger)
	}
}

func TestSignInAndApprovalCrossInstancesInABrowser(t *testing.T) {
	co := poppytest.Start(t, &poppytest.Options{Name: hostileName})
	b := signedInToCancel(t, co)
	if card := b.text(".approval"); !strings.Contains(card, hostileName) || !strings.Contains(card, "Cancel order 1001") {
		t.Errorf("the card reads:\n%s", card)
	}
	if images := get(b, chromedp.Evaluate[int]("document.images.length")); images != 0 || co.TimesPerformed("cancelOrder") != 0 {
		t.Errorf("before approving: %d images, performed %d times", images, co.TimesPerformed("cancelOrder"))
	}
	if *screenshot != "" {
		if err := os.WriteFile(*screenshot, get(b, chromedp.CaptureScreenshot()), 0o644); err != nil {
			t.Fatal(err)
		}
	}

	// The balancer takes turns, so the press goes to the instance that did not
	// draw the card, and the page after it comes from the one that did.
	drewTheCard := b.text("#instance")
	co.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, OnlyApproved: true})
	b.press(".approve")
	if ledger := b.text("#ledger"); !strings.Contains(ledger, "performed") || !strings.Contains(b.text("#orders"), "cancelled") {
		t.Errorf("the ledger reads:\n%s", ledger)
	}
	if n := co.TimesPerformed("cancelOrder"); n != 1 || b.text("#instance") != drewTheCard {
		t.Errorf("performed %d times; the card came from %s and the last page from %s", n, drewTheCard, b.text("#instance"))
	}
}
