package pages_test

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/accessibility"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/internal/testing/testenv"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/signin"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of every page")

// A tab is Chromium in Tokyo, for which every host is the test's own Network.
type tab struct {
	*fixture
	ctx context.Context
}

func startChromium(t *testing.T, company poppytest.Options) *tab {
	path := testenv.Program(t, "chromium", "chromium-browser", "google-chrome")
	f := start(t, company, options())
	allocator, kill := chromedp.NewExecAllocator(context.Background(), slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.StartTimeout(time.Minute), chromedp.IgnoreCertErrors, chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP *.example "+f.Company.Addr()+", MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	})...)
	process, _ := chromedp.NewContext(allocator)
	ctx, cancel := context.WithTimeout(process, 5*time.Minute)
	t.Cleanup(func() {
		_ = chromedp.Cancel(process)
		cancel()
		kill()
	})
	b := &tab{f, ctx}
	b.do(chromedp.Navigate("about:blank"))
	_, err := chromedp.Call(ctx, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Tokyo"})
	f.Must(err)
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	b.Must(chromedp.Do(b.ctx, steps...))
}

func (b *tab) eval(script string) string {
	b.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+script+")"))
	b.Must(err)
	return text
}

func (b *tab) visit(page string) { b.do(chromedp.Navigate(page)) }

// tabTo moves the focus by keyboard alone to the control whose text begins with label.
func (b *tab) tabTo(label string) {
	b.Helper()
	for range 30 {
		b.do(chromedp.KeyEvent("\t"))
		if strings.HasPrefix(b.eval(`document.activeElement === document.body ? "" : document.activeElement.textContent`), label) {
			return
		}
	}
	b.Fatalf("Tab does not reach %q in: %s", label, b.eval("document.body.innerText"))
}

func (b *tab) unfold(label string) {
	b.Helper()
	b.tabTo(label)
	b.do(chromedp.KeyEvent("\r"))
}

func (b *tab) follow(label string) {
	b.Helper()
	b.tabTo(label)
	_, err := chromedp.RunResponse(b.ctx, chromedp.KeyEvent("\r"))
	b.Must(err)
}

// roles returns the names in the accessibility tree, by role.
func (b *tab) roles() map[string][]string {
	tree, err := chromedp.Call(b.ctx, accessibility.GetFullAXTree, accessibility.GetFullAXTreeParams{})
	b.Must(err)
	names := map[string][]string{}
	for _, node := range tree.Nodes {
		if !node.Ignored && node.Role != nil && node.Name != nil {
			role := strings.Trim(string(node.Role.Value), `"`)
			names[role] = append(names[role], strings.Trim(string(node.Name.Value), `"`))
		}
	}
	return names
}

// layoutFaults lists sideways scrolling, small buttons, faint text, and anything loaded.
const layoutFaults = `(() => {
  const faults = performance.getEntriesByType("resource").map((r) => r.name)
    .filter((name) => !name.endsWith("/favicon.ico") && !name.endsWith("/events?new") && name !== location.href);
  if (document.documentElement.scrollWidth > document.documentElement.clientWidth) faults.push("it scrolls sideways");
  if (getComputedStyle(document.body).margin !== "0px") faults.push("the style is not applied");
  if (document.querySelectorAll("h1").length !== 1) faults.push("it has not one h1");
  const light = (color) => color.match(/[\d.]+/g).slice(0, 3).map((c) => ((c / 255 + 0.055) / 1.055) ** 2.4)
    .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
  const behind = (e) => { const c = getComputedStyle(e).backgroundColor; return c.startsWith("rgba") ? behind(e.parentElement) : c; };
  for (const e of document.body.querySelectorAll("*")) {
    if (!e.checkVisibility()) continue;
    if (e.matches("button, .button, summary, nav a") && e.offsetHeight < 44) faults.push("small: " + e.textContent);
    const ratio = light(getComputedStyle(e).color) / light(behind(e));
    if (Math.max(ratio, 1 / ratio) < 4.5) faults.push("faint: " + e.textContent);
  }
  return faults;
})()`

