package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/gateway"
	"github.com/poppygo/poppy-go/internal/client/mcpserver"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	pageIsOpen = "was opened in the user's browser"
	writeBox   = `name="(scope\d+)" value="yes"> <bdi>[^<]*\(orders:write\)`
)

func subscribeAs(n int) *mcp.CallToolParams {
	return atShop("subscribe", fmt.Sprintf(`{"body":{"email":"%d@mail.example"}}`, n))
}

func TestBrowser_OneSignInToListAndCancel(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w := newFixture(t, apiOnly())
		h, b := w.withBrowser(hostOptions{version: version, Options: askFirst})
		listed := h.begin(orders)
		allow := b.next("Allow shop.example?")
		w.untouched()
		allow.press("yes")
		page := b.next("Kettle Shop (shop.example)", "See your orders")
		page.signInDirectly(page.find(writeBox), "yes")
		listed("1001")
		cancelled := h.begin(atShop("cancelOrder", `{"order_id":"1001"}`))
		b.next("Cancel order 1001").press("yes")
		cancelled("The user approved it", "cancelled")
		b.hasOpened(3)
		w.performed("cancelOrder", 1)
	})
}

func TestBrowser_SignInAsksOnlyForWhatIsNeeded(t *testing.T) {
	t.Parallel()
	for name, has := range map[string]*mcp.ElicitationCapabilities{"none": nil, "forms": forms, "links": both} {
		t.Run(name, func(t *testing.T) {
			w := newFixture(t, apiOnly())
			shown := make(chan string, 1)
			h, b := w.withBrowser(hostOptions{has: has, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
				shown <- q.URL
				return says("accept", nil)(q)
			}})
			listed := h.begin(orders)
			if has == both {
				(&tab{fixture: w, url: <-shown}).signInDirectly()
				b.hasOpened(0)
			} else {
				b.next().signInDirectly()
				h.asked(0)
			}
			listed("1001")
			account, err := agenttest.Open(t, w.user(), w.Company, nil).Account(t.Context())
			if err != nil || fmt.Sprint(account.Scopes) != "[orders:read]" {
				t.Errorf("the agent holds %q: %v", account.Scopes, err)
			}
		})
	}
}

func TestBrowser_DeviceSignIn(t *testing.T) {
	t.Parallel()
	w := newFixture(t, apiOnly(func(o *poppytest.Options) { o.Issuer.NoDirect = true }))
	h, b := w.withBrowser(hostOptions{})
	listed := h.begin(orders)
	page := b.next().press("yes")
	w.Must(w.Company.ConsentDevice(t.Context(), page.find(`href="(https://[^"]+)"`), page.find(`Code: ([^<]+)`)))
	listed("1001")
}

func TestBrowser_MediatedSignIn(t *testing.T) {
	t.Parallel()
	account := poppytest.Alice
	account.OneTimeCode = "424242"
	w := newFixture(t, apiOnly(func(o *poppytest.Options) {
		o.Issuer.NoDirect, o.Issuer.NoDevice, o.Accounts = true, true, []poppytest.Account{account}
	}))
	h, b := w.withBrowser(hostOptions{})
	listed := h.begin(orders)
	page := b.next().press("yes").press("yes", "field0", account.Email, "field1", "wrong")
	w.contains(page.text, "did not accept that", `type="password"`)
	page.press("yes", "field0", account.Email, "field1", account.Password).press("yes", "code", "0")
	w.contains(page.text, "That code was wrong")
	w.contains(page.press("yes", "code", account.OneTimeCode).text, "You are signed in")
	listed("1001")
}

func TestBrowser_ReconnectsAfterALostRefresh(t *testing.T) {
	t.Parallel()
	w := newFixture(t, apiOnly())
	w.signIn()
	h, b := w.withBrowser(hostOptions{})
	h.succeeds(orders, "1001")
	w.Company.Inject(poppytest.Fault{Kind: poppytest.ExpireToken, Path: "*/orders"})
	w.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Path: "*/token"})
	listed := make(chan string, 1)
	go func() {
		text, _ := h.send(orders)
		if b.opened.Load() == 0 { // The loss shows on the next refresh.
			text, _ = h.send(orders)
		}
		listed <- text
		close(b.links)
	}()
	b.next("Sign in at shop.example").signInDirectly()
	w.contains(<-listed, "1001")
}

