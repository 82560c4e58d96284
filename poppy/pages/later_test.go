package pages_test

import (
	"bufio"
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/poppygo/poppy-go/internal/testing/agenttest"
	"github.com/poppygo/poppy-go/poppy"
	"github.com/poppygo/poppy-go/poppy/poppytest"
)

func TestApproval_AfterLunch(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(f *fixture) {
		f.Company.SetPrice("kettle-steel", 4900)
		same, dearer := f.buy("tea-green"), f.buy("kettle-steel")
		time.Sleep(3 * time.Hour)
		f.Company.SetPrice("kettle-steel", 5900)
		f.browser.open(same).says("You can still approve", "Approve 6.50 EUR")
		for range 2 {
			f.browser.press(same, "answer", "yes").says("Done.")
		}
		f.browser.press(dearer, "answer", "yes")
		next := f.browser.press(dearer, "answer", "yes").lacks("Approve ").link("See the new terms")
		f.bought(1)
		f.browser.open(next).says("was 49.00 EUR , now 59.00 EUR")
		f.browser.press(next, "answer", "yes").says("Done.")
		f.browser.open(root + "history").lacks("Replaced")
		again := f.buy("kettle-steel")
		time.Sleep(time.Hour)
		f.browser.open(again).says("This is a repeat", "You can still approve")
		f.bought(2)
	})
}

func TestApproval_SpendingCap(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(f *fixture) {
		f.cap.Store(&poppy.Cap{Max: poppy.Money{Amount: 1000, Currency: "EUR"}, Period: 30 * 24 * time.Hour})
		f.browser.press(f.buy("tea-green"), "answer", "yes").says("Done.")
		f.browser.open(root + "permissions").says("3.50 EUR is left of your limit of 10.00 EUR in 30 days")
		f.browser.press(f.buy("kettle-steel"), "answer", "yes").says("past your spending limit", "3.50 EUR is left")
		f.bought(1)
	})
}

func TestConfirmation_DescribedAndNeverChecked(t *testing.T) {
	inBubble(t, poppytest.Options{NoOperations: true}, func(f *fixture) {
		a := f.ask("/purchases", `{"sku":"tea-green"}`)
		if a.Description == "" {
			f.Fatal("it has no description")
		}
		page := f.pages.ApprovalURL(a.ID)
		f.browser.open(page).says("In the words of shop.example " + a.Description)
		f.Company.Inject(poppytest.Fault{Kind: poppytest.LoseAnswer, Method: http.MethodPost, Path: "/v1/purchases"})
		f.browser.press(page, "answer", "yes").says("not known yet", "It was done").lacks("Check again")
	})
}

// stream returns the lines of the User's stream, up to the event "ready".
func (b *browser) stream(query, lastID string) (lines []string) {
	b.Helper()
	req, _ := http.NewRequestWithContext(b.Context(), http.MethodGet, root+"events"+query, nil)
	req.Header.Set("Last-Event-ID", lastID)
	resp, err := b.client.Do(req)
	b.Must(err)
	defer resp.Body.Close()
	for scanner := bufio.NewScanner(resp.Body); scanner.Scan() && scanner.Text() != "event: ready"; {
		lines = append(lines, scanner.Text())
	}
	return lines
}

func TestStream_ResumesBeforeTheFirstEvent(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(f *fixture) {
		bob := f.browserOf("bob")
		lastID := strings.TrimPrefix(bob.stream("?new", "")[0], "id: ")
		f.session = agenttest.Open(f, f.agent.User("bob"), f.Company, nil)
		agenttest.SignIn(f, f.session)
		if text := strings.Join(bob.stream("?new", lastID), ""); !strings.Contains(text, "signed_in") || strings.Contains(text, "reset") {
			f.Errorf("after %q came %s", lastID, text)
		}
	})
}

func TestStream_EndsAtShutdown(t *testing.T) {
	f := start(t, poppytest.Options{}, options())
	server := httptest.NewServer(f.pages)
	defer server.Close()
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/my/poppy/events", nil)
	req.Header.Set("Cookie", "login=alice")
	resp, err := server.Client().Do(req)
	f.Must(err)
	defer resp.Body.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := server.Config.Shutdown(ctx); err != nil || resp.StatusCode != http.StatusOK {
		t.Errorf("status %d, and then %v", resp.StatusCode, err)
	}
}

func TestApproval_LateRepeatNeedsItsOwnPage(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(f *fixture) {
		old := f.buy("tea-green")
		time.Sleep(3 * time.Hour)
		f.browser.press(f.buy("tea-green"), "answer", "yes")
		next := f.browser.press(old, "answer", "yes").lacks("Approve ").link("See the new terms")
		f.browser.open(next).says("This is a repeat")
		f.bought(1)
		f.browser.press(next, "answer", "yes").says("Done.")
		f.bought(2)
	})
}

func TestStream_OwnEventsFromACursor(t *testing.T) {
	inBubble(t, poppytest.Options{}, func(f *fixture) {
		first := f.ask("/purchases", `{"sku":"tea-green"}`).ID
		lines := f.browser.stream("?new", "")
		second := f.ask("/purchases", `{"sku":"kettle-steel"}`).ID
		if text := strings.Join(f.browser.stream("?new", strings.TrimPrefix(lines[0], "id: ")), ""); strings.Contains(text, first) || !strings.Contains(text, second) {
			f.Errorf("after %q came %s", lines, text)
		}
		if text := strings.Join(f.browser.stream("", "nonsense"), ""); !strings.HasPrefix(text, "event: reset") || !strings.Contains(text, first) {
			f.Errorf("after a wrong cursor came %s", text)
		}
		if text := strings.Join(f.browserOf("bob").stream("", ""), ""); strings.Contains(text, "apr_") {
			f.Errorf("another User got %s", text)
		}
		if page := f.browserOf("").open(root + "events"); page.StatusCode != http.StatusForbidden {
			f.Errorf("no User got status %d", page.StatusCode)
		}
	})
}