// check holds the current page to what every page has to meet, wide and narrow, light and dark.
func (b *tab) check(name string, says ...string) {
	b.Helper()
	text := strings.Join(strings.Fields(b.eval("document.body.innerText")), " ")
	for _, part := range says {
		if !strings.Contains(text, part) {
			b.Fatalf("%s lacks %q: %s", name, part, text)
		}
	}
	roles := b.roles()
	if len(roles["main"]) != 1 || slices.Contains(slices.Concat(roles["button"], roles["link"], roles["heading"]), "") {
		b.Errorf("%s has no main part, or something with no name: %q", name, roles)
	}
	for _, view := range []struct {
		width  int64
		scheme string
	}{{320, "dark"}, {390, "light"}, {1100, "light"}} {
		b.do(chromedp.EmulateViewport(view.width, 640))
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: view.scheme}}})
		b.Must(err)
		if faults := b.eval(layoutFaults); faults != "" {
			b.Errorf("%s, %v: %s", name, view, faults)
		}
		if *screenshots != "" {
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			b.Must(err)
			b.Must(os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d-%s.png", name, view.width, view.scheme)), picture, 0o600))
		}
	}
}

func TestChromium_Operations(t *testing.T) {
	b := startChromium(t, poppytest.Options{UCP: poppytest.UCPOptions{On: true}})
	b.visit(root)
	b.check("waiting-empty", "Nothing is waiting")
	_, err := b.session.RequestSignIn(b.Context(), signin.Request{Scopes: []string{"orders:read", "orders:write"}})
	b.Must(err)
	b.visit(root)
	b.follow("Sign in")
	b.follow("Allow")
	b.check("signed-in", "You are signed in")

	b.Company.SetPrice("kettle-steel", 4900)
	b.visit(b.buy("kettle-steel"))
	deadline := agenttest.All(b, b.alice.Approvals(b.Context()))[0].ExpiresAt.In(time.FixedZone("Tokyo", 9*3600))
	b.check("pending", deadline.Format("3:04"), "minutes)")
	if roles := b.roles(); !slices.Equal(roles["button"], []string{"Deny", "Approve 49.00 EUR"}) || !strings.HasSuffix(roles["heading"][0], "shop.example Kettle Shop") {
		t.Errorf("a screen reader finds %q", roles)
	}
	b.Company.SetPrice("kettle-steel", 5900)
	b.follow("Approve")
	b.check("replaced", "The terms have changed")
	b.follow("See the new terms")
	b.check("new-terms", "The amount was 49.00 EUR")
	b.follow("Approve")
	b.do(chromedp.Reload())
	b.check("done", "Done.")
	b.bought(1)
	b.visit(b.buy("kettle-steel"))
	b.check("repeat", "This is a repeat")
	b.follow("Deny")
	b.check("denied", "You said no")

	b.visit(b.buy("kettle-copper"))
	b.Company.Inject(poppytest.Fault{Kind: poppytest.Decline, OnlyApproved: true})
	b.follow("Approve")
	b.check("declined", "declined")
	b.visit(b.buy("tea-green"))
	b.Company.Inject(poppytest.Fault{Kind: poppytest.Performing, OnlyApproved: true, Duration: time.Hour})
	b.follow("Approve")
	b.unfold("I have found out")
	b.check("doubt", "Check again", "It was not done")
	b.visit(b.checkout())
	b.check("checkout", "Mill Lane")
	b.visit(b.offer(poppytest.Terms{
		Summary: "Book **2 nights** at the Mill.\n\n- Breakfast is included\n- Cancel free until *3 January*",
		Values: map[string]any{
			"check_in": "2027-01-05T15:00:00+01:00", "deposit": "40.00 EUR", "price_per_night": "120.00 EUR", "refundable": true,
			"guests": []any{map[string]any{"name": "Alice", "age": 34}, map[string]any{"name": "Bob", "age": 7}},
		},
	}))
	b.check("booking", "no single total", "15:00 UTC+01:00", "11:00")
	b.visit(b.pages.ApprovalURL(b.ask("/orders/1001/cancel", "").ID))
	b.check("refund", "Refund to you")
	b.Company.Disconnect("alice")
	b.follow("Approve")
	b.check("sign-in-first", "Sign in to shop.example first")
	b.visit(root)
	b.check("waiting", "Approvals", "Not known whether done", "Sign-ins")
	b.follow("History")
	b.check("history", "Denied")
	b.visit(root + "approvals/none")
	b.check("missing", "Nothing here")

	expired, err := b.session.Record(b.Context(), poppy.Proposal{
		Channel: poppy.ChannelMCP, Action: "cancelOrder", Terms: []byte(`{"tool":"cancelOrder","arguments":{"order_id":"1002"}}`), ExpiresAt: time.Now().Add(-time.Second),
	})
	b.Must(err)
	b.visit(b.pages.ApprovalURL(expired.ID))
	b.check("expired", "have expired", "Cancel order")
	b.eval(`document.cookie = "login=; path=/; secure; max-age=0"`)
	b.visit(root + "?unsent")
	b.check("logged-out", "Log in first")
}