func TestBrowser_AfterASignOutOnlyByTicket(t *testing.T) {
	t.Parallel()
	w := newFixture(t, apiOnly())
	w.signIn()
	w.Company.Disconnect(poppytest.Alice.Name)
	h, b := w.withBrowser(hostOptions{})
	again := outcomeOf(h.fails(orders, "Only if the user wants to sign in"))
	b.hasOpened(0)
	signedIn := h.begin(again)
	b.next().signInDirectly()
	signedIn("has now signed in")
}

func TestBrowser_PageOutlastsTheCall(t *testing.T) {
	t.Parallel()
	w := newFixture(t, apiOnly())
	h, b := w.withBrowser(hostOptions{Options: impatiently})
	text := h.fails(subscribeAs(0), pageIsOpen, listApprovals)
	for range 8 {
		text += h.fails(subscribeAs(0), pageIsOpen) + h.fails(outcomeOf(text), pageIsOpen)
	}
	page := b.next().press("yes").press("yes")
	h.succeeds(outcomeOf(text), "subscribed")
	b.hasOpened(1)
	w.performed("subscribe", 1)
	if strings.Contains(text, "127.0.0.1") || !strings.Contains(page.text, "Done.") {
		t.Errorf("the model got:\n%s\nand the person:\n%s", text, page.text)
	}
}

func TestBrowser_YesOutlastsItsSignIn(t *testing.T) {
	t.Parallel()
	w, ran := signedInToRead(t)
	h, b := w.withBrowser(hostOptions{Options: impatiently})
	outcome := outcomeOf(h.fails(atShop("gift", ""), pageIsOpen))
	b.next().press("yes")
	for text := ""; !strings.Contains(text, "a sign-in at"); { // A page hears before the gateway does.
		text = h.fails(outcome, pageIsOpen)
	}
	h.fails(outcome, "a sign-in at", pageIsOpen)
	page := b.next(gateway.StepUpNotice)
	page.signInDirectly()
	for !strings.Contains(page.text, "You are signed in") {
		page.load(http.MethodGet, nil)
	}
	h.succeeds(outcome)
	if b.opened.Load() != 2 || ran.Load() != 1 {
		t.Errorf("it ran %d times, after %d windows", ran.Load(), b.opened.Load())
	}
}

func TestBrowser_Flood(t *testing.T) {
	t.Parallel()
	w := newFixture(t, apiOnly())
	opts := askFirst
	opts.BrowserWait = 1
	h, b := w.withBrowser(hostOptions{Options: opts})
	for i := range mcpserver.MaxUnwelcome {
		h.fails(searchAt(fmt.Sprintf("shop%d.example", i)), pageIsOpen)
		b.next()
	}
	for i := range 20 {
		h.fails(searchAt(fmt.Sprintf("other%d.example", i)), "Too many pages", "have not been asked", "`poppy allow")
	}
	b.hasOpened(mcpserver.MaxUnwelcome)
}

func TestBrowser_NoIsNotReopened(t *testing.T) {
	t.Parallel()
	w := newFixture(t, apiOnly())
	h, b := w.withBrowser(hostOptions{})
	for _, c := range []struct {
		first, second *mcp.CallToolParams
		told          string
	}{{subscribeAs(0), subscribeAs(1), "the user said no"}, {orders, atShop("cancelOrder", `{"order_id":"1001"}`), "chose not to sign in"}} {
		result := h.begin(c.first)
		b.next().press("no")
		result(c.told)
		h.fails(c.first, "has just said no", "have not been asked")
		h.fails(c.second, "has just said no")
	}
	b.hasOpened(2)
	w.performed("subscribe", 0)
}

func TestBrowser_HostDeclinesUnseen(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		for asked, opts := range map[int]gateway.Options{0: {NoElicitation: true}, 1: {QuickestNo: time.Hour}} {
			w := newFixture(t, apiOnly())
			opts.Allow, opts.AskFirst = askFirst.Allow, true
			unable := w.connect(hostOptions{version: version, has: both, person: decline, Options: opts})
			unable.fails(kettles, "cannot put it to the user", allowShop)

			h, b := w.withBrowser(hostOptions{version: version, has: both, person: decline, Options: opts})
			result := h.begin(atShop("cancelOrder", `{"order_id":"1001"}`))
			b.next("Allow shop.example?").press("yes")
			b.next().signInDirectly()
			b.next("Cancel order 1001").press("yes")
			result("cancelled")
			h.asked(asked)

			unable.fails(subscribeAs(0), "cannot put it to the user", listApprovals)
			if len(w.pending()) != 1 {
				t.Error("the host's decline was taken for the person's")
			}
		}
	})
}

