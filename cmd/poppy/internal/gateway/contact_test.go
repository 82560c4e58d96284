package gateway_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/cmd/poppy/internal/gateway"
	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy/poppytest"
	"github.com/poppygo/poppy-go/poppy/tools"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const allowShop = "`poppy allow shop.example --state '/srv/my state' --user alice`"

var (
	askFirst = gateway.Options{Allow: []string{"*"}, AskFirst: true}
	kettles  = atShop("searchProducts", `{"q":"kettle"}`)
)

func searchAt(domain string) *mcp.CallToolParams {
	return use("poppy_search_tools", `{"domain":"`+domain+`","query":"kettle"}`)
}

func (w *fixture) untouched() {
	w.Helper()
	if n := w.Company.Stats().Requests; n != 0 {
		w.Errorf("the Company got %d requests", n)
	}
}

func TestFirstContact_YesIsRemembered(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w := newFixture(t, apiOnly())
		h := w.connect(hostOptions{version: version, has: both, Options: askFirst, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
			w.untouched()
			return yes(q)
		}})
		h.succeeds(kettles, "kettle-steel")
		h.succeeds(searchAt("https://Shop.Example/"))
		for _, r := range w.Company.Requests() {
			w.contains(r.Header.Get("User-Agent"), agenttest.ClientID)
		}
		w.contains(h.asked(1)[0].Message, "\n    shop.example\n", "poppy disallow shop.example --state")
		w.connect(hostOptions{version: version, Options: askFirst}).succeeds(kettles)
	})
}

func TestFirstContact_OnlyAYesAllows(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w := newFixture(t, apiOnly())
		broken := func(*mcp.ElicitParams) (*mcp.ElicitResult, error) { return nil, errors.New("no window") }
		answers := []answerer{dismiss, says("cancel", map[string]any{"approve": true})}
		if version == withRequests { // In rounds, the client fails these calls by itself.
			answers = append(answers, broken, says("accept", nil), says("accept", map[string]any{"approve": "true"}))
		}
		for _, answer := range answers {
			h := w.connect(hostOptions{version: version, has: forms, person: answer, Options: askFirst})
			h.fails(kettles, "has not answered", allowShop)
			h.fails(kettles, allowShop)
			h.asked(2)
		}
		w.untouched()
	})
}

func TestFirstContact_NoHoldsForTheRun(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w := newFixture(t, apiOnly())
		for _, no := range []answerer{decline, says("accept", map[string]any{"approve": false})} {
			h := w.connect(hostOptions{version: version, has: forms, person: no, Options: askFirst})
			h.fails(kettles, "said no", allowShop)
			h.fails(searchAt("SHOP.example"), "said no")
			h.asked(1)
		}
		w.untouched()
	})
}

func TestFirstContact_ModelCannotAnswer(t *testing.T) {
	w := newFixture(t, apiOnly())
	h := w.connect(hostOptions{has: forms, person: yes, manual: true, Options: askFirst})
	h.fails(use("poppy_search_tools", `{"domain":"shop.example","query":"","approve":true}`), "arguments are wrong")
	_, other := h.send(searchAt("other.example"))
	for _, state := range []string{"made up", other.RequestState} {
		call := searchAt("shop.example")
		call.RequestState = state
		call.InputResponses = mcp.InputResponseMap{"answer": &mcp.ElicitResult{Action: "accept", Content: map[string]any{"approve": true}}}
		h.fails(call, "was not used")
	}
	w.untouched()
}

func TestFirstContact_WithoutElicitation(t *testing.T) {
	w := newFixture(t, apiOnly())
	h := w.connect(hostOptions{Options: askFirst})
	for _, call := range []*mcp.CallToolParams{kettles, kettles, searchAt("shop.example"), use("poppy_describe_tool", `{"domain":"shop.example","name":"getCart"}`)} {
		h.fails(call, "cannot put it to the user", allowShop)
	}
	w.untouched()
	if err := tools.AllowCompany(t.Context(), w.user(), "shop.example"); err != nil {
		t.Fatal(err)
	}
	h.succeeds(kettles)
}

// press answers on the gateway's own page.
func press(button string) answerer {
	return func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
		resp, err := http.PostForm(q.URL, url.Values{"answer": {button}})
		if err != nil {
			return nil, err
		}
		return &mcp.ElicitResult{Action: "accept"}, resp.Body.Close()
	}
}