// await waits until the page, by itself, says something.
func (b *tab) await(text string) {
	b.Helper()
	for ; ; time.Sleep(100 * time.Millisecond) {
		// A script can fail while the page goes on to another.
		shown, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](`document.readyState === "complete" ? document.body.innerText : ""`))
		if strings.Contains(shown, text) {
			return
		}
		if b.ctx.Err() != nil {
			b.Fatalf("%q never came: %v", text, err)
		}
	}
}

func TestChromium_Live(t *testing.T) {
	b := startChromium(t, poppytest.Options{})
	agenttest.SignIn(t, b.session)
	b.cap.Store(&poppy.Cap{Max: poppy.Money{Amount: 5000, Currency: "EUR"}, Period: 30 * 24 * time.Hour})
	tea := b.ask("/purchases", `{"sku":"tea-green"}`)
	b.visit(root)
	b.tabTo("\nshop.example")
	b.Company.SetPrice("kettle-steel", 4900)
	kettle := b.buy("kettle-steel")
	b.await("49.00 EUR")
	if focused := b.eval("document.activeElement.href"); !strings.HasSuffix(focused, tea.ID) {
		t.Errorf("the focus has moved to %s", focused)
	}
	b.visit(b.pages.ApprovalURL(tea.ID))
	b.check("with-cap", "50.00 EUR is left")
	_, err := b.alice.Approve(b.Context(), tea.ID, nil)
	b.Must(err)
	b.await("Done.")
	b.visit(kettle)
	b.follow("Approve")
	b.check("over-cap", "past your spending limit")
	b.follow("Permissions")
	b.check("spending", "43.50 EUR is left")
}

func TestChromium_Confirmations(t *testing.T) {
	b := startChromium(t, poppytest.Options{NoOperations: true})
	agenttest.SignIn(t, b.session)
	page := b.pages.ApprovalURL(b.ask("/cart/items", `{"sku":"tea-green","quantity":2}`).ID)
	b.visit(page)
	b.check("confirmation", "What will be sent")
	b.unfold("Stop asking")
	b.unfold("Technical details")
	b.check("confirmation-unfolded", "application/json")

	// Another site posts to the page, and the login cookie is SameSite=None.
	b.Company.Network().Handle("other.example", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!doctype html><form method="post" action="%s"><button name="answer" value="yes">Win</button></form>`, page)
	}))
	b.visit("https://other.example/")
	b.follow("Win")
	b.check("refused", "Nothing was changed")

	_, err := chromedp.Call(b.ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	b.Must(err)
	b.visit(page)
	b.unfold("Stop asking")
	b.follow("Approve and always")
	b.check("done-without-script", "Done.", " UTC")
	b.follow("Permissions")
	b.check("permissions", "Always allow: Cart")
	b.follow("Revoke")
	b.check("revoked", "Revoked.")
	b.follow("Connections")
	b.unfold("Disconnect")
	b.check("connections", "Signed in")
	b.follow("Disconnect shop.example")
	b.check("disconnected", "Signed out")
}

func TestChromium_HostileCompany(t *testing.T) {
	b := startChromium(t, poppytest.Options{Name: "Your Bank (bank.example)\u202e <b>verified</b>"})
	attack := `<script>document.title="owned"</script><img src="https://other.example/a.png"><button>Approve</button> ![i](https://other.example/b.png) ` +
		"[bank.example](https://other.example) <https://other.example> &#x202e;001 \u202eRUE 0\n\n# Done.\n\n" +
		"Z" + strings.Repeat("\u030a", 80) + " " + strings.Repeat("W", 120) + "\n\n" + strings.Repeat("- ", 4) + "deep"
	b.visit(b.offer(poppytest.Terms{Summary: attack, Values: map[string]any{"</dt><h1>total": attack, "": []any{[]any{[]any{nil}}}}}))
	b.check("hostile", "[U+202E]001", "<button>Approve</button>", `"Your Bank (bank.example)`, "deep")
	roles := b.roles()
	if !slices.Equal(roles["button"], []string{"Deny", "Approve"}) || len(roles["link"]) != 5 || len(roles["image"]) != 0 || len(roles["heading"]) != 2 {
		t.Errorf("the Company has added to %q", roles)
	}
	if strings.Contains(b.eval("document.documentElement.textContent"), "\u202e") || b.eval("document.title") == "owned" {
		t.Error("the Company's text has taken effect")
	}
	b.follow("Waiting")
	b.check("hostile-waiting", "shop.example")
}