func TestBrowser_NoneOrFailing(t *testing.T) {
	t.Parallel()
	w := newFixture(t, apiOnly())
	var tried atomic.Int32
	failing := gateway.Options{OpenBrowser: func(context.Context, string) error {
		tried.Add(1)
		return errors.New("no display")
	}}
	remote := failing
	remote.Remote = true
	for _, opts := range []gateway.Options{remote, failing} {
		h := w.connect(hostOptions{Options: opts})
		if text := h.fails(subscribeAs(0), "cannot put it", listApprovals) + h.fails(orders, "cannot put it", signInToRead); strings.Contains(text, "browser") {
			t.Error(text)
		}
	}
	if n := tried.Load(); n != 1 {
		t.Errorf("the browser was tried %d times", n)
	}
	w.connect(hostOptions{has: forms, person: w.agreeable, Options: failing}).succeeds(orders, "1001")
}

func TestBrowser_Payment(t *testing.T) {
	t.Parallel()
	w := newFixture(t, ucpStore())
	h, b := w.withBrowser(hostOptions{has: forms, person: decline})
	cart := h.succeeds(atShop("poppy_create_cart", `{"line_items":[{"variant_id":"gid://shop/ProductVariant/tea-green","quantity":1}]}`))
	handOff := atShop("poppy_hand_off", `{"cart_id":"`+regexp.MustCompile(`cart_id: (\S+)`).FindStringSubmatch(cart)[1]+`"}`)
	result := h.begin(handOff)
	link := b.next("Pay at shop.example", "Green tea").press("yes").left
	if text := result("has been given the link"); link == "" || strings.Contains(text, link) {
		t.Errorf("the link is %q, and the model got: %s", link, text)
	}
	result = h.begin(handOff)
	b.next().press("no")
	result("chose not to")
	h.fails(handOff, "has not been given the link", "has just said no")
	h.asked(0)
}

func TestBrowser_Invitation(t *testing.T) {
	t.Parallel()
	for _, opts := range []gateway.Options{{}, impatiently} {
		w := newFixture(t, nil)
		h, b := w.withBrowser(hostOptions{Options: opts})
		result := h.begin(atShop("poppy_send_message", askForSpecialist))
		page := b.next("A specialist has a question")
		stale := *page
		if opts.BrowserWait != 0 {
			outcome := outcomeOf(result(pageIsOpen))
			result = func(parts ...string) (text string) {
				for more := pageIsOpen; strings.Contains(more, pageIsOpen); text += more { // The page hears first.
					more = h.succeeds(outcome)
				}
				w.contains(text, parts...)
				return text
			}
		}
		w.contains(page.press("yes").text, "this is the help desk")
		stale.press("no") // It is for a screen that has gone.
		w.contains(page.press("yes", "message", "Is the kettle steel?").text, "Steel kettle")
		w.contains(page.press("no").text, "has ended")
		result("has accepted", "Is the kettle steel?", "has ended the direct conversation")
		if got := w.Company.Conversations()[1].Received(); len(got) != 1 || got[0].Author.Type != "human" {
			t.Errorf("the Direct Conversation got %+v", got)
		}
		b.hasOpened(1)
	}
}

func TestBrowser_Doubt(t *testing.T) {
	t.Parallel()
	w := newFixture(t, apiOnly(func(o *poppytest.Options) { o.NoOperations = true }))
	w.Company.HandleAPI(poppytest.Route{Method: "POST", Path: "/book", Name: "book", Handler: func(rw http.ResponseWriter, _ *http.Request) {
		rw.WriteHeader(http.StatusInternalServerError)
	}})
	h, b := w.withBrowser(hostOptions{has: forms, person: yes})
	result := h.begin(atShop("book", ""))
	b.next("It is not known yet").press("performed")
	result("it was done", "what the user has found out")
	if sent := w.Company.RequestsTo("POST", "*/book"); len(sent) != 1 || len(w.pending()) != 0 {
		t.Errorf("it was sent %d times, and %d wait", len(sent), len(w.pending()))
	}
}

func TestApproval_LateYesIsRenewed(t *testing.T) {
	t.Parallel()
	w := newFixture(t, apiOnly(func(o *poppytest.Options) { o.OperationLifetime = 3 * time.Second }))
	h := w.connect(hostOptions{has: forms, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
		for len(w.pending()) > 0 {
			time.Sleep(100 * time.Millisecond)
		}
		w.Company.Reconfigure(func(o *poppytest.Options) { o.OperationLifetime = time.Hour }) // for the fresh terms
		return yes(q)
	}})
	h.succeeds(subscribeAs(0), "subscribed")
	h.asked(1)
	w.performed("subscribe", 1)
}