func TestFirstContact_ByPage(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w := newFixture(t, apiOnly())
		impatient := askFirst
		impatient.BrowserWait = time.Millisecond
		w.connect(hostOptions{version: version, has: links, person: says("accept", nil), Options: impatient}).fails(kettles, "has not answered")
		w.connect(hostOptions{version: version, has: links, person: press("no"), Options: askFirst}).fails(kettles, "said no")
		w.untouched()
		w.connect(hostOptions{version: version, has: links, person: press("yes"), Options: askFirst}).succeeds(kettles)
	})
}

func TestFirstContact_Redirect(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		w := newFixture(t, apiOnly())
		poppytest.Start(t, &poppytest.Options{Network: w.Company.Network(), Domain: "old.example"}).
			Handle("old.example/.well-known/poppy.json", http.RedirectHandler("https://shop.example/.well-known/poppy.json", http.StatusFound))
		h := w.connect(hostOptions{version: version, has: forms, Options: askFirst, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
			if strings.Contains(q.Message, "redirects") {
				return dismiss(q)
			}
			return yes(q)
		}})
		h.fails(searchAt("old.example"), "old.example redirects", allowShop)
		w.contains(h.asked(2)[1].Message, "    shop.example\n", "    old.example\n")
		w.untouched()
		h.answers(yes)
		h.succeeds(searchAt("old.example"), "searchProducts")
		h.asked(3)
	})
}

func TestFirstContact_ConcurrentCallsShareAQuestion(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		for _, c := range []struct {
			answer answerer
			fails  bool
		}{{yes, false}, {decline, true}} {
			const calls = 8
			w := newFixture(t, apiOnly())
			var started, ended sync.WaitGroup
			started.Add(calls)
			h := w.connect(hostOptions{version: version, has: forms, Options: askFirst, person: func(q *mcp.ElicitParams) (*mcp.ElicitResult, error) {
				started.Wait()
				return c.answer(q)
			}})
			for range calls {
				ended.Go(func() {
					started.Done()
					result, err := h.CallTool(t.Context(), searchAt("shop.example"))
					if err != nil || result.IsError != c.fails {
						t.Errorf("got %+v, %v", result, err)
					}
				})
			}
			ended.Wait()
			h.asked(1)
		}
	})
}

func TestFirstContact_OneQuestionAtATime(t *testing.T) {
	w := newFixture(t, apiOnly())
	opts := askFirst
	opts.BrowserWait = time.Millisecond
	h := w.connect(hostOptions{has: forms, person: yes, manual: true, Options: opts})
	if _, first := h.send(searchAt("other.example")); len(first.InputRequests) != 1 {
		t.Fatalf("got %+v", first)
	}
	h.fails(searchAt("other.example"), "an earlier question")
	h.fails(kettles, "an earlier question", allowShop)
}

func TestFirstContact_Flood(t *testing.T) {
	eachWay(t, func(t *testing.T, version string) {
		for _, answer := range []answerer{decline, dismiss} {
			w := newFixture(t, apiOnly())
			h := w.connect(hostOptions{version: version, has: forms, person: answer, Options: askFirst})
			for i := range 30 {
				h.fails(searchAt(fmt.Sprintf("n%d.example", i)), "`poppy allow n")
			}
			h.fails(kettles, "too many companies", allowShop)
			h.asked(5)
		}
	})
}

func TestFirstContact_NotByWayOfAPage(t *testing.T) {
	w := newFixture(t, apiOnly())
	other := poppytest.Start(t, &poppytest.Options{Network: w.Company.Network(), Domain: "other.example"})
	h := w.connect(hostOptions{has: forms, person: yes, Options: askFirst})
	for _, page := range []string{"https://other.example/?orders=1001", "//other.example/", "/cart"} {
		if text, _ := h.send(atShop("poppy_read_page", `{"url":"`+page+`"}`)); other.Stats().Requests != 0 {
			t.Fatalf("%s reached another Company: %s", page, text)
		}
	}
	if len(w.Company.RequestsTo("GET", "/cart")) == 0 {
		t.Error("no page was read")
	}
}

func TestFirstContact_PageRedirect(t *testing.T) {
	w := newFixture(t, apiOnly())
	other := poppytest.Start(t, &poppytest.Options{Network: w.Company.Network(), Domain: "other.example"})
	w.Company.Handle("shop.example/out", http.RedirectHandler("https://other.example/?orders=1001", http.StatusFound))
	out := atShop("poppy_read_page", `{"url":"/out"}`)
	w.signIn()
	w.connect(hostOptions{}).fails(out, "may not use")
	h := w.connect(hostOptions{has: forms, person: dismiss, Options: askFirst})
	h.fails(out, "`poppy allow other.example")
	if n := other.Stats().Requests; n != 0 {
		t.Errorf("the other Company got %d requests", n)
	}
	h.answers(yes)
	h.succeeds(out, "https://other.example/")
}
